import * as aws from "@pulumi/aws";
import * as pulumi from "@pulumi/pulumi";
import { isPlainObject } from "../../../common/json.js";
import { COMPONENT } from "../../facts/index.js";
import { principalTrust } from "../../policy/audit.js";
import { policyDocument } from "../../policy/document.js";
import { externalReaderKeyStatement } from "../../policy/external-reader.js";
import type { Statement } from "../../policy/statement.js";
import { checkArgs, type Infer, is } from "../args/index.js";
import { outputsOf } from "../outputs.js";
import { checkRead, type ExternalReadPolicyArgs, readFields, readInputs } from "./policy.js";
import { ExternalReader, roleName } from "./reader.js";

const roleFields = {
  /** The role's name. @default the component's name */
  roleName,
  /** A trust policy of your own, as JSON: for IRSA or Pod Identity, say. @default none */
  trustPolicy: is.orOutput(is.textThat("a policy document as JSON text, with a Statement", isPolicyText)),
  /** The one role, user or account that may take the role. @default none */
  trustPrincipalArn: is.trustedArn,
  /** The role's permissions boundary. @default none */
  permissionsBoundaryArn: is.policyArn,
  /** The role's tags. @default none */
  tags: is.tags,
};
/** Give one of `trustPolicy` and `trustPrincipalArn`. */
export interface ExternalReaderRoleArgs
  extends ExternalReadPolicyArgs<pulumi.Input<string>>,
    Infer<typeof roleFields> {}

const rule = is.exactlyOne(
  is.objectOf<ExternalReaderRoleArgs>({ ...readFields, ...roleFields }),
  "trustPolicy",
  "trustPrincipalArn",
);

/** A new role that reads exact secrets that sluis publishes, and nothing else. */
export class ExternalReaderRole extends pulumi.ComponentResource {
  /** The role. */
  readonly roleArn: pulumi.Output<string>;
  /** Its name. */
  readonly roleName: pulumi.Output<string>;
  /** Its policy. */
  readonly policyJson: pulumi.Output<string>;
  /** Lets the role decrypt its secrets: pass it in the key policy's `readerStatements`. It holds no Output. */
  readonly keyStatement: Statement;

  constructor(name: string, given: ExternalReaderRoleArgs, opts?: pulumi.ComponentResourceOptions) {
    const args = checkArgs(`ExternalReaderRole "${name}"`, given, rule, (partial, refusals) => {
      if (partial.roleName === undefined) is.readValue(roleName, name, refusals.at("roleName"));
      checkRead(partial, refusals);
    });
    super(COMPONENT.readerRole, name, {}, opts);
    const { region, accountId, instance, addresses, trustPrincipalArn = "" } = args;
    const role = new aws.iam.Role(
      `${name}-role`,
      {
        name: args.roleName ?? name,
        assumeRolePolicy:
          args.trustPolicy ?? pulumi.output(trustPrincipalArn).apply((arn) => policyDocument([principalTrust(arn)])),
        permissionsBoundary: args.permissionsBoundaryArn,
        tags: args.tags,
      },
      { parent: this },
    );
    this.roleArn = role.arn;
    this.roleName = role.name;
    this.policyJson = new ExternalReader(
      name,
      { ...readInputs(args), roleName: role.name },
      { parent: this },
    ).policyJson;
    this.keyStatement = externalReaderKeyStatement({ region, accountId, instance, addresses }, args.roleName ?? name);
    this.registerOutputs(outputsOf(this));
  }
}

function isPolicyText(text: string): boolean {
  try {
    const document: unknown = JSON.parse(text);
    return isPlainObject(document) && document.Statement !== undefined;
  } catch {
    return false;
  }
}
