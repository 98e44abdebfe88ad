// The one way that an environment changes. Its head, its ledger, a revision, its tasks, its places in the indexes and
// the audit record go in one transaction, on the condition that the head and the keyring are as they were read.
import { isLockkeeperError, LockkeeperError } from "../common/errors.js";
import { append } from "../common/lists.js";
import { type Evidence, evidenceOf } from "../credentials/evidence.js";
import { isInDoubt, isOld, mayHaveOverwrittenPrevious, withTasks } from "../credentials/life.js";
import type { RotatorRecord, ScheduleRecord, TargetRecord } from "../credentials/records.js";
import { liveOf, plannedOf, sameState, stateOf } from "../credentials/state.js";
import { applyStates, type StateChange } from "../language/index.js";
import { conflict, type Write } from "../store/port.js";
import { put, retryOnConflict } from "../store/records.js";
import type { AuditEvent } from "./audit-trail.js";
import { serverWriters } from "./authority.js";
import { type Head, readHead } from "./head.js";
import { type Alerts, indexWrites, placesOf } from "./indexes.js";
import { headKey } from "./layout.js";
import { cipherOf, type Revision, readRevision, revisionWrites, stateRevision } from "./revisions.js";
import { appendSegment, type LedgerPatch, patched, readSnapshot, type Snapshot } from "./snapshot.js";
import type { Ports } from "./workspace.js";

const REMOVALS: ReadonlyMap<string | undefined, "retired" | "by-hand"> = new Map([
  ["retire", "retired"],
  ["retire.by-hand", "by-hand"],
]);

export type CommitPorts = Ports<"store" | "keyring" | "audit" | "clock" | "revisions" | "caller">;

/** What one transaction does to an environment. */
export interface Change {
  readonly head?: Partial<Head>;
  readonly rotators?: readonly RotatorRecord[];
  readonly targets?: readonly TargetRecord[];
  readonly schedules?: readonly ScheduleRecord[];
  readonly formerApprovals?: LedgerPatch["formerApprovals"];
  /** Keys of the ledger's records. */
  readonly removed?: Partial<Record<keyof LedgerPatch, readonly string[]>>;
  readonly revision?: { readonly revision: Revision; readonly cause: string };
  /** Encrypt the whole ledger anew. */
  readonly reseal?: boolean;
  readonly alerts?: Alerts;
  readonly writes?: readonly Write[];
  readonly events?: readonly AuditEvent[];
  /** False if it is harmless to lose. */
  readonly durable?: boolean;
}

/** Makes a change of the newest snapshot, or none. It runs again if the environment changes meanwhile. */
export type Planner = (snapshot: Snapshot) => Change | undefined | Promise<Change | undefined>;

export interface Transaction {
  readonly change: Change;
  readonly writes: readonly Write[];
  readonly after: Omit<Snapshot, "version">;
}

export async function transactionOf(
  ports: Pick<CommitPorts, "keyring" | "clock" | "caller">,
  before: Snapshot,
  change: Change,
): Promise<Transaction> {
  const now = ports.clock.now();
  const { rotators = [], targets = [], schedules = [], removed = {}, revision } = change;
  const { generation } = await ports.keyring.keys();
  const keyringUnchanged = ports.keyring.unchanged();
  // Its secrets were encrypted under a key that has been replaced since.
  if (revision && revision.revision.keyGeneration < generation) throw conflict();
  const gone = (keys: readonly string[] = []): [string, null][] => keys.map((key) => [key, null]);
  const patch: LedgerPatch = {
    rotators: [...rotators.map((each) => [each.id, withTasks(each, now)] as const), ...gone(removed.rotators)],
    targets: [...targets.map((each) => [each.name, each] as const), ...gone(removed.targets)],
    schedules: [...schedules.map((each) => [each.id, each] as const), ...gone(removed.schedules)],
    formerApprovals: change.formerApprovals,
  };
  const ledger = patched(before.ledger, [patch]);
  const { segments, patches, writes } = await appendSegment(ports, before, patch, change.reseal === true);
  const changed: Head = {
    ...before.head,
    written: Math.max(before.head.written, now),
    ...(revision && { revision: revision.revision.number, modified: now }),
    ...change.head,
    segments,
  };
  const head = { ...changed, places: placesOf(changed, ledger, now, change.alerts) };
  return {
    change: { ...change, events: withEvidence(before, change) },
    after: { head, ledger, patches },
    writes: [
      put(headKey(head.name), head, before.version),
      ...indexWrites(head.name, before.head.places, head.places),
      ...writes,
      ...(revision ? [keyringUnchanged, ...revisionWrites(ports, head.id, revision.revision, revision.cause)] : []),
      ...(change.writes ?? []),
    ],
  };
}

/** The change's events, with what it does to credentials. A report has no other proof that one was verified, or ended. */
function withEvidence({ ledger }: Snapshot, { rotators = [], events = [] }: Change): readonly AuditEvent[] {
  if (events.length === 0) return events;
  const removals = new Map(
    events.flatMap((event) => (REMOVALS.has(event.action) ? [[event.details?.path, event]] : [])),
  );
  const evidence = new Map<AuditEvent | undefined, Evidence[]>();
  for (const rotator of rotators) {
    const removal = rotator.attached ? removals.get(rotator.path) : undefined;
    const found = evidenceOf(ledger.rotators.get(rotator.id), rotator, REMOVALS.get(removal?.action));
    if (found) append(evidence, removal ?? events[0], found);
  }
  return events.map((event) => {
    const credentials = evidence.get(event);
    return credentials ? { ...event, details: { ...event.details, credentials } } : event;
  });
}

/** Throws the code `conflict` if the environment, or the keyring, has changed. */
export async function commit(ports: CommitPorts, { change, writes, after }: Transaction): Promise<Snapshot> {
  const { events = [], durable, revision } = change;
  try {
    const version = await (events.length > 0
      ? ports.audit.commit(events, writes)
      : ports.store.commit(writes, { durable }));
    if (revision) ports.revisions.add(after.head.id, revision.revision);
    return { ...after, version };
  } catch (error) {
    if (isLockkeeperError(error, "conflict")) await ports.keyring.newestKeys();
    throw error;
  }
}

export async function commitChange(ports: CommitPorts, before: Snapshot, change: Change): Promise<Snapshot> {
  return commit(ports, await transactionOf(ports, before, change));
}

export async function snapshotOf(ports: Ports<"store" | "keyring">, name: string): Promise<Snapshot> {
  const stored = await readHead(ports, name);
  if (!stored) throw new LockkeeperError("not-found", `${name} was deleted`);
  return readSnapshot(ports, stored);
}

/** Changes an environment without its lock. */
export function updateEnvironment(ports: CommitPorts, name: string, plan: Planner): Promise<Snapshot> {
  return retryOnConflict(async () => {
    const before = await snapshotOf(ports, name);
    const change = await plan(before);
    return change ? commitChange(ports, before, change) : before;
  });
}

/** For the head, when what the environment serves changes: it and its importers are then checked and published. */
export function servingChanged({ changes }: Head, now: number): Pick<Head, "changes" | "publish"> {
  return { changes: changes + 1, publish: { kind: "publish", at: now } };
}

/** The change that saves these rotators, with a revision on top of the newest if the state of any is new. */
export async function rotatorsChange(
  ports: CommitPorts,
  { head, ledger }: Snapshot,
  rotators: readonly RotatorRecord[],
  cause: string,
): Promise<Change> {
  const former = ({ id }: RotatorRecord): RotatorRecord => ledger.rotators.get(id) as RotatorRecord;
  const restated = rotators.filter((each) => each.managed && !sameState(stateOf(former(each)), stateOf(each)));
  const servesOtherwise = (each: RotatorRecord): boolean =>
    each.heldBack !== former(each).heldBack ||
    each.userGone !== former(each).userGone ||
    (isInDoubt(former(each)) && !isInDoubt(each)) ||
    (mayHaveOverwrittenPrevious(former(each)) && !mayHaveOverwrittenPrevious(each)) ||
    each.credentials.some((credential) => isOld(credential) && credential.heldBy === undefined);
  // The run itself writes the targets that hold `previous`. One that is about to be given it must look again.
  const withdraws = rotators.some((each) => mayHaveOverwrittenPrevious(each) && !plannedOf(former(each)));
  const changed =
    restated.length > 0 || rotators.some(servesOtherwise)
      ? servingChanged(head, ports.clock.now())
      : withdraws
        ? { changes: head.changes + 1 }
        : {};
  if (restated.length === 0) return { rotators, head: changed };

  const newest = await readRevision(ports, head);
  const keys = await ports.keyring.keys(newest.keyGeneration);
  const states = restated.map((each): StateChange => ({ site: each.path, state: stateOf(each) ?? undefined }));
  const definition = applyStates(newest.definition, states, cipherOf(keys, head.name));
  const revision = await stateRevision(newest, definition, keys.generation);
  const unrotated = restated.filter(
    (each) => cause === "rotate" && liveOf(each)?.serial === liveOf(former(each))?.serial,
  );
  const details = {
    revision: revision.number,
    paths: restated.map(({ path }) => path),
    ...(unrotated.length > 0 && { unrotated: unrotated.map(({ path }) => path) }),
  };
  return {
    rotators,
    head: cause === "adopt" ? { ...changed, serverWriters: await serverWriters(ports, head) } : changed,
    revision: { revision, cause },
    events: [{ actor: ports.caller.name, action: cause, environment: head.name, details }],
  };
}
