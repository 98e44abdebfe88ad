import { once } from "node:events";
import { createServer, type IncomingMessage, request } from "node:http";

/** A load balancer on loopback. `choose` gives the URL of the server for a request, or nothing for an outage. */
export async function startBalancer(choose: (incoming: IncomingMessage) => string | undefined) {
  // Clients are told the servers' own time for an idle connection. One that was closed sooner could lose a request.
  const balancer = createServer({ keepAliveTimeout: 0 }, (incoming, outgoing) => {
    const [to, { method, headers }] = [choose(incoming), incoming];
    if (to === undefined) return void outgoing.writeHead(502).end();
    const forward = request(to + incoming.url, { method, headers, agent: false }, (answer) =>
      answer.pipe(outgoing.writeHead(answer.statusCode!, answer.headers)),
    );
    incoming.pipe(forward.on("error", () => outgoing.destroy()));
  });
  await once(balancer.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${(balancer.address() as any).port}`,
    close: () => balancer.close().closeAllConnections(),
  };
}
