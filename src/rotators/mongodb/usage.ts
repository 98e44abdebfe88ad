// Who signs in as a former user, at any member.
//
// A connection does not say when it began, but the server's recent log has the time of each sign-in. That log is short,
// and may be hidden. A connection's number still tells whether it came after the first look.

import type { Document } from "mongodb";
import type { Usage, UsageQuery, Use } from "../../contract/steps.js";
import { hostOf } from "../server.js";
import { combined, keepLooking } from "../usage.js";
import type { Hello, Server } from "./connection.js";
import type { Deployment } from "./deployment.js";
import { connectionsOn, isClient, visibleMembers } from "./sessions.js";
import type { MongoUser } from "./users.js";

/** For one run of one server: our own connection's number at the first look, and when the newest open ones began. */
type Mark = { first: number; began: Record<string, number> };

/** The log's entry "Successfully authenticated". */
const SIGNED_IN = 5286306;
const LOOK_INTERVAL = 100;
const TIMES_KEPT = 10;

export async function usage(deployment: Deployment, user: MongoUser, { mark, listen }: UsageQuery): Promise<Usage> {
  const { servers, missed } = await visibleMembers(deployment);
  const marks = (mark ?? {}) as Record<string, Mark | undefined>;
  const looks = servers.map(async (server) => {
    const key = String(server.hello.topologyVersion?.processId);
    const earlier = marks[key] ?? { first: server.hello.connectionId, began: {} };
    return [key, await usageAt(deployment, server, user, earlier, listen)] as const;
  });
  // A member that was missed keeps its mark.
  const kept = Object.entries(missed.length > 0 ? marks : {}).map(
    ([key, each]) => [key, { uses: [], mark: each }] as const,
  );
  const gaps = missed.map((cannotTell) => ["", { uses: [], cannotTell }] as const);
  return combined([...kept, ...(await Promise.all(looks)), ...gaps]);
}

async function usageAt(
  deployment: Deployment,
  server: Server,
  user: MongoUser,
  { first, began }: Mark,
  listen: number,
): Promise<Usage> {
  const clients = new Map<number, Use>();
  let open: number[] = [];
  await keepLooking(deployment.step, listen, LOOK_INTERVAL, async () => {
    const connections = (await connectionsOn(server, [user])).filter(isClient);
    open = connections.map(({ connectionId }) => connectionId);
    for (const { connectionId, client, appName } of connections) {
      clients.set(connectionId, { address: client && hostOf(client), application: appName });
    }
  });
  const times = new Map(Object.entries(began).map(([id, time]) => [Number(id), time]));
  const { log } = deployment.may("getLog")
    ? await server.run<{ log: string[] }>("admin", { getLog: "global" })
    : { log: [] };
  for (const { id, t, ctx, attr } of log.filter((line) => line.includes(`${SIGNED_IN}`)).map(parseEntry)) {
    const appName = attr?.doc?.application?.name;
    if (id !== SIGNED_IN || attr.user !== user.username || attr.db !== user.db || !isClient({ appName })) continue;
    const number = Number(ctx.replace("conn", ""));
    clients.set(number, { address: hostOf(attr.client), application: appName });
    times.set(number, Date.parse(t.$date));
  }
  const { localTime } = await server.run<Hello>("admin", { hello: 1 });
  const uses = [...clients].flatMap(([id, client]): Use | [] => {
    const time = times.get(id);
    if (time === undefined && id <= first) return [];
    return { ...client, open: open.includes(id), ...(time !== undefined && { age: localTime.getTime() - time }) };
  });
  const newest = [...times].filter(([id]) => open.includes(id)).sort(([a], [b]) => b - a);
  return { uses, mark: { first, began: Object.fromEntries(newest.slice(0, TIMES_KEPT)) } };
}

/** The server cuts a long entry short. */
function parseEntry(line: string): Document {
  try {
    return JSON.parse(line);
  } catch {
    return {};
  }
}
