import { goDuration, isAgeRecipient } from "../../documents/index.js";
import { tableNamesRule } from "../../policy/args.js";
import { type Infer, is, type Rule } from "../args/index.js";
import { sqsQueueUrl } from "../audit/queue-url.js";
import { type FunctionCommonArgs, functionCommonFields } from "../function/index.js";
import { stateGrantRule } from "../states/args.js";
import { storageGrantRule } from "../storage/args.js";

/** The time that a restore keeps back, to pause and continue itself. */
export const RESTORE_MARGIN_SECONDS = 90;

const keyPrefix = is.orEmpty(is.textThat("a key prefix with no wildcard and no ..", /^(?!.*\.\.)[^*?$]+$/));
const recipient = is.orOutput(
  is.textThat("an age X25519 recipient, age1..., as age-keygen -y prints it", isAgeRecipient, `age1${"q".repeat(58)}`),
);

const archiveBucketFields = {
  /** The break-glass roles can lift a `GOVERNANCE` lock. Nobody can lift a `COMPLIANCE` lock. */
  mode: is.required(is.lockMode),
  /** Required with `COMPLIANCE`, to say that this is understood. @default false */
  acknowledgeCompliance: is.flag,
  /** How long a backup is locked; at most `retention.maxAge`. @default `retention.maxAge` in whole days */
  retentionDays: is.lockDays,
  /** Tags of the bucket, over the component's. @default none */
  tags: is.tags,
};
export interface ArchiveBucketArgs extends Infer<typeof archiveBucketFields> {}

const archiveFields = {
  /** The bucket's name. It exists, unless `create` is set. */
  bucket: is.required(is.orOutput(is.bucketName)),
  /** Goes before `backup/<instance>/`. @default none */
  prefix: keyPrefix,
  /** The bucket's region. @default the function's */
  region: is.region,
  /** The account that owns the bucket. If it is another, its owner applies `archiveBucketPolicy`. @default the function's */
  accountId: is.accountId,
  /** Whether the bucket keeps versions. @default true */
  versioned: is.flag,
  /** The key that encrypts the bucket's objects. @default the bucket's own encryption */
  sseKeyArn: is.keyArn,
  /** The role that `archiveBucketPolicy` lets read. @default the role `sluis-<instance>-restore` */
  restoreRoleArn: is.roleArn,
  /** Creates the bucket: protected, versioned, private, TLS only, with Object Lock. Not for `Restore`. @default none */
  create: is.objectOf<ArchiveBucketArgs>(archiveBucketFields),
  /**
   * The only roles that may bypass or change the lock, or delete a version. Include the role that applies the stack.
   * Required with `create`; for a bucket that exists, the statement is added to `archiveBucketPolicy`.
   * @default none
   */
  breakglassRoleArns: is.list(is.rolePattern, { nonEmpty: true }),
};
export interface ArchiveArgs extends Infer<typeof archiveFields> {}

const archive = is.objectOf<ArchiveArgs>(archiveFields);

const backupRetentionFields = {
  /** How many of the newest backups always stay, from 1 to 1000. @default 7 */
  keep: is.integer(1, 1000),
  /** The age at which any other is deleted, in hours, minutes and seconds. @default "720h" */
  maxAge: is.textThat("a duration in hours, minutes and seconds, such as 720h", (text) => (goDuration(text) ?? 0) > 0),
};
export interface BackupRetentionArgs extends Infer<typeof backupRetentionFields> {}

const backupFunctionFields = {
  /** Memory in MB, from 128 to 10240. @default 512 */
  memoryMb: is.memoryMb,
  /** The time limit of a run: up to 900, and at least 60 for backup and 180 for restore. @default 900 */
  timeoutSeconds: is.integer(60, 900),
};
export interface BackupFunctionArgs extends Infer<typeof backupFunctionFields> {}

const commonFields = {
  /** The installation's region. */
  region: is.required(is.region),
  /** The installation's account id. */
  accountId: is.required(is.accountId),
  /** The installation's name. Its backups are under `backup/<instance>/`. */
  instance: is.required(is.instance),
  /** The result of `storage.grant()`. */
  storage: is.required(storageGrantRule),
  /** The blob bucket's name. @default the name in `storage` */
  blobBucketName: is.orOutput(is.bucketName),
  /** The key prefix of the blobs in that bucket. @default none, or that of the external blobs */
  blobPrefix: keyPrefix,
  /** The result of `states.grant()`, with all seven tables. */
  state: is.required(stateGrantRule),
  /** Table names by module. @default those in `state`, else `sluis-<instance>-<module>` */
  tableNames: tableNamesRule,
  /** The customer-managed key of the installation's parameters, and so of the restore identity. */
  parameterKeyArn: is.required(is.keyArn),
  /** Addresses of Cloudflare minters that the role reads, such as `internal/cloudflare/main/minter`. @default none */
  minterRefs: is.list(
    is.textThat("an address under internal/, such as internal/cloudflare/main/minter", /^internal(\/\w[\w.-]*){2,}$/),
  ),
  /** The bucket that holds the backups. */
  archive: is.required(archive),
  /** Which backups are kept. @default the newest 7, and all that are younger than 720h */
  retention: is.objectOf<BackupRetentionArgs>(backupRetentionFields),
  // Lambda's output is empty when audit is off.
  /** The audit queue, such as `lambda.auditQueueUrl`. @default none: records go to the function's log */
  auditQueueUrl: is.orOutput(is.orEmpty(sqsQueueUrl)),
  /** Names the function, its role and its alarms. @default `sluis-<instance>-backup` or `sluis-<instance>-restore` */
  functionName: is.functionName,
  /** The function's size. @default 512 MB and 900 s */
  function: is.objectOf<BackupFunctionArgs>(backupFunctionFields),
  /** What the alarms notify, such as SNS topics; at most five. @default none */
  alarmActionArns: is.alarmActionArns,
  /**
   * The key of backups of format v1, `alias/<name>`. No role is granted it.
   * @deprecated Backups are encrypted with age.
   * @default none
   */
  archiveKeyAlias: is.keyAlias,
};
/** What `Backup` and `Restore` share: the release zip, the installation and the archive. */
export interface BackupCommonArgs extends Infer<typeof commonFields>, FunctionCommonArgs {}

const backupScheduleFields = {
  /** An EventBridge Scheduler expression, in UTC. @default "cron(0 2 * * ? *)" */
  daily: is.scheduleExpression,
  /** Declares the schedule as disabled. @default false */
  paused: is.flag,
  /** Has no effect. @deprecated A backup no longer pauses. @default none */
  resumeRate: is.anyText,
};
export interface BackupScheduleArgs extends Infer<typeof backupScheduleFields> {}

const backupFields = {
  /** Further age recipients (`age1...`) of every backup. Keep one's identity offline. @default none */
  extraRecipients: is.list(recipient),
  /** When backups are made. @default daily at 02:00 UTC */
  schedule: is.objectOf<BackupScheduleArgs>(backupScheduleFields),
};
export interface BackupArgs extends Infer<typeof backupFields>, BackupCommonArgs {}

export const backupRule: Rule<BackupArgs> = is.objectOf<BackupArgs>({
  ...functionCommonFields,
  ...commonFields,
  ...backupFields,
});

const invokers = is.required(is.list(is.roleArn, { nonEmpty: true, unique: true }));

const restoreInvokersFields = {
  /** Invoke the alias `live-admin`. */
  adminRoleArns: invokers,
  /** Invoke the alias `live-breakglass`. */
  breakglassRoleArns: invokers,
};
/** Exact role ARNs, at least one in each list and none in both. Append to a list: its order names the permissions. */
export interface RestoreInvokers extends Infer<typeof restoreInvokersFields> {}

const restoreVerifyFields = {
  /** The audit query service: https, or http on loopback. */
  query: is.required(
    is.orOutput(
      is.textThat(
        "an https URL, or an http URL on loopback, with no user or password",
        /^(https:\/\/[^/?#@\s]+|http:\/\/(localhost|127(\.\d+){3}|\[::1\])(:\d+)?)([/?#]\S*)?$/,
        "https://audit.example",
      ),
    ),
  ),
  /** A file in the function's environment that holds the service's bearer token. The library provides none. */
  tokenFile: is.required(is.textThat("the path of a file in the function's environment")),
  /** The audit profile to search. @default left to the restore function */
  profile: is.text,
  /** The id that the audit writer stamps on the backup function's records. @default none */
  observer: is.text,
  /** Accepts the record whoever observed it. @default false */
  anyObserver: is.flag,
};
/** How a restore finds a backup's record in the audit trail. Give one of `observer` and `anyObserver`. */
export interface RestoreVerifyArgs extends Infer<typeof restoreVerifyFields> {}

const verify = is.objectOf<RestoreVerifyArgs>(restoreVerifyFields, {
  also: ({ observer, anyObserver }, at) => {
    if (Boolean(observer) === (anyObserver === true)) {
      at.refuse("needs exactly one of observer and anyObserver; observer is the safer, since it names who may vouch");
    }
  },
});

const restoreFields = {
  /** The only roles that may start a restore. */
  restoreInvokers: is.required(is.objectOf<RestoreInvokers>(restoreInvokersFields)),
  /** `backup.recipients` of the same instance. Without them an unverified restore is refused. @default none */
  recipients: is.orOutput(is.list(recipient)),
  /** Checks a backup against the audit trail. @default none: every restore needs `allowUnverified` */
  verify,
};
export interface RestoreArgs extends Infer<typeof restoreFields>, BackupCommonArgs {}

export const restoreRule: Rule<RestoreArgs> = is.object({
  ...functionCommonFields,
  ...commonFields,
  ...restoreFields,
  function: is.object({ ...backupFunctionFields, timeoutSeconds: is.integer(2 * RESTORE_MARGIN_SECONDS, 900) }),
});
