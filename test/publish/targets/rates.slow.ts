import { afterEach, expect, it, onTestFinished, vi } from "vitest";
import { withDeadline } from "../../../src/common/deadline.js";
import { callKubernetes } from "../../../src/connectors/kubernetes.js";
import { RateLimit } from "../../../src/connectors/rate-limit.js";
import { callVault } from "../../../src/connectors/vault.js";
import { awsSsm } from "../../../src/publish/targets/aws-ssm.js";
import { awsError, loopbackServer } from "../../support/loopback.js";
import { contextAt, leaseLost } from "../../support/plug-in-context.js";
import { scratch } from "../../support/scratch.js";

afterEach(() => vi.unstubAllEnvs());

/** Parameter Store with AWS's default quotas. `throttle` stands for the rest of the account. */
async function parameterStore(throttle = () => false) {
  const values = new Map<string, string>();
  const recent = { PutParameter: [], DescribeParameters: [] };
  const { url } = await loopbackServer(({ headers, body }) => {
    const action = String(headers["x-amz-target"]).split(".")[1];
    const { Name, Value } = JSON.parse(body);
    if (action === "GetParameter") return { body: { Parameter: { Type: "SecureString", Value: "old", Version: 1 } } };
    if (Date.now() - recent[action].at(-3) < 1000) return awsError("ThrottlingException");
    if (action === "PutParameter" && throttle()) return awsError("ThrottlingException");
    recent[action].push(Date.now());
    if (action === "DescribeParameters") return { body: { Parameters: [{ KeyId: "alias/aws/ssm" }] } };
    values.set(Name, Value);
    return { body: { Version: 2 } };
  });
  vi.stubEnv("AWS_ENDPOINT_URL", url);
  return values;
}
const publish = (name, context = contextAt()) => awsSsm.publish({ region: "eu-west-1", name, value: "new" }, context);

it("writes 30 parameters of as many environments at 3 a second", async () => {
  const values = await parameterStore();
  await Promise.all(
    Array.from({ length: 30 }, (_, n) => publish(`/p${n}`, contextAt(1, { environment: `app/e${n}` }))),
  );
  expect(values.size).toBe(30);
});

it("publishes a queue that is longer than the time limit", async () => {
  const values = await parameterStore();
  const keeper = await scratch({ timeout: "5s" });
  const save = (environment) => {
    const entry = (n) => [`p${n}`, { "aws-ssm": { region: "eu-west-1", name: `/${environment}/${n}`, value: "new" } }];
    const publish = Object.fromEntries([0, 1, 2, 3, 4, 5, 6, 7].map(entry));
    return keeper.create(`app/${environment}`, JSON.stringify({ values: {}, publish }));
  };
  await Promise.all(["a", "b", "c"].map(save));
  expect(values.size).toBe(24);
});

it("stops a deadline for a wait, and then goes on with what was left of it", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const pause = (time) => new Promise((resolve) => setTimeout(resolve, time));
  const failed = vi.fn();
  withDeadline("it", 100, async (_signal, uncounted) => {
    await pause(60);
    await Promise.all([uncounted(pause(500)), uncounted(pause(1000))]);
    await pause(60);
  }).catch(failed);
  await vi.advanceTimersByTimeAsync(1099);
  expect(failed).not.toHaveBeenCalled();
  await vi.advanceTimersByTimeAsync(2);
  expect(failed).toHaveBeenCalledWith(expect.objectContaining({ code: "timeout" }));
});

it("outlasts the SDK's attempts when others use up the quota, and confirms the lock again", async () => {
  let throttled = 0;
  const values = await parameterStore(() => throttled++ < 4);
  const assertHeld = async () => (throttled >= 4 ? leaseLost() : undefined);
  await expect(publish("/late", contextAt(1, { assertHeld }))).rejects.toThrow("took over");
  expect(values.size).toBe(0);
});

it("gives turns in order, and none to a caller who gave up", async () => {
  const limit = new RateLimit(1);
  const { signal } = new AbortController();
  const order: number[] = [];
  const turns = [signal, AbortSignal.abort(), signal].map((each, n) => limit.turn(each).then(() => order.push(n)));
  await Promise.allSettled(turns);
  expect(order).toEqual([0, 2]);
});

const vault = (address) => callVault({ address, token: "t" }, { method: "POST", path: "a", body: {} }, contextAt());
const kubernetes = (server) => callKubernetes({ server }, { method: "PATCH", path: "/a", body: {} }, contextAt());

it.each([
  [vault, 412, 6, 200, 7],
  [vault, 429, 6, 200, 7],
  [vault, 503, 6, 200, 7],
  [vault, 412, 99, 412, 7],
  [vault, 400, 1, 400, 1],
  [kubernetes, 429, 6, 200, 7],
  [kubernetes, 504, 1, 200, 2],
  [kubernetes, 412, 1, 412, 1],
])("tries again when the service asks for that (%#)", async (call, status, times, last, count) => {
  let answered = 0;
  const { url } = await loopbackServer(() => ({
    status: answered++ < times ? status : 200,
    headers: { "retry-after": "0" },
    body: {},
  }));
  expect([(await call(url)).status, answered]).toEqual([last, count]);
});
