import type { Json } from "../common/json.js";
import type { Path, Replacement } from "../language/index.js";
import type { ApplyOptions, Folder } from "./apply.js";
import type { SaveOptions } from "./environments.js";
import type { PublishOutcome } from "./rotation.js";

export interface ReviewRule {
  /** `project/name`, in which `*` stands for any text. */
  pattern: string;
  /** How many people other than its author must approve a change. */
  approvals: number;
}

type Forced = { force?: boolean };

/** A call of the method of that name, with its arguments by name. */
export type ProposedChange =
  | { method: "create"; environment: string; yaml?: string }
  | { method: "save"; environment: string; yaml: string; options?: SaveOptions }
  | { method: "set"; environment: string; changes: { path: Path; value: Replacement }[]; options?: SaveOptions }
  | { method: "unset"; environment: string; path: Path; options?: SaveOptions }
  | { method: "rollback"; environment: string; options?: SaveOptions }
  | { method: "clone"; source: string; destination: string }
  | { method: "remove"; environment: string; options?: Forced }
  | { method: "retract"; environment: string; options?: Forced & { replacement?: string; reason?: string } }
  | { method: "setVersionTag" | "removeVersionTag"; environment: string; tag: string; options?: Forced }
  | { method: "adopt"; environment: string; path: string; credential: Json; options?: Forced }
  | { method: "apply"; folder: Folder; options?: ApplyOptions }
  | { method: "setReviewRule"; pattern: string; approvals: number };

export interface ProposeOptions {
  description?: string;
  /** The id of the caller's own request, which this changes. It loses its approvals. */
  amend?: string;
  /** With `amend`: fail with the code `stale` unless the request is at this version, and its base is unchanged. */
  ifVersion?: number;
}

/**
 * `lapsed`: what it was based on has changed, or its author has lost the right to make it. `approved`: it has its
 * approvals, and applying it failed or was cut short. `granted`, `expired` and `ended` are of a request
 * to open, and the last means that someone ended its access early.
 */
export type RequestStatus =
  "pending" | "approved" | "applied" | "granted" | "expired" | "ended" | "rejected" | "lapsed";

export interface RequestInfo {
  id: string;
  /** Grows each time that it is amended. */
  version: number;
  kind: "change" | "open";
  status: RequestStatus;
  /** Why it has lapsed, or what was said when it was rejected or overridden. */
  reason?: string;
  author: string;
  created: string;
  description?: string;
  /** What it changes or opens. For a rule, the pattern. */
  environments: string[];
  /** The protected environments that it reaches. `*` stands for those that the caller may not read. */
  needs: { environment: string; approvals: number; given: number }[];
  approvals: { by: string; at: string; comment?: string }[];
  /** Who applied, rejected or overrode it. */
  closed?: { by: string; at: string; override?: true };
  /** Of a request to open: how long it is for, and once granted, when that ends. */
  duration?: string;
  until?: string;
}

/** One change in a request. Secrets are ciphertext. */
export interface RequestedChange {
  environment: string;
  action: "create" | "update" | "delete" | "tag" | "retract" | "adopt" | "rule";
  /** One sentence. */
  summary: string;
  /** The definitions to compare. */
  before?: string;
  after?: string;
  force: boolean;
}

export interface RequestDetails extends RequestInfo {
  changes: RequestedChange[];
}

export interface Decided extends RequestInfo {
  /** Of applying it. */
  notices: string[];
  published: PublishOutcome[];
}

export interface ApproveRequestOptions {
  /** The version that was read. It may be left out if the request was never amended. */
  version?: number;
  comment?: string;
  /** For an admin in an emergency: the reason to apply it without its approvals. That is recorded and alerted. */
  override?: string;
}

export interface ReviewsApi {
  reviewRules(): Promise<ReviewRule[]>;
  /** 0 removes the rule. Changing one that exists takes its own approvals, so that throws the code `needs-approval`. */
  setReviewRule(pattern: string, approvals: number): Promise<void>;

  /** Checks the change as making it would, and keeps it for approval. Nothing if it would change nothing. */
  propose(change: ProposedChange, options?: ProposeOptions): Promise<RequestInfo | undefined>;
  /** Asks to open an environment that the caller may only read. The default duration is 1h. */
  requestToOpen(environment: string, options?: { duration?: string; description?: string }): Promise<RequestInfo>;
  /** Newest first. Without `all`, those that nobody has applied or rejected. `before` is an id. */
  requests(filter?: { environment?: string; all?: boolean; before?: string; limit?: number }): Promise<RequestInfo[]>;
  request(id: string): Promise<RequestDetails>;
  /** The last approval applies the request, with the rights of its author. */
  approveRequest(id: string, options?: ApproveRequestOptions): Promise<Decided>;
  /** For its author, and whoever could approve it. It also ends access that was granted. */
  rejectRequest(id: string, options?: { reason?: string }): Promise<RequestInfo>;
}
