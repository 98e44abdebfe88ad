// A provider that makes a user for each open. The store journals the lease, and calls these steps.
import { DURATION_PATTERN, HOUR, parseDuration, SECOND } from "../common/duration.js";
import { LockkeeperError } from "../common/errors.js";
import type { JsonObject } from "../common/json.js";
import type { PluginContext } from "./plugin.js";
import type { Schema } from "./schema.js";
import type { Step } from "./steps.js";

/** What a definition allows each lease. Durations are in milliseconds. */
export interface LeaseTerms {
  /** Where its users are. Equal for two inputs only if either's manager may be asked to end the other's users. */
  readonly target: string;
  readonly roles: readonly string[];
  /** Who gets what a user owns at its end. */
  readonly owner?: string;
  readonly ttl: number;
  /** From its start, however often it is renewed. */
  readonly maxTtl: number;
  readonly maxLeases: number;
}

export interface LeasedUser extends Pick<LeaseTerms, "roles" | "owner"> {
  /** 12 hexadecimal digits. */
  readonly id: string;
  readonly username: string;
  /** Milliseconds since 1970. */
  readonly expiresAt: number;
  readonly maxExpiresAt: number;
  /** To keep with the user, for `list`. It holds no secret. */
  readonly note: JsonObject;
  /** Its `create` never reported back, and may still be on its way. */
  readonly unconfirmed?: boolean;
}

export interface LeaseStep<Inputs = JsonObject> extends PluginContext, Pick<Step, "keep" | "warn"> {
  /** Plain JSON, the rotateOnly ones included. */
  readonly inputs: Inputs;
}

/** Each step may be cut short, and `end` may run in two processes at once. */
export interface Leases<Inputs = JsonObject> {
  /** rotateOnly inputs may be absent. */
  terms(inputs: Inputs): LeaseTerms;
  /** It must hold `id`, and be the same for the same arguments. */
  username(holder: string, id: string): string;
  /**
   * Makes the user, and returns the outputs but for `expiresAt`. It takes a lock at the target, calls `assertPlanned`,
   * and writes under that lock. So a write that is delayed either comes before the `end` of its lease, or never.
   * Throws `TargetRefused` only if nothing was made.
   */
  create(step: LeaseStep<Inputs>, user: LeasedUser, assertPlanned: () => Promise<void>): Promise<JsonObject>;
  /** Moves the expiry that the target knows forward, and never back. Throws `not-found` if the user is not there, which ends its lease. */
  extend(step: LeaseStep<Inputs>, user: LeasedUser): Promise<void>;
  /** Returns once the target shows that the users and their sessions are gone. It waits for the lock of an unconfirmed one that is not there. */
  end(step: LeaseStep<Inputs>, users: readonly LeasedUser[]): Promise<void>;
  /** Every leased user at the target. A restored store asks, since it is behind. */
  list(step: LeaseStep<Inputs>): Promise<Pick<LeasedUser, "username" | "expiresAt" | "note">[]>;
  /** Throws if the manager has lost a right that making or dropping a user needs. The watch asks. Changes nothing. */
  checkAccess?(step: LeaseStep<Inputs>): Promise<void>;
}

export interface LeaseInputs {
  roles?: string[];
  owner?: string;
  ttl?: string;
  maxTtl?: string;
  maxLeases?: number;
}

const DEFAULTS = { ttl: "1h", maxTtl: 24 * HOUR, maxLeases: 100 };
const LONGEST: number = 366 * 24 * HOUR;

/** The schemas of `LeaseInputs`, given that of a role's name. */
export function leaseProperties(name: Schema & object): Record<keyof LeaseInputs, Schema> {
  const duration = { type: "string", pattern: DURATION_PATTERN } as const;
  return {
    roles: { type: "array", items: name, uniqueItems: true, description: "The roles that each user is given." },
    owner: { ...name, description: "The role that gets what a user owns. By default the first of roles." },
    ttl: { ...duration, default: DEFAULTS.ttl, description: "How long a user lives unless it is renewed." },
    maxTtl: { ...duration, description: "How long renewals can keep a user. By default 24h, or ttl if that is more." },
    maxLeases: {
      type: "integer",
      minimum: 1,
      maximum: 100_000,
      default: DEFAULTS.maxLeases,
      description: "The most users at once.",
    },
  };
}

export function leaseTerms(target: string, inputs: LeaseInputs): LeaseTerms {
  const { roles = [], owner, maxLeases = DEFAULTS.maxLeases } = inputs;
  const ttl = parseDuration(inputs.ttl ?? DEFAULTS.ttl, "ttl");
  const maxTtl = inputs.maxTtl === undefined ? Math.max(ttl, DEFAULTS.maxTtl) : parseDuration(inputs.maxTtl, "maxTtl");
  return { target, roles, owner, ttl: Math.min(ttl, maxTtl), maxTtl, maxLeases };
}

/** For a provider's `check`. */
export function leaseFaults({ ttl, maxTtl }: LeaseInputs): string[] {
  const given = Object.entries({ ttl, maxTtl }).flatMap(([name, text]) =>
    text === undefined ? [] : { name, length: parseDuration(text, name) },
  );
  const [first, second] = given;
  return [
    ...given.flatMap(({ name, length }) => (length < SECOND || length > LONGEST ? `${name} must be 1s to 366d` : [])),
    ...(first && second && first.length > second.length ? ["maxTtl must not be less than ttl"] : []),
  ];
}

/** The `open` of a provider with `leases`. The store never calls it. */
export function needsStore(): never {
  throw new LockkeeperError(
    "unsupported",
    "a leased user belongs to a saved environment, and this definition is not saved; save it, and open or import that",
  );
}
