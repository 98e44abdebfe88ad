import { flagAwaitingValue, flagsOf, locate } from "./arguments.js";
import type { Command } from "./command.js";
import { allNames } from "./paging.js";
import type { Session } from "./session.js";

/** What the last of `typed` may be the start of. With nothing to offer, the shell offers files. */
export async function completions(root: Command, typed: readonly string[], session: Session): Promise<string[]> {
  const partial = typed.at(-1) ?? "";
  const { command, words } = await locate(root, typed.slice(0, -1));
  return (await candidates(command, words, partial, session)).filter((candidate) => candidate.startsWith(partial));
}

async function candidates(command: Command, words: string[], partial: string, session: Session): Promise<string[]> {
  if (words.includes("--")) return [];
  const { value } = flagAwaitingValue(command, words.at(-1) ?? "") ?? {};
  if (value === "ENV") return environmentNames(session);
  if (value !== undefined) return typeof value === "string" ? [] : [...value];
  if (partial.startsWith("-")) {
    return Object.keys(flagsOf(command)).map((name) => `--${name}`);
  }
  const isArgument = (word: string, index: number): boolean =>
    word === "--env" || (!word.startsWith("-") && !flagAwaitingValue(command, words[index - 1] ?? ""));
  if (words.some(isArgument)) return [];
  return [...Object.keys(command.commands ?? {}), ...(command.environment ? await environmentNames(session) : [])];
}

/** Pressing Tab must not make a store, ask for a passphrase or print an error. */
async function environmentNames(session: Session): Promise<string[]> {
  try {
    const client = await session.connect({ askPassphrase: undefined, progress: undefined });
    return await allNames(client);
  } catch {
    return [];
  }
}
