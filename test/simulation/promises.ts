// Works, Kept, Ended and Green, as they are checked after every move. Private is checked where secrets arrive,
// Foretold around a rotation, and Settles at the end.
import { GRACE, KINDS, RETIRE_AFTER } from "./files.js";
import type { Installation } from "./installation.js";
import { network } from "./network.js";
import { feedOf, hostOf, rotatorsIn, servedBy, status, targetsOf, type View } from "./observe.js";
import { endRollouts, isAwaited } from "./rollouts.js";
import { time } from "./time.js";
import {
  allPasswords,
  type Ending,
  holdersOf,
  type Licence,
  noteEnding,
  type Password,
  podsWith,
  serverAt,
  signsIn,
  violate,
  world,
} from "./world.js";

export const PERIOD = 6 * 3_600_000;
/** How late scheduled work may be before it counts as overdue here. */
const SLACK = 45 * 60_000;
/** How long a command that died may go unnoticed. */
const NOTICED_WITHIN = 60_000;

const judged = ({ kind }: Password) => !world.facts.aliased.includes(kind);

export function checkCredentials(before: View, view: View) {
  const { facts } = world;
  noteAliases(view);
  const named = Object.values(view.addresses);
  for (const [address, destination] of Object.entries(facts.destinations))
    if (!named.includes(address)) destination.inUse = false;
  endRollouts();
  noteGeneratedEndings(before, view);
  for (const ending of facts.endings.splice(0)) checkKept(ending, named);

  const current = currentPasswords(view);
  for (const [password, environment] of current) {
    if (!password.served) facts.rotatedAt[password.kind] = time.elapsed;
    Object.assign(password, { served: true, foreign: false, lost: false, lastTaken: time.elapsed });
    if (password.drifted) world.reached.add("a failover lost a current credential");
    if (signsIn(password)) password.session = true;
    else if (password.kind !== "generated" && judged(password) && !password.hitLate && !password.drifted)
      violate("Works", "open gave a credential that does not sign in", `${environment} gave ${password.text}`);
  }
  for (const password of allPasswords()) {
    const inHand =
      current.has(password) ||
      holdersOf(password.text).length + podsWith(password.text, time.elapsed, ["value", "previous"]).length > 0;
    password.freeSince = inHand ? undefined : (password.freeSince ?? time.elapsed);
    if (password.revoked && judged(password) && !password.hitLate && signsIn(password))
      violate("Ended", `a revoked credential signs in (${originOf(password)})`, `${password.user}: ${password.text}`);
  }
}

export function currentPasswords({ environments }: View): Map<Password, string> {
  const found = new Map<Password, string>();
  for (const [environment, { values }] of Object.entries(environments)) {
    for (const kind of KINDS) {
      const password = world.facts.passwords[values?.[`${kind}_now`]];
      if (password) found.set(password, environment);
    }
  }
  return found;
}

function originOf({ foreign, lost, served }: Password) {
  return foreign ? "someone else's" : lost ? "made after the backup" : served ? "served" : "never served";
}

function noteAliases(view: View) {
  const rotators = rotatorsIn(view);
  for (const { seen, entry } of rotators) {
    const hosts = rotators
      .filter((other) => other.entry.kind === entry.kind)
      .map((other) => hostOf(other.seen, other.entry));
    const differ = hosts.length > 1 && hosts.some((host) => host === undefined || serverAt(host) !== host);
    if (differ && new Set(hosts).size > 1 && serverAt(hostOf(seen, entry) ?? "db1") === "db1")
      if (!world.facts.aliased.includes(entry.kind)) world.facts.aliased.push(entry.kind);
  }
}

/** A secret with no target ends when it leaves what `open` gives. */
function noteGeneratedEndings(before: View, view: View) {
  const generated = (of: View) => rotatorsIn(of).filter(({ entry, seen }) => entry.kind === "generated" && seen.values);
  for (const now of generated(view)) {
    const earlier = generated(before).find(({ environment }) => environment === now.environment);
    const kept = Object.values(servedBy(now.seen, now.entry));
    for (const text of Object.values(earlier ? servedBy(earlier.seen, earlier.entry) : {})) {
      const password = world.facts.passwords[text];
      if (password && !kept.includes(text) && !password.dropped && !password.lost) noteEnding(password, time.elapsed);
    }
  }
}

function checkKept({ password, at, holders, holdersAsPrevious, pods, inUse, licences }: Ending, named: string[]) {
  const { text, kind, serial, foreign, lost, dropped, lastTaken } = password;
  if (password.waived || password.hitLate || !judged(password)) return;
  // A revocation that failed is still owed, and ends whatever a stranger has put in the accounts by the time it runs.
  const covers = (each: Licence) => serial < each.before || (each.revoke && foreign);
  const allowed = licences.filter((each) => each.kinds.includes(kind) && covers(each) && !each.spared.includes(text));
  const [force, revoke] = [allowed.some((each) => each.force), allowed.some((each) => each.revoke)];
  if (force && (revoke || lost || dropped)) return;
  // A restored store holds back a `current` that a failover lost, and `--force` is then the word on both slots.
  if (force && world.facts.restored && allPasswords(kind).some(({ drifted }) => drifted)) return;
  if (revoke && kind === "generated") return;
  const origin = originOf(password);
  const holder = holders.find((address) => named.includes(address));
  if (holder) violate("Kept", `a credential ended while a target held it (${origin})`, `${holder} held ${text}`);
  // A secret with no target goes on working for whoever holds it.
  const second = kind !== "generated" && holdersAsPrevious.find((address) => named.includes(address));
  if (second && !allowed.some((each) => each.force && each.heldBack))
    violate("Kept", `a credential ended while a target held it as previous (${origin})`, `${second} held ${text}`);
  if (force || revoke) return;
  if (inUse && !dropped && !lost)
    violate("Kept", `a credential ended under a client that kept signing in (${origin})`, text);
  const rolling = pods.find((address) => named.includes(address) || isAwaited(address, text));
  if (rolling)
    violate("Kept", `a credential ended while old pods held it (${origin})`, `those of ${rolling} held ${text}`);
  if (foreign) violate("Kept", "another application's credential ended", `${password.user}: ${text}`);
  if (lastTaken !== undefined && at - lastTaken < GRACE)
    violate("Kept", `a credential ended within its grace (${origin})`, `${text}, after ${at - lastTaken} ms`);
}

export async function checkGreen(installation: Installation, view: View) {
  if (installation.running.size > 0 || time.elapsed < network.quietFrom + NOTICED_WITHIN) return;
  const faults = [...faultsIn(view), ...(await overdueIn(installation, view))];
  if (faults.length > 0 && (await status(installation)).problems.length === 0) violate("Green", ...faults[0]!);
}

function* faultsIn(view: View): Generator<[string, string]> {
  const { destinations, passwords, driftedAt } = world.facts;
  const isUnnoticed = (changed?: { drifted?: boolean }) => changed?.drifted && driftedAt !== undefined;
  for (const [environment, seen] of Object.entries(view.environments)) {
    if (!seen.values) {
      yield ["an environment does not open", `${environment}: ${seen.error}`];
      continue;
    }
    for (const { name, kind, reads, previous } of targetsOf(environment, seen)) {
      const feed = feedOf(environment, seen, name);
      const address = `${kind}://${feed.region}/${feed.name}`;
      const held = destinations[address];
      if (isUnnoticed(held)) continue;
      if (held?.value !== feed.value)
        yield ["a target does not hold what open gives", `${address}: ${held?.value}, not ${feed.value}`];
      const wanted = previous ? (servedBy(seen, { name: `${reads}_both` }).previous ?? feed.value) : undefined;
      if (held?.previous !== wanted)
        yield ["a target does not hold the previous that open gives", `${address}: ${held?.previous}, not ${wanted}`];
    }
    for (const entry of seen.file.rotators) {
      const password = passwords[servedBy(seen, entry).current!];
      // Nothing can sign in for a rotator without steps.
      if (!password || entry.kind === "generated" || entry.kind === "stepless" || !judged(password)) continue;
      if (isUnnoticed(password)) continue;
      if ((!password.hitLate || world.facts.lateWritesLookedFor) && !signsIn(password, hostOf(seen, entry)))
        yield ["a credential does not sign in at its rotator's address", `${environment}: ${password.text}`];
    }
  }
}

async function overdueIn(installation: Installation, view: View): Promise<[string, string][]> {
  const { countFrom, recoveredAt, rotatedAt } = world.facts;
  const ageOf = (since = 0) =>
    time.elapsed - Math.max(since, countFrom, world.facts.caughtUpAt, world.facts.aheadUntil);
  const found: [string, string][] = [];
  for (const [address, { old, since }] of Object.entries(world.facts.rollouts))
    if (old.length > 0 && ageOf(since) > SLACK) found.push(["a rollout does not finish", address]);
  for (const { environment, entry } of rotatorsIn(view)) {
    const { kind, retires } = entry;
    if (ageOf(rotatedAt[kind]) > PERIOD + SLACK) {
      const schedules = await installation.look<any[]>((keeper) => keeper.schedules(environment));
      if (schedules.some(({ paused }) => !paused))
        found.push(["a scheduled rotation is overdue", `${environment} ${kind}`]);
    }
    const stale = allPasswords(kind).find(
      (password) =>
        password.served &&
        !(password.dropped || password.lost || password.hitLate) &&
        ageOf(Math.max(password.freeSince ?? time.elapsed, recoveredAt)) > RETIRE_AFTER + SLACK &&
        signsIn(password),
    );
    if (retires && kind !== "stepless" && stale && judged(stale)) found.push(["a retirement is overdue", stale.text]);
  }
  return found;
}
