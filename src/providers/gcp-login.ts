import { DURATION_PATTERN, HOUR, parseDuration, SECOND } from "../common/duration.js";
import { LockkeeperError } from "../common/errors.js";
import type { Json, JsonObject } from "../common/json.js";
import { callGoogle, GOOGLE_LOGIN, type GoogleLogin } from "../connectors/google.js";
import { exactlyOneOf, knownInputs } from "../connectors/inputs.js";
import { issuerOf, SUBJECT_ATTRIBUTES, type SubjectAttribute } from "../contract/issuer.js";
import { type Marked, markSecrets, reveal } from "../contract/marked.js";
import type { PluginContext, Provider } from "../contract/plugin.js";
import type { Schema } from "../contract/schema.js";
import { timeOf } from "./expiry.js";

interface Impersonation {
  serviceAccount?: string;
  tokenLifetime?: string;
}

interface Federation extends Impersonation {
  workloadPoolId: string;
  providerId: string;
  region?: string;
  subjectAttributes?: SubjectAttribute[];
}

interface Inputs {
  project: number | string;
  oidc?: Federation;
  accessToken?: Impersonation & { accessToken: string };
}

type Token = Pick<GoogleLogin, "accessToken" | "expiry">;

const NOT_A_NUMBER = "project must be the project's number, and not its ID; `gcloud projects describe ID` shows it";
const SCOPE = "https://www.googleapis.com/auth/cloud-platform";
const IMPERSONATION: Record<string, Schema> = {
  serviceAccount: { type: "string", description: "The e-mail address of the service account to act as." },
  tokenLifetime: {
    type: "string",
    pattern: `^$|${DURATION_PATTERN}`,
    default: "1h",
    description: "How long the service account's token lasts, up to 12h.",
  },
};

export const gcpLogin: Provider = {
  description: "A Google Cloud access token, by OIDC or from another token.",
  example: `values:
  gcp:
    login:
      fn::open::gcp-login:
        project: 123456789012
        oidc:
          workloadPoolId: lockkeeper
          providerId: lockkeeper
          serviceAccount: deploy@shop-prod.iam.gserviceaccount.com
  environmentVariables:
    GOOGLE_PROJECT: \${gcp.login.project}
    GOOGLE_OAUTH_ACCESS_TOKEN: \${gcp.login.accessToken}
    CLOUDSDK_AUTH_ACCESS_TOKEN: \${gcp.login.accessToken}
`,
  // It calls only Google.
  addressInputs: [],
  // Only a token that was given to it, and is passed on, has no expiry.
  shortLived(_inputs: JsonObject, output: Json): string[] {
    const { accessToken, expiry } = output as unknown as GoogleLogin;
    return expiry ? [accessToken, expiry] : [];
  },
  schemas: {
    inputs: {
      type: "object",
      properties: {
        project: {
          description: "The project's number, and not its ID.",
          anyOf: [{ type: "number" }, { type: "string" }],
        },
        oidc: {
          type: "object",
          description: "A workload identity pool's provider that trusts lockkeeper's OIDC issuer.",
          properties: {
            workloadPoolId: { type: "string", description: "The workload identity pool's ID." },
            providerId: { type: "string", description: "The provider's ID in that pool." },
            ...IMPERSONATION,
            region: { type: "string", default: "global", description: "The pool's location." },
            subjectAttributes: SUBJECT_ATTRIBUTES,
          },
          required: ["workloadPoolId", "providerId", "serviceAccount"],
          additionalProperties: false,
        },
        accessToken: {
          type: "object",
          description: "A token to use as it is, or to impersonate a service account with.",
          properties: {
            accessToken: { type: "string", secret: true, description: "An OAuth 2.0 access token." },
            ...IMPERSONATION,
          },
          required: ["accessToken"],
          additionalProperties: false,
        },
      },
      required: ["project"],
      additionalProperties: false,
    },
    outputs: GOOGLE_LOGIN,
  },

  check(inputs: Marked): string[] {
    const lifetimes = (["oidc", "accessToken"] as const).flatMap((name) => {
      const lifetime = lifetimeOf(knownInputs<Inputs>(inputs)[name] ?? {});
      return lifetime < SECOND || lifetime > 12 * HOUR ? [`${name}.tokenLifetime must be from 1s to 12h`] : [];
    });
    const { project } = knownInputs<Inputs>(inputs);
    const isId = typeof project === "string" && !/^\d{1,15}$/.test(project);
    return [...exactlyOneOf(inputs, "oidc", "accessToken"), ...lifetimes, ...(isId ? [NOT_A_NUMBER] : [])];
  },

  async open(given: Marked, context: PluginContext): Promise<Marked> {
    const { project, oidc, accessToken: own } = reveal<Inputs>(given);
    const token = await (oidc
      ? byOidc(project, oidc, context)
      : byToken(own as Required<Inputs>["accessToken"], context));
    context.expires?.({ texts: [token.accessToken], at: timeOf(token.expiry) });
    return markSecrets({ project: Number(project), ...token, tokenType: "Bearer" }, GOOGLE_LOGIN);
  },
};

function lifetimeOf({ tokenLifetime }: Impersonation): number {
  return parseDuration(tokenLifetime || "1h", "tokenLifetime");
}

async function byOidc(project: Inputs["project"], oidc: Federation, context: PluginContext): Promise<Token> {
  const { workloadPoolId, providerId, subjectAttributes } = oidc;
  const location = oidc.region || "global";
  const provider = `projects/${project}/locations/${location}/workloadIdentityPools/${workloadPoolId}/providers/${providerId}`;
  const form = {
    grant_type: "urn:ietf:params:oauth:grant-type:token-exchange",
    audience: `//iam.googleapis.com/${provider}`,
    scope: SCOPE,
    requested_token_type: "urn:ietf:params:oauth:token-type:access_token",
    subject_token_type: "urn:ietf:params:oauth:token-type:jwt",
    subject_token: await issuerOf(context).sign({ kind: "login", audiencePrefix: "gcp", subjectAttributes }),
  };
  const trust = `compare the trust with \`lockkeeper issuer trust gcp ${context.environment}\`, and run \`lockkeeper issuer verify\``;
  const fixes = { 400: location === "global" ? trust : `leave region out unless the pool is regional, and ${trust}` };
  const what = `cannot sign in to ${provider}`;
  const request = { url: "https://sts.googleapis.com/v1/token", form, fixes };
  const { access_token } = await callGoogle<{ access_token: string }>(what, request, context);
  if (!access_token) throw new LockkeeperError("unavailable", `${what}: the answer holds no token`);
  return impersonate(access_token, oidc, trust, context);
}

async function byToken(own: Required<Inputs>["accessToken"], context: PluginContext): Promise<Token> {
  if (!own.serviceAccount) return { accessToken: own.accessToken };
  const fix = "grant the token's owner roles/iam.serviceAccountTokenCreator on that account";
  return impersonate(own.accessToken, own, fix, context);
}

/** `fix` is for a caller that may not. */
async function impersonate(source: string, as: Impersonation, fix: string, context: PluginContext): Promise<Token> {
  const lifetime = lifetimeOf(as);
  const account = encodeURIComponent(as.serviceAccount ?? "");
  const longer = "more than 1h needs the organisation policy iam.allowServiceAccountCredentialLifetimeExtension";
  const request = {
    url: `https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/${account}:generateAccessToken`,
    accessToken: source,
    json: { scope: [SCOPE], lifetime: `${Math.round(lifetime / SECOND)}s` },
    fixes: { 403: fix, ...(lifetime > HOUR && { 400: longer }) },
  };
  const what = `cannot impersonate ${as.serviceAccount}`;
  const { accessToken, expireTime } = await callGoogle<Record<"accessToken" | "expireTime", string>>(
    what,
    request,
    context,
  );
  if (!accessToken) throw new LockkeeperError("unavailable", `${what}: the answer holds no token`);
  return { accessToken, ...(expireTime && { expiry: expireTime }) };
}
