import { LockkeeperError } from "./errors.js";

export const SECOND = 1000;
export const MINUTE: number = 60 * SECOND;
export const HOUR: number = 60 * MINUTE;
export const DAY: number = 24 * HOUR;

/** Node fires a timer of more than this, some 25 days, at once. */
export const LONGEST_TIMER: number = 2 ** 31 - 1;

const UNITS: Record<string, number> = { d: DAY, h: HOUR, m: MINUTE, s: SECOND, ms: 1 };
const PART = /(\d+(?:\.\d+)?)(ms|s|m|h|d)/g;

/** The durations that `parseDuration` reads, as a JSON Schema pattern. */
export const DURATION_PATTERN: string = `^(0|(${PART.source})+)$`;

/** Reads `90s`, `1h30m` or `30d` as milliseconds. `what` names the setting in the error. */
export function parseDuration(text: string, what: string): number {
  if (!new RegExp(DURATION_PATTERN).test(text)) {
    throw new LockkeeperError("invalid", `${what} must be a duration such as 90s, 10m, 1h30m or 30d`);
  }
  let total = 0;
  for (const [, amount, unit] of text.matchAll(PART)) total += Number(amount) * (UNITS[unit as string] as number);
  return Math.round(total);
}

/** The two largest units, such as `9m58s` or `3d4h`. */
export function formatDuration(milliseconds: number): string {
  if (milliseconds < SECOND) return milliseconds <= 0 ? "0s" : `${Math.ceil(milliseconds)}ms`;
  const units = Object.entries(UNITS).filter(([, size]) => size >= SECOND);
  let rest = milliseconds;
  return units
    .filter(([, size]) => size <= milliseconds)
    .slice(0, 2)
    .map(([unit, size]) => {
      const amount = Math.floor(rest / size);
      rest -= amount * size;
      return amount === 0 ? "" : `${amount}${unit}`;
    })
    .join("");
}
