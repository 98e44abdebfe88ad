// The steps that change an identity's policies. They help only someone who can also act as that identity.
import { remembered } from "../../../common/lists.js";
import type { Call, Context, Estate } from "../estate/estate.js";
import { type Caller, EVERYTHING, type Role } from "../estate/roles.js";
import { accountOf } from "../iam/evaluate.js";
import { isAwsPolicy } from "../iam/managed-policies.js";
import { Policy, valuesFor } from "../iam/policy.js";
import { allowsOf, boundaryKey, firstOpen, type Step, stepOf } from "./steps.js";
import { PERMISSION_SET_CHANGES, POLICY_VERSIONS } from "./techniques.js";

const ADMINISTRATOR_ACCESS = "arn:aws:iam::aws:policy/AdministratorAccess";
const POLICY_ARN = "iam:PolicyARN";

/** Every action that an edit takes. */
export const EDIT_ACTIONS: readonly string[] = [
  ...["Role", "User", "Group"].flatMap((type) =>
    ["Put", "Attach", "Delete", "Detach"].map((verb) => `iam:${verb}${type}Policy`),
  ),
  ...["Role", "User"].flatMap((type) => ["Put", "Delete"].map((verb) => `iam:${verb}${type}PermissionsBoundary`)),
  ...POLICY_VERSIONS,
  ...PERMISSION_SET_CHANGES,
  "sso:DeletePermissionsBoundaryFromPermissionSet",
  "iam:AddUserToGroup",
  "iam:RemoveUserFromGroup",
];

/** A change, and the calls of which any one makes it. */
interface Edit {
  change: string;
  does: string;
  calls: Call[];
  after: Partial<Role>;
}

/** A managed policy or a group that an identity could be given. */
type Addition = Pick<Edit, "does" | "calls"> & Pick<Role, "identity" | "managedArns" | "groupArns">;

export class Edits {
  readonly #variants = new Map<string, Role>();
  /** For each identity as changed: what it was at first, and the changes. */
  readonly #history = new Map<Role, { original: Role; changes: string[] }>();
  readonly #byEditor = new Map<Caller, Map<Role, Step[]> | undefined>();
  readonly #groups: Role[];

  constructor(
    private readonly estate: Estate,
    private readonly administrators: ReadonlyMap<string, Caller>,
  ) {
    this.#groups = estate.identities.all.filter(({ type }) => type === "group");
  }

  isEditor(caller: Caller): boolean {
    if (!this.#byEditor.has(caller)) {
      const may = !caller.isGuest && EDIT_ACTIONS.some((action) => allowsOf(caller, action).length > 0);
      this.#byEditor.set(caller, may ? new Map() : undefined);
    }
    return this.#byEditor.get(caller) !== undefined;
  }

  /** Each leads to the identity as it is afterwards. With every right and no boundary, that is an administrator. */
  of(editor: Caller, target: Role): Step[] {
    if (!this.isEditor(editor) || accountOf(editor.arn) !== accountOf(target.arn)) return [];
    const known = this.#byEditor.get(editor) as Map<Role, Step[]>;
    return remembered(known, target, () => this.#find(editor, target));
  }

  #find(editor: Caller, target: Role): Step[] {
    const caller = { ...editor, identity: editor.identity.known };
    const attachable = ["Role", "User", "Group"]
      .flatMap((type) => allowsOf(caller, `iam:Attach${type}Policy`))
      .flatMap((rule) => valuesFor(rule, POLICY_ARN));
    const done = this.#history.get(target)?.changes ?? [];
    const steps = editsOf(target, attachable).flatMap(({ change, does, calls, after }) => {
      const answer = done.includes(change) ? undefined : firstOpen(this.estate, caller, calls);
      return (answer && stepOf(editor, this.#variant(target, change, after), does, [answer])) ?? [];
    });
    const hasAll = steps.some(({ truth, to }) => truth === true && to.identity === EVERYTHING);
    if (target.identity === EVERYTHING || hasAll) return steps;

    const additions = this.#additionsTo(target, attachable).flatMap(({ calls, ...rest }) => {
      const answer = firstOpen(this.estate, caller, calls);
      return answer ? [{ answer, ...rest }] : [];
    });
    // The certain ones at once, and all at once, or their subsets would be searched one by one.
    const sets = [additions.filter(({ answer }) => answer.allowed === true), additions].filter(
      ({ length }) => length > 0,
    );
    const added = sets.flatMap((chosen) => {
      const does = chosen.map((each) => each.does).join(", and ");
      const answers = chosen.map(({ answer }) => answer);
      const to = this.#variant(target, does, {
        // Whoever adds them would leave out what hinders.
        identity: Policy.join([target.identity, ...chosen.map(({ identity }) => withoutDenies(identity))]),
        managedArns: [target, ...chosen].flatMap(({ managedArns }) => managedArns),
        groupArns: [target, ...chosen].flatMap(({ groupArns }) => groupArns),
      });
      return stepOf(editor, to, does, answers) ?? [];
    });
    return [...steps, ...added];
  }

  #additionsTo(target: Role, attachable: readonly string[]): Addition[] {
    const arns = attachable.filter((arn) => !givesAll(arn) && !target.managedArns.includes(arn));
    const groups = this.#groups.filter(
      ({ groupArns: [arn = ""] }) => target.type !== "role" && !target.groupArns.includes(arn),
    );
    return [
      ...arns.map((arn) => ({
        does: `attaches ${arn} to ${target.name}`,
        calls: policyCalls(target, "Attach", { [POLICY_ARN]: arn }),
        identity: this.estate.identities.managedPolicy(arn),
        managedArns: [arn],
        groupArns: [],
      })),
      ...groups.map((group) => ({
        ...group,
        does: `adds ${target.name} to ${group.name}`,
        calls: callsOn(group.groupArns, "iam:AddUserToGroup"),
      })),
    ];
  }

  #variant(target: Role, change: string, after: Partial<Role>): Caller {
    const changed = { ...target, ...after };
    const administrator = this.administrators.get(accountOf(target.arn));
    if (administrator && changed.identity === EVERYTHING && !changed.boundary) return administrator;
    const { original = target, changes: before = [] } = this.#history.get(target) ?? {};
    const changes = [...before, change].sort();
    const key = [original.arn, original.boundaryArn, ...changes].join("\n");
    const variant = remembered(this.#variants, key, () => changed);
    this.#history.set(variant, { original, changes });
    return variant;
  }
}

function editsOf(target: Role, attachable: readonly string[]): Edit[] {
  const { name, identity, boundary, boundaryArn, managedArns, groupArns, type } = target;
  const permissionSets = target.permissionSetArn ? [target.permissionSetArn] : [];
  const withPolicy = (verb: string) => (arn: string) => policyCalls(target, verb, { [POLICY_ARN]: arn });
  const edits: (Edit | false | undefined)[] = [
    identity !== EVERYTHING && {
      change: "widened",
      does: `gives ${name} every right`,
      calls: [
        ...policyCalls(target, "Put"),
        ...[ADMINISTRATOR_ACCESS, ...attachable.filter(givesAll)].flatMap(withPolicy("Attach")),
        ...versionCalls(managedArns),
        ...PERMISSION_SET_CHANGES.flatMap((action) => callsOn(permissionSets, action)),
      ],
      after: { identity: EVERYTHING },
    },
    boundary && {
      change: "unbounded",
      does: `lifts the boundary of ${name}`,
      calls: [
        ...ownCalls(target, "Delete", "PermissionsBoundary"),
        ...ownCalls(target, "Put", "PermissionsBoundary", boundaryKey(ADMINISTRATOR_ACCESS)),
        ...versionCalls(boundaryArn ? [boundaryArn] : []),
        ...callsOn(permissionSets, "sso:DeletePermissionsBoundaryFromPermissionSet"),
      ],
      after: { boundary: undefined, boundaryArn: undefined },
    },
    identity.rules.some(({ effect }) => effect === "Deny") && {
      change: "undenied",
      does: `removes the Deny statements of ${name}`,
      calls: [
        ...policyCalls(target, "Delete"),
        ...managedArns.flatMap(withPolicy("Detach")),
        ...callsOn(type === "user" ? groupArns : [], "iam:RemoveUserFromGroup"),
      ],
      after: { identity: withoutDenies(identity) },
    },
  ];
  return edits.flatMap((edit) => edit || []);
}

function givesAll(policyArn: string): boolean {
  return /[*?]/.test(policyArn) || policyArn === ADMINISTRATOR_ACCESS;
}

function withoutDenies({ rules, gaps }: Policy): Policy {
  const allows = rules.filter(({ effect }) => effect === "Allow");
  return new Policy(allows, gaps);
}

function callsOn(resources: readonly string[], action: string, context: Context = {}): Call[] {
  return resources.map((resource) => ({ action, resource, context: { ...boundaryKey(undefined), ...context } }));
}

/** Such as `iam:PutRolePolicy`, on a role or a user. */
function ownCalls({ type, arn, boundaryArn }: Role, verb: string, noun: string, context: Context = {}): Call[] {
  const action = `iam:${verb}${type === "role" ? "Role" : "User"}${noun}`;
  return callsOn(type === "group" ? [] : [arn], action, { ...boundaryKey(boundaryArn), ...context });
}

/** On the identity itself, and on its groups. */
function policyCalls(target: Role, verb: string, context?: Context): Call[] {
  return [
    ...ownCalls(target, verb, "Policy", context),
    ...callsOn(target.groupArns, `iam:${verb}GroupPolicy`, context),
  ];
}

function versionCalls(policyArns: readonly string[]): Call[] {
  const own = policyArns.filter((arn) => !isAwsPolicy(arn));
  return POLICY_VERSIONS.flatMap((action) => callsOn(own, action));
}
