// PgBouncer checks passwords itself and keeps its clients when their server sessions end.

import type { Client } from "pg";
import { withDeadline } from "../../common/deadline.js";
import { SECOND } from "../../common/duration.js";
import { isLockkeeperError, messageOf } from "../../common/errors.js";
import { plural } from "../../common/text.js";
import { blocker, type Finding, warning } from "../../contract/finding.js";
import { signInFailureOf, TargetRefused } from "../../contract/steps.js";
import { rotatedUsers } from "../database.js";
import type { Login } from "../login.js";
import { newPassword } from "../random.js";
import { addressText } from "../server.js";
import { whenNotBusy } from "../waiting.js";
import {
  ignore,
  isPooled,
  processIdOf,
  type SignedIn,
  saltIn,
  signIn,
  signInFailed,
  sqlState,
  untilAborted,
  withClient,
} from "./client.js";
import { addressesOf, isNeon, type PostgresEndpoint, type PostgresStep } from "./inputs.js";
import { identifier } from "./sql.js";

/** What answers at an address. */
export interface Examined extends SignedIn {
  pooled: boolean;
  isStandby: boolean;
  /** Where the server sees the session come from, which for a pooler is the pooler. */
  source?: string;
}

/** A row of SHOW CLIENTS. It has an id from PgBouncer 1.24 on. */
export interface PoolerClient {
  id?: string | number;
  user: string;
  database: string;
  ptr: string;
  port: number;
  connect_time: string;
  addr: string;
  /** From PgBouncer 1.18 on. */
  application_name?: string;
}

const NO_SUCH_USER = "lockkeeper_no_such_user";
const NO_SUCH_DATABASE = "lockkeeper_no_such_database";

export async function examine(step: PostgresStep, endpoint: PostgresEndpoint, login: Login): Promise<Examined> {
  const found: Omit<Examined, keyof SignedIn> = { pooled: false, isStandby: false };
  const seen = await signIn(step, endpoint, login, async (client) => {
    const { rows } = await client.query(
      `SELECT pg_catalog.pg_backend_pid() AS id, pg_catalog.pg_is_in_recovery() AS standby,
         pg_catalog.host(pg_catalog.inet_client_addr()) AS source`,
    );
    found.pooled = isPooled(endpoint, processIdOf(client), rows[0].id);
    found.isStandby = rows[0].standby;
    found.source = rows[0].source ?? undefined;
  });
  return { ...seen, ...found };
}

/** A pooler that has passwords in a file would refuse the new one. */
export async function passwordFile(step: PostgresStep, endpoint: PostgresEndpoint): Promise<Finding[]> {
  // Neon and Supabase look passwords up, and Supabase bans a client for failed logins.
  if (step.inputs.database.poolerFileIsSynced || isNeon(endpoint) || endpoint.loginSuffix !== "") return [];
  const here = step.current && (await examine(step, endpoint, step.current).catch(() => undefined));
  if (here?.pooled === false) return [];
  if (!(await hasOwnVerifier(step, here))) {
    const source = await passwordSource(step, endpoint);
    if (source === undefined || (source === "query" && !(await hasCopiedVerifier(step, endpoint)))) return [];
  }
  return [
    blocker(
      `the pooler at ${addressText(endpoint)} has its passwords in a file, so a new one would not sign in there`,
      "give PgBouncer an auth_user and take the rotated users out of its auth_file; " +
        "or, if something keeps that file up to date, set database.poolerFileIsSynced: true",
    ),
  ];
}

/** A verifier that comes from the server has the same salt everywhere and every time. */
async function hasOwnVerifier(step: PostgresStep, here: SignedIn | undefined): Promise<boolean> {
  if (!here?.salt || !step.current) return false;
  const there = await signIn(step, addressesOf(step)[0], step.current).catch(() => undefined);
  return there?.salt !== undefined && there.salt !== here.salt;
}

/** With an auth_query PgBouncer says that a user does not exist. With only a file it says that the password is wrong. */
async function passwordSource(step: PostgresStep, endpoint: PostgresEndpoint): Promise<"file" | "query" | undefined> {
  try {
    await signIn(step, endpoint, { username: NO_SUCH_USER, password: newPassword() });
  } catch (error) {
    if (sqlState((error as Error).cause) !== "08P01") return undefined;
    if (signInFailureOf(error) === "wrong-credential") return "file";
    if (/no such user/i.test(messageOf(error))) return "query";
  }
  return undefined;
}

/**
 * A user in the auth_file is never looked up. PgBouncer cannot look anyone up in a database that does not exist, so a
 * verifier that it has for such a login comes from the file.
 */
async function hasCopiedVerifier(step: PostgresStep, endpoint: PostgresEndpoint): Promise<boolean> {
  const nowhere = { ...endpoint, database: NO_SUCH_DATABASE };
  const copied = await Promise.all(
    rotatedUsers(step.inputs).map(async (username) => {
      const salt = await saltOf(step, nowhere, username);
      return salt !== undefined && salt === (await saltOf(step, endpoint, username));
    }),
  );
  // With an auth_dbname, it can.
  if (!copied.includes(true)) return false;
  return (await withinMoment(step, (brief) => passwordSource(brief, nowhere))) !== "query";
}

/** Hangs up once it has the salt of the user's verifier, so no password is tried. */
function saltOf(step: PostgresStep, endpoint: PostgresEndpoint, username: string): Promise<string | undefined> {
  return withClient(step, endpoint, { username, password: newPassword() }, async (client) => {
    let salt: string | undefined;
    client.connection.on("authenticationSASLContinue", ({ data }: { data: string }) => {
      salt = saltIn(data);
      client.connection.stream.destroy();
    });
    await withinMoment(step, ({ signal }) => untilAborted(client, signal, () => client.connect()).catch(ignore));
    return salt;
  });
}

/** PgBouncer answers from its file at once, and may keep a client waiting for a database that it cannot reach. */
async function withinMoment<T>(step: PostgresStep, ask: (step: PostgresStep) => Promise<T>): Promise<T | undefined> {
  try {
    return await withDeadline("the pooler", 2 * SECOND, (signal) => ask({ ...step, signal }), step.signal);
  } catch (error) {
    step.signal.throwIfAborted();
    if (isLockkeeperError(error, "timeout")) return undefined;
    throw error;
  }
}

/** What stands in the way of `dropClients`. */
export async function consoleObstacles(
  step: PostgresStep,
  endpoint: PostgresEndpoint,
  roles: string[],
): Promise<Finding[]> {
  const { poolerAdmin } = step.inputs.database;
  const pooler = `the pooler at ${addressText(endpoint)}`;
  const left = `clients of ${roles.map(identifier).join(" and ")} stay connected to ${pooler}, and can go on running queries`;
  const fix = "restart the pooler; for PgBouncer, set database.poolerAdmin to one of its admin_users";
  if (!poolerAdmin) return [blocker(left, fix)];
  try {
    return await atConsole(step, endpoint, async (client) => {
      const settings = await show<{ key: string; value: string }>(step, client, "CONFIG");
      const admins = settings.find(({ key }) => key === "admin_users")?.value.split(/[\s,]+/) ?? [];
      if (!admins.includes(poolerAdmin.username)) {
        return [blocker(`${left}: "${poolerAdmin.username}" is not one of its admin_users`, fix)];
      }
      // Our own connection is always listed.
      if ((await show<PoolerClient>(step, client, "CLIENTS"))[0]?.id !== undefined) return [];
      const message = `${pooler} cannot drop one client, so every client of the users' databases is disconnected`;
      return [warning(message, "upgrade PgBouncer to 1.24 or later")];
    });
  } catch (error) {
    return [blocker(`${left}: ${messageOf(error)}`, fix)];
  }
}

/** Disconnects the clients of `roles`, and returns how many. */
export function dropClients(step: PostgresStep, endpoint: PostgresEndpoint, roles: string[]): Promise<number> {
  const logins = roles.map((role) => role + endpoint.loginSuffix);
  return atConsole(step, endpoint, async (client) => {
    const list = async (): Promise<PoolerClient[]> =>
      (await show<PoolerClient>(step, client, "CLIENTS")).filter(({ user }) => logins.includes(user));
    const clients = await list();
    await step.assertHeld();
    for (const { id } of clients) {
      // It may have left by itself. The second list is what counts.
      if (id !== undefined) await client.query(`KILL_CLIENT ${Number(id)}`).catch(() => undefined);
    }
    const withoutId = clients.filter(({ id }) => id === undefined);
    for (const database of new Set(withoutId.map(({ database }) => database))) await killDatabase(client, database);

    const key = ({ ptr, port, connect_time }: PoolerClient): string => `${ptr} ${port} ${connect_time}`;
    const dropped = new Set(clients.map(key));
    const left = (await list()).filter((each) => dropped.has(key(each)));
    if (left.length === 0) return clients.length;
    throw new TargetRefused(`the pooler at ${addressText(endpoint)} still has ${plural(left.length, "old client")}`);
  });
}

/** KILL also pauses the database, so nothing, not even the step's deadline, may come between it and RESUME. */
async function killDatabase(client: Client, database: string): Promise<void> {
  const resume = `RESUME ${identifier(database)}`;
  try {
    await client.query(`KILL ${identifier(database)}`);
    await client.query(resume);
  } catch (cause) {
    throw new Error(`PgBouncer failed (${messageOf(cause)}), and its database may be paused; run ${resume} there`);
  }
}

export function atConsole<T>(
  step: PostgresStep,
  pooler: PostgresEndpoint,
  work: (client: Client) => Promise<T>,
): Promise<T> {
  const admin = step.inputs.database.poolerAdmin as Login;
  const endpoint = { ...pooler, database: "pgbouncer", loginSuffix: "" };
  return whenNotBusy(step, () =>
    withClient(step, endpoint, admin, async (client) => {
      await untilAborted(client, step.signal, () => client.connect()).catch((cause: unknown): never => {
        throw signInFailed(endpoint, admin, cause);
      });
      return work(client);
    }),
  );
}

export async function show<Row>(step: PostgresStep, client: Client, what: string): Promise<Row[]> {
  return (await untilAborted(client, step.signal, () => client.query(`SHOW ${what}`))).rows;
}
