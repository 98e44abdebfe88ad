import * as aws from "@pulumi/aws";
import * as pulumi from "@pulumi/pulumi";
import { ALIAS, COMPONENT, GENERATED, parameterName } from "../../facts/index.js";
import { INVOKE } from "../../policy/actions.js";
import { declareAlarm, functionMetric, reaches } from "../alarm.js";
import { known, Refusals, type Resolved, warnDeprecated, whenResolved } from "../args/index.js";
import type { DeclaredFunction } from "../function/index.js";
import { outputsOf } from "../outputs.js";
import type { RestoreArgs, RestoreInvokers } from "./args.js";
import { restoreRule } from "./args.js";
import { ARCHIVE_KEY_ADVICE, aliasArnsOf, archiveKeyArnOf, declareArchiveFunction } from "./function.js";
import { planFunction } from "./plan.js";

/**
 * The function that writes a backup back over an installation. Only the named roles may start it, and every start
 * raises an alarm. It reads the identity that the `Backup` of the same instance makes.
 */
export class Restore extends pulumi.ComponentResource {
  /** The function. */
  readonly functionArn: pulumi.Output<string>;
  /** Its name. */
  readonly functionName: pulumi.Output<string>;
  /** Its role. */
  readonly roleArn: pulumi.Output<string>;
  /** That role's name. */
  readonly roleName: pulumi.Output<string>;
  /** The layer version that holds the function's document. */
  readonly configLayerArn: pulumi.Output<string>;
  /** `live-admin` and `live-breakglass` by name. The alias tells the caller's class. */
  readonly aliasArns: pulumi.Output<Record<string, string>>;
  /** The SecureString that holds the age identity. */
  readonly identityParameter: pulumi.Output<string>;
  /** The key behind `archiveKeyAlias`; empty without it. @deprecated Backups are encrypted with age. */
  readonly archiveKeyArn: pulumi.Output<string>;
  /** The one alarm, `<function>-invoked`. */
  readonly alarmNames: pulumi.Output<string[]>;

  constructor(name: string, given: RestoreArgs, opts?: pulumi.ComponentResourceOptions) {
    const subject = `Restore "${name}"`;
    const plan = planFunction("restore", subject, given, restoreRule, checkRestore);
    super(COMPONENT.restore, name, {}, opts);
    const { args } = plan;
    warnDeprecated(this, [["archiveKeyAlias", args.archiveKeyAlias, ARCHIVE_KEY_ADVICE]]);

    const declared = declareArchiveFunction(this, name, plan, { recipients: args.recipients, verify: args.verify });
    permitInvokers(this, name, declared, args.restoreInvokers, resolvedInvokers(subject, args.restoreInvokers));
    const alarm = declareAlarm(this, `${name}-alarm-invoked`, plan, {
      suffix: "invoked",
      alarmDescription: "The restore function was invoked. Make sure that this was meant.",
      ...reaches(1, 60, functionMetric("Invocations", declared.fn.name)),
    });

    this.functionArn = declared.fn.arn;
    this.functionName = declared.fn.name;
    this.roleArn = declared.role.arn;
    this.roleName = declared.role.name;
    this.configLayerArn = declared.layer.arn;
    this.aliasArns = aliasArnsOf(declared);
    this.identityParameter = pulumi.output(parameterName(args.instance, GENERATED.restoreIdentity));
    this.archiveKeyArn = archiveKeyArnOf(this, plan);
    this.alarmNames = pulumi.output([alarm]);
    this.registerOutputs(outputsOf(this));
  }
}

function checkRestore({ archive, restoreInvokers }: Partial<RestoreArgs>, refusals: Refusals): void {
  if (archive?.create) refusals.add("archive.create", "is for Backup, which makes the bucket", "remove it");
  if (restoreInvokers) checkClasses(restoreInvokers, refusals);
}

function checkClasses(
  { adminRoleArns = [], breakglassRoleArns = [] }: Partial<RestoreInvokers>,
  refusals: Refusals,
): void {
  for (const [index, arn] of breakglassRoleArns.entries()) {
    if (!adminRoleArns.includes(arn)) continue;
    const path = `restoreInvokers.breakglassRoleArns[${index}]`;
    refusals.add(path, "is also in adminRoleArns, and a role has one class", "list it once");
  }
}

/** The invokers, once their Outputs have arrived and no role has turned out to be in both lists. */
function resolvedInvokers(subject: string, invokers: RestoreInvokers): pulumi.Output<Resolved<RestoreInvokers>> {
  return whenResolved(invokers, (resolved) => {
    const refusals = new Refusals(subject);
    checkClasses(resolved, refusals);
    refusals.throwIfAny();
    return resolved;
  });
}

function permitInvokers(
  parent: pulumi.Resource,
  name: string,
  { fn, aliases }: DeclaredFunction,
  given: RestoreInvokers,
  checked: pulumi.Output<Resolved<RestoreInvokers>>,
): void {
  for (const kind of ["admin", "breakglass"] as const) {
    const field = `${kind}RoleArns` as const;
    for (const index of given[field].keys()) {
      new aws.lambda.Permission(
        `${name}-invoke-${kind}-${index}`,
        {
          statementId: `SluisRestoreInvoke-${kind}-${index}`,
          action: INVOKE,
          function: fn.name,
          qualifier: aliases[ALIAS[kind]]?.name,
          principal: checked.apply((invokers) => invokers[field][index] as string),
        },
        // A function's policy cannot hold two statements with one id.
        { parent, deleteBeforeReplace: true },
      );
    }
    const arns = given[field].flatMap((arn) => known(arn) ?? []);
    if (arns.join() !== arns.toSorted().join()) {
      const advice = "its permissions are named by position, so each reordering replaces them; keep its order fixed";
      void pulumi.log.warn(`restoreInvokers.${field} is not sorted, and ${advice}`, parent);
    }
  }
}
