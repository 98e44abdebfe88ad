import * as aws from "@pulumi/aws";
import type * as pulumi from "@pulumi/pulumi";
import { auditBucketStatements } from "../../policy/audit.js";
import { sizedPolicyDocument } from "../../policy/document.js";
import { whenResolved } from "../args/index.js";
import {
  ABORT_UPLOADS,
  blockPublicAccess,
  declareEncryption,
  declareLock,
  declareVersioning,
} from "../bucket-settings.js";
import type { ArchivePlan } from "./archive-plan.js";
import type { InstallationPlan } from "./installation-plan.js";
import type { StorePlan } from "./stores.js";

type LifecycleRule = aws.types.input.s3.BucketLifecycleConfigurationRule;

/** A preset's bucket, created or adopted. Returns what must be in place before the first record is written. */
export function declareBucket(
  parent: pulumi.Resource,
  plan: InstallationPlan,
  store: StorePlan,
  keyArn: pulumi.Input<string> | undefined,
  dependsOn: pulumi.Output<pulumi.Resource[]>,
): pulumi.Resource[] {
  const { archive } = plan;
  const name = `${plan.name}-archive-${store.preset}`;
  const adopted = store.management === "adopt";
  // Each setting is written whole, so only the bucket is imported: importing a setting that it lacks would fail.
  const opts = { parent, retainOnDelete: adopted || undefined };
  const bucket = new aws.s3.Bucket(
    name,
    adopted ? { bucket: store.bucket } : { bucket: store.bucket, forceDestroy: false, tags: plan.host.tags },
    { ...opts, dependsOn, protect: true, ...(adopted && { import: store.bucket as string, ignoreChanges: ["tags"] }) },
  );
  const versioning = declareVersioning(name, bucket, opts);
  const retention = { mode: archive.objectLockMode, days: archive.defaultRetentionDays as number };
  const settings = [
    versioning,
    ...(store.preset === "attested" && !adopted ? [declareLock(name, versioning, retention, opts)] : []),
    declareEncryption(name, bucket, { kms: archive.encryption !== "s3", keyArn }, opts),
    blockPublicAccess(name, bucket, opts),
    new aws.s3.BucketOwnershipControls(
      name,
      { bucket: bucket.id, rule: { objectOwnership: "BucketOwnerEnforced" } },
      opts,
    ),
  ];
  const policy = whenResolved({ arn: bucket.arn, roles: archive.breakglassRoleArns }, ({ arn, roles }) =>
    sizedPolicyDocument("bucket", `the policy of ${name}`, auditBucketStatements(arn, roles)),
  );
  // After the lock, which the policy may keep the deployer from setting.
  const guard = new aws.s3.BucketPolicy(name, { bucket: bucket.id, policy }, { ...opts, dependsOn: settings });
  if (!adopted) {
    const rules = lifecycleRules(
      archive,
      plan.stores.filter((each) => each.bucket === store.bucket),
    );
    new aws.s3.BucketLifecycleConfiguration(name, { bucket: bucket.id, rules }, { ...opts, dependsOn: [versioning] });
  }
  return [guard];
}

function lifecycleRules(archive: ArchivePlan, stores: StorePlan[]): LifecycleRule[] {
  const steps = [
    { days: archive.glacierIrDays, storageClass: "GLACIER_IR" },
    { days: archive.deepArchiveDays, storageClass: "DEEP_ARCHIVE" },
  ];
  const records = stores.flatMap(({ prefix, profiles }) =>
    profiles.map(
      ({ name, retentionDays: days }): LifecycleRule => ({
        id: `records-${name}`,
        status: "Enabled",
        filter: { prefix: `${prefix}records/${name}/` },
        // S3 refuses a move that is not before the expiry.
        transitions: steps.filter((step) => step.days < days),
        ...(Number.isFinite(days) && { expiration: { days }, noncurrentVersionExpiration: { noncurrentDays: days } }),
      }),
    ),
  );
  return [...records, { ...ABORT_UPLOADS, filter: { prefix: stores.length === 1 ? stores[0]?.prefix : "" } }];
}
