// Signing in with stored credentials: for `status --verify`, after a restore, and as the `verify` task.
import type { RotatorStatus } from "../api/rotation.js";
import { nextRetry } from "../common/back-off.js";
import { mapLimited } from "../common/concurrency.js";
import { MINUTE, SECOND } from "../common/duration.js";
import {
  graceEnds,
  hasUnknown,
  mayHaveOverwrittenPrevious,
  type Transition,
  taskOf,
  withRetry,
} from "../credentials/life.js";
import { attachedRotators, type RotatorRecord } from "../credentials/records.js";
import { liveOf, plainValue, previousOf } from "../credentials/state.js";
import type { AuditEvent } from "../environments/audit-trail.js";
import { describeSignIn, type ResolvedRotator } from "../environments/resolved-rotator.js";
import { confirmMove } from "../environments/review.js";
import { surveyTarget } from "./decision.js";
import { type Resolution, ROTATORS_AT_ONCE } from "./resolve.js";
import { ifUnchanged, type Run } from "./run.js";

/** Between sign-ins, for as long as a stalled write may still land. */
const VERIFY_INTERVAL: number = 10 * SECOND;

export type Verdict = NonNullable<RotatorStatus["verified"]>;

/**
 * Signs in once with each credential that `open` would give. It uses no managing credential. A routine check passes the
 * time, and then leaves out a `previous` whose target would take that for a client's use.
 */
export async function verdictOn(
  { rotator, error }: Pick<Resolution, "rotator" | "error">,
  routineAt?: number,
): Promise<Verdict> {
  if (!rotator) return { error: `cannot be verified: ${error}`, reason: "unreachable" };
  const { record } = rotator;
  const served = {
    current: liveOf(record),
    previous: mayHaveOverwrittenPrevious(record) ? undefined : previousOf(record),
  };
  const verdict: Verdict = {};
  for (const slot of rotator.isVerifiable ? (["current", "previous"] as const) : []) {
    const value = plainValue(served[slot]);
    if (value === undefined || verdict.reason === "unreachable") continue;
    if (slot === "previous" && verdict.current && routineAt !== undefined && wouldCount(rotator, routineAt)) continue;
    const failure = await rotator.signIn(value);
    if (!failure?.isUntried) verdict[slot] = failure === undefined;
    if (failure && !verdict.error)
      Object.assign(verdict, { error: describeSignIn(slot, failure), reason: failure.reason });
  }
  return verdict;
}

/** With a margin for a slow answer, and for a target that rounds its times. */
function wouldCount({ steps, record }: ResolvedRotator, now: number): boolean {
  const previous = previousOf(record);
  return steps?.verifyCountsAsUse === true && !!previous && graceEnds(record, previous, now) < now + 2 * MINUTE;
}

/** Signs in at an address that is new. Where a stalled write may have landed, it verifies and, if it can, repairs. */
export async function verifyCredentials(run: Run): Promise<void> {
  const due = attachedRotators(run.lock.snapshot.ledger).filter((record) => run.isDue(taskOf(record, "verify")));
  const events: AuditEvent[] = [];
  const transitions = await mapLimited(await run.resolve(due), ROTATORS_AT_ONCE, async (resolution) => {
    const { stored, rotator } = resolution;
    let error = rotator?.record.moved ? await confirmMove(rotator, run.now) : resolution.error;
    if (rotator && error === undefined && stored.watchUntil !== undefined) {
      ({ error } = await verdictOn(resolution, run.now));
      if (error !== undefined && rotator.steps?.repair && !stored.heldBack) {
        error = await repair(run, rotator, stored);
        events.push(run.event("repair", { path: stored.path, ok: error === undefined }));
      }
    }
    const transition: Transition = (newest) => {
      const { now } = run;
      const record =
        rotator && stored.moved && (!rotator.record.moved || rotator.record.userGone)
          ? ifUnchanged(stored, rotator.record)(newest)
          : newest;
      // The task does not end while a credential is refused.
      if (error !== undefined)
        return withRetry(record, "verify", nextRetry(taskOf(record, "verify")?.retry, now, error), now);
      const isOver = (record.watchUntil ?? 0) <= now || !rotator?.isVerifiable;
      return withRetry(
        isOver ? { ...record, watchUntil: undefined } : record,
        "verify",
        { at: now + VERIFY_INTERVAL, attempts: 0 },
        now,
      );
    };
    return [stored.id, transition] as const;
  });
  await run.commit("repair", new Map(transitions), { events });
}

/** Returns what is still wrong afterwards. */
async function repair(run: Run, rotator: ResolvedRotator, stored: RotatorRecord): Promise<string | undefined> {
  try {
    await surveyTarget(rotator, run.now);
    await run.commit("repair", new Map([[stored.id, ifUnchanged(stored, rotator.record)]]), { fenced: true });
    if (hasUnknown(rotator.record)) return "someone else may have written to its accounts, so it is not repaired";
    rotator.permit = run.permit(stored.id);
    await rotator.run("repair", (step) => rotator.steps?.repair?.(step));
    return (await verdictOn({ rotator })).error;
  } catch (error) {
    return rotator.describe(error);
  }
}
