// How long ago an environment's credentials and targets were last seen to be right.
import { HOUR } from "../common/duration.js";
import { earliest } from "../common/time.js";
import { attachedRotators, type Ledger } from "../credentials/records.js";
import { liveOf } from "../credentials/state.js";
import type { Head } from "./head.js";

/** A little over a day, so that a daily job is enough. */
const RECENT: number = 25 * HOUR;

/** The oldest of their last checks. Nothing if one has had none, or there is nothing to check. */
export function lastChecked(head: Head, ledger: Ledger): number | undefined {
  return earliest(checkTimes(head, ledger, 0)) || undefined;
}

/** From when that no longer counts as recent. What was never checked counts from the environment's creation. */
export function staleFrom(head: Head, ledger: Ledger): number | undefined {
  const time = earliest(checkTimes(head, ledger, head.created));
  return time === undefined ? undefined : time + recentFor(head.watched?.interval);
}

/** How long a check counts, under a worker that watches at this interval. */
export function recentFor(interval: number = 0): number {
  return Math.max(RECENT, 2 * interval);
}

/** A rotation signs in and a write succeeds, so each is a check of what it touched. */
function checkTimes({ watched, leases }: Head, ledger: Ledger, never: number): number[] {
  const live = attachedRotators(ledger).flatMap((each) => (!each.unverifiable && liveOf(each)) || []);
  return [
    ...live.map(({ verifiedAt, madeAt }) => verifiedAt ?? madeAt),
    ...[...ledger.targets.values()].map(({ publishedAt }) => publishedAt),
    // Only the watch checks the managers of leased users.
    ...(leases ? [undefined] : []),
  ].map((time = never) => Math.max(time, watched?.at ?? 0));
}
