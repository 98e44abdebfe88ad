import { LockkeeperError } from "../common/errors.js";
import { INFISICAL_LOGIN, type InfisicalLogin, infisicalUrl } from "../connectors/infisical.js";
import { readService } from "../connectors/service-api.js";
import { type Marked, reveal, Secret } from "../contract/marked.js";
import type { PluginContext, Provider } from "../contract/plugin.js";
import { namedRequests, readNamed } from "./named.js";

interface Request {
  projectId: string;
  environment: string;
  secretKey: string;
  secretPath?: string;
  type?: string;
}

interface Inputs {
  login: InfisicalLogin;
  get: Record<string, Request>;
}

type Answer = { secret: { secretValue: string; secretValueHidden?: boolean } };

export const infisicalSecrets: Provider = {
  description: "Reads secrets from Infisical.",
  example: `values:
  secrets:
    fn::open::infisical-secrets:
      login:
        fn::open::infisical-login:
          oidc:
            identityId: 3f2b8c1e-5d4a-4e6f-9a7b-0c1d2e3f4a5b
      get:
        apiKey:
          projectId: 9c8d7e6f-1a2b-4c3d-8e4f-5a6b7c8d9e0f
          environment: prod
          secretKey: API_KEY
  environmentVariables:
    API_KEY: \${secrets.apiKey}
`,
  addressInputs: ["login"],
  schemas: {
    inputs: {
      type: "object",
      properties: {
        login: INFISICAL_LOGIN,
        get: namedRequests(
          {
            projectId: { type: "string", minLength: 1, description: "The project's ID." },
            environment: { type: "string", minLength: 1, description: "The environment's slug, such as prod." },
            secretKey: { type: "string", minLength: 1, description: "The secret's name." },
            secretPath: { type: "string", default: "/", description: "The folder." },
            type: {
              type: "string",
              enum: ["shared", "personal"],
              default: "shared",
              description: "The shared value, or a personal override.",
            },
          },
          ["projectId", "environment", "secretKey"],
        ),
      },
      required: ["login", "get"],
      additionalProperties: false,
    },
    outputs: { type: "object", additionalProperties: { type: "string", secret: true } },
  },

  async open(given: Marked, context: PluginContext): Promise<Marked> {
    const { login, get } = reveal<Inputs>(given);
    // Infisical would answer from the token's own environment and folder, whichever were asked for.
    if (login.accessToken.trim().startsWith("st.")) {
      throw new LockkeeperError("invalid", "login.accessToken is a service token; sign in as a machine identity");
    }
    return readNamed(get, (request) => readSecret(login, request, context));
  },
};

async function readSecret(
  { siteUrl, accessToken }: InfisicalLogin,
  { projectId, environment, secretKey, secretPath, type = "shared" }: Request,
  context: PluginContext,
): Promise<Secret> {
  const folder = secretPath || "/";
  // Version 4 of this call is missing from older self-hosted servers.
  const url = infisicalUrl(siteUrl, ["v3", "secrets", "raw", secretKey], {
    workspaceId: projectId,
    environment,
    secretPath: folder,
    type,
    expandSecretReferences: "true",
    include_imports: "true",
  });
  const what = `cannot read ${secretKey} in ${folder} of the Infisical environment ${environment}`;
  const { secret } = await readService<Answer>(
    { what, url, token: accessToken },
    (body) => typeof body.secret?.secretValue === "string",
    context,
  );
  // A hidden value is replaced by a placeholder.
  if (!secret.secretValueHidden) return new Secret(secret.secretValue);
  throw new LockkeeperError("service-denied", `${what}: the identity may describe it, but not read its value`);
}
