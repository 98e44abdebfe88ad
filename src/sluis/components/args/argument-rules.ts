// The rules that only a Pulumi program's arguments need.
import * as pulumi from "@pulumi/pulumi";
import { isPlainObject } from "../../../common/json.js";
import type { At } from "../../validation/findings.js";
import { type Rule, readValue, required, scalar } from "../../validation/rules.js";
import { draft, expecting, isPending, whenResolved } from "./pending.js";
import { type ArgumentAt, Refusals } from "./refusals.js";

/** Also accepts an Output or a Promise. Its value is held to the rule when it arrives, and fails whatever uses it. */
export function orOutput<T>(rule: Rule<T>): Rule<pulumi.Input<T>> {
  return {
    ...rule,
    takesOutput: true,
    read(value: unknown, at: At): pulumi.Input<T> | undefined {
      if (!isPending(value)) return rule.read(value, at);
      const checked = whenResolved(value, (resolved: unknown) => {
        const late = new Refusals((at as ArgumentAt).refusals.subject);
        readValue(required(rule), resolved, late.at(at.path));
        late.throwIfAny();
        return resolved;
      });
      return expecting(checked, draft(value) ?? rule.example) as pulumi.Input<T>;
    },
  };
}

/** Accepts what `orOutput` does, and gives it as an Output. */
export function asOutput(rule: Rule<string>): Rule<pulumi.Output<string>> {
  const input = orOutput(rule);
  return {
    ...input,
    read(value: unknown, at: At): pulumi.Output<string> | undefined {
      const read = input.read(value, at);
      return read === undefined ? undefined : pulumi.output(read);
    },
  };
}

export function callback<T extends (...args: never[]) => unknown>(): Rule<T> {
  return scalar("a function", (value) => typeof value === "function");
}

/** An object that is checked elsewhere, or not ours to check. */
export function anyObject<T>(): Rule<T> {
  return scalar("an object", (value) => typeof value === "object" && !Array.isArray(value));
}

/** A rule for an object that a caller obtains and does not write, under the name of where it comes from. */
export function obtained<T>(expects: string, rule: Rule<T>): Rule<T> {
  return {
    expects,
    read: (value, at) => (isPlainObject(value) ? rule.read(value, at) : at.refuse(`must be ${expects}`)),
  };
}

/** An object that has one of two fields and not both. */
export function exactlyOne<T>(rule: Rule<T>, first: keyof T & string, second: keyof T & string): Rule<T> {
  return {
    ...rule,
    read(value: unknown, at: At): T | undefined {
      const read = rule.read(value, at);
      if (!isPlainObject(value)) return read;
      const { refusals } = at as ArgumentAt;
      const [a, b] = [value[first] ?? undefined, value[second] ?? undefined];
      if (a === undefined && b === undefined) refusals.add(at.to(first).path, "is required", `set it or ${second}`);
      refusals.exclusive(at.to(first).path, a, { [at.to(second).path]: b });
      return read;
    },
  };
}
