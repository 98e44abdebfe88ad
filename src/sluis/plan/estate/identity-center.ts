// IAM Identity Center, as the roles that it makes: one for each permission set in each account where that is assigned.
import { append, remembered } from "../../../common/lists.js";
import { plainText } from "../iam/blanks.js";
import { listed, type Properties, property, type StackResource, shortType, UNKNOWN, valueAt } from "../stack.js";
import { documentsAt, type Inventory } from "./inventory.js";
import type { Unread } from "./unread.js";

const ASSIGNMENT = "ssoadmin.AccountAssignment";
const PARTS = [
  ASSIGNMENT,
  "ssoadmin.PermissionSetInlinePolicy",
  "ssoadmin.PermissionsBoundaryAttachment",
  ...["ManagedPolicy", "CustomerManagedPolicy"].flatMap((kind) => [
    `ssoadmin.${kind}Attachment`,
    `ssoadmin.${kind}AttachmentsExclusive`,
  ]),
];

/** A role's ARN with its account, its region unless that is us-east-1, its permission set and the suffix that AWS picks. */
const ROLE_ARN =
  /arn:aws:iam::(\d{12}):role\/aws-reserved\/sso\.amazonaws\.com\/(?:([a-z]{2}-[a-z]+-\d+)\/)?AWSReservedSSO_([\w+=,.@-]+)_([0-9a-f]{16}|\*)/g;
const HOME_REGION = "us-east-1";
const ANY_SUFFIX = "0".repeat(16);

interface PermissionSet {
  arn: string;
  name: string;
  /** Absent for one that is made elsewhere. */
  resource: StackResource | undefined;
  /** Its policies and its assignments. */
  parts: [StackResource, ...StackResource[]];
}

/** The roles are no part of any stack, and so are not `custom`. */
export function identityCenterOf(inventory: Inventory): { roles: StackResource[]; unread: Unread[] } {
  const [roles, unread]: [StackResource[], Unread[]] = [[], strayMemberships(inventory)];
  const sets = permissionSetsOf(inventory, unread);
  if (sets.length === 0) return { roles, unread };
  const spelled = [...JSON.stringify(inventory.resources.map(({ inputs }) => inputs)).matchAll(ROLE_ARN)];
  // `sluis doctor` reads the real ones.
  const real = inventory.arns("iam.Role").flatMap((arn) => [...arn.matchAll(ROLE_ARN)]);

  for (const set of sets) {
    const assignees = new Map<string, string[]>();
    const assignments = set.parts.filter(({ type }) => shortType(type) === ASSIGNMENT);
    for (const resource of assignments) {
      const account = plainText(resource.inputs.targetId);
      if (!account || !/^\d{12}$/.test(account)) unread.push({ resource, why: "its account is not known" });
      else for (const name of assigneesOf(inventory, resource)) append(assignees, account, name);
      if (!set.resource) unread.push({ resource, why: `its permission set ${set.name} is in none of the stacks` });
    }
    // It may be assigned by hand, so it is asked about wherever it could be.
    if (assignments.length === 0) for (const account of inventory.accounts) assignees.set(account, []);
    if (assignments.length === 0 && assignees.size === 0)
      unread.push({ resource: set.parts[0], why: "the stacks have no account in which to ask about it" });

    for (const [account, names] of assignees) {
      const isOwn = ([, id, , name]: RegExpExecArray): boolean => id === account && name === set.name;
      if (real.some(isOwn)) continue;
      const exact = spelled.filter((each) => isOwn(each) && each[4] !== "*").map(([arn]) => arn);
      const region = spelled[0] ? (spelled[0][2] ?? HOME_REGION) : property(set.parts[0], "region");
      // An export of an older provider does not say the region, and then a pattern may be for either form.
      const usual = (region ? [region] : [HOME_REGION, "any-region"]).map((each) => {
        const path = `aws-reserved/sso.amazonaws.com/${each === HOME_REGION ? "" : `${each}/`}`;
        return `arn:aws:iam::${account}:role/${path}AWSReservedSSO_${set.name}_${ANY_SUFFIX}`;
      });
      for (const arn of new Set(exact.length > 0 ? exact : usual)) roles.push(roleOf(set, account, arn, names));
    }
  }
  return { roles, unread };
}

/** Those in a group of which the stacks say nothing, and which may be assigned anything. */
function strayMemberships(inventory: Inventory): Unread[] {
  const known = new Set([
    ...inventory.all("identitystore.Group").map((each) => property(each, "groupId")),
    ...inventory.all(ASSIGNMENT).map(({ inputs }) => inputs.principalId),
  ]);
  return inventory.all("identitystore.GroupMembership").flatMap((resource) => {
    const id = plainText(resource.inputs.groupId);
    return id && known.has(id)
      ? []
      : [{ resource, why: "no stack is known to hold its group, or an assignment to that" }];
  });
}

function permissionSetsOf(inventory: Inventory, unread: Unread[]): PermissionSet[] {
  const sets = new Map<StackResource | string, PermissionSet>();
  for (const resource of inventory.all("ssoadmin.PermissionSet")) {
    const name = plainText(resource.inputs.name ?? resource.outputs.name);
    if (!name) unread.push({ resource, why: "its name is not known, and neither are those of its roles" });
    const arn = property(resource, "arn") ?? "*";
    sets.set(resource, { arn, name: name ?? resource.name, resource, parts: [resource] });
  }
  for (const resource of PARTS.flatMap((type) => inventory.all(type))) {
    const arn = plainText(resource.inputs.permissionSetArn);
    if (!arn) {
      unread.push({ resource, why: "its permission set is not known" });
      continue;
    }
    const name = arn.slice(arn.lastIndexOf("/") + 1);
    const key = inventory.find("ssoadmin.PermissionSet", arn) ?? arn;
    const { parts } = remembered(
      sets,
      key,
      (): PermissionSet => ({ arn, name, resource: undefined, parts: [resource] }),
    );
    if (!parts.includes(resource)) parts.push(resource);
  }
  return [...sets.values()];
}

/** A user, or a group and its members, who can each combine what they are assigned. */
function assigneesOf(inventory: Inventory, { inputs, name }: StackResource): string[] {
  const nameOf = (kind: "User" | "Group", id: unknown): string => {
    const held = inventory
      .all(`identitystore.${kind}`)
      .find((each) => property(each, `${kind.toLowerCase()}Id`) === id);
    const given = held && (property(held, kind === "User" ? "userName" : "displayName") ?? held.name);
    return `the ${kind.toLowerCase()} ${given ?? plainText(id) ?? `of ${name}`}`;
  };
  const members = inventory
    .all("identitystore.GroupMembership")
    .filter((each) => each.inputs.groupId === inputs.principalId);
  return [
    nameOf(inputs.principalType === "USER" ? "User" : "Group", inputs.principalId),
    ...members.map((each) => nameOf("User", each.inputs.memberId)),
  ];
}

function roleOf(set: PermissionSet, account: string, arn: string, assignees: readonly string[]): StackResource {
  const parts = (type: string): StackResource[] =>
    set.parts.filter((each) => shortType(each.type) === `ssoadmin.${type}`);
  const required = (type: string, key: string): unknown[] =>
    parts(type).flatMap(({ inputs }) => [inputs[key]].flat().map((each) => each ?? UNKNOWN));
  // A customer managed policy is whichever has that name and path in the role's own account.
  const referenced = (reference: unknown): string => {
    const [path, name] = [valueAt(reference, "path") ?? "/", valueAt(reference, "name")].map(plainText);
    return path && name ? `arn:aws:iam::${account}:policy${path}${name}` : UNKNOWN;
  };
  const [boundary] = required("PermissionsBoundaryAttachment", "permissionsBoundary");
  const Statement = [...new Set(assignees)].map((subject) => ({
    Sid: `the assignment to ${subject}`,
    Effect: "Allow",
    Principal: { Federated: `arn:aws:iam::${account}:saml-provider/IdentityCenter-${account}` },
    Action: "sts:AssumeRoleWithSAML",
    Condition: { StringEquals: { "SAML:sub": subject } },
  }));
  const name = arn.slice(arn.lastIndexOf("/") + 1);
  const inputs: Properties = {
    name,
    assumeRolePolicy: { Statement },
    inlinePolicies: parts("PermissionSetInlinePolicy").flatMap((each) =>
      documentsAt(each, "inlinePolicy", true).map((policy) => ({ name: each.name, policy })),
    ),
    managedPolicyArns: [
      ...required("ManagedPolicyAttachment", "managedPolicyArn"),
      ...required("ManagedPolicyAttachmentsExclusive", "managedPolicyArns"),
      ...required("CustomerManagedPolicyAttachment", "customerManagedPolicyReference").map(referenced),
      ...parts("CustomerManagedPolicyAttachmentsExclusive")
        .flatMap(({ inputs }) => listed(inputs.customerManagedPolicyReferences))
        .map(referenced),
    ],
    permissionsBoundary:
      boundary &&
      (valueAt(boundary, "managedPolicyArn") || referenced(valueAt(boundary, "customerManagedPolicyReference"))),
  };
  const flags = { custom: false, external: false, protect: false, retainOnDelete: false, aliases: [] };
  return { urn: arn, type: "aws:iam/role:Role", name, inputs, outputs: { arn, permissionSetArn: set.arn }, ...flags };
}
