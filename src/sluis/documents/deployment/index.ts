import { defined, isPlainObject } from "../../../common/json.js";
import { defaultTableName, LAYER_FILE, MODULE_FUNCTIONS, type ModuleFunction, presetOf } from "../../facts/index.js";
import { At, type Finding, throwFindings } from "../../validation/findings.js";
import { shortDuration } from "../durations.js";
import { readInstallation } from "../installation.js";
import { type Document, splitDocuments } from "../render/functions.js";
import { policyDocument } from "../render/policy.js";
import { type ExternalBlobsInput, externalPort, tablePorts } from "../render/ports.js";
import { functionNameOf } from "../render/service.js";
import type { ValidInstallation } from "../shapes/installation.js";
import { DOCUMENT_VERSION } from "../versions.js";
import { toOrderedYaml, toYaml } from "../yaml-writer.js";
import { completeInstallation } from "./complete.js";
import { declaredSecrets } from "./declared.js";
import { fromDeprecated, toDeprecatedPath } from "./deprecated/index.js";
import { checkOwnDocument } from "./own-document.js";
import { checkDeployable } from "./rules.js";
import type { Deployment, DeploymentInput, FunctionDocuments } from "./types.js";
import { readVerifyOnly } from "./verify-only.js";

interface Prepared {
  installation: ValidInstallation;
  /** Keys of a deprecated `config` that an installation has no place for. */
  issuerExtras: Document;
  keyFiles: Record<string, string>;
  /** The operator's own module documents that name the layer's policy. */
  readingPolicy: ModuleFunction[];
}

/** Every refusal of the documents: the installation's, disagreements, blob credentials, `verifyOnly`, the margin rule. */
export function checkDeployment(input: DeploymentInput): Finding[] {
  return prepare(input).findings;
}

/** Throws what `checkDeployment` finds. With UNRESOLVED inputs all but the files' text is already final. */
export function renderDeployment(input: DeploymentInput): Deployment {
  const { findings, prepared } = prepare(input);
  throwFindings("the deployment", findings);
  const { installation } = prepared as Prepared;
  const { cloudflare } = installation;
  const names = MODULE_FUNCTIONS.map((module) => [module, functionNameOf(installation, module)]);
  return {
    backupFunctionName: functionNameOf(installation, "backup"),
    ...layers(prepared as Prepared, input),
    moduleFunctionNames: Object.fromEntries(names),
    webIdentityAudience: input.installation ? splitDocuments(installation).consoleAudience : input.webIdentityAudience,
    conformance: installation.conformance?.enabled === true,
    hasCloudflarePresets: cloudflare?.presets !== undefined,
    isTickUnknown: storesPreset(installation) && cloudflare?.tick === undefined,
  };
}

function prepare(input: DeploymentInput): { findings: Finding[]; prepared?: Prepared } {
  const root = new At();
  const verifyOnly = readVerifyOnly(input.verifyOnly ?? [], root.to("verifyOnly"));
  const readingPolicy = MODULE_FUNCTIONS.filter((module) => {
    const text = input.modules?.[module]?.document;
    return text !== undefined && checkOwnDocument(module, text, input, root.to("modules", module, "document"));
  });
  const { given, issuerExtras = {} } = fromDeprecated(input, root) ?? { given: input.installation };
  const at = root.to("installation");
  if (given !== undefined && !isPlainObject(given))
    at.refuse("must be a plain object, such as parseInstallation returns");
  const installation =
    isPlainObject(given) && readInstallation(completeInstallation(given, input, verifyOnly, root), at);
  if (installation) {
    checkDeployable(installation, input, root);
    if (input.installation) checkAudience(installation, input.webIdentityAudience, root.to("webIdentityAudience"));
    addTick(installation, input.cloudflareTick);
  }
  return {
    findings: input.installation ? root.findings : root.findings.map((each) => toDeprecatedPath(each, input)),
    prepared: installation ? { installation, issuerExtras, keyFiles: verifyOnly.files, readingPolicy } : undefined,
  };
}

function checkAudience(installation: ValidInstallation, audience: string | undefined, at: At): void {
  if (audience === undefined) return;
  const { consoleAudience } = splitDocuments(installation);
  if (audience !== consoleAudience) at.refuse(`must be the console's audience, ${consoleAudience}; leave it out`);
}

function storesPreset({ cloudflare }: ValidInstallation): boolean {
  return Object.values(cloudflare?.presets ?? {}).some(({ store }) => store !== "none");
}

function addTick(installation: ValidInstallation, interval: string | undefined): void {
  const { cloudflare } = installation;
  if (cloudflare && storesPreset(installation) && interval !== undefined) cloudflare.tick ??= shortDuration(interval);
}

function layers(prepared: Prepared, input: DeploymentInput): Pick<Deployment, "issuer" | "modules"> {
  const { installation, issuerExtras, keyFiles, readingPolicy } = prepared;
  const { blobs, tableNames = {} } = input;
  const split = splitDocuments(installation, tableNames);
  const policy = { [LAYER_FILE.policy]: toOrderedYaml(policyDocument(installation)) };
  const layer = (
    role: "issuer" | ModuleFunction,
    service: string,
    more?: Record<string, string>,
  ): FunctionDocuments => ({
    functionName: functionNameOf(installation, role),
    documentVersion: DOCUMENT_VERSION[role],
    files: { [LAYER_FILE.service]: service, ...more },
    declared: declaredSecrets(installation, role, blobs?.credentialsRef),
  });
  const moduleLayer = (module: ModuleFunction): FunctionDocuments | undefined => {
    const own = input.modules?.[module]?.document;
    if (own !== undefined) return { ...layer(module, own, readingPolicy.includes(module) ? policy : {}), declared: [] };
    const document = split.modules[module];
    if (document === undefined) return undefined;
    document.ports = { ...document.ports, ...issuerExtras.ports };
    const store = blobs && module === "cloudflare" ? mintingItsOwn(blobs) : blobs;
    return layer(module, toYaml(withBlobs(document, store)), module === "google" ? {} : policy);
  };
  // The readiness probe describes every table listed, so these are exactly the two that the issuer's role may read.
  const [oidc, google] = (["oidc", "google"] as const).map(
    (module) => tableNames[module] ?? defaultTableName(installation.instance, module),
  );
  const ports = { ...issuerExtras.ports, ...tablePorts(installation.aws?.region, { oidc, google }) };
  const issuer = withBlobs({ ...issuerExtras, ...split.issuer, ports }, blobs);
  return {
    issuer: layer("issuer", toYaml(issuer), { ...policy, ...keyFiles }),
    modules: defined(Object.fromEntries(MODULE_FUNCTIONS.map((module) => [module, moduleLayer(module)]))),
  };
}

function withBlobs(document: Document, blobs: ExternalBlobsInput | undefined): Document {
  return blobs ? { ...document, ports: { ...document.ports, blob: externalPort(blobs) } } : document;
}

/** The Cloudflare function has to start before it has rotated the credential that the others read. */
function mintingItsOwn(blobs: ExternalBlobsInput): ExternalBlobsInput {
  return { ...blobs, credentialsPreset: presetOf(blobs.credentialsRef) };
}
