// One rotator's part in a rotation, from its plan up to the transition that the wave commits.

import type { RotateOptions, RotatorOutcome } from "../api/rotation.js";
import { isLockkeeperError, LockkeeperError } from "../common/errors.js";
import { isPlainObject, type Json } from "../common/json.js";
import { clauses } from "../common/text.js";
import { markSecrets, Secret } from "../contract/marked.js";
import { decodeMarked, encodeMarked } from "../contract/marked-json.js";
import type { Steps } from "../contract/steps.js";
import {
  abandoned,
  cancelled,
  journalled,
  returned,
  switched,
  type Transition,
  waivedBy,
} from "../credentials/life.js";
import { describeDoubt } from "../credentials/problems.js";
import type { Credential, Rotation, RotatorRecord } from "../credentials/records.js";
import { liveOf, plainValue, plannedOf, previousOf, stateOf } from "../credentials/state.js";
import type { ResolvedRotator } from "../environments/resolved-rotator.js";
import { formatJson, isState } from "../language/index.js";
import { CANNOT_RETIRE, isRetargeted } from "./decision.js";
import type { Run } from "./run.js";

const UNUSABLE: string =
  "rotate returned something that is not a state, which must be an object. It is kept as a secret under state.returned; " +
  "see it with `lockkeeper env get --show-secrets`, and set the state with --force";

/** How far one rotator got. Nothing of it is committed yet. */
export interface Attempt {
  readonly status: RotatorOutcome["status"];
  readonly message?: string;
  readonly retryAt?: number;
  /** Ends the rotation that is in the journal. */
  readonly finish?: Transition;
}

/** The journal of a new rotation, or that of the unfinished one with this command's flags. It changes nothing. */
export async function prepare(rotator: ResolvedRotator, options: RotateOptions, now: number): Promise<Rotation> {
  const { steps, rotationId: id, address, inputs } = rotator;
  const begun = plannedOf(rotator.record)?.rotation;
  const revoke = options.revoke ? { endSessions: options.endSessions === true } : begun?.revoke;
  const waived = options.revoke || !begun ? waivedBy(options) : begun.waived;
  if (begun) return { ...begun, revoke, waived, rolloutOverdueAt: undefined };
  const plan = steps && ((await rotator.run("prepare", (step) => steps.prepare(step))) ?? null);
  const stepped = steps && { plan: plan ?? null, overwrites: steps.applyEndsPrevious(inputs) };
  return { id, started: now, accounts: address.accounts, waived, revoke, steps: stepped };
}

/** Does at the target what the journal says. `isResumed` if an earlier run may have done some of it. Never throws. */
export async function perform(
  run: Run,
  rotator: ResolvedRotator,
  options: RotateOptions,
  isResumed: boolean,
): Promise<Attempt> {
  const { steps } = rotator;
  const planned = plannedOf(rotator.record) as Credential;
  const rotation = planned.rotation as Rotation;
  try {
    if (rotation.returned !== undefined) return answer(run, rotator, rotation, rotation.returned);
    if (options.resolve === "keep") return await giveUp(run, rotator, planned, options);
    return await (steps ? inSteps(run, rotator, steps, options, isResumed) : whole(run, rotator, rotation, isResumed));
  } catch (error) {
    return { status: "failed", message: rotator.describe(error) };
  }
}

/** Changes the journal of this rotation, unless an edit has dropped it. */
function inJournal(rotation: Rotation, value?: Json): Transition {
  return (record: RotatorRecord): RotatorRecord =>
    plannedOf(record)?.rotation?.id === rotation.id ? journalled(record, rotation, value) : record;
}

async function inSteps(
  run: Run,
  rotator: ResolvedRotator,
  steps: Steps,
  options: RotateOptions,
  isResumed: boolean,
): Promise<Attempt> {
  const { id } = rotator.record;
  const planned = plannedOf(rotator.record) as Credential;
  const rotation = planned.rotation as Rotation;
  const { plan } = rotation.steps as NonNullable<Rotation["steps"]>;
  rotator.conceal(plan);
  let credential = options.resolve === "retry" ? undefined : await unlessLost(rotator, plainValue(planned));
  if (credential === undefined) {
    // A credential that the next `apply` removes must not be the one that a later run verifies.
    if (planned.value !== undefined) await run.journal(id, inJournal(rotation));
    try {
      rotator.permit = run.permit(id);
      credential = await rotator.run("apply", (step) => steps.apply(step, plan));
    } catch (error) {
      // On a later attempt a refusal says nothing about what the first one did.
      if (isResumed || !isLockkeeperError(error, "target-refused")) throw error;
      return { status: "failed", message: rotator.describe(error), finish: cancelled };
    }
    if (credential === undefined || credential === null)
      throw new LockkeeperError("invalid", "apply returned no credential");
    run.targetWrites.set(id, { credential });
    if (isInvented(rotator.conceal(credential), plan))
      await run.journal(id, inJournal(rotation, rotator.encode(credential)));
    await rotator.verify(credential);
  }

  const canRetire = steps.retire !== undefined;
  if (!canRetire && (rotation.revoke || rotator.inputs.retireAfter !== undefined)) rotator.warnings.add(CANNOT_RETIRE);
  const value = rotator.encode(credential);
  const means = { canRetire, isHere: (each: Credential): boolean => rotator.isHere(each) };
  return {
    status: "succeeded",
    finish: (record: RotatorRecord): RotatorRecord => switched(record, value, means, run.now),
  };
}

/**
 * Verifies the credential that an earlier run journalled. Gives nothing if the target has lost it, as in a failover or
 * to someone who tidied up. Nobody was given it, so `apply` can make another.
 */
async function unlessLost(rotator: ResolvedRotator, credential: Json | undefined): Promise<Json | undefined> {
  if (credential === undefined) return undefined;
  try {
    await rotator.verify(credential);
    return credential;
  } catch (error) {
    if ((await rotator.signIn(credential))?.reason === "wrong-credential") return undefined;
    throw error;
  }
}

async function whole(run: Run, rotator: ResolvedRotator, rotation: Rotation, isResumed: boolean): Promise<Attempt> {
  const { plugin, markedInputs, record } = rotator;
  let state: Json;
  try {
    rotator.permit = run.permit(record.id);
    const next = await rotator.run("rotate", (step) => plugin.rotate(markedInputs, stateOf(record), step));
    if (next === undefined || next === null) throw new LockkeeperError("in-doubt", "rotate returned no state");
    state = encodeMarked(markSecrets(next, plugin.schemas.state));
  } catch (error) {
    const interrupted =
      isLockkeeperError(error, "timeout") || isLockkeeperError(error, "in-doubt") || run.ports.signal?.aborted;
    if (!interrupted && !isResumed) return { status: "failed", message: rotator.describe(error), finish: cancelled };
    return {
      status: "in-doubt",
      message: `${rotator.describe(error)}; ${describeDoubt(run.environment, record.path)}`,
    };
  }
  const answered = { ...rotation, returned: state };
  run.targetWrites.set(record.id, { answered });
  await run.journal(record.id, inJournal(answered));
  run.targetWrites.set(record.id, {});
  return answer(run, rotator, rotation, state);
}

function answer(run: Run, rotator: ResolvedRotator, { revoke }: Rotation, encoded: Json): Attempt {
  const state = decodeMarked(encoded);
  if (isState(state)) {
    if (revoke || rotator.inputs?.retireAfter !== undefined) rotator.warnings.add(CANNOT_RETIRE);
    return { status: "succeeded", finish: (record: RotatorRecord): RotatorRecord => returned(record, state, run.now) };
  }
  // It may be the only copy of a live credential, so it is saved although it cannot be used.
  const finish = (record: RotatorRecord): RotatorRecord => {
    const before = stateOf(record);
    const kept = { ...(isPlainObject(before) && before), returned: new Secret(formatJson(state)) };
    return { ...returned(record, kept, run.now), heldBack: UNUSABLE };
  };
  return { status: "failed", message: UNUSABLE, finish };
}

async function giveUp(
  run: Run,
  rotator: ResolvedRotator,
  planned: Credential,
  { force }: RotateOptions,
): Promise<Attempt> {
  const { steps, record } = rotator;
  const stepped = planned.rotation?.steps;
  const credential = plainValue(planned);
  let undone = true;
  if (stepped) {
    try {
      if (!steps || isRetargeted(rotator))
        throw new LockkeeperError("unfinished", "the rotator has changed since the rotation began");
      rotator.conceal(stepped.plan);
      rotator.permit = run.permit(record.id);
      if (steps.abandon) await rotator.run("abandon", (step) => steps.abandon?.(step, stepped.plan));
      else if (steps.retire && credential !== undefined)
        await rotator.run("abandon", async (step) => steps.retire?.(step, credential));
      else undone = !rotator.isVerifiable;
    } catch (error) {
      const message = `cannot undo it at the target: ${rotator.describe(error)}`;
      if (!force) return { status: "failed", message: clauses(message, "add --force to give it up all the same") };
      rotator.warnings.add(message);
      undone = false;
    }
  }
  const previousWorks =
    stepped?.overwrites && steps && (await rotator.trySignIn(plainValue(previousOf(record)))) === undefined;
  const how = { undone, previousWorks, canRetire: steps?.retire !== undefined && undone };
  return gaveUp(run, how, await whatIsKept(rotator));
}

async function whatIsKept(rotator: ResolvedRotator): Promise<string | undefined> {
  const live = liveOf(rotator.record);
  if (!live) return "; there is no current credential, so check whatever the application signs in with";
  if (!rotator.steps) return undefined;
  const refusal = await rotator.trySignIn(plainValue(live));
  return refusal ? `; the current credential does not sign in: ${refusal}` : " and kept the current credential";
}

export function gaveUp(
  run: Run,
  how: Parameters<typeof abandoned>[1],
  kept = "; whether the current credential still works was not checked",
): Attempt {
  return {
    status: "skipped",
    message: `gave up the unfinished rotation${kept}`,
    finish: (record: RotatorRecord): RotatorRecord => abandoned(record, how, run.now),
  };
}

/** A credential whose secrets are all in the plan is already in the journal, which saves a flush. */
function isInvented(secrets: readonly string[], plan: Json): boolean {
  const planned = JSON.stringify(plan);
  return secrets.length === 0 || secrets.some((secret) => !planned.includes(JSON.stringify(secret)));
}
