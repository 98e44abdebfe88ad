import { isLockkeeperError, LockkeeperError } from "../../../common/errors.js";
import { defineCommand } from "../../command.js";
import { REPORT } from "../../flags.js";
import { reportPublished } from "../../saved.js";
import { ShownApprovals } from "../../shown-approvals.js";
import { report } from "../../terminal/output.js";
import { oneLine } from "../../terminal/text.js";

export default defineCommand(
  {
    summary: "Give your word for the rotators and targets that wait for a person's",
    details:
      "They wait when an import has changed their address, when their author's rights are gone, and after a restore.\n" +
      "NAME is a rotator's path or a target's name; the default is all.\n" +
      "After a dry run, it approves only what that showed.",
    environment: "ENV",
    args: ["[NAME...]"],
    flags: { "dry-run": { help: "Change nothing; show what would be approved" }, ...REPORT },
  },
  async ({ environment, args: [names], flags, session }) => {
    const dryRun = flags["dry-run"];
    const client = await session.connect();
    const { project, name } = await client.describe(environment);
    const remembered = new ShownApprovals(session.options, `${project}/${name}`);
    const shown = dryRun ? undefined : await remembered.read();
    const result = await client.approve(environment, { names, dryRun, shown }).catch((error: unknown) => {
      if (!isLockkeeperError(error, "stale")) throw error;
      throw new LockkeeperError("stale", `nothing was approved: ${error.message} with --dry-run`);
    });
    const digests = result.approved.map(({ digest }) => digest);
    if (dryRun) await remembered.keep(digests);
    else if (shown) await remembered.forget(digests);
    const lines = result.approved.map(({ kind, name, message }) =>
      oneLine(`${dryRun ? "Would approve" : "Approved"} the ${kind} ${name}: ${message}.`),
    );
    report(flags, result, lines.length > 0 ? lines : `Nothing in ${result.environment} waits for approval.`);
    return reportPublished(result.published, lines.length > 0 ? "the approval is recorded" : "nothing waited");
  },
);
