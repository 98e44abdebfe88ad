import { LockkeeperError, messageOf } from "../../common/errors.js";
import { defineRotator } from "../../contract/define-rotator.js";
import type { Finding } from "../../contract/finding.js";
import type { Rotator } from "../../contract/plugin.js";
import type { Survey, Unfinished, Usage, UsageQuery } from "../../contract/steps.js";
import { CHECK_CONNECTION, databaseAccounts, nextUser, rotatedUsers } from "../database.js";
import { enforceFindings, faultFindings, findingsOf, warningsIf } from "../findings.js";
import { adoptLogin, LOGIN_SCHEMA, type Login, refuseOverwritingCurrent } from "../login.js";
import { parseMarker } from "../marker.js";
import { verify } from "./access.js";
import { inspect, obstaclesTo, revocationLeftovers } from "./decision.js";
import { fencedWrite, newSecret, type Secret, sentFor } from "./fenced-write.js";
import { Handover } from "./handover.js";
import {
  addressesOf,
  byRole,
  faults,
  INPUTS_SCHEMA,
  type PostgresInputs,
  type PostgresStep,
  roleLogin,
} from "./inputs.js";
import { abandon, retire, retireOthers, revived } from "./passwords.js";
import { awaitReplicas } from "./replicas.js";
import { foreignRoles, type Roles, readRoles } from "./roles.js";
import { endSessions, openSessions } from "./sessions.js";
import { connectEarly } from "./sockets.js";
import { usage } from "./usage.js";

interface Plan extends Login {
  salt: string;
}

/** The slow parts of a rotation, begun in `survey` and passed on to `prepare` and `apply`. */
interface Draft extends Secret {
  roles: Roles;
}

const surveyed = new Handover<Draft>("postgres surveyed");
const prepared = new Handover<Draft>("postgres prepared");

// Credentials and inputs name logins. Every other file here is given roles' names, by `byRole` and `roleLogin`.
export const postgres: Rotator = defineRotator<PostgresInputs, Login, Plan>({
  description: "The passwords of two PostgreSQL users, in turn.",
  example: `values:
  db:
    fn::rotate::postgres:
      inputs:
        database:
          host: db.example.com
          port: 5432
          database: app
          managingUser:
            username: lockkeeper
            password:
              fn::secret: change-me
        rotateUsers:
          username1: app_a
          username2: app_b
  environmentVariables:
    PGUSER: \${db.current.username}
    PGPASSWORD: \${db.current.password}
`,
  inputs: INPUTS_SCHEMA,
  credential: LOGIN_SCHEMA,
  check: faults,
  ...databaseAccounts("postgres"),
  applyEndsPrevious: (): boolean => true,

  async survey(step: PostgresStep): Promise<Survey> {
    const draft = await startDraft(step);
    surveyed.put(step, surveyKey(step), draft);
    return { fence: Math.max(0, ...[...draft.roles.users.values()].map(({ comment }) => parseMarker(comment).fence)) };
  },

  async checkAccess(step: PostgresStep): Promise<void> {
    await checkedDraft(step);
  },

  async expiry(step: PostgresStep, login: Login): Promise<number | undefined> {
    const { username } = roleLogin(step, login);
    const validUntil = (await readRoles(byRole(step), [username])).users.get(username)?.validUntil;
    return typeof validUntil === "number" && Number.isFinite(validUntil) ? Math.floor(validUntil) : undefined;
  },

  async prepare(step: PostgresStep): Promise<Plan> {
    const draft = await checkedDraft(step);
    const { password, salt } = draft;
    prepared.put(step, salt + password, draft);
    return { username: nextUser(step.inputs, step.current), password, salt };
  },

  async apply(given: PostgresStep, { salt, ...login }: Plan): Promise<Login> {
    refuseOverwritingCurrent(login, given.current);
    const step = byRole(given);
    const { username, password } = roleLogin(given, login);
    const draft = prepared.take(step, salt + password);
    const sent = await (draft?.sent ?? sentFor(step, password, salt));
    if (draft?.roles.server.pooled === false) connectEarly(step, addressesOf(step)[0]);
    await fencedWrite(step, username, { password, sent }, draft?.roles.users.get(username)?.comment);
    if (draft?.roles.server.hasSenders !== false) await replicate(step);
    return login;
  },

  verify: (step: PostgresStep, login: Login): Promise<void> => verify(byRole(step), roleLogin(step, login)),
  retire: (step: PostgresStep, login: Login): Promise<void> => retire(byRole(step), roleLogin(step, login)),
  abandon: (step: PostgresStep, plan: Plan): Promise<void> => abandon(byRole(step), roleLogin(step, plan)),

  async retireOthers(given: PostgresStep): Promise<void> {
    enforceFindings(given, faultFindings(faults(given.inputs)));
    const step = byRole(given);
    await retireOthers(step);
    enforceFindings(step, await revocationLeftovers(step));
  },

  async endSessions(given: PostgresStep, ended: readonly Login[] = []): Promise<number> {
    const logins = ended.map((login) => roleLogin(given, login));
    return endSessions(byRole(given), logins);
  },

  openSessions: (step: PostgresStep, ended: readonly Login[] = []): Promise<number | undefined> =>
    openSessions(
      byRole(step),
      ended.map((login) => roleLogin(step, login)),
    ),
  usage: (step: PostgresStep, login: Login, query: UsageQuery): Promise<Usage> =>
    usage(byRole(step), roleLogin(step, login), query),
  revived: (step: PostgresStep): Promise<string[] | undefined> => revived(byRole(step)),

  adopt: (step: PostgresStep, offered: Login): Login => adoptLogin(offered, rotatedUsers(step.inputs)),
  async inspect(step: PostgresStep, unfinished?: Unfinished<Plan>): Promise<Finding[]> {
    const found = faultFindings(faults(step.inputs));
    const begun = unfinished && { ...unfinished, plan: roleLogin(step, unfinished.plan) };
    return found.length > 0 ? found : findingsOf(() => inspect(byRole(step), begun), CHECK_CONNECTION);
  },
});

/** Reads the roles while another thread stretches the next password. */
async function startDraft(given: PostgresStep): Promise<Draft> {
  const secret = newSecret(given);
  enforceFindings(given, faultFindings(faults(given.inputs)));
  const step = byRole(given);
  const roles = await readRoles(step, rotatedUsers(step.inputs), true);
  enforceFindings(step, foreignRoles(step, roles.users.values()));
  return { ...secret, roles };
}

/** Throws unless a rotation may go on. */
async function checkedDraft(step: PostgresStep): Promise<Draft> {
  const draft = surveyed.take(step, surveyKey(step)) ?? (await startDraft(step));
  enforceFindings(step, await obstaclesTo(byRole(step), draft.roles));
  return draft;
}

/** Holds a written password back until a failover would not lose it. It never claims that nothing has changed. */
async function replicate(step: PostgresStep): Promise<void> {
  try {
    const behind = await awaitReplicas(step, step.inputs.database.ignoreReplicas);
    enforceFindings(step, warningsIf(step.force || step.revoke !== undefined, behind));
  } catch (cause) {
    throw new LockkeeperError("target-failed", `the new password is not served yet: ${messageOf(cause)}`, { cause });
  }
}

function surveyKey({ store, environment, path, inputs, firstUse, force }: PostgresStep): string {
  return JSON.stringify([store, environment, path, inputs, firstUse, force]);
}
