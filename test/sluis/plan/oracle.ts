// An independent evaluator of IAM policies. Its licence is the AGPL, so nothing outside the tests may import it.
import { createValidatedPolicy } from "@cloud-copilot/iam-policy";
import { runUnsafeSimulation } from "@cloud-copilot/iam-simulate";
import { remembered } from "../../../src/common/lists.js";
import { type Answer, requestKeys } from "../../../src/sluis/plan/estate/estate.js";
import type { Guard, Principal } from "../../../src/sluis/plan/iam/evaluate.js";
import type { Policy } from "../../../src/sluis/plan/iam/policy.js";

export interface Asked {
  action: string;
  resource: string;
  context: Record<string, string | string[]>;
}

const documentOf = ({ rules }: Policy) => ({ Version: "2012-10-17", Statement: rules.map(({ source }) => source) });

export function oracleAllows(principal: Principal, { action, resource, context }: Asked, guard: Guard): boolean {
  const named = (policy: Policy) => [{ name: "policy", policy: documentOf(policy) }];
  // It fails on a resource's policy without a name, and this is the only way to give one.
  const resourcePolicy = createValidatedPolicy(documentOf(guard.policy), () => [], { name: "policy" });
  const verdict = runUnsafeSimulation(
    {
      request: {
        principal: principal.arn,
        action,
        resource: { resource, accountId: guard.accountId },
        contextVariables: context,
      },
      identityPolicies: named(principal.identity),
      permissionBoundaryPolicies: principal.boundary && named(principal.boundary),
      resourcePolicy: guard.policy.rules.length > 0 ? resourcePolicy : undefined,
      serviceControlPolicies: [],
      resourceControlPolicies: [],
    },
    {},
  );
  return verdict === "Allowed";
}

const [numbers, numbered] = [new Map<string, number>(), new WeakMap<Policy, number>()];

/** The same for two policies with the same statements. */
function numberOf(policy: Policy): number {
  return remembered(numbered, policy, () =>
    remembered(numbers, JSON.stringify(documentOf(policy)), () => numbers.size),
  );
}

/** By question, since many paths share a hop and the oracle is slow. */
export const verdicts = new Map<string, boolean>();

/** The calls of a reported path that the oracle refuses, each judged on the policies that its caller then has. */
export function refusedCalls(answers: readonly Answer[]): string[] {
  return answers.flatMap((answer) => {
    const { caller, call, guard } = answer;
    const context = Object.fromEntries(Object.entries(requestKeys(answer)).filter(([, value]) => value.length > 0));
    const asked = { action: call.action, resource: call.resource, context };
    const policies = [caller.identity, caller.boundary, guard.policy].map((policy) => policy && numberOf(policy));
    const question = JSON.stringify([caller.arn, policies, guard.accountId, asked]);
    const allowed = remembered(verdicts, question, () => oracleAllows(caller, asked, guard));
    return allowed ? [] : [`${caller.name} ${call.action} ${call.resource}`];
  });
}
