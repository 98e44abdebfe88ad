import { withDeadline } from "../common/deadline.js";
import { messageOf } from "../common/errors.js";
import { canonicalJson, type JsonObject, own } from "../common/json.js";
import { blocker, type Finding, warning } from "../contract/finding.js";
import { type Marked, reveal, Secret, scrub, secretStrings, UNKNOWN } from "../contract/marked.js";
import type { PublishTarget, TargetContext } from "../contract/publish-target.js";
import type { Holds } from "../credentials/holding.js";
import type { TargetRecord } from "../credentials/records.js";
import type { Write } from "../credentials/rollouts.js";
import { Destinations, PAYLOAD, targetAddress } from "../environments/destinations.js";
import { expiringIn } from "../environments/expiry.js";
import { Session, type SessionPorts, siteKey, type Versions } from "../environments/session.js";
import type { Snapshot } from "../environments/snapshot.js";
import type { Ports } from "../environments/workspace.js";
import { formatPath, type ResolvedPublishEntry } from "../language/index.js";
import { expiryOfPayload, NO_ROLLOUT } from "./expiry.js";
import { PreviousReads } from "./previous-reads.js";
import { ShortLived } from "./short-lived.js";

/** One entry of `publish:`, evaluated. */
export interface Delivery extends Write {
  readonly record: TargetRecord;
  readonly kind: string;
  readonly target: PublishTarget | undefined;
  /** For a person to look at. Absent if it cannot be sent. */
  readonly address?: string;
  readonly inputs: JsonObject;
  readonly secrets: readonly string[];
  /** Equal for equal inputs, whichever short-lived credentials their logins gave. */
  readonly digest: string;
  /** When a credential in its value stops working. */
  readonly expiresAt?: number;
  /** Why it may not be sent. */
  readonly refusal?: string;
  /** Why it cannot be sent, that included. */
  readonly error?: string;
  /** It reads a rotator that has no credential yet. */
  readonly early: boolean;
  /** The rotators that it reads and that serve no credential, as `siteKey` names them. */
  readonly awaits: readonly string[];
}

export async function evaluateDeliveries(
  ports: SessionPorts,
  snapshot: Snapshot,
  purpose: "open" | "resume" = "open",
): Promise<{ deliveries: Delivery[]; versions: Versions }> {
  const { head, ledger } = snapshot;
  const shortLived = new ShortLived();
  const noting = { ...ports, plugins: { ...ports.plugins, providers: shortLived.noting(ports.plugins.providers) } };
  const session = Session.ofStore(noting, purpose);
  const resolver = await session.resolver(snapshot);
  const destinations = head.references.length > 0 ? await Destinations.of(ports, snapshot) : undefined;
  const keys = await ports.keyring.keys();

  const previousReads = new PreviousReads(noting, snapshot, purpose);

  const previousGiven = async (resolved: ResolvedPublishEntry): Promise<Holds | undefined> => {
    const sitesOf = (site: string): [string, number[]][] =>
      (session.credentials.get(site) ?? []).flatMap(({ rotator, previous }) =>
        previous === undefined ? [] : [[rotator, [previous]]],
      );
    const candidates = [...new Set(resolved.reads.map(siteKey))].filter((site) => sitesOf(site).length > 0);
    const read = await previousReads.among(resolved, candidates);
    return read.length > 0 ? Object.fromEntries(read.flatMap(sitesOf)) : undefined;
  };

  /** For an entry that does not evaluate: what the dry run says in place of trying the target, if it cannot. */
  const untriable = async (resolved: ResolvedPublishEntry, error: string): Promise<Finding | undefined> => {
    if (await previousReads.failsInProvider(resolved)) return blocker(error, "mend that provider's login or inputs");
    if (hasDestination(resolved.inputs)) return undefined;
    return warning(
      "it was not tried, since its address or login is not known yet",
      "rotate what it reads first, for a dry run of this target",
    );
  };

  const evaluateOne = async (record: TargetRecord): Promise<Delivery> => {
    const unsent = {
      environment: head.name,
      record,
      target: undefined,
      inputs: {},
      secrets: [],
      digest: "",
      gives: {},
      early: false,
      awaits: [],
    };
    // First, since evaluating it would hand its secrets to the providers that it reads.
    const destination = await destinations?.target(record.name);
    const refusal = destination && (await destinations?.refusal(record.approval, destination));
    if (destination && refusal)
      return { ...unsent, kind: destination.resolved.kind, refusal, error: `${record.name} ${refusal}` };
    if (destination?.resolved.ok === false)
      return {
        ...unsent,
        kind: destination.resolved.kind,
        error: destinations?.session.describe(head.name, destination.resolved.diagnostics),
      };

    // An entry that held on to a `previous` that is gone would keep a revoked credential, and never get the new one.
    const resolved = await previousReads.completed(await resolver.publishEntry(record.name));
    const { kind } = resolved;
    const inputs = reveal<JsonObject | null>(resolved.inputs) ?? {};
    const payload = PAYLOAD.map((name) => inputs[name] ?? null);
    const expiring = shortLived.providerIn(payload);
    if (expiring) {
      const fix = "have the application open the environment, as with `lockkeeper run`, and publish only what lasts";
      return {
        ...unsent,
        kind,
        error: `its value has a credential from ${expiring}, which would expire there; ${fix}`,
      };
    }
    const given = [session, ...previousReads.sessions].flatMap((each) => each.expiring);
    const { expiresAt, error: untimed } = await expiryOfPayload(ports, given, payload);
    if (untimed) return { ...unsent, kind, error: untimed };
    const target = await own(ports.plugins.publishTargets, kind)?.();
    // A rollout is followed by evaluating the entry again, and each new credential would begin it anew.
    const rollout = target?.rollout?.(inputs);
    const restarts = resolved.ok && resolved.known && rollout !== undefined;
    if (restarts && expiresAt !== undefined) return { ...unsent, kind, error: NO_ROLLOUT };
    const hasNewLogin = restarts && expiringIn(given, inputs.login).length > 0;
    const compared = hasNewLogin ? { ...inputs, login: target?.address(inputs) ?? null } : inputs;
    const readers = restarts ? [`at ${target?.address(inputs)}`, ...rollout.readers()] : rollout && [];
    const sites = resolved.reads.map(siteKey);
    const credentials = sites.flatMap((site) => session.credentials.get(site) ?? []);
    const digest = keys.mac("published", canonicalJson([kind, shortLived.stable(compared)]));
    const gives = Object.fromEntries(credentials.map(({ rotator, serial }) => [rotator, [serial]]));
    const stands = !resolved.ok || (record.digest === digest && canonicalJson(record.holds) === canonicalJson(gives));
    const error =
      resolved.ok && resolved.known
        ? undefined
        : session.describe(head.name, resolved.diagnostics) || "its inputs are not known";
    const finding = error === undefined ? undefined : await untriable(resolved, error);
    return {
      environment: head.name,
      record,
      kind,
      inputs,
      target: target && finding ? uncalled(target, finding) : target,
      address: resolved.ok && resolved.known ? await targetAddress(ports, resolved) : undefined,
      secrets: secretStrings(resolved.inputs),
      digest,
      readers: readers?.map((each) => keys.mac("published", each).slice(0, 16)),
      expiresAt,
      gives,
      givesPrevious: stands ? record.holdsPrevious : await previousGiven(resolved),
      error,
      early: sites.some((site) => session.stateless.has(site)),
      awaits: sites.filter((site) => session.stateless.has(site) || session.withheld.has(site)),
    };
  };
  const deliveries = await Promise.all([...ledger.targets.values()].map(evaluateOne));
  session.throwIfFailed();
  const others = [...(destinations ? [destinations.session] : []), ...previousReads.sessions];
  for (const other of others) other.throwIfFailed();
  // The approval was judged by one reading of the imports, and the inputs come from another.
  return others.every((other) => session.agreesWith(other))
    ? { deliveries, versions: session.versions }
    : evaluateDeliveries(ports, snapshot, purpose);
}

/** An input that is not known is left out, and without its `login` a target would use this machine's credentials. */
function hasDestination(inputs: Marked): boolean {
  if (inputs instanceof Secret) return hasDestination(inputs.value);
  if (inputs === UNKNOWN) return false;
  return Object.entries(inputs ?? {}).every(([name, value]) => PAYLOAD.includes(name) || isKnown(value as Marked));
}

function isKnown(value: Marked): boolean {
  if (value instanceof Secret) return isKnown(value.value);
  return typeof value === "object" && value !== null ? Object.values(value).every(isKnown) : value !== UNKNOWN;
}

/** The dry run tries even an entry that does not evaluate yet, with the inputs that are known. */
function uncalled(target: PublishTarget, finding: Finding): PublishTarget {
  return { ...target, compare: undefined, rollout: undefined, inspect: async (): Promise<Finding[]> => [finding] };
}

/** Calls the target under the deadline. What it throws has no secret in its message. */
export async function callTarget<T>(
  { host, timeout, signal: outer }: Ports<"host" | "timeout" | "signal">,
  environment: string,
  { record, target, secrets }: Delivery,
  what: string,
  call: (target: PublishTarget, context: TargetContext) => T | Promise<T>,
): Promise<T> {
  const path = formatPath(["publish", record.name]);
  try {
    return await withDeadline(
      what,
      timeout,
      (signal, uncounted) =>
        call(target as PublishTarget, { environment, path, host, signal, uncounted, remembered: record.remembered }),
      outer,
    );
  } catch (error) {
    throw new Error(scrub(messageOf(error), secrets));
  }
}
