// The manager's connections, which are kept between steps.

import type { Socket } from "node:net";
import type { Pool, PoolClient, QueryResult } from "pg";
import { withDeadline } from "../../common/deadline.js";
import { SECOND } from "../../common/duration.js";
import { isLockkeeperError, LockkeeperError, messageOf } from "../../common/errors.js";
import { TargetRefused } from "../../contract/steps.js";
import { addressText } from "../server.js";
import { answerFrom, whenNotBusy } from "../waiting.js";
import {
  clientClass,
  clientConfig,
  driverFor,
  ignore,
  maySendCleartext,
  processIdOf,
  signInFailed,
  sqlState,
  untilAborted,
} from "./client.js";
import { addressesOf, type PostgresEndpoint, type PostgresStep } from "./inputs.js";
import { newSocket } from "./sockets.js";

const POOL_SIZE = 16;
// The search path keeps a function that an application's user has defined from running as the manager.
const PREAMBLE = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL search_path = pg_catalog, pg_temp;";

/** The pools of one server, by database and login. They share its limits. */
interface Server {
  pools: Map<string, Pool>;
  sockets: Set<Socket>;
}

/** Pooled connections that have worked before, and so may have died while idle. */
const proven = new WeakSet<PoolClient>();

/**
 * Runs `sql` as the manager, in one transaction and one round trip, and returns the last statement's rows. It must be
 * safe to repeat. Throws `TargetRefused` only when it is certain that nothing was committed.
 */
export async function asManager<Row>(step: PostgresStep, sql: string, endpoint?: PostgresEndpoint): Promise<Row[]> {
  return (await managerQuery<Row>(step, sql, endpoint)).rows;
}

/** As `asManager`, with the process id that the connection was told. */
export function managerQuery<Row>(
  step: PostgresStep,
  sql: string,
  endpoint: PostgresEndpoint = addressesOf(step)[0],
): Promise<{ rows: Row[]; processId: number }> {
  return withManager(step, endpoint, async (client) => ({
    rows: lastRows<Row>(await client.query(PREAMBLE + sql)),
    processId: processIdOf(client),
  }));
}

/** As `asManager`, in two round trips: `rest` is given the rows of `first`, and gives the SQL that ends the transaction. */
export async function managerTransaction<Row>(
  step: PostgresStep,
  first: string,
  rest: (rows: Row[]) => Promise<string>,
): Promise<void> {
  let refusal: { error: unknown } | undefined;
  let wasSent = false;
  try {
    await withManager(step, addressesOf(step)[0], async (client) => {
      const sql = await rest(lastRows<Row>(await client.query(`BEGIN; ${PREAMBLE}${first}`))).catch(
        (error: unknown) => {
          refusal = { error };
        },
      );
      wasSent ||= sql !== undefined;
      await client.query(sql === undefined ? "ROLLBACK" : `${sql}; COMMIT`);
    });
  } catch (error) {
    if (wasSent || !isLockkeeperError(error, "target-failed")) throw error;
    refusal ??= { error: new TargetRefused(error.message) };
  }
  // After an attempt whose answer was lost, a refusal no longer says that nothing was committed.
  if (refusal) throw wasSent ? new LockkeeperError("target-failed", messageOf(refusal.error)) : refusal.error;
}

function lastRows<Row>(results: QueryResult): Row[] {
  return (results as unknown as QueryResult[]).at(-1)?.rows ?? [];
}

/** `work` runs again on another connection if its own had died while idle. */
async function withManager<T>(
  step: PostgresStep,
  endpoint: PostgresEndpoint,
  work: (client: PoolClient) => Promise<T>,
): Promise<T> {
  const pool = await managerPool(step, endpoint);
  const where = `PostgreSQL at ${addressText(endpoint)}`;
  const connect = (): Promise<PoolClient> =>
    answerFrom(step, addressText(endpoint), pool.connect()).catch(async (cause: unknown): Promise<never> => {
      const failure = signInFailed(endpoint, step.inputs.database.managingUser, cause);
      if (failure.reason === "busy") await closeIdle(step, endpoint, pool);
      throw failure;
    });
  let unanswered: LockkeeperError | undefined;
  for (;;) {
    const client = await whenNotBusy(step, connect).catch((failure: unknown): never => {
      throw unanswered ?? failure;
    });
    try {
      const result = await untilAborted(client, step.signal, () => work(client));
      proven.add(client);
      client.release();
      return result;
    } catch (cause) {
      client.release(true);
      step.signal.throwIfAborted();
      if (rolledBack(cause)) {
        const message = `${where} refused: ${messageOf(cause)}`;
        throw unanswered
          ? new LockkeeperError("target-failed", message, { cause })
          : new TargetRefused(message, { cause });
      }
      unanswered = new LockkeeperError("target-failed", `${where} did not answer: ${messageOf(cause)}`);
      if (!proven.has(client)) throw unanswered;
    }
  }
}

/** Gives up the manager's idle connections to a server that is full, since they may be what fills it. */
export async function closeIdle(step: PostgresStep, endpoint: PostgresEndpoint, except?: Pool): Promise<void> {
  for (const pool of serverAt(step, endpoint).pools.values()) {
    while (pool !== except && !pool.ending && pool.idleCount > pool.waitingCount) {
      await pool.connect().then((client) => client.release(true), ignore);
    }
  }
}

function serverAt({ keep }: PostgresStep, endpoint: PostgresEndpoint): Server {
  return keep(`postgres ${addressText(endpoint)}`, (): Server => ({ pools: new Map(), sockets: new Set() }), close);
}

async function managerPool(step: PostgresStep, endpoint: PostgresEndpoint): Promise<Pool> {
  const driver = await driverFor(step, endpoint);
  const { managingUser } = step.inputs.database;
  const { pools, sockets } = serverAt(step, endpoint);
  const key = JSON.stringify([endpoint, managingUser, maySendCleartext(step, endpoint)]);
  const config = pools.has(key) ? undefined : await clientConfig(endpoint, managingUser);
  if (!pools.has(key)) {
    const { host } = step;
    const stream = (): Socket => {
      const socket: Socket = newSocket(host).once("close", () => sockets.delete(socket));
      sockets.add(socket);
      return socket;
    };
    const Client = clientClass(driver, step, endpoint);
    const pool = new driver.Pool({ ...config, Client, stream, max: POOL_SIZE, allowExitOnIdle: true });
    pools.set(
      key,
      pool.on("error", ignore).on("connect", (client) => client.on("error", ignore)),
    );
  }
  return pools.get(key) as Pool;
}

/** A pool alone would wait for a connection to a server that does not answer. */
async function close({ pools, sockets }: Server): Promise<void> {
  try {
    await withDeadline("closing", SECOND, () => Promise.all([...pools.values()].map((pool) => pool.end())));
  } catch {
    for (const socket of sockets) socket.destroy();
  }
}

/** A lost connection (08), a shutdown (57P) or an idle timeout (25P) may come after the commit, or before the query. */
function rolledBack(error: unknown): boolean {
  const state = sqlState(error);
  return state !== undefined && !/^(08|57P|25P0[34])/.test(state);
}
