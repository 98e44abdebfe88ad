// Bundles the rotation worker as worker.zip: node scripts/build-lambda.mjs [FOLDER]. The zip needs nothing but Node,
// and its bytes depend only on the sources and the locked dependencies.
import { mkdirSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { build } from "esbuild";
import { zipSync } from "fflate";
import { fixedDigest } from "./build-digest.mjs";
import { noticesOf } from "./notices.mjs";

const root = resolve(import.meta.dirname, "..");
const folder = resolve(process.argv[2] ?? join(root, "dist/lambda"));

// The driver is native code, and a function has no disk that lasts.
const withoutSqlite = {
  name: "without-sqlite",
  setup({ onLoad }) {
    onLoad({ filter: /[\\/]src[\\/]store[\\/]sqlite\.ts$/ }, () => ({
      contents: `export class SqliteStore {
        constructor() { throw new Error("the worker's zip has no SQLite; set LOCKKEEPER_STORE to dynamodb://TABLE"); }
      }`,
    }));
  },
};

const { outputFiles, metafile } = await build({
  entryPoints: ["src/lambda/handler.ts"],
  absWorkingDir: root,
  bundle: true,
  write: false,
  metafile: true,
  format: "cjs",
  platform: "node",
  target: "node20",
  // An optional peer, which loads 14 MB of WebAssembly from its own folder.
  external: ["@1password/sdk"],
  // Minifying also takes the sources' paths out.
  minify: true,
  keepNames: true,
  legalComments: "none",
  plugins: [withoutSqlite, fixedDigest],
  logLevel: "warning",
});

const files = {
  "LICENSES.txt": Buffer.from(noticesOf(metafile)),
  "index.js": outputFiles[0].contents,
  "package.json": Buffer.from('{ "type": "commonjs" }\n'),
};
// A zip holds local time, so this is noon in every zone. The attributes are those of a Unix file that all may read.
const zip = zipSync(files, { level: 6, mtime: new Date(2000, 0, 1, 12), os: 3, attrs: 0o100644 * 2 ** 16 });

mkdirSync(folder, { recursive: true });
writeFileSync(join(folder, "worker.zip"), zip);
