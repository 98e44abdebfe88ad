import { html } from "hono/html";
import type { Evaluated } from "../../../api/environments.js";
import { hasGrant } from "../../../changes/requests/grants.js";
import { LockkeeperError } from "../../../common/errors.js";
import { isPlainObject } from "../../../common/json.js";
import { isWithin } from "../../../common/paths.js";
import { type Marked, Secret, UNKNOWN } from "../../../contract/marked.js";
import type { AuditEvent } from "../../../environments/audit-trail.js";
import { readHead } from "../../../environments/head.js";
import { formatJson, formatPath, type Path, parsePath } from "../../../language/index.js";
import { apiFor } from "../../caller-api.js";
import { isWithheld, membersOf } from "../../members.js";
import { hidden, matcher, reloadsAs, searchForm } from "../parts/form.js";
import type { Page } from "../parts/layout.js";
import { address, environmentAddress } from "../parts/links.js";
import { aside, badge, type Content, clipped, empty, type Html, muted, notice, section } from "../parts/markup.js";
import { paged, table } from "../parts/table.js";
import { partFailure, refusal } from "../visit.js";
import { diagnosticList } from "./definition.js";
import { type EnvironmentVisit, environmentFrame } from "./environment.js";

const LONGEST_RECORDED_PATH = 300;

interface Leaf {
  readonly path: string;
  readonly value: Marked;
}

interface Revealed {
  readonly path: string;
  readonly text: string;
}

/** What an open has shown: one value, or only the paths inside one that has several. */
type Opened = Revealed | { readonly path: string; readonly inside: readonly Leaf[] };

/** It only checks the environment, which decrypts nothing, so no secret can reach the page by mistake. */
export async function valuesPage(visit: EnvironmentVisit, opened?: Opened, problem?: Content): Promise<Page> {
  const { api, user, query, environment } = visit;
  let checked: Evaluated;
  try {
    checked = await api.check(environment);
  } catch (error) {
    return environmentFrame(visit, "values", partFailure("The values cannot be shown", error));
  }
  const here = environmentAddress(environment, "values");
  const errors = checked.diagnostics.filter(({ severity }) => severity === "error");
  const all = await pathsOf(visit, checked);
  const revealed = opened && "text" in opened ? opened : undefined;
  // In a definition with errors, what is unknown may be a broken reference and no secret at all.
  const isUnknown = ({ value }: Leaf): boolean => errors.length > 0 && value === UNKNOWN;
  const leased = (await readHead(visit.services.workspace, environment))?.data.leases?.paths ?? [];
  const isLeased = ({ path }: Leaf): boolean => leased.some((lease) => isWithin(path, lease));
  const cellOf = (leaf: Leaf): Content => {
    if (leaf.path === revealed?.path) return revealedValue(revealed);
    if (isLeased(leaf)) return muted("Made for each open, as a leased user");
    if (!isUnknown(leaf)) return masked(leaf.value);
    const isBroken = errors.some(({ path }) =>
      isWithin(path, `values${leaf.path.startsWith("[") ? "" : "."}${leaf.path}`),
    );
    return isBroken ? badge("bad", "Does not evaluate") : muted("Not known until the errors are mended");
  };
  const matches = matcher(query.q);
  const { rows: listed, pager } = paged(
    all.filter(({ path }) => matches(path)),
    { path: here, query, size: 200 },
  );
  const rows = opened ? withOpened(listed, opened) : listed;
  const mayReveal =
    Object.keys(checked.stamps).every((name) => user.may("open", name)) ||
    (await hasGrant({ ...visit.services.workspace, caller: user }, environment));
  const self = address(here, { q: query.q, page: query.page });
  const list = table("Values", rows, [
    {
      title: "Path",
      kind: "lead",
      cell: ({ path }) => html`<code>${path.split(/(?=[.[])/).map((step) => html`${step}<wbr>`)}</code>`,
    },
    { title: "Value", cell: cellOf },
    mayReveal && {
      title: "Actions",
      kind: "actions",
      cell: (leaf) =>
        leaf.path === revealed?.path
          ? revealedActions(revealed, self)
          : !isUnknown(leaf) && !isLeased(leaf) && revealForm(leaf, self),
    },
  ]);
  const hint = mayReveal
    ? "The audit trail records each value that you reveal, with your name and its path."
    : html`Revealing a value takes the opener role, here and in every import. You can <a href="${address("/open-request", { environment })}">ask to open it</a>.`;
  return environmentFrame(visit, "values", [
    visit.c.req.method === "POST" && reloadsAs(self),
    problem,
    opened &&
      !revealed &&
      notice("info", "It holds several values", "Each has a row of its own below. None was revealed."),
    diagnosticList(errors, checked),
    section(
      ["Values", rows.some(({ value }) => isWithheld(value)) && aside(hint)],
      rows.length > 0
        ? html`<div class="values">${list}</div>${pager}`
        : empty(all.length > 0 ? "No path matches" : "There are no values"),
      all.length > 0 && searchForm(here, "Find a path", query.q),
    ),
  ]);
}

export async function revealValue(visit: EnvironmentVisit): Promise<Page> {
  const { form, environment } = visit;
  let opened: Opened;
  try {
    const path = parsePath(Buffer.from(form.get("path") ?? "", "base64url").toString());
    const value = await openAt(visit, path);
    if (value === undefined)
      throw new LockkeeperError("not-found", `${environment} has no value at ${formatPath(path)}`);
    const inside = leavesOf(value, path, undefined, true).map((leaf): Leaf => ({ ...leaf, value: UNKNOWN }));
    opened = hasMembers(value) ? { path: formatPath(path), inside } : { path: formatPath(path), text: textOf(value) };
  } catch (error) {
    return valuesPage(visit, undefined, refusal(visit, "Nothing was revealed", error));
  }
  return valuesPage(visit, opened);
}

/** Opens the environment for one value. Its records are held back until it is known that the path is there to name. */
async function openAt({ c, services, user, environment }: EnvironmentVisit, path: Path): Promise<Marked | undefined> {
  const events: AuditEvent[] = [];
  const commit = async (written: readonly AuditEvent[]): Promise<string> => {
    events.push(...written);
    return "";
  };
  const api = apiFor({ ...services, workspace: { ...services.workspace, audit: { commit } } }, user, c.env.address);
  const value = valueAt((await api.open(environment, { lease: false })).values, path);
  if (value === UNKNOWN) {
    await services.workspace.audit.commit(events);
    const fix = `use \`lockkeeper run\` or \`lockkeeper open ${environment}\``;
    throw new LockkeeperError("unsupported", `it comes from a leased user, and this page makes none; ${fix}`);
  }
  const revealing = (event: AuditEvent): AuditEvent => ({
    ...event,
    action: "reveal",
    details: { ...event.details, path: formatPath(path).slice(0, LONGEST_RECORDED_PATH) },
  });
  await services.workspace.audit.commit(value === undefined || hasMembers(value) ? events : events.map(revealing));
  return value;
}

/** A rotator's or a provider's result is unknown until it is opened, but its schema may name its members. */
async function pathsOf({ api, environment }: EnvironmentVisit, { values }: Evaluated): Promise<Leaf[]> {
  const leaves = (schema?: Marked): Leaf[] =>
    Object.entries(values).flatMap(([key, value]) => leavesOf(value, [key], memberSchema(schema, key)));
  const plain = leaves();
  if (!plain.some(({ value }) => value === UNKNOWN)) return plain;
  return leaves((await api.check(environment, { wire: true })).wire?.schema);
}

function leavesOf(value: Marked, path: Path, schema: Marked | undefined, entersSecrets: boolean = false): Leaf[] {
  const members =
    value === UNKNOWN
      ? membersOf(schema === undefined ? {} : (valueAt(schema, ["properties"]) ?? {})).map(
          ([key]) => [key, UNKNOWN] as const,
        )
      : membersOf(entersSecrets ? unwrapped(value) : value);
  if (members.length === 0) return [{ path: formatPath(path), value }];
  return members.flatMap(([step, member]) =>
    leavesOf(member, [...path, step], memberSchema(schema, step), entersSecrets),
  );
}

function memberSchema(schema: Marked | undefined, step: Path[number]): Marked | undefined {
  return schema && valueAt(schema, [typeof step === "number" ? "prefixItems" : "properties", step]);
}

function unwrapped(value: Marked): Marked {
  return value instanceof Secret ? unwrapped(value.value) : value;
}

function hasMembers(value: Marked): boolean {
  return membersOf(unwrapped(value)).length > 0;
}

/** The rows, with those that only an open could name after the row that they are in. */
function withOpened(leaves: readonly Leaf[], opened: Opened): Leaf[] {
  const found: readonly Leaf[] = "text" in opened ? [{ path: opened.path, value: UNKNOWN }] : opened.inside;
  const known = new Set(leaves.map(({ path }) => path));
  const added = found.filter(({ path }) => !known.has(path));
  return leaves.flatMap((leaf) => (isWithin(opened.path, leaf.path) ? [leaf, ...added] : leaf));
}

function valueAt(value: Marked, path: Path): Marked | undefined {
  if (value instanceof Secret) return valueAt(value.value, path);
  const [step, ...rest] = path;
  if (step === undefined || value === UNKNOWN) return value;
  if (!(Array.isArray(value) || isPlainObject(value)) || !Object.hasOwn(value, step)) return undefined;
  return valueAt((value as Record<string, Marked>)[step] as Marked, rest);
}

function textOf(value: Marked): string {
  return typeof value === "string" && value !== "" ? value : formatJson(value, { indent: 2, escapeHtml: false });
}

function masked(value: Marked): Html {
  if (isWithheld(value)) return html`<span class="mask" role="img" aria-label="Masked">••••••••••••</span>`;
  return html`<code>${clipped(textOf(value))}</code>`;
}

function revealedValue({ text }: Revealed): Html {
  return html`<code class="revealed">${text}</code>`;
}

function revealedActions({ text }: Revealed, self: string): Html {
  // As JSON, because HTML's parser would change a carriage return.
  return html`<button class="small" data-copy="${JSON.stringify(text)}" hidden>Copy</button>
    <a class="button small" href="${self}" data-hide autofocus>Hide</a>`;
}

function revealForm(leaf: Leaf, self: string): Content {
  // Encoded, because a form would change a line break in a key.
  const path = Buffer.from(leaf.path).toString("base64url");
  return (
    isWithheld(leaf.value) &&
    html`<form method="post" action="${self}">${hidden({ path })}<button class="small" aria-label="Reveal ${leaf.path}">Reveal</button></form>`
  );
}
