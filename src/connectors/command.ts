import type { ChildProcess } from "node:child_process";
import { accessSync, constants, existsSync, statSync } from "node:fs";
import { delimiter, resolve } from "node:path";
import { LockkeeperError } from "../common/errors.js";
import type { Json } from "../common/json.js";
import { decodeText } from "../common/text.js";
import type { HostPolicy } from "../contract/host.js";
import { scrub } from "../contract/marked.js";
import type { SchemaObject } from "../contract/schema.js";

export interface Command {
  /** The program and its arguments. No shell reads them. */
  readonly command: readonly string[];
  /** Added to lockkeeper's environment, from which every `LOCKKEEPER_` variable is dropped. */
  readonly env?: Readonly<Record<string, string>>;
  readonly cwd?: string;
  /** Blanked in the end of stderr that a failure quotes. */
  readonly secrets?: readonly string[];
  /** The most that it may print, 16 MiB unless given. */
  readonly maxBytes?: number;
}

export interface CommandContext {
  readonly host: HostPolicy;
  readonly signal: AbortSignal;
}

/** The program ran and failed. */
export class CommandFailed extends LockkeeperError {
  constructor(
    message: string,
    /** Its exit status, or `null` if a signal ended it. */
    readonly status: number | null,
  ) {
    super("command-failed", message);
  }
}

/** Schemas for the inputs that name a program. */
export const COMMAND_INPUTS: Record<"command" | "env" | "cwd", SchemaObject> = {
  command: {
    type: "array",
    items: { type: "string" },
    minItems: 1,
    description: "The program and its arguments. No shell reads them, and other users of the machine can.",
  },
  env: {
    type: "object",
    additionalProperties: { type: "string", description: "The variable's value." },
    description: "Environment variables to add.",
  },
  cwd: { type: "string", minLength: 1, description: "The folder to run it in." },
};

const KEPT_STDERR = 2 ** 20;
const QUOTED_STDERR = 1000;

/** Runs a program with `input` as JSON on stdin. Returns the JSON it prints, or nothing if it prints nothing. */
export async function runJsonCommand(
  command: Command,
  input: unknown,
  context: CommandContext,
): Promise<Json | undefined> {
  const output = (await runCommand(command, `${JSON.stringify(input)}\n`, context)).trim();
  try {
    return output === "" ? undefined : (JSON.parse(output) as Json);
  } catch {
    // The parser's message would quote the output.
    const message = `${command.command[0]} did not print one JSON value; send any other output to stderr`;
    throw new LockkeeperError("command-output", message);
  }
}

/**
 * Runs a program and returns its stdout. When the signal aborts, it is killed with its children. The code is
 * `command-not-started` if it never ran.
 */
export async function runCommand(command: Command, stdin: string, { host, signal }: CommandContext): Promise<string> {
  host.require("commands");
  const { spawn } = await import("node:child_process");
  signal.throwIfAborted();
  const { cwd, secrets = [], maxBytes = 16 * 2 ** 20 } = command;
  const [program = "", ...args] = command.command;
  const inherited = Object.entries(process.env).filter(([name]) => !name.toUpperCase().startsWith("LOCKKEEPER_"));
  const env = { ...Object.fromEntries(inherited), ...command.env };
  const notStarted = (error: unknown): LockkeeperError =>
    new LockkeeperError("command-not-started", whyNotStarted(program, (error as NodeJS.ErrnoException).code, cwd));

  let child: ChildProcess;
  try {
    // Detached, it leads a process group, which can be killed as a whole.
    child = spawn(program, args, { cwd, env, detached: process.platform !== "win32", windowsHide: true });
  } catch (error) {
    throw notStarted(error);
  }
  const kill = (): void => killGroup(child);
  const stdout: Buffer[] = [];
  let printed = 0;
  let stderr = "";
  let abort = (): void => {};
  process.once("exit", kill);
  try {
    const [status, endedBy] = await new Promise<[number | null, string | null]>((fulfil, reject) => {
      const stop = (reason: unknown): void => {
        kill();
        reject(reason);
      };
      abort = (): void => stop(signal.reason);
      signal.addEventListener("abort", abort);
      child.on("error", (error) => reject(notStarted(error)));
      child.on("close", (...end) => fulfil(end));
      child.stdout?.on("data", (chunk: Buffer) => {
        printed += chunk.length;
        if (printed <= maxBytes) stdout.push(chunk);
        else stop(new LockkeeperError("limit", `${program} printed more than ${maxBytes} bytes`));
      });
      child.stderr?.setEncoding("utf8").on("data", (text: string) => {
        stderr += text;
        if (stderr.length > 2 * KEPT_STDERR) stderr = stderr.slice(-KEPT_STDERR);
      });
      // A program need not read its input.
      child.stdin?.on("error", () => {}).end(stdin);
    });
    if (status === 0) return decodeText(Buffer.concat(stdout), `the output of ${program}`);
    const spellings = secrets.flatMap((secret) => [secret, JSON.stringify(secret).slice(1, -1)]);
    const said = scrub(stderr, spellings).trim().slice(-QUOTED_STDERR);
    const end = status === null ? `was ended by ${endedBy}` : `exited with status ${status}`;
    throw new CommandFailed(`${program} ${end}${said && `: ${said}`}`, status);
  } finally {
    process.off("exit", kill);
    signal.removeEventListener("abort", abort);
  }
}

/** Why the program would not start, as far as that shows without running it. */
export function whyUnstartable({ command: [program = ""], env, cwd }: Command): string | undefined {
  // Windows has rules of its own for finding a program.
  if (process.platform === "win32") return undefined;
  const folders = program.includes("/") ? [""] : (env?.PATH ?? process.env.PATH ?? "/usr/bin:/bin").split(delimiter);
  const found = folders.map((folder) => resolve(cwd ?? "", folder, program)).filter((path) => existsSync(path));
  if (found.some(isExecutable) && (cwd === undefined || existsSync(cwd))) return undefined;
  return whyNotStarted(program, found.length > 0 ? "EACCES" : "ENOENT", cwd);
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

function killGroup(child: ChildProcess): void {
  if (child.pid === undefined) return;
  try {
    process.kill(-child.pid, "SIGKILL");
  } catch {
    child.kill("SIGKILL");
  }
  child.stdout?.destroy();
  child.stderr?.destroy();
}

function whyNotStarted(program: string, code: string = "unknown error", cwd?: string): string {
  if (cwd !== undefined && !existsSync(cwd)) return `cannot run ${program}: the folder ${cwd} does not exist`;
  const reasons: Record<string, string> = {
    ENOENT: "it was not found; give the program and each argument as separate items",
    EACCES: "it is not executable",
    E2BIG: "its arguments and environment are too large",
    ERR_INVALID_ARG_VALUE: "its name is empty, or an argument or variable holds a NUL character",
  };
  return `cannot run ${program}: ${reasons[code] ?? code}`;
}
