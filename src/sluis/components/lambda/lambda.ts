import * as pulumi from "@pulumi/pulumi";
import { COMPONENT } from "../../facts/index.js";
import type { KeyRole } from "../../policy/args.js";
import type { Statement } from "../../policy/statement.js";
import { type Audit, type AuditSenders, declareAudit } from "../audit/index.js";
import type { DeferredSenders } from "../roles/deferred-senders.js";
import type { Estate } from "../roles/estate.js";
import { type FunctionRole, InstallationRoles, type RoleMatcher } from "../roles/installation-roles.js";
import type { KeyPolicyOptions } from "../roles/key-policy.js";
import { type OptionalComponents, withComponents } from "../roles/role-args.js";
import { declareApi } from "./api.js";
import type { FrontDoor, LambdaArgs } from "./args.js";
import { declareCheck } from "./check.js";
import { declareDomain } from "./deprecated/domain.js";
import { declareFunctions, declareRoles, documentsOf, liveAlias, namesOf, type Roles } from "./functions.js";
import { declareKeys } from "./keys.js";
import { type LambdaOutputs, lambdaOutputs } from "./outputs.js";
import { type LambdaPlan, planLambda } from "./plan.js";
import { declareSchedules } from "./schedules.js";
import { declareSecrets } from "./secrets.js";
import { warnAbout } from "./warnings.js";

export interface Lambda extends LambdaOutputs {}

/** Sluis on AWS Lambda: the issuer and a function for each module, with their roles, API, schedules and secrets. */
// biome-ignore lint/suspicious/noUnsafeDeclarationMerging: the constructor assigns every output
export class Lambda extends pulumi.ComponentResource {
  /** The audit installation that this component made, if it made one. */
  readonly audit: Audit | undefined;
  private readonly componentName: string;
  private readonly estate: Estate;

  constructor(name: string, args: LambdaArgs, opts?: pulumi.ComponentResourceOptions) {
    const plan = planLambda(name, args);
    super(COMPONENT.lambda, name, {}, opts);
    this.componentName = name;
    this.estate = plan.estate;
    warnAbout(this, plan);

    const keys = declareKeys(this, name, plan.args, plan.estate);
    const roles = declareRoles(this, name, plan, keys);
    const { audit, dependsOn } = declareAudit(this, plan.audit, sendersOf(plan, roles));
    const functions = declareFunctions(this, name, plan, roles, dependsOn);
    const api = declareApi(this, name, plan, liveAlias(functions.issuer));
    const domain = declareDomain(this, name, plan.args, api);
    const schedules = declareSchedules(this, name, plan, functions);
    const secrets = declareSecrets(this, name, plan);
    for (const role of plan.args.check === false ? [] : plan.roles) {
      declareCheck(this, `${namesOf(name, role).base}-check`, {
        target: functions[role],
        declared: documentsOf(plan.deployment, role).declared,
        parameters: secrets.all,
        delaySeconds: plan.args.checkDelaySeconds ?? 10,
      });
    }

    const outputs = lambdaOutputs(plan, { keys, functions, api, domain, schedules, secrets, audit });
    this.audit = audit;
    Object.assign(this, outputs);
    this.registerOutputs(outputs);
  }

  /** What `Edge` puts a custom domain in front of. */
  frontDoor(): FrontDoor {
    return { name: this.componentName, apiId: this.apiId, stageName: this.apiStageName, component: this };
  }

  /** This installation's roles. Say which other components the stack makes, for `createdSenders` to include theirs. */
  roleArgs(components: OptionalComponents = {}): InstallationRoles {
    return new InstallationRoles(withComponents(this.estate, components));
  }

  /** See `RoleArgs`. */
  functionRoles(): FunctionRole[] {
    return this.roleArgs().functionRoles();
  }

  /** See `RoleArgs`. */
  senders(): string[] {
    return this.roleArgs().senders();
  }

  /** See `RoleArgs`. */
  createdSenders(): string[] {
    return this.roleArgs().createdSenders();
  }

  /** See `RoleArgs`. This component's own roles are settled already. */
  deferredSenders(components?: OptionalComponents): DeferredSenders {
    const senders = this.roleArgs(components).deferredSenders();
    senders.lambda(this);
    return senders;
  }

  /** See `RoleArgs`. */
  roles(): KeyRole[] {
    return this.roleArgs().roles();
  }

  /** See `RoleArgs`. */
  viewerRoles(): string[] {
    return this.roleArgs().viewerRoles();
  }

  /** See `RoleArgs`. */
  viewerMatchers(): RoleMatcher[] {
    return this.roleArgs().viewerMatchers();
  }

  /** See `RoleArgs`. */
  keyPolicyStatements(options: KeyPolicyOptions): Statement[] {
    return this.roleArgs().keyPolicyStatements(options);
  }
}

// Backup and restore are declared elsewhere, if at all, so the queue may only expect their roles.
function sendersOf({ estate }: LambdaPlan, roles: Roles): AuditSenders {
  const all = new InstallationRoles(estate).functionRoles();
  const former = all.filter(({ created }) => created).flatMap(({ also }) => also);
  const later = all.filter(({ role }) => role === "backup" || role === "restore");
  return {
    existing: [...Object.values(roles).map(({ role }) => role.arn), ...former],
    expected: later.flatMap(({ arn, also }) => [arn, ...also]),
  };
}
