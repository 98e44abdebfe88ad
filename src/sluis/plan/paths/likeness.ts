// Which roles take the same steps, so that a thousand that may all assume each other are asked as one.
import { remembered } from "../../../common/lists.js";
import { PRINCIPAL } from "../../policy/key-guards.js";
import type { Estate } from "../estate/estate.js";
import { type Caller, isIdentity } from "../estate/roles.js";
import { accountOf } from "../iam/evaluate.js";
import { meaningOf, type Policy, type Rule, takesAction } from "../iam/policy.js";
import { matchesArn, matchesWildcards } from "../iam/wildcards.js";

/** The one key of a request that differs between two roles of an account. */
const OWN_ARN = PRINCIPAL.toLowerCase();

export class Likeness {
  readonly #meanings = new Map<Rule, string>();
  readonly #byKey = new Map<string, Caller>();
  readonly #first = new Map<Caller, Caller>();
  /** Whom the policies of resources name, and the patterns with which they pick callers. */
  readonly #named = new Set<string>();
  readonly #patterns = new Set<string>();
  readonly #actions: string[];
  #hasVariable = false;

  /** Only the statements about `actions` tell two roles apart. */
  constructor(
    private readonly estate: Estate,
    actions: readonly string[],
  ) {
    this.#actions = actions.map((action) => action.toLowerCase());
    for (const rule of estate.guards.all().flatMap(({ policy }) => policy.rules)) {
      if (!this.#meaningOf(rule)) continue;
      for (const id of rule.principalIds) this.#named.add(nameIn(id));
      for (const { key, values } of rule.conditions) {
        if (key.toLowerCase() === OWN_ARN) for (const value of values) this.#patterns.add(value);
      }
      const texts = [...(rule.resources ?? []), ...rule.conditions.flatMap(({ values }) => values)];
      const picks = rule.conditions.flatMap(({ key, values }) => (key.toLowerCase() === OWN_ARN ? values : []));
      this.#hasVariable ||= texts.some((text) => text.toLowerCase().includes(OWN_ARN)) || picks.join().includes("${");
    }
  }

  /** The first role seen that no policy on the way tells apart from this one. That may be itself. */
  of(caller: Caller): Caller {
    return remembered(this.#first, caller, () => {
      const key = this.#keyOf(caller);
      return key === undefined ? caller : remembered(this.#byKey, key, () => caller);
    });
  }

  #keyOf(caller: Caller): string | undefined {
    const { arn, identity, boundary } = caller;
    if (!isIdentity(caller) || caller.type !== "role" || this.#hasVariable || this.#named.has(nameIn(arn)))
      return undefined;
    if (boundary?.gaps.length) return undefined;
    const said = ({ rules }: Policy): string[] => rules.flatMap((rule) => this.#meaningOf(rule) || []);
    const policies = JSON.stringify([said(identity), boundary && said(boundary)]);
    if (policies.toLowerCase().includes(OWN_ARN)) return undefined;
    const picked = [...this.#patterns].flatMap((pattern, index) =>
      matchesWildcards(pattern.toLowerCase(), arn.toLowerCase())
        ? [index, pattern === arn, matchesWildcards(pattern, arn), matchesArn(pattern, arn)]
        : [],
    );
    return [accountOf(arn), caller.kind, this.estate.operators.has(caller), picked, policies].join(" ");
  }

  /** Empty for a statement that has no bearing on the actions. */
  #meaningOf(rule: Rule): string {
    return remembered(this.#meanings, rule, () =>
      this.#actions.some((action) => takesAction(rule, action)) ? meaningOf(rule) : "",
    );
  }
}

/** The same for a role's ARN and for those of its sessions. */
function nameIn(id: string): string {
  const parts = id.split("/");
  return `${accountOf(id)} ${id.includes(":assumed-role/") ? parts[1] : parts.at(-1)}`;
}
