// Ending passwords. A role has one, which the manager cannot read, so the marker says whose it is.

import { LockkeeperError, messageOf } from "../../common/errors.js";
import { signInFailureOf, TargetRefused } from "../../contract/steps.js";
import { rotatedUsers } from "../database.js";
import { enforceFindings } from "../findings.js";
import { type Login, refuseEndingManager, sameLogin } from "../login.js";
import { fingerprint, NO_PASSWORD, parseMarker } from "../marker.js";
import { addressText } from "../server.js";
import { waitUntil } from "../waiting.js";
import { signIn } from "./client.js";
import { asManager } from "./connection.js";
import { fencedWrite } from "./fenced-write.js";
import { addressesOf, isNeon, type PostgresStep } from "./inputs.js";
import { commentOf, foreignRoles, type Role, readRoles } from "./roles.js";
import { literal } from "./sql.js";

/** What a sign-in says about whether the role holds a password. */
type Probe = "held" | "absent" | { unknownBecause: string };

/** Ends `login` at the primary, and waits until no other address takes it. */
export async function retire(step: PostgresStep, login: Login): Promise<void> {
  refuseEndingManager(login, step.inputs.database.managingUser);
  if (sameLogin(login, step.current)) return;
  const { users, server } = await readRoles(step, [login.username]);
  await endAtPrimary(step, login, users.get(login.username));
  await awaitRefusal(step, login, server.pooled || isNeon(step.inputs.database));
}

/** Removes the role's password, unless lockkeeper has since written another over `login`'s. */
async function endAtPrimary(step: PostgresStep, login: Login, role: Role | undefined): Promise<void> {
  const { managingUser } = step.inputs.database;
  const successors = [step.current, managingUser, sameLogin(login, step.previous) ? undefined : step.previous];
  if (!role || successors.some((other) => other?.username === login.username)) return;
  // The fence goes up first, so that no stalled write can land between the decision and the removal.
  const { password } = await fencedWrite(step, role.name, "keep", role.comment);
  if (password !== undefined && password !== fingerprint(login.password)) {
    // Our write ended it, unless it was set by hand afterwards and then adopted.
    const found = await probe(step, role, login);
    if (found === "absent") return;
    // Another rotator may have the role by now.
    if (found !== "held" && !rotatedUsers(step.inputs).includes(role.name)) throw cannotTell(role, found);
  }
  await removePassword(step, role);
}

/** Poolers and replicas have copies of passwords. A refusal there proves nothing, but a login that works disproves. */
async function awaitRefusal(step: PostgresStep, login: Login, mainHasCopy: boolean): Promise<void> {
  const looks = addressesOf(step)
    .slice(mainHasCopy ? 0 : 1)
    .map(async (endpoint) => {
      let doubt: string | undefined;
      await waitUntil(step, async () => {
        try {
          // Without a query, so that it is the pooler's own answer.
          const { passwordAsked } = await signIn(step, endpoint, login, null);
          doubt = passwordAsked ? `still signs in at ${addressText(endpoint)}; let that address catch up` : undefined;
        } catch (error) {
          const answered = signInFailureOf(error) === "wrong-credential" || signInFailureOf(error) === "refused";
          doubt = answered ? undefined : `may still work at ${addressText(endpoint)}: ${messageOf(error)}`;
        }
        return doubt === undefined;
      });
      return doubt;
    });
  const doubts = (await Promise.all(looks)).filter((doubt) => doubt !== undefined);
  if (doubts.length === 0) return;
  const message = `the old password of "${login.username}" is ended at the primary, and ${doubts.join(", and ")}`;
  throw new LockkeeperError("target-failed", message);
}

/** Removes the planned password. If `apply` never wrote it, the role keeps the one that it has. */
export async function abandon(step: PostgresStep, plan: Login): Promise<void> {
  const role = plan.username === step.current?.username ? undefined : await readRole(step, plan.username);
  if (!role) return;
  const { password } = await fencedWrite(step, role.name, "keep", role.comment);
  if (password !== fingerprint(plan.password)) {
    // With no fingerprint, as after a tool has rewritten the comment, only a sign-in can tell.
    const found = await probe(step, role, plan);
    if (found === "absent" || (found !== "held" && password !== undefined)) return;
  }
  await removePassword(step, role);
}

export async function retireOthers(step: PostgresStep): Promise<void> {
  const { current, previous } = step;
  const { users } = await readRoles(step, rotatedUsers(step.inputs));
  enforceFindings(step, foreignRoles(step, users.values()));
  for (const role of users.values()) {
    if (role.name === current?.username) continue;
    if (role.name === previous?.username) {
      // After a restore, the role of `previous` may hold a password that was made since the backup.
      const found = await probe(step, role, previous);
      if (found === "held") continue;
      if (found !== "absent") {
        if (parseMarker(role.comment).password === fingerprint(previous.password)) continue;
        throw cannotTell(role, found);
      }
    }
    await removePassword(step, role);
  }
}

/** Only `pg_authid` tells, and only where an ended password is removed and not scrambled. */
export async function revived(step: PostgresStep): Promise<string[] | undefined> {
  const { users, server } = await readRoles(step, rotatedUsers(step.inputs));
  const served = [step.current?.username, step.previous?.username];
  const emptied = [...users.values()].filter(
    ({ name, comment }) => !served.includes(name) && parseMarker(comment).password === NO_PASSWORD,
  );
  if (emptied.length === 0) return [];
  if (server.pooled || isNeon(step.inputs.database) || addressesOf(step).length > 1) return undefined;
  if ((await asManager(step, "SELECT WHERE has_table_privilege('pg_authid', 'SELECT')")).length === 0) return undefined;
  const roles = await asManager<{ name: string; comment: string }>(
    step,
    `SELECT rolname AS name, ${commentOf("r.oid")} AS comment FROM pg_authid r
     WHERE rolname IN (${emptied.map(({ name }) => literal(name)).join(", ")}) AND rolpassword IS NOT NULL`,
  );
  // A rotation may have written since the first look.
  return roles.filter(({ comment }) => parseMarker(comment).password === NO_PASSWORD).map(({ name }) => name);
}

async function readRole(step: PostgresStep, username: string): Promise<Role | undefined> {
  return (await readRoles(step, [username])).users.get(username);
}

async function removePassword(step: PostgresStep, role: Role): Promise<void> {
  const { database } = step.inputs;
  const { server } = await readRoles(step, []);
  // What checks a copy of the password is not trusted with none: Neon's proxy is told only of a new password, and
  // PgBouncer puts a fixed value in place of a missing one.
  const isCopied = server.pooled || isNeon(database) || addressesOf(step).length > 1;
  // An adoption writes nothing to the role, so the fence alone would not stop a runner that stalled across one.
  await step.assertHeld();
  await fencedWrite(step, role.name, isCopied ? "scramble" : "remove");
  if (await isEnded(step, role.name, !isCopied)) return;
  throw new LockkeeperError(
    "target-failed",
    `the password of "${role.name}" was removed, and the server has one again`,
  );
}

/** Reads the write back: the marker, which was committed with it, and the password itself if the manager may see it. */
async function isEnded(step: PostgresStep, username: string, mustBeNull: boolean): Promise<boolean> {
  const named = `WHERE rolname = ${literal(username)}`;
  const [role] = await asManager<{ comment: string; seesPasswords: boolean }>(
    step,
    `SELECT ${commentOf("r.oid")} AS comment, has_table_privilege('pg_authid', 'SELECT') AS "seesPasswords"
     FROM pg_roles r ${named}`,
  );
  if (!role) return true;
  if (parseMarker(role.comment).password !== NO_PASSWORD) return false;
  if (!role.seesPasswords || !mustBeNull) return true;
  return (await asManager(step, `SELECT FROM pg_authid ${named} AND rolpassword IS NOT NULL`)).length === 0;
}

async function probe(step: PostgresStep, role: Role, login: Login): Promise<Probe> {
  // The server refuses an expired password in the same words as a wrong one.
  if (role.expired) return { unknownBecause: "the role has expired" };
  try {
    return (await signIn(step, addressesOf(step)[0], login)).passwordAsked
      ? "held"
      : { unknownBecause: "it is let in without a password" };
  } catch (error) {
    return signInFailureOf(error) === "wrong-credential" ? "absent" : { unknownBecause: messageOf(error) };
  }
}

function cannotTell({ name }: Role, { unknownBecause }: Exclude<Probe, string>): TargetRefused {
  return new TargetRefused(
    `cannot tell which password "${name}" has: ${unknownBecause}; let it sign in from here with a password, and try again`,
  );
}
