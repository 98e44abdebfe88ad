// A user has two key slots, and either signs in. Each new key goes into the slot that `current` is not in, and no key
// is ever moved, so there is no moment at which `current` does not work.
import { randomUUID } from "node:crypto";
import { isLockkeeperError, LockkeeperError, messageOf } from "../../common/errors.js";
import type { Json, JsonObject } from "../../common/json.js";
import { exactlyOneOf, knownInputs } from "../../connectors/inputs.js";
import { defineRotator, markCredentials, revealCredentials } from "../../contract/define-rotator.js";
import { type Finding, warning } from "../../contract/finding.js";
import { type Marked, type MarkedObject, Secret } from "../../contract/marked.js";
import type { Rotator } from "../../contract/plugin.js";
import type { SchemaObject } from "../../contract/schema.js";
import {
  type Retired,
  SignInFailed,
  type Steps,
  type Survey,
  TargetRefused,
  type Unfinished,
} from "../../contract/steps.js";
import { enforceFindings, faultFindings, findingsOf } from "../findings.js";
import { NAME_SCHEMA, serviceSignInFailure } from "../login.js";
import { accountName, execute, UNREADABLE_KEY } from "./api.js";
import {
  faults,
  isElsewhere,
  isInOtherAccount,
  nextSlot,
  ownerOf,
  slotFindings,
  strayFindings,
  strayPrevious,
  userFindings,
} from "./inspect.js";
import { fingerprintOf, newPrivateKey } from "./keys.js";
import {
  describeUser,
  foreignSlots,
  type KeyPair,
  namedKeys,
  removeKey,
  removeNamedKeys,
  SLOTS,
  type Slot,
  type SnowflakeInputs,
  type SnowflakeStep,
  setKey,
  slotOf,
  storedName,
  type User,
} from "./user.js";

interface Plan extends KeyPair {
  /** The same for every runner, so that Snowflake does not run the write again when a stalled one wakes. */
  requestId: string;
  /** The fingerprint of a stranger's key that it may overwrite. */
  replaces?: string;
  /** It began with `--force`, and so may leave a `previous` that it cannot reach. */
  forced: boolean;
}

const TEXT: SchemaObject = { type: "string" };
const SECRET: SchemaObject = { type: "string", secret: true };
const ESC_STATE: SchemaObject = {
  type: "object",
  properties: { account: TEXT, privateKey: SECRET, createdAt: TEXT },
  required: ["account", "privateKey", "createdAt"],
  additionalProperties: false,
};
const KEY_PAIR: SchemaObject = { ...ESC_STATE, properties: { ...ESC_STATE.properties, user: TEXT, loginName: TEXT } };
const CREDENTIALS = { current: KEY_PAIR, previous: KEY_PAIR };
/** Snowflake says the same of a JWT when this machine's clock is wrong. */
const SNOWFLAKE_SAYS = { wrong: /\(390144\)/, busy: /HTTP 429/ };
const RIGHTS = "grant the role of login OWNERSHIP of the user";

const stepped = defineRotator<SnowflakeInputs, KeyPair, Plan>({
  description: "The key pair of a Snowflake user.",
  example: `values:
  loader:
    fn::rotate::snowflake-user:
      inputs:
        account: acme-analytics
        targetUser: LOADER
        login:
          account: acme-analytics
          user: LOCKKEEPER
          privateKey:
            fn::secret: change-me
  environmentVariables:
    SNOWFLAKE_ACCOUNT: \${loader.account}
    SNOWFLAKE_USER: \${loader.user}
    SNOWFLAKE_PRIVATE_KEY: \${loader.privateKey}
`,
  inputs: {
    type: "object",
    properties: {
      login: {
        type: "object",
        description: "Who changes the keys: the outputs of snowflake-login, or a user with a privateKey.",
        properties: {
          account: { ...TEXT, description: "The account identifier, such as acme-analytics or xy12345.eu-west-1." },
          user: { ...NAME_SCHEMA, description: "The login name." },
          privateKey: { ...SECRET, description: "Its unencrypted RSA key, in PEM. Give this or token." },
          token: { ...SECRET, description: "An OAuth token." },
          role: { ...TEXT, description: "A role that owns targetUser. By default, the user's default role." },
        },
        required: ["account", "user"],
      },
      targetUser: { ...NAME_SCHEMA, description: "The user whose keys are rotated." },
      account: { ...TEXT, description: "As login.account. With it, no other rotator in the store may take the user." },
    },
    required: ["login", "targetUser"],
    rotateOnly: ["login"],
    additionalProperties: false,
  },
  credential: KEY_PAIR,
  applyEndsPrevious: (): boolean => true,

  survey: async (step: SnowflakeStep): Promise<Survey> => ({
    hasOthers: foreignSlots(step, await describeUser(step)).length > 0,
  }),

  checkAccess: async (step: SnowflakeStep): Promise<void> =>
    enforceFindings(step, await obstacles(step, await describeUser(step))),

  async prepare(step: SnowflakeStep): Promise<Plan> {
    enforceFindings(step, faultFindings(faults(step.inputs)));
    const user = await describeUser(step);
    enforceFindings(step, await obstacles(step, user));
    const key = keyPairOf(step, user, await newPrivateKey());
    return { ...key, requestId: randomUUID(), replaces: nextSlot(step, user).foreign, forced: step.force };
  },

  async apply(step: SnowflakeStep, plan: Plan): Promise<KeyPair> {
    const { requestId, replaces: _, forced, ...next } = plan;
    let user = await describeUser(step);
    if (isElsewhere(step, user, next)) throw new TargetRefused(retargeted(step, plan));
    const stray = strayPrevious(step, user);
    // Snowflake skips the first id if it has run that before, even when someone has removed the key since.
    for (const id of [requestId, randomUUID()]) {
      if (!slotOf(user, fingerprintOf(next))) user = await install(step, user, plan, id);
    }
    if (!slotOf(user, fingerprintOf(next))) {
      throw new LockkeeperError("target-failed", `${user.name} does not have the new key after it was set`);
    }
    if (stray) await endStray(step, stray, forced || step.force);
    return next;
  },

  async verify(step: SnowflakeStep, key: KeyPair): Promise<void> {
    const user = key.loginName ?? step.current?.loginName ?? ownerOf(step, key);
    if (!fingerprintOf(key)) throw new SignInFailed("wrong-credential", `the privateKey ${UNREADABLE_KEY}`);
    // It needs no warehouse and no right.
    const statement = { sql: "SELECT 1", failure: `signing in to Snowflake as ${user}` };
    await execute({ account: key.account, user, privateKey: key.privateKey }, statement, step).catch(
      (error: unknown): never => {
        throw serviceSignInFailure(error, SNOWFLAKE_SAYS);
      },
    );
  },

  retire,

  async retireOthers(step: SnowflakeStep): Promise<void> {
    const user = await describeUser(step);
    const others = new Set(foreignSlots(step, user).map((slot) => user.keys[slot]));
    for (const fingerprint of others) await removeKey(step, user, fingerprint);
    await removeNamedKeys(step, user);
  },

  lastingSessions:
    "a Snowflake session outlasts the key that opened it; find the user's in Snowsight, and end each with " +
    "SYSTEM$ABORT_SESSION",

  async abandon(step: SnowflakeStep, plan: Plan): Promise<void> {
    if (fingerprintOf(plan) !== fingerprintOf(step.previous)) await retire(step, plan);
  },

  async repair(step: SnowflakeStep): Promise<void> {
    for (const key of [step.current, step.previous]) {
      const user = await describeUser(step);
      const fingerprint = fingerprintOf(key);
      if (!key || !fingerprint || slotOf(user, fingerprint) || isElsewhere(step, user, key)) continue;
      // Any other key may have been put there on purpose.
      const isLate = (slot: Slot): boolean => writtenHere(step).has(user.keys[slot]);
      const slot = foreignSlots(step, user).find(isLate) ?? SLOTS.find((each) => !user.keys[each]);
      if (!slot)
        throw new TargetRefused(`${user.name} has a key that lockkeeper does not know in the place of its own`);
      await setKey(step, user, slot, key);
    }
  },

  async adopt(step: SnowflakeStep, offered: KeyPair): Promise<KeyPair> {
    const { privateKey, createdAt }: Partial<KeyPair> = offered ?? {};
    if (typeof privateKey !== "string" || !fingerprintOf({ privateKey })) {
      throw new LockkeeperError("invalid", `the credential to adopt needs a privateKey, which ${UNREADABLE_KEY}`);
    }
    const user = await describeUser(step);
    if (!slotOf(user, fingerprintOf({ privateKey }))) {
      throw new TargetRefused(`the key to adopt is in neither ${SLOTS.join(" nor ")} of ${user.name}`);
    }
    return { ...keyPairOf(step, user, privateKey), ...(typeof createdAt === "string" && { createdAt }) };
  },

  inspect: (step: SnowflakeStep, unfinished?: Unfinished<Plan>): Promise<Finding[]> =>
    findingsOf(async () => {
      const found = faultFindings(faults(step.inputs));
      if (found.length > 0) return found;
      const user = await describeUser(step);
      if (unfinished && isElsewhere(step, user, unfinished.plan))
        return faultFindings([retargeted(step, unfinished.plan)]);
      if (step.revoke) await namedKeys(step, user);
      return [
        ...(await obstacles(unfinished ? { ...step, force: unfinished.force } : step, user, unfinished?.plan)),
        warning("whether login may change the user's keys cannot be tried without changing one", RIGHTS),
      ];
    }, `check login and targetUser, and ${RIGHTS}`),
});

/** The account is part of `login`, which only a rotation sees. So only `account` lets the user be claimed. */
const ACCOUNTS: Pick<Steps<SnowflakeInputs, KeyPair>, "claims" | "accountsOf"> = {
  claims: ({ account = "", targetUser }: SnowflakeInputs): string[] => [claim(account, targetUser)],
  accountsOf: ({ targetUser }: SnowflakeInputs, key: KeyPair): string[] => [claim(key.account, key.user ?? targetUser)],
};

export const snowflakeUser: Rotator = {
  ...stepped,
  schemas: {
    inputs: stepped.schemas.inputs,
    state: { anyOf: [{ type: "object", properties: CREDENTIALS, additionalProperties: false }, ESC_STATE] },
    outputs: {
      type: "object",
      properties: { account: TEXT, user: TEXT, privateKey: SECRET, rotatedAt: TEXT, ...CREDENTIALS },
    },
  },

  check: (inputs: Marked): string[] => [
    ...faults(knownInputs<SnowflakeInputs>(inputs)),
    ...exactlyOneOf((inputs as MarkedObject).login ?? null, "privateKey", "token").map((fault) => `login: ${fault}`),
  ],

  /** ESC's outputs, with `current` and `previous` beside them. */
  open(inputs: Marked, state: Marked): Marked {
    const { current, previous } = revealCredentials(state) as { current?: KeyPair; previous?: KeyPair };
    const user = current?.user ?? knownInputs<SnowflakeInputs>(inputs).targetUser ?? "";
    const named = (key: KeyPair | undefined): Json | undefined => key && ({ user, ...key } as JsonObject);
    const both = markCredentials({ current: named(current), previous: named(previous) }, KEY_PAIR);
    if (!current) return both;
    const { account, privateKey, createdAt: rotatedAt } = current;
    return { account, user, privateKey: new Secret(privateKey), rotatedAt, ...both };
  },

  steps: (inputs: Marked): Steps =>
    ({ ...stepped.steps?.(inputs), ...(knownInputs<SnowflakeInputs>(inputs).account && ACCOUNTS) }) as Steps,
};

function claim(account: string, user: string): string {
  return `snowflake://${accountName(account)}/${encodeURIComponent(storedName(user))}`;
}

function keyPairOf({ inputs }: SnowflakeStep, { loginName }: User, privateKey: string): KeyPair {
  const createdAt = new Date().toISOString();
  return { account: inputs.login.account, user: inputs.targetUser, loginName, privateKey, createdAt };
}

async function obstacles(step: SnowflakeStep, user: User, begun?: Plan): Promise<Finding[]> {
  return [
    ...userFindings(step, user),
    ...(slotOf(user, fingerprintOf(begun)) ? [] : slotFindings(step, user, begun?.replaces)),
    ...(await strayFindings(step, user, step.force || begun?.forced === true)),
  ];
}

function retargeted(step: SnowflakeStep, plan: Plan): string {
  return `this rotation began for ${ownerOf(step, plan)} in ${plan.account}; name that again, or pass --resolve keep`;
}

/** Sets the planned key, and returns the user as it is afterwards. */
async function install(step: SnowflakeStep, user: User, plan: Plan, requestId: string): Promise<User> {
  enforceFindings({ warn: (): void => {} }, slotFindings(step, user, plan.replaces));
  writtenHere(step).add(fingerprintOf(plan));
  try {
    await setKey(step, user, nextSlot(step, user).slot, plan, requestId);
  } catch (error) {
    // What was refused may have been a repetition, or a question about a statement that is still running.
    const isDenial = isLockkeeperError(error, "service-refused") && error.message.includes("HTTP 422");
    if (isDenial && !slotOf(await describeUser(step), fingerprintOf(plan))) throw new TargetRefused(messageOf(error));
    throw error;
  }
  return describeUser(step);
}

/** The fingerprints that this process has set. If it stalls, they let it tell its own late write from a stranger's. */
function writtenHere({ keep }: SnowflakeStep): Set<string | undefined> {
  return keep(
    "snowflake-user keys",
    (): Set<string | undefined> => new Set(),
    (): Promise<void> => Promise.resolve(),
  );
}

async function endStray(step: SnowflakeStep, key: KeyPair, isWaived: boolean): Promise<void> {
  try {
    await retire(step, key);
  } catch (error) {
    // Not a refusal, which would say that nothing has changed.
    if (!isWaived) throw new LockkeeperError("target-failed", `${messageOf(error)}; or pass --force to leave it`);
    step.warn(`the previous key may still sign in: ${messageOf(error)}`);
  }
}

async function retire(step: SnowflakeStep, key: KeyPair): Promise<Retired | undefined> {
  const fingerprint = fingerprintOf(key);
  if (fingerprint === undefined || fingerprint === fingerprintOf(step.current)) return undefined;
  const user = await describeUser(step);
  if (!isElsewhere(step, user, key)) {
    await removeKey(step, user, fingerprint);
    return undefined;
  }
  const owner = ownerOf(step, key);
  if (isInOtherAccount(step, key)) {
    throw new TargetRefused(`login cannot reach the key ${fingerprint} of ${owner} in ${key.account}; unset it there`);
  }
  const former = await describeUser(step, owner);
  await removeKey(step, former, fingerprint);
  return { hasOthers: foreignSlots(step, former).some((slot) => former.keys[slot] !== fingerprint) };
}
