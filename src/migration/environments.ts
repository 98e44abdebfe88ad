// Each environment is converted in one commit that also deletes its format 1 head. A process of the earlier release
// can commit nothing to an environment whose head is gone, and finds no other.
import { mapLimited } from "../common/concurrency.js";
import { MINUTE, SECOND } from "../common/duration.js";
import { isLockkeeperError } from "../common/errors.js";
import { hasEndings } from "../credentials/life.js";
import type { Approval, Editor, RotatorRecord, ScheduleRecord, TargetRecord } from "../credentials/records.js";
import { plannedOf } from "../credentials/state.js";
import { withEditors } from "../environments/authority.js";
import { type CommitPorts, commitChange, updateEnvironment } from "../environments/commit.js";
import type { Head } from "../environments/head.js";
import { isAlive } from "../environments/holder.js";
import { unlessDeleted } from "../environments/importers.js";
import { HEADS, historyKey, ownedPrefix, referrersPrefix } from "../environments/layout.js";
import { WATCH_TIME } from "../environments/lock.js";
import { type ReviewPorts, review } from "../environments/review.js";
import { type HistoryRecord, readRevision } from "../environments/revisions.js";
import { unsaved } from "../environments/save.js";
import type { Entry } from "../store/port.js";
import { commitInParts, parseEntry, put, read, remove, removeAll, retryOnConflict, scan } from "../store/records.js";
import { EDITS, type FormerHead, type FormerLedger, type Journal, type Published, rotatorOf } from "./format-1.js";
import { formerAccounts } from "./former-accounts.js";
import { lastResume } from "./restores.js";
import { migratedAuthor, NO_TOKEN } from "./tokens.js";

const FORMER_HEADS = "environment/";
const FORMER_PREFIXES = ["ledger/", "journal/", "published/", "schedules/", "due/", "worker/"];
const AT_ONCE = 16;
/** For a run of the earlier release to end. What it has been told by a target may not be in its journal yet. */
const LONGEST_WAIT: number = 2 * MINUTE;

type MigrationPorts = CommitPorts & ReviewPorts;

export async function migrateEnvironments(ports: MigrationPorts): Promise<void> {
  const { store, clock } = ports;
  const deadline = clock.now() + LONGEST_WAIT;
  await markImported(ports);
  const resumedSince = lastResume(ports);
  await forEach(ports, FORMER_HEADS, ({ key }) => retryOnConflict(() => convert(ports, key, deadline, resumedSince)));
  for (const prefix of FORMER_PREFIXES) await removeAll(store, prefix);

  // Only now can imports be read. This approves each address as it stands, and finds what does not open.
  await forEach(ports, HEADS, async (entry) => {
    const { name, segments, references } = parseEntry<Head>(entry).data;
    if (segments.length + references.length === 0) return;
    await updateEnvironment(ports, name, async (snapshot) => {
      const { change } = await review(ports, snapshot);
      return change && { ...change, durable: false };
    }).catch((error: unknown) => {
      // A definition that cannot be read must not keep the others from opening.
      if (!isLockkeeperError(error, "undecryptable")) unlessDeleted(error);
    });
  });
}

async function forEach(
  { store }: MigrationPorts,
  prefix: string,
  work: (entry: Entry) => Promise<unknown>,
): Promise<void> {
  for (let after: string | undefined; ; ) {
    const page = await store.list({ prefix, after, limit: 500 });
    if (page.length === 0) return;
    await mapLimited(page, AT_ONCE, work);
    after = page.at(-1)?.key;
  }
}

async function markImported({ store }: MigrationPorts): Promise<void> {
  const imported = new Set<string>();
  for await (const { key } of scan(store, { prefix: "referrer/" }, 1000))
    imported.add(key.split("/").slice(1, 3).join("/"));
  await commitInParts(
    store,
    [...imported].map((name) => put(referrersPrefix(name), name)),
  );
}

async function convert(
  ports: MigrationPorts,
  key: string,
  deadline: number,
  resumedSince: ReturnType<typeof lastResume>,
): Promise<void> {
  const { store, keyring, clock } = ports;
  let stored = await read<FormerHead>(store, key);
  while (isAlive(stored?.data.lease, clock.now()) && clock.now() < deadline) {
    ports.progress?.(`upgrading the store: waiting for a run on ${stored?.data.name}`);
    await clock.sleep(SECOND / 4);
    stored = await read<FormerHead>(store, key);
  }
  if (!stored) return;
  const { id, name, created, modified, revision, edited, references, authorOpens, publishes, lease, workAt } =
    stored.data;
  const { precomputed, tags, deletionProtected, fence, alerted } = stored.data;
  ports.progress?.(`upgrading the store: ${name}`);

  const journals = await Promise.all(
    (await store.list({ prefix: `journal/${id}/` })).map((each) => keyring.unseal<Journal>(each)),
  );
  const [sealed, published, schedules, saved] = await store.getMany([
    `ledger/${id}/all`,
    `published/${id}/all`,
    `schedules/${id}/all`,
    historyKey(id, edited),
  ]);
  const { entries, retry }: FormerLedger = sealed ? await keyring.unseal(sealed) : { entries: [] };
  const now = clock.now();
  const fields = { id, created, modified, revision, edited, references, authorOpens, publishes, precomputed, tags };
  const before = unsaved(name, now, {
    ...fields,
    deletionProtected,
    fence,
    alerted,
    retry,
    unsealedUntil: Number.MAX_SAFE_INTEGER,
  });

  const edit = saved && parseEntry<HistoryRecord>(saved).data;
  const author = await migratedAuthor(ports, edit?.creator ?? "", authorOpens, edit && Date.parse(edit.created));
  const acts = references.length > 0 && (publishes || entries.length > 0);
  const approval = withEditors({ author }, acts ? await editorsOf(ports, id) : []);
  const wasAdoptedAt = await adoptions(
    ports,
    id,
    entries.flatMap(({ rotatedAt, previousAt }) => previousAt ?? rotatedAt ?? []),
  );
  const resumedAt = await resumedSince(
    entries.reduce((oldest, { rotatedAt = created }) => Math.min(oldest, rotatedAt), Number.POSITIVE_INFINITY),
  );
  const byEntry = new Map(journals.map((journal) => [journal.entry, journal]));
  const former = await formerAccounts(ports, before.head, entries);
  const rotators = entries.map((entry): RotatorRecord => {
    const context = { approval, fence, now, resumedAt, wasAdoptedAt, formerAccounts: former.get(entry.id) };
    const record = rotatorOf(entry, byEntry.get(entry.id), context);
    // Its holder did not let go, and may yet write to the target.
    return lease && (plannedOf(record)?.rotation?.steps || hasEndings(record))
      ? { ...record, watchUntil: now + WATCH_TIME }
      : record;
  });

  const known = new Map((published ? parseEntry<Published[]>(published).data : []).map((each) => [each.name, each]));
  const names = publishes ? (await readRevision(ports, before.head)).definition.publish : [];
  const isBehind = entries.some(({ attached, undelivered }) => attached && undelivered);
  await commitChange(ports, before, {
    rotators,
    targets: names.map(({ name: target }) => targetOf(known.get(target) ?? { name: target }, approval, now)),
    schedules: schedules ? parseEntry<ScheduleRecord[]>(schedules).data : [],
    head: {
      written: entries.reduce((latest, { rotatedAt = 0 }) => Math.max(latest, rotatedAt), now),
      // Format 1 missed the targets that read through a pinned revision, so everything is published once.
      publish:
        publishes || entries.length > 0 || workAt !== undefined
          ? { kind: "publish", at: now, routine: !isBehind }
          : undefined,
    },
    writes: [remove(key, stored.version)],
  });
}

function targetOf({ name, digest, used, error }: Published, approval: Approval, now: number): TargetRecord {
  const retry = error === undefined ? undefined : { at: now, attempts: 1, error };
  const task = retry || (used && digest === undefined) ? { kind: "publish" as const, at: now, retry } : undefined;
  return { name, approval, digest, task, holds: used ? undefined : {} };
}

/** Format 1 did not record who wrote which part, so every token that has edited it, and is not revoked, answers for all. */
async function editorsOf(ports: MigrationPorts, id: string): Promise<Editor[]> {
  const lastEdits = new Map<string, number>();
  for await (const entry of scan(ports.store, { prefix: ownedPrefix("history", id) }, 1000)) {
    const { creator, created, cause } = parseEntry<HistoryRecord>(entry).data;
    if (EDITS.includes(cause)) lastEdits.set(creator, Date.parse(created));
  }
  const authors = await Promise.all([...lastEdits].map(([name, at]) => migratedAuthor(ports, name, undefined, at)));
  return authors.flatMap((author) => (author.token && author.token.created !== NO_TOKEN ? { author } : []));
}

/** Whether a credential that became current at a time was adopted: the revision that followed says. */
async function adoptions(
  { store }: MigrationPorts,
  id: string,
  times: readonly number[],
): Promise<(time: number) => boolean> {
  const oldest = times.reduce((a, b) => Math.min(a, b), Number.POSITIVE_INFINITY);
  const revisions: HistoryRecord[] = [];
  for await (const entry of times.length > 0
    ? scan(store, { prefix: ownedPrefix("history", id), reverse: true }, 50)
    : []) {
    const { data } = parseEntry<HistoryRecord>(entry);
    if (Date.parse(data.created) < oldest) break;
    revisions.push(data);
  }
  if (!revisions.some(({ cause }) => cause === "adopt")) return (): boolean => false;
  return (time: number): boolean => revisions.findLast(({ created }) => Date.parse(created) >= time)?.cause === "adopt";
}
