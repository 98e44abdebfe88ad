import { expect, it } from "vitest";
import { previewApply } from "../../src/changes/preview/preview.js";
import { previewMarkdown } from "../../src/cli/folder/preview.js";
import { encodeSealed, publicKeyOf, seal } from "../../src/keyring/sealing.js";
import { encodeEnvelope } from "../../src/language/index.js";
import { Principal } from "../../src/server/access/grants.js";
import { definition, site } from "../rotation/service.js";
import { Cli } from "../support/cli.js";
import { loopbackServer } from "../support/loopback.js";
import { estate, folder } from "./support.js";

const KEPT = `whsec_marker${"A".repeat(26)}`;

async function shop() {
  const { url } = await loopbackServer(() => ({}));
  const all = await estate();
  const key = await publicKeyOf(await all.workspace.keyring.newestKeys());
  const sealed = async (environment, secret) =>
    `{fn::secret: {ciphertext: ${encodeEnvelope(encodeSealed(await seal(key, environment, Buffer.from(secret))))}}}`;
  const files = {
    "p/base": `values:\n  host: main\n  kept: ${await sealed("p/base", KEPT)}\n  key: ${await sealed("p/base", "marker-2")}\n`,
    "p/db": `imports: [p/base]\n${definition(site("db", "twins", "grace: 0s", "'${host}'"))}`,
    "p/pw": definition("  pw:\n    fn::rotate::password:\n      inputs: {}\n"),
  };
  await all.keeper.apply(folder(files));
  for (const name of ["p/db", "p/pw"]) await all.keeper.rotate(name);
  const publish = `publish:\n  hook:\n    webhook: {url: '${url}', secret: '\${kept}', value: '\${url}'}\n`;
  await all.keeper.create("q/app", `imports: [p/base]\nvalues:\n  url: 'x://\${key}@\${host}'\n${publish}`);
  const silent = (more = {}) => all.watched(() => expect.fail("it wrote"), {}, more);
  const reading = (environments?) =>
    silent({ caller: new Principal("", "ci", [{ role: "reader", environments }], Infinity) });
  return { ...all, files, sealed, reading, reader: reading(), writer: silent() };
}

it("shows a reader the values, importers, targets, schedules and addresses, with no secret and no sign-in", async () => {
  const { files, sealed, reader, writer, service } = await shop();
  const next = folder({
    ...files,
    "p/base": files["p/base"].replace("main", "other").replace(/key: .*/, `key: ${await sealed("p/base", "marker-3")}`),
    "p/pw": `${files["p/pw"]}schedules:\n  monthly: {every: 30d}\n`,
  });
  service.calls.length = 0;
  for (const client of [reader, writer]) {
    const preview = await client.previewApply(next);
    const changes = Object.fromEntries(preview.changes.map((change) => [change.environment, change]));
    expect(changes).toMatchObject({
      "p/base": {
        action: "update",
        values: [
          { name: "host", before: '"main"', after: '"other"' },
          { name: "key", before: "[secret]", after: "[secret]" },
        ],
      },
      "p/db": {
        action: "import",
        addresses: [{ subject: "rotator db", address: "service://other/a, service://other/b" }],
      },
      "p/pw": { values: [], addresses: [], schedules: [{ name: "monthly", after: "every 30d, for every rotator" }] },
      "q/app": {
        action: "import",
        targets: [{ name: "hook", after: expect.stringContaining("127.0.0.1") }],
        addresses: [],
      },
    });
    expect([preview.ok, preview.unchanged, preview.notTried.length > 0]).toEqual([true, 1, true]);
    expect(JSON.stringify(preview)).not.toMatch(/marker|secret-/);
  }
  expect(service.calls).toEqual([]);
});

it("tells a reader nothing of whether a guess at a secret is right", async () => {
  const { files, sealed, reader } = await shop();
  const guessing = async (guess) => {
    const check = `  t: {fn::validate: {schema: {const: ${guess}}, value: '\${kept}'}}\n`;
    const base = files["p/base"].replace(/key: .*/, `key: ${await sealed("p/base", guess)}`) + check;
    return reader.previewApply(folder({ ...files, "p/base": base }));
  };
  const wrong = await guessing("marker-0");
  expect([await guessing(KEPT), await guessing("marker-2")]).toEqual([wrong, wrong]);
});

it("names no importer that the reader may not read", async () => {
  const { files, reading } = await shop();
  const preview = await reading(["p/*"]).previewApply(folder({ ...files, "p/base": `${files["p/base"]}  n: 1\n` }));
  expect(JSON.stringify(preview)).not.toContain("q/app");
  expect(preview.notTried).toContain("the values of 1 environment that you may not read in full");
});

it.each<[string, (shop: any) => any, boolean]>([
  ["no change", ({ files }) => [files], true],
  ["a broken reference", ({ files }) => [{ ...files, "p/new": "values: {a: '${b}'}" }], false],
  ["a plaintext secret", ({ files }) => [{ ...files, "p/new": "values: {a: {fn::secret: marker}}" }], false],
  ["a broken importer", ({ files }) => [{ ...files, "p/base": files["p/base"].replace("key:", "k:") }], false],
  [
    "the same, forced",
    ({ files }) => [{ ...files, "p/base": files["p/base"].replace("key:", "k:") }, { force: true }],
    true,
  ],
  ["pruning a live credential", ({ files: { "p/pw": _, ...rest } }) => [rest, { prune: true }], false],
  [
    "an edit by hand",
    async ({ files, keeper }) => (await keeper.save("p/pw", `${files["p/pw"]}  n: 1\n`)) && [files],
    false,
  ],
  [
    "an edit by hand that the file has too",
    async ({ files, keeper }) =>
      (await keeper.save("p/pw", `# n\n${files["p/pw"]}`)) && [{ ...files, "p/pw": `# n\n${files["p/pw"]}` }],
    true,
  ],
  [
    "a protected importer",
    async ({ files, keeper }) =>
      (await keeper.setReviewRule("q/*", 2)) ?? [{ ...files, "p/base": `${files["p/base"]}  n: 1\n` }],
    false,
  ],
])("gives the verdict of the apply for %s", async (_name, arrange, ok) => {
  const all = await shop();
  const [files, options] = await arrange(all);
  const previews = [
    await all.reader.previewApply(folder(files), options),
    await all.writer.previewApply(folder(files), options),
  ];
  const error = await all.keeper.apply(folder(files), options).then(
    () => undefined,
    (thrown) => thrown,
  );
  const codeOf = ({ ok, refusals }) => (ok ? undefined : (refusals[0]?.code ?? "definition"));
  expect([error === undefined, ...previews.map(codeOf)]).toEqual([ok, error?.code, error?.code]);
  expect(JSON.stringify(previews)).not.toContain("marker");
});

it("tells a writer of a right that they lack", async () => {
  const { keeper, files, watched } = await shop();
  await keeper.createWebhook("p/pw", { url: "http://127.0.0.1:9/", active: false });
  const writer = watched(() => {}, {}, { caller: new Principal("", "ci", [{ role: "writer" }], Infinity) });
  const { "p/pw": _, ...rest } = files;
  expect((await writer.previewApply(folder(rest), { prune: true, force: true })).refusals).toMatchObject([
    { code: "forbidden" },
  ]);
});

it("keeps a file's text inside code in Markdown, and within the size of a comment", async () => {
  const { files, reader } = await shop();
  const many = Object.fromEntries(
    Array.from({ length: 300 }, (_, n) => [`r/e${n}`, `values: {a: ${"x".repeat(250)}}`]),
  );
  const hostile = 'values: {"```\\n# @all": "\\n````\\n<!--"}';
  const markdown = previewMarkdown(await reader.previewApply(folder({ ...files, "a/new": hostile, ...many })), []);
  expect(markdown.replace(/^(`{3,})diff\n.*?\n\1$/gms, "")).not.toMatch(/@all|<!--/);
  expect([markdown.includes("@all"), markdown.length < 65_536, markdown.includes("did not fit")]).toEqual([
    true,
    true,
    true,
  ]);
});

it("shows from the command line what was set by hand", async () => {
  const cli = new Cli();
  await cli.shell("mkdir -p repo/shop && printf 'values:\\n  n: 1\\n' > repo/shop/prod.yaml");
  await cli.ok(["apply", "repo"]);
  await cli.ok(["env", "set", "shop/prod", "token", "marker", "--secret"]);
  const { status, stdout } = await cli.run(["apply", "repo", "--dry-run"]);
  expect([status, stdout.includes("marker")]).toEqual([1, false]);
  expect(stdout).toMatch(
    /Changed outside the folder: shop\/prod\n.*\+ {2}token:.*- token: \[secret\].*would be refused/s,
  );
  expect(await cli.ok(["apply", "repo", "--dry-run", "--overwrite", "*", "--output", "markdown"])).toContain(
    "1 to update",
  );
});

it("gives the highest number of approvals among the importers that the caller may not read", async () => {
  const { keeper, workspace } = await estate();
  await keeper.apply(folder({ "p/base": "values: {a: 1}" }));
  for (const [name, approvals] of [["q/one", 3] as const, ["q/two", 1] as const]) {
    await keeper.create(name, "imports: [p/base]");
    await keeper.setReviewRule(name, approvals);
  }
  const caller = new Principal("id", "rita", [{ role: "reader", environments: ["p/*"] }], Infinity);
  const { needs } = await previewApply({ ...workspace, caller }, folder({ "p/base": "values: {a: 2}" }));
  expect(needs).toContainEqual({ environment: "*", approvals: 3 });
});
