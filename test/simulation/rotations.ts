// The moves that rotate, with the checks of Ended and Foretold.
import type { DryRun, RotationReport } from "../../src/api/rotation.js";
import { drop, throughout } from "./edits.js";
import type { Kind } from "./files.js";
import type { Outcome } from "./installation.js";
import type { Move } from "./moves.js";
import { hostOf, rotatorsIn, type Seen, servedBy } from "./observe.js";
import { currentPasswords } from "./promises.js";
import { endRollouts } from "./rollouts.js";
import type { Scene } from "./scene.js";
import { time } from "./time.js";
import { allPasswords, holdersOf, type Licence, type Password, serverAt, signsIn, violate, world } from "./world.js";

export async function rotate(scene: Scene, move: Move & { do: "rotate" }) {
  const { facts } = world;
  const { force = false, revoke = false, resolve } = move;
  const environment = move.environment ?? scene.homeOf(move.kind);
  const seen = scene.view.environments[environment];
  const entries = seen?.file.rotators.filter(({ kind }) => move.all || kind === move.kind) ?? [];
  if (!seen || entries.length === 0) return;
  const endSessions = revoke && move.endSessions;
  const paths = move.all ? undefined : entries.map(({ name }) => name);
  const options = { paths, force, revoke, endSessions, resolve };
  endRollouts();
  const { rolloutsEnded } = facts;
  const foretold = move.dryRunFirst ? await dryRun(scene, move, environment, options) : undefined;

  const kinds = entries.map(({ kind }) => kind);
  const heldBack = facts.restored && !seen.values;
  const licence: Licence = { kinds, force, revoke, heldBack, before: Number.POSITIVE_INFINITY, spared: [] };
  if (force || revoke) facts.licences.push(licence);
  const [serial, began] = [facts.serial, time.elapsed];
  const working = allPasswords().filter((password) => signsIn(password));
  // An interrupted rotation has only planned these, and this command may make one current.
  const planned = allPasswords().filter((password) => !password.served && !password.server);
  const note = () => (resolve === "forget" || (resolve === "keep" && force)) && drop(kinds);
  const ended = (outcome: Outcome<RotationReport>) => {
    const finished = outcome.value?.ok === true;
    endRollouts();
    // A run that had to wait may have outlasted a grace, and any may outlast a rollout.
    const isPrompt = time.elapsed - began < 1000 && facts.rolloutsEnded === rolloutsEnded;
    if (foretold && !foretold.disturbed && !outcome.disturbed && isPrompt) checkForetold(foretold, outcome);
    licence.before = facts.serial;
    scene.afterwards.push(() => {
      const covered = finished && revoke ? [...coveredBy(scene, seen, outcome, serial)] : [];
      for (const { password, inAccounts } of covered) {
        // Another revocation may have followed at once, which leaves no `previous` to show what this one made.
        if (outcome.disturbed && planned.includes(password)) continue;
        password.revoked = true;
        // One that had ended before, in a user that has left the inputs, is no longer on record.
        if (endSessions && (inAccounts || (working.includes(password) && !outcome.disturbed))) checkNoSession(password);
      }
      if (!revoke) licence.spared = [...currentPasswords(scene.view).keys()].map(({ text }) => text);
    });
    if (finished) scene.lastly.push(() => (facts.licences = facts.licences.filter((other) => other !== licence)));
  };
  await scene.command(move, throughout(scene, note, { run: (keeper) => keeper.rotate(environment, options), ended }));
}

async function dryRun(scene: Scene, { who }: Move, environment: string, options) {
  const targets = () =>
    JSON.stringify([
      Object.values(world.facts.accounts).flatMap((account) => account.passwords),
      world.facts.destinations,
    ]);
  const before = targets();
  const outcome = await scene.command<DryRun>({ who }, { run: (keeper) => keeper.dryRun(environment, options) });
  if (!outcome.disturbed && targets() !== before) violate("Foretold", "a dry run changed a target", environment);
  return outcome;
}

function checkForetold(dry: Outcome<DryRun>, real: Outcome<RotationReport>) {
  const [expected, actual] = [dry.value?.ok === true, real.value?.ok === true];
  if (expected === actual) return;
  if (actual) {
    const findings = dry.value?.subjects.flatMap((subject) => subject.findings.map(({ message }) => message));
    violate("Foretold", "a dry run failed and the run succeeded", dry.error?.message ?? String(findings));
    return;
  }
  const { rotators = [], published = [], retirements = [] } = real.value ?? {};
  const untried = (path: string) =>
    dry.value!.subjects.some(({ name, type, findings }) => name === path && type === "stepless" && findings.length > 0);
  if (rotators.some(({ path, status }) => status !== "succeeded" && untried(path))) return;
  const reasons = [...rotators, ...published, ...retirements].flatMap((part: any) => part.message ?? part.error ?? []);
  // A dry run is not told the version that a write would carry.
  if (reasons.some((reason) => /holds a newer value/.test(reason))) return;
  violate("Foretold", "a dry run passed and the run failed", real.error?.message ?? String(reasons));
}

/** A revocation covers whatever is in the rotator's accounts, and whatever it served from others and still knows. */
function* coveredBy(scene: Scene, seen: Seen, { value, disturbed }: Outcome<RotationReport>, serial: number) {
  for (const now of rotatorsIn(scene.view)) {
    const { kind, name, users } = now.entry;
    const succeeded = value!.rotators.some(({ path, status }) => path === name && status === "succeeded");
    if (now.environment !== value!.environment || !succeeded || !now.seen.values || now.seen.file !== seen.file)
      continue;
    const { current, previous } = servedBy(now.seen, now.entry);
    const host = hostOf(now.seen, now.entry);
    if (host !== hostOf(seen, now.entry) && disturbed) continue;
    const alone = rotatorsIn(scene.view).filter(({ entry }) => entry.kind === kind).length === 1;
    for (const password of allPasswords(kind)) {
      // Another rotation may have followed at once.
      if (password.serial >= serial || password.text === current || (disturbed && password.text === previous)) continue;
      const inAccounts = password.server === serverAt(host ?? "") && users.includes(password.user!);
      if (inAccounts || (alone && password.served && !password.dropped && !password.lost))
        yield { password, inAccounts };
    }
  }
}

function checkNoSession({ kind, session, hitLate, user, text }: Password) {
  const hasSessions = kind === "pair" || kind === "dual";
  if (hasSessions && session && !hitLate && !world.facts.aliased.includes(kind))
    violate("Ended", "a session outlasted a revocation that was to end it", `${user}: ${text}`);
}

/** Hands over the password that an application is using. */
export async function adopt(scene: Scene, move: Move & { do: "adopt" }) {
  const environment = scene.homeOf(move.kind);
  const entry = scene.view.environments[environment]?.file.rotators.find(({ kind }) => kind === move.kind);
  const password = inUse(move.kind, entry?.users ?? []);
  if (!entry || !password) return;
  const offered = move.kind === "generated" ? password.text : { username: password.user, password: password.text };
  const note = () => {
    world.facts.countFrom = time.elapsed;
    // Adoption over a credential, held back or not, lets go of it.
    drop([move.kind]);
  };
  const run = (keeper) => keeper.adopt(environment, entry.name, offered, { force: move.force });
  await scene.command(move, throughout(scene, note, { run }));
}

function inUse(kind: Kind, users: string[]) {
  return allPasswords(kind).findLast(
    (password) =>
      (password.foreign || holdersOf(password.text).length > 0) &&
      (kind === "generated" || (signsIn(password) && users.includes(password.user!))),
  );
}
