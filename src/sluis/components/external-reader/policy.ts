import type * as pulumi from "@pulumi/pulumi";
import { isReference } from "../../facts/index.js";
import { policyDocument } from "../../policy/document.js";
import { externalReadStatements } from "../../policy/external-reader.js";
import { keyArn } from "../../validation/aws.js";
import { checkArgs, checkPolicySize, draft, type Infer, is, type Refusals, type Retyped } from "../args/index.js";

export const readFields = {
  /** The installation's region. */
  region: is.required(is.region),
  /** The installation's account id. */
  accountId: is.required(is.accountId),
  /** The installation's name. */
  instance: is.required(is.instance),
  /** At least one `external/<kind>/<id>`, with no wildcard and no repeat. */
  addresses: is.required(
    is.list(
      is.textThat("an exact address, external/<kind>/<id>, in lower case: no wildcard and no prefix", (address) =>
        isReference(address, "external"),
      ),
      { nonEmpty: true, unique: true },
    ),
  ),
  /** The key behind the installation's `keys.secrets`. @default none */
  secretsKeyArn: is.keyArn,
  /** The installation's `parameterKeyArn`, in place of `secretsKeyArn`. @default none */
  parameterKeyArn: is.keyArn,
};
/** Exact secrets that an installation publishes. `Arn` is a string, or for a component also an Output. */
export interface ExternalReadPolicyArgs<Arn = string>
  extends Retyped<Infer<typeof readFields>, "secretsKeyArn" | "parameterKeyArn", Arn> {}

type ReadInputs = ExternalReadPolicyArgs<pulumi.Input<string>>;

/** The part of a component's arguments that says what is read. */
export function readInputs(args: ReadInputs): ReadInputs {
  const { region, accountId, instance, addresses, secretsKeyArn, parameterKeyArn } = args;
  return { region, accountId, instance, addresses, secretsKeyArn, parameterKeyArn };
}

export function checkRead(args: Partial<ReadInputs>, refusals: Refusals): void {
  refusals.exclusive("secretsKeyArn", args.secretsKeyArn, { parameterKeyArn: args.parameterKeyArn });
  if (refusals.count > 0) return;
  const statements = externalReadStatements(draft(readInputs(args as ReadInputs)));
  checkPolicySize(refusals, "addresses", "role", "the reader's policy", statements);
}

/** The IAM policy, as JSON, of a consumer that reads exactly these secrets. */
export function externalReadPolicy(args: ExternalReadPolicyArgs): string {
  const rule = is.objectOf<ExternalReadPolicyArgs>({ ...readFields, secretsKeyArn: keyArn, parameterKeyArn: keyArn });
  return policyDocument(externalReadStatements(checkArgs("externalReadPolicy()", args, rule, checkRead)));
}
