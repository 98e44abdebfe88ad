import type { RevisionInfo } from "../../../api/environments.js";
import { splitVersion } from "../../../language/index.js";
import { type Command, defineCommand } from "../../command.js";
import { BREAKING, COUNT, countOf, PAGER, REPORT, SAVING, TIMED_REPORT } from "../../flags.js";
import { allPages } from "../../paging.js";
import { requestChange } from "../../requests.js";
import { reportPublished, reportSaved } from "../../saved.js";
import { report } from "../../terminal/output.js";
import { reportPaged } from "../../terminal/pager.js";
import { oneLine } from "../../terminal/text.js";
import { formatTime } from "../../terminal/time.js";
import tag from "./version-tag.js";

const history: Command = defineCommand(
  {
    summary: "List revisions, newest first",
    environment: "ENV[@VERSION]",
    flags: { ...COUNT, ...PAGER, ...TIMED_REPORT },
  },
  async ({ environment, flags, session }) => {
    const count = countOf("count", flags.count);
    const client = await session.connect();
    const { name } = splitVersion(environment);
    const revisions = await allPages<RevisionInfo>(
      (limit, last) => client.history(last ? name : environment, { limit, before: last?.number }),
      count,
    );
    await reportPaged(flags, { revisions }, revisions.map((revision) => describe(revision, flags)).join("\n\n"));
  },
);

const rollback: Command = defineCommand(
  {
    summary: "Save a version's configuration as a new revision, keeping the live credentials",
    environment: "ENV@VERSION",
    flags: SAVING,
  },
  async ({ environment, flags, session }) => {
    const [client, options] = [await session.connect(), { force: flags.force }];
    if (flags.draft !== undefined) return requestChange(client, flags, { method: "rollback", environment, options });
    return reportSaved(flags, await client.rollback(environment, options), "Environment updated.");
  },
);

const retract: Command = defineCommand(
  {
    summary: "Withdraw a revision, so that its readers get another",
    environment: "ENV@VERSION",
    flags: {
      "replace-with": { value: "VERSION", help: "Default: the nearest earlier revision that stands" },
      reason: { value: "TEXT", help: "Shown in the history" },
      ...BREAKING,
      ...REPORT,
    },
  },
  async ({ environment, flags, session }) => {
    const options = { replacement: flags["replace-with"]?.replace(/^@/, ""), reason: flags.reason, force: flags.force };
    const client = await session.connect();
    if (flags.draft !== undefined) return requestChange(client, flags, { method: "retract", environment, options });
    const retraction = await client.retract(environment, options);
    report(flags, retraction, `Retracted ${environment}; its readers get revision ${retraction.replacement}.`);
    return reportPublished(retraction.published, "the revision is retracted");
  },
);

export default defineCommand(
  {
    summary: "Show a version; list, tag, roll back and retract versions",
    environment: "ENV@VERSION",
    flags: TIMED_REPORT,
    commands: { history, rollback, retract, tag },
  },
  async ({ environment, flags, session }) => {
    const revisions = await (await session.connect()).history(environment, { limit: 1 });
    for (const revision of revisions) report(flags, revision, describe(revision, flags));
  },
);

function describe({ number, tags, creator, created, cause, retracted }: RevisionInfo, zone: { utc: boolean }): string {
  const tagged = tags.length === 0 ? "" : ` (${tags.length === 1 ? "tag" : "tags"}: ${tags.join(", ")})`;
  const lines = [
    `revision ${number}${retracted ? " (retracted)" : tagged}`,
    `Author: ${creator}`,
    `Date:   ${formatTime(created, zone)}`,
    `Cause:  ${cause}`,
  ];
  if (retracted) {
    const { by, at, replacement, reason } = retracted;
    lines.push("", `    Retracted by ${by} at ${formatTime(at, zone)} and replaced with revision ${replacement}.`);
    if (reason) lines.push(...reason.split("\n").map((line) => `    ${line}`));
  }
  return lines.map(oneLine).join("\n");
}
