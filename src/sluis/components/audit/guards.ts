// Checks of what is in AWS already. A writer that cannot start does not fail the deployment: it drains the queue into
// the dead-letter queue. So these run in the preview, and before the writer is touched.
import * as aws from "@pulumi/aws";
import * as pulumi from "@pulumi/pulumi";
import { messageOf } from "../../../common/errors.js";
import type { Catalogue } from "../../documents/audit/catalogue.js";
import { bucketArn } from "../../facts/index.js";
import { unguardedActions } from "../../policy/lock-guard.js";
import { Refusals, type Resolved, whenResolved } from "../args/index.js";
import type { InstallationPlan } from "./installation-plan.js";
import { checkBucketsApart, type StorePlan } from "./stores.js";

type Store = Resolved<StorePlan>;

// The provider reports a missing bucket, object or setting only in its text.
const ABSENT = /couldn't find resource|NoSuch(Key|Bucket)|NotFound|StatusCode: 404/;

/** Fails with every guard's refusal; warnings go to the log. */
export function runGuards(parent: pulumi.Resource, plan: InstallationPlan): pulumi.Output<void> {
  const { catalogue, archive, args } = plan;
  const warn = (message: string): Promise<void> => pulumi.log.warn(message, parent);
  if (catalogue.strays.length > 0) {
    const strays = catalogue.strays.join(", ");
    void warn(
      `audit.catalogueDir: the catalogue does not refer to ${strays}; the writer will not start with a stray schema`,
    );
  }

  // The deployer has no credentials for a store at an endpoint.
  const onAws = plan.stores.filter((store) => store.endpoint === undefined);
  return whenResolved(onAws, async (stores) => {
    const refusals = new Refusals(`Audit "${plan.name}"`);
    for (const store of stores) {
      const conflict = args.guards?.skipCatalogueCheck ? undefined : await catalogueConflict(parent, store, catalogue);
      if (conflict) refusals.add("audit.catalogueDir", conflict);
      if (store.management !== "use" || archive.existingBucketLockGuard === "off") continue;
      if (stores.some((other) => other.bucket === store.bucket && other.management !== "use")) continue;

      const path = `audit.presets.${store.preset}.bucket`;
      const gap = await lockGuardGap(parent, store);
      const fix = "add auditLockGuardStatement() to its policy, or adopt the bucket";
      if (gap && archive.existingBucketLockGuard === "require") refusals.add(path, gap, fix);
      else if (gap) await warn(`${path}: ${gap}; ${fix}`);
      if (store.preset === "attested" && !(await isLocked(parent, store))) {
        await warn(`${path}: ${store.bucket} is not seen to have Object Lock, which the writer needs; turn it on`);
      }
    }
    refusals.throwIfAny();
  });
}

/** A `dependsOn` that holds nothing, and fails if names that were Outputs turn out to share a bucket. */
export function whenBucketsApart({ name, stores, host }: InstallationPlan): pulumi.Output<pulumi.Resource[]> {
  return whenResolved({ stores, blobBucket: host.blobBucket }, (resolved) => {
    const refusals = new Refusals(`Audit "${name}"`);
    checkBucketsApart(resolved.stores, resolved.blobBucket, refusals);
    refusals.throwIfAny();
    return [];
  });
}

async function catalogueConflict(
  parent: pulumi.Resource,
  store: Store,
  catalogue: Catalogue,
): Promise<string | undefined> {
  const { bucket, region } = store;
  const key = store.prefix + catalogue.archiveKey;
  const skip = "or set audit.guards.skipCatalogueCheck";
  let held: aws.s3.GetObjectResult;
  try {
    held = await aws.s3.getObject({ bucket, key, region, downloadBody: "false" }, { parent });
  } catch (error) {
    if (ABSENT.test(messageOf(error))) return undefined;
    const fix = "let the deployer s3:GetObject on catalogue/* and s3:ListBucket";
    return `could not be compared with s3://${bucket}/${key} (${messageOf(error)}); ${fix}, ${skip}`;
  }
  const [, digest] = Object.entries(held.metadata ?? {}).find(([name]) => name.toLowerCase() === "sha256") ?? [];
  if (digest === undefined) {
    return held.etag
      ? `cannot be compared with s3://${bucket}/${key}, which has no sha256; compare them, ${skip}`
      : undefined;
  }
  if (digest.toLowerCase() === catalogue.sha256) return undefined;
  return `differs from the archive's copy of the same version, s3://${bucket}/${key}; give a changed catalogue a new version`;
}

async function lockGuardGap(parent: pulumi.Resource, { bucket, region }: Store): Promise<string | undefined> {
  let policy = "";
  try {
    ({ policy } = await aws.s3.getBucketPolicy({ bucket, region }, { parent }));
  } catch (error) {
    if (!ABSENT.test(messageOf(error))) return `the policy of ${bucket} could not be read (${messageOf(error)})`;
  }
  const open = unguardedActions(policy, bucketArn(bucket));
  return open.length === 0 ? undefined : `${bucket} has no lock guard, so a broad S3 grant allows ${open.join(", ")}`;
}

async function isLocked(parent: pulumi.Resource, { bucket, region }: Store): Promise<boolean> {
  const lock = await aws.s3.getBucketObjectLockConfiguration({ bucket, region }, { parent }).catch(() => undefined);
  return lock?.objectLockEnabled === "Enabled";
}
