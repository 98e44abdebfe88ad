import type { DryRun, RotateOptions } from "../api/rotation.js";
import type { Clock } from "../common/clock.js";
import { mapLimited } from "../common/concurrency.js";
import { blocker, type Finding, isBlocker, warning } from "../contract/finding.js";
import { reads } from "../credentials/holding.js";
import {
  commandFor,
  ended,
  expired,
  forcing,
  isInDoubt,
  reasonToKeep,
  revoking,
  taskOf,
  waivedBy,
} from "../credentials/life.js";
import { isMendedByRotating } from "../credentials/problems.js";
import type { Credential, RotatorRecord } from "../credentials/records.js";
import { CLOCK_TOLERANCE, rewound } from "../credentials/rewind.js";
import { liveOf, plainValue, plannedOf, previousOf, stateOf } from "../credentials/state.js";
import type { Taken } from "../environments/accounts.js";
import { headOf } from "../environments/head.js";
import { isPaused } from "../environments/pause.js";
import { describeSignIn, type ResolvedRotator } from "../environments/resolved-rotator.js";
import { patched, readSnapshot, type Snapshot } from "../environments/snapshot.js";
import type { SiteAddress } from "../language/index.js";
import { withHolders } from "../publish/propagate.js";
import { lookUpAccounts } from "./claims.js";
import {
  CANNOT_RETIRE,
  HELD_FIX,
  lastingSessions,
  mayGiveUpUnresolved,
  type Obstacle,
  obstacleOf,
  requestOf,
  sessionsLeft,
  surveyTarget,
} from "./decision.js";
import { failingEndings } from "./dry-run-endings.js";
import { afterPublishing, inspectTargets, targetSubjects } from "./dry-run-targets.js";
import { usageFindings, usageNotes } from "./dry-run-usage.js";
import { PreviousHolders } from "./previous.js";
import { readersOfPrevious } from "./previous-readers.js";
import { type Resolution, ROTATORS_AT_ONCE, resolveRotators } from "./resolve.js";
import { assertSensible, selectionOf } from "./rotate.js";
import type { RunPorts } from "./run.js";

const UNTRIED = "it was not tried, since it reads a rotator that gets its first credential earlier in the run";

/** The decisions of `rotate`, with the same options. It takes no lock and writes nothing, to the store or to a target. */
export async function dryRun(ports: RunPorts, environment: string, options: RotateOptions = {}): Promise<DryRun> {
  assertSensible(options);
  const snapshot = await readSnapshot(ports, await headOf(ports, environment, "write"));
  const { name } = snapshot.head;
  const now = ports.clock.now();
  const { wanted, skipped } = selectionOf(snapshot, options, now);
  const paused = (await isPaused(ports))
    ? [blocker("the store was restored and is paused", "run `lockkeeper resume`")]
    : [];
  const isIdle = options.resolve === "forget";
  const records = snapshot.head.written > now + CLOCK_TOLERANCE ? wanted.map((each) => rewound(each, now)) : wanted;
  const resolutions = isIdle ? [] : await resolveRotators(ports, snapshot, records);
  const observed = resolutions.map(({ rotator, stored }) => rotator?.record ?? stored);
  const accounts = await lookUpAccounts(ports, snapshot, resolutions);
  // With its accounts a rotator may take over credentials, and the targets that hold them.
  const taken = accounts.map((each, index) => ("writes" in each ? each.rotator : (observed[index] as RotatorRecord)));
  const claimed = {
    ...snapshot,
    ledger: patched(snapshot.ledger, [{ rotators: taken.map((each) => [each.id, each]) }]),
  };
  const rotating = options.resolve === "keep" ? taken.filter(isInDoubt) : taken;
  const targets = isIdle ? [] : await inspectTargets(ports, claimed, rotating, options.force === true);
  const held = withHolders(taken, targets.map(afterPublishing), now);
  const holders = new PreviousHolders(ports, claimed);
  const readers = await readersOfPrevious(ports, snapshot, rotating, options);
  const later = options.resolve === "keep" ? new Set() : resolvedLater(name, resolutions, options.after ?? []);

  const rotators = await mapLimited([...resolutions.entries()], ROTATORS_AT_ONCE, async ([index, resolution]) => {
    const found = accounts[index] as Taken | Obstacle;
    const record = "writes" in found ? (held[index] as RotatorRecord) : found;
    const command = commandFor(taken[index] as RotatorRecord, options);
    const own = later.has(resolution)
      ? [warning(`${UNTRIED}: ${resolution.error}`, "rotate that one first, for a dry run of this one")]
      : await inspectRotator(snapshot, resolution, record, holders, command, ports.clock);
    const findings = [...paused, ...own];
    const { id } = resolution.stored;
    const staysHeld = targets.some(({ stuck, target }) => stuck && reads(target, taken[index] as RotatorRecord));
    if (command.revoke && !waivedBy(command).includes("held") && staysHeld && !findings.some(isBlocker))
      findings.push(
        blocker("a publish target cannot be written, so the credential that it holds would stay", HELD_FIX),
      );
    if (readers.has(id)) findings.push(readers.get(id) as Finding);
    const { path, kind } = resolution.stored;
    const notes = resolution.rotator ? usageNotes(resolution.rotator) : [];
    return { kind: "rotator" as const, name: path, type: kind, findings, ...(notes.length > 0 && { notes }) };
  });
  const subjects: DryRun["subjects"] = [
    ...rotators,
    ...[...skipped].map(([{ path, kind }, reason]) => ({
      kind: "rotator" as const,
      name: path,
      type: kind,
      findings: [...paused, warning("it would be skipped", reason)],
    })),
    ...(isIdle
      ? []
      : await failingEndings(ports, snapshot, { wanted, revoked: options.revoke ? [...skipped.keys()] : [] }, now)),
    ...targetSubjects(ports.caller, name, targets),
  ];
  return {
    environment: name,
    ok: paused.length === 0 && !subjects.some(({ findings }) => findings.some(isBlocker)),
    subjects,
  };
}

/** Those that do not evaluate yet, and read rotators to which the command gives their first credential beforehand. */
function resolvedLater(name: string, resolutions: readonly Resolution[], after: readonly string[]): Set<Resolution> {
  const later = new Set<Resolution>();
  const comesFirst = ({ environment, path }: SiteAddress): boolean =>
    environment === name
      ? resolutions.some((each) => each.stored.path === path && (each.rotator || later.has(each)))
      : after.includes(environment);
  for (let size = -1; size < later.size; ) {
    size = later.size;
    for (const each of resolutions)
      if (!each.rotator && each.awaits?.length && each.awaits.every(comesFirst)) later.add(each);
  }
  return later;
}

async function inspectRotator(
  snapshot: Snapshot,
  resolution: Resolution,
  taken: RotatorRecord | Obstacle,
  holders: PreviousHolders,
  options: RotateOptions,
  clock: Clock,
): Promise<Finding[]> {
  const { rotator, error } = resolution;
  if (!rotator) {
    const fix = resolution.unapproved
      ? "approve it, or undo the change"
      : "mend the definition; if it reads a rotator that has no credential yet, rotate that one first";
    return [(mayGiveUpUnresolved(resolution, options) ? warning : blocker)(error, fix)];
  }
  if ("message" in taken) return [blocker(taken.message, "rotate other users here")];
  rotator.record = taken;
  const findings = await usageFindings(rotator, options, clock);
  if (findings.some(isBlocker)) return findings;
  const now = clock.now();
  const asked = options.force ? forcing(rotator.record, now) : rotator.record;
  if (!options.revoke && previousOf(asked) && !previousOf(expired(asked, now))) {
    // The run lets `previous` expire first, which restarts its readers.
    const restarts = await holders.rolloutFindings(rotator, options);
    findings.push(...restarts.map(({ message }) => blocker(message, "let a worker retire it first, or pass --force")));
  }
  rotator.record = afterEndings(rotator, options.revoke ? revoking(asked, waivedBy(options)) : asked, now);
  rotator.request = await requestOf(snapshot, rotator, options, now);
  try {
    if (options.resolve !== "keep") await surveyTarget(rotator, now);
  } catch (failure) {
    return rotator.findingsOf(failure);
  }
  const obstacle = obstacleOf(rotator, options, now) ?? (await holders.obstacleTo(rotator, options));
  if (obstacle)
    findings.push(blocker(obstacle.message, obstacle.fix ?? "rotate with --resolve keep or --resolve retry"));
  else if (plannedOf(rotator.record) && options.resolve !== "keep")
    findings.push(warning("it has an unfinished rotation", "rotate it, which finishes that one and starts no other"));
  if (!obstacle) findings.push(...(await holders.rolloutFindings(rotator, options)));
  // What only `prepare` refuses is behind a rotation that has begun.
  if (plannedOf(rotator.record)) rotator.request = { ...rotator.request, force: true };
  // A revocation also closes the sessions that an earlier one left.
  if (rotator.request.revoke && rotator.record.revocation?.endSessions)
    rotator.request = { ...rotator.request, revoke: { endSessions: true } };
  if (options.resolve !== "keep") {
    findings.push(...revocationFindings(rotator, options, now), ...sessionFindings(rotator));
    findings.push(...(await inspectAccounts(rotator, options)), ...(await earlierRevocation(rotator, options)));
  }
  if (!rotator.steps) {
    const message = "it has no steps, so it cannot be tried out, and a crash would leave it in doubt";
    findings.push(warning(message, "if the rotator is your own, offer the apply and verify steps"));
  }
  return findings;
}

/** The record once the run has ended what is due, which it does before it rotates. */
function afterEndings(rotator: ResolvedRotator, before: RotatorRecord, now: number): RotatorRecord {
  const record = expired(before, now);
  const due = record.credentials.filter(
    (each) => each.phase === "ending" && rotator.isHere(each) && !reasonToKeep(record, each, now),
  );
  return ended(record, rotator.steps?.retire ? due.map(({ serial }) => serial) : []);
}

function revocationFindings(rotator: ResolvedRotator, options: RotateOptions, now: number): Finding[] {
  const { revoke } = options;
  const { steps, record } = rotator;
  const fix = "end it at the target, and rotate with --resolve forget";
  if (revoke && !steps?.retire)
    return [blocker(CANNOT_RETIRE, `${fix}; or, if the rotator is your own, offer that step`)];
  // The run goes on with an unfinished revocation, which answers for what we do not have too.
  const answersFor = (each: Credential): boolean =>
    revoke || (each.origin === "unknown" && record.revocation !== undefined);
  const elsewhere = record.credentials.filter(
    (each) => each.phase !== "planned" && (answersFor(each) || each.origin !== "unknown") && !rotator.isHere(each),
  );
  // One whose grace outlasts the run is left to a worker, which then reports it.
  const endsNow = (each: Credential): boolean =>
    each.phase === "live"
      ? record.grace === 0
      : !reasonToKeep(record, each, now, each.phase === "replaced" ? waivedBy(options) : []);
  if (elsewhere.length > 0) {
    const finding = elsewhere.some((each) => answersFor(each) || endsNow(each)) ? blocker : warning;
    return [finding("a credential at its former address could not be ended", fix)];
  }
  const hasUnknown = record.credentials.some(
    ({ origin, accounts }) =>
      origin === "unknown" &&
      !(steps?.applyEndsPrevious(rotator.inputs) && accounts.every((each) => rotator.nextAccounts.includes(each))),
  );
  return (revoke || record.revocation) && hasUnknown && !steps?.retireOthers && rotator.isVerifiable
    ? [
        blocker(
          "its accounts may hold a credential that lockkeeper does not have, and this rotator cannot end those",
          fix,
        ),
      ]
    : [];
}

/** Sessions that are left stop no rotation, but every revocation fails for them until a person has acknowledged them. */
function sessionFindings(rotator: ResolvedRotator): Finding[] {
  const { revoke } = rotator.request;
  if (revoke && !revoke.endSessions) return [];
  const left = revoke ? lastingSessions(rotator) : sessionsLeft(rotator, rotator.record.revocation);
  const fix =
    "the credentials are rotated all the same; end the sessions at the target, and rotate with --resolve forget";
  return left === undefined ? [] : [(revoke ? blocker : warning)(`cannot end the sessions: ${left}`, fix)];
}

/** The run also goes on with an unfinished revocation, and fails for whatever stopped that and is still so. */
async function earlierRevocation(rotator: ResolvedRotator, options: RotateOptions): Promise<Finding[]> {
  const { record, request } = rotator;
  const error = taskOf(record, "end")?.retry?.error;
  if (!record.revocation || request.revoke || error === undefined) return [];
  rotator.request = { ...request, revoke: { endSessions: false } };
  const found = await inspectAccounts(rotator, options);
  rotator.request = request;
  const standing = found.filter((each) => isBlocker(each) && error.includes(each.message));
  const fix = "mend that, or deal with it at the target and rotate with --resolve forget";
  if (standing.length === 0) return [warning("it has an unfinished revocation, which the run tries again", fix)];
  return standing.map((each) => blocker(`an earlier revocation is unfinished: ${each.message}`, each.fix));
}

async function inspectAccounts(rotator: ResolvedRotator, { force = false }: RotateOptions): Promise<Finding[]> {
  const { plugin, markedInputs, steps, record } = rotator;
  const begun = plannedOf(record)?.rotation?.steps;
  if (begun) rotator.conceal(begun.plan);
  const unfinished = begun && { plan: begun.plan, force };
  try {
    const found = await rotator.call("inspect", async (step) => {
      const local = (await plugin.preflight?.(markedInputs, step, stateOf(record))) ?? [];
      return local.some(isBlocker) ? local : [...local, ...((await steps?.inspect?.(step, unfinished)) ?? [])];
    });
    const findings = found.map(({ severity, message, fix }) => ({
      severity,
      message: rotator.describe(message),
      fix: rotator.describe(fix),
    }));
    const refusal = steps && !findings.some(isBlocker) ? await rotator.signIn(plainValue(liveOf(record))) : undefined;
    const fix = isMendedByRotating(refusal?.reason) ? "rotate it" : "mend that at the target";
    return refusal ? [...findings, warning(describeSignIn("current", refusal), fix)] : findings;
  } catch (failure) {
    return rotator.findingsOf(failure);
  }
}
