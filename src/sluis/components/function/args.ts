import type * as pulumi from "@pulumi/pulumi";
import { type ArtifactsArgs, artifactsFields, releaseRule, versionRule } from "../../release/index.js";
import type { Tags } from "../args/aws-rules.js";
import { type Infer, is } from "../args/index.js";

export type { Tags };

const LAYER_SETTINGS = [
  "ISSUER",
  "AUDIENCE",
  "OTLP_AUDIENCE",
  "OTLP_ENDPOINT",
  "LISTEN",
  "STS_DURATION_SECONDS",
  "STS_ALGORITHM",
  "TOKEN_FILE",
  "PLATFORM_LOGS",
  "FUNCTION_LOGS",
  "EXTENSION_LOGS",
  "TELEMETRY_LISTEN",
  "TELEMETRY_BUFFER_(MAX_ITEMS|MAX_BYTES|TIMEOUT_MS|QUEUE_ITEMS)",
];
const TELEMETRY_VARIABLE = new RegExp(
  `^((OTEL|OPENTELEMETRY|ACCESS_ROSTER)_\\w+|SLUIS_(${LAYER_SETTINGS.join("|")})|AWS_LAMBDA_EXEC_WRAPPER)$`,
);

const telemetryFields = {
  /** The version ARN of the otlp-lambda layer. */
  layerArn: is.required(is.layerArn),
  /**
   * `OTEL_*`, `OPENTELEMETRY_*`, the layer's `SLUIS_*` settings and `AWS_LAMBDA_EXEC_WRAPPER`, and nothing else.
   * @default `OTEL_SERVICE_NAME` is the function's name
   */
  env: is.refine(is.record(is.orOutput(is.anyText)), (env) => {
    const others = Object.keys(env).filter((name) => !TELEMETRY_VARIABLE.test(name));
    if (others.length === 0) return undefined;
    return `holds ${others.join(", ")}; keep only OTEL_*, OPENTELEMETRY_*, the layer's SLUIS_* settings and AWS_LAMBDA_EXEC_WRAPPER`;
  }),
};
export interface TelemetryArgs extends Infer<typeof telemetryFields> {}

const telemetryRule = is.objectOf<TelemetryArgs>(telemetryFields);

export const functionFields = {
  /** Memory in MB, from 128 to 10240. @default 512 */
  memoryMb: is.memoryMb,
  /** The time limit of an invocation, from 1 to 900. @default 300 */
  timeoutSeconds: is.integer(1, 900),
  /** The most environments that run at once, at least 1. It is free, and not provisioned concurrency. @default unreserved */
  reservedConcurrency: is.integer(1),
};
export interface FunctionArgs extends Infer<typeof functionFields> {}

export const functionCommonFields = {
  /** The release zip: a path or an https URL. It is deployed byte for byte. @default the zip of `release.version` */
  package: is.zipLocation,
  /** The zip's SHA-256, pinned in source. Required without `release.resolveChecksums`. @default none */
  packageSha256: is.sha256,
  /** The zip's release, when its name does not say. @default from the file name */
  packageVersion: versionRule,
  /** A versioned bucket that the zips go through. @default direct upload */
  artifacts: is.objectOf<ArtifactsArgs<pulumi.Input<string>>>({
    ...artifactsFields,
    bucket: is.orOutput(artifactsFields.bucket),
  }),
  /** Where releases come from and how their checksums are verified. @default sluis's GitHub releases */
  release: releaseRule,
  /** Days for which the functions' logs are kept; 0 keeps them for ever. @default 30 */
  logRetentionDays: is.logRetentionDays,
  /** The permissions boundary of every role. @default none */
  permissionsBoundaryArn: is.policyArn,
  /** A code signing configuration for every function; see `CodeSigningConfig`. @default none */
  codeSigningConfigArn: is.codeSigningConfigArn,
  /** The telemetry layer and its settings. @default none */
  telemetry: telemetryRule,
  /** Further audiences of the roles' web identity tokens. Any code under a role can mint them. @default none */
  additionalWebIdentityAudiences: is.list(is.textThat("an audience that is not empty", /\S/), { unique: true }),
  /** Tags of everything that takes tags. @default none */
  tags: is.tags,
};
/** The arguments that every component with a function of sluis takes. */
export interface FunctionCommonArgs extends Infer<typeof functionCommonFields> {}
