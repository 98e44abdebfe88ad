import { archiveFolder, GENERATED, parameterArn, viaService } from "../facts/index.js";
import { INVOKE, KEY_DECRYPT, OBJECT_READ, OBJECT_WRITE } from "./actions.js";
import type { ArchiveGrant } from "./args.js";
import { denyRestoreIdentity, keyViaSsm } from "./grants.js";
import { lockGuard } from "./lock-guard.js";
import { type ModuleEnv, moduleRoleStatements, siteOf } from "./module-role.js";
import { allow, deny, forPrincipal, type Statement, sortedSet } from "./statement.js";

/** Reads every module and writes the archive. It is denied the identity, so it cannot open what it wrote. */
export function backupStatements(env: ModuleEnv, archive: ArchiveGrant): Statement[] {
  return [
    ...moduleRoleStatements(env, { name: "backup", hosts: ["backup"] }),
    ...archiveAccess("Sluis", archive, OBJECT_WRITE),
    ...archiveKey(archive, ["kms:Decrypt", "kms:GenerateDataKey"]),
    ...denyRestoreIdentity(siteOf(env)),
  ];
}

/** Reads the archive and the identity, and writes every module. A paused restore continues through `selfArns`. */
export function restoreStatements(env: ModuleEnv, archive: ArchiveGrant, selfArns: readonly string[]): Statement[] {
  const identity = parameterArn(siteOf(env), GENERATED.restoreIdentity);
  return [
    ...moduleRoleStatements(env, { name: "restore", hosts: ["backup"] }),
    ...archiveAccess("Sluis", archive, OBJECT_READ),
    ...archiveKey(archive, KEY_DECRYPT),
    allow("SluisRestoreIdentity", ["ssm:GetParameter"], identity),
    ...keyViaSsm("SluisRestoreIdentityKey", KEY_DECRYPT, env.parameterKeyArn, [identity]),
    allow("SluisRestoreSelf", INVOKE, sortedSet(selfArns)),
  ];
}

/** The identity lies among the parameters of the module that the restore role hosts, and so may write. */
export function keepRestoreIdentity(env: ModuleEnv): Statement {
  const identity = parameterArn(siteOf(env), GENERATED.restoreIdentity);
  return deny("SluisKeepRestoreIdentity", ["ssm:PutParameter", "ssm:DeleteParameter*"], identity);
}

/** The bucket's side of the roles' grants, which a bucket in another account needs. */
export function archiveBucketStatements(
  archive: ArchiveGrant,
  backupRoleArn: string,
  restoreRoleArn?: string,
): Statement[] {
  const to = (roleArn: string | undefined, sid: string, actions: readonly string[]): Statement[] =>
    roleArn ? archiveAccess(sid, archive, actions).map((each) => forPrincipal({ AWS: roleArn }, each)) : [];
  return [...to(backupRoleArn, "SluisBackup", OBJECT_WRITE), ...to(restoreRoleArn, "SluisRestore", OBJECT_READ)];
}

export function archiveGuard(bucketArn: string, breakglassRoleArns: readonly string[]): Statement {
  return lockGuard("SluisArchiveLockBreakglassOnly", bucketArn, breakglassRoleArns);
}

function archiveAccess(sid: string, archive: ArchiveGrant, objectActions: readonly string[]): Statement[] {
  const { bucketArn, versioned } = archive;
  const keys = `${archiveFolder(archive.prefix, archive.instance)}*`;
  const listActions = ["s3:ListBucket", ...(versioned ? ["s3:ListBucketVersions"] : [])];
  return [
    allow(
      `${sid}ArchiveObjects`,
      [...objectActions, ...(versioned ? ["s3:GetObjectVersion"] : [])],
      `${bucketArn}/${keys}`,
    ),
    allow(`${sid}ArchiveList`, listActions, bucketArn, { StringLike: { "s3:prefix": [keys] } }),
  ];
}

function archiveKey({ sseKeyArn }: ArchiveGrant, actions: readonly string[]): Statement[] {
  const throughS3 = { StringLike: { "kms:ViaService": viaService("s3") } };
  return sseKeyArn ? [allow("SluisArchiveSSEKey", actions, sseKeyArn, throughS3)] : [];
}
