import { LockkeeperError } from "../../../common/errors.js";
import {
  type KeyPolicyArgs,
  type KeyPrincipals,
  type KeyRole,
  keyPolicyRule,
  keyPrincipalsFields,
} from "../../policy/args.js";
import { sizedPolicyDocument } from "../../policy/document.js";
import { controlPlane, upkeep, wrappedKeyGuards } from "../../policy/key-guards.js";
import { operatorAudit, rekeyStatements } from "../../policy/operator.js";
import { sharedKeyStatements } from "../../policy/shared-key.js";
import type { Statement } from "../../policy/statement.js";
import * as plain from "../../validation/aws.js";
import { checkArgs, type Infer, is, type Refusals, withoutStack } from "../args/index.js";
import type { Estate } from "./estate.js";

// The public, checked forms of the statement builders. They take plain values: call them inside `apply` for Outputs.

const optionsFields = {
  /** The resolved `keyStatement` of each `ExternalReaderRole`. @default none */
  readerStatements: is.list(is.anyObject<Statement>()),
};
export interface KeyPolicyOptions extends Infer<typeof optionsFields>, KeyPrincipals {}

const optionsRule = is.objectOf<KeyPolicyOptions>({ ...keyPrincipalsFields, ...optionsFields });

/**
 * Sluis's part of the policy of the key behind `keys.sign` and `keys.secrets`. It has no catch-all deny on the key's
 * use, so the key can serve other purposes too. `RoleArgs.keyPolicyStatements` derives the roles for you.
 */
export function sluisKeyPolicyStatements(args: KeyPolicyArgs): Statement[] {
  const statements = sharedKeyStatements(checkArgs("sluisKeyPolicyStatements", args, keyPolicyRule, checkControlPlane));
  return withDistinctSids(statements);
}

export function estateKeyStatements(estate: Estate, roles: KeyRole[], options: KeyPolicyOptions): Statement[] {
  const { readerStatements = [], ...who } = checkArgs("keyPolicyStatements", options, optionsRule, checkControlPlane);
  const { region, accountId: account, instance, conformance } = estate;
  const own = sharedKeyStatements({ region, account, modules: { instance }, roles, conformance, ...who });
  return withDistinctSids([...own, ...readerStatements]);
}

/** A key's policy from lists of statements. It refuses a repeated Sid and a policy over 32 KiB. */
export function keyPolicyDocument(id: string, ...lists: (readonly Statement[])[]): string {
  const rule = is.object({
    id: is.required(is.anyText),
    lists: is.required(is.list(is.list(is.anyObject<Statement>()), { nonEmpty: true })),
  });
  checkArgs("keyPolicyDocument", { id, lists }, rule);
  return sizedPolicyDocument("key", `the key policy "${id}"`, withDistinctSids(lists.flat()), id);
}

/** The root statement of a key of yours: IAM decides who describes, tags and rotates it, and nothing else. */
export function keyUpkeepStatement(accountId: string): Statement {
  checkArgs("keyUpkeepStatement", { accountId }, is.object({ accountId: is.required(is.accountId) }));
  return upkeep(accountId);
}

/** Keeps a key's policy, grants, aliases, disabling and deletion to the named roles. */
export function keyControlPlaneStatements(accountId: string, admins: string[]): Statement[] {
  const shape = {
    accountId: is.required(is.accountId),
    admins: is.required(is.list(plain.rolePattern, { nonEmpty: true })),
  };
  checkArgs("keyControlPlaneStatements", { accountId, admins }, is.object(shape));
  return controlPlane(accountId, admins);
}

/** Keeps the purpose `sluis-signing` to the signing roles, and those roles to that purpose. */
export function wrappedKeyPolicyStatements(signingRoleArns: string[]): Statement[] {
  const rule = is.object({ signingRoleArns: is.required(is.list(plain.roleArn, { nonEmpty: true })) });
  checkArgs("wrappedKeyPolicyStatements", { signingRoleArns }, rule);
  return wrappedKeyGuards(signingRoleArns);
}

/** Throws unless the ARN may name a key administrator: a role, with `*` only for the hash of an SSO role's name. */
export function checkKeyAdmin(arn: string): void {
  checkArgs("checkKeyAdmin", { arn }, is.object({ arn: is.required(plain.rolePattern) }));
}

/** What the role that runs `sluis secrets rekey` needs. `keyArn` is the new key. */
export function rekeyOperatorStatements(
  region: string,
  accountId: string,
  instance: string,
  keyArn: string,
): Statement[] {
  const rule = is.object({
    region: is.required(is.region),
    accountId: is.required(is.accountId),
    instance: is.required(is.instance),
    keyArn: is.required(plain.keyArn),
  });
  checkArgs("rekeyOperatorStatements", { region, accountId, instance, keyArn }, rule);
  return rekeyStatements({ region, accountId, instance }, keyArn);
}

/** Lets an operator's commands write their audit records. */
export function operatorAuditStatements(queueArn: string): Statement[] {
  checkArgs("operatorAuditStatements", { queueArn }, is.object({ queueArn: is.required(plain.queueArn) }));
  return operatorAudit(queueArn);
}

function checkControlPlane({ keyAdmins = [], breakglass = [] }: KeyPrincipals, refusals: Refusals): void {
  if (keyAdmins.length + breakglass.length > 0 || refusals.isMalformed("breakglass")) return;
  const rule = "is required without breakglass, or nobody could ever change the key again";
  refusals.add("keyAdmins", rule, "name the role that applies the stack");
}

function withDistinctSids(statements: Statement[]): Statement[] {
  const seen = new Set<string | undefined>();
  for (const { Sid } of statements) {
    if (Sid && seen.has(Sid)) {
      throw withoutStack(
        new LockkeeperError("invalid", `the key policy repeats the Sid "${Sid}"; pass it once or rename one`),
      );
    }
    seen.add(Sid);
  }
  return statements;
}
