import { appendFileSync } from "node:fs";
import { LockkeeperError } from "../../common/errors.js";
import type { MarkedObject } from "../../contract/marked.js";
import { stringToBytes } from "../../language/index.js";
import { defineOpeningCommand } from "../command.js";
import { lifetimeOf, OPENING } from "../flags.js";
import { TemporaryFiles } from "../formats/files.js";
import { formatGithubEnv, formatMasks } from "../formats/github-actions.js";
import { assertTakesPath, FORMATS, render, variablesOf } from "../formats/render.js";
import { openEnvironment } from "../opened.js";
import { pathOf } from "../paths.js";
import { secretTexts } from "../run/spellings.js";
import { write } from "../terminal/output.js";

export default defineOpeningCommand(
  {
    summary: "Print an environment's values, secrets included",
    environment: "ENV[@VERSION]",
    args: ["[PATH]"],
    flags: {
      format: { short: "f", value: [...FORMATS, "github-actions"], help: "Default: json" },
      json: { excludes: ["format"], help: "The same as --format json" },
      ...OPENING,
    },
  },
  async ({ environment, args: [pathText], flags, session }) => {
    const { format = "json" } = flags;
    const path = pathOf(pathText);
    assertTakesPath(format, path);
    const options = { wire: format === "detailed", lifetime: lifetimeOf(flags), draft: flags.draft };
    const client = await session.connectToOpen();
    const opened = await openEnvironment(client, environment, options);
    // The files outlive this command, since the output names them.
    const files = new TemporaryFiles();
    try {
      if (format === "github-actions") exportToJob(opened.values, files);
      else write(stringToBytes(render(opened, format, { path, showSecrets: true, files })));
    } catch (error) {
      files.remove();
      // If this fails too, they expire.
      if (opened.leases) await client.revokeLeases({ ids: opened.leases.map(({ id }) => id) }).catch(() => {});
      throw error;
    }
  },
);

function exportToJob(values: MarkedObject, files: TemporaryFiles): void {
  const { GITHUB_ENV } = process.env;
  if (!GITHUB_ENV) {
    throw new LockkeeperError("invalid", "GITHUB_ENV is not set; the github-actions format is for a workflow's step");
  }
  const entries = formatGithubEnv(variablesOf(values, files));
  write(formatMasks(secretTexts(values)));
  appendFileSync(GITHUB_ENV, entries, { mode: 0o600 });
}
