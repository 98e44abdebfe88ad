// The IAM roles, users and groups of the stacks with their policies, and what each is to sluis.
import { isPlainObject } from "../../../common/json.js";
import { append, remembered } from "../../../common/lists.js";
import { COMPONENT, MODULE_FUNCTIONS, ROLES, roleArn } from "../../facts/index.js";
import { plainText } from "../iam/blanks.js";
import { isUser, type Principal } from "../iam/evaluate.js";
import { awsPoliciesEdition, awsPolicy, isAwsPolicy } from "../iam/managed-policies.js";
import { Policy } from "../iam/policy.js";
import { unknown } from "../iam/truth.js";
import { knownText, listed, property, type StackResource, UNKNOWN, valueAt } from "../stack.js";
import { arnOf, documentsAt, documentText, type Inventory, policyAmong } from "./inventory.js";

/** `operator` is a role of the user's that a key, a bucket or the restore function names as one of its keepers. */
const ROLE_KINDS = [
  ...ROLES,
  "pod",
  "rotation",
  "reader",
  "audit-writer",
  "audit-notary",
  "audit-observer",
  "scheduler",
  "operator",
  "other",
] as const;
export type RoleKind = (typeof ROLE_KINDS)[number];

/** The kinds of IAM identity. A group is asked about as a user who is in it and has nothing else. */
export type IdentityType = "role" | "user" | "group";

/** Someone who is asked about. */
export interface Caller extends Principal {
  name: string;
  /** A `workload` is a function, an instance or the like, which has the rights of its role and no others. */
  type: IdentityType | "account" | "service" | "federated" | "public" | "workload";
  /** Only named in the stacks, so that it has just what a resource's own policy offers it. */
  isGuest?: boolean | undefined;
  /** Condition keys that all its requests have. */
  context?: Record<string, string | string[]> | undefined;
}

/** An IAM identity: a role as a rule, else a user or a group. */
export interface Role extends Caller {
  type: IdentityType;
  kind: RoleKind;
  /** Absent when a stack only adds a policy to a role that is made elsewhere. */
  resource?: StackResource | undefined;
  /** The component of sluis's that it belongs to. */
  component?: StackResource | undefined;
  /** The ARNs of its managed policies, those of its groups included. */
  managedArns: string[];
  boundaryArn?: string | undefined;
  /** The ARNs of the groups that it is in, or is. */
  groupArns: string[];
  /** Of a role that IAM Identity Center makes. */
  permissionSetArn?: string | undefined;
  /** The text of its inline policies. */
  inlineDocuments: string[];
  /** The managed policies of its own, or its boundary, that no stack has: each as the reason. */
  unseen: string[];
}

/** A role's kind by its parent's type and the end of its logical name. The first match decides. */
const KINDS: [parent: string, name: RegExp, kind: RoleKind][] = [
  [COMPONENT.lambda, /^-(issuer|http)-role$/, "issuer"],
  ...MODULE_FUNCTIONS.map((module): [string, RegExp, RoleKind] => [
    COMPONENT.lambda,
    RegExp(`^-${module}-role$`),
    module,
  ]),
  ...[COMPONENT.lambda, COMPONENT.backup, COMPONENT.audit, COMPONENT.rotation].map(
    (parent): [string, RegExp, RoleKind] => [parent, /^-scheduler(-role)?$/, "scheduler"],
  ),
  [COMPONENT.backup, /^-role$/, "backup"],
  [COMPONENT.restore, /^-role$/, "restore"],
  [COMPONENT.pod, /^/, "pod"],
  [COMPONENT.readerRole, /^-role$/, "reader"],
  [COMPONENT.rotation, /^/, "rotation"],
  [COMPONENT.audit, /^-writer$/, "audit-writer"],
  [COMPONENT.audit, /^-notary$/, "audit-notary"],
  [COMPONENT.audit, /^-observe-reader$/, "audit-observer"],
];

export const EVERYTHING: Policy = Policy.allowing("AdministratorAccess", ["*"]);

/** Stands for any role of an account. No pattern takes in its name unless it takes in every name. */
export function anyRoleArn(accountId: string): string {
  return roleArn(accountId, "+any+");
}

/** A role that is in no stack and that IAM allows everything, so that only a resource's own policy can stop it. */
export function administrator(accountId: string, arn?: string): Caller {
  const name = arn ?? "an administrator";
  return { name, type: "role", arn: arn ?? anyRoleArn(accountId), identity: EVERYTHING };
}

/** A role or a service that has nothing but what a resource's policy gives it. */
export function outsider(arn: string, name: string = arn): Caller {
  return { name, type: arn.startsWith("arn:") ? "role" : "service", arn, identity: Policy.EMPTY };
}

/** A role or a user of which nothing is known. */
export function elsewhere(arn: string): Caller {
  const identity = Policy.missing(`the policies of ${arn} are in none of the stacks`);
  return { name: arn, type: isUser(arn) ? "user" : "role", arn, identity };
}

export function isIdentity(caller: Caller): caller is Role {
  return "kind" in caller;
}

/** Whether one of sluis's components made it, or gave it its part. */
export function isSluisRole(caller: Caller): caller is Role {
  return isIdentity(caller) && caller.kind !== "other" && caller.kind !== "operator";
}

/** Whether one of sluis's components made it. Such a role is never an operator, nor meant to become one. */
export function isBuiltIn(caller: Caller): boolean {
  return isSluisRole(caller) && caller.component !== undefined;
}

/** An inline policy with its name, the ARN of a managed policy, or the name of a group. */
interface Grant {
  from: StackResource;
  inline?: { name: string; key: string; documents: unknown[] };
  managed?: unknown;
  group?: unknown;
}

/** An identity's resource; its name when no stack has it; or, when even that is not known, what refers to it. */
type Holder = StackResource | string;

const TYPES = { group: "Group", role: "Role", user: "User" } as const;

/** Reads identities, and each managed policy once however many share it. */
export class Identities {
  /** Roles first, in the order of their kinds. */
  readonly all: Role[] = [];
  readonly #managed = new Map<string, Policy>();
  readonly #groups = new Map<Holder, Role>();

  constructor(private readonly inventory: Inventory) {
    for (const type of ["group", "role", "user"] as const) {
      for (const [holder, grants] of this.#grantsOf(type)) {
        const identity = this.#identityOf(type, holder, grants);
        this.all.push(identity);
        if (type === "group") this.#groups.set(holder, identity);
      }
    }
    // A program registers its resources in the order in which their inputs arrive.
    const rank = ({ kind, type }: Role): number => (type === "role" ? ROLE_KINDS.indexOf(kind) : ROLE_KINDS.length);
    this.all.sort((a, b) => rank(a) - rank(b) || a.name.localeCompare(b.name));
  }

  managedPolicy(reference: unknown): Policy {
    const arn = plainText(reference);
    if (!arn) return new Policy([], [unknown("the ARN of a managed policy is not known before a deployment")]);
    return remembered(this.#managed, arn, () => this.#readManaged(arn));
  }

  #readManaged(arn: string): Policy {
    const name = `the managed policy ${arn.split("/").at(-1)}`;
    // `sluis doctor` brings AWS's own policies too, as they are today.
    const found = this.inventory.find("iam.Policy", arn);
    if (found) return policyAmong(name, documentsAt(found, "policy", true));
    if (isAwsPolicy(arn)) {
      const document = awsPolicy(arn);
      if (document) return Policy.parse(name, document);
      return Policy.unavailable(`AWS's policy ${arn} is not in this release's copy (${awsPoliciesEdition()})`);
    }
    return Policy.missing(`the managed policy ${arn} is in none of the stacks`);
  }

  #holderOf(type: IdentityType, reference: unknown, from: StackResource): Holder {
    const name = plainText(reference);
    return name ? (this.inventory.find(`iam.${TYPES[type]}`, name, from) ?? name) : from;
  }

  #grantsOf(type: IdentityType): Map<Holder, Grant[]> {
    const Type = TYPES[type];
    const all = (...names: string[]): StackResource[] => names.flatMap((name) => this.inventory.all(`iam.${name}`));
    const grants = new Map<Holder, Grant[]>(all(Type).map((resource) => [resource, []]));
    const add = (reference: unknown, grant: Grant): void =>
      append(grants, this.#holderOf(type, reference, grant.from), grant);
    for (const from of all(`${Type}Policy`)) {
      const key = property(from, "name") ?? from.name;
      add(from.inputs[type], { from, inline: { name: from.name, key, documents: documentsAt(from, "policy", true) } });
    }
    for (const from of all(`${Type}PolicyAttachment`, "PolicyAttachment", `${Type}PolicyAttachmentsExclusive`)) {
      const { inputs } = from;
      const holders = from.type.endsWith(":PolicyAttachment")
        ? listed(inputs[`${type}s`])
        : [inputs[type] ?? inputs[`${type}Name`]];
      for (const holder of holders) {
        for (const managed of required(inputs.policyArn ?? inputs.policyArns)) add(holder, { from, managed });
      }
    }
    for (const from of type === "user" ? all("GroupMembership", "UserGroupMembership") : []) {
      const { user, users, group, groups } = from.inputs;
      for (const member of required(user ?? users)) {
        for (const each of required(group ?? groups)) add(member, { from, group: each });
      }
    }
    for (const role of type === "role" ? all(Type) : []) grants.set(role, withOwnGrants(role, grants.get(role) ?? []));
    return grants;
  }

  #identityOf(type: IdentityType, holder: Holder, grants: Grant[]): Role {
    const { inventory } = this;
    const isNamed = typeof holder === "string";
    const resource = !isNamed && holder.type.endsWith(`:${TYPES[type]}`) ? holder : undefined;
    const given = isNamed ? holder : resource ? (property(resource, "name") ?? resource.name) : undefined;
    const source = resource ?? (grants[0] as Grant).from;
    const name = given ?? `the ${type} of ${source.name}`;
    const iam = `arn:aws:iam::${inventory.accountOf(source)}`;
    const ownArn = (resource && arnOf(resource)) ?? `${iam}:${type}/${given ?? source.name}`;

    const groups = grants.flatMap(({ from, group }) => {
      if (group === undefined) return [];
      const absent = Policy.missing(`the group ${knownText(group) ?? `of ${from.name}`} is in none of the stacks`);
      return (
        this.#groups.get(this.#holderOf("group", group, from)) ?? { identity: absent, managedArns: [], groupArns: [] }
      );
    });
    const inline = grants.flatMap((grant) => grant.inline ?? []);
    const managed = [...new Set(grants.flatMap((grant) => grant.managed ?? []))];
    const doubts = [
      !given && new Policy([], [unknown(`${name} is not known before a deployment, and could be any`)]),
      isNamed &&
        Policy.missing(`the ${type} ${name} is made outside these stacks, and may have further policies`, true),
    ];
    const identity = Policy.join([
      ...inline.map((each) => policyAmong(`the policy ${each.name} of the ${type} ${name}`, each.documents)),
      ...managed.map((arn) => this.managedPolicy(arn)),
      ...groups.map((group) => group.identity),
      ...doubts.flatMap((doubt) => doubt || []),
    ]);
    // An empty output says that the boundary was taken off by hand.
    const isBounded = resource && resource.outputs.permissionsBoundary !== "";
    const bounds = isBounded ? documentsAt(resource, "permissionsBoundary") : [];
    const boundary = bounds.length > 0 ? Policy.widest(bounds.map((arn) => this.managedPolicy(arn))) : undefined;
    return {
      name: type === "group" ? `the group ${name}` : name,
      type,
      arn: type === "group" ? `${iam}:user/member-of-${given ?? source.name}` : ownArn,
      identity,
      boundary,
      boundaryArn: knownText(bounds.at(-1)),
      resource,
      kind: type === "role" ? kindOf(inventory, identity, resource) : "other",
      component: resource && inventory.componentsOf(resource).at(-1),
      managedArns: [...managed.flatMap((arn) => knownText(arn) ?? []), ...groups.flatMap((each) => each.managedArns)],
      groupArns: type === "group" ? [ownArn] : groups.flatMap((each) => each.groupArns),
      permissionSetArn: knownText(resource?.outputs.permissionSetArn),
      inlineDocuments: inline.flatMap(({ documents }) => documentText(documents[0]) ?? []),
      unseen: [...identity.unseen, ...(boundary?.unseen ?? [])],
    };
  }
}

/** The values of an input. One is absent when it came from a look-up that has no answer offline. */
function required(input: unknown): unknown[] {
  return [input].flat().map((each) => each ?? UNKNOWN);
}

/** With what the role's own resource holds. Its outputs repeat other resources' policies, as of its last refresh. */
function withOwnGrants(from: StackResource, others: Grant[]): Grant[] {
  const inlineIn = (policies: unknown): Grant[] =>
    listed(policies).flatMap((each) => {
      // An entry with neither a name nor a policy is the provider's way to say that there are none.
      const document = isPlainObject(each) ? each.policy || (each.name && UNKNOWN) : each || UNKNOWN;
      const name = knownText(valueAt(each, "name")) ?? "(unnamed)";
      return document ? [{ from, inline: { name, key: name, documents: [document] } }] : [];
    });
  const given = inlineIn(from.inputs.inlinePolicies);
  const reported = inlineIn(from.outputs.inlinePolicies).filter(({ inline }) => {
    const same = given.find((grant) => grant.inline?.key === inline?.key);
    same?.inline?.documents.push(inline?.documents[0]);
    return !same && !others.some((grant) => grant.inline?.key === inline?.key);
  });
  const managed = [from.inputs.managedPolicyArns, from.outputs.managedPolicyArns].flatMap(listed);
  return [...given, ...reported, ...required(managed).map((arn) => ({ from, managed: arn })), ...others];
}

function kindOf(inventory: Inventory, identity: Policy, resource: StackResource | undefined): RoleKind {
  const [parent] = resource ? inventory.ancestorsOf(resource) : [];
  const ending = resource?.name.slice(parent?.name.length) ?? "";
  const reads = identity.rules.some(({ sid }) => sid === "SluisExternalParameters");
  return (
    KINDS.find(([type, pattern]) => type === parent?.type && pattern.test(ending))?.[2] ?? (reads ? "reader" : "other")
  );
}
