import { randomUUID } from "node:crypto";
import { LockkeeperError } from "../../common/errors.js";
import { AWS_LOGIN, AWS_REGION, withAwsClient } from "../../connectors/aws.js";
import { defineRotator } from "../../contract/define-rotator.js";
import { blocker, type Finding, warning } from "../../contract/finding.js";
import type { Rotator } from "../../contract/plugin.js";
import { SignInFailed, type Survey, signInFailureOf, TargetRefused, type Usage } from "../../contract/steps.js";
import { enforceFindings, findingsOf } from "../findings.js";
import { serviceSignInFailure } from "../login.js";
import { keepTrying } from "../waiting.js";
import { createTraceably, findOrphan, unrecordedKeys } from "./intent.js";
import {
  type AccessKey,
  DEFAULT_REGION,
  type IamInputs,
  type IamStep,
  type IamUser,
  type ListedKey,
  USER_ARN,
  userIdentity,
  withUser,
} from "./user.js";

interface Plan {
  rotation: string;
}

const KEY_SLOTS = 2;
/** A signature is also said not to match when this machine's clock is wrong. */
const STS_SAYS = {
  wrong: /InvalidClientTokenId|SignatureDoesNotMatch(?!: Signature (expired|not yet))/,
  busy: /Throttl|TooMany/,
};
const OTHER_LOGIN = "sign in as a role or as another user";

export const awsIam: Rotator = defineRotator<IamInputs, AccessKey, Plan>({
  description: "The access keys of an AWS IAM user.",
  example: `values:
  deployer:
    fn::rotate::aws-iam:
      inputs:
        userArn: arn:aws:iam::111122223333:user/deployer
        login:
          accessKeyId: AKIAEXAMPLE
          secretAccessKey:
            fn::secret: change-me
        retireAfter: 1d
  environmentVariables:
    AWS_ACCESS_KEY_ID: \${deployer.current.accessKeyId}
    AWS_SECRET_ACCESS_KEY: \${deployer.current.secretAccessKey}
`,
  inputs: {
    type: "object",
    properties: {
      login: { ...AWS_LOGIN, description: "Who manages the keys. By default, this machine's AWS credentials." },
      userArn: { type: "string", pattern: USER_ARN.source, description: "The user whose keys are rotated." },
      region: { ...AWS_REGION, default: DEFAULT_REGION },
    },
    required: ["userArn"],
    rotateOnly: ["login"],
    additionalProperties: false,
  },
  credential: {
    type: "object",
    properties: {
      accessKeyId: { type: "string" },
      secretAccessKey: { type: "string", secret: true },
      createdAt: { type: "string" },
    },
    required: ["accessKeyId", "secretAccessKey"],
  },
  claims: ({ userArn }: IamInputs): string[] => [`aws-iam://${userIdentity(userArn)}`],
  applyEndsPrevious: (): boolean => true,

  survey: (step: IamStep): Promise<Survey> =>
    withUser(step, async (user) => ({ hasOthers: unrecordedKeys(step, await user.keys()).length > 0 })),

  checkAccess: async (step: IamStep): Promise<void> => enforceFindings(step, await obstacles(step)),

  async prepare(step: IamStep): Promise<Plan> {
    enforceFindings(step, await obstacles(step));
    return { rotation: randomUUID() };
  },

  apply: (step: IamStep, { rotation }: Plan): Promise<AccessKey> =>
    withUser(step, async (user) => {
      const keys = await user.keys();
      const orphan = await findOrphan(step, user, rotation, keys);
      const ended = ({ id }: ListedKey): boolean => id === orphan || mayDelete(step, keys, id);
      const kept = keys.filter((key) => !ended(key));
      // Before any deletion: previous is not given up for a rotation that has no room anyway.
      if (kept.length >= KEY_SLOTS) enforceFindings(step, slotFindings(step, user, kept));
      await deleteKeys(
        step,
        user,
        keys.filter(ended).map(({ id }) => id),
      );
      return createTraceably(
        step,
        user,
        rotation,
        keys.map(({ id }) => id),
      );
    }),

  async verify(step: IamStep, key: AccessKey): Promise<void> {
    const arn = await signIn(step, key);
    if (userIdentity(arn) !== userIdentity(step.inputs.userArn)) {
      throw new SignInFailed("refused", `${key.accessKeyId} signs in as ${arn}, not as ${step.inputs.userArn}`);
    }
  },

  async retire(step: IamStep, key: AccessKey): Promise<void> {
    if (key.accessKeyId === step.current?.accessKeyId || (await deleteFromUser(step, key))) return;
    // It is gone, or it belongs to the user that userArn named before.
    const userArn =
      (await withUser(step, (user) => user.ownerOf(key.accessKeyId))) ??
      (await signIn(step, key).catch((error: unknown): undefined => {
        if (signInFailureOf(error) !== "wrong-credential") throw error;
      }));
    if (userArn && USER_ARN.test(userArn)) await deleteFromUser({ ...step, inputs: { ...step.inputs, userArn } }, key);
  },

  retireOthers: (step: IamStep): Promise<void> =>
    withUser(step, async (user) => {
      const others = unrecordedKeys(step, await user.keys()).map(({ id }) => id);
      await deleteKeys(step, user, others);
    }),

  usage: (step: IamStep, { accessKeyId }: AccessKey): Promise<Usage> =>
    withUser(step, (user) => user.usage(accessKeyId)),
  verifyCountsAsUse: true,

  lastingSessions:
    "temporary credentials that STS has issued to an old key work until they expire; deny the user, and the roles " +
    "that it can assume, all actions where aws:TokenIssueTime is before now",

  abandon: (step: IamStep, { rotation }: Plan): Promise<void> =>
    withUser(step, async (user) => {
      const orphan = await findOrphan(step, user, rotation, await user.keys());
      if (orphan) await user.deleteKey(orphan);
    }),

  async adopt(step: IamStep, offered: AccessKey): Promise<AccessKey> {
    const { accessKeyId, secretAccessKey }: Partial<AccessKey> = offered ?? {};
    if (typeof accessKeyId !== "string" || typeof secretAccessKey !== "string") {
      throw new LockkeeperError("invalid", "the credential to adopt needs an accessKeyId and a secretAccessKey");
    }
    const key = (await withUser(step, (user) => user.keys())).find(({ id }) => id === accessKeyId);
    if (!key) throw new TargetRefused(`the accessKeyId to adopt is not a key of ${step.inputs.userArn}`);
    return { accessKeyId, secretAccessKey, createdAt: new Date(key.createdAt).toISOString() };
  },

  inspect: (step: IamStep): Promise<Finding[]> =>
    findingsOf(
      async () => [
        ...(await obstacles(step)),
        warning("whether login may create a key cannot be tried without making one", "allow it iam:CreateAccessKey"),
      ],
      "check userArn, and allow login iam:GetUser, ListAccessKeys, CreateAccessKey, DeleteAccessKey, TagUser and " +
        "GetAccessKeyLastUsed on that user",
    ),
});

/** Returns the ARN that the key signs in as. */
async function signIn(
  { inputs, host, signal }: IamStep,
  { accessKeyId, secretAccessKey }: AccessKey,
): Promise<string | undefined> {
  const { STSClient, GetCallerIdentityCommand } = await import("@aws-sdk/client-sts");
  const access = { login: { accessKeyId, secretAccessKey }, region: inputs.region ?? DEFAULT_REGION };
  // The one call that needs no permission.
  const { Arn } = await withAwsClient(`signing in with ${accessKeyId}`, STSClient, access, host, (client) =>
    client.send(new GetCallerIdentityCommand(), { abortSignal: signal }),
  ).catch((error: unknown): never => {
    throw serviceSignInFailure(error, STS_SAYS);
  });
  return Arn;
}

/** Deletes the key from the user, and says whether the user had it. */
function deleteFromUser(step: IamStep, { accessKeyId }: AccessKey): Promise<boolean> {
  return withUser(step, async (user) => {
    const listed = (await user.keys()).some(({ id }) => id === accessKeyId);
    // Also when it is not listed, since the list can lag behind.
    await deleteKeys(step, user, [accessKeyId]);
    return listed;
  });
}

/** Returns once IAM lists none of them. */
async function deleteKeys(step: IamStep, user: IamUser, ids: string[]): Promise<void> {
  if (ids.length === 0) return;
  const manager = await user.managerKeyId();
  if (ids.includes(manager)) {
    throw new TargetRefused(`${manager} has to end, and is the key that manages ${user.name}; ${OTHER_LOGIN}`);
  }
  for (const id of ids) await user.deleteKey(id);
  await keepTrying(step, async () => {
    const left = (await user.keys()).find(({ id }) => ids.includes(id));
    if (left) throw new LockkeeperError("target-failed", `IAM still lists ${left.id} after deleting it`);
  });
}

/**
 * Whether `apply` may make room by deleting this key. A revocation ends every other key anyway, and whoever has the
 * leaked one must not be able to stop it by filling the second slot.
 */
function mayDelete({ current, previous, revoke }: IamStep, keys: ListedKey[], id: string): boolean {
  if (id === current?.accessKeyId) return false;
  return id === previous?.accessKeyId || (revoke !== undefined && keys.some((key) => key.id === current?.accessKeyId));
}

function obstacles(step: IamStep): Promise<Finding[]> {
  return withUser(step, async (user) => {
    const keys = await user.keys();
    const manager = await user.managerKeyId();
    if (keys.some(({ id }) => id === manager)) {
      const message = "login is a key of the rotated user, so a rotation would lock later ones out";
      return [blocker(message, OTHER_LOGIN)];
    }
    const kept = keys.filter(({ id }) => !mayDelete(step, keys, id));
    const found = step.revoke && kept.length < KEY_SLOTS ? [] : slotFindings(step, user, kept);
    if (!(await user.mayDeleteKeys())) {
      const isNeeded = kept.length < keys.length || (step.revoke !== undefined && keys.length > 0);
      const message = `login may not delete the keys of ${user.name}`;
      found.push((isNeeded ? blocker : warning)(message, "allow it iam:DeleteAccessKey on that user"));
    }
    return found;
  });
}

/** `kept` are the keys that a rotation may not delete. */
function slotFindings(step: IamStep, user: IamUser, kept: ListedKey[]): Finding[] {
  const foreign = unrecordedKeys(step, kept).map(({ id }) => id);
  if (foreign.length === 0) return [];
  const message = `${user.name} has room for two keys, and lockkeeper did not make or adopt ${foreign.join(" or ")}`;
  const fix =
    "record the key in use with `lockkeeper env adopt`, or delete one that is not: " +
    `aws iam delete-access-key --user-name ${user.name} --access-key-id ${foreign[0]}`;
  if (kept.length >= KEY_SLOTS) return [blocker(message, fix)];
  return [warning(`${message}, which will block the rotation after this one`, fix)];
}
