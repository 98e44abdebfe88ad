// Walking the values that a check gives.
import { isPlainObject } from "../common/json.js";
import { type Marked, type MarkedObject, Secret, UNKNOWN } from "../contract/marked.js";
import type { Path } from "../language/index.js";

/** A secret, or what only a provider or a rotator can say. */
export function isWithheld(value: Marked | undefined): boolean {
  return value instanceof Secret || value === UNKNOWN;
}

export function membersOf(value: Marked | undefined): (readonly [Path[number], Marked])[] {
  if (Array.isArray(value)) return [...value.entries()];
  return isPlainObject(value) ? Object.entries(value as MarkedObject) : [];
}
