// The provider `postgres-user`: making a leased role. `drop-roles.ts` ends one.

import { MINUTE } from "../../common/duration.js";
import { LockkeeperError, messageOf } from "../../common/errors.js";
import type { JsonObject } from "../../common/json.js";
import { timestamp } from "../../common/time.js";
import {
  type LeasedUser,
  type LeaseStep,
  type Leases,
  type LeaseTerms,
  leaseFaults,
  leaseTerms,
  needsStore,
} from "../../contract/leases.js";
import { type Marked, reveal, scrub } from "../../contract/marked.js";
import type { Provider } from "../../contract/plugin.js";
import { TargetRefused } from "../../contract/steps.js";
import { enforceFindings } from "../findings.js";
import {
  asRotatorStep,
  leasedName,
  managerAsRole,
  USER_OUTPUTS,
  USERNAME_PREFIX,
  type UserInputs,
  userInputs,
  userIsGone,
} from "../leased-users.js";
import type { Login } from "../login.js";
import { userClaim } from "../server.js";
import { keepTrying, whenNotBusy } from "../waiting.js";
import { signIn } from "./client.js";
import { asManager, managerTransaction } from "./connection.js";
import { creationLock, dropRoles, refusedFor } from "./drop-roles.js";
import { newSecret, type Secret } from "./fenced-write.js";
import {
  addressesOf,
  byRole,
  faults,
  INPUTS_SCHEMA,
  type PostgresDatabase,
  type PostgresStep,
  sendsPlainPassword,
} from "./inputs.js";
import { lacksCreateRole, plainPasswordObstacles } from "./rights.js";
import { readRoles } from "./roles.js";
import { identifier, literal } from "./sql.js";

type Inputs = UserInputs<PostgresDatabase>;

const MAX_NAME_LENGTH = 63;
const NOTE_PREFIX = "lockkeeper lease ";
/** For so long after one new user has signed in, others with its roles are taken to be let in too. */
const SIGN_IN_COUNTS_FOR: number = MINUTE;

const leases: Leases<Inputs> = {
  terms: (inputs: Inputs): LeaseTerms =>
    leaseTerms(userClaim("postgres", inputs.database, inputs.database.database), inputs),
  username: (holder: string, id: string): string => leasedName(holder, id, MAX_NAME_LENGTH),
  create,

  async extend(given: LeaseStep<Inputs>, { username, expiresAt }: LeasedUser): Promise<void> {
    const step = stepOf(given);
    const until = literal(timestamp(expiresAt));
    const role = `SELECT FROM pg_roles WHERE rolname = ${literal(username)}`;
    const isDue = `EXISTS (${role} AND (rolvaliduntil >= ${until}) IS NOT TRUE)`;
    const block = `BEGIN IF ${isDue} THEN ALTER ROLE ${identifier(username)} VALID UNTIL ${until}; END IF; END`;
    const found = await asManager(step, `SET LOCAL lock_timeout = '5s'; DO ${literal(block)}; ${role}`).catch(
      (error: unknown) => refusedFor(step, username, error),
    );
    if (found.length === 0) throw userIsGone(username);
  },

  end: (step: LeaseStep<Inputs>, users: readonly LeasedUser[]): Promise<void> => dropRoles(stepOf(step), users),

  async checkAccess(given: LeaseStep<Inputs>): Promise<void> {
    const step = stepOf(given);
    enforceFindings(step, lacksCreateRole(step, await readRoles(step, [])));
  },

  async list(step: LeaseStep<Inputs>): ReturnType<Leases["list"]> {
    const rows = await asManager<{ username: string; comment: string | null; until: number }>(
      stepOf(step),
      `SELECT rolname AS username, shobj_description(oid, 'pg_authid') AS comment,
         CASE WHEN isfinite(rolvaliduntil) THEN extract(epoch FROM rolvaliduntil)::float8 ELSE 0 END AS until
       FROM pg_roles WHERE starts_with(rolname, ${literal(USERNAME_PREFIX)})`,
    );
    return rows.flatMap(({ username, comment, until }) => {
      const note = noteIn(comment ?? "");
      return note ? { username, note, expiresAt: Math.round(1000 * until) } : [];
    });
  },
};

export const postgresUser: Provider = {
  description: "A PostgreSQL user of its own for each open, which expires.",
  example: `values:
  db:
    fn::open::postgres-user:
      database:
        host: db.example.com
        port: 5432
        database: app
        managingUser:
          username: lockkeeper
          password:
            fn::secret: change-me
      roles: [app_read]
      ttl: 1h
  environmentVariables:
    PGUSER: \${db.username}
    PGPASSWORD: \${db.password}
`,
  schemas: { inputs: userInputs(INPUTS_SCHEMA), outputs: USER_OUTPUTS },
  check(marked: Marked): string[] {
    const inputs = reveal<Partial<Inputs>>(marked);
    const names = [["owner", inputs.owner], ...(inputs.roles ?? []).map((role, index) => [`roles[${index}]`, role])];
    const tooLong = names.filter(([, name]) => Buffer.byteLength(name ?? "") > MAX_NAME_LENGTH);
    return [
      ...faults({ database: inputs.database }),
      ...leaseFaults(inputs),
      ...managerAsRole(inputs),
      ...tooLong.map(([input]) => `${input} is longer than the ${MAX_NAME_LENGTH} bytes that PostgreSQL keeps`),
    ];
  },
  leases: leases as unknown as Leases,
  open: needsStore,
};

/** The manager's login shows which suffix logins have at this address. */
function stepOf(step: LeaseStep<Inputs>): PostgresStep {
  return byRole(asRotatorStep(step, step.inputs.database.managingUser.username));
}

async function create(
  given: LeaseStep<Inputs>,
  user: LeasedUser,
  assertPlanned: () => Promise<void>,
): Promise<JsonObject> {
  const step = stepOf(given);
  const { username, roles, owner, expiresAt, note } = user;
  enforceFindings(step, plainPasswordObstacles(step));
  const ahead = secretAhead(step);
  const { password, sent } = ahead.secret ?? newSecret(step);
  ahead.secret = undefined;
  const role = identifier(username);
  // In one order, since a grant locks its role.
  const memberships = roles.length > 0 ? `IN ROLE ${roles.toSorted().map(identifier).join(", ")}` : "";
  try {
    await managerTransaction<Obstacles>(
      step,
      `${creationLock(user)}; ${obstaclesSql(roles, owner)}`,
      async ([found]) => {
        refuse(step, found as Obstacles);
        await assertPlanned();
        return `CREATE ROLE ${role} LOGIN PASSWORD ${literal(await sent)} VALID UNTIL ${literal(timestamp(expiresAt))} ${memberships};
        COMMENT ON ROLE ${role} IS ${literal(NOTE_PREFIX + JSON.stringify(note))}`;
      },
    );
  } catch (error) {
    throw Object.assign(error as Error, { message: scrub(messageOf(error), [password]) });
  }
  await verify(step, user, { username, password });
  ahead.secret ??= newSecret(step);
  return { username: username + addressesOf(step)[0].loginSuffix, password };
}

/** Stretching a password is the slowest part of a lease, so another thread does it between leases. */
function secretAhead(step: PostgresStep): { secret?: Secret } {
  if (sendsPlainPassword(step.inputs.database)) return {};
  return step.keep(
    "postgres next lease",
    () => ({}),
    async () => {},
  );
}

interface Obstacles {
  missing: string | null;
  /** One that would let the user, or a function that it leaves to the owner, act as the manager or change its password. */
  powerful: string | null;
  logsStatements: boolean;
}

function obstaclesSql(roles: readonly string[], owner: string | undefined): string {
  const names = `ARRAY[${(owner === undefined ? roles : [...roles, owner]).map(literal).join(", ")}]::name[]`;
  return `SELECT
    (SELECT min(n::text) FROM unnest(${names}) n
     WHERE to_regrole(quote_ident(n)) IS NULL) AS missing,
    (WITH RECURSIVE reached(name, oid) AS (
       SELECT n::text, to_regrole(quote_ident(n))::oid FROM unnest(${names}) n
       UNION SELECT name, roleid FROM reached JOIN pg_auth_members ON member = reached.oid)
     SELECT min(name) FROM reached WHERE (
       SELECT rolsuper OR rolname = current_user OR (rolcreaterole AND current_setting('server_version_num')::int < 160000)
       FROM pg_roles WHERE oid = reached.oid)) AS powerful,
    current_setting('log_statement') <> 'none' AS "logsStatements"`;
}

function refuse({ inputs: { database } }: PostgresStep, { missing, powerful, logsStatements }: Obstacles): void {
  if (missing !== null)
    throw new TargetRefused(
      `there is no role ${identifier(missing)}; make it with CREATE ROLE ${identifier(missing)};`,
    );
  if (powerful !== null) {
    throw new TargetRefused(
      `through the role ${identifier(powerful)} a user could act as the manager or a superuser, and so outlive its lease; name a lesser one in roles and owner`,
    );
  }
  if (logsStatements && sendsPlainPassword(database)) {
    const fix = `ALTER ROLE ${identifier(database.managingUser.username)} SET log_statement = 'none';`;
    throw new TargetRefused(`log_statement would put the plain password in the server's log; run ${fix}`);
  }
}

/** A host rule, a missing CONNECT or a pooler's password file would keep the user out. A replica may have yet to get it. */
async function verify(step: PostgresStep, { roles }: LeasedUser, login: Login): Promise<void> {
  const [main, ...further] = addressesOf(step);
  const signedIn = step.keep(
    "postgres leases verified",
    () => new Map<string, number>(),
    async () => {},
  );
  const key = JSON.stringify([main, roles]);
  try {
    if (performance.now() >= (signedIn.get(key) ?? 0)) {
      await whenNotBusy(step, () => signIn(step, main, login));
      signedIn.set(key, performance.now() + SIGN_IN_COUNTS_FOR);
    }
    await Promise.all(further.map((endpoint) => keepTrying(step, () => signIn(step, endpoint, login))));
  } catch (error) {
    const fix = "see pg_hba.conf and the roles' CONNECT; a PgBouncer needs an auth_user, since no file has this user";
    throw new LockkeeperError("unverified", `${messageOf(error)}; ${fix}`);
  }
}

function noteIn(comment: string): JsonObject | undefined {
  try {
    return comment.startsWith(`${NOTE_PREFIX}{`) ? JSON.parse(comment.slice(NOTE_PREFIX.length)) : undefined;
  } catch {
    return undefined;
  }
}
