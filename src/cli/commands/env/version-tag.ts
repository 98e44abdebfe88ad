import type { VersionTag } from "../../../api/environments.js";
import { splitVersion } from "../../../language/index.js";
import { type Command, defineCommand, usageError } from "../../command.js";
import { BREAKING, PAGER, TIMED_REPORT } from "../../flags.js";
import { requestChange } from "../../requests.js";
import { reportPublished } from "../../saved.js";
import { report } from "../../terminal/output.js";
import { reportPaged } from "../../terminal/pager.js";
import { lastUpdated } from "../../terminal/time.js";

const ls: Command = defineCommand(
  { summary: "List the tags of an environment's versions", environment: "ENV", flags: { ...PAGER, ...TIMED_REPORT } },
  async ({ environment, flags, session }) => {
    const tags = await (await session.connect()).versionTags(environment);
    await reportPaged(flags, { tags }, tags.map((tag) => describe(tag, flags)).join("\n\n"));
  },
);

const rm: Command = defineCommand(
  { summary: "Remove the tag that VERSION names", environment: "ENV@VERSION", flags: BREAKING },
  async ({ environment, flags, session }) => {
    const { name, tag } = splitTag(environment);
    const [client, options] = [await session.connect(), { force: flags.force }];
    if (flags.draft !== undefined)
      return requestChange(client, flags, { method: "removeVersionTag", environment: name, tag, options });
    const { published } = await client.removeVersionTag(name, tag, options);
    return reportPublished(published, "the tag is removed");
  },
);

export default defineCommand(
  {
    summary: "Point a tag at a version, as in: tag ENV@stable @3",
    details: "The default for @TARGET is @latest.",
    environment: "ENV@VERSION",
    args: ["[@TARGET]"],
    flags: { ...BREAKING, ...TIMED_REPORT },
    commands: { ls, rm },
    aliases: { list: "ls", remove: "rm" },
  },
  async ({ environment, args: [target = "latest"], flags, session }) => {
    const { name, tag } = splitTag(environment);
    const { name: owner, version = owner } = splitVersion(target);
    if (![version, "", name].includes(owner)) throw usageError("a tag points at a version of its own environment");
    const [client, pinned, options] = [await session.connect(), `${name}@${version}`, { force: flags.force }];
    if (flags.draft !== undefined)
      return requestChange(client, flags, { method: "setVersionTag", environment: pinned, tag, options });
    const tagged = await client.setVersionTag(pinned, tag, options);
    report(flags, tagged, "");
    return reportPublished(tagged.published, "the tag is set");
  },
);

function splitTag(reference: string): { name: string; tag: string } {
  const { name, version = "" } = splitVersion(reference);
  if (/^\d/.test(version)) throw usageError("name a tag, as in ENV@stable; a tag cannot start with a digit");
  return { name, tag: version };
}

function describe(tag: VersionTag, zone: { utc: boolean }): string {
  return `${tag.name}\nRevision ${tag.revision}\n${lastUpdated(tag, zone)}`;
}
