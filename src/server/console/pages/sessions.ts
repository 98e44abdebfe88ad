import { html } from "hono/html";
import type { SessionInfo } from "../../../api/sessions.js";
import { requireRight } from "../../../environments/caller.js";
import { sessionId } from "../../access/sessions.js";
import { field, matcher, searchForm } from "../parts/form.js";
import type { Page } from "../parts/layout.js";
import { aside, badge, type Content, count, empty, type Html, muted, section } from "../parts/markup.js";
import { withReceipt } from "../parts/receipt.js";
import { refused } from "../parts/refused.js";
import { paged, table } from "../parts/table.js";
import { relative } from "../parts/time.js";
import type { TypedForm } from "../typed-form.js";
import type { Answer, Visit } from "../visit.js";
import { accessFrame, askLink, gone, grantOf, keepMadeChoice, question, revocationReceipt } from "./access.js";

const PATH = "/sessions";

export const PERSON_FORM: TypedForm = {
  labels: { name: "Person" },
  action: "revoke",
  page: sessionsPage,
  submit: submitSessions,
};

export async function sessionsPage(visit: Visit, problem?: Content): Promise<Page> {
  const { api, user, query, form, services } = visit;
  const all = await api.sessions();
  const matches = matcher(query.q);
  const found = all.filter(({ name, id, address = "" }) => matches(`${name} ${id} ${address}`));
  const { rows, pager } = paged(found, { path: PATH, query: { q: query.q, page: query.page } });
  const [isAdmin, own] = [user.may("admin"), user.session && sessionId(user.session.key)];
  const list = table("Sessions", rows, [
    {
      title: "Who",
      kind: "lead",
      cell: (session) =>
        html`<b><bdi>${session.name}</bdi></b> ${session.id === own && badge("info", "This session")}
          ${aside(session.with === "oidc" ? "Through an identity provider" : "With a token")}`,
    },
    { title: "Role", cell: ({ grants }) => grants.map(grantOf) },
    {
      title: "Started",
      cell: ({ started, address }) => [
        started ? relative(started) : muted("Unknown"),
        aside(address && `from ${address}`),
      ],
    },
    { title: "Expires", cell: ({ expires }) => relative(expires) },
    isAdmin && {
      title: "Actions",
      kind: "actions",
      cell: ({ id, name }) => askLink(PATH, { end: id }, "End", `the session of ${name}`),
    },
  ]);
  const doomed = all.find(({ id }) => id === query.end);
  const person = query.person?.trim();
  // A form that ends sessions has an id, and its name was not typed.
  const typed = form.has("id") ? undefined : form.get("name");
  const hasPeople =
    services.config.oidc !== undefined ||
    services.config.trust !== undefined ||
    all.some((each) => each.with === "oidc");
  return accessFrame(visit, "sessions", [
    problem,
    isAdmin && query.end !== undefined && (doomed ? endQuestion(doomed, all, own) : gone("session")),
    isAdmin && person && personQuestion(person),
    section(
      count(found.length, "session"),
      rows.length > 0 ? [list, pager] : empty("No session matches"),
      searchForm(PATH, "Find a session", query.q),
    ),
    isAdmin &&
      hasPeople &&
      section(
        [
          "Revoke a person",
          aside("For someone who signs in through an identity provider, whether or not they have a session now."),
        ],
        html`<form class="card form" action="${PATH}">
          <div class="fields">${field({ label: "Person", name: "person", value: typed, hint: "Such as ada@example.com" })}</div>
          <div class="buttons"><button>Revoke…</button></div></form>`,
      ),
  ]);
}

async function submitSessions(visit: Visit): Promise<Answer> {
  const { api, c, user, form } = visit;
  const [action, id, name] = [form.get("do"), form.get("id") ?? "", form.get("name") ?? ""];
  c.env.attempt = { action: action === "revoke" ? "session.revoke" : "session.end" };
  requireRight(user, "admin");
  try {
    if (action === "revoke") {
      const revocation = await api.revokePerson(name, { keepMade: form.has("keepMade") });
      const title = `Revoked ${revocation.name}, who had ${count(revocation.sessions.length, "session")}`;
      return await withReceipt(visit, PATH, revocationReceipt(title, revocation));
    }
    const ended = await api.endSessions(action === "all" ? { name } : { id });
    return await withReceipt(visit, PATH, {
      tone: "good",
      title: `Ended ${count(ended.length, "session")} of ${ended[0]?.name}`,
    });
  } catch (error) {
    return sessionsPage(visit, refused(visit, "That did not finish", error));
  }
}

function endQuestion({ id, name, with: how }: SessionInfo, all: readonly SessionInfo[], own: string | undefined): Html {
  return question({
    path: PATH,
    title: html`End this session of <bdi>${name}</bdi>?`,
    effect: [
      how === "token"
        ? "Their token goes on working, with its leased users, and they can sign in again. To stop that, revoke it under Tokens."
        : "Its leased users are dropped. They can sign in again while their identity provider admits them.",
      id === own && html` <b>It is the one that you are using.</b>`,
    ],
    fields: { id, name },
    actions: [
      ["end", "End the session"],
      all.filter((each) => each.name === name).length > 1 && ["all", "End all their sessions"],
    ],
  });
}

function personQuestion(name: string): Html {
  return question({
    path: PATH,
    title: html`Revoke <bdi>${name}</bdi>?`,
    effect:
      "Their sessions, leased users and approvals end. Targets and rotators that they saved may stop until someone approves them. " +
      "They can sign in again while their identity provider admits them, so remove them there too.",
    fields: { name },
    choices: keepMadeChoice("they"),
    actions: [["revoke", "Revoke the person"]],
  });
}
