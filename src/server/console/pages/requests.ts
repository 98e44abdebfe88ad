// The inbox, and asking to open an environment.

import { html } from "hono/html";
import type { RequestInfo, RequestStatus } from "../../../api/reviews.js";
import { isWaiting } from "../../../changes/requests/standing.js";
import { mapLimited } from "../../../common/concurrency.js";
import { mayApprove } from "../decisions.js";
import { field } from "../parts/form.js";
import { menu, type Page } from "../parts/layout.js";
import { address } from "../parts/links.js";
import { aside, badge, type Content, capitalised, count, empty, type Html, type Tone } from "../parts/markup.js";
import { withReceipt } from "../parts/receipt.js";
import { refused, unlessUnknown } from "../parts/refused.js";
import { olderPager, PAGE_SIZE, table } from "../parts/table.js";
import { relative } from "../parts/time.js";
import type { TypedForm } from "../typed-form.js";
import type { Answer, Visit } from "../visit.js";

const STATUSES: Record<RequestStatus, [Tone, string]> = {
  pending: ["info", "Waiting"],
  approved: ["warn", "Approved, not applied"],
  applied: ["good", "Applied"],
  granted: ["good", "Granted"],
  expired: ["quiet", "Expired"],
  ended: ["quiet", "Ended"],
  rejected: ["quiet", "Rejected"],
  lapsed: ["warn", "Lapsed"],
};

export const OPEN_REQUEST_FORM: TypedForm = {
  labels: { environment: "Environment", duration: "For how long", description: "Reason" },
  page: openRequestPage,
  submit: submitOpenRequest,
};

export async function requestsPage(visit: Visit): Promise<Page> {
  const { api, query } = visit;
  const [all, environment] = [query.all ? "1" : undefined, query.environment || undefined];
  const found = await api.requests({ all: Boolean(all), environment, before: query.before, limit: PAGE_SIZE + 1 });
  const rows = await mapLimited(found.slice(0, PAGE_SIZE), 4, async (request) => ({
    ...request,
    state: [statusBadge(request), aside(await progressOf(visit, request))],
  }));
  const list = table("Requests", rows, [
    {
      title: "Request",
      kind: "lead",
      cell: (request) => html`<a href="/requests/${request.id}">${titleOf(request)}</a>${aside(request.description)}`,
    },
    { title: "State", cell: ({ state }) => state },
    { title: "Asked by", cell: ({ author }) => html`<bdi>${author}</bdi>` },
    { title: "Asked", cell: ({ created }) => relative(created) },
  ]);
  const tab = (which?: string): string => address("/requests", { all: which, environment });
  const scope = environment
    ? html`Those that concern ${environment}. <a href="${address("/requests", { all })}">Show every environment</a>`
    : "Changes that need approval, and requests to open an environment";
  return {
    title: "Requests",
    under: "/requests",
    body: html`<div class="bar"><header class="heading"><h1>Requests</h1><p>${scope}</p></header>
        <a class="button" href="${address("/open-request", { environment })}">Ask to open…</a></div>
      <div class="tabs">${menu(
        "Requests",
        [
          [tab(), "Undecided"],
          [tab("1"), "All"],
        ],
        tab(all),
      )}</div>
      ${rows.length > 0 ? list : empty(all ? "There are no requests" : "No request waits")}
      ${olderPager("/requests", query, found.length > PAGE_SIZE ? rows.at(-1)?.id : undefined)}`,
  };
}

export async function openRequestPage({ form, query }: Visit, problem?: Content): Promise<Page> {
  const environment = form.get("environment") ?? query.environment;
  return {
    title: "Ask to open",
    under: "/requests",
    body: html`<header class="heading"><h1>Ask to open an environment</h1>
        <p>Once its writers have approved, you can reveal its values for the time that you ask for.</p></header>${problem}
      <form class="card form" method="post" action="/open-request">
        <div class="fields">${field({ label: "Environment", name: "environment", value: environment, hint: "Such as shop/prod" })}
          ${field({ label: "For how long", name: "duration", value: form.get("duration") ?? "1h", hint: "Such as 30m, and at most 7d" })}</div>
        ${field({ label: "Reason", name: "description", value: form.get("description") })}
        <div class="buttons"><button class="primary">Ask for access</button><a href="/requests">Cancel</a></div>
      </form>`,
  };
}

async function submitOpenRequest(visit: Visit): Promise<Answer> {
  const text = (name: string): string => visit.form.get(name)?.trim() ?? "";
  try {
    const options = { duration: text("duration"), description: text("description") || undefined };
    const { id } = await visit.api.requestToOpen(text("environment"), options);
    return await withReceipt(visit, `/requests/${id}`, { tone: "good", title: "You have asked for this access" });
  } catch (error) {
    return openRequestPage(visit, refused(visit, unlessUnknown(error, "The request was not made"), error));
  }
}

export function titleOf({ kind, environments, duration }: RequestInfo): string {
  const what = environments.length > 2 ? count(environments.length, "environment") : environments.join(" and ");
  return kind === "open" ? `Open ${what} for ${duration}` : `Change ${what}`;
}

export function statusBadge({ status, author, closed, reason }: RequestInfo): Html {
  if (status === "rejected" && closed?.by === author) return badge("quiet", "Withdrawn");
  // One that has a reason without an override is a grant that opens nothing now.
  return status === "granted" && reason && !closed?.override ? badge("warn", "Granted") : badge(...STATUSES[status]);
}

/** A lapse's reason can start with a name, whose case must stay. */
export function reasonOf({ status, reason }: RequestInfo): string | undefined {
  return reason && (status === "lapsed" ? `Because ${reason}` : capitalised(reason));
}

async function progressOf(visit: Visit, request: RequestInfo): Promise<Content> {
  const { status, needs } = request;
  if (status === "lapsed" || status === "granted") return reasonOf(request);
  const lacking = Math.max(0, ...needs.map(({ approvals, given }) => approvals - given));
  return (
    isWaiting(status) &&
    lacking > 0 &&
    `Needs ${count(lacking, "more approval")}${(await mayApprove(visit, request)).isAllowed ? "; you can give one" : ""}`
  );
}
