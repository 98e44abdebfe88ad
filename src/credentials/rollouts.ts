// What the readers of a target may hold until they have restarted. Every function here is pure.
import { MINUTE } from "../common/duration.js";
import { LockkeeperError } from "../common/errors.js";
import type { PendingRollout } from "../contract/publish-target.js";
import { type Given, type Holder, type Holds, joined } from "./holding.js";
import type { Rollout, TargetRecord } from "./records.js";

/** How long a rollout may make no progress before it is a problem. */
const ROLLOUT_DEADLINE: number = 15 * MINUTE;

/** A rollout's `left` before its target has said. */
export const NOT_COUNTED: number = Number.MAX_SAFE_INTEGER;

/** Before the target has said what its rollout waits for. */
export const ROLLOUT_NOT_BEGUN: PendingRollout = {
  message: "its readers have not been restarted yet",
  left: NOT_COUNTED,
};

/** What one write gives a target, and whom it restarts. */
export interface Write extends Given {
  readonly environment: string;
  /** As in the target's record. Empty if it restarts someone, and does not evaluate far enough to say whom. */
  readonly readers?: readonly string[];
}

/** Readers that are new to an entry may hold any older credential, whether or not its write gets through. */
export function expectingRollout(target: TargetRecord, write: Write, now: number): TargetRecord {
  if (!hasNewReaders(target, write)) return target;
  const before = target.rollout ?? { ...ROLLOUT_NOT_BEGUN, progressAt: now, holds: {} };
  // A first write may land and never be confirmed.
  const readers = target.readers ?? (write.readers?.length ? write.readers : undefined);
  return {
    ...target,
    readers,
    rollout: {
      ...before,
      first: true,
      takesOver: takesOver(target, write),
      holds: before.holds && joined(before.holds, write.gives),
    },
  };
}

/**
 * The rollout that is left once the target has this write's value. `reported` is what the target says is pending, and
 * `isNew` that the value has just been written. The run and the dry run both ask here.
 */
export function rolloutAfter(
  target: TargetRecord,
  write: Write,
  { reported, isNew = false }: { reported: PendingRollout | undefined; isNew?: boolean },
  now: number,
): Rollout | undefined {
  const { holds, holdsPrevious, rollout: before } = target;
  const unfollowed = unfollowedAfter(target, write);
  const pending = unfollowed ? waitForPerson(write.environment, target.name) : reported;
  if (!pending) return undefined;
  // Pods that come and go make `left` rise again, which must not hide that it never gets lower.
  const stands = before && before.left <= pending.left ? before : undefined;
  // After a crash or a lost answer the restart may be as old as the task, so the first count is no progress either.
  const isFirstCount = !before || before.left === NOT_COUNTED;
  const since = isFirstCount ? (before?.progressAt ?? target.task?.at) : stands?.progressAt;
  return {
    ...pending,
    first: before?.first || hasNewReaders(target, write) || undefined,
    takesOver: takesOver(target, write),
    unfollowed,
    // A new write may give it more to do, but is no progress.
    left: stands && !isNew ? stands.left : pending.left,
    progressAt: Math.min(since ?? now, now),
    holds: before ? before.holds && holds && joined(before.holds, holds) : holds,
    holdsPrevious: holdsPrevious ? joined(before?.holdsPrevious, holdsPrevious) : before?.holdsPrevious,
  };
}

/** A person says that the readers which the entry no longer names have been replaced. */
export function unfollowedDismissed(target: TargetRecord, now: number): TargetRecord {
  if (!target.rollout?.unfollowed) return target;
  const rollout = { ...target.rollout, ...ROLLOUT_NOT_BEGUN, stuck: undefined, unfollowed: undefined, progressAt: now };
  return { ...target, rollout, task: { kind: "publish", at: now } };
}

/** Whether to remove this entry would end the wait for readers that may hold an old credential. */
export function protectsReaders(target: TargetRecord): boolean {
  const newest = (holds: Holds = {}): Holds =>
    Object.fromEntries(Object.entries(holds).map(([id, serials]) => [id, serials.slice(-1)]));
  const last = { gives: newest(target.holds), givesPrevious: newest(target.holdsPrevious) };
  // One that does not evaluate has not been told of a successor.
  const isFailing = target.publishedAt !== undefined && target.task?.retry?.error !== undefined;
  const mayLackNewest = isFailing && Object.keys(last.gives).length > 0;
  const mayBeBehind = mayLackNewest || holdsOthers([target, target.rollout ?? target], last);
  if (target.rollout?.unfollowed || target.rollout?.takesOver) return true;
  return target.readers !== undefined && mayBeBehind;
}

export function rolloutUnfinished({ name }: TargetRecord, consequence: string): LockkeeperError {
  const fix = "let `lockkeeper worker` finish its rollout, or pass --force to let that credential end under them";
  return new LockkeeperError(
    "unfinished",
    `the readers of the target ${name} may still have an old credential, so ${consequence}; ${fix}`,
  );
}

/** From when it is a problem. */
export function overdueAt({ stuck, progressAt }: Rollout): number {
  return stuck ? 0 : progressAt + ROLLOUT_DEADLINE;
}

function hasNewReaders({ readers: known }: TargetRecord, { readers }: Write): boolean {
  return readers !== undefined && (known === undefined || readers.some((each) => !known.includes(each)));
}

function takesOver({ readers, rollout }: TargetRecord, write: Write): true | undefined {
  const hasOlder = Object.values(write.gives).some((serials) => serials.some((serial) => serial > 1));
  return rollout?.takesOver || (readers === undefined && write.readers !== undefined && hasOlder) || undefined;
}

/** Whatever changed the entry, be it an edit, an import or a provider. Readers that it names again are followed again. */
function unfollowedAfter(target: TargetRecord, write: Write): Rollout["unfollowed"] {
  const { readers = [], rollout } = target;
  const before = rollout?.unfollowed;
  // Readers that have come since the others left are behind only if a newer credential has come too.
  const holders = [target, before ?? rollout ?? target];
  const areBehind = holdsOthers(holders, write) || (!before && rollout?.takesOver);
  const awaited = [...new Set([...(before?.awaited ?? []), ...(areBehind ? readers : [])])];
  if (awaited.every((each) => write.readers?.includes(each))) return undefined;
  return { awaited, holds: write.gives, holdsPrevious: write.givesPrevious };
}

/** Whether any of them may have a credential that is not among those given. */
function holdsOthers(holders: readonly Holder[], { gives, givesPrevious }: Given): boolean {
  const exceeds = (held: Holds, given: Holds = {}): boolean =>
    Object.entries(held).some(([id, serials]) => serials.some((serial) => !given[id]?.includes(serial)));
  return holders.some(
    ({ holds, holdsPrevious = {} }) => !holds || exceeds(holds, gives) || exceeds(holdsPrevious, givesPrevious),
  );
}

function waitForPerson(environment: string, name: string): PendingRollout {
  const fix = `undo that change, or replace those readers and run \`lockkeeper env approve ${environment} ${name}\``;
  const message = `the entry no longer names readers that may still have an old credential; ${fix}`;
  return { message, left: NOT_COUNTED, stuck: true };
}
