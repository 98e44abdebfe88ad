import { createHash, randomUUID } from "node:crypto";
import { mapLimited } from "../../common/concurrency.js";
import { LockkeeperError } from "../../common/errors.js";
import { TargetRefused } from "../../contract/steps.js";
import type { Login } from "../login.js";
import { asManager, isErrorReply, type RedisNode, type RedisStep, unlessRefused } from "./connection.js";

export interface AclUser {
  flags: string[];
  /** SHA-256, in hex. */
  passwords: string[];
  /** Its commands, keys and channels, for comparing nodes. */
  rules: string;
}

export type Client = Partial<Record<"id" | "name" | "user" | "flags" | "addr" | "age" | "cmd", string>>;

export interface PasswordChange {
  add?: string[];
  remove?: string[];
}

export function hashOf({ password }: Login): string {
  return createHash("sha256").update(password).digest("hex");
}

export async function readUser(node: RedisNode, username: string): Promise<AclUser | undefined> {
  const reply = await node.send<unknown[] | null>("ACL", "GETUSER", username);
  if (reply === null) return undefined;
  const field = (name: string): unknown => (reply.includes(name) ? reply[reply.indexOf(name) + 1] : undefined);
  return {
    flags: field("flags") as string[],
    passwords: field("passwords") as string[],
    rules: JSON.stringify(["commands", "keys", "channels", "selectors"].map(field)),
  };
}

/** The hashes of the user's passwords on any node, less those of `known`. */
export function otherHashes(users: (AclUser | undefined)[], known: (Login | undefined)[]): string[] {
  const ours = known.flatMap((login) => (login ? [hashOf(login)] : []));
  return [...new Set(users.flatMap((user) => user?.passwords ?? []))].filter((hash) => !ours.includes(hash));
}

/** Whether any node lets the user in with something other than `known`. */
export async function hasOtherAccess(
  nodes: RedisNode[],
  username: string,
  known: (Login | undefined)[],
): Promise<boolean> {
  const users = await Promise.all(nodes.map((node) => readUser(node, username)));
  return otherHashes(users, known).length > 0 || users.some((user) => user?.flags.includes("nopass"));
}

/**
 * Adds and removes password hashes on every node, reads them back, and saves each. Repeating it changes nothing more. A `change` that is
 * a function is given the user as each node has it.
 */
export function changePasswords(
  step: RedisStep,
  username: string,
  change: PasswordChange | ((users: (AclUser | undefined)[]) => PasswordChange),
): Promise<void> {
  return asManager(step, async (nodes) => {
    await becomeOnlyWriter(step, nodes, username);
    const users = await Promise.all(nodes.map((node) => readUser(node, username)));
    const { add = [], remove = [] } = typeof change === "function" ? change(users) : change;
    const absent = nodes.find((_node, index) => !users[index]);
    // SETUSER would create it, with no rights.
    if (absent && add.length > 0) throw new TargetRefused(`the user "${username}" does not exist on ${absent.address}`);
    // SETUSER would also switch nopass off, and shut out every client that sends no password.
    const open = nodes.find((_node, index) => users[index]?.flags.includes("nopass"));
    if (open) {
      throw new TargetRefused(
        `"${username}" signs in with any password on ${open.address}; there: ACL SETUSER ${username} resetpass`,
      );
    }
    await mapLimited([...nodes.entries()], nodes.length, async ([index, node]) => {
      if (!users[index]) return;
      // Removing a hash that is not there is an error, so each is added first, in the same atomic command.
      const rules = [...add.map((hash) => `#${hash}`), ...remove.flatMap((hash) => [`#${hash}`, `!${hash}`])];
      await node.send("ACL", "SETUSER", username, ...rules);
      await confirm(node, username, { add, remove });
      await persist(step, node);
    });
  });
}

/**
 * Redis cannot store a fence, but it runs no command of a connection that it has closed. So a writer names its
 * connections after the user, confirms its lock, and closes the others that are so named. Whatever an earlier writer has
 * yet to send, or has sent and is delayed, is then never run.
 */
async function becomeOnlyWriter(step: RedisStep, nodes: RedisNode[], username: string): Promise<void> {
  const prefix = `lockkeeper-${createHash("sha256").update(username).digest("hex").slice(0, 16)}-`;
  const own = prefix + randomUUID();
  const warnIfRefused = (error: unknown): undefined => {
    if (!isErrorReply(error)) throw error;
    step.warn(`a delayed write could bring back an ended password of "${username}", since ${error.message}`);
  };
  // Unlike CLIENT SETNAME, HELLO needs no permission.
  await Promise.all(nodes.map((node) => node.send("HELLO", "2", "SETNAME", own).catch(warnIfRefused)));
  await step.assertHeld();
  const closeOthers = async (node: RedisNode): Promise<void> => {
    for (const client of await listClients(node)) {
      const earlier = client.name?.startsWith(prefix) && client.name !== own;
      if (earlier) await node.send("CLIENT", "KILL", "ID", String(client.id));
    }
  };
  await Promise.all(nodes.map((node) => closeOthers(node).catch(warnIfRefused)));
}

/** The node's connections, each with the fields of CLIENT LIST. */
export async function listClients(node: RedisNode): Promise<Client[]> {
  const lines = (await node.send("CLIENT", "LIST")).split("\n");
  return lines.map((line) =>
    Object.fromEntries(
      [...line.matchAll(/(?:^| )(id|name|user|flags|addr|age|cmd)=(\S*)/g)].map(([, field, value]) => [field, value]),
    ),
  );
}

/** Writes the node's users to its ACL file, or else to its configuration file. Returns why it could not. */
export async function save(node: RedisNode): Promise<string | undefined> {
  try {
    await node.send("ACL", "SAVE").catch((error: unknown): Promise<string> => {
      if (!isErrorReply(error) || !/not configured to use an ACL file/.test(error.message)) throw error;
      return node.send("CONFIG", "REWRITE");
    });
    return undefined;
  } catch (error) {
    if (!isErrorReply(error)) throw error;
    return error.message;
  }
}

/** Why `save` would fail, as far as that shows without saving. Redis 6 has no ACL DRYRUN, and so shows no lost right. */
export async function foreseeSave(node: RedisNode, manager: Login): Promise<string | undefined> {
  const denialOf = async (...command: string[]): Promise<string | undefined> => {
    const reply = await unlessRefused(node.send("ACL", "DRYRUN", manager.username, ...command));
    return reply === undefined || reply === "OK" ? undefined : `NOPERM ${reply}`;
  };
  const denial = await denialOf("ACL", "SAVE");
  const [, aclFile] = (await unlessRefused(node.send<string[]>("CONFIG", "GET", "aclfile"))) ?? [];
  if (denial !== undefined || aclFile !== "") return denial;
  const hasConfigFile = /^config_file:\S/m.test(await node.send("INFO", "server"));
  return hasConfigFile ? denialOf("CONFIG", "REWRITE") : "it has neither an ACL file nor a configuration file";
}

async function persist(step: RedisStep, node: RedisNode): Promise<void> {
  const refusal = await save(node);
  if (refusal === undefined) return;
  const message = `${node.address} will forget the change when it restarts: ${refusal}`;
  if (step.inputs.requirePersistence !== false) throw new LockkeeperError("target-failed", message);
  step.warn(message);
}

/** A proxy may answer OK to a command that it has not passed on. */
async function confirm(node: RedisNode, username: string, { add, remove }: Required<PasswordChange>): Promise<void> {
  const { passwords = [] } = (await readUser(node, username)) ?? {};
  const has = (hash: string): boolean => passwords.includes(hash);
  if (add.every(has) && !remove.some(has)) return;
  throw new LockkeeperError("target-failed", `${node.address} accepted a change to "${username}" and does not show it`);
}
