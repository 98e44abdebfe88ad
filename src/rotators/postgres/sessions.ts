// Ending sessions: at each pooler first, then at the primary and at each standby.

import { messageOf } from "../../common/errors.js";
import { plural } from "../../common/text.js";
import { blocker, type Finding, isBlocker, warning } from "../../contract/finding.js";
import { TargetRefused } from "../../contract/steps.js";
import { rotatedUsers } from "../database.js";
import { type Login, sessionUsers } from "../login.js";
import { addressText } from "../server.js";
import { closeEverywhere } from "../sessions.js";
import { waitUntil, whenNotBusy } from "../waiting.js";
import { asManager } from "./connection.js";
import { addressesOf, type PostgresEndpoint, type PostgresStep } from "./inputs.js";
import { consoleObstacles, dropClients, examine } from "./pooler.js";
import { replicasOf } from "./replicas.js";
import { readRoles } from "./roles.js";
import { identifier, literal } from "./sql.js";

/** Where the sessions can be ended, and what would be left. */
interface Reach {
  poolers: PostgresEndpoint[];
  servers: PostgresEndpoint[];
  findings: Finding[];
}

/** The dry run of `endSessions`. */
export async function sessionObstacles(step: PostgresStep): Promise<Finding[]> {
  return (await reachOf(step, rotatedUsers(step.inputs))).findings;
}

/**
 * Ends every session of these users, since the server does not record which password opened one. It ends all that it
 * can before it fails for the rest.
 */
export async function endSessions(step: PostgresStep, ended: readonly Login[]): Promise<number> {
  const roles = sessionUsers(rotatedUsers(step.inputs), ended, step.inputs.database.managingUser);
  const { poolers, servers, findings } = await reachOf(step, roles);
  const closers = [
    ...poolers.map((pooler) => () => dropClients(step, pooler, roles)),
    ...servers.map((server) => () => terminate(step, server, roles)),
  ];
  return closeEverywhere(step, closers, findings);
}

/** At the main address. With none there, it does not vouch for a pooler or a standby. */
export async function openSessions(step: PostgresStep, ended: readonly Login[]): Promise<number | undefined> {
  const roles = sessionUsers(rotatedUsers(step.inputs), ended, step.inputs.database.managingUser);
  const { length } = await asManager(
    step,
    `SELECT FROM pg_stat_activity WHERE usename IN (${roles.map(literal).join(", ")}) AND application_name <> 'lockkeeper'`,
  );
  if (length > 0) return length;
  const { pooled, hasSenders } = (await readRoles(step, [])).server;
  return pooled || hasSenders || addressesOf(step).length > 1 ? undefined : 0;
}

/** Warns ahead of the day when the right is needed. */
export async function signalling(step: PostgresStep): Promise<Finding[]> {
  const lacking = await asManager(
    step,
    `SELECT FROM pg_roles WHERE ${beyondReach("rolname", rotatedUsers(step.inputs))}`,
  );
  return lacking.length > 0 ? [warning("the manager could not end sessions after a leak", grantSignalling(step))] : [];
}

async function reachOf(step: PostgresStep, roles: string[]): Promise<Reach> {
  const [main, ...further] = addressesOf(step);
  const reach: Reach = { poolers: [], servers: [], findings: [] };
  const add = (list: PostgresEndpoint[], endpoint: PostgresEndpoint, findings: Finding[]): void => {
    if (!findings.some(isBlocker)) list.push(endpoint);
    reach.findings.push(...findings);
  };
  if ((await readRoles(step, [])).server.pooled) add(reach.poolers, main, await consoleObstacles(step, main, roles));
  add(reach.servers, main, await missingRight(step, main, roles));

  const standbys = new Set<string>();
  for (const endpoint of further) {
    try {
      const login = step.current ?? step.inputs.database.managingUser;
      const { pooled, isStandby } = await whenNotBusy(step, () => examine(step, endpoint, login));
      if (pooled) add(reach.poolers, endpoint, await consoleObstacles(step, endpoint, roles));
      if (!isStandby) continue;
      // Two addresses may lead to one standby.
      const [row] = await asManager<{ at: string }>(step, "SELECT pg_postmaster_start_time()::text AS at", endpoint);
      standbys.add(String(row?.at));
      add(reach.servers, endpoint, await missingRight(step, endpoint, roles));
    } catch (error) {
      const message = `sessions may be left at ${addressText(endpoint)}: ${messageOf(error)}`;
      reach.findings.push(blocker(message, `let the manager sign in at ${endpoint.input}`));
    }
  }
  const unlisted = (await replicasOf(step)).length - standbys.size;
  if (unlisted > 0) {
    const message = `sessions may be left on ${plural(unlisted, "replica")} whose address lockkeeper does not have`;
    reach.findings.push(blocker(message, "list each replica in database.verifyAt"));
  }
  return reach;
}

async function missingRight(step: PostgresStep, server: PostgresEndpoint, roles: string[]): Promise<Finding[]> {
  const { length } = await asManager(
    step,
    `SELECT FROM pg_stat_activity WHERE ${beyondReach("usename", roles)} AND application_name <> 'lockkeeper'`,
    server,
  );
  if (length === 0) return [];
  return [
    blocker(`the manager may not end ${plural(length, "session")} at ${addressText(server)}`, grantSignalling(step)),
  ];
}

/** SQL that holds where `column` is one of `roles`, and the manager may not end its sessions. */
function beyondReach(column: string, roles: string[]): string {
  return `${column} IN (${roles.map(literal).join(", ")}) AND NOT ${mayEnd(column)}`;
}

function mayEnd(column: string): string {
  return `(pg_has_role('pg_signal_backend', 'USAGE') OR pg_has_role(${column}, 'USAGE'))`;
}

async function terminate(step: PostgresStep, server: PostgresEndpoint, roles: string[]): Promise<number> {
  const theirs = `FROM pg_stat_activity WHERE usename IN (${roles.map(literal).join(", ")})`;
  const sessions = await asManager<{ pid: number; closed: boolean | null }>(
    step,
    `SELECT pid, CASE WHEN ${mayEnd("usename")} THEN pg_terminate_backend(pid) END AS closed ${theirs}`,
    server,
  );
  if (sessions.length === 0) return 0;
  // A signal is only a request.
  const stillThere = `SELECT ${theirs} AND pid IN (${sessions.map(({ pid }) => pid).join(", ")})`;
  if (await waitUntil(step, async () => (await asManager(step, stillThere, server)).length === 0)) {
    return sessions.filter(({ closed }) => closed).length;
  }
  throw new TargetRefused(`a session at ${addressText(server)} has not ended; see pg_stat_activity there`);
}

function grantSignalling({ inputs }: PostgresStep): string {
  return `GRANT pg_signal_backend TO ${identifier(inputs.database.managingUser.username)};`;
}
