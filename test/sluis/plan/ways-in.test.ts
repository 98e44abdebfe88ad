// Each ordinary way into a sound estate must fail the plan, with its path.
import { beforeAll, describe, expect, it } from "vitest";
import { can } from "../../../src/sluis/plan/can.js";
import { runChecks, runGeneralChecks } from "../../../src/sluis/plan/checks/run.js";
import { Estate } from "../../../src/sluis/plan/estate/estate.js";
import { planReport } from "../../../src/sluis/plan/report.js";
import type { Stack } from "../../../src/sluis/plan/stack.js";
import {
  AWAY,
  administratorRole,
  allow,
  arn,
  documentOf,
  iam,
  managed,
  resource,
  role,
  trusting,
  user,
} from "./declare.js";
import { faultsOf } from "./replay.js";
import { everything } from "./support.js";
import {
  type Addition,
  changed,
  fromGitHub,
  GITHUB,
  job,
  ROOT,
  replacesRestore,
  TABLE,
  WAYS,
  withAdditions,
} from "./ways.js";

let sound: Stack;
beforeAll(async () => {
  sound = await everything();
});

const plus = (...additions: Addition[]) => withAdditions(sound, additions);
const reportOf = (...additions: Addition[]) => planReport({ stacks: [plus(...additions)], hasProgram: true }, true);

it.each(Object.entries(WAYS))("fails on %s", (_, [additions, id, steps]) => {
  const estate = new Estate([plus(...additions)]);
  const checks = [...runChecks(estate, estate.installations[0]), ...runGeneralChecks(estate)];
  const failures = checks.find((check) => check.id === id)!.findings.filter(({ status }) => status === "failed");
  expect(failures.map(({ path }) => path.map(({ step }) => step).join(" > "))).toContainEqual(
    expect.stringMatching(steps),
  );
  // every-hop.slow.ts replays the paths of the other checks too.
  expect(failures.flatMap((each) => faultsOf(estate, each))).toEqual([]);
});

it("cannot tell where a step leads that leaves the stacks but not the account", () => {
  const { findings } = reportOf(job(allow("sts:AssumeRole", iam("role/legacy")))).checks[0];
  expect(findings).toMatchObject([{ status: "missing", role: "job", reason: expect.stringContaining("role/legacy") }]);
});

it("names every offender, and every statement", () => {
  const { checks } = reportOf(
    role("a", [allow("dynamodb:Scan", TABLE), { ...allow("dynamodb:PutItem", TABLE), Sid: "Second" }], ROOT),
    role("b", [allow("sts:AssumeRole", iam("role/a"))]),
  );
  const { findings } = checks.find(({ id }) => id === "module-tables")!;
  expect(findings.map(({ role, statements }) => `${role} ${statements[0].sid}`)).toEqual(["a #1", "a Second", "b #1"]);
});

describe("what a role needs", () => {
  const lacks = (...additions: Addition[]) =>
    reportOf(...additions).checks.flatMap(({ id, findings }) => findings.map(({ message }) => `${id}: ${message}`));
  const bounded = (name: string, NotAction: string) => [
    resource("iam.Policy", "fence", {
      name: "fence",
      policy: documentOf({ Effect: "Allow", NotAction, Resource: "*" }),
    }),
    changed(name, (each) => Object.assign(each.inputs, { permissionsBoundary: iam("policy/fence") })),
  ];

  it("is all that the library gives it, within its boundary", () => {
    expect(lacks(...bounded("access-slack-role", "iam:*"))).toEqual([]);
    expect(lacks(...bounded("access-slack-role", "sts:GetWebIdentityToken"))).toContain(
      "needs: sluis-acme-slack cannot get its token for the console",
    );
    expect(lacks(...bounded("access-issuer-role", "kms:GenerateDataKeyPair*"))).toEqual([
      expect.stringMatching(/issuer cannot do what its statement Sluis/),
    ]);
  });

  it("includes the bucket that its document names", () => {
    const elsewhere = (stack: Stack) =>
      JSON.parse(JSON.stringify(stack).replaceAll("bucket: acme-blobs", "bucket: acme-other"));
    expect(lacks(elsewhere)).toContain(
      "needs: sluis-acme-issuer cannot write its blobs in acme-other, which its document names",
    );
  });
});

describe("operators", () => {
  const operators = [
    administratorRole("deployer", fromGitHub({ [`${GITHUB}:sub`]: "repo:acme/infra:*" })),
    administratorRole("breakglass", ROOT),
    user("ada", [allow("sts:AssumeRole", iam("role/breakglass"))]),
  ];

  it("are exceptions in the checks and the matrix, with whoever may become them", () => {
    const { problems, checks, installations, operators: listed } = reportOf(...operators);
    const names = ["deployer", "breakglass", "ada", "admin", `a token of ${GITHUB} for repo:acme/infra:*`].sort();
    expect(problems).toEqual([]);
    expect(listed.map(({ name }) => name).sort()).toEqual(names);
    expect(checks[0].exceptions.map(({ role }) => role).sort()).toEqual(names);
    const { roles, exceptions, rows } = installations[0].matrix;
    const { cells } = rows.find(({ name }) => name === "restore identity")!;
    expect(exceptions).toEqual(expect.arrayContaining(names));
    expect(["deployer", "ada", "sluis-acme-slack"].map((name) => cells[roles.indexOf(name)].read)).toEqual([
      "yes",
      "path",
      "no",
    ]);
  });

  it("lend nothing to one who takes over a principal that may become them", () => {
    const { checks } = reportOf(...operators, job(allow("iam:CreateLoginProfile", iam("user/ada"))));
    expect(checks[0].findings.map(({ message }) => message)).toEqual([
      "job can read the restore identity, as breakglass",
    ]);
  });

  it("do not excuse the rights of one who may become them", () => {
    const ada = user("ada", [allow("sts:AssumeRole", iam("role/breakglass")), replacesRestore]);
    expect(reportOf(operators[1], ada).checks[0].findings.map(({ role }) => role)).toEqual(["ada"]);
  });
});

it("accepts one parameter, and no other that the same principal gets to", () => {
  const [one, other] = ["a", "b"].map((name) => arn("ssm", `parameter/sluis/acme/external/github/${name}`));
  const accepted = [
    {
      status: "failed" as const,
      checks: ["module-parameters"],
      principal: "job",
      resource: one,
      place: "",
      reason: "Agreed.",
    },
  ];
  const left = (...added: Addition[]) =>
    planReport({
      stacks: [plus(...added)],
      hasProgram: true,
      exceptions: { path: "", operators: [], accepted },
    }).checks.flatMap(({ findings }) => findings.filter(({ role }) => role === "job").map(({ resource }) => resource));
  const reads = (...arns: string[]) => allow("ssm:GetParameter", arns);
  expect(left(job(reads(one)))).toEqual([]);
  expect(left(job(reads(one, other)))).toEqual([other]);
  expect(left(job(reads(one)), role("next", [reads(other)], trusting({ AWS: iam("role/job") })))).toEqual([other]);
});

it.each([
  "lambda:DeleteAlias",
  "lambda:PutFunctionConcurrency",
  "dynamodb:CreateTableReplica",
  "scheduler:DeleteSchedule",
])("counts %s as a change of the installation", (action) => {
  const { findings } = reportOf(job(allow(action, "*"))).checks.find(({ id }) => id === "escalation")!;
  expect(findings).toMatchObject([{ role: "job", action }]);
});

it("raises no alarm for unrelated principals with narrow rights", () => {
  const self = iam(["user/$", "{aws:username}"].join(""));
  const { problems, installations } = reportOf(
    role(
      "app",
      [
        allow("s3:*", "arn:aws:s3:::shop/*"),
        allow("ssm:Get*", "arn:aws:ssm:*:*:parameter/shop/*"),
        allow("kms:Decrypt", "*"),
      ],
      trusting({ Service: "lambda.amazonaws.com" }),
      {
        managedPolicyArns: [
          "AWSLambdaVPCAccessExecutionRole",
          "AWSXRayDaemonWriteAccess",
          "AmazonEC2ContainerRegistryReadOnly",
        ].map(managed),
      },
    ),
    resource("lambda.Function", "shop", { name: "shop", role: iam("role/app") }),
    role(
      "release",
      [
        allow("lambda:*", arn("lambda", "function:shop")),
        allow("iam:PassRole", iam("role/app")),
        allow("sts:AssumeRole", iam("role/partner", AWAY)),
      ],
      fromGitHub({ [`${GITHUB}:sub`]: "repo:acme/shop:*" }),
    ),
    user("ada", [allow(["iam:CreateAccessKey", "iam:ChangePassword"], self)]),
    user("bob", [allow("sqs:SendMessage", arn("sqs", "orders"), { IpAddress: { "aws:SourceIp": "10.0.0.0/8" } })]),
    resource("iam.RolePolicy", "more", { role: "legacy", policy: documentOf(allow("sns:Publish", "*")) }),
  );
  expect([problems, installations[0].matrix.roles]).toEqual([[], reportOf().installations[0].matrix.roles]);
});

it("answers `can` for users and outputs, and shows the way round a no", () => {
  const byHand = WAYS["an inline policy that only the outputs hold"][0];
  const estate = new Estate([plus(...byHand, user("ada", [replacesRestore]))]);
  expect(can(estate, { role: "slack", action: "dynamodb:Scan", resource: TABLE }).verdict).toBe("allowed");
  expect(can(estate, { role: "anyone", action: "dynamodb:Scan", resource: TABLE })).toMatchObject({
    verdict: "denied",
  });
  const { verdict, path } = can(estate, {
    role: "ada",
    action: "ssm:GetParameter",
    resource: "internal/backup/restore-identity",
  });
  expect([verdict, path?.length]).toEqual(["denied", 2]);
});
