import type { Json } from "../../common/json.js";
import { AWS_LOGIN, AWS_REGION } from "../../connectors/aws.js";
import { knownInputs } from "../../connectors/inputs.js";
import type { Finding } from "../../contract/finding.js";
import type { Marked } from "../../contract/marked.js";
import type { PluginContext } from "../../contract/plugin.js";
import type { PublishContext, PublishTarget } from "../../contract/publish-target.js";
import { awsAccount } from "./aws-account.js";
import {
  compareParameter,
  inspectParameter,
  putParameter,
  type SsmPlace,
  ssmAddress,
  ssmValueFaults,
} from "./ssm-parameter.js";
import { type Comparison, defineTarget, exampleOf, textOf, VALUE } from "./target.js";

interface Inputs extends SsmPlace {
  value: Json;
}

export const awsSsm: PublishTarget = defineTarget<Inputs>({
  description: "A parameter in AWS Systems Manager Parameter Store.",
  example: exampleOf(`
aws-ssm:
  region: eu-west-1
  name: /app/api-key
  value: \${apiKey.current}
`),
  schemas: {
    inputs: {
      type: "object",
      properties: {
        region: AWS_REGION,
        login: AWS_LOGIN,
        name: {
          type: "string",
          pattern: "^([\\w.-]+|(/[\\w.-]+){1,15})$",
          description: "The parameter's name, such as /app/db/password.",
        },
        value: VALUE,
        type: {
          enum: ["SecureString", "String"],
          default: "SecureString",
          description: "A String is stored without encryption.",
        },
        keyId: { type: "string", minLength: 1, description: "The KMS key. By default a parameter keeps its key." },
      },
      required: ["region", "name", "value"],
      additionalProperties: false,
    },
  },

  check(inputs: Marked): string[] {
    const { name = "", type, keyId, value } = knownInputs<Inputs>(inputs);
    return [
      ...(/^\/?(aws|ssm)/i.test(name) ? ["AWS reserves parameter names that start with aws or ssm"] : []),
      ...(type === "String" && keyId !== undefined ? ["keyId needs the type SecureString"] : []),
      ...(typeof value === "string" ? ssmValueFaults(value) : []),
    ];
  },
  address: ssmAddress,
  scope: awsAccount,
  publish: (inputs: Inputs, context: PublishContext): Promise<void> =>
    putParameter(inputs, textOf(inputs.value), context),
  compare: (inputs: Inputs, context: PluginContext): Promise<Comparison> =>
    compareParameter(inputs, textOf(inputs.value), context),
  inspect: (inputs: Inputs, context: PluginContext): Promise<Finding[]> =>
    inspectParameter(inputs, () => (inputs.value == null ? undefined : textOf(inputs.value)), context),
});
