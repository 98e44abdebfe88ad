// Requests as the store keeps them. They are encrypted, so that writing to the store cannot add an approval.
import { randomBytes } from "node:crypto";
import { LockkeeperError } from "../../common/errors.js";
import type { Json } from "../../common/json.js";
import type { Author } from "../../credentials/records.js";
import { digestOf } from "../../environments/applied.js";
import type { AuditEvent } from "../../environments/audit-trail.js";
import { REQUESTS } from "../../environments/layout.js";
import type { Operation } from "../../environments/operation.js";
import type { Requirement } from "../../environments/protection.js";
import type { Ports } from "../../environments/workspace.js";
import type { Write } from "../../store/port.js";
import { remove, type Stored } from "../../store/records.js";
import type { Person } from "./people.js";

export const HEADERS: string = `${REQUESTS}header/`;
export const PENDING: string = `${REQUESTS}pending/`;
export const bodyKey = (id: string): string => `${REQUESTS}body/${id}`;
/** Also the key of a record that is rewritten with each operation, so that a rejection cannot miss one. */
export const donePrefix = (id: string): string => `${REQUESTS}done/${id}/`;
export const grantPrefix = (person: string): string => `${REQUESTS}grant/${digestOf(person)}/`;

/** An environment, and what `baseOf` gave for it. */
export type Base = readonly [environment: string, base: string | null];

export interface Request {
  readonly id: string;
  readonly version: number;
  readonly kind: "change" | "rule" | "open";
  readonly author: Person;
  readonly created: number;
  readonly description?: string;
  /** What it changes or opens. */
  readonly subjects: readonly Base[];
  /** The other environments that the change reads. */
  readonly imports: readonly Base[];
  /** Each `write ENV` and `admin ENV` that the change asked for, and its author had. `*` is the whole store. */
  readonly rights: readonly string[];
  readonly needed: readonly Requirement[];
  readonly approvals: readonly Approval[];
  /** It counts for the protected environments that the request reached then. */
  readonly override?: Decision & { readonly author: Author; readonly covers: readonly string[] };
  readonly closed?: Decision & { readonly as: "applied" | "granted" | "ended" | "rejected" | "lapsed" };
  /** Of a request to open: the tag or revision that it is for, if not the newest, and for how many milliseconds. */
  readonly opening?: { readonly version?: string; readonly duration: number };
}

export interface Decision {
  readonly by: string;
  readonly at: number;
  readonly reason?: string;
}

export interface Approval {
  readonly person: Person;
  readonly at: number;
  readonly comment?: string;
  /** The protected environments that they could write. */
  readonly covers: readonly string[];
}

/** Kept apart, since it may be large and never changes with an approval. */
export type Body = readonly { readonly operation: Operation; readonly before?: string }[];

/** In the index of those that are not closed. */
export interface Pending {
  readonly author: string;
  /** The folder that it would apply. */
  readonly folder?: string;
  /** Of all that it asks for. */
  readonly digest: string;
}

/** Ids sort by time. */
export function newId(now: number): string {
  return Math.floor(now).toString(36).padStart(8, "0") + randomBytes(2).toString("hex");
}

export async function readRequest(
  { store, keyring }: Ports<"store" | "keyring">,
  id: string,
): Promise<Stored<Request> | undefined> {
  const entry = /^[\da-z]{12,13}$/i.test(id) ? await store.get(HEADERS + id.toLowerCase()) : undefined;
  return entry && { key: entry.key, version: entry.version, data: await keyring.unseal<Request>(entry) };
}

export function isVisible({ caller }: Ports<"caller">, { author, subjects }: Request): boolean {
  return author.author.name === caller.name || subjects.every(([environment]) => caller.may("read", environment));
}

export async function findRequest(ports: Ports<"store" | "keyring" | "caller">, id: string): Promise<Stored<Request>> {
  const stored = await readRequest(ports, id);
  if (stored && isVisible(ports, stored.data)) return stored;
  throw new LockkeeperError("not-found", "there is no such request that you may read; see `lockkeeper review ls`");
}

export async function readBody({ store, keyring }: Ports<"store" | "keyring">, id: string): Promise<Body> {
  const entry = await store.get(bodyKey(id));
  return entry ? keyring.unseal<Body>(entry) : [];
}

/** A request with the text of that same version. */
export async function readDetails(ports: Ports<"store" | "keyring" | "caller">, id: string): Promise<[Request, Body]> {
  for (;;) {
    const { data: request, version } = await findRequest(ports, id);
    const body = await readBody(ports, request.id);
    if ((await readRequest(ports, id))?.version === version) return [request, body];
  }
}

/** Commits the request with an audit record for each of its environments, and gives it as it is then stored. */
export async function commitRequest(
  { keyring, audit, caller }: Ports<"keyring" | "audit" | "caller">,
  [request, expect]: readonly [Request, string | null],
  [action, details]: readonly [string, Record<string, Json | undefined>?],
  writes: readonly Write[] = [],
): Promise<Stored<Request>> {
  const { id, kind, description, subjects, needed, closed } = request;
  const key = HEADERS + id;
  const events = subjects.map(
    ([subject]): AuditEvent => ({
      actor: caller.name,
      action,
      ...(kind !== "rule" && { environment: subject }),
      details: {
        request: id,
        kind,
        description,
        ...(kind === "rule" && { pattern: subject }),
        ...details,
      } as AuditEvent["details"],
    }),
  );
  // A protected importer's approvals are at stake too. Its readers may not see what the request says.
  const named = new Set(subjects.map(([subject]) => subject));
  for (const { environment } of kind === "change" ? needed : []) {
    if (!named.has(environment))
      events.push({ actor: caller.name, action, environment, details: { request: id, kind, throughImport: true } });
  }
  const ended = closed ? [remove(PENDING + id)] : [];
  // Leases that were opened under a grant last only while this record does.
  if (kind === "open" && closed && closed.as !== "granted")
    ended.push(remove(grantPrefix(request.author.author.name) + id));
  const all = [{ ...(await keyring.seal(key, request)), expect }, ...ended, ...writes];
  return { key, data: request, version: await audit.commit(events, all) };
}
