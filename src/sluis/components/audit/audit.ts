import * as pulumi from "@pulumi/pulumi";
import { notaryFiles, renderAuditDeployment, writerFiles } from "../../documents/audit/layer.js";
import { bucketArn, COMPONENT } from "../../facts/index.js";
import { whenResolved } from "../args/index.js";
import { keyBehind } from "../key-alias.js";
import { orEmpty } from "../outputs.js";
import { declareAlarms } from "./alarms.js";
import { declareBucket } from "./bucket.js";
import { type AuditFunction, declareAuditFunction } from "./function.js";
import {
  credentialsPath,
  dedupeTableName,
  type GrantInputs,
  grantInputs,
  notaryPolicy,
  writerPolicy,
} from "./grants.js";
import { runGuards, whenBucketsApart } from "./guards.js";
import { type AuditSenders, declareIngest, feedWriter, type Ingest, WRITER_TIMEOUT_SECONDS } from "./ingest.js";
import type { InstallationPlan } from "./installation-plan.js";
import { scheduleNotary } from "./notary-schedule.js";
import { declareObserver } from "./observe.js";
import type { StorePlan } from "./stores.js";

/** The audit installation that a `Lambda` made. An output of a part that does not exist is empty. */
export interface Audit extends pulumi.ComponentResource {
  /** The configured presets, weakest first. */
  readonly presets: pulumi.Output<string[]>;
  /** Each preset's bucket. */
  readonly bucketNames: pulumi.Output<Record<string, string>>;
  /** The ARNs of those on AWS. */
  readonly bucketArns: pulumi.Output<Record<string, string>>;
  /** For each preset at an endpoint, the SSM parameter that holds its credentials. */
  readonly archiveCredentialsPaths: pulumi.Output<Record<string, string>>;
  /** The key behind `keys.archive`. */
  readonly archiveKeyArn: pulumi.Output<string>;
  /** The deployment document that the functions read. */
  readonly deploymentYaml: pulumi.Output<string>;
  /** The URL of the queue that records are sent to. */
  readonly queueUrl: pulumi.Output<string>;
  /** That queue's ARN. */
  readonly queueArn: pulumi.Output<string>;
  /** The URL of the dead-letter queue. */
  readonly dlqUrl: pulumi.Output<string>;
  /** That queue's ARN. */
  readonly dlqArn: pulumi.Output<string>;
  /** The table of the ids that were written. */
  readonly dedupeTableName: pulumi.Output<string>;
  /** The writer function. */
  readonly writerFunctionArn: pulumi.Output<string>;
  /** Its role. */
  readonly writerRoleArn: pulumi.Output<string>;
  /** Its alias `live`, which the queue feeds. */
  readonly writerLiveAliasArn: pulumi.Output<string>;
  /** The version behind that alias. */
  readonly writerLiveVersion: pulumi.Output<string>;
  /** Whether Lambda reports the digest of the verified zip for the writer. */
  readonly writerCodeSha256Matches: pulumi.Output<boolean>;
  /** The notary function. */
  readonly notaryFunctionArn: pulumi.Output<string>;
  /** Its role, which the seal key's policy must admit. */
  readonly notaryRoleArn: pulumi.Output<string>;
  /** Its alias `live`, which the schedule invokes. */
  readonly notaryLiveAliasArn: pulumi.Output<string>;
  /** The version behind that alias. */
  readonly notaryLiveVersion: pulumi.Output<string>;
  /** Whether Lambda reports the digest of the verified zip for the notary. */
  readonly notaryCodeSha256Matches: pulumi.Output<boolean>;
  /** The notary's schedule. */
  readonly scheduleArn: pulumi.Output<string>;
  /** `keys.seal`. */
  readonly sealKeyAlias: pulumi.Output<string>;
  /** The key behind it. */
  readonly sealKeyArn: pulumi.Output<string>;
  /** The SNS topic that every alarm notifies. */
  readonly alarmTopicArn: pulumi.Output<string>;
  /** The role of `observe`. */
  readonly observeReaderRoleArn: pulumi.Output<string>;
}

type Outputs = Omit<Audit, keyof pulumi.ComponentResource>;

class AuditComponent extends pulumi.ComponentResource {
  constructor(name: string, parent: pulumi.Resource) {
    super(COMPONENT.audit, name, {}, { parent });
  }

  expose(outputs: Outputs): Audit {
    this.registerOutputs(outputs);
    return Object.assign(this, outputs);
  }
}

/** Declares the installation. `writer` is what a sender waits for, so that a new catalogue arrives before its records. */
export function installAudit(
  parent: pulumi.Resource,
  plan: InstallationPlan,
  senders: AuditSenders,
): { audit: Audit; writer: pulumi.Resource[] } {
  const audit = new AuditComponent(plan.name, parent);
  const { stores, settings, args } = plan;
  const grants = grantInputs(plan, (argument, alias) => keyBehind(audit, argument, alias));
  const { keyArns } = grants;

  const apart = whenBucketsApart(plan);
  const buckets = stores
    .filter((store) => store.management !== "use")
    .flatMap((store) => declareBucket(audit, plan, store, keyArns[store.preset] ?? keyArns.archive, apart));
  const ingest = declareIngest(audit, plan, senders);
  const deploymentYaml = whenResolved(stores, (resolved) => renderAuditDeployment(plan.document, resolved));
  const guards = pulumi.all([apart, runGuards(audit, plan)]);
  const { writer, notary } = declareFunctions(audit, plan, { guards, grants, buckets, ingest, deploymentYaml });
  feedWriter(audit, plan, ingest, writer.live);
  const schedule = notary && scheduleNotary(audit, plan, notary);
  const topic = plan.hasAlarms ? declareAlarms(audit, plan, { ingest, writer, notary }) : undefined;
  const observer = args.observe && declareObserver(audit, plan, args.observe, grants);

  const outputs: Outputs = {
    presets: pulumi.output(stores.map((store): string => store.preset)),
    bucketNames: byPreset(stores, (store) => store.bucket),
    bucketArns: byPreset(stores, (store) =>
      store.endpoint ? undefined : pulumi.output(store.bucket).apply(bucketArn),
    ),
    archiveCredentialsPaths: byPreset(stores, (store) => credentialsPath(plan, store)),
    archiveKeyArn: orEmpty(keyArns.archive),
    deploymentYaml,
    queueUrl: ingest.queue.url,
    queueArn: ingest.queue.arn,
    dlqUrl: ingest.deadLetters.url,
    dlqArn: ingest.deadLetters.arn,
    dedupeTableName: ingest.dedupe.name,
    writerFunctionArn: writer.fn.arn,
    writerRoleArn: writer.role.arn,
    writerLiveAliasArn: writer.live.arn,
    writerLiveVersion: writer.live.functionVersion,
    writerCodeSha256Matches: writer.codeSha256Matches,
    notaryFunctionArn: orEmpty(notary?.fn.arn),
    notaryRoleArn: orEmpty(notary?.role.arn),
    notaryLiveAliasArn: orEmpty(notary?.live.arn),
    notaryLiveVersion: orEmpty(notary?.live.functionVersion),
    notaryCodeSha256Matches: notary?.codeSha256Matches ?? pulumi.output(false),
    scheduleArn: orEmpty(schedule?.arn),
    sealKeyAlias: orEmpty(settings.keys.seal),
    sealKeyArn: orEmpty(keyArns.seal),
    alarmTopicArn: orEmpty(topic?.arn),
    observeReaderRoleArn: orEmpty(observer?.arn),
  };
  return { audit: audit.expose(outputs), writer: [writer.fn, writer.live] };
}

function declareFunctions(
  parent: pulumi.Resource,
  plan: InstallationPlan,
  parts: {
    guards: pulumi.Output<unknown>;
    grants: GrantInputs;
    buckets: pulumi.Resource[];
    ingest: Ingest;
    deploymentYaml: pulumi.Output<string>;
  },
): { writer: AuditFunction; notary: AuditFunction | undefined } {
  const { stores, notaryPackage } = plan;
  const { guards, grants, buckets, ingest, deploymentYaml } = parts;
  const { settle = "10m", profiles, memoryMb = 256, timeoutSeconds = 900 } = plan.args.notary ?? {};
  const [dedupeTable, catalogue] = [dedupeTableName(plan.name), plan.catalogue.files];
  const inputs = { settings: plan.settings, deployment: deploymentYaml };
  const writer = declareAuditFunction(parent, plan, {
    part: "writer",
    package: plan.writerPackage,
    files: whenResolved(inputs, ({ settings, deployment }) =>
      writerFiles(settings, stores, { deployment, dedupeTable, catalogue }),
    ),
    statements: whenResolved(grants, (values) => writerPolicy(plan, values)),
    memoryMb: 512,
    timeoutSeconds: WRITER_TIMEOUT_SECONDS,
    guards,
    dependsOn: [...buckets, ingest.dedupe],
  });
  const notary =
    notaryPackage &&
    declareAuditFunction(parent, plan, {
      part: "notary",
      package: notaryPackage,
      files: whenResolved(inputs, ({ settings, deployment }) =>
        notaryFiles(settings, stores, { deployment, settle, profiles }),
      ),
      statements: whenResolved(grants, (values) => notaryPolicy(plan, values)),
      memoryMb,
      timeoutSeconds,
      guards,
      dependsOn: buckets,
    });
  return { writer, notary };
}

function byPreset(
  stores: StorePlan[],
  pick: (store: StorePlan) => pulumi.Input<string> | undefined,
): pulumi.Output<Record<string, string>> {
  const entries = stores.map((store) => [store.preset, pick(store)]).filter(([, value]) => value !== undefined);
  return pulumi.output(Object.fromEntries(entries) as Record<string, pulumi.Input<string>>);
}
