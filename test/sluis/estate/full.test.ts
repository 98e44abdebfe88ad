import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { GetParameterCommand, SSMClient } from "@aws-sdk/client-ssm";
import { beforeAll, expect, it, vi } from "vitest";
import { planReport } from "../../../src/sluis/plan/report.js";
import { readSources } from "../../../src/sluis/plan/sources.js";
import { type SandboxStack, sandboxClientOptions, sandboxStack } from "../../support/pulumi.js";
import { describeWith } from "../../support/services.js";
import { folder } from "../audit/fixture.js";
import { describeDayTwo } from "../operate/day-two.js";
import { createKeys, touched } from "./account.js";
import { declareEstate, type EstateOptions, KEY_ALIASES } from "./estate.js";

vi.setConfig({ testTimeout: 480_000 });

// One stack, taken through its life in order.
describeWith(["sandbox"], "the full estate under the real engine", (env) => {
  let stack: SandboxStack;
  let keyArn: string;
  let recipient: string;
  const program = (changes?: Partial<EstateOptions>) => () => {
    const { lambda, backup } = declareEstate({ folder, keyArn, ...changes });
    return { recipient: backup.restoreRecipient, writerMatches: lambda.audit!.writerCodeSha256Matches };
  };
  const deployed = async () =>
    (await stack.export()).deployment.resources.filter(({ type, custom }) => custom && !type.startsWith("pulumi:"));

  beforeAll(async () => {
    [stack, keyArn] = await Promise.all([sandboxStack(env), createKeys(env)]);
  });

  it("previews in an empty account", async () => {
    const { steps } = await stack.preview(program());
    expect(steps.filter(({ op, type }) => op === "create" && /^(aws|random):/.test(type))).toHaveLength(160);
  });

  it("deploys", async () => {
    const { outputs } = await stack.up(program());
    ({ recipient } = outputs);
    expect(outputs).toEqual({ recipient: expect.stringMatching(/^age1/), writerMatches: true });
    expect(await deployed()).toHaveLength(160);
  });

  it("has checked the issuer and each module through its live alias", () => {
    const lines = readFileSync(join(env.AWS_SANDBOX_DIR, "invocations.jsonl"), "utf8").trim().split("\n");
    const calls = lines.map((line) => JSON.parse(line));
    expect(
      calls.map(({ functionName, qualifier, payload }) => `${functionName}:${qualifier} ${payload.kind}`).sort(),
    ).toEqual(
      ["cloudflare", "github", "google", "issuer", "outline", "slack"].map((role) => `sluis-acme-${role}:live check`),
    );
  });

  it("keeps its secrets encrypted in the state", async () => {
    const state = readFileSync(
      join(env.AWS_SANDBOX_DIR, "state/.pulumi/stacks/test", `${stack.raw.name}.json`),
      "utf8",
    );
    const ssm = new SSMClient(sandboxClientOptions(env));
    for (const address of ["backup/restore-identity", "oidc/state-secret", "oidc/recovery-password"]) {
      const { Parameter } = await ssm.send(
        new GetParameterCommand({ Name: `/sluis/acme/internal/${address}`, WithDecryption: true }),
      );
      const { value } = JSON.parse(Parameter!.Value!);
      expect([value, Buffer.from(value, "base64").toString()].filter((secret) => state.includes(secret))).toEqual([]);
    }
    expect(state).toContain(recipient);
  });

  it("is what the offline plan of its program says", async () => {
    const state = join(folder, "export.json");
    writeFileSync(state, JSON.stringify(await stack.export()));
    const exceptions = join(import.meta.dirname, "keys-elsewhere.yaml");
    const config = { estate: JSON.stringify({ folder, keyArn }) };
    const program = join(import.meta.dirname, "program.ts");
    const offline = planReport(await readSources({ program, config, against: state, exceptions }));
    const real = planReport(await readSources({ states: [state], exceptions }));
    expect(offline.comparison).toMatchObject({ resources: [], access: [] });
    // A plan has a stand-in for the recipient's random seed, and names the key that is in no stack by its alias.
    const alike = (data: unknown) =>
      JSON.parse(
        JSON.stringify(data)
          .replace(/age1\w{58}/g, "recipient")
          .replaceAll(`the key behind ${KEY_ALIASES.shared}`, keyArn),
      );
    for (const part of ["resources", "roles", "policySizes", "installations", "checks"] as const) {
      expect(alike(offline[part]), part).toEqual(alike(real[part]));
    }
    expect([real.problems, real.resources.length]).toEqual([[], 160]);
  });

  it("changes nothing in a second up", async () => {
    expect((await stack.up(program())).steps).toEqual([]);
  });

  it("updates the documents, and replaces nothing but layers and checks", async () => {
    const editInstallation = (installation) => {
      installation.access.groups["all:sluis:operator"] = { members: ["ada@acme.test"] };
    };
    const update = await stack.up(program({ editInstallation, backup: { retention: { maxAge: "1440h" } } }));
    const withPolicy = ["", "cloudflare-", "github-", "outline-", "slack-"];
    expect(touched(update, "replace")).toEqual(
      [...withPolicy.flatMap((base) => [`access-${base}check`, `access-${base}config`]), "backup-config"].sort(),
    );
    expect(touched(update, "update")).toEqual(
      expect.arrayContaining(["access-live", "backup-alias-live", "backup-archive-lock"]),
    );
    expect(touched(update, "update").filter((name) => /^(restore|audit|edge|acme|access-google)-/.test(name))).toEqual(
      [],
    );
    expect([...touched(update, "create"), ...touched(update, "delete")]).toEqual([]);
    expect(update.outputs.recipient).toBe(recipient);
  });

  it("refuses to destroy what holds data", async () => {
    await expect(stack.destroy()).rejects.toThrow(/protected|marked for protection/);
    const left = await deployed();
    expect(left).toHaveLength(160);
    const kept = left.filter(({ protect }) => protect).map(({ urn }) => urn.split("::").at(-1));
    expect(kept.filter((name) => !name.endsWith("-table")).sort()).toEqual([
      "acme-bucket",
      "audit-acme-archive-operational",
      "backup-archive",
      "backup-restore-identity",
      "backup-restore-identity-seed",
    ]);
    expect(kept.filter((name) => name.endsWith("-table"))).toHaveLength(7);
  });

  describeDayTwo(env, () => stack.export());
});
