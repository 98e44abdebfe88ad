import { SECOND } from "../common/duration.js";
import { LockkeeperError } from "../common/errors.js";
import { scrub } from "../contract/marked.js";
import type { SchemaObject } from "../contract/schema.js";
import { type HttpContext, type HttpRequest, httpFailure, httpRequest } from "./http.js";

/** What `azure-login` gives. It holds no access token, since each of those is for one service. */
export interface AzureLogin {
  clientId: string;
  tenantId: string;
  subscriptionId?: string;
  clientSecret?: string;
  oidc?: { token: string };
}

export const AZURE_LOGIN: SchemaObject = {
  type: "object",
  properties: {
    clientId: { type: "string", description: "The application (client) ID." },
    tenantId: { type: "string", description: "The directory (tenant) ID." },
    subscriptionId: {
      type: "string",
      description: "The subscription, for tools that need one. lockkeeper does not use it.",
    },
    clientSecret: { type: "string", secret: true, description: "A client secret of the application." },
    oidc: {
      type: "object",
      description: "To sign in with an OIDC token, in place of a client secret.",
      properties: {
        token: {
          type: "string",
          secret: true,
          description: "A token that a federated credential of the application trusts.",
        },
      },
      required: ["token"],
    },
  },
  required: ["clientId", "tenantId"],
};

export interface AzureRequest extends Pick<HttpRequest, "url" | "json" | "repeatable" | "tryLater"> {
  readonly accessToken: string;
}

interface TokenAnswer {
  access_token?: string;
  error?: string;
  error_description?: string;
}

/** A GUID or a domain name. It becomes one step of a path. */
const TENANT: RegExp = /^[a-z\d][a-z\d.-]*$/i;
/** No federated credential matches the token, or the issuer's keys cannot be had. */
const DISTRUST: RegExp = /AADSTS(7002[15]|70021[123]|50166|90061|700027)\b/;
/** Key Vault counts requests over ten seconds, and Graph says how long to wait. */
const LONGEST_THROTTLING: number = 20 * SECOND;

/** Signs in to Microsoft Entra ID as an application, for `resource`, such as `https://vault.azure.net`. */
export async function azureAccessToken(login: AzureLogin, resource: string, context: HttpContext): Promise<string> {
  const { clientId, tenantId, clientSecret, oidc } = login;
  const what = `cannot sign in to Azure as ${clientId}`;
  if (!TENANT.test(tenantId)) throw new LockkeeperError("invalid", `${what}: tenantId must be a GUID or a domain name`);
  const secret = oidc?.token ?? clientSecret;
  if (!secret) throw new LockkeeperError("invalid", `${what}: give azure-login a clientSecret, or \`oidc: true\``);
  const form = new URLSearchParams({
    grant_type: "client_credentials",
    client_id: clientId,
    scope: `${resource}/.default`,
    [oidc ? "client_assertion" : "client_secret"]: secret,
    ...(oidc && { client_assertion_type: "urn:ietf:params:oauth:client-assertion-type:jwt-bearer" }),
  });
  const request = {
    url: `https://login.microsoftonline.com/${tenantId}/oauth2/v2.0/token`,
    method: "POST",
    headers: { "content-type": "application/x-www-form-urlencoded" },
    body: form.toString(),
    repeatable: true,
  };
  const response = await httpRequest(request, context);
  const { access_token, error, error_description = error } = response.json<TokenAnswer | null>() ?? {};
  if (response.ok && access_token) return access_token;
  if (response.ok) throw new LockkeeperError("unavailable", `${what}: the answer holds no token`);
  // The ids differ each time, and would make one problem look like many.
  const detail = scrub(String(error_description ?? ""), [secret]).replace(/\.?\s*Trace ID:.*/s, "");
  const fix =
    "compare its federated credential with `lockkeeper issuer trust azure ENV`, for the login's environment, and run `lockkeeper issuer verify`";
  throw httpFailure(what, response, detail, DISTRUST.test(detail) ? fix : undefined);
}

/** Calls Key Vault or Microsoft Graph. Returns the answer's JSON, and throws unless it is a success. */
export async function callAzure<Answer>(
  what: string,
  { accessToken, ...request }: AzureRequest,
  context: HttpContext,
): Promise<Partial<Answer>> {
  const [method, headers] = [request.json ? "POST" : "GET", { authorization: `Bearer ${accessToken}` }];
  const response = await httpRequest({ ...request, method, headers, waitOutLimit: LONGEST_THROTTLING }, context);
  if (response.ok) return response.json<Answer | null>() ?? {};
  const { code, message } = response.json<{ error?: Record<string, string> } | null>()?.error ?? {};
  const detail = scrub([code, message].filter(Boolean).join(": "), [accessToken]);
  throw httpFailure(what, response, detail.replace(/\s+/g, " ").replace(/\.? ?$/, ""));
}
