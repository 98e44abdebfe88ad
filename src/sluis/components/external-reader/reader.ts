import * as aws from "@pulumi/aws";
import * as pulumi from "@pulumi/pulumi";
import { COMPONENT } from "../../facts/index.js";
import { checkArgs, type Infer, is, type Rule, whenResolved } from "../args/index.js";
import { outputsOf } from "../outputs.js";
import { checkRead, type ExternalReadPolicyArgs, externalReadPolicy, readFields, readInputs } from "./policy.js";

export const roleName: Rule<string> = is.textThat(
  "an IAM role's name: 1 to 64 letters, digits and +=,.@_-",
  /^[\w+=,.@-]{1,64}$/,
);
const policyName = is.textThat("an IAM policy's name: 1 to 128 letters, digits and +=,.@_-", /^[\w+=,.@-]{1,128}$/);

const readerFields = {
  /** The name of the consumer's role. */
  roleName: is.required(is.orOutput(roleName)),
  /** The inline policy's name. @default `sluis-external-<name>` */
  policyName,
};
export interface ExternalReaderArgs extends ExternalReadPolicyArgs<pulumi.Input<string>>, Infer<typeof readerFields> {}

const rule = is.objectOf<ExternalReaderArgs>({ ...readFields, ...readerFields });

/** Lets a role that exists read exact secrets that sluis publishes, through an inline policy. */
export class ExternalReader extends pulumi.ComponentResource {
  /** The attached policy. */
  readonly policyJson: pulumi.Output<string>;

  constructor(name: string, given: ExternalReaderArgs, opts?: pulumi.ComponentResourceOptions) {
    const defaultName = `sluis-external-${name}`;
    const args = checkArgs(`ExternalReader "${name}"`, given, rule, (partial, refusals) => {
      if (partial.policyName === undefined) is.readValue(policyName, defaultName, refusals.at("policyName"));
      checkRead(partial, refusals);
    });
    super(COMPONENT.reader, name, {}, opts);
    this.policyJson = whenResolved(readInputs(args), externalReadPolicy);
    new aws.iam.RolePolicy(
      `${name}-policy`,
      { name: args.policyName ?? defaultName, role: args.roleName, policy: this.policyJson },
      { parent: this },
    );
    this.registerOutputs(outputsOf(this));
  }
}
