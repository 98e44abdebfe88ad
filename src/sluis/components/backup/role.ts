import type * as pulumi from "@pulumi/pulumi";
import { aliasArn, aliasesOf, asFolder, bucketArn, functionArn, logGroupArn } from "../../facts/index.js";
import type { ArchiveGrant } from "../../policy/args.js";
import { backupStatements, keepRestoreIdentity, restoreStatements } from "../../policy/backup.js";
import type { ModuleEnv } from "../../policy/module-role.js";
import type { Statement } from "../../policy/statement.js";
import type { Resolved } from "../args/index.js";
import { queueArnOf } from "../audit/queue-url.js";
import type { ArchiveArgs, BackupCommonArgs } from "./args.js";
import type { FunctionPlan } from "./plan.js";

/** The arguments that a role's policy names, any of which may be an Output. */
export interface RoleInputs extends Pick<BackupCommonArgs, "state" | "parameterKeyArn" | "auditQueueUrl"> {
  blobBucketArn?: pulumi.Input<string> | undefined;
  archive: Pick<ArchiveArgs, "bucket" | "prefix" | "versioned" | "sseKeyArn">;
}

export function roleInputs({ state, parameterKeyArn, auditQueueUrl, storage, archive }: BackupCommonArgs): RoleInputs {
  const { bucket, prefix, versioned, sseKeyArn } = archive;
  const blobBucketArn = storage.bucketArn;
  return { state, parameterKeyArn, auditQueueUrl, blobBucketArn, archive: { bucket, prefix, versioned, sseKeyArn } };
}

export function archiveGrant(instance: string, archive: Resolved<RoleInputs["archive"]>): ArchiveGrant {
  const { bucket, prefix, versioned = true, sseKeyArn } = archive;
  return { bucketArn: bucketArn(bucket), instance, prefix: asFolder(prefix), versioned, sseKeyArn };
}

export function roleStatements({ role, args, functionName }: FunctionPlan, values: Resolved<RoleInputs>): Statement[] {
  const env: ModuleEnv = {
    region: args.region,
    account: args.accountId,
    modules: { instance: args.instance },
    bucketArn: values.blobBucketArn,
    blobPrefix: args.blobPrefix,
    tableArns: values.state.tables,
    tableKeyArn: values.state.keyArn,
    parameterKeyArn: values.parameterKeyArn,
    queueArn: values.auditQueueUrl ? queueArnOf(values.auditQueueUrl) : undefined,
    logGroupArns: { [role]: logGroupArn(args, functionName) },
    minterRefs: args.minterRefs,
    telemetryAudiences: args.additionalWebIdentityAudiences,
  };
  const archive = archiveGrant(args.instance, values.archive);
  if (role === "backup") return backupStatements(env, archive);
  const selfArns = aliasesOf(role).map((alias) => aliasArn(functionArn(args, functionName), alias));
  return [...restoreStatements(env, archive, selfArns), keepRestoreIdentity(env)];
}
