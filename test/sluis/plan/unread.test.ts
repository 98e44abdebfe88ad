// What `plan` cannot read must never pass for harmless, and what is shown to be harmless must raise no alarm.
import fc from "fast-check";
import { beforeAll, describe, expect, it } from "vitest";
import { runGeneralChecks } from "../../../src/sluis/plan/checks/run.js";
import { Estate } from "../../../src/sluis/plan/estate/estate.js";
import { SECRET_STAND_IN } from "../../../src/sluis/plan/iam/blanks.js";
import { attributesOf } from "../../../src/sluis/plan/program/attributes.js";
import { OfflineEngine } from "../../../src/sluis/plan/program/engine.js";
import { planReport } from "../../../src/sluis/plan/report.js";
import { SECRET, type Stack, type StackResource, UNKNOWN } from "../../../src/sluis/plan/stack.js";
import {
  AWAY,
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
  stackOf,
  trusting,
  user,
} from "./declare.js";
import { everything } from "./support.js";

/** `boss` is trusted, so that a plan fails only for the way to it. */
function findingsIn(stack: Stack): string[] {
  const estate = new Estate([stack], [{ principal: "boss", reason: "" }]);
  return runGeneralChecks(estate).flatMap(({ id, findings }) =>
    findings.map(({ status, message }) => `${status} ${id}: ${message}`),
  );
}
const found = (...resources: (StackResource | StackResource[])[]) => findingsIn(stackOf(role("app"), ...resources));

const BOSS = iam("role/boss");
const boss = (trust?: object) => role("boss", [allow("iam:*", "*")], trust);
const profile = resource("iam.InstanceProfile", "box", { name: "box", role: "boss" });
const takeover = (type: string, action: string, inputs: object, target?: string) => {
  const workload = resource(type, "work", { name: "work", ...inputs });
  return [boss(), profile, workload, role("job", [allow(action, target ?? String(workload.outputs.arn))])];
};
const site = resource("s3.Bucket", "site", { bucket: "site" });
const open = (Principal: unknown, Condition?: object) => ({
  Statement: [{ ...allow("s3:GetObject", "arn:aws:s3:::site/*", Condition), Principal }],
});
const GITHUB = "token.actions.githubusercontent.com";
const EVERYONE = "http://acs.amazonaws.com/groups/global/AllUsers";
const key = resource("kms.Key", "key", {});
const set = permissionSet("Ops");
const ofSet = (type: string, inputs: object) => partOf(set, type, inputs);
const assigned = assignment(set, "platform");
const all = resource("iam.Policy", "all", { name: "all", policy: documentOf(allow("*", "*")) });

const FAILING: Record<string, StackResource[]> = {
  function: takeover("lambda.Function", "lambda:UpdateFunctionCode", { role: BOSS }),
  instance: takeover("ec2.Instance", "ssm:SendCommand", { iamInstanceProfile: "box" }, "*"),
  template: takeover("ec2.LaunchTemplate", "ssm:SendCommand", { iamInstanceProfile: { name: "box" } }, "*"),
  batch: takeover("batch.JobDefinition", "batch:SubmitJob", {
    containerProperties: JSON.stringify({ jobRoleArn: BOSS }),
  }),
  "batch on ECS": takeover("batch.JobDefinition", "batch:SubmitJob", {
    ecsProperties: JSON.stringify({ taskProperties: [{ taskRoleArn: BOSS }] }),
  }),
  beanstalk: takeover(
    "elasticbeanstalk.Environment",
    "elasticbeanstalk:UpdateEnvironment",
    { application: "shop", settings: [{ name: "IamInstanceProfile", value: "box" }] },
    "*",
  ),
  "the first of two roles": takeover("amplify.App", "amplify:UpdateApp", {
    iamServiceRoleArn: BOSS,
    computeRoleArn: iam("role/app"),
  }),
  "a wildcard on names": [boss(trusting({ AWS: HOME })), role("job", [allow("sts:AssumeRole", iam("role/b*"))])],
  "a policy given as an object": [
    boss(trusting({ AWS: HOME })),
    role("job"),
    resource("iam.RolePolicy", "p", {
      role: "job",
      policy: { Statement: [allow("sts:AssumeRole", iam("role/b*"))] },
    }),
  ],
  attachment: [role("job"), all, resource("iam.PolicyAttachment", "a", { roles: ["job"], policyArn: all.outputs.arn })],
  group: [
    ...user("ada"),
    ...group("ops", allow("*", "*")),
    resource("iam.GroupMembership", "m", { group: "ops", users: ["ada"] }),
  ],
  boundary: [all, role("job", [allow("*", "*")], undefined, { permissionsBoundary: all.outputs.arn })],
  "outputs alone": [
    resource("iam.Role", "job", role("job").inputs, { inlinePolicies: [{ name: "x", policy: all.inputs.policy }] }),
  ],
  "a public bucket": [site, resource("s3.BucketPolicy", "p", { bucket: "site", policy: open("*") })],
  "a policy in the outputs": [resource("s3.Bucket", "site", { bucket: "site" }, { policy: open("*") })],
  "a service for another account": [
    resource("s3.Bucket", "site", {
      bucket: "site",
      policy: open({ Service: "logs.amazonaws.com" }, { StringEquals: { "aws:SourceAccount": AWAY } }),
    }),
  ],
  "any repository": [
    role("ci", [], undefined, {
      assumeRolePolicy: {
        Statement: trusting(
          { Federated: iam(`oidc-provider/${GITHUB}`) },
          { StringLike: { [`${GITHUB}:sub`]: "repo:*" } },
          "sts:AssumeRoleWithWebIdentity",
        ),
      },
    }),
  ],
  "a domain": [
    resource("opensearch.Domain", "d", { accessPolicies: documentOf({ ...allow("es:*", "*"), Principal: "*" }) }),
  ],
  acl: [
    site,
    resource("s3.BucketAcl", "acl", {
      bucket: "site",
      accessControlPolicy: { grants: [{ permission: "READ", grantee: { uri: EVERYONE } }] },
    }),
  ],
  "an ACL in the outputs": [
    resource("s3.Bucket", "site", { bucket: "site" }, { grants: [{ uri: EVERYONE, permissions: ["READ"] }] }),
  ],
  object: [site, resource("s3.BucketObject", "o", { bucket: "site", key: "k", acl: "public-read" })],
  grant: [
    key,
    resource("kms.Grant", "g", {
      keyId: key.id,
      granteePrincipal: iam("root", AWAY),
      operations: ["Decrypt"],
      constraints: [{ encryptionContextEquals: { a: "b" } }],
    }),
  ],
  permission: [
    resource("lambda.Permission", "p", {
      function: "f",
      action: "lambda:InvokeFunction",
      principal: "sns.amazonaws.com",
      sourceArn: `arn:aws:sns:eu-central-1:${AWAY}:news`,
    }),
  ],
  url: [resource("lambda.FunctionUrl", "u", { functionName: "f", authorizationType: "NONE" })],
  document: [resource("ssm.Document", "d", { name: "d", permissions: { type: "Share", account_ids: "all" } })],
  "a permission set": [set, assigned, ofSet("ManagedPolicyAttachment", { managedPolicyArn: managed("IAMFullAccess") })],
  "a permission set's own policy": [
    set,
    assigned,
    ofSet("PermissionSetInlinePolicy", { inlinePolicy: all.inputs.policy }),
  ],
  "a permission set's reference": [
    ...[set, assigned, all],
    ofSet("CustomerManagedPolicyAttachment", { customerManagedPolicyReference: { name: "all", path: "/" } }),
  ],
};

type Path = (string | number)[];

function pathsIn(value: unknown, at: Path = []): Path[] {
  if (typeof value !== "object" || value === null) return [];
  return Object.entries(value).flatMap(([key, inner]) => [[...at, key], ...pathsIn(inner, [...at, key])]);
}

/** The same resource with one value hidden, in its inputs and in its outputs, as Pulumi keeps the two alike. */
function hiding(given: StackResource, path: Path, value: unknown): StackResource {
  const copy = structuredClone(given);
  for (const side of [copy.inputs, copy.outputs]) {
    const holder = path.slice(0, -1).reduce((inner: any, key) => inner?.[key], side);
    if (typeof holder === "object" && path.at(-1)! in holder) holder[path.at(-1)!] = value;
  }
  return copy;
}

/** As the offline engine would have recorded it with these inputs. */
function replanned(given: StackResource): StackResource {
  const { type, name, urn, inputs } = given;
  const { id, ...outputs } = attributesOf(type, name, urn, inputs, { region: "eu-central-1", accountId: HOME });
  return { ...given, id: id as string, outputs };
}

const HIDDEN = fc.constantFrom(SECRET, UNKNOWN, SECRET_STAND_IN);
/** `SEEDS=12` tries nearly every value at every place. */
const SEEDS = Number(process.env.SEEDS ?? 1);

it.each(Object.entries(FAILING))("never passes %s, whichever value is hidden", (_, resources) => {
  expect(found(resources)).toContainEqual(expect.stringMatching(/^failed/));
  const places = resources.flatMap((each) =>
    pathsIn({ ...each.outputs, ...each.inputs }).map((path) => ({ each, path })),
  );
  const draws = fc.sample(fc.tuple(HIDDEN, fc.boolean()), { seed: 15, numRuns: places.length * SEEDS });
  const passing = draws.flatMap(([value, isProgram], index) => {
    const { each, path } = places[index % places.length];
    const hidden = hiding(each, path, value);
    const hasOwnOutputs = ["policy", "grants", "inlinePolicies"].some((name) => name in each.outputs);
    const variant = isProgram && path[0] in each.inputs && !hasOwnOutputs ? replanned(hidden) : hidden;
    const findings = found(resources.map((other) => (other === each ? variant : other)));
    return findings.length === 0
      ? [`${each.name} ${path.join(".")} = ${value}, ${variant === hidden ? "exported" : "planned"}`]
      : [];
  });
  expect(passing).toEqual([]);
});

it.each([
  resource("batch.JobDefinition", "job", { containerProperties: SECRET }),
  resource("batch.JobDefinition", "job", { containerProperties: '{"jobRoleArn":' }),
  resource("batch.JobDefinition", "job", { containerProperties: '{"jobRoleArn":7}' }),
  resource("lambda.Function", "job", {}),
  resource("ecs.TaskDefinition", "job", { taskRoleArn: "undefined" }),
  resource("s3.BucketPolicy", "job", { policy: open({ AWS: iam("role/app") }) }),
])("cannot tell what $type gives with $inputs", (added) => {
  expect(found(added)).toEqual([expect.stringMatching(/^unknown all-read: what rights job/)]);
});

it.each([
  resource("s3.BucketPolicy", "p", { bucket: "site" }),
  resource("iam.Role", "job", { name: "job" }),
  role("job", [], undefined, { inlinePolicies: [{ name: "own" }] }),
  role("job", [allow("s3:undefined", "*")]),
  resource("kms.Grant", "g", { keyId: key.id, granteePrincipal: iam("root", AWAY) }),
])("cannot tell what $type gives when a look-up left it without a value, case %#", (added) => {
  expect([...new Set(found(site, key, added))]).toEqual([expect.stringMatching(/^unknown .*: whether/)]);
});

it("has no policy for the role of an instance profile that is made elsewhere, once someone can get to it", () => {
  const instance = resource("ec2.Instance", "box", { iamInstanceProfile: "legacy" });
  expect(found(instance)).toEqual([]);
  expect(found(instance, role("job", [allow("ssm:SendCommand", "*")]))).toEqual([
    expect.stringMatching(/^missing administrators: whether job can .*of-the-instance-profile-legacy$/),
  ]);
});

it("reads a role and a boundary that were changed by hand", () => {
  const changed = resource("lambda.Function", "f", { name: "f", role: iam("role/app") }, { role: BOSS });
  expect(found(boss(), changed, role("job", [allow("lambda:UpdateFunctionCode", "*")]))).toEqual([
    expect.stringMatching(/^failed .* job can administer .*, as boss$/),
  ]);
  const { inputs } = role("job", [allow("*", "*")], undefined, { permissionsBoundary: managed("AmazonS3FullAccess") });
  const withBoundary = (permissionsBoundary: unknown) =>
    found(resource("iam.Role", "job", inputs, { permissionsBoundary }));
  expect([inputs.permissionsBoundary, "", managed("IAMFullAccess")].map((each) => withBoundary(each).length)).toEqual([
    0, 1, 1,
  ]);
});

describe("in an installation", () => {
  let sound: Stack;
  beforeAll(async () => {
    sound = await everything();
  });

  it("a layer whose zip is on another machine is a warning", () => {
    const layer = sound.resources.find(({ type }) => type.endsWith(":LayerVersion"))!;
    const resources = sound.resources.map((each) =>
      each === layer ? hiding(each, ["code"], { path: "/elsewhere.zip" }) : each,
    );
    expect(planReport({ stacks: [{ ...sound, resources }], hasProgram: false }, true)).toMatchObject({
      problems: ["there are warnings"],
      warnings: [expect.stringContaining("are not at hand")],
    });
  });

  it.each([
    ["lambda.EventSourceMapping", "functionName", ":Function", ":live"],
    ["dynamodb.KinesisStreamingDestination", "tableName", ":Table", ""],
    ["dynamodb.TableExport", "tableArn", ":Table", ""],
  ])("a %s is in doubt only on a part of sluis", (type, key, target, alias) => {
    const { name, arn } = sound.resources.find((each) => each.type.endsWith(target))!.outputs;
    const doubts = (reference: unknown) =>
      new Estate([stackOf(sound.resources, resource(type, "tap", { [key]: reference }))]).unread.length;
    expect([name, `${arn}${alias}`, SECRET, `${name}-of-mine`].map(doubts)).toEqual([1, 1, 1, 0]);
  });

  it.each([
    [":Rotation", "instance"],
    [":Table", "arn"],
    [":ApiMapping", "apiId"],
    [":DomainName", "mutualTlsAuthentication"],
    [":Schedule", "target"],
    [":LayerVersion", "code"],
    [":Function", "layers"],
  ])("a secret in the place of %s's %s takes no check away unseen", (type, name) => {
    const hidden = sound.resources.find(
      (each) => each.type.endsWith(type) && name in { ...each.inputs, ...each.outputs },
    )!;
    const resources = sound.resources.map((each) => (each === hidden ? hiding(each, [name], SECRET) : each));
    expect(findingsIn({ ...sound, resources })).toContainEqual(
      expect.stringContaining(`unknown all-read: what rights ${hidden.name} `),
    );
  });
});

describe("a resource of a type that is not read", () => {
  const typed = (type: string, inputs: Record<string, unknown> = {}) => ({ ...resource("x.Y", "it", inputs), type });
  const command = (create: unknown, rest = {}) => typed("command:local:Command", { create, ...rest });
  const stack = (templateBody: unknown) => resource("cloudformation.Stack", "it", { templateBody });
  const template = (...Resources: object[]) => stack(JSON.stringify({ Resources: { ...Resources } }));
  const QUEUE = { Type: "AWS::SQS::Queue" };

  it.each([
    command("aws iam attach-role-policy --role-name app --policy-arn x"),
    command("npm run build"),
    command("echo ok && ./grant.sh"),
    command("echo ok\n./grant.sh"),
    command("echo $(./grant.sh)"),
    command("echo `./grant.sh`"),
    command("echo x > .git/hooks/pre-push"),
    command("echo ok", { delete: "./grant.sh" }),
    command("echo ok", { interpreter: ["./grant.sh"] }),
    command("ls", { environment: { PATH: "." } }),
    command("ls", { environment: SECRET }),
    command(SECRET),
    command(undefined),
    command("echoes"),
    typed("command:remote:Command", { create: "sh setup" }),
    typed("pulumi-nodejs:dynamic:Resource"),
    typed("pulumi-python:dynamic/grants:Grant"),
    typed("vpc:tf:aws_iam_role"),
    typed("kubernetes:iam.services.k8s.aws/v1alpha1:Role"),
    typed("vault:aws/secretBackendRole:SecretBackendRole"),
    template({ Type: "AWS::SSM::Parameter", Properties: { Value: "{{resolve:ssm:/sluis/acme/internal/a}}" } }),
    typed("aws-native:iam:Role"),
    typed("aws-native:s3:BucketPolicy"),
    typed("aws-native:s3:Bucket", { accessControl: "PublicRead" }),
    typed("aws-native:dynamodb:Table", { resourcePolicy: SECRET }),
    template(QUEUE, { Type: "AWS::IAM::Role" }),
    template({ Type: "Custom::Grant" }),
    template({ Type: "AWS::Logs::LogGroup", Properties: { ResourcePolicyDocument: {} } }),
    stack("Transform: Macro\nResources:\n  A: { Type: AWS::SQS::Queue }"),
    stack("Resources: ["),
    stack(SECRET),
    { ...template(QUEUE), outputs: template({ Type: "AWS::IAM::Role" }).inputs },
    { ...typed("aws-native:s3:Bucket"), outputs: { accessControl: "PublicRead" } },
    resource("identitystore.GroupMembership", "it", { groupId: "made-elsewhere", memberId: "ada" }),
    resource("cloudcontrol.Resource", "it", { typeName: "AWS::IAM::Role", desiredState: "{}" }),
    resource("cloudcontrol.Resource", "it", { typeName: "AWS::S3::Bucket", desiredState: UNKNOWN }),
    resource("organizations.Account", "it", {}),
  ])("is in doubt: $type $inputs", (added) => {
    expect(found(added)).toEqual([expect.stringMatching(/^unknown all-read: what rights it/)]);
  });

  it("is in doubt when it is only a call that runs a command", () => {
    const engine = new OfflineEngine({ project: {}, place: {}, others: [], deployed: [] } as never);
    for (const command of ["git rev-parse HEAD", "./grant.sh"])
      engine.call({ token: "command:local:run", inputs: { command } });
    expect(found(engine.recording.resources)).toEqual([expect.stringContaining("what rights command.local.run")]);
  });

  it.each([
    command("echo ready; sleep 10", { delete: "rm -f marker 2>/dev/null" }),
    command("aws cloudfront create-invalidation --distribution-id $ID --paths '/*' 2>&1 | jq .", {
      environment: { ID: SECRET },
    }),
    typed("command:remote:CopyToRemote"),
    typed("cloudflare:index/dnsRecord:DnsRecord"),
    typed("kubernetes:apps/v1:Deployment"),
    typed("aws-native:ec2:Vpc"),
    typed("aws-native:s3:Bucket", { bucketName: "logs" }),
    template(QUEUE, { Type: "AWS::CloudWatch::Alarm" }),
    stack("Resources:\n  A:\n    Type: AWS::SNS::Topic\n    Properties:\n      TopicName: !Join ['-', [!Ref B, x]]\n"),
    resource("cloudcontrol.Resource", "it", { typeName: "AWS::ECS::Cluster", desiredState: "{}" }),
    resource("batch.JobDefinition", "it", { containerProperties: '{"image":"busybox"}' }),
    resource("ecr.LifecyclePolicy", "it", { policy: SECRET }),
    resource("sqs.Queue", "it", { name: UNKNOWN, tags: SECRET, redrivePolicy: arn("sqs", UNKNOWN) }),
  ])("raises no alarm: $type $inputs", (added) => {
    expect(found(added)).toEqual([]);
  });
});
