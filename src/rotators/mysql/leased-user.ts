// The provider `mysql-user`. MySQL cannot expire an account at a time, so that rests on a worker.

import { DAY } from "../../common/duration.js";
import { LockkeeperError, messageOf } from "../../common/errors.js";
import type { JsonObject } from "../../common/json.js";
import {
  type LeasedUser,
  type LeaseStep,
  type Leases,
  type LeaseTerms,
  leaseFaults,
  leaseTerms,
  needsStore,
} from "../../contract/leases.js";
import { type Marked, reveal } from "../../contract/marked.js";
import type { Provider } from "../../contract/plugin.js";
import { TargetRefused } from "../../contract/steps.js";
import { databaseFaults, databaseInputs, endpointsOf } from "../database.js";
import { enforceFindings } from "../findings.js";
import {
  asRotatorStep,
  leasedName,
  loginsNamed,
  managerAsRole,
  USER_OUTPUTS,
  USERNAME_PREFIX,
  type UserInputs,
  userInputs,
  userIsGone,
} from "../leased-users.js";
import { addressText, userClaim } from "../server.js";
import { keepTrying, whenNotBusy } from "../waiting.js";
import { asManager, type Manager, type MysqlStep, runAs, signInAt } from "./connection.js";
import { accountOf, handOverDefinitions } from "./definers.js";
import { notedAccounts, writeNote } from "./mariadb/accounts.js";
import { createUser, dropUsers } from "./mariadb/leased-user.js";
import { passwordFor, readPolicy } from "./policy.js";
import { lacksCreateUser, managerRights } from "./rights.js";
import { endOnServer, endSessions, wayToEndSessions } from "./sessions.js";

type Step = LeaseStep<UserInputs>;
type Kept = Pick<LeasedUser, "username" | "expiresAt" | "note">;

const MAX_NAME_LENGTH = 32;
/** Longer than the `wait_timeout` after which the server frees the lock of a maker that has stalled. */
const LOCK_SECONDS = 20;

const leases: Leases<UserInputs> = {
  // Accounts belong to the server, and not to one of its databases.
  terms: (inputs: UserInputs): LeaseTerms => leaseTerms(userClaim("mysql", inputs.database, ""), inputs),
  username: (holder: string, id: string): string => leasedName(holder, id, MAX_NAME_LENGTH),
  create,
  end,
  list: (step: Step): Promise<Kept[]> => asManager(stepOf(step), (manager) => leasedAccounts(manager)),

  checkAccess: (step: Step): Promise<void> =>
    asManager(stepOf(step), async (manager) => {
      enforceFindings(step, lacksCreateUser(await managerRights(manager)));
      await killerOf(manager);
    }),

  async extend(step: Step, user: LeasedUser): Promise<void> {
    const isThere = await asManager(stepOf(step), async (manager) => {
      await lock(manager, user);
      const [kept] = await leasedAccounts(manager, [user]);
      if (kept && kept.expiresAt >= user.expiresAt) return true;
      if (manager.mariadb) {
        if (kept) await writeNote(manager, user.username, "%", { note: user.note, expiresAt: user.expiresAt });
        return kept !== undefined;
      }
      // Sent even if none is shown, since it fails for a manager that may not see accounts.
      const account = accountOf(manager, user.username);
      await manager.query(`ALTER USER IF EXISTS ${account} ATTRIBUTE ${attributeOf(manager, user)}`);
      return kept !== undefined;
    });
    if (!isThere) throw userIsGone(user.username);
  },
};

export const mysqlUser: Provider = {
  description: "A MySQL or MariaDB user of its own for each open, which expires.",
  example: `values:
  db:
    fn::open::mysql-user:
      database:
        host: db.example.com
        port: 3306
        database: app
        managingUser:
          username: lockkeeper
          password:
            fn::secret: change-me
      roles: [app_read]
      ttl: 1h
  environmentVariables:
    MYSQL_USER: \${db.username}
    MYSQL_PASSWORD: \${db.password}
`,
  schemas: { inputs: userInputs(databaseInputs([])), outputs: USER_OUTPUTS },
  check(marked: Marked): string[] {
    const inputs = reveal<Partial<UserInputs>>(marked);
    return [...databaseFaults({ database: inputs.database }), ...leaseFaults(inputs), ...managerAsRole(inputs)];
  },
  leases: leases as unknown as Leases,
  open: needsStore,
};

/** The manager is never among the users whose sessions end. */
function stepOf(step: Step): MysqlStep {
  return asRotatorStep(step, step.inputs.database.managingUser.username);
}

async function create(given: Step, user: LeasedUser, assertPlanned: () => Promise<void>): Promise<JsonObject> {
  const step = stepOf(given);
  const { username, roles, maxExpiresAt } = user;
  const password = await asManager(step, async (manager) => {
    if (await manager.isProxied())
      throw new TargetRefused(`${manager.where} is a proxy, which keeps its own users; name the server in database`);
    // No user is made that could not be ended.
    await killerOf(manager);
    const secret = passwordFor(await readPolicy(manager));
    await lock(manager, user);
    await assertPlanned();
    const days = Math.max(1, Math.ceil((maxExpiresAt - Date.now()) / DAY));
    if (manager.mariadb) {
      await createUser(manager, user, secret, days, (password, statements) =>
        runAs(step, { username, password }, statements, [secret]),
      );
      return secret;
    }
    // One statement, which also grants the roles, so that the user is whole or absent.
    const granted = roles.length > 0 ? `DEFAULT ROLE ${roles.map((role) => accountOf(manager, role)).join(", ")}` : "";
    await manager.query(
      `CREATE USER ${accountOf(manager, username)} IDENTIFIED BY ${manager.quote(secret)} ${granted}
       PASSWORD EXPIRE INTERVAL ${days} DAY ATTRIBUTE ${attributeOf(manager, user)}`,
      [secret],
    );
    return secret;
  });
  const login = { username, password };
  const [main, ...further] = endpointsOf(step.inputs.database);
  try {
    // A user with no role may use no database.
    await whenNotBusy(step, () => signInAt(step, login, roles.length > 0 ? main : { ...main, database: "" }));
    await Promise.all(further.map((endpoint) => keepTrying(step, () => signInAt(step, login, endpoint))));
  } catch (error) {
    throw new LockkeeperError("unverified", messageOf(error));
  }
  return login;
}

async function end(given: Step, users: readonly LeasedUser[]): Promise<void> {
  const step = stepOf(given);
  const names = users.map(({ username }) => username);
  await asManager(step, async (manager) => {
    // Not for a user that is there, which could take that lock itself.
    for (const user of users)
      if (user.unconfirmed && (await leasedAccounts(manager, [user])).length === 0) await lock(manager, user);
    const accounts = names.map((name) => accountOf(manager, name)).join(", ");
    await manager.query("SET SESSION lock_wait_timeout = 5");
    await manager.query(`ALTER USER IF EXISTS ${accounts} ACCOUNT LOCK`);
    await endOnServer(step, manager, await killerOf(manager), names);
    await handOverDefinitions(manager, users, given.warn);
    await (manager.mariadb ? dropUsers(manager, names) : manager.query(`DROP USER IF EXISTS ${accounts}`));
    const [left] = await leasedAccounts(manager, users);
    if (left) throw new TargetRefused(`${addressText(step.inputs.database)} still has the user ${left.username}`);
  }).catch(async (error: unknown): Promise<never> => {
    // A user that cannot be dropped must still lose its sessions on the replicas.
    if (step.inputs.database.verifyAt?.length) await endSessions(step, loginsNamed(names)).catch(() => {});
    throw error;
  });
  // A session keeps its rights when its account is dropped, so none may be left at any address.
  await endSessions(step, loginsNamed(names));
}

/** It lasts as long as the session, and so as long as a statement that is delayed on its way there. */
async function lock(manager: Manager, { username }: LeasedUser): Promise<void> {
  const [taken] = await manager.column(`SELECT GET_LOCK(${manager.quote(`lockkeeper ${username}`)}, ${LOCK_SECONDS})`);
  if (taken !== "1") throw new TargetRefused(`${manager.where} has another session at work on ${username}`);
}

async function killerOf(manager: Manager): Promise<(id: string) => string> {
  const way = await wayToEndSessions(manager, await managerRights(manager));
  if ("kill" in way) return way.kill;
  throw new TargetRefused(`the manager may not end sessions in ${manager.where}; run ${way.fix}`);
}

function attributeOf(manager: Manager, { note, expiresAt }: LeasedUser): string {
  return manager.quote(JSON.stringify({ lockkeeperLease: { note, expiresAt } }));
}

async function leasedAccounts(manager: Manager, users?: readonly LeasedUser[]): Promise<Kept[]> {
  if (manager.mariadb) {
    const names = users?.map(({ username }) => username) ?? { prefix: USERNAME_PREFIX };
    return (await notedAccounts<Omit<Kept, "username">>(manager, names))
      .filter(({ host }) => host === "%")
      .map(({ username, note }) => ({ username, note: {}, expiresAt: 0, ...note }));
  }
  const which = users
    ? `USER IN (${users.map(({ username }) => manager.quote(username)).join(", ")})`
    : `LEFT(USER, ${USERNAME_PREFIX.length}) = ${manager.quote(USERNAME_PREFIX)}`;
  const rows = await manager.query<{ username: string; attribute: string | null }>(
    `SELECT USER AS username, ATTRIBUTE AS attribute FROM information_schema.USER_ATTRIBUTES WHERE HOST = '%' AND ${which}`,
  );
  return rows.map(({ username, attribute }) => {
    const { note = {}, expiresAt = 0 } = JSON.parse(attribute ?? "{}").lockkeeperLease ?? {};
    return { username, note, expiresAt };
  });
}
