// Who holds what. A target is taken to hold a credential from just before it is sent until a later write has succeeded,
// and, where it restarts its readers, until that write is rolled out.
import type { Credential, Rollout, RotatorRecord, TargetRecord, Task } from "./records.js";

/** Only forced revocations get this far past a target that is down, and they end what is older. */
const SERIALS_KEPT = 8;

export type Holds = NonNullable<TargetRecord["holds"]>;

/** A target, or the readers that its rollout has not replaced. */
export type Holder = Pick<Rollout, "holds" | "holdsPrevious" | "first">;

/** What one write gives a target. */
export interface Given {
  /** The live credentials that it reads. */
  readonly gives: Holds;
  /** Those that it reads as `previous`. Absent if there is none. */
  readonly givesPrevious?: Holds;
}

/** A write is about to be sent. Whether it lands or not, the target may hold the old credentials or the new. */
export function writing(target: TargetRecord, { gives, givesPrevious }: Given, now: number): TargetRecord {
  return {
    ...target,
    digest: undefined,
    unknown: undefined,
    holds: target.holds && joined(target.holds, gives),
    holdsPrevious: givesPrevious ? joined(target.holdsPrevious, givesPrevious) : target.holdsPrevious,
    task: target.task ?? { kind: "publish", at: now },
  };
}

export function joined(before: Holds | undefined, given: Holds): Holds {
  const holds = { ...before };
  for (const [id, serials] of Object.entries(given))
    holds[id] = [...new Set([...(holds[id] ?? []), ...serials])].slice(-SERIALS_KEPT);
  return holds;
}

/** It holds this value, and with it these credentials and no others. */
export function holding(
  { name, approval, remembered }: TargetRecord,
  digest: string,
  { gives: holds, givesPrevious: holdsPrevious }: Given,
  minimumGrace: number,
  now: number,
): TargetRecord {
  return { name, approval, digest, holds, holdsPrevious, minimumGrace, publishedAt: now, remembered };
}

/** The store was restored, or a stalled write may have landed: nothing is known of what it holds. */
export function holdingUnknown(target: TargetRecord, now: number): TargetRecord {
  return { ...target, digest: undefined, holds: undefined, task: { kind: "publish", at: now } };
}

export function wasWritten({ digest, holds }: TargetRecord): boolean {
  return digest !== undefined || holds === undefined || Object.keys(holds).length > 0;
}

/** Whether it was given any credential of this rotator. */
export function reads({ holds }: TargetRecord, rotator: RotatorRecord): boolean {
  return holds === undefined || idsOf(rotator).some((id) => id in holds);
}

/** Whether an old credential is no longer served as `previous`. */
export function isWithdrawn({ phase, origin }: Credential): boolean {
  return phase === "ending" || origin === "unknown";
}

/** To hold it as `previous` counts only once it is no longer served as that, or no grace could ever start. */
export function mayHold(target: Holder, rotator: RotatorRecord, credential: Credential): boolean {
  const { holds } = target;
  if (isWithdrawn(credential) && holdsAsPrevious(target, rotator, credential)) return true;
  // It was found to be nobody's `current`, and has not been served as that since.
  if (credential.heldBy?.length === 0) return false;
  return holds === undefined || idsOf(rotator).some((id) => holds[id]?.includes(credential.serial));
}

/** Readers that nobody has followed may have it from before, which keeps it in the same way. */
export function holdsAsPrevious(holder: Holder, rotator: RotatorRecord, { serial }: Credential): boolean {
  const { holds = {}, holdsPrevious, first } = holder;
  return idsOf(rotator).some((id) => holdsPrevious?.[id]?.includes(serial) || (first && id in holds));
}

export function idsOf({ id, formerly = [] }: RotatorRecord): string[] {
  return [id, ...formerly.map((former) => former.id)];
}

/** The next write that it needs: one that is pending, or else the one before its value expires. */
export function nextWrite({ task, renewAt }: TargetRecord): Task | undefined {
  return task ?? (renewAt === undefined ? undefined : { kind: "publish", at: renewAt });
}
