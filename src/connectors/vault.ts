import { SECOND } from "../common/duration.js";
import { LockkeeperError } from "../common/errors.js";
import type { Expiring } from "../contract/expiry.js";
import { scrub } from "../contract/marked.js";
import type { SchemaObject } from "../contract/schema.js";
import { parseExactJson, stringifyExactJson } from "./exact-json.js";
import { CA_CERTIFICATES, HTTP_URL, type HttpContext, httpFailure, httpRequest, parseHttpUrl } from "./http.js";

/** What `vault-login` returns. */
export interface VaultLogin {
  address: string;
  token: string;
  namespace?: string;
  ca?: string;
}

export const VAULT_SERVER: Record<string, SchemaObject> = {
  address: { ...HTTP_URL, description: "The server, such as https://vault.example.com:8200." },
  namespace: { type: "string", description: "The namespace, on a server that has them." },
  ca: CA_CERTIFICATES,
};

export const VAULT_LOGIN: SchemaObject = {
  type: "object",
  description: "A Vault server and a token, such as the output of vault-login.",
  properties: {
    ...VAULT_SERVER,
    token: { type: "string", minLength: 1, secret: true, description: "The token to call Vault with." },
  },
  required: ["address", "token"],
};

export interface VaultRequest {
  readonly method?: "GET" | "POST" | "PATCH";
  /** Below `/v1/`. */
  readonly path: string;
  readonly body?: unknown;
}

export interface VaultReply<Body> {
  readonly status: number;
  readonly ok: boolean;
  readonly body: Partial<Body>;
  /** Vault's explanation of a failure. */
  readonly reason: string;
  failure(what: string): LockkeeperError;
}

/** A standby that has yet to see a write, a rate limit, and a server that is overloaded or has no leader. */
const TRY_LATER = [412, 429, 503];

/** One call of Vault's HTTP API. It is retried, so a write must be safe to repeat. */
export async function callVault<Body>(
  { address, token, namespace, ca }: VaultLogin,
  { method = "GET", path, body }: VaultRequest,
  context: HttpContext,
): Promise<VaultReply<Body>> {
  const url = parseHttpUrl(address);
  url.pathname = `${url.pathname.replace(/\/+$/, "")}/v1/${vaultPath(path).split("/").map(encodeURIComponent).join("/")}`;
  const headers = {
    // A login has none yet.
    ...(token && { "x-vault-token": token.trim() }),
    // Vault Agent and Vault Proxy can insist on it.
    "x-vault-request": "true",
    ...(namespace && { "x-vault-namespace": namespace }),
    ...(body !== undefined && { "content-type": `application/${method === "PATCH" ? "merge-patch+" : ""}json` }),
  };
  const text = body === undefined ? undefined : stringifyExactJson(body);
  const response = await httpRequest(
    { url, method, headers, body: text, ca, repeatable: true, tryLater: TRY_LATER },
    context,
  );
  const answer = parseExactJson<Partial<Body> & { errors?: unknown; warnings?: unknown }>(response.text);
  if (response.status === 200 && answer === undefined) {
    throw new LockkeeperError("service-refused", `${url.origin} did not answer in JSON; is it a Vault server?`);
  }
  const said = [answer?.errors, answer?.warnings].flat().filter((line) => typeof line === "string");
  const reason = scrub(said.join("; "), [token])
    .replace(/\s+/g, " ")
    .replace(/^1 error occurred: \* | $/g, "");
  const failure = (what: string): LockkeeperError =>
    response.status === 412
      ? new LockkeeperError("unavailable", `${what}: HTTP 412: this Vault node has not caught up: ${reason}`)
      : httpFailure(what, response, reason);
  return { status: response.status, ok: response.ok, body: answer ?? {}, reason, failure };
}

/** Vault revokes a token's children and leases with it. */
export function asParent(login: VaultLogin, { host }: HttpContext): Expiring["parent"] {
  const expiry = async (signal: AbortSignal): Promise<number | undefined> => {
    const request = { path: "auth/token/lookup-self" };
    const reply = await callVault<{ data: { ttl?: number } }>(login, request, { host, signal });
    // It takes the `default` policy, which a token can be without.
    if (reply.status === 403) return undefined;
    if (!reply.ok) throw reply.failure("cannot look up the token in Vault");
    const ttl = reply.body.data?.ttl;
    return ttl ? Date.now() + ttl * SECOND : undefined;
  };
  return { text: login.token, expiry };
}

/** A path without spare slashes. */
export function vaultPath(path: string): string {
  const segments = path.split("/").filter(Boolean);
  if (segments.length === 0 || segments.some((segment) => segment === "." || segment === "..")) {
    throw new LockkeeperError("invalid", "a Vault path must not be empty, or have . or .. as a part");
  }
  return segments.join("/");
}
