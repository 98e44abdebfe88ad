// A run: the environment is locked, its tasks are done in the order that keeps consumers working, and it is let go.
import { randomUUID } from "node:crypto";
import type { RotateOptions, RotationReport } from "../api/rotation.js";
import { isLockkeeperError } from "../common/errors.js";
import { canonicalJson, type Json } from "../common/json.js";
import { nextWrite } from "../credentials/holding.js";
import {
  commandFor,
  displaced,
  forcing,
  journalled,
  orphaned,
  planned,
  revocationAsked,
  revoking,
  type Transition,
  waivedBy,
} from "../credentials/life.js";
import { attachedRotators, type RotatorRecord } from "../credentials/records.js";
import { CLOCK_TOLERANCE, rewound } from "../credentials/rewind.js";
import { liveOf, plainValue, plannedOf, previousOf } from "../credentials/state.js";
import type { Change } from "../environments/commit.js";
import { runKey } from "../environments/layout.js";
import { commandWait, WATCH_TIME, withLock } from "../environments/lock.js";
import type { ResolvedRotator } from "../environments/resolved-rotator.js";
import { propagate } from "../publish/propagate.js";
import { forgetPublished, publishTargets } from "../publish/publisher.js";
import { put } from "../store/records.js";
import { CANNOT_RETIRE } from "./decision.js";
import { readersOfPrevious } from "./previous-readers.js";
import { endCredentials, expirePrevious } from "./retire.js";
import { Run, type RunPorts, type TargetWrite } from "./run.js";
import { rewoundSchedule } from "./schedules.js";
import { verifyCredentials } from "./verify.js";
import { rotateInWaves } from "./waves.js";

/** Locks an environment for `work`, which may return a last change. A run that loses its lock cleans up. */
export async function withRun(
  ports: RunPorts,
  name: string,
  wait: number,
  work: (run: Run) => Promise<Change | undefined>,
): Promise<RotationReport> {
  let run: Run | undefined;
  try {
    return await withLock(ports, name, wait, async (lock) => {
      run = new Run(ports, lock);
      await rewindClock(run);
      const last = await work(run);
      const report = run.report();
      const eventful = report.rotators.length > 0 || report.retirements.some(({ status }) => status === "retired");
      await lock.release(() => ({ ...last, writes: eventful ? [put(runKey(lock.head.id, report.id), report)] : [] }));
      return report;
    });
  } catch (error) {
    if (!run || !isLockkeeperError(error, "lease-lost")) throw error;
    const { targetWrites } = run;
    await withRun(ports, name, commandWait(ports), (next) => recoverLateWrites(next, targetWrites));
    throw error;
  }
}

/** The rotators that are rotated after the other tasks. */
interface Upcoming {
  readonly ids: readonly string[];
  /** Sets aside, for the credentials that have left the state, what the command does not wait for. */
  waive(): Promise<void>;
}

/** Every task that is due but `rotate`. Safe to repeat at any time. */
export async function runTasks(run: Run, upcoming?: Upcoming): Promise<undefined> {
  const rotating = upcoming?.ids ?? [];
  await verifyCredentials(run);
  await publish(run);
  const { changes } = run.lock.head;
  const spared = await expirePrevious(run, rotating);
  if (run.lock.head.changes !== changes) {
    await publish(run);
    // The `previous` that has just expired may now wait for a rollout.
    await upcoming?.waive();
  }
  await endCredentials(run, rotating, spared);
  return undefined;
}

export async function rotateAndRunTasks(
  run: Run,
  rotators: readonly RotatorRecord[],
  options: RotateOptions,
): Promise<void> {
  const ids = rotators.map(({ id }) => id);
  const revoked = rotators.filter((record) => commandFor(record, options).revoke);
  const revoke = (record: RotatorRecord): RotatorRecord =>
    revoking(options.revoke ? revocationAsked(record, options) : record, waivedBy(commandFor(record, options)));
  const waive = async (): Promise<void> => {
    await run.commit("retire", new Map(revoked.map(({ id }) => [id, revoke])));
    if (options.force) await run.commit("retire", new Map(ids.map((id) => [id, (record) => forcing(record, run.now)])));
  };
  await waive();
  // What is left of an earlier rotation may be all that holds the next one back.
  if (rotators.length > 0 && (run.lock.head.publish || rotators.some(({ id }) => run.record(id)?.tasks.length)))
    await runTasks(run, { ids, waive });
  await rotateInWaves(run, ids, options);
  if (options.endSessions) await coverEnded(run, rotators);
  await runTasks(run);
  for (const { id, path } of revoked) {
    if (run.outcomes.get(id)?.warnings.includes(CANNOT_RETIRE))
      run.retirements.set(id, { path, status: "pending", message: CANNOT_RETIRE });
  }
  for (const { id } of rotators.filter((each) => !revoked.includes(each))) excuseSessions(run, id);

  const rotated = rotators.flatMap(({ id }) => (run.outcomes.get(id)?.status === "succeeded" && run.record(id)) || []);
  for (const [id, { message, fix }] of await readersOfPrevious(run.ports, run.lock.snapshot, rotated, options))
    run.outcomes.get(id)?.warnings.push(`${message}; ${fix}`);
}

/** A command has not failed for the sessions that an earlier revocation left. `status` goes on showing them. */
export function excuseSessions(run: Run, id: string): void {
  const left = run.retirements.get(id);
  if (!left?.onlySessions) return;
  run.retirements.delete(id);
  run.outcomes.get(id)?.warnings.push(`an earlier revocation may have left sessions: ${left.message}`);
}

/** What this run ended before the revocation began has sessions too, perhaps in a user that has left the inputs. */
function coverEnded(run: Run, before: readonly RotatorRecord[]): Promise<void> {
  const transitions = before.flatMap(({ id, credentials }) => {
    const now = run.record(id);
    if (!now?.revocation) return [];
    const values = credentials
      .filter(({ serial }) => !now.credentials.some((each) => each.serial === serial))
      .filter(({ accounts }) => accounts.some((account) => !now.accounts.includes(account)))
      .flatMap((each) => plainValue(each) ?? []);
    const cover: Transition = ({ revocation, ...record }) => ({
      ...record,
      revocation: revocation && { ...revocation, ended: [...revocation.ended, ...values] },
    });
    return values.length > 0 ? [[id, cover] as const] : [];
  });
  return run.commit("retire", new Map(transitions));
}

async function publish(run: Run): Promise<void> {
  const { ports, lock, forced: overwriting } = run;
  let outcomes: RotationReport["published"] = [];
  if (run.isDue(lock.head.publish)) {
    const result = await propagate(ports, run.environment, { lock, overwriting });
    outcomes = result.outcomes.filter((outcome) => !result.unrelated.has(outcome));
  } else if ([...lock.snapshot.ledger.targets.values()].some((target) => run.isDue(nextWrite(target)))) {
    outcomes = await publishTargets(ports, lock, { overwriting });
  }
  run.notePublished(outcomes);
}

async function rewindClock(run: Run): Promise<void> {
  if (run.lock.head.written <= run.now + CLOCK_TOLERANCE) return;
  await run.lock.update(async ({ head, ledger }) => {
    const { now } = run;
    const task = { kind: "publish", at: now } as const;
    return {
      head: { written: now, retry: undefined, watched: undefined, publish: head.publish && task },
      rotators: [...ledger.rotators.values()].map((each) => rewound(each, now)),
      targets: [...ledger.targets.values()].flatMap((each) => (nextWrite(each) ? { ...each, task } : [])),
      schedules: await Promise.all([...ledger.schedules.values()].map((each) => rewoundSchedule(each, now))),
      events: [run.event("clock.rewind", { from: new Date(head.written).toISOString() })],
    };
  });
}

/** This process stalled, so its writes may have landed after those of the run that took over. */
async function recoverLateWrites(run: Run, writes: ReadonlyMap<string, TargetWrite>): Promise<undefined> {
  const written = (): RotatorRecord[] => attachedRotators(run.lock.snapshot.ledger).filter(({ id }) => writes.has(id));

  // A rotator without steps that answered last has made the live credential.
  const answers = new Map<string, Transition>();
  for (const { id } of written()) {
    const answered = writes.get(id)?.answered;
    // A new id, since the old one may have been given up meanwhile.
    const rotation = answered && { ...answered, id: randomUUID() };
    if (rotation)
      answers.set(id, (record) =>
        plannedOf(record) ? journalled(record, rotation, undefined) : planned(record, rotation, []),
      );
  }
  await run.commit("rotate", answers, { outlastOutage: true });
  await rotateInWaves(run, [...answers.keys()], {});

  const transitions = new Map<string, Transition>();
  for (const { stored, rotator } of await run.resolve(written(), { managing: false })) {
    const late = writes.get(stored.id)?.credential;
    const place = rotator && late !== undefined ? await placeLateCredential(rotator, late) : undefined;
    const watch = (record: RotatorRecord): RotatorRecord => ({
      ...record,
      watchUntil: run.now + WATCH_TIME,
      tasks: record.tasks.filter(({ kind }) => kind !== "verify"),
    });
    transitions.set(stored.id, (newest) => watch(place?.(newest) ?? newest));
  }
  await run.commit("repair", transitions);
  await forgetPublished(run.ports, run.lock);
  return runTasks(run);
}

/** A late `apply` either made a credential that nobody knows, or put its own in the place of one that is stored. */
async function placeLateCredential(rotator: ResolvedRotator, late: Json): Promise<Transition | undefined> {
  const { steps, record } = rotator;
  if (!steps || record.credentials.some((known) => canonicalJson(plainValue(known)) === canonicalJson(late)))
    return undefined;
  // The run that took over may be applying the same plan.
  if (plannedOf(record)?.value === undefined && plannedOf(record) && steps.applyEndsPrevious(rotator.inputs))
    return undefined;
  rotator.conceal(late);
  const value = rotator.encode(late);

  // Where the stored one cannot be put back, the late one is all that works.
  if (!steps.repair && (await rotator.trySignIn(late)) === undefined) {
    for (const stored of [liveOf(record), previousOf(record)]) {
      if (!stored || (await rotator.trySignIn(plainValue(stored))) === undefined) continue;
      return (newest: RotatorRecord): RotatorRecord => displaced(newest, stored.serial, value);
    }
  }
  if (!steps.retire) return undefined;
  return (newest: RotatorRecord): RotatorRecord => orphaned(newest, value, rotator.address.accountsOf(late));
}
