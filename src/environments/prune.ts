// Pruning:
//   1. Verify the whole trail, so that a prune never hides damage, and find the last link that may go.
//   2. Commit what stands in for the links up to it, with the `prune` event. From here they are pruned.
//   3. Delete them, and what an earlier prune left when it was killed.
//   4. Delete old revisions and reports of runs.
import type { PruneSummary } from "../api/audit.js";
import { DAY } from "../common/duration.js";
import { LockkeeperError } from "../common/errors.js";
import { timestamp } from "../common/time.js";
import { MAX_WRITES } from "../store/port.js";
import { put, remove, retryOnConflict } from "../store/records.js";
import { digestOf, type End, type Link, linkRange, PRUNED_KEY, type Pruned } from "./audit/chains.js";
import { Losses } from "./audit/losses.js";
import { parseTime } from "./audit/selection.js";
import { isUnused, settledSequence } from "./audit/tails.js";
import { type Observer, walkTrail } from "./audit/verify.js";
import { requireRight } from "./caller.js";
import { pruneHistory } from "./prune-history.js";
import type { Ports } from "./workspace.js";

export async function prune(
  ports: PrunePorts & Ports<"revisions" | "organization" | "plugins">,
  time: string,
  { dryRun = false }: { dryRun?: boolean } = {},
): Promise<Omit<PruneSummary, "requests">> {
  const { audit, caller, store } = ports;
  requireRight(caller, "admin");
  const before = parseTime("before", time);
  const summary = { before: timestamp(before), dryRun };
  if (await isUnused(store)) return { ...summary, auditRecords: 0, revisions: 0, runs: 0 };
  const auditRecords = dryRun
    ? (await findCut(ports, before, Number.POSITIVE_INFINITY)).records
    : await pruneTrail(ports, before);
  const { revisions, runs } = await pruneHistory(ports, before, { dryRun });
  if (!dryRun && revisions + runs > 0) {
    const details = { before: summary.before, revisions, runs };
    await audit.commit([{ actor: caller.name, action: "prune.history", details }]);
  }
  return { ...summary, auditRecords, revisions, runs };
}

type PrunePorts = Ports<"store" | "keyring" | "clock" | "audit" | "caller" | "progress" | "signal">;

async function pruneTrail(ports: PrunePorts, before: number): Promise<number> {
  const { store, audit, caller } = ports;
  const { pruned, records } = await retryOnConflict(async () => {
    const cut = await findCut(ports, before, await settledSequence(ports));
    const { pruned, records, version } = cut;
    const event = { actor: caller.name, action: "prune", details: { before: timestamp(before), records } };
    if (!cut.moved) await audit.commit([event]);
    else {
      const losses = cut.losses.spans;
      const details = {
        ...event.details,
        through: pruned.through,
        digest: digestOf(pruned),
        ...(losses.length > 0 && { losses }),
      };
      await audit.commit([{ ...event, details }], [put(PRUNED_KEY, pruned, version)]);
    }
    return cut;
  });
  for (;;) {
    ports.signal?.throwIfAborted();
    const entries = await store.list({ ...linkRange(0, pruned.through + 1), limit: MAX_WRITES });
    if (entries.length === 0) return records;
    ports.progress?.("deleting audit records");
    const removals = entries.map(({ key }) => remove(key));
    await store.commit(removals, { durable: false });
  }
}

async function findCut(ports: PrunePorts, before: number, settled: number): Promise<Cut> {
  ports.progress?.("verifying the audit trail");
  const cut = new Cut(before, ports.clock.now(), settled);
  const { ok, error } = await walkTrail(ports, cut);
  if (ok) return cut;
  throw new LockkeeperError(
    "corrupt",
    `nothing was pruned, because the audit trail is broken and a prune would hide that: ${error}`,
  );
}

/** The start of the trail, up to the first link that is not old enough. */
class Cut implements Observer {
  pruned: Pruned = { through: 0, ends: [] };
  version: string | null = null;
  moved = false;
  records = 0;
  losses: Losses = new Losses();
  #passed = 0;
  #ended = false;

  constructor(
    private readonly before: number,
    private readonly now: number,
    private readonly settled: number,
  ) {}

  start(pruned: Pruned, version: string | null): void {
    [this.pruned, this.version] = [pruned, version];
    [this.moved, this.records, this.#passed, this.#ended] = [false, 0, 0, false];
    this.losses = new Losses();
  }

  pass(link: Link, ends: readonly End[]): void {
    const { sequence, at, events } = link;
    this.losses.pass(link);
    const time = Date.parse(at);
    // A time far in the future is a clock's fault, and would stop every prune. That link goes when one after it does.
    this.#ended ||= sequence > this.settled || (time >= this.before && time <= this.now + DAY);
    this.#passed += events.length;
    if (this.#ended || time >= this.before) return;
    this.pruned = { through: sequence, ends: [...ends] };
    [this.moved, this.records] = [true, this.#passed];
  }
}
