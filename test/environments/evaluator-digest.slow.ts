import { execFileSync } from "node:child_process";
import { appendFileSync, cpSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { build } from "esbuild";
import { unzipSync } from "fflate";
import { expect, it, onTestFinished } from "vitest";
import {
  digestOfProject,
  EVALUATOR_PACKAGES,
  EVALUATOR_SOURCES,
  evaluatorDigest,
} from "../../src/environments/evaluator-digest.js";

function temporaryFolder() {
  const folder = mkdtempSync(join(tmpdir(), "lockkeeper-digest-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

it("covers all that the language imports", async () => {
  const options = { bundle: true, write: false, metafile: true, platform: "node" } as const;
  const { metafile } = await build({ entryPoints: ["src/language/index.ts"], ...options });
  const starts = [...EVALUATOR_SOURCES, ...EVALUATOR_PACKAGES.map((name) => `node_modules/${name}/`)];
  const inputs = Object.keys(metafile.inputs);
  expect(inputs).toContain("src/language/evaluate/functions.ts");
  expect(inputs.filter((path) => !starts.some((start) => path.includes(start)))).toEqual([]);
});

it("changes with the evaluator's sources, and not with their place or with other code", () => {
  const copy = temporaryFolder();
  for (const path of ["src", "package.json"]) cpSync(path, join(copy, path), { recursive: true });
  appendFileSync(join(copy, "src/index.ts"), "// edited\n");
  expect(digestOfProject(copy)).toBe(evaluatorDigest());
  appendFileSync(join(copy, "src/language/evaluate/functions.ts"), "// edited\n");
  expect(digestOfProject(copy)).not.toBe(evaluatorDigest());
});

it("is a constant in the library, the CLI and the worker's zip", () => {
  const out = temporaryFolder();
  execFileSync(process.execPath, ["scripts/build.mjs", out]);
  const read = (path) => readFileSync(join(out, path));
  const built = ["environments/evaluator-digest.js", "cli/opening.js", "cli/all.js"].map(read);
  for (const code of [...built, Buffer.from(unzipSync(read("lambda/worker.zip"))["index.js"]!)]) {
    expect([code.includes(evaluatorDigest()), code.includes("src/language/")]).toEqual([true, false]);
  }
}, 180_000);
