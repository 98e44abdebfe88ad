import type { EnvironmentTag } from "../api/environments.js";
import { LockkeeperError } from "../common/errors.js";
import { didYouMean } from "../common/nearest.js";
import type { EnvironmentFacts } from "../credentials/problems.js";
import type { Author } from "../credentials/records.js";
import { parseEntry, read, type Stored } from "../store/records.js";
import type { AppliedFile } from "./applied.js";
import { type Right, requireRight } from "./caller.js";
import type { LockHolder } from "./holder.js";
import type { Places } from "./indexes.js";
import { HEADS, headKey } from "./layout.js";
import { parseName, type Reference } from "./names.js";
import type { Ports } from "./workspace.js";

/**
 * An environment's one mutable root. Every change to the environment rewrites it under compare-and-swap, so changes
 * are serial, and an unchanged version means an unchanged environment.
 */
export interface Head extends EnvironmentFacts {
  readonly id: string;
  /** `project/name`. */
  readonly name: string;
  readonly created: number;
  readonly modified: number;
  /** The latest time on the clock of anyone who has changed it. */
  readonly written: number;
  readonly revision: number;
  /** The last revision that changed more than rotators' state. */
  readonly edited: number;
  /** How many tags, retractions and adoptions have changed what it serves. */
  readonly repointed?: number;
  readonly applied?: AppliedFile;
  /** Grows whenever what it serves may have changed: with a revision, a tag or a retraction. */
  readonly changes: number;
  readonly references: readonly { readonly name: string; readonly version?: string }[];
  /** What its last author could open, unless that is everything. Rotating and publishing reach no further. */
  readonly authorOpens?: readonly string[];
  /** The same for everyone who has ever changed what it serves. */
  readonly editorsOpen?: readonly (readonly string[])[];
  /** What each caller of a server who has put a value in it could write. Absent if only holders of the key have. */
  readonly serverWriters?: readonly (readonly string[])[];
  /** Digests of where the providers of earlier revisions sent a secret when those were replaced, newest first. */
  readonly formerAddresses?: readonly string[];
  /** Where the newest revision leases users, and on whose rights it reads their managers. */
  readonly leases?: { readonly paths: readonly string[]; readonly author: Author };
  /** The newest revision has `publish:` entries. */
  readonly publishes: boolean;
  /** Revisions up to this one were saved in format 1, and may hold a plug-in's secret input in the clear. */
  readonly unsealedUntil?: number;
  /** The revision whose values are stored ready to open. */
  readonly precomputed?: number;
  readonly tags: Record<string, EnvironmentTag>;
  readonly deletionProtected: boolean;

  /** The parts of its ledger, oldest first. */
  readonly segments: readonly string[];
  readonly places: Places;
  readonly lock?: LockHolder;
  /** The highest that was given to a write at any of its targets. */
  readonly fence: number;
  /** The worker's watch: the `changes` that it last looked at, when it did, when it looks again, and how often. */
  readonly watched?: {
    readonly changes: number;
    readonly at?: number;
    readonly next: number;
    readonly interval?: number;
  };
  /** A run by hand that failed in part. The same request again skips what has been rotated since. */
  readonly retry?: { readonly request: string; readonly since: number };
  /** The problems that the alert webhook already knows. */
  readonly alerted?: readonly string[];
  /** What each of `references` served when its webhooks were last told, if any of them asks for that. */
  readonly imported?: Readonly<Record<string, string>>;
}

export type StoredHead = Stored<Head>;

export function readHead({ store }: Ports<"store">, name: string): Promise<StoredHead | undefined> {
  return read<Head>(store, headKey(name));
}

/** Those that exist, in one read. */
export async function readHeads({ store }: Ports<"store">, names: readonly string[]): Promise<StoredHead[]> {
  const entries = names.length > 0 ? await store.getMany(names.map(headKey)) : [];
  return entries.flatMap((entry) => (entry ? parseEntry<Head>(entry) : []));
}

/** The right is checked before the answer is given, so a refusal does not tell whether the environment exists. */
export async function findHead(
  ports: Ports<"store" | "caller">,
  reference: Reference,
  right: Right,
): Promise<StoredHead> {
  const { name, alternative } = reference;
  const head = (await readHead(ports, name)) ?? (alternative ? await readHead(ports, alternative) : undefined);
  const visible = head !== undefined && ports.caller.may(right, head.data.name);
  if (visible) return head;
  requireRight(ports.caller, right, name);
  const others = await ports.store.list({ prefix: HEADS, limit: 500 });
  const names = others.map(({ key }) => key.slice(HEADS.length)).filter((other) => ports.caller.may("read", other));
  const hint = didYouMean(name, names) || `; create it with \`lockkeeper env init ${name}\``;
  throw new LockkeeperError("not-found", `there is no environment ${name}${hint}`);
}

export function headOf(
  ports: Ports<"store" | "caller" | "organization">,
  environment: string,
  right: Right,
): Promise<StoredHead> {
  return findHead(ports, parseName(environment, ports.organization), right);
}
