// The `publish` task: what follows when an environment serves something else than before.
//
// 1. It and every importer are reviewed, so that their problems, addresses and timing are up to date.
// 2. Their targets are written.
// 3. The targets' records say who still holds each of its old credentials. The grace starts for those that nobody does.

import type { PublishOutcome } from "../api/rotation.js";
import { nextRetry } from "../common/back-off.js";
import { mapLimited } from "../common/concurrency.js";
import { about } from "../common/disclosure.js";
import { isLockkeeperError, messageOf } from "../common/errors.js";
import { append, chunks } from "../common/lists.js";
import { earliest } from "../common/time.js";
import { idsOf, mayHold } from "../credentials/holding.js";
import { holdersFound, isOld, taskOf, withRetry } from "../credentials/life.js";
import { attachedRotators, type RotatorRecord, type TargetRecord } from "../credentials/records.js";
import { overdueAt } from "../credentials/rollouts.js";
import { liveOf } from "../credentials/state.js";
import { type Planner, rotatorsChange, snapshotOf, updateEnvironment } from "../environments/commit.js";
import { Destinations } from "../environments/destinations.js";
import { readHead, readHeads, type StoredHead } from "../environments/head.js";
import { IMPORTERS_AT_ONCE, unlessDeleted, viewing } from "../environments/importers.js";
import type { Lock } from "../environments/lock.js";
import { isPaused } from "../environments/pause.js";
import { importersOf } from "../environments/referrers.js";
import { type Review, type ReviewPorts, review, tryMove } from "../environments/review.js";
import { stillServed, type Versions, versionOf } from "../environments/session.js";
import { readSnapshot, type Snapshot } from "../environments/snapshot.js";
import { noteImports, watchesImports } from "../notifications/imports.js";
import { type PublishPorts, publishTargets, publishUnderLock } from "./publisher.js";

const PUBLISHERS_AT_ONCE = 8;

export type PropagatePorts = PublishPorts & ReviewPorts;

export interface PropagateOptions {
  /** The environment's own, if the caller has it. */
  readonly lock?: Lock;
  /** Importers that were found unaffected before the change was committed. */
  readonly unaffected?: ReadonlyMap<string, Versions>;
  /** See `publishTargets`. */
  readonly overwriting?: ReadonlySet<string>;
}

export interface Propagated {
  readonly outcomes: PublishOutcome[];
  /** The failures among them of importers' targets that were given none of this environment's credentials. */
  readonly unrelated: ReadonlySet<PublishOutcome>;
}

/** A target of any environment. */
export interface PlacedTarget {
  readonly environment: string;
  readonly target: TargetRecord;
}

export async function propagate(
  ports: PropagatePorts,
  name: string,
  options: PropagateOptions = {},
): Promise<Propagated> {
  const { lock, unaffected, overwriting } = options;
  const update = updater(ports, name, lock);
  const start = await reviewAndRecord(ports, name, lock);
  const importers = await importersOfCredentials(ports, start);
  const failures: string[] = [];
  const failing =
    (importer: string) =>
    (error: unknown): undefined => {
      if (isLockkeeperError(error, "not-found")) return undefined;
      // One importer's trouble must not keep the others from their values.
      failures.push(
        about([importer], `${importer}: ${messageOf(error)}`, "an importer could not be brought up to date"),
      );
      return undefined;
    };

  for (const part of chunks(importers, IMPORTERS_AT_ONCE)) {
    const view = viewing(ports);
    const served = await servedVersions(view, part, unaffected);
    const look = async (stored: StoredHead): Promise<string[]> => {
      const { name: importer } = stored.data;
      const known = unaffected?.get(importer);
      if (known && [...known].every(([read, version]) => served.get(read) === version)) return [];
      const { change, rotators } = await review(view, await readSnapshot(view, stored));
      return change || rotators.some(({ record }) => record.moved) ? [importer] : [];
    };
    const changed = await Promise.all(part.map((stored) => look(stored).catch(failing(stored.data.name))));
    await mapLimited(
      changed.flatMap((names) => names ?? []),
      PUBLISHERS_AT_ONCE,
      (importer) => reviewAndRecord(ports, importer).catch(failing(importer)),
    );
  }
  for (const head of [start.head, ...importers.map(({ data }) => data)].filter(watchesImports))
    await noteImports(ports, head.name).catch(failing(head.name));
  const publishers = [start.head, ...importers.map(({ data }) => data)].filter(({ publishes }) => publishes);
  // `resume` publishes everything.
  if (await (publishers.length > 0 && isPaused(ports))) return { outcomes: [], unrelated: new Set() };

  const published = await mapLimited(publishers, PUBLISHERS_AT_ONCE, (head) =>
    lock && head.name === name
      ? publishTargets(ports, lock, { overwriting })
      : publishUnderLock(ports, head.name, { overwriting }).catch(failing(head.name)),
  );
  const targets = await targetsOf(
    ports,
    publishers.map((head) => head.name),
  );
  await update((snapshot) => {
    const { head } = snapshot;
    const now = ports.clock.now();
    const before = attachedRotators(snapshot.ledger);
    const after = withHolders(before, targets, now);
    // A later change has a task of its own, and this look frees nothing. What it found held must still not end.
    if (head.changes !== start.head.changes) {
      const held = before.flatMap((each, index) => newlyHeld(each, after[index] as RotatorRecord) ?? []);
      const publish = head.publish ?? { kind: "publish", at: now };
      return held.length > 0 ? { rotators: held, head: { publish }, durable: false } : undefined;
    }
    const rotators = after.filter((each, index) => each !== before[index]);
    const unfinished = failures.length > 0 || after.some(isHeld);
    if (!unfinished && !head.publish && rotators.length === 0) return undefined;
    const retry = nextRetry(head.publish?.retry, now, failures[0]);
    // If this is lost, the grace starts again, which errs on the safe side.
    return {
      rotators,
      head: { publish: unfinished ? { kind: "publish", at: now, retry } : undefined },
      durable: false,
    };
  });

  const outcomes = published.flatMap((each) => each ?? []);
  const ids = new Set(attachedRotators(start.ledger).flatMap(idsOf));
  const readers = targets.filter(({ target: { holds } }) => !holds || Object.keys(holds).some((id) => ids.has(id)));
  const related = new Set(readers.map(({ environment, target }) => `${environment} ${target.name}`));
  const unrelated = outcomes.filter(
    (each) => each.status === "failed" && each.environment !== name && !related.has(`${each.environment} ${each.name}`),
  );
  const missed = failures.map((error): PublishOutcome => ({ environment: name, name: "*", status: "failed", error }));
  return { outcomes: [...outcomes, ...missed], unrelated: new Set(unrelated) };
}

/** After an edit, which is saved whatever happens here: what cannot be done now is left to a worker. */
export async function propagateEdit(
  ports: PropagatePorts,
  name: string,
  unaffected?: PropagateOptions["unaffected"],
): Promise<PublishOutcome[]> {
  try {
    const head = (await readHead(ports, name))?.data;
    if (!head?.publish && !head?.publishes) return [];
    return await withoutOldFailures(ports, name, (await propagate(ports, name, { unaffected })).outcomes);
  } catch (error) {
    return [{ environment: name, name: "*", status: "failed", error: messageOf(error) }];
  }
}

/** An edit is not to blame for another environment's target that does not import it, or was failing and reads none of it. */
async function withoutOldFailures(
  ports: PropagatePorts,
  name: string,
  outcomes: PublishOutcome[],
): Promise<PublishOutcome[]> {
  const isSuspect = ({ status, environment }: PublishOutcome): boolean => status === "failed" && environment !== name;
  if (!outcomes.some(isSuspect)) return outcomes;
  const importers = new Set((await importersOf(ports, [name])).map(({ data }) => data.name));
  const view = viewing(ports);
  const isCaused = async ({ environment, name: target }: PublishOutcome): Promise<boolean> => {
    const snapshot = importers.has(environment) && (await snapshotOf(view, environment).catch(unlessDeleted));
    if (!snapshot) return false;
    if ((snapshot.ledger.targets.get(target)?.task?.retry?.attempts ?? 0) <= 1) return true;
    const { resolved } = await (await Destinations.of(view, snapshot)).target(target);
    return resolved.environments.includes(name);
  };
  const kept = await mapLimited(outcomes, PUBLISHERS_AT_ONCE, async (each) => !isSuspect(each) || isCaused(each));
  return outcomes.filter((_outcome, index) => kept[index]);
}

/** The environments whose targets may hold one of this one's credentials, or that read anything else of it. */
export function importersOfCredentials(ports: PropagatePorts, { head, ledger }: Snapshot): Promise<StoredHead[]> {
  const formerHomes = attachedRotators(ledger).flatMap(({ formerly = [] }) =>
    formerly.map(({ environment }) => environment),
  );
  return importersOf(ports, [...new Set([head.name, ...formerHomes])]);
}

export async function targetsOf(ports: PropagatePorts, names: readonly string[]): Promise<PlacedTarget[]> {
  const targets: PlacedTarget[] = [];
  for (const part of chunks(names, IMPORTERS_AT_ONCE)) {
    const view = viewing(ports);
    for (const snapshot of await Promise.all(part.map((name) => snapshotOf(view, name).catch(unlessDeleted)))) {
      for (const target of snapshot?.ledger.targets.values() ?? [])
        targets.push({ environment: snapshot?.head.name as string, target });
    }
  }
  return targets;
}

/** The rotators, knowing which of these targets hold their old credentials. */
export function withHolders(
  rotators: readonly RotatorRecord[],
  targets: readonly PlacedTarget[],
  now: number,
): RotatorRecord[] {
  const byRotator = new Map<string | undefined, PlacedTarget[]>();
  for (const placed of targets) {
    const { holds, rollout = { holds: {} } } = placed.target;
    for (const id of holds && rollout.holds ? Object.keys({ ...holds, ...rollout.holds }) : [undefined])
      append(byRotator, id, placed);
  }
  return rotators.map((rotator) => {
    const readers = [...idsOf(rotator), undefined].flatMap((id) => byRotator.get(id) ?? []);
    const minimumGrace = readers.reduce((longest, { target }) => Math.max(longest, target.minimumGrace ?? 0), 0);
    return holdersFound(
      rotator,
      (credential) => {
        const isBehind = ({ target }: PlacedTarget): boolean => mayHold(target, rotator, credential);
        const holders = readers.filter(
          (each) => isBehind(each) || (each.target.rollout && mayHold(each.target.rollout, rotator, credential)),
        );
        const rollouts = holders.some(isBehind) ? [] : holders.flatMap(({ target }) => target.rollout ?? []);
        return {
          heldBy: holders.map(({ environment, target }) => `${environment} ${target.name}`),
          rolloutOverdueAt: earliest(rollouts.map(overdueAt)),
        };
      },
      minimumGrace,
      now,
    );
  });
}

/** Brings an environment's records in line with what it evaluates to, and signs in at each address that is new. */
export async function reviewAndRecord(ports: PropagatePorts, name: string, lock?: Lock): Promise<Snapshot> {
  const update = updater(ports, name, lock);
  for (;;) {
    let found: Review | undefined;
    const snapshot = await update(async (newest) => {
      found = await review(ports, newest);
      return found.change && { ...found.change, durable: false };
    });
    const { change, versions, rotators } = found as Review;
    // Whoever changed an import meanwhile may have recorded their verdict before this older one.
    if (change && !(await stillServed(ports, versions))) {
      await lock?.refresh();
      continue;
    }
    const moved = rotators.flatMap(({ record, resolved }) =>
      record.moved && !record.approval.refusal && resolved ? resolved : [],
    );
    if (moved.length === 0) return snapshot;
    const results = await mapLimited(moved, PUBLISHERS_AT_ONCE, (each) => tryMove(each, ports.clock.now()));
    return update(async (latest) => {
      const now = ports.clock.now();
      const confirmed = moved.flatMap(({ record, address }, index) => {
        const newest = latest.ledger.rotators.get(record.id);
        if (
          !newest?.moved ||
          liveOf(newest)?.serial !== liveOf(record)?.serial ||
          newest.accounts.join() !== address.accounts.join()
        )
          return [];
        const { refusal, transition } = results[index] as (typeof results)[number];
        const after = transition(newest);
        return refusal === undefined
          ? after
          : withRetry(after, "verify", nextRetry(taskOf(after, "verify")?.retry, now, refusal), now);
      });
      return confirmed.length > 0 ? rotatorsChange(ports, latest, confirmed, "fall-back") : undefined;
    });
  }
}

/** The present version of these importers and of all that they were found to read, with each head read once. */
async function servedVersions(
  ports: PropagatePorts,
  importers: readonly StoredHead[],
  unaffected: PropagateOptions["unaffected"],
): Promise<Versions> {
  const others = new Set(importers.flatMap(({ data }) => [...(unaffected?.get(data.name)?.keys() ?? [])]));
  for (const { data } of importers) others.delete(data.name);
  const heads = [...importers, ...(await readHeads(ports, [...others]))];
  return new Map(heads.map(({ data }) => [data.name, versionOf(data)]));
}

function updater(ports: PropagatePorts, name: string, lock: Lock | undefined): (plan: Planner) => Promise<Snapshot> {
  return (plan: Planner): Promise<Snapshot> =>
    lock ? lock.update(plan).then(() => lock.snapshot) : updateEnvironment(ports, name, plan);
}

/** `before`, with the holders that `after` has for credentials which had none. Nothing if there are no such. */
function newlyHeld(before: RotatorRecord, after: RotatorRecord): RotatorRecord | undefined {
  const credentials = before.credentials.map((each, index) => {
    const found = after.credentials[index];
    return each.heldBy?.length === 0 && found?.heldBy?.length ? found : each;
  });
  return credentials.some((each, index) => each !== before.credentials[index]) ? { ...before, credentials } : undefined;
}

function isHeld({ credentials }: RotatorRecord): boolean {
  return credentials.some((each) => isOld(each) && each.heldBy?.length !== 0);
}
