// Who signs in with a former password. Redis names only a connection's user, so this tells once the user has changed.

import { SECOND } from "../../common/duration.js";
import type { Usage, UsageQuery, Use } from "../../contract/steps.js";
import type { Login } from "../login.js";
import { hostOf } from "../server.js";
import { combined, keepLooking, sameUser } from "../usage.js";
import { listClients } from "./acl.js";
import { asManager, isErrorReply, type RedisNode, type RedisStep } from "./connection.js";

const PAUSE = 10;

export async function usage(step: RedisStep, { username }: Login, { listen }: UsageQuery): Promise<Usage> {
  if (username === step.current?.username) return sameUser("Redis");
  const at = async (node: RedisNode): Promise<readonly [string, Usage]> => {
    try {
      return [node.address, { uses: await usesAt(step, node, username, listen) }];
    } catch (error) {
      if (!isErrorReply(error)) throw error;
      return [node.address, { uses: [], cannotTell: `${error.message}; give the manager +client|list` }];
    }
  };
  return asManager(step, async (nodes) => combined(await Promise.all(nodes.map(at))));
}

async function usesAt(step: RedisStep, node: RedisNode, username: string, listen: number): Promise<Use[]> {
  const seen = new Map<string | undefined, Use & { at: number }>();
  let open = new Set<string | undefined>();
  let isFirst = true;
  await keepLooking(step, listen, PAUSE, async () => {
    // A sign-in of ours sends AUTH and hangs up.
    const clients = (await listClients(node)).filter(
      ({ user, cmd, age }) => user === username && !(cmd === "NULL" || (cmd === "auth" && Number(age) < 2)),
    );
    for (const { id, age, addr, name } of clients) {
      // Its age is in whole seconds, and rounding that up keeps a sign-in from before the grace out.
      const at = performance.now() - (isFirst || Number(age) > 1 ? (Number(age) + 1) * SECOND : 0);
      seen.set(id, { at: seen.get(id)?.at ?? at, address: addr && hostOf(addr), application: name });
    }
    open = new Set(clients.map(({ id }) => id));
    isFirst = false;
  });
  return [...seen].map(([id, { at, ...use }]) => ({ ...use, age: performance.now() - at, open: open.has(id) }));
}
