import { setImmediate } from "node:timers/promises";
import * as pulumi from "@pulumi/pulumi";
import { describe, expect, it } from "vitest";
import {
  archiveBucketGuardStatement,
  archiveBucketPolicyStatements,
  restoreRoleStatements,
} from "../../../src/sluis/index.js";
import { role, state } from "../core/estate.js";
import { arn, offline, refusalsOf } from "../offline.js";
import { CREATED, INVOKERS, newBackup, newRestore, OFFLINE_RECIPIENT } from "./fixture.js";

const created = (changes: object) => ({ archive: { ...CREATED, ...changes } });
const admins = (...adminRoleArns: unknown[]) => ({ restoreInvokers: { ...INVOKERS, adminRoleArns } });
const verify = (changes: object) => ({
  verify: { query: "https://a.test", tokenFile: "/t", observer: "w", ...changes },
});
const external = { bucket: "blobs", endpoint: "https://r2.test", credentialsRef: "internal/google/r2" };

// Each is the only refusal of its arguments, and comes before anything is registered.
describe("Backup refuses", () => {
  it.each<[string, object]>([
    ["region: is required", { region: undefined }],
    ["instance: may not be private", { instance: "private" }],
    ["parameterKeyArn: is required", { parameterKeyArn: undefined }],
    ["packageSha256: is required", { packageSha256: undefined }],
    ["packageSha256: must be a SHA-256 digest", { packageSha256: "abc" }],
    ["storage: is required; set it to the result of storage.grant()", { storage: undefined }],
    [
      "blobBucketName: is required, since storage does not name its bucket",
      { storage: { bucketArn: "arn:aws:s3:::blobs" } },
    ],
    ['blobBucketName: is "other", but the granted bucket is "acme-blobs"', { blobBucketName: "other" }],
    ["blobPrefix: differs from the prefix of the external blobs", { storage: { external }, blobPrefix: "p" }],
    ["state.tables.outline: is missing", { state: { tables: { ...state.tables, outline: undefined } } }],
    ["minterRefs[0]: must be an address under internal/", { minterRefs: ["internal/cloudflare/*"] }],
    ["archive: is required", { archive: undefined }],
    ["archive.bucket: is required", { archive: {} }],
    ["archive.prefix: must be a key prefix with no wildcard", created({ prefix: "a*" })],
    ["archive.bucket: is the blob bucket", created({ bucket: "acme-blobs" })],
    ["archive.create.mode: is required; set it to one of GOVERNANCE, COMPLIANCE", created({ create: {} })],
    [
      "archive.create.acknowledgeCompliance: is required, since nobody can shorten",
      created({ create: { mode: "COMPLIANCE" } }),
    ],
    [
      "archive.create.retentionDays: is longer than retention.maxAge (720h)",
      created({ create: { mode: "GOVERNANCE", retentionDays: 31 } }),
    ],
    ["retention.maxAge: is under one day, the shortest Object Lock", { ...created({}), retention: { maxAge: "23h" } }],
    ["archive.breakglassRoleArns: is required with archive.create", created({ breakglassRoleArns: undefined })],
    ["archive.breakglassRoleArns[0]: matches too many roles", created({ breakglassRoleArns: [role("*")] })],
    ["archive.versioned: cannot be false with archive.create", created({ versioned: false })],
    ["archive.accountId: must be the function's own with archive.create", created({ accountId: "444455556666" })],
    ["archive.region: must be the function's own with archive.create", created({ region: "us-east-1" })],
    ["retention.keep: must be a whole number from 1 to 1000", { retention: { keep: 1001 } }],
    [
      "retention.maxAge: must be a duration in hours, minutes and seconds",
      { ...created({}), retention: { maxAge: "30d" } },
    ],
    [
      "extraRecipients[0]: must be an age X25519 recipient",
      { extraRecipients: [OFFLINE_RECIPIENT.replace(/p$/, "q")] },
    ],
    ["archiveKeyAlias: must be the alias of a customer key", { archiveKeyAlias: arn("kms", "key/1") }],
    ["auditQueueUrl: must be the URL of an SQS queue", { auditQueueUrl: arn("sqs", "audit") }],
    ["function.timeoutSeconds: must be a whole number from 60 to 900", { function: { timeoutSeconds: 59 } }],
    [
      "functionName: makes the role's name <functionName>-scheduler longer than IAM's 64",
      { functionName: "f".repeat(55) },
    ],
    ["schedule.daily: must be a schedule: rate(...) or cron(...)", { schedule: { daily: "0 2 * * *" } }],
    ["alarmActionArns: has more than the five actions", { alarmActionArns: Array(6).fill(arn("sns", "pager")) }],
    ["additionalWebIdentityAudiences: is for the telemetry layer", { additionalWebIdentityAudiences: ["otlp"] }],
    ['extraRecipient: is not an argument; did you mean "extraRecipients"?', { extraRecipient: [] }],
  ])("%s", async (message, changes) => {
    expect(await refusalsOf(() => newBackup(changes))).toEqual([expect.stringContaining(message)]);
  });

  it("every fault at once, and never repeats an identity given as a recipient", async () => {
    const lines = await refusalsOf(() =>
      newBackup({ ...created({ versioned: false }), region: "", extraRecipients: ["AGE-SECRET-KEY-1X"] }),
    );
    expect(lines.map((line) => line.split(":")[0])).toEqual(["region", "extraRecipients[0]", "archive.versioned"]);
    expect(lines.join()).not.toContain("AGE-SECRET");
  });
});

describe("Restore refuses", () => {
  it.each<[string, object]>([
    ["archive.create: is for Backup, which makes the bucket", created({})],
    ["extraRecipients: is not an argument", { extraRecipients: [OFFLINE_RECIPIENT] }],
    ["restoreInvokers: is required", { restoreInvokers: undefined }],
    ["restoreInvokers.adminRoleArns: must be a list of at least one item", admins()],
    ["restoreInvokers.adminRoleArns[0]: must be the ARN of an IAM role, with no wildcard", admins(role("*"))],
    ["restoreInvokers.adminRoleArns[0]: must be the ARN of an IAM role", admins(arn("iam", "root"))],
    ["restoreInvokers.adminRoleArns[0]: must be the ARN of an IAM role", admins(arn("iam", "user/ada"))],
    ["restoreInvokers.breakglassRoleArns[0]: is also in adminRoleArns", admins(role("breakglass"))],
    ["function.timeoutSeconds: must be a whole number from 180 to 900", { function: { timeoutSeconds: 179 } }],
    ["recipients[0]: must be an age X25519 recipient", { recipients: ["age1"] }],
    ["verify.query: must be an https URL, or an http URL on loopback", verify({ query: "http://a.test" })],
    ["verify.tokenFile: is required", verify({ tokenFile: undefined })],
    ["verify: needs exactly one of observer and anyObserver", verify({ anyObserver: true })],
    ["verify: needs exactly one of observer and anyObserver", verify({ observer: undefined })],
    ["verify: needs exactly one of observer and anyObserver", verify({ observer: undefined, anyObserver: false })],
  ])("%s", async (message, changes) => {
    expect(await refusalsOf(() => newRestore(changes))).toEqual([expect.stringContaining(message)]);
  });

  it("a policy over IAM's limit, though no ARN is known yet", async () => {
    const changes = () => ({ blobPrefix: "p".repeat(300), parameterKeyArn: new Promise(() => {}) });
    expect(await refusalsOf(() => newRestore(changes))).toEqual([
      expect.stringMatching(/policy of sluis-acme-restore has 1\d,\d+ characters, and AWS allows 10,240/),
    ]);
  });

  it("an Output that turns out to be a role of both classes", async () => {
    const run = offline(() => {
      newRestore(admins(pulumi.output(role("breakglass"))));
      // No output depends on the permissions, so stay until their failure has been reported.
      return pulumi.runtime.waitForRPCs().then(() => setImmediate());
    });
    await expect(run).rejects.toThrow("is also in adminRoleArns");
  });
});

it("the helpers refuse what would widen a grant", () => {
  const grant = { bucketArn: "arn:aws:s3:::archive", instance: "acme" };
  expect(() => archiveBucketPolicyStatements({ ...grant, prefix: "pre" }, role("b"))).toThrow(
    "grant.prefix: must be a prefix that ends with /",
  );
  expect(() => archiveBucketPolicyStatements(grant, "*")).toThrow("backupRoleArn: must be the ARN of an IAM role");
  expect(() => archiveBucketGuardStatement(grant.bucketArn, [])).toThrow(
    "breakglassRoleArns: must be a list of at least one",
  );
  expect(() => restoreRoleStatements({} as any, grant, [])).toThrow("selfArns: must be a list of at least one");
});
