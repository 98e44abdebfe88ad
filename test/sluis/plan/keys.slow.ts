// `plan` on the project of `sluis init`, before and after the edits that people make to it.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, it } from "vitest";
import { planText } from "../../../src/cli/plan/text.js";
import { writeProject } from "../../../src/sluis/operate/project.js";
import { planPage } from "../../../src/sluis/plan/html/page.js";
import { planReport } from "../../../src/sluis/plan/report.js";
import { readSources } from "../../../src/sluis/plan/sources.js";
import type { Stack } from "../../../src/sluis/plan/stack.js";
import { Cli } from "../../support/cli.js";
import { ANSWERS } from "../operate/mirror.js";
import { exported } from "./support.js";

const { folder } = new Cli();
const against = join(folder, "before.json");
const SECRET = "/sluis/acme/internal/oidc/signin/google/client-secret";
let deployed: Stack;

/** Each edit is a file, a text in it, and what replaces that. */
async function planWith(...edits: [string, string, string][]) {
  const originals = edits.map(([file]) => readFileSync(join(folder, file), "utf8"));
  for (const [file, from, to] of edits) {
    const text = readFileSync(join(folder, file), "utf8");
    expect(text).toContain(from);
    writeFileSync(join(folder, file), text.replace(from, to));
  }
  try {
    return await readSources({ program: folder, against });
  } finally {
    for (const [index, [file]] of edits.entries()) writeFileSync(join(folder, file), originals[index]);
  }
}

const changed = (name: string, type: string, inputs: object): Stack => ({
  ...deployed,
  resources: deployed.resources.map((each) =>
    each.name === name && each.type.endsWith(type) ? { ...each, inputs: { ...each.inputs, ...inputs } } : each,
  ),
});

beforeAll(async () => {
  writeProject(folder, ANSWERS);
  [deployed] = (await readSources({ program: folder })).stacks;
  writeFileSync(against, exported(deployed));
});

describe("a replaced key", () => {
  const compared = (stack: Stack, before = deployed) =>
    planReport({ stacks: [stack], hasProgram: true, against: before });

  it("is none when nothing changed", () => {
    expect(compared(deployed)).toMatchObject({ ok: true, warnings: [], comparison: { keys: [] } });
  });

  it("fails the plan when the old one is deleted with it, protected or not, and says what it holds", async () => {
    const sources = await planWith(["index.ts", 'kms.Key("sluis"', 'kms.Key("sluis-2"']);
    for (const resource of sources.against!.resources) resource.protect = false;
    const report = planReport(sources);
    expect(report.problems).toEqual(["a key would be deleted while something is encrypted under it"]);
    expect(report.comparison!.keys).toMatchObject([
      { use: "the parameters of acme", to: "the key sluis-2", deleted: true, holds: expect.arrayContaining([SECRET]) },
      { use: "the signing keys of acme", deleted: true },
    ]);
    for (const text of [planText(report, false), planPage(report)]) expect(text).toMatch(/sluis secrets rekey/);
  });

  it("is a warning when the old one stays, also behind an alias of another stack", async () => {
    const sources = await planWith(["index.ts", "sign: alias.name", 'sign: "alias/elsewhere"']);
    const { comparison, warnings } = planReport(sources);
    expect(comparison!.keys).toMatchObject([
      { use: "the signing keys of acme", to: "the key behind alias/elsewhere", deleted: false },
    ]);
    expect(warnings).toEqual([expect.stringContaining("The key of the signing keys of acme is replaced")]);
  });

  it("is seen in a setting that KMS cannot change", () => {
    const { comparison, ok } = compared(changed("rotation-key", ":Key", { multiRegion: true }));
    expect([ok, comparison!.resources]).toMatchObject([
      false,
      [{ change: "replaced", name: "rotation-key", protected: true }],
    ]);
    expect(comparison!.keys).toMatchObject([
      { use: "the store of sluis-acme-rotation", first: expect.stringContaining("key add") },
    ]);
  });

  it("is seen on a table and on a bucket", () => {
    const under = (key: string) => {
      const kmsKeyArn = `arn:aws:kms:eu-central-1:111122223333:key/${key}`;
      const rules = [{ applyServerSideEncryptionByDefault: { kmsMasterKeyId: kmsKeyArn } }];
      const [table, bucket] = [
        changed("acme-oidc-table", ":Table", { serverSideEncryption: { kmsKeyArn } }),
        changed("backup-archive-encryption", "Configuration", { rules }),
      ];
      return {
        ...deployed,
        resources: deployed.resources.map((each, at) => (table.resources[at] === each ? bucket : table).resources[at]),
      };
    };
    expect(compared(under("new"), under("old")).comparison!.keys.map(({ use }) => use)).toEqual([
      "the table sluis-acme-oidc",
      "the bucket sluis-acme-111122223333-backups",
    ]);
  });
});

it("warns of a controller that is switched on with nothing to run it", async () => {
  const bindings =
    "controllers: {github: {enabledOrgs: [One, two]}}\naccess:\n  github: {One: {members: [all:sluis:viewer]}, two: {members: [all:sluis:viewer]}}";
  const sources = await planWith(
    ["installation.yaml", "access:", bindings],
    ["index.ts", "  functionNamePrefix:", '  schedule: { githubOrgs: ["one"] },\n  functionNamePrefix:'],
  );
  const idle =
    "In acme, the github controller for two is switched on, but no schedule runs it; add it to schedule.githubOrgs.";
  expect(planReport(sources)).toMatchObject({ ok: true, warnings: [idle] });
  expect(planReport(sources, true).ok).toBe(false);
  sources.stacks[0].resources.find(({ name }) => name === "access-github-one")!.inputs.state = "DISABLED";
  expect(planReport(sources).warnings).toEqual([
    expect.stringContaining("for One is switched on, but its schedule is paused"),
    idle,
  ]);
});
