// One connection to a directory, and what its answers mean.
import { once } from "node:events";
import { connect, type Socket } from "node:net";
import type { Client, Control, Filter } from "ldapts";
import { LockkeeperError, messageOf } from "../../common/errors.js";
import { scrub } from "../../contract/marked.js";
import { SignInFailed, type SignInFailure, TargetRefused } from "../../contract/steps.js";
import type { Login } from "../login.js";
import { addressText, tlsAdvice, tlsOptions } from "../server.js";
import { answerFrom, whenNotBusy } from "../waiting.js";
import { type Endpoint, endpointsOf, type LdapStep } from "./inputs.js";

export type Driver = typeof import("ldapts");
type Reader = Parameters<Control["parse"]>[0];

/** RFC 4511's result codes, and OpenLDAP's for a change that the no-op control held back. */
export const RESULT = {
  referral: 10,
  unknownControl: 12,
  confidentialityRequired: 13,
  noSuchAttribute: 16,
  undefinedType: 17,
  constraintViolation: 19,
  valueExists: 20,
  noSuchObject: 32,
  invalidCredentials: 49,
  insufficientAccess: 50,
  busy: 51,
  unavailable: 52,
  unwilling: 53,
  classViolation: 65,
  other: 80,
  noOperation: 0x410e,
};

export const PASSWORD_MODIFY = "1.3.6.1.4.1.4203.1.11.1";
const PASSWORD_POLICY = "1.3.6.1.4.1.42.2.27.8.5.1";
const NO_OP = "1.3.6.1.4.1.4203.666.5.2";
const LDAPS_PORTS = [636, 1636];
const POLICY_ERRORS = ["its password has expired", "it is locked", "its password must be changed before it is used"];

/** The server answered with an error. */
export class Refused extends TargetRefused {
  constructor(
    message: string,
    readonly result: number,
  ) {
    super(message);
  }
}

/** Whether the server answered with an error, and with one of `results` if any are given. */
export function isResult(error: unknown, ...results: number[]): boolean {
  return error instanceof Refused && (results.length === 0 || results.includes(error.result));
}

export class Entry {
  readonly dn: string;
  readonly #values = new Map<string, Buffer[]>();

  constructor({ dn, ...attributes }: import("ldapts").Entry) {
    this.dn = dn;
    for (const [name, values] of Object.entries(attributes))
      this.#values.set(
        name.toLowerCase(),
        [values].flat().map((value) => Buffer.from(value)),
      );
  }

  bytes(attribute: string): Buffer[] {
    return this.#values.get(attribute.toLowerCase()) ?? [];
  }

  all(attribute: string): string[] {
    return this.bytes(attribute).map(String);
  }

  one(attribute: string): string | undefined {
    return this.all(attribute)[0];
  }

  /** A GeneralizedTime in UTC, in milliseconds since the epoch, without its fraction of a second. */
  time(attribute: string): number | undefined {
    const parts = /^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)?(?:[.,]\d+)?Z$/.exec(this.one(attribute) ?? "");
    if (!parts) return undefined;
    const [, year, month, day, hour, minute, second = "00"] = parts;
    return Date.parse(`${year}-${month}-${day}T${hour}:${minute}:${second}Z`);
  }
}

export type Change = [operation: "add" | "delete" | "replace", attribute: string, values: string[]];

/** What the driver keeps to itself. It would open a socket past the host's policy, and again, unbound, if one closed. */
interface Internals {
  socket: Socket;
  messageParser: { on(event: "error", listener: () => void): void };
  _onConnect(next: () => void): void;
  _connect(): void;
}

export class Directory {
  readonly where: string;
  readonly #client: Client;
  readonly #closed: Promise<never>;

  constructor(
    readonly driver: Driver,
    socket: Socket,
    endpoint: Endpoint,
  ) {
    this.where = `the directory at ${addressText(endpoint)}`;
    this.#client = new driver.Client({ url: "ldap://unused.invalid" });
    const internals = this.#client as unknown as Internals;
    internals.socket = socket;
    internals._onConnect((): void => {});
    internals._connect = (): never => {
      throw new Error("the connection has closed");
    };
    internals.messageParser.on("error", () => socket.destroy(new Error("its answer is not LDAP")));
    this.#closed = once(socket, "close").then(() => Promise.reject(new Error("the connection has closed")));
    this.#closed.catch((): void => {});
  }

  /** A control to send. `read` is given the value of the one that comes back. */
  control(oid: string, read: (reader: Reader) => void): Control {
    return Object.assign(new this.driver.Control(oid), { parseControl: read });
  }

  startTls(options: import("node:tls").ConnectionOptions): Promise<void> {
    return this.#send((client) => client.startTLS({ ...options }));
  }

  /** Returns what the password policy has against the account, even if it lets the bind through. */
  async bind({ username, password }: Login): Promise<string | undefined> {
    let objection: string | undefined;
    const policy = this.control(PASSWORD_POLICY, (reader) => {
      if (reader.readSequence() === null) return;
      if (reader.peek() === 0xa0) {
        reader.readSequence();
        const isGrace = reader.peek() === 0x81;
        reader.readString(reader.peek() as number, true);
        if (isGrace) objection = "its password has expired, and has only its grace logins left";
      }
      if (reader.peek() === 0x81) objection = POLICY_ERRORS[reader.readString(0x81, true)?.[0] ?? -1];
    });
    await this.#send((client) => client.bind(username, password, policy), [password]).catch((error: unknown): void => {
      if (objection === undefined) throw error;
      throw new Refused(objection, RESULT.unwilling);
    });
    return objection;
  }

  /** Nothing if there is no such entry, or none that may be seen. */
  async read(dn: string, attributes: string[], controls: Control[] = []): Promise<Entry | undefined> {
    try {
      return (await this.#search(dn, { scope: "base", attributes }, controls))[0];
    } catch (error) {
      if (isResult(error, RESULT.noSuchObject)) return undefined;
      throw error;
    }
  }

  /** The entries below `base` that have any of the `values`. No filter is parsed, so none needs escaping. */
  findAny(base: string, values: [attribute: string, value: string][], attributes: string[]): Promise<Entry[]> {
    const { EqualityFilter, OrFilter } = this.driver;
    const filters: Filter[] = values.map(([attribute, value]) => new EqualityFilter({ attribute, value }));
    return this.#search(base, { scope: "sub", filter: new OrFilter({ filters }), attributes }, []);
  }

  /** Whether the entry lacks the attribute, which a search does not tell from its being hidden. `sample` fits its syntax. */
  lacks(dn: string, attribute: string, sample = "-"): Promise<boolean> {
    return this.#send((client) => client.compare(dn, attribute, sample)).then(
      () => false,
      (error: unknown) => (isResult(error) ? isResult(error, RESULT.noSuchAttribute) : Promise.reject(error)),
    );
  }

  modify(dn: string, changes: Change[]): Promise<void> {
    return this.#modify(dn, changes, []);
  }

  /** Throws as `modify` would, and changes nothing. Returns false if the server cannot do that. */
  async rehearse(dn: string, changes: Change[]): Promise<boolean> {
    try {
      await this.#modify(dn, changes, [new this.driver.Control(NO_OP, { critical: true })]);
    } catch (error) {
      if (isResult(error, RESULT.noOperation, RESULT.unknownControl)) return isResult(error, RESULT.noOperation);
      throw error;
    }
    // The control is critical, so a server must either obey it or refuse.
    return true;
  }

  /** RFC 3062. The server checks the password, hashes it in its own way, and replaces every value of userPassword. */
  async setPassword(dn: string, password: string): Promise<void> {
    const request = element(
      0x30,
      Buffer.concat([element(0x80, Buffer.from(dn)), element(0x82, Buffer.from(password))]),
    );
    // Under DEBUG the driver prints each request as JSON.
    const hidden = Object.assign(request, { toJSON: (): string => "[secret]" });
    await this.#send((client) => client.exop(PASSWORD_MODIFY, hidden as Buffer), [password]);
  }

  close(): Promise<void> {
    return this.#send((client) => client.unbind()).catch((): void => {});
  }

  #modify(dn: string, changes: Change[], controls: Control[]): Promise<void> {
    const { Attribute, Change } = this.driver;
    const list = changes.map(
      ([operation, type, values]) => new Change({ operation, modification: new Attribute({ type, values }) }),
    );
    return this.#send((client) => client.modify(dn, list, controls));
  }

  async #search(base: string, options: import("ldapts").SearchOptions, controls: Control[]): Promise<Entry[]> {
    const search = { ...options, explicitBufferAttributes: ["userPassword"] };
    const { searchEntries } = await this.#send((client) => client.search(base, search, controls));
    return searchEntries.map((entry) => new Entry(entry));
  }

  async #send<T>(request: (client: Client) => Promise<T>, secrets: string[] = []): Promise<T> {
    try {
      return await Promise.race([request(this.#client), this.#closed]);
    } catch (error) {
      const said = scrub(messageOf(error), secrets).replace(/ ?Code: 0x[\da-f]+$/, "");
      if (!(error instanceof this.driver.ResultCodeError))
        throw new LockkeeperError("target-failed", `${this.where} did not answer: ${said.split("\n").at(-1)}`);
      const { code } = error;
      // A proxy gives these when it has lost the server, which may have made the change.
      if (code === RESULT.unavailable || code === RESULT.other)
        throw new LockkeeperError("target-failed", `${this.where} failed: ${said} (LDAP result ${code})`);
      const reason = code === RESULT.referral ? "it refers to another server" : said || words(error.name);
      throw new Refused(`${this.where} refused: ${reason.replace(/\.$/, "")} (LDAP result ${code})`, code);
    }
  }
}

/** `InvalidCredentialsError` as `invalid credentials`. */
function words(name: string): string {
  return name
    .replace(/Error$/, "")
    .replace(/(?<=[a-z])(?=[A-Z])/g, " ")
    .toLowerCase();
}

/** BER, with the length in its long form. The driver offers no encoder for an extended operation's value. */
function element(tag: number, content: Buffer): Buffer {
  const head = Buffer.from([tag, 0x84, 0, 0, 0, 0]);
  head.writeUInt32BE(content.length, 2);
  return Buffer.concat([head, content]);
}

/** Binds as `login` on a new connection. `work` is given the password policy's objection, if it has one. */
export function bound<T>(
  step: LdapStep,
  endpoint: Endpoint,
  login: Login,
  work: (directory: Directory, objection: string | undefined) => Promise<T>,
): Promise<T> {
  return answerFrom(step, addressText(endpoint), connectAndBind(step, endpoint, login, work));
}

async function connectAndBind<T>(
  step: LdapStep,
  endpoint: Endpoint,
  login: Login,
  work: (directory: Directory, objection: string | undefined) => Promise<T>,
): Promise<T> {
  const { host, port, ssl, tlsMode = LDAPS_PORTS.includes(port) ? "ldaps" : "starttls" } = endpoint;
  // A server would say yes, and mean that the session is anonymous.
  if (login.password === "")
    throw new SignInFailed("wrong-credential", `${cannotBind(endpoint, login)}: its password is empty`);
  await step.host.reach(host);
  const driver = await import("ldapts");
  const tls = await tlsOptions(host, ssl);
  const secure = tls && tlsMode === "ldaps" && (await import("node:tls")).connect;
  step.signal.throwIfAborted();
  const address = { host, port, lookup: step.host.lookup };
  let socket: Socket | undefined;
  const hangUp = (): void => void socket?.destroy(new Error("the step ran out of time"));
  step.signal.addEventListener("abort", hangUp);
  let directory: Directory | undefined;
  try {
    let objection: string | undefined;
    let isSecuring = false;
    try {
      socket = secure ? secure({ ...tls, ...address }) : connect(address);
      await once(socket.setNoDelay(), secure ? "secureConnect" : "connect");
      directory = new Directory(driver, socket, endpoint);
      isSecuring = Boolean(tls) && !secure;
      if (tls && isSecuring) await directory.startTls(tls);
      isSecuring = false;
      objection = await directory.bind(login);
    } catch (error) {
      throw bindFailure(error, endpoint, login, isSecuring);
    }
    return await work(directory, objection);
  } finally {
    await directory?.close();
    step.signal.removeEventListener("abort", hangUp);
    socket?.destroy();
  }
}

export function cannotBind(endpoint: Endpoint, { username }: Login): string {
  return `cannot sign in to the directory at ${addressText(endpoint)} as "${username}"`;
}

function bindFailure(error: unknown, endpoint: Endpoint, login: Login, isSecuring: boolean): SignInFailed {
  const { input } = endpoint;
  const said = messageOf(error).replace(/^the directory at \S+ (refused|did not answer|failed): /, "");
  const failed = (reason: SignInFailure, advice = ""): SignInFailed =>
    new SignInFailed(reason, `${cannotBind(endpoint, login)}: ${said.trim()}${advice}`);
  const mode = `; ${input}.ssl and ${input}.tlsMode must be those of the port`;
  if (isResult(error, RESULT.busy)) return failed("busy");
  if (isSecuring && isResult(error))
    return failed("refused", `; enable StartTLS on the server, or set ${input}.ssl: false if the network is trusted`);
  if (isResult(error, RESULT.invalidCredentials))
    return failed("wrong-credential", "; the password is wrong, or the entry is locked or missing");
  if (isResult(error, RESULT.confidentialityRequired))
    return failed("refused", `; set ${input}.ssl to true, or to {ca}`);
  if (isResult(error)) return failed("refused");
  if (/closed|ECONNRESET|not LDAP|wrong version number|before secure TLS/i.test(said))
    return failed("unreachable", mode);
  const advice = tlsAdvice(said, `${input}.ssl`);
  return failed(advice ? "refused" : "unreachable", advice);
}

/** Waits its turn if the server is busy. */
export function asManager<T>(
  step: LdapStep,
  work: (directory: Directory) => Promise<T>,
  endpoint: Endpoint = endpointsOf(step.inputs)[0],
): Promise<T> {
  return whenNotBusy(step, () =>
    bound(step, endpoint, step.inputs.directory.managingUser, (directory, objection) => {
      if (objection) step.warn(`the manager will be shut out of ${directory.where}: ${objection}`);
      return work(directory);
    }),
  );
}
