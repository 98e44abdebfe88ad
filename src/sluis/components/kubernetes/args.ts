import { type PodEnv, podRoleStatements } from "../../policy/pod-role.js";
import { keyArn } from "../../validation/aws.js";
import { checkArgs, checkPolicySize, draft, type Infer, is, type Resolved } from "../args/index.js";
import { stateGrantRule } from "../states/args.js";
import { storageGrantRule } from "../storage/args.js";

const prefixRule = is.textThat("at most 58 letters, digits and +=,.@_-", /^[\w+=,.@-]{1,58}$/);
// Lambda's outputs are empty for a key that it did not make.
const keyOrNone = is.orOutput(is.orEmpty(keyArn));

const kubernetesIdentityFields = {
  /** The EKS cluster in which the association is made. */
  clusterName: is.required(is.clusterName),
  /** The only cluster that the role trusts. */
  clusterArn: is.required(is.clusterArn),
  /** The cluster's account. */
  accountId: is.required(is.orOutput(is.accountId)),
  /** The namespace of the ServiceAccount. */
  namespace: is.required(is.orOutput(is.namespace)),
  /** The pod's ServiceAccount. It can have only one association. */
  serviceAccount: is.required(is.orOutput(is.serviceAccount)),
  /** The region of the association and of the parameters. Required with `instance`. @default the provider's */
  region: is.orOutput(is.region),
  /** The role's permissions boundary. @default none */
  permissionsBoundaryArn: is.policyArn,
  /** The role and its managed policy are named `<prefix>-sluis`. @default the component's name */
  roleNamePrefix: prefixRule,
  /** The policy's description. A change replaces the policy. @default a sentence on what the role may do */
  description: is.textThat("at most 1,000 characters", (text) => text.length <= 1000),
  /** Grants the modules' parameters under `/sluis/<instance>/`, and reading `internal/config/`. @default no parameters */
  instance: is.instance,
  /** The key of those parameters, which the role may use through SSM only. @default none */
  parameterKeyArn: is.keyArn,
  /** The pod runs the Cloudflare module: grants its table and the minters. @default true with `credentialsPreset` */
  cloudflare: is.flag,
  /** `storage.grant()`. */
  storage: is.required(storageGrantRule),
  /** `states.grant()`. @default no tables, for a pod that keeps its state elsewhere */
  state: stateGrantRule,
  /** Asymmetric keys that the pod signs tokens with. @default none */
  signingKeyArns: is.list(keyOrNone),
  /** The symmetric key of `kms-wrapped`. List this role in its `additionalSigningRoleArns`. @default none */
  wrappedSigningKeyArn: keyOrNone,
};
export interface KubernetesIdentityArgs extends Infer<typeof kubernetesIdentityFields> {}

const rule = is.objectOf<KubernetesIdentityArgs>(kubernetesIdentityFields);

export function checkKubernetesIdentityArgs(name: string, given: KubernetesIdentityArgs): KubernetesIdentityArgs {
  return checkArgs(`KubernetesIdentity "${name}"`, given, rule, (args, refusals) => {
    if (args.roleNamePrefix === undefined) is.readValue(prefixRule, name, refusals.at("roleNamePrefix"));
    if (args.instance !== undefined && args.region === undefined) {
      refusals.add("region", "is required with instance, since the parameters' ARNs hold it", "set it");
    }
    for (const [path, value] of Object.entries({
      "external blobs": args.storage?.external,
      parameterKeyArn: args.parameterKeyArn,
    })) {
      if (value && args.instance === undefined) {
        refusals.add("instance", `is required with ${path}, for the role to read parameters`, "set it and region");
      }
    }
    if (args.storage?.external?.credentialsPreset && args.cloudflare === false) {
      refusals.add("cloudflare", "cannot be false with credentialsPreset, which needs the minter", "leave it out");
    }
    if (refusals.count > 0) return;
    const { resources, parameters } = podRoleStatements(podEnv(draft(args as KubernetesIdentityArgs)));
    checkPolicySize(refusals, "state", "managed", "the role's policy", resources);
    checkPolicySize(refusals, "instance", "role", "the policy of the role's parameters", parameters);
  });
}

export function podEnv(args: Resolved<KubernetesIdentityArgs>): PodEnv {
  const { instance, region, accountId, storage, state } = args;
  return {
    site: instance && region ? { instance, region, accountId } : undefined,
    bucketArn: storage.bucketArn,
    blobCredentialsRef: storage.external?.credentialsRef,
    tableArns: state?.tables ?? {},
    tableKeyArn: state?.keyArn,
    parameterKeyArn: args.parameterKeyArn,
    signing: { remoteArns: args.signingKeyArns?.filter(Boolean), wrappedArn: args.wrappedSigningKeyArn },
    cloudflare: args.cloudflare ?? storage.external?.credentialsPreset !== undefined,
  };
}
