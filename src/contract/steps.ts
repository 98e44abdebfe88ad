import { isLockkeeperError, LockkeeperError } from "../common/errors.js";
import type { Json, JsonObject } from "../common/json.js";
import type { Finding } from "./finding.js";
import type { RotateContext } from "./plugin.js";
import type { Schema } from "./schema.js";

/** What every step is given. Inputs and credentials are plain JSON. */
export interface Step<Inputs = JsonObject, Credential = Json> extends RotateContext {
  readonly inputs: Inputs;
  /** What consumers use now. No step may end it. */
  readonly current: Credential | undefined;
  readonly previous: Credential | undefined;
  /** Grows with each step that writes. A target that can store it should refuse a write with a lower one. */
  readonly fence: number;
  /** The id of the lockkeeper store. A target that can store it should refuse a write from any other. */
  readonly store?: string;
  /** The slot that `apply` overwrites has never been ours, so whatever is in it belongs to someone else. */
  readonly firstUse: boolean;
  /** The user passed `--force`. */
  readonly force: boolean;
  /** What the user's command asks for beyond a rotation, so that `prepare` and `inspect` can check that too. */
  readonly revoke?: { readonly endSessions: boolean };
  /** Milliseconds for which the next credential must go on working, as far as the schedules tell. */
  readonly lifetime?: number;
  /** Throws if another runner has taken over. Call it just before each write that the target cannot fence. */
  assertHeld(): Promise<void>;
  /** Shares a resource, such as a connection pool, between steps and rotations. The runner closes it. */
  keep<T>(key: string, create: () => T, close: (resource: T) => Promise<void>): T;
  /** Tells the user something that does not stop the rotation. */
  warn(message: string): void;
}

/** What the target itself says about a rotator's accounts. Whatever it cannot tell is left out. */
export interface Survey {
  /** The highest fence that was written to one of them, or 0 if it keeps fences and has none. */
  readonly fence?: number;
  /** Whether one holds a credential that is neither `current` nor `previous`. */
  readonly hasOthers?: boolean;
}

/** What `retire` may say of an account that the inputs no longer name. */
export interface Retired {
  /** It still holds a credential that is neither `current` nor `previous`, which a revocation then names as left. */
  readonly hasOthers: boolean;
}

/** What `usage` is asked. */
export interface UsageQuery {
  /** The `mark` of the last answer about this credential. Absent at the first look after its grace ran out. */
  readonly mark?: Json;
  /** Milliseconds for which to go on sampling, where one look would miss a short session. With 0, look once. */
  readonly listen: number;
  /**
   * The grace ran out long before this first look, as when no worker runs. A target that cannot say when a session
   * began should then list those that are newer than `current`, each with the time since its last activity as `age`.
   */
  readonly isOverdue?: boolean;
}

/** One sign-in by someone other than lockkeeper. The texts are passed on as the target gave them: the runner cleans them. */
export interface Use {
  /**
   * Milliseconds from the sign-in to the answer, both by the target's own clock. Where the target keeps no such time,
   * leave it out, and list only what is known to have signed in after the first look, as by a counter or a session's id.
   */
  readonly age?: number;
  /** The client still has this session. Not for a connection that a pooler keeps, which outlasts its clients. */
  readonly open?: boolean;
  /** The client's host, without its port. */
  readonly address?: string;
  /** What the client calls itself. */
  readonly application?: string;
  /** What stands between the client and the target, such as `the pooler at db:6432`. */
  readonly via?: string;
}

/** What the target says of the sign-ins with one credential. */
export interface Usage {
  /** Of any age: the runner leaves out those from before the grace ran out. */
  readonly uses: readonly Use[];
  /** Why `uses` may lack a client, such as a right that the manager lacks, and the fix. Without it, none means nobody. */
  readonly cannotTell?: string;
  /** Small, and no secret: what the next look compares with, such as a counter. A counter that fell was reset. */
  readonly mark?: Json;
  /** Milliseconds that the target may take to report a use. */
  readonly delay?: number;
}

/**
 * A rotation in steps, each of which may be cut short and run again in another process. The runner journals the plan
 * before `apply`, and the credential before `verify`.
 */
export interface Steps<Inputs = JsonObject, Credential = Json, Plan = Json> {
  /** The shape of one credential, with its secret parts marked `secret`. */
  readonly credential: Schema;
  /** Set where the credential is only generated and no account holds it, so that `verify` proves nothing. */
  readonly hasTarget?: false;
  /**
   * Names for the accounts that this rotator changes, such as `postgres://db:5432/app_a`. Only one rotator in a store
   * may hold a name, and its state follows the names when it is moved. rotateOnly inputs are absent here.
   * In a name of that form, the server ends at the slash before the user.
   */
  claims?(inputs: Inputs): string[];
  /** Those of the accounts that `credential` opens, named as `claims` names them. Default: all of `claims`. */
  accountsOf?(inputs: Inputs, credential: Credential): string[];
  /** The accounts that the credential after `current` goes to. Default: all of `claims`. */
  nextAccounts?(inputs: Inputs, current: Credential | undefined): string[];
  /**
   * Looks at the accounts before a rotation and after a restore, to learn whether another copy of the store has
   * written to them. Changes nothing. Throws `TargetRefused` if another store manages one.
   */
  survey?(step: Step<Inputs, Credential>): Survey | Promise<Survey>;
  /**
   * When the target will stop taking `credential`, in milliseconds since the epoch, if it ever will. The watch asks
   * once a day, after `survey`, with the rotateOnly inputs. Changes nothing.
   */
  expiry?(step: Step<Inputs, Credential>, credential: Credential): number | undefined | Promise<number | undefined>;
  /**
   * Throws if the next rotation would be refused, as when the manager has lost a right or the account that it goes to is
   * gone. The watch calls it once a day, after `survey`. Changes nothing.
   */
  checkAccess?(step: Step<Inputs, Credential>): void | Promise<void>;
  /** Whether `apply` itself ends `previous`, as it does where the target has two slots. Otherwise `retire` ends it. */
  applyEndsPrevious(inputs: Inputs): boolean;
  /** Picks the next credential, or notes what is needed to find one that the target will invent. Changes nothing. */
  prepare(step: Step<Inputs, Credential>): Plan | Promise<Plan>;
  /**
   * Makes the next credential work, and returns it. Safe to repeat with the same plan: where the target invents the
   * secret, it first removes what an earlier attempt left. Throws `TargetRefused` when sure that nothing has changed.
   */
  apply(step: Step<Inputs, Credential>, plan: Plan): Credential | Promise<Credential>;
  /**
   * Signs in once with `credential`, on a new connection, and throws if that fails; the runner polls. It changes
   * nothing and should need no rotateOnly input. Throw `SignInFailed` to say why.
   */
  verify(step: Step<Inputs, Credential>, credential: Credential): void | Promise<void>;
  /** Ends an old credential. Succeeds if it is already gone, and never harms `current`. */
  retire?(step: Step<Inputs, Credential>, credential: Credential): void | Promise<void> | Promise<Retired | undefined>;
  /** For a revocation: ends every credential of the accounts, known or not, except `current` and `previous`. */
  retireOthers?(step: Step<Inputs, Credential>): void | Promise<void>;
  /** Removes whatever `apply` may have made from `plan`, when the user gives a rotation up. Safe to repeat. */
  abandon?(step: Step<Inputs, Credential>, plan: Plan): void | Promise<void>;
  /** Makes `current` and `previous` work again after a stalled runner's late write. For targets with no fence. */
  repair?(step: Step<Inputs, Credential>): void | Promise<void>;
  /**
   * Closes the sessions that were opened before a revocation, and returns how many. `ended` are the credentials just
   * ended, whose users' sessions close too, even if the inputs no longer name them. Without this step
   * `--end-sessions` fails, so return 0 where nothing outlives a credential.
   */
  endSessions?(step: Step<Inputs, Credential>, ended?: readonly Credential[]): number | Promise<number>;
  /** How many sessions `endSessions` would close, or nothing if that is not known. Changes nothing. */
  openSessions?(step: Step<Inputs, Credential>, ended?: readonly Credential[]): Promise<number | undefined>;
  /**
   * For the watch: the users whose credential was ended and that have one again, or nothing if the target does not
   * tell. It reads the target's state with the managing credential, and never signs in with an ended one.
   */
  revived?(step: Step<Inputs, Credential>): Promise<string[] | undefined>;
  /**
   * Who signs in with `credential`, which has been replaced and whose grace has run out. It is asked with the rotateOnly
   * inputs, by the watch and before the credential is ended or overwritten, and a recent use holds that back.
   * - It changes nothing, and never signs in with `credential`. Share the manager's connection through `keep`.
   * - It leaves out lockkeeper's own sign-ins, from any process, or else sets `verifyCountsAsUse`.
   * - It lists only what cannot be a use of `current`. Where one user has both, and the target does not say which
   *   opened a session, it answers `cannotTell` without connecting.
   * - A missing right or feature is `cannotTell`, which begins no hold. It throws if the target does not answer.
   */
  usage?(step: Step<Inputs, Credential>, credential: Credential, query: UsageQuery): Usage | Promise<Usage>;
  /**
   * Set where `usage` cannot tell `verify` from a client, as with a time of last use. Once a credential's grace is
   * about to run out, the watch then signs in with it only if `current` fails.
   */
  readonly verifyCountsAsUse?: true;
  /** In place of `endSessions`: what outlives an ended credential, and how a person ends it. */
  readonly lastingSessions?: string;
  /** Checks that a credential which the user hands over belongs to this target, and completes it. Changes nothing. */
  adopt?(step: Step<Inputs, Credential>, offered: Credential): Credential | Promise<Credential>;
  /** The dry run: whether a rotation would work and be safe. Changes nothing. */
  inspect?(step: Step<Inputs, Credential>, unfinished?: Unfinished<Plan>): Finding[] | Promise<Finding[]>;
}

/** The rotation that a run would finish. It has passed `prepare`, so `inspect` is given a step with `force` set. */
export interface Unfinished<Plan = Json> {
  readonly plan: Plan;
  /** The `force` that `apply` would be given. */
  readonly force: boolean;
}

/** The target answered no, or was never reached, and nothing has changed there. */
export class TargetRefused extends LockkeeperError {
  constructor(message: string, options?: { cause?: unknown }) {
    super("target-refused", message, options);
  }
}

/**
 * - `wrong-credential`: the target says that this is not the account's credential.
 * - `refused`: it said no for another reason, such as an expired role, TLS or a host rule.
 * - `busy`: it has no room for a connection now.
 * - `unreachable`: it did not answer.
 */
export type SignInFailure = "wrong-credential" | "refused" | "busy" | "unreachable";

/** A sign-in did not succeed. Whatever the reason, that is no evidence that the credential has ended. */
export class SignInFailed extends TargetRefused {
  constructor(
    readonly reason: SignInFailure,
    message: string,
    options?: { cause?: unknown },
  ) {
    super(message, options);
  }
}

/** Nothing if the error does not say. It also knows one from another copy of the package. */
export function signInFailureOf(error: unknown): SignInFailure | undefined {
  return isLockkeeperError(error, "target-refused") ? (error as Partial<SignInFailed>).reason : undefined;
}
