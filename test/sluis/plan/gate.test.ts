// `plan` as a gate for any program on AWS: its exceptions, its files, and what it refuses to read.
import { readFileSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { describe, expect, it } from "vitest";
import { readExceptions } from "../../../src/sluis/plan/exceptions.js";
import { planReport } from "../../../src/sluis/plan/report.js";
import { planSarif } from "../../../src/sluis/plan/sarif.js";
import { readSources } from "../../../src/sluis/plan/sources.js";
import type { StackResource } from "../../../src/sluis/plan/stack.js";
import { Cli } from "../../support/cli.js";
import {
  AWAY,
  administratorRole,
  allow,
  documentOf,
  iam,
  managed,
  resource,
  role,
  stackOf,
  trusting,
  user,
} from "./declare.js";
import { exported } from "./support.js";

const bucket = (name: string, Principal: unknown, Condition?: object) =>
  resource("s3.Bucket", name, {
    bucket: name,
    policy: documentOf({ ...allow("s3:GetObject", `arn:aws:s3:::${name}/*`, Condition), Principal }),
  });

/** The report of an export that has a file of exceptions beside it. */
async function planOf(resources: (StackResource | StackResource[])[], exceptions = "", strict = false) {
  const cli = new Cli();
  cli.write("plan-exceptions.yaml", exceptions);
  cli.write("stack.json", exported(stackOf(role("app"), ...resources)));
  const report = planReport(await readSources({ states: [join(cli.folder, "stack.json")] }), strict);
  return {
    ...report,
    found: report.checks.flatMap(({ id, findings }) => findings.map(({ message }) => `${id}: ${message}`)),
  };
}

describe("the rules for any stack", () => {
  const open = (action: string) => documentOf({ ...allow(action, "*"), Principal: "*" });
  const github = (sub: string) =>
    trusting(
      { Federated: iam("oidc-provider/token.actions.githubusercontent.com") },
      { StringLike: { "token.actions.githubusercontent.com:sub": sub } },
      "sts:AssumeRoleWithWebIdentity",
    );

  it.each<[string, StackResource | StackResource[], RegExp]>([
    ["a public bucket", bucket("site", "*"), /^public-access: anyone can use the bucket site$/],
    [
      "a public ACL",
      resource("s3.BucketAcl", "acl", { bucket: "site", acl: "public-read" }),
      /^public-access: (whether )?anyone can use the bucket site$/,
    ],
    [
      "a public topic",
      resource("sns.Topic", "news", { name: "news", policy: open("SNS:*") }),
      /^public-access: anyone can use the topic news$/,
    ],
    [
      "a policy of any other kind",
      resource("efs.FileSystemPolicy", "disk", { policy: open("elasticfilesystem:ClientMount") }),
      /^public-access: anyone can use .* disk$/,
    ],
    [
      "a policy that is secret",
      resource("s3.BucketPolicy", "p", { bucket: "site", policy: "[secret]" }),
      /^public-access: whether anyone/,
    ],
    ["a trust in any owner with a prefix", role("ci", [], github("repo:acme*")), /^public-access: anyone with a token/],
    [
      "a role's name in any account",
      bucket("site", "*", { ArnLike: { "aws:PrincipalArn": iam("role/etl", "*") } }),
      /^public-access: anyone, as/,
    ],
    [
      "a service for another account",
      bucket("logs", { Service: "cloudtrail.amazonaws.com" }, { StringEquals: { "aws:SourceAccount": AWAY } }),
      /^foreign-access: cloudtrail.* 444455556666 can/,
    ],
    [
      "a user who can attach policies",
      user("ada", [allow("iam:AttachUserPolicy", iam("user/ada"))]),
      /^administrators: ada can administer .*, as an administrator$/,
    ],
    ["a CloudFormation stack", resource("cloudformation.Stack", "old", {}), /^all-read: what rights old/],
  ])("fail %s", async (_, added, finding) => {
    expect(await planOf([added])).toMatchObject({ ok: false, found: [expect.stringMatching(finding)] });
  });

  it.each<[string, object[], RegExp]>([
    [
      "removing a Deny",
      [
        allow("iam:*", "*"),
        { ...allow(["iam:Put*", "iam:Attach*", "iam:Create*", "iam:Update*"], "*"), Effect: "Deny" },
      ],
      /^job removes the Deny statements/,
    ],
    [
      "attaching one named policy",
      [allow("iam:AttachRolePolicy", iam("role/job"), { ArnEquals: { "iam:PolicyARN": managed("IAMFullAccess") } })],
      /^job attaches .*IAMFullAccess to job$/,
    ],
    [
      "a function's own policy",
      [allow("lambda:AddPermission", "*")],
      /^job takes over the function f, which runs as boss$/,
    ],
  ])("follow %s", async (_, statements, first) => {
    const fn = resource("lambda.Function", "f", { name: "f", role: iam("role/boss") });
    const { checks } = await planOf([role("job", statements), administratorRole("boss"), fn]);
    expect(checks[0].findings.find(({ role, status }) => role === "job" && status === "failed")?.path[0].step).toMatch(
      first,
    );
  });

  it("tell two tokens of one provider apart", async () => {
    const audience = (aud: string) =>
      trusting(
        { Federated: iam("oidc-provider/id.test") },
        { StringEquals: { "id.test:aud": aud } },
        "sts:AssumeRoleWithWebIdentity",
      );
    const { found } = await planOf([
      role("a", [], audience("a")),
      administratorRole("b", audience("b")),
      role("c", [], audience("c")),
    ]);
    expect(found).toContainEqual(expect.stringMatching(/a token of id.test can administer .*, as b$/));
  });

  it("pass what is narrow, strictly", async () => {
    const limited = allow("iam:AttachUserPolicy", iam("user/ada"), {
      ArnEquals: { "iam:PolicyARN": "arn:aws:iam::aws:policy/ViewOnlyAccess" },
    });
    const cdn = bucket(
      "site",
      { Service: "cloudfront.amazonaws.com" },
      { StringEquals: { "aws:SourceArn": "arn:aws:cloudfront::111122223333:distribution/E1" } },
    );
    expect(await planOf([role("ci", [], github("repo:acme/*")), user("ada", [limited]), cdn], "", true)).toMatchObject({
      problems: [],
      found: [],
    });
  });

  it("warn of a service that is let in for any account, which fails only a strict plan", async () => {
    const added = [
      bucket("logs", { Service: "cloudtrail.amazonaws.com" }, { Bool: { "aws:SecureTransport": "true" } }),
    ];
    expect(await planOf(added)).toMatchObject({
      ok: true,
      warnings: [expect.stringContaining("on behalf of any account")],
    });
    expect((await planOf(added, "", true)).problems).toEqual(["there are warnings"]);
  });
});

describe("the file of exceptions", () => {
  const admin = [administratorRole("root-ish", trusting({ AWS: iam("user/ada") })), user("ada")];

  it("accepts one principal's failure, and not that of whoever can become it", async () => {
    const { found, checks } = await planOf(
      admin,
      "exceptions: [{check: administrators, principal: root-ish, reason: Ours.}]",
    );
    expect(found).toEqual([expect.stringMatching(/^administrators: ada /)]);
    expect(checks[0].exceptions).toMatchObject([{ role: "root-ish", basis: "accepted", because: "Ours." }]);
  });

  it("appoints an operator, and so lists who may become it", async () => {
    const { ok, operators } = await planOf(admin, "operators: [{principal: root-ish, reason: Ours.}]", true);
    expect([ok, operators.map(({ because }) => because)]).toEqual([true, ["Ours.", "may become root-ish"]]);
  });

  it("holds an entry to its resource, and takes an account's id as a number", async () => {
    const entry = `exceptions: [{check: foreign-access, principal: ${AWAY}, resource: "arn:aws:s3:::a/*", reason: Audit.}]`;
    const { found } = await planOf([bucket("a", { AWS: AWAY }), bucket("b", { AWS: AWAY })], entry);
    expect(found).toEqual([`foreign-access: the account ${AWAY} can use the bucket b`]);
  });

  it("lets no accepted doubt hide a failure", async () => {
    const entry = "exceptions: [{result: no policy, principal: job, reason: Elsewhere.}]";
    const job = (...statements: object[]) =>
      role("job", statements, undefined, { managedPolicyArns: [iam("policy/x")] });
    const results = await Promise.all([
      planOf([job()]),
      planOf([job()], entry),
      planOf([job(allow("iam:*", "*"))], entry),
    ]);
    expect(results.map(({ problems }) => problems)).toEqual([
      ["not every check could be decided"],
      [],
      ["an access check failed"],
    ]);
  });

  it("reports entries that no longer match, by their lines", async () => {
    const text =
      "operators:\n  - {principal: gone, reason: x}\nexceptions:\n  - check: public-access\n    principal: anyone\n    reason: x\n";
    const { warnings, problems } = await planOf([], text, true);
    expect([warnings.map((line) => /yaml:(\d): this entry no longer/.exec(line)?.[1]), problems]).toEqual([
      ["2", "4"],
      ["there are warnings"],
    ]);
  });

  it.each([
    ["exceptions:\n  - {check: archive, principal: a}", /:2: say why in reason/],
    ["exceptions:\n  - {check: archiv, principal: a, reason: x}", /:2: there is no check "archiv".*"archive"/],
    ["exceptions:\n  - {principal: a, reason: x}", /name its check and its principal/],
    ["exceptions:\n  - {result: no policy, resource: '*', reason: x}", /name a principal or a resource/],
    ["operators:\n  - {principal: 'arn:aws:iam::*:role/*', reason: x}", /cannot be everyone/],
    ["exception: []", /:1: unknown key "exception".*"exceptions"/],
    ["- a", /must be a mapping/],
  ])("refuses %j", (text, message) => {
    const cli = new Cli();
    cli.write("e.yaml", text);
    expect(() => readExceptions(join(cli.folder, "e.yaml"))).toThrow(message);
  });
});

it("compares the access of users too", () => {
  const [against, now] = [[], [allow("sqs:PurgeQueue", "*")]].map((rights) => stackOf(user("ada", rights)));
  expect(planReport({ stacks: [now], hasProgram: true, against }).comparison?.access).toContainEqual(
    expect.objectContaining({ role: "ada", actions: ["sqs:PurgeQueue"] }),
  );
});

it("gives code scanning what it requires, with a result of its own for each offender", async () => {
  const scripts = ["one", "two"].map((name) => ({ ...resource("x.Y", name, {}), type: "command:local:Command" }));
  const accepted = "exceptions: [{check: public-access, principal: anyone, reason: A site.}]";
  const report = await planOf([scripts, bucket("site", "*"), user("ada", [allow("*", "*")])], accepted);
  for (const files of [[{ uri: "index.ts", text: 'new User("ada");' }], []]) {
    const [{ tool, results }] = (planSarif(report, files, "2030-01-01T00:00:00Z") as any).runs;
    const [text, number] = [{ text: expect.any(String) }, expect.any(Number)];
    const region = { startLine: number, startColumn: number, endLine: number, endColumn: number };
    for (const { ruleId, locations } of results) {
      const rule = tool.driver.rules.find(({ id }) => id === ruleId);
      expect(rule).toMatchObject({ shortDescription: text, fullDescription: text, help: text });
      expect(locations).toMatchObject([
        { physicalLocation: { artifactLocation: { uri: files[0]?.uri ?? "stack.json" }, region } },
      ]);
    }
    expect(results.map(({ ruleId, level }) => `${level} ${ruleId}`)).toEqual([
      "error administrators",
      "note public-access",
      "error all-read",
      "error all-read",
    ]);
    expect(new Set(results.map((each) => each.partialFingerprints.primaryLocationLineHash)).size).toBe(4);
  }
});

describe("an export", () => {
  const whole = exported(stackOf(role("a"), role("b")));
  const gcp = { ...role("a"), type: "gcp:storage/bucket:Bucket" };
  it.each([
    ["cut off", whole.slice(0, -40), /is truncated/],
    ["cut off in a text", whole.slice(0, whole.lastIndexOf("Statement")), /is truncated/],
    [
      "without a parent",
      exported(stackOf({ ...role("a"), parent: "urn:pulumi:dev::p::sluis:aws:Lambda::x" })),
      /is incomplete: it lacks/,
    ],
    ["malformed within", exported(stackOf({ ...role("a"), inputs: "x" as never })), /are not a mapping/],
    ["of nothing", exported(stackOf()), /holds no resources of AWS/],
    ["of another cloud", exported(stackOf(gcp)), /has resources of gcp and none of AWS/],
  ])("is refused when %s", async (_, text, message) => {
    const cli = new Cli();
    cli.write("stack.json", text);
    await expect(readSources({ states: [join(cli.folder, "stack.json")] })).rejects.toThrow(message);
  });
});

it("checks a program without sluis, writes its page and SARIF, and voids both when it next fails", async () => {
  const cli = new Cli();
  symlinkSync(resolve("node_modules"), join(cli.folder, "node_modules"));
  cli.write("Pulumi.yaml", "name: shop\nruntime: nodejs\n");
  const program = `const aws = require("@pulumi/aws");
    const document = (statement) => JSON.stringify({ Statement: [{ Effect: "Allow", ...statement }] });
    const assumeRolePolicy = document({ Action: "sts:AssumeRole", Principal: { Service: "lambda.amazonaws.com" } });
    const worker = new aws.iam.Role("worker", { name: "worker", assumeRolePolicy });
    const release = new aws.iam.Role("release", { name: "release", assumeRolePolicy });
    const fn = new aws.lambda.Function("fn", { role: worker.arn });
    const policyArn = aws.iam.getPolicyOutput({ name: "IAMFullAccess" }).arn;
    new aws.iam.RolePolicyAttachment("all", { role: worker, policyArn });
    const may = (Action, { arn }) => arn.apply((Resource) => document({ Action, Resource }));
    new aws.iam.RolePolicy("code", { role: release, policy: may("lambda:UpdateFunctionCode", fn) });
    new aws.iam.RolePolicy("events", { role: release, policy: may("kinesis:*", new aws.kinesis.Stream("events")) });
    require("@pulumi/pulumi").log.warn("mind this");`;
  cli.write("index.js", program);
  const command = ["plan", ".", "--html", "page.html", "--sarif", "plan.sarif"];
  const files = () => ["page.html", "plan.sarif"].map((name) => readFileSync(join(cli.folder, name), "utf8"));

  const { status, stdout } = await cli.run(command);
  expect(stdout).toMatch(
    /release can administer .*\n +1. release takes over the function fn-\w+, which runs as worker/,
  );
  expect([status, stdout]).toEqual([
    1,
    expect.stringMatching(/Warnings\n +mind this.*3 passed, 1 failed, 0 cannot tell/s),
  ]);
  const [page, sarif] = files();
  expect(page).toMatch(/plan of \/.*\n<time datetime="20\d\d-.*Failed: /s);
  const at = (startLine: number) => [
    { physicalLocation: { artifactLocation: { uri: "index.js" }, region: { startLine } } },
  ];
  expect(JSON.parse(sarif).runs[0].results).toMatchObject([
    {
      ruleId: "administrators",
      level: "error",
      locations: at(5),
      codeFlows: [{ threadFlows: [{ locations: [{}, {}] }] }],
    },
    { ruleId: "administrators", locations: at(4) },
    { ruleId: "warning", level: "warning" },
  ]);

  cli.write("index.js", 'throw new Error("no luck");');
  await cli.run(command);
  expect(files()[0]).toMatch(/Not checked.*no luck/s);
  expect(JSON.parse(files()[1]).runs[0]).toEqual({
    tool: expect.anything(),
    invocations: [expect.objectContaining({ executionSuccessful: false })],
  });
}, 240_000);
