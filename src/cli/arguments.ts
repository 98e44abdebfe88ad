import { parseArgs } from "node:util";
import type { LockkeeperError } from "../common/errors.js";
import { mapValues } from "../common/json.js";
import { didYouMean } from "../common/nearest.js";
import { splitVersion } from "../language/index.js";
import { type Command, type Flag, type Flags, subcommand, usageError } from "./command.js";

type FlagValue = boolean | string | string[] | undefined;

export interface Located {
  readonly command: Command;
  readonly names: string[];
  /** The words that did not name a command. */
  readonly words: string[];
}

export interface Words {
  readonly flags: Record<string, FlagValue>;
  readonly positionals: string[];
}

const ENV_FLAG: Flags = { env: { value: "ENV", help: "The environment, in place of the first argument" } };
const COMMON_FLAGS: Flags = {
  plugin: { value: "MODULE", repeats: true, help: "Load rotators and providers from a JavaScript module" },
  help: { short: "h", help: "Show this help" },
};

export function flagsOf(command: Command): Flags {
  return { ...command.flags, ...(command.environment && ENV_FLAG), ...COMMON_FLAGS };
}

/** The flag that `word` names, if the next word is its value. */
export function flagAwaitingValue(command: Command, word: string): Flag | undefined {
  return Object.entries({ ...ENV_FLAG, ...flagsOf(command) }).find(
    ([name, { short, value, bare }]) =>
      value !== undefined && bare === undefined && (word === `--${name}` || (short && word === `-${short}`)),
  )?.[1];
}

/** Follows the leading words down the tree of commands, loading only those on the way. */
export async function locate(root: Command, argv: readonly string[]): Promise<Located> {
  const words = [...argv];
  const names: string[] = [];
  let command = root;
  for (let index = 0; index < words.length && words[index] !== "--"; ) {
    const word = words[index] as string;
    if (word.startsWith("-")) {
      index += flagAwaitingValue(command, word) ? 2 : 1;
      continue;
    }
    const next = await subcommand(command, word);
    if (!next) break;
    command = next;
    names.push(...words.splice(index, 1));
  }
  return { command, names, words };
}

/** Sorts words into flags and arguments. As in esc, they may be mixed, and `-f=x` and `--flag=false` are read. */
export function readWords(command: Command, words: readonly string[]): Words {
  const known = flagsOf(command);
  const options = mapValues(known, ({ short, value, bare }) => ({
    type: value === undefined || bare !== undefined ? ("boolean" as const) : ("string" as const),
    ...(short && { short }),
  }));
  // A negative number or a PEM block starts with a dash and is no flag.
  const args = words.map((word) => (/^--?[a-z]|^--$/i.test(word) ? word : ""));
  const flags = mapValues(
    known,
    ({ value, repeats, optional }): FlagValue => (repeats ? [] : value || optional ? undefined : false),
  );
  const positionals: string[] = [];
  for (const token of parseArgs({ args, options, strict: false, tokens: true }).tokens) {
    if (token.kind === "positional") positionals.push(words[token.index] as string);
    if (token.kind !== "option") continue;
    const { name, rawName, index, value, inlineValue } = token;
    if (!Object.hasOwn(known, name)) throw unknownFlag(command, rawName);
    const inline = rawName.startsWith("--") ? value : value?.replace(/^=/, "");
    const given = value === undefined || inlineValue ? inline : words[index + 1];
    flags[name] = flagValue(name, known[name] as Flag, given ?? known[name]?.bare, flags[name]);
  }
  for (const [name, { excludes = [], needs }] of Object.entries(known)) {
    if (!isGiven(flags[name])) continue;
    const other = excludes.find((excluded) => isGiven(flags[excluded]));
    if (other) throw usageError(`--${name} and --${other} cannot be used together`);
    if (needs && !isGiven(flags[needs])) throw usageError(`--${name} needs --${needs}`);
  }
  return { flags, positionals };
}

function unknownFlag(command: Command, written: string): LockkeeperError {
  const known = Object.keys(flagsOf(command)).map((name) => `--${name}`);
  const suggestion = didYouMean(written, known);
  // Where an argument is free text, what looks like a flag may be a secret.
  if (command.args?.some((name) => /VALUE|COMMAND|KEY|TOKEN/.test(name))) {
    return usageError(`unknown flag${suggestion || '; put "--" before an argument that starts with a dash'}`);
  }
  return usageError(`unknown flag${/^--?[a-z-]{1,30}$/.test(written) ? ` ${written}` : ""}${suggestion}`);
}

function isGiven(value: FlagValue): boolean {
  return Array.isArray(value) ? value.length > 0 : value !== undefined && value !== false;
}

function flagValue(name: string, flag: Flag, given: string | undefined, before: FlagValue): FlagValue {
  if (flag.value === undefined) {
    if (given === undefined || given === "true" || given === "false") return given !== "false";
    throw usageError(`--${name} takes no value`);
  }
  if (given === undefined) throw usageError(`--${name} needs a value`);
  if (typeof flag.value !== "string" && !flag.value.includes(given)) {
    throw usageError(`--${name} must be one of ${flag.value.join(", ")}`);
  }
  return flag.repeats ? [...(before as string[]), given] : given;
}

/** Gives each of the command's arguments its word or words. */
export function bindArguments(
  command: Command,
  { flags, positionals }: Words,
): { environment: string | undefined; args: (string | string[] | undefined)[] } {
  const rest = [...positionals];
  const environment = command.environment && ((flags.env as string | undefined) ?? rest.shift());
  if (command.environment) checkEnvironment(command.environment, environment);
  const args = (command.args ?? []).map((name) => {
    if (rest.length === 0 && !name.startsWith("[")) throw usageError(`${name.replace("...", "")} is missing`);
    return name.includes("...") ? rest.splice(0) : rest.shift();
  });
  if (rest.length > 0) throw usageError("too many arguments; quote a value that holds spaces");
  return { environment, args };
}

function checkEnvironment(form: string, environment: string | undefined): void {
  if (environment === undefined && form === "[ENV]") return;
  if (!environment) throw usageError("ENV is missing: name an environment as [org/][project/]name");
  const { version } = splitVersion(environment);
  if (version !== undefined && !form.includes("@")) throw usageError("this command takes no @version");
  if (!version && form === "ENV@VERSION") throw usageError("name a version, as in ENV@3 or ENV@stable");
}
