// Nobody watches a credential while its rotator is out of the definition, so it signs in before it is served again.
import type { SignInFailure } from "../contract/steps.js";
import {
  foundUnknown,
  mayHaveOverwrittenPrevious,
  previousLost,
  type Transition,
  verified,
} from "../credentials/life.js";
import { HELD_BACK_FIX, isDead, UNCHECKED_SINCE_RESTORE } from "../credentials/problems.js";
import type { RotatorRecord } from "../credentials/records.js";
import { liveOf, plainValue, previousOf } from "../credentials/state.js";
import { describeSignIn, type ResolvedRotator } from "./resolved-rotator.js";

/** What signing in makes of `record`. There is no `rotator` if its inputs are not known without a provider. */
export async function checkOnReturn(
  record: RotatorRecord,
  rotator: ResolvedRotator | undefined,
  now: number,
): Promise<Transition> {
  const live = liveOf(record);
  if (!live || !(record.managed || record.heldBack)) return (each) => each;
  if (rotator ? !rotator.isVerifiable : record.unverifiable)
    return (each) => (each.heldBack === UNCHECKED_SINCE_RESTORE ? { ...each, heldBack: undefined } : each);
  if (!rotator) return unverified("the current credential has not signed in since its rotator came back");
  // At another address, the move is what has to be confirmed.
  if (!rotator.isHere(live)) return (each) => each;

  const current = await signIn(rotator, record, "current");
  if (current) {
    if (!isDead(current.reason)) return unverified(current.message);
    const heldBack = `since its rotator came back, ${current.message}. ${HELD_BACK_FIX}`;
    return (each) => ({ ...foundUnknown(each, each.accounts, now), heldBack });
  }
  const previous = mayHaveOverwrittenPrevious(record) ? undefined : await signIn(rotator, record, "previous");
  return (each: RotatorRecord): RotatorRecord => {
    const served = { ...verified(each, now), heldBack: undefined, finding: undefined };
    if (!previous) return served;
    // Whoever overwrote `previous` has a newer credential in its slot.
    return isDead(previous.reason)
      ? foundUnknown(previousLost(served, now), each.accounts, now)
      : unverified(previous.message)(served);
  };
}

/** For whoever brought it back, if all is not well. */
export function returnNotice({ path, heldBack, finding }: RotatorRecord): string | undefined {
  if (heldBack) return `${path}: is held back: ${heldBack}`;
  return finding && `${path}: is unverified: ${finding.message}`;
}

async function signIn(
  rotator: ResolvedRotator,
  record: RotatorRecord,
  slot: "current" | "previous",
): Promise<{ message: string; reason?: SignInFailure } | undefined> {
  // The step is told of these credentials, and their secrets are kept out of its message.
  const before = rotator.record;
  rotator.record = record;
  const failure = await rotator.signIn(plainValue(slot === "current" ? liveOf(record) : previousOf(record)));
  rotator.record = before;
  return failure && { ...failure, message: describeSignIn(slot, failure) };
}

function unverified(message: string): Transition {
  return (record: RotatorRecord): RotatorRecord => ({ ...record, finding: { dead: false, message } });
}
