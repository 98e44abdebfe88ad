import type { AssumeRoleRequest, Credentials as Keys } from "@aws-sdk/client-sts";
import { DURATION_PATTERN, HOUR, MINUTE, parseDuration, SECOND } from "../common/duration.js";
import { isLockkeeperError, LockkeeperError, messageOf } from "../common/errors.js";
import {
  AWS_LOGIN,
  AWS_REGION,
  type AwsLogin,
  awsClientConfig,
  awsFailure,
  retryAws,
  withAwsClient,
} from "../connectors/aws.js";
import { inputNames, knownInputs } from "../connectors/inputs.js";
import { issuerOf, SUBJECT_ATTRIBUTES, type SubjectAttribute } from "../contract/issuer.js";
import { type Marked, markSecrets, reveal, scrub } from "../contract/marked.js";
import type { PluginContext, Provider } from "../contract/plugin.js";
import type { Schema } from "../contract/schema.js";
import { shortLived } from "./short-lived.js";

interface Role {
  roleArn: string;
  sessionName?: string;
  duration?: string;
  externalId?: string;
  policyArns?: string[];
  region?: string;
}

interface Inputs {
  oidc?: Role & { subjectAttributes?: SubjectAttribute[] };
  static?: AwsLogin;
  machine?: { profile?: string };
  assumeRole?: Role;
}

/** Keys with a session token expire, though they do not always say when. */
type Session = AwsLogin & { expiration?: Date };

const SOURCES = ["oidc", "static", "machine"];
const ROLE: Record<string, Schema> = {
  // As STS has it. Services that imitate STS name their roles in other forms.
  roleArn: { type: "string", minLength: 20, maxLength: 2048, description: "The role's ARN." },
  sessionName: {
    type: "string",
    minLength: 2,
    default: "lockkeeper",
    description: "The session's name, which CloudTrail shows.",
  },
  duration: {
    type: "string",
    pattern: DURATION_PATTERN,
    default: "1h",
    description: "How long the credentials last, from 15m to 12h.",
  },
  policyArns: {
    type: "array",
    items: { type: "string" },
    maxItems: 10,
    description: "Up to 10 managed policies that narrow what the session may do.",
  },
  region: AWS_REGION,
};

export const awsLogin: Provider = {
  description: "AWS credentials: a role assumed by OIDC, static keys or the machine's own.",
  example: `values:
  aws:
    login:
      fn::open::aws-login:
        oidc:
          roleArn: arn:aws:iam::111122223333:role/deploy
          sessionName: deploy
          duration: 1h
  environmentVariables:
    AWS_ACCESS_KEY_ID: \${aws.login.accessKeyId}
    AWS_SECRET_ACCESS_KEY: \${aws.login.secretAccessKey}
    AWS_SESSION_TOKEN: \${aws.login.sessionToken}
`,
  // It calls only AWS.
  addressInputs: [],
  shortLived: shortLived(["accessKeyId", "secretAccessKey", "sessionToken"], "oidc"),
  schemas: {
    inputs: {
      type: "object",
      properties: {
        oidc: {
          type: "object",
          description: "A role that trusts lockkeeper's OIDC issuer.",
          properties: {
            ...ROLE,
            duration: {
              type: "string",
              pattern: DURATION_PATTERN,
              description:
                "How long the credentials last, from 15m to 12h. By default 2h, or 1h if the role allows no more.",
            },
            subjectAttributes: SUBJECT_ATTRIBUTES,
          },
          required: ["roleArn"],
          additionalProperties: false,
        },
        static: { ...AWS_LOGIN, description: "Keys to use as they are.", additionalProperties: false },
        machine: {
          type: "object",
          description: "Use the machine's credential chain: variables, shared files, SSO, or its own role.",
          properties: {
            profile: {
              type: "string",
              minLength: 1,
              description: "A profile of the shared files. By default AWS_PROFILE, or the default one.",
            },
          },
          additionalProperties: false,
        },
        assumeRole: {
          type: "object",
          description: "A role to assume with those credentials.",
          properties: {
            ...ROLE,
            roleArn: { type: "string", pattern: "^arn:[a-z-]+:iam::\\d{12}:role/.+", description: "The role's ARN." },
            externalId: {
              type: "string",
              minLength: 2,
              description: "The external ID, if the role's trust policy asks for one.",
            },
          },
          required: ["roleArn"],
          additionalProperties: false,
        },
      },
      additionalProperties: false,
    },
    outputs: AWS_LOGIN,
  },

  check(inputs: Marked): string[] {
    const names = inputNames(inputs);
    if (names === undefined) return [];
    if (SOURCES.filter((name) => names.includes(name)).length !== 1)
      return ["give one of oidc, static keys, or `machine: {}` for this machine's credentials"];
    return (["oidc", "assumeRole"] as const).flatMap((name) => {
      const duration = parseDuration(knownInputs<Inputs>(inputs)[name]?.duration ?? "1h", `${name}.duration`);
      return duration < 15 * MINUTE || duration > 12 * HOUR ? [`${name}.duration must be from 15m to 12h`] : [];
    });
  },

  async open(given: Marked, context: PluginContext): Promise<Marked> {
    const inputs = reveal<Inputs>(given);
    const source: Session =
      inputs.static ??
      (await (inputs.oidc ? oidcLogin(inputs.oidc, context) : machineLogin(inputs.machine?.profile, context)));
    const login = inputs.assumeRole ? await assumeRole(source, inputs.assumeRole, context) : source;
    const { accessKeyId, secretAccessKey, sessionToken } = login;
    if (sessionToken) context.expires?.({ texts: [secretAccessKey, sessionToken], at: login.expiration?.getTime() });
    return markSecrets({ accessKeyId, secretAccessKey, ...(sessionToken && { sessionToken }) }, AWS_LOGIN);
  },
};

async function machineLogin(profile: string | undefined, { host }: PluginContext): Promise<Session> {
  const { maxAttempts, requestHandler } = awsClientConfig({}, host);
  const { defaultProvider } = await import("@aws-sdk/credential-provider-node");
  try {
    // A server must see keys that were renewed on disk since it started.
    return await defaultProvider({ profile, ignoreCache: true, clientConfig: { maxAttempts, requestHandler } })();
  } catch (error) {
    throw awsFailure("cannot sign in to AWS", error);
  }
}

async function oidcLogin(role: NonNullable<Inputs["oidc"]>, context: PluginContext): Promise<Session> {
  const { host, signal } = context;
  const { subjectAttributes } = role;
  const token = await issuerOf(context).sign({ kind: "login", audiencePrefix: "aws", subjectAttributes });
  const { STSClient, AssumeRoleWithWebIdentityCommand } = await import("@aws-sdk/client-sts");
  // The call is not signed. Without keys, the SDK would look for the machine's.
  const access = { login: { accessKeyId: "", secretAccessKey: "" }, region: regionOf(role) };
  try {
    return await withAwsClient(`cannot assume ${role.roleArn}`, STSClient, access, host, async (sts) => {
      const assume = (duration: string): Promise<{ Credentials?: Keys }> => {
        const command = new AssumeRoleWithWebIdentityCommand({ ...sessionOf(role, duration), WebIdentityToken: token });
        return retryAws(() => sts.send(command, { abortSignal: signal }), signal, "IDPCommunicationErrorException");
      };
      // ESC asks for two hours, and a role allows one unless it was told otherwise.
      const answer = await assume(role.duration ?? "2h").catch((error: unknown) => {
        if (role.duration !== undefined || !messageOf(error).includes("MaxSessionDuration")) throw error;
        return assume("1h");
      });
      return loginOf(answer.Credentials);
    });
  } catch (error) {
    if (!isLockkeeperError(error)) throw error;
    const fix = `; compare the role's trust with \`lockkeeper issuer trust aws ${context.environment}\`, and run \`lockkeeper issuer verify\``;
    const isDistrust = /AccessDenied|InvalidIdentityToken|InvalidParameterValue/.test(error.message);
    throw new LockkeeperError(error.code, scrub(error.message, [token]) + (isDistrust ? fix : ""));
  }
}

async function assumeRole(login: AwsLogin, role: Role, { host, signal }: PluginContext): Promise<Session> {
  const { STSClient, AssumeRoleCommand } = await import("@aws-sdk/client-sts");
  const command = new AssumeRoleCommand({ ...sessionOf(role, role.duration ?? "1h"), ExternalId: role.externalId });
  return withAwsClient(
    `cannot assume ${role.roleArn}`,
    STSClient,
    { login, region: regionOf(role) },
    host,
    async (sts) => loginOf((await sts.send(command, { abortSignal: signal })).Credentials),
  );
}

function sessionOf({ roleArn, sessionName = "lockkeeper", policyArns }: Role, duration: string): AssumeRoleRequest {
  return {
    RoleArn: roleArn,
    // It is often made from the caller's name, which can hold what STS refuses.
    RoleSessionName: sessionName.replace(/[^\w+=,.@-]/g, "-").slice(0, 64),
    DurationSeconds: Math.round(parseDuration(duration, "duration") / SECOND),
    PolicyArns: policyArns?.map((arn) => ({ arn })),
  };
}

/** Each of AWS's partitions has an STS of its own. */
function regionOf({ region, roleArn }: Role): string {
  const usual = { "aws-cn": "cn-north-1", "aws-us-gov": "us-gov-west-1" }[roleArn.split(":")[1] as string];
  return region ?? usual ?? (process.env.AWS_REGION || "us-east-1");
}

function loginOf(keys: Keys | undefined): Session {
  if (!keys?.AccessKeyId || !keys.SecretAccessKey) throw new Error("STS returned no credentials");
  return {
    accessKeyId: keys.AccessKeyId,
    secretAccessKey: keys.SecretAccessKey,
    sessionToken: keys.SessionToken,
    expiration: keys.Expiration,
  };
}
