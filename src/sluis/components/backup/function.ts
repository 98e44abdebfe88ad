import * as pulumi from "@pulumi/pulumi";
import { mapValues } from "../../../common/json.js";
import { renderBackupFiles } from "../../documents/index.js";
import { ALIAS, aliasesOf } from "../../facts/index.js";
import { whenResolved } from "../args/index.js";
import {
  type DeclaredFunction,
  declareFunction,
  declareFunctionRole,
  functionNames,
  layerOf,
} from "../function/index.js";
import { keyBehind } from "../key-alias.js";
import type { RestoreArgs } from "./args.js";
import { blobBucket, type FunctionPlan } from "./plan.js";
import { roleInputs, roleStatements } from "./role.js";

/** The keys in which the two functions' documents differ. */
interface OwnKeys {
  recipients: RestoreArgs["recipients"];
  verify?: RestoreArgs["verify"];
}

export const ARCHIVE_KEY_ADVICE = "backups are encrypted with age, so remove it once no backup of format v1 is needed";

/** The function of `Backup` or `Restore`, with its role, layer and aliases. */
export function declareArchiveFunction(
  parent: pulumi.Resource,
  name: string,
  plan: FunctionPlan,
  own: OwnKeys,
  dependsOn: pulumi.Resource[] = [],
): DeclaredFunction {
  const { role, args, functionName } = plan;
  const names = functionNames(name);
  const statements = whenResolved(roleInputs(args), (values) => roleStatements(plan, values));
  return declareFunction(parent, names, {
    functionName,
    common: args,
    package: plan.package,
    layer: layerOf(functionName, "sluis-backup/v1", layerFiles(plan, own)),
    role: declareFunctionRole(parent, names, functionName, statements, args),
    memoryMb: args.function?.memoryMb,
    timeoutSeconds: args.function?.timeoutSeconds ?? 900,
    aliases: aliasesOf(role),
    noRetry: role === "backup" ? [ALIAS.live] : aliasesOf(role),
    dependsOn,
  });
}

export function aliasArnsOf({ aliases }: DeclaredFunction): pulumi.Output<Record<string, string>> {
  return pulumi.output(mapValues(aliases, (alias) => alias.arn));
}

export function archiveKeyArnOf(parent: pulumi.Resource, { args }: FunctionPlan): pulumi.Output<string> {
  return args.archiveKeyAlias ? keyBehind(parent, "archiveKeyAlias", args.archiveKeyAlias) : pulumi.output("");
}

function layerFiles({ role, args, tables }: FunctionPlan, own: OwnKeys): pulumi.Output<Record<string, string>> {
  const { instance, region, parameterKeyArn, auditQueueUrl, retention, archiveKeyAlias } = args;
  const { bucket, prefix, sseKeyArn } = args.archive;
  const blobs = args.storage.external ?? { bucket: blobBucket(args) as pulumi.Input<string>, prefix: args.blobPrefix };
  const archive = { bucket, region: args.archive.region ?? region, prefix, sseKeyArn };
  return whenResolved({ parameterKeyArn, auditQueueUrl, blobs, archive, ...own }, (values) =>
    renderBackupFiles({
      ...values,
      role,
      instance,
      region,
      tables,
      retention,
      archiveKeyAlias,
      auditQueueUrl: values.auditQueueUrl || undefined,
      recipients: values.recipients && [...new Set(values.recipients)],
    }),
  );
}
