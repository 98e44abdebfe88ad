// Two kinds of publish target. Both refuse a lower version; only `vault` can be read back, and restarts pods.
import { LockkeeperError } from "../../src/common/errors.js";
import { blocker } from "../../src/contract/finding.js";
import type { PublishTarget, RolloutSteps } from "../../src/contract/publish-target.js";
import { network, send } from "./network.js";
import { noteChange, pendingAt, restart } from "./rollouts.js";
import { time } from "./time.js";
import { checkPublished } from "./trust.js";
import { type Destination, holdersOf, violate, world } from "./world.js";

interface Inputs {
  region: string;
  name: string;
  value: string;
}

type Slots = Pick<Destination, "value" | "previous">;

function target(kind: string): PublishTarget<Inputs> {
  const address = ({ region, name }: Inputs) => `${kind}://${region}/${name}`;
  const assertUp = () => {
    if (world.facts.down.includes(kind)) throw new LockkeeperError("unreachable", `${kind} is down`);
  };
  const rolloutOf = (inputs: Inputs): RolloutSteps => ({
    readers: () => [],
    advance: () =>
      send("write", () => {
        assertUp();
        restart(address(inputs));
        const pending = pendingAt(address(inputs));
        // The grace runs from when lockkeeper learns that the rollout is complete, however much later that is.
        if (!pending) world.facts.recoveredAt = Math.max(world.facts.recoveredAt, time.elapsed);
        return { pending };
      }),
    foresee: () =>
      send("read", () => {
        assertUp();
        return pendingAt(address(inputs), isChange(world.facts.destinations[address(inputs)], slotsOf(inputs)));
      }),
    inspect: async () => [],
  });
  const text = { type: "string" } as const;
  return {
    schemas: {
      inputs: { type: "object", properties: { region: text, name: text, value: text }, required: ["region", "name"] },
    },
    address,
    async publish(inputs, { version, environment, assertHeld }) {
      await assertHeld();
      await send("write", (sender) => {
        assertUp();
        for (const value of inputs.value.split(" ")) checkPublished(inputs.region, value, environment, sender);
        write(address(inputs), slotsOf(inputs), version);
      });
    },
    inspect: () =>
      send("read", assertUp).then(
        () => [],
        (error) => [blocker(error.message, "bring it up")],
      ),
    ...(kind === "vault" && {
      rollout: (inputs) => world.facts.pods && rolloutOf(inputs),
      compare: (inputs) =>
        send("read", () => {
          assertUp();
          const held = world.facts.destinations[address(inputs)];
          if (held?.value === undefined) return "absent";
          const { value, previous } = slotsOf(inputs);
          return held.value === value && held.previous === previous ? "same" : "different";
        }),
    }),
  };
}

/** An entry that publishes `previous` too has it after a space. */
function slotsOf({ value: both }: Inputs): Slots {
  const [value, previous] = both.split(" ");
  return { value, previous };
}

function isChange(before: Destination | undefined, { value, previous }: Slots): boolean {
  return [before, before?.podsHave].some(
    (each) => each?.value !== undefined && (each.value !== value || each.previous !== previous),
  );
}

function write(address: string, { value, previous }: Slots, version: number) {
  const { destinations, passwords, licences } = world.facts;
  const before = destinations[address];
  if (before && before.version > version)
    throw new LockkeeperError("superseded", `${address} holds a newer value; remove its version marker`);
  if (address.startsWith("vault") && isChange(before, { value, previous }))
    noteChange(address, { ...before!, ...before!.podsHave });
  destinations[address] = { value, previous, version, inUse: network.late ? (before?.inUse ?? false) : true };
  if (before?.drifted) world.reached.add("a value that someone deleted or changed was written again");
  if (before?.previous && before.previous !== previous) world.reached.add("a target let go of a previous credential");
  const replaced = before?.inUse && before.value !== value ? passwords[before.value!] : undefined;
  if (!replaced) return;
  replaced.lastTaken = time.elapsed;
  const onlyCopy = replaced.kind === "generated" && replaced.lost && holdersOf(replaced.text).length === 0;
  if (onlyCopy && !replaced.waived && !network.late && !licences.some(({ force }) => force))
    violate("Kept", "the only copy of a secret was published over", `${address} held ${replaced.text}`);
}

const [vault, hook] = [target("vault"), target("hook")];
export const publishTargets = { vault: () => vault, hook: () => hook };
