// What lockkeeper knows of one environment's credentials, targets and schedules. It is stored encrypted, as its ledger.
import type { ScheduleTiming } from "../api/rotation.js";
import type { Retry } from "../common/back-off.js";
import type { Json, JsonObject } from "../common/json.js";
import type { PendingRollout } from "../contract/publish-target.js";
import type { SignInFailure, Use } from "../contract/steps.js";

export interface Ledger {
  /** By id. */
  readonly rotators: ReadonlyMap<string, RotatorRecord>;
  /** By name. */
  readonly targets: ReadonlyMap<string, TargetRecord>;
  /** By id. */
  readonly schedules: ReadonlyMap<string, ScheduleRecord>;
  /** Of destinations that have left the definition, by each thing that would show one to be back. */
  readonly formerApprovals: ReadonlyMap<string, Approval>;
}

/** One rotator's identity, which outlives its place in the document. */
export interface RotatorRecord {
  readonly id: string;
  /** The plug-in's name. */
  readonly kind: string;
  readonly path: string;
  /** False once it has left the definition. It is kept so that putting it back, here or elsewhere, finds it. */
  readonly attached: boolean;
  /** Since it left, a person has said that they ended its credentials. */
  readonly dealtWith?: true;
  /** The rotators of other environments whose credentials it took over. Targets may hold those under their ids. */
  readonly formerly?: readonly { readonly environment: string; readonly id: string }[];
  readonly approval: Approval;

  /** The accounts that its inputs name, sorted. Empty if it has no target, or that is not yet known. */
  readonly accounts: readonly string[];
  /** Those that it named before its inputs changed, until it is known which of them it has left behind. */
  readonly formerAccounts?: readonly string[];
  /** Its accounts came with a credential, beside which they may have others. No revocation has cleared them since. */
  readonly tookOver?: boolean;
  /** Accounts in which a credential of ours has ended, so that the free slot holds nobody else's. */
  readonly ownedAccounts: readonly string[];
  /** No write that this store has sent to those accounts had a higher fence. */
  readonly fence: number;
  /** From its inputs, in milliseconds. */
  readonly grace: number;
  readonly retireAfter?: number;
  /** Signing in with its credentials shows nothing: it has no target, or no steps. */
  readonly unverifiable?: boolean;

  /** Oldest first. One that has ended leaves the list. */
  readonly credentials: readonly Credential[];
  /** The highest that a credential has had. */
  readonly serial: number;
  /** The members of its state beside `current` and `previous`, as `encodeMarked` gives them. */
  readonly otherState?: Json;
  /** lockkeeper made or verified the state, so it outranks what a saved file says. */
  readonly managed: boolean;
  /** Of its recent credentials, to recognise an old state wherever it turns up. */
  readonly fingerprints: readonly string[];

  readonly tasks: readonly Task[];
  /** A revocation that was asked for, from before its first step until its new credential is live. */
  readonly owedRevocation?: {
    readonly endSessions: boolean;
    /** It ends even a credential that a publish target holds. */
    readonly forced: boolean;
    /** Why no rotation takes it up by itself. */
    readonly stopped?: "cannot-retire" | "superseded";
  };
  /** The last credential that ended in each account, until its sessions are closed. Its user may leave the inputs. */
  readonly lastEnded?: readonly Credential[];
  /** A revocation that is not complete. `ended` are the credentials whose sessions are still to be closed. */
  readonly revocation?: {
    readonly endSessions: boolean;
    readonly forced: boolean;
    readonly ended: readonly Json[];
    /** Which sessions the target would not close. Trying again would only close the application's new ones. */
    readonly sessionsLeft?: string;
    /** The sessions were closed while an old credential may still have signed in, so they are closed once more. */
    readonly closedEarly?: true;
  };
  /** A stalled runner's write may still land, so the credentials are verified until then. */
  readonly watchUntil?: number;
  /** Its address has changed, or the live credential's account has left it, and that has not signed in since. */
  readonly moved?: boolean;
  /** The live credential's user has left the inputs and the target does not know it, so it is not served. */
  readonly userGone?: boolean;
  /** Why a credential that is served did not sign in at the last check. `dead` unless the target merely gave no answer. */
  readonly finding?: {
    readonly dead: boolean;
    readonly message: string;
    readonly reason?: SignInFailure;
    /** `previous` works, and the watch is due to serve it. */
    readonly fallsBack?: true;
  };
  readonly outlook?: Outlook;
  /** The users whose password lockkeeper removed, and that had one again at the last check. */
  readonly revived?: string;
  /** Why the credential that was live is no longer, so that the one before it is served again. */
  readonly fellBack?: string;
  /** Why the live credential is not served. */
  readonly heldBack?: string;
  /** It last rotated at a time that has not come yet. */
  readonly clockWasAhead?: boolean;
  readonly lastResult?: { readonly at: number; readonly error?: string };
  /** When it last had nothing left to end. */
  readonly retiredAt?: number;
  /** Failed rotations in a row. */
  readonly failures?: number;
}

/** What the last check with the managing credential found, since the live credential became that. */
export interface Outlook {
  readonly at: number;
  /** When the target stops taking the live credential. */
  readonly expiresAt?: number;
  /** Why the check failed, as a rotation would. */
  readonly error?: string;
  readonly reason?: SignInFailure;
}

export interface Credential {
  readonly serial: number;
  readonly phase: "planned" | "live" | "replaced" | "ending";
  /** `written` came with the definition. `unknown`: something may be in these accounts, and we do not have it. */
  readonly origin: "made" | "adopted" | "written" | "unknown";
  readonly accounts: readonly string[];
  /** It stands for whatever these accounts held when they left the inputs. */
  readonly leftBehind?: boolean;
  /** As `encodeMarked` gives it. Absent if it is unknown, or the target has yet to invent it. */
  readonly value?: Json;
  /** Absent unless lockkeeper made it. */
  readonly madeAt?: number;
  /** Present if its rotation gave a value that the rotator had before: when that was made, or null if that is unknown. */
  readonly firstMadeAt?: number | null;
  /** When it last signed in. */
  readonly verifiedAt?: number;
  /** While it is planned: the journal of its rotation. */
  readonly rotation?: Rotation;

  readonly replacedAt?: number;
  /** The publish targets that may hold it, as `ENVIRONMENT NAME`. Absent until that has been looked up. */
  readonly heldBy?: readonly string[];
  /** They all have its successor, and only wait for their readers to restart. From this time on, that is a problem. */
  readonly rolloutOverdueAt?: number;
  /** When the last of them had its successor. */
  readonly graceFrom?: number;
  /** `graceFrom` before the clock was found to have gone back, in case it is the present time that is wrong. */
  readonly formerGraceFrom?: number;
  /** When the grace first began, if it has been started again. Who outstayed that one still counts as a client. */
  readonly firstGraceFrom?: number;
  /** The longest that one of its publish targets asks for. */
  readonly minimumGrace?: number;
  /** What a person's command has set aside for it. */
  readonly waived?: readonly Safeguard[];
  readonly usage?: UsageRecord;
}

/** What the target has said of the sign-ins with a replaced credential. */
export interface UsageRecord {
  /** Sign-ins count from here. */
  readonly from: number;
  /** The last look. */
  readonly at: number;
  /** For the rotator's next look. */
  readonly mark?: Json;
  /** Why that look may have missed a client. */
  readonly cannotTell?: string;
  readonly lastUse?: number;
  /** The longest that its clients were seen to stay away before they came back. */
  readonly silence?: number;
  readonly inUse?: InUse;
}

export interface InUse {
  /** The look that first found it so. */
  readonly since: number;
  /** A look from then on that finds nothing new frees the credential. */
  readonly quietAt: number;
  readonly askAt: number;
  /** False if all that was seen may have been under way at the switch. */
  readonly isLate: boolean;
  /** A session that began after the grace is still open. */
  readonly open: boolean;
  /** The `cannotTell` of the look that saw that session. */
  readonly seenDespite?: string;
  /** The target has since come to show less than that, so whether the session has closed is not known. */
  readonly hidden?: true;
  /** The most recent first. */
  readonly clients: readonly Client[];
}

export type Client = Pick<Use, "address" | "application" | "via">;

/** Whatever sets `grace` aside also ends a credential that is still in use after it. */
export type Safeguard = "unknown" | "held" | "grace";

/** Durable before the target is touched. */
export interface Rotation {
  readonly id: string;
  readonly started: number;
  /** The rotator's accounts when it began. */
  readonly accounts: readonly string[];
  readonly waived: readonly Safeguard[];
  readonly revoke?: { readonly endSessions: boolean };
  /** Absent for a rotator without steps. `overwrites`: `apply` ends whatever is in the slot that it writes to. */
  readonly steps?: { readonly plan: Json; readonly overwrites: boolean };
  /** It waits for the readers of `previous` to restart. From this time on, that is a problem. */
  readonly rolloutOverdueAt?: number;
  /** What a rotator without steps returned, as `encodeMarked` gives it. */
  readonly returned?: Json;
}

/** One piece of pending work. It is committed with the change that causes it. */
export interface Task {
  readonly kind: "rotate" | "publish" | "end" | "verify";
  readonly at: number;
  /** What the watch found that calls for it, as the rest of a sentence about the target. */
  readonly cause?: string;
  /** After an attempt that left it pending: when to try again. */
  readonly retry?: Retry;
}

/** Each claim's values, or the patterns that one of them must match. */
export type Claims = Readonly<Record<string, readonly string[]>>;

/** What gave someone their rights. A holder of the store's key has none of these. */
export interface Origin {
  /** The server's token that they used, and when it was made. */
  readonly token?: { readonly name: string; readonly created: number };
  /** Names of the server's sign-in rules that admitted them. */
  readonly rules?: readonly string[];
  /** What those rules looked at in their OIDC token. */
  readonly claims?: Claims;
  /** How many times their name had been revoked when those rules admitted them. Absent if never. */
  readonly revocations?: number;
}

/** Whoever saved or approved something, as it is kept with that thing. */
export interface Author extends Origin {
  readonly name: string;
  /** Patterns of the environments that they could open then. Absent if that was all of them. */
  readonly opens?: readonly string[];
  /** The recipient of their key, if they used the store directly. */
  readonly key?: string;
}

/** Someone else whose edit decides what is sent, or where. */
export interface Editor {
  readonly author: Author;
  /** They only made it read these environments' secrets. Absent if they had a say in where it sends. */
  readonly sources?: readonly string[];
}

/** Who answers for where a rotator sends its managing credential, or a target its value. */
export interface Approval {
  readonly author: Author;
  /** Each of them answers for it too, until someone approves it anew. */
  readonly editors?: readonly Editor[];
  /** A keyed digest of the approved inputs. Absent if they send nothing, or are of format 1 and not evaluated yet. */
  readonly destination?: string;
  /** The same for an edit of an import that is about to be committed. */
  readonly next?: string;
  /** Why it may send nothing, as of the last look. It is decided anew at every use. */
  readonly refusal?: string;
}

/** One entry of `publish:`, and what it was given. */
export interface TargetRecord {
  readonly name: string;
  readonly approval: Approval;
  /** A keyed digest of what it holds. Absent before the first write, while one is under way, and after one failed. */
  readonly digest?: string;
  /**
   * By rotator id, the serials that were live at its last write that succeeded and at every attempt since. Absent for
   * a record of format 1, which may hold anything.
   */
  readonly holds?: Readonly<Record<string, readonly number[]>>;
  /** Likewise, the serials that it was given as `previous`. */
  readonly holdsPrevious?: Readonly<Record<string, readonly number[]>>;
  readonly minimumGrace?: number;
  /** Where it restarts its readers, keyed digests of its address and of `RolloutSteps.readers`, as of its last confirmed write, or else its first. */
  readonly readers?: readonly string[];
  /** From a write until its readers have restarted. */
  readonly rollout?: Rollout;
  /** The store was restored, and it may hold something newer. */
  readonly unknown?: boolean;
  /** From just before a write until it has succeeded and is rolled out, and while it cannot be written. */
  readonly task?: Task;
  /** What the last check found wrong. `changed` if it holds something else, and not if it could not be read. */
  readonly finding?: { readonly changed: boolean; readonly message: string };
  /** When it was last known to hold what it should. */
  readonly publishedAt?: number;
  /** When a credential from a provider that it was given stops working, and when it is written again for that. */
  readonly expiresAt?: number;
  readonly renewAt?: number;
  /** What the target needs to put its place back after a deletion, or to follow a rollout. */
  readonly remembered?: JsonObject;
}

/** Its `holds` and `holdsPrevious` are all that the target has had since its last complete rollout. */
export interface Rollout extends Pick<TargetRecord, "holds" | "holdsPrevious">, PendingRollout {
  /** It has not restarted these readers before, so they may also have any older credential of the same rotators. */
  readonly first?: true;
  /** It is the entry's very first, and there have been older credentials, so it may stand for another entry's rollout. */
  readonly takesOver?: true;
  /**
   * Some of the `awaited` readers have left the entry, so only their return or a person completes it. Its `holds` are
   * what the entry was last given.
   */
  readonly unfollowed?: Pick<TargetRecord, "holds" | "holdsPrevious"> & { readonly awaited: readonly string[] };
  /** When it began, or `left` last fell. */
  readonly progressAt: number;
}

export interface ScheduleRecord {
  readonly id: string;
  /** Its key under `schedules:`. Absent if it was made by hand. */
  readonly name?: string;
  readonly timing: ScheduleTiming;
  /** By identity, so that it follows a rotator that is moved. None means all. */
  readonly rotators: readonly { readonly id: string; readonly path: string }[];
  readonly paused: boolean;
  readonly created: number;
  readonly modified: number;
  /** Absent when it has no run left, which never means that it is due. */
  readonly dueAt?: number;
  /** A run that has not succeeded for every rotator yet. */
  readonly owed?: {
    /** Rotators that were rotated after this are done. */
    readonly since: number;
    /** When the first run in this row of failures was due. */
    readonly firstDue: number;
    readonly retryAt: number;
    /** In a row. None if it only waits for a grace to end. */
    readonly failures: number;
  };
  readonly lastRun?: { readonly at: number; readonly error?: string };
}

export function attachedRotators({ rotators }: Ledger): RotatorRecord[] {
  return [...rotators.values()].filter(({ attached }) => attached);
}
