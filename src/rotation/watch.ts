// The worker's watch. Others change targets too, and servers fail over, so each credential is signed in with and each
// target is read back at an interval.
import type { WorkerOptions } from "../api/operations.js";
import { disclose } from "../common/disclosure.js";
import { parseDuration, SECOND } from "../common/duration.js";
import { isLockkeeperError, LockkeeperError, messageOf } from "../common/errors.js";
import { attachedRotators } from "../credentials/records.js";
import { updateEnvironment } from "../environments/commit.js";
import { indexed } from "../environments/indexes.js";
import type { Snapshot } from "../environments/snapshot.js";
import { check, DEFAULT_INTERVAL, RECHECK_AFTER } from "./check.js";
import { IssuerWatch } from "./issuer-watch.js";
import { ManagerChecks } from "./outlook.js";
import type { RunPorts } from "./run.js";

const CHECKS_AT_ONCE = 8;
/** A worker that polls each second starts no more checks than this, unless it falls behind. That spreads them out. */
const CHECKS_PER_PASS = 10;

export class Watch {
  readonly #interval: number | undefined;
  readonly #inHand = new Map<string, Promise<void>>();
  readonly #withWork = new Set<string>();
  readonly #managers: ManagerChecks;
  readonly #issuer: IssuerWatch;

  constructor(
    private readonly ports: RunPorts,
    private readonly options: WorkerOptions,
    /** Called for each check that fails, or finds something that does not work. */
    private readonly onFailure: () => void,
  ) {
    const { watchInterval = DEFAULT_INTERVAL } = options;
    this.#interval = watchInterval === "off" ? undefined : parseDuration(watchInterval, "the watch interval");
    if ((this.#interval ?? SECOND) < SECOND)
      throw new LockkeeperError("invalid", "the watch interval must be 1s or more, or off");
    this.#managers = new ManagerChecks(this.#interval);
    this.#issuer = new IssuerWatch(ports, options, onFailure);
  }

  /** Starts the checks that are due. A worker that keeps running never waits here, so no slow target delays a rotation. */
  async pass(isStopped: () => boolean): Promise<void> {
    if (this.#interval === undefined) return;
    const { store, clock } = this.ports;
    const { once } = this.options;
    this.#issuer.pass(this.#interval);
    await this.#bringForward(this.#interval, isStopped);
    const late = await indexed(store, "watch", { from: 1, until: clock.now() - this.#interval / 2 }).next();
    const limit = late.done ? CHECKS_PER_PASS : 10 * CHECKS_PER_PASS;
    let started = 0;
    for await (const name of indexed(store, "watch", { until: clock.now() }, once ? undefined : limit)) {
      while (once && this.#inHand.size >= CHECKS_AT_ONCE) await Promise.race(this.#inHand.values());
      if (isStopped() || (!once && (this.#inHand.size >= limit || started++ >= limit))) return;
      if (!this.#inHand.has(name))
        this.#inHand.set(
          name,
          this.#check(name).finally(() => this.#inHand.delete(name)),
        );
    }
  }

  /** Waits for the checks in hand, and returns the environments in which they left work for a run. */
  async finished(): Promise<string[]> {
    await Promise.all([...this.#inHand.values(), this.#issuer.finished()]);
    return [...this.#withWork];
  }

  /** Checks that were planned under a longer interval fall due by this one. */
  async #bringForward(interval: number, isStopped: () => boolean): Promise<void> {
    const { ports } = this;
    let left = this.options.once ? Number.POSITIVE_INFINITY : 10 * CHECKS_PER_PASS;
    for await (const name of indexed(ports.store, "watch", { from: ports.clock.now() + interval + 1 })) {
      if (isStopped() || left-- === 0) return;
      await updateEnvironment(ports, name, ({ head: { watched, lock } }) => {
        const now = ports.clock.now();
        if (lock || !watched || watched.next <= now + interval) return undefined;
        const next = Math.max(now, Math.min(watched.at ?? 0, now) + interval);
        return { head: { watched: { ...watched, next } }, alerts: "unchanged", durable: false };
      }).catch((error: unknown) => this.#complain(name, error));
    }
  }

  #complain(name: string, error: unknown): void {
    if (isLockkeeperError(error, "not-found")) return;
    this.onFailure();
    this.options.onEvent?.({ type: "error", environment: name, message: disclose(messageOf(error), () => true) });
  }

  async #check(name: string): Promise<void> {
    const { ports, options } = this;
    try {
      let isOurs = false;
      const claimed = await updateEnvironment(ports, name, ({ head }) => {
        const now = ports.clock.now();
        isOurs = !head.lock && (head.places.watch ?? Number.POSITIVE_INFINITY) <= now;
        const watched = {
          ...head.watched,
          changes: head.changes,
          next: now + Math.min(RECHECK_AFTER, this.#interval as number),
        };
        return isOurs ? { head: { watched }, alerts: "unchanged", durable: false } : undefined;
      });
      if (!isOurs) return;
      const { snapshot } = await check(ports, claimed, { interval: this.#interval, managers: this.#managers });
      if (hasFindings(claimed, snapshot)) this.onFailure();
      if (options.once && snapshot.head.places.task !== claimed.head.places.task) this.#withWork.add(name);
    } catch (error) {
      this.#complain(name, error);
    }
  }
}

function hasFindings(before: Snapshot, { head, ledger }: Snapshot): boolean {
  return (
    head.managerFindings !== undefined ||
    attachedRotators(ledger).some(
      ({ id, finding, outlook, fellBack }) =>
        finding || outlook?.error || (fellBack && !before.ledger.rotators.get(id)?.fellBack),
    ) ||
    [...ledger.targets.values()].some(({ finding }) => finding)
  );
}
