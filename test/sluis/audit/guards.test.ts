import * as pulumi from "@pulumi/pulumi";
import { describe, expect, it } from "vitest";
import { auditLockGuardStatement } from "../../../src/sluis/components/backup/index.js";
import { unguardedActions } from "../../../src/sluis/policy/lock-guard.js";
import { CATALOGUE, SCHEMA } from "../estate/catalogue.js";
import { sha256 } from "../release-zips.js";
import { DEFAULT, folderWith, install, providerError, role, STANDARD, WRITER } from "./fixture.js";

const BUCKET_ARN = "arn:aws:s3:::records";
const GUARD = auditLockGuardStatement(BUCKET_ARN, [role("breakglass")]);
const policyOf = (Statement: unknown) => JSON.stringify({ Statement });
const sparing = (arns: unknown) => ({ ...GUARD, Condition: { ArnNotLike: { "aws:PrincipalArn": arns } } });
const answering = (name: string, answer: () => object) => (token: string) =>
  token.endsWith(`:${name}`) ? answer() : undefined;
const denied = () => {
  throw providerError("StatusCode: 403, Forbidden");
};

describe("the catalogue guard", () => {
  const held = (metadata: object) => answering("getObject", () => ({ etag: "e", metadata }));

  it("passes the archive's own copy", async () => {
    const run = await install(DEFAULT, {}, held({ Sha256: sha256(CATALOGUE).toUpperCase() }));
    expect(run.outputs.writerFunctionArn).toMatch(/audit-acme-writer$/);
  });

  it.each([
    [
      held({ sha256: sha256("other") }),
      /differs from the archive's copy of the same version, s3:.*\/catalogue\/roster\/1.0.0; give a changed catalogue a new version/,
    ],
    [held({}), /which has no sha256; compare them, or set audit.guards.skipCatalogueCheck/],
    [
      answering("getObject", denied),
      /could not be compared .*403.*s3:ListBucket, or set audit.guards.skipCatalogueCheck/,
    ],
  ])("refuses what it cannot match, unless it is switched off (%#)", async (calls, message) => {
    await expect(install(DEFAULT, {}, calls)).rejects.toThrow(message);
    await install({ ...DEFAULT, guards: { skipCatalogueCheck: true } }, {}, calls);
  });

  it("warns of a schema that nothing refers to", async () => {
    const catalogueDir = folderWith({ "roster.yaml": CATALOGUE, "session.json": SCHEMA, "stray.json": "{}" });
    expect((await install({ ...DEFAULT, catalogueDir })).warnings).toEqual([
      expect.stringContaining("does not refer to stray.json"),
    ]);
  });
});

describe("a bucket that is only used", () => {
  const existing = (archive?: object) => ({ ...WRITER, presets: { operational: { bucket: "records" } }, archive });

  it("draws a warning without the lock guard, or a refusal if that is required", async () => {
    const message = "records has no lock guard, so a broad S3 grant allows s3:BypassGovernanceRetention";
    expect((await install(existing())).warnings).toEqual([expect.stringContaining(message)]);
    await expect(install(existing({ existingBucketLockGuard: "require" }))).rejects.toThrow(message);
    await expect(
      install(existing({ existingBucketLockGuard: "require" }), {}, answering("getBucketPolicy", denied)),
    ).rejects.toThrow("could not be read");
    expect((await install(existing({ existingBucketLockGuard: "off" }))).warnings).toEqual([]);
  });

  it("passes with it, but for attested also needs Object Lock", async () => {
    const guarded = answering("getBucketPolicy", () => ({ policy: policyOf([GUARD]) }));
    expect((await install(existing(), {}, guarded)).warnings).toEqual([]);
    const attested = {
      ...STANDARD,
      archive: undefined,
      profiles: { security: ["dora"] },
      presets: { attested: { bucket: "records" } },
    };
    expect((await install(attested, {}, guarded)).warnings).toEqual([
      expect.stringContaining("is not seen to have Object Lock"),
    ]);
  });

  it.each([
    ["one statement that is no list", GUARD, 0],
    ["wildcards", { ...GUARD, Action: "S3:*", Resource: `${BUCKET_ARN}*`, Principal: { AWS: ["*"] } }, 0],
    ["objects alone", { ...GUARD, Resource: `${BUCKET_ARN}/*` }, 1],
    ["one prefix", { ...GUARD, Resource: [BUCKET_ARN, `${BUCKET_ARN}/records/*`] }, 2],
    ["a deny of plain HTTP", { ...GUARD, Condition: { Bool: { "aws:SecureTransport": "false" } } }, 3],
    ["a deny to one role", { ...GUARD, Principal: { AWS: role("one") } }, 3],
    ["an exemption of everyone", sparing("*"), 3],
    ["an exemption of every role", sparing([role("breakglass"), role("*")]), 3],
    ["an exemption of the whole account", sparing("arn:aws:iam::111122223333:*"), 3],
    ["an exemption of one role in any account", sparing("arn:aws:iam::*:role/breakglass"), 0],
    ["an exemption of an SSO role", sparing(role("aws-reserved/sso.amazonaws.com/*/Admin_*")), 0],
    ["an allow", { ...GUARD, Effect: "Allow" }, 3],
  ])("is judged by what its policy denies: %s", (_, statement, open) => {
    expect(unguardedActions(policyOf(statement), BUCKET_ARN)).toHaveLength(open);
  });
});

it("names an alias that cannot be looked up", async () => {
  await expect(install(STANDARD, {}, answering("getAlias", denied))).rejects.toThrow(
    /audit.keys.seal: alias\/seal could not be looked up .*create the key/,
  );
});

describe("a bucket whose name is an Output", () => {
  it.each<[string, () => object, () => unknown, string]>([
    [
      "is the blob bucket",
      () => ({ operational: { bucket: pulumi.output("blobs"), create: true } }),
      () => "blobs",
      "operational.bucket: is the blob bucket",
    ],
    [
      "is the blobs', and an archive is adopted there",
      () => ({ operational: { bucket: "blobs", adopt: true, acknowledgeLifecycle: true } }),
      () => pulumi.output("blobs"),
      "operational.bucket: is the blob bucket",
    ],
  ])("is refused before a bucket is touched when it %s", async (_, presets, blobBucket, message) => {
    const host = {
      get blobBucket() {
        return blobBucket();
      },
    };
    const error = await install(() => ({ ...DEFAULT, presets: presets() }), host).catch((thrown) => thrown);
    expect(error.message).toContain(message);
    expect(error.resources.filter(({ type }) => /aws:(s3|lambda\/function)/.test(type))).toEqual([]);
  });

  it("is refused when two presets turn out to overlap in it", async () => {
    const audit = () => ({
      ...STANDARD,
      archive: undefined,
      profiles: { activity: ["history"], security: ["security"] },
      presets: { operational: { bucket: pulumi.output("records") }, standard: { bucket: pulumi.output("records") } },
    });
    await expect(install(audit)).rejects.toThrow("audit.presets.standard.prefix: overlaps operational's");
  });
});
