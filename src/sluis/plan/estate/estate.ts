import { remembered } from "../../../common/lists.js";
import { roleArn } from "../../facts/index.js";
import { PRINCIPAL } from "../../policy/key-guards.js";
import { type ContextLookup, withAnyVariables } from "../iam/conditions.js";
import { accountNamedBy, accountOf, type Decision, evaluate, hasPolicies, isUser } from "../iam/evaluate.js";
import { Policy, type Rule, valuesFor } from "../iam/policy.js";
import { arnFields, matchesWildcards } from "../iam/wildcards.js";
import type { Stack } from "../stack.js";
import { Guards, type NamedGuard, noGuard } from "./guards.js";
import { guestsOf } from "./guests.js";
import { identityCenterOf } from "./identity-center.js";
import { type Installation, installationsOf } from "./installations.js";
import { Inventory } from "./inventory.js";
import { appointed, operatorsOf } from "./operators.js";
import { type Caller, Identities, isIdentity, isSluisRole, outsider, type Role } from "./roles.js";
import { type Unread, unreadIn } from "./unread.js";
import { type Workload, workloadsOf } from "./workloads.js";

export type Context = Record<string, string | string[]>;

/** One request to AWS. */
export interface Call {
  action: string;
  resource: string;
  /** Condition keys besides those that every request has. */
  context?: Context | undefined;
  /** Counts a policy that is in no stack as having no say, as for a resource that is only supposed to exist. */
  ignoreMissing?: boolean | undefined;
  /** Asks the caller's side alone. */
  ignoreGuard?: boolean | undefined;
  /** The policy of the resource, where its ARN does not lead to it. */
  guard?: NamedGuard | undefined;
}

export interface Answer extends Decision {
  caller: Caller;
  call: Call;
  guard: NamedGuard;
  /** The condition keys that a policy asked for and the call does not have. */
  absentKeys: string[];
  /** Those that it asked for and that are not known. */
  unknownKeys: string[];
}

/** Keys that come from a call's own arguments, so that a call without them really lacks them. */
const ARGUMENT_KEY =
  /^(kms:(viaservice|grantisforawsresource|encryptioncontext(:|keys$))|dynamodb:leadingkeys$|s3:(prefix|if-none-match)$|sts:(identitytokenaudience|signingalgorithm|durationseconds|externalid)$)/;
/** Keys whose values a caller who wants in can see to. */
const CHOSEN_KEY =
  /^(sts:(externalid|rolesessionname|sourceidentity|durationseconds)|aws:(requesttag\/.*|tagkeys|multifactorauth.*|requestedregion)|iam:(associatedresourcearn|policyarn)|s3:x-amz-.*|lambda:(functionurlauthtype|invokedviafunctionurl|principal|layer)|kms:grant(eeprincipal|operations)|dynamodb:(attributes|select|returnvalues))$/i;
const CHOSEN_BY_SERVICE = /^aws:source(arn|account|owner|orgid)$/i;
const ENCRYPTION_CONTEXT = /^kms:EncryptionContext:/i;
const MOST_CONTEXTS = 64;

/** What one or more stacks hold, and who may do what in them. */
export class Estate {
  readonly inventory: Inventory;
  readonly guards: Guards;
  readonly identities: Identities;
  readonly roles: Role[];
  readonly workloads: Workload[];
  readonly installations: Installation[];
  /** Everyone who is asked about: whom the stacks hold, and whom they name. */
  readonly principals: Caller[];
  /** Whom the estate trusts, and why. */
  readonly operators: Map<Caller, string>;
  /** What may give rights and could not be read. A policy that could not be read is a doubt in its own place. */
  readonly unread: Unread[];
  readonly #guestGuards = new WeakMap<Policy, Policy>();

  /** `appointments` are the operators of an exceptions file. */
  constructor(stacks: readonly Stack[], appointments: readonly { principal: string; reason: string }[] = []) {
    this.inventory = new Inventory(stacks);
    const identityCenter = identityCenterOf(this.inventory);
    this.inventory.add(identityCenter.roles);
    this.guards = new Guards(this.inventory);
    this.identities = new Identities(this.inventory);
    const { all } = this.identities;
    this.roles = all.filter(({ type }) => type === "role");
    const { workloads, unread } = workloadsOf(this.inventory);
    this.workloads = workloads;
    this.unread = [...unreadIn(this.inventory), ...identityCenter.unread, ...this.guards.unread, ...unread];
    this.installations = installationsOf(this.inventory, this.roles);
    this.operators = operatorsOf(this.guards, all, this.installations);

    const known = [...new Set([...all, ...this.operators.keys()])];
    const anyRoles = this.installations.map(({ accountId }) => accountId);
    this.principals = [
      ...known,
      ...guestsOf(this.guards.all(), new Set(known.map(({ arn }) => arn))),
      ...[...new Set(anyRoles)].map((id) => outsider(roleArn(id, "+any+role+"), `any role of the account ${id}`)),
    ];
    const admit = (callers: Caller[]): Caller[] => {
      for (const { principal, reason } of appointments) {
        for (const each of appointed(principal, callers)) this.operators.set(each, reason);
      }
      return callers;
    };
    admit(this.principals);
    for (const operator of this.operators.keys()) if (isIdentity(operator)) operator.kind = "operator";
    this.principals.push(...admit(this.#borrowers(known)));
  }

  ask(caller: Caller, call: Call): Answer {
    const guard = this.#guardOf(caller, call);
    const [absentKeys, unknownKeys]: [string[], string[]] = [[], []];
    const context = contextOf(caller, call, guard, absentKeys, unknownKeys);
    const { allowed, rules, lacking } = evaluate(
      caller,
      { action: call.action, resource: call.resource, context },
      guard,
    );
    return { allowed, rules, lacking, caller, call, guard, absentKeys, unknownKeys };
  }

  /** As `ask`, for a caller who fills in whatever is theirs to choose, such as an external id, so as to get in. */
  attempt(caller: Caller, call: Call): Answer {
    const first = this.ask(caller, call);
    if (first.allowed === true) return first;
    const isChosen = (key: string): boolean =>
      CHOSEN_KEY.test(key) || (caller.type === "service" && CHOSEN_BY_SERVICE.test(key));
    if (!first.absentKeys.some(isChosen) && !first.unknownKeys.some(isChosen)) return first;
    const policies = [caller.identity, caller.boundary ?? Policy.EMPTY, first.guard.policy];
    const rules = policies.flatMap((policy) => policy.rulesFor(call.action));
    for (const chosen of choicesFor(rules, isChosen)) {
      const answer = this.ask(caller, { ...call, context: { ...chosen, ...caller.context, ...call.context } });
      if (answer.allowed === true) return answer;
    }
    return first;
  }

  /** False only if no statement could allow the call, which is far quicker to see than the answer. */
  mightAllow({ arn, identity, isGuest }: Caller, { action, resource }: Call): boolean {
    const guard = this.guards.of(action, resource, "");
    if (this.guards.offering(arn, isGuest).has(guard)) return true;
    if (isGuest) return false;
    if (identity.gaps.length > 0 || guard.policy.gaps.length > 0) return true;
    const takesIn = (pattern: string): boolean => matchesWildcards(withAnyVariables(pattern), resource);
    return identity
      .rulesFor(action)
      .some(
        ({ effect, resources = ["*"], notResource }) => effect === "Allow" && (notResource || resources.some(takesIn)),
      );
  }

  #guardOf({ arn, isGuest }: Caller, { action, resource, ignoreGuard, ignoreMissing, guard: given }: Call): NamedGuard {
    const account = accountOf(arn);
    let guard = ignoreGuard ? noGuard(resource, account) : (given ?? this.guards.of(action, resource, account));
    if (ignoreMissing && guard.policy.unseen.length > 0) guard = { ...guard, policy: Policy.EMPTY, mustAllow: false };
    if (!isGuest) return guard;
    return { ...guard, policy: remembered(this.#guestGuards, guard.policy, () => offersIn(guard)), mustAllow: true };
  }

  /** The workloads that run as one of sluis's roles without being the one that it was made for, or as an operator. */
  #borrowers(known: readonly Caller[]): Workload[] {
    const guarded = new Map(
      known.filter((each) => isSluisRole(each) || this.operators.has(each)).map((each) => [each.arn, each]),
    );
    const served = new Set<string>();
    return this.workloads.filter(({ roleArn, resource, service }) => {
      const role = guarded.get(roleArn);
      if (!role) return false;
      const isPart =
        isIdentity(role) && role.component && this.inventory.componentsOf(resource).includes(role.component);
      if (!isPart || (service === "lambda.amazonaws.com" && served.has(roleArn))) return true;
      served.add(roleArn);
      return false;
    });
  }
}

export function isArgumentKey(key: string): boolean {
  return ARGUMENT_KEY.test(key.toLowerCase());
}

/** A policy less the statements that only leave the decision to its own account's IAM, and less what no stack has. */
function offersIn({ policy, accountId }: NamedGuard): Policy {
  const delegates = (rule: Rule): boolean =>
    rule.effect === "Allow" &&
    !rule.principalDoubt &&
    rule.principalIds.every((id) => accountNamedBy(id) === accountId) &&
    valuesFor(rule, PRINCIPAL).every((arn) => /:(role\/)?\*$/.test(arn));
  return new Policy(
    policy.rules.filter((rule) => !delegates(rule)),
    policy.gaps.filter(({ kind }) => kind === "unknown"),
  );
}

/** Requests that differ in the chosen keys: each is absent, or has a value that some statement looks for. */
function choicesFor(rules: readonly Rule[], isChosen: (key: string) => boolean): Context[] {
  const options = new Map<string, Set<string>>();
  for (const { operator, key, values } of rules.flatMap(({ conditions }) => conditions)) {
    if (!isChosen(key)) continue;
    const near = operator.includes("Numeric")
      ? values.flatMap((value) => [-1, 1].map((step) => String(Number(value) + step)))
      : [];
    const wanted = /^Bool/.test(operator) ? ["true", "false"] : operator === "Null" ? ["1"] : [...values, ...near];
    options.set(key, new Set([...(options.get(key) ?? []), ...wanted]));
  }
  let contexts: Context[] = [{}];
  for (const [key, values] of options) {
    contexts = contexts.flatMap((context) => [...values, []].map((value) => ({ ...context, [key]: value })));
    contexts = contexts.slice(0, MOST_CONTEXTS);
  }
  return contexts;
}

/** Every condition key that a request is known to have, or with an empty list, to lack. */
export function requestKeys({ caller, call, guard }: Pick<Answer, "caller" | "call" | "guard">): Context {
  const { arn } = caller;
  const isIam = hasPolicies(arn);
  const region = arnFields(call.resource)[3];
  return {
    "aws:SecureTransport": "true",
    "aws:PrincipalIsAWSService": String(caller.type === "service"),
    "aws:PrincipalServiceName": caller.type === "service" ? arn : [],
    "aws:PrincipalArn": isIam ? arn : [],
    "aws:ResourceAccount": guard.accountId,
    "aws:username": isUser(arn) ? arn.slice(arn.lastIndexOf("/") + 1) : [],
    "aws:PrincipalAccount": isIam ? accountOf(arn) : [],
    ...(isIam && { "kms:CallerAccount": accountOf(arn), "aws:PrincipalType": isUser(arn) ? "User" : "AssumedRole" }),
    ...(isIam && { "aws:SourceArn": [], "aws:SourceAccount": [], "aws:SourceOwner": [], "aws:SourceOrgID": [] }),
    ...(region && { "aws:RequestedRegion": region }),
    "kms:EncryptionContextKeys": Object.keys(call.context ?? {})
      .filter((key) => ENCRYPTION_CONTEXT.test(key))
      .map((key) => key.replace(ENCRYPTION_CONTEXT, "")),
    ...caller.context,
    ...call.context,
  };
}

function contextOf(caller: Caller, call: Call, guard: NamedGuard, absent: string[], unknown: string[]): ContextLookup {
  let values: Map<string, string | string[]> | undefined;
  return (key) => {
    if (!values) {
      values = new Map();
      for (const [name, value] of Object.entries(requestKeys({ caller, call, guard })))
        values.set(name.toLowerCase(), value);
    }
    const known = values.get(key.toLowerCase());
    if (known !== undefined) return typeof known === "string" ? [known] : known;
    const isAbsent = isArgumentKey(key);
    const noted = isAbsent ? absent : unknown;
    if (!noted.includes(key)) noted.push(key);
    return isAbsent ? [] : undefined;
  };
}
