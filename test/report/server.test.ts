// The report through a server: for an auditor's client, in the console, and on the command line.
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
import { connectServer } from "../../src/client/remote/client.js";
import { DAY } from "../../src/common/duration.js";
import { Secret } from "../../src/contract/marked.js";
import { ask, serve, signIn, type TestServer } from "../server/support.js";
import { Cli } from "../support/cli.js";
import { movableClock } from "../support/scratch.js";

let server: TestServer;
let token: string;
afterAll(() => server.close());
beforeAll(async () => {
  server = await serve();
  const person = async (name, role) =>
    connectServer({ url: server.url, token: await server.tokenFor(role, undefined, name) });
  const [ada, bob] = [await person("ada", "admin"), await person("bob", "writer")];
  await ada.create("shop/prod", "values: {token: {fn::secret: marker-1}, other: {fn::secret: marker-2}}");
  await ada.create("bank/app", "imports: [shop/prod]\nvalues: {pin: {fn::secret: marker-3}}");
  await ada.setReviewRule("shop/*", 1);
  const propose = (value: string) =>
    ada.propose({
      method: "set",
      environment: "shop/prod",
      changes: [{ path: ["values", "token"], value: { data: new Secret(value) } }],
    });
  await bob.approveRequest((await propose("marker-4")).id);
  await ada.approveRequest((await propose("marker-5")).id, { override: "urgent" });
  await bob.open("bank/app");
  token = await server.tokenFor("auditor", ["shop/*"]);
});

it("gives an auditor of one project its secrets, with approvers and openers, and no other name", async () => {
  const auditor = connectServer({ url: server.url, token });
  const report = await auditor.report();
  expect(report).toMatchObject({ ok: true, environments: ["shop/*"], trail: { ok: true } });
  const [other, changed] = report.secrets;
  expect(report.secrets.map(({ path }) => path)).toEqual(["other", "token"]);
  expect(other.changes).toHaveLength(1);
  expect(changed.changes.slice(1)).toMatchObject([
    { action: "changed", actor: "ada", approvedBy: ["bob"] },
    { action: "changed", overriddenBy: "ada" },
  ]);
  expect(changed.opens).toMatchObject([{ actor: "bob", through: "*", count: 1 }]);
  expect(JSON.stringify(report)).not.toMatch(/bank|marker/);
  expect((await server.admin.report({ environment: "shop/prod" })).secrets[0].opens[0].through).toBe("bank/app");
  for (const environment of ["*", "bank/app", "*/prod"])
    await expect(auditor.report({ environment })).rejects.toMatchObject({ code: "forbidden" });
  await expect((await server.as("writer")).report()).rejects.toMatchObject({ code: "forbidden" });
});

it("shows it in the console, with its files, and keeps the form after a mistake", async () => {
  const cookie = await signIn(server.url, token);
  const get = (path: string) => ask(server.url, `GET ${path}`, undefined, undefined, { cookie });
  const page = await get("/report?maxAge=90");
  expect(page.text).toContain("2 within 90d");
  const links = [...page.text.matchAll(/href="(\/report\/file[^"]*)"/g)].map(([, link]) =>
    link.replaceAll("&amp;", "&"),
  );
  const [csv, json, printable] = await Promise.all(links.map(get));
  expect(csv.headers.get("content-disposition")).toMatch(/^attachment; filename="secrets-.*\.csv"/);
  expect(json.json.totals.met).toBe(2);
  expect(printable.text).toContain("approved by bob");
  expect(printable.headers.get("content-security-policy")).toMatch(/^default-src 'none'; style-src 'sha256-[^,]*$/);
  const mistaken = await get("/report?maxAge=soon");
  expect([mistaken.status, mistaken.text.includes('value="soon"')]).toEqual([400, true]);
});

it("exits with a status that a script can use, on the store and through the server", async () => {
  for (const env of [{ LOCKKEEPER_HOME: server.home }, { LOCKKEEPER_URL: server.url, LOCKKEEPER_TOKEN: token }]) {
    const cli = new Cli(env);
    const met = await cli.run(["report", "shop/*", "--max-age", "90d"]);
    expect([met.status, met.stdout.split("\r\n").length], met.stderr).toEqual([0, 4]);
    const late = await cli.run(["report", "shop/*", "--max-age", "1ms", "--format", "json"]);
    expect([late.status, JSON.parse(late.stdout).totals.exceeded]).toEqual([1, 2]);
    expect(await cli.run(["report", "shop/typo"])).toMatchObject({ status: 1, stdout: "" });
  }
});

it("tells an admin nothing of a deleted value, through a token or in the console", async () => {
  const own = await serve();
  onTestFinished(() => own.close());
  const secrets = (token: string, pin: string) => `values: {token: {fn::secret: ${token}}, pin: {fn::secret: ${pin}}}`;
  const move = movableClock();
  await own.local.create("a/b", secrets("hunter2", "unguessed"));
  move(DAY);
  await own.local.remove("a/b");
  await own.admin.create("a/b", secrets("hunter2", "wrong"));
  const cookie = await signIn(own.url, own.token);
  const file = await ask(own.url, "GET /report/file?format=json&maxAge=1h", undefined, undefined, { cookie });
  for (const { secrets } of [await own.admin.report({ maxAge: "1h" }), file.json]) {
    const [wrong, right] = secrets.filter(({ presence }) => presence === "present");
    expect(right).toEqual({ ...wrong, path: "token" });
    expect(right).toMatchObject({ ageDays: null, verdict: "unknown" });
  }
});
