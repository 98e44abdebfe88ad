// The validator of the library: one set of rules reads both the components' arguments and sluis's documents.
import { defined, isPlainObject, own } from "../../common/json.js";
import { didYouMean } from "../../common/nearest.js";
import { holdsOutputWarning } from "../facts/index.js";
import { type At, UNRESOLVED } from "./findings.js";

export const MAX_DEPTH = 64;

/** Accepts values of type `T`. No refusal repeats a value of the wrong form, which may be a misplaced secret. */
export interface Rule<T = unknown, IsRequired extends boolean = boolean> {
  /** What is accepted, as it reads after "must be". */
  readonly expects: string;
  /** An accepted value of the usual length. It stands in for an Output in a `draft`. */
  readonly example?: unknown;
  readonly required?: IsRequired;
  readonly takesOutput?: boolean;
  /**
   * Returns a copy of the value, or nothing to leave it out. A document's copy has the form that is rendered: fields
   * in their declared order, names sorted, and nothing empty.
   */
  read(value: unknown, at: At): T | undefined;
}

/** The type that a rule accepts. */
export type ValueOf<R> = R extends Rule<infer T> ? T : never;

type RequiredKeys<F> = { [K in keyof F]: F[K] extends Rule<unknown, true> ? K : never }[keyof F];

/**
 * The type of an object with these fields, as in `interface Login extends Infer<typeof loginFields> {}`. It maps over
 * their own keys, which is what keeps their doc comments. Fields that are spread in from another file lose theirs in the
 * built declarations, so extend that file's type instead.
 */
export type Infer<F> = { [K in keyof (Partial<F> & Pick<F, RequiredKeys<F>>)]: ValueOf<F[K]> };

/** `T` with `V` as the type of the fields `K`, for a type that takes a parameter. It keeps the doc comments too. */
export type Retyped<T, K extends keyof T, V> = { [P in keyof T]: P extends K ? V : T[P] };

/** For every field of a type a rule that accepts that field's type, so that neither can part from the other. */
type Shape<T> = { readonly [K in keyof T]-?: Rule<T[K]> };

/** Applies a rule to a value that may be absent or an Output. */
export function readValue<T>(rule: Rule<T>, value: unknown, at: At): T | undefined {
  // In YAML, null is a key with nothing after it, which is a slip.
  if (value === undefined || (value === null && !at.inDocument)) {
    if (!rule.required) return undefined;
    return at.refuse(at.inDocument ? "is required" : `is required; set it to ${rule.expects}`);
  }
  // This is Pulumi's own test for an Output. Documents are read without loading Pulumi.
  if (!rule.takesOutput && (value instanceof Promise || Object(value).__pulumiOutput === true)) {
    return at.refuse(`must be known when the program runs; pass ${rule.expects}, not an Output or Promise`);
  }
  return rule.read(value, at);
}

export function required<T>(rule: Rule<T>): Rule<T, true> {
  return { ...rule, required: true };
}

/** A rule for one plain value. */
export function scalar<T>(expects: string, accepts: (value: unknown) => boolean, example?: unknown): Rule<T> {
  return { expects, example, read: (value, at) => (accepts(value) ? (value as T) : at.refuse(`must be ${expects}`)) };
}

/** A string that passes `test`, which may admit the empty one. */
export function stringThat(expects: string, test: (value: string) => boolean, example?: string): Rule<string> {
  return {
    expects,
    example,
    read(value: unknown, at: At): string | undefined {
      if (typeof value !== "string") {
        const quotable = typeof value === "number" || typeof value === "boolean";
        return at.refuse(`must be ${expects}${quotable ? "; write it as a string, in quotes" : ""}`);
      }
      if (holdsOutputWarning(value)) {
        const fix = at.inDocument ? "" : "; build it with pulumi.interpolate";
        return at.refuse(`holds an Output that was turned into text${fix}`);
      }
      if (at.inDocument && value === UNRESOLVED) return value;
      return test(value) ? value : at.refuse(`must be ${expects}`);
    },
  };
}

/** A string that is not empty and passes `test`. */
export function textThat(
  expects: string,
  test?: RegExp | ((value: string) => boolean),
  example: string = "x",
): Rule<string> {
  const passes = (value: string): boolean => (test instanceof RegExp ? test.test(value) : (test?.(value) ?? true));
  return stringThat(expects, (value) => value !== "" && passes(value), example);
}

export const text: Rule<string> = textThat("a string that is not empty");
/** Any string, the empty one too. */
export const anyText: Rule<string> = stringThat("a string", () => true, "");
/** Also accepts the empty string, which is how a component's output says "none". */
export function orEmpty(rule: Rule<string>): Rule<string> {
  return { ...rule, read: (value, at) => (value === "" ? value : rule.read(value, at)) };
}

export const flag: Rule<boolean> = scalar("true or false", (value) => typeof value === "boolean");

export function integer(min: number, max?: number): Rule<number> {
  return scalar(
    max === undefined ? `a whole number of at least ${min}` : `a whole number from ${min} to ${max}`,
    (value) => Number.isSafeInteger(value) && (value as number) >= min && (value as number) <= (max ?? Infinity),
  );
}

export function oneOf<const T extends string | number | boolean>(values: readonly T[]): Rule<T> {
  const expects = values.length === 1 ? String(values[0]) : `one of ${values.join(", ")}`;
  return scalar(expects, (value) => values.includes(value as T), values[0]);
}

/** Takes `first` for the values that `isFirst` picks, so that a refusal speaks of the form that was meant. */
export function either<A, B>(isFirst: (value: unknown) => boolean, first: Rule<A>, second: Rule<B>): Rule<A | B> {
  return {
    expects: `${first.expects}, or ${second.expects}`,
    read: (value, at) => (isFirst(value) ? first : second).read(value, at),
  };
}

/** Goes on with a value that passed `rule`. What `next` returns takes its place. */
export function andThen<T>(rule: Rule<T>, next: (value: T, at: At) => T | undefined): Rule<T> {
  return {
    ...rule,
    read(value: unknown, at: At): T | undefined {
      const before = at.findings.length;
      const read = rule.read(value, at);
      return read === undefined || at.findings.length > before ? read : next(read, at);
    },
  };
}

/** Adds a check of a value that passed `rule`. `problem` returns the rule it breaks and the fix, if any. */
export function refine<T>(rule: Rule<T>, problem: (value: T) => string | undefined): Rule<T> {
  return andThen(rule, (value, at) => {
    const found = problem(value);
    return found === undefined ? value : at.refuse(found);
  });
}

/** A list, dropped whole when one of its items is. */
export function list<T>(item: Rule<T>, limits: { nonEmpty?: boolean; unique?: boolean } = {}): Rule<T[]> {
  const expects = `a list${limits.nonEmpty ? " of at least one item" : ""}, each ${item.expects}`;
  const present = required(item);
  return {
    expects,
    example: [item.example],
    read(value: unknown, at: At): T[] | undefined {
      if (!Array.isArray(value) || (limits.nonEmpty && value.length === 0)) return at.refuse(`must be ${expects}`);
      const items = Array.from(value, (each, index) => readValue(present, each, at.to(index)));
      const seen = new Set<unknown>();
      for (const [index, each] of items.entries()) {
        if (limits.unique && typeof each === "string" && seen.has(each)) {
          at.to(index).refuse(`repeats ${at.inDocument ? "an earlier item" : `"${each}"`}; list it once`);
        }
        seen.add(each);
      }
      return items.includes(undefined) ? at.omit() : (items as T[]);
    },
  };
}

/** An object whose keys are the author's own. */
export function record<T>(
  item: Rule<T>,
  limits: { key?: Rule<string>; nonEmpty?: boolean; most?: number } = {},
): Rule<Record<string, T>> {
  return entries(`an object, each value ${item.expects}`, limits, (name, value, at) => {
    const before = at.findings.length;
    limits.key?.read(name, at);
    for (const finding of at.findings.slice(before)) finding.message = `the name ${finding.message}`;
    return readValue(item, value, at);
  });
}

/** An object with any of these keys. */
export function keyedBy<const K extends string, T>(keys: readonly K[], item: Rule<T>): Rule<Partial<Record<K, T>>> {
  return entries(`an object by ${keys.join(", ")}`, {}, (name, value, at) =>
    keys.includes(name as K)
      ? readValue(item, value, at)
      : at.refuse(`is not one of ${keys.join(", ")}${didYouMean(name, keys)}`),
  ) as Rule<Partial<Record<K, T>>>;
}

function entries<T>(
  expects: string,
  { nonEmpty, most = Infinity }: { nonEmpty?: boolean; most?: number },
  readEntry: (name: string, value: unknown, at: At) => T | undefined,
): Rule<Record<string, T>> {
  return {
    expects,
    example: {},
    read(value: unknown, at: At): Record<string, T> | undefined {
      if (!isPlainObject(value)) return refuseAsObject(expects, at);
      const names = Object.keys(defined(value));
      if (nonEmpty && names.length === 0) return at.refuse("must have at least one entry");
      if (names.length > most) at.refuse(`must have at most ${most} entries`);
      if (at.inDocument && names.length === 0) return undefined;
      if (at.inDocument) names.sort(byBytes);
      return defined(Object.fromEntries(names.map((name) => [name, readEntry(name, value[name], at.to(name)) as T])));
    },
  };
}

export function byBytes(a: string, b: string): number {
  return Buffer.compare(Buffer.from(a), Buffer.from(b));
}

interface ObjectOptions {
  /** Sees the object as given, for rules that span its fields. */
  also?(given: Record<string, unknown>, at: At): void;
  /** What replaced each former field. */
  removed?: Record<string, string>;
}

/** An object with these fields and no others. */
export function object<F extends Record<string, Rule>>(fields: F, options: ObjectOptions = {}): Rule<Infer<F>> {
  const rules = Object.entries(fields);
  const names = Object.keys(fields);
  const needed = names.filter((name) => fields[name]?.required);
  const expects = needed.length > 0 ? `an object with ${needed.join(", ")}` : "an object";
  const whyNot = (name: string, at: At): string => {
    const instead = own(options.removed, name);
    if (instead !== undefined) return `was removed; ${instead}`;
    const hint = didYouMean(name, names) || `; use ${names.join(", ")}`;
    return `is not ${at.inDocument ? "a key here" : "an argument"}${hint}`;
  };
  return {
    expects,
    read(value: unknown, at: At): Infer<F> | undefined {
      if (value === null) return at.refuse("is empty; remove it, or write {}");
      if (!isPlainObject(value)) return refuseAsObject(expects, at);
      const others = Object.keys(value).filter((name) => !Object.hasOwn(fields, name) && value[name] !== undefined);
      for (const name of others) if (!isPassed(name, at)) at.to(name).refuse(whyNot(name, at));
      const read: Record<string, unknown> = {};
      for (const [name, rule] of rules) {
        if (value[name] === undefined && !rule.required) continue;
        const field = readValue(rule, value[name], at.to(name));
        const isEmpty = field === "" || (Array.isArray(field) && field.length === 0);
        if (field !== undefined && !(isEmpty && at.inDocument)) read[name] = field;
      }
      passThrough(value, others, read, at);
      options.also?.(value, at);
      return read as Infer<F>;
    },
  };
}

/** `object` under the name of its type, which editors and the reference then show. */
export function objectOf<T>(shape: Shape<T>, options?: ObjectOptions): Rule<T> {
  return object(shape as Record<string, Rule>, options) as Rule<T>;
}

function refuseAsObject(expects: string, at: At): undefined {
  return at.refuse(`must be ${at.inDocument ? "a mapping" : expects}`);
}

const PASSED = new WeakMap<object, string[]>();

function isPassed(name: string, at: At): boolean {
  return at.passing.some(({ steps }) => steps.length === 1 && steps[0] === name);
}

/** Copies into `read` those of an object's unknown keys that `passThrough` names. */
function passThrough(given: Record<string, unknown>, others: string[], read: Record<string, unknown>, at: At): void {
  const passed = others.filter((name) => isPassed(name, at)).sort(byBytes);
  for (const name of passed) read[name] = plainData([]).read(given[name], at.to(name));
  if (passed.length > 0) PASSED.set(read, passed);
  for (const { steps, found } of at.passing) {
    const [name = ""] = steps;
    if (steps.length === 1 && own(given, name) !== undefined) {
      found(at.to(name), others.includes(name) ? read : undefined, name);
    }
  }
}

/** Those keys of a section that `object` let through unchecked, for a renderer that picks the keys that it knows. */
export function passedIn(section: object | undefined): object {
  const names = (section && PASSED.get(section)) ?? [];
  return Object.fromEntries(names.map((name) => [name, (section as Record<string, unknown>)[name]]));
}

/** A mapping of any JSON, which belongs to an adapter or a token. */
export const freeform: Rule<Record<string, unknown>> = {
  expects: "a mapping",
  read: (value, at) =>
    isPlainObject(value) ? (plainData([]).read(value, at) as Record<string, unknown>) : at.refuse("must be a mapping"),
};

function plainData(holders: unknown[]): Rule {
  return {
    expects: "plain data",
    read(value: unknown, at: At): unknown {
      if (holders.length > MAX_DEPTH || holders.includes(value)) {
        return at.refuse(`is nested more than ${MAX_DEPTH} deep`);
      }
      if (Array.isArray(value)) return list(plainData([...holders, value])).read(value, at);
      if (isPlainObject(value)) return record(plainData([...holders, value])).read(value, at) ?? {};
      if (typeof value === "string") return anyText.read(value, at);
      const plain = value === null || typeof value === "boolean" || Number.isFinite(value);
      return plain ? value : at.refuse("must be plain data, known when the program runs");
    },
  };
}
