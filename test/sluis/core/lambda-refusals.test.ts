import { generateKeyPairSync } from "node:crypto";
import * as pulumi from "@pulumi/pulumi";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { planLambda } from "../../../src/sluis/components/lambda/plan.js";
import { Lambda, renderInstallation } from "../../../src/sluis/index.js";
import { ENDPOINT } from "../documents/example.js";
import { ACCOUNT, arn, REGION, refusalsOf } from "../offline.js";
import { declareLambda, installation, KEY, lambdaArgs, modules, role, scratch, state } from "./estate.js";

const refused = (changes: object) => refusalsOf(() => new Lambda("access", lambdaArgs(changes)));

const queue = arn("sqs", "records");
const layerArn = arn("lambda", "layer:otlp:1");
const keyAdmins = [role("deployer")];
const asymmetric = { keys: undefined, keyAdmins, signingKeyAlias: "alias/es", signingKeyRs256Alias: "alias/rs" };
const domain = {
  domainName: "a.test",
  certificateArn: arn("acm", "certificate/c"),
  truststorePem: "PEM",
  truststoreBucketName: "trust",
};
const { service, policy } = renderInstallation(
  installation({ cloudflare: undefined, keys: { adapter: "kms", sign: "alias/acme" } }),
);
const config = {
  installation: undefined,
  audit: undefined,
  region: REGION,
  accountId: ACCOUNT,
  instance: "acme",
  config: service,
  policy,
  auditQueueArn: queue,
};
const onR2 = (blobs: object) => ({
  installation: installation({ "aws bucket": undefined }),
  storage: { external: { bucket: "blobs", endpoint: ENDPOINT, ...blobs } },
});
const unnamed = installation({ instance: undefined });
const p256 = generateKeyPairSync("ec", { namedCurve: "prime256v1" }).publicKey.export({ type: "spki", format: "pem" });
const longList = (make: (index: number) => string) => Array.from({ length: 400 }, (_, index) => make(index));

const CASES: [changes: object, message: string][] = [
  // Form
  [{ accountID: ACCOUNT }, 'accountID: is not an argument; did you mean "accountId"?'],
  [{ schedule: { gitHubOrgs: [] } }, 'schedule.gitHubOrgs: is not an argument; did you mean "githubOrgs"?'],
  [{ recovery: { zzz: 1 } }, "recovery.zzz: is not an argument; use enabled"],
  [{ layout: "v4" }, "layout: was removed; move the installation to layout v5"],
  [{ check: "no" }, "check: must be true or false"],
  [{ accountId: pulumi.output(ACCOUNT) }, "accountId: must be known when the program runs"],
  [
    { parameterKeyArn: `${pulumi.output(KEY)}` },
    "parameterKeyArn: holds an Output that was turned into text; build it with pulumi.interpolate",
  ],
  [{ installation: "instance: acme" }, "installation: must be the parsed document"],
  [{ storage: undefined }, "storage: is required; set it to the result of storage.grant()"],
  [{ storage: new (class Storage {})() }, "storage: must be the result of storage.grant()"],
  [{ state: undefined }, "state: is required; set it to the result of states.grant()"],
  // Names
  [{ installation: unnamed }, "instance: is required; set it here or as installation.instance"],
  [
    { installation: installation({ "aws account": undefined }) },
    "accountId: is required; set it here or as installation.aws.account",
  ],
  [{ installation: unnamed, instance: "export" }, "instance: may not be private, export, internal, external"],
  [{ installation: unnamed, instance: "a".repeat(33) }, "instance: must be at most 32 lower-case letters"],
  [{ instance: "other" }, "installation.instance: differs from the argument instance"],
  [{ accountId: 111122223333 }, "accountId: must be an AWS account id: a string of 12 digits"],
  [{ functionName: "a b" }, "functionName: must be 1 to 64 letters"],
  [{ functionNamePrefix: "x".repeat(55) }, "functionNamePrefix: must be 1 to 54 letters"],
  [{ modules: modules({ slack: { functionName: "sluis-acme-github" } }) }, "is also the name of the github function"],
  [{ restoreFunctionName: "sluis-acme-backup" }, "restoreFunctionName: is also the name of the backup function"],
  [{ modules: modules({ jira: {} }) }, "modules.jira: is not one of cloudflare, github, google, outline, slack"],
  [{ transitionRoles: [{ role: "http", oldName: "a" }] }, "transitionRoles[0].role: must be one of issuer"],
  [{ transitionRoles: [{ role: "issuer", oldName: "a/b" }] }, "transitionRoles[0].oldName: must be 1 to 64 letters"],
  [{ transitionRoles: [{ role: "issuer", oldName: "sluis-acme-slack" }] }, "is the present name of the slack role"],
  [
    { transitionRoles: ["issuer", "slack"].map((role) => ({ role, oldName: "a" })) },
    'transitionRoles[1].oldName: repeats "a"',
  ],
  // Tables and blobs
  [
    { state: { tables: { ...state.tables, outline: undefined } } },
    "state.tables.outline: is missing; add outline to the only argument of States",
  ],
  [{ tableNames: { oidc: "sluis-acme-slack" } }, "tableNames.oidc: is also the table of slack"],
  [
    { tableNames: { oidc: "one" }, state: { ...state, tableNames: { oidc: "two" } } },
    'tableNames.oidc: is "one", but the granted table is "two"',
  ],
  [onR2({ credentialsPreset: "blobs" }), 'set credentialsRef: "external/cloudflare/blobs"'],
  [onR2({ credentialsRef: "external/cloudflare/other" }), "is not declared in cloudflare.presets"],
  // Zips and sizes
  [{ packageSha256: undefined }, "packageSha256: is required"],
  [{ packageSha256: "abc" }, "packageSha256: must be a SHA-256 digest"],
  [{ packageSha256: "0".repeat(64) }, "it is another file, or it was changed"],
  [{ packageVersion: "(devel)" }, "packageVersion: must be a tagged release"],
  [{ release: { baseUrl: "http://mirror.test" } }, "release.baseUrl: must be an https URL"],
  [{ modules: modules({ google: { packageSha256: undefined } }) }, "modules.google.packageSha256: is required"],
  [{ artifacts: { bucket: "zips", prefix: "/a" } }, "artifacts.prefix:"],
  [
    { modules: modules({ slack: { memoryMb: 64 } }) },
    "modules.slack.memoryMb: must be a whole number from 128 to 10240",
  ],
  [
    { modules: modules({ slack: { timeoutSeconds: 901 } }) },
    "modules.slack.timeoutSeconds: must be a whole number from 1 to 900",
  ],
  [{ function: { reservedConcurrency: 0 } }, "function.reservedConcurrency: must be a whole number of at least 1"],
  [{ accessLogs: { retentionDays: -1 } }, "accessLogs.retentionDays: must be one of 0, 1, 3"],
  [{ logRetentionDays: 10 }, "logRetentionDays: must be one of 0, 1, 3"],
  // Keys
  [{ keys: undefined }, "keys: is required; set keys.sign"],
  [{ keys: {} }, "keys.sign: is required"],
  ...[KEY, "alias/aws/ssm", "1234abcd"].map((sign): any => [
    { keys: { sign } },
    "keys.sign: must be the alias of a customer key",
  ]),
  [
    { parameterKeyArn: undefined },
    "parameterKeyArn: is required without keys.secrets, or secrets would be under alias/aws/ssm",
  ],
  [{ keys: { sign: "alias/a", secrets: "alias/b" } }, "parameterKeyArn: cannot be set beside keys.secrets"],
  ...Object.entries({
    keyAdmins,
    signingKeyAlias: "alias/a",
    signingKeyRs256Alias: "alias/a",
    disableSigningKeyRs256: true,
    wrappedSigning: { keyArn: KEY },
  }).map(([name, value]): any => [{ [name]: value }, `${name}: cannot be set beside keys`]),
  [{ ...asymmetric, keyAdmins: undefined }, "keyAdmins: is required while the library makes a key"],
  [{ ...asymmetric, keyAdmins: [role("*")] }, "keyAdmins[0]: matches too many roles"],
  [{ ...asymmetric, keyAdmins: longList((index) => role(`admin-${index}`)) }, "AWS allows 32,768 in a key policy"],
  [{ ...asymmetric, signingKeyAlias: undefined }, "signingKeyAlias: is required without keys or wrappedSigning"],
  [
    { ...asymmetric, signingKeyRs256Alias: undefined },
    "signingKeyRs256Alias: is required without disableSigningKeyRs256",
  ],
  [{ ...asymmetric, signingKeyRs256Alias: "alias/es" }, "signingKeyRs256Alias: is also signingKeyAlias"],
  [{ keys: undefined, keyAdmins, wrappedSigning: {} }, "wrappedSigning.keyAlias: is required without keyArn"],
  [
    { keys: undefined, keyAdmins, wrappedSigning: { keyArn: KEY } },
    "keyAdmins: cannot be set beside wrappedSigning.keyArn",
  ],
  [{ verifyOnly: [{ pem: p256, until: "2030-01-01T00:00:00Z" }] }, "verifyOnly[0].pem: must be an ECDSA key on P-384"],
  // Schedules
  [{ schedule: { rate: "5m" } }, "schedule.rate: must be a schedule: rate(...), cron(...) or at(...)"],
  [
    { schedule: { outlineRate: "at(2030-01-01T00:00:00)" } },
    "schedule.outlineRate: must be a schedule: rate(...) or cron(...)",
  ],
  [{ schedule: { githubOrgs: ["a/b"] } }, "schedule.githubOrgs[0]: must be 1 to 40 letters"],
  [{ schedule: { slackWorkspaces: ["a", "a"] } }, 'schedule.slackWorkspaces[1]: repeats "a"'],
  [{ schedule: { githubOrgs: ["a:b", "a-b"] } }, "makes the same schedule name as schedule.githubOrgs[0]"],
  [
    { functionNamePrefix: "p".repeat(20), schedule: { githubOrgs: ["o".repeat(40)] } },
    "over 64 characters; shorten functionNamePrefix",
  ],
  [
    { installation: installation({ "controllers outline": undefined }), schedule: { outlineWorkspaces: ["wiki"] } },
    "schedule.outlineWorkspaces: need the Outline function",
  ],
  ...["directoryRefresh", "issuerClients", "cloudflareRotation"].flatMap((name): any => [
    [{ [name]: { paused: true, disabled: true } }, `${name}.paused: cannot be set beside disabled`],
    [{ [name]: { rate: "hourly" } }, `${name}.rate: must be a schedule`],
  ]),
  [
    { cloudflareRotation: { interval: "5m", rate: "rate(5 minutes)" } },
    "cloudflareRotation.rate: cannot be set beside cloudflareRotation.interval",
  ],
  [{ cloudflareRotation: { interval: "90s" } }, "cloudflareRotation.interval: must be a whole number of minutes"],
  [{ cloudflareRotation: { interval: "35m" } }, "rotation (20m) + tick (35m) + 5m must be less than lifetime (1h)"],
  [{ cloudflareRotation: { rate: "rate(1 day)" } }, "tick (24h)"],
  // Tokens and telemetry
  [{ webIdentityAudience: "other" }, "webIdentityAudience: must be the console's audience"],
  [
    { additionalWebIdentityAudiences: [""] },
    "additionalWebIdentityAudiences[0]: must be an audience that is not empty",
  ],
  [
    { additionalWebIdentityAudiences: [" "] },
    "additionalWebIdentityAudiences[0]: must be an audience that is not empty",
  ],
  [{ additionalWebIdentityAudiences: ["a", "a"] }, 'additionalWebIdentityAudiences[1]: repeats "a"'],
  [
    { additionalWebIdentityAudiences: ["https://id.acme.test/console"] },
    "is the console's audience, which is granted anyway",
  ],
  [{ ...config, additionalWebIdentityAudiences: ["a"] }, "additionalWebIdentityAudiences: needs webIdentityAudience"],
  [{ telemetry: {} }, "telemetry.layerArn: is required"],
  [
    { telemetry: { layerArn, env: { SLUIS_CONFIG: "/x", OTEL_A: "", LD_PRELOAD: "x" } } },
    "telemetry.env: holds SLUIS_CONFIG, LD_PRELOAD; keep only",
  ],
  // Audit, and the deprecated arguments
  [{ auditQueueArn: queue }, "auditQueueArn: cannot be set beside audit"],
  [{ ...config, auditQueueArn: undefined }, "auditQueueArn: is required with config"],
  [{ config: service }, "config: cannot be set beside installation"],
  [{ ...config, policy: undefined }, "config needs exactly one of policy and policyPath"],
  [{ ...config, policy: undefined, policyPath: scratch }, "policyPath: holds no .yaml file"],
  [{ ...config, policy: undefined, policyPath: `${scratch}/absent` }, "policyPath: cannot be read"],
  [{ installation: undefined, region: REGION, accountId: ACCOUNT, instance: "acme" }, "installation: is required"],
  [{ api: { ...domain, truststorePem: undefined } }, "api.truststorePem: is required with api.domainName"],
  [{ api: { ...domain, truststoreBucketName: "acme-blobs" } }, "api.truststoreBucketName: is the blob bucket"],
];

describe("Lambda refuses, before it registers anything", () => {
  it.each(CASES.map(([changes, message]) => [message, changes]))("%s", async (message, changes) => {
    expect(await refused(changes)).toEqual([expect.stringContaining(message)]);
  });

  it("everything at once, with no stack trace under Pulumi", async () => {
    const changes = {
      check: 1,
      keys: undefined,
      packageSha256: undefined,
      installation: installation({ "issuer url": undefined }),
      schedule: { githubOrgs: ["a", "a"] },
    };
    const paths = (await refused(changes)).map((line) => line.split(":")[0]);
    expect(paths.sort()).toEqual([
      "check",
      "installation.issuer.url",
      "keys",
      "packageSha256",
      "schedule.githubOrgs[1]",
    ]);
    expect(() => planLambda("access", lambdaArgs(changes))).toThrow(expect.toSatisfy(pulumi.RunError.isInstance));
  });

  it("a role policy over IAM's limit, though its ARNs are not known yet", async () => {
    const never = pulumi.output(new Promise<string>(() => {}));
    const changes = {
      parameterKeyArn: never,
      additionalWebIdentityAudiences: longList((index) => `audience-${index}`),
    };
    expect(await refused(changes)).toEqual([
      expect.stringMatching(/the issuer role's policy has 1\d,\d{3} characters, and AWS allows 10,240/),
    ]);
  });

  it("any value of the wrong kind, and never with a TypeError", () => {
    const valid = () =>
      lambdaArgs({
        ...onR2({ credentialsRef: "external/cloudflare/blobs" }),
        schedule: { githubOrgs: ["acme"] },
        cloudflareRotation: { interval: "5m" },
        transitionRoles: [{ role: "issuer", oldName: "old" }],
        verifyOnly: [{ pem: p256, until: "2030-01-01T00:00:00Z" }],
        artifacts: { bucket: "zips" },
        api: { ...domain },
        audit: { presets: { operational: { bucket: "records", reuseBlobStore: true } } },
      });
    const pathsOf = (value, depth): string[][] =>
      typeof value !== "object" || depth === 0
        ? []
        : Object.keys(value).flatMap((key) => [[key], ...pathsOf(value[key], depth - 1).map((rest) => [key, ...rest])]);
    const wrong = fc.constantFrom<unknown>(undefined, null, "", "?", 1.5, true, [], [null], {}, { a: 1 }, () => 1);
    const property = fc.property(fc.constantFrom(...pathsOf(valid(), 3)), wrong, (path, value) => {
      const args = structuredClone(valid());
      path.slice(0, -1).reduce((holder, key) => holder[key], args)[path.at(-1)!] = value;
      expect(() => planLambda("access", args)).toThrow(expect.objectContaining({ code: "invalid" }));
    });
    fc.assert(property, { seed: 1, numRuns: 200 });
  });
});

it("fails the update when an Output turns out to be invalid, without showing it", async () => {
  const error = await declareLambda(() => ({ parameterKeyArn: pulumi.secret("hunter2") })).catch((thrown) => thrown);
  expect(error.message).toContain("parameterKeyArn: must be the ARN of a KMS key");
  expect(error.message).not.toContain("hunter2");
});

it("warns that a cron schedule leaves the margin of a stored preset unchecked, until the tick is stated", async () => {
  const cloudflareRotation = { rate: "cron(0 * * * ? *)" };
  expect((await declareLambda({ cloudflareRotation })).warnings).toEqual([
    expect.stringContaining("Set installation.cloudflare.tick"),
  ]);
  const ticking = (tick: string) => ({ cloudflareRotation, installation: installation({ "cloudflare tick": tick }) });
  expect((await declareLambda(ticking("1m"))).warnings).toEqual([]);
  expect(await refused(ticking("24h"))).toEqual([expect.stringContaining("could expire before it is replaced")]);
});
