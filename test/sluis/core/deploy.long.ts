import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { GetParameterCommand, SSMClient } from "@aws-sdk/client-ssm";
import * as aws from "@pulumi/aws";
import { beforeAll, expect, it } from "vitest";
import { parse } from "yaml";
import { srpVerifier } from "../../../src/sluis/documents/index.js";
import { keyPolicyDocument, keyUpkeepStatement, Lambda, RoleArgs, States, Storage } from "../../../src/sluis/index.js";
import { type SandboxStack, sandboxClientOptions, sandboxStack } from "../../support/pulumi.js";
import { describeWith } from "../../support/services.js";
import { upstream } from "../documents/upstream.js";
import { filesOf } from "../offline.js";
import { release } from "./estate.js";

// One stack, taken through its life in order.
describeWith(["sandbox", "shared"], "sluis's modules-full installation under the real engine", (env) => {
  const sluis = upstream(env.SHARED_DIR);
  const FUNCTIONS = ["chat", "cloudflare", "github", "google", "issuer", "outline"].map(
    (name) => `sluis-staging-${name}`,
  );
  let stack: SandboxStack;
  let outputs: Record<string, any>;

  const program = (edit?: (installation: any) => void) => () => {
    const installation = sluis.installation("modules-full");
    edit?.(installation);
    const deployer = ["arn:aws:iam::111122223333:role/deployer"];
    const statements = new RoleArgs({ installation }).keyPolicyStatements({ keyAdmins: deployer, admins: deployer });
    const key = new aws.kms.Key("shared", {
      policy: keyPolicyDocument("sluis", [keyUpkeepStatement("111122223333")], statements),
    });
    const alias = new aws.kms.Alias("shared", { name: "alias/example-sign", targetKeyId: key.keyId });
    const lambda = new Lambda("access", {
      ...release.lambda,
      installation,
      functionNamePrefix: "sluis-staging",
      storage: new Storage("access", { bucketName: installation.aws.bucket }).grant(),
      state: new States("access", { modules: { instance: "staging" } }).grant(),
      keys: { sign: alias.name },
      parameterKeyArn: key.arn,
      audit: { use: { queueUrl: installation.aws.auditQueueURL } },
      schedule: { githubOrgs: ["example-org"], slackWorkspaces: ["example"], outlineWorkspaces: ["wiki"] },
      checkDelaySeconds: 0,
    });
    const { codeSha256Matches, configLayerArn, liveVersion, scheduleNames, signingKeyArn } = lambda;
    return { codeSha256Matches, configLayerArn, liveVersion, scheduleNames, signingKeyArn, keyArn: key.arn };
  };

  const checks = () =>
    readFileSync(join(env.AWS_SANDBOX_DIR, "invocations.jsonl"), "utf8")
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
  const deployed = async (type: string) =>
    (await stack.export()).deployment.resources.filter((resource) => resource.type.endsWith(`:${type}`));
  const stored = async (address: string) => {
    const command = new GetParameterCommand({ Name: `/sluis/staging/internal/oidc/${address}`, WithDecryption: true });
    const { Parameter } = await new SSMClient(sandboxClientOptions(env)).send(command);
    return Buffer.from(JSON.parse(Parameter!.Value!).value, "base64").toString();
  };

  beforeAll(async () => {
    stack = await sandboxStack(env);
  });

  it("previews before its key, bucket and tables exist", { timeout: 180_000 }, async () => {
    const { steps } = await stack.preview(program());
    expect(steps.filter(({ type }) => type === "aws:lambda/function:Function")).toHaveLength(6);
  });

  it("deploys, and checks every function through its live alias", { timeout: 300_000 }, async () => {
    ({ outputs } = await stack.up(program()));
    expect(outputs).toMatchObject({ codeSha256Matches: true, liveVersion: "1", signingKeyArn: outputs.keyArn });
    expect(outputs.scheduleNames).toHaveLength(6);
    expect(
      checks()
        .map(({ functionName }) => functionName)
        .sort(),
    ).toEqual(FUNCTIONS);
    for (const call of checks()) expect(call).toMatchObject({ qualifier: "live", payload: { kind: "check" } });
  });

  it("deployed documents that sluis's schemas accept", async () => {
    const layers = await deployed("LayerVersion");
    const files = layers.flatMap(({ inputs }) => Object.values(filesOf(readFileSync(inputs.code.path))));
    expect(files).toHaveLength(11);
    for (const text of files) expect(sluis.errorsIn(text)).toEqual([]);
    const services = files.map((text) => parse(text)).filter(({ secrets }) => secrets);
    expect(services.map(({ secrets }) => secrets.kmsKeyId)).toEqual(Array(6).fill(outputs.keyArn));
  });

  it("stored a verifier of the stored password, and shows no secret in the state", async () => {
    const [password, verifier, stateSecret] = await Promise.all(
      ["recovery-password", "recovery-verifier", "state-secret"].map(stored),
    );
    expect(password).toMatch(/^[2-9A-HJ-NP-Za-km-z]{40}$/);
    expect(Buffer.from(stateSecret, "base64")).toHaveLength(32);
    const salt = Buffer.from(JSON.parse(verifier).salt, "hex").toString("base64");
    expect(verifier).toBe(await srpVerifier("recovery", password, salt));
    const open = JSON.stringify(await stack.export(), (key, value) => (key === "plaintext" ? undefined : value));
    for (const secret of [password, stateSecret, verifier]) {
      expect(open).not.toContain(secret);
      expect(open).not.toContain(Buffer.from(secret).toString("base64"));
    }
  });

  it("changes nothing in a second update", { timeout: 180_000 }, async () => {
    expect((await stack.up(program())).steps).toEqual([]);
    expect(checks()).toHaveLength(6);
  });

  it("finds no drift in a refresh", async () => {
    expect((await stack.refresh()).steps).toEqual([]);
  });

  it("publishes a layer and moves the aliases of the function whose document changed", {
    timeout: 180_000,
  }, async () => {
    const { steps, outputs: next } = await stack.up(program((installation) => (installation.lifetimes.token = "30m")));
    expect([...new Set(steps.map(({ name }) => name))].sort()).toEqual([
      "access-check",
      "access-config",
      "access-issuer",
      "access-live",
    ]);
    expect(next).toMatchObject({ liveVersion: "2", configLayerArn: outputs.configLayerArn.replace(/1$/, "2") });
    expect(checks().at(-1)).toMatchObject({ functionName: "sluis-staging-issuer", version: "2" });
    const former = await fetch(`${env.AWS_ENDPOINT_URL}/2018-10-31/layers/sluis-staging-config/versions/1`, {
      headers: { authorization: "AWS4-HMAC-SHA256 Credential=test/20260101/eu-central-1/lambda/aws4_request" },
    });
    expect(await former.json()).toMatchObject({ LayerVersionArn: outputs.configLayerArn });
  });

  it("fails the update with the message of a failing check", { timeout: 180_000 }, async () => {
    const message = "check: 1 of 4 declared secrets are missing or invalid: internal/oidc/clients/grafana: missing";
    const handler = `export default () => { throw new Error(${JSON.stringify(message)}); };`;
    writeFileSync(join(env.AWS_SANDBOX_DIR, "lambda-handler.mjs"), handler);
    await expect(stack.up(program((installation) => (installation.lifetimes.token = "20m")))).rejects.toThrow(message);
  });
});
