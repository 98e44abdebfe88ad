import type { Encrypter } from "age-encryption";
import type { BackupSummary } from "../../api/operations.js";
import { LockkeeperError } from "../../common/errors.js";
import { addRecipient } from "../../keyring/bundle.js";
import { askPassphrase, type PassphraseSource } from "../../keyring/passphrase.js";
import { loadAge } from "../../keyring/wrapper.js";
import { conflict, type Entry, type Write } from "../../store/port.js";
import { parseEntry, put, retryOnConflict, scan } from "../../store/records.js";
import { auditEntries } from "../audit/backup.js";
import { allHeads } from "../catalog.js";
import type { Head } from "../head.js";
import { indexWrites } from "../indexes.js";
import { HEADS, headKey, historyKey, ownedPrefix, revisionKey, SHARED_PREFIXES } from "../layout.js";
import type { Ports } from "../workspace.js";
import { type ArchivedRecord, writeArchive } from "./archive.js";

type BackupPorts = Ports<"store" | "keyring" | "audit" | "caller" | "progress">;

export interface BackupKey {
  /** As `LOCKKEEPER_KEY` spells it. */
  readonly key: string;
  readonly passphrase: PassphraseSource;
}

/** The store may be in use meanwhile: each environment is taken as it was at one moment. */
export async function backUp(
  workspace: BackupPorts,
  file: string,
  options: BackupKey & { recipients?: string[] },
): Promise<BackupSummary> {
  const encrypter = await encrypterFor(workspace, options);
  await workspace.audit.commit([{ actor: workspace.caller.name, action: "backup" }]);
  const summary = { environments: 0, records: 0 };
  async function* records(): AsyncGenerator<ArchivedRecord> {
    for await (const { key, value } of everything(workspace)) {
      summary.records++;
      if (key.startsWith(headKey(""))) summary.environments++;
      yield [key, value];
    }
  }
  await writeArchive(file, encrypter, records());
  return summary;
}

/** What a restore writes for one record of a backup in the current format. */
export function restoredWrites(key: string, value: string): Write[] {
  if (!key.startsWith(HEADS)) return [{ key, value }];
  const { lock, ...head } = JSON.parse(value) as Head;
  // The places of one that was locked are out of date, until `resume` has been there.
  const places = lock ? { ...head.places, running: undefined, task: 0, problem: 0 } : head.places;
  // What waited for a webhook is not in a backup.
  const webhooks = head.webhooks?.map((webhook) => ({ ...webhook, failing: undefined }));
  return [put(key, { ...head, places, webhooks }), ...indexWrites(head.name, {}, places)];
}

async function encrypterFor(
  { keyring }: Ports<"keyring">,
  { key, passphrase, recipients = [] }: BackupKey & { recipients?: string[] },
): Promise<Encrypter> {
  const encrypter = new (await loadAge()).Encrypter();
  // A wrapped identity lives in the store, so it would be locked inside the backup that it opens.
  const own = (await keyring.holders()).holders.filter(({ wrapped }) => !wrapped).map(({ recipient }) => recipient);
  const chosen = recipients.length > 0 ? recipients : own;
  for (const recipient of chosen) addRecipient(encrypter, recipient);
  if (chosen.length > 0) return encrypter;
  if (key !== "passphrase") {
    throw new LockkeeperError(
      "invalid",
      "a backup needs an age key, and this store has only a KMS key; pass --recipient, or add one with `lockkeeper key add`",
    );
  }
  encrypter.setPassphrase(await askPassphrase(passphrase, false));
  return encrypter;
}

async function* everything(workspace: BackupPorts): AsyncGenerator<Entry> {
  const { store } = workspace;
  for await (const { data } of allHeads(workspace)) {
    workspace.progress?.(`backing up ${data.name}`);
    yield* environment(workspace, data.name);
  }
  for (const prefix of SHARED_PREFIXES) yield* scan(store, { prefix });
  yield* auditEntries(workspace);
  // Last, so that it holds every key that the records above use.
  yield await workspace.keyring.record();
}

async function* environment({ store }: Ports<"store">, name: string): AsyncGenerator<Entry> {
  const { head, changing } = await retryOnConflict(async () => {
    const head = await store.get(headKey(name));
    const id = head && parseEntry<Head>(head).data.id;
    const kinds = ["segment", "tag", "applied", "stays"] as const;
    const changing = id ? await Promise.all(kinds.map((kind) => store.list({ prefix: ownedPrefix(kind, id) }))) : [];
    if ((await store.get(headKey(name)))?.version !== head?.version) throw conflict();
    return { head, changing: changing.flat() };
  });
  if (!head) return;
  const { id, revision } = parseEntry<Head>(head).data;
  yield* changing;
  let last: Entry | undefined;
  for await (last of scan(store, { prefix: ownedPrefix("revision", id), before: revisionKey(id, revision + 1) }, 10))
    yield last;
  yield* scan(store, { prefix: ownedPrefix("history", id), before: historyKey(id, revision + 1) });
  yield* scan(store, { prefix: ownedPrefix("run", id) });
  // One that was deleted meanwhile may have lost revisions, and without its head the rest is never looked at.
  const newest = await store.get(headKey(name));
  const now = newest && parseEntry<Head>(newest).data;
  if (now?.id !== id) return;
  if (now.revision > revision && last?.key !== revisionKey(id, revision))
    throw new LockkeeperError("conflict", `${name} was changed and pruned during the backup; run it again`);
  yield head;
}
