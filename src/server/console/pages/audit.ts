import { html } from "hono/html";
import type { AuditFilter, AuditRecord, AuditVerdict } from "../../../api/audit.js";
import { DAY } from "../../../common/duration.js";
import { ifFound, isLockkeeperError, LockkeeperError } from "../../../common/errors.js";
import { timestamp } from "../../../common/time.js";
import { type Findings, searchAudit } from "../../../environments/audit/read.js";
import { auditedBy, parseTime } from "../../../environments/audit/selection.js";
import { field, reloadsAs } from "../parts/form.js";
import type { Page } from "../parts/layout.js";
import { address, environmentAddress, type Query } from "../parts/links.js";
import { aside, type Content, clipped, count, empty, type Html, muted, notice, section } from "../parts/markup.js";
import { olderPager, PAGE_SIZE, table } from "../parts/table.js";
import { exact } from "../parts/time.js";
import type { TypedForm } from "../typed-form.js";
import { type Answer, positive, refusal, type Visit } from "../visit.js";
import { environmentFrame, inEnvironment } from "./environment.js";

const FIELDS = ["actor", "environment", "path", "action", "address", "since", "until"] as const;
type Typed = Partial<Record<(typeof FIELDS)[number], string>>;

export const VERIFY_FORM: TypedForm = { labels: { head: "An earlier head" }, page: auditPage, submit: verifyAudit };

export async function auditPage(visit: Visit, verdict?: Content): Promise<Page> {
  const verify = html`<form class="search" method="post" action="/audit">
    <input name="head" value="${visit.form.get("head")}" aria-label="An earlier head, if you kept one" placeholder="An earlier head (optional)" autocomplete="off" spellcheck="false">
    <button>Verify the chain</button></form>`;
  return {
    title: "Audit trail",
    under: "/audit",
    body: html`<div class="bar">
        <header class="heading"><h1>Audit trail</h1><p>Who did what, newest first. For an audit, make a <a href="/report">secrets report</a>.</p></header>
        ${visit.user.may("audit") && verify}
      </div>${verdict}${await trail(visit)}`,
  };
}

async function verifyAudit(visit: Visit): Promise<Page> {
  const head = visit.form.get("head")?.trim() || undefined;
  const verdict = await visit.api.verifyAudit({ head }).then(
    (found) => describe(found, head !== undefined),
    (error: unknown) => refusal(visit, "The chain was not verified", error),
  );
  return auditPage(visit, [reloadsAs("/audit"), verdict]);
}

/** The trail of a deleted environment is on the main page. */
export async function environmentAuditPage(visit: Visit): Promise<Answer> {
  const within = await ifFound(inEnvironment(visit));
  const { project, name } = visit.c.req.param();
  if (!within) return { redirect: address("/audit", { environment: `${project}/${name}` }) };
  return environmentFrame(within, "audit", section("Audit trail", await trail(within, within.environment)));
}

function describe({ ok, records, head, prunedThrough, error }: AuditVerdict, hasHead: boolean): Html {
  if (!ok) return notice("bad", "The chain is broken", `After ${count(records, "sound record")}: ${error}.`);
  const last =
    head &&
    html`${prunedThrough && "Older records were pruned. "}Its head is <code>${head.hash}</code>. Keep it elsewhere, and give it here later to see whether the whole store was put back.`;
  return notice(
    "good",
    `The chain is intact, with ${count(records, "record")}${hasHead ? ", and holds that head" : ""}`,
    last,
  );
}

function typedIn(query: Visit["query"]): Typed {
  return Object.fromEntries(FIELDS.map((name) => [name, query[name]?.trim() || undefined]));
}

/** The form's last day counts whole. */
export function filterOf(query: Visit["query"]): AuditFilter {
  const typed = typedIn(query);
  const since = typed.since === undefined ? undefined : parseTime("“From”", typed.since);
  const until =
    typed.until === undefined ? undefined : parseTime("“To”", typed.until) + (typed.until.length === 10 ? DAY : 0);
  if (since !== undefined && until !== undefined && since >= until)
    throw new LockkeeperError("invalid", "“From” is later than “To”.");
  return { ...typed, until: until === undefined ? undefined : timestamp(Math.min(until, Date.UTC(9999, 11, 31))) };
}

/** A page for one environment has that one alone, even if another's name differs only in letter case. */
export function find({ c, services, user, query }: Visit, filter: AuditFilter): Promise<Findings> {
  c.env.attempt = { action: "audit" };
  const exactName = c.req.param("name") !== undefined || query.exactly !== undefined;
  const ports = { ...services.workspace, caller: user };
  return searchAudit(ports, { ...filter, forgiving: true, exactName }, { looksAhead: true });
}

async function trail(visit: Visit, only?: string): Promise<Content> {
  const { user } = visit;
  const query = { ...visit.query, ...(only && { environment: only }) };
  const typed = typedIn(query);
  const here = only ? environmentAddress(only, "audit") : "/audit";
  const form = html`<form class="card fields filters" role="search" aria-label="Audit trail" action="${here}">
    ${field({ label: "Actor", name: "actor", value: typed.actor, placeholder: "Part of a name" })}
    ${!only && field({ label: "Environment", name: "environment", value: typed.environment, placeholder: "shop/prod, shop/*" })}
    ${field({ label: "Path", name: "path", value: typed.path, placeholder: "db.current" })}
    ${field({ label: "Action", name: "action", value: typed.action, placeholder: "reveal, refused" })}
    ${field({ label: "Address", name: "address", value: typed.address })}
    ${field({ label: "From, in UTC", name: "since", value: typed.since, type: "date" })}
    ${field({ label: "To, in UTC", name: "until", value: typed.until, type: "date" })}
    <div class="buttons"><button class="primary">Filter</button><a href="${here}">Clear</a></div></form>`;
  let found: Findings;
  try {
    found = await find(visit, { ...filterOf(query), before: positive(visit.query.before), limit: PAGE_SIZE });
  } catch (error) {
    // An auditor keeps the form, to mend what they typed.
    if (!user.maySomewhere("audit") || !isLockkeeperError(error)) throw error;
    return [form, refusal(visit, "Nothing was searched", error)];
  }
  const { records, next, unreadable } = found;
  const list = table("Audit trail", records, [
    { title: "Action", kind: "lead", cell: ({ action }) => html`<code>${action}</code>` },
    { title: "Time", cell: ({ at }) => exact(at) },
    { title: "Actor", cell: (record) => html`<bdi>${record.actor}</bdi>${aside(record.address)}` },
    !only && {
      title: "Environment",
      cell: ({ environment }) =>
        environment && html`<a href="${environmentAddress(environment, "audit")}">${environment}</a>`,
    },
    { title: "Details", cell: detailsOf },
  ]);
  const exports = ["csv", "json"].map((format) => {
    const href = address("/audit/export", { ...typed, exactly: only && "1", format });
    return html`<a class="button small" href="${href}">Export as ${format.toUpperCase()}</a>`;
  });
  const isWhole = next === undefined && visit.query.before === undefined;
  const total = isWhole ? count(records.length, "record") : `${count(records.length, "record")} on this page`;
  const nothing = `No ${visit.query.before === undefined ? "" : "older "}record ${unreadable.length > 0 ? "that can be read " : ""}matches`;
  return [
    form,
    unreadable.length > 0 &&
      notice(
        "bad",
        `${count(unreadable.length, "record")} cannot be read`,
        `The newest is number ${unreadable[0]}. Verifying the chain shows what is wrong.`,
      ),
    limitsOf(visit, found, typed, here, only),
    records.length > 0
      ? html`<div class="bar">${muted(total)}<div class="buttons">${exports}</div></div><div class="trail">${list}</div>`
      : empty(nothing),
    olderPager(here, visit.query, next),
  ];
}

/** What the search has not covered. */
function limitsOf({ user }: Visit, { prunedThrough }: Findings, typed: Typed, here: string, only?: string): Content {
  const opens: Query = { ...typed, path: undefined, action: "open" };
  const limits = [
    !only &&
      !user.may("audit") &&
      `Only the records of ${auditedBy(user).join(", ")} were searched, since your role covers no others.`,
    prunedThrough !== undefined && `Records up to number ${prunedThrough} were pruned, and were not searched.`,
    typed.path !== undefined &&
      html`Opening an environment gives all its values and names no path. <a href="${address(here, opens)}">See who opened it</a>.`,
  ].filter((limit) => limit !== false);
  return limits.length > 0 && html`<ul class="limits">${limits.map((limit) => html`<li>${limit}</li>`)}</ul>`;
}

/** What is nested is written for programs, so it is folded away. */
function detailsOf({ details = {} }: AuditRecord): Content {
  const entries = Object.entries(details).map(([name, value]) => ({ name, value, items: [value].flat() }));
  const nested = entries.filter(({ items }) => items.some((item) => item !== null && typeof item === "object"));
  return [
    entries
      .filter((entry) => !nested.includes(entry))
      .map(
        ({ name, items }) => html`<span class="detail">${muted(name)} <bdi>${clipped(items.join(", "))}</bdi></span> `,
      ),
    nested.map(
      ({ name, value }) =>
        html`<details><summary>${name}</summary><code>${clipped(JSON.stringify(value))}</code></details>`,
    ),
  ];
}
