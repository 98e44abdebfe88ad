import { messageOf } from "../common/errors.js";
import { clauses } from "../common/text.js";
import { type Finding, isBlocker } from "../contract/finding.js";
import { type Step, TargetRefused } from "../contract/steps.js";
import { findingText } from "./findings.js";

/**
 * Runs each of `closers`, whatever becomes of the others, and returns how many sessions they closed. It then fails for
 * those that failed, and for the blockers among `findings`.
 */
export async function closeEverywhere(
  step: Pick<Step, "assertHeld" | "warn">,
  closers: readonly (() => Promise<number>)[],
  findings: readonly Finding[] = [],
): Promise<number> {
  const left = findings.filter(isBlocker).map(findingText);
  let closed = 0;
  for (const close of closers) {
    await step.assertHeld();
    try {
      closed += await close();
    } catch (error) {
      left.push(messageOf(error));
    }
  }
  if (left.length > 0) throw new TargetRefused(clauses(...new Set(left)));
  for (const { message } of findings) step.warn(message);
  return closed;
}
