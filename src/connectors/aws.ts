import { setTimeout as sleep } from "node:timers/promises";
import { SECOND } from "../common/duration.js";
import type { ErrorCode } from "../common/error-codes.js";
import { isLockkeeperError, LockkeeperError, messageOf } from "../common/errors.js";
import type { HostPolicy } from "../contract/host.js";
import type { SchemaObject } from "../contract/schema.js";
import { AUTHORITY_ADVICE, authorityVariables, isTlsFailure, trustedAuthorities } from "./authorities.js";
import { hasProxy } from "./proxy.js";

/** What `aws-login` returns. */
export interface AwsLogin {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
}

/** Where a call goes and who makes it. What is absent comes from the machine's AWS configuration. */
export interface AwsAccess {
  login?: AwsLogin;
  region?: string;
}

export const AWS_LOGIN: SchemaObject = {
  type: "object",
  description: "AWS credentials, such as the output of aws-login.",
  properties: {
    accessKeyId: { type: "string", minLength: 1, description: "The access key's ID." },
    secretAccessKey: { type: "string", minLength: 1, secret: true, description: "The access key's secret." },
    sessionToken: { type: "string", secret: true, description: "The token that temporary credentials come with." },
  },
  required: ["accessKeyId", "secretAccessKey"],
};

// The region becomes part of a host name, so its shape is what keeps a definition from naming another host.
const REGION = /^[a-z]{2,4}(-[a-z]+)+-\d{1,2}$/;

export const AWS_REGION: SchemaObject = {
  type: "string",
  pattern: REGION.source,
  description: "An AWS region, such as eu-west-1.",
};

const CA_BUNDLE = "AWS_CA_BUNDLE";
/** How often `retryAws` makes a call, each time with the SDK's own attempts. */
const ROUNDS = 6;

type CredentialProvider = (properties?: Record<string, unknown>) => Promise<AwsLogin>;

export interface AwsClientConfig {
  region?: string;
  credentials?: AwsLogin | CredentialProvider;
  maxAttempts: number;
  requestHandler: Record<string, unknown>;
}

/** The argument for any SDK client's constructor. The SDK itself reads `AWS_ENDPOINT_URL`. */
export function awsClientConfig(
  { login, region }: AwsAccess,
  host: HostPolicy,
  requestTimeout: number = 20 * SECOND,
): AwsClientConfig {
  if (login === undefined) host.require("host-credentials");
  if (region !== undefined && !REGION.test(region)) {
    throw new LockkeeperError("invalid", "region must be an AWS region such as eu-west-1");
  }
  // The notice is about future SDK releases. Ours is pinned, so a user can do nothing about it.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
  const credentials = login && {
    accessKeyId: login.accessKeyId,
    secretAccessKey: login.secretAccessKey,
    sessionToken: login.sessionToken || undefined,
  };
  const limits = { connectionTimeout: 5 * SECOND, requestTimeout, throwOnRequestTimeout: true };
  const config = { region, credentials, maxAttempts: 4, requestHandler: limits };
  if (!hasProxy() && authorityVariables(CA_BUNDLE).length === 0) return config;
  // The SDK's handler also takes a function that gives its options, though the clients' types do not say so.
  const requestHandler = (async () => ({ ...limits, ...(await agents()) })) as unknown as Record<string, unknown>;
  return { ...config, requestHandler, credentials: credentials ?? machineCredentials(requestHandler) };
}

/** The SDK reads neither the proxy variables nor those that name an authority. */
async function agents(): Promise<object> {
  const { secureContext } = (await trustedAuthorities(CA_BUNDLE)) ?? {};
  if (!hasProxy()) return { httpsAgent: { secureContext } };
  const { ProxyAgent } = await import("./proxy-agent.js");
  return {
    httpAgent: new ProxyAgent({ secureContext }),
    httpsAgent: new ProxyAgent({ secureContext, keepAlive: true }),
  };
}

/** The SDK's usual chain. Left to itself, it would sign in to SSO without the client's handler. */
function machineCredentials(requestHandler: Record<string, unknown>): CredentialProvider {
  let provider: CredentialProvider | undefined;
  return async (properties?: Record<string, unknown>): Promise<AwsLogin> => {
    const { defaultProvider } = await import("@aws-sdk/credential-provider-node");
    provider ??= defaultProvider({ clientConfig: { requestHandler } });
    return provider(properties);
  };
}

/**
 * Goes on after the SDK has given up, for as long as AWS throttles the call or answers with one of `errorNames`.
 * The SDK's attempts are spent in a second or two, and a quota is shared with the rest of the account.
 */
export async function retryAws<T>(call: () => Promise<T>, signal: AbortSignal, ...errorNames: string[]): Promise<T> {
  for (let round = 1; ; round++) {
    try {
      return await call();
    } catch (error) {
      if (round === ROUNDS || !(isThrottled(error) || isAwsError(error, ...errorNames))) throw error;
    }
    await sleep(100 * 2 ** round * (0.5 + Math.random() / 2), undefined, { signal });
  }
}

function isThrottled(error: unknown): boolean {
  return awsStatus(error) === 429 || (error instanceof Error && /Throttl|ThroughputExceeded/.test(error.name));
}

/** Runs `work` with a new client, closes it, and turns what the SDK throws into an `awsFailure`. */
export async function withAwsClient<Client extends { destroy(): void }, T>(
  what: string,
  Client: new (config: AwsClientConfig) => Client,
  access: AwsAccess,
  host: HostPolicy,
  work: (client: Client) => Promise<T>,
): Promise<T> {
  const client = new Client(awsClientConfig(access, host));
  try {
    return await work(client);
  } catch (error) {
    throw awsFailure(what, error);
  } finally {
    client.destroy();
  }
}

export function isAwsError(error: unknown, ...names: string[]): boolean {
  return error instanceof Error && names.includes(error.name);
}

/** The HTTP status of the SDK's last attempt, or nothing when it had no answer. */
export function awsStatus(error: unknown): number | undefined {
  return (error as { $metadata?: { httpStatusCode?: number } } | undefined)?.$metadata?.httpStatusCode;
}

/** An SDK error with one of the codes `not-found`, `service-denied`, `service-refused`, `unavailable` and `invalid`. */
export function awsFailure(what: string, error: unknown): LockkeeperError {
  if (isLockkeeperError(error)) return error;
  const name = error instanceof Error ? error.name : "Error";
  const message = messageOf(error);
  const fail = (code: ErrorCode, reason: string): LockkeeperError => new LockkeeperError(code, `${what}: ${reason}`);
  if (name === "CredentialsProviderError") {
    return fail(
      "service-denied",
      `this machine has no usable AWS credentials (${message}); give a login, or sign in to AWS`,
    );
  }
  if (message === "Region is missing") return fail("invalid", "no AWS region is set; give a region, or set AWS_REGION");
  if (isTlsFailure(error)) return fail("unavailable", `${message}; ${AUTHORITY_ADVICE}`);
  const status = awsStatus(error);
  // AWS quotes the value that broke a constraint, and a bad signature is answered with the signed headers.
  const said = message.replace(/Value '[\s\S]*' at '/, "Value at '").replace(/\s*The Canonical String[\s\S]*/, "");
  const reason = name === "Error" ? said : `${name}: ${said}`;
  if (status === undefined || status >= 500 || status === 429 || /Throttl|TooMany|ThroughputExceeded/.test(name)) {
    return fail("unavailable", reason);
  }
  if (/NotFound|NoSuch/.test(name)) return fail("not-found", reason);
  const denied = status === 403 || /AccessDenied|UnrecognizedClient|Signature|ExpiredToken/.test(name);
  return fail(denied ? "service-denied" : "service-refused", reason);
}
