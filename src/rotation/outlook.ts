// Whether a credential that works today can be replaced in time: its manager signs in, and it does not expire first.
import { createHash } from "node:crypto";
import { DAY } from "../common/duration.js";
import { isLockkeeperError } from "../common/errors.js";
import { canonicalJson, type Json } from "../common/json.js";
import { signInFailureOf } from "../contract/steps.js";
import type { Outlook, RotatorRecord } from "../credentials/records.js";
import { liveOf, plainValue, plannedOf } from "../credentials/state.js";
import type { ResolvedRotator } from "../environments/resolved-rotator.js";

/** The worker uses a manager once a day. A rotation has used it too. */
export function isOutlookDue(record: RotatorRecord, now: number): boolean {
  const { at = liveOf(record)?.madeAt ?? 0, error } = record.outlook ?? {};
  return error !== undefined || Math.abs(now - at) >= DAY;
}

/** Many rotators share a manager. A password that the target calls wrong is sent once, so as to set off no lock-out. */
export class ManagerChecks {
  readonly #firstTries = new Map<string, { at: number; failure: Promise<unknown> }>();

  /** `pause` is how long a wrong password is not sent again. */
  constructor(private readonly pause: number = Number.POSITIVE_INFINITY) {}

  /** `rotator` has the managing credential, and `without` are its inputs without that. */
  async outlookOf(rotator: ResolvedRotator, without: Json, now: number): Promise<Outlook> {
    try {
      return { at: now, expiresAt: await this.sparingly(managerKey(rotator, without), now, () => expiryOf(rotator)) };
    } catch (error) {
      const reason = isLockkeeperError(error, "timeout") ? "unreachable" : signInFailureOf(error);
      return { at: now, expiresAt: rotator.record.outlook?.expiresAt, error: rotator.describe(error), reason };
    }
  }

  /** Any other use of the manager. */
  use<T>(rotator: ResolvedRotator, without: Json, now: number, attempt: () => Promise<T>): Promise<T> {
    return this.sparingly(managerKey(rotator, without), now, attempt);
  }

  /** Makes the attempt, unless the manager that `key` stands for has just been called wrong. */
  async sparingly<T>(key: string, now: number, attempt: () => Promise<T>): Promise<T> {
    for (const [oldest, { at }] of this.#firstTries) {
      if (Math.abs(now - at) < this.pause) break;
      this.#firstTries.delete(oldest);
    }
    const first = this.#firstTries.get(key);
    const failure = first && (await first.failure);
    if (signInFailureOf(failure) === "wrong-credential") throw failure;
    const result = attempt();
    const outcome = result.then(
      () => undefined,
      (error: unknown) => error,
    );
    if (!first) this.#firstTries.set(key, { at: now, failure: outcome });
    else if (signInFailureOf(await outcome) === "wrong-credential") first.failure = outcome;
    return result;
  }
}

async function expiryOf(rotator: ResolvedRotator): Promise<number | undefined> {
  const { steps, record } = rotator;
  await rotator.call("survey", (step) => steps?.survey?.(step));
  // A rotation that has begun is past these checks, and what it has written could fail them.
  if (!plannedOf(record)) await rotator.call("checkAccess", (step) => steps?.checkAccess?.(step));
  return rotator.call("expiry", (step) => steps?.expiry?.(step, plainValue(liveOf(record)) as Json));
}

function managerKey({ record, address, inputs, environment }: ResolvedRotator, without: Json): string {
  const servers = [...new Set(address.accounts.map((account) => account.slice(0, account.lastIndexOf("/"))))];
  const manager = addedTo(without, inputs);
  // With no server or no manager in its inputs, nothing shows that another rotator has the same.
  const isShared = manager.length > 0 && servers.some((server) => /:\/\/./.test(server));
  const identity = isShared ? [record.kind, servers, manager] : [environment, record.id, manager];
  return createHash("sha256").update(canonicalJson(identity)).digest("hex");
}

/** The parts of `whole` that `part` lacks. */
function addedTo(part: Json | undefined, whole: Json): Json[] {
  if (!part || !whole || typeof part !== "object" || typeof whole !== "object") return part === whole ? [] : [whole];
  return Object.entries(whole).flatMap(([key, value]) => addedTo((part as Record<string, Json>)[key], value));
}
