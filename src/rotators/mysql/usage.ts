// Who signs in as a former user. MySQL does not say when a session began, but its ids only grow, so a session is new if
// its id is above that of the manager's at the first look. The Performance Schema also counts each account's
// connections, which shows those that came and went between two looks. Where the first look is overdue, the id of the
// session that wrote `current` shows which sessions have begun since the switch.
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../common/errors.js";
import type { Usage, UsageQuery, Use } from "../../contract/steps.js";
import { endpointsOf } from "../database.js";
import type { Login } from "../login.js";
import { addressText, hostOf } from "../server.js";
import { combined, keepLooking, sameUser } from "../usage.js";
import { type AccountRow, accountsNamed, sessionId } from "./account.js";
import { asManager, isMysqlError, type Manager, type MysqlStep, OWN_SIGN_IN } from "./connection.js";
import { managerRights, type Rights } from "./rights.js";

/** By the client's host, the connections that were not lockkeeper's. */
type Counts = Record<string, number>;
type Mark = { server: string; firstId: number; lastId: number; switchId?: number; counts?: Counts };

interface Session {
  id: number;
  host: string;
  isOurs: number;
  /** Milliseconds since its last statement began or ended, rounded up. */
  idle: number | string;
}

const PAUSE = 5;
/** Long enough for a sign-in of ours, in another process, to have shown itself. */
const SETTLE = 100;

export async function usage(step: MysqlStep, { username }: Login, query: UsageQuery): Promise<Usage> {
  const { mark, listen } = query;
  if (username === step.current?.username) return sameUser("the server", "; it can with rotateUsers.username2");
  if (mark === undefined && listen === 0)
    return { uses: [], cannotTell: "the server shows that only between two looks, and it has only just been replaced" };
  const marks = (mark ?? {}) as Record<string, Mark | undefined>;
  const looks = endpointsOf(step.inputs.database).map(async (endpoint, index) => {
    const key = addressText(endpoint);
    const look = (manager: Manager): Promise<Usage> =>
      // Ids are each server's own.
      usageAt(step, manager, username, { listen, isOverdue: index === 0 && query.isOverdue }, marks[key]);
    const found = await asManager(step, look, endpoint).catch((error: unknown): Usage => {
      if (index === 0 || step.signal.aborted) throw error;
      return { uses: [], mark: marks[key], cannotTell: `the sessions at ${key} cannot be read: ${messageOf(error)}` };
    });
    return [key, found] as const;
  });
  return combined(await Promise.all(looks));
}

async function usageAt(
  step: MysqlStep,
  manager: Manager,
  username: string,
  { listen, isOverdue }: UsageQuery,
  stored: Mark | undefined,
): Promise<Usage> {
  if (await manager.isProxied())
    return { uses: [], cannotTell: `a proxy stands before ${manager.where}, and hides its clients' sign-ins` };
  const rights = await managerRights(manager);
  const server = await manager.serverId();
  const lastId = await sessionId(manager);
  const earlier = stored?.server === server ? stored : undefined;
  // After a restart the ids and counts begin again, and every session is new.
  const hasRestarted = earlier !== undefined && lastId < earlier.lastId;
  const firstId = hasRestarted ? 0 : (earlier?.firstId ?? lastId);
  const switchId = earlier ? earlier.switchId : isOverdue ? await idAtSwitch(step, manager, username) : undefined;
  const countedFrom = Math.min(firstId, switchId ?? firstId);
  const before = (hasRestarted ? {} : earlier?.counts) ?? (await countsOf(manager, username));

  const seen = new Map<number, Session>();
  let open: Session[] = [];
  await keepLooking(step, listen, PAUSE, async () => {
    open = await sessionsOf(manager, username);
    for (const each of open) if (!seen.get(each.id)?.isOurs) seen.set(each.id, each);
  });
  let counts = await countsOf(manager, username);
  const risen = (): string[] =>
    Object.keys(counts ?? {}).filter((host) => (counts?.[host] ?? 0) > (before?.[host] ?? 0));
  const fresh = (): Session[] => [...seen.values()].filter(({ id, isOurs }) => id > countedFrom && !isOurs);
  if (risen().length + fresh().length > 0) {
    await sleep(SETTLE, undefined, { signal: step.signal });
    open = await sessionsOf(manager, username);
    for (const each of open) if (each.isOurs) seen.set(each.id, each);
    const again = await countsOf(manager, username);
    for (const host of risen()) counts = { ...counts, [host]: Math.min(counts?.[host] ?? 0, again?.[host] ?? 0) };
  }

  const names = await programsOf(manager, fresh());
  const uses: Use[] = fresh().map(({ id, host, idle }) => ({
    // It may have begun within the grace, so it counts only if it has been active since.
    ...(id <= firstId && { age: Number(idle) }),
    address: hostOf(host),
    application: names.get(id),
    open: open.some((each) => each.id === id),
  }));
  if (uses.every(({ age }) => age !== undefined)) uses.push(...risen().map((address) => ({ address })));
  const gaps = [
    !rights.has("PROCESS") && `the manager may not see other users' sessions; ${rights.grant("PROCESS")}`,
    !counts && `a session that ends between two looks is missed; ${await wayToCount(manager, rights)}`,
  ];
  const cannotTell = gaps.filter(Boolean).join(" ") || undefined;
  return {
    uses,
    cannotTell,
    mark: { server, firstId, lastId, ...(switchId && { switchId }), ...(counts && { counts }) },
  };
}

/** The id of the session that gave `current` its password, unless the former user was written to after that. */
async function idAtSwitch({ current }: MysqlStep, manager: Manager, former: string): Promise<number | undefined> {
  if (!current) return undefined;
  const markersOf = async (name: string): Promise<AccountRow["marker"][]> =>
    (await accountsNamed(manager, name)).map(({ marker }) => marker);
  const older = Math.max(0, ...(await markersOf(former)).map(({ fence = 0 }) => fence));
  return (await markersOf(current.username)).find(({ fence = 0 }) => fence > older)?.session;
}

async function wayToCount(manager: Manager, rights: Rights): Promise<string> {
  const [isOn] = await manager.column("SELECT @@performance_schema");
  const settings = Number(isOn) ? [] : ["start the server with performance_schema = ON"];
  const grants = rights.has("SELECT", "`performance_schema`.*") ? [] : [rights.grant("SELECT", "performance_schema.*")];
  return [...settings, ...grants].join(", and ") || `enable the instrument ${OWN_SIGN_IN.instrument}`;
}

function sessionsOf(manager: Manager, username: string): Promise<Session[]> {
  const idle = manager.mariadb ? "TIME_MS" : "1000 * (TIME + 1)";
  return manager.query<Session>(
    `SELECT ID AS id, HOST AS host, ${idle} AS idle,
       IS_USED_LOCK(CONCAT('${OWN_SIGN_IN.lock}', ID)) IS NOT NULL AS isOurs
     FROM information_schema.PROCESSLIST WHERE CAST(USER AS BINARY) = ${manager.quote(username)} AND COMMAND <> 'Connect'`,
  );
}

/** Its total has our own sign-ins and wrong passwords too, so this gives nothing unless it counts those as well. */
async function countsOf(manager: Manager, username: string): Promise<Counts | undefined> {
  // MariaDB has no table of errors, and counts a connection for an account only once it has signed in.
  const denied = manager.mariadb
    ? "0"
    : `(SELECT COALESCE(SUM(SUM_ERROR_RAISED), 0) FROM performance_schema.events_errors_summary_by_account_by_error e
        WHERE e.USER = a.USER AND e.HOST = a.HOST AND e.ERROR_NAME = 'ER_ACCESS_DENIED_ERROR')`;
  const rows = await unlessRefused(
    manager.query<{ host: string | null; count: string | number | null }>(
      `SELECT a.HOST AS host, a.TOTAL_CONNECTIONS - CAST(s.COUNT_STAR AS SIGNED) - ${denied} AS count
       FROM performance_schema.setup_instruments i
       LEFT JOIN performance_schema.accounts a ON CAST(a.USER AS BINARY) = ${manager.quote(username)}
       LEFT JOIN performance_schema.events_statements_summary_by_account_by_event_name s
         ON s.USER = a.USER AND s.HOST = a.HOST AND s.EVENT_NAME = '${OWN_SIGN_IN.instrument}'
       WHERE i.NAME = '${OWN_SIGN_IN.instrument}' AND i.ENABLED = 'YES'`,
    ),
  );
  if (rows.length === 0) return undefined;
  return Object.fromEntries(rows.flatMap(({ host, count }) => (host === null ? [] : [[host, Number(count)]])));
}

async function programsOf(manager: Manager, sessions: readonly Session[]): Promise<Map<number, string>> {
  if (sessions.length === 0) return new Map();
  const rows = await unlessRefused(
    manager.query<{ id: number; name: string }>(
      `SELECT PROCESSLIST_ID AS id, ATTR_VALUE AS name FROM performance_schema.session_connect_attrs
       WHERE ATTR_NAME = 'program_name' AND PROCESSLIST_ID IN (${sessions.map(({ id }) => Number(id)).join(", ")})`,
    ),
  );
  return new Map(rows.map(({ id, name }) => [id, name]));
}

function unlessRefused<Row>(query: Promise<Row[]>): Promise<Row[]> {
  return query.catch((error: unknown): Row[] => {
    if (isMysqlError(error)) return [];
    throw error;
  });
}
