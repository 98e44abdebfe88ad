// An account's settings and privileges, and the SQL that gives one account those of another.
import type { AccountRow } from "./account.js";
import { DENIED, isMysqlError, type Manager } from "./connection.js";
import { mariadbExpiry, mariadbProfile } from "./mariadb/accounts.js";
import { pluginOf } from "./mariadb/methods.js";

export interface Profile extends AccountRow {
  plugin: string;
  /** Empty, ANY, X509 or SPECIFIED. */
  tls: string;
  locked: boolean;
  /** Days for which a password works, or 0 for ever. */
  lifetime: number;
  /** Sessions at once, or 0 for any number. */
  sessionLimit: number;
  /** Whether a password that it has had cannot be set again. */
  keepsHistory: boolean;
  hasSecondary: boolean;
  /** Clauses of ALTER USER, the same kinds in the same order for every account. */
  settings: string[];
  /** The statements that give one privilege or role each, with NUL in place of the account's name. */
  grants: string[];
}

interface UserRow {
  plugin: string;
  tls: string;
  cipher: string;
  issuer: string;
  subject: string;
  locked: string;
  ownLifetime: number | null;
  lifetime: number;
  queries: number;
  updates: number;
  connections: number;
  sessions: number;
  sessionLimit: number;
  history: number;
  hasSecondary: number | null;
  attempts: string | null;
  lockDays: string | null;
}

/** The number 2, which is no point of the curve. */
const NO_KEY = `Ag${"A".repeat(41)}`;
const PASSWORD_PLUGINS = ["caching_sha2_password", "mysql_native_password", "sha256_password"];

export function usesPassword({ plugin }: Profile): boolean {
  return PASSWORD_PLUGINS.includes(plugin);
}

/** Nothing if the manager may not read the mysql schema. */
export async function readProfile(manager: Manager, account: AccountRow): Promise<Profile | undefined> {
  try {
    if (manager.mariadb) {
      const profile = await mariadbProfile(manager, account);
      return profile && { ...profile, plugin: pluginOf(account), grants: await grantsOf(manager, account) };
    }
    const [row] = await manager.query<UserRow>(
      `SELECT plugin, ssl_type AS tls, CONVERT(ssl_cipher USING utf8mb4) AS \`cipher\`,
         CONVERT(x509_issuer USING utf8mb4) AS \`issuer\`, CONVERT(x509_subject USING utf8mb4) AS \`subject\`,
         account_locked AS \`locked\`, password_lifetime AS ownLifetime,
         COALESCE(password_lifetime, @@default_password_lifetime) AS lifetime,
         max_questions AS queries, max_updates AS updates, max_connections AS connections,
         max_user_connections AS sessions,
         IF(max_user_connections > 0, max_user_connections, @@global.max_user_connections) AS sessionLimit,
         COALESCE(Password_reuse_history, @@password_history) +
           COALESCE(Password_reuse_time, @@password_reuse_interval) AS \`history\`,
         JSON_CONTAINS_PATH(User_attributes, 'one', '$.additional_password') AS hasSecondary,
         User_attributes->>'$.Password_locking.failed_login_attempts' AS attempts,
         User_attributes->>'$.Password_locking.password_lock_time_days' AS lockDays
       FROM mysql.user WHERE User = ${manager.quote(account.username)} AND Host = ${manager.quote(account.host)}`,
    );
    if (!row) return undefined;
    return {
      ...account,
      plugin: row.plugin,
      tls: row.tls,
      locked: row.locked === "Y",
      lifetime: Number(row.lifetime),
      sessionLimit: Number(row.sessionLimit),
      keepsHistory: Number(row.history) > 0,
      hasSecondary: Number(row.hasSecondary) === 1,
      settings: settingsOf(manager, row),
      grants: await grantsOf(manager, account),
    };
  } catch (error) {
    if (!isMysqlError(error, ...DENIED)) throw error;
    return undefined;
  }
}

/** When its password expires. Nothing if it never does, or the manager may not read the mysql schema. */
export async function readExpiry(manager: Manager, account: AccountRow): Promise<number | undefined> {
  if (manager.mariadb) return mariadbExpiry(manager, account);
  const { username, host } = account;
  try {
    const [row] = await manager.query<{ seconds: number | string | null }>(
      `SELECT UNIX_TIMESTAMP(password_last_changed) +
         86400 * NULLIF(COALESCE(password_lifetime, @@default_password_lifetime), 0) AS seconds
       FROM mysql.user WHERE User = ${manager.quote(username)} AND Host = ${manager.quote(host)}`,
    );
    return row?.seconds ? 1000 * Number(row.seconds) : undefined;
  } catch (error) {
    if (!isMysqlError(error, ...DENIED)) throw error;
    return undefined;
  }
}

/** The statements that give the account called `name` those privileges of `models` that are not in `held`. */
export function missingGrants(name: string, held: string[], models: Profile[]): string[] {
  const all = new Set(models.flatMap(({ grants }) => grants));
  return [...all].filter((grant) => !held.includes(grant)).map((grant) => `${grant.split("\0").join(name)};`);
}

export function missingSettings(account: Profile, model: Profile): string[] {
  const plugin = account.plugin === model.plugin ? [] : [identifiedLike(model)];
  const clauses = [...plugin, ...model.settings.filter((clause) => !account.settings.includes(clause))];
  return clauses.map((clause) => `ALTER USER ${account.name} ${clause};`);
}

/** The statements that make a twin of `model`. */
export function createLike(name: string, model: Profile): string[] {
  return [
    `CREATE USER ${name} ${identifiedLike(model)} ${model.settings.join(" ")};`,
    ...missingGrants(name, [], [model]),
  ];
}

/** MariaDB draws no password. Until its first rotation, the account has a hash that no password gives. */
export function identifiedLike({ plugin, methods }: Pick<Profile, "plugin" | "methods">): string {
  if (!methods) return `IDENTIFIED WITH ${plugin} BY RANDOM PASSWORD`;
  return `IDENTIFIED VIA ${plugin} USING '${plugin === "ed25519" ? NO_KEY : "invalid"}'`;
}

function settingsOf(manager: Manager, row: UserRow): string[] {
  const specified = (["cipher", "issuer", "subject"] as const)
    .filter((part) => row[part])
    .map((part) => `${part.toUpperCase()} ${manager.quote(row[part])}`);
  const tls = { ANY: "SSL", X509: "X509", SPECIFIED: specified.join(" AND ") }[row.tls] ?? "NONE";
  const days = row.ownLifetime;
  return [
    `REQUIRE ${tls}`,
    `WITH MAX_QUERIES_PER_HOUR ${row.queries} MAX_UPDATES_PER_HOUR ${row.updates} ` +
      `MAX_CONNECTIONS_PER_HOUR ${row.connections} MAX_USER_CONNECTIONS ${row.sessions}`,
    `PASSWORD EXPIRE ${days === null ? "DEFAULT" : days === 0 ? "NEVER" : `INTERVAL ${days} DAY`}`,
    `FAILED_LOGIN_ATTEMPTS ${row.attempts ?? 0} PASSWORD_LOCK_TIME ${row.lockDays === "-1" ? "UNBOUNDED" : (row.lockDays ?? 0)}`,
  ];
}

/** MariaDB follows the name with the passwords' hashes, REQUIRE and the limits. */
function withoutSettings(line: string): string {
  const [start, rest = ""] = line.split("\0");
  const option = / WITH (GRANT|ADMIN) OPTION/.exec(rest.replace(/'[^']*'/g, ""))?.[0] ?? "";
  return `${start}\0${option}`;
}

async function grantsOf(manager: Manager, { username, host, name }: AccountRow): Promise<string[]> {
  const shown = [username, host].map((part) => `\`${part.replaceAll("`", "``")}\``).join("@");
  const lines = await manager.column(`SHOW GRANTS FOR ${name}`);
  const [definition = ""] = manager.mariadb ? [] : await manager.column(`SHOW CREATE USER ${name}`);
  const defaultRoles = / DEFAULT ROLE (.*?) REQUIRE /s.exec(definition)?.[1];
  // A REVOKE is a partial revoke: a schema that is taken out of a global privilege.
  const statements = lines.flatMap((shownLine) => {
    const line = manager.mariadb ? withoutSettings(shownLine.replace(shown, "\0")) : shownLine.replace(shown, "\0");
    if (line.startsWith("SET DEFAULT ROLE ")) return line;
    const [, verb, list = "", rest = ""] = /^(GRANT|REVOKE) (.*?)( (?:ON|TO) .*)$/s.exec(line) ?? [];
    return verb ? list.split(/, ?(?![^(]*\))/).map((privilege) => `${verb} ${privilege}${rest}`) : [];
  });
  return [
    ...statements.filter((statement) => !statement.startsWith("GRANT USAGE ON *.* ")),
    ...(defaultRoles ? [`SET DEFAULT ROLE ${defaultRoles} TO \0`] : []),
  ];
}
