// What someone may decide on a request. The use cases themselves are asked, and are stopped at their first write, so a
// page offers nothing that they would refuse.
import type { RequestInfo, ReviewsApi } from "../../api/reviews.js";
import { withoutSignIns } from "../../changes/preview/verdict.js";
import { bindUseCases } from "../../client/use-cases.js";
import { Stage } from "../../environments/stage.js";
import { isRefusal } from "./parts/refused.js";
import type { Visit } from "./visit.js";

/** `reason` is the use case's own, and is absent where it was not asked. */
export type Verdict = { readonly isAllowed: boolean; readonly reason?: string };

const NO: Verdict = { isAllowed: false };
const WOULD_WRITE = new Error("the decision would be recorded");

export async function mayApprove(
  visit: Visit,
  { id, version, status, author, approvals }: RequestInfo,
): Promise<Verdict> {
  const { user } = visit;
  const isNew = author !== user.name && approvals.every(({ by }) => by !== user.name);
  if (status !== "pending" || !isNew || !user.maySomewhere("write")) return NO;
  return rehearse(visit, (api) => api.approveRequest(id, { version }));
}

export async function mayOverride(visit: Visit, { id, version, status }: RequestInfo): Promise<Verdict> {
  if (status !== "pending" || !visit.user.maySomewhere("admin")) return NO;
  return rehearse(visit, (api) => api.approveRequest(id, { version, override: "a rehearsal" }));
}

export function mayReject(visit: Visit, { id }: RequestInfo): Promise<Verdict> {
  return rehearse(visit, (api) => api.rejectRequest(id));
}

async function rehearse({ services, user }: Visit, decide: (api: ReviewsApi) => Promise<unknown>): Promise<Verdict> {
  // A request that has got its last approval meanwhile is applied at once, which must reach no store and no target.
  const { ports } = new Stage(withoutSignIns({ ...services.workspace, caller: user }, []));
  try {
    await decide(bindUseCases({ ...ports, audit: { commit: (): Promise<never> => Promise.reject(WOULD_WRITE) } }));
    return NO;
  } catch (error) {
    if (error === WOULD_WRITE) return { isAllowed: true };
    if (isRefusal(error)) return { isAllowed: false, reason: error.message };
    throw error;
  }
}
