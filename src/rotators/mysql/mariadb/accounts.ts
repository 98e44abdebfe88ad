// MariaDB's accounts, which are JSON in mysql.global_priv. They have no attributes, so what lockkeeper notes about one is
// in the REQUIRE clause of a companion: a locked account with no rights, at a host that cannot exist.
import { createHash } from "node:crypto";
import { LockkeeperError } from "../../../common/errors.js";
import { TargetRefused } from "../../../contract/steps.js";
import { refusalFor } from "../../findings.js";
import type { AccountRow } from "../account.js";
import { DENIED, isMysqlError, type Manager } from "../connection.js";
import { passwordFor, readPolicy } from "../policy.js";
import type { Profile } from "../profile.js";
import { lacksSelect, managerRights } from "../rights.js";

/** One way to sign in. An account may have several, of which any will do. */
export interface Method {
  plugin: string;
  /** A password's hash, or whatever else the plug-in keeps. */
  hash: string;
}

/** MariaDB leaves out whatever has its default. */
interface Settings {
  plugin?: string;
  authentication_string?: string;
  /** An empty one stands for the two fields above. */
  auth_or?: Pick<Settings, "plugin" | "authentication_string">[];
  is_role?: boolean;
  account_locked?: boolean;
  ssl_type?: number;
  ssl_cipher?: string;
  x509_issuer?: string;
  x509_subject?: string;
  max_questions?: number;
  max_updates?: number;
  max_connections?: number;
  max_user_connections?: number;
  max_statement_time?: number;
  /** Days. -1 is the server's default. */
  password_lifetime?: number;
  /** Seconds since the epoch, or 0 after PASSWORD EXPIRE. */
  password_last_changed?: number;
}

interface Stored {
  username: string;
  host: string;
  settings: Settings;
}

export const NATIVE = "mysql_native_password";
const OLDEST_VERSION = 1006;
const COMPANION = "lockkeeper:";
/** The server silently drops a clause that is much longer. */
const CLAUSE_LENGTH = 900;

async function stored(manager: Manager, where: string): Promise<Stored[]> {
  if ((manager.mariadb ?? 0) < OLDEST_VERSION) throw new TargetRefused("lockkeeper needs MariaDB 10.6 or later");
  const rows = await manager
    .query<{ username: string; host: string; json: Buffer }>(
      `SELECT User AS username, Host AS host, CAST(Priv AS BINARY) AS json FROM mysql.global_priv WHERE ${where} ORDER BY Host`,
    )
    .catch(async (error: unknown): Promise<never> => {
      if (!isMysqlError(error, ...DENIED)) throw error;
      throw refusalFor(lacksSelect(await managerRights(manager)));
    });
  return rows
    .map(({ username, host, json }) => ({ username, host, settings: JSON.parse(String(json)) as Settings }))
    .filter(({ settings }) => !settings.is_role);
}

function companionOf(username: string, host: string): { username: string; host: string } {
  const digest = createHash("sha256").update(`${username}\0${host}`).digest("hex").slice(0, 24);
  return { username: COMPANION + [...username].slice(0, 64).join("").trimEnd(), host: `${digest}.invalid` };
}

/** As SQL. */
export function companionName(manager: Manager, username: string, host: string): string {
  const companion = companionOf(username, host);
  return `${manager.quote(companion.username)}@${manager.quote(companion.host)}`;
}

/** The accounts of those names, or whose names begin so, each with its note. */
export async function notedAccounts<Note>(
  manager: Manager,
  usernames: readonly string[] | { prefix: string },
): Promise<(Stored & { note: Note | undefined })[]> {
  const list = (names: readonly string[]): string => `User IN (${names.map((name) => manager.quote(name)).join(", ")})`;
  const starts = (prefix: string): string => `LEFT(User, ${prefix.length}) = ${manager.quote(prefix)}`;
  const [ofAccounts, ofCompanions] =
    "prefix" in usernames
      ? [starts(usernames.prefix), starts(COMPANION + usernames.prefix)]
      : [list(usernames), list(usernames.map((name) => companionOf(name, "").username))];
  const rows = await stored(manager, `${ofAccounts} OR ${ofCompanions}`);
  const isCompanion = ({ username, host }: Stored): boolean =>
    username.startsWith(COMPANION) && host.endsWith(".invalid");
  const companions = new Map(rows.filter(isCompanion).map(({ host, settings }) => [host, settings]));
  return rows
    .filter((row) => !isCompanion(row))
    .map((row) => ({ ...row, note: noteIn<Note>(companions.get(companionOf(row.username, row.host).host)) }));
}

function noteIn<Note>({ x509_subject = "", x509_issuer = "", ssl_cipher = "" }: Settings = {}): Note | undefined {
  const text = Buffer.from(x509_subject + x509_issuer + ssl_cipher, "base64url").toString();
  return text.startsWith("{") ? (JSON.parse(text) as Note) : undefined;
}

/** One statement, so the note is whole or as it was. The account itself need not exist. */
export async function writeNote(manager: Manager, username: string, host: string, note: object): Promise<void> {
  const text = Buffer.from(JSON.stringify(note)).toString("base64url");
  if (text.length > 3 * CLAUSE_LENGTH) throw new TargetRefused(`the record of ${username} is too long for MariaDB`);
  const clauses = ["SUBJECT", "ISSUER", "CIPHER"].map(
    (clause, index) => `${clause} '${text.slice(index * CLAUSE_LENGTH, (index + 1) * CLAUSE_LENGTH)}'`,
  );
  const name = companionName(manager, username, host);
  const rest = `REQUIRE ${clauses.join(" AND ")} ACCOUNT LOCK`;
  const companion = companionOf(username, host);
  const where = `User = ${manager.quote(companion.username)} AND Host = ${manager.quote(companion.host)}`;
  if ((await stored(manager, where)).length > 0) await manager.query(`ALTER USER ${name} ${rest}`);
  else {
    // A password policy refuses an account with no password, even a locked one.
    const unkept = passwordFor(await readPolicy(manager));
    await manager.query(`CREATE USER ${name} IDENTIFIED BY ${manager.quote(unkept)} ${rest}`, [unkept]);
  }
  if (JSON.stringify(noteIn((await stored(manager, where))[0]?.settings)) === JSON.stringify(note)) return;
  throw new LockkeeperError("target-failed", `${manager.where} accepted a change to ${name} and does not show it`);
}

export async function mariadbAccounts(manager: Manager, username: string): Promise<AccountRow[]> {
  return (await notedAccounts<AccountRow["marker"]>(manager, [username])).map(({ host, settings, note = {} }) => ({
    username,
    host,
    name: `${manager.quote(username)}@${manager.quote(host)}`,
    marker: note,
    methods: (settings.auth_or ?? [{}]).map((each) => {
      const { plugin, authentication_string: hash = "" } = each.plugin === undefined ? settings : each;
      return { plugin: plugin || (hash.length === 16 ? "mysql_old_password" : NATIVE), hash };
    }),
  }));
}

async function settingsOf(manager: Manager, { username, host }: AccountRow): Promise<Settings | undefined> {
  return (await stored(manager, `User = ${manager.quote(username)} AND Host = ${manager.quote(host)}`))[0]?.settings;
}

async function lifetimeOf(manager: Manager, { password_lifetime: days = -1 }: Settings): Promise<number> {
  return days >= 0 ? days : Number(await manager.column("SELECT @@default_password_lifetime"));
}

export async function mariadbExpiry(manager: Manager, account: AccountRow): Promise<number | undefined> {
  const settings = await settingsOf(manager, account);
  const days = settings && (await lifetimeOf(manager, settings));
  const changed = settings?.password_last_changed;
  return days && changed ? 1000 * (changed + 86400 * days) : undefined;
}

/** All of a profile but the privileges. */
export async function mariadbProfile(
  manager: Manager,
  account: AccountRow,
): Promise<Omit<Profile, "grants" | "plugin"> | undefined> {
  const settings = await settingsOf(manager, account);
  if (!settings) return undefined;
  const { ssl_type: tls = 0, password_lifetime: days = -1, max_user_connections: sessions = 0 } = settings;
  const specified = Object.entries({
    CIPHER: settings.ssl_cipher,
    ISSUER: settings.x509_issuer,
    SUBJECT: settings.x509_subject,
  }).flatMap(([clause, value]) => (value ? `${clause} ${manager.quote(value)}` : []));
  return {
    ...account,
    tls: ["", "ANY", "X509", "SPECIFIED"][tls] ?? "",
    locked: settings.account_locked === true,
    lifetime: await lifetimeOf(manager, settings),
    sessionLimit: sessions || Number(await manager.column("SELECT @@global.max_user_connections")),
    keepsHistory: false,
    hasSecondary: false,
    settings: [
      `REQUIRE ${["NONE", "SSL", "X509", specified.join(" AND ")][tls]}`,
      `WITH MAX_QUERIES_PER_HOUR ${settings.max_questions ?? 0} MAX_UPDATES_PER_HOUR ${settings.max_updates ?? 0} ` +
        `MAX_CONNECTIONS_PER_HOUR ${settings.max_connections ?? 0} MAX_USER_CONNECTIONS ${sessions} ` +
        `MAX_STATEMENT_TIME ${settings.max_statement_time ?? 0}`,
      `PASSWORD EXPIRE ${days < 0 ? "DEFAULT" : days === 0 ? "NEVER" : `INTERVAL ${days} DAY`}`,
    ],
  };
}
