import { connect, type Socket } from "node:net";
import type { AuthPlugin } from "mysql2";
import type { Connection } from "mysql2/promise";
import { LockkeeperError, messageOf } from "../../common/errors.js";
import { scrub } from "../../contract/marked.js";
import { SignInFailed, type SignInFailure, type Step, TargetRefused } from "../../contract/steps.js";
import { type DatabaseInputs, type Endpoint, endpointsOf } from "../database.js";
import { type Login, sameLogin } from "../login.js";
import { addressText, isVerified, tlsAdvice, tlsOptions } from "../server.js";
import { answerFrom, whenNotBusy } from "../waiting.js";
import { ed25519Plugin } from "./mariadb/ed25519.js";

export interface MysqlInputs extends DatabaseInputs {
  rotateUsers: DatabaseInputs["rotateUsers"] & { host?: string | string[] };
}

export type MysqlStep = Step<MysqlInputs, Login>;

/** The server answered with an error. The driver's own is not kept as a cause, since it holds the statement. */
class ServerRefused extends TargetRefused {
  constructor(
    message: string,
    readonly errno: number,
  ) {
    super(message);
  }
}

class SignInRefused extends SignInFailed {
  constructor(
    message: string,
    readonly errno: number,
    readonly isPasswordRight: boolean,
  ) {
    const isWrong = ACCESS_DENIED.includes(errno) && !isPasswordRight;
    super(isWrong ? "wrong-credential" : BUSY.includes(errno) ? "busy" : "refused", message);
  }
}

/**
 * How a sign-in of ours as the former user shows itself to `usage`, whichever process made it: by a lock while it lasts,
 * and afterwards in the count of a statement that no application sends.
 */
export const OWN_SIGN_IN = {
  lock: "lockkeeper sign-in ",
  statement: "SHOW PRIVILEGES",
  instrument: "statement/sql/show_privileges",
} as const;

/** MySQL gives this too where no account matches the host, or its TLS rule is not met. The second follows a socket method. */
const ACCESS_DENIED = [1045, 1698];
/** How caching_sha2_password says that it knows the password. The server looks at REQUIRE only after that. */
const FAST_AUTH_SUCCESS = 3;
/** A limit of one account, which the server looks at only once it has accepted the password. */
export const ACCOUNT_BUSY: number[] = [1203, 1226];
/** A privilege is missing on a database, a table or a column. */
export const DENIED: number[] = [1044, 1142, 1143];
const BUSY = [1040, 1135, ...ACCOUNT_BUSY];
/** Shutdown, a killed connection or query, and an idle timeout: the statement may or may not have run. */
const CUT_OFF = [1053, 1152, 1317, 1927, 3169, 4031];

/** Whether the server answered with an error, and with one of `numbers` if any are given. */
export function isMysqlError(error: unknown, ...numbers: number[]): boolean {
  const answered = error instanceof ServerRefused || error instanceof SignInRefused;
  return answered && (numbers.length === 0 || numbers.includes(error.errno));
}

/** Whether a sign-in failed although the server had accepted the password. */
export function isPasswordRight(error: unknown): boolean {
  return error instanceof SignInRefused && error.isPasswordRight;
}

/** A session of the managing user. */
export class Manager {
  /** MariaDB's version, such as 1011 for 10.11. Nothing for MySQL. */
  mariadb: number | undefined;

  constructor(
    private readonly connection: Connection,
    private readonly address: string,
  ) {}

  get product(): string {
    return this.mariadb ? "MariaDB" : "MySQL";
  }

  get where(): string {
    return `${this.product} at ${this.address}`;
  }

  async begin(): Promise<void> {
    // The mode keeps backslashes working as escapes. The timeout frees the lock of a runner that has stalled.
    await this.query("SET SESSION sql_mode = '', wait_timeout = 15");
    // A proxy may greet with another version than the server's, and answer the bare variable itself.
    const [version = ""] = await this.column("SELECT CONCAT('', @@version)");
    const [, major, minor] = /^(\d+)\.(\d+)\..*MariaDB/i.exec(version) ?? [];
    if (major === undefined) return;
    this.mariadb = 100 * Number(major) + Number(minor);
    // Or GRANT would make a user with no password, and the slow log would keep one as it was sent.
    await this.query("SET SESSION sql_mode = 'NO_AUTO_CREATE_USER', slow_query_log = OFF");
  }

  quote(text: string): string {
    return this.connection.escape(text);
  }

  identifier(name: string): string {
    return `\`${name.replaceAll("`", "``")}\``;
  }

  async column(sql: string): Promise<string[]> {
    return (await this.query<object>(sql)).map((row) => String(Object.values(row)[0]));
  }

  /** The same at every address that leads to one server. */
  async serverId(): Promise<string> {
    const id = this.mariadb ? "@@server_id, @@datadir" : "@@server_uuid";
    return (await this.column(`SELECT CONCAT(${id}, @@hostname, @@port)`)).join();
  }

  /** A proxy that speaks MySQL itself greets with an id of its own, and keeps a client whose server session ends. */
  async isProxied(): Promise<boolean> {
    // ProxySQL answers a bare SELECT CONNECTION_ID() itself.
    const [id] = await this.column("SELECT 0 + CONNECTION_ID()");
    return Number(id) % 2 ** 32 !== this.connection.threadId;
  }

  /** `secrets` are blanked in an error that quotes the statement. */
  async query<Row>(sql: string, secrets: string[] = []): Promise<Row[]> {
    try {
      return (await this.connection.query(sql))[0] as Row[];
    } catch (error) {
      const reason = scrub(messageOf(error), secrets);
      const errno = serverErrno(error);
      if (errno !== undefined) throw new ServerRefused(`${this.where} refused: ${reason}`, errno);
      throw new LockkeeperError("target-failed", `${this.where} did not answer: ${reason}`);
    }
  }
}

/** Waits its turn if the manager or the server is at a connection limit. */
export function asManager<T>(
  step: MysqlStep,
  work: (manager: Manager) => Promise<T>,
  endpoint: Endpoint = endpointsOf(step.inputs.database)[0],
): Promise<T> {
  // No default database: the manager needs no rights in it.
  return whenNotBusy(step, () =>
    connected(step, step.inputs.database.managingUser, { ...endpoint, database: undefined }, async (connection) => {
      const manager = new Manager(connection, addressText(endpoint));
      await manager.begin();
      return work(manager);
    }),
  );
}

/** Runs `statements` at the primary as `login`, with no database. `secrets` are as for `Manager.query`. */
export function runAs(step: MysqlStep, login: Login, statements: string[], secrets: string[]): Promise<void> {
  const work = async (session: Manager): Promise<void> => {
    for (const statement of statements) await session.query(statement, secrets);
  };
  const database = { ...step.inputs.database, managingUser: login };
  return asManager({ ...step, inputs: { ...step.inputs, database } }, work);
}

export function signInAt(step: MysqlStep, login: Login, endpoint: Endpoint): Promise<void> {
  return connected(step, login, endpoint, async (connection) => {
    // A server may let an expired password in, and then refuse every statement.
    await connection.query("SELECT 1").catch((error: unknown): never => {
      throw signInFailure(error, login, endpoint);
    });
    if (!sameLogin(login, step.previous) || login.username === step.current?.username) return;
    // The pause lets a look that is under way see the lock. A server may refuse either statement, which is no failure.
    const own = [OWN_SIGN_IN.statement, `DO GET_LOCK(CONCAT('${OWN_SIGN_IN.lock}', CONNECTION_ID()), 0), SLEEP(0.02)`];
    for (const sql of own) await connection.query(sql).catch((): void => {});
  });
}

function signInFailure(
  error: unknown,
  { username }: Login,
  endpoint: Omit<Endpoint, "database">,
  wasAccepted = false,
): SignInFailed {
  const cannot = `cannot sign in to MySQL at ${addressText(endpoint)} as "${username}"`;
  const ssl = `${endpoint.input}.ssl`;
  const said = messageOf(error);
  const code = String((error as { code?: string }).code);
  if (/CLEAR_PASSWORD/.test(code)) {
    const reason = `it asks for the password in the clear, which is sent only over verified TLS; set ${ssl} to true, or to {ca}`;
    return new SignInFailed("refused", `${cannot}: ${reason}`);
  }
  const errno = serverErrno(error);
  if (errno !== undefined && ACCESS_DENIED.includes(errno)) {
    const reason = wasAccepted
      ? `the password is right, but ${ssl} does not meet the account's REQUIRE`
      : "the password is wrong, or the account's host or REQUIRE keeps this machine out";
    return new SignInRefused(`${cannot}: ${said}; ${reason}`, errno, wasAccepted);
  }
  const advice = tlsAdvice(said, ssl);
  const message = `${cannot}: ${said}${advice}`;
  if (errno !== undefined) return new SignInRefused(message, errno, ACCOUNT_BUSY.includes(errno));
  const reason: SignInFailure = advice !== "" || /AUTH_SWITCH/.test(code) ? "refused" : "unreachable";
  return new SignInFailed(reason, message);
}

/** The driver's `plugin`, which also tells when the server has accepted the password. */
function observed(plugin: AuthPlugin, onAccepted: () => void): AuthPlugin {
  return (context: Parameters<AuthPlugin>[0]): ReturnType<AuthPlugin> => {
    const answer = plugin(context);
    return (data: Buffer): ReturnType<typeof answer> => {
      if (data.length === 1 && data[0] === FAST_AUTH_SUCCESS) onAccepted();
      return answer(data);
    };
  };
}

async function connected<T>(
  step: MysqlStep,
  login: Login,
  endpoint: Omit<Endpoint, "database"> & { database: string | undefined },
  work: (connection: Connection) => Promise<T>,
): Promise<T> {
  const { host, port, ssl, database } = endpoint;
  await step.host.reach(host);
  const { createConnection } = await import("mysql2/promise");
  const { authPlugins } = (await import("mysql2")).default;
  const tls = await tlsOptions(host, ssl);
  const name = (typeof ssl === "object" && ssl.servername) || host;
  step.signal.throwIfAborted();
  // The driver gives TLS no name for an IP address, and Node then checks the certificate against the socket's _host.
  const stream: Socket = Object.assign(connect({ host, port, lookup: step.host.lookup, noDelay: true }), {
    _host: name,
  });
  const hangUp = (): void => void stream.destroy(new Error("the step ran out of time"));
  step.signal.addEventListener("abort", hangUp);
  let connection: Connection | undefined;
  let wasAccepted = false;
  try {
    const signingIn = createConnection({
      stream,
      host: name,
      port,
      database,
      user: login.username,
      password: login.password,
      ssl: tls
        ? {
            ...(typeof ssl === "object" && ssl),
            ca: tls.ca as string | string[] | undefined,
            rejectUnauthorized: tls.rejectUnauthorized,
            verifyIdentity: true,
          }
        : undefined,
      // Without TLS, the only way to sign in with caching_sha2_password.
      allowPublicKeyRetrieval: !tls,
      enableCleartextPlugin: isVerified(host, ssl),
      authPlugins: {
        caching_sha2_password: observed(authPlugins.caching_sha2_password(), () => (wasAccepted = true)),
        client_ed25519: ed25519Plugin(login.password),
      },
      flags: ["-LOCAL_FILES"],
    });
    connection = await answerFrom(step, addressText(endpoint), signingIn).catch((error: unknown): never => {
      throw signInFailure(error, login, endpoint, wasAccepted);
    });
    // A failure also rejects the query under way.
    connection.on("error", (): void => {});
    return await answerFrom(step, addressText(endpoint), work(connection));
  } finally {
    await connection?.end().catch((): void => {});
    step.signal.removeEventListener("abort", hangUp);
    stream.unref();
    if (!connection) stream.destroy();
  }
}

function serverErrno(error: unknown): number | undefined {
  const { errno, sqlMessage } = error as { errno?: number; sqlMessage?: string };
  return sqlMessage === undefined || errno === undefined || CUT_OFF.includes(errno) ? undefined : errno;
}
