import type * as pulumi from "@pulumi/pulumi";
import { checkArgs, type Infer, is, isPending, type Refusals } from "../args/index.js";
import { frontDoorRule } from "../lambda/args.js";
import { TRUSTSTORE_FOLDER } from "../mutual-tls.js";
import type { ProtectedPrefix } from "../storage/args.js";
import type { Storage } from "../storage/storage.js";
import { type CacheRule, cacheFields, hostRule, type PublicCacheSettings } from "./cache-rule.js";

/** The DNS record that proves the domain to ACM. */
export interface ValidationRecord {
  /** Its full name. */
  name: pulumi.Output<string>;
  /** Its type, `CNAME`. */
  type: pulumi.Output<string>;
  /** Its content. */
  value: pulumi.Output<string>;
}

/**
 * The entry of `Storage`'s `protectedPrefixes` that lets only these principals change the truststore. Include the
 * role that applies the stack.
 */
export function guard(...applyPrincipalArns: pulumi.Input<string>[]): ProtectedPrefix {
  return { prefix: TRUSTSTORE_FOLDER, allowedPrincipalArns: applyPrincipalArns };
}

const certificateFields = {
  /** Creates the record in your DNS, and returns its full name. The domain waits until ACM has seen it. */
  createValidationRecord: is.required(is.callback<(record: ValidationRecord) => pulumi.Input<string>>()),
};
export interface CertificateArgs extends Infer<typeof certificateFields> {}

const truststoreBucketFields = {
  /** The bucket's name, which is global. */
  name: is.required(is.orOutput(is.bucketName)),
  /** The only roles or users that may change the truststore. Include the role that applies the stack. */
  applyPrincipalArns: is.required(is.list(is.principalPattern, { nonEmpty: true })),
};
export interface TruststoreBucketArgs extends Infer<typeof truststoreBucketFields> {}

const publicCacheFields = {
  /** Creates the rule in your Cloudflare zone. */
  createCacheRule: is.required(is.callback<(rule: CacheRule) => unknown>()),
};
export interface PublicCacheArgs extends Infer<typeof publicCacheFields>, PublicCacheSettings {}

const edgeFields = {
  /** The API to put the domain in front of: `lambda.frontDoor()`. */
  frontDoor: is.required(frontDoorRule),
  /** The custom domain. It takes TLS 1.2 or later. */
  domainName: is.required(is.orOutput(hostRule)),
  /** An ACM certificate for the domain, in the functions' region. @default none */
  certificateArn: is.certificateArn,
  /**
   * A certificate that ACM issued for the domain. API Gateway asks for one as proof of ownership when `certificateArn`
   * was imported, as one from Cloudflare's Origin CA is, or comes from a private authority.
   * @default none
   */
  ownershipVerificationCertificateArn: is.certificateArn,
  /** Requests a certificate from ACM, validated through DNS. @default none */
  certificate: is.objectOf<CertificateArgs>(certificateFields),
  /** The authorities that a client's certificate must chain to: Cloudflare's origin-pull CA, in PEM. */
  truststorePem: is.required(
    is.orOutput(
      is.refine(
        is.textThat("certificates in PEM", (pem) => pem.trim() !== ""),
        (pem) =>
          /PRIVATE KEY-----/.test(pem) ? "holds a private key; pass only the authorities' certificates" : undefined,
      ),
    ),
  ),
  /** Keeps the truststore in the blob bucket, which must be versioned and have a `guard`. @default none */
  storage: is.scalar<Storage>(
    "the Storage component itself, not its grant()",
    (value) => typeof (value as Storage).grant === "function",
  ),
  /** Keeps the truststore in a bucket of its own, as blobs on R2 require. @default none */
  truststoreBucket: is.objectOf<TruststoreBucketArgs>(truststoreBucketFields),
  /** Has Cloudflare cache the key set and the metadata documents. @default off */
  publicCache: is.objectOf<PublicCacheArgs>({ ...cacheFields, ...publicCacheFields }),
  /** Tags of the certificate, the domain and the bucket. @default none */
  tags: is.tags,
};
/** Give one of `certificateArn` and `certificate`, and one of `storage` and `truststoreBucket`. */
export interface EdgeArgs extends Infer<typeof edgeFields> {}

const fields = is.objectOf<EdgeArgs>(edgeFields);

const rule = is.exactlyOne(is.exactlyOne(fields, "certificateArn", "certificate"), "storage", "truststoreBucket");

export function checkEdgeArgs(name: string, given: EdgeArgs): EdgeArgs {
  return checkArgs(`Edge "${name}"`, given, rule, (args, refusals) => {
    const { storage, publicCache, domainName } = args;
    if (args.certificate && args.ownershipVerificationCertificateArn) {
      const why = "is for an imported certificateArn, and a requested certificate needs none";
      refusals.add("ownershipVerificationCertificateArn", why, "remove it");
    }
    if (storage) checkStorage(storage, refusals);
    if (publicCache && isPending(domainName)) {
      refusals.add("domainName", "must be known when the program runs, for publicCache", "pass a string");
    }
  });
}

function checkStorage(storage: Storage, refusals: Refusals): void {
  if (storage.grant().external) {
    refusals.add(
      "storage",
      "has external blobs, and API Gateway reads a truststore only from S3",
      "use truststoreBucket",
    );
    return;
  }
  if (!storage.versioned) {
    refusals.add(
      "storage",
      "is not versioned, and the domain pins the truststore's version",
      "give it versioning: true",
    );
  }
  if (!storage.protectedPrefixes.some(({ prefix }) => TRUSTSTORE_FOLDER.startsWith(prefix))) {
    refusals.add(
      "storage",
      `does not guard ${TRUSTSTORE_FOLDER}, so whoever may write blobs could replace the truststore`,
      "add guard(...) to its protectedPrefixes",
    );
  }
}
