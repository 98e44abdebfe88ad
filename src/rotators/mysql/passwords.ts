import { LockkeeperError, messageOf } from "../../common/errors.js";
import { clauses } from "../../common/text.js";
import { TargetRefused } from "../../contract/steps.js";
import { rotatedUsers } from "../database.js";
import { type Login, refuseEndingManager, refuseOverwritingCurrent, sameLogin } from "../login.js";
import { keepTrying } from "../waiting.js";
import { hasPassword, verify } from "./access.js";
import { type Account, type AccountRow, fingerprintOf, withFencedAccounts } from "./account.js";
import { isMysqlError, type Manager, type MysqlStep } from "./connection.js";
import { awaitReplicas } from "./replicas.js";

/** The password is too weak for validate_password, or is in the account's history. */
const AGAINST_POLICY = [1819, 3638];

/** A password that lockkeeper did not set stays in the second slot until the new one has signed in everywhere. */
export async function setPassword(step: MysqlStep, next: Login): Promise<void> {
  const { current } = step;
  if (step.inputs.rotateUsers.username2 !== undefined) refuseOverwritingCurrent(next, current);
  const keepsCurrent = current?.username === next.username && (await hasPassword(step, current, false));
  const written = await withFencedAccounts(step, next.username, async (all) => {
    const accounts = all.filter(({ rotated }) => rotated);
    if (accounts.length === 0) throw new TargetRefused(`the user "${next.username}" does not exist`);
    await enrol(accounts);
    for (const account of accounts) {
      // A second RETAIN would push current out, and a password history would refuse the same password.
      if (await account.slotOf(next.password)) await account.raiseFence();
      else await write(step, account, next);
    }
  });
  if (keepsCurrent && !(await hasPassword(step, current, true))) {
    step.warn(
      `the passwords of "${next.username}" had been changed by hand, so the one that was current has ended early`,
    );
  }
  if (!written.some(({ marker }) => marker.inherited)) return;
  try {
    await keepTrying(step, () => verify(step, next));
    await withFencedAccounts(step, next.username, async (accounts) => {
      for (const account of accounts) if (account.rotated && account.inherited) await account.discardSecondary();
    });
  } catch (error) {
    // Not a refusal, which would say that nothing has changed.
    throw new LockkeeperError(
      "target-failed",
      clauses(messageOf(error), `"${next.username}" keeps the password that it had`),
    );
  }
}

/** Ends `login` by a write, unless lockkeeper has since written other passwords over it. */
export async function retire(step: MysqlStep, login: Login): Promise<void> {
  const { managingUser } = step.inputs.database;
  refuseEndingManager(login, managingUser);
  if (sameLogin(login, step.current)) return;
  if (login.username === managingUser.username) {
    throw new TargetRefused(`"${login.username}" is now the manager; discard its old password by hand`);
  }
  const kept = recordedLogins(step, login.username).find((other) => !sameLogin(other, login));
  const written = await withFencedAccounts(step, login.username, async (accounts, manager) => {
    // A login that works may have been set again by hand. One that is refused shows nothing.
    const works = accounts.length > 0 && (await hasPassword(step, login, true, manager));
    const keeps = kept && (await hasPassword(step, kept, true, manager));
    for (const account of accounts) {
      const hasIt = await account.slotOf(login.password);
      if (!account.rotated) {
        if (hasIt) await keepOnly(step, account, kept && (await account.slotOf(kept.password)) ? kept : undefined);
        continue;
      }
      // An adopted password has no fingerprint.
      if (!(hasIt || works || !account.written || account.inherited)) await account.raiseFence();
      else await (keeps ? keepJust(step, account, [kept], login) : keepOnly(step, account, kept));
    }
  });
  await awaitReplicas(step, written, login);
  if (await hasPassword(step, login, false)) {
    throw new LockkeeperError(
      "target-failed",
      `the old password of "${login.username}" still signs in, to an account at another host or after a change by ` +
        "hand; rotate with --revoke",
    );
  }
}

/** Ends the planned password. If `apply` never wrote it, the account keeps those that it has. */
export async function abandon(step: MysqlStep, plan: Login): Promise<void> {
  if (sameLogin(plan, step.current)) return;
  const kept = recordedLogins(step, plan.username).find((other) => !sameLogin(other, plan));
  await withFencedAccounts(step, plan.username, async (accounts) => {
    for (const account of accounts.filter(({ enrolled, rotated }) => enrolled || rotated)) {
      if (!(await account.slotOf(plan.password))) await account.raiseFence();
      else await (account.inherited ? account.scramblePrimary() : keepOnly(step, account, kept));
    }
  });
}

/** In every account of the names, at whatever host. Returns the accounts, for `unseenCopies`. */
export async function retireOthers(step: MysqlStep): Promise<AccountRow[]> {
  const all: AccountRow[] = [];
  for (const username of rotatedUsers(step.inputs)) {
    const kept: Login[] = [];
    const written = await withFencedAccounts(step, username, async (accounts, manager) => {
      for (const login of accounts.length > 0 ? recordedLogins(step, username) : []) {
        if (await hasPassword(step, login, true, manager)) kept.push(login);
        else if (login === step.current) throw new TargetRefused(`the current password of "${username}" is refused`);
      }
      for (const account of accounts) {
        // An account that has left rotateUsers.host may still hold what is served.
        const isServed = kept[0] && (await account.slotOf(kept[0].password));
        if (account.rotated || isServed) await keepJust(step, account, kept);
        else await account.lockOut();
      }
    });
    // Where the marker had to say which slot to clear, this shows that it was right.
    if (kept[0] && !(await hasPassword(step, kept[0], true))) {
      const message = `the passwords of "${username}" were changed by hand, and one of those is left; revoke again`;
      throw new LockkeeperError("target-failed", message);
    }
    all.push(...written);
  }
  return all;
}

/** Marks all in one statement, so that a crash between two writes does not leave an account out of later rotations. */
async function enrol(accounts: Account[]): Promise<void> {
  const [first, ...others] = accounts.filter(({ enrolled }) => !enrolled);
  if (others.length > 0) await first?.enrolWith(others);
}

async function write(step: MysqlStep, account: Account, next: Login): Promise<void> {
  const { current } = step;
  const slot = current?.username === next.username ? await locate(step, account, current) : undefined;
  if (slot === "primary") return account.push(next.password);
  if (slot === "secondary" || account.inherited) return account.setPrimary(next.password);
  return account.written ? account.replaceBoth(next.password) : account.inherit(next.password);
}

async function keepJust(step: MysqlStep, account: Account, [only, second]: Login[], ending?: Login): Promise<void> {
  if (second) return account.raiseFence();
  if (!only) return account.scrambleBoth();
  // Setting it again does not rely on the marker, which a password that was added by hand makes wrong.
  await account.replaceBoth(only.password).catch((error: unknown): Promise<void> => {
    if (!isMysqlError(error, ...AGAINST_POLICY)) throw error;
    return keepOnly(step, account, only, ending);
  });
}

/** `current` and then `previous`, where they are this user's. */
function recordedLogins({ current, previous }: MysqlStep, username: string): Login[] {
  return [current, previous].filter((login): login is Login => login?.username === username);
}

async function keepOnly(step: MysqlStep, account: Account, kept: Login | undefined, ending?: Login): Promise<void> {
  const slot = kept && (await locate(step, account, kept, ending));
  if (slot === "primary") return account.discardSecondary();
  return slot === "secondary" ? account.scramblePrimary() : account.scrambleBoth();
}

/**
 * The slot of `current`, or nothing if it no longer works. RETAIN CURRENT PASSWORD by hand moves it and leaves the marker
 * as it was, so one that may be in either slot is made primary. `older` is what the second slot should have.
 */
async function locate(
  step: MysqlStep,
  account: Account,
  current: Login,
  older: Login | undefined = step.previous,
): Promise<"primary" | "secondary" | undefined> {
  const slot = await account.slotOf(current.password);
  const hasSecondary = await account.hasSecondary();
  if (slot === "secondary" || (slot && hasSecondary === false)) return slot;
  // One that is on record is set again only if it is known to work, since somebody may have ended it on purpose.
  if (!(await hasPassword(step, current, !slot, account.manager))) return slot;
  try {
    // Safe from either slot: it is in one of them before the statement and after it.
    await account.push(current.password);
  } catch (error) {
    if (!isMysqlError(error, ...AGAINST_POLICY)) throw error;
    if (slot) {
      // Under this policy nobody else can have set it again either, so a password from elsewhere is the primary one.
      if (!(await hasStranger(step, account.manager, { ...account.row, hasSecondary }, current, older))) return slot;
      await account.noteSecondary(current.password);
      return "secondary";
    }
    if (hasSecondary ?? true) {
      throw new TargetRefused(
        `cannot tell which of the passwords of "${current.username}" is in use, nor set it again (${messageOf(error)}); ` +
          "leave it as the account's only password, and GRANT SELECT ON mysql.* to the manager",
      );
    }
    await account.notePrimary(current.password);
  }
  return "primary";
}

/** Whether `current` works, beside a second password that is not the one on record. */
export async function hasStranger(
  step: MysqlStep,
  manager: Manager,
  { name, marker, hasSecondary }: AccountRow & { hasSecondary?: boolean },
  current: Login,
  older: Login | undefined = step.previous,
): Promise<boolean> {
  if (hasSecondary === false || marker.inherited) return false;
  if (marker.primary !== (await fingerprintOf(name, current.password))) return false;
  const isUnrecorded = marker.secondary
    ? older?.username === current.username &&
      marker.secondary === (await fingerprintOf(name, older.password)) &&
      !(await hasPassword(step, older, true, manager))
    : hasSecondary === true;
  return isUnrecorded && hasPassword(step, current, false, manager);
}
