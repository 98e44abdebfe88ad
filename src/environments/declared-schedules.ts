// Makes an environment's schedules match those that its definition declares. A declaration keeps the record that it
// had, and so its next run, its pause and its history. Schedules that were made by hand stay, unless one is declared.
import { randomUUID } from "node:crypto";
import { nextRun, type Timing } from "../common/calendar.js";
import { parseDuration } from "../common/duration.js";
import { LockkeeperError } from "../common/errors.js";
import { append } from "../common/lists.js";
import type { Ledger, RotatorRecord, ScheduleRecord } from "../credentials/records.js";
import { pathsOf } from "../credentials/schedules.js";
import { type DeclaredSchedule, type Definition, readSchedules } from "../language/index.js";

export interface ScheduleChanges {
  /** Those that are new or differ. */
  readonly written: ScheduleRecord[];
  /** Ids. */
  readonly removed: string[];
  readonly notices: string[];
}

/** `rotators` are those of `definition`, which has no faults. */
export async function matchSchedules(
  definition: Definition,
  ledger: Ledger,
  rotators: readonly RotatorRecord[],
  now: number,
): Promise<ScheduleChanges> {
  const { schedules: declared } = await readSchedules(definition);
  const changes: ScheduleChanges = { written: [], removed: [], notices: [] };
  if (declared.length + ledger.schedules.size === 0) return changes;
  const after: Ledger = { ...ledger, rotators: new Map(rotators.map((each) => [each.id, each])) };
  const byPath = new Map(rotators.map(({ id, path }) => [path, { id, path }]));
  const [records, unmatched] = pair(declared, after);
  for (const { name, timing, paths } of declared) {
    const before = records.get(name);
    const covered = paths.flatMap((path) => byPath.get(path) ?? []);
    const wanted = { name, timing, rotators: covered };
    if (before && spell(before) === spell(wanted)) continue;
    const kept = before ?? { id: randomUUID(), paused: false, created: now };
    const isRetimed = !before || timingKey(before.timing) !== timingKey(timing);
    const runs = isRetimed ? { dueAt: await firstDue(name, timing, now), owed: undefined } : {};
    changes.written.push({ ...kept, ...wanted, ...runs, modified: now });
    if (before && before.name === undefined) {
      const pause = before.paused ? ", and stays paused" : "";
      changes.notices.push(`the schedule ${name} takes the place of an equal one that was made by hand${pause}`);
    }
  }
  for (const { id, name } of unmatched) {
    if (name === undefined) continue;
    changes.removed.push(id);
    changes.notices.push(`the schedule ${name} is no longer in the definition, and was removed`);
  }
  return changes;
}

/** The record of each name: its own, or else an equal one that was renamed or made by hand. Then those that are left. */
function pair(declared: readonly DeclaredSchedule[], ledger: Ledger): [Map<string, ScheduleRecord>, ScheduleRecord[]] {
  const names = new Set(declared.map(({ name }) => name));
  const records = new Map<string, ScheduleRecord>();
  const spare = new Map<string, ScheduleRecord[]>();
  for (const record of ledger.schedules.values()) {
    if (record.name !== undefined && names.has(record.name)) records.set(record.name, record);
    else append(spare, meaningOf(record.timing, pathsOf(record, ledger)), record);
  }
  for (const { name, timing, paths } of declared) {
    const equals = records.has(name) ? [] : (spare.get(meaningOf(timing, paths)) ?? []);
    const renamed = equals.findIndex((each) => each.name !== undefined);
    for (const record of equals.splice(Math.max(renamed, 0), 1)) records.set(name, record);
  }
  return [records, [...spare.values()].flat()];
}

/** Equal for schedules that rotate the same things at the same times. */
function meaningOf(timing: Timing, paths: readonly string[]): string {
  return JSON.stringify([timingKey(timing), [...new Set(paths)].sort()]);
}

function timingKey({ every, cron, once, timeZone = "UTC" }: Timing): string {
  if (every !== undefined) return `every ${parseDuration(every, "the interval")}`;
  return cron === undefined ? `once ${once}` : `${cron.trim().split(/\s+/).join(" ")} ${timeZone}`.toLowerCase();
}

function spell({ name, timing, rotators }: Pick<ScheduleRecord, "name" | "timing" | "rotators">): string {
  return JSON.stringify([name, timing.every, timing.cron, timing.timeZone, rotators.map(({ id, path }) => [id, path])]);
}

async function firstDue(name: string, timing: Timing, now: number): Promise<number> {
  const due = await nextRun(timing, now, now);
  if (due === undefined)
    throw new LockkeeperError("invalid", `the schedule ${name} has no run left; name a later time`);
  return due;
}
