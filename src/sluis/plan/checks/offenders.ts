// Asks of every principal whether it can get to something that is forbidden to it.
import { remembered } from "../../../common/lists.js";
import type { Estate } from "../estate/estate.js";
import type { Caller } from "../estate/roles.js";
import { type Route, type Routes, searchOf } from "../paths/search.js";
import { type Exception, type Finding, findingOf, type Tally, withRemainder } from "./findings.js";
import type { Holding, Inquiry } from "./inquiry.js";

/**
 * `inquiryFor` gives what is forbidden to a principal. Each access that it has itself is a finding, and so is the
 * nearest one that it reaches as another.
 */
export function offenders(estate: Estate, inquiryFor: (start: Caller) => Inquiry): Tally {
  const search = searchOf(estate);
  const tally: Tally = { questions: 0, findings: [], exceptions: [] };
  for (const start of estate.principals) {
    const inquiry = inquiryFor(start);
    tally.questions += inquiry.count;
    if (inquiry.count === 0) continue;
    const except = (basis: Exception["basis"], because: string, routes: Routes): void => {
      const [holding, route] = nearest(inquiry, routes) ?? [];
      if (holding && route) tally.exceptions.push({ ...findingOf(start, holding, route), basis, because });
    };
    const { routes, gates, behind } = search.reach(start);
    const because = estate.operators.get(start);
    if (because !== undefined) {
      except("operator", because, routes);
      continue;
    }

    const own = inquiry.of(start);
    const found: Finding[] = own.map((holding) =>
      withRemainder(findingOf(start, holding), (isCovered) => {
        // Others may have more of the same access, which its own finding stood for.
        const rest = {
          of: (caller: Caller) =>
            inquiry
              .of(caller)
              .flatMap((each) => (each.access.what === holding.access.what && inquiry.beyond(each, isCovered)) || []),
        };
        const next = nearest(rest, routes);
        return next && findingOf(start, ...next);
      }),
    );
    const isNew = ({ access }: Holding, { to }: Route): boolean =>
      to !== start && !own.some((each) => each.access.what === access.what && each.truth === true);
    const further = nearest(inquiry, routes, isNew);
    if (further) found.push(findingOf(start, ...further));
    // A reader is entered for what it was given. What it has beyond that, its users have too.
    for (const gate of gates.filter(({ to }) => !estate.operators.has(to))) {
      const [holding, route] = nearest(inquiryFor(gate.to), search.reach(gate.to).routes) ?? [];
      if (holding && route) found.push(findingOf(start, holding, gate, route));
    }
    tally.findings.push(...found);
    if (gates.length > 0 && !found.some(({ status }) => status === "failed")) {
      except("trusted", `may become ${gates.map(({ to }) => to.name).join(", ")}`, behind);
    }
  }
  return tally;
}

type Asked = Pick<Inquiry, "of">;

/** The first certain holding along the routes, or else the first in doubt. */
export function nearest(
  inquiry: Asked,
  { own, shared, adopt }: Routes,
  counts: (holding: Holding, route: Route) => boolean = () => true,
): [Holding, Route] | undefined {
  let doubtful: [Holding, Route] | undefined;
  for (const routes of [own, telling(inquiry, shared)]) {
    for (const route of routes) {
      for (const holding of inquiry.of(route.to)) {
        if (!counts(holding, route)) continue;
        const isCertain = holding.truth === true && route.truth === true;
        if (!isCertain && doubtful) continue;
        const found: [Holding, Route] = [holding, routes === own ? route : adopt(route)];
        if (isCertain) return found;
        doubtful = found;
      }
    }
  }
  return doubtful;
}

const tellingRoutes = new WeakMap<Asked, WeakMap<readonly Route[], Route[]>>();

/** Of routes that many share, those that are the first to an access, or the first to it for certain. */
function telling(inquiry: Asked, routes: readonly Route[]): readonly Route[] {
  if (routes.length === 0) return routes;
  return remembered(
    remembered(tellingRoutes, inquiry, () => new WeakMap()),
    routes,
    () => {
      const seen = new Set<string>();
      return routes.filter(({ to, truth }) => {
        const before = seen.size;
        for (const each of inquiry.of(to)) seen.add(`${each.access.what} ${each.truth === true && truth === true}`);
        return seen.size > before;
      });
    },
  );
}
