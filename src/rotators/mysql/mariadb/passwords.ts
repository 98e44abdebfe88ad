// The steps that write, on MariaDB. It has no RETAIN CURRENT PASSWORD, but an account may have several password methods.
// No ended password is tried here: the hashes tell, and each failure would count towards max_password_errors.

import { isLockkeeperError, LockkeeperError, messageOf } from "../../../common/errors.js";
import { clauses } from "../../../common/text.js";
import { blocker, type Finding } from "../../../contract/finding.js";
import { TargetRefused } from "../../../contract/steps.js";
import { nextUser, rotatedUsers } from "../../database.js";
import { forcible } from "../../findings.js";
import { type Login, refuseEndingManager, refuseOverwritingCurrent, sameLogin } from "../../login.js";
import { keepTrying } from "../../waiting.js";
import { type User, verify } from "../access.js";
import { type AccountRow, accountsNamed, rotatedOf, sessionId, underFence } from "../account.js";
import type { Manager, MysqlStep } from "../connection.js";
import { awaitNewPassword, awaitReplicas } from "../replicas.js";
import type { Rights } from "../rights.js";
import { type Method, writeNote } from "./accounts.js";
import {
  ALLOW_HASHES,
  holding,
  LOCAL_PLUGINS,
  LOGS_PASSWORD,
  ONE_PASSWORD,
  passwordsOf,
  ROTATED_PLUGINS,
  readRules,
  STOP_LOGGING,
  setPasswords,
} from "./methods.js";

/** The passwords that an account is to have, or nothing to leave them. */
type Choose = (account: AccountRow, isRotated: boolean, manager: Manager) => Promise<(Method | string)[] | undefined>;

/** A password that lockkeeper does not know stays until the new one has signed in everywhere. */
export async function setPassword(step: MysqlStep, next: Login): Promise<void> {
  const { current, previous } = step;
  if (step.inputs.rotateUsers.username2 !== undefined) refuseOverwritingCurrent(next, current);
  const { username, password } = next;
  let keepsUnknown = false;
  const written = await rewrite(step, username, true, async (account, isRotated, manager) => {
    if (!isRotated) return undefined;
    const known = await holding(account, [password, ...passwordsFor(username, current, previous)]);
    const { needsText } = await readRules(manager);
    const unknown = needsText ? [] : passwordsOf(account).filter((method) => !known.includes(method));
    keepsUnknown ||= unknown.length > 0;
    const [applied = password] = await holding(account, [password]);
    const kept = sameLogin(next, current) ? [] : await holding(account, passwordsFor(username, current));
    return [...unknown, applied, ...kept];
  });
  try {
    if (!step.revoke) await awaitNewPassword(step, written);
    if (!keepsUnknown) return;
    await keepTrying(step, () => verify(step, next));
    await rewrite(step, username, true, async (account, isRotated) =>
      isRotated ? holding(account, passwordsFor(username, next, current)) : undefined,
    );
  } catch (error) {
    // Not a refusal, which would say that nothing has changed.
    const kept = keepsUnknown ? [`"${username}" keeps the password that it had`] : [];
    throw new LockkeeperError("target-failed", clauses(messageOf(error), ...kept));
  }
}

export async function retire(step: MysqlStep, login: Login): Promise<void> {
  const { managingUser } = step.inputs.database;
  refuseEndingManager(login, managingUser);
  if (sameLogin(login, step.current)) return;
  if (login.username === managingUser.username) {
    throw new TargetRefused(`"${login.username}" is now the manager; remove its old password by hand`);
  }
  const written = await rewrite(step, login.username, false, async (account, isRotated) => {
    const salted = passwordsOf(account).find(({ plugin }) => !ROTATED_PLUGINS.includes(plugin));
    if (salted && isRotated) {
      const message = `cannot tell whether ${account.name} has the old password, since it signs in through ${salted.plugin}`;
      throw new TargetRefused(`${message}; take that method from it, or rotate with --revoke`);
    }
    return without(account, login);
  });
  await awaitReplicas(step, written, login);
}

export async function abandon(step: MysqlStep, plan: Login): Promise<void> {
  if (sameLogin(plan, step.current)) return;
  await rewrite(step, plan.username, false, (account) => without(account, plan));
}

/** In every account of the names, at whatever host. Returns the accounts, for `unseenCopies`. */
export async function retireOthers(step: MysqlStep): Promise<AccountRow[]> {
  const { current, previous } = step;
  const all: AccountRow[] = [];
  for (const username of rotatedUsers(step.inputs)) {
    const choose: Choose = async (account, isRotated) => {
      if (isRotated && current?.username === username && (await holding(account, [current.password])).length === 0)
        throw new TargetRefused(`${account.name} does not have the current password`);
      if (passwordsOf(account).length === 0) return undefined;
      return holding(account, passwordsFor(username, current, previous));
    };
    all.push(...(await rewrite(step, username, false, choose)));
  }
  return all;
}

/** What would keep the steps above from working, beyond what MySQL shares. */
export async function passwordFindings(
  step: MysqlStep,
  manager: Manager,
  rights: Rights,
  users: User[],
): Promise<Finding[]> {
  const { current, previous } = step;
  const found: Finding[] = [];
  const { needsText, keepsStatements, logsQueries } = await readRules(manager);
  const next = nextUser(step.inputs, current);
  if (needsText && logsQueries) found.push(blocker(LOGS_PASSWORD, STOP_LOGGING));
  if (needsText && keepsStatements && !rights.has("UPDATE", "`mysql`.*")) {
    const message =
      "a validation plug-in refuses hashes, and the manager may not use SET PASSWORD, " +
      "which alone keeps the new password out of the binary log";
    found.push(blocker(message, `${rights.grant("UPDATE", "mysql.*")} -- or ${ALLOW_HASHES}`));
  }
  if (needsText && step.inputs.rotateUsers.username2 === undefined)
    found.push(blocker(`"${next}" ${ONE_PASSWORD}`, `${ALLOW_HASHES}, or add rotateUsers.username2`));
  for (const account of users.flatMap(({ rotated }) => rotated)) {
    const { name, username, methods = [] } = account;
    const foreign = methods.find(({ plugin }) => ![...ROTATED_PLUGINS, ...LOCAL_PLUGINS].includes(plugin));
    if (foreign || passwordsOf(account).length === 0) {
      const message = `${name} signs in through ${(foreign ?? methods[0])?.plugin}, which lockkeeper cannot rotate`;
      found.push(blocker(message, `ALTER USER ${name} IDENTIFIED BY 'CHOOSE-A-PASSWORD';`));
    }
    if (username !== next || username !== current?.username) continue;
    const known = await holding(account, passwordsFor(username, current, previous));
    if (known.length === 0 || known.length === passwordsOf(account).length) continue;
    const message = `${name} has a password that was added by hand, which a rotation ends`;
    const byHand = blocker(message, "move whatever signs in with it to the current password");
    found.push(...forcible(step.force || step.revoke !== undefined, [byHand]));
  }
  return found;
}

function passwordsFor(username: string, ...logins: (Login | undefined)[]): string[] {
  return logins.flatMap((login) => (login?.username === username ? login.password : []));
}

async function without(account: AccountRow, { password }: Login): Promise<Method[] | undefined> {
  const ended = await holding(account, [password]);
  return ended.length > 0 ? passwordsOf(account).filter((method) => !ended.includes(method)) : undefined;
}

/**
 * Raises the fence of the user's rotated accounts, then gives each account the passwords that `choose` picks, and returns
 * the accounts once the server shows those.
 */
function rewrite(step: MysqlStep, username: string, mustExist: boolean, choose: Choose): Promise<AccountRow[]> {
  return underFence(step, username, async (rows, manager) => {
    const rotated = rotatedOf(step, username, rows);
    if (mustExist && rotated.length === 0) throw new TargetRefused(`the user "${username}" does not exist`);
    const changes = new Map<AccountRow, (Method | string)[]>();
    for (const row of rows) {
      const chosen = await choose(row, rotated.includes(row), manager);
      const old = passwordsOf(row);
      const isSame = chosen?.length === old.length && old.every((method) => chosen.includes(method));
      if (chosen && !isSame) changes.set(row, chosen);
    }
    // Each names all the hosts, so that a crash between two of them leaves no account out of later rotations.
    const hosts = rotated.map(({ host }) => host);
    const session = await sessionId(manager);
    for (const { host, marker } of rotated) {
      const writes = (marker.writes ?? 0) + 1;
      await writeNote(manager, username, host, { fence: step.fence, store: step.store, session, writes, hosts });
    }
    const expected = new Map<string, Method[]>();
    try {
      for (const [row, chosen] of changes) expected.set(row.name, await setPasswords(manager, row, chosen));
    } catch (error) {
      // SET PASSWORD may have followed another statement.
      const partly = expected.size > 0 || [...changes.keys()].some((row) => passwordsOf(row).length > 1);
      throw partly && isLockkeeperError(error, "target-refused")
        ? new LockkeeperError("target-failed", error.message)
        : error;
    }
    const after = await accountsNamed(manager, username);
    for (const [name, methods] of expected) {
      if (JSON.stringify(after.find((row) => row.name === name)?.methods) === JSON.stringify(methods)) continue;
      throw new LockkeeperError("target-failed", `${manager.where} accepted a change to ${name} and does not show it`);
    }
    return after;
  });
}
