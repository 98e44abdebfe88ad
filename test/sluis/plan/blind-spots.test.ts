// What could pass a plan unseen: a blank in a policy, sharing without one, and an exception that stretches.
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { SECRET_STAND_IN } from "../../../src/sluis/plan/iam/blanks.js";
import { attributesById, lookUp } from "../../../src/sluis/plan/program/lookups.js";
import { planReport } from "../../../src/sluis/plan/report.js";
import { readSources } from "../../../src/sluis/plan/sources.js";
import type { StackResource } from "../../../src/sluis/plan/stack.js";
import { Cli } from "../../support/cli.js";
import {
  AWAY,
  administratorRole,
  allow,
  arn,
  documentOf,
  HOME,
  iam,
  resource,
  role,
  stackOf,
  trusting,
} from "./declare.js";
import { exported } from "./support.js";

async function planOf(resources: StackResource[], exceptions = "") {
  const cli = new Cli();
  cli.write("plan-exceptions.yaml", exceptions);
  cli.write("stack.json", exported(stackOf(role("app"), ...resources)));
  return planReport(await readSources({ states: [join(cli.folder, "stack.json")] }), true);
}
const scope = { place: { region: "eu-central-1", accountId: HOME }, resources: [], assume() {}, standIn() {} };
const found = async (...resources: StackResource[]) =>
  (await planOf(resources)).checks.flatMap(({ id, findings }) => findings.map(({ message }) => `${id}: ${message}`));
const bucket = (...statements: object[]) =>
  resource("s3.Bucket", "site", { bucket: "site", policy: documentOf(...statements) });
const reads = (Principal: unknown, ...keys: string[]) => ({
  ...allow(
    "s3:GetObject",
    keys.map((key) => `arn:aws:s3:::site/${key}`),
  ),
  Principal,
});

describe("a value that the program did not have", () => {
  const boss = [administratorRole("boss"), resource("lambda.Function", "f", { name: "f", role: iam("role/boss") })];

  it.each([
    "undefined",
    "undefined:*",
    "no-arn",
    arn("lambda", `function:${SECRET_STAND_IN}`),
    arn("lambda", "function:undefined"),
    null,
  ])("as the resource %s is in doubt", async (name) => {
    const job = role("job", [allow("lambda:UpdateFunctionCode", [name as string])]);
    expect(await found(job, ...boss)).toContainEqual(expect.stringMatching(/^administrators: whether job can/));
  });

  it("raises no alarm where it cannot matter", async () => {
    const dns = allow("route53:*", ["arn:aws:route53:::hostedzone/undefined", null as never]);
    expect(await found(role("job", [dns, allow("ses:SendEmail", undefined as never)]))).toEqual([]);
  });

  it.each([
    undefined,
    {},
    { AWS: [null] },
    { AWS: iam("root", "undefined") },
    { AWS: iam("root", "stand-in") },
    { Federated: "undefined" },
  ])("as the principal %j is in doubt", async (principal) => {
    expect(await found(role("ci", [], trusting(principal)))).toEqual([
      "public-access: whether anyone can assume the role ci",
    ]);
  });

  it("does not make a Deny unconditional", async () => {
    const fence = {
      ...reads("*", "*"),
      Effect: "Deny",
      Condition: { StringNotEquals: { "aws:PrincipalOrgID": undefined } },
    };
    expect(await found(bucket(reads("*", "*"), fence))).toEqual([
      "public-access: whether anyone can use the bucket site",
    ]);
  });

  it.each([
    resource("iam.RolePolicyAttachment", "a", { role: "app" }),
    role("job", [], undefined, { managedPolicyArns: [null] }),
  ])("as a managed policy is in doubt", async (added) => {
    expect(await found(added)).toEqual([expect.stringMatching(/^administrators: whether/)]);
  });

  it.each([
    ["lambda/getFunction:getFunction", { functionName: "f" }, arn("lambda", "function:f")],
    ["iam/getUser:getUser", { userName: "ada" }, iam("user/ada")],
    ["iam/getGroup:getGroup", { groupName: "ops" }, iam("group/ops")],
    [
      "iam/getOpenIdConnectProvider:getOpenIdConnectProvider",
      { url: "https://gitlab.com" },
      iam("oidc-provider/gitlab.com"),
    ],
  ])("is not left by %s", (token, args, expected) => {
    expect(lookUp(`aws:${token}`, args, scope).arn).toBe(expected);
  });
});

it.each([
  ["ssm/parameter:Parameter", "/a/b", arn("ssm", "parameter/a/b")],
  ["kms/key:Key", "1234", arn("kms", "key/1234")],
  ["iam/role:Role", "ci", iam("role/team/ci")],
])("reads the %s %s under its real ARN", (type, id, expected) => {
  const resources = [role("ci", [], undefined, { path: "/team/" })];
  expect(attributesById(`aws:${type}`, id, { ...scope, resources }).arn).toBe(expected);
});

it.each([
  resource("ec2.LaunchTemplate", "web", { iamInstanceProfile: { name: "boss" } }),
  resource("eks.NodeGroup", "web", { nodeRoleArn: iam("role/boss") }),
])("follows a session on the instances of $type", async (fleet) => {
  const boss = [
    administratorRole("boss"),
    resource("iam.InstanceProfile", "boss", { name: "boss", role: "boss" }),
    fleet,
  ];
  const session = (id: string) => role("job", [allow("ssm:StartSession", arn("ec2", `instance/${id}`))]);
  expect(await found(...boss, session("*"))).toContainEqual(expect.stringMatching(/job can administer .*, as boss$/));
  expect(await found(...boss, session("i-0123"))).toHaveLength(1);
});

it.each([
  [
    "batch.JobDefinition",
    "ecs-tasks",
    "batch:SubmitJob",
    { containerProperties: JSON.stringify({ jobRoleArn: iam("role/boss") }) },
  ],
  [
    "elasticbeanstalk.Environment",
    "ec2",
    "elasticbeanstalk:UpdateEnvironment",
    {
      application: "shop",
      settings: [
        { name: "InstanceType", value: "t3.small" },
        { name: "IamInstanceProfile", value: "boss" },
      ],
    },
  ],
  ["amplify.App", "amplify", "amplify:UpdateApp", { iamServiceRoleArn: iam("role/boss") }],
])("follows the takeover of a %s", async (type, service, action, inputs) => {
  const workload = resource(type, "work", { name: "work", ...inputs });
  const estate = [
    administratorRole("boss", trusting({ Service: `${service}.amazonaws.com` })),
    resource("iam.InstanceProfile", "boss", { name: "boss", role: "boss" }),
    workload,
  ];
  const holding = (target: string) => found(...estate, role("job", [allow(action, target)]));
  expect(await holding(`${workload.outputs.arn}`)).toContainEqual(
    expect.stringMatching(/job can administer .*, as boss$/),
  );
  expect(await holding(`${workload.outputs.arn}-other`)).toHaveLength(1);
});

describe("sharing", () => {
  const site = resource("s3.Bucket", "site", { bucket: "site" });
  const acl = (id: string) =>
    resource("s3.BucketAcl", "acl", {
      bucket: "site",
      accessControlPolicy: {
        owner: { id: "me" },
        grants: [{ permission: "READ", grantee: { type: "CanonicalUser", id } }],
      },
    });
  const pool = "cognito-identity.amazonaws.com";
  const guests = {
    StringEquals: { [`${pool}:aud`]: "pool" },
    "ForAnyValue:StringLike": { [`${pool}:amr`]: "unauthenticated" },
  };

  it.each<[StackResource, RegExp]>([
    [
      resource("s3.BucketObject", "page", { bucket: "site", acl: "public-read" }),
      /^public-access: anyone can use the bucket/,
    ],
    [acl("someone"), /^public-access: whether anyone can use the bucket/],
    [
      resource("ec2.AmiLaunchPermission", "p", { imageId: "ami-1", group: "all" }),
      /^public-access: anyone can use the image ami-1/,
    ],
    [
      resource("ec2.SnapshotCreateVolumePermission", "p", { snapshotId: "snap-1", accountId: AWAY }),
      /^foreign-access: .*snap-1/,
    ],
    [
      resource("rds.Snapshot", "p", { dbSnapshotIdentifier: "db", sharedAccounts: ["all"] }),
      /^public-access: anyone can use the snapshot/,
    ],
    [
      resource("ssm.Document", "p", { permissions: { type: "Share", account_ids: `${HOME},${AWAY}` } }),
      /^foreign-access: .*document/,
    ],
    [
      role("guest", [], trusting({ Federated: pool }, guests, "sts:AssumeRoleWithWebIdentity")),
      /^public-access: anyone with a token/,
    ],
    [resource("serverlessrepository.CloudFormationStack", "app", {}), /^all-read/],
    [{ ...resource("x.Y", "task", {}), type: "aws-native:ecs:TaskDefinition" }, /^all-read/],
  ])("fails case %#", async (added, finding) => {
    expect(await found(site, added)).toEqual([expect.stringMatching(finding)]);
  });

  it("raises no alarm for an owner's grant, a private snapshot, or CloudFront's identity", async () => {
    const { iamArn } = resource("cloudfront.OriginAccessIdentity", "cdn", {}).outputs;
    expect(await found(bucket(reads({ AWS: iamArn }, "*")), acl("me"), resource("rds.Snapshot", "p", {}))).toEqual([]);
  });
});

describe("an exception", () => {
  const entry = (key: string) =>
    `  - { check: foreign-access, principal: "${AWAY}", resource: "arn:aws:s3:::site/${key}", reason: Agreed. }\n`;

  it("for one resource leaves the statement's others to fail", async () => {
    const shared = [bucket(reads({ AWS: AWAY }, "reports/*", "payroll/*"))];
    const { checks } = await planOf(shared, `exceptions:\n${entry("reports/*")}`);
    expect(checks.flatMap(({ findings }) => findings)).toMatchObject([{ resource: "arn:aws:s3:::site/payroll/*" }]);
    expect(await planOf(shared, `exceptions:\n${entry("reports/*")}${entry("payroll/*")}`)).toMatchObject({ ok: true });
  });

  const build = { ...resource("x.Y", "site", { create: "npm run build" }), type: "command:local:Command" };
  const unread = (principal: string, result = "cannot tell") =>
    `exceptions: [{ check: all-read, result: ${result}, principal: "${principal}", reason: It only builds. }]`;

  it("for a name that two unread resources have accepts neither, and gives their URNs", async () => {
    const namesake = resource("organizations.Account", "site", {});
    const open = async (principal: string) => {
      const { checks, warnings } = await planOf([build, namesake], unread(principal));
      return [checks.flatMap(({ findings }) => findings.map(({ arn }) => arn)), warnings];
    };
    expect(await planOf([build], unread("site"))).toMatchObject({ ok: true });
    expect(await open("site")).toEqual([[build.urn, namesake.urn], [expect.stringContaining(build.urn)]]);
    expect(await open(build.urn)).toEqual([[namesake.urn], []]);
  });

  it("with the wrong result is told the right one", async () => {
    const { ok, warnings } = await planOf([build], unread("site", "failed"));
    expect([ok, warnings]).toEqual([false, [expect.stringContaining('write "result: cannot tell"')]]);
  });

  it.each(["arn:*", "*/*", "*:role*", `*${HOME}*`])("cannot be for %s", async (principal) => {
    await expect(planOf([], `operators: [{ principal: "${principal}", reason: All. }]`)).rejects.toThrow(
      /cannot be everyone/,
    );
  });
});

describe("exports", () => {
  it("of two stacks with one name are refused", async () => {
    const cli = new Cli();
    cli.write("a.json", exported(stackOf(role("app"))));
    cli.write("b.json", exported(stackOf(administratorRole("app"))));
    const states = ["a.json", "b.json"].map((name) => join(cli.folder, name));
    await expect(readSources({ states })).rejects.toThrow(/stacks with one name/);
  });

  it("warn of a replaced resource that still exists", async () => {
    const old = { ...administratorRole("app"), delete: true };
    expect(await planOf([old])).toMatchObject({ ok: false, warnings: [expect.stringMatching(/never deleted/)] });
  });
});
