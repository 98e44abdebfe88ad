import { randomUUID } from "node:crypto";
import type { StepRecord } from "../api/rotation.js";
import { withDeadline } from "../common/deadline.js";
import { about, disclose } from "../common/disclosure.js";
import { parseDuration } from "../common/duration.js";
import { isLockkeeperError, LockkeeperError, messageOf } from "../common/errors.js";
import type { Json, JsonObject } from "../common/json.js";
import { timestamp } from "../common/time.js";
import { revealCredentials } from "../contract/define-rotator.js";
import { blocker, type Finding, findingsOfFailure } from "../contract/finding.js";
import { type Marked, markSecrets, reveal, scrub, secretStrings } from "../contract/marked.js";
import { encodeMarked } from "../contract/marked-json.js";
import type { Rotator } from "../contract/plugin.js";
import { type SignInFailure, type Step, type Steps, signInFailureOf } from "../contract/steps.js";
import { pollUntilVerified } from "../contract/verify.js";
import type { Address } from "../credentials/address.js";
import { isFirstUse, overlap } from "../credentials/life.js";
import type { Credential, RotatorRecord } from "../credentials/records.js";
import { liveOf, plainValue, plannedOf, stateOf } from "../credentials/state.js";
import { type IssuerPorts, stepIssuer } from "./token-issuer.js";
import type { Ports } from "./workspace.js";

/** The longest that a timer can wait. */
const LONGEST_TIMEOUT: number = 2 ** 31 - 1;

export type StepPorts = IssuerPorts &
  Ports<"store" | "keyring" | "clock" | "host" | "resources" | "timeout" | "signal" | "progress">;

/** What lets a step write to the target. */
export interface Permit {
  readonly fence: number;
  assertHeld(): Promise<void>;
}

export interface FailedSignIn {
  readonly message: string;
  readonly reason?: SignInFailure;
  /** This machine may not or cannot try it, which says nothing about the credential. */
  readonly isUntried?: true;
}

/** The failure as a sentence about the credential. */
export function describeSignIn(slot: "current" | "previous", { message, isUntried }: FailedSignIn): string {
  return `the ${slot} credential ${isUntried ? "was not tried" : "does not sign in"}: ${message}`;
}

/** What a rotator's inputs say, without its managing credential. */
export function addressOf(plugin: Rotator, marked: Marked): Address & { timeout: number | undefined } {
  const steps = plugin.steps?.(marked);
  const inputs = reveal<JsonObject>(marked);
  const accounts = distinct(steps?.claims?.(inputs));
  // A rotator takes part by having `TIMING_INPUTS` in its schema. Another may use the same names for something else.
  const { inputs: schema } = plugin.schemas;
  const grace = typeof schema === "object" ? schema.properties?.grace : undefined;
  const duration = (name: string): number | undefined =>
    typeof grace === "object" && inputs?.[name] !== undefined ? parseDuration(String(inputs[name]), name) : undefined;
  return {
    accounts,
    accountsOf: (value: Json | undefined): readonly string[] =>
      value !== undefined && steps?.accountsOf ? distinct(steps.accountsOf(inputs, value)) : accounts,
    grace:
      duration("grace") ?? (typeof grace === "object" ? parseDuration(String(grace.default ?? "10m"), "grace") : 0),
    retireAfter: steps?.retire ? duration("retireAfter") : undefined,
    unverifiable: steps === undefined || steps.hasTarget === false || undefined,
    timeout: duration("timeout"),
  };
}

/** A rotator whose inputs have been evaluated, ready for its steps to be called. */
export class ResolvedRotator {
  readonly steps: Steps | undefined;
  readonly inputs: JsonObject;
  readonly address: Address;
  readonly rotationId: string;
  readonly log: StepRecord[] = [];
  readonly warnings = new Set<string>();
  /** A step ran out of time, so its write may still land. */
  timedOut = false;
  /** What the command asks for, and the schedules. */
  request: Partial<Pick<Step, "force" | "revoke" | "lifetime">> = {};
  /** Without one, no step may write. */
  permit: Permit | undefined;
  /** Parts of its managing credential, such as the user's name, that only readers of these environments may see. */
  restricted: { readonly strings: readonly string[]; readonly environments: readonly string[] } | undefined;
  readonly #timeout: number;
  readonly #secrets: string[];

  constructor(
    private readonly ports: StepPorts,
    readonly environment: string,
    /** What the steps are told of its credentials. Replace it when they change. */
    public record: RotatorRecord,
    readonly plugin: Rotator,
    readonly markedInputs: Marked,
  ) {
    const address = addressOf(plugin, markedInputs);
    this.address = address;
    this.steps = plugin.steps?.(markedInputs);
    this.inputs = reveal<JsonObject>(markedInputs);
    this.rotationId = plannedOf(record)?.rotation?.id ?? randomUUID();
    this.#timeout = Math.min(address.timeout ?? ports.timeout, LONGEST_TIMEOUT);
    this.#secrets = secretStrings(markedInputs);
  }

  /** Whether signing in with a credential shows anything. */
  get isVerifiable(): boolean {
    return !this.address.unverifiable;
  }

  /** Of one step, in milliseconds. */
  get timeout(): number {
    return this.#timeout;
  }

  /** Where the next credential goes. */
  get nextAccounts(): readonly string[] {
    const next = this.steps?.nextAccounts?.(this.inputs, plainValue(liveOf(this.record)));
    return next ? distinct(next) : this.address.accounts;
  }

  /** Whether these inputs reach the accounts of a credential, which they do not once the address has changed. */
  isHere(credential: Credential): boolean {
    const reached = this.address.accountsOf(plainValue(credential));
    // One that we do not have may be in any of its accounts.
    if (credential.origin === "unknown" && reached.length > 0)
      return credential.accounts.every((account) => reached.includes(account));
    return overlap(reached, credential.accounts);
  }

  /** As `Credential.value` holds it. */
  encode(credential: Json): Json {
    return encodeMarked(markSecrets(credential, this.steps?.credential));
  }

  /** The secret parts of a credential, or of a plan that looks like one. They are kept out of messages from now on. */
  conceal(credential: Json): string[] {
    const secrets = secretStrings(markSecrets(credential, this.steps?.credential));
    this.#secrets.push(...secrets);
    return secrets;
  }

  describe(error: unknown): string {
    const values = this.record.credentials.flatMap((each) => plainValue(each) ?? []);
    const stored = secretStrings([
      stateOf(this.record),
      ...values.map((each) => markSecrets(each, this.steps?.credential)),
    ]);
    const message = scrub(messageOf(error), [...this.#secrets, ...stored]);
    const { strings = [], environments = [] } = this.restricted ?? {};
    const hidden = scrub(
      disclose(message, () => false),
      strings,
    );
    return strings.some((text) => message.includes(text)) ? about(environments, message, hidden) : message;
  }

  /** Calls a step under its deadline, and logs it for the report. */
  async run<T>(name: StepRecord["step"], work: (step: Step) => T | Promise<T>): Promise<T> {
    const { clock, progress } = this.ports;
    progress?.(`${this.environment}: ${this.record.path}: ${name}`);
    const started = clock.now();
    const log = (error?: string): void =>
      void this.log.push({ step: name, started: timestamp(started), milliseconds: clock.now() - started, error });
    try {
      const result = await this.call(name, work);
      log();
      return result;
    } catch (error) {
      if (isLockkeeperError(error, "timeout") && name !== "prepare" && name !== "verify") this.timedOut = true;
      log(this.describe(error));
      throw error;
    }
  }

  async call<T>(name: string, work: (step: Step) => T | Promise<T>): Promise<T> {
    const store = await this.ports.keyring.storeId();
    return withDeadline(name, this.#timeout, (signal) => work(this.#step(store, signal)), this.ports.signal);
  }

  /** Polls, and gives up a little before the deadline so that the last refusal is the message. */
  verify(credential: Json): Promise<void> {
    return this.run("verify", (step) =>
      pollUntilVerified(() => this.steps?.verify(step, credential), 0.9 * this.#timeout, step.signal),
    );
  }

  /** Signs in once. Returns why that failed, if it did. */
  async signIn(credential: Json | undefined): Promise<FailedSignIn | undefined> {
    if (credential === undefined) return undefined;
    try {
      await this.call("verify", (step) => this.steps?.verify(step, credential));
      return undefined;
    } catch (error) {
      if (isLockkeeperError(error, "forbidden") || isLockkeeperError(error, "command-not-started"))
        return { message: this.describe(error), reason: "unreachable", isUntried: true };
      const reason = isLockkeeperError(error, "timeout") ? "unreachable" : signInFailureOf(error);
      return { message: this.describe(error), reason };
    }
  }

  /** A step's failure, as a dry run reports it. */
  findingsOf(failure: unknown): Finding[] {
    return findingsOfFailure(failure, "check the target's address and the managing credential").map(
      ({ message, fix }) => blocker(this.describe(message), this.describe(fix)),
    );
  }

  async trySignIn(credential: Json | undefined): Promise<string | undefined> {
    return (await this.signIn(credential))?.message;
  }

  #step(store: string, signal: AbortSignal): Step {
    const { permit, record } = this;
    const { current, previous } = revealCredentials(stateOf(record));
    return {
      environment: this.environment,
      path: record.path,
      host: this.ports.host,
      issuer: stepIssuer(this.ports, this.environment),
      rotationId: this.rotationId,
      inputs: this.inputs,
      fence: permit?.fence ?? 0,
      firstUse: isFirstUse(record, this.nextAccounts),
      force: false,
      ...this.request,
      keep: this.ports.resources.keep,
      warn: (message: string): void => void this.warnings.add(this.describe(message)),
      assertHeld: async (): Promise<void> => {
        if (!permit) throw new LockkeeperError("invalid", "this step may not change the target");
        await permit.assertHeld();
        // The runner has moved on from a step that ran out of time.
        signal.throwIfAborted();
      },
      store,
      current,
      previous,
      signal,
    };
  }
}

function distinct(names: readonly string[] = []): string[] {
  return [...new Set(names)].sort();
}
