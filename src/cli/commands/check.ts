import { existsSync } from "node:fs";
import { stat } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { messageOf } from "../../common/errors.js";
import { plaintextFaults } from "../../environments/folder-rules.js";
import { fullName } from "../../environments/full-name.js";
import { isName } from "../../environments/names.js";
import { type Definition, type Diagnostic, hasErrors, parseDefinition } from "../../language/index.js";
import { checkFile, type FileCheck } from "../check/check-file.js";
import { checkFolder } from "../check/check-folder.js";
import { defineCommand, usageError } from "../command.js";
import { REPORT } from "../flags.js";
import { PUBLIC_KEY_FILE } from "../folder/public-key.js";
import { nameOfInput, readText } from "../input.js";
import { printDiagnostics } from "../terminal/diagnostics.js";
import { note, report, reportError, wantsJson } from "../terminal/output.js";

export default defineCommand(
  {
    summary: "Check definitions in files or folders, with no store and no key",
    details: "A FILE that is a folder holds PROJECT/NAME.yaml, and is checked as a whole.",
    args: ["FILE..."],
    flags: {
      import: { value: "ENV=FILE", repeats: true, help: "The file that stands for an imported environment" },
      strict: { help: "Fail on warnings too" },
      ...REPORT,
    },
  },
  async ({ args: [files], flags, session }) => {
    const imports = new Map<string, Definition>();
    for (const given of flags.import) {
      const [, name, file] = /^([^=]+)=(.+)$/s.exec(given) ?? [];
      if (!name || !file) throw usageError("--import takes ENV=FILE, as in shop/base=base.yaml");
      imports.set(fullName(name), await readDefinition(file));
    }
    const plugins = await session.plugins();
    const results: ({ file: string; ok: boolean } & FileCheck)[] = [];
    const passes = (diagnostics: readonly Diagnostic[]): boolean =>
      flags.strict ? diagnostics.length === 0 : !hasErrors(diagnostics);
    for (const file of files) {
      const fail = (error: unknown): undefined => {
        const diagnostics: Diagnostic[] = [{ severity: "error", summary: messageOf(error), path: "" }];
        results.push({ file: nameOfInput(file), ok: false, diagnostics, unseen: [] });
        if (!wantsJson(flags)) reportError(messageOf(error));
      };
      if (await isFolder(file)) {
        const folder = await checkFolder(file, imports, plugins).catch(fail);
        for (const each of folder?.files ?? []) results.push({ ...each, ok: passes(each.diagnostics) });
        if (!wantsJson(flags)) folder?.print();
        continue;
      }
      const definition = await readDefinition(file).catch(fail);
      if (!definition) continue;
      const { diagnostics, unseen } = await checkFile(definition, (name) => imports.get(fullName(name)), plugins);
      for (const fault of await plaintextFaults(definition, plugins, { environment: environmentOf(file) }))
        diagnostics.push({ ...fault, severity: "warning" });
      results.push({ file: definition.name, ok: passes(diagnostics), diagnostics, unseen });
      if (wantsJson(flags)) continue;
      printDiagnostics(diagnostics, (name) => [definition, ...imports.values()].find((each) => each.name === name));
      if (unseen.length > 0) {
        note(`${definition.name}: references into ${unseen.join(", ")} are not checked; give --import ENV=FILE`);
      }
    }
    report(
      flags,
      { files: results },
      results.map(({ file, ok }) => `${file}: ${ok ? "ok" : "failed"}`),
    );
    return results.every(({ ok }) => ok) ? 0 : 1;
  },
);

async function isFolder(file: string): Promise<boolean> {
  return file !== "-" && (await stat(file).catch(() => undefined))?.isDirectory() === true;
}

/** Only a folder's key file shows that a file's path is its environment's name. */
function environmentOf(file: string): string {
  const [path, project] = [resolve(file), dirname(resolve(file))];
  const name = `${basename(project)}/${basename(path, ".yaml")}`;
  return file !== "-" && isName(name) && existsSync(join(project, "..", PUBLIC_KEY_FILE)) ? name : "ENV";
}

async function readDefinition(file: string): Promise<Definition> {
  return parseDefinition(nameOfInput(file), await readText(file));
}
