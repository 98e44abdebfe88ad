// Resources that grant access with no policy document, each as the statements that it amounts to.
import { isPlainObject } from "../../../common/json.js";
import { bucketArn } from "../../facts/index.js";
import { holdsBlank } from "../iam/blanks.js";
import { knownText, listed, type Properties, property, type StackResource, UNKNOWN, valueAt } from "../stack.js";
import { arnOf, type Inventory } from "./inventory.js";

export interface ImpliedGrant {
  from: StackResource;
  /** What it grants access to. */
  arn: string;
  noun: string;
  /** None when they rest on a value that is not known. */
  statements: object[] | undefined;
}

type Reader = (from: StackResource, inventory: Inventory) => Omit<ImpliedGrant, "from">;

const ACL_ACTIONS: Record<string, string[]> = {
  READ: ["s3:ListBucket", "s3:ListBucketVersions"],
  WRITE: ["s3:PutObject", "s3:DeleteObject"],
  READ_ACP: ["s3:GetBucketAcl"],
  WRITE_ACP: ["s3:PutBucketAcl"],
};
const PUBLIC_ACLS: Record<string, string[]> = {
  "public-read": ["READ"],
  "authenticated-read": ["READ"],
  "public-read-write": ["READ", "WRITE"],
};

const READERS: Record<string, Reader> = {
  "lambda.Permission": (from, inventory) => {
    const { inputs } = from;
    const arn = functionOf(inventory, from, inputs.function);
    const StringEquals = {
      "aws:SourceAccount": inputs.sourceAccount,
      "aws:PrincipalOrgID": inputs.principalOrgId,
      "lambda:FunctionUrlAuthType": inputs.functionUrlAuthType,
    };
    const Condition = { ArnLike: { "aws:SourceArn": inputs.sourceArn }, StringEquals };
    const Sid = inputs.statementId ?? from.name;
    return { arn, noun: "function", statements: [allow(Sid, inputs.principal, inputs.action, arn, Condition)] };
  },
  // The provider adds the permission for anyone by itself.
  "lambda.FunctionUrl": (from, inventory) => {
    const arn = functionOf(inventory, from, from.inputs.functionName);
    const type = from.inputs.authorizationType;
    const Condition = { StringEquals: { "lambda:FunctionUrlAuthType": type } };
    const open = allow(`the function URL ${from.name}`, "*", "lambda:InvokeFunctionUrl", arn, Condition);
    return { arn, noun: "function", statements: type === "AWS_IAM" ? [] : [open] };
  },
  "lambda.LayerVersionPermission": (from, inventory) => {
    const { layerName, versionNumber, principal, action, organizationId } = from.inputs;
    const arn = `${within(inventory, from, "lambda", "layer:", layerName)}:${versionNumber}`;
    const Condition = { StringEquals: { "aws:PrincipalOrgID": organizationId } };
    return { arn, noun: "layer", statements: [allow(from.name, principal, action, arn, Condition)] };
  },
  "kms.Grant": (from, inventory) => {
    const { keyId, granteePrincipal, operations, constraints } = from.inputs;
    const key = inventory.find("kms.Key", keyId, from);
    const arn = (key && arnOf(key)) ?? within(inventory, from, "kms", "key/", keyId);
    // Without its constraints, a grant allows no less.
    const pairs = listed(holdsBlank(constraints) ? [] : constraints).flatMap((each) =>
      ["encryptionContextEquals", "encryptionContextSubset"].flatMap((name) =>
        Object.entries(isPlainObject(valueAt(each, name)) ? Object(valueAt(each, name)) : {}),
      ),
    );
    const StringEquals = Object.fromEntries(pairs.map(([name, value]) => [`kms:EncryptionContext:${name}`, value]));
    const actions = [operations].flat().map((operation) => `kms:${operation}`);
    return { arn, noun: "key", statements: [allow("the grant", granteePrincipal, actions, "*", { StringEquals })] };
  },
  "cloudwatch.EventPermission": (from, inventory) => {
    const { eventBusName = "default", principal, action = "events:PutEvents", condition } = from.inputs;
    const arn = within(inventory, from, "events", "event-bus/", eventBusName);
    const StringEquals = condition ? { [String(valueAt(condition, "key"))]: valueAt(condition, "value") } : {};
    return { arn, noun: "event bus", statements: [allow(from.name, principal, action, arn, { StringEquals })] };
  },
  "s3.Bucket": (from) => aclOf(arnOf(from) ?? bucketArn(from.name), from),
  "s3.BucketAcl": (from) => aclOf(bucketArn(String(from.inputs.bucket)), from),
  "s3.BucketAclV2": (from) => aclOf(bucketArn(String(from.inputs.bucket)), from),
  "s3.BucketObject": objectAcl,
  "s3.BucketObjectv2": objectAcl,
  "s3.ObjectCopy": objectAcl,
  "ec2.AmiLaunchPermission": sharing(
    "image",
    "ec2:RunInstances",
    "image/",
    "imageId",
    (inputs) => inputs.group ?? inputs.accountId ?? inputs.organizationArn ?? inputs.organizationalUnitArn ?? UNKNOWN,
  ),
  "ec2.SnapshotCreateVolumePermission": sharing(
    "snapshot",
    "ec2:CreateVolume",
    "snapshot/",
    "snapshotId",
    (inputs) => inputs.accountId ?? UNKNOWN,
  ),
  "rds.Snapshot": sharing(
    "snapshot",
    "rds:CopyDBSnapshot",
    "snapshot:",
    "dbSnapshotIdentifier",
    (inputs) => inputs.sharedAccounts,
  ),
  "rds.ClusterSnapshot": sharing(
    "snapshot",
    "rds:CopyDBClusterSnapshot",
    "cluster-snapshot:",
    "dbClusterSnapshotIdentifier",
    (inputs) => inputs.sharedAccounts,
  ),
  "ssm.Document": sharing("document", "ssm:GetDocument", "document/", "name", ({ permissions }) =>
    isPlainObject(permissions) ? String(permissions.account_ids ?? permissions.accountIds).split(",") : permissions,
  ),
};

export function impliedGrants(inventory: Inventory): ImpliedGrant[] {
  return Object.entries(READERS).flatMap(([type, read]) =>
    inventory.all(type).flatMap((from) => {
      const { arn, noun, statements } = read(from, inventory);
      const isKnown = !holdsBlank([arn, statements]);
      return statements?.length === 0 ? [] : [{ from, arn, noun, statements: isKnown ? statements : undefined }];
    }),
  );
}

/** The function of a permission or a URL, with its alias or version. */
export function functionOf(inventory: Inventory, from: StackResource, reference: unknown): string {
  const owner = inventory.find("lambda.Function", reference, from);
  const [name, ...rest] = String(reference).split(":");
  const named = rest.length === 1 ? inventory.find("lambda.Function", name, from) : undefined;
  const base = (owner && arnOf(owner)) ?? (named && `${arnOf(named)}:${rest[0]}`);
  const arn = base ?? within(inventory, from, "lambda", "function:", reference);
  return from.inputs.qualifier ? `${arn}:${from.inputs.qualifier}` : arn;
}

/** A reference as an ARN, in the account and region of the resource that makes it. */
function within(
  inventory: Inventory,
  from: StackResource,
  service: string,
  prefix: string,
  reference: unknown,
): string {
  const text = String(reference);
  if (text.startsWith("arn:")) return text;
  return `arn:aws:${service}:${inventory.regionOf(from)}:${inventory.accountOf(from)}:${prefix}${text}`;
}

function allow(Sid: unknown, id: unknown, Action: unknown, Resource: unknown, Condition: object = {}): object {
  const Principal = { [knownText(id)?.endsWith(".amazonaws.com") ? "Service" : "AWS"]: id ?? UNKNOWN };
  const tests = Object.entries(Condition).filter(([, keys]) =>
    Object.values(keys).some((value) => value !== undefined),
  );
  return { Sid, Effect: "Allow", Principal, Action, Resource, Condition: Object.fromEntries(tests) };
}

/** A resource that is shared by a list of accounts, in which `all` is the public. */
function sharing(
  noun: string,
  action: string,
  prefix: string,
  key: string,
  accountsIn: (inputs: Properties) => unknown,
): Reader {
  return (from, inventory) => {
    const arn = within(inventory, from, action.split(":", 1).join(), prefix, property(from, key) ?? from.name);
    const statements = listed(accountsIn(from.inputs)).map((given) => {
      const id = String(given).trim();
      const organisation = /:(?:organization|ou)\/(o-\w+)/.exec(id)?.[1];
      const StringEquals = { "aws:PrincipalOrgID": organisation };
      return allow(from.name, organisation || /^all$/i.test(id) ? "*" : id, action, "*", { StringEquals });
    });
    return { arn, noun, statements };
  };
}

function objectAcl(from: StackResource): Omit<ImpliedGrant, "from"> {
  const { bucket, key, acl } = from.inputs;
  const arn = bucketArn(String(bucket));
  const open = allow(`the ACL ${acl}`, "*", "s3:GetObject", `${arn}/${knownText(key) ?? from.name}`);
  return { arn, noun: "bucket", statements: isOpenAcl(acl) ? [open] : [] };
}

/** One that is not known may be. */
function isOpenAcl(acl: unknown): boolean {
  return holdsBlank(acl) || Object.hasOwn(PUBLIC_ACLS, String(acl));
}

/** What an access control list gives to others than the owner. A canonical user's id does not tell whose it is. */
function aclOf(arn: string, { inputs, outputs }: StackResource): Omit<ImpliedGrant, "from"> {
  const noun = "bucket";
  const lists = [inputs, outputs].map((each) => [each.acl, each.grants, each.accessControlPolicy]);
  if (holdsBlank(lists)) return { arn, noun, statements: undefined };
  const owners = [inputs, outputs].map((each) => valueAt(each, "accessControlPolicy", "owner", "id"));
  const grant = (whom: string, Principal: object, permission: unknown): object => ({
    Sid: `the ${permission} grant to ${whom}`,
    Effect: "Allow",
    Principal,
    Action: ACL_ACTIONS[String(permission)] ?? Object.values(ACL_ACTIONS).flat(),
    Resource: [arn, `${arn}/*`],
  });
  const grantsIn = (properties: Properties): unknown[] =>
    [properties.grants, valueAt(properties.accessControlPolicy, "grants")].flatMap(listed);
  const given = grantsIn(inputs);
  const listedGrants = [...given, ...grantsIn(outputs)].flatMap((each) => {
    const of = (key: string): unknown => valueAt(each, key) ?? valueAt(each, "grantee", key);
    const permissions = listed(of("permissions") ?? of("permission"));
    if (/global\/(All|Authenticated)Users$/.test(String(of("uri"))))
      return permissions.map((name) => grant("everyone", { AWS: "*" }, name));
    const user = of("id") ?? of("emailAddress");
    // A bucket's outputs list its owner's grant without saying who the owner is.
    return user && !owners.includes(user) && (given.includes(each) || owners.some(Boolean))
      ? permissions.map((name) => grant(String(user), { CanonicalUser: user }, name))
      : [];
  });
  const canned = (PUBLIC_ACLS[String(inputs.acl)] ?? []).map((name) => grant("everyone", { AWS: "*" }, name));
  return { arn, noun, statements: [...canned, ...listedGrants] };
}
