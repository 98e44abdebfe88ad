import { spawnSync } from "node:child_process";
import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { scratchFolder } from "../support/scratch.js";

const root = join(import.meta.dirname, "../..");
const PAGES = ["deploy", "installation", "keys", "audit", "backup", "edge", "rotation"];
const IMPORT = /^import .*\n/gm;

/** What the examples leave to the reader. */
const GIVEN = `
declare const pager: aws.sns.Topic, statementsOfYourOwn: sluis.Statement[];
declare const r2Endpoint: string, certificateArn: string, zoneId: string;
declare const subnetIds: string[], securityGroupIds: string[];
`;

const examplesOf = (page: string) =>
  [...readFileSync(join(root, "docs/sluis", `${page}.md`), "utf8").matchAll(/^```ts\n(.*?)^```/gms)].map(
    ([, code]) => code,
  );

it("has examples that type-check, each after the deployment guide's program and those above it", () => {
  const folder = scratchFolder();
  symlinkSync(join(root, "node_modules"), join(folder, "node_modules"));
  const [program] = examplesOf("deploy");
  for (const page of PAGES) {
    const examples = examplesOf(page);
    expect(examples, page).not.toEqual([]);
    const imports = new Set([program, ...examples].join("").match(IMPORT));
    // Nested blocks, so that an example may declare a name again.
    const blocks = [program, ...examples].map((code) => `{\n${code.replace(IMPORT, "").replace(/^export /gm, "")}`);
    writeFileSync(join(folder, `${page}.mts`), [...imports, GIVEN, ...blocks, "}".repeat(blocks.length)].join(""));
  }
  const paths = {
    "lockkeeper/sluis": [join(root, "dist/sluis/index.d.ts")],
    "lockkeeper/sluis/edge": [join(root, "dist/sluis/edge.d.ts")],
  };
  const compilerOptions = {
    strict: true,
    module: "NodeNext",
    noEmit: true,
    skipLibCheck: true,
    types: ["node"],
    paths,
  };
  writeFileSync(join(folder, "tsconfig.json"), JSON.stringify({ compilerOptions }));
  const tsc = join(root, "node_modules/typescript-native/bin/tsc");
  const { status, stdout } = spawnSync(process.execPath, [tsc, "-p", folder], { encoding: "utf8" });
  expect({ status, stdout }).toEqual({ status: 0, stdout: "" });
});
