import * as aws from "@pulumi/aws";
import * as pulumi from "@pulumi/pulumi";
import { AUDIT_CONFIG_FILE } from "../../documents/audit/layer.js";
import { ALIAS, mounted } from "../../facts/index.js";
import type { Statement } from "../../policy/statement.js";
import { lambdaTrust } from "../../policy/trust.js";
import type { PackagePlan } from "../../release/index.js";
import { rethrow } from "../args/index.js";
import { declareCode, declareLayer, declareLogGroup, followNewest, RUNTIME, runsZip } from "../function/index.js";
import type { AuditTelemetryArgs } from "./args.js";
import { stsAudienceOf } from "./grants.js";
import type { InstallationPlan } from "./installation-plan.js";
import { declareAuditRole } from "./role.js";

export interface AuditFunctionSpec {
  part: "writer" | "notary";
  package: PackagePlan;
  files: pulumi.Output<Record<string, string>>;
  statements: pulumi.Output<Statement[]>;
  memoryMb: number;
  timeoutSeconds: number;
  /** Fails when a guard does. The function is not touched before it has passed. */
  guards: pulumi.Output<unknown>;
  dependsOn: pulumi.Resource[];
}

export interface AuditFunction {
  role: aws.iam.Role;
  logGroup: aws.cloudwatch.LogGroup;
  fn: aws.lambda.Function;
  live: aws.lambda.Alias;
  codeSha256Matches: pulumi.Output<boolean>;
}

export function declareAuditFunction(
  parent: pulumi.Resource,
  plan: InstallationPlan,
  spec: AuditFunctionSpec,
): AuditFunction {
  const { host } = plan;
  const { tags, permissionsBoundaryArn } = host;
  const { telemetry } = plan.args;
  const { version, fileName } = spec.package;
  const name = `${plan.name}-${spec.part}`;
  const artifacts = host.artifacts && { ...host.artifacts, prefix: auditPrefix(host.artifacts.prefix) };

  const trust = lambdaTrust();
  const { role, policy } = declareAuditRole(parent, {
    name,
    trust,
    statements: spec.statements,
    permissionsBoundaryArn,
    tags,
  });
  const logGroup = declareLogGroup(name, name, host, { parent });
  const description = `The configuration of ${name}, at /opt/audit/. Immutable: a change is a new version.`;
  const layerName = `${name}-config`;
  const layer = declareLayer(
    parent,
    layerName,
    { name: layerName, description, files: spec.files },
    version,
    artifacts,
  );
  const zip = pulumi.output(spec.package.load().catch(rethrow));
  const fn = new aws.lambda.Function(
    name,
    {
      name,
      role: role.arn,
      runtime: RUNTIME.runtime,
      handler: RUNTIME.handler,
      architectures: [RUNTIME.architecture],
      publish: true,
      sourceCodeHash: zip.sha256Base64,
      ...declareCode(parent, `${name}-code`, { zip, version, fileName, artifacts }),
      memorySize: spec.memoryMb,
      timeout: spec.timeoutSeconds,
      layers: telemetry ? [telemetry.extensionLayerArn, layer.arn] : [layer.arn],
      environment: {
        variables: {
          ...(telemetry && telemetryEnv(telemetry, `audit-${spec.part}`)),
          AUDIT_CONFIG: mounted(AUDIT_CONFIG_FILE),
          // For the start-up record: Lambda does not tell a function which layers it has.
          AUDIT_CONFIG_LAYER: layer.arn,
        },
      },
      loggingConfig: { logFormat: "Text", logGroup: logGroup.name },
      codeSigningConfigArn: host.codeSigningConfigArn,
      tags,
    },
    { parent, dependsOn: [spec.guards.apply(() => policy as pulumi.Resource), ...spec.dependsOn] },
  );
  const live = followNewest(parent, `${name}-live`, fn, ALIAS.live);
  const codeSha256Matches = runsZip(fn, zip);
  return { role, logGroup, fn, live, codeSha256Matches };
}

/** Audit's zips have a folder of their own, unless the estate chose one for all. */
function auditPrefix(prefix: string | undefined): string {
  return !prefix || prefix === "sluis/" ? "audit/" : prefix;
}

function telemetryEnv(telemetry: AuditTelemetryArgs, service: string): Record<string, pulumi.Input<string>> {
  const settings = Object.entries({
    ISSUER: telemetry.issuerUrl,
    AUDIENCE: stsAudienceOf(telemetry),
    OTLP_ENDPOINT: telemetry.otlpEndpoint,
    OTLP_AUDIENCE: telemetry.otlpAudience ?? "otlp",
  });
  const prefixes = telemetry.omitLegacyEnv ? ["SLUIS"] : ["SLUIS", "ACCESS_ROSTER"];
  return {
    ...Object.fromEntries(prefixes.flatMap((prefix) => settings.map(([key, value]) => [`${prefix}_${key}`, value]))),
    // The function exports to the extension, which holds the token.
    OTEL_EXPORTER_OTLP_ENDPOINT: "http://127.0.0.1:4318",
    OTEL_EXPORTER_OTLP_PROTOCOL: "http/protobuf",
    OTEL_SERVICE_NAME: service,
    ...telemetry.extraEnv,
  };
}
