// Import this only when it is needed: it loads the proxy libraries.
import { type ClientRequest, Agent as HttpAgent } from "node:http";
import { Agent as HttpsAgent } from "node:https";
import { isIP, type Socket } from "node:net";
import { checkServerIdentity, type PeerCertificate, type SecureContext } from "node:tls";
import { Agent, type AgentConnectOpts } from "agent-base";
import { HttpProxyAgent } from "http-proxy-agent";
import { HttpsProxyAgent } from "https-proxy-agent";
import { SECOND } from "../common/duration.js";
import { messageOf } from "../common/errors.js";
import { proxyFor } from "./proxy.js";

const TUNNEL_TIMEOUT = 20 * SECOND;

export interface ProxyAgentOptions {
  /** Whom to trust for the proxy's own certificate, and for a destination whose request does not say. */
  readonly secureContext?: SecureContext;
  /** Asks for a tunnel to this, in place of the request's host. The certificate must still be the host's. */
  readonly tunnelTo?: string;
  readonly keepAlive?: boolean;
}

/** The proxy did not open a tunnel, so nothing reached the destination. */
class ProxyRefused extends Error {
  constructor(
    proxy: URL,
    readonly status: number,
  ) {
    const fix = [401, 407].includes(status)
      ? "give its user and password in its URL"
      : "allow the host there, or list the host in NO_PROXY";
    super(`the proxy ${proxy.host} answered HTTP ${status}; ${fix}`);
  }
}

/** Sends each request through the proxy that the environment names for it, or straight to its host. */
export class ProxyAgent extends Agent {
  readonly #options: ProxyAgentOptions;
  readonly #direct: { http: HttpAgent; https: HttpsAgent };
  readonly #opening = new Set<AbortController>();

  constructor(options: ProxyAgentOptions) {
    const { keepAlive, secureContext } = options;
    super({ keepAlive });
    this.#options = options;
    const pool = { keepAlive, maxSockets: 50 };
    this.#direct = { http: new HttpAgent(pool), https: new HttpsAgent({ ...pool, secureContext }) };
  }

  async connect(request: ClientRequest, options: AgentConnectOpts): Promise<Socket | HttpAgent> {
    const { host = "", port, secureEndpoint } = options;
    const scheme = secureEndpoint ? "https" : "http";
    const proxy = proxyFor(new URL(`${scheme}://${isIP(host) === 6 ? `[${host}]` : host}:${port}`));
    if (proxy === undefined) return this.#direct[scheme];
    const { secureContext, tunnelTo } = this.#options;
    if (!secureEndpoint && tunnelTo === undefined) return new HttpProxyAgent(proxy, { secureContext });

    // Until the tunnel stands the request has no socket, so ending the request would not end this connection.
    const opening = new AbortController();
    const timer = setTimeout(() => opening.abort(), TUNNEL_TIMEOUT);
    this.#opening.add(opening);
    let status = 0;
    request.once("proxyConnect", ({ statusCode }: { statusCode: number }) => {
      status = statusCode;
    });
    const tls = {
      ...(!("ca" in options && options.ca) && !("cert" in options && options.cert) && { secureContext }),
      // The library would check the name that it tunnels to, and "localhost" for an address.
      checkServerIdentity: (_name: string, certificate: PeerCertificate): Error | undefined =>
        checkServerIdentity(host, certificate),
    };
    try {
      const tunnel = new HttpsProxyAgent(proxy, { secureContext, signal: opening.signal });
      const socket = await tunnel.connect(request, { ...tls, ...options, host: tunnelTo ?? host });
      if (status === 200) return socket;
    } catch (error) {
      const reason = opening.signal.aborted ? "it did not answer in time" : messageOf(error);
      const { code } = error as NodeJS.ErrnoException;
      throw Object.assign(new Error(`cannot use the proxy ${proxy.host}: ${reason}`), { code });
    } finally {
      clearTimeout(timer);
      this.#opening.delete(opening);
    }
    // The library would pass the proxy's answer off as the destination's, where a 404 means "there is no such secret".
    throw new ProxyRefused(proxy, status);
  }

  override destroy(): void {
    for (const opening of this.#opening) opening.abort();
    this.#direct.http.destroy();
    this.#direct.https.destroy();
    super.destroy();
  }
}
