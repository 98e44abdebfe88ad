import { type Rule, readValue, required } from "../../validation/rules.js";
import { Refusals } from "./refusals.js";

/**
 * Checks a component's arguments and throws all refusals as one error. Call it before `super()`, and go on with the
 * arguments that it returns: their Outputs are held to the rules too.
 *
 * `relate` checks the arguments against each other. It runs even when some were refused, and sees those as absent, at
 * any depth, so it must not count on a required one.
 */
export function checkArgs<T>(
  subject: string,
  args: T,
  rule: Rule<NoInfer<T>>,
  relate?: (args: Partial<T>, refusals: Refusals) => void,
): T {
  const refusals = new Refusals(subject);
  const checked = readValue(required(rule), args ?? {}, refusals.at(""));
  if (checked !== undefined) relate?.(checked, refusals);
  refusals.throwIfAny();
  return checked as T;
}
