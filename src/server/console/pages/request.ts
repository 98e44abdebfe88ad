// One request, and the decision on it.

import { html } from "hono/html";
import type { Decided, RequestDetails, RequestedChange, RequestInfo } from "../../../api/reviews.js";
import { reachOfRequest } from "../../../changes/preview/edit.js";
import { hasGrant } from "../../../changes/requests/grants.js";
import { isWaiting } from "../../../changes/requests/standing.js";
import { visibleTo } from "../../../client/visibility.js";
import { isLockkeeperError, LockkeeperError } from "../../../common/errors.js";
import { mayApprove, mayOverride, mayReject } from "../decisions.js";
import { wholeDiff } from "../parts/diff.js";
import { field, hidden } from "../parts/form.js";
import type { Page } from "../parts/layout.js";
import { environmentAddress } from "../parts/links.js";
import { aside, type Content, facts, type Html, muted, notice, prose, section } from "../parts/markup.js";
import { reachSection } from "../parts/reach.js";
import { changeReceipt, type Receipt, receiptNotice, withReceipt } from "../parts/receipt.js";
import { refused, unlessUnknown } from "../parts/refused.js";
import { exact, relative } from "../parts/time.js";
import type { TypedForm } from "../typed-form.js";
import { type Answer, positive, type Visit } from "../visit.js";
import { forcedNotice } from "./change.js";
import { reasonOf, statusBadge, titleOf } from "./requests.js";

const COMPARISON = /; see `lockkeeper env diff \S+@(\d+) @(\d+)`/;

const LABELS = { note: "Comment", reason: "Reason for the override" } as const;

export const DECISION_FORM: TypedForm = { labels: LABELS, page: requestPage, submit: submitDecision };

export async function requestPage(visit: Visit, problem?: Content): Promise<Page> {
  const request = await visit.api.request(visit.c.req.param("id") ?? "");
  const { kind, status, changes, author, created, version, environments } = request;
  const [environment = ""] = (environments[0] ?? "").split("@");
  const values = html`<a href="${environmentAddress(environment, "values")}">Go to its values</a>`;
  const ports = { ...visit.services.workspace, caller: visit.user };
  const mayOpen = status === "granted" && author === visit.user.name && (await hasGrant(ports, environments[0] ?? ""));
  return {
    title: titleOf(request),
    under: "/requests",
    body: html`<header class="heading"><h1>${titleOf(request)}</h1>
        <p><bdi>${author}</bdi> asked ${relative(created)}${version > 1 && ` · amended, now at version ${version}`}</p></header>
      ${problem ?? (await receiptNotice(visit))}
      ${mayOpen && notice("info", "You may open it now", values)}
      ${facts(factsOf(request, statusBadge(request)))}
      ${changes.map(changeSection)}
      ${kind === "change" && isWaiting(status) && (await reach(visit, request))}
      ${await decision(visit, request)}`,
  };
}

async function submitDecision(visit: Visit): Promise<Answer> {
  const { c, api, form } = visit;
  const [id, action] = [c.req.param("id") ?? "", form.get("do")];
  const note = form.get("note")?.trim() || undefined;
  try {
    if (action === "reject") {
      const request = await api.rejectRequest(id, { reason: note });
      const title = request.status === "ended" ? "The access has ended" : "The request is closed";
      return await withReceipt(visit, `/requests/${request.id}`, { tone: "good", title });
    }
    // Without one, the use case would take the first.
    const version = positive(form.get("version") ?? "");
    if (!version || (action !== "approve" && action !== "override"))
      throw new LockkeeperError("invalid", "the form does not say what to do");
    const reason = form.get("reason")?.trim() ?? "";
    // An override has no comment of its own.
    const options =
      action === "override" ? { override: reason && note ? `${reason}; ${note}` : reason } : { comment: note };
    const decided = await api.approveRequest(id, { version, ...options });
    return await withReceipt(visit, `/requests/${decided.id}`, receiptOf(decided));
  } catch (error) {
    return requestPage(visit, refused(visit, unlessUnknown(error, "That did not finish"), error));
  }
}

function receiptOf({ status, published, notices }: Decided): Receipt {
  if (status === "applied") return changeReceipt("The change is applied", published, notices);
  if (status === "granted") return { tone: "good", title: "The access is granted" };
  if (status === "pending") return { tone: "good", title: "Your approval is recorded, and the request needs more" };
  return { tone: "warn", title: `Your approval is recorded, but the request is ${status}` };
}

function factsOf(request: RequestInfo, state: Html): [string, Content][] {
  const { description, needs, approvals, closed, until, kind } = request;
  const by =
    closed && html` ${closed.override && "without its approvals "}by <bdi>${closed.by}</bdi> ${relative(closed.at)}`;
  const needed = needs.map(
    ({ environment, approvals, given }) =>
      html`<div>${given} of ${approvals} for ${environment === "*" ? "an environment that you may not read" : environment}</div>`,
  );
  const given = approvals.map(
    ({ by, at, comment }) => html`<div><bdi>${by}</bdi> ${muted(relative(at))}${aside(comment)}</div>`,
  );
  const all: [string, Content][] = [
    ["State", [state, request.status !== "expired" && by, aside(reasonOf(request))]],
    [kind === "open" ? "Reason" : "Note", description],
    ["Gives", kind === "open" && "Every value of the environment, with the secrets that it imports"],
    ["Until", until && exact(until)],
    ["Approvals", needed],
    ["Approved by", given.length > 0 && given],
  ];
  return all.filter(([, value]) => value);
}

function changeSection({ environment, summary, before, after, force }: RequestedChange): Html {
  const [advice = "", from, to] = COMPARISON.exec(summary) ?? [];
  const title = summary === `Change ${environment}` ? `The definition of ${environment}` : summary.replace(advice, "");
  return section(title, [
    force && forcedNotice(),
    advice &&
      html`<a href="${environmentAddress(environment, "diff", { from, to })}">Compare revision ${from} with ${to}</a>`,
    (before ?? after) !== undefined && wholeDiff(`Changes in ${environment}`, before ?? "", after ?? ""),
  ]);
}

async function reach({ services, user }: Visit, { id }: RequestDetails): Promise<Content> {
  try {
    const found = await reachOfRequest({ ...services.workspace, caller: user }, id);
    return found && reachSection(visibleTo(user, found));
  } catch (error) {
    // The request can still be read and rejected.
    if (!isLockkeeperError(error)) throw error;
    return section("What it reaches", notice("warn", "That could not be worked out", visibleTo(user, error.message)));
  }
}

async function decision(visit: Visit, request: RequestDetails): Promise<Content> {
  const { user, form } = visit;
  const { id, version, status, author } = request;
  const isOwn = author === user.name;
  const [approval, override, rejecting] = await Promise.all([
    mayApprove(visit, request),
    mayOverride(visit, request),
    mayReject(visit, request),
  ]);
  if (!approval.isAllowed && !override.isAllowed && !rejecting.isAllowed) return unsent(form, ["note", "reason"]);
  const button = (value: string, label: string, style: string): Html =>
    html`<button class="${style}" name="do" value="${value}">${label}</button>`;
  const formOf = (body: Content): Html =>
    html`<form class="card form" method="post" action="/requests/${id}" autocomplete="off">${hidden({ version })}${body}</form>`;
  const rejection =
    status === "granted" ? "End the access" : status === "lapsed" ? "Close it" : isOwn ? "Withdraw" : "Reject";
  // Enter in the field presses the first button, and must decide nothing.
  const usual = html`<button disabled hidden></button>${field({ label: LABELS.note, name: "note", value: form.get("note") })}
    <div class="buttons">${approval.isAllowed && button("approve", "Approve", "primary")}
      ${status === "approved" && button("approve", "Apply it again", "primary")}${rejecting.isAllowed && button("reject", rejection, "danger")}</div>`;
  const emergency = html`<details ${Boolean(form.get("reason")) && "open"}><summary>In an emergency</summary><div class="stack">
    ${field({ label: LABELS.reason, name: "reason", value: form.get("reason"), hint: "It goes into the audit trail, and is alerted." })}
    <div class="buttons">${button("override", "Go ahead without its approvals", "danger")}</div></div></details>`;
  const pending = approval.isAllowed
    ? "An approval is of exactly what this page shows. The last one puts it into effect."
    : approval.reason
      ? prose(`You cannot approve it: ${approval.reason}.`)
      : "Someone else must approve it.";
  const approved = "It has its approvals, and could not be applied. Applying it again either works or says why not.";
  const hint = status === "pending" ? pending : status === "approved" && approved;
  return [
    section(["Your decision", aside(hint)], formOf([usual, override.isAllowed && emergency])),
    !override.isAllowed && unsent(form, ["reason"]),
  ];
}

/** What was typed into fields that the page no longer has, as when someone else has decided meanwhile. */
function unsent(form: URLSearchParams, names: readonly (keyof typeof LABELS)[]): Content {
  const typed = names.flatMap((name) => (form.get(name) ? [[LABELS[name], form.get(name) ?? ""] as const] : []));
  return typed.length > 0 && section("What you typed", facts(typed));
}
