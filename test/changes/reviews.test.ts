// Change requests and requests to open, through a server, as people with tokens.
import { describe, expect, it, onTestFinished } from "vitest";
import { connectServer } from "../../src/client/remote/client.js";
import { reveal, Secret } from "../../src/contract/marked.js";
import { owner } from "../../src/environments/caller.js";
import { PASSWORD_ROTATOR, serve } from "../server/support.js";
import { Cli } from "../support/cli.js";
import { movableClock, storedBytes } from "../support/scratch.js";
import { estate, folder } from "./support.js";

const PROD = `imports: [shared/base]\nvalues:\n  n: 1\n${PASSWORD_ROTATOR}`;
const setting = (environment: string, key: string, data: any) =>
  ({ method: "set", environment, changes: [{ path: ["values", key], value: { data } }] }) as const;

async function team(approvals = 1) {
  const server = await serve();
  onTestFinished(() => server.close());
  const person = async (name, role, environments?) =>
    connectServer({ url: server.url, token: await server.tokenFor(role, environments, name) });
  const { local } = server;
  await local.create("shared/base", "values: {base: 1}");
  await local.create("shop/prod", PROD.replace("n: 1", "n: 0"));
  await local.save("shop/prod", PROD);
  await local.setVersionTag("shop/prod", "stable");
  await local.rotate("shop/prod");
  const [ada, bob, cy] = [await person("ada", "admin"), await person("bob", "writer"), await person("cy", "writer")];
  await ada.setReviewRule("*/prod", approvals);
  const values = async (environment = "shop/prod"): Promise<any> => reveal((await local.open(environment)).values);
  return { server, local, person, ada, bob, cy, values };
}

const call = (client, { method, ...given }) => client[method](...Object.values(given));

it.each<[any, (team: any) => Promise<unknown>, unknown]>([
  [setting("shop/prod", "n", 2), async ({ values }) => (await values()).n, 2],
  [setting("shared/base", "base", 2), async ({ values }) => (await values()).base, 2],
  [{ method: "save", environment: "shop/prod", yaml: `${PROD}  m: 2\n` }, async ({ values }) => (await values()).m, 2],
  [
    { method: "unset", environment: "shop/prod", path: ["values", "n"] },
    async ({ values }) => (await values()).n,
    undefined,
  ],
  [{ method: "rollback", environment: "shop/prod@1" }, async ({ values }) => (await values()).n, 0],
  [
    { method: "setVersionTag", environment: "shop/prod@1", tag: "stable" },
    async ({ values }) => (await values("shop/prod@stable")).n,
    0,
  ],
  [
    { method: "removeVersionTag", environment: "shop/prod", tag: "stable" },
    async ({ local }) => (await local.versionTags("shop/prod")).length,
    1,
  ],
  [{ method: "retract", environment: "shop/prod@2" }, async ({ values }) => (await values("shop/prod@2")).n, 0],
  [{ method: "remove", environment: "shop/prod" }, async ({ local }) => (await local.list()).length, 1],
  [
    { method: "remove", environment: "shared/base", options: { force: true } },
    async ({ local }) => (await local.list()).length,
    1,
  ],
  [{ method: "create", environment: "new/prod" }, async ({ local }) => (await local.list()).length, 3],
  [
    { method: "clone", source: "shared/base", destination: "new/prod" },
    async ({ local }) => (await local.list()).length,
    3,
  ],
  [
    { method: "adopt", environment: "shop/prod", path: "pw", credential: "chosen", options: { force: true } },
    async ({ values }) => JSON.stringify((await values()).pw.current).includes("chosen"),
    true,
  ],
  [
    {
      method: "apply",
      folder: folder({ "shared/base": "values: {base: 2}", "a/b": "values: {}" }),
      options: { overwrite: ["*"] },
    },
    async ({ values, local }) => [(await values()).base, (await local.list()).length],
    [2, 3],
  ],
  [{ method: "setReviewRule", pattern: "*/prod", approvals: 0 }, ({ local }) => local.reviewRules(), []],
])("%j takes its approvals, for an admin and on the store too", async (change, look, after) => {
  const people = await team(2);
  const { ada, bob, cy, local } = people;
  const before = await look(people);
  expect(before).not.toEqual(after);
  for (const client of [ada, local])
    await expect(call(client, change)).rejects.toMatchObject({ code: "needs-approval" });
  const { id } = (await ada.propose(change))!;
  await expect(ada.approveRequest(id)).rejects.toThrow("their own request");
  for (const _again of [1, 2])
    expect(await bob.approveRequest(id)).toMatchObject({ status: "pending", needs: [{ given: 1 }] });
  expect([await look(people), (await cy.request(id)).changes[0].summary]).toEqual([before, expect.any(String)]);
  expect(await cy.approveRequest(id)).toMatchObject({ status: "applied", closed: { by: "cy" } });
  expect([await look(people), await cy.requests()]).toEqual([after, []]);
  await expect(cy.approveRequest(id)).rejects.toThrow("applied already");
});

it("lets rotation and revocation go ahead, and they leave an approval standing", async () => {
  const { ada, bob, cy, values, local, server } = await team(2);
  const { id } = (await ada.propose(setting("shop/prod", "key", new Secret("the-marker")), { description: "why" }))!;
  await bob.approveRequest(id);
  for (let turn = 0; turn < 12; turn++) expect((await bob.rotate("shop/prod", { revoke: turn === 0 })).ok).toBe(true);
  const { pw } = await values();
  expect(JSON.stringify(await cy.request(id)) + storedBytes(server.home)).not.toContain("the-marker");
  await cy.approveRequest(id);
  expect(await values()).toMatchObject({ pw, key: "the-marker" });
  expect((await local.audit({ action: "edit", limit: 1 }))[0]).toMatchObject({
    actor: "ada",
    details: { request: id },
  });
});

describe("a request lapses", () => {
  it.each<[string, (team: any) => Promise<unknown>, string]>([
    [
      "its environment changes",
      async ({ bob, cy }) => bob.approveRequest((await cy.propose(setting("shop/prod", "n", 3))).id),
      "shop/prod has changed",
    ],
    [
      "an import that it adds changes",
      ({ bob }) => bob.save("shared/new", "values: {evil: 1}"),
      "shared/new has changed",
    ],
    ["a tag of that import moves", ({ bob }) => bob.setVersionTag("shared/new", "t"), "shared/new has changed"],
    ["its author is revoked", ({ ada }) => ada.revokeToken("dee"), "dee has lost the right"],
  ])("when %s", async (_name, change, reason) => {
    const people = await team();
    await people.local.create("shared/new", "values: {}");
    const dee = await people.person("dee", "writer");
    const yaml = PROD.replace("shared/base", "shared/new");
    const { id } = (await dee.propose({ method: "save", environment: "shop/prod", yaml }))!;
    await change(people);
    expect(await people.cy.request(id)).toMatchObject({ status: "lapsed", reason: expect.stringContaining(reason) });
    for (const options of [{}, { override: "now" }])
      await expect(people.ada.approveRequest(id, options)).rejects.toMatchObject({ code: "stale" });
  });
});

it("drops the approvals of a request that is amended, and takes none for the text before", async () => {
  const { ada, bob, cy, values } = await team(2);
  const { id } = (await ada.propose(setting("shop/prod", "a", 1)))!;
  await bob.approveRequest(id);
  await expect(bob.propose(setting("shop/prod", "b", 2), { amend: id })).rejects.toThrow("only ada may amend");
  expect(await ada.propose(setting("shop/prod", "b", 2), { amend: id })).toMatchObject({
    id,
    version: 2,
    approvals: [],
  });
  await expect(cy.approveRequest(id)).rejects.toThrow("--version 2");
  for (const approver of [bob, cy]) await approver.approveRequest(id, { version: 2 });
  expect(await values()).toMatchObject({ a: 1, b: 2 });
});

it("counts only other people who may write the protected environment, and still may", async () => {
  const { ada, bob, cy, person, server } = await team(2);
  const { id } = (await ada.propose(setting("shared/base", "base", 2)))!;
  await expect((await person("opener", "opener")).approveRequest(id)).rejects.toThrow("takes a writer of shop/prod");
  const neighbour = await person("neighbour", "writer", ["shared/*"]);
  const refusals = [
    await neighbour.approveRequest(id).catch((e) => e),
    await call(neighbour, setting("shared/base", "x", 1)).catch((e) => e),
  ];
  expect(refusals.map(({ code }) => code)).toEqual(["forbidden", "needs-approval"]);
  expect(JSON.stringify([refusals.map(({ message }) => message), await neighbour.request(id)])).not.toContain(
    "shop/prod",
  );
  const { token } = await ada.createToken("puppet", { role: "writer" });
  await expect(connectServer({ url: server.url, token }).approveRequest(id)).rejects.toThrow("count as one person");
  await bob.approveRequest(id);
  await ada.revokeToken("bob");
  expect(await cy.approveRequest(id)).toMatchObject({ status: "pending", approvals: [{ by: "cy" }] });
});

it("protects an import as far as a reader can reach it", async () => {
  const { ada, bob, local } = await team();
  const approved = async (change) => bob.approveRequest((await ada.propose(change))!.id);
  await local.create("shared/deep", "values: {deep: 1}");
  await local.create("shared/pinned", "imports: [shared/deep@1]");
  await local.setVersionTag("shared/pinned", "t");
  await approved({ method: "save", environment: "shop/prod", yaml: PROD.replace("shared/base", "shared/pinned@t") });
  for (const free of ["shared/deep", "shared/pinned"]) await call(bob, setting(free, "x", 1));
  await bob.setVersionTag("shared/pinned", "other");
  for (const refused of [
    bob.setVersionTag("shared/pinned", "t"),
    bob.retract("shared/deep@1", { replacement: "2" }),
  ].map((each) => each.catch((e) => e)))
    expect((await refused).code).toBe("needs-approval");
  await expect(call(bob, setting("shared/base", "x", 1))).rejects.toThrow("since revision 3 of shop/prod reads it");
});

it("lets an admin override, and records that first", async () => {
  const { ada, bob, local, values } = await team(2);
  const { id } = (await ada.propose(setting("shop/prod", "n", 2)))!;
  await expect(bob.approveRequest(id, { override: "outage" })).rejects.toThrow("takes an admin");
  await expect(ada.approveRequest(id, { override: " " })).rejects.toThrow("needs its reason");
  expect(await ada.approveRequest(id, { override: "outage" })).toMatchObject({
    status: "applied",
    closed: { override: true },
  });
  const records = await local.audit({ environment: "shop/prod", limit: 3 });
  expect([(await values()).n, records.map(({ action }) => action)]).toEqual([
    2,
    ["review.apply", "edit", "review.override"],
  ]);
});

it("files no adoption that could not be applied", async () => {
  const change = { method: "adopt", environment: "shop/prod", path: "pw", credential: "chosen" } as const;
  await expect((await team()).bob.propose(change)).rejects.toThrow("already has a credential");
});

it("applies nothing that was rejected, and files the same folder once", async () => {
  const { ada, bob } = await team();
  const change = { method: "apply", folder: folder({ "new/prod": "values: {}" }) } as const;
  const { id } = (await ada.propose(change))!;
  expect([(await ada.propose(change))!.id, await ada.propose(setting("shop/prod", "n", 1))]).toEqual([id, undefined]);
  await bob.rejectRequest(id, { reason: "no" });
  await expect(bob.approveRequest(id)).rejects.toThrow("rejected already");
  expect(await bob.requests({ all: true, environment: "new/prod" })).toMatchObject([
    { status: "rejected", reason: "no" },
  ]);
});

it.each(["imports: [p/middle@latest]", `values: {a: '\${environments.p["middle@latest"].n}'}`])(
  "takes @latest for no pin, at any depth: %s",
  async (yaml) => {
    const { keeper } = await estate();
    await keeper.apply(folder({ "p/deep": "values: {n: 1}", "p/middle": "imports: [p/deep@latest]", "p/prod": yaml }));
    await keeper.setReviewRule("*/prod", 1);
    for (const name of ["p/deep", "p/middle"])
      await expect(keeper.save(name, "values: {n: 2}")).rejects.toMatchObject({ code: "needs-approval" });
  },
);

it("lets a folder's request lapse when the folder is drafted anew or reverted", async () => {
  const { keeper } = await estate();
  const files = (n) => folder({ "a/prod": `values: {n: ${n}}` });
  await keeper.apply(files(1));
  await keeper.setReviewRule("*/prod", 1);
  await keeper.propose({ method: "apply", folder: files(2) });
  const { id } = (await keeper.propose({ method: "apply", folder: files(3) }))!;
  expect(await keeper.requests()).toMatchObject([{ id }]);
  expect((await keeper.apply(files(1))).notices.join()).toContain(id);
  expect(await keeper.requests({ all: true })).toMatchObject([{ status: "lapsed" }, { status: "lapsed" }]);
});

it("finishes a request of many environments, wherever it was cut short", async () => {
  const { keeper, watched, values } = await estate();
  const files = (n) =>
    folder({ "a/prod": `values: {n: ${n}}`, "b/prod": `values: {n: ${n}}`, "c/prod": `imports: [b/prod] # ${n}` });
  await keeper.apply(files(1));
  await keeper.setReviewRule("*/prod", 1);
  const { id } = (await keeper.propose({ method: "apply", folder: files(2) }))!;
  const bob = watched(() => Promise.reject(new Error("cut short")), {}, { caller: owner("bob") });
  let cuts = 0;
  for (; (await keeper.request(id)).status !== "applied" && cuts < 10; cuts++)
    await bob.approveRequest(id).catch(() => {});
  expect([cuts, (await values("a/prod")).n, (await values("c/prod")).n]).toEqual([3, 2, 2]);
  expect((await keeper.apply(files(2))).changes).toEqual([]);
});

it("stops an edit that a new rule overtakes", async () => {
  const { keeper, through, workspace } = await estate();
  await keeper.create("a/prod", "values: {}");
  let ruling: Promise<void> | undefined;
  const commit = async (writes, options) => {
    ruling ??= keeper.setReviewRule("*/prod", 1);
    await ruling;
    return workspace.store.commit(writes, options);
  };
  await expect(through({ commit }).save("a/prod", "values: {a: 1}")).rejects.toMatchObject({ code: "needs-approval" });
});

it("lets one reader open one environment for the stated time, and nothing more", async () => {
  const advance = movableClock();
  const { ada, bob, cy, person, local } = await team();
  const [dee, eve] = [await person("dee", "reader"), await person("eve", "reader")];
  const refused = (work) => expect(work).rejects.toMatchObject({ code: "forbidden" });
  const granted = async (approver) =>
    approver.approveRequest((await dee.requestToOpen("shop/prod", { duration: "10m" })).id);
  await dee.requestToOpen("shop/prod", { duration: "10m" });
  await refused(dee.open("shop/prod"));
  const { id, status } = await granted(bob);
  expect([status, (await dee.open("shop/prod")).values.base]).toEqual(["granted", 1]);
  expect((await local.audit({ action: "open", limit: 1 }))[0]).toMatchObject({
    actor: "dee",
    details: { request: id },
  });
  await refused(eve.open("shop/prod"));
  for (const other of ["shared/base", "shop/prod@1", { yaml: "imports: [shop/prod]" }]) await refused(dee.open(other));
  await refused(dee.read("shop/prod", { showSecrets: true }));
  advance(600_000);
  await refused(dee.open("shop/prod"));
  expect((await dee.request(id)).status).toBe("expired");
  expect(await bob.rejectRequest((await granted(bob)).id)).toMatchObject({ status: "ended", closed: { by: "bob" } });
  await refused(dee.open("shop/prod"));
  const last = await granted(cy);
  await ada.revokeToken("cy");
  await refused(dee.open("shop/prod"));
  expect([last.reason, (await dee.request(last.id)).reason]).toEqual([undefined, expect.stringMatching(/nothing.*cy/)]);
});

it("grants no access that its approver cannot give", async () => {
  const { person, local, bob } = await team();
  const scoped = (name: string, role: string) => person(name, role, ["shop/*"]);
  const [dee, wes, root] = [await scoped("dee", "reader"), await scoped("wes", "writer"), await scoped("al", "admin")];
  await local.create("hush/manager", "values: {password: {fn::secret: managing}}");
  await local.create("shop/middle", "imports: [shared/base]");
  await local.create("shop/deep", "imports: [shop/middle]");
  await local.create("shop/refers", "values: {n: '${environments.shared.base.base}'}");
  await local.create("shop/pinned", "imports: [shared/base]");
  await local.save("shop/pinned", "values: {}");
  for (const environment of ["shop/prod", "shop/deep", "shop/refers", "shop/pinned@1"]) {
    const { id } = await dee.requestToOpen(environment);
    const refusal = { code: "forbidden", message: expect.stringContaining("since it opens an import too") };
    await expect(wes.approveRequest(id)).rejects.toMatchObject(refusal);
    await expect(root.approveRequest(id, { override: "now" })).rejects.toMatchObject(refusal);
    expect((await bob.approveRequest(id)).status).toBe("granted");
    await dee.open(environment);
  }

  const managingUser = { username: "m", password: "${environments.hush.manager.password}" };
  const database = { host: "127.0.0.1", port: 9, database: "app", managingUser };
  const inputs = { database, rotateUsers: { username1: "a", username2: "b" } };
  await local.create("shop/db", JSON.stringify({ values: { db: { "fn::rotate::postgres": { inputs } } } }));
  expect((await wes.approveRequest((await dee.requestToOpen("shop/db")).id)).status).toBe("granted");
});

it("works from the command line", async () => {
  const cli = new Cli();
  const asBob = { env: { LOCKKEEPER_ACTOR: "bob" } };
  await cli.shell("mkdir -p repo/shop && printf 'values:\\n  n: 1\\n' > repo/shop/prod.yaml");
  expect(await cli.ok(["apply", "repo"])).toBe("Created shop/prod (revision 1)\n1 environment changed, 0 unchanged.\n");
  await cli.ok(["review", "rule", "set", "shop/*"]);
  cli.write("repo/shop/prod.yaml", "values:\n  n: ${nothing}\n");
  expect((await cli.run(["apply", "repo"])).stderr).toContain("repo/shop/prod.yaml:2:");
  expect((await cli.run(["env", "set", "shop/prod", "n", "2"])).stderr).toContain("add --draft");
  const { id } = await cli.json(["env", "set", "--draft", "shop/prod", "n", "2", "--description", "more", "--json"]);
  await cli.ok(["env", "set", "shop/prod", "m", "3", `--draft=${id}`]);
  expect(await cli.ok(["review", "ls"], asBob)).toMatch(new RegExp(`${id} +change +pending +shop/prod +ada .* more`));
  expect(await cli.ok(["review", "show", id], asBob)).toContain("-  n: 1\n+  n: 2\n+  m: 3\n");
  expect(await cli.ok(["review", "approve", id, "--version", "2"], asBob)).toContain("is applied");
  expect(await cli.json(["open", "shop/prod"])).toEqual({ n: 2, m: 3 });
});
