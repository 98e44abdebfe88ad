import type * as aws from "@pulumi/aws";
import * as pulumi from "@pulumi/pulumi";
import { ALIAS, bucketArn, COMPONENT } from "../../facts/index.js";
import { declareAlarm, declareLogMetric, functionMetric, queueMetric, reaches, silentFor } from "../alarm.js";
import { type Refusals, warnDeprecated, whenResolved } from "../args/index.js";
import type { DeclaredFunction } from "../function/index.js";
import { outputsOf } from "../outputs.js";
import { declareQueue } from "../queue.js";
import { checkSchedulerName, declareSchedule } from "../schedule.js";
import { declareArchive, ownersPolicy } from "./archive.js";
import { checkCreatedArchive } from "./archive-rules.js";
import type { BackupArgs } from "./args.js";
import { backupRule } from "./args.js";
import { ARCHIVE_KEY_ADVICE, aliasArnsOf, archiveKeyArnOf, declareArchiveFunction } from "./function.js";
import { declareIdentity } from "./identity.js";
import { type FunctionPlan, planFunction } from "./plan.js";

/** The function that backs an installation up every day, encrypted to keys that it does not hold. */
export class Backup extends pulumi.ComponentResource {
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
  /** The alias `live`, which the schedule invokes. */
  readonly liveAliasArn: pulumi.Output<string>;
  /** `live`, `live-console`, `live-admin` and `live-breakglass` by name. The alias tells the caller's class. */
  readonly aliasArns: pulumi.Output<Record<string, string>>;
  /** The schedule's role. */
  readonly schedulerRoleArn: pulumi.Output<string>;
  /** The one schedule, `<function>-daily`. */
  readonly scheduleNames: pulumi.Output<string[]>;
  /** The queue of the events that the schedule could not deliver. */
  readonly scheduleDlqArn: pulumi.Output<string>;
  /** The archive. */
  readonly archiveBucketName: pulumi.Output<string>;
  /** Its ARN. */
  readonly archiveBucketArn: pulumi.Output<string>;
  /** The policy that the owner of an archive in another account applies. */
  readonly archiveBucketPolicy: pulumi.Output<string>;
  /** The key behind `archiveKeyAlias`; empty without it. @deprecated Backups are encrypted with age. */
  readonly archiveKeyArn: pulumi.Output<string>;
  /** The public half, `age1...`, of the generated keypair. */
  readonly restoreRecipient: pulumi.Output<string>;
  /** `restoreRecipient`, then `extraRecipients`. Pass them to `Restore`. */
  readonly recipients: pulumi.Output<string[]>;
  /** The SecureString that holds the keypair's secret half. */
  readonly restoreIdentityParameter: pulumi.Output<string>;
  /** The alarms: no backup for 36 hours, a failed run, an undelivered event. */
  readonly alarmNames: pulumi.Output<string[]>;

  constructor(name: string, given: BackupArgs, opts?: pulumi.ComponentResourceOptions) {
    const plan = planFunction("backup", `Backup "${name}"`, given, backupRule, checkBackup);
    super(COMPONENT.backup, name, {}, opts);
    const { args } = plan;
    warnDeprecated(this, [
      ["archiveKeyAlias", args.archiveKeyAlias, ARCHIVE_KEY_ADVICE],
      ["schedule.resumeRate", args.schedule?.resumeRate, "a backup no longer pauses, so remove it"],
    ]);

    const { parameter, recipient } = declareIdentity(this, name, args);
    const recipients = whenResolved([recipient, ...(args.extraRecipients ?? [])], (all) => [...new Set(all)]);
    const archive = args.archive.create && declareArchive(this, `${name}-archive`, args, args.archive.create);
    // No backup is made before its identity is stored and its bucket is locked.
    const declared = declareArchiveFunction(this, name, plan, { recipients }, [
      parameter,
      ...(archive ? [archive.ready] : []),
    ]);
    const live = declared.aliases[ALIAS.live] as aws.lambda.Alias;
    const deadLetters = declareQueue(this, `${name}-schedule-dlq`, {
      name: `${plan.functionName}-schedule-dlq`,
      tags: args.tags,
    });
    const { schedule, role } = declareSchedule(this, name, {
      suffix: "daily",
      functionName: plan.functionName,
      common: args,
      sid: "SluisBackup",
      description: `Backs up the sluis installation ${args.instance}.`,
      expression: args.schedule?.daily ?? "cron(0 2 * * ? *)",
      paused: args.schedule?.paused,
      targetArn: live.arn,
      event: { kind: "backup" },
      deadLetters,
    });

    this.functionArn = declared.fn.arn;
    this.functionName = declared.fn.name;
    this.roleArn = declared.role.arn;
    this.roleName = declared.role.name;
    this.configLayerArn = declared.layer.arn;
    this.liveAliasArn = live.arn;
    this.aliasArns = aliasArnsOf(declared);
    this.schedulerRoleArn = role.arn;
    this.scheduleNames = pulumi.output([schedule.name]);
    this.scheduleDlqArn = deadLetters.arn;
    this.archiveBucketName = archive?.bucket.bucket ?? pulumi.output(args.archive.bucket);
    this.archiveBucketArn = this.archiveBucketName.apply(bucketArn);
    this.archiveBucketPolicy = ownersPolicy(args, declared.role);
    this.archiveKeyArn = archiveKeyArnOf(this, plan);
    this.restoreRecipient = recipient;
    this.recipients = recipients;
    this.restoreIdentityParameter = parameter.name;
    this.alarmNames = pulumi.output(declareAlarms(this, name, plan, declared, deadLetters));
    this.registerOutputs(outputsOf(this));
  }
}

function checkBackup(args: Partial<BackupArgs>, refusals: Refusals): void {
  checkCreatedArchive(args, refusals);
  checkSchedulerName(args.functionName, refusals);
}

function declareAlarms(
  parent: pulumi.Resource,
  name: string,
  plan: FunctionPlan,
  { fn, logGroup }: DeclaredFunction,
  deadLetters: aws.sqs.Queue,
): pulumi.Output<string>[] {
  const completed = declareLogMetric(parent, `${name}-completed-filter`, {
    filterName: `${plan.functionName}-completed`,
    logGroup,
    phrase: "a backup was written",
    namespace: `Sluis/Backup/${plan.args.instance}`,
    metricName: "Completed",
  });
  return [
    declareAlarm(parent, `${name}-alarm-no-backup`, plan, {
      suffix: "no-backup-36h",
      alarmDescription: "No backup has been written for 36 hours.",
      ...silentFor(36, completed),
    }),
    declareAlarm(parent, `${name}-alarm-failed`, plan, {
      suffix: "failed-run",
      alarmDescription: "A backup failed. The function's log says why.",
      ...reaches(1, 300, functionMetric("Errors", fn.name)),
    }),
    declareAlarm(parent, `${name}-alarm-dlq`, plan, {
      suffix: "schedule-dlq",
      alarmDescription: "The schedule could not invoke the backup function.",
      ...reaches(1, 300, queueMetric("ApproximateNumberOfMessagesVisible", deadLetters)),
    }),
  ];
}
