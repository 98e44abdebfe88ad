// Access that differs between two estates. Every statement of either yields the calls that it is about, and both answer.
import { PRINCIPAL } from "../../policy/key-guards.js";
import { ACTIONS, LISTING } from "../checks/access.js";
import type { Call, Estate } from "../estate/estate.js";
import { explain } from "../estate/explain.js";
import { administrator, type Caller, outsider, type Role } from "../estate/roles.js";
import { accountNamedBy } from "../iam/evaluate.js";
import { Policy, type Rule } from "../iam/policy.js";
import { matchesWildcards } from "../iam/wildcards.js";
import type { StackResource } from "../stack.js";

export interface AccessChange {
  /** `unknown`: one side has an answer and the other cannot tell. */
  change: "gained" | "lost" | "unknown";
  role: string;
  actions: string[];
  resource: string;
  context: Record<string, string | string[]>;
  reason: string;
}

/** A wildcard action is asked as these too, since a Deny may take out one of them. */
const NOTABLE = [...Object.values(ACTIONS).flatMap(({ read, write }) => [...read, ...write]), LISTING];

type Pair = [before: Caller | undefined, after: Caller | undefined];

export function accessChanges(before: Estate, after: Estate, pairs: Map<StackResource, StackResource>): AccessChange[] {
  const formerOf = (role: Role): Role | undefined =>
    before.identities.all.find(({ resource }) => resource && role.resource && resource === pairs.get(role.resource)) ??
    before.identities.all.find(({ arn }) => arn === role.arn);
  const kept = after.identities.all.map((role): Pair => [formerOf(role), role]);
  const roles = [
    ...kept,
    ...before.identities.all
      .filter((role) => !kept.some(([former]) => former === role))
      .map((role): Pair => [role, undefined]),
  ];
  const arns = new Set([...before.identities.all, ...after.identities.all].map(({ arn }) => arn));

  // A guard that one side lacks is a resource that comes or goes, and that is reported with the resources.
  const guards = [before, after].flatMap((estate) => estate.guards.all());
  const onBothSides = (arn: string): boolean =>
    [before, after].every((estate) => estate.guards.of("sts:", arn, "").policy.gaps.length === 0);
  const guarded = guards
    .filter(({ arn }) => onBothSides(arn))
    .flatMap(({ arn, accountId, policy }) =>
      policy.rules.map((rule) => ({ rule, accountId, calls: callsOf(rule, arn) })),
    );

  const changes = new Map<string, AccessChange>();
  const compare = ([was, is]: Pair, calls: Call[]): void => {
    for (const call of calls) {
      const [old, now] = [
        was && explain(was, before.ask(visible(was), call)),
        is && explain(is, after.ask(visible(is), call)),
      ];
      const [from, to] = [old?.verdict ?? "denied", now?.verdict ?? "denied"];
      if (from === to) continue;
      const doubt = [old, now].find((each) => each && each.verdict !== "allowed" && each.verdict !== "denied");
      const change = doubt ? "unknown" : to === "allowed" ? "gained" : "lost";
      const { name } = (is ?? was) as Caller;
      const { resource, context = {} } = call;
      const reason = (doubt ?? now)?.reason ?? "it is gone";
      const key = JSON.stringify([change, name, resource, context]);
      const entry = changes.get(key) ?? { change, role: name, actions: [], resource, context, reason };
      changes.set(key, { ...entry, actions: [...new Set([...entry.actions, call.action])].sort() });
    }
  };
  const shared = distinct(guarded.flatMap(({ calls }) => calls));
  for (const pair of roles) {
    const rules = pair.flatMap((role) => [...(role?.identity.rules ?? []), ...(role?.boundary?.rules ?? [])]);
    compare(pair, distinct([...rules.flatMap((rule) => callsOf(rule, "*")), ...shared]));
  }
  for (const { rule, accountId, calls } of guarded) {
    for (const caller of strangersOf(rule, accountId)) if (!arns.has(caller.arn)) compare([caller, caller], calls);
  }
  const unseen = after.identities.all.flatMap((role) => unseenChanges(formerOf(role), role));
  return [...changes.values(), ...unseen].sort(
    (a, b) => a.change.localeCompare(b.change) || a.role.localeCompare(b.role) || a.resource.localeCompare(b.resource),
  );
}

/** A policy that cannot be read, and that a role has on one side only, may change anything. */
function unseenChanges(was: Role | undefined, { name, unseen: after }: Role): AccessChange[] {
  const before = was?.unseen ?? [];
  const reasons = [
    ...after.filter((why) => !before.includes(why)).map((why) => `added: ${why}`),
    ...before.filter((why) => !after.includes(why)).map((why) => `removed: ${why}`),
  ];
  return reasons.map((reason) => ({
    change: "unknown",
    role: name,
    actions: ["*"],
    resource: "*",
    context: {},
    reason,
  }));
}

/** What is in no stack has no say in a call's answer. */
function visible(caller: Caller): Caller {
  const { identity, boundary } = caller;
  return {
    ...caller,
    identity: identity.unseen.length > 0 ? new Policy(identity.rules) : identity,
    boundary: boundary?.unseen.length ? undefined : boundary,
  };
}

/** Those outside the stacks on whom a statement of a resource's policy bears. */
function strangersOf({ principals = {}, conditions }: Rule, accountId: string): Caller[] {
  const named = Object.values(principals)
    .flat()
    .filter((id) => id.includes(":role/") || id.endsWith(".amazonaws.com"));
  const matched = conditions.flatMap(({ key, values }) =>
    key.toLowerCase() === PRINCIPAL.toLowerCase() ? values : [],
  );
  const foreign = (principals.AWS ?? []).flatMap((id) => (id === "*" ? "000000000000" : (accountNamedBy(id) ?? [])));
  return [
    administrator(accountId),
    ...foreign
      .filter((id) => id !== accountId)
      .map((id) => ({ ...administrator(id), name: /^0+$/.test(id) ? "any other account" : `the account ${id}` })),
    ...named.map((id) => outsider(id)),
    ...matched.map((arn) => administrator(accountId, arn)),
  ];
}

/** `whole` stands for a Resource of `*`. */
function callsOf(rule: Rule, whole: string): Call[] {
  const spelled = rule.notAction ? ["*"] : [rule.source.Action].flat().map(String);
  const actions = spelled.flatMap((pattern) => [
    pattern,
    ...NOTABLE.filter(
      (action) => /[*?]/.test(pattern) && matchesWildcards(pattern.toLowerCase(), action.toLowerCase()),
    ),
  ]);
  const resources = [...(rule.resources ?? ["*"]), ...(rule.notResource ? ["*"] : [])].map((arn) =>
    arn === "*" ? whole : arn,
  );
  return contextsOf(rule).flatMap((context) =>
    resources.flatMap((resource) =>
      actions
        .filter(
          (action) => resource === "*" || /^(\*|sts:)/.test(action) || resource.split(":")[2] === action.split(":")[0],
        )
        .map((action) => ({ action, resource, context, ignoreMissing: true })),
    ),
  );
}

/** Requests that meet the conditions: one for each value that any of them lists. */
function contextsOf({ conditions }: Rule): Record<string, string>[] {
  const own = /^(aws:Principal(Arn|Account|IsAWSService)|kms:EncryptionContextKeys)$/i;
  const tests = conditions.filter(({ operator, key }) => !/Not|Null/.test(operator) && !own.test(key));
  const first = Object.fromEntries(tests.map(({ key, values }) => [key, values[0] ?? ""]));
  const contexts = [
    first,
    ...tests.flatMap(({ key, values }) => values.slice(1).map((value) => ({ ...first, [key]: value }))),
  ];
  // A role's policy names the service in any region, and a key's policy in its own.
  return contexts.map((context) => {
    const region = /^arn:aws:ssm:([\w-]+):/.exec(context["kms:EncryptionContext:PARAMETER_ARN"] ?? "")?.[1];
    const via = context["kms:ViaService"];
    return region && via ? { ...context, "kms:ViaService": via.replace("*", region) } : context;
  });
}

function distinct(calls: Call[]): Call[] {
  return [...new Map(calls.map((call) => [JSON.stringify(call), call])).values()];
}
