// What a provider gives and what expires: at a publish target, and in a program that follows its environment.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { follow } from "../../src/client/follow.js";
import { HOUR, MINUTE } from "../../src/common/duration.js";
import { expiringIn } from "../../src/environments/expiry.js";
import { noteStatedExpiry } from "../../src/providers/expiry.js";
import { builtinTargets } from "../../src/publish/targets/index.js";
import { issuingStore } from "../support/issuer.js";
import { loopbackServer } from "../support/loopback.js";
import { movableClock, scratch, scratchFolder } from "../support/scratch.js";
import { describeWith } from "../support/services.js";
import { vaultAdmin } from "../support/vault.js";

const fresh = () => crypto.randomUUID().replaceAll("-", "");
const jwt = (claims) =>
  ["eyJhbGciOiJub25lIn0", Buffer.from(JSON.stringify(claims)).toString("base64url"), fresh()].join(".");
const secret = (text) => ({ "fn::secret": text });

async function publishing(values, value) {
  const [keeper, path] = [await scratch(), join(scratchFolder(), "out")];
  const { published } = await keeper.create(
    "a/b",
    JSON.stringify({ values, publish: { out: { file: { path, value } } } }),
  );
  const problems = async () => {
    const views = [await keeper.status(), await keeper.status({ problemsOnly: true }), await keeper.overview()];
    for (const view of views) expect(view.problems).toEqual(views[0].problems);
    return views[0].problems.map(({ kind }) => kind);
  };
  const held = () => (existsSync(path) ? readFileSync(path, "utf8") : undefined);
  return { keeper, published, problems, held, work: () => keeper.work({ once: true, watchInterval: "off" }) };
}

/** It is written again after half of `life` and not before, and with no worker is a problem at its end. */
async function expectRenewed(values, value, life) {
  const pass = movableClock();
  const { problems, held, work } = await publishing(values, value);
  const first = held();
  pass(0.3 * life);
  await work();
  expect([held(), await problems()]).toEqual([first, []]);
  pass(0.3 * life);
  await work();
  expect(held()).not.toBe(first);
  pass(0.7 * life);
  expect(await problems()).toEqual([]);
  pass(0.31 * life);
  expect(await problems()).toEqual(["expiring"]);
  await work();
  expect(await problems()).toEqual([]);
}

async function sts() {
  const state = { isDown: false };
  const { url } = await loopbackServer(() => {
    if (state.isDown)
      return { status: 403, body: "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>" };
    const keys = `<AccessKeyId>ASIA1</AccessKeyId><SecretAccessKey>${fresh()}</SecretAccessKey><SessionToken>${fresh()}</SessionToken>`;
    const end = `<Expiration>${new Date(Date.now() + HOUR).toISOString()}</Expiration>`;
    return {
      body: `<AssumeRoleResponse><AssumeRoleResult><Credentials>${keys}${end}</Credentials></AssumeRoleResult></AssumeRoleResponse>`,
    };
  });
  vi.stubEnv("AWS_ENDPOINT_URL", url).stubEnv("AWS_EC2_METADATA_DISABLED", "true");
  onTestFinished(() => void vi.unstubAllEnvs());
  const keys = { accessKeyId: "AKIA1", secretAccessKey: secret("fake") };
  const assumeRole = { roleArn: "arn:aws:iam::111122223333:role/r" };
  return { state, keys, aws: { "fn::open::aws-login": { static: keys, assumeRole } } };
}

describe("a published credential that expires", () => {
  it("is replaced in time: an assumed role, also when another login passes it on", async () => {
    const { aws } = await sts();
    const again = { "fn::open::aws-login": { static: "${aws}" } };
    await expectRenewed({ aws, again }, { "fn::toBase64": { "fn::toJSON": "${again}" } }, HOUR);
  });

  it("is replaced in time: a program's token", async () => {
    const code = "console.log(JSON.stringify({access_token: crypto.randomUUID(), expires_in: 3600}))";
    const token = { "fn::open::command": { command: [process.execPath, "-e", code] } };
    await expectRenewed({ token }, "Bearer ${token.access_token}", HOUR);
  });

  it("is a problem as soon as it cannot be replaced, and none once the entry holds what lasts", async () => {
    const { aws, state } = await sts();
    const pass = movableClock();
    const { keeper, problems, work } = await publishing({ aws }, "${aws.sessionToken}");
    state.isDown = true;
    pass(31 * MINUTE);
    await work();
    expect(await problems()).toEqual(["unpublished"]);
    await keeper.put("a/b", "publish.out.file.value", "lasting");
    pass(2 * HOUR);
    expect(await problems()).toEqual([]);
  });

  it("begins no rollout anew: it is refused as the value, and is no change as the login", async () => {
    const { aws } = await sts();
    const pass = movableClock();
    const publish = vi.fn(async () => {});
    const advance = async () => ({ pending: { message: "it waits", left: 1 } });
    const target = {
      schemas: { inputs: true },
      address: () => "app://",
      publish,
      rollout: () => ({ advance, readers: () => [] }),
    };
    const webhook = vi.spyOn(builtinTargets, "webhook").mockResolvedValue(target as any);
    onTestFinished(() => webhook.mockRestore());
    const keeper = await scratch();
    const text = (webhook) => JSON.stringify({ values: { aws }, publish: { out: { webhook } } });
    const { published } = await keeper.create("a/b", text({ value: "${aws.sessionToken}" }));
    expect(published[0].error).toContain("would be restarted");
    await keeper.save("a/b", text({ login: "${aws}", value: "lasting" }));
    pass(HOUR);
    await keeper.work({ once: true });
    expect(publish).toHaveBeenCalledOnce();
    expect(await keeper.problems()).not.toEqual([]);
  });

  it("is refused if nobody knows when", async () => {
    const { keys } = await sts();
    const aws = { "fn::open::aws-login": { static: { ...keys, sessionToken: secret(fresh()) } } };
    const gcp = { "fn::open::gcp-login": { project: 1, accessToken: { accessToken: secret(fresh()) } } };
    for (const login of [aws, gcp]) {
      const { published, held } = await publishing({ login }, "${login}");
      expect([published[0].error, held()]).toEqual([expect.stringContaining("does not say when"), undefined]);
    }
  });
});

describeWith(["vault"], "what Vault gives", (env) => {
  const { call, login } = vaultAdmin(env);
  const child = (token, maxTtl) => ({
    "fn::open::vault-login": { address: login().address, token: { token, maxTtl } },
  });

  it("is replaced in time: a child token", () =>
    expectRenewed({ vault: child(secret(login().token), "4h") }, "${vault.token}", 4 * HOUR));

  it("ends with the token that it came from", async () => {
    const { auth } = JSON.parse(await call("POST", "auth/token/create", { ttl: "2h" }));
    const values = { first: child(secret(auth.client_token), "10h"), second: child("${first.token}", "10h") };
    await expectRenewed(values, "${second.token}", 2 * HOUR);
  });

  it("does not expire if it was stored", async () => {
    await call("POST", "sys/mounts/old", { type: "kv" });
    await call("POST", "old/app", { password: fresh(), ttl: "1h" });
    const read = { a: { path: "old/app", field: "password" } };
    const stored = { "fn::open::vault-secrets": { login: { ...login(), token: secret(login().token) }, read } };
    const { problems, held } = await publishing({ stored }, "${stored.a}");
    movableClock()(2 * HOUR);
    expect([held()?.length, await problems()]).toEqual([32, []]);
  });
});

it.each([
  ["a dynamic secret", () => ({ lease_id: "database/creds/a/1", lease_duration: 3600, data: { password: fresh() } })],
  ["a static role's password", () => ({ data: { password: fresh(), ttl: 3600, last_vault_rotation: "then" } })],
])("replaces %s of Vault in time", async (_, answer) => {
  const vault = await loopbackServer(({ url }) => ({
    body: url.endsWith("lookup-self") ? { data: { ttl: 0 } } : answer(),
  }));
  const inputs = { login: { address: vault.url, token: secret("root") }, read: { db: { path: "database/creds/a" } } };
  await expectRenewed({ vault: { "fn::open::vault-secrets": inputs } }, "x://${vault.db.password}@db", HOUR);
});

it("reads the expiry that an output states, and takes no other field for one", () => {
  const stated = (output) => {
    const found: any[] = [];
    noteStatedExpiry({ expires: ({ at }) => found.push(at) } as any, output);
    return found;
  };
  const [at, date] = [Date.UTC(2040, 0), "2040-01-01T00:00:00Z"];
  const outputs = [
    `Bearer ${jwt({ exp: at / 1000 })}\n`,
    { Version: 1, SessionToken: fresh(), Expiration: date },
    { status: { token: fresh(), expirationTimestamp: date } },
    [{ accessToken: fresh(), expires_on: at / 1000 }],
    { token: fresh(), expiresAt: at },
  ];
  for (const output of outputs) expect(stated(output)).toEqual([at]);
  const lasting = [{ expiry: "12/30" }, { expires_in: 0 }, { expiry: "0001-01-01T00:00:00Z" }, { expires_in: 1e300 }];
  for (const output of [...lasting, jwt({ sub: "a" }), "eyJa.eyJb.c", null]) expect(stated(output)).toEqual([]);
});

it("finds a credential that was escaped, split or decoded, and no other", () => {
  const [a, b] = [fresh(), fresh()];
  const given = [
    { texts: [`${a}\n"${b}`], at: 1 },
    { texts: [btoa(`{"key": "${b}"}`)], at: 2 },
  ];
  const found = (value) => expiringIn(given, value).map(({ at }) => at);
  expect([JSON.stringify(`${a}\n"`), [b], { x: btoa(btoa(a)) }, fresh()].map(found)).toEqual([[1], [1, 2], [1], []]);
});

it("opens a followed environment again before its login expires", async () => {
  const keeper = await issuingStore();
  const pass = movableClock();
  await keeper.create("a/b", "values: {token: {fn::open::oidc: {audience: a, identityToken: {version: v2}}}}");
  const changedSince = vi.fn(keeper.changedSince);
  const followed = await follow<any>({ ...keeper, changedSince }, "a/b", { interval: "10ms" });
  onTestFinished(() => followed.stop());
  const first = followed.values.token;
  pass(20 * MINUTE);
  changedSince.mockClear();
  await expect.poll(() => changedSince.mock.calls.length, { timeout: MINUTE }).toBeGreaterThan(2);
  expect(followed.values.token).toBe(first);
  pass(21 * MINUTE);
  await expect.poll(() => followed.values.token, { timeout: MINUTE }).not.toBe(first);
});
