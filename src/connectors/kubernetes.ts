import { readFile } from "node:fs/promises";
import { LockkeeperError } from "../common/errors.js";
import type { HostPolicy } from "../contract/host.js";
import { scrub } from "../contract/marked.js";
import type { SchemaObject } from "../contract/schema.js";
import {
  CA_CERTIFICATES,
  HTTP_URL,
  type HttpContext,
  type HttpResponse,
  httpFailure,
  httpRequest,
  parseHttpUrl,
} from "./http.js";

export interface KubernetesLogin {
  server: string;
  token?: string;
  cert?: string;
  key?: string;
  ca?: string;
}

export const SERVER_INPUTS: Record<keyof KubernetesLogin, SchemaObject> = {
  server: { ...HTTP_URL, description: "The API server, such as https://cluster.example.com:6443." },
  token: { type: "string", minLength: 1, secret: true, description: "A bearer token, such as a service account's." },
  cert: { type: "string", description: "A PEM client certificate." },
  key: { type: "string", secret: true, description: "Its PEM private key." },
  ca: CA_CERTIFICATES,
};

export interface KubernetesRequest {
  readonly method?: "GET" | "POST" | "PATCH";
  readonly path: string;
  readonly query?: Readonly<Record<string, string>>;
  /** For PATCH, a JSON merge patch. */
  readonly body?: unknown;
  readonly dryRun?: boolean;
}

const SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount";

/** The login of the pod that lockkeeper runs in. It is read each time, because the kubelet replaces the token. */
export async function podLogin(host: HostPolicy): Promise<KubernetesLogin> {
  host.require("host-credentials");
  const { KUBERNETES_SERVICE_HOST: address, KUBERNETES_SERVICE_PORT: port = "443" } = process.env;
  const missing = (): never => {
    throw new LockkeeperError("invalid", "lockkeeper is not in a pod with a service account token; give a login");
  };
  if (!address) return missing();
  const read = (file: string): Promise<string> => readFile(`${SERVICE_ACCOUNT}/${file}`, "utf8").catch(missing);
  const server = `https://${address.includes(":") ? `[${address}]` : address}:${port}`;
  return { server, token: await read("token"), ca: await read("ca.crt") };
}

/** One call of the API. It is retried, so a write must be a create or carry a `resourceVersion`. */
export function callKubernetes(
  { server, token, cert, key, ca }: KubernetesLogin,
  { method = "GET", path, query = {}, body, dryRun }: KubernetesRequest,
  context: HttpContext,
): Promise<HttpResponse> {
  const url = parseHttpUrl(server);
  url.pathname = url.pathname.replace(/\/+$/, "") + path;
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
  if (method !== "GET") url.searchParams.set("fieldManager", "lockkeeper");
  if (dryRun) url.searchParams.set("dryRun", "All");
  const headers = {
    accept: "application/json",
    ...(token && { authorization: `Bearer ${token.trim()}` }),
    ...(method === "PATCH" && { "content-type": "application/merge-patch+json" }),
  };
  return httpRequest({ url, method, headers, json: body, cert, key, ca, repeatable: true, tryLater: [429] }, context);
}

export function kubernetesFailure(what: string, response: HttpResponse, secrets: string[] = []): LockkeeperError {
  const message = response.json<{ message?: unknown } | null>()?.message;
  return httpFailure(what, response, typeof message === "string" ? scrub(message, secrets) : undefined);
}
