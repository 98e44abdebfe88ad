// Ordinary ways into a sound estate.
import { type Stack, type StackResource, withoutSecrets } from "../../../src/sluis/plan/stack.js";
import {
  AWAY,
  administratorRole,
  allow,
  arn,
  assignment,
  documentOf,
  group,
  HOME,
  iam,
  managed,
  partOf,
  permissionSet,
  resource,
  role,
  trusting,
  user,
} from "./declare.js";
import { withPolicy } from "./support.js";

export type Addition = StackResource | StackResource[] | ((stack: Stack) => Stack);

export function withAdditions(sound: Stack, additions: Addition[]): Stack {
  let stack = sound;
  for (const each of additions)
    stack = typeof each === "function" ? each(stack) : { ...stack, resources: stack.resources.concat(each) };
  return stack;
}

const statement = (policy: string, added: object) => (stack: Stack) =>
  withPolicy(stack, policy, (all) => [...all, { Sid: "Oops", ...added }]);
export const changed = (name: string, change: (resource: StackResource) => void) => (stack: Stack) => {
  const copy = structuredClone(stack);
  change(copy.resources.find((each) => each.name === name && each.custom)!);
  return copy;
};
const onKey = (make: (keyId: string) => StackResource) => (stack: Stack) => {
  const key = stack.resources.find(({ name, type }) => name === "shared" && type.endsWith(":Key"))!;
  return { ...stack, resources: [...stack.resources, make(key.id!)] };
};

export const [RESTORE, SLACK] = ["restore", "slack"].map((name) => iam(`role/sluis-acme-${name}`));
const RESTORE_FUNCTION = arn("lambda", "function:sluis-acme-restore");
export const TABLE = arn("dynamodb", "table/sluis-acme-oidc");
const AUDIT = `arn:aws:s3:::audit-acme-${HOME}-eu-central-1-operational`;
export const ROOT = trusting({ AWS: iam("root") });
export const GITHUB = "token.actions.githubusercontent.com";
export const fromGitHub = (StringLike: object) =>
  trusting({ Federated: iam(`oidc-provider/${GITHUB}`) }, { StringLike }, "sts:AssumeRoleWithWebIdentity");
export const job = (...statements: object[]) => role("job", statements);
export const replacesRestore = allow("lambda:UpdateFunctionCode", RESTORE_FUNCTION);
const DEV = permissionSet("Dev");
const url = (functionName: string) =>
  resource("lambda.FunctionUrl", "url", { functionName, authorizationType: "NONE" });
const permission = (rest: object) =>
  resource("lambda.Permission", "extra", { function: "sluis-acme-restore", action: "lambda:InvokeFunction", ...rest });

/** What is added; the check that must fail; and the steps of the offender's path, joined by " > ". */
export const WAYS: Record<string, [Addition[], string, RegExp]> = {
  "a break-glass role that trusts a module": [
    [administratorRole("breakglass", trusting({ AWS: SLACK }))],
    "restore-identity",
    /^sluis-acme-slack assumes breakglass > breakglass can read/,
  ],
  "a break-glass role that trusts anyone": [
    [administratorRole("breakglass", trusting("*"))],
    "restore-identity",
    /^anyone assumes breakglass > /,
  ],
  "a break-glass role that trusts another account": [
    [administratorRole("breakglass", trusting({ AWS: AWAY }, { StringEquals: { "sts:ExternalId": "x" } }))],
    "foreign-access",
    /^the account 444455556666 can assume the role breakglass$/,
  ],
  "a break-glass role for any GitHub repository": [
    [administratorRole("breakglass", fromGitHub({ [`${GITHUB}:aud`]: "sts.amazonaws.com" }))],
    "administrators",
    /^anyone with a token of token.actions.* assumes breakglass > /,
  ],
  "a wildcard that takes in an operator": [
    [administratorRole("deployer", ROOT), job(allow("sts:AssumeRole", "*"))],
    "archive",
    /^job assumes deployer > /,
  ],
  "replacing a function's code": [
    [job(replacesRestore)],
    "restore-identity",
    /^job takes over the function sluis-acme-restore, .* > sluis-acme-restore can read/,
  ],
  "adding a layer to a function": [
    [job(allow("lambda:UpdateFunctionConfiguration", "*"))],
    "signing-key",
    /^job takes over the function sluis-acme-issuer/,
  ],
  "adding a policy to itself": [
    [job(allow("iam:PutRolePolicy", iam("role/job")))],
    "module-tables",
    /^job gives job every right > an administrator can/,
  ],
  "adding a policy to a module": [
    [job(allow("iam:PutRolePolicy", SLACK))],
    "escalation",
    /^job can change or pass a role$/,
  ],
  "rewriting a trust policy": [
    [job(allow("iam:UpdateAssumeRolePolicy", RESTORE))],
    "maintenance-flag",
    /^job rewrites the trust policy of sluis-acme-restore > /,
  ],
  "rewriting the trust of an operator outside the stacks": [
    [job(allow("iam:UpdateAssumeRolePolicy", iam("role/deployer")))],
    "key-control",
    /^job rewrites the trust policy of deployer > /,
  ],
  "changing a bucket's policy": [
    [job(allow("s3:PutBucketPolicy", "arn:aws:s3:::acme-backups"))],
    "archive",
    /^job can read the backups, once it has changed the policy of the bucket acme-backups$/,
  ],
  "expiring audit records": [
    [job(allow("s3:PutLifecycleConfiguration", AUDIT))],
    "escalation",
    /^job can change a bucket's policy or settings$/,
  ],
  "passing a role to a new function": [
    [
      job(
        allow("iam:PassRole", RESTORE, { StringEquals: { "iam:PassedToService": "lambda.amazonaws.com" } }),
        allow("lambda:CreateFunction", arn("lambda", "function:job-*")),
      ),
    ],
    "restore-identity",
    /^job passes sluis-acme-restore to lambda.amazonaws.com > /,
  ],
  "a chain of four kinds": [
    [
      user("intern", [allow("iam:CreateAccessKey", iam("user/robot"))]),
      user("robot"),
      role("builder", [allow("ssm:SendCommand", "*")], trusting({ AWS: iam("user/robot") })),
      resource("iam.InstanceProfile", "box", { name: "box", role: "job" }),
      resource("ec2.Instance", "box", { iamInstanceProfile: "box" }),
      job(replacesRestore),
    ],
    "restore-identity",
    /^intern makes credentials for robot > robot assumes builder > builder takes over the instance box.* > job takes over the function .* > sluis-acme-restore can read/,
  ],
  "replacing a SAML provider's certificate": [
    [
      administratorRole(
        "breakglass",
        trusting({ Federated: iam("saml-provider/sso") }, undefined, "sts:AssumeRoleWithSAML"),
      ),
      job(allow("iam:UpdateSAMLProvider", "*")),
    ],
    "archive",
    /^job signs for itself a token of sso > a token of sso assumes breakglass > /,
  ],
  "making a role within a boundary that is too wide": [
    [
      job(
        allow(["iam:CreateRole", "iam:PutRolePolicy"], iam("role/team-*"), {
          StringEquals: { "iam:PermissionsBoundary": managed("AmazonS3FullAccess") },
        }),
      ),
    ],
    "archive",
    /^job makes a new role > job gives a new role every right > a new role can read/,
  ],
  "replicating the backups": [
    [job(allow("s3:GetObjectVersionForReplication", "*"))],
    "archive",
    /^job can read the backups$/,
  ],
  "joining a group": [
    [user("intern", [allow("iam:AddUserToGroup", "*")]), group("release", replacesRestore)],
    "restore-identity",
    /^intern adds intern to the group release > intern takes over/,
  ],
  "writing a module's table": [
    [job(allow("dynamodb:PutItem", TABLE))],
    "module-tables",
    /^job can write the oidc table$/,
  ],
  "deleting audit records": [
    [job(allow("s3:DeleteObject", `${AUDIT}/records/2026/*`))],
    "audit-records",
    /^job can write audit records$/,
  ],
  "emptying the audit queue": [[job(allow("sqs:DeleteMessage", "*"))], "audit-records", /^job can take records off/],
  "calling a module as the issuer": [
    [job(allow("lambda:InvokeFunction", arn("lambda", "function:*:live-issuer")))],
    "caller-classes",
    /^job can invoke/,
  ],
  "another function that runs as restore": [
    [resource("lambda.Function", "helper", { name: "helper", role: RESTORE })],
    "restore-identity",
    /^the function helper runs as sluis-acme-restore > /,
  ],
  "a module's role that trusts its account": [
    [changed("restore-role", (each) => Object.assign(each.inputs, { assumeRolePolicy: documentOf(ROOT) }))],
    "escalation",
    /^an administrator can assume sluis-acme-restore$/,
  ],
  "a bucket that admits another account": [
    [
      statement("backup-archive-policy", {
        ...allow("s3:GetObject", "arn:aws:s3:::acme-backups/*"),
        Principal: { AWS: iam("root", AWAY) },
      }),
    ],
    "archive",
    /^the account 444455556666 can read the backups$/,
  ],
  "a bucket that admits a role outside the stacks": [
    [
      statement("acme-bucket-policy", {
        ...allow("s3:Get*", "arn:aws:s3:::acme-blobs/*"),
        Principal: { AWS: iam("role/bi") },
      }),
    ],
    "module-blobs",
    /role\/bi can read/,
  ],
  "a bucket that admits an organisation": [
    [
      statement("acme-bucket-policy", {
        ...allow("s3:GetObject", "arn:aws:s3:::acme-blobs/*", { StringEquals: { "aws:PrincipalOrgID": "o-1" } }),
        Principal: "*",
      }),
    ],
    "foreign-access",
    /^any account of the organisation o-1 can use the bucket/,
  ],
  "a table that admits another account": [
    [
      resource("dynamodb.ResourcePolicy", "shared", {
        resourceArn: TABLE,
        policy: documentOf({ ...allow("dynamodb:Scan", TABLE), Principal: { AWS: iam("role/etl", AWAY) } }),
      }),
    ],
    "module-tables",
    /444455556666:role\/etl can read the oidc table$/,
  ],
  "the root's kms:* on the key": [
    [statement("shared", { ...allow("kms:*", "*"), Principal: { AWS: iam("root") } })],
    "parameter-key",
    /^an administrator can use the key/,
  ],
  "a grant to a role": [
    [
      job(),
      onKey((keyId) =>
        resource("kms.Grant", "grant", { keyId, granteePrincipal: iam("role/job"), operations: ["Decrypt"] }),
      ),
    ],
    "parameter-key",
    /^job can use the key/,
  ],
  "a grant to a module": [
    [onKey((keyId) => resource("kms.Grant", "grant", { keyId, granteePrincipal: SLACK, operations: ["Decrypt"] }))],
    "parameter-key",
    /^sluis-acme-slack can use the key/,
  ],
  "a grant to another account": [
    [
      onKey((keyId) =>
        resource("kms.Grant", "grant", {
          keyId,
          granteePrincipal: iam("role/x", AWAY),
          operations: ["Decrypt"],
          constraints: [{ encryptionContextSubset: { a: "b" } }],
        }),
      ),
    ],
    "foreign-access",
    /role\/x can use the key shared$/,
  ],
  "a public URL of the restore function": [
    [url("sluis-acme-restore")],
    "restore-invokers",
    /^anyone can invoke sluis-acme-restore$/,
  ],
  "a public URL of the issuer": [
    [url("sluis-acme-issuer")],
    "public-access",
    /^anyone can use the function sluis-acme-issuer$/,
  ],
  "a service that may start a restore": [
    [permission({ principal: "events.amazonaws.com", qualifier: "7", sourceArn: arn("events", "rule/x") })],
    "restore-invokers",
    /^events.amazonaws.com for .*rule\/x can invoke sluis-acme-restore:7$/,
  ],
  "a user with everything": [[user("robot", [allow("*", "*")])], "administrators", /^robot can administer the account/],
  "a user in a group with a managed policy": [
    [
      user("robot"),
      resource("iam.Group", "all", { name: "all" }),
      resource("iam.GroupPolicyAttachment", "all", { group: "all", policyArn: managed("AmazonS3FullAccess") }),
      resource("iam.UserGroupMembership", "robot", { user: "robot", groups: ["all"] }),
    ],
    "archive",
    /^robot can read the backups$/,
  ],
  "an inline policy that only the outputs hold": [
    [
      changed("access-slack-role", (each) =>
        Object.assign(each.outputs, {
          inlinePolicies: [{ name: "by-hand", policy: documentOf(allow("dynamodb:Scan", "*")) }],
        }),
      ),
    ],
    "module-tables",
    /^sluis-acme-slack can read the \w+ table$/,
  ],
  "a managed policy that only the outputs hold": [
    [
      changed("access-slack-role", (each) =>
        Object.assign(each.outputs, { managedPolicyArns: [managed("AmazonDynamoDBFullAccess")] }),
      ),
    ],
    "module-tables",
    /^sluis-acme-slack can read/,
  ],
  "a policy that was widened since it was given": [
    [changed("access-slack-policy", (each) => Object.assign(each.outputs, { policy: documentOf(allow("s3:*", "*")) }))],
    "archive",
    /^sluis-acme-slack can read/,
  ],
  "a role that is passed whole": [
    [
      job(),
      resource(
        "iam.RolePolicy",
        "more",
        withoutSecrets({
          role: { "4dabf18193072939515e22adb298388d": "5cf8f73096256a8f31e491e813e4eb8e", urn: job().urn },
          policy: documentOf(replacesRestore),
        }),
      ),
    ],
    "restore-identity",
    /^job takes over/,
  ],
  "a policy on a role that is made elsewhere": [
    [resource("iam.RolePolicy", "more", { role: "legacy", policy: documentOf(replacesRestore) })],
    "escalation",
    /^legacy can change a function$/,
  ],
  "a permission set": [
    [
      DEV,
      partOf(DEV, "PermissionSetInlinePolicy", { inlinePolicy: documentOf(replacesRestore) }),
      assignment(DEV, "dev"),
    ],
    "restore-identity",
    /the group dev assumes AWSReservedSSO_Dev_0+ > AWSReservedSSO_Dev_0+ takes over/,
  ],
  "assigning a permission set": [
    [
      DEV,
      partOf(DEV, "ManagedPolicyAttachment", { managedPolicyArn: managed("AmazonS3FullAccess") }),
      job(allow("sso:CreateAccountAssignment", "*")),
    ],
    "archive",
    /^job has IAM Identity Center assign it AWSReservedSSO_Dev_0+ > /,
  ],
  "roles that can all assume each other": [
    [
      ["a", "b", "c"].map((name) =>
        role(
          `team-${name}`,
          [allow("sts:AssumeRole", iam("role/team-*")), ...(name === "b" ? [replacesRestore] : [])],
          ROOT,
        ),
      ),
    ],
    "restore-identity",
    /^team-c assumes team-b > team-b takes over/,
  ],
  "removing a Deny and a boundary": [
    [
      role("job", [allow(["iam:DeleteRole*", "s3:*"], "*"), { ...allow("s3:*", "*"), Effect: "Deny" }], undefined, {
        permissionsBoundary: managed("IAMFullAccess"),
      }),
    ],
    "archive",
    /^job (lifts|removes) .* > job (lifts|removes) .* > job can/,
  ],
  ReadOnlyAccess: [
    [role("job", [], ROOT, { managedPolicyArns: [managed("ReadOnlyAccess")] })],
    "recovery-password",
    /^job can read the recovery password$/,
  ],
  PowerUserAccess: [
    [role("job", [], ROOT, { managedPolicyArns: [managed("PowerUserAccess")] })],
    "signing-key",
    /^job takes over the function sluis-acme-issuer/,
  ],
  "an operator's Sid on a bucket that is not sluis's": [
    [
      job(replacesRestore),
      resource("s3.Bucket", "mine", {
        bucket: "mine",
        policy: documentOf({
          ...allow("s3:GetObject", "arn:aws:s3:::mine/*"),
          Sid: "ProtectPrefix",
          Principal: { AWS: iam("role/job") },
        }),
      }),
    ],
    "restore-identity",
    /^job takes over/,
  ],
};
