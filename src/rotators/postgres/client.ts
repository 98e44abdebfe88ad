// Connections to one address: what they may send, and what a failure to sign in means.
import type { Socket } from "node:net";
import type { Client, ClientConfig, PoolClient } from "pg";
import { SECOND } from "../../common/duration.js";
import { messageOf } from "../../common/errors.js";
import { SignInFailed, type SignInFailure } from "../../contract/steps.js";
import { type Login, sameLogin } from "../login.js";
import { addressText, isVerified, tlsAdvice, tlsOptions } from "../server.js";
import { answerFrom } from "../waiting.js";
import { isNeon, isNeonPooler, type PostgresEndpoint, type PostgresStep } from "./inputs.js";
import { signInSocket } from "./sockets.js";

type Driver = Pick<typeof import("pg"), "Client" | "Pool"> & { GuardedClient: typeof Client };

/** What a sign-in showed besides that it works. */
export interface SignedIn {
  passwordAsked: boolean;
  /** That of the SCRAM verifier which the other side checked against. */
  salt?: string;
}

export const CLEARTEXT_FIX = "use verified TLS, or set database.allowCleartextPassword: true";

const PASSWORD_REQUESTS = ["authenticationSASL", "authenticationMD5Password", "authenticationCleartextPassword"];

/** A pooler gives nearly every failure the code 08P01, so its words are all that there is to go by. */
const FAILURES: [SignInFailure, RegExp][] = [
  ["wrong-credential", /^28P01 |^08P01 (SASL|password) authentication failed/],
  ["busy", /^53300 |too many (connections|clients)|no more connections allowed|connection slots|max ?client/i],
  ["busy", /query_wait_timeout|connections exceeded/],
  ["unreachable", /^(57P0[123]|0800\d) |cannot connect to server|login has been failing|client_login_timeout/],
  ["refused", /^\w{5} |certificate|altnames|SSL|TLS|SASL|in the clear/],
];

let driver: Promise<Driver> | undefined;

export async function driverFor({ host }: PostgresStep, endpoint: PostgresEndpoint): Promise<Driver> {
  await host.reach(endpoint.host);
  driver ??= import("pg").then(({ Client, Pool }) => {
    class GuardedClient extends Client {
      constructor(config?: string | ClientConfig) {
        super(config);
        // Ahead of the driver's own listener, which then has nowhere to write.
        this.connection.on("authenticationCleartextPassword", () => {
          socketOf(this).destroy(new Error(`it asks for the password in the clear; ${CLEARTEXT_FIX}`));
        });
      }
    }
    return { Client, Pool, GuardedClient };
  });
  return driver;
}

export function maySendCleartext({ inputs }: PostgresStep, { host, ssl }: PostgresEndpoint): boolean {
  return inputs.database.allowCleartextPassword === true || isVerified(host, ssl);
}

export function clientClass(driver: Driver, step: PostgresStep, endpoint: PostgresEndpoint): typeof Client {
  return maySendCleartext(step, endpoint) ? driver.Client : driver.GuardedClient;
}

/** Every field is given, so that none comes from a PG* variable or from ~/.pgpass. */
export async function clientConfig(endpoint: PostgresEndpoint, login: Login): Promise<ClientConfig> {
  const { host, port, database, ssl, loginSuffix } = endpoint;
  const protocol = {
    sslnegotiation: "postgres",
    client_encoding: "utf8",
    // The driver takes an empty value for none. These are sent only when needed, since a pooler may refuse them.
    ...(process.env.PGOPTIONS && { options: " " }),
    ...(process.env.PGREPLICATION && { replication: "false" }),
  } as const;
  return {
    host,
    port,
    database,
    user: login.username + loginSuffix,
    password: (): string => login.password,
    ssl: await tlsOptions(host, ssl),
    application_name: "lockkeeper",
    connectionTimeoutMillis: 30 * SECOND,
    ...protocol,
  };
}

/** A failure also rejects the call under way, and an idle connection's is found on its next use. */
export function ignore(): void {}

/** Runs `work` on a new client that is not connected yet, and closes it. */
export async function withClient<T>(
  step: PostgresStep,
  endpoint: PostgresEndpoint,
  login: Login,
  work: (client: Client) => Promise<T>,
): Promise<T> {
  const Client = clientClass(await driverFor(step, endpoint), step, endpoint);
  const stream = (): Socket => signInSocket(step, endpoint);
  const client = new Client({ ...(await clientConfig(endpoint, login)), stream });
  client.on("error", ignore);
  try {
    return await work(client);
  } finally {
    socketOf(client).unref();
    void client.end();
  }
}

/** Signs in on a new connection. `then` runs in it, and its failure is a failure to sign in. With null, nothing is sent. */
export function signIn(
  step: PostgresStep,
  endpoint: PostgresEndpoint,
  login: Login,
  then: ((client: Client) => Promise<unknown>) | null = reachServer,
): Promise<SignedIn> {
  return withClient(step, endpoint, login, async (client) => {
    const seen: SignedIn = { passwordAsked: false };
    for (const request of PASSWORD_REQUESTS) client.connection.on(request, () => (seen.passwordAsked = true));
    client.connection.on("authenticationSASLContinue", ({ data }: { data: string }) => {
      seen.salt = saltIn(data);
    });
    try {
      await untilAborted(client, step.signal, async () => {
        await client.connect();
        if (!then) return;
        await then(client);
        // A pooler closes a server connection that is left in a transaction, so `usage` never takes ours for a client's.
        if (sameLogin(login, step.previous) && isPoolersId(processIdOf(client)))
          await client.query("BEGIN").catch(ignore);
      });
      return seen;
    } catch (cause) {
      throw signInFailed(endpoint, login, cause);
    }
  });
}

/** The salt in a server's first SCRAM message. */
export function saltIn(message: string): string | undefined {
  return /,s=([^,]*)/.exec(message)?.[1];
}

/** A pooler lets a client in before it has tried the server. */
async function reachServer(client: Client): Promise<void> {
  if (isPoolersId(processIdOf(client))) await client.query("SELECT 1");
}

/** No kernel gives such a process id out. */
function isPoolersId(id: number): boolean {
  return !(id > 0 && id <= 2 ** 22);
}

/**
 * Goes as far as the request for a password, and hangs up: that tries TLS and the host rules, and counts as no failed
 * login. Returns whether a password was asked for.
 */
export function asksForPassword(step: PostgresStep, endpoint: PostgresEndpoint, username: string): Promise<boolean> {
  const login = { username, password: "" };
  return withClient(step, endpoint, login, async (client) => {
    const asked = new Error("asked");
    for (const request of PASSWORD_REQUESTS) client.connection.on(request, () => socketOf(client).destroy(asked));
    try {
      await untilAborted(client, step.signal, () => client.connect());
      return false;
    } catch (cause) {
      if (cause === asked) return true;
      throw signInFailed(endpoint, login, cause);
    }
  });
}

/** A pooler gives its client a process id of its own making, which is not that of the server's session. */
export function isPooled(endpoint: PostgresEndpoint, toldId: number, sessionId: number): boolean {
  return isNeon(endpoint) ? isNeonPooler(endpoint) : toldId !== sessionId;
}

export function processIdOf(client: Client | PoolClient): number {
  return (client as unknown as { processID: number }).processID;
}

export async function untilAborted<T>(
  client: Client | PoolClient,
  signal: AbortSignal,
  work: () => Promise<T>,
): Promise<T> {
  signal.throwIfAborted();
  const hangUp = (): void => void socketOf(client).destroy();
  const answer = answerFrom({ signal }, addressText(client as Client), work());
  signal.addEventListener("abort", hangUp);
  try {
    return await answer;
  } finally {
    signal.removeEventListener("abort", hangUp);
  }
}

function socketOf(client: Client | PoolClient): Socket {
  return (client as Client).connection.stream as Socket;
}

export function sqlState(error: unknown): string | undefined {
  return error instanceof Error && "severity" in error && "code" in error ? String(error.code) : undefined;
}

export function signInFailed(endpoint: PostgresEndpoint, { username }: Login, cause: unknown): SignInFailed {
  const reason = messageOf(cause);
  const said = `${sqlState(cause) ?? "-"} ${reason}`;
  // Node's words for a connection that was lost during the handshake also name TLS.
  const failure = /socket disconnected/.test(said) ? undefined : FAILURES.find(([, words]) => words.test(said))?.[0];
  const advice = /tenant.*user.*not found/i.test(reason)
    ? `; the login there is ROLE.PROJECT, see ${endpoint.input}.loginSuffix`
    : /no encryption|SSL off|SSL required/.test(reason)
      ? `; if it asks for TLS, set ${endpoint.input}.ssl`
      : tlsAdvice(reason, `${endpoint.input}.ssl`);
  return new SignInFailed(
    failure ?? "unreachable",
    `cannot sign in to PostgreSQL at ${addressText(endpoint)} as "${username}${endpoint.loginSuffix}": ${reason}${advice}`,
    { cause },
  );
}
