import type { VersionTag } from "../api/environments.js";
import { isLockkeeperError } from "../common/errors.js";
import { chunks } from "../common/lists.js";
import { conflict, type Write } from "../store/port.js";
import { parseEntry, read, readAll, remove, retryOnConflict, scan, sortable } from "../store/records.js";
import { allHeads } from "./catalog.js";
import { type Head, readHead } from "./head.js";
import { headKey, historyKey, ownedPrefix, revisionKey } from "./layout.js";
import { importersOf, referencesOf } from "./referrers.js";
import { type HistoryRecord, type RevisionRecord, readRevision } from "./revisions.js";
import { type HistoryPorts, stayLogWrite } from "./secret-history.js";
import type { Ports } from "./workspace.js";

const REVISIONS_AT_ONCE = 40;

type PrunePorts = HistoryPorts & Ports<"revisions" | "caller" | "progress">;

/**
 * Deletes revisions and reports of runs from before that time, in milliseconds, and counts them. It can be run again.
 * A revision stays if it is the newest or was then, is tagged or pinned, replaces one that stays, or is needed to read one.
 */
export async function pruneHistory(
  ports: PrunePorts,
  before: number,
  { dryRun }: { dryRun: boolean },
): Promise<{ revisions: number; runs: number }> {
  const { store } = ports;
  const pruned = { revisions: 0, runs: 0 };
  const inUse = await revisionsInUse(ports);
  for await (const { data } of allHeads(ports)) {
    ports.progress?.(`pruning ${data.name}`);
    const prefix = ownedPrefix("run", data.id);
    const runs: Write[] = [];
    for await (const { key } of scan(store, { prefix, before: prefix + sortable(Math.max(before, 0)) }))
      runs.push(remove(key));
    for (const part of dryRun ? [] : chunks(runs, 2 * REVISIONS_AT_ONCE)) await store.commit(part, { durable: false });
    pruned.runs += runs.length;
    pruned.revisions += await retryOnConflict(() =>
      pruneRevisions(ports, data.name, before, inUse.get(data.name), dryRun),
    );
  }
  return pruned;
}

async function pruneRevisions(
  ports: PrunePorts,
  name: string,
  before: number,
  inUse: ReadonlySet<number> | undefined,
  dryRun: boolean,
): Promise<number> {
  const { store } = ports;
  const stored = await readHead(ports, name);
  if (!stored) return 0;
  const head = stored.data;
  const history = new Map<number, HistoryRecord>();
  for await (const entry of scan(store, { prefix: ownedPrefix("history", head.id) })) {
    const { data } = parseEntry<HistoryRecord>(entry);
    history.set(data.number, data);
  }
  const isOld = ({ created }: HistoryRecord): boolean => Date.parse(created) < before;
  if (![...history.values()].some((record) => isOld(record) && record.number !== head.revision)) return 0;

  // Tags and pins are read again, for those that were made since `inUse` was.
  const pins = (await importersOf(ports, [name])).flatMap(({ data }) => pinsOf(data.references, name));
  const recent = [...history.values()].flatMap((record) => (isOld(record) ? [] : record.number));
  const kept = new Set([head.revision, ...(inUse ?? []), ...(await taggedRevisions(ports, head)), ...pins, ...recent]);
  // Without it, a report of the time since would not know what was served until the next edit.
  const newestThen = [...history.values()].findLast(({ created }) => Date.parse(created) <= before);
  if (newestThen) kept.add(newestThen.number);
  for (const number of kept) {
    const replacement = history.get(number)?.retracted?.replacement;
    if (replacement !== undefined) kept.add(replacement);
    if (kept.has(number - 1) || !history.has(number - 1)) continue;
    if ((await read<RevisionRecord>(store, revisionKey(head.id, number)))?.data.delta) kept.add(number - 1);
  }

  // The newest first, so that no crash leaves a revision without the ones that it is read from.
  const doomed = [...history.keys()].filter((number) => !kept.has(number)).reverse();
  if (dryRun || doomed.length === 0) return doomed.length;
  const log = await stayLogWrite(ports, head);
  for (const [index, part] of chunks(doomed, REVISIONS_AT_ONCE).entries()) {
    const now = await readHead(ports, name);
    if (now?.data.id !== head.id || now.data.changes !== head.changes) throw conflict();
    const removals = part.flatMap((number) => [
      remove(revisionKey(head.id, number)),
      remove(historyKey(head.id, number)),
    ]);
    await store.commit([{ key: headKey(name), expect: now.version }, ...(index === 0 ? [log] : []), ...removals]);
  }
  return doomed.length;
}

/** By environment: the tagged revisions, and those that a newest, tagged or pinned one pins. */
async function revisionsInUse(ports: PrunePorts): Promise<Map<string, Set<number>>> {
  const inUse = new Map<string, Set<number>>();
  const queue: { name: string; number: number }[] = [];
  const use = (name: string, number: number): void => {
    const numbers = inUse.get(name) ?? new Set();
    if (!numbers.has(number)) queue.push({ name, number });
    inUse.set(name, numbers.add(number));
  };
  const usePins = (references: Head["references"]): void => {
    for (const { name } of references) for (const number of pinsOf(references, name)) use(name, number);
  };
  for await (const { data } of allHeads(ports)) {
    usePins(data.references);
    for (const number of await taggedRevisions(ports, data)) use(data.name, number);
  }
  for (const { name, number } of queue) {
    const head = (await readHead(ports, name))?.data;
    const record = head && (await read<HistoryRecord>(ports.store, historyKey(head.id, number)))?.data;
    if (!head || !record) continue;
    if (record.retracted) use(name, record.retracted.replacement);
    try {
      usePins(referencesOf(ports, (await readRevision(ports, head, number)).definition));
    } catch (error) {
      if (!isLockkeeperError(error, "not-found")) throw error;
    }
  }
  return inUse;
}

function pinsOf(references: Head["references"], name: string): number[] {
  return references.flatMap((each) =>
    each.name === name && /^\d+$/.test(each.version ?? "") ? Number(each.version) : [],
  );
}

async function taggedRevisions({ store }: Ports<"store">, { id }: Head): Promise<number[]> {
  return (await readAll<VersionTag>(store, { prefix: ownedPrefix("tag", id) })).map(({ data }) => data.revision);
}
