// The watch's part in the evidence of use. It samples what a rotation's one look would miss, and sees a client stop.
import { mapLimited } from "../common/concurrency.js";
import { earliest } from "../common/time.js";
import { graceEnds, isOld, type Transition, usageFound } from "../credentials/life.js";
import type { RotatorRecord } from "../credentials/records.js";
import { IN_FLIGHT } from "../credentials/usage.js";
import type { ReviewPorts } from "../environments/review.js";
import type { Snapshot } from "../environments/snapshot.js";
import type { ManagerChecks } from "./outlook.js";
import { type Resolution, ROTATORS_AT_ONCE, resolveRotators } from "./resolve.js";
import { keepUsage, lookAtUse, pastGrace } from "./usage.js";

export interface Sampled {
  /** Puts what its target said into a record. */
  readonly withUsage: Transition;
  /** When a grace runs out, or a client may have stopped. */
  readonly nextLook: number | undefined;
}

/** `resolutions` are without the managing credential. */
export async function sampleUse(
  ports: ReviewPorts,
  snapshot: Snapshot,
  resolutions: readonly Resolution[],
  managers: ManagerChecks,
): Promise<Sampled> {
  const { clock } = ports;
  const now = clock.now();
  const found = new Map<string, RotatorRecord>();
  const asked: Resolution[] = [];
  for (const resolution of resolutions) {
    const { stored, rotator } = resolution;
    const credentials = pastGrace(stored, now);
    if (!rotator || rotator.record.moved || stored.heldBack || credentials.length === 0) continue;
    if (rotator.steps?.usage) asked.push(resolution);
    else {
      await lookAtUse(rotator, credentials, clock);
      found.set(stored.id, rotator.record);
    }
  }
  const records = asked.map(({ stored }) => stored);
  const managed = await resolveRotators(ports, snapshot, records, { resuming: true });
  const failed = new Set<string>();
  await mapLimited([...managed.entries()], ROTATORS_AT_ONCE, async ([index, { stored, rotator, error }]) => {
    const without = asked[index]?.rotator?.inputs ?? {};
    const failure = rotator
      ? await managers
          .use(rotator, without, now, () => lookAtUse(rotator, pastGrace(stored, now), clock))
          .catch((cause: unknown) => rotator.describe(cause))
      : error;
    if (failure !== undefined) failed.add(stored.id);
    found.set(stored.id, failure === undefined ? (rotator?.record ?? stored) : unanswered(stored, failure, now));
  });
  const answering = resolutions.filter(({ stored, rotator }) => rotator?.steps?.usage && !failed.has(stored.id));
  return {
    withUsage: (record: RotatorRecord): RotatorRecord => keepUsage(found.get(record.id) ?? record)(record),
    nextLook: earliest(answering.flatMap(({ stored }) => nextLooks(found.get(stored.id) ?? stored, now))),
  };
}

/** What was last found stands, with its time. */
function unanswered(stored: RotatorRecord, failure: string, now: number): RotatorRecord {
  const cannotTell = `the target could not be asked: ${failure}`;
  return pastGrace(stored, now).reduce(
    (record, { serial, usage = { from: now, at: now } }) => usageFound(record, serial, { ...usage, cannotTell }),
    stored,
  );
}

function nextLooks(record: RotatorRecord, now: number): number[] {
  return record.credentials.filter(isOld).flatMap((each) => {
    const [askAt = 0, graceEnd] = [each.usage?.inUse?.askAt, graceEnds(record, each, now)];
    // Nothing is asked during a grace, also if that has started again.
    const at = askAt > graceEnd ? askAt : graceEnd + IN_FLIGHT;
    return at > now && Number.isFinite(at) ? at : [];
  });
}
