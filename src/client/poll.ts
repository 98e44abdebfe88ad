import { setTimeout as sleep } from "node:timers/promises";
import type { Evaluated } from "../api/environments.js";
import type { Lockkeeper } from "../api/lockkeeper.js";
import { LONGEST_TIMER, MINUTE, SECOND } from "../common/duration.js";
import { messageOf } from "../common/errors.js";
import type { HeldLeases } from "./held-leases.js";

type Opened = Pick<Evaluated, "stamps" | "expiresIn">;

export interface Poll {
  readonly client: Pick<Lockkeeper, "changedSince">;
  /** One that is running out counts as a change. */
  readonly leases?: HeldLeases;
  readonly interval: number;
  readonly stop: AbortSignal;
  /** Opens the environment again and acts on it. After a failure it is called again, at a slowing pace. */
  reload(): Promise<Opened>;
  /** Told of a failure once, however long it lasts. */
  onError(error: unknown): void;
}

/** Reloads whenever the environment, or one that it reads, has changed, and before a login expires. It does not keep the process alive. */
export async function poll(first: Opened, { client, leases, interval, stop, reload, onError }: Poll): Promise<void> {
  let { stamps } = first;
  let renewAt = renewalOf(first);
  let pause = interval;
  let complaint: string | undefined;
  while (!stop.aborted) {
    try {
      const paced = Math.max(0, Math.min(leases?.pace(interval) ?? interval, renewAt - Date.now()));
      await sleep(Math.min(complaint === undefined ? paced : pause, LONGEST_TIMER), undefined, {
        signal: stop,
        ref: false,
      });
      if (leases?.isRunningOut || Date.now() >= renewAt || (await client.changedSince(stamps))) {
        const opened = await reload();
        [stamps, renewAt] = [opened.stamps, renewalOf(opened)];
      }
      [pause, complaint] = [interval, undefined];
    } catch (error) {
      if (!stop.aborted && messageOf(error) !== complaint) onError(error);
      [pause, complaint] = [Math.max(interval, Math.min(2 * pause, MINUTE / 2)), messageOf(error)];
    }
  }
}

/** A third of a login's time is left for retries. */
function renewalOf({ expiresIn = Number.POSITIVE_INFINITY }: Opened): number {
  return Date.now() + Math.max((2 * expiresIn) / 3, SECOND);
}
