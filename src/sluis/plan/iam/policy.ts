import { isPlainObject, mapValues } from "../../../common/json.js";
import { asResource, BLANK, hasBlankPrincipal, holdsBlank, withBlanks } from "./blanks.js";
import { type Doubt, unknown } from "./truth.js";
import { matchesWildcards } from "./wildcards.js";

export interface ConditionTest {
  operator: string;
  key: string;
  values: string[];
}

/** A statement, with every element as a list. */
export interface Rule {
  /** The policy that it is in, in words. */
  policy: string;
  /** Its Sid, or its place counted from 1, as `#3`. */
  sid: string;
  effect: "Allow" | "Deny";
  /** In lower case. */
  actions: string[];
  notAction: boolean;
  /** None in a trust policy. */
  resources: string[] | undefined;
  notResource: boolean;
  /** By kind, such as `AWS` or `Service`. */
  principals: Record<string, string[]> | undefined;
  /** Of every kind. */
  principalIds: string[];
  notPrincipal: boolean;
  /** In a resource's policy: why nobody can tell whom it is for. */
  principalDoubt?: Doubt | undefined;
  conditions: ConditionTest[];
  source: Record<string, unknown>;
}

const ELEMENTS = /^(Sid|Effect|Condition|(Not)?(Action|Resource|Principal))$/;

/** The statements of one or more documents that apply together. */
export class Policy {
  static readonly EMPTY: Policy = new Policy([]);
  readonly #byAction = new Map<string, Rule[]>();

  constructor(
    readonly rules: readonly Rule[],
    /** Why it may have further statements, of any effect. */
    readonly gaps: readonly Doubt[] = [],
    /** What it was joined from. Many principals share a managed policy, and with it the work of searching it. */
    private readonly parts?: readonly Policy[],
  ) {}

  /** A document that cannot be read becomes a gap. `name` completes "statement X of ...". */
  static parse(name: string, json: string): Policy {
    try {
      const { Statement } = JSON.parse(json);
      return new Policy([Statement].flat().map((statement, index) => ruleOf(name, statement, index)));
    } catch {
      return new Policy([], [unknown(`${name} is not a well-formed policy`)]);
    }
  }

  /** One that a further stack could supply. */
  static missing(why: string, isElsewhere?: true): Policy {
    return new Policy(
      [],
      [{ kind: "missing", why, fix: "add its stack with --state", ...(isElsewhere && { isElsewhere }) }],
    );
  }

  /** One that no stack could supply. */
  static unavailable(why: string): Policy {
    return new Policy([], [{ kind: "missing", why }]);
  }

  static join(policies: readonly Policy[]): Policy {
    return new Policy(
      policies.flatMap(({ rules }) => rules),
      policies.flatMap(({ gaps }) => gaps),
      policies,
    );
  }

  /** The most that can be allowed when one of these is in force, and it is not known which. */
  static widest(policies: readonly Policy[]): Policy {
    if (policies.length < 2) return policies[0] ?? Policy.EMPTY;
    const meanings = policies.map(({ rules }) => new Set(rules.map(meaningOf)));
    const rules = policies.flatMap((policy, index) =>
      policy.rules.filter((rule) => {
        const holders = meanings.map((each) => each.has(meaningOf(rule)));
        return holders.indexOf(true) === index && (rule.effect === "Allow" || !holders.includes(false));
      }),
    );
    return new Policy(rules, Policy.join(policies).gaps);
  }

  /** One statement that allows these actions on everything. */
  static allowing(name: string, actions: string[]): Policy {
    return Policy.parse(name, JSON.stringify({ Statement: { Effect: "Allow", Action: actions, Resource: "*" } }));
  }

  /** As far as it could be read. */
  get known(): Policy {
    return this.gaps.length > 0 ? new Policy(this.rules, [], [this]) : this;
  }

  /** The parts of it that are in no stack, each as the reason. */
  get unseen(): string[] {
    return this.gaps.flatMap(({ kind, why }) => (kind === "missing" ? [why] : []));
  }

  rulesFor(action: string): readonly Rule[] {
    let rules = this.#byAction.get(action);
    if (!rules) {
      const name = action.toLowerCase();
      rules =
        this.parts?.flatMap((part) => part.rulesFor(action)) ?? this.rules.filter((rule) => takesAction(rule, name));
      this.#byAction.set(action, rules);
    }
    return rules;
  }
}

/** `action` is in lower case. */
export function takesAction({ actions, notAction }: Rule, action: string): boolean {
  return actions.some((each) => matchesWildcards(each, action)) !== notAction;
}

/** The same for two spellings of one statement. */
export function meaningOf({ effect, notAction, notResource, notPrincipal, ...rule }: Rule): string {
  const lists = [
    rule.actions,
    rule.resources ?? [],
    rule.principalIds,
    rule.conditions.flatMap(({ operator, key, values }) => values.map((value) => `${operator} ${key} ${value}`)),
  ];
  return JSON.stringify([effect, notAction, notResource, notPrincipal, lists.map((list) => [...new Set(list)].sort())]);
}

/** The values that would make a statement's conditions on a key hold, or with `negated`, fail. */
export function valuesFor({ conditions }: Rule, key: string, negated: boolean = false): string[] {
  return conditions.flatMap((test) =>
    test.key.toLowerCase() === key.toLowerCase() && test.operator !== "Null" && /Not/.test(test.operator) === negated
      ? test.values
      : [],
  );
}

function ruleOf(policy: string, value: unknown, index: number): Rule {
  const source = objectOf(value);
  const { Sid, Effect, Condition = {} } = source;
  const either = (name: string): unknown => {
    if (name in source && `Not${name}` in source) throw new TypeError(name);
    return name in source ? source[name] : source[`Not${name}`];
  };
  if (Effect !== "Allow" && Effect !== "Deny") throw new TypeError("Effect");
  if (!Object.keys(source).every((key) => ELEMENTS.test(key))) throw new TypeError("element");
  if (holdsBlank(either("Action"))) throw new TypeError("Action");
  const [resource, principal] = [either("Resource"), either("Principal")];
  const principals =
    principal === undefined
      ? undefined
      : mapValues(principal === "*" ? { AWS: "*" } : objectOf(principal ?? {}), valuesOf);
  return {
    policy,
    sid: typeof Sid === "string" && Sid !== "" ? Sid : `#${index + 1}`,
    effect: Effect,
    actions: listOf(either("Action")).map((action) => action.toLowerCase()),
    notAction: "NotAction" in source,
    // JSON drops an element that has no value, and only a statement with a principal can do without this one.
    resources: resource === undefined && principal !== undefined ? undefined : valuesOf(resource).map(asResource),
    notResource: "NotResource" in source,
    principals,
    principalIds: Object.values(principals ?? {}).flat(),
    notPrincipal: "NotPrincipal" in source,
    principalDoubt: doubtAbout(principals ?? {}, "NotPrincipal" in source),
    conditions: Object.entries(objectOf(Condition)).flatMap(([operator, tests]) => {
      const given = Object.entries(objectOf(tests)).map(([key, values]) => ({
        operator,
        key,
        values: valuesOf(values),
      }));
      // JSON drops a key that has no value.
      return given.length > 0 ? given : [{ operator, key: `a key of ${operator} that has no value`, values: [BLANK] }];
    }),
    source,
  };
}

function doubtAbout(principals: Record<string, string[]>, isNegated: boolean): Doubt | undefined {
  if (isNegated) return unknown("NotPrincipal is not supported");
  if (principals.CanonicalUser) return unknown("a CanonicalUser principal is not supported");
  return hasBlankPrincipal(principals)
    ? unknown("its principal is not known, or is not an account or an ARN")
    : undefined;
}

function valuesOf(value: unknown): string[] {
  return listOf([value].flat().map((each) => each ?? BLANK)).map(withBlanks);
}

function objectOf(value: unknown): Record<string, unknown> {
  if (!isPlainObject(value)) throw new TypeError("not an object");
  return value;
}

function listOf(value: unknown): string[] {
  const values = [value].flat();
  if (values.some((each) => each === undefined || typeof each === "object")) throw new TypeError("not text");
  return values.map(String);
}
