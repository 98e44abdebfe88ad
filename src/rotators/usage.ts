// What the rotators' `usage` steps have in common.

import { setTimeout as sleep } from "node:timers/promises";
import { SECOND } from "../common/duration.js";
import { clauses } from "../common/text.js";
import type { Step, Usage, Use } from "../contract/steps.js";

/** The answer where one user has both passwords. */
export function sameUser(target: string, fix = ""): Usage {
  return { uses: [], cannotTell: `${target} does not say which of a user's passwords opened a session${fix}` };
}

/** One answer from those of several addresses. Its mark has each one's under the same key. */
export function combined(parts: readonly (readonly [key: string, usage: Usage])[]): Usage {
  const marks = parts.flatMap(([key, { mark }]) => (mark === undefined ? [] : [[key, mark] as const]));
  return {
    uses: parts.flatMap(([, { uses }]) => uses),
    cannotTell: clauses(...new Set(parts.flatMap(([, { cannotTell }]) => cannotTell ?? []))) || undefined,
    mark: marks.length > 0 ? Object.fromEntries(marks) : undefined,
  };
}

/** Calls `look` once, and then again and again for `listen` milliseconds. */
export async function keepLooking(
  { signal }: Pick<Step, "signal">,
  listen: number,
  pause: number,
  look: () => Promise<void>,
): Promise<void> {
  const end = performance.now() + listen;
  await look();
  while (performance.now() < end) {
    await sleep(pause, undefined, { signal });
    await look();
  }
}

/**
 * The use that a service's time of last use shows. `date` is the Date header of its answer, so that no clock of ours
 * comes into it. That has whole seconds, and rounding the age up keeps a use from before the grace out.
 */
export function lastUse(time: number | undefined, date: string | null | undefined, client: Use = {}): Use[] {
  if (time === undefined || Number.isNaN(time)) return [];
  const now = Date.parse(date ?? "");
  return [{ ...client, age: (Number.isNaN(now) ? Date.now() : now + SECOND) - time }];
}
