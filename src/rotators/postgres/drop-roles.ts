// Ends leased roles, many at once: no more logins, no sessions, nothing owned in any database, and then no role.
import { SECOND } from "../../common/duration.js";
import { messageOf } from "../../common/errors.js";
import type { LeasedUser } from "../../contract/leases.js";
import { TargetRefused } from "../../contract/steps.js";
import { loginsNamed } from "../leased-users.js";
import { addressText } from "../server.js";
import { keepTrying, waitUntil } from "../waiting.js";
import { ignore, sqlState } from "./client.js";
import { asManager, managerQuery } from "./connection.js";
import { addressesOf, type PostgresStep } from "./inputs.js";
import { endSessions } from "./sessions.js";
import { identifier, literal } from "./sql.js";

/** A user must not be able to hold its own end up with a lock, nor a long query of another's that of the rest. */
const BRIEFLY = "SET LOCAL lock_timeout = '5s';";
/** Another process is dropping the same roles. */
const RACE = /concurrently|deadlock detected|role "?(lk_\w+|\d+)"? does not exist|duplicate key/;
const [NO_DATABASE, NO_PRIVILEGE, HAS_DEPENDENTS] = ["3D000", "42501", "2BP01"];

interface Found {
  name: string;
  oid: number;
  isSuperuser: boolean;
  /** From version 16, a grant says what it gives. */
  hasGrantOptions: boolean;
}

/** Held from before a lease is last looked at until its role is committed. A maker that stalls loses its session. */
export function creationLock({ id }: LeasedUser): string {
  return `SET LOCAL idle_in_transaction_session_timeout = '15s'; SELECT pg_advisory_xact_lock(${BigInt(`0x${id}`)})`;
}

export async function dropRoles(step: PostgresStep, users: readonly LeasedUser[]): Promise<void> {
  const isRace = (error: unknown): boolean => RACE.test(messageOf(error));
  const dropAt = (at: PostgresStep): Promise<void> => keepTrying(at, () => drop(at, users), isRace, 3 * SECOND);
  try {
    await dropAt(step);
  } catch (error) {
    const elsewhere = stateOf(error) === NO_DATABASE ? await inDefaultDatabase(step) : undefined;
    if (elsewhere) return dropAt(elsewhere);
    await refusedFor(step, (users[0] as LeasedUser).username, error);
  }
}

/** A role outlasts the database that it was made in. Not through a pooler, where another name may be another server. */
async function inDefaultDatabase(step: PostgresStep): Promise<PostgresStep | undefined> {
  const other = { ...step, inputs: { ...step.inputs, database: { ...step.inputs.database, database: "postgres" } } };
  const answer = await managerQuery<{ pid: number }>(other, "SELECT pg_backend_pid() AS pid").catch(ignore);
  return answer && answer.rows[0]?.pid === answer.processId ? other : undefined;
}

/** Throws the failure to change a leased role, with the remedy where the server's own words give none. */
export async function refusedFor(step: PostgresStep, username: string, error: unknown): Promise<never> {
  const role = identifier(username);
  if (stateOf(error) === HAS_DEPENDENTS) {
    const { detail = "" } = (error as Error).cause as { detail?: string };
    const what = detail.split("\n").slice(0, 3).join(", ");
    throw new TargetRefused(`${messageOf(error)} (${what}); the role that granted such a privilege must revoke it`);
  }
  if (stateOf(error) !== NO_PRIVILEGE) throw error;
  // From version 16, only the role that made another may change it.
  const [other] = await asManager<{ manager: string }>(
    step,
    `SELECT current_user AS manager FROM pg_auth_members
     WHERE roleid = to_regrole(${literal(username)}) AND admin_option AND NOT pg_has_role(roleid, 'MEMBER WITH ADMIN OPTION')`,
  ).catch(() => []);
  if (!other) throw error;
  const fix = `GRANT ${role} TO ${identifier(other.manager)} WITH ADMIN OPTION`;
  throw new TargetRefused(
    `${messageOf(error)}, since another manager made it; run ${fix} as a superuser, and have managers that take turns act as one role, with ALTER ROLE ... SET role`,
  );
}

function stateOf(error: unknown): string | undefined {
  return sqlState((error as Error | undefined)?.cause);
}

async function drop(step: PostgresStep, users: readonly LeasedUser[]): Promise<void> {
  const { database } = step.inputs;
  // Not for a role that is there, which could take that lock itself.
  const locks = users.flatMap((user) =>
    user.unconfirmed ? `${creationLock(user)} WHERE to_regrole(${literal(user.username)}) IS NULL;` : [],
  );
  const existing = `SELECT rolname AS name, oid, current_setting('is_superuser')::bool AS "isSuperuser",
      current_setting('server_version_num')::int >= 160000 AS "hasGrantOptions"
    FROM pg_roles WHERE rolname IN (${users.map(({ username }) => literal(username)).join(", ")})`;
  const found = await asManager<Found>(step, `SET LOCAL lock_timeout = '20s'; ${locks.join("")} ${existing}`);
  const [first] = found;
  if (!first) return;
  const roles = found.map(({ name }) => identifier(name)).sort();
  const oids = found.map(({ oid }) => Number(oid)).join(", ");
  const sessions = `FROM pg_stat_activity WHERE usesysid IN (${oids})`;
  const terminate = `SELECT pg_terminate_backend(pid) ${sessions}`;

  // As their member, a manager that is no superuser may end their sessions and give away what they own.
  const options = first.hasGrantOptions ? "WITH INHERIT TRUE, SET TRUE" : "";
  const join = first.isSuperuser ? "" : `GRANT ${roles.join(", ")} TO CURRENT_USER ${options};`;
  await asManager(
    step,
    `${BRIEFLY} ${join} ${terminate}; ${roles.map((role) => `ALTER ROLE ${role} NOLOGIN`).join(";")}`,
  );
  if (database.verifyAt?.length || database.poolerAdmin) {
    // A session that is out of reach loses its rights with its role, so that is no reason to keep the role.
    await endSessions(step, loginsNamed(found.map(({ name }) => name))).catch((error: unknown) =>
      step.warn(messageOf(error)),
    );
  }
  const left = new TargetRefused(`a session at ${addressText(database)} has not ended; see pg_stat_activity there`);
  // A signal is only a request.
  if (!(await waitUntil(step, async () => (await asManager(step, terminate)).length === 0))) throw left;

  const holdings = await asManager<{ name: string; database: string | null; owns: boolean }>(
    step,
    `SELECT pg_get_userbyid(refobjid) AS name, datname AS database, bool_or(deptype = 'o') AS owns
     FROM pg_shdepend LEFT JOIN pg_database d ON d.oid = dbid
     WHERE refclassid = 'pg_authid'::regclass AND refobjid IN (${oids}) GROUP BY 1, 2`,
  );
  for (const { name, database: where, owns } of holdings) {
    const user = users.find(({ username }) => username === name);
    if (user) await handOver(step, user, where ?? database.database, owns);
  }
  await asManager(step, `${BRIEFLY} ${terminate}; DROP ROLE IF EXISTS ${roles.join(", ")}`);

  // A login that was under way when logins were stopped may have come through since.
  const remains = `SELECT NULL FROM pg_roles WHERE oid IN (${oids}) UNION ALL
    SELECT CASE WHEN pg_has_role('pg_signal_backend', 'USAGE') THEN pg_terminate_backend(pid) END ${sessions}`;
  if (!(await waitUntil(step, async () => (await asManager(step, remains)).length === 0))) throw left;
}

/** DROP OWNED then finds only privileges to take away, since it shares the transaction of REASSIGN OWNED. */
async function handOver(step: PostgresStep, user: LeasedUser, database: string, owns: boolean): Promise<void> {
  const role = identifier(user.username);
  const heir = owns ? await heirOf(step, user) : undefined;
  const reassign = heir === undefined ? "" : `REASSIGN OWNED BY ${role} TO ${identifier(heir)};`;
  try {
    await asManager(step, `${BRIEFLY} ${reassign} DROP OWNED BY ${role}`, { ...addressesOf(step)[0], database });
  } catch (error) {
    const what = heir === undefined ? "take away the privileges of" : `hand ${identifier(heir)} the objects of`;
    throw new TargetRefused(`cannot ${what} ${role} in the database ${identifier(database)}: ${messageOf(error)}`);
  }
}

/** Never the manager, whose rights a function of the user's would then run with. */
async function heirOf(step: PostgresStep, { username, roles, owner }: LeasedUser): Promise<string> {
  const named = owner ?? roles.find((role) => !role.startsWith("pg_"));
  const heir = named ?? `${step.inputs.database.managingUser.username.slice(0, 50)}_leftovers`;
  const [role, name] = [identifier(heir), literal(heir)];
  const create = `IF to_regrole(quote_ident(${name})) IS NULL THEN CREATE ROLE ${role} NOLOGIN; END IF;`;
  // Through the user, so that the manager's membership goes when the user does.
  const join = `IF NOT pg_has_role(${name}, 'USAGE') THEN GRANT ${role} TO ${identifier(username)}; END IF;`;
  await asManager(step, `${BRIEFLY} DO ${literal(`BEGIN ${named === undefined ? create : ""} ${join} END`)}`);
  return heir;
}
