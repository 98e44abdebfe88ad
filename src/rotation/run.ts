import { randomBytes } from "node:crypto";
import type { PublishOutcome, RetirementOutcome, RotationReport, RotatorOutcome } from "../api/rotation.js";
import type { Json } from "../common/json.js";
import { earliest, timestamp } from "../common/time.js";
import { holdersFound, type Transition, usesOf } from "../credentials/life.js";
import { attachedRotators, type Rotation, type RotatorRecord, type Task } from "../credentials/records.js";
import { previousOf } from "../credentials/state.js";
import type { AuditEvent } from "../environments/audit-trail.js";
import { type Change, rotatorsChange } from "../environments/commit.js";
import { referrersPrefix } from "../environments/layout.js";
import { type Lock, nextFence } from "../environments/lock.js";
import { hasReferrers } from "../environments/referrers.js";
import type { Permit } from "../environments/resolved-rotator.js";
import type { Snapshot } from "../environments/snapshot.js";
import type { PropagatePorts } from "../publish/propagate.js";
import type { Write } from "../store/port.js";
import { sortable } from "../store/records.js";
import { type Resolution, type ResolveOptions, resolveRotators } from "./resolve.js";

export type RunPorts = PropagatePorts;

/** What a write to a target brought back, which must not be lost even if the lock is. */
export interface TargetWrite {
  /** What `apply` returned. */
  readonly credential?: Json;
  /** The journal of a rotator without steps, with its result. */
  readonly answered?: Rotation;
}

export interface CommitOptions {
  /** A write to the target follows, so each rotator gets a new fence. */
  readonly fenced?: boolean;
  /** It records what a target has done, so it waits out a short outage of the store. */
  readonly outlastOutage?: boolean;
  readonly events?: readonly AuditEvent[];
  readonly writes?: readonly Write[];
}

/** One turn of work on a locked environment, and what it has done so far. */
export class Run {
  readonly started: number;
  readonly id: string;
  readonly environment: string;
  /** By rotator id. */
  readonly outcomes = new Map<string, RotatorOutcome>();
  readonly retirements = new Map<string, RetirementOutcome>();
  readonly targetWrites = new Map<string, TargetWrite>();
  /** Rotators whose new credential goes even to a target that a restore left unknown. */
  readonly forced = new Set<string>();
  /** By environment and name. */
  readonly published = new Map<string, PublishOutcome>();
  schedules: string[] | undefined;
  /** Whether a task that failed is tried again before its back-off has passed. */
  eager = true;
  readonly #revisionBefore: number;
  #revision: number | undefined;
  #journal: { transitions: Map<string, Transition>; committed: Promise<void> } | undefined;

  constructor(
    readonly ports: RunPorts,
    readonly lock: Lock,
  ) {
    this.started = ports.clock.now();
    this.id = `${sortable(this.started)}-${randomBytes(3).toString("hex")}`;
    this.environment = lock.head.name;
    this.#revisionBefore = lock.head.revision;
  }

  get now(): number {
    return this.ports.clock.now();
  }

  record(id: string): RotatorRecord | undefined {
    return this.lock.snapshot.ledger.rotators.get(id);
  }

  isDue(task: Task | undefined): boolean {
    if (!task || task.at > this.now) return false;
    return !task.retry || task.retry.at <= this.now || (this.eager && task.retry.attempts > 0);
  }

  resolve(records: readonly RotatorRecord[], options?: ResolveOptions): Promise<Resolution[]> {
    return resolveRotators(this.ports, this.lock.snapshot, records, options);
  }

  /** For a step that follows a fenced commit. */
  permit(id: string): Permit {
    this.targetWrites.set(id, this.targetWrites.get(id) ?? {});
    return { fence: this.record(id)?.fence ?? 0, assertHeld: (): Promise<void> => this.lock.assertHeld() };
  }

  notePublished(outcomes: readonly PublishOutcome[]): void {
    for (const outcome of outcomes) {
      const key = `${outcome.environment} ${outcome.name}`;
      if (outcome.status !== "unchanged" || this.published.get(key)?.status !== "published")
        this.published.set(key, outcome);
    }
  }

  event(action: string, details: Record<string, Json>): AuditEvent {
    return { actor: this.ports.caller.name, action, environment: this.environment, details };
  }

  /** Applies transitions, by rotator id, to the newest records in one commit. */
  commit(cause: string, transitions: ReadonlyMap<string, Transition>, options: CommitOptions = {}): Promise<void> {
    if (transitions.size === 0) return Promise.resolve();
    return this.lock.update((snapshot) => this.changeOf(snapshot, cause, transitions, options), options);
  }

  /** Commits to the journal. Rotators that get here together share one flush. */
  journal(id: string, transition: Transition): Promise<void> {
    if (!this.#journal) {
      const transitions = new Map<string, Transition>();
      const plan = (snapshot: Snapshot): Promise<Change | undefined> => {
        if (this.#journal?.transitions === transitions) this.#journal = undefined;
        return this.changeOf(snapshot, "rotate", transitions, {});
      };
      const committed = this.lock.update(plan, { outlastOutage: true }).finally(() => {
        if (this.#journal?.transitions === transitions) this.#journal = undefined;
      });
      this.#journal = { transitions, committed };
    }
    this.#journal.transitions.set(id, transition);
    return this.#journal.committed;
  }

  async changeOf(
    snapshot: Snapshot,
    cause: string,
    transitions: ReadonlyMap<string, Transition>,
    { fenced, events = [], writes = [] }: CommitOptions,
  ): Promise<Change | undefined> {
    let rotators = [...transitions].flatMap(([id, transition]) => {
      const before = snapshot.ledger.rotators.get(id);
      const after = before?.attached ? transition(before) : before;
      return after && (after !== before || (fenced && after.attached)) ? after : [];
    });
    if (rotators.length + events.length + writes.length === 0) return undefined;
    const fence = nextFence([snapshot.head.fence, ...rotators.map((each) => each.fence)], this.now);
    if (fenced) rotators = rotators.map((each) => ({ ...each, fence }));
    const change = await this.#withoutPublishing(snapshot, await rotatorsChange(this.ports, snapshot, rotators, cause));
    this.#revision = change.revision?.revision.number ?? this.#revision;
    return {
      ...change,
      head: { ...change.head, ...watchingUse(snapshot, rotators), ...(fenced && { fence }) },
      events: [...(change.events ?? []), ...events],
      writes: [...(change.writes ?? []), ...writes],
    };
  }

  /** Where there is no target and no importer, nobody holds an old credential, and the `publish` task is saved. */
  async #withoutPublishing({ head, ledger }: Snapshot, change: Change): Promise<Change> {
    const { rotators = [] } = change;
    const opensAsBefore = (each: RotatorRecord): boolean =>
      !each.heldBack &&
      !each.formerly &&
      !each.otherState &&
      (!!previousOf(each) || !previousOf(ledger.rotators.get(each.id) as RotatorRecord));
    const standsAlone =
      change.revision && !head.publish && !head.publishes && !head.broken && rotators.every(opensAsBefore);
    if (!standsAlone || (await hasReferrers(this.ports, head.name))) return change;
    return {
      ...change,
      rotators: rotators.map((each) => holdersFound(each, () => ({ heldBy: [] }), 0, this.now)),
      head: { ...change.head, publish: undefined },
      writes: [{ key: referrersPrefix(head.name), expect: null }],
    };
  }

  report(): RotationReport {
    const [rotators, published, retirements] = [
      [...this.outcomes.values()],
      [...this.published.values()],
      [...this.retirements.values()],
    ];
    return {
      id: this.id,
      environment: this.environment,
      actor: this.ports.caller.name,
      schedules: this.schedules,
      started: timestamp(this.started),
      finished: timestamp(this.now),
      ok: isOk({ rotators, published, retirements }),
      revisionBefore: this.#revisionBefore,
      revision: this.#revision,
      rotators,
      published,
      retirements,
    };
  }
}

/** A client that a run has found is the watch's to follow, also where no schedule or task would ask again. */
function watchingUse({ head: { watched }, ledger }: Snapshot, rotators: readonly RotatorRecord[]): Change["head"] {
  const next = earliest(rotators.flatMap(usesOf).map(({ inUse }) => inUse?.askAt));
  if (next === undefined || !watched || watched.next <= next) return undefined;
  // A refused credential waits the whole interval, so as to set off no lock-out.
  return attachedRotators(ledger).some(({ finding }) => finding?.dead) ? undefined : { watched: { ...watched, next } };
}

export function isOk({
  rotators,
  published,
  retirements,
}: Pick<RotationReport, "rotators" | "published" | "retirements">): boolean {
  return (
    rotators.every(({ status }) => status === "succeeded" || status === "skipped") &&
    published.every(({ status }) => status !== "failed") &&
    retirements.every(({ status }) => status === "retired")
  );
}

export const CHANGED_MEANWHILE = "an edit removed this rotator, or changed its target or state, meanwhile";

/** Puts `next` in the place of `seen`, unless an edit has changed what it was worked out from. A move is no such edit. */
export function ifUnchanged(seen: RotatorRecord, next: RotatorRecord): Transition {
  const essence = ({ accounts, serial, credentials, grace }: RotatorRecord): string =>
    JSON.stringify([accounts, serial, grace, credentials.map((each) => [each.serial, each.phase])]);
  return (newest: RotatorRecord): RotatorRecord =>
    newest === seen || essence(newest) === essence(seen)
      ? { ...next, path: newest.path, approval: newest.approval }
      : newest;
}
