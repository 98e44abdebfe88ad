import { html } from "hono/html";
import type { ApprovalReport, Approved } from "../../../api/rotation.js";
import { LockkeeperError } from "../../../common/errors.js";
import { requireRight } from "../../../environments/caller.js";
import { choice, hidden, reloadsAs } from "../parts/form.js";
import type { Page } from "../parts/layout.js";
import { environmentAddress } from "../parts/links.js";
import { aside, type Content, capitalised, empty, muted, notice, prose, section } from "../parts/markup.js";
import { unlessUnknown } from "../parts/refused.js";
import { publishedPart } from "../parts/timeline.js";
import { refusal } from "../visit.js";
import { type EnvironmentVisit, environmentFrame } from "./environment.js";

/** Shows what waits for a person's word: everything, or what the address names. */
export async function approvePage(visit: EnvironmentVisit, result?: Content): Promise<Page> {
  requireRight(visit.user, "write", visit.environment);
  const form = await waiting(visit).then(
    (found) => approvalForm(visit, found),
    (error: unknown) => refusal(visit, "You cannot approve this now", error),
  );
  const effect = "Approving sends secrets to these addresses, or lets what is there be overwritten.";
  return environmentFrame(visit, "summary", [result, section(["Waiting for approval", aside(effect)], form)]);
}

export async function submitApproval(visit: EnvironmentVisit): Promise<Page> {
  const { api, user, form, environment } = visit;
  requireRight(user, "write", environment);
  let result: Content;
  try {
    const names = form.getAll("name");
    // To the use case, no name means every one.
    if (names.length === 0) throw new LockkeeperError("invalid", "Choose what to approve.");
    const report = await api.approve(environment, { names, shown: (form.get("shown") ?? "").split(" ") });
    if (report.approved.length === 0) throw new LockkeeperError("stale", "What you chose no longer waits.");
    result = outcome(report);
  } catch (error) {
    result = refusal(visit, unlessUnknown(error, "Nothing was approved"), error);
  }
  return approvePage(visit, [reloadsAs(environmentAddress(environment, "approve")), result]);
}

async function waiting({ api, c, environment }: EnvironmentVisit): Promise<Approved[]> {
  return (await api.approve(environment, { names: c.req.queries("name"), dryRun: true })).approved;
}

function approvalForm({ c, environment }: EnvironmentVisit, items: readonly Approved[]): Content {
  const { search } = new URL(c.req.url);
  const everything = environmentAddress(environment, "approve");
  if (items.length === 0 && search)
    return empty("That does not wait for approval", html`<a href="${everything}">See whether anything else does</a>`);
  if (items.length === 0) return empty("Nothing here waits for approval");
  const choices = [...new Set(items.map(({ name }) => name))].map((name) => {
    const own = items.filter((item) => item.name === name);
    const label = html`<code>${name}</code> ${muted([...new Set(own.map(({ kind }) => kind))].join(" and "))}`;
    const hint = prose(own.map(({ message }) => `${capitalised(message)}.`).join(" "));
    return choice({ type: "checkbox", name: "name", value: name, checked: false, label, hint });
  });
  return html`<form class="card form" method="post" action="${everything}${search}">
    ${hidden({ shown: items.map(({ digest }) => digest).join(" ") })}
    <fieldset><legend>I have checked</legend>${choices}</fieldset>
    <div class="buttons"><button class="primary">Approve</button><a href="${environmentAddress(environment)}">Cancel</a></div>
  </form>`;
}

function outcome({ environment, approved, published }: ApprovalReport): Content {
  const names = [...new Set(approved.map(({ name }) => name))].join(", ");
  const failed = published.some(({ status }) => status === "failed");
  const written = published.filter(({ status }) => status !== "unchanged");
  return [
    notice(failed ? "warn" : "good", `Approved ${names}`, failed && "A target could not be written."),
    written.length > 0 && html`<div class="card">${written.map((target) => publishedPart(target, environment))}</div>`,
  ];
}
