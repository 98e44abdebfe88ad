// One suite, run on a store and on a server.

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { DefinitionError } from "../../src/api/definition-error.js";
import type { Lockkeeper } from "../../src/api/lockkeeper.js";
import { connect } from "../../src/client/connect.js";
import { METHODS } from "../../src/client/remote/methods.js";
import { ExactNumber, reveal, Secret, UNKNOWN } from "../../src/contract/marked.js";
import { formatJson } from "../../src/language/index.js";
import { lease, leasing, memoryDatabase } from "../leases/support.js";
import { definition, Service, site } from "../rotation/service.js";
import { loopbackServer } from "../support/loopback.js";
import { serve } from "./support.js";

describe.each(["store", "server"])("the interface over a %s", (kind) => {
  const service = new Service();
  const home = mkdtempSync(join(tmpdir(), "lockkeeper-interface-"));
  const called = new Set<string | symbol>();
  let client: Lockkeeper;
  let server;
  beforeAll(async () => {
    const options = { home, rotators: service.rotators, ...memoryDatabase().options };
    server = kind === "server" ? await serve({}, options) : undefined;
    const reach = server
      ? { url: server.url, token: await server.tokenFor("admin", undefined, "ada") }
      : { actor: "ada" };
    client = new Proxy(await connect({ ...options, ...reach }), { get: (api, name) => called.add(name) && api[name] });
  });
  afterAll(async () => {
    await client.close();
    await server?.close();
    rmSync(home, { recursive: true });
  });
  const values = async (source) => reveal<any>((await client.open(source)).values);

  it("creates, lists, tags, protects, clones and removes", async () => {
    expect(await client.whoami()).toEqual({ name: "ada", organization: "local" });
    expect(await client.create("cat/a", "values: {s: {fn::secret: x}}\n")).toMatchObject({
      revision: 1,
      published: [],
    });
    await expect(client.create("cat/a")).rejects.toMatchObject({ code: "exists" });
    await client.setTags("cat/a", { team: "core", gone: "soon" });
    await client.setTags("cat/a", { gone: null });
    await client.clone("cat/a", "cat/b", { preserveEnvironmentTags: true });
    expect(Object.keys((await client.describe("cat/b")).tags)).toEqual(["team"]);
    expect(await values("cat/b")).toEqual({ s: "x" });
    expect(await client.list({ project: "cat", after: "cat/a", limit: 5 })).toMatchObject([{ name: "b" }]);
    await client.configure("cat/a", { deletionProtected: true });
    await expect(client.remove("cat/a")).rejects.toMatchObject({ code: "protected" });
    expect(await client.remove("cat/b")).toEqual({ published: [] });
    await expect(client.describe("cat/b")).rejects.toMatchObject({ code: "not-found" });
  });

  it("keeps every mark, spelling and awkward key of a value", async () => {
    const data = Object.fromEntries([
      ["__proto__", { secret: "no mark", unknown: true, number: "1", object: {} }],
      ["big", new ExactNumber("18446744073709551615")],
      ["list", [null, false, 1.5, "${not} a reference\r\n\u2028é😀"]],
    ]);
    await client.create("marks/a");
    await client.set("marks/a", [
      { path: ["values", "data"], value: { data } },
      { path: ["values", "key"], value: { data: new Secret("hunter2") } },
      { path: ["values", "bytes"], value: { yaml: "{fn::fromBase64: /w==}" } },
    ]);
    const opened = await client.open("marks/a", { wire: true });
    expect(formatJson(opened.values.data)).toBe(formatJson(data));
    expect(opened.values.key).toBeInstanceOf(Secret);
    expect(opened.values.bytes).toMatch(/^[\udc80-\udcff]$/);
    expect(formatJson(opened.wire!.properties.data)).toContain('"value":18446744073709551615');
    const { key } = (await client.check("marks/a")).values;
    expect(key instanceof Secret ? key.value : key).toBe(UNKNOWN);
    expect((await client.read("marks/a")).yaml).not.toContain("hunter2");
    expect((await client.read("marks/a", { showSecrets: true })).yaml).toContain("hunter2");

    expect(await client.changedSince(opened.stamps)).toBe(false);
    await client.unset("marks/a", ["values", "key"]);
    expect(await client.changedSince(opened.stamps)).toBe(true);
  });

  it("throws a definition's faults with their places, and refuses a stale save", async () => {
    await client.create("faults/a", "values: {a: 1}\n");
    const error = await client.save("faults/a", "values:\n  a: ${b}\n").catch((thrown) => thrown);
    expect(error).toBeInstanceOf(DefinitionError);
    expect(error).toMatchObject({ code: "definition", diagnostics: [{ range: { begin: { line: 2 } } }] });
    await client.save("faults/a", "values: {a: 2}\n", { ifRevision: 1 });
    await expect(client.save("faults/a", "", { ifRevision: 1 })).rejects.toMatchObject({ code: "stale" });
    expect((await client.check({ yaml: "values: [", name: "draft" })).diagnostics[0].range!.environment).toBe("draft");
  });

  it("explains overrides, and knows who imports what", async () => {
    await client.create("layers/base", "values: {a: {fn::secret: low}}\n");
    await client.create("layers/top", "imports: [layers/base]\nvalues: {a: {fn::secret: high}}\n");
    const { value, overrides } = await client.explain("layers/top", ["a"], { showSecrets: true });
    expect([value, overrides[0].value].map((one) => (one as Secret).value)).toEqual(["high", "low"]);
    expect(await client.referrers("layers/base")).toEqual([{ environment: "layers/top" }]);
    expect(await values({ yaml: "imports: [layers/top]" })).toEqual({ a: "high" });
  });

  it("tags, retracts and rolls back revisions", async () => {
    await client.create("past/a", "values: {n: 1}\n");
    for (const n of [2, 3]) await client.save("past/a", `values: {n: ${n}}\n`);
    await client.setVersionTag("past/a@2", "stable");
    expect((await client.versionTags("past/a")).map(({ name }) => name)).toEqual(["latest", "stable"]);
    expect(await client.retract("past/a@2", { reason: "wrong" })).toMatchObject({ replacement: 1, by: "ada" });
    expect(await values("past/a@stable")).toEqual({ n: 1 });
    await client.removeVersionTag("past/a", "stable");
    await client.rollback("past/a@1");
    expect(await client.history("past/a", { limit: 2 })).toMatchObject([{ cause: "rollback" }, { number: 3 }]);
  });

  it("adopts, rotates, schedules and reports", async () => {
    await client.create("rot/a", definition(site("db", "slots", "grace: 0s")));
    service.keys.set("db/a", "handed-over");
    expect(await client.adopt("rot/a", "db", { id: "a", key: "handed-over" })).toMatchObject({ ok: true });
    expect(await client.dryRun("rot/a")).toMatchObject({ ok: true });
    const report = await client.rotate("rot/a", { paths: ["db"] });
    expect(report).toMatchObject({ ok: true, actor: "ada" });
    expect(service.works("db", (await values("rot/a")).db.current)).toBe(true);
    expect((await client.rotations("rot/a", { limit: 1 }))[0].id).toBe(report.id);

    const { id } = await client.createSchedule("rot/a", { every: "30d" });
    await client.updateSchedule("rot/a", id, { paused: true });
    expect(await client.schedules("rot/a")).toMatchObject([{ id, every: "30d", paused: true }]);
    await client.removeSchedule("rot/a", id);
    expect(await client.status({ environment: "rot/a", verify: true })).toMatchObject({
      rotators: [{ verified: { current: true, previous: true } }],
    });
    expect(await client.approve("rot/a")).toMatchObject({ approved: [] });
    expect((await client.resume()).problems).toEqual([]);
    const { rotators } = await client.status();
    expect(await client.overview()).toMatchObject({ rotators, problems: [], omitted: {} });
    expect(await client.audit({ environment: "rot/a", action: "open" })).toMatchObject([{ actor: "ada" }]);
    expect(await client.verifyAudit()).toMatchObject({ ok: true });
    expect(JSON.stringify(await client.report({ environment: "rot/a" }))).toContain('"environment":"rot/a","path":');
    expect(await client.exportAudit({ limit: 1 })).toMatchObject({ next: { after: 1 } });
    expect(await client.prune("2000-01-01", { dryRun: true })).toMatchObject({ auditRecords: 0, dryRun: true });
  });

  it("applies a folder, and keeps requests", async () => {
    const files = [{ environment: "git/a", yaml: "values: {a: 1}" }];
    expect((await client.apply({ name: "repo", files })).changes).toMatchObject([{ action: "create" }]);
    expect(await client.previewApply({ name: "repo", files })).toMatchObject({ ok: true, unchanged: 1 });
    await client.setReviewRule("git/*", 1);
    expect(await client.reviewRules()).toEqual([{ pattern: "git/*", approvals: 1 }]);
    const changes = [{ path: ["values", "s"], value: { data: new Secret("x") } }];
    const { id } = (await client.propose({ method: "set", environment: "git/a", changes }))!;
    expect((await client.request(id)).changes[0].after).toContain("ciphertext");
    await client.rejectRequest((await client.requestToOpen("git/a")).id);
    expect(await client.requests()).toMatchObject([{ id }]);
    await client.approveRequest(id, { override: "alone" });
    expect(await values("git/a")).toEqual({ a: 1, s: "x" });
  });

  it("manages webhooks", async () => {
    const { url } = await loopbackServer(() => ({}));
    await client.create("hook/a");
    const { name } = await client.createWebhook("hook/a", { url, secret: "s" });
    const changed = await client.updateWebhook("hook/a", name, { secret: null, groups: ["environments"] });
    expect(changed).toMatchObject({ hasSecret: false, groups: ["environments"], author: "ada" });
    expect(await client.webhooks("hook/a")).toEqual([changed]);
    const delivery = await client.pingWebhook("hook/a", name);
    expect(await client.webhookDeliveries("hook/a", name)).toEqual([{ ...delivery, status: 200 }]);
    await client.removeWebhook("hook/a", name);
    expect(await client.webhooks("hook/a")).toEqual([]);
  });

  it("exports a definition that saves back as it was", async () => {
    await client.create("exported/a", "values: {a: {fn::secret: hunter2}}\n");
    const { yaml } = await client.exportDefinition("exported/a");
    expect(yaml).not.toBe((await client.read("exported/a")).yaml);
    expect((await client.save("exported/a", yaml)).revision).toBe(1);
    expect((await client.publicKey()).recipient).toMatch(/^age1/);
  });

  it("lists, renews and revokes a lease", async () => {
    await client.create("leased/db", leasing());
    const { id, username } = await lease(client, "leased/db");
    expect(await client.leases({ environment: "leased/db" })).toMatchObject([{ id, username, holder: "ada" }]);
    expect(await client.renewLease(id)).toMatchObject({ id, state: "live" });
    expect(await client.revokeLeases({ ids: [id] })).toMatchObject([{ id, state: "ended" }]);
  });

  it("sets up an issuer", async () => {
    await client.setIssuer("https://issuer.example.com/oidc");
    const before = await client.issuer();
    expect(await client.rotateIssuer({ force: true })).not.toEqual(before);
    expect(JSON.stringify(await client.issuerDocuments())).toContain("https://issuer.example.com/oidc");
    const login = "{fn::open::aws-login: {oidc: {roleArn: 'arn:aws:iam::111122223333:role/a', sessionName: ci}}}";
    await client.create("cloud/aws", `values:\n  login: ${login}\n`);
    expect(await client.trustPolicies("cloud/aws", "aws")).toMatchObject([{ environment: "cloud/aws" }]);
    const keys = (await client.issuerDocuments())["/.well-known/jwks"].keys.map(({ kid }) => kid);
    await client.recordIssuerCheck({ url: "https://issuer.example.com/oidc", keys, faults: ["it is down"] });
    expect(JSON.stringify((await client.status()).problems)).toContain("it is down");
    await client.setIssuer(null);
  });

  it("has had every method tried", () => {
    expect(Object.keys(METHODS).filter((name) => !called.has(name))).toEqual([
      "tokens",
      "createToken",
      "confirmTokens",
      "revokeToken",
      "sessions",
      "endSessions",
      "revokePerson",
    ]);
  });
});
