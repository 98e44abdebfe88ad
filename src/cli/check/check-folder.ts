import { existsSync } from "node:fs";
import { join } from "node:path";
import { messageOf } from "../../common/errors.js";
import { folderFaults } from "../../environments/folder-rules.js";
import { fullName } from "../../environments/full-name.js";
import type { Plugins } from "../../environments/workspace.js";
import {
  type Definition,
  type Diagnostic,
  formatDiagnostic,
  hasErrors,
  type Loader,
  parseDefinition,
  splitVersion,
} from "../../language/index.js";
import { PUBLIC_KEY_FILE, readPublicKey } from "../folder/public-key.js";
import { abridged, readFolderLeniently } from "../folder/read.js";
import { printDiagnostics } from "../terminal/diagnostics.js";
import { note } from "../terminal/output.js";
import { checkFile, type FileCheck } from "./check-file.js";

export interface FolderCheck {
  /** Ranges name files. A file has the faults of its imports too. */
  readonly files: ({ readonly file: string; readonly environment?: string } & FileCheck)[];
  /** Prints each fault once, and what could not be checked. */
  print(): void;
}

/** Checks every definition with the folder's others as its imports. `imports` stand for what is outside it. */
export async function checkFolder(
  dir: string,
  imports: ReadonlyMap<string, Definition>,
  plugins: Plugins,
): Promise<FolderCheck> {
  const { files, faults } = readFolderLeniently(dir);
  const keyFile = join(dir, PUBLIC_KEY_FILE);
  const key = existsSync(keyFile)
    ? await readPublicKey(keyFile).catch(
        (error: unknown) => void faults.push({ path: keyFile, message: messageOf(error) }),
      )
    : undefined;
  const definitions = new Map(files.map(({ environment, yaml }) => [environment, parseDefinition(environment, yaml)]));
  const paths = new Map(files.map(({ environment, path }) => [environment, path]));
  const inFolder = (reference: string): Definition | undefined => {
    // A file is the newest revision, and says nothing of a pinned one.
    const isNewest = (splitVersion(reference).version ?? "latest") === "latest";
    return isNewest ? definitions.get(fullName(reference)) : undefined;
  };
  const find = (reference: string): Definition | undefined => inFolder(reference) ?? imports.get(fullName(reference));
  const load: Loader = (name) => ({ definition: inFolder(name) ?? parseDefinition(name, "") });
  const inFile = ({ range, ...rest }: Diagnostic): Diagnostic =>
    range ? { ...rest, range: { ...range, environment: paths.get(range.environment) ?? range.environment } } : rest;

  const results: FolderCheck["files"] = faults.map(({ path, message }) => ({
    file: path,
    diagnostics: [{ severity: "error", summary: message, path: "" }],
    unseen: [],
  }));
  for (const [environment, definition] of definitions) {
    const { diagnostics, unseen } = await checkFile(definition, find, plugins);
    const broken = await folderFaults(definition, plugins, { installation: key?.installation, load }).catch(
      // Past a limit, which evaluating it has reported with its place.
      (error: unknown) => (hasErrors(diagnostics) ? [] : Promise.reject(error)),
    );
    const file = paths.get(environment) as string;
    results.push({ file, environment, diagnostics: [...diagnostics, ...broken].map(inFile), unseen });
  }

  const print = (): void => {
    const sources = new Map([
      ...Array.from(imports.values(), (each): [string, Definition] => [each.name, each]),
      ...Array.from(definitions, ([name, each]): [string, Definition] => [paths.get(name) as string, each]),
    ]);
    const distinct = new Map(
      results.flatMap(({ diagnostics }) => diagnostics.map((each) => [formatDiagnostic(each), each] as const)),
    );
    printDiagnostics([...distinct.values()], (name) => sources.get(name));
    const outside = results.flatMap(({ file, unseen }) =>
      unseen.length > 0
        ? `${file}: what it reads from ${unseen.join(", ")} is not checked, since that is not in the folder`
        : [],
    );
    for (const line of abridged(outside)) note(line);
  };
  return { files: results, print };
}
