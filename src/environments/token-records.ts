// A server's tokens as the store keeps them, and what becomes of them when a key is dropped.
import { createHash } from "node:crypto";
import type { Grant } from "../api/tokens.js";
import { canonicalJson } from "../common/json.js";
import { chunks } from "../common/lists.js";
import type { Origin } from "../credentials/records.js";
import type { DataKeys } from "../keyring/data-keys.js";
import type { Store, Write } from "../store/port.js";
import { parseEntry, put, remove, type Stored, scan } from "../store/records.js";
import type { Ports } from "./workspace.js";

export const TOKENS = "token/";
/** Rewritten by whatever signs a token, so that a change of keys can tell that it has seen them all. */
export const TOKENS_CHANGED_KEY = "meta/tokens";
const TOKENS_AT_ONCE = 50;

/** A record that only a present holder of the store can have written. */
export interface Signed {
  /** Any one will do. A token has two while a key is being dropped. */
  readonly signatures?: readonly string[];
}

export interface Issue {
  /** Tells it from every other token of its name. */
  readonly created: number;
  /** Recipients of the keys behind it: the one that signed it, and those behind the token that asked for it. */
  readonly madeWith: readonly string[];
  /** The sign-in rules of the person or workload that made it, directly or through other tokens. It follows them. */
  readonly admitted?: Pick<Origin, "rules" | "claims">;
}

export interface StoredToken extends Issue, Signed {
  readonly name: string;
  readonly grants: readonly Grant[];
  readonly expires: number;
  readonly creator: string;
  /** Who asked for it through a server, who asked for their token and so on, each with the time. Absent for one of format 1. */
  readonly makers?: readonly { readonly name: string; readonly at: number }[];
  /** Of the token's text. */
  readonly digest: string;
  /** Expired tokens of this name that it took the place of. What they saved stays in force until it is revoked. */
  readonly replaced?: readonly Issue[];
}

export function tokenId(name: string): string {
  return createHash("sha256").update(name).digest("hex").slice(0, 24);
}

export async function* allTokens(store: Store): AsyncGenerator<Stored<StoredToken>> {
  for await (const entry of scan(store, { prefix: TOKENS })) yield parseEntry<StoredToken>(entry);
}

export function signed<T extends object>(key: string, record: T, ...signers: DataKeys[]): T & Signed {
  return { ...record, signatures: signers.map((keys) => keys.sign("credential record", textOf(key, record))) };
}

export function isSigned(keys: DataKeys, key: string, record: Signed): boolean {
  const text = textOf(key, record);
  return record.signatures?.some((signature) => keys.verify("credential record", text, signature)) ?? false;
}

function textOf(key: string, record: object): string {
  return canonicalJson([key, { ...record, signatures: undefined }]);
}

export interface Handover {
  readonly before: DataKeys;
  readonly after: DataKeys;
  /** The condition that the keyring is still `before`. */
  readonly unchanged: Write;
  /** The recipient that is dropped. */
  readonly dropped: string;
  /** The recipient that takes its place and its tokens. Without one they are revoked. */
  readonly successor?: string;
  /** Told the name of each token once it is revoked. */
  onRevoked(name: string): void;
}

/**
 * Prepares the tokens for a keyring without one of its keys, and gives the condition under which to commit that.
 * Those that stay are signed under both keyrings, so they work wherever this is interrupted.
 */
export async function handOverTokens(ports: Ports<"store" | "audit" | "caller">, handover: Handover): Promise<Write> {
  const { store, audit, caller } = ports;
  let expect = (await store.get(TOKENS_CHANGED_KEY))?.version ?? null;
  const tokens: Stored<StoredToken>[] = [];
  for await (const token of allTokens(store)) tokens.push(token);
  for (const batch of chunks(tokens, TOKENS_AT_ONCE)) {
    const changes = batch.map((token) => handedOver(token, handover));
    const revoked = batch.filter((_, index) => changes[index]?.value === null).map(({ data }) => data.name);
    const writes = [...changes, handover.unchanged, put(TOKENS_CHANGED_KEY, {}, expect)];
    const events = revoked.map((name) => ({ actor: caller.name, action: "token.revoke", details: { name } }));
    expect = await (events.length > 0 ? audit.commit(events, writes) : store.commit(writes));
    for (const name of revoked) handover.onRevoked(name);
  }
  return { key: TOKENS_CHANGED_KEY, expect };
}

function handedOver({ key, version, data }: Stored<StoredToken>, handover: Handover): Write {
  const { before, after, dropped, successor } = handover;
  const stays = ({ madeWith }: Issue): boolean => successor !== undefined || !madeWith.includes(dropped);
  const inherited = <T extends Issue>(issue: T): T =>
    successor !== undefined && issue.madeWith.includes(dropped)
      ? { ...issue, madeWith: [...new Set([...issue.madeWith, successor])] }
      : issue;
  if (!isSigned(before, key, data) || !stays(data)) return remove(key, version);
  const token = { ...inherited(data), replaced: data.replaced?.filter(stays).map(inherited) };
  return put(key, signed(key, token, before, after), version);
}
