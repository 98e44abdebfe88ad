import { isIP } from "node:net";
import type { ConnectionOptions, PeerCertificate } from "node:tls";
import { trustedAuthorities } from "../connectors/authorities.js";
import { isLoopback } from "../connectors/loopback.js";
import type { SchemaObject } from "../contract/schema.js";

export interface Address {
  host: string;
  port: number;
}

export type Ssl =
  boolean | { ca?: string; cert?: string; key?: string; servername?: string; rejectUnauthorized?: boolean };

export const ADDRESS_PROPERTIES: Record<keyof Address, SchemaObject> = {
  // No slash, since drivers take a path for a local socket, which no host policy would see.
  host: { type: "string", pattern: "^[A-Za-z0-9_.:-]+$", description: "A host name or an IP address." },
  port: { type: "integer", minimum: 1, maximum: 65535, description: "The TCP port." },
};

export const SSL_SCHEMA: SchemaObject = {
  description: "TLS. By default it is required and verified, except to loopback.",
  // Secrets are marked by `properties` alone, not by the branches of `anyOf`.
  properties: { key: { secret: true, description: "The private key of the client certificate in cert, in PEM." } },
  anyOf: [
    { type: "boolean" },
    {
      type: "object",
      properties: {
        ca: { type: "string", description: "The certificates to trust, in PEM, in place of all others." },
        cert: { type: "string", description: "A client certificate, in PEM." },
        key: { type: "string", secret: true, description: "Its private key, in PEM." },
        servername: { type: "string", description: "The name in the server's certificate, if it is not the host." },
        rejectUnauthorized: { type: "boolean", default: true, description: "false encrypts and does not verify." },
      },
      additionalProperties: false,
    },
  ],
};

/** `host:port`, for messages. */
export function addressText({ host, port }: Address): string {
  return `${isIP(host) === 6 ? `[${host}]` : host}:${port}`;
}

/** The host of `host:port` or `[host]:port`. */
export function hostOf(address: string): string {
  return address.replace(/:\d+$/, "").replace(/^\[(.*)\]$/, "$1");
}

/** The TLS settings of `main`, for another of its addresses. Another host has its own name in its certificate. */
export function sslAt(host: string, main: { host: string; ssl?: Ssl }): Ssl | undefined {
  return typeof main.ssl === "object" && host !== main.host ? { ...main.ssl, servername: undefined } : main.ssl;
}

/** The store-wide name of a user on a server. Spellings of one address give one name. */
export function userClaim(scheme: string, { host, port }: Address, username: string): string {
  const name = host === "127.0.0.1" || host === "::1" ? "localhost" : host.toLowerCase().replace(/\.$/, "");
  return `${scheme}://${addressText({ host: name, port })}/${encodeURIComponent(username)}`;
}

/** Whether the other side must prove who it is, so that a password may be sent to it in the clear. */
export function isVerified(host: string, ssl: Ssl = !isLoopback(host)): boolean {
  return ssl === true || (ssl !== false && ssl.rejectUnauthorized !== false);
}

/** Options for `tls.connect`, or false for a connection in the clear. */
export async function tlsOptions(host: string, ssl: Ssl = !isLoopback(host)): Promise<ConnectionOptions | false> {
  if (ssl === false) return false;
  const { checkServerIdentity } = await import("node:tls");
  const { servername = host, ...options } = ssl === true ? {} : ssl;
  return {
    rejectUnauthorized: true,
    ...(!options.ca && { ca: (await trustedAuthorities())?.ca }),
    ...options,
    ...(isIP(servername) === 0 && { servername }),
    // Drivers differ in the name that they check, and some check none for an IP address.
    checkServerIdentity: (_name: string, certificate: PeerCertificate): Error | undefined =>
      checkServerIdentity(servername, certificate),
  };
}

/** What to add to a driver's message when TLS is the cause. `input` is the path of the `ssl` input. */
export function tlsAdvice(message: string, input: string): string {
  if (/does not support (SSL|secure)|wrong version number|before secure TLS/i.test(message)) {
    return `; enable TLS on the server, or set ${input}: false if the network is trusted`;
  }
  if (/altnames|cert's CN/i.test(message)) return `; set ${input}.servername to the name in the certificate`;
  return /certificate/i.test(message) ? `; set ${input}.ca to the certificate of the server's authority` : "";
}
