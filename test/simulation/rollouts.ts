// Pods that read a `vault` target once, at start, and keep what they read until a rollout replaces them.
import type { PendingRollout } from "../../src/contract/publish-target.js";
import type { Move } from "./moves.js";
import { Random } from "./random.js";
import type { Scene } from "./scene.js";
import { time } from "./time.js";
import { type Destination, world } from "./world.js";

type Slots = Pick<Destination, "value" | "previous">;

const DURATIONS = [3000, 40_000, 4 * 60_000];

export const hasPods = (seed: number) => seed % 4 === 0;

/** Pods come from a random stream of their own, which leaves the other moves as they are. */
export function withPods(seed: number, moves: Move[]): Move[] {
  if (!hasPods(seed)) return moves;
  const random = new Random(seed + 2 ** 30);
  const pods = (stalled: boolean): Move => ({ do: "pods", milliseconds: random.pick(DURATIONS), stalled, salt: 0 });
  const later = moves.flatMap((move) => (random.chance(0.15) ? [move, pods(random.chance(0.5))] : move));
  return [pods(random.chance(0.5)), ...later];
}

export function setPods({ installation }: Scene, { milliseconds, stalled }: Move & { do: "pods" }) {
  endRollouts();
  const { facts } = world;
  if (facts.pods?.stalled)
    for (const each of Object.values(facts.rollouts)) each.endsAt &&= time.elapsed + milliseconds;
  facts.pods = { milliseconds, stalled };
  installation.disturb();
}

/** A write has changed what is at this address. */
export function noteChange(address: string, { value, previous, inUse }: Destination) {
  endRollouts();
  const { pods, rollouts } = world.facts;
  if (!pods || value === undefined) return;
  const { old = [], waived } = rollouts[address] ?? {};
  // lockkeeper does not answer for what was read while no definition named the place.
  rollouts[address] = { old: inUse ? [...old, { value, previous }] : [], since: time.elapsed, waived };
}

/** A person has forced or approved something, which may be their word for pods that no entry names. */
export function waivePods() {
  for (const rollout of Object.values(world.facts.rollouts)) rollout.waived = true;
}

export const isAwaited = (address: string, text: string) =>
  world.facts.rollouts[address]?.old.some(({ value }) => value === text);

export function restart(address: string) {
  const { pods, rollouts } = world.facts;
  const rollout = rollouts[address];
  if (rollout && rollout.endsAt === undefined)
    Object.assign(rollout, { since: time.elapsed, endsAt: time.elapsed + pods!.milliseconds });
}

export function pendingAt(address: string, isChanging = false): PendingRollout | undefined {
  endRollouts();
  const { pods, rollouts } = world.facts;
  if (!rollouts[address] && !isChanging) return undefined;
  if (pods!.stalled) world.reached.add("a rollout stalled");
  // Some stalls show their cause, and some only last.
  return { message: "old pods run", left: 1, stuck: pods!.stalled && pods!.milliseconds === DURATIONS[0] };
}

/** Takes away the pods whose rollout has ended by now. Their credential's grace runs from that end. */
export function endRollouts() {
  const { pods, rollouts, destinations, passwords } = world.facts;
  for (const [address, rollout] of Object.entries(rollouts)) {
    const { inUse, value } = destinations[address]!;
    // Once no entry names the place, pods that have its last value are nobody's to wait for.
    if (!inUse)
      rollout.old = rollout.waived
        ? []
        : rollout.old.flatMap((each) => (each.value === value ? [] : { value: each.value }));
    const { old, endsAt = Number.POSITIVE_INFINITY } = rollout;
    if (pods!.stalled || endsAt > time.elapsed) continue;
    for (const password of old.flatMap(({ value }) => passwords[value!] ?? []))
      password.lastTaken = Math.max(password.lastTaken ?? 0, endsAt);
    // lockkeeper cannot tell what the pods had, so a grace may start again.
    world.facts.recoveredAt = Math.max(world.facts.recoveredAt, time.elapsed);
    if (old.length > 0) world.reached.add("a rollout replaced pods that held an old credential");
    delete rollouts[address];
    world.facts.rolloutsEnded++;
  }
}

export interface Rollout {
  /** What the pods that are still to be replaced have read. */
  old: Slots[];
  /** The newest change, or the restart for it. */
  since: number;
  /** Absent until they are restarted for the newest change. */
  endsAt?: number;
  waived?: boolean;
}
