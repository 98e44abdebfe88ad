import type { Problem, RotatorStatus, Status, StatusOptions } from "../api/rotation.js";
import { mapLimited } from "../common/concurrency.js";
import { ifFound } from "../common/errors.js";
import { chunks } from "../common/lists.js";
import { earliest, optionalTimestamp, timestamp } from "../common/time.js";
import { awaitsRollout, isInDoubt, isOld, mayHaveOverwrittenPrevious, taskOf, usesOf } from "../credentials/life.js";
import { presentProblems, problemsOf } from "../credentials/problems.js";
import { attachedRotators, type RotatorRecord } from "../credentials/records.js";
import { CLOCK_TOLERANCE } from "../credentials/rewind.js";
import { coverage, nextRunOf } from "../credentials/schedules.js";
import { bornAt, liveOf, plannedOf, previousOf } from "../credentials/state.js";
import { requireRight } from "../environments/caller.js";
import { allHeads } from "../environments/catalog.js";
import { type Head, headOf, readHead, readHeads, type StoredHead } from "../environments/head.js";
import { isAlive } from "../environments/holder.js";
import { unlessDeleted, viewing } from "../environments/importers.js";
import { hasAnythingToWatch, readablePlaces } from "../environments/indexes.js";
import { checkHosting, hostingProblems } from "../environments/issuer-hosting.js";
import { type LeaseQuestion, leaseProblems } from "../environments/leases/problems.js";
import { isPaused, PAUSED_MESSAGE } from "../environments/pause.js";
import { lastChecked, staleFrom } from "../environments/recency.js";
import { referencesOf } from "../environments/referrers.js";
import { describeRestoredTokens, unconfirmedTokens } from "../environments/restored-tokens.js";
import { type ReviewPorts, review } from "../environments/review.js";
import { readRevision, servedRevision } from "../environments/revisions.js";
import { patched, readSnapshot, type Snapshot } from "../environments/snapshot.js";
import { outboxProblems } from "../notifications/health.js";
import { type Checked, check } from "./check.js";
import { isWorkerRunning, lastWorkerSeen } from "./heartbeat.js";
import { ManagerChecks } from "./outlook.js";
import { removedRotators } from "./removed.js";
import { ROTATORS_AT_ONCE } from "./resolve.js";
import type { RunPorts } from "./run.js";
import type { Verdict } from "./verify.js";

const ENVIRONMENTS_AT_ONCE = 200;
/** What is wrong with a credential for whoever imports it. */
const FOR_IMPORTERS: readonly Problem["kind"][] = ["dead", "held-back", "in-doubt", "expiring", "unverified"];

export async function status(
  ports: RunPorts,
  { environment, verify, problemsOnly }: StatusOptions = {},
): Promise<Status> {
  const [rotators, problems, checks]: [RotatorStatus[], Problem[], (number | undefined)[]] = [[], [], []];
  let removed: Status["removed"];
  let scheduled: boolean | undefined;
  let environments: string[] | undefined;
  const managers = new ManagerChecks();
  const look = async (stored: Snapshot): Promise<Checked> => {
    if (!verify) return { snapshot: stored, verdicts: new Map() };
    requireRight(ports.caller, "write", stored.head.name);
    return check(ports, stored, { managers });
  };
  const add = ({ snapshot, verdicts }: Checked): void => {
    if (!problemsOnly) for (const each of rotatorStatuses(snapshot, verdicts)) rotators.push(each);
    for (const problem of problemsNow(snapshot, ports.clock.now())) problems.push(problem);
    if (!problemsOnly && hasAnythingToWatch(snapshot.head, snapshot.ledger))
      checks.push(lastChecked(snapshot.head, snapshot.ledger));
    if (environment !== undefined) scheduled = snapshot.head.places.scheduled !== undefined;
  };

  if (environment !== undefined) {
    const root = await headOf(ports, environment, "read");
    const { snapshot, verdicts } = await look(await readSnapshot(ports, root));
    add({ snapshot: await evaluated(ports, snapshot), verdicts });
    removed = await removedRotators(ports, snapshot);
    const imported = await importedHeads(ports, snapshot.head);
    environments = [snapshot.head.name, ...imported.map(({ data }) => data.name)];
    const imports = imported.filter(({ data }) => data.segments.length > 0 || data.leases);
    const withCredentials = (await snapshotsOf(ports, imports)).filter(
      ({ head, ledger }) => head.leases || attachedRotators(ledger).some(liveOf),
    );
    const lookAtImport = async (stored: Snapshot): Promise<Checked> =>
      ports.caller.may("write", stored.head.name) ? look(stored) : { snapshot: stored, verdicts: new Map() };
    for (const imported of await mapLimited(withCredentials, ROTATORS_AT_ONCE, lookAtImport)) {
      const { head, ledger } = imported.snapshot;
      const paths = new Set(attachedRotators(ledger).map(({ path }) => path));
      const found = problemsNow(imported.snapshot, ports.clock.now()).filter(
        ({ kind, path }) =>
          (FOR_IMPORTERS.includes(kind) && (path === undefined || paths.has(path))) ||
          stopsLeases(head, { kind, path }),
      );
      if (ports.caller.may("read", head.name)) {
        for (const problem of found) problems.push(problem);
        if (verify && !problemsOnly)
          for (const each of rotatorStatuses(imported.snapshot, imported.verdicts)) rotators.push(each);
      } else if (found.length > 0) {
        const message =
          "it imports an environment that you may not read, whose credentials may not work; ask an admin to run `lockkeeper status`";
        problems.push({ kind: "unverified", environment: snapshot.head.name, message });
      }
      if (!problemsOnly && hasAnythingToWatch(head, ledger)) checks.push(lastChecked(head, ledger));
    }
  } else {
    const heads = await (problemsOnly && !verify ? troubledHeads(ports, ports.clock.now()) : headsToLookAt(ports));
    for (const part of chunks(heads, ENVIRONMENTS_AT_ONCE))
      for (const checked of await mapLimited(await snapshotsOf(ports, part), ROTATORS_AT_ONCE, look)) add(checked);
  }
  if (verify && (environment !== undefined || ports.caller.may("write"))) await checkHosting(ports);
  const unchecked = checks.length > 0 ? checks.filter((time) => time === undefined).length : undefined;
  const checkedAt = optionalTimestamp(unchecked === 0 ? earliest(checks) : undefined);
  return withStoreProblems(
    ports,
    { rotators, ...(removed?.length ? { removed } : {}), problems, checkedAt, unchecked },
    scheduled,
    { environments, thorough: true },
  );
}

/** Adds what concerns no one environment. Without `scheduled`, any schedule that the caller may read needs a worker. */
export async function withStoreProblems(
  ports: ReviewPorts,
  found: Status,
  scheduled?: boolean,
  leases: Omit<LeaseQuestion, "isWorkerRunning"> = {},
): Promise<Status> {
  const workerSeen = await lastWorkerSeen(ports);
  const problems = [...found.problems];
  if (await isPaused(ports)) problems.unshift({ kind: "paused", message: PAUSED_MESSAGE });
  else {
    problems.push(...(await outboxProblems(ports)));
    problems.push(...(await leaseProblems(ports, { ...leases, isWorkerRunning: () => isWorkerRunning(ports) })));
  }
  const tokens = await unconfirmedTokens(ports.store);
  if (tokens.length > 0)
    problems.push({ kind: "unknown", message: describeRestoredTokens(ports.caller.may("admin") ? tokens : undefined) });
  problems.push(...(await hostingProblems(ports)));
  if (workerSeen === undefined && (scheduled ?? (await readablePlaces(ports, "scheduled", { limit: 1 })).length > 0)) {
    const message =
      "there are schedules and no worker is running; start `lockkeeper worker`, or run it with --once at least hourly";
    problems.push({ kind: "no-worker", message });
  }
  return { ...found, problems, workerSeen: optionalTimestamp(workerSeen) };
}

export function problemsNow(snapshot: Snapshot, now: number): Problem[] {
  const { head, ledger } = snapshot;
  const problems = recordedProblems(snapshot, now, isAlive(head.lock, now));
  if (now < (staleFrom(head, ledger) ?? Number.POSITIVE_INFINITY)) return problems;
  const at = lastChecked(head, ledger);
  const since = at === undefined ? "yet" : `since ${timestamp(at)}`;
  const message = `its credentials and targets have not all been checked ${since}; run \`lockkeeper status --verify\`, or a worker with its watch on`;
  return [...problems, { kind: "unverified", environment: head.name, message }];
}

/**
 * All but the age of the last check, which a worker mends and so does not alert. While a run is under way its
 * unfinished work is no problem, unless the one who asks is that run.
 */
export function recordedProblems({ head, ledger }: Snapshot, now: number, running: boolean): Problem[] {
  const problems = presentProblems(problemsOf(head, ledger), now, running);
  if (head.written <= now + CLOCK_TOLERANCE || head.segments.length === 0) return problems;
  const message = `it was last changed at ${timestamp(head.written)}, so a clock is wrong; put that right, and run \`lockkeeper worker --once\``;
  return [{ kind: "clock", environment: head.name, message }, ...problems];
}

export async function snapshotsOf(ports: ReviewPorts, heads: readonly StoredHead[]): Promise<Snapshot[]> {
  const view = viewing(ports);
  return (await Promise.all(heads.map((head) => readSnapshot(view, head).catch(unlessDeleted)))).flatMap(
    (each) => each ?? [],
  );
}

/** One environment is cheap to evaluate, so it is told as it is now and not as it was last recorded. */
async function evaluated(ports: ReviewPorts, snapshot: Snapshot): Promise<Snapshot> {
  const { head, rotators = [], targets = [] } = (await review(ports, snapshot)).change ?? {};
  const patch = {
    rotators: rotators.map((each) => [each.id, each] as const),
    targets: targets.map((each) => [each.name, each] as const),
  };
  return { ...snapshot, head: { ...snapshot.head, ...head }, ledger: patched(snapshot.ledger, [patch]) };
}

/** At any depth, and through the revisions that are pinned. */
async function importedHeads(ports: ReviewPorts, root: Head): Promise<StoredHead[]> {
  const found = new Map<string, StoredHead>();
  const seen = new Set<string>();
  const visit = async ({ name, version }: Head["references"][number]): Promise<Head["references"]> => {
    const head = name === root.name ? undefined : await readHead(ports, name);
    if (!head) return [];
    found.set(name, head);
    if (version === undefined) return head.data.references;
    // A version that is missing makes the importer broken, which is a problem of its own.
    const revision = await ifFound(
      servedRevision(ports, head.data, version).then((number) => readRevision(ports, head.data, number)),
    );
    return revision ? referencesOf(ports, revision.definition) : [];
  };
  for (let level = root.references; level.length > 0; ) {
    const unseen = level.filter(
      ({ name, version }) => !seen.has(`${name}@${version}`) && seen.add(`${name}@${version}`),
    );
    level = (await mapLimited(unseen, ROTATORS_AT_ONCE, visit)).flat();
  }
  return [...found.values()].sort((a, b) => (a.data.name < b.data.name ? -1 : 1));
}

/** Whether a problem of this environment keeps its importers from getting a leased user. */
function stopsLeases({ leases, broken }: Head, { kind, path }: Pick<Problem, "kind" | "path">): boolean {
  if (kind === "broken") return broken?.startsWith("leases no user") === true;
  return path !== undefined && leases?.paths.includes(path) === true;
}

async function headsToLookAt(ports: ReviewPorts): Promise<StoredHead[]> {
  const heads: StoredHead[] = [];
  for await (const head of allHeads(ports)) {
    const { segments, broken, publish, webhooks, leases } = head.data;
    if (segments.length > 0 || broken || publish || webhooks || leases) heads.push(head);
  }
  return heads;
}

async function troubledHeads(ports: ReviewPorts, now: number): Promise<StoredHead[]> {
  const names = (await troubledNames(ports, now)).sort();
  return (await mapLimited(chunks(names, 1000), 1, (part) => readHeads(ports, part))).flat();
}

/** The environments that may have a problem, with at most `limit` from each index. */
export async function troubledNames(ports: ReviewPorts, now: number, limit?: number): Promise<string[]> {
  // A run that ends moves its problems from the first index to the second, so they are read in that order.
  const running = await readablePlaces(ports, "running", { limit });
  const known = await readablePlaces(ports, "problem", { until: now, limit });
  const ahead = await readablePlaces(ports, "written", { from: aheadOf(now), limit });
  const stale = await readablePlaces(ports, "stale", { until: now, limit });
  return [...new Set([...known, ...running, ...ahead, ...stale].map(({ name }) => name))];
}

/** Where in the `written` index those begin that a clock which is ahead may have touched. */
export function aheadOf(now: number): number {
  return now - (now % CLOCK_TOLERANCE) + CLOCK_TOLERANCE;
}

export function rotatorStatuses({ head, ledger }: Snapshot, verdicts?: ReadonlyMap<string, Verdict>): RotatorStatus[] {
  const nextRuns = new Map<string, number | undefined>();
  const paused = new Set<string>();
  for (const schedule of ledger.schedules.values()) {
    for (const { id } of coverage(schedule, ledger).rotators) {
      nextRuns.set(id, earliest([nextRuns.get(id), nextRunOf(schedule)]));
      if (schedule.paused && schedule.dueAt !== undefined) paused.add(id);
    }
  }
  return attachedRotators(ledger).map((rotator) => {
    const { id, path, kind, credentials, lastResult, failures = 0 } = rotator;
    const live = liveOf(rotator);
    const births = credentials.flatMap((each) => (each.phase === "planned" || each.leftBehind ? [] : [bornAt(each)]));
    return {
      environment: head.name,
      path,
      rotator: kind,
      rotatedAt: optionalTimestamp(bornAt(live)),
      oldestSince: births.includes(undefined) ? undefined : optionalTimestamp(earliest(births)),
      verifiedAt: rotator.accounts.length > 0 ? optionalTimestamp(live?.verifiedAt) : undefined,
      hasCurrent: live !== undefined,
      hasPrevious: previousOf(rotator) !== undefined && !mayHaveOverwrittenPrevious(rotator),
      nextRun: optionalTimestamp(nextRuns.get(id)),
      ...(paused.has(id) && nextRuns.get(id) === undefined && { paused: true as const }),
      ...(rotator.owedRevocation && { owesRevocation: true as const }),
      lastResult: lastResult && {
        at: timestamp(lastResult.at),
        ok: lastResult.error === undefined,
        error: lastResult.error,
      },
      failures,
      pending: pendingWork(rotator),
      ...usageStatus(rotator),
      verified: verdicts?.get(id),
    };
  });
}

function usageStatus(rotator: RotatorRecord): Pick<RotatorStatus, "usage"> {
  const uses = usesOf(rotator).filter(({ inUse }) => inUse?.isLate);
  const asked = rotator.credentials
    .flatMap(({ usage, waived }) => (usage && !waived?.includes("grace") ? usage : []))
    // A look that found a client before the grace started again must not pass for one that found none.
    .filter((usage) => !usage.inUse?.isLate || uses.includes(usage));
  const at = earliest(asked.map((usage) => usage.at));
  if (at === undefined) return {};
  const clients = uses.flatMap(({ inUse }) => inUse?.clients ?? []);
  const { cannotTell } = asked.find((usage) => usage.cannotTell) ?? {};
  return { usage: { askedAt: timestamp(at), inUse: uses.length > 0, clients, cannotTell } };
}

function pendingWork(rotator: RotatorRecord): string[] {
  const { credentials, revocation } = rotator;
  const rotation = plannedOf(rotator)?.rotation;
  const ending = credentials.filter(({ phase }) => phase === "ending").length;
  const end = taskOf(rotator, "end");
  const pending = [
    rotation &&
      `${isInDoubt(rotator) ? "a rotation that has not reported back" : "an unfinished rotation"}, begun ${timestamp(rotation.started)}`,
    credentials.some((each) => isOld(each) && each.heldBy?.length !== 0 && !awaitsRollout(each)) &&
      "publishing the current credential",
    credentials.some(awaitsRollout) && "restarting the readers of an old credential",
    end &&
      ending === 0 &&
      !revocation &&
      usesOf(rotator).length === 0 &&
      `retiring the previous credential at ${timestamp(end.at)}`,
    ending > 0 && `retiring ${ending === 1 ? "an old credential" : `${ending} old credentials`}`,
    revocation && (revocation.endSessions ? "ending sessions" : ending === 0 && "completing a revocation"),
  ];
  return pending.filter((item) => typeof item === "string");
}
