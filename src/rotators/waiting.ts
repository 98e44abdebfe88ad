// Waits inside one step. Each ends before the step's deadline, so that the message is the target's and not "timed out".

import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { MINUTE, parseDuration } from "../common/duration.js";
import { isLockkeeperError } from "../common/errors.js";
import { type Step, signInFailureOf } from "../contract/steps.js";

type Timed = Pick<Step<unknown, unknown>, "inputs" | "signal">;

/** The milliseconds that one wait may take: half of the rotator's `timeout`. */
export function longestWait({ inputs }: Timed): number {
  const { timeout } = inputs as { timeout?: string };
  return (timeout === undefined ? MINUTE : parseDuration(timeout, "timeout")) / 2;
}

/** Looks until `look` says yes, or the wait is over. The wait begins after the first look, however slow that is. */
export async function waitUntil(
  step: Timed,
  look: () => Promise<boolean>,
  wait: number = longestWait(step),
): Promise<boolean> {
  let deadline: number | undefined;
  for (let pause = 10; !(await look()); pause = Math.min(2 * pause, 1000)) {
    deadline ??= performance.now() + wait;
    const left = deadline - performance.now();
    if (left <= 0) return false;
    // With jitter, so that those who wait for one connection do not come back together.
    await sleep(Math.min(left, pause * (0.5 + Math.random())), undefined, { signal: step.signal });
  }
  return true;
}

/**
 * Repeats `attempt` until it succeeds, fails in a way that `mayPass` rejects, or the wait is over. The first attempt
 * counts towards the wait, since it may itself have waited.
 */
export async function keepTrying<T>(
  step: Timed,
  attempt: () => Promise<T>,
  mayPass: (error: unknown) => boolean = (): boolean => true,
  wait: number = longestWait(step),
): Promise<T> {
  const deadline = performance.now() + wait;
  let last: Promise<T> | undefined;
  const isSettled = (): Promise<boolean> => {
    last = attempt();
    return last.then(
      () => true,
      (error: unknown) => performance.now() >= deadline || step.signal.aborted || !mayPass(error),
    );
  };
  await waitUntil(step, isSettled, wait);
  return last as Promise<T>;
}

/** Waits for a free connection. */
export function whenNotBusy<T>(step: Timed, connect: () => Promise<T>): Promise<T> {
  return keepTrying(step, connect, (error) => signInFailureOf(error) === "busy");
}

/** Waits for a server's answer. If the step runs out of time first, its error names the server. */
export async function answerFrom<T>({ signal }: Pick<Step, "signal">, address: string, answer: Promise<T>): Promise<T> {
  const name = (): void => {
    const { reason } = signal;
    const words = `, waiting for ${address}`;
    if (isLockkeeperError(reason, "timeout") && !reason.message.includes(words)) reason.message += words;
  };
  // A step may wait for any number of servers side by side.
  setMaxListeners(0, signal);
  signal.addEventListener("abort", name);
  try {
    return await answer;
  } finally {
    signal.removeEventListener("abort", name);
  }
}
