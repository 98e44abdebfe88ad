import { isLockkeeperError, messageOf } from "../common/errors.js";
import { didYouMean } from "../common/nearest.js";
import { bindArguments, type Located, locate, readWords } from "./arguments.js";
import { type Call, type Command, type Exit, type Syntax, usageError } from "./command.js";
import { helpText, usageLine } from "./help.js";
import { honourNohup } from "./run/nohup.js";
import type { OpeningSession } from "./session.js";
import { assertArgumentsIntact } from "./start-bytes.js";
import { flushOutput, note, print, reportError } from "./terminal/output.js";

/** The class of the sessions that a tree of commands needs. */
type SessionClass = new (plugins: string[]) => OpeningSession;

/** Runs one command line and ends the process, whatever a plug-in has left open. */
export async function main(root: Command, Session: SessionClass, argv: readonly string[]): Promise<void> {
  honourNohup();
  process.on("uncaughtException", (error) => {
    reportError(messageOf(error));
    process.exit(1);
  });
  // Stands if the event loop empties while a plug-in's promise is still pending.
  process.exitCode = 1;
  const exit = await execute(await locate(root, respell(argv)), Session);
  const written = await flushOutput();
  if (typeof exit === "number") process.exit(exit || (written ? 0 : 1));
  process.removeAllListeners("SIGHUP");
  // Dying of the child's signal tells a shell to stop its loop. Other signals would dump our memory, or be ignored.
  if (["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"].includes(exit)) process.kill(process.pid, exit);
  process.exit(128 + (await import("node:os")).constants.signals[exit]);
}

function respell([first, ...rest]: readonly string[]): string[] {
  if (first === undefined || first === "help") return [...rest, "--help"];
  return [first === "--version" ? "version" : first, ...rest];
}

async function execute(located: Located, Session: SessionClass): Promise<Exit> {
  const { command, names } = located;
  try {
    return await perform(located, Session);
  } catch (error) {
    if (isLockkeeperError(error, "definition") && "diagnostics" in error) {
      (await import("./terminal/diagnostics.js")).reportFailure(error);
    } else reportError(messageOf(error));
    if (!isLockkeeperError(error, "usage")) return 1;
    note(`Usage: ${usageLine(command, names)}\nSee "${["lockkeeper", ...names].join(" ")} --help".`);
    return 2;
  }
}

async function perform({ command, names, words }: Located, Session: SessionClass): Promise<Exit> {
  assertArgumentsIntact(words);
  const [first] = words;
  if (!command.action && first !== undefined && !first.startsWith("-")) {
    throw usageError(`unknown command${didYouMean(first, Object.keys(command.commands ?? {}))}`);
  }
  const read = readWords(command, words);
  if (read.flags.help || (!command.action && read.positionals.length === 0)) {
    print(await helpText(command, names));
    return 0;
  }
  if (!command.action) throw usageError("unknown command");
  const session = new Session(read.flags.plugin as string[]);
  const call = { ...bindArguments(command, read), flags: read.flags, session };
  try {
    return (await command.action(call as unknown as Call<Syntax>)) ?? 0;
  } finally {
    await session.close();
  }
}
