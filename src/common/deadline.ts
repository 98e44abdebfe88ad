import { formatDuration, LONGEST_TIMER } from "./duration.js";
import { LockkeeperError } from "./errors.js";

/** Stops the deadline's clock until `wait` has settled. */
export type Uncounted = <T>(wait: Promise<T>) => Promise<T>;

/**
 * Runs `work` with a signal that aborts after `milliseconds`, or when `outer` does. It rejects at that moment with the
 * code `timeout` (or the outer reason), whether or not the work heeds the signal.
 */
export async function withDeadline<T>(
  what: string,
  milliseconds: number,
  work: (signal: AbortSignal, uncounted: Uncounted) => T | Promise<T>,
  outer?: AbortSignal,
): Promise<T> {
  outer?.throwIfAborted();
  const controller = new AbortController();
  const follow = (): void => controller.abort(outer?.reason);
  const expire = (): void =>
    controller.abort(new LockkeeperError("timeout", `${what} took longer than ${formatDuration(milliseconds)}`));
  let [left, since, waits] = [Math.min(milliseconds, LONGEST_TIMER), performance.now(), 0];
  let timer = setTimeout(expire, left);
  const uncounted: Uncounted = (wait) => {
    if (waits++ === 0) left -= performance.now() - since;
    clearTimeout(timer);
    return wait.finally(() => {
      if (--waits > 0) return;
      since = performance.now();
      timer = setTimeout(expire, Math.max(0, left));
    });
  };
  outer?.addEventListener("abort", follow);
  try {
    return await new Promise<T>((resolve, reject) => {
      controller.signal.addEventListener("abort", () => reject(controller.signal.reason));
      Promise.resolve(work(controller.signal, uncounted)).then(resolve, reject);
    });
  } finally {
    // A wait that outlives the work must not start the timer again.
    waits = Number.POSITIVE_INFINITY;
    clearTimeout(timer);
    outer?.removeEventListener("abort", follow);
  }
}
