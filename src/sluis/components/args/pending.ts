import * as pulumi from "@pulumi/pulumi";
import { isPlainObject, mapValues } from "../../../common/json.js";
import { forUser } from "../../validation/findings.js";

/** `T` once every Output and Promise in it has its value. */
export type Resolved<T> =
  T extends pulumi.OutputInstance<infer V>
    ? Resolved<V>
    : T extends Promise<infer V>
      ? Resolved<V>
      : T extends string | number | boolean | undefined | Date | Uint8Array | ((...args: never[]) => unknown)
        ? T
        : { [K in keyof T]: Resolved<T[K]> };

const standIns = new WeakMap<object, unknown>();

export function isPending(value: unknown): value is pulumi.Output<unknown> | Promise<unknown> {
  return pulumi.Output.isInstance(value) || value instanceof Promise;
}

/** The value if it is at hand; undefined for an Output or a Promise. */
export function known<T>(value: pulumi.Input<T> | undefined): T | undefined {
  return isPending(value) ? undefined : (value as T | undefined);
}

/** Notes what an Output will look like, for `draft`. */
export function expecting<O extends object>(output: O, standIn: unknown): O {
  standIns.set(output, standIn);
  return output;
}

/**
 * The value with a stand-in of the usual length for each Output. A first preview knows no ARN, and this still lets
 * it measure a policy. Never deploy a draft.
 */
export function draft<T>(value: T): Resolved<T> {
  return replacePending(value, (pending) => standIns.get(pending));
}

/** A copy of lists and plain objects in which each Output or Promise is replaced. */
export function replacePending<T>(value: T, replace: (pending: object) => unknown): Resolved<T> {
  if (isPending(value)) return replace(value) as Resolved<T>;
  if (Array.isArray(value)) return value.map((item) => replacePending(item, replace)) as Resolved<T>;
  return (isPlainObject(value) ? mapValues(value, (item) => replacePending(item, replace)) : value) as Resolved<T>;
}

/** Calls a plain function once every Output in `inputs` has its value. Unlike `pulumi.output`, it leaves a Date whole. */
export function whenResolved<T, R>(inputs: T, use: (values: Resolved<T>) => pulumi.Input<R>): pulumi.Output<R> {
  const pending: object[] = [];
  const copy = replacePending(inputs, (each) => {
    pending.push(each);
    return each;
  });
  return pulumi.all<object>(pending).apply((values) => {
    let next = 0;
    return forUser(() => use(replacePending(copy, () => values[next++]) as Resolved<T>) as R);
  });
}
