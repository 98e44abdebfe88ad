import { html } from "hono/html";
import { ROLES, type Role, type TokenInfo } from "../../../api/tokens.js";
import { DAY } from "../../../common/duration.js";
import { isLockkeeperError, LockkeeperError } from "../../../common/errors.js";
import { requireRight } from "../../../environments/caller.js";
import { unconfirmedTokens } from "../../../environments/restored-tokens.js";
import { put } from "../../../store/records.js";
import { EXPIRING_ID, expiringId, SENT_FORMS } from "../../expiring.js";
import { scriptPaths } from "../assets/page-scripts.js";
import { field, hidden, matcher, searchForm } from "../parts/form.js";
import type { Page } from "../parts/layout.js";
import { aside, badge, type Content, count, empty, type Html, notice, section } from "../parts/markup.js";
import { withReceipt } from "../parts/receipt.js";
import { refused, unlessUnknown } from "../parts/refused.js";
import { paged, table } from "../parts/table.js";
import { relative } from "../parts/time.js";
import type { TypedForm } from "../typed-form.js";
import type { Answer, Visit } from "../visit.js";
import { accessFrame, askLink, gone, grantOf, keepMadeChoice, question, revocationReceipt } from "./access.js";

const PATH = "/tokens";
const FORM_ID = new RegExp(`^${EXPIRING_ID}$`);

export const TOKEN_FORM: TypedForm = {
  labels: { name: "Name", environments: "Environments", expires: "Expires after" },
  action: "create",
  page: (visit: Visit): Promise<Page> => tokensPage(visit, undefined, visit.form),
  submit: submitTokens,
};

export async function tokensPage(
  visit: Visit,
  result?: Content,
  typed: URLSearchParams = new URLSearchParams(),
): Promise<Page> {
  const { api, services, query } = visit;
  const [all, restored] = await Promise.all([api.tokens(), unconfirmedTokens(services.workspace.store)]);
  const now = services.workspace.clock.now();
  const matches = matcher(query.q);
  const found = all.filter(({ name, role, creator, environments = [] }) =>
    matches([name, role, creator, ...environments].join(" ")),
  );
  const { rows, pager } = paged(found, { path: PATH, query: { q: query.q, page: query.page } });
  const stateOf = ({ name, expires, suspended }: TokenInfo): Content => {
    if (Date.parse(expires) <= now) return badge("quiet", "Expired");
    if (suspended) return [badge("warn", "Suspended"), aside("Its maker no longer has this role")];
    return restored.includes(name) ? badge("warn", "Restored") : badge("good", "Active");
  };
  const list = table("Tokens", rows, [
    { title: "Name", kind: "lead", cell: ({ name }) => html`<b>${name}</b>` },
    { title: "Role", cell: grantOf },
    { title: "State", cell: stateOf },
    { title: "Made", cell: ({ created, creator }) => [relative(created), aside(html`by <bdi>${creator}</bdi>`)] },
    { title: "Expires", cell: ({ expires }) => relative(expires) },
    { title: "Actions", kind: "actions", cell: ({ name }) => askLink(PATH, { revoke: name }, "Revoke", name) },
  ]);
  const doomed = all.find(({ name }) => name === query.revoke);
  return accessFrame(visit, "tokens", [
    result,
    query.revoke !== undefined && (doomed ? revocationQuestion(visit, doomed) : gone("token")),
    restored.length > 0 && restoredNotice(restored),
    section(
      count(found.length, "token"),
      rows.length > 0 ? [list, pager] : empty("No token matches"),
      searchForm(PATH, "Find a token", query.q),
    ),
    section("Make a token", newTokenForm(typed, expiringId(now + DAY))),
  ]);
}

async function submitTokens(visit: Visit): Promise<Answer> {
  const { api, c, user, form } = visit;
  const action = form.get("do");
  c.env.attempt = { action: action === "create" || action === "confirm" ? `token.${action}` : "token.revoke" };
  requireRight(user, "admin");
  if (action === "create") return create(visit);
  try {
    if (action === "confirm")
      return await withReceipt(visit, PATH, {
        tone: "good",
        title: `Confirmed ${count((await api.confirmTokens()).length, "token")}`,
      });
    const name = form.get("name") ?? "";
    // One that has gone may have been cut short, and revoking it again does the rest.
    if ((await api.tokens()).some((token) => token.name === name && token.created !== form.get("created")))
      throw new LockkeeperError("stale", "Another token has that name now. Look at the list again.");
    const revocation = await api.revokeToken(name, { keepMade: form.has("keepMade") });
    return await withReceipt(visit, PATH, revocationReceipt(`The token ${name} is revoked`, revocation));
  } catch (error) {
    return tokensPage(visit, refused(visit, unlessUnknown(error, "That did not go through"), error));
  }
}

/** The only answer that has the token. It is no redirect, since nothing keeps the token to show it later. */
async function create(visit: Visit): Promise<Page> {
  const { api, form } = visit;
  const text = (name: string): string => form.get(name)?.trim() ?? "";
  let made: TokenInfo & { token: string };
  try {
    await spend(visit, text("form"));
    const environments =
      text("environments") === ""
        ? undefined
        : text("environments")
            .split(/[\s,]+/)
            .filter(Boolean);
    made = await api.createToken(text("name"), { role: text("role") as Role, environments, expires: text("expires") });
  } catch (error) {
    return tokensPage(visit, refused(visit, unlessUnknown(error, "No token was made"), error), form);
  }
  const shown = html`<code class="token">${made.token}</code>
    <div class="buttons"><button data-copy="${JSON.stringify(made.token)}" hidden>Copy</button><a href="${PATH}">Done</a></div>`;
  const title = `Copy the token ${made.name} now. It is not shown again.`;
  // It reads nothing more, so that no failure can lose the token.
  const page = await accessFrame(visit, "tokens", html`<div data-once="${PATH}">${notice("good", title, shown)}</div>`);
  return { ...page, scripts: await scriptPaths("forms") };
}

/** The name alone would not stop a second token once the first is revoked or has expired. */
async function spend({ services: { workspace } }: Visit, id: string): Promise<void> {
  if (!FORM_ID.test(id) || Number.parseInt(id, 10) <= workspace.clock.now())
    throw new LockkeeperError("stale", "The form was too old. Check it below, and send it again.");
  await workspace.store.commit([put(SENT_FORMS + id, true, null)]).catch((error: unknown) => {
    if (!isLockkeeperError(error, "conflict")) throw error;
    throw new LockkeeperError(
      "exists",
      "This form was sent before. A token is shown only once; if it is lost, revoke it and make another.",
    );
  });
}

function revocationQuestion({ user }: Visit, { name, created }: TokenInfo): Html {
  return question({
    path: PATH,
    title: `Revoke the token ${name}?`,
    effect: [
      "It stops working, with its sessions and leased users. Targets and rotators that it saved may stop until someone approves them.",
      name === user.name && html` <b>You signed in with it, so you will be signed out.</b>`,
    ],
    fields: { name, created },
    choices: keepMadeChoice("it"),
    actions: [["revoke", "Revoke the token"]],
  });
}

function restoredNotice(names: readonly string[]): Html {
  const form = html`They work, and may have been revoked after the backup. Revoke each that should not work, and confirm the rest.
    <form class="buttons" method="post" action="${PATH}"><button name="do" value="confirm">Confirm the rest</button></form>`;
  return notice("warn", `A restore brought back ${count(names.length, "token")}`, form);
}

function newTokenForm(typed: URLSearchParams, id: string): Html {
  const roles = ROLES.map((role) => html`<option ${role === typed.get("role") && "selected"}>${role}</option>`);
  return html`<form class="card form" method="post" action="${PATH}" autocomplete="off">${hidden({ form: id })}
    <div class="fields even">
      ${field({ label: "Name", name: "name", value: typed.get("name"), hint: "As the audit trail will show it" })}
      <label class="field"><span>Role</span><select name="role">${roles}</select></label>
      ${field({ label: "Environments", name: "environments", value: typed.get("environments"), hint: "Such as shop/*. Empty means all." })}
      ${field({ label: "Expires after", name: "expires", value: typed.get("expires") ?? "90d", hint: "Such as 12h or 90d" })}
    </div>
    <div class="buttons"><button class="primary" name="do" value="create">Make the token</button></div>
  </form>`;
}
