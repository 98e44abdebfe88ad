// The moves of operators and bystanders: workers, tokens, keys, backups, and the clock.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { reveal } from "../../src/contract/marked.js";
import { isGranted, restoreReviews } from "./changes/model.js";
import { Disk } from "./disk.js";
import { WATCH_INTERVAL } from "./drift.js";
import { throughout } from "./edits.js";
import { folder, Installation, KEYS, type Outcome } from "./installation.js";
import type { Move } from "./moves.js";
import { network } from "./network.js";
import { waivePods } from "./rollouts.js";
import type { Backup, Scene } from "./scene.js";
import { time } from "./time.js";
import { KEYHOLDER, trustAddresses } from "./trust.js";
import { accountAt, allPasswords, SECRET, violate, world } from "./world.js";

const LOCKED_FOR = 30_000;

type Of<Name> = Move & { do: Name };

/** Grace and schedules are measured by the clock, so nothing is promised of them across a jump. */
export function noteJump() {
  Object.assign(world.facts, { countFrom: time.elapsed, jumpedAt: time.elapsed });
  for (const password of allPasswords()) password.lastTaken = undefined;
}

/** Once the time that a clock showed too early has come, nothing can tell that it was ahead. */
function noteSkew(skew: number) {
  noteJump();
  if (skew <= WATCH_INTERVAL) world.facts.aheadUntil = Math.max(world.facts.aheadUntil, time.elapsed + skew);
}

export function work(scene: Scene, move: Partial<Of<"work">>) {
  const { skew, seconds } = move;
  const run = async (keeper) => {
    const events: unknown[] = [];
    const stop = new AbortController();
    if (seconds) setTimeout(() => stop.abort(), seconds * 1000);
    await keeper.work({
      once: !seconds,
      watchInterval: move.withoutWatch ? "off" : undefined,
      stop: stop.signal,
      onEvent: (event) => events.push(event),
    });
    return events;
  };
  const background = move.background || seconds !== undefined;
  const began = time.elapsed;
  const ended = ({ disturbed, state }: Outcome) => {
    const { facts } = world;
    if (disturbed || facts.down.length > 0 || (move.who && state !== "returned")) return;
    // Until the lock of a process that died has run out, a worker passes its environment by.
    if (began > facts.disturbedAt + LOCKED_FOR) facts.recoveredAt = Math.min(facts.recoveredAt, time.elapsed);
    const hasWatched = state === "returned" && !move.withoutWatch && !skew && !seconds;
    // The interval is measured by the clock, as a schedule is.
    if (hasWatched && began > Math.max(facts.driftedAt ?? 0, facts.jumpedAt, facts.aheadUntil) + WATCH_INTERVAL)
      facts.driftedAt = undefined;
  };
  return scene.command(
    move,
    throughout(scene, () => skew && noteSkew(skew), { run, skew, background, ended }),
  );
}

/** `approve`, and `resume --force` for the whole store. */
export function giveWord(scene: Scene, move: Partial<Move>, environment: string | undefined, run) {
  const { facts } = world;
  const note = () => {
    if (move.who === "intern") return;
    trustAddresses(move.who);
    waivePods();
    if (move.who === undefined && (environment ?? "ext/hook") === "ext/hook") facts.takenOver = true;
    facts.countFrom = time.elapsed;
    for (const password of allPasswords()) if (password.lost || password.dropped) password.waived = true;
  };
  return scene.command(move, throughout(scene, note, { run }));
}

/** Runs a command that, once it has succeeded, has taken these people's rights away. */
function revoking(scene: Scene, move: Move, names: string[], run: (keeper) => Promise<unknown>) {
  const { facts } = world;
  return scene.command(move, {
    run,
    ended({ state }) {
      if (state !== "returned") return;
      for (const name of names) facts.revoked[name] ??= { at: time.elapsed, serial: facts.serial };
      const { host, region } = scene.view.environments["shop/db"]?.values ?? {};
      if (names.includes(facts.lent[host]!) || names.includes(facts.lent[region]!))
        world.reached.add("that editor lost the right while the address was in use");
    },
  });
}

export const revokeToken = (scene: Scene, move: Of<"revoke token">) =>
  revoking(scene, move, [move.name], (keeper) => keeper.revokeToken(move.name));

export const removeKey = (scene: Scene, move: Move) =>
  revoking(scene, move, [KEYHOLDER, "contractor"], (keeper) => keeper.removeKey("spare"));

const MAY_OPEN = { intern: /^shop\/base$/, leaver: /^(shop|ext)\//, dba: /^shop\//, contractor: /./, keyholder: /./ };

/** Someone asks for everything that might show a secret. */
export function peek(scene: Scene, { who, environment }: Of<"peek">) {
  const entitled = !world.facts.revoked[who!] && MAY_OPEN[who!]?.test(environment);
  const granted = isGranted(who, environment);
  const run = async (keeper) => {
    const answers = await Promise.allSettled([
      keeper.open(environment).then(({ values }) => reveal(values)),
      keeper.check(environment, { showSecrets: true }).then(({ values }) => reveal(values)),
      keeper.read(environment, { showSecrets: true }),
    ]);
    const harmless = await Promise.allSettled([
      keeper.read(environment),
      keeper.status(),
      keeper.rotations(environment),
    ]);
    if (granted && answers[0].status === "fulfilled")
      world.reached.add("a reader opened an environment with a granted request");
    // A request to open gives the values, and not the definition's secrets.
    const shown = [...(entitled ? [] : answers.slice(granted ? 2 : 0)), ...harmless].map(
      (each: any) => each.value ?? each.reason.message,
    );
    if (SECRET.test(JSON.stringify(shown)))
      violate("Private", "someone was shown a secret that they may not open", who!);
  };
  return scene.installation.run({ who, run });
}

export const addSpareKey = (keeper) => keeper.addKey(KEYS.spare, { label: "spare" });

export async function withFiles<T>(work: () => Promise<T>): Promise<T> {
  time.usesFiles = true;
  try {
    return await work();
  } finally {
    time.usesFiles = false;
  }
}

export async function backUp(scene: Scene) {
  const { serial, revoked } = world.facts;
  const served = allPasswords().flatMap(({ served, text }) => (served ? text : []));
  const reviews = structuredClone(world.facts.reviews);
  const backup: Backup = { serial, revoked: { ...revoked }, reviews, served, file: join(folder, "backup") };
  rmSync(backup.file!, { force: true });
  const { state } = await withFiles(() => scene.command({}, { run: (keeper) => keeper.backup(backup.file) }));
  scene.backup = state === "returned" ? backup : undefined;
}

export async function restoredFrom({ file }: Backup): Promise<Disk> {
  const fresh = new Installation(new Disk());
  // Until the tokens are confirmed `status` is never green, and Green would check nothing.
  const run = (keeper) => keeper.restore(file).then(() => keeper.confirmTokens());
  const { error } = await withFiles(() => fresh.run({ run }));
  if (error) violate("Settles", "a backup does not restore", error.message);
  fresh.killAll();
  return fresh.disk;
}

/** The store is lost with every process, and the last backup takes its place. */
export async function restore({ installation, backup }: Scene) {
  const { facts } = world;
  if (!backup) return;
  installation.killAll();
  // Restoring takes longer than any message is delayed.
  await installation.pass(Math.max(0, network.quietFrom - time.elapsed));
  installation.disk = backup.restored?.copy() ?? (await restoredFrom(backup));
  facts.revoked = { ...backup.revoked };
  restoreReviews(backup.reviews);
  facts.restored = true;
  waivePods();
  facts.countFrom = time.elapsed;
  for (const password of allPasswords())
    if (!backup.served.includes(password.text) && !password.foreign) password.lost = true;
}

/** Someone rotates the same users from a store of their own. */
export async function useSecondStore({ estate, log }: Scene) {
  if (!estate.secondStore || accountAt("db1", "pair_a").fence === 0) return;
  const other = new Installation(estate.secondStore.copy());
  const { value, error } = await other.run<any>({ run: (keeper) => keeper.rotate("shop/db") });
  log?.(`    ${error?.message ?? value.rotators[0].message}`);
  other.killAll();
}
