// Whether a role gets in at each address. The manager cannot read pg_hba.conf, so only a connection tells.

import { isLockkeeperError, messageOf } from "../../common/errors.js";
import { blocker, type Finding, warning } from "../../contract/finding.js";
import { SignInFailed, signInFailureOf } from "../../contract/steps.js";
import { rotatedUsers } from "../database.js";
import { type Login, sameLogin } from "../login.js";
import { addressText } from "../server.js";
import { waitUntil, whenNotBusy } from "../waiting.js";
import { asksForPassword, signIn } from "./client.js";
import { asManager, closeIdle } from "./connection.js";
import { addressesOf, type PostgresEndpoint, type PostgresStep } from "./inputs.js";
import { standbyAt } from "./replicas.js";
import { type Role, readRoles } from "./roles.js";
import { identifier, literal } from "./sql.js";

/** Signs in at every address. */
export async function verify(step: PostgresStep, login: Login): Promise<void> {
  for (const [index, endpoint] of addressesOf(step).entries()) {
    try {
      const { passwordAsked } = await signIn(step, endpoint, login);
      if (!passwordAsked) step.warn(`PostgreSQL let "${login.username}" in without a password, so it is not proven`);
    } catch (error) {
      const reason = signInFailureOf(error);
      if (reason === "busy") await closeIdle(step, endpoint);
      if (index > 0 && (await mayPassBy(step, endpoint, login, error))) {
        step.warn(`the new password is served, and does not sign in at ${addressText(endpoint)} yet`);
        continue;
      }
      if (reason !== "wrong-credential") throw error;
      const because = index > 0 ? "the primary takes it, so that address is out of date" : await expiry(step, login);
      throw because ? new SignInFailed("refused", `${messageOf(error)}; ${because}`, { cause: error }) : error;
    }
  }
}

/** A standby that lags or is down must not keep a leaked password alive at the primary. The revocation fails for it later. */
async function mayPassBy(step: PostgresStep, at: PostgresEndpoint, login: Login, error: unknown): Promise<boolean> {
  if (!step.revoke || sameLogin(login, step.current) || sameLogin(login, step.previous)) return false;
  const reason = signInFailureOf(error);
  return reason === "unreachable" || (reason === "wrong-credential" && (await standbyAt(step, at)) !== undefined);
}

/** The server refuses an expired password in the same words as a wrong one. Only the manager, if given, can tell. */
async function expiry(step: PostgresStep, { username }: Login): Promise<string | undefined> {
  if (typeof step.inputs.database.managingUser?.password !== "string") return undefined;
  const roles = await readRoles(step, [username]).catch(() => undefined);
  return roles?.users.get(username)?.expired ? "the role has expired" : undefined;
}

/** Why a new password of `role` would not sign in. Only for the role that is `next` does it wait for room. */
export async function accessObstacles(step: PostgresStep, role: Role, isNext: boolean): Promise<Finding[]> {
  const looks = addressesOf(step).map((endpoint) => accessAt(step, endpoint, role.name, isNext));
  return (await Promise.all([...looks, isNext ? roomFor(step, role) : []])).flat();
}

async function accessAt(
  step: PostgresStep,
  at: PostgresEndpoint,
  username: string,
  isNext: boolean,
): Promise<Finding[]> {
  // The rules that apply after the password, such as a client certificate, are met only with one that works.
  const known = isNext && step.previous?.username === username ? step.previous : undefined;
  const look = async (): Promise<boolean> => {
    try {
      return known ? (await signIn(step, at, known)).passwordAsked : await asksForPassword(step, at, username);
    } catch (error) {
      if (signInFailureOf(error) === "wrong-credential") return true;
      if (signInFailureOf(error) === "busy") await closeIdle(step, at);
      throw error;
    }
  };
  try {
    if (await (isNext ? whenNotBusy(step, look) : look())) return [];
    return [
      warning(`"${username}" is let in at ${addressText(at)} without a password (trust)`, hostRule(at, username)),
    ];
  } catch (error) {
    const reason = signInFailureOf(error);
    if (reason === undefined) throw error;
    // `passwordlessAccess` fails the revocation for it, once the primary has been written to.
    if (reason === "unreachable" && step.revoke && at.input !== "database") return [];
    if (reason === "busy") return isNext ? [blocker(messageOf(error), "close some sessions, or raise the limit")] : [];
    const fix = /pg_hba\.conf/.test(messageOf(error))
      ? hostRule(at, username)
      : `check ${at.input}, and the server there`;
    return [blocker(messageOf(error), fix)];
  }
}

async function roomFor(step: PostgresStep, { name, connectionLimit }: Role): Promise<Finding[]> {
  // With a password to try, the sign-in itself meets the limit, or finds a pooler's idle session.
  if (connectionLimit <= 0 || step.previous?.username === name) return [];
  const sessions = `SELECT FROM pg_stat_activity WHERE usename = ${literal(name)}`;
  if (await waitUntil(step, async () => (await asManager(step, sessions)).length < connectionLimit)) return [];
  const fix = `ALTER ROLE ${identifier(name)} CONNECTION LIMIT ${connectionLimit + 1};`;
  return [blocker(`there are too many connections for ${identifier(name)}, so a new password could not be tried`, fix)];
}

/** Where no password is asked for, an ended one gets in like any other. Where nothing answers, that is not known. */
export async function passwordlessAccess(step: PostgresStep): Promise<Finding[]> {
  const looks = addressesOf(step).flatMap((at) =>
    rotatedUsers(step.inputs).map(async (username): Promise<Finding[]> => {
      try {
        if (await asksForPassword(step, at, username)) return [];
      } catch (error) {
        if (!isLockkeeperError(error, "target-refused")) throw error;
        if (signInFailureOf(error) !== "unreachable") return [];
        const message = `${addressText(at)} does not answer, so it is not known which passwords it accepts`;
        return [blocker(message, `check ${at.input}, and the server there`)];
      }
      const message = `"${username}" is let in at ${addressText(at)} without a password, so a revoked one still signs in`;
      return [blocker(message, hostRule(at, username))];
    }),
  );
  return (await Promise.all(looks)).flat();
}

function hostRule({ database }: PostgresEndpoint, username: string): string {
  const rule = `host ${identifier(database)} ${identifier(username)} ADDRESS scram-sha-256`;
  return `put \`${rule}\` first in pg_hba.conf, then run SELECT pg_reload_conf();`;
}
