import type * as pulumi from "@pulumi/pulumi";
import { asFolder, defaultFunctionName, MODULES, type Module } from "../../facts/index.js";
import { type PackagePlan, planPackage } from "../../release/index.js";
import { checkArgs, checkPolicySize, draft, known, type Refusals, type Rule } from "../args/index.js";
import { isRehearsal } from "../pinned-release.js";
import { resolveTableNames, tableNamesOf } from "../states/args.js";
import type { BackupCommonArgs } from "./args.js";
import { roleInputs, roleStatements } from "./role.js";

/** The checked arguments of a backup or restore function, and what follows from them. */
export interface FunctionPlan<Args extends BackupCommonArgs = BackupCommonArgs> {
  role: "backup" | "restore";
  args: Args;
  functionName: string;
  package: PackagePlan;
  tables: Record<Module, string>;
}

/** Throws every refusal at once. `relate` adds those of the one component. */
export function planFunction<Args extends BackupCommonArgs>(
  role: FunctionPlan["role"],
  subject: string,
  given: Args,
  rule: Rule<Args>,
  relate: (args: Partial<Args>, refusals: Refusals) => void,
): FunctionPlan<Args> {
  let plan: FunctionPlan<Args> | undefined;
  checkArgs(subject, given, rule, (args, refusals) => {
    const { instance = "", release, packageSha256: sha256, packageVersion: version } = args;
    const zip = planPackage({
      part: "backup",
      package: args.package,
      sha256,
      version,
      release,
      isRehearsal: isRehearsal(),
    });
    refusals.addAll(zip.findings);
    checkBlobs(args, refusals);
    if (args.additionalWebIdentityAudiences?.length && !args.telemetry && !refusals.isMalformed("telemetry")) {
      refusals.add("additionalWebIdentityAudiences", "is for the telemetry layer", "set telemetry, or remove it");
    }
    const tables = tableNamesOf({ instance, tables: resolveTableNames(refusals, args, MODULES) });
    relate(args, refusals);
    if (refusals.count > 0) return;

    const functionName = args.functionName ?? defaultFunctionName(instance, role);
    plan = { role, args: args as Args, functionName, package: zip, tables };
    const statements = roleStatements(plan, draft(roleInputs(plan.args)));
    checkPolicySize(refusals, "instance", "role", `the policy of ${functionName}`, statements);
  });
  return plan as FunctionPlan<Args>;
}

export function blobBucket(args: Partial<BackupCommonArgs>): pulumi.Input<string> | undefined {
  return args.storage?.external?.bucket ?? args.blobBucketName ?? args.storage?.bucketName;
}

function checkBlobs(args: Partial<BackupCommonArgs>, refusals: Refusals): void {
  const { storage, blobPrefix } = args;
  if (!storage) return;
  const [own, granted] = [known(args.blobBucketName), known(storage.external?.bucket ?? storage.bucketName)];
  if (storage.bucketArn && blobBucket(args) === undefined) {
    refusals.add("blobBucketName", "is required, since storage does not name its bucket", "name the blob bucket");
  } else if (own && granted && own !== granted) {
    refusals.add("blobBucketName", `is "${own}", but the granted bucket is "${granted}"`, "leave it out");
  }
  if (storage.external && blobPrefix && asFolder(blobPrefix) !== asFolder(storage.external.prefix)) {
    refusals.add("blobPrefix", "differs from the prefix of the external blobs", "leave it out");
  }
}
