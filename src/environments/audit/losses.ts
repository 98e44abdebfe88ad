// What the trail shows the store to have lost: all that came between a backup and its restore, and the values of an
// environment whose deletion left no record.
import type { Interval } from "../stays.js";
import type { Link } from "./chains.js";

export class Losses {
  /** Each from its backup, or from 0 if that is not on record. */
  readonly restores: Interval[] = [];
  /** The lives of deleted environments that held secrets, by the id of the record that each should have left. */
  readonly deletions: Map<string, Interval> = new Map();
  /** The lives of those that format 1 deleted, and what prunes have handed on. */
  readonly #others: Interval[] = [];
  readonly #created = new Map<string, number>();
  #backedUp = 0;

  pass({ at: time, events }: Link): void {
    const at = Date.parse(time);
    for (const { action, environment = "", details = {} } of events) {
      if (action === "backup") this.#backedUp = at;
      else if (action === "restore") this.restores.push([this.#backedUp, at]);
      else if (action === "prune")
        for (const span of (details.losses ?? []) as [number, number][]) this.#others.push(span);
      else if (action === "delete") {
        const life: Interval = [this.#created.get(environment) ?? 0, at];
        this.#created.delete(environment);
        if (typeof details.id !== "string") this.#others.push(life);
        else if (details.hadSecrets) this.deletions.set(details.id, life);
      } else if (action === "create" || action === "clone") this.#created.set(environment, at);
    }
  }

  /** Those of which only the trail knows, so that a prune must hand them on. */
  get spans(): [number, number][] {
    const merged: [number, number][] = [];
    for (const [from, to] of [...this.restores, ...this.#others].sort(([a], [b]) => a - b)) {
      const last = merged.at(-1);
      if (last && from <= last[1]) last[1] = Math.max(last[1], to);
      else merged.push([from, to]);
    }
    return merged;
  }
}
