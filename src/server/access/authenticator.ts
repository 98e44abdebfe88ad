import { SECOND } from "../../common/duration.js";
import { isLockkeeperError, LockkeeperError } from "../../common/errors.js";
import type { SignInRule } from "../../environments/authority.js";
import { isSigned } from "../../environments/token-records.js";
import type { Ports } from "../../environments/workspace.js";
import { read } from "../../store/records.js";
import { type Credential, digestOf, sameText, type Terms } from "./credentials.js";
import type { FailureLimit } from "./failure-limit.js";
import { Principal } from "./grants.js";
import { sessionKey } from "./sessions.js";
import { whyEnded } from "./standing.js";
import { tokenKey } from "./tokens.js";

/** How long a copy trusts what it has read about a token, and so how late it may learn of a revocation. */
export const TRUSTED_FOR: number = SECOND / 2;
const REMEMBERED = 10_000;

export interface Authenticated {
  readonly principal: Principal;
  /** Of the token or session that was given. */
  readonly record: NonNullable<Terms["parent"]>;
  /** Whose rate limit it counts against. A token's console sessions share the token's. */
  readonly allowance: string;
}

/** The message may quote a stranger, so the audit trail gets only the reason, and the name if that is proven. */
export class SignInRefused extends LockkeeperError {
  constructor(
    message: string,
    readonly reason: "invalid" | "unknown" | "expired" | "ended" | "no-rule" | "no-role" | "cancelled" | "provider",
    readonly actor?: string,
  ) {
    super(reason === "no-role" ? "forbidden" : "unauthenticated", message);
  }
}

export function unauthenticated(
  message: string,
  reason: SignInRefused["reason"] = "invalid",
  actor?: string,
): SignInRefused {
  return new SignInRefused(message, reason, actor);
}

/** Finds who holds a token or a session. */
export class Authenticator {
  readonly #cache = new Map<string, { result: Authenticated; until: number }>();
  #clearings = 0;

  constructor(
    private readonly ports: Ports<"store" | "keyring" | "clock">,
    private readonly failures: FailureLimit,
    private readonly onRefused: (refusal: SignInRefused, address: string) => void | Promise<void>,
    private readonly rules: readonly SignInRule[] = [],
  ) {}

  async authenticate(text: string, address: string): Promise<Authenticated> {
    const known = this.#cache.get(text);
    const started = performance.now();
    if (known && started < known.until && this.ports.clock.now() < known.result.principal.expires) return known.result;
    const clearings = this.#clearings;
    try {
      // A token that has worked here is not locked out by others who share its address.
      const result = await this.limited(address, () => this.#verify(text), known !== undefined);
      this.#cache.delete(text);
      if (this.#cache.size >= REMEMBERED) this.#cache.delete(this.#cache.keys().next().value as string);
      // What was read before a revocation must not be trusted after it.
      this.#cache.set(text, { result, until: clearings === this.#clearings ? started + TRUSTED_FOR : 0 });
      return result;
    } catch (error) {
      if (isLockkeeperError(error, "unauthenticated")) this.#cache.delete(text);
      throw error;
    }
  }

  /** Runs any way of signing in under the limit on failures. */
  async limited<T>(address: string, signIn: () => Promise<T>, exempt: boolean = false): Promise<T> {
    if (!exempt) this.failures.assertBelow(address);
    try {
      return await signIn();
    } catch (error) {
      if (error instanceof SignInRefused) {
        if (error.code === "unauthenticated") this.failures.count(address);
        await this.onRefused(error, address);
      }
      throw error;
    }
  }

  /** Makes a revocation through this copy count here at once. */
  clearCache(): void {
    this.#clearings++;
    for (const known of this.#cache.values()) known.until = 0;
  }

  async #verify(text: string): Promise<Authenticated> {
    const { store, keyring } = this.ports;
    const key = tokenKey(text) ?? sessionKey(text);
    const unknown = "the token is unknown or was revoked";
    if (key === undefined) throw unauthenticated(unknown, "unknown");
    const [stored, keys] = await Promise.all([read<Credential>(store, key), keyring.newestKeys()]);
    const record = stored?.data;
    if (!record || !sameText(record.digest, digestOf(keys, text, record))) throw unauthenticated(unknown, "unknown");
    // The record may have been read after a change of keys that the keyring was read before.
    if (!isSigned(keys, key, record) && !isSigned(await keyring.newestKeys(), key, record))
      throw unauthenticated("the token ended when the store's keys changed", "ended");
    const { name, grants, expires, parent, digest, created, origin } = record;
    if (this.ports.clock.now() >= expires) throw unauthenticated("the token has expired", "expired", name);
    const ended = await whyEnded(this.ports, this.rules, record);
    if (ended) throw unauthenticated(ended, "ended", name);
    return {
      principal: new Principal(
        digest,
        name,
        grants,
        expires,
        created === undefined ? origin : { token: { name, created } },
        created === undefined ? { key, expires } : undefined,
      ),
      record: { key, digest },
      allowance: parent?.digest ?? digest,
    };
  }
}
