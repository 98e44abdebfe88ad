// The issuer's RSA keys: one record, encrypted by the keyring. Relying parties cache keys, so the next one is published
// long before it signs, and the previous one until its tokens have expired.
//
// A backup leaves the record out. Otherwise a restore would bring back keys that were revoked since, and any copy of the
// store could sign in as production.
import type { JWK } from "jose";
import { readHeader } from "../keyring/data-keys.js";
import type { Keyring } from "../keyring/keyring.js";
import type { Store, Write } from "../store/port.js";

const SIGNING_KEYS = "meta/issuer-keys";
export const ALGORITHM = "RS256";

export interface SigningKey {
  readonly id: string;
  readonly created: number;
  /** The data key of the time. Whoever could open that one may have this. */
  readonly generation: number;
  readonly jwk: JWK;
}

export interface SigningKeys {
  readonly current: SigningKey;
  readonly next: SigningKey;
  readonly previous?: SigningKey;
  /** When `current` began to sign. */
  readonly since: number;
}

export interface StoredKeys {
  /** Absent if there are none yet, or if someone who was removed from the keyring may have them. */
  readonly keys: SigningKeys | undefined;
  readonly version: string | null;
}

export async function readSigningKeys(store: Store, keyring: Keyring): Promise<StoredKeys> {
  const [entry, dataKeys] = await Promise.all([store.get(SIGNING_KEYS), keyring.newestKeys()]);
  if (!entry) return { keys: undefined, version: null };
  const keys = await keyring.unseal<SigningKeys>(entry);
  // The record's own generation counts too, since a removed holder could have written it.
  const generations = [keys.current.generation, readHeader(Buffer.from(entry.value, "base64"))?.generation ?? 0];
  const isExposed = generations.some((generation) => dataKeys.wasKnownToRemovedHolder(generation));
  return { keys: isExposed ? undefined : keys, version: entry.version };
}

export async function freshKeys(keyring: Keyring, now: number): Promise<SigningKeys> {
  const [current, next] = await Promise.all([newKey(keyring, now), newKey(keyring, now)]);
  return { current, next, since: now };
}

export async function rotated({ current, next }: SigningKeys, keyring: Keyring, now: number): Promise<SigningKeys> {
  // It will never sign again, so its private half is dropped.
  const previous = { ...current, jwk: publicKeyOf(current) };
  return { previous, current: next, next: await newKey(keyring, now), since: now };
}

export async function keysWrite(keyring: Keyring, keys: SigningKeys, { version }: StoredKeys): Promise<Write> {
  return { ...(await keyring.seal(SIGNING_KEYS, keys)), expect: version };
}

export function publishedKeys({ current, next, previous }: SigningKeys): SigningKey[] {
  return previous ? [current, next, previous] : [current, next];
}

export function publicKeyOf({ id, jwk: { kty, n, e } }: SigningKey): JWK {
  return { kty, use: "sig", alg: ALGORITHM, kid: id, n, e };
}

async function newKey(keyring: Keyring, created: number): Promise<SigningKey> {
  const { generation } = await keyring.keys();
  const { calculateJwkThumbprint, exportJWK, generateKeyPair } = await import("jose");
  const jwk = await exportJWK((await generateKeyPair(ALGORITHM, { extractable: true })).privateKey);
  return { id: await calculateJwkThumbprint(jwk), created, generation, jwk };
}
