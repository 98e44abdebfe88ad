// The single steps by which one principal comes to act as another.
import { LockkeeperError } from "../../../common/errors.js";
import { append, remembered } from "../../../common/lists.js";
import { PRINCIPAL } from "../../policy/key-guards.js";
import type { Answer, Call, Context, Estate } from "../estate/estate.js";
import { administrator, type Caller, EVERYTHING, elsewhere, isIdentity, outsider, type Role } from "../estate/roles.js";
import type { Workload } from "../estate/workloads.js";
import { withAnyVariables } from "../iam/conditions.js";
import { accountOf, hasPolicies, isUser } from "../iam/evaluate.js";
import { Policy, type Rule, valuesFor } from "../iam/policy.js";
import { and, type Truth } from "../iam/truth.js";
import { matchesWildcards } from "../iam/wildcards.js";
import { ASSIGNMENTS, CREDENTIALS, LAUNCHES, PROVIDER_CHANGES } from "./techniques.js";

export interface Step {
  from: Caller;
  to: Caller;
  /** Completes "`from` ...", as "assumes deployer" does. */
  does: string;
  /** Never false. */
  truth: Truth;
  /** The calls that it takes. */
  answers: Answer[];
  /** A policy names both ends, so somebody meant this step. */
  isMeant: boolean;
}

export function stepOf(
  from: Caller,
  to: Caller,
  does: string,
  answers: Answer[],
  isMeant: boolean = false,
): Step | undefined {
  const truth = and(...answers.map(({ allowed }) => allowed));
  return truth === false ? undefined : { from, to, does, truth, answers, isMeant };
}

export function allowsOf({ identity }: Caller, action: string): Rule[] {
  return identity.rulesFor(action).filter(({ effect }) => effect === "Allow");
}

/** The first call that is allowed, or else the first in doubt. */
export function firstOpen(estate: Estate, caller: Caller, calls: readonly Call[]): Answer | undefined {
  let doubtful: Answer | undefined;
  for (const call of calls) {
    const answer = estate.attempt(caller, call);
    if (answer.allowed === true) return answer;
    if (answer.allowed !== false) doubtful ??= answer;
  }
  return doubtful;
}

const ENTRIES = ["sts:AssumeRole", "iam:PassRole", "iam:UpdateAssumeRolePolicy", ...CREDENTIALS];

/** About as many as fit in Node's default memory with room to spare. */
const MOST_STEPS = 200_000;

export class Steps {
  /** By account: an administrator. It also stands for the account's roles that no stack holds, as any may be one. */
  readonly administrators = new Map<string, Caller>();
  readonly #roles = new Map<string, Caller>();
  readonly #users = new Map<string, Caller>();
  readonly #workloads = new Map<string, Map<string, Workload[]>>();
  /** The roles that IAM Identity Center makes. */
  readonly #assignable: Role[];
  readonly #federated: Caller[];
  readonly #trusts = new Map<string, Answer>();
  readonly #made = new Map<string, Role>();
  readonly #assumptions = new Map<Caller, Map<Caller, Step>>();
  readonly #others = new Map<Caller, Step[]>();
  #count = 0;

  constructor(private readonly estate: Estate) {
    for (const account of estate.inventory.accounts) {
      const any = administrator(account);
      this.administrators.set(account, any);
      this.#roles.set(any.arn, any);
      this.#users.set(any.arn.replace(":role/", ":user/"), any);
    }
    for (const each of estate.principals) {
      if (!isIdentity(each) && !estate.operators.has(each) && !each.isGuest) continue;
      if (each.type === "role" || each.type === "user")
        (each.type === "role" ? this.#roles : this.#users).set(each.arn, each);
    }
    const named = estate.identities.all.flatMap((each) => ENTRIES.flatMap((action) => allowsOf(each, action)));
    const arns = [
      ...named.flatMap(({ resources = [], notResource }) => (notResource ? [] : resources)),
      ...estate.workloads.map(({ roleArn }) => roleArn),
    ];
    // Where a step leads out of the stacks and stays in their accounts, nobody can tell where it ends.
    for (const arn of arns.filter((each) => /:(role|user)\/(?!aws-service-role\/)[^*?$]+$/.test(each))) {
      if (this.administrators.has(accountOf(arn)))
        remembered(isUser(arn) ? this.#users : this.#roles, arn, () => elsewhere(arn));
    }
    this.#federated = estate.principals.filter(({ type }) => type === "federated");
    for (const workload of estate.workloads) {
      for (const action of workload.controls)
        append(
          remembered(this.#workloads, action, () => new Map()),
          workload.arn,
          workload,
        );
    }
    this.#assignable = estate.roles.filter(({ permissionSetArn }) => permissionSetArn);
  }

  /** A step of a like caller's as this one takes it, with this one's own statements. */
  retaken(step: Step, from: Caller): Step {
    if (step.from === from) return step;
    const known = { ...from, identity: from.identity.known };
    const answers = step.answers.map((answer) =>
      answer.caller.arn === step.from.arn ? this.estate.ask(known, answer.call) : answer,
    );
    return { ...step, from, answers, truth: and(...answers.map(({ allowed }) => allowed)) };
  }

  /** The roles that it may assume, itself too, or that it runs as. */
  assumptions(caller: Caller): ReadonlyMap<Caller, Step> {
    return remembered(this.#assumptions, caller, () => {
      const steps = this.#collect(caller, new Map(), (known, add) =>
        caller.type === "workload" ? this.#runAs(caller as Workload, add) : this.#assume(caller, known, add),
      );
      return new Map(steps.map((step) => [step.to, step]));
    });
  }

  /** Its steps of other kinds, to the principals that it cannot simply assume: a certain one before one in doubt. */
  others(caller: Caller, assumptions: ReadonlyMap<Caller, Step>): Step[] {
    const ways = caller.isGuest ? [this.#control] : [this.#control, this.#pass, this.#takeOver, this.#create];
    return remembered(this.#others, caller, () =>
      this.#collect(caller, assumptions, (known, add) => {
        for (const way of caller.type === "workload" ? [] : ways) way.call(this, caller, known, add);
      }),
    );
  }

  #collect(caller: Caller, earlier: ReadonlyMap<Caller, Step>, find: (known: Caller, add: Add) => void): Step[] {
    const found = new Map<Caller, Step[]>();
    const add: Add = (to, step) => {
      const before = [earlier.get(to) ?? [], found.get(to) ?? []].flat();
      const made = before.some(({ truth }) => truth === true) ? undefined : step();
      if (made && (made.truth === true || before.every(({ isMeant }) => isMeant))) append(found, to, made);
    };
    // What cannot be read of its policies is a doubt of its own, and would be one about every step.
    if (caller.type !== "service") find({ ...caller, identity: caller.identity.known }, add);
    const steps = [...found.values()].flat();
    this.#count += steps.length;
    if (this.#count > MOST_STEPS) {
      throw new LockkeeperError(
        "limit",
        `the stacks have over ${MOST_STEPS} different steps from one principal to another, too many to search; ${caller.name} alone has ${steps.length}. Narrow the wildcards in sts:AssumeRole and iam:PassRole, or give fewer stacks`,
      );
    }
    return steps;
  }

  #runAs(workload: Workload, add: Add): void {
    const role = this.#roles.get(workload.roleArn);
    if (role)
      add(role, () => stepOf(workload, role, `runs as ${role.name}`, [this.#trust(role, workload.service)], true));
  }

  #assume(from: Caller, caller: Caller, add: Add): void {
    const isSaml = caller.arn.includes(":saml-provider/");
    const action = hasPolicies(caller.arn)
      ? "sts:AssumeRole"
      : isSaml
        ? "sts:AssumeRoleWithSAML"
        : "sts:AssumeRoleWithWebIdentity";
    for (const [resource, role] of this.#candidates(caller, action, this.#roles)) {
      add(role, () => {
        const answer = this.estate.attempt(caller, { action, resource });
        // A trust that no stack holds matters only if the caller's own side allows the call, as for any other role.
        const isUnseen = answer.allowed !== true && answer.guard.policy.unseen.length > 0;
        if (isUnseen && this.estate.attempt(caller, { action, resource, ignoreGuard: true }).allowed === false) return;
        return stepOf(from, role, `assumes ${role.name}`, [answer], answer.allowed !== false && isMeant(answer));
      });
    }
  }

  #control(from: Caller, caller: Caller, add: Add): void {
    for (const [action, workloads] of this.#workloads) {
      // A running task has an ARN of its own, which does not tell its definition.
      const isBlind = action === "ecs:ExecuteCommand";
      const anywhere = isBlind ? this.#anywhere(caller, [action]) : undefined;
      const open = isBlind ? (anywhere ? [...workloads] : []) : this.#candidates(caller, action, workloads);
      for (const workload of open.flatMap(([, each]) => each)) {
        const role = this.#roles.get(workload.roleArn);
        if (!role) continue;
        add(role, () => {
          const answer =
            anywhere ?? this.estate.attempt(caller, { action, resource: workload.arn, ignoreMissing: true });
          return stepOf(from, role, `takes over ${workload.name}, which runs as ${role.name}`, [answer]);
        });
      }
    }
  }

  #pass(from: Caller, caller: Caller, add: Add): void {
    const roles = this.#candidates(caller, "iam:PassRole", this.#roles);
    for (const [service, actions] of roles.length > 0 ? Object.entries(LAUNCHES) : []) {
      const launch = this.#anywhere(caller, actions);
      if (!launch) continue;
      for (const [resource, role] of roles) {
        add(role, () => {
          const trust = this.#trust(role, service);
          if (trust.allowed === false) return undefined;
          const context = { "iam:PassedToService": service };
          const pass = this.estate.attempt(caller, { action: "iam:PassRole", resource, context });
          return stepOf(from, role, `passes ${role.name} to ${service}`, [pass, launch, trust]);
        });
      }
    }
  }

  #takeOver(from: Caller, caller: Caller, add: Add): void {
    const ways: [action: string, targets: Map<string, Caller>, does: string][] = [
      ["iam:UpdateAssumeRolePolicy", this.#roles, "rewrites the trust policy of"],
      ...CREDENTIALS.map((action): (typeof ways)[number] => [action, this.#users, "makes credentials for"]),
    ];
    for (const to of this.#federated.filter(({ arn }) => arn.includes(":saml-provider/"))) {
      for (const action of PROVIDER_CHANGES) ways.push([action, new Map([[to.arn, to]]), "signs for itself"]);
    }
    // The ids of permission sets and groups are not known before a deployment, so any stands for all.
    const assigns = this.#assignable.length > 0 && this.#anywhere(caller, ASSIGNMENTS);
    for (const to of this.#assignable)
      if (assigns) add(to, () => stepOf(from, to, `has IAM Identity Center assign it ${to.name}`, [assigns]));
    for (const [action, targets, does] of ways) {
      for (const [resource, to] of this.#candidates(caller, action, targets)) {
        add(to, () => stepOf(from, to, `${does} ${to.name}`, [this.estate.attempt(caller, { action, resource })]));
      }
    }
  }

  /** A new role trusts whomever its maker likes. It has no rights yet, and a boundary only if its maker must give it one. */
  #create(from: Caller, caller: Caller, add: Add): void {
    for (const [type, action] of [
      ["role", "iam:CreateRole"],
      ["user", "iam:CreateUser"],
    ] as const) {
      const folder = `arn:aws:iam::${accountOf(caller.arn)}:${type}/`;
      for (const rule of allowsOf(caller, action)) {
        const patterns = rule.notResource ? ["*"] : (rule.resources ?? []).map(withAnyVariables);
        const names = patterns.map((pattern) => pattern.split(`:${type}/`)[1] ?? "*");
        const boundaries = caller.identity
          .rulesFor(action)
          .flatMap((each) => valuesFor(each, BOUNDARY, each.effect === "Deny"));
        for (const resource of new Set(
          names.map((name) => folder + name.replace(/\*+/g, "new").replaceAll("?", "x")),
        )) {
          if (this.#roles.has(resource) || this.#users.has(resource)) continue;
          for (const boundaryArn of [undefined, ...boundaries]) {
            const context = boundaryKey(boundaryArn);
            const made = firstOpen(this.estate, caller, [{ action, resource, context }]);
            const keys = CREDENTIALS.slice(0, 2).map((each) => ({ action: each, resource, context }));
            const signIn = made && (type === "role" ? made : firstOpen(this.estate, caller, keys));
            if (!made || !signIn) continue;
            const to = this.#newIdentity(type, resource, boundaryArn);
            add(to, () => stepOf(from, to, `makes ${to.name}`, [...new Set([made, signIn])]));
          }
        }
      }
    }
  }

  #newIdentity(type: "role" | "user", arn: string, boundaryArn: string | undefined): Role {
    const key = `${arn} ${boundaryArn}`;
    const boundary = boundaryArn?.includes("*")
      ? EVERYTHING
      : boundaryArn
        ? this.estate.identities.managedPolicy(boundaryArn)
        : undefined;
    const made = this.#made.get(key) ?? {
      ...{ name: `a new ${type}`, type, arn, kind: "other" as const, identity: Policy.EMPTY, boundary, boundaryArn },
      ...{ managedArns: [], groupArns: [], inlineDocuments: [], unseen: [] },
    };
    this.#made.set(key, made);
    return made;
  }

  /** Whether a role lets a service take it, for a resource that suits its conditions. */
  #trust({ arn }: Caller, service: string): Answer {
    const call = { action: "sts:AssumeRole", resource: arn };
    return remembered(this.#trusts, `${arn} ${service}`, () => this.estate.attempt(outsider(service), call));
  }

  /** One of the actions, on any resource that the caller's own statements take in. */
  #anywhere(caller: Caller, actions: readonly string[]): Answer | undefined {
    const calls = actions.flatMap((action) =>
      allowsOf(caller, action)
        .flatMap(({ resources = [], notResource }) => (notResource ? ["*"] : resources))
        .map((pattern) => ({ action, resource: instanceOf(pattern, accountOf(caller.arn)), ignoreGuard: true })),
    );
    return caller.isGuest ? undefined : firstOpen(this.estate, caller, calls);
  }

  /** The targets that a statement could open to the caller. This only saves work: each is then asked about in full. */
  #candidates<T>(caller: Caller, action: string, targets: ReadonlyMap<string, T>): [string, T][] {
    const arns = new Set<string>();
    for (const { resources = [], notResource } of caller.isGuest ? [] : allowsOf(caller, action)) {
      for (const pattern of notResource ? ["*"] : resources.map(withAnyVariables)) {
        if (!/[*?]/.test(pattern)) arns.add(pattern);
        else for (const arn of targets.keys()) if (matchesWildcards(pattern, arn)) arns.add(arn);
      }
    }
    if (!action.startsWith("iam:"))
      for (const { arn } of this.estate.guards.offering(caller.arn, caller.isGuest)) arns.add(arn);
    return [...arns].flatMap((arn): [string, T][] => (targets.has(arn) ? [[arn, targets.get(arn) as T]] : []));
  }
}

type Add = (to: Caller, step: () => Step | undefined) => void;

const BOUNDARY = "iam:PermissionsBoundary";

/** What IAM tells policies about the identity that a call makes or changes. */
export function boundaryKey(boundaryArn: string | undefined): Context {
  return { [BOUNDARY]: boundaryArn ?? [] };
}

/** An ARN that fits a pattern, in the caller's account. */
function instanceOf(pattern: string, account: string): string {
  const fields = withAnyVariables(pattern).split(":");
  if (fields[4] === "*") fields[4] = account;
  return fields.join(":");
}

/** The role's trust names the caller, or the caller's own policy names the role. A wildcard on both sides is an accident. */
function isMeant({ caller, call, guard }: Answer): boolean {
  const namesCaller = guard.policy.rulesFor(call.action).some((rule) => {
    const picked = valuesFor(rule, PRINCIPAL).filter(
      (pattern) => !/[:/]\*$/.test(pattern) || pattern.split("/").length > 2,
    );
    return (
      rule.effect === "Allow" &&
      (rule.principalIds.includes(caller.arn) || picked.some((pattern) => matchesWildcards(pattern, caller.arn)))
    );
  });
  if (namesCaller || caller.type === "account") return true;
  return allowsOf(caller, call.action).some(
    ({ resources, notResource }) => !notResource && resources?.includes(call.resource),
  );
}
