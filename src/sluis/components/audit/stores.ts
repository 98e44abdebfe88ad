import type * as pulumi from "@pulumi/pulumi";
import {
  AUDIT_PRESETS,
  type AuditPresetName,
  minimumPreset,
  type Profile,
  retentionDays,
} from "../../documents/audit/frameworks.js";
import type { Store } from "../../documents/audit/layer.js";
import { isPending, known, type Refusals } from "../args/index.js";
import type { AuditArgs, AuditPreset } from "./args.js";
import type { AuditHost } from "./host.js";

export interface StorePlan extends Store<pulumi.Input<string>> {
  /** Whether the stack creates the bucket, adopts it, or only uses it. */
  management: "create" | "adopt" | "use";
  /** The profiles that are kept here, sorted. */
  profiles: { name: string; retentionDays: number }[];
}

/** One store for each configured preset, weakest first. */
export function planStores(
  audit: AuditArgs,
  name: string,
  profiles: Record<string, Profile>,
  host: AuditHost,
  refusals: Refusals,
): StorePlan[] {
  if (refusals.isMalformed("audit.presets")) return [];
  if (!audit.presets && (audit.profiles || audit.deploymentYaml)) {
    refusals.drop("audit.presets", "is required with profiles or deploymentYaml", "give each preset they need a store");
    return [];
  }
  const presets = audit.presets ?? { operational: { create: true } };
  const homes = Object.entries(profiles)
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([name, profile]) => ({ name, profile, preset: profile.preset ?? minimumPreset(profile) }));
  for (const { name, preset } of homes.filter(({ preset }) => !presets[preset])) {
    refusals.add(`audit.presets.${preset}`, `is required by the profile ${name}`, "give that preset a store");
  }

  const stores = AUDIT_PRESETS.flatMap((preset) => {
    const given = presets[preset];
    if (!given) return [];
    const kept = homes.filter((home) => home.preset === preset);
    const store: StorePlan = {
      ...locate(preset, given, name, host),
      management: given.create ? "create" : given.adopt ? "adopt" : "use",
      profiles: kept.map(({ name, profile }) => ({ name, retentionDays: retentionDays(profile) })),
    };
    checkStore(store, given, host, refusals);
    return [store];
  });
  checkBucketsApart(stores, host.blobBucket, refusals);
  return stores;
}

function locate(
  preset: AuditPresetName,
  given: AuditPreset,
  name: string,
  host: AuditHost,
): Store<pulumi.Input<string>> {
  const blobs = given.reuseBlobStore ? host.externalBlobs : undefined;
  const endpoint = given.endpoint ?? blobs?.endpoint;
  const bucket = given.bucket ?? `${name}-${host.accountId}-${host.region}-${preset}`;
  const common = { preset, bucket, prefix: given.prefix ?? "" };
  if (endpoint === undefined) return { ...common, region: given.region, keyAlias: given.keyAlias };
  return {
    ...common,
    endpoint,
    region: given.region ?? blobs?.region ?? "auto",
    pathStyle: given.pathStyle ?? blobs?.pathStyle,
    credentialsRef: given.credentialsRef,
    credentialsAddress: given.credentialsRef ? undefined : (given.credentialsAddress ?? `internal/archive/${preset}`),
  };
}

function checkStore(store: StorePlan, given: AuditPreset, host: AuditHost, refusals: Refusals): void {
  const at = (field: keyof AuditPreset): string => `audit.presets.${store.preset}.${field}`;
  const refuseAny = (fields: (keyof AuditPreset)[], rule: string): void => {
    for (const field of fields.filter((each) => given[each])) refusals.add(at(field), rule, "remove it");
  };
  refusals.exclusive(at("create"), given.create || undefined, { [at("adopt")]: given.adopt || undefined });
  refusals.exclusive(at("endpoint"), given.endpoint, { [at("reuseBlobStore")]: given.reuseBlobStore || undefined });
  refusals.exclusive(at("credentialsAddress"), given.credentialsAddress, {
    [at("credentialsRef")]: given.credentialsRef,
  });

  if (given.endpoint !== undefined || given.reuseBlobStore || refusals.isMalformed(at("endpoint"))) {
    refuseAny(["create", "adopt", "keyAlias"], "is for a bucket on AWS, and this one is at an endpoint");
    if (store.preset === "attested") {
      refusals.add("audit.presets.attested", "needs Object Lock, which an endpoint does not give", "keep it on AWS");
    }
    if (given.reuseBlobStore && !host.externalBlobs) {
      refusals.add(at("reuseBlobStore"), "needs external blobs, and the blobs are on AWS", "give an endpoint instead");
    }
  } else {
    refuseAny(["pathStyle", "credentialsAddress", "credentialsRef"], "is for a store at an endpoint");
    if (store.management !== "use" && given.region !== undefined && given.region !== host.region) {
      refusals.add(at("region"), "must be the functions' region for a created or adopted bucket", "remove it");
    }
  }

  if (given.bucket === undefined && !given.create) {
    refusals.add(at("bucket"), "is required without create", "name the bucket, or on AWS set create: true");
  } else if (given.bucket === undefined && (known(store.bucket)?.length ?? 0) > 63) {
    refusals.add(at("bucket"), `would default to ${store.bucket}, over S3's 63 characters`, "name the bucket");
  } else if (given.adopt && isPending(given.bucket)) {
    refusals.add(at("bucket"), "must be known when the program runs, to be adopted", "pass its name, not an Output");
  }
  if (!given.adopt) refuseAny(["acknowledgeLifecycle"], "is for a bucket that is adopted");
  const days = Math.max(0, ...store.profiles.map((profile) => profile.retentionDays).filter(Number.isFinite));
  if (given.adopt && days > 0 && !given.acknowledgeLifecycle) {
    const fix = `make sure that it keeps records for ${days} days, then set this to true`;
    refusals.add(at("acknowledgeLifecycle"), "is required, since an adopted bucket keeps its own lifecycle", fix);
  }
}

/** It passes over a name that is an Output, so `whenBucketsApart` calls it again once every name is known. */
export function checkBucketsApart(stores: StorePlan[], blobBucket: AuditHost["blobBucket"], refusals: Refusals): void {
  for (const [index, store] of stores.entries()) {
    if (isPending(store.bucket)) continue;
    // sluis's roles may overwrite and delete blobs, so records are never kept among them.
    if (store.bucket === blobBucket) {
      refusals.add(
        `audit.presets.${store.preset}.bucket`,
        "is the blob bucket",
        "give the audit archive a bucket of its own",
      );
    }
    const isTwin = (other: StorePlan): boolean => other.bucket === store.bucket && other.endpoint === store.endpoint;
    for (const other of stores.slice(0, index).filter(isTwin)) {
      const path = `audit.presets.${store.preset}`;
      if (store.management !== "use" && other.management !== "use") {
        refusals.add(`${path}.bucket`, `is already managed for ${other.preset}`, "create or adopt it only once");
      } else if (store.preset === "attested") {
        refusals.add(`${path}.bucket`, `is also ${other.preset}'s, which is not locked`, "give it a bucket of its own");
      } else if (store.prefix.startsWith(other.prefix) || other.prefix.startsWith(store.prefix)) {
        refusals.add(`${path}.prefix`, `overlaps ${other.preset}'s in the same bucket`, "give each its own prefix");
      }
    }
  }
}
