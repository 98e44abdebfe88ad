// One check of an environment, by the watch or by `status --verify`. It takes no lock: a finding is recorded only if
// nothing has changed meanwhile.
import { mapLimited } from "../common/concurrency.js";
import { MINUTE, parseDuration } from "../common/duration.js";
import { messageOf } from "../common/errors.js";
import { canonicalJson } from "../common/json.js";
import { fellBack, hasUnknown, usesOf, verified } from "../credentials/life.js";
import { isDead } from "../credentials/problems.js";
import { attachedRotators, type Outlook, type RotatorRecord, type TargetRecord } from "../credentials/records.js";
import { liveOf, plannedOf } from "../credentials/state.js";
import { rotatorsChange, updateEnvironment } from "../environments/commit.js";
import { isPaused } from "../environments/pause.js";
import type { Snapshot } from "../environments/snapshot.js";
import { callTarget, type Delivery, evaluateDeliveries } from "../publish/delivery.js";
import { checkLeaseManagers } from "./lease-managers.js";
import { isOutlookDue, type ManagerChecks } from "./outlook.js";
import { type Resolution, ROTATORS_AT_ONCE, resolveRotators } from "./resolve.js";
import { lookForRevived } from "./revived.js";
import type { RunPorts } from "./run.js";
import { type Verdict, verdictOn } from "./verify.js";
import { sampleUse } from "./watch-usage.js";

export const DEFAULT_INTERVAL = "1h";
/** After no answer, and for how long a worker that has begun a check keeps others from it. */
export const RECHECK_AFTER: number = 5 * MINUTE;
const TARGETS_AT_ONCE = 8;

export interface Checked {
  /** With what was found. */
  readonly snapshot: Snapshot;
  /** By rotator id. */
  readonly verdicts: ReadonlyMap<string, Verdict>;
}

interface CheckOptions {
  /** A worker's. Only its check serves `previous` in place of a dead `current`. Only a person's always tries the manager. */
  readonly interval?: number;
  readonly managers: ManagerChecks;
}

/** Signs in with each credential, reads each target back, and records what that finds. */
export async function check(ports: RunPorts, before: Snapshot, options: CheckOptions): Promise<Checked> {
  const isWorker = options.interval !== undefined;
  const { name, changes } = before.head;
  const served = attachedRotators(before.ledger).filter(liveOf);
  const resolutions = await resolveRotators(ports, before, served, {
    managing: false,
    resuming: true,
  });
  // Before our own sign-ins, which may take the place of a client's in what the target keeps.
  const { withUsage, nextLook } = await sampleUse(ports, before, resolutions, options.managers);
  const verdicts = new Map(
    await mapLimited(
      resolutions,
      ROTATORS_AT_ONCE,
      async (each) => [each.stored.id, await verdictOn(each, ports.clock.now())] as const,
    ),
  );
  const working = resolutions.filter(({ stored }) => verdicts.get(stored.id)?.current);
  const outlooks = await outlooksOf(ports, before, working, options);
  // A manager that has just failed is not sent again.
  const managed = resolutions.filter(({ stored }) => outlooks.get(stored.id)?.error === undefined);
  const withRevived = await lookForRevived(ports, before, managed);
  const { deliveries = [] } =
    before.ledger.targets.size > 0 && !(await isPaused(ports)) ? await evaluateDeliveries(ports, before) : {};
  const readings = await mapLimited(deliveries, TARGETS_AT_ONCE, (delivery) => readBack(ports, name, delivery));
  const leaseFindings = await checkLeaseManagers(ports, before, options.managers);
  // A call that was cut short says nothing about its target.
  ports.signal?.throwIfAborted();
  if (served.length + deliveries.length === 0 && !before.head.leases) return { snapshot: before, verdicts };

  const snapshot = await updateEnvironment(ports, name, async (newest) => {
    const now = ports.clock.now();
    const { head, ledger } = newest;
    const isAsChecked = <R>(then: R | undefined, latest: R | undefined): boolean =>
      canonicalJson(then) === canonicalJson(latest);
    const rotators = served.flatMap((record) =>
      isAsChecked(record, ledger.rotators.get(record.id))
        ? judged(
            { ...withUsage(withRevived(record)), outlook: outlooks.get(record.id) ?? record.outlook },
            verdicts.get(record.id) as Verdict,
            isWorker && !head.lock,
            now,
          )
        : [],
    );
    // Found by a person, or while a run or another check was in the way.
    const awaitsFallBack = served.some((record) => {
      const latest = rotators.find(({ id }) => id === record.id) ?? ledger.rotators.get(record.id);
      const isSame = latest !== undefined && liveOf(latest)?.serial === liveOf(record)?.serial;
      return isSame && callsForFallBack(latest, verdicts.get(record.id) as Verdict);
    });
    const targets = deliveries.flatMap(({ record }, index) =>
      isAsChecked(record, ledger.targets.get(record.name)) ? (readings[index]?.(now) ?? []) : [],
    );
    const change = await rotatorsChange(ports, newest, rotators, "fall-back");
    const managerFindings = head.changes === changes ? leaseFindings : head.managerFindings;
    const unanswered =
      managerFindings?.some(({ dead }) => !dead) ||
      rotators.some(({ finding }) => finding && !finding.dead) ||
      [...outlooks.values()].some(({ reason }) => !isDead(reason)) ||
      targets.some(({ finding }) => finding && !finding.changed);
    const { interval = head.watched?.interval ?? parseDuration(DEFAULT_INTERVAL, "the watch interval") } = options;
    // A refused credential waits the whole interval, so as to set off no lock-out.
    const usual = Math.round(
      now + (unanswered ? Math.min(RECHECK_AFTER, interval) : interval * (0.9 + Math.random() / 10)),
    );
    const isRefused = rotators.some(({ finding }) => finding?.dead);
    const planned = isRefused ? usual : Math.min(usual, nextLook ?? usual);
    // A person's check puts off none of the worker's.
    const next = awaitsFallBack ? now : Math.min(planned, (isWorker ? undefined : head.watched?.next) ?? planned);
    const isNews =
      !isAsChecked(head.managerFindings, managerFindings) ||
      targets.length > 0 ||
      rotators.some(({ id, revived }) => revived !== ledger.rotators.get(id)?.revived) ||
      change.revision !== undefined ||
      rotators.some(
        (each) => !isAsChecked(findingsOf(each), findingsOf(ledger.rotators.get(each.id) as RotatorRecord)),
      );
    return {
      ...change,
      targets,
      head: { ...change.head, managerFindings, watched: { changes, at: now, next, interval } },
      alerts: isNews ? undefined : "unchanged",
      durable: change.revision !== undefined,
    };
  });
  return { snapshot, verdicts };
}

/** By rotator id. `working` are those whose `current` has just signed in. */
async function outlooksOf(
  ports: RunPorts,
  snapshot: Snapshot,
  working: readonly Resolution[],
  { interval, managers }: CheckOptions,
): Promise<Map<string, Outlook>> {
  const now = ports.clock.now();
  const due = working.filter(({ stored, rotator }) => {
    const isSettled = rotator && !rotator.record.moved && !stored.heldBack;
    return (
      isSettled &&
      (rotator.steps?.survey || rotator.steps?.checkAccess || rotator.steps?.expiry) &&
      (!interval || isOutlookDue(stored, now))
    );
  });
  const records = due.map(({ stored }) => stored);
  const managed = await resolveRotators(ports, snapshot, records, { resuming: true });
  const outlooks = new Map<string, Outlook>();
  await mapLimited([...managed.entries()], ROTATORS_AT_ONCE, async ([index, resolution]) => {
    const { id, outlook } = resolution.stored;
    if (resolution.rotator)
      outlooks.set(id, await managers.outlookOf(resolution.rotator, due[index]?.rotator?.inputs ?? {}, now));
    // Both of these are problems of their own.
    else if (!resolution.unapproved && !snapshot.head.broken)
      outlooks.set(id, { at: now, expiresAt: outlook?.expiresAt, error: resolution.error });
  });
  return outlooks;
}

function findingsOf(record: RotatorRecord): unknown {
  const { finding, outlook } = record;
  const uses = usesOf(record).map(({ inUse }) => inUse?.isLate);
  return { finding, error: outlook?.error, expiresAt: outlook?.expiresAt, uses };
}

function callsForFallBack(record: RotatorRecord, { current, previous, reason }: Verdict): boolean {
  const isFree = !plannedOf(record) && !record.heldBack && !record.moved && !record.revocation && !hasUnknown(record);
  // After a stalled write, the `verify` task repairs what it can.
  const isOurs = isFree && record.watchUntil === undefined && !record.approval.refusal && !record.unverifiable;
  return isOurs && current === false && previous === true && reason === "wrong-credential";
}

function judged(record: RotatorRecord, verdict: Verdict, mayFallBack: boolean, now: number): RotatorRecord {
  const { current, error, reason } = verdict;
  // Waiting for approval is a problem of its own, which must not outlast it.
  if (record.unverifiable || record.approval.refusal) return record;
  const fallsBack = callsForFallBack(record, verdict) || undefined;
  if (fallsBack && mayFallBack) return fellBack(record, error as string, now);
  const checked = current ? verified(record, now) : record;
  return {
    ...checked,
    finding: error === undefined ? undefined : { dead: isDead(reason), message: error, reason, fallsBack },
  };
}

/** What its record becomes, or nothing if that stands. */
async function readBack(
  ports: RunPorts,
  environment: string,
  delivery: Delivery,
): Promise<((now: number) => TargetRecord) | undefined> {
  const { record, target, inputs, error, early, digest } = delivery;
  // Its task, or a person, is already to see to it. A rollout that is going well shows no problem, so it is no excuse.
  const isRolling = record.rollout && record.digest !== undefined && record.task?.retry?.error === undefined;
  if ((record.task && !isRolling) || record.unknown || (error !== undefined && early)) return undefined;
  const toWrite =
    (cause: string) =>
    (now: number): TargetRecord => ({
      ...record,
      digest: undefined,
      finding: undefined,
      task: { kind: "publish", at: now, cause },
    });
  const finding = (changed: boolean, message: string): (() => TargetRecord) | undefined =>
    record.finding?.message === message
      ? undefined
      : (): TargetRecord => ({ ...record, finding: { changed, message } });
  if (error !== undefined) return toWrite("no longer evaluates");
  try {
    const found = await callTarget(ports, environment, delivery, "reading", (_, context) =>
      target?.compare?.(inputs, context),
    );
    if (found === "absent") return toWrite("has lost what was published, as by a deletion");
    // What a provider gives can change with no edit.
    if (found !== "same" && record.digest !== digest) return toWrite("does not have its newest value");
    if (found === "different")
      return finding(true, "holds something else than what was published, so someone has changed it");
    const drift =
      target?.drift &&
      (await callTarget(ports, environment, delivery, "reading", (_, context) => target.drift?.(inputs, context)));
    if (drift) return toWrite(drift);
    const remembered = target?.remember
      ? await callTarget(ports, environment, delivery, "reading", (_, context) => target.remember?.(inputs, context))
      : record.remembered;
    if (!record.finding && canonicalJson(remembered) === canonicalJson(record.remembered)) return undefined;
    return (): TargetRecord => ({ ...record, finding: undefined, remembered });
  } catch (failure) {
    return finding(false, `cannot be read back: ${messageOf(failure)}`);
  }
}
