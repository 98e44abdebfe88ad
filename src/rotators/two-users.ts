// A rotator of two users in turn, for a target that keeps one password for each.
//
// The target says how to sign in, and how its manager reads and writes an account. Every decision is made here: whether
// a rotation may go on, whose account it is, which password may end, and what proves that it has.

import { isLockkeeperError, LockkeeperError, messageOf } from "../common/errors.js";
import { clauses } from "../common/text.js";
import { defineRotator, type RotatorDefinition } from "../contract/define-rotator.js";
import { blocker, type Finding, isBlocker } from "../contract/finding.js";
import type { Rotator } from "../contract/plugin.js";
import type { SchemaObject } from "../contract/schema.js";
import {
  type Retired,
  type Step,
  type Survey,
  signInFailureOf,
  TargetRefused,
  type Unfinished,
  type Usage,
  type UsageQuery,
} from "../contract/steps.js";
import { nextUser, type PartialInputs, rotatedUsers, type TwoUserInputs } from "./database.js";
import { distinct, enforceFindings, faultFindings, findingsOf, managedElsewhere, warningsIf } from "./findings.js";
import {
  ADOPT_OR_FORCE,
  adoptLogin,
  LOGIN_SCHEMA,
  type Login,
  refuseEndingManager,
  refuseOverwritingCurrent,
  sameLogin,
  sessionUsers,
  userInUse,
} from "./login.js";
import { fingerprint, type Marker, storeLabel } from "./marker.js";
import { newPassword } from "./random.js";
import { sameUser } from "./usage.js";

/** Which store manages an account, the fence of its last write, and which password that write set. */
export type AccountMarker = Omit<Marker, "text">;

/** A user as the manager sees it. A target adds whatever else it needs. */
export interface Account {
  readonly username: string;
  /** `{fence: 0}` if lockkeeper has never written to it. Absent if the target has nowhere to keep one. */
  readonly marker?: AccountMarker;
  /** Text that changes whenever the password does, such as its hash. Empty if it has none, and absent if hidden. */
  readonly stamp?: string;
}

export interface AccountWrite {
  /** `null` removes the password, and is given only with `removesPasswords`. Absent, the password stays. */
  readonly password?: string | null;
  /** Nobody keeps `password`, so a target that can remove this account's may do that instead. */
  readonly ends?: true;
  readonly marker: AccountMarker;
}

/** The manager, signed in for one step. */
export interface Manager<User extends Account> {
  /** Nothing only if the user certainly does not exist. Throws if the manager may not look. */
  read(username: string): Promise<User | undefined>;
  /** Whether the stored hash is that of `password`. Where this cannot tell, a sign-in is tried. */
  holds?(user: User, password: string): boolean | undefined | Promise<boolean | undefined>;
  /**
   * Writes the password and the marker together. Returns false to have the account read again and the write repeated,
   * as after a lost race. Throws `TargetRefused` only when sure that nothing has changed.
   */
  write(user: User, write: AccountWrite): Promise<boolean>;
  /** The command that deletes the user's marker. */
  release(user: User): string;
  /** The command that makes a missing user, with the rights of its twin. */
  create(username: string, twin: User | undefined): string;
  /** What about the server or the manager stops any rotation. */
  obstacles?(users: readonly User[]): Finding[] | Promise<Finding[]>;
  /** Those of the users that another rotator of this store manages, under a name that its claims do not show. */
  takenByOthers?(users: readonly User[]): Promise<Finding[]>;
  /** The rights that the manager lacks to give this user a password, where they can be read. */
  lacks?(user: User): Finding[];
  /** Why this user could not be given a password, or could not sign in with one. `plan` may have been applied already. */
  faultsOf(user: User, plan?: Login): Finding[] | Promise<Finding[]>;
  /** Whether an obstacle goes away by itself, so that the watch need not report it. */
  passesWithTime?(finding: Finding): boolean;
  /** Whether somebody has given the user more than one password, where the target allows that. A write leaves one. */
  hasSeveral?(user: User): boolean;
  /** For the dry run of a revocation: why the password of the user that it leaves could not be ended. */
  cannotEnd?(user: User): Promise<Finding[]>;
  /** In place of counting `sessions` at a user's first rotation: why its password may be in use. */
  inUse?(user: User): Promise<Finding[]>;
  /** What `user` lacks that `twin` has. */
  compare(user: User, twin: User): Finding[] | Promise<Finding[]>;
  /** Waits until every copy of the accounts has all that is written so far. A blocker names one that has not. */
  awaitReplicas?(): Promise<Finding[]>;
  /** Throws if an ended login still works somewhere, as through a cache. */
  confirmEnded?(login: Login): Promise<void>;
  /** Other ways into the accounts than their passwords, for which a revocation fails once it has done all it can. */
  leftovers?(users: readonly User[]): Finding[] | Promise<Finding[]>;
  /** Who signs in as `user`, as `Steps.usage` describes it. */
  usage?(user: User, query: UsageQuery): Promise<Usage>;
  /** Absent if the target shows none. */
  readonly sessions?: Sessions<User>;
}

export interface Sessions<User extends Account> {
  /** Throws, with the fix, if the manager cannot see them all. lockkeeper's own do not count. */
  count(users: readonly User[]): Promise<number>;
  /** The dry run of `end`. */
  obstacles(users: readonly User[]): Promise<Finding[]>;
  /** Ends all that it can, confirms that from the target's state, and then fails for the rest. */
  end(users: readonly User[]): Promise<number>;
  /** For `--end-sessions`, just before the user's new password is served. It must not throw for a missing right. */
  endBeforeServing?(user: User): Promise<void>;
}

export interface TwoUserTarget<Inputs extends TwoUserInputs, User extends Account> {
  readonly description: string;
  readonly example: string;
  readonly inputs: SchemaObject;
  /** Faults that the schema cannot express. `twoUserFaults` finds those that every such rotator has. */
  check(inputs: PartialInputs<Inputs>): string[];
  /** The store-wide name of a user, as `Steps.claims` describes it. */
  claim(inputs: Inputs, username: string): string;
  managerOf(inputs: Inputs): Login;
  /** What to check when the manager cannot sign in or look. */
  readonly connectionFix: string;
  /** An account can be without a password. Otherwise one is ended by writing another that nobody keeps. */
  readonly removesPasswords?: boolean;
  /** By default 32 letters and digits. */
  newPassword?(inputs: Inputs): string;
  /** Signs in at every address, with no rotateOnly input. Throws `SignInFailed`. */
  signIn(step: Step<Inputs, Login>, login: Login): Promise<void>;
  /** It may run `work` again on a new connection, as after a failover. */
  asManager<T>(step: Step<Inputs, Login>, work: (manager: Manager<User>) => Promise<T>): Promise<T>;
  /** Further steps. With `lastingSessions` among them, the rotator has no `endSessions`. */
  readonly steps?: Partial<RotatorDefinition<Inputs, Login, Login>>;
}

export function defineTwoUserRotator<Inputs extends TwoUserInputs, User extends Account>(
  target: TwoUserTarget<Inputs, User>,
): Rotator {
  type UsersStep = Step<Inputs, Login>;
  const managed = async <T>(
    step: UsersStep,
    work: (users: Users<Inputs, User>) => Promise<T>,
    progress: Progress = { mayHaveWritten: false },
  ): Promise<T> => {
    enforceFindings(step, faultFindings(target.check(step.inputs)));
    return target.asManager(step, (manager) => work(new Users(target, step, manager, progress)));
  };
  const { description, example, inputs, check, claim, signIn, steps } = target;
  return defineRotator<Inputs, Login>({
    description,
    example,
    inputs,
    check,
    credential: LOGIN_SCHEMA,
    claims: (given: Inputs): string[] => rotatedUsers(given).map((username) => claim(given, username)),
    accountsOf: (given: Inputs, { username }: Login): string[] => [claim(given, username)],
    nextAccounts: (given: Inputs, current?: Login): string[] => [claim(given, nextUser(given, current))],
    applyEndsPrevious: (): boolean => true,
    survey: (step: UsersStep): Promise<Survey> => managed(step, (users) => users.survey()),
    checkAccess: (step: UsersStep): Promise<void> => managed(step, (users) => users.checkAccess()),
    async prepare(step: UsersStep): Promise<Login> {
      enforceFindings(step, await managed(step, (users) => users.obstacles()));
      return { username: nextUser(step.inputs, step.current), password: passwordFor(target, step) };
    },
    async apply(step: UsersStep, plan: Login): Promise<Login> {
      refuseOverwritingCurrent(plan, step.current);
      const progress = { mayHaveWritten: false };
      try {
        await managed(step, (users) => users.apply(plan), progress);
        return plan;
      } catch (cause) {
        // The runner takes a refusal to mean that nothing has changed.
        if (!progress.mayHaveWritten || !isLockkeeperError(cause, "target-refused")) throw cause;
        throw new LockkeeperError("target-failed", `the new password is not served yet: ${messageOf(cause)}`, {
          cause,
        });
      }
    },
    verify: signIn,
    async retire(step: UsersStep, login: Login): Promise<Retired | undefined> {
      refuseEndingManager(login, target.managerOf(step.inputs));
      return sameLogin(login, step.current) ? undefined : managed(step, (users) => users.retire(login));
    },
    retireOthers: (step: UsersStep): Promise<void> => managed(step, (users) => users.retireOthers()),
    async abandon(step: UsersStep, plan: Login): Promise<void> {
      if (plan.username !== step.current?.username) await managed(step, (users) => users.abandon(plan));
    },
    repair: (step: UsersStep): Promise<void> => managed(step, (users) => users.repair()),
    ...(steps?.lastingSessions === undefined && {
      endSessions: (step: UsersStep, ended: readonly Login[] = []): Promise<number> =>
        managed(step, async (users) => (await users.manager.sessions?.end(await users.withSessions(ended))) ?? 0),
      openSessions: (step: UsersStep, ended: readonly Login[] = []): Promise<number | undefined> =>
        managed(step, async (users) => users.manager.sessions?.count(await users.withSessions(ended))),
    }),
    async usage(step: UsersStep, { username }: Login, query: UsageQuery): Promise<Usage> {
      if (username === step.current?.username) return sameUser("the server");
      return managed(step, (users) => users.usage(username, query));
    },
    revived: (step: UsersStep): Promise<string[] | undefined> => managed(step, (users) => users.revived()),
    adopt: (step: UsersStep, offered: Login): Login => adoptLogin(offered, rotatedUsers(step.inputs)),
    async inspect(step: UsersStep, unfinished?: Unfinished<Login>): Promise<Finding[]> {
      const faults = faultFindings(check(step.inputs));
      if (faults.length > 0) return faults;
      return findingsOf(() => managed(step, (users) => users.inspect(unfinished)), target.connectionFix);
    },
    ...steps,
  });
}

/** Set this password, or end the one that the account has. */
type Change = { password: string; isGenerated: boolean } | "end";

/** What a step has done, over all its connections. */
interface Progress {
  mayHaveWritten: boolean;
}

/** The marker of an ended password. A fingerprint of the account's stamp follows, once that is known. */
const ENDED = "ended";
/** An attempt is lost only to another writer's success. */
const MAX_ATTEMPTS = 20;

/** The accounts of one step. */
class Users<Inputs extends TwoUserInputs, User extends Account> {
  readonly #names: string[];

  constructor(
    private readonly target: TwoUserTarget<Inputs, User>,
    private readonly step: Step<Inputs, Login>,
    readonly manager: Manager<User>,
    private readonly progress: Progress,
  ) {
    this.#names = rotatedUsers(step.inputs);
  }

  // ── Looking ──

  async survey(): Promise<Survey> {
    const users = await this.#readAll();
    enforceFindings(this.step, await this.#notOurs(users));
    if (users.some(({ marker }) => !marker)) return {};
    return { fence: Math.max(0, ...users.map(({ marker }) => marker?.fence ?? 0)) };
  }

  async checkAccess(): Promise<void> {
    const lasting = (await this.obstacles()).filter((finding) => !this.manager.passesWithTime?.(finding));
    enforceFindings(this.step, lasting);
  }

  /** Whether a rotation may go on. The dry run reports these, and `prepare` stops at a blocker among them. */
  async obstacles(plan?: Login): Promise<Finding[]> {
    const { manager, step } = this;
    const { current, force, revoke } = step;
    const next = nextUser(step.inputs, current);
    // A fault of the user that is being left is a reason to rotate. The very first rotation vouches for both.
    const counts = (username: string): boolean => username === next || (!current && !force && !revoke);
    const users = await this.#readAll();
    const found = [...(await this.#notOurs(users)), ...((await manager.obstacles?.(users)) ?? [])];
    for (const username of this.#names) {
      const user = users.find((each) => each.username === username);
      const twin = users.find((each) => each.username !== username);
      const faults = user
        ? [...(manager.lacks?.(user) ?? []), ...(await manager.faultsOf(user, plan))]
        : [this.#missing(username, twin)];
      found.push(...warningsIf(!counts(username), faults));
      if (user && twin) found.push(...warningsIf(!counts(username) || force, await manager.compare(user, twin)));
      if (user && username === next && step.firstUse && !force) found.push(...(await this.#heldByOthers(user)));
    }
    // A revocation does not wait here: it ends the password, and then fails for the replica.
    if (!force && !revoke) found.push(...((await manager.awaitReplicas?.()) ?? []));
    return distinct(found);
  }

  async inspect(unfinished?: Unfinished<Login>): Promise<Finding[]> {
    const { manager, step } = this;
    const found = await this.obstacles(unfinished?.plan);
    const leaked = step.revoke && step.current && manager.cannotEnd && (await manager.read(step.current.username));
    if (leaked && !isEnded(leaked)) found.push(...((await manager.cannotEnd?.(leaked)) ?? []));
    if (step.revoke) found.push(...(await this.#leftovers()), ...(await this.#formerUsers()));
    // `apply` is repeated, and waits for the replicas again.
    else if (unfinished && !unfinished.force) found.push(...((await manager.awaitReplicas?.()) ?? []));
    if (step.revoke?.endSessions && manager.sessions) {
      const served = [step.current, step.previous].filter((login) => login !== undefined);
      found.push(...(await manager.sessions.obstacles(await this.withSessions(served))));
    }
    return distinct(found);
  }

  async revived(): Promise<string[] | undefined> {
    const served = [this.step.current?.username, this.step.previous?.username];
    const idle = (await this.#readAll()).filter(({ username }) => !served.includes(username));
    if (idle.some(({ marker, stamp }) => !marker || stamp === undefined)) return undefined;
    return idle
      .filter((user) => user.marker?.password?.startsWith(`${ENDED}-`) && !isEnded(user))
      .map(({ username }) => username);
  }

  async usage(username: string, query: UsageQuery): Promise<Usage> {
    if (!this.manager.usage) return { uses: [], cannotTell: "the server does not say who signs in" };
    const user = await this.manager.read(username);
    return user ? this.manager.usage(user, query) : { uses: [] };
  }

  withSessions(ended: readonly Login[]): Promise<User[]> {
    return this.#readAll(sessionUsers(this.#names, ended, this.target.managerOf(this.step.inputs)));
  }

  async #readAll(names: readonly string[] = this.#names): Promise<User[]> {
    const users: User[] = [];
    for (const name of names) {
      const user = await this.manager.read(name);
      if (user) users.push(user);
    }
    return users;
  }

  #missing(username: string, twin: User | undefined): Finding {
    return blocker(`the user "${username}" does not exist`, this.manager.create(username, twin));
  }

  async #notOurs(users: readonly User[]): Promise<Finding[]> {
    const foreign = this.#foreign(users);
    return foreign.length > 0 ? foreign : ((await this.manager.takenByOthers?.(users)) ?? []);
  }

  #foreign(users: readonly User[]): Finding[] {
    const ours = storeLabel(this.step.store);
    return managedElsewhere(
      users
        .filter(({ marker }) => marker?.store !== undefined && marker.store !== ours)
        .map((user) => ({
          name: `"${user.username}"`,
          store: user.marker?.store,
          release: this.manager.release(user),
        })),
    );
  }

  /** The first write to a user ends a password that someone else may be using. */
  async #heldByOthers(user: User): Promise<Finding[]> {
    if (isEnded(user)) return [];
    if (this.manager.inUse) return this.manager.inUse(user);
    const unseen = `cannot see whether "${user.username}" is in use with a password that this rotation would end`;
    if (!this.manager.sessions) return [blocker(unseen, ADOPT_OR_FORCE)];
    try {
      return userInUse(user.username, await this.manager.sessions.count([user]));
    } catch (error) {
      return [blocker(`${unseen}: ${messageOf(error)}`, ADOPT_OR_FORCE)];
    }
  }

  /** What would keep an ended password working. None of it is a reason not to end the password first. */
  async #leftovers(): Promise<Finding[]> {
    const { manager } = this;
    return [
      ...((await manager.awaitReplicas?.()) ?? []),
      ...((await manager.leftovers?.(await this.#readAll())) ?? []),
    ];
  }

  /** A user that has left the inputs loses only the password that is on record. */
  async #formerUsers(): Promise<Finding[]> {
    const found: Finding[] = [];
    for (const login of [this.step.current, this.step.previous]) {
      const user = login && (await this.manager.read(login.username));
      if (!user || !this.#hasStrangersPassword(user, login) || (await this.#holds(user, login))) continue;
      const message = `the former user "${user.username}" signs in with a password that lockkeeper never had`;
      found.push(blocker(message, "change its password, or delete it"));
    }
    return found;
  }

  /** Whether a user that is no longer rotated here has another password than `login`'s, which no rotator wrote. */
  #hasStrangersPassword(user: User, login: Login): boolean {
    const { username, marker, stamp } = user;
    if (this.#names.includes(username) || username === this.target.managerOf(this.step.inputs).username) return false;
    const last = marker?.password;
    const isWrittenSince = last !== undefined && last !== fingerprint(login.password) && !last.startsWith(`${ENDED}-`);
    return Boolean(stamp) && !isEnded(user) && !isWrittenSince;
  }

  /** A refused login is no proof, so without the hash it takes a target that says "wrong password". */
  async #holds(user: User, login: Login): Promise<boolean> {
    const known = await this.manager.holds?.(user, login.password);
    if (known !== undefined) return known;
    if (isEnded(user)) return false;
    // It may be locked out or expired, and would work again once that is lifted.
    if (user.marker?.password === fingerprint(login.password) && (await this.manager.faultsOf(user)).some(isBlocker))
      return true;
    try {
      await this.target.signIn(this.step, login);
      return true;
    } catch (error) {
      if (signInFailureOf(error) === "wrong-credential") return false;
      throw new TargetRefused(`cannot tell which password "${user.username}" has: ${messageOf(error)}`);
    }
  }

  // ── Writing ──

  async apply({ username, password }: Login): Promise<void> {
    const { manager, step } = this;
    const written = await this.#change(username, async () => ({ password, isGenerated: true }));
    if (!written) throw new TargetRefused(`the user "${username}" does not exist`);
    if (step.revoke?.endSessions) await manager.sessions?.endBeforeServing?.(written);
    const behind = (await manager.awaitReplicas?.()) ?? [];
    enforceFindings(step, warningsIf(step.force || step.revoke !== undefined, behind));
  }

  async retire(login: Login): Promise<Retired | undefined> {
    const { current, previous } = this.step;
    const successors = [
      current,
      this.target.managerOf(this.step.inputs),
      sameLogin(login, previous) ? undefined : previous,
    ];
    const isKept = successors.some((other) => other?.username === login.username);
    const user = await this.#change(login.username, async (found) => {
      if (!isKept) return (await this.#mayHold(found, login)) ? "end" : "keep";
      if (!(await this.manager.holds?.(found, login.password))) return "keep";
      throw new TargetRefused(`"${login.username}" has its old password again, in place of the one in use`);
    });
    // A revocation fails for a replica in `retireOthers`. Failing here would keep the next rotation out of this user.
    const isCheckedLater = this.step.revoke !== undefined && this.#names.includes(login.username);
    const behind = isCheckedLater ? [] : ((await this.manager.awaitReplicas?.()) ?? []);
    if (behind.some(isBlocker)) {
      const reasons = behind.filter(isBlocker).map(({ message, fix }) => `${message}; ${fix}`);
      throw new LockkeeperError(
        "target-failed",
        `the old password of "${login.username}" may still work: ${clauses(...reasons)}`,
      );
    }
    await this.manager.confirmEnded?.(login);
    return user && !isKept && this.#hasStrangersPassword(user, login) ? { hasOthers: true } : undefined;
  }

  /** If `apply` never wrote the plan's password, the user keeps the one that it has. */
  async abandon(plan: Login): Promise<void> {
    await this.#change(plan.username, async (user) => ((await this.#mayHold(user, plan)) ? "end" : "keep"));
  }

  async retireOthers(): Promise<void> {
    const { current, previous } = this.step;
    enforceFindings(this.step, this.#foreign(await this.#readAll()));
    for (const login of [current, previous]) {
      const user = login && this.manager.hasSeveral && (await this.manager.read(login.username));
      if (!user || !this.#names.includes(user.username) || !this.manager.hasSeveral?.(user)) continue;
      // Setting the one that is served again ends those beside it.
      if (await this.#holds(user, login))
        await this.#change(login.username, async () => ({ password: login.password, isGenerated: false }));
    }
    for (const username of this.#names.filter((name) => name !== current?.username)) {
      await this.#change(username, async (user) => {
        // After a restore, the user of `previous` may hold a password that was made since the backup.
        const isServed = previous?.username === username && (await this.#holds(user, previous));
        // Not by the marker's word, which the user itself may be able to write.
        return isServed || user.stamp === "" ? "keep" : "end";
      });
    }
    enforceFindings(this.step, await this.#leftovers());
  }

  /** Puts back what a late write has overwritten. */
  async repair(): Promise<void> {
    const { current, previous } = this.step;
    for (const login of [current, previous?.username === current?.username ? undefined : previous]) {
      if (!login || !this.#names.includes(login.username)) continue;
      await this.#change(login.username, async (user) =>
        (await this.#holds(user, login)) ? "keep" : { password: login.password, isGenerated: false },
      );
    }
    await this.manager.awaitReplicas?.();
  }

  /** Where the hash is hidden, the marker's word that this password was the last one written is enough to end it. */
  async #mayHold(user: User, login: Login): Promise<boolean> {
    if (user.marker?.password !== fingerprint(login.password)) return this.#holds(user, login);
    return (await this.manager.holds?.(user, login.password)) ?? true;
  }

  /** Reads the account, decides, writes and reads it back. Returns it as it then is, or nothing if it does not exist. */
  async #change(username: string, decide: (user: User) => Promise<Change | "keep">): Promise<User | undefined> {
    const { manager } = this;
    for (let attempt = 1; attempt <= MAX_ATTEMPTS; attempt++) {
      const user = await manager.read(username);
      if (!user) return undefined;
      const decision = await decide(user);
      if (decision === "keep") return user;
      if (!(await this.#write(user, this.#writeFor(decision)))) continue;
      const after = await manager.read(username);
      if (!after) return undefined;
      await this.#confirm(user, after, decision);
      if (decision !== "end" || after.marker?.password !== ENDED || after.stamp === undefined) return after;
      // Only now is it known what the ended account looks like, by which the watch can see it change.
      const marker = { ...after.marker, password: endedAs(after.stamp) };
      return (await this.#write(after, { marker })) ? { ...after, marker } : after;
    }
    throw new TargetRefused(`the user "${username}" keeps being changed by someone else; try again`);
  }

  #writeFor(decision: Change): AccountWrite {
    const { step, target } = this;
    const marked = (password: string | undefined): AccountMarker => ({
      store: storeLabel(step.store),
      fence: step.fence,
      password,
    });
    if (decision === "end") {
      if (target.removesPasswords) return { password: null, marker: marked(endedAs("")) };
      return { password: passwordFor(target, step), ends: true, marker: marked(ENDED) };
    }
    // The fingerprint of an adopted password could be guessed from.
    const { password, isGenerated } = decision;
    return { password, marker: marked(isGenerated ? fingerprint(password) : undefined) };
  }

  async #write(user: User, write: AccountWrite): Promise<boolean> {
    const { step } = this;
    enforceFindings(step, this.#foreign([user]));
    if (user.marker && user.marker.fence > step.fence) {
      throw new TargetRefused(
        `a later rotation has already written to "${user.username}" ` +
          `(it has the fence ${user.marker.fence}, this attempt has ${step.fence})`,
      );
    }
    await step.assertHeld();
    const { mayHaveWritten } = this.progress;
    this.progress.mayHaveWritten = true;
    return this.manager.write(user, write).catch((error: unknown): never => {
      if (isLockkeeperError(error, "target-refused")) this.progress.mayHaveWritten = mayHaveWritten;
      throw error;
    });
  }

  /** A proxy or a hook may answer yes to a write that it has not made. */
  async #confirm(before: User, after: User, decision: Change): Promise<void> {
    const { removesPasswords } = this.target;
    const isShown =
      decision === "end"
        ? !after.stamp || (!removesPasswords && after.stamp !== before.stamp)
        : (await this.manager.holds?.(after, decision.password)) !== false;
    if (isShown && (!after.marker || after.marker.fence >= this.step.fence)) return;
    const message = `the server accepted a change to the password of "${after.username}", and does not show it`;
    throw new LockkeeperError("target-failed", message);
  }
}

function passwordFor<Inputs extends TwoUserInputs>(
  target: Pick<TwoUserTarget<Inputs, Account>, "newPassword">,
  { inputs }: Step<Inputs, Login>,
): string {
  return target.newPassword?.(inputs) ?? newPassword();
}

/** Whether the last password that lockkeeper wrote was one that nobody keeps. */
export function isMarkedEnded({ marker }: Account): boolean {
  return marker?.password?.startsWith(ENDED) === true;
}

function endedAs(stamp: string): string {
  return `${ENDED}-${fingerprint(stamp)}`;
}

/** Whether the target's own state shows that nobody has the account's password. */
function isEnded({ marker, stamp }: Account): boolean {
  return stamp === "" || (stamp !== undefined && marker?.password === endedAs(stamp));
}
