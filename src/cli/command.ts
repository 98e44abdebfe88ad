import { LockkeeperError } from "../common/errors.js";
import { own } from "../common/json.js";
import type { OpeningSession, Session } from "./session.js";

export interface Flag {
  readonly help: string;
  readonly short?: string;
  /** The name of its value in the help, or the values that it admits. A flag without one is a switch. */
  readonly value?: string | readonly string[];
  /** Its value when it is given with none. Any other must follow an `=`. */
  readonly bare?: string;
  readonly repeats?: boolean;
  /** A switch that is neither on nor off unless it is given. */
  readonly optional?: boolean;
  /** Flags that cannot be given with it. */
  readonly excludes?: readonly string[];
  /** The flag without which it means nothing. */
  readonly needs?: string;
}

export type Flags = Readonly<Record<string, Flag>>;

export interface Syntax {
  readonly summary: string;
  readonly details?: string;
  /** The first argument, which `--env` may give instead. */
  readonly environment?: "ENV" | "[ENV]" | "ENV[@VERSION]" | "ENV@VERSION";
  /** The other arguments, each as `NAME`, `[NAME]`, `NAME...` or `[NAME...]`. */
  readonly args?: readonly string[];
  readonly flags?: Flags;
  readonly commands?: Readonly<Record<string, Command | LazyCommand>>;
  /** Other names of subcommands. */
  readonly aliases?: Readonly<Record<string, string>>;
}

/** A command, a group of commands, or both. */
export interface Command extends Syntax {
  readonly action?: Action<Syntax>;
}

/** One that needs no more than an `OpeningSession`, and so can be in the small bundle. */
export interface OpeningCommand extends Command {
  readonly onlyOpens: true;
}

export type LazyCommand<Kind extends Command = Command> = () => Promise<Kind>;

type FlagValue<F> = F extends { repeats: true }
  ? string[]
  : F extends { value: readonly (infer Choice)[] }
    ? Choice | undefined
    : F extends { value: string }
      ? string | undefined
      : F extends { optional: true }
        ? boolean | undefined
        : boolean;

export type FlagValues<F> = { readonly [Name in keyof F]: FlagValue<F[Name]> };

type ArgumentValues<Names> = {
  readonly [Index in keyof Names]: Names[Index] extends `${string}...${string}`
    ? string[]
    : Names[Index] extends `[${string}`
      ? string | undefined
      : string;
};

export interface Call<S extends Syntax, Reach = Session> {
  readonly environment: S["environment"] extends "[ENV]" ? string | undefined : string;
  readonly args: ArgumentValues<S["args"]>;
  readonly flags: FlagValues<S["flags"]>;
  readonly session: Reach;
}

/** An exit status, or the signal to die of. */
export type Exit = number | NodeJS.Signals;

/** Returning nothing is success. */
export type Action<S extends Syntax, Reach = Session> = (call: Call<S, Reach>) => Promise<Exit> | Promise<void>;

export function defineCommand<const S extends Syntax>(syntax: S, action: Action<S>): Command {
  return { ...syntax, action: action as unknown as Action<Syntax> };
}

export function defineOpeningCommand<const S extends Syntax>(
  syntax: S,
  action: Action<S, OpeningSession>,
): OpeningCommand {
  return { ...defineCommand(syntax, action), onlyOpens: true };
}

/** A command whose module is loaded only when it is run or listed. */
export function lazy<Kind extends Command>(load: () => Promise<{ default: Kind }>): LazyCommand<Kind> {
  return async () => (await load()).default;
}

export async function subcommand({ commands = {}, aliases = {} }: Command, word: string): Promise<Command | undefined> {
  const entry = own(commands, own(aliases, word) ?? word);
  return typeof entry === "function" ? entry() : entry;
}

/** Exits with status 2. The message must not quote an argument, since any of them may be a secret. */
export function usageError(message: string): LockkeeperError {
  return new LockkeeperError("usage", message);
}
