// IAM Identity Center's permission sets are asked about as the roles that it makes of them.
import { mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { Estate } from "../../../src/sluis/plan/estate/estate.js";
import { runProgram } from "../../../src/sluis/plan/program/run.js";
import { planReport } from "../../../src/sluis/plan/report.js";
import type { StackResource } from "../../../src/sluis/plan/stack.js";
import {
  AWAY,
  administratorRole,
  allow,
  assignment,
  documentOf,
  HOME,
  iam,
  managed,
  partOf,
  permissionSet,
  resource,
  role,
  stackOf,
  trusting,
} from "./declare.js";
import { everything } from "./support.js";

const reportOf = (...resources: (StackResource | StackResource[])[]) =>
  planReport({ stacks: [stackOf(role("app"), ...resources)], hasProgram: true }, true);
const paths = (...resources: (StackResource | StackResource[])[]) =>
  reportOf(...resources).checks.flatMap(({ findings }) =>
    findings.map(({ status, path, reason }) => `${status}: ${path.map(({ step }) => step).join(" > ") || reason}`),
  );

const ops = permissionSet("Ops");
const OPS = "AWSReservedSSO_Ops_0000000000000000";
const FOLDER = "role/aws-reserved/sso.amazonaws.com/eu-central-1";
const administers = partOf(ops, "ManagedPolicyAttachment", { managedPolicyArn: managed("AdministratorAccess") });
const inline = (set: StackResource, ...statements: object[]) =>
  partOf(set, "PermissionSetInlinePolicy", { inlinePolicy: documentOf(...statements) });

it("names the role and whom it is assigned to, in each account", () => {
  const found = paths(ops, administers, assignment(ops, "platform"), assignment(ops, "oncall", AWAY));
  expect(found.filter((path) => !path.includes("assign it"))).toEqual([
    `failed: ${OPS} can administer the account ${HOME}`,
    `failed: ${OPS} can administer the account ${AWAY}`,
    expect.stringMatching(`for the group platform assumes ${OPS} > ${OPS} can administer the account ${HOME}$`),
    expect.stringMatching(`for the group oncall assumes ${OPS} > ${OPS} can administer the account ${AWAY}$`),
  ]);
});

it("passes a narrow set and one that its boundary holds, and lists no role as a resource", () => {
  const fence = partOf(ops, "PermissionsBoundaryAttachment", {
    permissionsBoundary: { managedPolicyArn: managed("AmazonSQSFullAccess") },
  });
  const narrow = reportOf(ops, inline(ops, allow("sqs:*", "*")), assignment(ops, "dev"));
  expect([narrow.problems, narrow.resources.filter(({ type }) => type === "iam.Role").length]).toEqual([[], 1]);
  expect(paths(ops, administers, fence, assignment(ops, "dev"))).toEqual([]);
});

it("asks about a set that is assigned by hand, and about a policy added to one that is made elsewhere", () => {
  expect(paths(ops, administers)).toEqual([`failed: ${OPS} can administer the account ${HOME}`]);
  expect(paths(administers)).toEqual([expect.stringMatching(/^failed: AWSReservedSSO_ps-/)]);
  expect(paths(assignment(ops, "dev"))).toEqual([
    expect.stringMatching(/^unknown: its permission set ps-\w+ is in none/),
  ]);
});

it("finds a customer managed policy in the role's own account", () => {
  const policy = resource("iam.Policy", "all", { name: "all", path: "/team/", policy: documentOf(allow("*", "*")) });
  const uses = partOf(ops, "CustomerManagedPolicyAttachment", {
    customerManagedPolicyReference: { name: "all", path: "/team/" },
  });
  const statusIn = (account: string) => paths(ops, policy, uses, assignment(ops, "dev", account))[0].split(":")[0];
  expect([HOME, AWAY].map(statusIn)).toEqual(["failed", "missing"]);
});

it.each([
  ["its ARN", trusting({ AWS: iam(`${FOLDER}/AWSReservedSSO_Ops_0123456789abcdef`) })],
  ["a pattern", trusting({ AWS: HOME }, { ArnLike: { "aws:PrincipalArn": iam(`${FOLDER}/AWSReservedSSO_Ops_*`) } })],
])("follows a trust that names the role by %s", (_, trust) => {
  const estate = [
    ops,
    inline(ops, allow("sts:AssumeRole", "*")),
    assignment(ops, "dev"),
    administratorRole("boss", trust),
  ];
  expect(paths(estate)).toContainEqual(
    expect.stringMatching(/^failed: .* the group dev assumes AWSReservedSSO_Ops_\w+ > \w+ assumes boss > /),
  );
});

it("matches a pattern for any region when the export does not say which", () => {
  const pattern = iam("role/aws-reserved/sso.amazonaws.com/*/AWSReservedSSO_Ops_*");
  const boss = administratorRole("boss", trusting("*", { ArnLike: { "aws:PrincipalArn": pattern } }));
  const older = { ...ops, outputs: { arn: ops.outputs.arn } };
  expect(paths(older, boss)).toContainEqual(expect.stringMatching(`^failed: ${OPS} assumes boss > `));
});

it("lets a member of two groups change one set as the other", () => {
  const editor = permissionSet("Editor");
  const ada = resource("identitystore.User", "ada", { userName: "ada" });
  const member = (groupId: string) =>
    resource("identitystore.GroupMembership", groupId, { groupId, memberId: ada.outputs.userId });
  const edits = inline(editor, allow("sso:PutInlinePolicyToPermissionSet", String(ops.outputs.arn)));
  expect(
    paths(ops, editor, edits, assignment(ops, "a"), assignment(editor, "b"), ada, member("a"), member("b")),
  ).toEqual([
    expect.stringMatching(`^failed: .* the user ada assumes .* > AWSReservedSSO_Editor_0+ gives ${OPS} every right > `),
  ]);
});

it.each([
  ["AWSReservedSSO_Ops_*", [OPS]],
  [iam(`${FOLDER}/AWSReservedSSO_Ops_*`), [OPS]],
  ["AWSReservedSSO_Ops*", [OPS, OPS.replace("Ops", "Ops_Interns")]],
])("takes the operator %s for the sets that it names", (principal, names) => {
  const { operators } = new Estate(
    [stackOf(role("app"), ops, permissionSet("Ops_Interns"))],
    [{ principal, reason: "" }],
  );
  expect([...operators.keys()].map(({ name }) => name).sort()).toEqual(names);
});

it("cites only the assignment for a sign-in", () => {
  const { findings } = reportOf(ops, administers, assignment(ops, "dev")).checks[0];
  expect(findings.at(-1)?.path[0].calls[0].reason).toBe(
    `allowed by the assignment to the group dev in the trust policy of the role ${OPS}`,
  );
});

it("keeps a set of another account from an installation's API and triggers", async () => {
  const { resources } = await everything();
  const changes = inline(ops, allow(["apigateway:*", "lambda:CreateEventSourceMapping"], "*"));
  const found = (account: string) =>
    paths(resources, ops, changes, assignment(ops, "dev", account)).filter((path) => path.startsWith(`failed: ${OPS}`));
  expect([HOME, AWAY].map(found)).toEqual([
    [`failed: ${OPS} can give a function a trigger`, `failed: ${OPS} can change the HTTP API`],
    [],
  ]);
});

it.each(["sso:CreateAccountAssignment", "sso-directory:UpdatePassword", "sso-directory:CreateBearerToken"])(
  "follows %s to a set",
  (action) => {
    expect(paths(ops, administers, role("job", [allow(action, "*")]))).toContainEqual(
      expect.stringContaining(`failed: job has IAM Identity Center assign it ${OPS} > `),
    );
  },
);

it("leaves a role that was read from the account as it is", () => {
  const real = role("AWSReservedSSO_Ops_0123456789abcdef", [], undefined, { path: `/${FOLDER.slice(5)}/` });
  expect(reportOf(ops, assignment(ops, "dev"), real).roles.map(({ name }) => name)).toEqual(["app", real.name]);
});

it("answers the look-ups with which a program finds the instance and a group", async () => {
  const folder = mkdtempSync(join(tmpdir(), "lockkeeper-plan-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  symlinkSync(resolve("node_modules"), join(folder, "node_modules"));
  writeFileSync(
    join(folder, "index.js"),
    `const { ssoadmin, identitystore } = require("@pulumi/aws");
    const { arns, identityStoreIds } = ssoadmin.getInstancesOutput({});
    const set = new ssoadmin.PermissionSet("ops", { name: "Ops", instanceArn: arns[0] });
    const common = { instanceArn: arns[0], permissionSetArn: set.arn };
    const alternateIdentifier = { uniqueAttribute: { attributePath: "DisplayName", attributeValue: "Platform" } };
    const { groupId } = identitystore.getGroupOutput({ identityStoreId: identityStoreIds[0], alternateIdentifier });
    new ssoadmin.ManagedPolicyAttachment("all", { ...common, managedPolicyArn: "${managed("AdministratorAccess")}" });
    const target = { targetId: "${HOME}", targetType: "AWS_ACCOUNT" };
    new ssoadmin.AccountAssignment("ops", { ...common, ...target, principalId: groupId, principalType: "GROUP" });`,
  );
  const { checks } = planReport({ stacks: [await runProgram(folder, { accountId: HOME })], hasProgram: true });
  expect(checks.flatMap(({ findings }) => findings.map(({ status, role }) => `${status} ${role}`))).toEqual([
    `failed ${OPS}`,
    `failed a token of IdentityCenter-${HOME} for the group Platform`,
  ]);
});
