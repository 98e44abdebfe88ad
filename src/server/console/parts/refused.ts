// Failures of the forms that act. The pages that edit, review and revoke word some advice otherwise than advice.ts does.
import { html } from "hono/html";
import { isLockkeeperError, type LockkeeperError } from "../../../common/errors.js";
import type { RequestContext } from "../../context.js";
import { failureOf } from "../../failures.js";
import type { Visit } from "../visit.js";
import { type Html, notice, prose } from "./markup.js";

const PHRASES: readonly (readonly [RegExp, string])[] = [
  [/; add --draft to ask for (it|them)/g, "; review it again to ask for $1"],
  [/\b([Pp])ass --force/g, "$1roceed with force"],
  [/read it with `lockkeeper review show \w+`, and approve it with --version \d+/g, "read it again below"],
  [/Run `lockkeeper review approve \w+` again/g, "Apply it again"],
  [/withdraw some with `lockkeeper review reject`/g, "withdraw some under Requests"],
  [/run `lockkeeper env rotate ([^`]+)`/g, "rotate $1"],
  [/until `lockkeeper env approve`/g, "until someone approves it from its summary"],
  [/from `lockkeeper env get \S+ --definition`/g, "from its Definition page"],
  [/for a token, use `lockkeeper token revoke`/g, "a token is revoked under Tokens"],
  [/; see `lockkeeper lease ls`/g, "; see Leases"],
  [/which `lockkeeper lease ls` shows/g, "which Leases shows"],
  [/; see `lockkeeper (token|session|review) ls`/g, ""],
];

export function inPageWords(message: string): string {
  return PHRASES.reduce((text, [phrase, words]) => text.replace(phrase, words), message);
}

/** Any other failure may have come after a commit: a store that stops answering may have taken it. */
export function isRefusal(error: unknown): error is LockkeeperError {
  return isLockkeeperError(error) && !["unavailable", "unreachable", "timeout"].includes(error.code);
}

/** For a title which says that a form did nothing. */
export function unlessUnknown(error: unknown, title: string): string {
  return isRefusal(error) ? title : "It is not known whether that went through";
}

/** For a page that keeps what was typed. `next` is what to do there after signing in. */
export function signedOut(c: RequestContext, next: string): Html {
  c.status(401);
  const link = html`<a href="/sign-in" target="_blank" rel="noopener">Sign in in a new tab</a>`;
  return notice(
    "bad",
    "You are signed out, and nothing was saved",
    html`Your text is still here. ${link}, then come back and ${next}.`,
  );
}

/** Any failure as a notice, for a page that must be shown again with what was typed. It sets the answer's status. */
export function refused({ c, services }: Pick<Visit, "c" | "services">, title: string, error: unknown): Html {
  const { status, message } = failureOf(c, services, error);
  c.status(status);
  return notice("bad", title, html`<p class="message">${prose(inPageWords(message))}</p>`);
}
