// The `rotate` task. Rotators that read no other's output go together, as a wave; their readers follow in a later one.
//
// 1. Take the accounts, and ask the records and the target whether it is safe.
// 2. Prepare each next credential, and commit the plans with a new fence. Nothing has changed at a target yet.
// 3. Write the publish targets that hold a `previous` which is about to be overwritten, and let its readers restart.
// 4. Apply and verify each.
// 5. Commit the wave: one revision, in which the planned credentials are live.
import type { RotateOptions } from "../api/rotation.js";
import { nextRetry } from "../common/back-off.js";
import { mapLimited } from "../common/concurrency.js";
import { chunks } from "../common/lists.js";
import { optionalTimestamp, timestamp } from "../common/time.js";
import {
  cancelled,
  commandFor,
  journalled,
  owesRevocation,
  planned,
  type Transition,
  taskOf,
  unknownAccepted,
  usesOf,
  waivedBy,
  withRetry,
} from "../credentials/life.js";
import type { Rotation, RotatorRecord } from "../credentials/records.js";
import { liveOf, plannedOf } from "../credentials/state.js";
import { cutOff } from "../credentials/usage.js";
import { WATCH_TIME } from "../environments/lock.js";
import type { ResolvedRotator } from "../environments/resolved-rotator.js";
import { type Attempt, gaveUp, perform, prepare } from "./attempt.js";
import { claimAccounts } from "./claims.js";
import { mayGiveUpUnresolved, type Obstacle, obstacleOf, requestOf, surveyTarget } from "./decision.js";
import { PreviousHolders } from "./previous.js";
import { type Resolution, ROTATORS_AT_ONCE } from "./resolve.js";
import { CHANGED_MEANWHILE, ifUnchanged, type Run } from "./run.js";
import { askAboutUse, pastGrace } from "./usage.js";

/** Plans that share a flush. More would make the first one's checks old by the time that the last is applied. */
const PLANS_AT_ONCE = 128;

/** One rotator on its way through a wave. */
interface Member {
  readonly resolution: Resolution;
  /** Its record when the wave last committed or read it. */
  seen: RotatorRecord;
  rotation?: Rotation;
  attempt?: Attempt;
}

export async function rotateInWaves(run: Run, ids: readonly string[], options: RotateOptions): Promise<void> {
  for (let left = ids; left.length > 0; ) {
    const records = left.flatMap((id) => run.record(id) ?? []).filter(({ attached }) => attached);
    const all = await run.resolve(records);
    const paths = new Set(records.map(({ path }) => path));
    const independent = all.filter(
      ({ reads }) => !reads.some(({ environment, path }) => environment === run.environment && paths.has(path)),
    );
    // A cycle leaves none independent, and each of its members fails with the evaluator's message.
    const wave = new Set(independent.length > 0 ? independent : all);
    const members = [...wave].map((resolution): Member => ({ resolution, seen: resolution.stored }));
    await claim(run, members, options);
    const holders = new PreviousHolders(run.ports, run.lock.snapshot);
    const concurrency = options.concurrency ?? ROTATORS_AT_ONCE;
    for (const batch of chunks(members, Math.max(PLANS_AT_ONCE, concurrency))) {
      await mapLimited(batch, concurrency, (member) => plan(run, member, holders, commandFor(member.seen, options)));
      // One without steps is in doubt from the moment that it is in the journal, so each is put there just in time.
      await journal(
        run,
        batch.filter(({ rotation }) => rotation?.steps),
      );
      await release(run, batch, holders, options);
      await mapLimited(batch, concurrency, (member) => carryOut(run, member, options));
    }
    await commitWave(run, members, options);
    left = all.filter((resolution) => !wave.has(resolution)).map(({ stored }) => stored.id);
  }
}

async function claim(run: Run, members: readonly Member[], options: RotateOptions): Promise<void> {
  const { obstacles, claimed } = await claimAccounts(
    run,
    members.map(({ resolution }) => resolution),
  );
  for (const member of members) {
    const { resolution } = member;
    const obstacle = obstacles.get(member.seen.id);
    member.seen = claimed.get(member.seen.id) ?? member.seen;
    if (obstacle) member.attempt = attemptOf(obstacle);
    else if (resolution.rotator) continue;
    else if (mayGiveUpUnresolved(resolution, options))
      member.attempt = gaveUp(run, { undone: false, previousWorks: undefined, canRetire: false });
    else member.attempt = { status: resolution.unapproved ? "refused" : "failed", message: resolution.error };
  }
}

async function plan(run: Run, member: Member, holders: PreviousHolders, options: RotateOptions): Promise<void> {
  const { rotator } = member.resolution;
  if (member.attempt || !rotator) return;
  try {
    rotator.request = await requestOf(run.lock.snapshot, rotator, options, run.now);
    let obstacle = stopped(run) ?? obstacleOf(rotator, options, run.now);
    if ((!obstacle || obstacle.isUse) && options.resolve !== "keep") {
      await surveyTarget(rotator, run.now);
      const replaced = pastGrace(rotator.record, run.now, waivedBy(options)).filter(
        ({ phase }) => phase === "replaced",
      );
      await askAboutUse(rotator, replaced, run.ports.clock);
      obstacle = obstacleOf(rotator, options, run.now) ?? (await holders.obstacleTo(rotator, options));
    }
    if (obstacle) member.attempt = attemptOf(obstacle);
    else member.rotation = await prepare(rotator, options, run.now);
    if (!obstacle) for (const usage of usesOf(rotator.record)) rotator.warnings.add(cutOff(usage));
  } catch (error) {
    member.attempt = { status: "failed", message: rotator.describe(error) };
  }
}

async function journal(run: Run, members: readonly Member[]): Promise<void> {
  const transitions = new Map<string, Transition>();
  for (const { resolution, rotation, seen } of members) {
    const rotator = resolution.rotator as ResolvedRotator;
    const record = rotator.request.force ? unknownAccepted(rotator.record) : rotator.record;
    const begun = plannedOf(record);
    const next = begun
      ? journalled(record, rotation as Rotation, begun.value)
      : planned(record, rotation as Rotation, rotator.nextAccounts);
    transitions.set(seen.id, ifUnchanged(seen, next));
  }
  await run.commit("rotate", transitions, { fenced: true });
  for (const member of members) {
    const record = run.record(member.seen.id);
    if (record?.attached && plannedOf(record)?.rotation?.id === member.rotation?.id) {
      (member.resolution.rotator as ResolvedRotator).record = record;
      member.seen = record;
    } else member.attempt = { status: "failed", message: CHANGED_MEANWHILE };
  }
}

async function release(
  run: Run,
  members: readonly Member[],
  holders: PreviousHolders,
  options: RotateOptions,
): Promise<void> {
  const ready = members.filter(({ attempt, rotation }) => !attempt && rotation?.steps);
  const rotators = ready.map(({ resolution }) => resolution.rotator as ResolvedRotator);
  const obstacles = await holders.release(run, rotators, options);
  for (const member of ready) turnBack(member, obstacles.get(member.seen.id));
}

/** A plan is dropped only if no earlier run can have applied it. */
function turnBack(member: Member, obstacle: Obstacle | undefined): void {
  if (!obstacle) return;
  const { rolloutOverdueAt } = obstacle;
  const drop = plannedOf(member.resolution.stored) ? undefined : cancelled;
  // Dropping it would serve `previous` again, and restart its readers for nothing.
  const wait: Transition = (record) =>
    journalled(record, { ...(member.rotation as Rotation), rolloutOverdueAt }, plannedOf(record)?.value);
  member.attempt = { ...attemptOf(obstacle), finish: rolloutOverdueAt === undefined ? drop : wait };
}

async function carryOut(run: Run, member: Member, options: RotateOptions): Promise<void> {
  const { rotator, stored } = member.resolution;
  if (member.attempt || !rotator) return;
  turnBack(member, stopped(run));
  if (!member.attempt && !member.rotation?.steps) await journal(run, [member]);
  member.attempt ??= await perform(run, rotator, options, plannedOf(stored) !== undefined);
}

async function commitWave(run: Run, members: readonly Member[], options: RotateOptions): Promise<void> {
  const started = run.now;
  const events = members.flatMap(({ seen: { path }, attempt }) => {
    const { status } = attempt as Attempt;
    if (status === "skipped") return run.event("rotate.abandon", { path });
    return status === "failed" || status === "in-doubt" ? run.event("rotate.fail", { path, status }) : [];
  });
  const transitions = new Map(members.map((member) => [member.seen.id, ending(run, member)]));
  await run.commit("rotate", transitions, { events, outlastOutage: true });
  const commit = { step: "commit" as const, started: timestamp(started), milliseconds: run.now - started };

  for (const { resolution, attempt, seen } of members) {
    const { status, message, retryAt } = attempt as Attempt;
    const record = run.record(seen.id);
    const saved = status === "succeeded" && record !== undefined && liveOf(record)?.serial === plannedOf(seen)?.serial;
    const lost = status === "succeeded" && !saved;
    if (saved && options.force) run.forced.add(seen.id);
    run.outcomes.set(seen.id, {
      path: seen.path,
      rotator: seen.kind,
      status: lost ? "failed" : status,
      message: lost ? CHANGED_MEANWHILE : message,
      ...(status === "skipped" && { gaveUp: true }),
      retryAt: optionalTimestamp(retryAt),
      warnings: [...(resolution.rotator?.warnings ?? [])],
      steps: [...(resolution.rotator?.log ?? []), ...(saved ? [commit] : [])],
    });
  }
}

/** It may find its own change made, if the answer to a commit was lost. */
function ending(run: Run, { resolution: { rotator }, seen, attempt }: Member): Transition {
  const { status, message = "", finish } = attempt as Attempt;
  const rotationId = plannedOf(seen)?.rotation?.id;
  // What was learnt on the way is kept, even if it went no further.
  const learnt = rotator && rotator.record !== seen ? ifUnchanged(seen, rotator.record) : undefined;
  return (newest: RotatorRecord): RotatorRecord => {
    const { now } = run;
    let record = learnt?.(newest) ?? newest;
    if (finish && rotationId !== undefined && plannedOf(record)?.rotation?.id === rotationId) record = finish(record);
    if (status === "failed" || status === "in-doubt")
      record = { ...record, lastResult: { at: now, error: message }, failures: (record.failures ?? 0) + 1 };
    if (plannedOf(record) || owesRevocation(record))
      record = withRetry(record, "rotate", nextRetry(taskOf(record, "rotate")?.retry, now), now);
    return rotator?.timedOut ? { ...record, watchUntil: now + WATCH_TIME } : record;
  };
}

function stopped({ ports }: Run): Obstacle | undefined {
  return ports.signal?.aborted ? { status: "refused", message: "the run was stopped first" } : undefined;
}

function attemptOf({ status, message, fix, until }: Obstacle): Attempt {
  return { status, message: fix ? `${message}; ${fix}` : message, retryAt: until };
}
