// No form loses what was typed, and no page offers what would be refused.
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from "vitest";
import { closeSuperseded } from "../../src/changes/requests/superseded.js";
import { connectServer } from "../../src/client/remote/client.js";
import { LockkeeperError } from "../../src/common/errors.js";
import { PAUSED_KEY } from "../../src/environments/layout.js";
import { put, remove } from "../../src/store/records.js";
import { SqliteStore } from "../../src/store/sqlite.js";
import { leasing, memoryDatabase } from "../leases/support.js";
import { definition, Service, site } from "../rotation/service.js";
import { ask, PASSWORD_ROTATOR, serve, type TestServer } from "./support.js";
import { visitor, visitorWith } from "./visitor.js";

const TEXT = `my <b> "words"`;
const IN_A_FIELD = /<input (?!type="hidden")[^>]*value="my &lt;b&gt; &quot;words&quot;"/;

let server: TestServer;
let local: TestServer["local"];
let admin: Awaited<ReturnType<typeof visitor>>;
let made = 0;
beforeAll(async () => {
  server = await serve({}, { rotators: new Service().rotators, providers: memoryDatabase().options.providers });
  ({ local } = server);
  admin = await visitor(server);
  await local.create("shop/prod", `values:\n${PASSWORD_ROTATOR}`);
  await local.setReviewRule("guarded/*", 1);
});
afterAll(() => server.close());

const propose = async (by = local) => (await by.propose({ method: "create", environment: `guarded/n${++made}` }))!.id;
const buttonsOf = ({ text }) => Array.from(text.matchAll(/<button[^>]*name="do"[^>]*>([^<]*)/g), ([, label]) => label);

async function whileDown<T>(methods: string[], task: () => Promise<T>): Promise<T> {
  const outage = new LockkeeperError("unavailable", "the store does not answer");
  const spies = methods.map((method) => vi.spyOn(SqliteStore.prototype as any, method).mockRejectedValue(outage));
  try {
    return await task();
  } finally {
    for (const spy of spies) spy.mockRestore();
  }
}

describe("typed text", () => {
  const FORMS: [string, Record<string, string>][] = [
    ["/requests/ID", { do: "approve", version: "1", note: TEXT }],
    ["/requests/ID", { do: "override", version: "1", reason: TEXT }],
    ["/open-request", { environment: "shop/prod", duration: "1h", description: TEXT }],
    ["/tokens", { do: "create", name: "ci", role: "opener", environments: TEXT }],
    ["/env/shop/prod/schedules", { do: "add", kind: "cron", cron: TEXT }],
    ["/audit", { head: TEXT }],
  ];

  it.each(FORMS)("outlasts an outage and an ended session at %s, %j", async (pattern, form) => {
    const path = pattern.replace("ID", await propose());
    const down = await whileDown(["get", "getMany", "list", "commit"], () => admin(path, form));
    const out = await ask(server.url, `POST ${path}`, undefined, `${new URLSearchParams(form)}`, {
      origin: server.url,
    });
    expect([down.status, out.status]).toEqual([503, 401]);
    const before = await local.audit({ limit: 1 });
    const back = await admin(path, { ...form, do: "back" });
    for (const { text } of [down, out, back]) expect(text).toMatch(IN_A_FIELD);
    expect([back.status, buttonsOf(out), await local.audit({ limit: 1 })]).toEqual([200, ["Back to the form"], before]);
  });

  it("is not shown to another site", async () => {
    const { status, text } = await ask(server.url, "POST /audit", undefined, "head=planted", {
      origin: "http://other",
    });
    expect([status, text.includes("planted")]).toEqual([403, false]);
  });

  it("stays when someone else has decided first, and goes with an override", async () => {
    const [late, urgent] = [await propose(), await propose()];
    await local.rejectRequest(late);
    expect((await admin(`/requests/${late}`, { do: "approve", version: "1", note: TEXT })).words).toContain(TEXT);
    await admin(`/requests/${urgent}`, { do: "override", version: "1", note: TEXT, reason: "An outage" });
    expect((await local.request(urgent)).reason).toBe(`An outage; ${TEXT}`);
  });

  it("for the reviewers outlasts a fault in the definition", async () => {
    const form = { do: "ask", name: "guarded/new", yaml: "values: {a: '${b}'}", description: TEXT };
    const { status, text } = await admin("/environments/new", form);
    expect([status, text]).toEqual([400, expect.stringContaining('name="description" value="my &lt;b&gt;')]);
  });
});

it("does not say that nothing was done when a commit got no answer", async () => {
  const form = { do: "add", kind: "every", every: "7d" };
  const { words } = await whileDown(["commit"], () => admin("/env/shop/prod/schedules", form));
  expect(words).toContain("It is not known whether that went through");
});

describe("a decision is offered only if it would be taken", () => {
  it("not an approval by a token that the author made", async () => {
    const { token } = await server.admin.createToken("second-voice", { role: "writer" });
    const [id, twin] = [await propose(server.admin), await visitorWith(server, token)];
    const before = await local.audit({ limit: 1 });
    const page = await twin(`/requests/${id}`);
    expect([buttonsOf(page), page.words]).toEqual([["Reject"], expect.stringContaining("count as one person")]);
    const inbox = `/requests?environment=guarded/n${made}`;
    expect((await twin(inbox)).words).not.toContain("you can give one");
    expect((await admin(inbox)).words).toContain("you can give one");
    expect(buttonsOf(await admin(`/requests/${id}`))).toEqual(["Approve", "Reject", "Go ahead without its approvals"]);
    expect([await local.audit({ limit: 1 }), (await local.request(id)).status]).toEqual([before, "pending"]);
  });

  it("not access to an import that the approver may not open", async () => {
    await local.create("base/keys", "values: {key: {fn::secret: k}}");
    await local.create("app/prod", "imports: [base/keys]");
    const { id } = await (await server.as("reader")).requestToOpen("app/prod");
    const page = await (await visitor(server, "admin", ["app/*"]))(`/requests/${id}`);
    expect([buttonsOf(page), page.words]).toEqual([["Reject"], expect.stringContaining("cannot give this access")]);
    expect(page.words).not.toContain("base/keys");
  });

  it("not the closing of a request that is closed", async () => {
    const folder = { name: "git", files: [{ environment: "guarded/git", yaml: "values: {a: 1}" }] };
    const { id } = (await local.propose({ method: "apply", folder }))!;
    expect(await closeSuperseded(server.workspace, "git")).toEqual([id]);
    expect(buttonsOf(await admin(`/requests/${id}`))).toEqual([]);
  });
});

it("offers no rotation while the store is paused", async () => {
  await server.workspace.store.commit([put(PAUSED_KEY, {})]);
  onTestFinished(async () => void (await server.workspace.store.commit([remove(PAUSED_KEY)])));
  for (const name of ["rotate", "leak"]) {
    const page = await admin(`/env/shop/prod/${name}`);
    expect([buttonsOf(page), page.words]).toEqual([[], expect.stringContaining("is paused")]);
  }
});

it("offers no reveal of a leased user, which only an open makes", async () => {
  await local.create("shop/leased", leasing());
  const { words, text } = await admin("/env/shop/leased/values");
  expect([words, text]).toEqual([
    expect.stringContaining("as a leased user"),
    expect.not.stringContaining("Reveal db"),
  ]);
});

it("tells access that was ended from a request that was rejected or withdrawn", async () => {
  const token = await server.tokenFor("reader");
  const [asker, reader] = [connectServer({ url: server.url, token }), await visitorWith(server, token)];
  const outcome = async (by: typeof admin, approval?: object) => {
    const { id } = await asker.requestToOpen("shop/prod");
    if (approval) await server.admin.approveRequest(id, approval);
    return /The (access has ended|request is closed).* State (\w+)/
      .exec((await by(`/requests/${id}`, { do: "reject" })).words)!
      .slice(1);
  };
  for (const by of [admin, reader])
    for (const approval of [{}, { override: "urgent" }])
      expect(await outcome(by, approval)).toEqual(["access has ended", "Ended"]);
  expect(await outcome(admin)).toEqual(["request is closed", "Rejected"]);
  expect(await outcome(reader)).toEqual(["request is closed", "Withdrawn"]);
  expect((await admin("/requests?all=1&environment=shop/prod")).words.match(/ Ended /g)).toHaveLength(4);
});

it("says why a secret cannot go at a path, and where one can", async () => {
  const rotator = site("db", "slots", "manager: {fn::secret: root}");
  await local.create("set/prod", `${definition(rotator)}\n  port: 1\n  json: {fn::toJSON: {a: 1}}\n`);
  const set = (path: string) => admin("/env/set/prod/secret", { do: "review", path, value: "new" });
  const { words, text } = await set("db.current.key");
  expect(words).toContain("db is rotated, so its credential is not set by hand");
  expect(text).toContain('href="/env/set/prod/rotate?path=db"');
  expect((await set(/can be set here, at (\S+)\./.exec(words)![1])).words).toContain("What it reaches");
  await local.create("set/nested", "values: {app: {key: {fn::rotate::password: {inputs: {}}}}}");
  for (const path of ["app.key", "app"])
    expect((await admin("/env/set/nested/secret", { do: "review", path, value: "new" })).words).toContain(
      "app.key is rotated, so its credential is not set by hand",
    );
  expect((await set("port.key")).words).toContain("since port is not an object. Give another");
  expect((await set("json.a")).words).toContain("since json is a call of fn::toJSON. Give another");
});
