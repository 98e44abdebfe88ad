import { canonicalJson, defined, isPlainObject } from "../../../common/json.js";
import { MODULE_FUNCTIONS } from "../../facts/index.js";
import { type At, UNRESOLVED } from "../../validation/findings.js";
import type { Adapters, AwsSettings, Installation } from "../shapes/index.js";
import { apiVersion } from "../versions.js";
import type { DeploymentInput } from "./types.js";
import type { VerifyOnly } from "./verify-only.js";

/**
 * A copy of the installation with what the arguments say. Its form is not checked yet, so a section may be anything;
 * a malformed one is left as it is, for the validation that follows.
 */
export function completeInstallation(
  given: Installation,
  input: DeploymentInput,
  verifyOnly: VerifyOnly,
  root: At,
): unknown {
  const at = root.to("installation");
  const { shape = "lambda", keys, signingKey } = given;
  if (shape !== "lambda") at.to("shape").refuse("must be lambda, or left out: this component deploys no other");
  if (Array.isArray(signingKey?.verifyOnly) && signingKey.verifyOnly.length > 0) {
    at.to("signingKey", "verifyOnly").refuse("names files that the layer would not hold; use the verifyOnly argument");
  }
  const secretsKey = input.keys?.secrets === undefined ? "parameterKeyArn" : "keys.secrets";
  const kmsKeyId = input.keys?.secrets ?? input.parameterKeyArn;
  agree(
    given.adapters?.secrets?.settings?.kmsKeyId,
    kmsKeyId,
    secretsKey,
    at.to("adapters", "secrets", "settings", "kmsKeyId"),
  );
  return defined({
    ...given,
    apiVersion: given.apiVersion ?? apiVersion("installation/v1"),
    shape: "lambda",
    instance: agreeRequired(given.instance, input.instance, "instance", at.to("instance"), root),
    aws: extend(given.aws, awsSettings(given.aws, input, root)),
    recovery: extend(given.recovery, {
      enabled: agree(
        given.recovery?.enabled,
        input.recovery?.enabled,
        "recovery.enabled",
        at.to("recovery", "enabled"),
      ),
    }),
    secrets: extend(given.secrets, {
      kmsKeyId: agree(given.secrets?.kmsKeyId, kmsKeyId, secretsKey, at.to("secrets", "kmsKeyId")),
    }),
    keys: input.keys ? ownKeys(keys, input.keys.sign, at.to("keys")) : keys,
    signingKey: verifyOnly.entries.length > 0 ? extend(signingKey, { verifyOnly: verifyOnly.entries }) : signingKey,
    adapters: auditAdapter(given, input.audit, at),
  });
}

/** One fact that may be stated in the installation, in an argument, or in both alike. */
export function agree<T>(stated: T | undefined, argument: T | undefined, name: string, at: At): T | undefined {
  if (stated !== undefined && argument !== undefined && argument !== UNRESOLVED && stated !== argument) {
    at.refuse(`differs from the argument ${name}; state it once, or the same in both`);
  }
  return stated ?? argument;
}

/** `agree` for a fact that one of the two must state. */
function agreeRequired(
  stated: string | undefined,
  argument: string | undefined,
  name: string,
  at: At,
  root: At,
): string {
  const value = agree(stated, argument, name, at);
  return value ?? root.to(name).refuse("is required; set it here or in the installation") ?? UNRESOLVED;
}

function extend(section: unknown, fields: object): unknown {
  if (section === undefined) return defined(fields);
  return isPlainObject(section) ? { ...section, ...defined(fields) } : section;
}

function awsSettings(aws: AwsSettings | undefined, input: DeploymentInput, root: At): object {
  const at = root.to("installation", "aws");
  const named = aws?.functions;
  const functions: Record<string, string | undefined> = {
    backup: agree(named?.backup, input.backupFunctionName, "backupFunctionName", at.to("functions", "backup")),
  };
  for (const module of MODULE_FUNCTIONS) {
    const argument = input.modules?.[module]?.functionName;
    functions[module] = agree(named?.[module], argument, `modules.${module}.functionName`, at.to("functions", module));
  }
  const issuerAt = aws?.functionName === undefined ? at.to("functions", "issuer") : at.to("functionName");
  const queueUrl = typeof input.audit === "object" ? input.audit.queueUrl : undefined;
  return {
    region: agreeRequired(aws?.region, input.region, "region", at.to("region"), root),
    account: agreeRequired(aws?.account, input.accountId, "accountId", at.to("account"), root),
    functionName: agree(aws?.functionName ?? named?.issuer, input.functionName, "functionName", issuerAt),
    functions: extend(named, functions),
    auditQueueURL: sameQueue(aws?.auditQueueURL, queueUrl, at.to("auditQueueURL")),
  };
}

function sameQueue<T>(stated: T | undefined, queueUrl: string | undefined, at: At): T | string | undefined {
  if (stated !== undefined && queueUrl !== undefined && queueUrl !== UNRESOLVED && stated !== queueUrl) {
    at.refuse(`is not the queue of the audit argument, ${queueUrl}; leave it out, or name that queue in audit.use`);
  }
  return stated ?? queueUrl;
}

function auditAdapter({ adapters, aws }: Installation, audit: DeploymentInput["audit"], at: At): unknown {
  if (audit === undefined) return adapters;
  const wanted = audit === "off" ? "log" : "sqs";
  const named: Adapters["audit"] = adapters?.audit;
  if (named?.adapter !== undefined && named.adapter !== wanted) {
    at.to("adapters", "audit", "adapter").refuse(`must be ${wanted} with this audit argument; leave the adapter out`);
  }
  if (audit === "off") {
    if (aws?.auditQueueURL !== undefined) {
      at.to("aws", "auditQueueURL").refuse("names a queue while audit is off; remove it, or name it in audit.use");
    }
    return named === undefined ? extend(adapters, { audit: { adapter: wanted } }) : adapters;
  }
  if (named?.adapter !== wanted) return adapters;
  const queueURL = sameQueue(
    named.settings?.queueURL,
    audit.queueUrl,
    at.to("adapters", "audit", "settings", "queueURL"),
  );
  return { ...adapters, audit: { ...named, settings: extend(named.settings, { queueURL }) } };
}

function ownKeys(stated: Installation["keys"], sign: string, at: At): object {
  const own = { adapter: "kms", sign: sign === UNRESOLVED ? (stated?.sign ?? sign) : sign };
  if (stated !== undefined && canonicalJson(stated) !== canonicalJson(own)) {
    at.refuse("differs from what the keys argument writes, {adapter: kms, sign: <keys.sign>}; leave it out");
  }
  return own;
}
