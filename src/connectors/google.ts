import { scrub } from "../contract/marked.js";
import type { SchemaObject } from "../contract/schema.js";
import { type HttpContext, type HttpRequest, httpFailure, httpRequest } from "./http.js";

/** What `gcp-login` gives. */
export interface GoogleLogin {
  project: number | string;
  accessToken: string;
  tokenType?: string;
  expiry?: string;
}

export const GOOGLE_LOGIN: SchemaObject = {
  type: "object",
  properties: {
    project: { type: "number" },
    accessToken: { type: "string", secret: true, description: "An OAuth 2.0 access token." },
    tokenType: { type: "string", description: "The token's type, which is Bearer." },
    expiry: { type: "string", description: "When the token expires, in RFC 3339." },
  },
  required: ["project", "accessToken", "tokenType"],
};

export interface GoogleRequest extends Pick<HttpRequest, "url" | "json"> {
  readonly accessToken?: string;
  /** Sent as a form. */
  readonly form?: Record<string, string>;
  /** What the user can do about an answer, by its HTTP status. */
  readonly fixes?: Readonly<Record<number, string | undefined>>;
}

/** The token service answers as OAuth does, and every other API with a status. */
interface Failure {
  error?: string | { status?: string; message?: string };
  error_description?: string;
}

/** One call that is safe to repeat. Returns the answer's JSON, and throws unless it is a success. */
export async function callGoogle<Answer>(
  what: string,
  { url, json, form, accessToken, fixes = {} }: GoogleRequest,
  context: HttpContext,
): Promise<Partial<Answer>> {
  const headers = {
    ...(accessToken !== undefined && { authorization: `Bearer ${accessToken}` }),
    ...(form && { "content-type": "application/x-www-form-urlencoded" }),
  };
  const [method, body] = [json || form ? "POST" : "GET", form && new URLSearchParams(form).toString()];
  // Google's quotas are by the minute, and its 429 does not say when to come back.
  const response = await httpRequest({ url, method, headers, json, body, repeatable: true, tryLater: [429] }, context);
  const answer = response.json<(Partial<Answer> & Failure) | null>() ?? {};
  if (response.ok) return answer;
  const { error, error_description }: Failure = answer;
  const parts = typeof error === "string" ? [error, error_description] : [error?.status, error?.message];
  const detail = scrub(parts.filter(Boolean).join(": "), [accessToken ?? "", form?.subject_token ?? ""]);
  throw httpFailure(what, response, detail.replace(/\.$/, ""), fixes[response.status]);
}
