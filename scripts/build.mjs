// Compiles src/ into dist/, or into the folder given. Types are checked by `npm run typecheck`, not here.
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join, resolve } from "node:path";
import { digestModule } from "./build-digest.mjs";

const root = resolve(import.meta.dirname, "..");
const [given] = process.argv.slice(2);
const out = resolve(given ?? join(root, "dist"));

if (given === undefined) rmSync(out, { recursive: true, force: true });
// TypeScript 7 is several times as fast. Version 6 is kept for its API, and because Pulumi asks for it.
const tsc = join(createRequire(import.meta.url).resolve("typescript-native/package.json"), "../bin/tsc");
execFileSync(process.execPath, [tsc, "--project", root, "--outDir", out, "--noCheck"], { stdio: "inherit" });
writeFileSync(join(out, "environments/evaluator-digest.js"), digestModule);
writeFileSync(join(out, "environments/evaluator-digest.d.ts"), "export declare const evaluatorDigest: () => string;\n");

// Node loads the one ES build through `require` too. TypeScript under `module: node16` refuses that, unless it finds
// declarations that count as CommonJS: the same ones, below a package.json that says so.
const commonJs = join(out, "commonjs-types");
for (const file of readdirSync(out, { recursive: true })) {
  if (!file.endsWith(".d.ts") || /^(bundled|cli|lambda|server|commonjs-types)\b/.test(file)) continue;
  mkdirSync(dirname(join(commonJs, file)), { recursive: true });
  copyFileSync(join(out, file), join(commonJs, file));
}
writeFileSync(join(commonJs, "package.json"), '{ "type": "commonjs" }\n');

// These two are shipped as bundles alone.
for (const part of ["cli", "lambda"]) rmSync(join(out, part), { recursive: true });
for (const part of ["bundled", "cli", "lambda"]) {
  execFileSync(process.execPath, [join(root, `scripts/build-${part}.mjs`), join(out, part)], { stdio: "inherit" });
}
