import { remembered } from "../../../common/lists.js";
import { hasPolicies } from "../iam/evaluate.js";
import type { Rule } from "../iam/policy.js";
import { matchesWildcards } from "../iam/wildcards.js";
import type { Answer } from "./estate.js";
import type { Caller } from "./roles.js";

export interface DecidingStatement {
  policy: string;
  /** The Sid, or the statement's place, as `#3`. */
  sid: string;
  /** Of a long list of actions, it has only those that take in the call. */
  statement: Record<string, unknown>;
}

export interface Explanation {
  /** `unknown` is "cannot tell"; `missing` is that too, for want of a policy. */
  verdict: "allowed" | "denied" | "unknown" | "missing";
  reason: string;
  statements: DecidingStatement[];
}

const MOST_ACTIONS = 40;
const quotes = new WeakMap<Rule, Map<string, Rule["source"]>>();

export function explain(caller: Caller, { allowed, rules: applying, lacking, guard, call }: Answer): Explanation {
  if (typeof allowed !== "boolean") return { verdict: allowed.kind, reason: allowed.why, statements: [] };
  // A token or a service has no policy of its own, whatever stands in for one.
  const rules = hasPolicies(caller.arn) ? applying : applying.filter((rule) => !caller.identity.rules.includes(rule));
  const verdict = allowed ? "allowed" : "denied";
  const statements = rules.map((rule) => ({ policy: rule.policy, sid: rule.sid, statement: quote(rule, call.action) }));
  if (!lacking) return { verdict, reason: `${verdict} by ${rules.map(cite).join(" and ")}`, statements };
  const sides = {
    identity: `the policies of ${caller.name}`,
    boundary: `the permissions boundary of ${caller.name}`,
    resource: guard.name || "the resource's own policy",
  };
  return { verdict, reason: `no statement in ${sides[lacking]} allows it`, statements };
}

/** One statement of ReadOnlyAccess has over a thousand actions. */
function quote(rule: Rule, action: string): Rule["source"] {
  if (rule.notAction || rule.actions.length <= MOST_ACTIONS) return rule.source;
  return remembered(
    remembered(quotes, rule, () => new Map()),
    action,
    () => {
      const matches = (_: unknown, at: number): boolean =>
        matchesWildcards(rule.actions[at] as string, action.toLowerCase());
      return { ...rule.source, Action: (rule.source.Action as string[]).filter(matches) };
    },
  );
}

function cite({ sid, policy }: Rule): string {
  return `${sid} in ${policy}`;
}
