// Flags that several commands share, and readers of their values.
import { parseDuration } from "../common/duration.js";
import { messageOf } from "../common/errors.js";
import { timeIn } from "../common/time.js";
import { usageError } from "./command.js";

export const REPORT = {
  json: { help: "Print JSON" },
  output: { value: ["text", "json"], help: "The same, as esc spells it" },
} as const;

export const UTC = { utc: { help: "Show times in UTC" } } as const;
export const TIMED_REPORT = { ...UTC, ...REPORT } as const;
export const PAGER = { pager: { value: "COMMAND", help: "Page through the output with this on a terminal" } } as const;
export const COUNT = { count: { value: "N", help: "Show at most this many" } } as const;
export const SHOW_SECRETS = { "show-secrets": { help: "Show secrets in plaintext" } } as const;

export const DRAFTING = {
  draft: {
    value: "ID",
    bare: "new",
    help: "Ask for approval instead: in a new change request, or in yours with this id",
  },
  description: { value: "TEXT", needs: "draft", help: "With --draft, why the change is wanted" },
} as const;

export const BREAKING = { force: { help: "Go ahead even if that breaks an importer" }, ...DRAFTING } as const;

export const SAVING = {
  force: { help: "Go ahead even if that loses a rotator's state or unfinished work, or breaks an importer" },
  ...REPORT,
  ...DRAFTING,
} as const;

export const OPENING = {
  lifetime: { short: "l", value: "DURATION", help: "The value of context.pulumi.openDuration (default: 2h)" },
  draft: { value: "ID", help: "Open what this change request would serve. It takes a writer" },
} as const;

export function countOf(name: string, text: string | undefined): number | undefined {
  if (text === undefined) return undefined;
  if (!/^[1-9]\d{0,14}$/.test(text)) throw usageError(`--${name} must be a whole number, 1 or more`);
  return Number(text);
}

/** In milliseconds. */
export function durationOf(name: string, text: string): number {
  try {
    return parseDuration(text, `--${name}`);
  } catch (error) {
    throw usageError(messageOf(error));
  }
}

/** A time, a date, or that long ago, in RFC 3339. */
export function timeOf(name: string, text: string): string {
  const date = new Date(/^\d{4}-/.test(text) ? (timeIn(text) ?? Number.NaN) : Date.now() - durationOf(name, text));
  if (Number.isNaN(date.getTime()))
    throw usageError(`--${name} must be a time such as 2030-01-02T03:04:05Z, or a duration`);
  return date.toISOString();
}

export function lifetimeOf({ lifetime }: { lifetime: string | undefined }): string | undefined {
  if (lifetime !== undefined) durationOf("lifetime", lifetime);
  return lifetime;
}
