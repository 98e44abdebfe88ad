// The statements of backup and restore, for an estate that makes its own roles or owns the bucket.
import { type ArchiveGrant, archiveGrantRule } from "../../policy/args.js";
import { auditLockGuardStatement as auditGuard } from "../../policy/audit.js";
import { archiveBucketStatements, archiveGuard, backupStatements, restoreStatements } from "../../policy/backup.js";
import type { ModuleEnv } from "../../policy/module-role.js";
import type { Statement } from "../../policy/statement.js";
import * as plain from "../../validation/aws.js";
import { checkArgs, is, type Rule } from "../args/index.js";

const grantRule = is.required(archiveGrantRule);

/** The policy of the backup function's role. */
export function backupRoleStatements(env: ModuleEnv, grant: ArchiveGrant): Statement[] {
  check("backupRoleStatements", { grant }, { grant: grantRule });
  return backupStatements(env, grant);
}

/** The policy of the restore function's role. `selfArns` are its own aliases, through which a paused restore goes on. */
export function restoreRoleStatements(env: ModuleEnv, grant: ArchiveGrant, selfArns: string[]): Statement[] {
  const alias = plain.arnOf("an alias of the restore function", "lambda", "function:", "function:f:live");
  const rules = { grant: grantRule, selfArns: is.required(is.list(alias, { nonEmpty: true })) };
  check("restoreRoleStatements", { grant, selfArns }, rules);
  return restoreStatements(env, grant, selfArns);
}

/** What a bucket in another account must allow the roles. Its owner also names them in the policy of its key. */
export function archiveBucketPolicyStatements(
  grant: ArchiveGrant,
  backupRoleArn: string,
  restoreRoleArn?: string,
): Statement[] {
  const rules = {
    grant: grantRule,
    backupRoleArn: is.required(plain.roleArn),
    restoreRoleArn: is.orEmpty(plain.roleArn),
  };
  check("archiveBucketPolicyStatements", { grant, backupRoleArn, restoreRoleArn }, rules);
  return archiveBucketStatements(grant, backupRoleArn, restoreRoleArn);
}

/** Denies all but these roles to bypass or change the backup archive's lock, and to delete a version. */
export function archiveBucketGuardStatement(bucketArn: string, breakglassRoleArns: string[]): Statement {
  checkGuard("archiveBucketGuardStatement", bucketArn, breakglassRoleArns);
  return archiveGuard(bucketArn, breakglassRoleArns);
}

/** The same for an audit bucket that the stack neither creates nor adopts. */
export function auditLockGuardStatement(bucketArn: string, breakglassRoleArns: string[]): Statement {
  checkGuard("auditLockGuardStatement", bucketArn, breakglassRoleArns);
  return auditGuard(bucketArn, breakglassRoleArns);
}

function checkGuard(subject: string, bucketArn: string, breakglassRoleArns: string[]): void {
  const roles = is.required(is.list(plain.rolePattern, { nonEmpty: true }));
  const rules = { bucketArn: is.required(plain.bucketArn), breakglassRoleArns: roles };
  check(subject, { bucketArn, breakglassRoleArns }, rules);
}

function check(subject: string, args: Record<string, unknown>, rules: Record<string, Rule>): void {
  checkArgs(`${subject}()`, args, is.object(rules));
}
