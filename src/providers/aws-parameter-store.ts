import { LockkeeperError } from "../common/errors.js";
import { AWS_LOGIN, AWS_REGION, type AwsAccess, awsFailure, retryAws, withAwsClient } from "../connectors/aws.js";
import { type Marked, reveal, Secret } from "../contract/marked.js";
import type { PluginContext, Provider } from "../contract/plugin.js";
import { namedRequests, readNamed } from "./named.js";

interface Inputs extends AwsAccess {
  get: Record<string, { name: string; decrypt?: boolean }>;
}

export const awsParameterStore: Provider = {
  description: "Reads parameters from AWS Systems Manager Parameter Store.",
  example: `values:
  parameters:
    fn::open::aws-parameter-store:
      region: eu-west-1
      get:
        token:
          name: /app/token
          decrypt: true
  environmentVariables:
    TOKEN: \${parameters.token}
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
            name: { type: "string", minLength: 1, description: "A name or ARN, which may end :VERSION or :LABEL." },
            decrypt: { type: "boolean", default: false, description: "Whether to decrypt a SecureString." },
          },
          ["name"],
        ),
      },
      required: ["region", "get"],
      additionalProperties: false,
    },
    outputs: { type: "object", additionalProperties: true },
  },

  async open(given: Marked, { host, signal }: PluginContext): Promise<Marked> {
    const inputs = reveal<Inputs>(given);
    const { SSMClient, GetParameterCommand } = await import("@aws-sdk/client-ssm");
    return withAwsClient("cannot read parameters", SSMClient, inputs, host, (client) =>
      readNamed(inputs.get, async ({ name, decrypt = false }) => {
        const what = `cannot read the parameter ${name}`;
        const command = new GetParameterCommand({ Name: name, WithDecryption: decrypt });
        const { Parameter: { Type, Value } = {} } = await retryAws(
          () => client.send(command, { abortSignal: signal }),
          signal,
        ).catch((error: unknown) => Promise.reject(awsFailure(what, error)));
        if (Value === undefined) throw new LockkeeperError("unavailable", `${what}: the answer holds no value`);
        if (Type === "StringList") return Value.split(",");
        return Type === "String" ? Value : new Secret(Value);
      }),
    );
  },
};
