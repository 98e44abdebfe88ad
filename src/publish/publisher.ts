// Brings one environment's targets up to date.
//
// 1. Evaluate each entry. After a restore, read the target back, and leave it alone if it holds something else.
// 2. Record, durably, the credentials that each write will give.
// 3. Check that they are still the live ones. From here on, whoever replaces one finds that this target holds it.
// 4. Write, and record that the target holds those and no others.
// 5. Where it restarts its readers, they hold what it had before, and its task stays, until the rollout is complete.
import type { PublishOutcome } from "../api/rotation.js";
import { nextRetry } from "../common/back-off.js";
import { mapLimited } from "../common/concurrency.js";
import { isLockkeeperError, messageOf } from "../common/errors.js";
import { canonicalJson, type JsonObject } from "../common/json.js";
import type { PendingRollout, PublishContext } from "../contract/publish-target.js";
import { holding, holdingUnknown, nextWrite, wasWritten, writing } from "../credentials/holding.js";
import { describeUnknownTarget } from "../credentials/problems.js";
import type { TargetRecord } from "../credentials/records.js";
import { expectingRollout, ROLLOUT_NOT_BEGUN, rolloutAfter } from "../credentials/rollouts.js";
import { commandWait, type Lock, type LockPorts, nextFence, withLock } from "../environments/lock.js";
import { type SessionPorts, stillServed } from "../environments/session.js";
import type { Snapshot } from "../environments/snapshot.js";
import { callTarget, type Delivery, evaluateDeliveries } from "./delivery.js";
import { expiringAt } from "./expiry.js";
import { claimPlaces, rivalOf } from "./places.js";

const TARGETS_AT_ONCE = 8;
/** How often an entry is evaluated again because what it reads has changed, before that is left to a later run. */
const EVALUATIONS = 10;

export type PublishPorts = LockPorts & SessionPorts;

/** What is to be done with one target. */
interface Decision {
  readonly delivery: Delivery;
  readonly status: PublishOutcome["status"];
  readonly error?: string;
  readonly remembered?: JsonObject;
  /** It has the value, and its readers may not. An `error` is then about their restart. */
  readonly pending?: PendingRollout;
}

export interface PublishOptions {
  /** Ids of rotators whose new credential a person has forced, even over what a restore left unknown. */
  readonly overwriting?: ReadonlySet<string>;
  /** Names of targets that are about to be written again, so that their readers need not restart for this write. */
  readonly interim?: ReadonlySet<string>;
}

/** Takes the environment's lock for it. Throws the code `busy` if that is not to be had. */
export async function publishUnderLock(
  ports: PublishPorts,
  name: string,
  options: PublishOptions = {},
  stalled: boolean = false,
): Promise<PublishOutcome[]> {
  try {
    // Locks are taken from import to importer, so two runs wait for each other only in a cycle, and then briefly.
    return await withLock(ports, name, commandWait(ports), async (lock) => {
      if (stalled) await forgetPublished(ports, lock);
      return publishTargets(ports, lock, options);
    });
  } catch (error) {
    if (isLockkeeperError(error, "lease-lost")) return publishUnderLock(ports, name, options, true);
    throw error;
  }
}

export async function publishTargets(
  ports: PublishPorts,
  lock: Lock,
  { overwriting = new Set(), interim }: PublishOptions = {},
): Promise<PublishOutcome[]> {
  const { name: environment } = lock.head;
  if (lock.snapshot.ledger.targets.size === 0) return [];
  const decisions = await decideAndRecord(ports, lock, overwriting);
  const { revision, fence: version } = lock.head;
  const more = { version, revision, assertHeld: (): Promise<void> => lock.assertHeld() };
  const write = async (decision: Decision): Promise<Decision> => {
    const { delivery, status } = decision;
    if (status !== "published") return decision;
    ports.progress?.(`${environment}: publishing ${delivery.record.name}`);
    try {
      return await callTarget(ports, environment, delivery, "publishing", async (target, context) => {
        await target.publish(delivery.inputs, { ...context, ...more });
        return { ...decision, remembered: await target.remember?.(delivery.inputs, context) };
      });
    } catch (error) {
      return { delivery, status: "failed", error: messageOf(error) };
    }
  };
  const results = await mapLimited(decisions, TARGETS_AT_ONCE, async (decision) => {
    const written = await write(decision);
    if (!needsRollout(written)) return written;
    if (interim?.has(written.delivery.record.name)) return { ...written, pending: ROLLOUT_NOT_BEGUN };
    return rollOut(ports, environment, written, more);
  });

  const outcomes = results.map(({ delivery, status, error, pending: reported }): PublishOutcome => {
    const hasValue = error === undefined && status !== "waiting";
    const rollout = hasValue && rolloutAfter(delivery.record, delivery, { reported }, ports.clock.now());
    return {
      environment,
      name: delivery.record.name,
      status: error === undefined ? status : "failed",
      error,
      address: delivery.address,
      ...(rollout && { rollout: rollout.message }),
    };
  });
  const events = results
    .filter(({ status }) => status === "published")
    .map(({ delivery: { record, address = "" } }) => ({
      actor: ports.caller.name,
      action: "publish",
      environment,
      details: { target: record.name, address, revision },
    }));
  await lock.update(
    (snapshot) => {
      const targets = changedTargets(snapshot, results, (record, result) =>
        recorded(record, result, ports.clock.now()),
      );
      return targets.length + events.length > 0 ? { targets, events } : undefined;
    },
    { outlastOutage: true },
  );
  return outcomes;
}

/** Whether it has the value, or is to be given it, and its readers are not known to. The dry run asks here too. */
export function needsRollout({ delivery, status }: Decision): boolean {
  const { record, target, inputs } = delivery;
  const mayBeBehind = status === "published" || (status === "unchanged" && !stands(record, delivery));
  return mayBeBehind && target?.rollout?.(inputs) !== undefined;
}

async function rollOut(
  ports: PublishPorts,
  environment: string,
  decision: Decision,
  more: Pick<PublishContext, "version" | "revision" | "assertHeld">,
): Promise<Decision> {
  const { delivery } = decision;
  try {
    const found = await callTarget(ports, environment, delivery, "restarting", (target, context) =>
      target.rollout?.(delivery.inputs)?.advance({ ...context, ...more }),
    );
    return { ...decision, ...found };
  } catch (failure) {
    const error = `it has the value, but its readers are not known to: ${messageOf(failure)}`;
    return { ...decision, error, pending: { ...ROLLOUT_NOT_BEGUN, message: error, stuck: true } };
  }
}

/** Makes the next publish write every target again, as it must after a write that may have landed late. */
export function forgetPublished({ clock }: Pick<PublishPorts, "clock">, lock: Lock): Promise<void> {
  return lock.update(({ ledger }) => {
    const targets = [...ledger.targets.values()].filter(wasWritten).map((each) => holdingUnknown(each, clock.now()));
    return targets.length > 0 ? { targets } : undefined;
  });
}

async function decideAndRecord(ports: PublishPorts, lock: Lock, overwriting: ReadonlySet<string>): Promise<Decision[]> {
  for (let evaluation = 1; ; evaluation++) {
    const { deliveries, versions } = await evaluateDeliveries(ports, lock.snapshot);
    await claimPlaces(ports, lock.head.name, deliveries);
    const decisions = await mapLimited(deliveries, TARGETS_AT_ONCE, (each) =>
      decide(ports, lock.head.name, each, overwriting),
    );
    const due = decisions.filter(({ status }) => status === "published");
    if (due.length > 0) {
      await lock.update((snapshot) => {
        const now = ports.clock.now();
        const targets = changedTargets(snapshot, due, (record, { delivery }) =>
          expectingRollout(writing(record, delivery, now), delivery, now),
        );
        return { targets, head: { fence: nextFence([snapshot.head.fence], now) } };
      });
    }
    if (await stillServed(ports, versions)) return decisions;
    if (evaluation === EVALUATIONS)
      return deliveries.map((delivery) => ({ delivery, status: "failed", error: "what it reads keeps changing" }));
    await lock.refresh();
  }
}

/** `published` if it is to be written. The dry run asks here too. */
export async function decide(
  ports: SessionPorts,
  environment: string,
  delivery: Delivery,
  overwriting: ReadonlySet<string>,
): Promise<Decision> {
  const { record, error, early, digest, gives, inputs } = delivery;
  if (error !== undefined)
    return early && !wasWritten(record) ? { delivery, status: "waiting" } : { delivery, status: "failed", error };
  const rival = record.digest === digest ? undefined : await rivalOf(ports, environment, delivery);
  if (rival) return { delivery, status: "failed", error: rival };
  const readBack = (): Promise<string | undefined> =>
    callTarget(ports, environment, delivery, "reading", (target, context) => target.compare?.(inputs, context));
  if (!record.unknown || Object.keys(gives).some((id) => overwriting.has(id))) {
    if (record.digest !== digest) return { delivery, status: "published" };
    // The watch passes over a target for as long as it fails, so what it holds has not been seen since.
    const found = record.task?.retry ? await readBack().catch(() => "unread") : undefined;
    return { delivery, status: found === undefined || found === "same" ? "unchanged" : "published" };
  }
  try {
    const found = await readBack();
    if (found === "same" || found === "absent")
      return { delivery, status: found === "same" ? "unchanged" : "published" };
    return { delivery, status: "failed", error: `it ${describeUnknownTarget(environment)}` };
  } catch (failure) {
    return { delivery, status: "failed", error: messageOf(failure) };
  }
}

function recorded(record: TargetRecord, decision: Decision, now: number): TargetRecord {
  const { delivery, status, error, pending, remembered = record.remembered } = decision;
  const { digest, target, refusal, expiresAt, readers } = delivery;
  const approval = refusal === record.approval.refusal ? record.approval : { ...record.approval, refusal };
  if (status === "failed") {
    const { at = now, retry } = record.task ?? {};
    const task = { kind: "publish", at, retry: nextRetry(retry, now, error) } as const;
    return expectingRollout({ ...record, approval, task }, delivery, now);
  }
  if (status === "waiting") return nextWrite(record) ? { ...record, task: undefined, renewAt: undefined } : record;
  const lasts = (expiresAt ?? record.expiresAt) === undefined;
  if (!pending && lasts && stands(record, delivery) && approval === record.approval) return record;
  const held = holding({ ...record, approval, remembered }, digest, delivery, target?.minimumGrace ?? 0, now);
  const after = expiringAt({ ...held, readers }, expiresAt, now);
  const isNew = status === "published";
  const rollout = rolloutAfter(record, delivery, { reported: pending, isNew }, now);
  if (!rollout) return after;
  const retry = nextRetry(isNew && error === undefined ? undefined : record.task?.retry, now, error);
  return { ...after, rollout, task: { kind: "publish", at: now, retry } };
}

function stands(record: TargetRecord, { digest, gives }: Delivery): boolean {
  return record.digest === digest && !record.task && canonicalJson(record.holds) === canonicalJson(gives);
}

/** Of the newest records, since an edit may have changed or removed one meanwhile. */
function changedTargets(
  { ledger }: Snapshot,
  decisions: readonly Decision[],
  change: (record: TargetRecord, decision: Decision) => TargetRecord,
): TargetRecord[] {
  return decisions.flatMap((decision) => {
    const before = ledger.targets.get(decision.delivery.record.name);
    const after = before && change(before, decision);
    return after && after !== before ? after : [];
  });
}
