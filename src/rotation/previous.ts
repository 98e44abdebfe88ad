// The publish targets that hold `previous`, which a rotation must not end under them.
import type { PublishOutcome, RotateOptions } from "../api/rotation.js";
import { mapLimited } from "../common/concurrency.js";
import { about } from "../common/disclosure.js";
import { isLockkeeperError, messageOf } from "../common/errors.js";
import type { JsonObject } from "../common/json.js";
import { append } from "../common/lists.js";
import { blocker, type Finding, isBlocker } from "../contract/finding.js";
import { reveal } from "../contract/marked.js";
import { holdsAsPrevious } from "../credentials/holding.js";
import { mayHaveOverwrittenPrevious, overlap, servesNothing, waivedBy } from "../credentials/life.js";
import type { Credential, Rollout, RotatorRecord, TargetRecord } from "../credentials/records.js";
import { overdueAt, rolloutAfter } from "../credentials/rollouts.js";
import { plannedOf, previousOf } from "../credentials/state.js";
import { snapshotOf } from "../environments/commit.js";
import { PAYLOAD } from "../environments/destinations.js";
import { unlessDeleted } from "../environments/importers.js";
import type { ResolvedRotator } from "../environments/resolved-rotator.js";
import { siteKey } from "../environments/session.js";
import type { Snapshot } from "../environments/snapshot.js";
import { type Delivery, evaluateDeliveries } from "../publish/delivery.js";
import { PreviousReads } from "../publish/previous-reads.js";
import { importersOfCredentials, type PlacedTarget, targetsOf } from "../publish/propagate.js";
import { decide, type PublishOptions, publishTargets, publishUnderLock } from "../publish/publisher.js";
import { HELD_FIX, type Obstacle, ROLLOUT_RETRY } from "./decision.js";
import { findingsOf, foreseenRollout } from "./dry-run-targets.js";
import { ROTATORS_AT_ONCE } from "./resolve.js";
import type { Run, RunPorts } from "./run.js";

/** A target that holds the `previous` of one rotator. */
interface Hold {
  readonly placed: PlacedTarget;
  readonly record: RotatorRecord;
  /** The rotation waits for the target's readers to restart. */
  readonly waits: boolean;
}

/** What trying a target showed. */
interface Trial {
  readonly snapshot: Snapshot;
  readonly delivery: Delivery;
  readonly isStuck: boolean;
}

/**
 * With two slots, `apply` ends `previous` before any target can be given its successor. So a target that publishes
 * `previous` must let go of it first:
 *
 * 1. Before the plan is journalled, the target is tried. The dry run stops here.
 * 2. Once it is journalled, `previous` is no longer served, and the target is written without it.
 * 3. Where the target restarts its readers, those that read `previous` are restarted. The plan then stays in the
 *    journal for a later run. No run waits: it would hold the lock, and no dry run could tell whether it would succeed.
 */
export class PreviousHolders {
  #targets: Promise<PlacedTarget[]> | undefined;
  readonly #trials = new Map<string, Promise<ReadonlyMap<string, Trial>>>();

  constructor(
    private readonly ports: RunPorts,
    private readonly snapshot: Snapshot,
  ) {}

  async obstacleTo(rotator: ResolvedRotator, options: RotateOptions): Promise<Obstacle | undefined> {
    if (!endsPrevious(rotator, options)) return undefined;
    this.#targets ??= this.#readTargets();
    for (const placed of await this.#targets) {
      if ((await this.#holds(placed, rotator.record)) && (await this.#trialOf(placed))?.isStuck)
        return heldBy(placed, "cannot be written");
    }
    return undefined;
  }

  /** For the dry run: the restarts for which `release` would refuse. */
  async rolloutFindings(rotator: ResolvedRotator, options: RotateOptions): Promise<Finding[]> {
    if (!endsPrevious(rotator, options) || !waitsForReaders(rotator, options)) return [];
    const { ports } = this;
    const { record } = rotator;
    const findings: Finding[] = [];
    this.#targets ??= this.#readTargets();
    for (const placed of await this.#targets) {
      const isHolder = (await this.#holds(placed, record)) || readersHold(placed.target, record);
      const { snapshot, delivery } = (isHolder && (await this.#trialOf(placed))) || {};
      if (!snapshot || !delivery || !(delivery.readers || placed.target.rollout)) continue;
      const site = siteKey({ environment: rotator.environment, path: record.path });
      const released = await new PreviousReads(ports, snapshot, "resume").released(placed.target.name, site);
      const payload = Object.entries(reveal<JsonObject | null>(released.inputs) ?? {}).filter(([name]) =>
        PAYLOAD.includes(name),
      );
      const inputs = { ...delivery.inputs, ...Object.fromEntries(payload) };
      const reported = await foreseenRollout(ports, placed.environment, { ...delivery, inputs });
      const rollout = rolloutAfter(placed.target, delivery, { reported }, ports.clock.now());
      if (!rollout) continue;
      const { message, fix } = heldByReaders(placed, rollout.message);
      findings.push(blocker(message, `the run restarts them and stops there; ${fix}`));
    }
    return findings;
  }

  /** For rotators whose plans are in the journal. By id, those that must not be applied. */
  async release(
    run: Run,
    rotators: readonly ResolvedRotator[],
    options: RotateOptions,
  ): Promise<Map<string, Obstacle>> {
    const ending = rotators.filter((rotator) => endsPrevious(rotator, options));
    const obstacles = new Map<string, Obstacle>();
    if (ending.length === 0) return obstacles;
    // Read again, since a target may have been given it until the journal was committed.
    const holders = new Map<string, Hold[]>();
    for (const placed of await this.#readTargets(run.lock.snapshot)) {
      for (const rotator of ending) {
        const [{ record }, waits] = [rotator, waitsForReaders(rotator, options)];
        if ((await this.#holds(placed, record)) || (waits && readersHold(placed.target, record)))
          append(holders, placed.environment, { placed, record, waits });
      }
    }
    await mapLimited([...holders], ROTATORS_AT_ONCE, async ([environment, held]) => {
      const found = await releaseIn(run, environment, held);
      // A rotation that any target makes wait stays in the journal.
      for (const [id, obstacle] of found)
        if (obstacles.get(id)?.rolloutOverdueAt === undefined) obstacles.set(id, obstacle);
    });
    return obstacles;
  }

  async #holds(placed: PlacedTarget, record: RotatorRecord): Promise<boolean> {
    if (placed.target.holds) return holdsAsPrevious(placed.target, record, previousOf(record) as Credential);
    // Where the record does not say what it holds, what it reads must do.
    return (await this.#trialOf(placed))?.delivery.givesPrevious?.[record.id] !== undefined;
  }

  async #trialOf({ environment, target }: PlacedTarget): Promise<Trial | undefined> {
    if (!this.#trials.has(environment)) this.#trials.set(environment, this.#tryTargets(environment));
    return (await this.#trials.get(environment))?.get(target.name);
  }

  async #readTargets(snapshot: Snapshot = this.snapshot): Promise<PlacedTarget[]> {
    const { ports } = this;
    const importers = (await importersOfCredentials(ports, snapshot)).filter(({ data }) => data.publishes);
    const own = [...snapshot.ledger.targets.values()].map((target) => ({ environment: snapshot.head.name, target }));
    const others = await targetsOf(
      ports,
      importers.map(({ data }) => data.name),
    );
    return [...own, ...others].filter(({ target }) => mayHoldPrevious(target));
  }

  async #tryTargets(environment: string): Promise<ReadonlyMap<string, Trial>> {
    const { ports } = this;
    const snapshot = await snapshotOf(ports, environment).catch(unlessDeleted);
    if (!snapshot) return new Map();
    const targets = new Map([...snapshot.ledger.targets].filter(([, target]) => mayHoldPrevious(target)));
    const holders = { ...snapshot, ledger: { ...snapshot.ledger, targets } };
    const { deliveries } = await evaluateDeliveries(ports, holders, "resume");
    const trials = await mapLimited(deliveries, ROTATORS_AT_ONCE, async (delivery) => {
      const { status } = await decide(ports, environment, delivery, new Set());
      const isStuck = status === "failed" || (await findingsOf(ports, environment, delivery)).some(isBlocker);
      return [delivery.record.name, { snapshot: holders, delivery, isStuck }] as const;
    });
    return new Map(trials);
  }
}

/** Writes one environment's targets, and returns what still stands in the way of each rotator, by its id. */
async function releaseIn(run: Run, environment: string, held: readonly Hold[]): Promise<[string, Obstacle][]> {
  const interim = new Set(held.map(({ placed }) => placed.target.name));
  for (const { placed, waits } of held) if (waits) interim.delete(placed.target.name);
  const outcomes = await publishIn(run, environment, { interim });
  run.notePublished(outcomes.filter(({ status }) => status === "published"));
  const isRolling = outcomes.some(({ rollout }) => rollout !== undefined);
  const after = isRolling ? await targetsOf(run.ports, [environment]) : [];
  return held.flatMap(({ placed, record, waits }): [string, Obstacle][] => {
    const outcome = outcomes.find(({ name }) => name === placed.target.name || name === "*");
    if (outcome?.error !== undefined)
      return [
        [record.id, heldBy(placed, `was not written (${about([environment], outcome.error, "see its status")})`)],
      ];
    // Any of them, since an edit may have renamed the entry.
    const rolling = waits ? after.find(({ target }) => readersHold(target, record)) : undefined;
    if (!rolling) return [];
    const rollout = rolling.target.rollout as Rollout;
    const times = { until: run.now + ROLLOUT_RETRY, rolloutOverdueAt: overdueAt(rollout) };
    return [[record.id, { ...heldByReaders(rolling, rollout.message), ...times }]];
  });
}

function mayHoldPrevious({ holds, holdsPrevious, rollout }: TargetRecord): boolean {
  const holders = [{ holds, holdsPrevious }, ...(rollout ? [rollout] : [])];
  return (
    rollout?.first === true || holders.some((each) => each.holds === undefined || each.holdsPrevious !== undefined)
  );
}

/** Whether readers that have yet to restart may have `previous`, other than from when it was `current`. */
function readersHold({ rollout }: TargetRecord, record: RotatorRecord): boolean {
  if (!rollout) return false;
  return rollout.holds === undefined || holdsAsPrevious(rollout, record, previousOf(record) as Credential);
}

/** A secret with no target goes on working for whoever holds it, so one restart after the rotation will do. */
function waitsForReaders({ record, steps }: ResolvedRotator, options: RotateOptions): boolean {
  const waived = [...waivedBy(options), ...(plannedOf(record)?.rotation?.waived ?? [])];
  return steps?.hasTarget !== false && !waived.includes("grace");
}

/** Whether `apply` would overwrite `previous`, and no command has said that its holders do not count. */
function endsPrevious({ record, steps, inputs, nextAccounts }: ResolvedRotator, options: RotateOptions): boolean {
  const previous = previousOf(record);
  const begun = plannedOf(record)?.rotation;
  const waived = [...waivedBy(options), ...(begun?.waived ?? [])];
  if (!previous || options.resolve === "keep" || waived.includes("held")) return false;
  // With no credential to publish, no target can let go of an old one.
  if (servesNothing(record) && waived.includes("unknown")) return false;
  if (begun) return mayHaveOverwrittenPrevious(record);
  return steps?.applyEndsPrevious(inputs) === true && overlap(previous.accounts, nextAccounts);
}

function nameOf({ environment, target }: PlacedTarget): string {
  return about([environment], `the target "${target.name}" of ${environment}`, "an importer's target");
}

function heldByReaders(placed: PlacedTarget, pending: string): Obstacle {
  const detail = about([placed.environment], ` (${pending})`, "");
  const message = `the readers of ${nameOf(placed)} hold the previous credential, and must restart before it ends${detail}`;
  return {
    status: "refused",
    message,
    fix: "once they have restarted, the worker or this command finishes the rotation; or pass --force",
  };
}

function heldBy(placed: PlacedTarget, trouble: string): Obstacle {
  const message = `${nameOf(placed)} ${trouble}, and this would end the previous credential, which it holds`;
  return { status: "refused", message, fix: HELD_FIX };
}

async function publishIn(run: Run, environment: string, options: PublishOptions): Promise<PublishOutcome[]> {
  if (environment === run.environment) return publishTargets(run.ports, run.lock, options);
  try {
    return await publishUnderLock(run.ports, environment, options);
  } catch (error) {
    if (isLockkeeperError(error, "not-found")) return [];
    return [{ environment, name: "*", status: "failed", error: messageOf(error) }];
  }
}
