// What others do to servers and publish targets behind lockkeeper's back, which the worker's watch must find.
import type { Kind } from "./files.js";
import type { Move } from "./moves.js";
import { network } from "./network.js";
import { rotatorsIn, servedBy } from "./observe.js";
import type { Scene } from "./scene.js";
import { time } from "./time.js";
import { signsIn, violate, world } from "./world.js";

export const WATCH_INTERVAL = 3_600_000;

/** Only `vault` can be read back, so nothing could notice a change at the other kind. */
export function tamper({ installation }: Scene, { how, which }: Move & { do: "tamper" }) {
  const { facts } = world;
  const readable = Object.entries(facts.destinations).filter(([address, { inUse }]) => inUse && /^vault/.test(address));
  const [address, held] = readable[which % readable.length] ?? [];
  if (!address || !held) return;
  const left = how === "delete" ? { version: 0 } : { value: "tampered", version: held.version };
  const podsHave = facts.pods && (held.podsHave ?? { value: held.value, previous: held.previous });
  facts.destinations[address] = { ...left, inUse: true, drifted: true, podsHave };
  facts.driftedAt = time.elapsed;
  installation.disturb();
}

/** A replica that never got the newest password takes over, once no write is on its way to the old server. */
export function failOver({ installation }: Scene, kind: Kind) {
  const { facts } = world;
  const replica = facts.replicas[kind];
  if (!replica || installation.running.size > 0 || network.quietFrom > time.elapsed) return;
  for (const [name, account] of Object.entries(replica)) {
    const [now, then] = [facts.accounts[name]!.passwords, account.passwords];
    for (const text of now) if (!then.includes(text)) facts.passwords[text]!.drifted = true;
    // What had ended is back, and nobody was told.
    for (const text of then)
      if (!now.includes(text)) Object.assign(facts.passwords[text]!, { revoked: false, dropped: true, waived: true });
    facts.accounts[name] = account;
  }
  facts.replicas[kind] = undefined;
  facts.driftedAt = time.elapsed;
}

/** The rotators whose `current` a failover took, and whose `previous` it left. */
export function couldFallBack({ view }: Scene): Kind[] {
  const { passwords } = world.facts;
  return rotatorsIn(view).flatMap(({ seen, entry }) => {
    const [current, previous] = Object.values(servedBy(seen, entry)).map((text) => passwords[text]);
    return current?.drifted && !signsIn(current) && previous && signsIn(previous) ? entry.kind : [];
  });
}

/** With nothing else amiss, the watch must not only report a failover, but serve a credential that works. */
export function checkFellBack(scene: Scene, kinds: Kind[]) {
  for (const { environment, seen, entry } of rotatorsIn(scene.view)) {
    const current = world.facts.passwords[servedBy(seen, entry).current!];
    if (!kinds.includes(entry.kind)) continue;
    world.reached.add("the watch had to fall back to previous");
    if (current && !signsIn(current))
      violate("Works", "the watch left a credential that a failover lost", `${environment} gave ${current.text}`);
  }
}
