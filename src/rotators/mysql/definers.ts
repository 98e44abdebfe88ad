// In MySQL a user owns nothing, but a view, an event, a routine or a trigger runs as its definer, and breaks without it.
import { messageOf } from "../../common/errors.js";
import type { LeasedUser } from "../../contract/leases.js";
import { TargetRefused } from "../../contract/steps.js";
import { DENIED, isMysqlError, type Manager } from "./connection.js";
import { managerRights } from "./rights.js";

type Kind = "VIEW" | "EVENT" | "PROCEDURE" | "FUNCTION" | "TRIGGER" | "PACKAGE" | "PACKAGE BODY";

interface Defined {
  kind: Kind;
  db: string;
  name: string;
  definer: string;
  /** An event's comment, or a trigger's table. */
  detail: string;
}

/** What makes a routine or a trigger again. It is kept with the user from before the drop, so that no crash loses it. */
interface Remake {
  db: string;
  mode: string;
  statements: string[];
}

const ALREADY_EXISTS = [1304, 1359];
const DEFINER = /DEFINER=\S+@\S+/;

export function accountOf(manager: Manager, name: string): string {
  return `${manager.quote(name)}@'%'`;
}

/** Makes each user's `owner`, or else its first role, the definer of all that the user defined and the manager can see. */
export async function handOverDefinitions(
  manager: Manager,
  users: readonly LeasedUser[],
  warn: (message: string) => void,
): Promise<void> {
  const names = users.map(({ username }) => manager.quote(username)).join(", ");
  const unfinished = manager.mariadb
    ? []
    : await manager.query<{ username: string; remake: string }>(
        `SELECT USER AS username, ATTRIBUTE->>'$.lockkeeperRemake' AS remake FROM information_schema.USER_ATTRIBUTES
     WHERE USER IN (${names}) AND ATTRIBUTE->>'$.lockkeeperRemake' IS NOT NULL`,
      );
  for (const { username, remake } of unfinished) {
    await run(manager, JSON.parse(remake));
    await keep(manager, username, null);
  }

  const theirs = `WHERE DEFINER IN (${users.map(({ username }) => manager.quote(`${username}@%`)).join(", ")})`;
  const sources = [
    "'VIEW' AS kind, TABLE_SCHEMA AS db, TABLE_NAME AS name, DEFINER AS definer, '' AS detail FROM information_schema.VIEWS",
    "'EVENT' AS kind, EVENT_SCHEMA AS db, EVENT_NAME AS name, DEFINER AS definer, EVENT_COMMENT AS detail FROM information_schema.EVENTS",
    "ROUTINE_TYPE AS kind, ROUTINE_SCHEMA AS db, ROUTINE_NAME AS name, DEFINER AS definer, '' AS detail FROM information_schema.ROUTINES",
    "'TRIGGER' AS kind, TRIGGER_SCHEMA AS db, TRIGGER_NAME AS name, DEFINER AS definer, EVENT_OBJECT_TABLE AS detail FROM information_schema.TRIGGERS",
  ];
  for (const source of sources) {
    for (const defined of await manager.query<Defined>(`SELECT ${source} ${theirs}`)) {
      const user = users.find(({ username }) => `${username}@%` === defined.definer) as LeasedUser;
      await handOver(manager, user, defined, warn).catch(async (error: unknown): Promise<never> => {
        if (!isMysqlError(error, ...DENIED)) throw error;
        const fix = (await managerRights(manager)).grant("ALL", `${manager.identifier(defined.db)}.*`);
        throw new TargetRefused(`cannot hand over what ${user.username} defined: ${messageOf(error)}; run ${fix}`);
      });
    }
  }
}

async function handOver(
  manager: Manager,
  { username, roles, owner = roles[0] }: LeasedUser,
  defined: Defined,
  warn: (message: string) => void,
): Promise<void> {
  const { kind, db, detail } = defined;
  const qualified = (name: string): string => `${manager.identifier(db)}.${manager.identifier(name)}`;
  const name = qualified(defined.name);
  const cannot = `cannot hand over the ${kind.toLowerCase()} ${name} of ${username}`;
  if (owner === undefined) throw new TargetRefused(`${cannot}; give the definition an owner`);
  // Replacing one drops its body, which a crash would then lose.
  if (kind === "PACKAGE") throw new TargetRefused(`${cannot}; make it and its body again with another definer`);
  const rights = await managerRights(manager);
  if (manager.mariadb && !rights.has("SET_ANY_DEFINER") && !rights.has("SUPER"))
    throw new TargetRefused(`${cannot}; run ${rights.grant("SET_ANY_DEFINER")}`);
  // MariaDB's roles have no host.
  const isRole =
    manager.mariadb &&
    (await manager.column(`SELECT 1 FROM mysql.global_priv WHERE User = ${manager.quote(owner)} AND Host = ''`))
      .length > 0;
  const definer = `DEFINER=${manager.identifier(owner)}${isRole ? "" : "@`%`"}`;
  if (kind === "EVENT")
    return void (await manager.query(`ALTER ${definer} EVENT ${name} COMMENT ${manager.quote(detail)}`));

  await manager.query(`USE ${manager.identifier(db)}`);
  const [shown = {}] = await manager.query<Record<string, string | null>>(`SHOW CREATE ${kind} ${name}`);
  const text = Object.entries(shown).find(([column]) => /^(Create [A-Z]|SQL Original)/.test(column))?.[1];
  const create = text?.replace(DEFINER, () => definer);
  if (create && kind === "VIEW") return void (await manager.query(create.replace(/^CREATE/, "ALTER")));

  // No ALTER changes the definer of these, so the rights to make one again are checked before it is dropped.
  const needed = kind === "TRIGGER" ? ["TRIGGER", "LOCK TABLES", "SELECT"] : ["CREATE ROUTINE", "ALTER ROUTINE"];
  const lacking = needed.find((privilege) => !rights.has(privilege, `${manager.identifier(db)}.*`));
  if (lacking) throw new TargetRefused(`${cannot}; run ${rights.grant(lacking, `${manager.identifier(db)}.*`)}`);
  if (!manager.mariadb && !["SET_ANY_DEFINER", "SET_USER_ID"].some((privilege) => rights.has(privilege)))
    throw new TargetRefused(`${cannot}; run ${rights.grant("SET_ANY_DEFINER")} or before MySQL 8.2, SET_USER_ID`);
  if (!create) throw new TargetRefused(`${cannot}; run ${rights.grant("SHOW_ROUTINE")}`);
  const [restricted] = await manager.column("SELECT @@log_bin AND NOT @@log_bin_trust_function_creators");
  if (kind !== "PROCEDURE" && restricted === "1" && !rights.has("SUPER"))
    throw new TargetRefused(`${cannot}; set log_bin_trust_function_creators, or run ${rights.grant("SUPER")}`);

  if (manager.mariadb) {
    // SUPER does not let it make a function that is not deterministic, and it drops the old one before it says so.
    if (kind === "FUNCTION" && restricted === "1")
      throw new TargetRefused(`${cannot}; set log_bin_trust_function_creators`);
    // One statement, which keeps what was granted on a routine.
    await manager.query(`SET SESSION sql_mode = ${manager.quote(shown.sql_mode ?? "")}`);
    await manager.query(create.replace(/^CREATE( OR REPLACE)?/, "CREATE OR REPLACE"));
    return manager.begin();
  }

  const grants = kind === "TRIGGER" ? [] : await grantsOn(manager, defined, name, username, warn);
  const remake = { db, mode: shown.sql_mode ?? "", statements: [create, ...grants] };
  await keep(manager, username, remake);
  // No row is written between the two triggers.
  if (kind === "TRIGGER") await manager.query(`LOCK TABLES ${qualified(detail)} WRITE`);
  await manager.query(`DROP ${kind} ${name}`);
  await run(manager, remake);
  await manager.query("UNLOCK TABLES");
  await keep(manager, username, null);
}

/** Dropping a routine takes away what was granted on it. */
async function grantsOn(
  manager: Manager,
  { kind, db, name }: Defined,
  qualified: string,
  definer: string,
  warn: (message: string) => void,
): Promise<string[]> {
  try {
    const rows = await manager.query<{ user: string; host: string; privileges: string }>(
      `SELECT User AS user, Host AS host, Proc_priv AS privileges FROM mysql.procs_priv WHERE Db = ${manager.quote(db)}
       AND Routine_name = ${manager.quote(name)} AND Routine_type = '${kind}' AND User <> ${manager.quote(definer)}`,
    );
    return rows.map(({ user, host, privileges }) => {
      const grantee = `${manager.identifier(user)}@${manager.identifier(host)}`;
      return `GRANT ${privileges.replace("Grant", "GRANT OPTION")} ON ${kind} ${qualified} TO ${grantee}`;
    });
  } catch (error) {
    if (!isMysqlError(error, ...DENIED)) throw error;
    warn(`grants on ${qualified} itself were not kept, since the manager may not read mysql.procs_priv`);
    return [];
  }
}

async function run(manager: Manager, { db, mode, statements }: Remake): Promise<void> {
  await manager.query(`USE ${manager.identifier(db)}`);
  await manager.query(`SET SESSION sql_mode = ${manager.quote(mode)}`);
  for (const statement of statements) {
    await manager.query(statement).catch((error: unknown): void => {
      if (!isMysqlError(error, ...ALREADY_EXISTS)) throw error;
    });
  }
  await manager.query("SET SESSION sql_mode = ''");
}

async function keep(manager: Manager, username: string, remake: Remake | null): Promise<void> {
  const attribute = JSON.stringify({ lockkeeperRemake: remake && JSON.stringify(remake) });
  await manager.query(`ALTER USER ${accountOf(manager, username)} ATTRIBUTE ${manager.quote(attribute)}`);
}
