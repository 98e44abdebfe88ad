import type { MarkedObject } from "../contract/marked.js";
import type { Diagnostic, Explanation, Path, Replacement, WireEnvironment } from "../language/index.js";
import type { LeaseInfo } from "./leases.js";
import type { PublishOutcome } from "./rotation.js";

export interface EnvironmentInfo {
  organization: string;
  project: string;
  name: string;
  revision: number;
  /** Times are RFC 3339, in UTC. */
  created: string;
  modified: string;
  tags: Record<string, EnvironmentTag>;
  deletionProtected: boolean;
}

export interface EnvironmentTag {
  value: string;
  created: string;
  modified: string;
  editor: string;
}

export interface RevisionInfo {
  number: number;
  created: string;
  creator: string;
  /** What made it, such as `edit`, `rotate` or `rollback`. */
  cause: string;
  tags: string[];
  retracted?: Retraction;
}

export interface Retraction {
  replacement: number;
  reason?: string;
  at: string;
  by: string;
}

export interface VersionTag {
  name: string;
  revision: number;
  created: string;
  modified: string;
  editor: string;
}

export interface StoredDefinition {
  /** `project/name`. */
  environment: string;
  revision: number;
  yaml: string;
}

/** What became of the publish targets that a change reached. The change stands even if one of them failed. */
export interface PublishReport {
  published: PublishOutcome[];
}

export interface Saved extends PublishReport {
  environment: string;
  revision: number;
  /** Warnings. With an error, nothing is saved and `DefinitionError` is thrown. */
  diagnostics: Diagnostic[];
  /** What was done beyond the request, such as keeping a live credential. */
  notices: string[];
}

export interface SaveOptions {
  /** Fail with the code `stale` unless this is the newest revision. Rotations since then do not count. */
  ifRevision?: number;
  /** Save the rotators' state as written, even if that loses a credential, drops unfinished work or breaks an importer. */
  force?: boolean;
}

/** An environment, as `[org/][project/]name[@version]`, or a definition that is not stored. */
export type Source = string | { yaml: string /** For diagnostics. */; name?: string };

export interface OpenOptions {
  wire?: boolean;
  /** For `context.pulumi.openDuration`. */
  lifetime?: string;
  /** The id of a change request, to open what would be served with it applied. It takes a writer. */
  draft?: string;
  /** False makes no leased user, and leaves those values unknown. */
  lease?: boolean;
  /** Ids of leases that the caller holds. A call that still gives such a user gives that one again. */
  reuseLeases?: string[];
}

export interface Evaluated {
  environment: string;
  /** Absent for a definition that is not stored, and for a draft. */
  revision?: number;
  values: MarkedObject;
  diagnostics: Diagnostic[];
  /** ESC's form, with traces and expressions, if it was asked for. */
  wire?: WireEnvironment;
  /** What `changedSince` compares: a version of each environment that was evaluated. */
  stamps: Record<string, string>;
  /** The leased users among the values. They expire unless they are renewed. */
  leases?: LeaseInfo[];
  /** Milliseconds until the first login or other credential from a provider among the values expires, if any does. */
  expiresIn?: number;
}

export interface CloneOptions {
  preserveHistory?: boolean;
  preserveEnvironmentTags?: boolean;
  preserveRevisionTags?: boolean;
}

/** What secrets are sealed to. Anyone may have it. */
export interface PublicKey {
  /** The start of the keyring's fingerprint. It is the same after a key rotation or a restore. */
  installation: string;
  /** An age recipient. It changes with the data key, and what was sealed to an earlier one still opens. */
  recipient: string;
}

export interface ExportedDefinition extends StoredDefinition {
  /** What the store has that the text could not say. */
  notices: string[];
}

export interface Referrer {
  environment: string;
  /** The revision or tag that it pins. */
  version?: string;
}

/** Environments are named `[org/][project/]name`; where a version makes sense, `@revision` or `@tag` may follow. */
export interface EnvironmentsApi {
  /** Sorted by `project/name`, which is also what `after` takes. */
  list(options?: { project?: string; after?: string; limit?: number }): Promise<EnvironmentInfo[]>;
  describe(environment: string): Promise<EnvironmentInfo>;
  /** Throws the code `exists`. */
  create(environment: string, yaml?: string): Promise<Saved>;
  remove(environment: string, options?: { force?: boolean }): Promise<PublishReport>;
  /** The copy has no rotator state, schedules or `publish:`. */
  clone(source: string, destination: string, options?: CloneOptions): Promise<Saved>;

  /** The definition as it was saved. Secrets are ciphertext unless shown. */
  read(environment: string, options?: { showSecrets?: boolean }): Promise<StoredDefinition>;
  /** Replaces the definition. Secrets are encrypted, and live rotator state is kept. The same text makes no revision. */
  save(environment: string, yaml: string, options?: SaveOptions): Promise<Saved>;
  /** Sets several document paths, which start at `values`, `imports` or `publish`, in one revision. */
  set(environment: string, changes: { path: Path; value: Replacement }[], options?: SaveOptions): Promise<Saved>;
  /** Throws the code `not-found` if nothing is at that document path. */
  unset(environment: string, path: Path, options?: SaveOptions): Promise<Saved>;

  /** What `lockkeeper env seal` encrypts to. Any role may ask. */
  publicKey(): Promise<PublicKey>;
  /**
   * The newest definition as a file for Git: secrets sealed, no rotator's state, and every repeating schedule declared.
   * Where `earlier`, the text of an earlier export, has a secret that is unchanged, its sealed value is used again.
   */
  exportDefinition(environment: string, options?: { earlier?: string }): Promise<ExportedDefinition>;

  /** Calls no provider or rotator, and returns faults as diagnostics. Secrets are unknown unless shown. */
  check(source: Source, options?: { showSecrets?: boolean; wire?: boolean }): Promise<Evaluated>;
  /** Every value, secrets included. Throws `DefinitionError` if there is a fault. */
  open(source: Source, options?: OpenOptions): Promise<Evaluated>;
  /** Where the value at a value path came from. It checks, and opens only to show secrets. */
  explain(environment: string, path: Path, options?: { showSecrets?: boolean }): Promise<Explanation>;
  /** Whether an evaluation with these stamps may be out of date. It is cheap, and not audited. */
  changedSince(stamps: Record<string, string>): Promise<boolean>;

  /** Newest first; `before` is exclusive. With a version, it starts there. */
  history(environment: string, options?: { before?: number; limit?: number }): Promise<RevisionInfo[]>;
  /** Saves the configuration of `environment@version` as a new revision, with the live credentials. */
  rollback(environment: string, options?: SaveOptions): Promise<Saved>;
  /** Readers of `environment@version` get the replacement: by default the nearest earlier revision that stands. */
  retract(
    environment: string,
    options?: { replacement?: string; reason?: string; force?: boolean },
  ): Promise<Retraction & PublishReport>;
  /** Sorted by name, `latest` included. */
  versionTags(environment: string): Promise<VersionTag[]>;
  /** Points `tag` at `environment@version`. */
  setVersionTag(environment: string, tag: string, options?: { force?: boolean }): Promise<VersionTag & PublishReport>;
  removeVersionTag(environment: string, tag: string, options?: { force?: boolean }): Promise<PublishReport>;

  /** Sets, and with `null` removes, the environment's own tags. */
  setTags(environment: string, tags: Record<string, string | null>): Promise<EnvironmentInfo>;
  configure(environment: string, settings: { deletionProtected: boolean }): Promise<EnvironmentInfo>;
  /** The environments whose newest revision imports this one or refers to it. */
  referrers(environment: string): Promise<Referrer[]>;
}
