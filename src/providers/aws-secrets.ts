import { LockkeeperError } from "../common/errors.js";
import { AWS_LOGIN, AWS_REGION, type AwsAccess, awsFailure, retryAws, withAwsClient } from "../connectors/aws.js";
import { type Marked, reveal, Secret } from "../contract/marked.js";
import type { PluginContext, Provider } from "../contract/plugin.js";
import { namedRequests, readNamed } from "./named.js";

interface Inputs extends AwsAccess {
  get: Record<string, { secretId: string; versionId?: string; versionStage?: string }>;
}

export const awsSecrets: Provider = {
  description: "Reads secrets from AWS Secrets Manager.",
  example: `values:
  secrets:
    fn::open::aws-secrets:
      region: eu-west-1
      get:
        apiKey:
          secretId: app/api-key
  environmentVariables:
    API_KEY: \${secrets.apiKey}
`,
  // It calls only AWS.
  addressInputs: [],
  schemas: {
    inputs: {
      type: "object",
      properties: {
        region: AWS_REGION,
        login: AWS_LOGIN,
        get: namedRequests(
          {
            secretId: { type: "string", minLength: 1, description: "The secret's name or ARN." },
            versionId: { type: "string", description: "The ID of the version to read." },
            versionStage: {
              type: "string",
              default: "AWSCURRENT",
              description: "The staging label of the version to read.",
            },
          },
          ["secretId"],
        ),
      },
      required: ["region", "get"],
      additionalProperties: false,
    },
    outputs: { type: "object", additionalProperties: { type: "string", secret: true } },
  },

  async open(given: Marked, { host, signal }: PluginContext): Promise<Marked> {
    const inputs = reveal<Inputs>(given);
    const { SecretsManagerClient, GetSecretValueCommand } = await import("@aws-sdk/client-secrets-manager");
    return withAwsClient("cannot read secrets", SecretsManagerClient, inputs, host, (client) =>
      readNamed(inputs.get, async ({ secretId: SecretId, versionId: VersionId, versionStage: VersionStage }) => {
        const what = `cannot read the secret ${SecretId}`;
        const command = new GetSecretValueCommand({ SecretId, VersionId, VersionStage });
        const { SecretString, SecretBinary } = await retryAws(
          () => client.send(command, { abortSignal: signal }),
          signal,
        ).catch((error: unknown) => Promise.reject(awsFailure(what, error)));
        const value = SecretString ?? (SecretBinary && Buffer.from(SecretBinary).toString("base64"));
        if (value === undefined) throw new LockkeeperError("unavailable", `${what}: the answer holds no value`);
        return new Secret(value);
      }),
    );
  },
};
