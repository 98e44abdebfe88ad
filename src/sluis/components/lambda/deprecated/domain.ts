import type * as pulumi from "@pulumi/pulumi";
import { known, type Refusals } from "../../args/index.js";
import { declareMutualTlsDomain, type MutualTlsDomain } from "../../mutual-tls.js";
import { declarePrivateBucket } from "../../storage/private-bucket.js";
import type { DeclaredApi } from "../api.js";
import type { LambdaArgs } from "../args.js";
import { type DeprecatedApiArgs, deprecatedApiFields } from "./args.js";

const FIELDS = Object.keys(deprecatedApiFields) as (keyof DeprecatedApiArgs)[];

export function checkDomain({ api = {}, storage }: Partial<LambdaArgs>, refusals: Refusals): void {
  const given = FIELDS.find((field) => api[field] !== undefined);
  if (given === undefined) return;
  for (const field of FIELDS.filter((each) => api[each] === undefined)) {
    refusals.add(`api.${field}`, `is required with api.${given}`, `set all of ${FIELDS.join(", ")}, or use Edge`);
  }
  if (known(storage?.bucketName) && known(storage?.bucketName) === api.truststoreBucketName) {
    refusals.add(
      "api.truststoreBucketName",
      "is the blob bucket, which Storage makes",
      "name a new bucket, or use Edge",
    );
  }
}

/** The domain of the deprecated `api.domainName`, with a truststore bucket of its own. */
export function declareDomain(
  parent: pulumi.Resource,
  name: string,
  { api: { domainName, certificateArn, truststorePem, truststoreBucketName } = {}, tags }: LambdaArgs,
  { api, stage }: DeclaredApi,
): MutualTlsDomain | undefined {
  if (!domainName || !certificateArn || !truststorePem || !truststoreBucketName) return undefined;
  const store = { bucketName: truststoreBucketName, versioned: true, tags };
  const { bucket, ...settings } = declarePrivateBucket(parent, `${name}-truststore`, store);
  return declareMutualTlsDomain(parent, name, {
    apiId: api.id,
    stageName: stage.name,
    domainName,
    certificateArn,
    truststorePem,
    bucketName: bucket.id,
    bucketSettings: Object.values(settings),
    tags,
  });
}
