import { earliest } from "../../common/time.js";
import { defineRotator } from "../../contract/define-rotator.js";
import type { Finding } from "../../contract/finding.js";
import type { Rotator } from "../../contract/plugin.js";
import type { Survey } from "../../contract/steps.js";
import {
  CHECK_CONNECTION,
  databaseAccounts,
  databaseFaults,
  databaseInputs,
  nextUser,
  rotatedUsers,
} from "../database.js";
import { enforceFindings, faultFindings, findingsOf } from "../findings.js";
import { adoptLogin, LOGIN_SCHEMA, type Login, NAME_SCHEMA } from "../login.js";
import { verify } from "./access.js";
import { allAccounts, foreignAccounts } from "./account.js";
import { asManager, type MysqlInputs, type MysqlStep } from "./connection.js";
import { decide } from "./inspect.js";
import * as onMariadb from "./mariadb/passwords.js";
import * as onMysql from "./passwords.js";
import { passwordFor } from "./policy.js";
import { readExpiry } from "./profile.js";
import { unseenCopies } from "./replicas.js";
import { endSessions, sessionObstacles } from "./sessions.js";
import { usage } from "./usage.js";

/** The two servers keep passwords in ways that have nothing in common. */
async function writerFor(step: MysqlStep): Promise<typeof onMysql | typeof onMariadb> {
  return (await asManager(step, async ({ mariadb }) => mariadb)) ? onMariadb : onMysql;
}

export const mysql: Rotator = defineRotator<MysqlInputs, Login>({
  description: "The passwords of two MySQL or MariaDB users in turn, or the two passwords of one user.",
  example: `values:
  db:
    fn::rotate::mysql:
      inputs:
        database:
          host: db.example.com
          port: 3306
          database: app
          managingUser:
            username: lockkeeper
            password:
              fn::secret: change-me
        rotateUsers:
          username1: app_a
          username2: app_b
  environmentVariables:
    MYSQL_USER: \${db.current.username}
    MYSQL_PASSWORD: \${db.current.password}
`,
  inputs: databaseInputs(["username1"], {
    username2: { ...NAME_SCHEMA, description: "Leave it out to give username1 two passwords." },
    host: {
      description: "The host parts of the accounts. By default all that a user has at its first rotation.",
      anyOf: [NAME_SCHEMA, { type: "array", items: NAME_SCHEMA, minItems: 1 }],
    },
  }),
  credential: LOGIN_SCHEMA,
  check: databaseFaults,
  ...databaseAccounts("mysql"),
  applyEndsPrevious: (): boolean => true,

  async survey(step: MysqlStep): Promise<Survey> {
    enforceFindings(step, faultFindings(databaseFaults(step.inputs)));
    return asManager(step, async (manager) => {
      const accounts = await allAccounts(step, manager);
      enforceFindings(step, foreignAccounts(step, manager, accounts));
      return { fence: Math.max(0, ...accounts.map(({ marker }) => marker.fence ?? 0)) };
    });
  },

  checkAccess: async (step: MysqlStep): Promise<void> => enforceFindings(step, (await decide(step)).findings),

  expiry: (step: MysqlStep, { username }: Login): Promise<number | undefined> =>
    asManager(step, async (manager) => {
      const accounts = (await allAccounts(step, manager)).filter((account) => account.username === username);
      const times: (number | undefined)[] = [];
      for (const account of accounts) times.push(await readExpiry(manager, account));
      return earliest(times);
    }),

  async prepare(step: MysqlStep): Promise<Login> {
    enforceFindings(step, faultFindings(databaseFaults(step.inputs)));
    const { findings, policy } = await decide(step);
    enforceFindings(step, findings);
    return { username: nextUser(step.inputs, step.current), password: passwordFor(policy) };
  },

  async apply(step: MysqlStep, next: Login): Promise<Login> {
    await (await writerFor(step)).setPassword(step, next);
    return next;
  },

  verify,
  retire: async (step: MysqlStep, login: Login): Promise<void> => (await writerFor(step)).retire(step, login),
  async retireOthers(step: MysqlStep): Promise<void> {
    enforceFindings(step, faultFindings(databaseFaults(step.inputs)));
    enforceFindings(step, await unseenCopies(step, await (await writerFor(step)).retireOthers(step)));
  },
  abandon: async (step: MysqlStep, plan: Login): Promise<void> => (await writerFor(step)).abandon(step, plan),
  endSessions,
  usage,
  adopt: (step: MysqlStep, offered: Login): Login => adoptLogin(offered, rotatedUsers(step.inputs)),
  inspect: (step: MysqlStep): Promise<Finding[]> =>
    findingsOf(async () => {
      const { findings, advice } = await decide(step, true);
      return [...findings, ...advice, ...(step.revoke?.endSessions ? await sessionObstacles(step) : [])];
    }, CHECK_CONNECTION),
});
