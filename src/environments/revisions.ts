import type { RevisionInfo, VersionTag } from "../api/environments.js";
import { LockkeeperError } from "../common/errors.js";
import { chunks } from "../common/lists.js";
import { applySplices, type Splice, splicesBetween } from "../common/splices.js";
import { timestamp } from "../common/time.js";
import type { DataKeys } from "../keyring/data-keys.js";
import {
  type Decrypter,
  type Definition,
  type Encrypter,
  maskSecretInputs,
  parseDefinition,
} from "../language/index.js";
import type { Entry, Write } from "../store/port.js";
import { parseEntry, put, read, scan } from "../store/records.js";
import type { Head } from "./head.js";
import { historyKey, ownedPrefix, revisionKey, tagKey } from "./layout.js";
import type { Ports } from "./workspace.js";

/** A shorter text is stored whole every time. */
const LONG_TEXT: number = 8 * 1024;
/** The most deltas between two whole texts, which bounds the cost of reading one. */
const LONGEST_CHAIN = 200;
const REVISIONS_AT_ONCE = 20;

export interface Revision {
  readonly number: number;
  readonly definition: Definition;
  /** Which identity each of its rotators had. */
  readonly bindings: readonly Binding[];
  /** The newest data key that it may use. */
  readonly keyGeneration: number;
  /** Present if it is stored as its difference from the revision before. */
  readonly delta?: Delta;
}

export interface Binding {
  readonly path: string;
  readonly id: string;
}

interface Delta {
  /** The nearest earlier revision that is stored whole. */
  readonly base: number;
  /** Characters in the deltas since then. */
  readonly weight: number;
  readonly splices: readonly Splice[];
}

export type HistoryRecord = Omit<RevisionInfo, "tags">;

export type RevisionRecord = Pick<Revision, "number" | "keyGeneration"> &
  (
    | { readonly text: string; readonly bindings: readonly Binding[]; readonly delta?: undefined }
    | { readonly delta: Delta }
  );

export function readRevision(
  { store, revisions }: Ports<"store" | "revisions">,
  head: Head,
  number: number = head.revision,
): Promise<Revision> {
  return revisions.load(head.id, number, async () => {
    const record = (await read<RevisionRecord>(store, revisionKey(head.id, number)))?.data;
    if (!record) throw noRevision(head, number);
    const { keyGeneration, delta } = record;
    const base = delta?.base ?? number;
    const keys = Array.from({ length: number - base }, (_, index) => revisionKey(head.id, base + index));
    const earlier = keys.length > 0 ? await store.getMany(keys) : [];
    const [whole, ...deltas] = [...earlier.map((entry) => entry && parseEntry<RevisionRecord>(entry).data), record];
    if (!whole || whole.delta || deltas.includes(undefined)) throw noRevision(head, number);
    const text = deltas.reduce((before, next) => applySplices(before, next?.delta?.splices ?? []), whole.text);
    return { number, keyGeneration, delta, bindings: whole.bindings, definition: parseDefinition(head.name, text) };
  });
}

/** A revision that is not parsed. */
export interface RevisionText extends Pick<Revision, "number" | "bindings" | "keyGeneration"> {
  readonly text: string;
}

/** An environment's revisions, oldest first, but for those that are missing or damaged. None enters the cache. */
export async function* storedRevisions(
  { store }: Ports<"store">,
  head: Head,
): AsyncGenerator<{ record: HistoryRecord; stored: RevisionText }> {
  const range = { prefix: ownedPrefix("history", head.id), before: historyKey(head.id, head.revision + 1) };
  const records: HistoryRecord[] = [];
  for await (const entry of scan(store, range)) records.push(parseEntry<HistoryRecord>(entry).data);
  let last: RevisionText | undefined;
  for (const part of chunks(records, REVISIONS_AT_ONCE)) {
    const entries = await store.getMany(part.map(({ number }) => revisionKey(head.id, number)));
    for (const [index, record] of part.entries()) {
      last = textOf(entries[index], last);
      if (last) yield { record, stored: last };
    }
  }
}

function textOf(entry: Entry | undefined, before: RevisionText | undefined): RevisionText | undefined {
  let record: RevisionRecord | undefined;
  try {
    record = entry && parseEntry<RevisionRecord>(entry).data;
  } catch {
    return undefined;
  }
  if (!record?.delta) return record;
  const { number, keyGeneration, delta } = record;
  if (before?.number !== number - 1) return undefined;
  return { number, keyGeneration, bindings: before.bindings, text: applySplices(before.text, delta.splices) };
}

/** The revision after `before` that changes only rotators' state. In a long text, only the change is stored. */
export async function stateRevision(
  before: Revision,
  definition: Definition,
  keyGeneration: number,
): Promise<Revision> {
  const revision = { number: before.number + 1, bindings: before.bindings, definition, keyGeneration };
  const { base = before.number, weight: earlier = 0 } = before.delta ?? {};
  const { text } = definition;
  if (text.length < LONG_TEXT || revision.number - base > LONGEST_CHAIN) return revision;
  const splices = await splicesBetween(before.definition.text, text);
  const weight = splices.reduce((sum, [, , inserted]) => sum + inserted.length, earlier);
  return weight < text.length / 2 ? { ...revision, delta: { base, weight, splices } } : revision;
}

export function revisionWrites(
  { caller, clock }: Ports<"caller" | "clock">,
  id: string,
  { number, keyGeneration, definition, bindings, delta }: Revision,
  cause: string,
): [Write, Write] {
  const record: RevisionRecord = {
    number,
    keyGeneration,
    ...(delta ? { delta } : { text: definition.text, bindings }),
  };
  const history: HistoryRecord = { number, created: timestamp(clock.now()), creator: caller.name, cause };
  return [put(revisionKey(id, number), record), put(historyKey(id, number), history)];
}

/** The revision that a number or a tag names, whether or not it is retracted. */
export async function revisionNumber(
  { store }: Ports<"store">,
  head: Head,
  version: string | undefined,
): Promise<number> {
  if (version === undefined) return head.revision;
  if (/^\d/.test(version)) {
    const number = /^\d+$/.test(version) ? Number(version) : 0;
    if (number < 1 || number > head.revision) throw noRevision(head, version);
    return number;
  }
  const tag = await read<VersionTag>(store, tagKey(head.id, version));
  if (!tag) throw new LockkeeperError("not-found", `${head.name} has no version tag "${version}"`);
  return tag.data.revision;
}

/** The revision that a reader of `version` gets: its replacement, if it is retracted. */
export async function servedRevision(
  ports: Ports<"store">,
  head: Head,
  version: string | undefined,
  asOf: number = Number.POSITIVE_INFINITY,
): Promise<number> {
  let number = await revisionNumber(ports, head, version);
  // The newest revision is never retracted, and a replacement stands when it is chosen, so this ends.
  while (number !== head.revision) {
    const retracted = (await read<HistoryRecord>(ports.store, historyKey(head.id, number)))?.data.retracted;
    if (!retracted || Date.parse(retracted.at) >= asOf) break;
    number = retracted.replacement;
  }
  return number;
}

export interface Cipher {
  readonly encrypt: Encrypter;
  readonly decrypt: Decrypter;
}

export function cipherOf(keys: DataKeys, environment: string): Cipher {
  return {
    encrypt: (plaintext: Uint8Array): Uint8Array => keys.encrypt(environment, plaintext),
    decrypt: (payload: Uint8Array): Uint8Array => keys.decrypt(environment, payload),
  };
}

export function noRevision(head: Head, version: string | number): LockkeeperError {
  const pruned = typeof version === "number" && version < head.revision;
  const reason = pruned ? "it was pruned" : `its newest is ${head.revision}`;
  return new LockkeeperError("not-found", `${head.name} has no revision ${version}; ${reason}`);
}

/** The definition as the caller may see it. */
export async function withoutPlainSecrets(
  ports: Ports<"plugins" | "caller">,
  head: Head,
  revision: Revision,
): Promise<Definition> {
  return ports.caller.may("write", head.name) ? revision.definition : asReadersSeeIt(ports, head, revision);
}

/** With the secret inputs masked that format 1 left in the clear. */
export async function asReadersSeeIt(
  { plugins }: Ports<"plugins">,
  { unsealedUntil = 0 }: Head,
  { number, definition }: Revision,
): Promise<Definition> {
  return number > unsealedUntil ? definition : maskSecretInputs(definition, plugins);
}
