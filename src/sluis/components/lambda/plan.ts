import { type Deployment, type DeploymentInput, UNRESOLVED } from "../../documents/index.js";
import { hostedModule, type ModuleFunction, type Site } from "../../facts/index.js";
import { functionRoleStatements } from "../../policy/function-role.js";
import { type PackagePlan, planPackage } from "../../release/index.js";
import { checkArgs, checkPolicySize, draft, is, known, type Refusals, replacePending } from "../args/index.js";
import { type AuditHost, type AuditPlan, planAudit } from "../audit/index.js";
import { isRehearsal } from "../pinned-release.js";
import { type Estate, namingInput, resolveDeployment, resolveEstate, resolveSite } from "../roles/estate.js";
import { resolveTableNames } from "../states/args.js";
import type { LambdaArgs } from "./args.js";
import { lambdaRule } from "./args.js";
import { readConfig } from "./deprecated/config.js";
import { checkDomain } from "./deprecated/domain.js";
import { checkKeys, draftKeys } from "./keys.js";
import { roleEnv, roleInputs } from "./role-env.js";
import { planCloudflareRotation, planSchedules, type SchedulePlan } from "./schedule-plan.js";

export type LambdaRole = "issuer" | ModuleFunction;

/** Everything that is decided about a `Lambda` before any of it is declared. */
export interface LambdaPlan {
  args: LambdaArgs;
  estate: Estate;
  prefix: string;
  /** The functions, the issuer first. */
  roles: LambdaRole[];
  /** Final but for the text of the files, which is rendered again from `documents`. */
  deployment: Deployment;
  /** A `DeploymentInput` that may still hold Outputs. */
  documents: object;
  packages: Record<LambdaRole, PackagePlan>;
  audit: AuditPlan;
  schedules: SchedulePlan[];
}

// What is still worth checking when the documents are refused, and so cannot say which functions exist.
const CERTAIN_ROLES: LambdaRole[] = ["issuer", "github", "google", "slack"];

/** Throws every refusal of the arguments as one error. */
export function planLambda(name: string, given: LambdaArgs): LambdaPlan {
  let plan: LambdaPlan | undefined;
  checkArgs(`Lambda "${name}"`, given, lambdaRule, (args, refusals) => {
    plan = relate(args, refusals);
    if (refusals.count === 0) checkRoleSizes(plan, refusals);
  });
  return plan as LambdaPlan;
}

/** The result is whole only if nothing was refused. */
function relate(args: Partial<LambdaArgs>, refusals: Refusals): LambdaPlan {
  checkKeys(args, refusals);
  checkDomain(args, refusals);
  const site = resolveSite(args, refusals);
  const audit = site ? planAudit(args, auditHost(args, site, refusals), refusals) : {};
  const rotation = planCloudflareRotation(args, refusals);
  const documents = documentsInput(args, audit, rotation.tick, refusals);
  const unresolved = replacePending({ ...documents, installation: undefined }, () => UNRESOLVED) as DeploymentInput;
  const deployment = resolveDeployment({ ...unresolved, installation: args.installation }, refusals);

  const estate = resolveEstate(args, site ?? { ...is.STAND_IN_PLACE, instance: "x" }, deployment, refusals);
  estate.blobCredentialsRef = args.storage?.external?.credentialsRef;
  const roles = deployment ? (estate.created as LambdaRole[]) : CERTAIN_ROLES;
  resolveTableNames(refusals, { ...args, instance: site?.instance }, roles.map(hostedModule));
  if (deployment) checkAudiences(args.additionalWebIdentityAudiences ?? [], deployment.webIdentityAudience, refusals);
  const prefix = args.functionNamePrefix ?? "sluis";
  const rotates = deployment?.hasCloudflarePresets;
  return {
    args: args as LambdaArgs,
    estate,
    prefix,
    roles,
    deployment: deployment as Deployment,
    documents,
    packages: Object.fromEntries(
      roles.map((role) => [role, packageOf(args, role, refusals)]),
    ) as LambdaPlan["packages"],
    audit,
    schedules: planSchedules(args, prefix, estate.created, rotates ? rotation.expression : undefined, refusals),
  };
}

function auditHost(args: Partial<LambdaArgs>, site: Site, refusals: Refusals): AuditHost {
  const { storage, keys, release, artifacts, logRetentionDays, permissionsBoundaryArn, codeSigningConfigArn } = args;
  return {
    ...site,
    // With neither, the missing installation is what gets reported.
    hasInstallation: args.installation !== undefined || (args.config === undefined && !refusals.isMalformed("config")),
    blobBucket: storage?.external?.bucket ?? storage?.bucketName,
    externalBlobs: storage?.external,
    parameterKeyArn: args.parameterKeyArn,
    parameterKeyAlias: known(keys?.secrets),
    release,
    artifacts,
    logRetentionDays,
    permissionsBoundaryArn,
    codeSigningConfigArn,
    tags: args.tags,
  };
}

function documentsInput(
  args: Partial<LambdaArgs>,
  audit: AuditPlan,
  tick: string | undefined,
  refusals: Refusals,
): object {
  const { keys, parameterKeyArn, verifyOnly, recovery, webIdentityAudience, allowEndpoints } = args;
  const blobs = args.storage?.external;
  return {
    ...namingInput(args),
    ...readConfig(args, refusals),
    tableNames: { ...args.state?.tableNames, ...args.tableNames },
    parameterKeyArn,
    keys: keys && { sign: keys.sign ?? UNRESOLVED, secrets: keys.secrets },
    wrappedSigning: args.wrappedSigning !== undefined,
    verifyOnly,
    recovery,
    audit: audit.adapter,
    blobs: blobs && { bucket: UNRESOLVED, endpoint: UNRESOLVED, ...(blobs as object) },
    cloudflareTick: tick,
    webIdentityAudience,
    allowEndpoints,
  } satisfies { [K in keyof DeploymentInput]: unknown };
}

function packageOf(args: Partial<LambdaArgs>, role: LambdaRole, refusals: Refusals): PackagePlan {
  const own = role === "issuer" ? args : args.modules?.[role];
  const argument = role === "issuer" ? "package" : `modules.${role}.package`;
  const plan = planPackage({
    part: role,
    argument,
    package: own?.package,
    sha256: own?.packageSha256,
    besideIssuer: role === "issuer" ? undefined : args.package,
    version: args.packageVersion,
    release: args.release,
    isRehearsal: isRehearsal(),
  });
  if (!["package", argument, `${argument}Sha256`].some((path) => refusals.isMalformed(path))) {
    refusals.addAll(plan.findings);
  }
  return plan;
}

function checkAudiences(additional: string[], audience: string | undefined, refusals: Refusals): void {
  const path = "additionalWebIdentityAudiences";
  if (audience === undefined && additional.length > 0) {
    refusals.add(path, "needs webIdentityAudience, without which any audience is allowed", "set that, or remove these");
  } else if (audience !== undefined && additional.includes(audience)) {
    refusals.add(
      `${path}[${additional.indexOf(audience)}]`,
      "is the console's audience, which is granted anyway",
      "remove it",
    );
  }
}

function checkRoleSizes(plan: LambdaPlan, refusals: Refusals): void {
  const env = roleEnv(plan, draft(roleInputs(plan, draftKeys(plan.args))));
  const path = env.additionalAudiences.length > 0 ? "additionalWebIdentityAudiences" : "instance";
  for (const role of plan.roles) {
    checkPolicySize(refusals, path, "role", `the ${role} role's policy`, functionRoleStatements(env, role));
  }
}
