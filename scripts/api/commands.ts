// What the CLI accepts, one command or flag a line. Help texts are left out, since they may change.
import { flagsOf } from "../../src/cli/arguments.js";
import { type Command, type Flag, subcommand } from "../../src/cli/command.js";

export async function describeCommand(command: Command, path: string): Promise<string> {
  const flags = Object.entries(command.action ? flagsOf(command) : {});
  const lines = [
    [path, command.environment ?? [], command.args ?? []].flat().join(" "),
    ...flags.map(([name, flag]) => `  ${describeFlag(name, flag)}`).sort(),
    ...Object.entries(command.aliases ?? {}).map(([alias, name]) => `  ${alias} = ${name}`),
  ];
  for (const name of Object.keys(command.commands ?? {}).sort()) {
    const inner = await describeCommand((await subcommand(command, name)) as Command, `${path} ${name}`);
    lines.push(inner.trimEnd());
  }
  return `${lines.join("\n")}\n`;
}

function describeFlag(name: string, { short, value, repeats, excludes }: Flag): string {
  const takes = typeof value === "string" ? value : value?.join("|");
  return [`--${name}`, short && `-${short}`, takes, repeats && "...", excludes && `(not with ${excludes.join(", ")})`]
    .filter(Boolean)
    .join(" ");
}
