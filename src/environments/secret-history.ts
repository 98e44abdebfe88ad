// When each secret of an environment came, changed and went, worked out from its revisions. A deletion removes those,
// so it leaves this behind, encrypted. It holds no value, and its digests are keyed and never leave the store.
import type { ScheduleTiming } from "../api/rotation.js";
import { isLockkeeperError } from "../common/errors.js";
import { canonicalJson } from "../common/json.js";
import { append, remembered } from "../common/lists.js";
import type { Credential, Ledger } from "../credentials/records.js";
import { coverage } from "../credentials/schedules.js";
import { bornAt } from "../credentials/state.js";
import type { DataKeys } from "../keyring/data-keys.js";
import {
  decodeEnvelope,
  parseDefinition,
  plainScalars,
  sealSecrets,
  sourceAt,
  staticCiphertexts,
} from "../language/index.js";
import type { Entry, Write } from "../store/port.js";
import { scan } from "../store/records.js";
import type { Head } from "./head.js";
import { DELETED, staysKey } from "./layout.js";
import { referencesOf } from "./referrers.js";
import { cipherOf, type RevisionText, storedRevisions } from "./revisions.js";
import { EMPTY_LEDGER, type Snapshot } from "./snapshot.js";
import { type Interval, type StayLog, StayRecorder } from "./stays.js";
import type { Ports } from "./workspace.js";

/** A revision with such a cause has the static secrets and the rotators of the one before it. */
const STATE_ONLY: ReadonlySet<string> = new Set(["rotate", "retire", "repair", "fall-back", "adopt", "reencrypt"]);
/** The end of a gap that lasts until now. */
const STILL: number = Number.MAX_SAFE_INTEGER;
/** In base64, every ciphertext starts with the same magic bytes. */
const ENVELOPES = /ZXNjeA[A-Za-z0-9+/]+=*/g;

export type HistoryPorts = Ports<"store" | "keyring" | "plugins" | "organization">;

export interface SecretHistory {
  readonly id: string;
  readonly name: string;
  readonly created: number;
  readonly deleted?: { readonly at: number; readonly by: string };
  readonly tracks: readonly Track[];
  /** The times between which revisions are missing, or cannot be read. */
  readonly gaps: readonly Interval[];
  /** Every value that it has held, in pruned revisions too. */
  readonly values: StayLog;
  readonly serverWriters?: Head["serverWriters"];
  /** Each edit that changed which revisions of other environments it names by number. */
  readonly pinned?: readonly { readonly edit: Edit; readonly imports: Head["references"] }[];
}

/** A static secret at one path, or a rotator wherever it was moved. */
export interface Track {
  readonly rotator?: RotatorFacts;
  readonly versions: readonly Version[];
}

export interface Version {
  readonly path: string;
  /** Of the value, or of a rotator's inputs. Absent where it was removed. */
  readonly digest?: string;
  /** Of a static value without the white space around it, if it has any. Its stays have this one. */
  readonly trimmed?: string;
  readonly edit: Edit;
}

export interface Edit {
  readonly revision: number;
  readonly at: number;
  readonly by: string;
  readonly cause: string;
  /** The revision before it is missing, so what first shows here may have been done earlier, and by someone else. */
  readonly afterGap?: true;
}

/** What the ledger says now, or said at the deletion. */
export interface RotatorFacts {
  readonly id: string;
  readonly kind: string;
  readonly credentials: readonly Pick<Credential, "serial" | "phase" | "origin" | "madeAt" | "replacedAt">[];
  readonly schedules: readonly (ScheduleTiming & { readonly paused: boolean })[];
  /** Its credential is held back, or did not sign in at the last check. */
  readonly dead?: boolean;
  /** A user whose password was removed had one again at the last check. */
  readonly revived?: boolean;
}

interface Sighting {
  readonly path: string;
  readonly digest: string;
  readonly trimmed?: string;
  readonly rotator?: { readonly id: string; readonly kind: string };
}

/** Of one revision. */
interface Contents {
  /** Its secrets, by the key of their track. */
  readonly found: ReadonlyMap<string, Sighting>;
  /** The digests of what it does not encrypt. */
  readonly plain: ReadonlySet<string>;
  /** Those that it names by number. */
  readonly imports: Head["references"];
}

export async function secretHistory(ports: HistoryPorts, snapshot: Snapshot): Promise<SecretHistory> {
  return historyFrom(ports, snapshot, await ports.store.get(staysKey(snapshot.head.id)));
}

/** For a prune to commit before it deletes any revision, so that a value which comes back is not taken for new. */
export async function stayLogWrite(ports: HistoryPorts, head: Head): Promise<Write> {
  const key = staysKey(head.id);
  const kept = await ports.store.get(key);
  const { values } = await historyFrom(ports, { head, ledger: EMPTY_LEDGER }, kept);
  const log: StayLog = { ...values, losses: values.losses.filter(([, to]) => to < STILL) };
  return { ...(await ports.keyring.seal(key, log)), expect: kept?.version ?? null };
}

/** For the transaction that deletes an environment. It has no write if that never held a value or a pin. */
export async function deletionRecord(
  ports: HistoryPorts & Ports<"clock" | "caller">,
  snapshot: Snapshot,
): Promise<{ writes: Write[]; hadSecrets: boolean }> {
  const history = await secretHistory(ports, snapshot);
  const { tracks, gaps, pinned = [], values } = history;
  const hadSecrets = tracks.length + gaps.length + pinned.length > 0;
  if (!hadSecrets && values.stays.length === 0) return { writes: [], hadSecrets };
  const deleted = { at: ports.clock.now(), by: ports.caller.name };
  const losses = values.losses.map(([from, to]): Interval => [from, Math.min(to, deleted.at)]);
  const left: SecretHistory = { ...history, deleted, values: { ...values, losses } };
  return { writes: [await ports.keyring.seal(DELETED + history.id, left)], hadSecrets };
}

/** The history of an environment of which nothing can be read. */
export function unreadableHistory({ id, name, created }: Pick<Head, "id" | "name" | "created">): SecretHistory {
  const gaps: Interval[] = [[created, STILL]];
  return { id, name, created, tracks: [], gaps, values: { through: 0, stays: [], losses: gaps } };
}

async function historyFrom(
  ports: HistoryPorts,
  { head, ledger }: Pick<Snapshot, "head" | "ledger">,
  kept: Entry | undefined,
): Promise<SecretHistory> {
  const tracks = new Map<string, { rotator: Sighting["rotator"]; versions: Version[] }>();
  const gaps: Interval[] = [];
  const pinned: NonNullable<SecretHistory["pinned"]>[number][] = [];
  const stays = new StayRecorder(kept && (await ports.keyring.unseal<StayLog>(kept).catch(unlessUnreadable)));
  const readable: number[] = [];
  const credentials = new CredentialDigests(head.name);
  let held: Contents = { found: new Map(), plain: new Set(), imports: [] };
  let last = { number: 0, at: head.created };

  for await (const { record, stored } of storedRevisions(ports, head)) {
    const { number, created, creator, cause, retracted } = record;
    const [at, afterGap, before] = [Date.parse(created), number !== last.number + 1, held.found];
    const keys = await ports.keyring.keys(stored.keyGeneration).catch(unlessUnreadable);
    if (!keys) continue;
    if (afterGap || !STATE_ONLY.has(cause)) {
      const contents = await contentsOf(ports, keys, { head, ledger }, stored).catch(unlessUnreadable);
      if (!contents) continue;
      const { found, imports } = contents;
      const edit: Edit = { revision: number, at, by: creator, cause, ...(afterGap && { afterGap }) };
      if (canonicalJson(imports) !== canonicalJson(pinned.at(-1)?.imports ?? [])) pinned.push({ edit, imports });
      for (const [key, { rotator, ...version }] of found)
        if (afterGap || before.get(key)?.digest !== version.digest || before.get(key)?.path !== version.path)
          remembered(tracks, key, () => ({ rotator, versions: [] })).versions.push({ ...version, edit });
      for (const [key, { path }] of before) if (!found.has(key)) tracks.get(key)?.versions.push({ path, edit });
      held = contents;
      if (afterGap) gaps.push([last.at, at]);
    }
    if (number > stays.through) {
      // What is missing from the history that a clone brought along is on record with the original.
      const isCopied = cause === "clone" || at < head.created;
      if (number > stays.through + 1 && !isCopied) stays.lose([last.at, at]);
      const secrets = new Map<string, string | undefined>();
      const sightings = [...held.found];
      if (sightings.some(([, { rotator }]) => rotator))
        for (const digest of credentials.in(stored.text, keys)) secrets.set(digest, undefined);
      for (const [key, { digest, trimmed = digest, rotator }] of sightings)
        if (!rotator) secrets.set(trimmed, before.get(key)?.trimmed ?? before.get(key)?.digest);
      stays.pass(number, at, { secrets, plain: held.plain });
    }
    if (!retracted) readable.push(number);
    last = { number, at };
  }
  if (last.number < head.revision) gaps.push([last.at, STILL]);
  if (stays.through < head.revision) stays.lose([last.at, STILL]);

  const factsOf = rotatorFacts(ledger);
  return {
    id: head.id,
    name: head.name,
    created: head.created,
    tracks: [...tracks.values()].map(({ rotator, versions }) => ({ rotator: rotator && factsOf(rotator), versions })),
    gaps,
    values: stays.log(readable),
    serverWriters: head.serverWriters,
    pinned,
  };
}

export async function* deletedHistories({ store, keyring }: HistoryPorts): AsyncGenerator<SecretHistory> {
  for await (const entry of scan(store, { prefix: DELETED })) {
    const history = await keyring.unseal<SecretHistory>(entry).catch(unlessUnreadable);
    if (history) yield history;
  }
}

/** Damage to one record must stop neither a deletion nor a report. What it hides is then unknown. */
export function unlessUnreadable(error: unknown): undefined {
  const codes = ["not-found", "undecryptable", "corrupt", "invalid"] as const;
  if (error instanceof SyntaxError || codes.some((code) => isLockkeeperError(error, code))) return undefined;
  throw error;
}

async function contentsOf(
  ports: HistoryPorts,
  keys: DataKeys,
  { head, ledger }: Pick<Snapshot, "head" | "ledger">,
  { number, text, bindings }: RevisionText,
): Promise<Contents> {
  const cipher = cipherOf(keys, head.name);
  const parsed = parseDefinition(head.name, text);
  const mayHoldPlainSecrets = number <= (head.unsealedUntil ?? 0);
  const definition = mayHoldPlainSecrets ? await sealSecrets(parsed, { ...ports.plugins, ...cipher }) : parsed;

  const found = new Map<string, Sighting>();
  for (const { path, payload } of staticCiphertexts(definition)) {
    const value = Buffer.from(cipher.decrypt(payload));
    const bare = trim(value);
    const trimmed = bare.length < value.length && { trimmed: digestOf(keys, bare) };
    found.set(`static ${path}`, { path, digest: digestOf(keys, value), ...trimmed });
  }
  const ids = new Map(bindings.map(({ path, id }) => [path, id]));
  for (const { path, rotator: kind, statePath } of definition.rotators) {
    // The history that a clone brought along has no bindings.
    const id = ids.get(path) ?? [...ledger.rotators.values()].find((each) => each.path === path)?.id ?? path;
    // A secret among the inputs has a track of its own.
    const inputs = sourceAt(definition, [...statePath.slice(0, -1), "inputs"]) ?? "";
    const digest = digestOf(keys, inputs.replace(/ciphertext"?:\s*\S+|\s+/g, ""));
    found.set(id, { path, digest, rotator: { id, kind } });
  }
  return {
    found,
    plain: new Set([...plainScalars(definition)].map((scalar) => digestOf(keys, trim(scalar)))),
    imports: referencesOf(ports, definition).filter(({ version = "" }) => /^\d/.test(version)),
  };
}

/** Under the first data key, so that a key rotation changes no digest. */
function digestOf(keys: DataKeys, value: Uint8Array | string): string {
  return (keys.macUnder(1, "secret history", Buffer.from(value).toString("base64")) as string).slice(0, 22);
}

/** A copy that was piped or pasted often gains or loses a line break, and is the same secret. */
function trim(value: Uint8Array | string): Buffer {
  return Buffer.from(Buffer.from(value).toString("latin1").trim(), "latin1");
}

/** Finds rotators' credentials in one revision after another. To parse the text of every rotation would take too long. */
class CredentialDigests {
  /** By ciphertext, for the revision before. */
  #known = new Map<string, string | undefined>();

  constructor(private readonly environment: string) {}

  in(text: string, keys: DataKeys): string[] {
    const envelopes = text.match(ENVELOPES) ?? [];
    this.#known = new Map(envelopes.map((each) => [each, this.#known.get(each) ?? this.#digestOf(each, keys)]));
    return [...this.#known.values()].filter((digest) => digest !== undefined);
  }

  #digestOf(envelope: string, keys: DataKeys): string | undefined {
    try {
      return digestOf(keys, trim(keys.decrypt(this.environment, decodeEnvelope(envelope))));
    } catch (error) {
      // It may be in a comment.
      return unlessUnreadable(error);
    }
  }
}

function rotatorFacts(ledger: Ledger): (rotator: { id: string; kind: string }) => RotatorFacts {
  const schedules = new Map<string, RotatorFacts["schedules"][number][]>();
  for (const schedule of ledger.schedules.values()) {
    const { timing, paused, dueAt, owed } = schedule;
    if (!paused && dueAt === undefined && !owed) continue;
    for (const { id } of coverage(schedule, ledger).rotators) append(schedules, id, { ...timing, paused });
  }
  return ({ id, kind }): RotatorFacts => {
    const record = ledger.rotators.get(id);
    const credentials = (record?.credentials ?? []).flatMap((each) => {
      const { serial, phase, origin, replacedAt } = each;
      return phase === "planned" ? [] : { serial, phase, origin, madeAt: bornAt(each), replacedAt };
    });
    return {
      id,
      kind,
      credentials,
      schedules: schedules.get(id) ?? [],
      dead: record?.heldBack !== undefined || record?.finding?.dead,
      revived: record?.revived !== undefined,
    };
  };
}
