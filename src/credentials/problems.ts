// What needs a person. The index of problems, `status`, alerts, the console and the metrics all get it from here.

import type { Problem } from "../api/rotation.js";
import { DAY, MINUTE } from "../common/duration.js";
import { clauses } from "../common/text.js";
import { earliest, timestamp } from "../common/time.js";
import type { SignInFailure } from "../contract/steps.js";
import { awaitsRollout, hasUnknown, isInDoubt, isOld, owesRevocation, taskOf, usesOf } from "./life.js";
import { attachedRotators, type Ledger, type RotatorRecord, type ScheduleRecord, type Task } from "./records.js";
import { overdueAt } from "./rollouts.js";
import { coverage, nextRunOf } from "./schedules.js";
import { plannedOf } from "./state.js";
import { describeUse, useFix } from "./usage.js";
import { type WebhookRecord, webhookProblems } from "./webhooks.js";

/** How late work that waits for its time may be before it counts as overdue. */
const OVERDUE_AFTER: number = 15 * MINUTE;
/** How long before it expires a credential that no schedule replaces becomes a problem. */
const EXPIRY_NOTICE: number = 7 * DAY;
const VERIFY = "run `lockkeeper status --verify`";
const RUN_WORKER = "run `lockkeeper worker --once`";
const ROLLOUT_FIX = `see the problem of its publish target in \`lockkeeper status\`, or ${RUN_WORKER}`;

export interface KnownProblem extends Problem {
  /** It is no problem before then. */
  readonly from?: number;
  /** It is unfinished work, and so no problem while a run is under way. */
  readonly unfinished?: boolean;
}

/** What the head says about the environment as a whole. */
export interface EnvironmentFacts {
  readonly name: string;
  /** Why it does not open or cannot rotate, as the rest of a sentence about it. */
  readonly broken?: string;
  /** To check it and its importers, and bring their targets up to date. `routine` is no sign that any is behind. */
  readonly publish?: Task & { readonly routine?: boolean };
  /** Absent if there is none. */
  readonly webhooks?: readonly WebhookRecord[];
  readonly leases?: { readonly paths: readonly string[] };
  /** The managers of leased users that failed at the last check. */
  readonly managerFindings?: readonly ManagerFinding[];
}

export interface ManagerFinding {
  readonly path: string;
  /** It was refused, and did not merely go unanswered. */
  readonly dead: boolean;
  readonly message: string;
}

export function problemsOf(facts: EnvironmentFacts, ledger: Ledger): KnownProblem[] {
  const { name, broken, publish, webhooks = [], leases, managerFindings = [] } = facts;
  const problems: KnownProblem[] = [];
  if (broken) problems.push({ kind: "broken", message: `${name} ${broken}` });
  for (const rotator of attachedRotators(ledger)) {
    for (const problem of rotatorProblems(name, rotator)) problems.push({ ...problem, path: rotator.path });
    for (const problem of outlookProblems(ledger, rotator)) problems.push({ ...problem, path: rotator.path });
  }
  for (const { name: path, approval, unknown, task, finding, rollout, digest } of ledger.targets.values()) {
    const error = task?.retry?.error;
    if (approval.refusal) problems.push({ kind: "unapproved", path, message: `${path} ${approval.refusal}` });
    else if (unknown) problems.push({ kind: "unknown", path, message: `${path} ${describeUnknownTarget(name)}` });
    else if (error) problems.push({ kind: "unpublished", path, message: `publishing ${path} failed: ${error}` });
    else if (rollout && digest !== undefined && !finding) {
      const stalled = `has made no progress since ${timestamp(rollout.progressAt)}: ${rollout.message}; see to that, or ${RUN_WORKER}`;
      const message = `the rollout of ${path} ${rollout.stuck ? `is stuck: ${rollout.message}` : stalled}`;
      problems.push({ kind: "unpublished", path, message, from: overdueAt(rollout) });
    } else if (task && !(rollout && digest !== undefined)) {
      const message = `${task.cause ? `${path} ${task.cause}` : `publishing ${path} was interrupted`}; ${RUN_WORKER}`;
      problems.push({ kind: "unpublished", path, message, unfinished: true });
    } else if (finding) {
      const fix = finding.changed ? `; write it again with \`lockkeeper env approve ${name} ${path}\`` : "";
      problems.push({
        kind: finding.changed ? "unpublished" : "unverified",
        path,
        message: `${path} ${finding.message}${fix}`,
      });
    }
  }
  for (const { name: path, expiresAt } of ledger.targets.values()) {
    if (expiresAt === undefined) continue;
    const fix = "keep a worker running, which replaces it in time if its provider gives a newer one";
    const message = `${path} holds a credential that expired at ${timestamp(expiresAt)}; ${fix}`;
    problems.push({ kind: "expiring", path, message, from: expiresAt });
  }
  if (publish && !publish.routine && (!publish.retry || publish.retry.error)) {
    const message = `its last change has not been checked and published everywhere; ${publish.retry?.error ?? RUN_WORKER}`;
    problems.push({ kind: "unpublished", message, unfinished: true });
  }
  for (const { path, dead, message: reason } of managerFindings.filter(({ path }) => leases?.paths.includes(path))) {
    const message = clauses(`its manager can neither make nor drop a user: ${reason}`, `mend that, and ${VERIFY}`);
    problems.push({ kind: dead ? "manager" : "unverified", path, message });
  }
  for (const schedule of ledger.schedules.values()) problems.push(...scheduleProblems(ledger, schedule));
  for (const webhook of webhooks) problems.push(...webhookProblems(name, webhook));
  return problems.map((problem) => ({ ...problem, environment: name }));
}

/** Those that count now. */
export function presentProblems(problems: readonly KnownProblem[], now: number, running: boolean): Problem[] {
  return problems
    .filter(({ from = now, unfinished }) => from <= now && !(running && unfinished))
    .map(({ kind, environment, path, message }) => ({ kind, environment, path, message }));
}

function* rotatorProblems(environment: string, rotator: RotatorRecord): Generator<KnownProblem> {
  const { path, heldBack, approval, lastResult, moved, clockWasAhead, credentials, finding, fellBack } = rotator;
  const [verify, end] = [taskOf(rotator, "verify")?.retry?.error, taskOf(rotator, "end")];
  if (heldBack) yield { kind: "held-back", message: `${path} is held back: ${heldBack}` };
  else if (fellBack) {
    const message = `${path} serves its previous credential again, since the current one stopped working: ${fellBack}`;
    yield { kind: "dead", message: `${message}; ${unknownFix(environment)}` };
  } else if (hasUnknown(rotator)) yield { kind: "unknown", message: `${UNKNOWN_SLOT}; ${unknownFix(environment)}` };

  if (approval.refusal) yield { kind: "unapproved", message: `${path} ${approval.refusal}` };
  else if (rotator.userGone) yield { kind: "held-back", message: `${path} is held back: ${USER_GONE}` };
  else if (moved) {
    const fix = verify ? clauses(verify, "put the address back, or rotate it") : RUN_WORKER;
    const message = `the credential of ${path} has not signed in at its new address, or since its user left the inputs: ${fix}`;
    yield { kind: "unverified", message, unfinished: !verify };
  } else if (verify) {
    const message = `after an interrupted run, a credential of ${path} does not sign in: ${verify}`;
    yield { kind: "dead", message: clauses(message, "unless its server is only down, rotate it") };
  } else if (finding && !heldBack) {
    const fix = finding.fallsBack
      ? `the previous one does, so ${RUN_WORKER} to serve that, or rotate it`
      : finding.dead && isMendedByRotating(finding.reason)
        ? "rotate it"
        : `mend that, and ${VERIFY}`;
    yield { kind: finding.dead ? "dead" : "unverified", message: clauses(finding.message, fix) };
  }

  if (isInDoubt(rotator)) yield { kind: "in-doubt", message: describeDoubt(environment, path), unfinished: true };
  else if (owesRevocation(rotator)) {
    const error = lastResult?.error;
    const message = `${describeOwed(environment, rotator)}${error ? `. The last attempt failed: ${error}` : ""}`;
    yield { kind: "failed", message, unfinished: !error };
  } else if (lastResult?.error) {
    const fix = `once that is mended, run \`lockkeeper env rotate ${environment} ${path}\``;
    // A rotator need not say why a sign-in failed, and then only a person can tell.
    const ifLost =
      plannedOf(rotator)?.value === undefined ? "" : ", with --resolve retry if the new credential is gone";
    yield { kind: "failed", message: clauses(`rotating ${path} failed: ${lastResult.error}`, fix + ifLost) };
  } else if (plannedOf(rotator)?.rotation?.rolloutOverdueAt !== undefined) {
    const message = `the rotation of ${path} waits for the readers of its previous credential to restart; ${ROLLOUT_FIX}`;
    yield { kind: "failed", message, from: plannedOf(rotator)?.rotation?.rolloutOverdueAt };
  } else if (plannedOf(rotator))
    yield { kind: "failed", message: `the rotation of ${path} was interrupted; ${RUN_WORKER}`, unfinished: true };

  if (rotator.revived) {
    const fix = `run \`lockkeeper env rotate ${environment} ${path} --revoke --end-sessions\``;
    const message = `the password of ${rotator.revived} was ended, and someone has set one again; ${fix}`;
    yield { kind: "unretired", message };
  }
  if (rotator.owedRevocation?.stopped) yield { kind: "unretired", message: describeOwed(environment, rotator) };
  if (credentials.some((each) => isOld(each) && (each.heldBy?.length ?? 0) > 0 && !awaitsRollout(each))) {
    const message = `a publish target still holds an old credential of ${path}; mend or remove it, and ${RUN_WORKER}`;
    yield { kind: "unpublished", message, unfinished: true };
  }
  const overdue = earliest(credentials.filter(awaitsRollout).map(({ rolloutOverdueAt }) => rolloutOverdueAt));
  if (overdue !== undefined) {
    const message = `an old credential of ${path} is kept alive for a rollout that does not finish; ${ROLLOUT_FIX}`;
    yield { kind: "unpublished", message, from: overdue };
  }
  const uses = usesOf(rotator);
  for (const usage of uses.filter(({ inUse }) => inUse?.isLate)) {
    const fix = useFix(usage, `\`lockkeeper env rotate ${environment} ${path} --force\``);
    const message = `an old credential of ${path} is kept, since it is still used by ${describeUse(usage)}; ${fix}`;
    yield { kind: "in-use", message };
  }
  if (end) {
    const error = end.retry?.error;
    const isEnding = rotator.revocation !== undefined || credentials.some(({ phase }) => phase === "ending");
    const waitsForItsTime = !error && (!isEnding || uses.length > 0);
    yield {
      kind: "unretired",
      message: `an old credential of ${path}, or its sessions, should have ended${error ? `: ${error}` : `; ${RUN_WORKER}`}`,
      from: end.at + (waitsForItsTime ? OVERDUE_AFTER : 0),
      unfinished: !error,
    };
  }
  if (clockWasAhead) {
    const fix = `check the clocks, and rotate it or run \`lockkeeper env approve ${environment}\``;
    yield { kind: "clock", message: `${path} was rotated by a clock that was ahead, so its age is unknown; ${fix}` };
  }
}

function* outlookProblems(ledger: Ledger, { id, path, outlook }: RotatorRecord): Generator<KnownProblem> {
  const { error, reason, expiresAt } = outlook ?? {};
  if (error !== undefined) {
    const message = clauses(
      `${path} cannot be rotated with its managing credential: ${error}`,
      `mend that, and ${VERIFY}`,
    );
    yield { kind: isDead(reason) ? "manager" : "unverified", message };
  }
  if (expiresAt === undefined) return;
  const covering = [...ledger.schedules.values()].filter((each) =>
    coverage(each, ledger).rotators.some((rotator) => rotator.id === id),
  );
  const nextRun = earliest(covering.map(nextRunOf));
  if (nextRun !== undefined && nextRun < expiresAt) return;
  const when = nextRun === undefined ? "and no schedule replaces it" : `before its next run at ${timestamp(nextRun)}`;
  yield {
    kind: "expiring",
    message: `the credential of ${path} expires at ${timestamp(expiresAt)}, ${when}; rotate it before then, or extend it at the target and ${VERIFY}`,
    from: nextRun === undefined ? expiresAt - EXPIRY_NOTICE : undefined,
  };
}

function* scheduleProblems(ledger: Ledger, schedule: ScheduleRecord): Generator<KnownProblem> {
  const { id, paused, dueAt, owed } = schedule;
  const due = owed?.firstDue ?? dueAt;
  if (paused || due === undefined) return;
  for (const path of schedule.rotators.length > 0 ? coverage(schedule, ledger).missing : []) {
    yield {
      kind: "schedule",
      path,
      message: `schedule ${id} names ${path}, which is no rotator any more; edit or remove it`,
    };
  }
  yield { kind: "overdue", message: `schedule ${id} has been due since ${timestamp(due)}`, from: due + OVERDUE_AFTER };
}

/** Whether a sign-in that failed was refused, and did not merely go unanswered. */
export function isDead(reason: SignInFailure | undefined): boolean {
  return reason !== "unreachable" && reason !== "busy";
}

/** A host rule, an expired role or a full server would turn a new credential away too. */
export function isMendedByRotating(reason: SignInFailure | undefined): boolean {
  return reason === undefined || reason === "wrong-credential";
}

export const HELD_BACK_FIX: string =
  "Record the live one with `lockkeeper env adopt`, rotate it with --force, or run `lockkeeper resume` to try it again";

export const UNCHECKED_SINCE_RESTORE: string = `after a restore, its credential has not signed in yet. ${HELD_BACK_FIX}`;

export const USER_GONE: string =
  "the user of its credential has left the inputs and does not sign in, as after a rename. Rotate it, or record the " +
  "credential under its new name with `lockkeeper env adopt`";

export const UNKNOWN_SLOT: string =
  "its accounts may hold a credential that this store does not have, and that an application uses";

export function unknownFix(environment: string): string {
  return `record the one in use with \`lockkeeper env adopt\`, or let it be overwritten with \`lockkeeper env approve ${environment}\` or --force`;
}

export function describeUnknownTarget(environment: string): string {
  return (
    "may hold something newer than the backup that this store came from, so it is not written; record that with " +
    `\`lockkeeper env adopt\` or \`env set\`, or publish over it with \`lockkeeper env approve ${environment}\``
  );
}

export function describeOwed(environment: string, { path, owedRevocation: owed }: RotatorRecord): string {
  const rotate = `lockkeeper env rotate ${environment} ${path}`;
  const again = `\`${rotate} --revoke${owed?.endSessions ? " --end-sessions" : ""}${owed?.forced ? " --force" : ""}\``;
  const byHand = `end it at the target, and run \`${rotate} --resolve forget\``;
  const state = `the revocation of ${path} is not done, so an old credential may still work`;
  if (owed?.stopped === "cannot-retire") return `${state}, and this rotator has no retire step; ${byHand}`;
  if (owed?.stopped) return `${state}, and its state was replaced or restored since; run ${again}, or ${byHand}`;
  return `${state}; the worker tries again, as does ${again}`;
}

export function describeDoubt(environment: string, path: string): string {
  return (
    `the rotation of ${path} in ${environment} is in doubt: it began and did not report back, so the stored credential may not work. ` +
    `Look at the target, then run \`lockkeeper env rotate ${environment} ${path} --resolve keep\` (or \`retry\`)`
  );
}
