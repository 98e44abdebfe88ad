import { randomUUID } from "node:crypto";
import { lstatSync, mkdirSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { LockkeeperError, messageOf } from "../../common/errors.js";
import { abridged, readDefinitionFile } from "./read.js";

export interface FileText {
  readonly path: string;
  readonly text: string;
}

/** Nothing if no text can be read there. */
export function textAt(path: string): string | undefined {
  try {
    return statSync(path).isFile() ? readDefinitionFile(path) : undefined;
  } catch {
    return undefined;
  }
}

/** Unless forced, it writes nothing if any file is there with another text. */
export function writeFiles(files: readonly FileText[], force: boolean): { written: string[]; unchanged: string[] } {
  const changed = new Set(files.filter(({ path, text }) => textAt(path) !== text));
  const differing = force ? [] : [...changed].filter(({ path }) => isTaken(path));
  if (differing.length > 0) {
    const lines = abridged(differing.map(({ path }) => `${path} differs from what the store gives`));
    throw new LockkeeperError("exists", `${lines.join("\n")}\nNothing was written; pass --force to overwrite`);
  }
  for (const file of changed) writeWhole(file);
  return {
    written: Array.from(changed, ({ path }) => path),
    unchanged: files.flatMap((file) => (changed.has(file) ? [] : file.path)),
  };
}

function isTaken(path: string): boolean {
  try {
    return lstatSync(path, { throwIfNoEntry: false }) !== undefined;
  } catch {
    // Writing it will say why.
    return false;
  }
}

/** No reader ever finds a part of the file: half of a definition may be a sound one. */
export function writeWhole({ path, text }: FileText): void {
  const draft = join(dirname(path), `.${randomUUID()}`);
  try {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(draft, text, { flag: "wx" });
    renameSync(draft, path);
  } catch (cause) {
    if (isTaken(draft)) rmSync(draft);
    throw new LockkeeperError("invalid", `cannot write ${path}: ${messageOf(cause)}`, { cause });
  }
}
