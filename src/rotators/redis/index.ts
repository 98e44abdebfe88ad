import { LockkeeperError, messageOf } from "../../common/errors.js";
import { defineRotator } from "../../contract/define-rotator.js";
import type { Finding } from "../../contract/finding.js";
import type { Rotator } from "../../contract/plugin.js";
import type { Retired, Survey } from "../../contract/steps.js";
import type { PartialInputs } from "../database.js";
import { enforceFindings, faultFindings, findingsOf } from "../findings.js";
import {
  adoptLogin,
  LOGIN_SCHEMA,
  type Login,
  MANAGER_ROTATES_ITSELF,
  refuseEndingManager,
  sameLogin,
  sessionUsers,
} from "../login.js";
import { newPassword } from "../random.js";
import { ADDRESS_PROPERTIES, SSL_SCHEMA, userClaim } from "../server.js";
import { closeEverywhere } from "../sessions.js";
import { whenNotBusy } from "../waiting.js";
import { changePasswords, foreseeSave, hashOf, hasOtherAccess, otherHashes, readUser } from "./acl.js";
import { asManager, type RedisInputs, type RedisNode, type RedisStep, signIn } from "./connection.js";
import {
  advice,
  formerUsers,
  MANAGER_RULES,
  obstacles,
  readNodes,
  sessionObstacles,
  takesOver,
  unreachedNodes,
} from "./inspect.js";
import { usage } from "./usage.js";

interface Plan extends Login {
  /** Hashes of the passwords that the user had before lockkeeper took it over. */
  replaces: string[];
}

export const redis: Rotator = defineRotator<RedisInputs, Login, Plan>({
  description: "The passwords of one ACL user on every node of Redis or Valkey.",
  example: `values:
  cache:
    fn::rotate::redis:
      inputs:
        nodes:
          - { host: redis-0.example.com, port: 6379 }
          - { host: redis-1.example.com, port: 6379 }
        username: app
        managingUser:
          username: lockkeeper
          password:
            fn::secret: change-me
  environmentVariables:
    REDIS_USERNAME: \${cache.current.username}
    REDIS_PASSWORD: \${cache.current.password}
`,
  inputs: {
    type: "object",
    properties: {
      nodes: {
        type: "array",
        description: "Every primary and replica, since ACL changes do not replicate.",
        items: {
          type: "object",
          properties: ADDRESS_PROPERTIES,
          required: ["host", "port"],
          additionalProperties: false,
        },
        minItems: 1,
        maxItems: 1000,
      },
      username: { type: "string", pattern: "^[^\\x00-\\x20]+$", description: "The ACL user to rotate." },
      managingUser: { ...LOGIN_SCHEMA, description: "The user that changes the passwords." },
      ssl: SSL_SCHEMA,
      requirePersistence: { type: "boolean", default: true, description: "Refuse a node that cannot save its users." },
      allowUnlistedNodes: {
        type: "boolean",
        default: false,
        description: "Rotate when the servers know of more nodes. A revocation still fails for them.",
      },
    },
    required: ["nodes", "username", "managingUser"],
    rotateOnly: ["managingUser"],
    additionalProperties: false,
  },
  credential: LOGIN_SCHEMA,
  check: faults,
  claims: (inputs: RedisInputs): string[] => accounts(inputs, inputs.username),
  accountsOf: (inputs: RedisInputs, { username }: Login): string[] => accounts(inputs, username),
  applyEndsPrevious: (): boolean => false,

  survey: (step: RedisStep): Promise<Survey> =>
    asManager(step, async (nodes) => {
      const users = await Promise.all(nodes.map((node) => readUser(node, step.inputs.username)));
      return { hasOthers: otherHashes(users, recordedLogins(step)).length > 0 };
    }),

  checkAccess: (step: RedisStep): Promise<void> =>
    asManager(step, async (nodes) => {
      const mayNotSave = (node: RedisNode): Promise<string | undefined> => foreseeSave(node, step.inputs.managingUser);
      enforceFindings(step, await obstacles(step, await readNodes(step, nodes), mayNotSave));
    }),

  prepare(step: RedisStep): Promise<Plan> {
    enforceFindings(step, faultFindings(faults(step.inputs)));
    return asManager(step, async (nodes) => {
      const states = await readNodes(step, nodes);
      enforceFindings(step, await obstacles(step, states));
      const users = states.map(({ user }) => user);
      const replaces = takesOver(step, states) ? otherHashes(users, recordedLogins(step)) : [];
      return { username: step.inputs.username, password: newPassword(), replaces };
    });
  },

  async apply(step: RedisStep, { replaces, ...next }: Plan): Promise<Login> {
    await changePasswords(step, next.username, { add: [hashOf(next)] });
    const remove = unlessAdopted(step, replaces);
    if (remove.length === 0) return next;
    // What the user had goes only once the new password is saved on every node, and signs in there.
    try {
      await whenNotBusy(step, () => signIn(step, next));
      await changePasswords(step, next.username, { remove });
    } catch (error) {
      // Not a refusal, which would say that nothing has changed.
      throw new LockkeeperError("target-failed", messageOf(error));
    }
    return next;
  },

  verify: signIn,
  usage,

  async retire(step: RedisStep, login: Login): Promise<Retired | undefined> {
    refuseEndingManager(login, step.inputs.managingUser);
    if (!sameLogin(login, step.current)) await changePasswords(step, login.username, { remove: [hashOf(login)] });
    if (login.username === step.inputs.username) return undefined;
    const known = [step.current, step.previous, step.inputs.managingUser];
    return { hasOthers: await asManager(step, (nodes) => hasOtherAccess(nodes, login.username, known)) };
  },

  async retireOthers(step: RedisStep): Promise<void> {
    const { username } = step.inputs;
    enforceFindings(step, faultFindings(faults(step.inputs)));
    // By hash and not with resetpass, so that this write could never remove a later password.
    await changePasswords(step, username, (users) => ({ remove: otherHashes(users, recordedLogins(step)) }));
    enforceFindings(step, unreachedNodes(step, await asManager(step, (nodes) => readNodes(step, nodes))));
  },

  async abandon(step: RedisStep, { replaces, ...next }: Plan): Promise<void> {
    if (sameLogin(next, step.current)) return;
    await changePasswords(step, next.username, { add: unlessAdopted(step, replaces), remove: [hashOf(next)] });
  },

  async repair(step: RedisStep): Promise<void> {
    const add = recordedLogins(step).map(hashOf);
    if (add.length > 0) await changePasswords(step, step.inputs.username, { add });
  },

  endSessions: (step: RedisStep, ended: readonly Login[] = []): Promise<number> =>
    asManager(step, async (nodes) => {
      const usernames = sessionUsers([step.inputs.username], ended, step.inputs.managingUser);
      const closers = nodes.flatMap((node) => usernames.map((name) => () => closeSessions(node, name)));
      return closeEverywhere(step, closers);
    }),

  adopt: (step: RedisStep, offered: Login): Login => adoptLogin(offered, [step.inputs.username]),
  inspect: async (step: RedisStep): Promise<Finding[]> => [
    ...faultFindings(faults(step.inputs)),
    ...(await findingsOf(
      () =>
        asManager(step, async (nodes) => {
          const states = await readNodes(step, nodes);
          return [
            ...(await obstacles(step, states)),
            ...(step.inputs.allowUnlistedNodes ? unreachedNodes(step, states) : []),
            ...(await formerUsers(step, nodes)),
            ...(await sessionObstacles(step, nodes)),
            ...advice(step, states),
          ];
        }),
      `check the addresses in nodes, that they can be reached from here, and managingUser, which needs ${MANAGER_RULES}`,
    )),
  ],
});

function accounts({ nodes }: RedisInputs, username: string): string[] {
  return [...new Set(nodes.map((node) => userClaim("redis", node, username)))];
}

/** `current` and `previous`, where they are the rotated user's. */
function recordedLogins({ inputs, current, previous }: RedisStep): Login[] {
  return [current, previous].filter((login): login is Login => login?.username === inputs.username);
}

/** A plan replaces nothing once a password that it would replace has been adopted. */
function unlessAdopted(step: RedisStep, replaces: string[]): string[] {
  return recordedLogins(step).some((login) => replaces.includes(hashOf(login))) ? [] : replaces;
}

async function closeSessions(node: RedisNode, username: string): Promise<number> {
  // CLIENT KILL fails for a user that has been deleted, which has closed its sessions.
  return (await readUser(node, username)) ? node.send<number>("CLIENT", "KILL", "USER", username) : 0;
}

function faults({ username, managingUser }: PartialInputs<RedisInputs>): string[] {
  return username !== undefined && username === managingUser?.username
    ? [`managingUser ${MANAGER_ROTATES_ITSELF}`]
    : [];
}
