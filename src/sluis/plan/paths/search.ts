// Whom a principal can come to act as, by chains of any length.
import { remembered } from "../../../common/lists.js";
import type { Estate } from "../estate/estate.js";
import { type Caller, EVERYTHING, isBuiltIn, isIdentity, type Role } from "../estate/roles.js";
import { accountOf } from "../iam/evaluate.js";
import { and, type Truth } from "../iam/truth.js";
import { Edits } from "./edits.js";
import { Likeness } from "./likeness.js";
import { type Step, Steps } from "./steps.js";
import { STEP_ACTIONS } from "./techniques.js";

/** How one principal is reached. */
export interface Route {
  to: Caller;
  /** Never false. */
  truth: Truth;
  /** The last step. None for the start itself. */
  readonly step?: Step;
  /** What that step needs: whoever takes it, and for an edit, whoever is edited. */
  after: Route[];
}

/**
 * Routes from one principal, itself first. Roles that can all assume each other get to the same places, so they keep
 * one list between them, found from the first of them.
 */
export interface Routes {
  own: readonly Route[];
  shared: readonly Route[];
  /** A shared route as it leads from this principal. */
  adopt(route: Route): Route;
}

export interface Reach {
  /** Those that it answers for: the certain ones first, each kind nearest first. */
  routes: Routes;
  /** The operators, readers and the like whose trust is meant for it. */
  gates: Route[];
  /** What lies behind the gates, and so is not in `routes`. */
  behind: Routes;
  /** Everyone whom it can act as, whether that is meant or not. */
  all: Routes;
}

function unshared(own: Route[]): Routes {
  return { own, shared: [], adopt: (route) => route };
}

/** A route whose last step was found for a like caller. Few are ever shown, so it is retaken only when asked for. */
class SharedRoute implements Route {
  readonly to: Caller;
  #step: Step;

  constructor(
    private readonly steps: Steps,
    step: Step,
    readonly after: [Route],
  ) {
    this.to = step.to;
    this.#step = step;
  }

  get step(): Step {
    this.#step = this.steps.retaken(this.#step, this.after[0].to);
    return this.#step;
  }

  /** A doubt names the statement that it comes from. */
  get truth(): Truth {
    const before = this.after[0].truth;
    return before !== true || this.#step.truth === true ? before : this.step.truth;
  }
}

const searches = new WeakMap<Estate, Search>();

export function searchOf(estate: Estate): Search {
  return remembered(searches, estate, () => new Search(estate));
}

/** A route's steps, each after those that it needs. */
export function stepsOf(route: Route): Step[] {
  const steps: Step[] = [];
  const done = new Set<Route>();
  for (const pending = [route]; pending.length > 0; ) {
    const next = pending.at(-1) as Route;
    const needed = next.after.find((each) => !done.has(each));
    if (needed) pending.push(needed);
    else {
      done.add(pending.pop() as Route);
      if (next.step) steps.push(next.step);
    }
  }
  return steps;
}

export class Search {
  readonly #steps: Steps;
  readonly #edits: Edits;
  /** In the roles that they may assume, and in all their steps. */
  readonly #alike: Record<"assuming" | "throughout", Likeness>;
  readonly #reach = new Map<Caller, Reach>();
  readonly #toHub = new Map<Caller, Step | false>();

  constructor(private readonly estate: Estate) {
    this.#steps = new Steps(estate);
    this.#alike = {
      assuming: new Likeness(estate, ["sts:AssumeRole"]),
      throughout: new Likeness(estate, STEP_ACTIONS),
    };
    this.#edits = new Edits(estate, this.#steps.administrators);
  }

  reach(start: Caller): Reach {
    return remembered(this.#reach, start, () => {
      const toHub = this.#stepToHub(start);
      return toHub && toHub.to !== start ? this.#borrow(start, toHub) : this.#search(start);
    });
  }

  #search(start: Caller): Reach {
    const mayBeTrusted = !isBuiltIn(start) && start.type !== "public" && !this.estate.operators.has(start);
    const meant = mayBeTrusted
      ? this.#closure(start, (step, from) => step.isMeant && !this.#isGate(start, from), false)
      : [];
    const gates = meant.filter(({ to }) => this.#isGate(start, to));
    const routes = this.#routes(start, (step) => !(step.isMeant && gates.some(({ to }) => to === step.to)));
    const all = gates.length === 0 ? routes : this.#routes(start, () => true);
    const answered = new Set(routes.map(({ to }) => to));
    const behind = all.filter(({ to }) => !answered.has(to));
    return { routes: unshared(routes), gates, behind: unshared(behind), all: unshared(all) };
  }

  /** For one of several like roles that can all assume each other: the step to the first of them, their hub. */
  #stepToHub(start: Caller): Step | false {
    if (!isIdentity(start) || start.kind !== "other") return false;
    const like = this.#alike.assuming.of(start);
    const assumptions = this.#steps.assumptions(like);
    const isMember = ({ to, truth }: Step): boolean => truth === true && this.#alike.assuming.of(to) === like;
    if (assumptions.get(start)?.truth !== true) return false;
    return remembered(this.#toHub, like, () => [...assumptions.values()].find(isMember) ?? false);
  }

  /** The hub's reach as that of a role which can assume the hub, and which the hub can assume. */
  #borrow(start: Caller, toHub: Step): Reach {
    const { routes, gates, behind, all } = this.reach(toHub.to);
    const root: Route = { to: start, truth: true, after: [] };
    const adopted = new Map<Route, Route>();
    const assumptions = this.#steps.assumptions(this.#alike.assuming.of(start));
    const viaHub = new SharedRoute(this.#steps, toHub, [root]);
    const adopt = (route: Route): Route =>
      remembered(adopted, route, () => {
        const { to, step, after } = route;
        if (to === start) return root;
        if (!step) return viaHub;
        // What the hub assumes, this role assumes too.
        const direct = after.length === 1 && !after[0]?.step && assumptions.get(to);
        if (direct && direct.does === step.does) return new SharedRoute(this.#steps, direct, [root]);
        const earlier = after.map(adopt);
        return { to, step, after: earlier, truth: and(...earlier.map(({ truth }) => truth), step.truth) };
      });
    // Its own further steps go first, or a finding would show the way by another role that has the same.
    const others = this.#steps.others(this.#alike.throughout.of(start), assumptions);
    const own = [root, ...others.map((step) => new SharedRoute(this.#steps, step, [root]))];
    return {
      routes: { own, shared: routes.own, adopt },
      gates: gates.map(adopt),
      behind: { own: [], shared: behind.own, adopt },
      all: { own, shared: all.own, adopt },
    };
  }

  /** Whether a principal is there to be entered by those whom its trust names. */
  #isGate(start: Caller, principal: Caller): boolean {
    if (principal === start) return false;
    if (this.estate.operators.has(principal)) return true;
    const kind = isIdentity(principal) ? principal.kind : undefined;
    return kind === "reader" || kind === "audit-observer" || (kind === "pod" && start.type === "federated");
  }

  #routes(start: Caller, isOpen: (step: Step) => boolean): Route[] {
    let hasDoubts = false;
    const certain = this.#closure(start, (step) => {
      hasDoubts ||= step.truth !== true;
      return step.truth === true && isOpen(step);
    });
    if (!hasDoubts) return certain;
    const held = new Set(certain.map(({ to }) => to));
    return [...certain, ...this.#closure(start, isOpen).filter(({ to }) => !held.has(to))];
  }

  /** Breadth first. One who holds several principals may edit any of them as any other. */
  #closure(start: Caller, isOpen: (step: Step, from: Caller) => boolean, withEdits: boolean = true): Route[] {
    const routes = new Map<Caller, Route>([[start, { to: start, truth: true, after: [] }]]);
    const take = (step: Step, ...after: Route[]): void => {
      if (routes.has(step.to) || !isOpen(step, step.from)) return;
      routes.set(step.to, { to: step.to, truth: and(...after.map(({ truth }) => truth), step.truth), step, after });
    };
    const [editors, identities]: [Route[], Route[]] = [[], []];
    // An administrator can become anyone in its account, so no edit adds to what it has.
    const administered = new Set<string>();
    const edit = (editor: Route, target: Route): void => {
      const account = accountOf(target.to.arn);
      if (administered.has(account)) return;
      for (const step of this.#edits.of(editor.to, target.to as Role)) take(step, editor, target);
      if (routes.has(this.#steps.administrators.get(account) as Caller)) administered.add(account);
    };
    const followed = new Set<object>();
    for (const route of routes.values()) {
      const { to } = route;
      if (withEdits) {
        if (to.identity === EVERYTHING && !to.boundary && !to.isGuest) administered.add(accountOf(to.arn));
        if (isIdentity(to)) identities.push(route);
        if (this.#edits.isEditor(to)) {
          for (const target of identities.toReversed()) edit(route, target);
          editors.push(route);
        }
        if (isIdentity(to)) for (const editor of editors) edit(editor, route);
      }
      const [assuming, throughout] = [this.#alike.assuming.of(to), this.#alike.throughout.of(to)];
      const assumptions = this.#steps.assumptions(assuming);
      const follow = (steps: Iterable<Step>): void => {
        for (const step of steps) {
          if (step.from === to) take(step, route);
          else if (!routes.has(step.to) && isOpen(step, to))
            routes.set(step.to, new SharedRoute(this.#steps, step, [route]));
        }
      };
      const others = this.#steps.others(throughout, assumptions);
      for (const steps of [assumptions, others]) if (!followed.has(steps)) follow(steps.values());
      followed.add(assumptions).add(others);
    }
    return [...routes.values()];
  }
}
