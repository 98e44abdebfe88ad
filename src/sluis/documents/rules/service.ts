import { isPlainObject } from "../../../common/json.js";
import { type At, quote, UNRESOLVED } from "../../validation/findings.js";
import { oneOf } from "../../validation/rules.js";
import { adapterPresetOf, adaptersOf, lambdaSecrets, SECRET_NAME } from "../render/service.js";
import type { Adapters } from "../shapes/index.js";
import type { ValidInstallation } from "../shapes/installation.js";
import { OPENBAO_ADDRESS } from "../shapes/service.js";
import { setAmong } from "../shapes/values.js";
import { each, eachEntry, requireDeclared } from "./names.js";

const ADAPTERS: Record<keyof Adapters, string[]> = {
  state: ["dynamodb"],
  blobs: ["s3", "off"],
  secrets: ["ssm", "openbao"],
  signing: ["kms", "kms-wrapped", "file"],
  trigger: ["invoke", "dynamodb", "http"],
  schedule: ["eventbridge", "ticker"],
  audit: ["sqs", "connect", "log"],
};
const LAMBDA_ADAPTERS: typeof ADAPTERS = { ...ADAPTERS, secrets: ["ssm"], signing: ["kms", "kms-wrapped"] };
const INCOMPLETE_PRESETS = ["server", "k8s-minimal", "k8s-openbao"];

/** Checks what becomes the service document. */
export function checkService(installation: ValidInstallation, at: At): void {
  const { issuer, console: web, access } = installation;
  if (issuer.secureCookies === false && [issuer.url, issuer.rootURL].some((url) => url?.startsWith("https:"))) {
    at.to("issuer", "secureCookies").refuse("cannot be false with an https address; remove it");
  }
  if (web?.client && access?.clients) {
    requireDeclared(web.client, access.clients, "access.clients", at.to("console", "client"));
  }
  if (web?.backup && setAmong(web.backup, ["function", "url"]).length !== 1) {
    at.to("console", "backup").refuse("must have exactly one of function and url");
  }
  if (web?.backup?.restoreFunction && web.backup.restoreURL) {
    at.to("console", "backup").refuse("names restoreFunction and restoreURL; keep one");
  }
  if (installation.valkey && !installation.valkey.address) at.to("valkey", "address").refuse("is required");
  checkAdapters(installation, at);
  if (installation.shape === "lambda") checkLambda(installation, at);
}

function checkAdapters(installation: ValidInstallation, at: At): void {
  const { adapters = {}, shape } = installation;
  const preset = adapterPresetOf(installation);
  const unnamed = Object.keys(ADAPTERS).filter((concern) => !(concern in adapters));
  if (INCOMPLETE_PRESETS.includes(preset) && unnamed.length > 0) {
    at.to("preset").refuse(`${preset} brings no adapters; choose another, or name ${unnamed.join(", ")} in adapters`);
  }
  eachEntry({ ...adapters }, at.to("adapters"), ({ adapter, settings }, at, concern) => {
    oneOf((shape === "lambda" ? LAMBDA_ADAPTERS : ADAPTERS)[concern as keyof Adapters]).read(adapter, at.to("adapter"));
    refuseSecrets(settings, at.to("settings"));
    if (adapter === "openbao" && !OPENBAO_ADDRESS.test(String(settings?.address))) {
      at.to("settings", "address").refuse("must be an https origin with no path");
    }
  });
  if (installation.secrets?.source === "ssm" && adaptersOf(installation).secrets?.adapter === "openbao") {
    at.to("secrets", "source").refuse("cannot be ssm while OpenBao keeps the secrets");
  }
}

function refuseSecrets(value: unknown, at: At): void {
  if (Array.isArray(value)) each(value, at, refuseSecrets);
  if (!isPlainObject(value)) return;
  eachEntry(value, at, (inner, at, key) => {
    if (
      /token|password|passwd|secret|credential|privatekey|apikey|accesskey/i.test(key) &&
      !/(file|secret)$/i.test(key)
    ) {
      at.refuse("looks like a secret, which a document may not hold; name a file (...File) or a secret (...Secret)");
    } else refuseSecrets(inner, at);
  });
}

function checkLambda(installation: ValidInstallation, at: At): void {
  const { secrets, recovery, conformance, openbao } = installation;
  eachEntry(lambdaSecrets(installation.instance, installation.aws?.region), at.to("secrets"), (value, at, key) =>
    requireFixed(secrets?.[key as "root"], value as string, at),
  );
  requireFixed(recovery?.passwordSecret, SECRET_NAME.recoveryPassword, at.to("recovery", "passwordSecret"));
  requireFixed(recovery?.verifierSecret, SECRET_NAME.recoveryVerifier, at.to("recovery", "verifierSecret"));
  if (conformance?.enabled) {
    requireFixed(conformance.verifierSecret, SECRET_NAME.conformanceVerifier, at.to("conformance", "verifierSecret"));
  }
  if (openbao) at.to("openbao").refuse("cannot be used on Lambda, which keeps secrets in SSM; remove it");
}

export function requireFixed(given: string | undefined, fixed: string, at: At): void {
  if (given === undefined || given === fixed || fixed === UNRESOLVED) return;
  at.refuse(`is always ${quote(fixed)} on Lambda; leave it out`);
}
