import { defined } from "../../../common/json.js";
import {
  ALIAS,
  defaultFunctionName,
  defaultSignAlias,
  LAYER_FILE,
  mounted,
  parameterRoot,
  type RoleName,
} from "../../facts/index.js";
import { passedIn } from "../../validation/rules.js";
import type { Adapters, CloudflareSettings, Controllers, SecretsSettings, SigningKey } from "../shapes/index.js";
import type { Installation, ValidInstallation } from "../shapes/installation.js";
import { apiVersion, DOCUMENT_VERSION } from "../versions.js";
import { pick, unlessEmpty } from "./compact.js";

/** The names by which a document refers to the secrets that a deployment generates. */
export const SECRET_NAME = {
  state: "issuer/state-secret",
  recoveryPassword: "recovery/password",
  recoveryVerifier: "recovery/verifier",
  conformanceVerifier: "conformance/verifier",
} as const;

export const POLICY_FILE = {
  lambda: mounted(LAYER_FILE.policy),
  kubernetes: "/var/run/access-issuer/policy/policy.yaml",
  server: "/etc/sluis/policy.yaml",
} as const;

export const CONTROLLER_KEYS = ["consoleURL", "console", "interval", "tokenFile"] as const;

const COPIED = [
  "instance",
  "release",
  "cluster",
  "log",
  "lifetimes",
  "freshness",
  "hsts",
  "directory",
  "login",
  "console",
  "oauthClient",
  "valkey",
  "audit",
  "secrets",
  "recovery",
  "conformance",
  "keys",
] as const;

export interface ServiceDocument extends Pick<Installation, (typeof COPIED)[number]> {
  apiVersion: string;
  preset: string;
  policy: { file: string };
  inCluster?: true;
  issuerURL: string;
  publicRootURL: string;
  publicURL: string;
  secureCookies?: boolean;
  groupsScoping?: string;
  exchange?: { audience?: string };
  signingKey?: SigningKey;
  adapters?: Adapters;
  cloudflare?: Omit<CloudflareSettings, "grants">;
  controllers?: Omit<Controllers, "outline">;
}

/** The document of a service that runs as one process. */
export function serviceDocument(installation: ValidInstallation): ServiceDocument {
  const { issuer, shape, cloudflare, controllers = {} } = installation;
  const publicRootURL = issuer.rootURL ?? issuer.url;
  const { grants: _inPolicy, ...minting } = cloudflare ?? {};
  return defined<ServiceDocument>({
    ...passedIn(installation),
    ...passedIn(issuer),
    apiVersion: apiVersion(DOCUMENT_VERSION.issuer),
    ...pick(installation, COPIED),
    preset: adapterPresetOf(installation),
    policy: { file: installation.policyFile ?? POLICY_FILE[shape] },
    inCluster: shape === "kubernetes" || undefined,
    issuerURL: issuer.url,
    publicRootURL,
    publicURL: issuer.consoleURL ?? `${publicRootURL.replace(/\/$/, "")}/console`,
    secureCookies: issuer.secureCookies,
    groupsScoping: issuer.groupsScoping,
    exchange: unlessEmpty({ audience: installation.exchange?.audience }),
    adapters: unlessEmpty(adaptersOf(installation)),
    cloudflare: cloudflare && minting,
    controllers: serviceControllers(controllers),
    ...signing(installation),
    ...(shape === "lambda" && fixedOnLambda(installation)),
  });
}

export function adapterPresetOf({ preset, shape, aws, openbao }: ValidInstallation): string {
  if (preset) return preset;
  if (shape === "kubernetes") return aws ? "k8s-aws" : openbao ? "k8s-openbao" : "k8s-minimal";
  return shape === "lambda" ? "aws-hybrid" : "server";
}

export function functionNameOf({ aws, instance }: ValidInstallation, role: Exclude<RoleName, "restore">): string {
  const named = role === "issuer" ? aws?.functionName : undefined;
  return named ?? aws?.functions?.[role] ?? defaultFunctionName(instance, role);
}

export function lambdaSecrets(
  instance: string,
  region: string | undefined,
): Pick<SecretsSettings, "source" | "root" | "region" | "layout"> {
  return { source: "ssm", root: parameterRoot(instance), region, layout: "v5" };
}

/** The adapters that the installation names, over those that its other sections imply. */
export function adaptersOf(installation: ValidInstallation): Adapters {
  const { aws, openbao, shape, instance, adapters: named } = installation;
  const inRegion = (settings: object): Record<string, unknown> => defined({ ...settings, region: aws?.region });
  const implied: Adapters = {};
  if (aws?.bucket) implied.blobs = { adapter: "s3", settings: inRegion({ bucket: aws.bucket }) };
  if (aws?.auditQueueURL) implied.audit = { adapter: "sqs", settings: inRegion({ queueURL: aws.auditQueueURL }) };
  if (openbao) implied.secrets = { adapter: "openbao", settings: { ...openbao } };
  else if (aws && shape !== "server") {
    implied.secrets = { adapter: "ssm", settings: inRegion({ root: parameterRoot(instance) }) };
  }
  const adapters = { ...implied, ...named };
  const { trigger = { adapter: "invoke" } } = adapters;
  if (shape === "lambda" && trigger.adapter === "invoke" && !trigger.settings) {
    const live = `${functionNameOf(installation, "issuer")}:${ALIAS.live}`;
    adapters.trigger = { adapter: "invoke", settings: { github: live, slack: live } };
  }
  return adapters;
}

function serviceControllers({ github, slack }: Controllers): ServiceDocument["controllers"] {
  if (!github && !slack) return undefined;
  return defined({
    github: github && { ...passedIn(github), ...pick(github, [...CONTROLLER_KEYS, "recordsDir", "appsDir"]) },
    slack: slack && { ...passedIn(slack), ...pick(slack, [...CONTROLLER_KEYS, "recordsDir", "credentialsDir"]) },
  });
}

function signing({ signingKey, keys, aws, instance }: ValidInstallation): Partial<ServiceDocument> {
  if (!signingKey) return {};
  const { kms, kmsWrapped } = signingKey;
  const defaults = defined({ stateSecret: SECRET_NAME.state, region: aws?.region });
  return {
    signingKey: defined({
      ...signingKey,
      kms: kms && { ...defaults, ...kms },
      kmsWrapped: kmsWrapped && { ...defaults, ...kmsWrapped },
    }),
    keys: keys ?? (kmsWrapped && !kmsWrapped.keyId ? { adapter: "kms", sign: defaultSignAlias(instance) } : undefined),
  };
}

function fixedOnLambda({ instance, aws, secrets, recovery, conformance }: ValidInstallation): Partial<ServiceDocument> {
  return {
    secrets: { ...secrets, ...lambdaSecrets(instance, aws?.region) },
    recovery: defined({ ...recovery, passwordSecret: undefined, verifierSecret: SECRET_NAME.recoveryVerifier }),
    conformance: conformance?.enabled
      ? { enabled: true, verifierSecret: SECRET_NAME.conformanceVerifier }
      : conformance,
  };
}
