import { LockkeeperError } from "../common/errors.js";
import { isPlainObject, mapValues } from "../common/json.js";
import { AWS_LOGIN, AWS_REGION, type AwsAccess, type AwsClientConfig, withAwsClient } from "../connectors/aws.js";
import { parseExactJson } from "../connectors/exact-json.js";
import { exactlyOneOf } from "../connectors/inputs.js";
import { inputAt, SERVER_NAME } from "../connectors/service-api.js";
import {
  HCP_TERRAFORM,
  type RemoteBackend,
  readWorkspaceOutputs,
  type TerraformOutput,
} from "../connectors/terraform-cloud.js";
import { type Marked, reveal, Secret } from "../contract/marked.js";
import type { PluginContext, Provider } from "../contract/plugin.js";

interface S3Backend extends AwsAccess {
  bucket: string;
  key: string;
}

interface Inputs {
  backend: { s3: S3Backend } | { remote: RemoteBackend };
}

type Outputs = Record<string, TerraformOutput>;

const LARGEST_STATE = 64 * 2 ** 20;

export const terraformState: Provider = {
  description: "Reads the outputs of a Terraform or OpenTofu state, in S3 or HCP Terraform.",
  example: `values:
  network:
    fn::open::terraform-state:
      backend:
        s3:
          region: eu-west-1
          bucket: acme-state
          key: network/terraform.tfstate
  pulumiConfig:
    vpcId: \${network.outputs.vpc_id}
`,
  addressInputs: ["backend"],
  schemas: {
    inputs: {
      type: "object",
      properties: {
        backend: {
          type: "object",
          description: "Where the state is kept: either s3 or remote.",
          properties: {
            s3: {
              type: "object",
              description: "A state file in an S3 bucket.",
              properties: {
                login: AWS_LOGIN,
                region: AWS_REGION,
                // It becomes part of a host name.
                bucket: { type: "string", pattern: "^[\\w.-]+$", description: "The bucket's name." },
                key: {
                  type: "string",
                  minLength: 1,
                  description: "The state file's whole key, with any workspace prefix.",
                },
              },
              required: ["region", "bucket", "key"],
              additionalProperties: false,
            },
            remote: {
              type: "object",
              description: "A workspace in HCP Terraform or Terraform Enterprise.",
              properties: {
                hostname: {
                  type: "string",
                  pattern: SERVER_NAME,
                  default: HCP_TERRAFORM,
                  description: "The server's host name.",
                },
                organization: { type: "string", minLength: 1, description: "The organization's name." },
                workspace: { type: "string", minLength: 1, description: "The workspace's name." },
                token: {
                  type: "string",
                  minLength: 1,
                  secret: true,
                  description: "An API token that may read the workspace's state outputs.",
                },
              },
              required: ["organization", "workspace", "token"],
              additionalProperties: false,
            },
          },
          additionalProperties: false,
        },
      },
      required: ["backend"],
      additionalProperties: false,
    },
    outputs: {
      type: "object",
      properties: { outputs: { type: "object", additionalProperties: true } },
      required: ["outputs"],
    },
  },

  check: (inputs: Marked): string[] =>
    exactlyOneOf(inputAt(inputs, "backend"), "s3", "remote").map((fault) => `backend: ${fault}`),

  async open(given: Marked, context: PluginContext): Promise<Marked> {
    const { backend } = reveal<Inputs>(given);
    const outputs = await ("s3" in backend
      ? readBucketOutputs(backend.s3, context)
      : readWorkspaceOutputs(backend.remote, context));
    return { outputs: mapValues(outputs, ({ value, sensitive }) => (sensitive ? new Secret(value) : value)) };
  },
};

async function readBucketOutputs(backend: S3Backend, { host, signal }: PluginContext): Promise<Outputs> {
  const { bucket: Bucket, key: Key } = backend;
  const what = `cannot read the Terraform state s3://${Bucket}/${Key}`;
  const { S3Client, GetObjectCommand } = await import("@aws-sdk/client-s3");
  class Client extends S3Client {
    constructor(config: AwsClientConfig) {
      // Stores that imitate S3 seldom have a host name for each bucket.
      super({ ...config, forcePathStyle: Boolean(process.env.AWS_ENDPOINT_URL_S3 || process.env.AWS_ENDPOINT_URL) });
    }
  }
  const text = await withAwsClient(what, Client, backend, host, async (s3) => {
    const { Body, ContentLength = 0 } = await s3.send(new GetObjectCommand({ Bucket, Key }), { abortSignal: signal });
    if (ContentLength > LARGEST_STATE) throw new LockkeeperError("limit", `${what}: it is larger than 64 MiB`);
    return (await Body?.transformToString()) ?? "";
  });
  return outputsOf(what, text);
}

/** A state holds every secret of its resources, so no error quotes any of it. */
function outputsOf(what: string, text: string): Outputs {
  const state = parseExactJson<{ version?: unknown; encrypted_data?: unknown; outputs?: unknown } | null>(text);
  if (state?.encrypted_data) throw new LockkeeperError("unsupported", `${what}: OpenTofu has encrypted it`);
  if (typeof state?.version === "number" && state.version !== 4) {
    const reason = `its format is version ${state.version}; only 4 is read, which Terraform has written since 0.12`;
    throw new LockkeeperError("unsupported", `${what}: ${reason}`);
  }
  const outputs = state?.version === 4 ? state.outputs : undefined;
  if (isPlainObject(outputs) && Object.values(outputs).every((each) => isPlainObject(each) && "value" in each)) {
    return outputs as unknown as Outputs;
  }
  throw new LockkeeperError("invalid", `${what}: it is not a state file; check the key`);
}
