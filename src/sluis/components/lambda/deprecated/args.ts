import type * as pulumi from "@pulumi/pulumi";
import { type Infer, is, warnDeprecated } from "../../args/index.js";

const wrappedSigningFields = {
  /** A key of yours, whose policy has `wrappedKeyPolicyStatements`. @default the library makes one */
  keyArn: is.keyArn,
  /** The alias of the key that the library makes. Required without `keyArn`. @default none */
  keyAlias: is.keyAlias,
  /** Further roles that sign with the key that the library makes, such as a pod's. @default none */
  additionalSigningRoleArns: is.list(is.roleArn),
};
/** @deprecated Use `keys`. */
export interface WrappedSigningArgs extends Infer<typeof wrappedSigningFields> {}

export const deprecatedFields = {
  /** The service document's YAML text. @deprecated Use `installation`. @default none */
  config: is.yamlText,
  /** The policy document's YAML text. @deprecated Use `installation`. @default none */
  policy: is.yamlText,
  /** A policy file or a folder of policy layers, in place of `policy`. @deprecated Use `installation`. @default none */
  policyPath: is.textThat("the path of a file or folder"),
  /** The queue that the roles may send to. Required with `config`. @deprecated Use `audit`. @default none */
  auditQueueArn: is.queueArn,
  /**
   * The only roles that hold the control plane of the keys that the library makes; required while it makes one.
   * Include the role that applies the stack.
   * @deprecated Use `keys`.
   * @default none
   */
  keyAdmins: is.list(is.rolePattern, { nonEmpty: true }),
  /** Makes an ES384 signing key with this alias. @deprecated Use `keys`. @default none */
  signingKeyAlias: is.keyAlias,
  /** Makes an RS256 signing key with this alias. Required with `signingKeyAlias`. @deprecated Use `keys`. @default none */
  signingKeyRs256Alias: is.keyAlias,
  /** Makes no RS256 key. @deprecated Use `keys`. @default false */
  disableSigningKeyRs256: is.flag,
  /** Signs with key pairs that KMS makes under one symmetric key. @deprecated Use `keys`. @default none */
  wrappedSigning: is.objectOf<WrappedSigningArgs>(wrappedSigningFields),
};
export interface DeprecatedLambdaArgs extends Infer<typeof deprecatedFields> {}

export const deprecatedApiFields = {
  /** The custom domain. @deprecated Use `Edge`. @default none */
  domainName: is.orOutput(is.textThat("a domain name")),
  /** Its ACM certificate. @deprecated Use `Edge`. @default none */
  certificateArn: is.certificateArn,
  /** The authorities of the clients' certificates. @deprecated Use `Edge`. @default none */
  truststorePem: is.orOutput(is.textThat("certificates in PEM", (pem) => pem.trim() !== "")),
  /** The bucket to make for them. @deprecated Use `Edge`. @default none */
  truststoreBucketName: is.orOutput(is.bucketName),
};
/** All four together make a mutual-TLS domain. */
export interface DeprecatedApiArgs extends Infer<typeof deprecatedApiFields> {}

const UPGRADE = "move the installation to layout v5 with sluis 1.77.1 first, then leave it out";
export const REMOVED: Record<string, string> = { layout: UPGRADE, compat: UPGRADE, migrationRoleArn: UPGRADE };

export function warnOfDeprecated(
  lambda: pulumi.Resource,
  args: DeprecatedLambdaArgs & { api?: DeprecatedApiArgs },
): void {
  const supply = "pass aliases of your own keys as keys";
  warnDeprecated(lambda, [
    [
      "config",
      args.config,
      `describe the estate as installation, in place of it and ${args.policy ? "policy" : "policyPath"}`,
    ],
    ["auditQueueArn", args.auditQueueArn, "name the queue as audit.use"],
    ["signingKeyAlias", args.signingKeyAlias, supply],
    ["wrappedSigning", args.wrappedSigning, supply],
    ["api.domainName", args.api?.domainName, "Edge takes the domain over without replacing it"],
  ]);
}
