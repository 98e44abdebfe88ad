// The addresses in `database.verifyAt`. An address that the primary reports is never called: nobody has approved it
// for the manager's password.
import { LockkeeperError, messageOf } from "../../common/errors.js";
import { plural } from "../../common/text.js";
import { blocker, type Finding, isBlocker, warning } from "../../contract/finding.js";
import { signInFailureOf } from "../../contract/steps.js";
import { type Endpoint, endpointsOf } from "../database.js";
import { warningsIf } from "../findings.js";
import type { Login } from "../login.js";
import { addressText, hostOf } from "../server.js";
import { keepTrying, longestWait } from "../waiting.js";
import { type AccountRow, accountsNamed } from "./account.js";
import { asManager, isMysqlError, isPasswordRight, type Manager, type MysqlStep, signInAt } from "./connection.js";
import { managerRights, type Rights } from "./rights.js";

/** What the primary says, read before any other connection is opened, since the manager may be allowed only one. */
export interface Primary {
  id: string;
  accounts: AccountRow[];
  followers: Followers;
}

/** Where each of a server's replicas connects from, or the SQL that would let the manager see that. */
type Followers = { hosts: string[] } | { fix: string };

interface Further {
  found: Finding[];
  /** Where an ended password may live on unseen. That fails a revocation, once it has done all that it can. */
  unseen: Finding[];
}

interface ReplicaStatus {
  Replica_IO_Running: string;
  Replica_SQL_Running: string;
  Seconds_Behind_Source: number | null;
  SQL_Delay: number;
}

const SYNTAX_ERROR = 1064;
const NEEDS_PRIVILEGE = 1227;

export async function readPrimary(manager: Manager, rights: Rights, accounts: AccountRow[]): Promise<Primary> {
  const followers = await followersOf(manager, rights);
  if (manager.mariadb && "hosts" in followers) {
    const [size = 0] = await manager.column(
      "SELECT VARIABLE_VALUE FROM information_schema.GLOBAL_STATUS WHERE VARIABLE_NAME = 'WSREP_CLUSTER_SIZE'",
    );
    for (let node = 1; node < Number(size); node++) followers.hosts.push("a Galera node");
  }
  return { id: await manager.serverId(), accounts, followers };
}

/** Whether a change on the primary will reach each further address in time, and what cannot be seen. */
export async function furtherFindings(step: MysqlStep, primary: Primary): Promise<Further> {
  const found: Finding[] = [];
  const unseen: Finding[] = [];
  const servers = new Map([[primary.id, primary.followers]]);
  for (const endpoint of furtherEndpoints(step)) {
    const look = async (manager: Manager): Promise<Finding[]> => {
      const id = await manager.serverId();
      const proxy = (await manager.isProxied()) ? [ownCopies(endpoint)] : [];
      if (id === primary.id) return proxy;
      const rights = await managerRights(manager);
      servers.set(id, await followersOf(manager, rights));
      // A replica that is behind must not keep a leaked password alive at the primary.
      const behind = await replicaFindings(step, manager, rights, primary, endpoint);
      (step.revoke ? unseen : found).push(...behind);
      return proxy;
    };
    try {
      found.push(...(await asManager(step, look, endpoint)));
    } catch (error) {
      const fix = `check ${endpoint.input}, and that database.managingUser may sign in there`;
      const refusal = isTurnedAway(error) ? await refusalOfCurrent(step, endpoint) : messageOf(error);
      const message = `it is not known which passwords ${addressText(endpoint)} accepts: ${messageOf(error)}`;
      if (refusal === undefined || (step.revoke && signInFailureOf(error) === "unreachable"))
        unseen.push(blocker(message, fix));
      else found.push(blocker(refusal, fix));
    }
  }
  return { found, unseen: warningsIf(!step.revoke, [...unseen, ...unlisted([...servers.values()])]) };
}

/** A revocation that the primary has is not proved while a replica or a proxy cannot be asked. */
export async function unseenCopies(step: MysqlStep, accounts: AccountRow[]): Promise<Finding[]> {
  const primary = await asManager(step, async (manager) =>
    readPrimary(manager, await managerRights(manager), accounts),
  );
  const { found, unseen } = await furtherFindings(step, primary);
  return [...found.filter(isBlocker), ...unseen];
}

/**
 * Whether a revocation may serve a password that `endpoint` has just refused with `error`: it is down, or is a replica
 * that has had its time and still lacks the write. `unseenCopies` then fails the revocation for it.
 */
export async function mayPassBy(step: MysqlStep, endpoint: Endpoint, login: Login, error: unknown): Promise<boolean> {
  if (signInFailureOf(error) !== "wrong-credential") return signInFailureOf(error) === "unreachable";
  const accounts = await asManager(step, (manager) => accountsNamed(manager, login.username));
  // They are waited for in turn, within one step.
  const wait = longestWait(step) / furtherEndpoints(step).length;
  const lacksIt = (manager: Manager): Promise<boolean> =>
    keepTrying(step, () => assertCaughtUp(manager, accounts), undefined, wait).then(
      () => false,
      () => true,
    );
  return asManager(step, lacksIt, endpoint).catch(() => false);
}

/** Returns once every further address has the writes to `accounts`, which have ended `login` if one is given. */
export async function awaitReplicas(step: MysqlStep, accounts: AccountRow[], login?: Login): Promise<void> {
  for (const endpoint of furtherEndpoints(step)) {
    let isShown = false;
    try {
      const look = async (manager: Manager): Promise<boolean> => {
        await keepTrying(step, () => assertCaughtUp(manager, accounts));
        // Its hashes are proof, and a failed sign-in would count towards max_password_errors.
        return manager.mariadb !== undefined && !(await manager.isProxied());
      };
      isShown = await asManager(step, look, endpoint);
    } catch (error) {
      if (!isTurnedAway(error)) throw error;
      // A revocation fails for it, by `unseenCopies`.
      if (!step.revoke)
        step.warn(`the end of an old password cannot be confirmed at ${addressText(endpoint)}: ${messageOf(error)}`);
    }
    // A proxy may have a copy of its own, whatever the server behind it says.
    if (login && !isShown) await keepTrying(step, () => assertRefused(step, login, endpoint));
  }
}

/** Before a new password is tried, where trying it too early could block the account. */
export async function awaitNewPassword(step: MysqlStep, accounts: AccountRow[]): Promise<void> {
  const wait = longestWait(step) / furtherEndpoints(step).length;
  const look = (manager: Manager): Promise<void> =>
    keepTrying(step, () => assertCaughtUp(manager, accounts), undefined, wait);
  for (const endpoint of furtherEndpoints(step)) {
    await asManager(step, look, endpoint).catch((error: unknown): void => {
      if (!isTurnedAway(error)) throw error;
    });
  }
}

async function followersOf(manager: Manager, rights: Rights): Promise<Followers> {
  // Without the right, the list has only the manager's own sessions.
  if (!rights.has("PROCESS")) {
    const [logs] = await manager.column("SELECT @@log_bin");
    return logs === "0" ? { hosts: [] } : { fix: rights.grant("PROCESS") };
  }
  const hosts = await manager.column(
    "SELECT HOST FROM information_schema.PROCESSLIST WHERE COMMAND LIKE 'Binlog Dump%'",
  );
  return { hosts: hosts.map(hostOf) };
}

/** Replicas are counted and not matched by address, since a server knows them by other names than we do. */
function unlisted(servers: Followers[]): Finding[] {
  const risk = "one that lags may refuse the new password and accept an ended one";
  const hosts: string[] = [];
  for (const followers of servers) {
    if ("fix" in followers)
      return [blocker(`the manager cannot see whether there are replicas to wait for; ${risk}`, followers.fix)];
    hosts.push(...followers.hosts);
  }
  const listed = servers.length - 1;
  if (hosts.length <= listed) return [];
  const message =
    `the server reports ${plural(hosts.length, "replica")}, connecting from ${hosts.join(", ")}, and ${listed} can be seen ` +
    `at database.verifyAt. Only a replica knows what it has applied, so no other can be waited for, and ${risk}`;
  return [blocker(message, "list each replica in database.verifyAt")];
}

function ownCopies(endpoint: Endpoint): Finding {
  return warning(
    `the proxy at ${addressText(endpoint)} checks passwords itself, and only a run shows whether it follows the server`,
    "have each change copied to it within the timeout",
  );
}

function furtherEndpoints({ inputs }: MysqlStep): Endpoint[] {
  return endpointsOf(inputs.database).slice(1);
}

/** As a proxy does that knows only the application's users. */
function isTurnedAway(error: unknown): boolean {
  const reason = signInFailureOf(error);
  return isMysqlError(error) && (reason === "wrong-credential" || reason === "refused");
}

async function assertCaughtUp(manager: Manager, accounts: AccountRow[]): Promise<void> {
  for (const { username, host, name, marker, methods } of accounts) {
    const there = (await accountsNamed(manager, username)).find((account) => account.host === host);
    const ahead = (there?.marker.writes ?? 0) - (marker.writes ?? 0);
    // MariaDB's marker comes before the change that it counts.
    if (!there || ahead < 0 || (ahead === 0 && JSON.stringify(there.methods) !== JSON.stringify(methods))) {
      throw new LockkeeperError("target-failed", `${manager.where} does not have the last change to ${name}`);
    }
  }
}

async function assertRefused(step: MysqlStep, login: Login, endpoint: Endpoint): Promise<void> {
  try {
    await signInAt(step, login, endpoint);
  } catch (error) {
    if (!isPasswordRight(error)) {
      if (isTurnedAway(error)) return;
      throw error;
    }
  }
  const message = `the old password of "${login.username}" still signs in at ${addressText(endpoint)}`;
  throw new LockkeeperError("target-failed", message);
}

async function replicaFindings(
  step: MysqlStep,
  manager: Manager,
  rights: Rights,
  primary: Primary,
  { input }: Endpoint,
): Promise<Finding[]> {
  const fix = `mend replication there, or remove ${input}`;
  const found: Finding[] = [];
  const channels = await channelsOf(manager).catch((error: unknown): [] => {
    if (!isMysqlError(error, NEEDS_PRIVILEGE, SYNTAX_ERROR)) throw error;
    found.push(
      warning(`the manager cannot see whether ${manager.where} is replicating`, rights.grant("REPLICATION CLIENT")),
    );
    return [];
  });
  for (const channel of channels) {
    if (channel.Replica_IO_Running !== "Yes" || channel.Replica_SQL_Running !== "Yes") {
      return [...found, blocker(`${manager.where} is not replicating`, `START REPLICA; -- there, or remove ${input}`)];
    }
    const behind = Math.max(channel.SQL_Delay, channel.Seconds_Behind_Source ?? 0);
    if (behind * 1000 > longestWait(step)) {
      const message = `${manager.where} is ${behind}s behind, which is more than half of timeout`;
      return [...found, blocker(message, `raise timeout, ${fix}`)];
    }
  }
  return keepTrying(step, () => assertCaughtUp(manager, primary.accounts)).then(
    () => found,
    (error: unknown) => [...found, blocker(messageOf(error), fix)],
  );
}

async function channelsOf(manager: Manager): Promise<ReplicaStatus[]> {
  if (!manager.mariadb) return manager.query<ReplicaStatus>("SHOW REPLICA STATUS");
  const renamed = ([column, value]: [string, unknown]): [string, unknown] => [
    column.replace("Slave", "Replica").replace("Master", "Source"),
    value,
  ];
  const rows = await manager.query<object>("SHOW ALL SLAVES STATUS");
  return rows.map((row) => Object.fromEntries(Object.entries(row).map(renamed)) as unknown as ReplicaStatus);
}

async function refusalOfCurrent(step: MysqlStep, endpoint: Endpoint): Promise<string | undefined> {
  try {
    if (step.current) await signInAt(step, step.current, endpoint);
  } catch (error) {
    if (signInFailureOf(error) !== "busy") return messageOf(error);
  }
  return undefined;
}
