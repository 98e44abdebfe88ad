// Connections, each to one server. The driver never looks for others, so the outbound rules see every address.
import type { CommandOperationOptions, Document, MongoClient, MongoClientOptions } from "mongodb";
import { LockkeeperError, messageOf } from "../../common/errors.js";
import { SignInFailed, type Step, signInFailureOf, TargetRefused } from "../../contract/steps.js";
import { type Database, type DatabaseInputs, type Endpoint, endpointsOf } from "../database.js";
import type { Login } from "../login.js";
import { addressText, tlsAdvice, tlsOptions } from "../server.js";
import { answerFrom, longestWait } from "../waiting.js";

export interface MongoInputs extends DatabaseInputs {
  database: Database & { ignoreReplicas?: string[] };
}

export type MongoStep = Step<MongoInputs, Login>;

/** What a server says of itself and of its replica set. */
export interface Hello {
  isWritablePrimary: boolean;
  msg?: string;
  setName?: string;
  me?: string;
  primary?: string;
  hosts?: string[];
  passives?: string[];
  arbiters?: string[];
  electionId?: unknown;
  lastWrite?: { opTime: OpTime; majorityOpTime?: OpTime };
  topologyVersion?: { processId: unknown };
  connectionId: number;
  localTime: Date;
}

export interface OpTime {
  ts: { t: number; i: number };
  t: number;
}

export interface Server {
  readonly address: string;
  /** As it was at the sign-in. */
  readonly hello: Hello;
  /** Throws `TargetRefused` if the server answers no, and `Interrupted` if it stops being what it was. */
  run<Reply = Document>(database: string, command: Document, options?: CommandOperationOptions): Promise<Reply>;
  /** The documents of an aggregation on `admin`. */
  aggregate<Row extends Document>(pipeline: Document[]): Promise<Row[]>;
}

/** How our own connections show at the server. */
export const APPLICATION = "lockkeeper";

const UNAUTHORIZED = 13;
const AUTHENTICATION_FAILED = 18;
const WRITE_CONCERN_TIMEOUT = 64;
/** The server is not the primary any more, or is shutting down. */
const STATE_CHANGES = [91, 189, 10107, 11600, 11602, 13435, 13436];
const UNUSABLE_MEMBERS: Record<string, string> = {
  RSArbiter: "it is an arbiter, which has no users",
  RSGhost: "it is not yet a member of a replica set",
  RSOther: "it is starting or recovering",
};

/** An election or a broken connection cut a command short, which may or may not have had its effect. */
export class Interrupted extends LockkeeperError {
  constructor(message: string) {
    super("target-failed", message);
  }
}

export function isUnauthorized(error: unknown): boolean {
  return error instanceof TargetRefused && (error.cause as { code?: number } | undefined)?.code === UNAUTHORIZED;
}

/** The connections of one step. */
export class Connections {
  readonly #clients: MongoClient[] = [];

  private constructor(private readonly step: MongoStep) {}

  /** They close when `work` ends or the step is cut short. */
  static async during<T>(step: MongoStep, work: (connections: Connections) => Promise<T>): Promise<T> {
    const connections = new Connections(step);
    const close = (): void => {
      // Not awaited, since the driver says goodbye to a server that may not answer.
      for (const client of connections.#clients.splice(0)) client.close().catch((): void => {});
    };
    step.signal.addEventListener("abort", close);
    try {
      return await work(connections);
    } finally {
      step.signal.removeEventListener("abort", close);
      close();
    }
  }

  /** Signs in as a user that `source` defines, or as nobody. */
  async open(endpoint: Endpoint, login?: Login, source = "admin"): Promise<Server> {
    const { step } = this;
    const address = addressText(endpoint);
    await step.host.reach(endpoint.host);
    const driver = await import("mongodb");
    const tls = await tlsOptions(endpoint.host, endpoint.ssl);
    step.signal.throwIfAborted();
    let kind = "";
    try {
      const client = new driver.MongoClient(`mongodb://${address}`, {
        ...(tls && { ...(tls as MongoClientOptions), tls: true }),
        // With no mechanism named, the driver offers only SCRAM, which sends no password.
        ...(login && { auth: { username: login.username, password: login.password }, authSource: source }),
        ...(step.host.lookup && { lookup: step.host.lookup }),
        appName: APPLICATION,
        directConnection: true,
        serverMonitoringMode: "poll",
        retryReads: false,
        retryWrites: false,
        connectTimeoutMS: waitLimit(step),
        serverSelectionTimeoutMS: waitLimit(step),
      });
      this.#clients.push(client);
      client.on("serverDescriptionChanged", ({ newDescription }) => {
        if (newDescription.type !== "Unknown") kind = newDescription.type;
      });
      // The driver would go on trying an address that has refused it.
      const connecting = new Promise((resolve, reject) => {
        client.once("serverHeartbeatFailed", ({ failure }) => reject(failure));
        client.connect().then(resolve, reject);
      });
      const greeting = connecting.then(() => client.db("admin").command({ hello: 1 }));
      return serverOf(step, client, address, (await answerFrom(step, address, greeting)) as Hello);
    } catch (error) {
      step.signal.throwIfAborted();
      const who = `cannot sign in to ${address}${login ? ` as "${login.username}"` : ""}`;
      const message = messageOf(error).replace(/\.$/, "");
      const { code } = error as { code?: unknown };
      if (UNUSABLE_MEMBERS[kind]) throw new SignInFailed("refused", `${who}: ${UNUSABLE_MEMBERS[kind]}`);
      if (code === AUTHENTICATION_FAILED) {
        const causes = "the name or the password is wrong, or authenticationRestrictions shut this machine out";
        throw new SignInFailed("wrong-credential", `${who}: ${causes}`);
      }
      const input = `${endpoint.input}.ssl`;
      const advice = tlsAdvice(message, input);
      const isSilent = error instanceof driver.MongoNetworkError || error instanceof driver.MongoServerSelectionError;
      const hangUp = /closed|ECONNRESET|EPIPE/.test(message)
        ? `; it may have no free connection, or ${tls ? "not offer" : "require"} TLS, which ${input} decides`
        : "";
      throw new SignInFailed(
        isSilent && advice === "" ? "unreachable" : "refused",
        `${who}: ${message}${advice || hangUp}`,
      );
    }
  }
}

/** Signs in at every address that the definition names. The user is defined in the database, or else in `admin`. */
export function signIn(step: MongoStep, login: Login): Promise<void> {
  return Connections.during(step, async (connections) => {
    for (const endpoint of endpointsOf(step.inputs.database)) {
      await connections.open(endpoint, login, endpoint.database).catch((error: unknown): Promise<Server> => {
        if (signInFailureOf(error) !== "wrong-credential" || endpoint.database === "admin") throw error;
        return connections.open(endpoint, login);
      });
    }
  });
}

/** How long one wait may take. A step has room for two, and for saying what it waited for. */
export function waitLimit(step: MongoStep): number {
  return Math.ceil(0.8 * longestWait(step));
}

function serverOf(step: MongoStep, client: MongoClient, address: string, hello: Hello): Server {
  const failure = (name: string, error: unknown): Error => {
    const { name: kind } = error as Error;
    const code = Number((error as { code?: unknown }).code);
    // The server quotes the whole of a command that it forbids.
    const message = `${name} failed at ${address}: ${messageOf(error).replace(/ to execute command .*/s, "")}`;
    if (code === WRITE_CONCERN_TIMEOUT) {
      return new LockkeeperError(
        "target-failed",
        `${name} at ${address} has not reached a majority of the replica set`,
      );
    }
    if (kind !== "MongoServerError" || STATE_CHANGES.includes(code)) return new Interrupted(message);
    return new TargetRefused(message, { cause: { code } });
  };
  return {
    address,
    hello,
    async run<Reply>(database: string, command: Document, options?: CommandOperationOptions): Promise<Reply> {
      try {
        return (await answerFrom(step, address, client.db(database).command(command, options))) as Reply;
      } catch (error) {
        throw failure(Object.keys(command)[0] as string, error);
      }
    },
    async aggregate<Row extends Document>(pipeline: Document[]): Promise<Row[]> {
      try {
        return await answerFrom(step, address, client.db("admin").aggregate<Row>(pipeline).toArray());
      } catch (error) {
        throw failure(Object.keys(pipeline[0] ?? {})[0] as string, error);
      }
    },
  };
}
