import { sortable } from "../store/records.js";

// Every key of the store but those under `meta/`. What belongs to an environment is under its id and not its name,
// so that a new environment never meets the remains of a deleted one.

export const HEADS = "head/";
export const AUDIT = "audit/";
/** By id, what a report needs of each deleted environment. */
export const DELETED = "deleted/";
export const WORKERS = "heartbeat/";
export const FOLDERS = "folder/";
export const LEASES = "lease/";
export const REQUESTS = "request/";
export const REVIEW_RULES_KEY = "access/reviews";
export const PAUSED_KEY = "meta/paused";
/** Rewritten by each change that could have redirected a provider's secret, so that no two are judged apart. */
export const PROVIDER_CHECK_KEY = "meta/provider-check";

export const headKey = (name: string): string => `${HEADS}${name}`;
export const accountKey = (digest: string): string => `claim/${digest}`;
export const placeKey = (digest: string): string => `claim/place/${digest}`;
/** Also the key of a record that says that there are any, so that many environments can be asked at once. */
export const referrersPrefix = (name: string): string => `referrer/${name}/`;

/** What a backup takes beside the environments, the audit trail and the keyring. */
export const SHARED_PREFIXES: readonly string[] = [
  "access/",
  "claim/",
  "referrer/",
  "token/",
  DELETED,
  FOLDERS,
  REQUESTS,
  LEASES,
];

const OWNED = ["revision", "history", "tag", "segment", "run", "values", "delivery", "applied", "stays"] as const;

export const ownedPrefix = (kind: (typeof OWNED)[number], id: string): string => `${kind}/${id}/`;
export const ownedPrefixes = (id: string): string[] => OWNED.map((kind) => ownedPrefix(kind, id));

export const revisionKey = (id: string, number: number): string => ownedPrefix("revision", id) + sortable(number);
export const historyKey = (id: string, number: number): string => ownedPrefix("history", id) + sortable(number);
export const valuesKey = (id: string, number: number): string => ownedPrefix("values", id) + sortable(number);
export const appliedKey = (id: string): string => `${ownedPrefix("applied", id)}file`;
/** What a prune keeps of the values in the revisions that it deletes. */
export const staysKey = (id: string): string => `${ownedPrefix("stays", id)}log`;
export const tagKey = (id: string, tag: string): string => ownedPrefix("tag", id) + tag;
export const runKey = (id: string, run: string): string => ownedPrefix("run", id) + run;
export const segmentKey = (id: string, segment: string): string => ownedPrefix("segment", id) + segment;
