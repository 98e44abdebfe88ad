// A page gives a refused form back with what was typed. This keeps that text when the page itself cannot be shown, as
// while the store is down or after the session has ended.
import { html } from "hono/html";
import type { RequestContext, Services } from "../context.js";
import { signedIn } from "../identify.js";
import { field, hidden } from "./parts/form.js";
import type { Page } from "./parts/layout.js";
import type { Html } from "./parts/markup.js";
import { refused, signedOut, unlessUnknown } from "./parts/refused.js";
import {
  type Answer,
  type Handler,
  LARGEST_FORM,
  publicRoute,
  readForm,
  toSignIn,
  type Visit,
  visitOf,
} from "./visit.js";

const BACK = "back";

export interface TypedForm {
  /** Of the fields that people type in, by name. None may hold a secret. */
  readonly labels: Readonly<Record<string, string>>;
  /** The form's `do`, if its page has other forms too. */
  readonly action?: string;
  /** Fills its fields from the visit's form, and changes nothing. */
  page(visit: Visit): Page | Promise<Page>;
  submit(visit: Visit): Promise<Answer>;
}

/** For the POST of such a form. */
export function typedFormRoute(services: Services, { labels, action, page, submit }: TypedForm): Handler {
  return publicRoute(services, async (c): Promise<Answer> => {
    const form = await readForm(c, LARGEST_FORM);
    const isBack = form.get("do") === BACK;
    const isOurs = isBack || action === undefined || form.get("do") === action;
    const hasText = isOurs && Object.keys(labels).some((name) => form.get(name));
    try {
      const user = await signedIn(c, services);
      if (user) return await (isBack ? page : submit)(visitOf(c, services, user, form));
    } catch (error) {
      if (!hasText) throw error;
      const title = isBack ? "The form cannot be shown yet" : unlessUnknown(error, "That did not go through");
      return keptPage(c, form, labels, refused({ c, services }, title, error));
    }
    return hasText ? keptPage(c, form, labels, signedOut(c, "press the button below")) : toSignIn(c, services);
  });
}

/** Its button only shows the form again, so that nobody acts without seeing how things stand by then. */
function keptPage(c: RequestContext, form: URLSearchParams, labels: TypedForm["labels"], problem: Html): Page {
  const fields = [...form].map(([name, value]) =>
    Object.hasOwn(labels, name)
      ? value !== "" && field({ label: labels[name] as string, name, value })
      : name !== "do" && hidden({ [name]: value }),
  );
  return {
    title: "What you typed",
    body: html`<header class="heading"><h1>What you typed</h1></header>${problem}
      <form class="card form" method="post" action="${c.req.path}" autocomplete="off">${fields}
        <div class="buttons"><button class="primary" name="do" value="${BACK}">Back to the form</button></div></form>`,
  };
}
