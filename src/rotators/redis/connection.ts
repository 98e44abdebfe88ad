import type { RedisClientType } from "../../bundled/redis.js";
import { isLockkeeperError, LockkeeperError, messageOf } from "../../common/errors.js";
import { SignInFailed, type SignInFailure, type Step } from "../../contract/steps.js";
import type { Login } from "../login.js";
import { type Address, addressText, type Ssl, tlsAdvice, tlsOptions } from "../server.js";
import { answerFrom, whenNotBusy } from "../waiting.js";

export interface RedisInputs {
  nodes: Address[];
  username: string;
  managingUser: Login;
  ssl?: Ssl;
  requirePersistence?: boolean;
  allowUnlistedNodes?: boolean;
}

export type RedisStep = Step<RedisInputs, Login>;

/** A connection to one server. `send` throws the code `service-refused` when the server answers with an error. */
export interface RedisNode {
  readonly address: string;
  send<Reply = string>(...command: string[]): Promise<Reply>;
}

// AUTH alone needs no permission, and the user may have no other.
const BARE_HANDSHAKE = { RESP: 2, disableClientInfo: true, maintNotifications: "disabled" } as const;

type None = Record<never, never>;
/** Never connected. The driver builds a class for each client that it creates, and none for a duplicate. */
let template: RedisClientType<None, None, None, 2> | undefined;

/** Signs in to every node before `work` begins, so that one node that is down keeps the others from changing. */
async function withNodes<T>(step: RedisStep, login: Login, work: (nodes: RedisNode[]) => Promise<T>): Promise<T> {
  const closers: (() => void)[] = [];
  const close = (): void => {
    for (const closer of closers.splice(0)) closer();
  };
  step.signal.addEventListener("abort", close);
  try {
    const attempts = await Promise.allSettled(step.inputs.nodes.map((node) => connect(step, node, login, closers)));
    const nodes = attempts.map((attempt): RedisNode => {
      if (attempt.status === "rejected") throw attempt.reason;
      return attempt.value;
    });
    return await work(nodes);
  } finally {
    step.signal.removeEventListener("abort", close);
    close();
  }
}

/** Waits its turn if a node is at its limit of clients. */
export function asManager<T>(step: RedisStep, work: (nodes: RedisNode[]) => Promise<T>): Promise<T> {
  return whenNotBusy(step, () => withNodes(step, step.inputs.managingUser, work));
}

export function signIn(step: RedisStep, login: Login): Promise<void> {
  return withNodes(step, login, () => Promise.resolve());
}

export function isErrorReply(error: unknown): error is LockkeeperError {
  return isLockkeeperError(error, "service-refused");
}

/** Nothing if the server answers with an error. */
export function unlessRefused<T>(reply: Promise<T>): Promise<T | undefined> {
  return reply.catch((error: unknown): undefined => {
    if (!isErrorReply(error)) throw error;
  });
}

async function connect(step: RedisStep, node: Address, login: Login, closers: (() => void)[]): Promise<RedisNode> {
  const { host, port } = node;
  const address = addressText(node);
  await step.host.reach(host);
  const { createClient, ErrorReply } = await import("../../bundled/redis.js");
  const tls = await tlsOptions(host, step.inputs.ssl);
  step.signal.throwIfAborted();
  const socket = { host, port, lookup: step.host.lookup, reconnectStrategy: false } as const;
  template ??= createClient(BARE_HANDSHAKE);
  const client = template.duplicate({ socket: tls ? { ...tls, ...socket, tls: true } : socket });
  // A failure also rejects the command under way.
  client.on("error", (): void => {});
  closers.push((): void => {
    if (client.isOpen) client.destroy();
  });
  try {
    await answerFrom(step, address, client.connect());
    await answerFrom(step, address, client.sendCommand(["AUTH", login.username, login.password]));
  } catch (error) {
    // A server that does not know AUTH quotes its arguments.
    const reason = messageOf(error).replace(/, with args beginning.*/s, "");
    const advice = tlsAdvice(reason, "ssl");
    throw new SignInFailed(
      failureOf(reason, error instanceof ErrorReply || advice !== ""),
      `cannot sign in to ${address} as "${login.username}": ${reason}${advice}`,
    );
  }
  const send = <Reply>(...command: string[]): Promise<Reply> =>
    answerFrom(step, address, client.sendCommand<Reply>(command)).catch((error: unknown): never => {
      const code = error instanceof ErrorReply ? "service-refused" : "target-failed";
      throw new LockkeeperError(code, `${command.slice(0, 2).join(" ")} failed on ${address}: ${messageOf(error)}`);
    });
  return { address, send };
}

/** WRONGPASS is also the answer for a user that is switched off. */
function failureOf(message: string, answered: boolean): SignInFailure {
  if (message.startsWith("WRONGPASS")) return "wrong-credential";
  if (/max number of clients|^(BUSY|LOADING) /.test(message)) return "busy";
  return answered ? "refused" : "unreachable";
}
