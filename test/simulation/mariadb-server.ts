// MariaDB, as the simulation's stand-in for the mysql2 driver. It answers the statements of src/rotators/mysql, and
// models what sets MariaDB apart:
//
// - An account has any number of password methods, and their hashes have no salt.
// - lockkeeper's marker is in a companion account, so it and the passwords are written by separate statements.
// - Only GET_LOCK keeps writers apart. It lasts as long as its session, which the server ends after `wait_timeout`, and
//   a statement that arrives after that is never run.
import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { signInFailureOf, TargetRefused } from "../../src/contract/steps.js";
import { asManager, setPasswords, shared } from "./rotators.js";
import { time } from "./time.js";
import { accountAt, allPasswords, type Facts, serverAt, signsIn, world } from "./world.js";

/** What the driver is given in place of a socket. */
interface Socket {
  isDestroyed?: boolean;
}

/** What lasts for one sequence, and is in no backup or replica. */
interface Memory {
  sessions: number;
  locks: Map<string, Session>;
  /** By password, how often its application has had to connect again. */
  reconnections: Map<string, number>;
}

const NATIVE = "mysql_native_password";
const COMPANION = "lockkeeper:";
const FIRST_CLIENT_ID = 1_000_000;

/** The answers that never change, which therefore need not travel. */
const FIXED: [RegExp, object[]][] = [
  [/^(SET SESSION sql_mode = 'NO|USE |SHOW VARIABLES|SHOW PRIVILEGES|DO |SELECT 1$)/, []],
  [/^SELECT 1 FROM mysql\.db|WSREP_CLUSTER_SIZE|Binlog Dump/, []],
  [/@@version/, [{ version: "10.11.6-MariaDB" }]],
  [/^SHOW GRANTS$/, [{ line: "GRANT ALL PRIVILEGES ON *.* TO `manager`@`%`" }]],
  [/@@default_password_lifetime|@@global\.max_user_connections|@@read_only/, [{ value: 0 }]],
  [/AS needsText/, [{ needsText: 0, keepsStatements: 1, logsQueries: 0 }]],
  [/USER\(\)/, [{ client: "10.0.0.1" }]],
];

const memories = new WeakMap<Facts, Memory>();

function memory(): Memory {
  if (!memories.has(world.facts))
    memories.set(world.facts, { sessions: 0, locks: new Map(), reconnections: new Map() });
  return memories.get(world.facts)!;
}

const serverError = (errno: number, message: string) =>
  Object.assign(new Error(message), { errno, sqlMessage: message });
const quotedIn = (sql: string) => [...sql.matchAll(/'([^']*)'/g)].map(([, text]) => text!);

const hashes = new Map<string, string>();

function hashOf(password: string): string {
  const sha1 = (data) => createHash("sha1").update(data).digest();
  if (!hashes.has(password)) hashes.set(password, `*${sha1(sha1(password)).toString("hex").toUpperCase()}`);
  return hashes.get(password)!;
}

/** The world judges only the passwords that somebody keeps. */
const passwordsWith = (list: string[]) =>
  list.flatMap((hash) => allPasswords().find(({ text }) => hashOf(text) === hash)?.text ?? []);

/** As they were last written, unless someone else has set the passwords since. */
function hashesOf(host: string, user: string): string[] {
  const { passwords, scrambled } = accountAt(host, user);
  const written = scrambled?.split(" ") ?? ["invalid"];
  if (passwordsWith(written).join() === passwords.join()) return written;
  return passwords.length > 0 ? passwords.map(hashOf) : ["invalid"];
}

/** The rows of mysql.global_priv for one name. */
function rowsOf(host: string, username: string): object[] {
  const row = (at: string, settings: object) => [{ username, host: at, json: JSON.stringify(settings) }];
  if (!username.startsWith(COMPANION))
    return row("%", {
      auth_or: hashesOf(host, username).map((hash) => ({ plugin: NATIVE, authentication_string: hash })),
    });
  const [at, note] = accountAt(host, username.slice(COMPANION.length)).written?.split(" ") ?? [];
  return at ? row(at, { x509_subject: note }) : [];
}

/** The applications' sessions, by id. */
function clientsOf(host: string) {
  const open = allPasswords().filter(({ session, server }) => session && server === serverAt(host));
  const idOf = ({ serial, text }) => FIRST_CLIENT_ID * (1 + (memory().reconnections.get(text) ?? 0)) + serial;
  return open.map((password) => ({ id: idOf(password), password }));
}

class Session {
  readonly threadId = ++memory().sessions;
  #idleLimit = Number.POSITIVE_INFINITY;
  #lastActive = time.elapsed;
  #hasQuit = false;
  /** The client has given the connection up, and the server does not know. */
  #isBroken = false;

  constructor(
    private readonly host: string,
    private readonly password: string,
    private readonly socket: Socket,
  ) {}

  get isAlive() {
    return !this.#hasQuit && time.elapsed - this.#lastActive <= this.#idleLimit;
  }

  escape = (text: string) => `'${text}'`;
  on = () => this;

  async end() {
    if (!this.#isBroken && !this.socket.isDestroyed) this.#hasQuit = true;
  }

  async query(sql: string): Promise<[object[]]> {
    if (this.#isBroken || this.socket.isDestroyed) throw new Error("the connection is closed");
    return [await this.#answer(sql.trim())];
  }

  #answer(sql: string): object[] | Promise<object[]> {
    const { host } = this;
    const [first = "", ...rest] = quotedIn(sql);
    const waitTimeout = /wait_timeout = (\d+)/.exec(sql)?.[1];
    if (waitTimeout) {
      this.#idleLimit = 1000 * Number(waitTimeout);
      return this.#run(() => []);
    }
    const fixed = FIXED.find(([pattern]) => pattern.test(sql));
    if (fixed) return this.#run(() => fixed[1]);
    if (/CONNECTION_ID\(\)$/.test(sql)) return this.#run(() => [{ id: this.threadId }]);
    if (/@@server_id/.test(sql)) return this.#run(() => [{ id: serverAt(host) }]);
    if (/^SHOW GRANTS FOR/.test(sql)) return this.#run(() => [{ line: `GRANT SELECT ON *.* TO \`${first}\`@\`%\`` }]);
    if (/FROM mysql\.global_priv WHERE User/.test(sql)) {
      const names = / AND Host = /.test(sql) ? [first] : [first, ...rest];
      return this.#run(() => names.filter((name) => name.replace(COMPANION, "")).flatMap((name) => rowsOf(host, name)));
    }
    if (/^SELECT ID FROM information_schema\.PROCESSLIST/.test(sql)) {
      const theirs = () => clientsOf(host).filter(({ password }) => [first, ...rest].includes(password.user!));
      return this.#run(() => theirs().map(({ id }) => ({ id })));
    }
    if (/^SELECT GET_LOCK/.test(sql))
      return this.#lock(`${serverAt(host)} ${first}`, Number(/(\d+)\) AS/.exec(sql)![1]));
    if (/^KILL CONNECTION/.test(sql)) return this.#send("write", () => this.#kill(Number(sql.split(" ")[2])));
    if (/^(CREATE|ALTER) USER/.test(sql) && first.startsWith(COMPANION))
      return this.#send("write", () => this.#writeNote(sql, first.slice(COMPANION.length), rest[0]!));
    if (/^ALTER USER .* IDENTIFIED VIA/.test(sql))
      return this.#send("write", () => this.#identify(first, rest.slice(1)));
    throw serverError(1064, `the simulated MariaDB does not know: ${sql}`);
  }

  #run(statement: () => object[]): object[] {
    if (!this.isAlive) throw new Error("the server has closed the connection");
    this.#lastActive = time.elapsed;
    return statement();
  }

  /** The statement may meet a fault on its way. */
  #send(channel: "read" | "write", statement: () => object[]): Promise<object[]> {
    const inputs = { host: this.host, users: [], manager: this.password };
    return asManager(inputs, channel, () => this.#run(statement)).catch((error) => {
      this.#isBroken ||= error.errno === undefined;
      throw error;
    });
  }

  async #lock(name: string, seconds: number): Promise<object[]> {
    const { locks } = memory();
    const take = () => {
      if (!locks.get(name)?.isAlive) locks.set(name, this);
      return [{ ok: Number(locks.get(name) === this) }];
    };
    await this.#send("read", take);
    for (let waited = 0; locks.get(name) !== this && waited < seconds; waited++) {
      await sleep(1000);
      this.#run(take);
    }
    return this.#run(take);
  }

  #writeNote(sql: string, user: string, at: string): [] {
    const account = accountAt(this.host, user);
    if (sql.startsWith("CREATE") !== (account.written === undefined)) throw serverError(1396, "the operation failed");
    const note = /SUBJECT '([^']*)'/.exec(sql)![1]!;
    const { fence, store } = JSON.parse(Buffer.from(note, "base64url").toString());
    Object.assign(account, { fence, store, written: `${at} ${note}` });
    return [];
  }

  /** The lock is a fence, so the promises make no allowance for one that comes late. */
  #identify(user: string, list: string[]): [] {
    setPasswords(this.host, user, passwordsWith(list), true);
    accountAt(this.host, user).scrambled = list.join(" ");
    return [];
  }

  /** An application whose password still works signs in again at once. */
  #kill(id: number): [] {
    const password = clientsOf(this.host).find((client) => client.id === id)?.password;
    if (!password) throw serverError(1094, "unknown thread id");
    const { reconnections } = memory();
    reconnections.set(password.text, 1 + (reconnections.get(password.text) ?? 0));
    password.session = signsIn(password);
    if (!password.session) world.reached.add("a revocation closed a session");
    return [];
  }
}

export async function createConnection({ host, user, password, stream }) {
  const inputs = { host, users: [], manager: password };
  try {
    if (user === "manager") await asManager(inputs, "read", () => {});
    else await shared("pair").verify({ inputs } as any, { username: user, password });
  } catch (error) {
    const isDenied = error instanceof TargetRefused && signInFailureOf(error) !== "unreachable";
    throw isDenied ? serverError(1045, error.message) : error;
  }
  return new Session(host, password, stream);
}

export function fakeSocket() {
  const socket = {
    isDestroyed: false,
    destroy: () => Object.assign(socket, { isDestroyed: true }),
    unref: () => socket,
  };
  return socket;
}

export default { authPlugins: { caching_sha2_password: () => {} } };
