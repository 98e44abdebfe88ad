import { DAY, parseDuration, SECOND } from "./duration.js";
import { LockkeeperError, messageOf } from "./errors.js";
import { timeIn } from "./time.js";

/** A time that was still to come when it was typed. */
const JUST_NOW: number = 2 * SECOND;
const LONGEST_INTERVAL: number = 3650 * DAY;
const RFC_3339 = /^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$/i;

/** Exactly one of `cron`, `every` and `once`. */
export interface Timing {
  readonly cron?: string;
  readonly every?: string;
  readonly once?: string;
  readonly timeZone?: string;
}

/** When a new schedule first runs. Throws if the timing makes no sense. */
export async function firstRun(timing: Timing, now: number): Promise<number> {
  const { cron, every, once, timeZone } = timing;
  if ([cron, every, once].filter((given) => given !== undefined).length !== 1)
    throw invalid("a schedule takes exactly one of cron, every and once");
  if (timeZone !== undefined && cron === undefined) throw invalid("a time zone goes only with cron");
  if (once !== undefined) {
    const time = parseInstant(once);
    if (time < now - JUST_NOW)
      throw invalid(`${once} has passed; name a later time, or rotate now with \`lockkeeper env rotate\``);
    // A rotator that was rotated after the run came due would be skipped.
    return Math.max(time, now);
  }
  const interval = every === undefined ? SECOND : parseDuration(every, "the interval");
  if (interval < SECOND || interval > LONGEST_INTERVAL)
    throw invalid("the interval must be 1s or more, and at most 3650d");
  const first = await nextRun(timing, now, now);
  if (first === undefined) throw invalid(`the cron expression ${JSON.stringify(cron)} never comes true`);
  return first;
}

/** The run after the one that was due at `due`. Runs that were missed are not made up for. */
export async function nextRun(
  { cron, every, timeZone = "UTC" }: Timing,
  due: number,
  now: number,
): Promise<number | undefined> {
  if (every !== undefined) {
    const interval = parseDuration(every, "the interval");
    return (due + interval > now ? due : now) + interval;
  }
  if (cron === undefined) return undefined;
  assertTimeZone(timeZone);
  // The library would take a date for a pattern too.
  if (cron.includes(":")) throw invalid('cron takes fields such as "0 3 * * 1"; use once for a single time');
  const { Cron } = await import("croner");
  try {
    return new Cron(cron, { timezone: timeZone }).nextRun(new Date(now))?.getTime();
  } catch (error) {
    throw invalid(
      `${JSON.stringify(cron)} is no cron expression, such as "0 3 * * 1": ${messageOf(error).replace(/^CronPattern: /, "")}`,
    );
  }
}

/** The longer of the waits for its next two runs. Nothing if it does not repeat. */
export async function periodOf(timing: Timing, now: number): Promise<number | undefined> {
  const first = await nextRun(timing, now, now);
  const second = first === undefined ? undefined : await nextRun(timing, first, first);
  return first === undefined || second === undefined ? undefined : Math.max(first - now, second - first);
}

function assertTimeZone(timeZone: string): void {
  try {
    new Intl.DateTimeFormat("en", { timeZone });
  } catch {
    throw invalid(`${JSON.stringify(timeZone)} is no time zone; use a name such as Europe/Amsterdam`);
  }
}

function parseInstant(text: string): number {
  const time = RFC_3339.test(text) ? timeIn(text) : undefined;
  if (time === undefined || time < 0) throw invalid("once takes an RFC 3339 time, such as 2030-01-31T03:00:00Z");
  return time;
}

function invalid(message: string): LockkeeperError {
  return new LockkeeperError("invalid", message);
}
