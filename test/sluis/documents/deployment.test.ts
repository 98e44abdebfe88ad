import { generateKeyPairSync } from "node:crypto";
import { describe, expect, it } from "vitest";
import { parse } from "yaml";
import {
  checkDeployment,
  type DeploymentInput,
  renderDeployment,
  renderInstallation,
  UNRESOLVED,
} from "../../../src/sluis/documents/index.js";
import { selfSigned } from "../../support/loopback.js";
import { ENDPOINT, example, KEY_ARN, lines } from "./example.js";

const QUEUE = "https://sqs.eu-west-1.amazonaws.com/111122223333/audit-acme-ingest";
const r2 = { bucket: "blobs", endpoint: ENDPOINT, credentialsRef: "external/cloudflare/blobs" };
const until = "2030-01-31T01:00:00+01:00";
const pemOf = (key, type = "spki") => key.export({ type, format: "pem" }) as string;
const p384 = generateKeyPairSync("ec", { namedCurve: "P-384" });
const pem = pemOf(p384.publicKey);
const otherPem = pemOf(generateKeyPairSync("ec", { namedCurve: "P-384" }).publicKey);
const service = (layer) => parse(layer.files["sluis/sluis.yaml"]);

describe("a deployment", () => {
  it("completes the installation from the arguments", () => {
    const deployment = renderDeployment({
      installation: example({ apiVersion: undefined, shape: undefined, instance: undefined, aws: undefined }),
      instance: "acme",
      region: "eu-west-1",
      accountId: "111122223333",
      keys: { sign: "alias/sign", secrets: "alias/secrets" },
      recovery: { enabled: true },
      audit: { queueUrl: QUEUE },
      tableNames: { google: "directory" },
      modules: { slack: { functionName: "chat" } },
      cloudflareTick: "600s",
    });
    expect(service(deployment.issuer)).toMatchObject({
      keys: { adapter: "kms", sign: "alias/sign" },
      recovery: { enabled: true },
      slack: { remote: { function: "chat" } },
    });
    expect(service(deployment.issuer).ports.dynamodb.tables).toEqual({ oidc: "sluis-acme-oidc", google: "directory" });
    expect(service(deployment.modules.google).ports.dynamodb.tables).toEqual({ google: "directory" });
    expect(service(deployment.modules.cloudflare).cloudflare.tick).toBe("10m");
    for (const layer of [deployment.issuer, ...Object.values(deployment.modules)]) {
      expect(service(layer)).toMatchObject({
        secrets: { kmsKeyId: "alias/secrets" },
        adapters: { audit: { settings: { queueURL: QUEUE } } },
      });
      expect(layer.files["sluis/policy.yaml"]).toBe(
        layer === deployment.modules.google ? undefined : renderInstallation(example()).policy,
      );
    }
    expect(deployment).toMatchObject({
      webIdentityAudience: "https://id.acme.test/console",
      backupFunctionName: "sluis-acme-backup",
    });
    expect(deployment.issuer.declared).toEqual([
      "client-secret/wiki",
      "internal/oidc/recovery-verifier",
      "internal/oidc/state-secret",
      "signin-client-id/google",
      "signin-client-secret/google",
    ]);
  });

  it("has the Cloudflare and Outline functions only when they have work, or a document of their own", () => {
    const installation = example({ cloudflare: undefined, controllers: undefined });
    const bare = renderDeployment({ installation, audit: "off" });
    expect(Object.keys(bare.modules)).toEqual(["github", "google", "slack"]);
    expect(Object.keys(service(bare.issuer))).not.toContain("cloudflare");
    expect(service(bare.modules.slack).adapters.audit).toEqual({ adapter: "log" });
    const filesWith = (document: string) =>
      renderDeployment({ installation, modules: { cloudflare: { document } } }).modules.cloudflare!.files;
    expect(filesWith("# mine\nlog: {}\n")).toEqual({ "sluis/sluis.yaml": "# mine\nlog: {}\n" });
    expect(Object.keys(filesWith("policy: {file: /opt/sluis/policy.yaml}"))).toContain("sluis/policy.yaml");
  });

  it("on R2 has the Cloudflare function mint its own credential and the others read the stored one", () => {
    const { issuer, modules } = renderDeployment({ installation: example(), blobs: { ...r2, prefix: "/a/b/" } });
    const s3 = { bucket: "blobs", endpoint: ENDPOINT, region: "auto", prefix: "a/b" };
    const { cloudflare, ...others } = modules;
    expect(service(cloudflare).ports.blob.s3).toEqual({ ...s3, credentials: { preset: "blobs" } });
    for (const layer of [issuer, ...Object.values(others)]) {
      expect(service(layer).ports.blob.s3).toEqual({ ...s3, credentialsRef: r2.credentialsRef });
    }
    expect(issuer.declared).toContain(r2.credentialsRef);
  });

  it("writes no tick and checks no margin for a preset that is not stored", () => {
    const installation = example({
      "cloudflare presets blobs store": "none",
      "cloudflare presets blobs rotation": undefined,
    });
    expect(
      service(renderDeployment({ installation, cloudflareTick: "5h" }).modules.cloudflare).cloudflare.tick,
    ).toBeUndefined();
  });

  it("puts the public keys of an earlier signer in the issuer's layer", () => {
    const rsa = pemOf(generateKeyPairSync("rsa", { modulusLength: 2048 }).publicKey, "pkcs1");
    const verifyOnly = [
      { pem: `\n${pem.replaceAll("\n", "\r\n")}`, until, keyId: "old" },
      { pem: rsa, until: new Date(until), alg: "RS256" as const },
    ];
    const { issuer } = renderDeployment({ installation: example(), verifyOnly });
    expect(issuer.files).toMatchObject({ "sluis/verify-keys/0.pem": pem, "sluis/verify-keys/1.pem": rsa });
    expect(service(issuer).signingKey.verifyOnly).toEqual([
      { file: "/opt/sluis/verify-keys/0.pem", kid: "old", until: "2030-01-31T00:00:00Z" },
      { file: "/opt/sluis/verify-keys/1.pem", alg: "RS256", until: "2030-01-31T00:00:00Z" },
    ]);
  });

  it("lets an unresolved argument agree with anything, and compares it once it is known", () => {
    const installation = example({
      "secrets kmsKeyId": KEY_ARN,
      "aws auditQueueURL": QUEUE,
      keys: { adapter: "kms", sign: "alias/a" },
    });
    const inputOf = (value: string) => ({
      installation,
      parameterKeyArn: value,
      keys: { sign: value },
      audit: { queueUrl: value },
      blobs: { ...r2, bucket: value, endpoint: value },
    });
    expect(checkDeployment(inputOf(UNRESOLVED))).toEqual([]);
    expect(() => renderDeployment(inputOf("another"))).toThrow("the deployment has 4 problems");
  });

  it.each<[DeploymentInput, Record<string, unknown>, string]>([
    [{}, { shape: "kubernetes" }, "installation.shape: must be lambda"],
    [{}, { instance: undefined }, "instance: is required; set it here or in the installation"],
    [{}, { aws: { region: "eu-west-1" } }, "accountId: is required"],
    [{}, { recovery: "no" }, "installation.recovery: must be a mapping"],
    [{ config: "a: 1" }, {}, "config: cannot be set beside installation"],
    [{ instance: "other" }, {}, "installation.instance: differs from the argument instance"],
    [{ region: "us-east-1" }, {}, "installation.aws.region: differs from the argument region"],
    [{ accountId: "444455556666" }, {}, "installation.aws.account: differs from the argument accountId"],
    [
      { functionName: "a" },
      { "aws functions issuer": "b" },
      "aws.functions.issuer: differs from the argument functionName",
    ],
    [{ modules: { slack: { functionName: "a" } } }, { "aws functions slack": "b" }, "modules.slack.functionName"],
    [{ modules: { slack: { functionName: "sluis-acme-github" } } }, {}, "is also the name of the github function"],
    [{}, { "aws functionName": "a b" }, "aws.functionName: must be at most 64 letters"],
    [{ recovery: { enabled: true } }, { "recovery enabled": false }, "differs from the argument recovery.enabled"],
    [{ parameterKeyArn: KEY_ARN }, { "secrets kmsKeyId": "alias/a" }, "differs from the argument parameterKeyArn"],
    [
      { parameterKeyArn: KEY_ARN },
      { "adapters secrets": { adapter: "ssm", settings: { kmsKeyId: "a" } } },
      "settings.kmsKeyId: differs",
    ],
    [
      { keys: { sign: "alias/a" } },
      { keys: { adapter: "kms", sign: "alias/a", seal: "alias/b" } },
      "installation.keys: differs",
    ],
    [{ audit: { queueUrl: QUEUE } }, { "aws auditQueueURL": `${QUEUE}2` }, "is not the queue of the audit argument"],
    [
      { audit: { queueUrl: QUEUE } },
      { "adapters audit": { adapter: "sqs", settings: { queueURL: "q" } } },
      "is not the queue",
    ],
    [{ audit: { queueUrl: QUEUE } }, { "adapters audit adapter": "connect" }, "must be sqs with this audit argument"],
    [{ audit: "off" }, { "aws auditQueueURL": QUEUE }, "names a queue while audit is off"],
    [
      { webIdentityAudience: "a" },
      { "console awsAudience": "b" },
      "webIdentityAudience: must be the console's audience, b",
    ],
    [{}, { policyFile: "/p" }, 'policyFile: is always "/opt/sluis/policy.yaml"'],
    [{}, { "signingKey kmsWrapped stateSecret": "s" }, 'is always "issuer/state-secret"'],
    [{ wrappedSigning: true }, { signingKey: { kms: { keys: ["k"] } } }, "which wrappedSigning does not make"],
    [{}, { "signingKey verifyOnly": [{ file: "f", until }] }, "use the verifyOnly argument"],
    [{}, { "adapters state": { adapter: "dynamodb", settings: { region: "r" } } }, "name tables in tableNames"],
    [{}, { "cloudflare remote": {} }, "cloudflare.remote: is written for the Cloudflare function"],
    [{}, { "secrets endpoint": "http://localhost:4566" }, "secrets.endpoint: replaces an AWS endpoint"],
    [{}, { "adapters blobs": { adapter: "s3", settings: { a: { endpoint: "e" } } } }, "or set allowEndpoints"],
    [{ cloudflareTick: "35m" }, {}, "rotation (20m) + tick (35m) + 5m must be less than lifetime (1h)"],
    [{ cloudflareTick: "15m" }, { "cloudflare tick": "40m" }, "tick (40m)"],
    [{ blobs: r2 }, { "aws bucket": "b" }, "aws.bucket: cannot be set when the storage has external blobs"],
    [{ blobs: r2 }, { "adapters blobs adapter": "s3" }, "adapters.blobs: cannot be set when"],
    [
      { blobs: { ...r2, credentialsRef: undefined, credentialsPreset: "blobs" } },
      {},
      'set credentialsRef: "external/cloudflare/blobs"',
    ],
    [{ blobs: r2 }, { cloudflare: undefined }, "is not declared in cloudflare.presets"],
    [{ blobs: r2 }, { "cloudflare presets blobs endpoint": undefined }, "has no endpoint"],
    [
      { blobs: r2 },
      { "cloudflare presets blobs store": "none", "cloudflare presets blobs rotation": undefined },
      "is never stored",
    ],
    [{ blobs: { ...r2, endpoint: "https://other.test" } }, {}, "is for another endpoint"],
    [{ modules: { slack: { document: "a: [" } } }, {}, "modules.slack.document: the document:1: not valid YAML"],
    [{ modules: { slack: { document: "apiVersion: sluis.truvity.github.io/sluis/v3" } } }, {}, "controller-slack/v2"],
    [
      { parameterKeyArn: KEY_ARN, modules: { slack: { document: "log: {}" } } },
      {},
      "must be the same text as parameterKeyArn",
    ],
    [
      {
        keys: { sign: "alias/a", secrets: "alias/b" },
        modules: { slack: { document: `secrets: {kmsKeyId: "${KEY_ARN}"}` } },
      },
      {},
      "as keys.secrets",
    ],
    [{ verifyOnly: [{ pem: pemOf(p384.privateKey, "pkcs8"), until }] }, {}, "verifyOnly[0].pem: holds a private key"],
    [{ verifyOnly: [{ pem: pem + otherPem, until }] }, {}, "must be exactly one PEM public key or certificate"],
    [{ verifyOnly: [{ pem: selfSigned().cert, until }] }, {}, "must be an ECDSA key on P-384"],
    [
      { verifyOnly: [{ pem: pemOf(generateKeyPairSync("rsa", { modulusLength: 1024 }).publicKey), until }] },
      {},
      "at least 2048 bits",
    ],
    [{ verifyOnly: [{ pem, until, alg: "RS256" }] }, {}, "alg: must be ES384 for this key"],
    [{ verifyOnly: [{ pem, until: new Date(0) }] }, {}, "until: must be when the key stops being published"],
    [{ verifyOnly: [{ pem, until: "2030-02-31T00:00:00Z" }] }, {}, "until: must be when"],
    [{ verifyOnly: [pem, pem].map((pem) => ({ pem, until })) }, {}, "verifyOnly[1]: repeats the key of verifyOnly[0]"],
    [{ verifyOnly: [pem, otherPem].map((pem) => ({ pem, until, keyId: "k" })) }, {}, "repeats the key id"],
  ])("is refused (%#)", (input, changes, message) => {
    expect(lines(checkDeployment({ installation: example(changes), ...input }))).toEqual([
      expect.stringContaining(message),
    ]);
  });

  it("takes endpoints on request, and the longest tick that leaves the margin", () => {
    const installation = example({ "secrets endpoint": "http://localhost:4566" });
    expect(checkDeployment({ installation, allowEndpoints: true, cloudflareTick: "34m" })).toEqual([]);
  });
});

describe("the deprecated config and policy", () => {
  const site = { instance: "acme", region: "eu-west-1", accountId: "111122223333" };
  const config = "issuerURL: https://id.acme.test";
  const policy = "version: 1";
  const policyOf = (policyLayers) =>
    parse(renderDeployment({ ...site, config, policyLayers }).issuer.files["sluis/policy.yaml"]);

  it("give every function the documents that their installation would", () => {
    const installation = example({ "aws bucket": "blobs", "controllers outline": undefined });
    const rendered = renderInstallation(installation);
    const deployment = renderDeployment({ ...site, config: rendered.service, policy: rendered.policy });
    expect(deployment).toEqual({ ...renderDeployment({ installation }), webIdentityAudience: undefined });
  });

  it("keep the keys that an installation has no place for", () => {
    const { issuer, modules } = renderDeployment({
      ...site,
      policy,
      config: `${config}\ndemo: false\nports: {blob: {adapter: s3, s3: {bucket: b, prefix: p}}}`,
    });
    expect(service(issuer)).toMatchObject({ demo: false, ports: { adapter: "dynamodb" } });
    for (const layer of [issuer, ...Object.values(modules)]) {
      expect(service(layer).ports.blob.s3).toEqual({ bucket: "b", prefix: "p" });
    }
  });

  it("merge layers of all three forms, in the order of their names", () => {
    const merged = policyOf({
      "2.yaml":
        "apiVersion: sluis.truvity.github.io/policy/v2\ngithub: {acme: {teams: {t: {members: [b]}}}}\nexchange: {clusters: [{name: two, issuer: j}]}",
      "1.yaml": Buffer.from(
        "version: 1\ngroups: {a: {}}\ngithub: {acme: {members: [a]}}\nexchange: {clusters: [{name: one, issuer: i}]}",
      ),
      "3.yaml": `
access:
  groups: [{name: b, emails: [b@acme.test]}]
  clients: [{name: cli, kind: public, requires: [b], ttlCap: 1h, backchannelLogout: "https://a.test", hostname: h}]
  slack: [{workspace: w, channels: [{name: c, from: [b]}]}]
overlay:
  groups: {b: {matchers: [{email_domain: acme.test}]}}`,
    });
    expect(merged).toEqual({
      apiVersion: "sluis.truvity.github.io/policy/v2",
      groups: { a: {}, b: { matchers: [{ email: "b@acme.test" }, { email_domain: "acme.test" }] } },
      clients: {
        cli: { kind: "public", requires: ["b"], ttl_cap: "1h0m0s", backchannel_logout_uri: "https://a.test" },
      },
      github: { acme: { members: ["a"], teams: { t: { members: ["b"] } } } },
      slack: { workspaces: { w: { channels: { c: { from: ["b"] } } } } },
      exchange: {
        clusters: [
          { name: "one", issuer: "i" },
          { name: "two", issuer: "j" },
        ],
      },
    });
  });

  it.each<[DeploymentInput, string]>([
    [{}, "installation: is required"],
    [{ config }, "policy: config needs exactly one of policy and policyPath"],
    [{ config: "log: {}", policy }, "config.issuerURL: is required"],
    [{ config: `${config}\nlifetime: {}`, policy }, 'config.lifetime: is not a key here; did you mean "lifetimes"?'],
    [{ config: `${config}\naccess: {}`, policy }, "config.access: is a key of an installation"],
    [{ config: `${config}\npolicy: {file: /p}`, policy }, "config.policy.file: is always"],
    [
      {
        config: `${config}\nports: {blob: {adapter: s3}}`,
        policy,
        blobs: { ...r2, credentialsRef: "internal/google/r2" },
      },
      "config.ports.blob: is written from",
    ],
    [
      { config: `${config}\nports: {blob: {s3: {endpoint: e}}}`, policy },
      "config.ports.blob.s3.endpoint: replaces an AWS endpoint",
    ],
    [{ config, policy: "groups: {}" }, "policy: the document must start with apiVersion"],
    [
      { config, policy: `${policy}\nlifetimes: {a: 1h}` },
      `policy.lifetimes.a: "a" is not declared in the policy's groups`,
    ],
    [
      { config, policyLayers: { a: `${policy}\ngroups: {g: {}}`, b: `${policy}\ngroups: {g: {}}` } },
      "policyPath: b declares groups.g a second time",
    ],
    [
      { config, policyLayers: { a: "access: {groups: [{name: g}, {name: g}]}" } },
      'policyPath: a: groups declares "g" twice',
    ],
  ])("are refused (%#)", (input, message) => {
    expect(lines(checkDeployment({ ...site, ...input }))).toEqual([expect.stringContaining(message)]);
  });
});
