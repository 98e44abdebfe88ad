import { html } from "hono/html";
import type { ServerApi } from "../../client/remote/methods.js";
import { isLockkeeperError } from "../../common/errors.js";
import { own } from "../../common/json.js";
import type { Principal } from "../access/grants.js";
import { apiFor } from "../caller-api.js";
import type { RequestContext, Services } from "../context.js";
import { type Failure, failureOf } from "../failures.js";
import { assertSameOrigin, readCookie, SESSION_COOKIE, signedIn } from "../identify.js";
import { readText, SMALL_BODY } from "../input.js";
import { layout, type Page } from "./parts/layout.js";
import { address } from "./parts/links.js";
import { type Content, type Html, notice, prose } from "./parts/markup.js";

/** Room for the paths of thousands of rotators. */
export const LARGEST_FORM: number = 16 * SMALL_BODY;

/** What the form of each page of an environment does, in the audit trail's words. */
const FORMS: Record<string, string> = { values: "reveal", rotate: "rotate", approve: "approve", leak: "rotate" };

const TITLES: Record<number, string> = {
  403: "You may not do this",
  404: "There is nothing here",
  409: "This cannot be done now",
  429: "Too many requests",
  500: "The server failed",
  503: "The store is not answering",
};

/** One request of someone who has signed in. A page acts only through `api`, and so with their rights. */
export interface Visit {
  readonly c: RequestContext;
  readonly services: Services;
  readonly user: Principal;
  readonly api: ServerApi;
  readonly query: Record<string, string | undefined>;
  /** Empty for a GET. */
  readonly form: URLSearchParams;
}

export type Answer = Page | { readonly redirect: string } | Response;
export type Handler = (c: RequestContext) => Promise<Response>;

/** A route that anyone may ask. A form must come from our own pages, and a failure is shown as a page. */
export function publicRoute(services: Services, answer: (c: RequestContext) => Promise<Answer>): Handler {
  return async (c: RequestContext): Promise<Response> => {
    try {
      if (c.req.method === "POST") assertSameOrigin(c, services.config);
      const result = await answer(c);
      if ("headers" in result) return result;
      return "redirect" in result ? c.redirect(result.redirect, 303) : c.html(layout(result, c.env.principal));
    } catch (error) {
      return failurePage(c, services, error);
    }
  };
}

/** A route that sends strangers to the sign-in, which brings them back. */
export function privateRoute(services: Services, answer: (visit: Visit) => Promise<Answer>): Handler {
  return publicRoute(services, async (c) => {
    const user = await signedIn(c, services);
    if (!user) return toSignIn(c, services);
    const { project, name } = c.req.param();
    const action = c.req.method === "POST" && name && own(FORMS, c.req.path.split("/")[4] ?? "");
    if (action) c.env.attempt = { action, environments: [`${project}/${name}`] };
    const form = c.req.method === "POST" ? await readForm(c, LARGEST_FORM) : new URLSearchParams();
    return answer(visitOf(c, services, user, form));
  });
}

export function visitOf(c: RequestContext, services: Services, user: Principal, form: URLSearchParams): Visit {
  return { c, services, user, api: apiFor(services, user, c.env.address), query: c.req.query(), form };
}

export function toSignIn(c: RequestContext, { config }: Services): Answer {
  const error = readCookie(c, config, SESSION_COOKIE) ? "ended" : undefined;
  return { redirect: address("/sign-in", { next: wayBack(c), error }) };
}

export async function readForm(c: RequestContext, limit: number): Promise<URLSearchParams> {
  return new URLSearchParams(await readText(c, limit));
}

async function failurePage(c: RequestContext, services: Services, error: unknown): Promise<Response> {
  const { status, message, title = TITLES[status] ?? "That did not work" } = explained(c, services, error);
  const body = html`<div class="card narrow"><h1>${title}</h1><p class="message" role="alert">${prose(message)}</p>
    <a class="button" href="/">Go to the overview</a></div>`;
  return c.html(layout({ title, body }, c.env.principal), status);
}

/** A refusal as a notice, for a page that is shown again with what was typed. It sets the answer's status. */
export function refusal({ c, services }: Pick<Visit, "c" | "services">, title: string, error: unknown): Html {
  if (!isLockkeeperError(error)) throw error;
  const { status, message, title: own = title } = explained(c, services, error);
  c.status(status);
  return notice("bad", own, prose(message));
}

/** Only the pages that edit can turn a change into a request. */
function explained(c: RequestContext, services: Services, error: unknown): Failure & { title?: string } {
  const failure = failureOf(c, services, error);
  if (failure.code !== "needs-approval") return failure;
  const [reason] = failure.message.split("; add --draft");
  const message = `Nothing was changed: ${reason}. An edit of the definition becomes a request for it.`;
  return { ...failure, message, title: "This change needs approval" };
}

/** For a part of a page that needs more than the rest does, such as the right to read an import. */
export function partFailure(title: string, error: unknown): Content {
  if (!isLockkeeperError(error, "forbidden")) throw error;
  return notice("warn", title, prose(error.message));
}

/** A whole number above 0, or nothing. */
export function positive(text: string | undefined): number | undefined {
  return /^[1-9]\d{0,14}$/.test(text ?? "") ? Number(text) : undefined;
}

function wayBack(c: RequestContext): string | undefined {
  const { pathname, search } = new URL(c.req.url);
  return pathname === "/" ? undefined : pathname + search;
}
