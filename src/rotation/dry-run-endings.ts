// A run also ends what is due for the rotators that it skips or was not asked for, and fails if it cannot.

import type { DryRun } from "../api/rotation.js";
import type { Clock } from "../common/clock.js";
import { mapLimited } from "../common/concurrency.js";
import { blocker } from "../contract/finding.js";
import { reasonToKeep, taskOf, withTasks } from "../credentials/life.js";
import { attachedRotators, type RotatorRecord } from "../credentials/records.js";
import { liveOf, plainValue } from "../credentials/state.js";
import { describeSignIn } from "../environments/resolved-rotator.js";
import type { Snapshot } from "../environments/snapshot.js";
import { sessionsLeft, surveyTarget } from "./decision.js";
import { type Resolution, ROTATORS_AT_ONCE, resolveRotators } from "./resolve.js";
import type { RunPorts } from "./run.js";
import { askAboutUse, dueToEnd } from "./usage.js";

/** A subject for each of the other rotators whose retirement is due and would fail. A revocation skips `revoked`. */
export async function failingEndings(
  ports: RunPorts,
  snapshot: Snapshot,
  { wanted, revoked }: Record<"wanted" | "revoked", readonly RotatorRecord[]>,
  now: number,
): Promise<DryRun["subjects"]> {
  const ids = new Set(wanted.map(({ id }) => id));
  const due = attachedRotators(snapshot.ledger).filter(
    (record) => !ids.has(record.id) && (taskOf(record, "end")?.at ?? Number.POSITIVE_INFINITY) <= now,
  );
  if (due.length === 0) return [];
  const subjects = await mapLimited(await resolveRotators(ports, snapshot, due), ROTATORS_AT_ONCE, async (each) => {
    const { rotator, stored } = each;
    const sessions = rotator && revoked.includes(stored) ? sessionsLeft(rotator, stored.revocation) : undefined;
    const failure = (await failureOf(each, now, ports.clock)) ?? sessions;
    if (failure === undefined) return [];
    const findings = [blocker(`an old credential is due to end, and cannot: ${failure}`, "see `lockkeeper status`")];
    return [{ kind: "rotator" as const, name: stored.path, type: stored.kind, findings }];
  });
  return subjects.flat();
}

async function failureOf({ rotator, error }: Resolution, now: number, clock: Clock): Promise<string | undefined> {
  if (!rotator) return error;
  const live = plainValue(liveOf(rotator.record));
  if (live !== undefined && rotator.isVerifiable && !rotator.record.revocation) {
    const failure = await rotator.signIn(live);
    if (failure) return describeSignIn("current", failure);
  }
  try {
    await askAboutUse(rotator, dueToEnd(rotator.record, now), clock);
    if ((taskOf(withTasks(rotator.record, now), "end")?.at ?? now) > now) return undefined;
    await surveyTarget(rotator, now);
  } catch (failure) {
    return rotator.describe(failure);
  }
  const { record } = rotator;
  const isElsewhere = record.credentials.some(
    (each) =>
      (each.phase === "ending" || (each.origin === "unknown" && record.revocation)) &&
      !rotator.isHere(each) &&
      !reasonToKeep(record, each, now),
  );
  return isElsewhere ? "it is at a former address" : undefined;
}
