import type { Applied } from "../../api/apply.js";
import { plural } from "../../common/text.js";
import { defineCommand, usageError } from "../command.js";
import { DRAFTING, REPORT } from "../flags.js";
import { folderName } from "../folder/name.js";
import { inFiles } from "../folder/places.js";
import { previewMarkdown, previewText } from "../folder/preview.js";
import { readFolder } from "../folder/read.js";
import { paintDiff } from "../formats/markdown.js";
import { requestChange } from "../requests.js";
import { reportPublished } from "../saved.js";
import { printDiagnostics } from "../terminal/diagnostics.js";
import { note, printJson, report, wantsJson, write } from "../terminal/output.js";

const DONE = { create: "Created", update: "Updated", delete: "Deleted" } as const;

export default defineCommand(
  {
    summary: "Make the store hold a folder, in which PROJECT/NAME.yaml is the environment PROJECT/NAME",
    details: "All of it is checked before anything is written. Run it again if it was cut short.",
    args: ["DIR"],
    flags: {
      prune: { help: "Delete the environments that this folder has applied and no longer holds" },
      overwrite: {
        value: "PATTERN",
        repeats: true,
        help: "Drop what was changed by hand, or by another folder, in these environments",
      },
      force: { help: "Go ahead even if that loses a credential or unfinished work, or breaks an environment" },
      name: { value: "NAME", help: "What tells this folder from others (default: its place in its Git repository)" },
      "dry-run": { help: "Show what would change, and write nothing. It needs only the role reader" },
      ...DRAFTING,
      json: REPORT.json,
      output: { value: ["text", "json", "markdown"], help: "The form of the report; markdown is for a dry run" },
    },
  },
  async ({ args: [dir], flags: { output, ...given }, session }) => {
    const flags = { ...given, output: output === "markdown" ? undefined : output };
    if (output === "markdown" && !flags["dry-run"]) throw usageError("--output markdown needs --dry-run");
    const { files } = await readFolder(dir);
    const folder = {
      name: flags.name ?? (await folderName(dir)),
      files: files.map(({ environment, yaml }) => ({ environment, yaml })),
    };
    const options = { prune: flags.prune, overwrite: flags.overwrite, force: flags.force };
    const client = await session.connect({ creates: !flags["dry-run"] });
    const places = inFiles(files);
    if (flags["dry-run"]) {
      const preview = await client.previewApply(folder, { ...options, draft: flags.draft !== undefined });
      const diagnostics = places.diagnostics(preview.diagnostics);
      printDiagnostics(diagnostics, places.sources);
      if (wantsJson(flags)) printJson({ ...preview, diagnostics });
      else write(output === "markdown" ? previewMarkdown(preview, diagnostics) : paintDiff(previewText(preview)));
      return preview.ok ? 0 : 1;
    }
    if (flags.draft !== undefined)
      return places.around(requestChange(client, flags, { method: "apply", folder, options }));

    const applied = await places.around(client.apply(folder, options));
    printDiagnostics(places.diagnostics(applied.changes.flatMap(({ diagnostics }) => diagnostics)), places.sources);
    for (const notice of applied.notices) note(notice);
    report(flags, applied, describe(applied));
    return reportPublished(applied.published, "the folder is applied");
  },
);

function describe({ changes, unchanged, orphans }: Applied): string[] {
  return [
    ...changes.map(
      ({ environment, action, revision }) =>
        `${DONE[action]} ${environment}${revision ? ` (revision ${revision})` : ""}`,
    ),
    ...orphans.map((environment) => `${environment} no longer has a file; --prune deletes it`),
    `${plural(changes.length, "environment")} changed, ${unchanged} unchanged.`,
  ];
}
