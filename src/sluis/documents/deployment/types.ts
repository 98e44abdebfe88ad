import type { ModuleFunction } from "../../facts/index.js";
import { type Infer, object, oneOf, type Rule, required, scalar, text, textThat } from "../../validation/rules.js";
import type { ExternalBlobsInput } from "../render/ports.js";
import type { Installation } from "../shapes/index.js";

const verifyOnlyFields = {
  /** One public key or certificate: ECDSA on P-384, or RSA of at least 2048 bits. */
  pem: required(textThat("one public key or certificate in PEM")),
  /**
   * The `kid` of its tokens.
   * @default its RFC 7638 thumbprint
   */
  keyId: text,
  /**
   * Its algorithm, which must suit the key.
   * @default the key's
   */
  alg: oneOf(["ES384", "RS256"]),
  /** When it leaves the key set: a `Date`, or a time in RFC 3339. */
  until: required(
    scalar<string | Date>("a Date or an RFC 3339 time", (at) => at instanceof Date || typeof at === "string"),
  ),
};
/** A public key of an earlier signer, which stays in the key set so that its tokens still verify. */
export interface VerifyOnlyKey extends Infer<typeof verifyOnlyFields> {}

export const verifyOnlyRule: Rule<VerifyOnlyKey> = object(verifyOnlyFields);

/** Lambda's arguments that reach the documents, under Lambda's names. Give only what the user gave: no defaults. */
export interface DeploymentInput {
  installation?: Installation;
  /** Deprecated inputs, in place of `installation`. `policyLayers` is what `policyPath` holds, by file name. */
  config?: string;
  policy?: string;
  policyLayers?: Record<string, string | Uint8Array>;
  instance?: string;
  region?: string;
  accountId?: string;
  functionName?: string;
  backupFunctionName?: string;
  modules?: Partial<Record<ModuleFunction, { functionName?: string; document?: string }>>;
  tableNames?: Partial<Record<string, string>>;
  parameterKeyArn?: string;
  keys?: { sign: string; secrets?: string };
  wrappedSigning?: boolean;
  verifyOnly?: VerifyOnlyKey[];
  recovery?: { enabled?: boolean };
  /** `{ queueUrl }` for an installed or used audit, `"off"`, or nothing with `auditQueueArn`. */
  audit?: { queueUrl: string } | "off";
  blobs?: ExternalBlobsInput;
  /** The rotation schedule's interval, such as `15m`, when it is an interval and not a cron expression. */
  cloudflareTick?: string;
  webIdentityAudience?: string;
  allowEndpoints?: boolean;
}

/** What one function's configuration layer holds. */
export interface FunctionDocuments {
  functionName: string;
  /** Such as `controller-github/v2`, for the layer's description. */
  documentVersion: string;
  /** By path in the zip, such as `sluis/sluis.yaml`: pass it to `buildLayer`. */
  files: Record<string, string>;
  /** Sorted. The issuer's is the `declaredParameters` output; `declaredDigest` of it triggers the check. */
  declared: string[];
}

/** The documents of a deployment, and the facts that follow from the arguments and the installation together. */
export interface Deployment {
  backupFunctionName: string;
  issuer: FunctionDocuments;
  /** The module functions that exist. */
  modules: Partial<Record<ModuleFunction, FunctionDocuments>>;
  /** The name of every module function, existing or not. */
  moduleFunctionNames: Record<ModuleFunction, string>;
  /** Undefined only with the deprecated `config` and no `webIdentityAudience`: any audience. */
  webIdentityAudience: string | undefined;
  conformance: boolean;
  hasCloudflarePresets: boolean;
  /** A preset is stored, and neither the schedule nor the installation says how often it is rotated. */
  isTickUnknown: boolean;
}
