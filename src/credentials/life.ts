// The life of a credential.
//
//   planned ──▶ live ──▶ replaced ──▶ ending ──▶ ended (it leaves the record)
//
// planned   Its rotation is in the journal, and the target may have it already.
// live      `open` gives it as `current`.
// replaced  `open` gives it as `previous`. Its grace starts when no publish target holds it.
// ending    Nobody is given it, and an `end` task removes it from the target.
//
// The one way back is from replaced to live, when the target has lost the live credential.
// A credential that may be at the target and that we do not have is `replaced`, with the origin `unknown`.
// Every function here is pure. The runner performs the effects, and commits what these return.
import { canonicalJson, type Json } from "../common/json.js";
import type { Marked } from "../contract/marked.js";
import { isWithdrawn } from "./holding.js";
import type { Approval, Credential, Rotation, RotatorRecord, Safeguard, Task, UsageRecord } from "./records.js";
import { fingerprint, firstMade, liveOf, plainValue, plannedOf, previousOf, splitState, stateOf } from "./state.js";

const FINGERPRINTS_KEPT = 16;

export type Transition = (rotator: RotatorRecord) => RotatorRecord;

// ── When a credential may end ──

export type Reason =
  | { readonly kind: "current" | "unknown" | "held" | "rollout" | "slot-taken" }
  | { readonly kind: "grace"; readonly until: number }
  /** Only a new answer from the target ends this one. `until` is when to ask. */
  | { readonly kind: "in-use"; readonly until: number; readonly usage: UsageRecord };

/** Why this credential may not end yet, or nothing if it may. Every path that ends one asks here. */
export function reasonToKeep(
  rotator: RotatorRecord,
  credential: Credential,
  now: number,
  waived: readonly Safeguard[] = [],
): Reason | undefined {
  if (credential.phase === "planned" || credential.phase === "live") return { kind: "current" };
  const applies = (safeguard: Safeguard): boolean =>
    !waived.includes(safeguard) && !credential.waived?.includes(safeguard);
  // Ending ours may clear a slot in which a credential that we do not know has taken its place.
  if (!waived.includes("unknown") && hasUnknown(rotator)) return { kind: "unknown" };
  // The wait for readers to restart stands in for the grace, so whatever skips one skips the other.
  if (awaitsRollout(credential)) return applies("grace") ? { kind: "rollout" } : undefined;
  if (applies("held") && credential.heldBy?.length !== 0) return { kind: "held" };
  if (!applies("grace")) return undefined;
  const until = graceEnds(rotator, credential, now);
  if (now < until) return { kind: "grace", until };
  const usage = lateUse(rotator, credential, now);
  return usage?.inUse ? { kind: "in-use", until: usage.inUse.askAt, usage } : undefined;
}

/** What the target has said of each old credential that a client is still on, even if its grace has started again. */
export function usesOf(rotator: RotatorRecord): UsageRecord[] {
  return rotator.credentials.flatMap((each) => {
    const isProtected = isOld(each) && !each.waived?.includes("grace");
    return (isProtected && each.usage && lateUse(rotator, each, each.usage.at)) || [];
  });
}

function lateUse(rotator: RotatorRecord, credential: Credential, now: number): UsageRecord | undefined {
  const { usage } = credential;
  return usage?.inUse && (usage.lastUse ?? 0) > firstGraceEnds(rotator, credential, now) ? usage : undefined;
}

/** Why no rotation may begin. `overwritten` are the accounts in which `apply` would end what is in the free slot. */
export function reasonNotToRotate(
  rotator: RotatorRecord,
  overwritten: readonly string[] | undefined,
  now: number,
  waived: readonly Safeguard[],
): Reason | undefined {
  if (!waived.includes("unknown") && hasUnknown(rotator)) return { kind: "unknown" };
  const inSlot = ({ accounts }: Credential): boolean => overwritten !== undefined && overlap(accounts, overwritten);
  // Nothing is retired while it is held back, so only overwriting can free the slot.
  const takesSlot = rotator.heldBack !== undefined && waived.includes("unknown");
  for (const credential of rotator.credentials) {
    if (credential.phase === "ending" && inSlot(credential) && !takesSlot) {
      const reason = reasonToKeep(rotator, credential, now, waived);
      return reason && ["held", "rollout", "in-use"].includes(reason.kind) ? reason : { kind: "slot-taken" };
    }
    if (credential.phase !== "replaced" || (credential.origin === "unknown" && !inSlot(credential))) continue;
    const accepted = waived.includes("unknown") || (credential.origin === "unknown" && !rotator.heldBack);
    // With no credential to publish, no target can let go of an old one. A person's word on the slots must do.
    const reason = servesNothing(rotator) && accepted ? undefined : reasonToKeep(rotator, credential, now, waived);
    if (reason) return reason;
  }
  return undefined;
}

/** Whether only the readers of its publish targets may still have it. */
export function awaitsRollout({ heldBy, rolloutOverdueAt }: Credential): boolean {
  return rolloutOverdueAt !== undefined && heldBy !== undefined && heldBy.length > 0;
}

export function servesNothing(rotator: RotatorRecord): boolean {
  return rotator.heldBack !== undefined || rotator.userGone === true || !liveOf(rotator);
}

export interface Command {
  readonly force?: boolean;
  readonly revoke?: boolean;
  readonly endSessions?: boolean;
  readonly resolve?: string;
  /** Present if it takes up an earlier revocation, whose flags must not add up with its own to more than either asked. */
  readonly waived?: readonly Safeguard[];
}

/** The command as it applies to this rotator: while a revocation is owed, any rotation is that revocation. */
export function commandFor<C extends Command>(rotator: RotatorRecord, command: C): C {
  const owed = rotator.owedRevocation;
  if (!owed || command.resolve === "keep") return command;
  if (command.revoke) return { ...command, endSessions: command.endSessions || owed.endSessions };
  if (owed.stopped) return command;
  const waived = new Set<Safeguard>([...waivedBy(command), "grace", ...(owed.forced ? ["held" as const] : [])]);
  return { ...command, revoke: true, endSessions: owed.endSessions, waived: [...waived] };
}

/** Whether the worker is to rotate it until a revocation gets through. */
export function owesRevocation({ owedRevocation }: RotatorRecord): boolean {
  return owedRevocation !== undefined && !owedRevocation.stopped;
}

/** What a command sets aside. Only a forced revocation ends a credential that a publish target holds. */
export function waivedBy({ force, revoke, waived }: Command): Safeguard[] {
  if (waived) return [...waived];
  if (force) return revoke ? ["unknown", "held", "grace"] : ["unknown", "grace"];
  return revoke ? ["grace"] : [];
}

/** Whether a slot may hold a credential that we do not have, and no person has said that it may be overwritten. */
export function hasUnknown({ credentials }: RotatorRecord): boolean {
  return credentials.some(({ origin, waived }) => origin === "unknown" && !waived?.includes("unknown"));
}

export function graceEnds({ grace }: RotatorRecord, credential: Credential, now: number): number {
  const { graceFrom = Number.POSITIVE_INFINITY, formerGraceFrom = 0, minimumGrace = 0 } = credential;
  return Math.max(graceFrom, formerGraceFrom <= now ? formerGraceFrom : 0) + Math.max(grace, minimumGrace);
}

/** As `graceEnds`, had the grace never been started again. */
export function firstGraceEnds(rotator: RotatorRecord, credential: Credential, now: number): number {
  const { firstGraceFrom = Number.POSITIVE_INFINITY, minimumGrace = 0 } = credential;
  return Math.min(graceEnds(rotator, credential, now), firstGraceFrom + Math.max(rotator.grace, minimumGrace));
}

/** What a credential keeps when its grace is to start again, so that this frees it of no client. */
function evidenceKept({ grace }: RotatorRecord, credential: Credential): Pick<Credential, "firstGraceFrom" | "usage"> {
  const { firstGraceFrom, graceFrom, replacedAt, usage } = credential;
  // For one that came with the definition, sign-ins count from the first look.
  const began = graceFrom === 0 ? usage && usage.from - grace : (graceFrom ?? replacedAt);
  return {
    firstGraceFrom: firstGraceFrom ?? began,
    usage: usage?.inUse?.isLate ? usage : undefined,
  };
}

/** Whether the free slot of these accounts has never been ours. */
export function isFirstUse({ credentials, ownedAccounts }: RotatorRecord, accounts: readonly string[]): boolean {
  const old = credentials.filter((credential) => isOld(credential) && credential.origin !== "unknown");
  const ours = new Set([...ownedAccounts, ...old.flatMap((credential) => named(credential.accounts))]);
  return named(accounts).some((account) => !ours.has(account));
}

// ── How a credential begins ──

export function newRotator(id: string, kind: string, path: string, approval: Approval): RotatorRecord {
  const empty = { accounts: [], ownedAccounts: [], credentials: [], fingerprints: [], tasks: [] };
  return { id, kind, path, approval, attached: true, managed: false, fence: 0, grace: 0, serial: 0, ...empty };
}

/** A rotation begins. */
export function planned(rotator: RotatorRecord, rotation: Rotation, accounts: readonly string[]): RotatorRecord {
  return added(rotator, { phase: "planned", origin: "made", accounts, rotation });
}

/** Adds to the journal: a later command's flags, or what the target answered, which may be the only copy. */
export function journalled(rotator: RotatorRecord, rotation: Rotation, value: Json | undefined): RotatorRecord {
  return mapCredentials(rotator, (each) => (each.phase === "planned" ? { ...each, rotation, value } : each));
}

/** What the rotator can do with the credentials that a switch displaces. */
export interface Means {
  readonly canRetire: boolean;
  /** Whether a credential is at the rotator's present address. */
  isHere(credential: Credential): boolean;
}

/** planned → live, once it has signed in. The live one is replaced, and the one before it ends. */
export function switched(rotator: RotatorRecord, value: Json, means: Means, now: number): RotatorRecord {
  const next = plannedOf(rotator) as Credential;
  const { waived, revoke, steps } = next.rotation as Rotation;
  const overwritten = ({ accounts }: Credential): boolean =>
    steps?.overwrites === true && overlap(accounts, next.accounts);
  const revoked = revoke !== undefined && means.canRetire;

  const after = mapCredentials(rotator, (each) => {
    if (each === next) return { ...made(rotator, value, now), verifiedAt: now };
    if (each.phase === "live") {
      const replaced: Credential = {
        ...each,
        phase: "replaced",
        replacedAt: now,
        waived: revoked ? waived : undefined,
      };
      // A refused login is no evidence that it has ended, nor that its slot is empty.
      if (rotator.heldBack || (rotator.userGone && !means.canRetire)) return forgotten(replaced, now);
      return revoked || rotator.userGone || !means.isHere(each) ? { ...replaced, phase: "ending" } : replaced;
    }
    if (each.origin === "unknown") {
      const accounts = each.accounts.filter((account) => !overwritten(each) || !next.accounts.includes(account));
      if (overwritten(each) && accounts.length === 0) return undefined;
      return waiving({ ...each, accounts }, revoked ? [...waived, "unknown"] : ["unknown"]);
    }
    if (rotator.heldBack && overwritten(each)) return undefined;
    if (each.phase === "ending") return revoked ? waiving(each, waived) : each;
    return overwritten(each) || !means.canRetire ? undefined : waiving({ ...each, phase: "ending" }, waived);
  });
  const revocation = revoked
    ? {
        endSessions: revoke.endSessions || rotator.revocation?.endSessions === true,
        forced: waived.includes("held"),
        ended: rotator.revocation?.ended ?? [],
      }
    : rotator.revocation;
  const tookOver = revoked ? undefined : rotator.tookOver;
  const owedRevocation = revoked ? undefined : revoke ? stopped(rotator, "cannot-retire") : rotator.owedRevocation;
  return { ...served(after), otherState: undefined, tookOver, revocation, owedRevocation, lastResult: { at: now } };
}

/** planned → live for a rotator without steps, which returns a whole state and says nothing of what it ended. */
export function returned(rotator: RotatorRecord, state: Marked, now: number): RotatorRecord {
  const { current, previous, otherState } = splitState(state);
  const [next, live] = [plannedOf(rotator) as Credential, liveOf(rotator)];
  const former: Credential = { ...(live ?? { ...next, serial: 0, origin: "written" }), rotation: undefined };
  const credentials: Credential[] = [
    ...(previous === undefined ? [] : [{ ...former, phase: "replaced" as const, value: previous, replacedAt: now }]),
    made(rotator, current, now),
  ];
  const owedRevocation = stopped(rotator, "cannot-retire");
  return { ...served({ ...rotator, credentials, otherState }), owedRevocation, lastResult: { at: now } };
}

function made(rotator: RotatorRecord, value: Json | undefined, now: number): Credential {
  const times = { madeAt: now, firstMadeAt: firstMade(rotator, value) };
  return { ...(plannedOf(rotator) as Credential), phase: "live", value, rotation: undefined, ...times };
}

/** The live credential has signed in. */
export function verified(rotator: RotatorRecord, now: number): RotatorRecord {
  return mapCredentials(rotator, (each) => (each.phase === "live" ? { ...each, verifiedAt: now } : each));
}

/** The target refused the planned credential, and nothing has changed there. */
export function cancelled(rotator: RotatorRecord): RotatorRecord {
  return mapCredentials(rotator, (each) => (each.phase === "planned" ? undefined : each));
}

/**
 * A person gives the rotation up. If it was not `undone`, what it made may still be at the target. A `previous` that it
 * may have overwritten is served again only if it is known to work.
 */
export function abandoned(
  rotator: RotatorRecord,
  { undone, previousWorks, canRetire }: { undone: boolean; previousWorks: boolean | undefined; canRetire: boolean },
  now: number,
): RotatorRecord {
  const waived = plannedOf(rotator)?.rotation?.waived ?? [];
  const previous = mayHaveOverwrittenPrevious(rotator) && !previousWorks ? previousOf(rotator) : undefined;
  const after = mapCredentials(rotator, (each) => {
    if (each.phase === "planned")
      return undone || !each.rotation?.steps ? undefined : { ...forgotten(each, now), heldBy: [], graceFrom: 0 };
    if (each !== previous) return each;
    return canRetire ? waiving({ ...each, phase: "ending" }, waived) : forgotten(each, now);
  });
  return { ...after, managed: rotator.managed || previous !== undefined, lastResult: undefined, failures: undefined };
}

/** A credential that an application already uses becomes live. Its age is unknown. */
export function adopted(rotator: RotatorRecord, value: Json, accounts: readonly string[], now: number): RotatorRecord {
  const live: Omit<Credential, "serial"> = { phase: "live", origin: "adopted", accounts, value, verifiedAt: now };
  const after = served(supplying(rotator, [live], now));
  return { ...after, otherState: undefined, lastResult: undefined };
}

/** The definition's own `state` takes over. */
export function written(
  rotator: RotatorRecord,
  state: Marked,
  accountsOf: (value: Json | undefined) => readonly string[],
  now: number,
): RotatorRecord {
  const { current, previous, otherState } = splitState(state);
  const given = (value: Json | undefined): Omit<Credential, "serial" | "phase"> => ({
    origin: "written",
    value,
    accounts: accountsOf(plainValue({ value } as Credential)),
  });
  const credentials: Omit<Credential, "serial">[] = [
    // Whoever replaced it did so before lockkeeper was told, so no grace is counted.
    ...(previous === undefined ? [] : [{ ...given(previous), phase: "replaced" as const, heldBy: [], graceFrom: 0 }]),
    ...(current === undefined && fingerprint(state) === undefined
      ? []
      : [{ ...given(current), phase: "live" as const }]),
  ];
  const after = supplying(rotator, credentials, now);
  return { ...served({ ...after, otherState }), managed: false, lastResult: undefined };
}

/** One that is on record already keeps its serial, by which the publish targets are known to hold it. */
function supplying(
  rotator: RotatorRecord,
  supplied: readonly Omit<Credential, "serial">[],
  now: number,
): RotatorRecord {
  const textOf = (each: Omit<Credential, "serial">): string => canonicalJson(plainValue(each as Credential));
  const serials = new Map(
    rotator.credentials.flatMap((each) => (each.value === undefined ? [] : [[textOf(each), each.serial] as const])),
  );
  const after = supplied.reduce(added, setAside(rotator, supplied, now));
  const credentials = after.credentials.map((each) => {
    const serial = each.serial > rotator.serial ? serials.get(textOf(each)) : undefined;
    if (serial !== undefined) serials.delete(textOf(each));
    return serial === undefined ? each : { ...each, serial };
  });
  return { ...after, credentials };
}

/** Makes room for credentials that a person supplies. What was served stays valid at the target, and protected. */
function setAside(rotator: RotatorRecord, supplied: readonly Omit<Credential, "serial">[], now: number): RotatorRecord {
  const texts = new Set(supplied.map((each) => canonicalJson(plainValue(each as Credential))));
  const credentials = rotator.credentials.flatMap((each): Credential | [] => {
    if (each.origin === "unknown") return waiving(each, ["unknown"]);
    if (texts.has(canonicalJson(plainValue(each)))) return [];
    if (each.phase === "ending") return each;
    // A state that was only ever written may have been mistyped.
    const mayBeValid = each.accounts.length > 0 && (rotator.managed || each.phase === "planned");
    return mayBeValid ? forgotten(each, now) : [];
  });
  // Nobody asked to revoke what is supplied now, nor said that the leaked credential has ended.
  const owedRevocation = stopped(rotator, "superseded", rotator.revocation);
  return { ...rotator, credentials, ownedAccounts: [], tookOver: true, revocation: undefined, owedRevocation };
}

/** Something may have been written to these accounts that this store has not seen. */
export function foundUnknown(rotator: RotatorRecord, accounts: readonly string[], now: number): RotatorRecord {
  if (hasUnknown(rotator)) return rotator;
  const unknown = added(rotator, { phase: "replaced", origin: "unknown", accounts, replacedAt: now });
  return { ...unknown, ownedAccounts: [] };
}

/** A person says that the slots that we do not know may be overwritten. Their holders and grace still count. */
export function unknownAccepted(rotator: RotatorRecord): RotatorRecord {
  const after = mapCredentials(rotator, (each) => (each.origin === "unknown" ? waiving(each, ["unknown"]) : each));
  return after.fellBack ? { ...after, fellBack: undefined } : after;
}

// ── How it ends ──

/** A person asks for a revocation. This is committed before anything that can fail. */
export function revocationAsked(rotator: RotatorRecord, { force = false, endSessions }: Command): RotatorRecord {
  const owedRevocation = { endSessions: endSessions || rotator.owedRevocation?.endSessions === true, forced: force };
  return { ...rotator, owedRevocation };
}

/** A person calls it off. A rotation that has begun goes on as a plain one. */
export function revocationDropped(rotator: RotatorRecord): RotatorRecord {
  const after = mapCredentials(rotator, (each) =>
    each.rotation?.revoke ? { ...each, rotation: { ...each.rotation, revoke: undefined } } : each,
  );
  return { ...after, owedRevocation: undefined };
}

function stopped(
  { owedRevocation }: RotatorRecord,
  why: "cannot-retire" | "superseded",
  begun?: RotatorRecord["revocation"],
): RotatorRecord["owedRevocation"] {
  const endSessions = owedRevocation?.endSessions === true || begun?.endSessions === true;
  return (owedRevocation ?? begun) && { endSessions, forced: false, stopped: why };
}

/** A revocation also covers what earlier ones left, which must end first if the next credential needs its slot. */
export function revoking(rotator: RotatorRecord, waived: readonly Safeguard[]): RotatorRecord {
  if (!rotator.credentials.some(({ phase }) => phase === "ending")) return rotator;
  const after = mapCredentials(rotator, (each) => (each.phase === "ending" ? waiving(each, waived) : each));
  return waived.includes("unknown") ? unknownAccepted(after) : after;
}

/** A forced rotation needs the slot of a credential that has left the state, and waits for no rollout or client to get it. */
export function forcing(rotator: RotatorRecord, now: number): RotatorRecord {
  const yields = (each: Credential): boolean =>
    each.phase === "ending" &&
    !each.waived?.includes("grace") &&
    (awaitsRollout(each) || graceEnds(rotator, each, now) <= now);
  return mapCredentials(rotator, (each) => (yields(each) ? waiving(each, ["grace"]) : each));
}

/** The target has said who signs in with an old credential. */
export function usageFound(rotator: RotatorRecord, serial: number, usage: UsageRecord): RotatorRecord {
  const isMeant = (each: Credential): boolean => each.serial === serial && isOld(each) && each.value !== undefined;
  return mapCredentials(rotator, (each) => (isMeant(each) && each.usage !== usage ? { ...each, usage } : each));
}

/** Publishing has looked up who holds each old credential. The grace starts when nobody does. */
export function holdersFound(
  rotator: RotatorRecord,
  holdersOf: (credential: Credential) => { heldBy: readonly string[]; rolloutOverdueAt?: number },
  minimumGrace: number,
  now: number,
): RotatorRecord {
  return mapCredentials(rotator, (each) => {
    const wasFree = each.heldBy?.length === 0;
    // While it was served as `previous`, a target may have been given it as that.
    if (!isOld(each) || (wasFree && !isWithdrawn(each))) return each;
    const { heldBy, rolloutOverdueAt } = holdersOf(each);
    const evidence = wasFree && each.usage?.inUse ? evidenceKept(rotator, each) : {};
    const found = { ...each, ...evidence, heldBy, rolloutOverdueAt };
    if (heldBy.length === 0) return wasFree ? each : { ...found, graceFrom: now, minimumGrace };
    return heldBy.join() === each.heldBy?.join() && rolloutOverdueAt === each.rolloutOverdueAt ? each : found;
  });
}

/** After a restore, what was known of holders, grace and force is out of date. */
export function restored(rotator: RotatorRecord): RotatorRecord {
  const after = mapCredentials(rotator, (each) =>
    isOld(each)
      ? {
          ...each,
          ...evidenceKept(rotator, each),
          heldBy: undefined,
          graceFrom: undefined,
          waived: unknownWaiver(each),
        }
      : each,
  );
  const revocation = rotator.revocation && { ...rotator.revocation, forced: false };
  return { ...after, revocation, owedRevocation: stopped(rotator, rotator.owedRevocation?.stopped ?? "superseded") };
}

/** replaced → ending, when `retireAfter` has passed. It leaves the state first, so nobody is given it as it ends. */
export function expired(rotator: RotatorRecord, now: number): RotatorRecord {
  const previous = previousOf(rotator);
  const at = expiryOf(rotator, now);
  if (!previous || at === undefined || at > now || reasonToKeep(rotator, previous, now)) return rotator;
  return mapCredentials(rotator, (each) => (each === previous ? { ...each, phase: "ending" } : each));
}

/** `previous` is no longer served, because it does not sign in and its slot may have a newer credential. */
export function previousLost(rotator: RotatorRecord, now: number): RotatorRecord {
  const previous = previousOf(rotator);
  return { ...mapCredentials(rotator, (each) => (each === previous ? forgotten(each, now) : each)), managed: true };
}

/** replaced → live: the target no longer knows the live credential and does know this one, as after a failover. */
export function fellBack(rotator: RotatorRecord, reason: string, now: number): RotatorRecord {
  // Someone may have put another in its place on purpose, so that is not overwritten without a person's word.
  const after = reinstated(rotator, (live) => ({ ...forgotten(live, now), waived: undefined }), now);
  return { ...after, fellBack: reason };
}

/**
 * The live credential's user has left the inputs and the target does not know it, as after a rename. A `previous` that
 * works takes its place. Otherwise nothing is served until it signs in again or has a successor.
 */
export function userLost(
  rotator: RotatorRecord,
  { previousWorks, canRetire }: { previousWorks: boolean; canRetire: boolean },
  now: number,
): RotatorRecord {
  if (!previousWorks) return rotator.userGone ? rotator : { ...rotator, userGone: true };
  const displace = (live: Credential): Credential =>
    canRetire ? { ...live, phase: "ending", replacedAt: now } : forgotten(live, now);
  return reinstated(rotator, displace, now);
}

function reinstated(rotator: RotatorRecord, displace: (live: Credential) => Credential, now: number): RotatorRecord {
  const [live, previous] = [liveOf(rotator), previousOf(rotator)];
  const after = mapCredentials(rotator, (each) => {
    if (each !== previous) return each === live ? displace(each) : each;
    const { serial, origin, accounts, value, madeAt, firstMadeAt } = each;
    return { serial, origin, accounts, value, madeAt, firstMadeAt, phase: "live", verifiedAt: now };
  });
  return served(after);
}

/** A stalled runner made a credential that nobody was ever given. */
export function orphaned(rotator: RotatorRecord, value: Json, accounts: readonly string[]): RotatorRecord {
  return added(rotator, { phase: "ending", origin: "made", accounts, value, heldBy: [], waived: ["grace"] });
}

/** A stalled runner's write took the place of a credential that is served, and cannot be undone. */
export function displaced(rotator: RotatorRecord, serial: number, value: Json): RotatorRecord {
  return remembered(mapCredentials(rotator, (each) => (each.serial === serial ? { ...each, value } : each)));
}

/** ending → ended: the target has accepted a write that removes these. */
export function ended(rotator: RotatorRecord, serials: readonly number[]): RotatorRecord {
  const gone = rotator.credentials.filter(({ serial }) => serials.includes(serial));
  const { revocation } = rotator;
  const values = revocation?.endSessions ? gone.flatMap((each) => plainValue(each) ?? []) : [];
  const known = gone.flatMap(({ serial, phase, origin, accounts, value }) =>
    value !== undefined && accounts.length > 0 ? { serial, phase, origin, accounts, value } : [],
  );
  const byAccounts = new Map([...(rotator.lastEnded ?? []), ...known].map((each) => [each.accounts.join(), each]));
  return {
    ...mapCredentials(rotator, (each) => (gone.includes(each) ? undefined : each)),
    lastEnded: byAccounts.size > 0 ? [...byAccounts.values()] : undefined,
    revocation: revocation && { ...revocation, ended: [...revocation.ended, ...values] },
  };
}

/** A person says that they have dealt with the old credentials and sessions that lockkeeper could not end. */
export function endedByHand(rotator: RotatorRecord): RotatorRecord {
  const credentials = rotator.credentials.filter(({ phase, origin }) => phase !== "ending" && origin !== "unknown");
  const owedRevocation = owesRevocation(rotator) ? rotator.owedRevocation : undefined;
  return { ...rotator, credentials, revocation: undefined, owedRevocation };
}

// ── What is left to do ──

/** The record with the tasks that its credentials call for. Every commit passes a changed record through here. */
export function withTasks(rotator: RotatorRecord, now: number): RotatorRecord {
  const toRotate = plannedOf(rotator) !== undefined || owesRevocation(rotator);
  const wanted: [Task["kind"], number | undefined][] = [
    ["verify", rotator.watchUntil !== undefined || rotator.moved ? now : undefined],
    ["rotate", toRotate && !isInDoubt(rotator) && !rotator.heldBack && !hasUnknown(rotator) ? now : undefined],
    ["end", nextEnding(rotator, now)],
  ];
  const tasks = wanted.flatMap(([kind, at]): Task | [] => {
    if (at === undefined || !rotator.attached) return [];
    const before = rotator.tasks.find((task) => task.kind === kind);
    return at > now ? { kind, at } : { kind, at: Math.min(before?.at ?? now, now), retry: before?.retry };
  });
  return { ...rotator, tasks };
}

export function taskOf({ tasks }: RotatorRecord, kind: Task["kind"]): Task | undefined {
  return tasks.find((task) => task.kind === kind);
}

export function withRetry(
  rotator: RotatorRecord,
  kind: Task["kind"],
  retry: Task["retry"],
  now: number,
): RotatorRecord {
  const others = rotator.tasks.filter((task) => task.kind !== kind);
  return { ...rotator, tasks: [...others, { kind, at: taskOf(rotator, kind)?.at ?? now, retry }] };
}

/** Whether a revocation has only its last steps left: ending what we do not know, and closing the sessions. */
export function mayCompleteRevocation(rotator: RotatorRecord, now: number): boolean {
  const blocks = (each: Credential): boolean =>
    each.phase === "ending" ||
    each.phase === "planned" ||
    (each.origin === "unknown" && reasonToKeep(rotator, each, now) !== undefined);
  return rotator.revocation !== undefined && !rotator.credentials.some(blocks);
}

/** A rotator without steps was called and has not answered, so nobody knows which credential works. */
export function isInDoubt(rotator: RotatorRecord): boolean {
  const rotation = plannedOf(rotator)?.rotation;
  return rotation !== undefined && rotation.steps === undefined && rotation.returned === undefined;
}

/** Whether the unfinished rotation may have overwritten `previous`, which is then not served. */
export function mayHaveOverwrittenPrevious(rotator: RotatorRecord): boolean {
  const [next, previous] = [plannedOf(rotator), previousOf(rotator)];
  return (
    next?.rotation?.steps?.overwrites === true && previous !== undefined && overlap(previous.accounts, next.accounts)
  );
}

/** Whether an old credential, or its sessions, are still to be ended. */
export function hasEndings(rotator: RotatorRecord): boolean {
  const { credentials, revocation, retireAfter, managed } = rotator;
  if (managed && retireAfter !== undefined && previousOf(rotator)) return true;
  return (revocation ?? rotator.owedRevocation) !== undefined || credentials.some(({ phase }) => phase === "ending");
}

function nextEnding(rotator: RotatorRecord, now: number): number | undefined {
  if (rotator.heldBack) return undefined;
  const times = [
    expiryOf(rotator, now),
    mayCompleteRevocation(rotator, now) ? now : undefined,
    ...rotator.credentials.map((each) => (each.phase === "ending" ? freeAt(rotator, each, now) : undefined)),
  ].filter((time) => time !== undefined);
  return times.length > 0 ? Math.min(...times) : undefined;
}

function expiryOf(rotator: RotatorRecord, now: number): number | undefined {
  const previous = previousOf(rotator);
  if (!previous || rotator.retireAfter === undefined || !rotator.managed || plannedOf(rotator)) return undefined;
  const free = freeAt(rotator, previous, now);
  return free === undefined ? undefined : Math.max(free, (previous.replacedAt ?? 0) + rotator.retireAfter);
}

/** When it may end or its target is to be asked again, or nothing if that waits for something other than time. */
function freeAt(rotator: RotatorRecord, credential: Credential, now: number): number | undefined {
  const reason = reasonToKeep(rotator, credential, now);
  if (!reason) return now;
  return "until" in reason ? reason.until : undefined;
}

// ── Helpers ──

export function isOld({ phase }: Credential): boolean {
  return phase === "replaced" || phase === "ending";
}

/** A rotator that names no accounts has one that is nameless. */
function named(accounts: readonly string[]): readonly string[] {
  return accounts.length > 0 ? accounts : [""];
}

export function overlap(a: readonly string[], b: readonly string[]): boolean {
  return a.length === 0 || b.length === 0 || a.some((account) => b.includes(account));
}

function added(rotator: RotatorRecord, credential: Omit<Credential, "serial">): RotatorRecord {
  const serial = rotator.serial + 1;
  return { ...rotator, serial, credentials: [...rotator.credentials, { ...credential, serial }] };
}

/** Changes or removes each credential. The slot of an old one that is removed is ours from then on. */
function mapCredentials(
  rotator: RotatorRecord,
  change: (credential: Credential) => Credential | undefined,
): RotatorRecord {
  const results = rotator.credentials.map(change);
  if (results.every((result, index) => result === rotator.credentials[index])) return rotator;
  const freed = rotator.credentials.filter(
    (each, index) => !results[index] && isOld(each) && each.origin !== "unknown",
  );
  return {
    ...rotator,
    credentials: results.filter((result) => result !== undefined),
    ownedAccounts: [...new Set([...rotator.ownedAccounts, ...freed.flatMap(({ accounts }) => named(accounts))])],
  };
}

/** It may still be at the target, and we no longer answer for its value. */
function forgotten(credential: Credential, now: number): Credential {
  const { replacedAt = now } = credential;
  const without = { value: undefined, rotation: undefined, madeAt: undefined, usage: undefined };
  return waiving({ ...credential, ...without, phase: "replaced", origin: "unknown", replacedAt }, ["unknown"]);
}

function waiving(credential: Credential, waived: readonly Safeguard[]): Credential {
  return { ...credential, waived: [...new Set([...(credential.waived ?? []), ...waived])] };
}

function unknownWaiver({ waived }: Credential): Safeguard[] | undefined {
  return waived?.filter((safeguard) => safeguard === "unknown");
}

/** A new live credential ends every doubt about the former one. */
function served(rotator: RotatorRecord): RotatorRecord {
  const doubts = {
    heldBack: undefined,
    finding: undefined,
    revived: undefined,
    outlook: undefined,
    fellBack: undefined,
    moved: undefined,
    userGone: undefined,
    clockWasAhead: undefined,
    failures: undefined,
  };
  return { ...remembered(rotator), ...doubts, managed: true };
}

function remembered(rotator: RotatorRecord): RotatorRecord {
  const print = fingerprint(stateOf(rotator));
  if (print === undefined) return rotator;
  const fingerprints = [print, ...rotator.fingerprints.filter((other) => other !== print)];
  return { ...rotator, fingerprints: fingerprints.slice(0, FINGERPRINTS_KEPT) };
}
