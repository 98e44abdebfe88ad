// The decision whether to rotate. The dry run reports these findings, and `prepare` stops at a blocker among them.
import { plural } from "../../common/text.js";
import { blocker, type Finding, isBlocker, warning } from "../../contract/finding.js";
import { ADOPT_OR_FORCE, userInUse } from "../login.js";
import { type AclUser, type Client, hashOf, hasOtherAccess, listClients, otherHashes, readUser, save } from "./acl.js";
import { isErrorReply, type RedisNode, type RedisStep, unlessRefused } from "./connection.js";

export const MANAGER_RULES = "+acl +info +config|get +config|rewrite +client|list +client|kill +cluster|info";
/** No client has this id, so closing it only tries the right to. */
const NO_CLIENT = "9223372036854775807";

/** What the manager can learn about one node. What it may not ask is absent. */
export interface NodeState {
  node: RedisNode;
  user: AclUser | undefined;
  info: Map<string, string>;
  clients: Client[] | undefined;
  /** As whom it signs in to a primary, now or after a failover. */
  replicatesAs: string | undefined;
  /** Whether CONFIG GET works. A hardened server has it renamed. */
  showsConfig: boolean;
}

export function readNodes({ inputs }: RedisStep, nodes: RedisNode[]): Promise<NodeState[]> {
  return Promise.all(
    nodes.map(async (node): Promise<NodeState> => {
      const user = await readUser(node, inputs.username);
      let text = await node.send("INFO", "default");
      if (text.includes("cluster_enabled:1")) text += await node.send("CLUSTER", "INFO");
      const fields = [...text.matchAll(/^(\w+):(.*)$/gm)].map(([, name = "", value = ""]) => [name, value] as const);
      const setting = async (name: string): Promise<string | undefined> => {
        const reply = await unlessRefused(node.send<(string | null)[]>("CONFIG", "GET", name));
        return reply && (reply[1] ?? "");
      };
      const password = await setting("masterauth");
      return {
        node,
        user,
        info: new Map(fields),
        clients: await unlessRefused(listClients(node)),
        replicatesAs: password ? (await setting("masteruser")) || "default" : undefined,
        showsConfig: password !== undefined,
      };
    }),
  );
}

/** Why the next rotation would fail or be unsafe. `trySave` says why a node cannot save its users. */
export async function obstacles(step: RedisStep, states: NodeState[], trySave: typeof save = save): Promise<Finding[]> {
  const found = [
    ...states.flatMap((node) => userFindings(step, node)),
    ...(step.inputs.allowUnlistedNodes ? [] : unlistedNodes(states, ", or set allowUnlistedNodes: true")),
    ...replicationUser(step, states),
    ...(takesOver(step, states) && !step.force ? openSessions(step, states) : []),
    ...(
      await Promise.all(
        states.map(({ node, user }) => (user ? deniedWrite(step, node, "ACL", "SETUSER", step.inputs.username) : [])),
      )
    ).flat(),
  ];
  // Only saving shows whether a file can be written. It is not tried for a rotation that stops anyway.
  if (found.some(isBlocker)) return found;
  const unsaved = await Promise.all(states.map(async ({ node }) => persistence(step, node, await trySave(node))));
  return [...found, ...unsaved.flat()];
}

/** Warnings that only the dry run gives, since they do not bear on this rotation's outcome. */
export function advice(step: RedisStep, states: NodeState[]): Finding[] {
  const { username } = step.inputs;
  const found = states.flatMap((node) => strayPasswords(step, node));
  if (new Set(states.flatMap(({ user }) => user?.rules ?? [])).size > 1) {
    const fix = `compare ACL GETUSER ${username} on the nodes, and align them with ACL SETUSER`;
    found.push(warning(`the rights of "${username}" differ between the nodes`, fix));
  }
  const hidden = states.filter(({ showsConfig }) => !showsConfig).map(({ node }) => node.address);
  if (hidden.length > 0 && states.length > 1) {
    const message = `CONFIG GET is refused on ${hidden.join(", ")}, so masteruser and masterauth cannot be checked there`;
    found.push(warning(message, `make sure that replication does not sign in as "${username}"`));
  }
  return found;
}

/** Whether the user has yet to get a password from lockkeeper, so that the next rotation replaces those that it has. */
export function takesOver({ inputs, current, firstUse }: RedisStep, states: NodeState[]): boolean {
  if (current === undefined) return true;
  const holdsCurrent = states.some(({ user }) => user?.passwords.includes(hashOf(current)));
  return firstUse && !(current.username === inputs.username && holdsCurrent);
}

function userFindings({ inputs: { username } }: RedisStep, { node, user }: NodeState): Finding[] {
  const problem = (what: string, rules: string): Finding[] => [
    blocker(
      `the user "${username}" ${what} on ${node.address}`,
      `on ${node.address}: ACL SETUSER ${username} ${rules}`,
    ),
  ];
  if (!user) return problem("does not exist", "on ~* +@read +@write +@connection, or the rights that it needs");
  if (user.flags.includes("off")) return problem("is switched off", "on");
  return user.flags.includes("nopass") ? problem("needs no password", "resetpass, once its clients can send one") : [];
}

function persistence({ inputs }: RedisStep, node: RedisNode, refusal: string | undefined): Finding[] {
  if (refusal === undefined) return [];
  const message = `${node.address} cannot save its users, so a restart would undo the rotation: ${refusal}`;
  const fix = refusal.includes("NOPERM")
    ? grantTo(inputs.managingUser.username)
    : "start it with --aclfile PATH, in a folder that it can write to";
  if (inputs.requirePersistence === false) return [warning(message, fix)];
  return [blocker(message, `${fix}; or set requirePersistence: false`)];
}

/** Replicas and sentinels keep their connections, and so would fail only when they next connect. */
function replicationUser({ inputs: { username } }: RedisStep, states: NodeState[]): Finding[] {
  const signedIn = states.flatMap(({ clients = [] }) => clients.filter(({ user }) => user === username));
  const found: Finding[] = [];
  if (
    states.some(({ replicatesAs }) => replicatesAs === username) ||
    signedIn.some(({ flags }) => flags?.includes("S"))
  ) {
    found.push(
      blocker(
        `replication signs in as "${username}" (masterauth), and would break when its password ends`,
        "on every node: ACL SETUSER replication on >PASSWORD +psync +replconf +ping; " +
          "CONFIG SET masteruser replication; CONFIG SET masterauth PASSWORD; save both; " +
          "then on each primary: CLIENT KILL TYPE replica",
      ),
    );
  }
  if (signedIn.some(({ name }) => /^sentinel-\w+-(cmd|pubsub)$/.test(name ?? ""))) {
    const message = `Sentinel signs in as "${username}", and would lose the nodes when its password ends`;
    found.push(blocker(message, "give it a user of its own, with SENTINEL SET NAME auth-user and auth-pass"));
  }
  return found;
}

function openSessions({ inputs: { username, managingUser } }: RedisStep, states: NodeState[]): Finding[] {
  if (states.some(({ clients }) => !clients)) {
    const message = `the manager cannot see whether "${username}" is in use with a password that this rotation would end`;
    return [blocker(message, `${grantTo(managingUser.username)}; or ${ADOPT_OR_FORCE}`)];
  }
  return userInUse(
    username,
    states.flatMap(({ clients = [] }) => clients).filter(({ user }) => user === username).length,
  );
}

/** Nodes are counted and not matched by address, since a server knows its peers by other names than we do. */
function unlistedNodes(states: NodeState[], otherFix: string): Finding[] {
  const servers = [...new Map(states.map(({ info }) => [info.get("run_id"), info])).values()];
  const numbers = (field: string): number[] => servers.map((info) => Number(info.get(field) ?? 0));
  const primaries = servers.filter((info) => info.get("role") === "master").length;
  const replicas = numbers("connected_slaves").reduce((sum, count) => sum + count, 0);
  const listedReplicas = servers.length - primaries;
  const known = Math.max(
    Math.max(primaries, 1) + Math.max(replicas, listedReplicas),
    ...numbers("cluster_known_nodes"),
  );
  if (known <= servers.length) return [];
  return [
    blocker(
      `the servers know of ${known} nodes and the definition lists ${servers.length}; ACL changes do not replicate`,
      `add every primary and replica to nodes (INFO replication or CLUSTER NODES shows them)${otherFix}`,
    ),
  ];
}

/** `allowUnlistedNodes` lets a rotation pass a node by. A revocation fails for it, once it has done all that it can. */
export function unreachedNodes({ revoke }: RedisStep, states: NodeState[]): Finding[] {
  const found = revoke ? unlistedNodes(states, ", and revoke again") : [];
  return found.map(({ message, fix }) => blocker(`${message}, so an ended password may still sign in elsewhere`, fix));
}

/** A user that has left the inputs loses only the passwords that are on record, which fails a revocation. */
export async function formerUsers(step: RedisStep, nodes: RedisNode[]): Promise<Finding[]> {
  const { inputs, current, previous, revoke } = step;
  const found: Finding[] = [];
  for (const username of new Set([current?.username, previous?.username])) {
    if (!revoke || username === undefined || username === inputs.username) continue;
    if (!(await hasOtherAccess(nodes, username, [current, previous, inputs.managingUser]))) continue;
    const message = `the former user "${username}" signs in with a password that lockkeeper never had`;
    found.push(blocker(message, `on every node: ACL SETUSER ${username} resetpass`));
  }
  return found;
}

function strayPasswords({ inputs: { username }, current, previous }: RedisStep, node: NodeState): Finding[] {
  const strays = current?.username === username ? otherHashes([node.user], [current, previous]) : [];
  if (strays.length === 0) return [];
  const { address } = node.node;
  return [
    warning(
      `"${username}" has ${plural(strays.length, "more password")} on ${address} than current and previous`,
      `unless \`lockkeeper status\` shows a retirement pending, on ${address}: ACL SETUSER ${username} !${strays.join(" !")}`,
    ),
  ];
}

/** The dry run of `endSessions`. It is no reason not to end the password first. */
export async function sessionObstacles(step: RedisStep, nodes: RedisNode[]): Promise<Finding[]> {
  if (!step.revoke?.endSessions) return [];
  return (await Promise.all(nodes.map((node) => deniedWrite(step, node, "CLIENT", "KILL", "ID", NO_CLIENT)))).flat();
}

/** Sends a write in a form that changes nothing. Unlike ACL DRYRUN, that works on Redis 6 and finds a renamed command. */
async function deniedWrite({ inputs }: RedisStep, node: RedisNode, ...write: string[]): Promise<Finding[]> {
  try {
    await node.send(...write);
    return [];
  } catch (error) {
    if (!isErrorReply(error)) throw error;
    return [blocker(error.message, grantTo(inputs.managingUser.username))];
  }
}

function grantTo(manager: string): string {
  return `on every node: ACL SETUSER ${manager} ${MANAGER_RULES}`;
}
