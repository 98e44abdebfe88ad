import { join } from "node:path";
import type { ExportedDefinition } from "../../../api/environments.js";
import type { Lockkeeper } from "../../../api/lockkeeper.js";
import { mapLimited } from "../../../common/concurrency.js";
import { LockkeeperError } from "../../../common/errors.js";
import { plural } from "../../../common/text.js";
import { fullName } from "../../../environments/full-name.js";
import type { Plugins } from "../../../environments/workspace.js";
import { parseDefinition, placedPlaintexts } from "../../../language/index.js";
import { defineCommand } from "../../command.js";
import { REPORT } from "../../flags.js";
import { caseClashes, isPassedOver, MOST_FILES } from "../../folder/list.js";
import { formatPublicKey, PUBLIC_KEY_FILE } from "../../folder/public-key.js";
import { abridged } from "../../folder/read.js";
import { textAt, writeFiles } from "../../folder/write.js";
import { namesMatching } from "../../paging.js";
import { note, report } from "../../terminal/output.js";

export default defineCommand(
  {
    summary: "Write environments to DIR/PROJECT/NAME.yaml, with their secrets sealed",
    details: "A PATTERN is such as 'shop/*'. With none, it writes every environment that you may read.",
    args: ["DIR", "[PATTERN...]"],
    flags: { force: { help: "Overwrite files that differ" }, ...REPORT },
  },
  async ({ args: [dir, patterns], flags, session }) => {
    const client = await session.connect();
    const names = await selected(client, patterns);
    const key = { path: join(dir, PUBLIC_KEY_FILE), text: formatPublicKey(await client.publicKey()) };
    const pathOf = (environment: string): string => join(dir, `${environment}.yaml`);
    const exported = await mapLimited(names, 8, (name) =>
      client.exportDefinition(name, { earlier: textAt(pathOf(name)) }),
    );
    await refusePlainImports(exported, await session.plugins());
    const files = exported.map(({ environment, yaml }) => ({ path: pathOf(environment), text: yaml }));
    const { written, unchanged } = writeFiles([key, ...files], flags.force);
    const notices = exported.flatMap(({ environment, notices }) =>
      notices.map((notice) => `${environment}: ${notice}`),
    );
    for (const notice of notices) note(notice);
    const counts = `${plural(written.length, "file")} written, ${unchanged.length} unchanged`;
    report(
      flags,
      { environments: names, written, unchanged, notices },
      `Exported ${plural(names.length, "environment")}: ${counts}.`,
    );
  },
);

async function selected(client: Lockkeeper, patterns: readonly string[]): Promise<string[]> {
  const names = await namesMatching(client, patterns.length === 0 ? ["*"] : patterns);
  if (names.length > MOST_FILES) {
    const limit = MOST_FILES.toLocaleString("en");
    throw new LockkeeperError("limit", `a folder holds at most ${limit} definitions; divide them with patterns`);
  }
  refuseIfAny("clone it under another name, or leave it out with patterns", [
    ...names.filter(isPassedOver).map((name) => `${name}: a folder's reader would pass over a file of that name`),
    ...caseClashes(names.map((environment) => ({ environment }))).map(
      ([one, other]) => `${one.environment}: only letter case tells it from ${other.environment}`,
    ),
  ]);
  return names;
}

/** The store does not know such text for a secret, and sealing it would change what its environment serves. */
async function refusePlainImports(exported: readonly ExportedDefinition[], plugins: Plugins): Promise<void> {
  const definitions = new Map(
    exported.map(({ environment, yaml }) => [environment, parseDefinition(environment, yaml)]),
  );
  const load = (name: string): { definition: ReturnType<typeof parseDefinition> } => ({
    definition: definitions.get(fullName(name)) ?? parseDefinition(name, ""),
  });
  const problems = new Set<string>();
  for (const definition of definitions.values()) {
    for (const { holder, input, fault } of await placedPlaintexts(definition, plugins, load))
      problems.add(`${holder}: ${fault("").path} is plain text, and is ${input ?? "a secret"} in ${definition.name}`);
  }
  refuseIfAny("store it with `lockkeeper env set ENV PATH --secret` first", [...problems]);
}

function refuseIfAny(remedy: string, problems: readonly string[]): void {
  if (problems.length > 0)
    throw new LockkeeperError("invalid", `${abridged(problems).join("\n")}\nNothing was written; ${remedy}`);
}
