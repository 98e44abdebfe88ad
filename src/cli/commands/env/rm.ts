import { LockkeeperError } from "../../../common/errors.js";
import { defineCommand, usageError } from "../../command.js";
import { SAVING } from "../../flags.js";
import { documentPath, pathOf, ROOT } from "../../paths.js";
import { requestChange } from "../../requests.js";
import { reportPublished, reportSaved } from "../../saved.js";
import { note, report, warn } from "../../terminal/output.js";
import { ask, canAsk } from "../../terminal/prompt.js";

export default defineCommand(
  {
    summary: "Remove a value, or a whole environment",
    environment: "ENV",
    args: ["[PATH]"],
    flags: { yes: { short: "y", help: "Do not ask before removing an environment" }, ...ROOT, ...SAVING },
  },
  async ({ environment, args: [pathText], flags, session }) => {
    const { force } = flags;
    if (pathText !== undefined) {
      const path = documentPath(pathOf(pathText), flags.root);
      const client = await session.connect();
      if (flags.draft !== undefined)
        return requestChange(client, flags, { method: "unset", environment, path, options: { force } });
      return reportSaved(flags, await client.unset(environment, path, { force }));
    }
    if (flags.draft !== undefined)
      return requestChange(await session.connect(), flags, { method: "remove", environment, options: { force } });
    const confirmed = flags.yes || /^(1|true)$/i.test(process.env.PULUMI_SKIP_CONFIRMATIONS ?? "");
    if (!confirmed && !canAsk()) throw usageError("removing an environment needs --yes when there is no terminal");
    const client = await session.connect();
    const { project, name } = await client.describe(environment);
    const removed = `${project}/${name}`;
    const users = new Set((await client.referrers(removed)).map((referrer) => referrer.environment));
    if (users.size > 0 && force) warn(`without ${removed}, these cannot be opened: ${[...users].join(", ")}`);
    if (!confirmed) {
      note(`This removes ${removed} for good, with its history and its credentials.`);
      if ((await ask(`Type ${removed} to go on: `)).trim() !== removed) {
        throw new LockkeeperError("cancelled", "nothing was removed");
      }
    }
    const { published } = await client.remove(environment, { force });
    report(flags, { removed, published }, `Environment "${removed}" has been removed!`);
    return reportPublished(published, `${removed} is removed`);
  },
);
