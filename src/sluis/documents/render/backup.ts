import { HOUR } from "../../../common/duration.js";
import { defined } from "../../../common/json.js";
import { GENERATED, LAYER_FILE } from "../../facts/index.js";
import { goDuration, longDuration } from "../durations.js";
import { apiVersion, DOCUMENT_VERSION } from "../versions.js";
import { toYaml } from "../yaml-writer.js";
import { LAMBDA_PLATFORM } from "./functions.js";
import { barePrefix, bucketPort, type ExternalBlobsInput, externalPort, tablePorts } from "./ports.js";
import { lambdaSecrets } from "./service.js";

export const DEFAULT_MAX_AGE = "720h";

export interface BackupDocumentInput {
  role: "backup" | "restore";
  instance: string;
  region: string;
  parameterKeyArn: string;
  /** Every module's table. */
  tables: Partial<Record<string, string>>;
  blobs: { bucket: string; prefix?: string } | ExternalBlobsInput;
  auditQueueUrl?: string;
  archive: { bucket: string; region?: string; prefix?: string; sseKeyArn?: string };
  /** By default 7, and `DEFAULT_MAX_AGE`. */
  retention?: { keep?: number; maxAge?: string };
  recipients?: string[];
  archiveKeyAlias?: string;
  /** Rendered as it is, less an `anyObserver` that is false. */
  verify?: { anyObserver?: boolean };
}

/** The files of a backup or restore function's layer, by path. */
export function renderBackupFiles(input: BackupDocumentInput): Record<string, string> {
  const { role, instance, region, blobs, auditQueueUrl: queueURL } = input;
  const document = {
    apiVersion: apiVersion(DOCUMENT_VERSION[role]),
    instance,
    preset: "aws-serverless",
    platform: LAMBDA_PLATFORM,
    secrets: { ...lambdaSecrets(instance, region), kmsKeyId: input.parameterKeyArn },
    adapters: {
      audit: queueURL ? { adapter: "sqs", settings: { queueURL, region } } : { adapter: "log" },
      trigger: { adapter: "memory" },
    },
    ports: {
      ...tablePorts(region, input.tables),
      blob: "endpoint" in blobs ? externalPort(blobs) : bucketPort(blobs.bucket, region, blobs.prefix),
    },
    backup: backupSection(input),
  };
  return { [LAYER_FILE.service]: toYaml(document) };
}

function backupSection(input: BackupDocumentInput): object {
  const { archive, retention: { keep = 7, maxAge = DEFAULT_MAX_AGE } = {}, recipients = [], verify } = input;
  const age = goDuration(maxAge) as number;
  return defined({
    target: defined({
      bucket: archive.bucket,
      region: archive.region ?? input.region,
      prefix: barePrefix(archive.prefix),
      kmsKey: archive.sseKeyArn,
    }),
    retention: { keep, maxAge: age % HOUR === 0 ? `${age / HOUR}h` : longDuration(maxAge) },
    recipients: recipients.length > 0 ? [...new Set(recipients)] : undefined,
    key: input.archiveKeyAlias,
    ...(input.role === "restore" && {
      role: "restore",
      identity: GENERATED.restoreIdentity.split("/").at(-1),
      verify: verify && defined({ ...verify, anyObserver: verify.anyObserver || undefined }),
    }),
  });
}
