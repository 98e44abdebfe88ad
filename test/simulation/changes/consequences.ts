// What an apply, or an approval that may apply a request, means for the other promises.
import { drop } from "../edits.js";
import { HOMES, KINDS, type Kind } from "../files.js";
import { rotatorsIn, servedBy, type View } from "../observe.js";
import { waivePods } from "../rollouts.js";
import type { Scene } from "../scene.js";
import { time } from "../time.js";
import { trustAddresses } from "../trust.js";
import { violate, world } from "../world.js";
import { type Draft, type Effect, OWNER } from "./model.js";

type Change = Pick<Draft, "author" | "effects" | "force" | "isExact">;

/** Only accounts show that a rotator in another file is the same one. */
const canMove = (kind: Kind) => kind !== "generated" && kind !== "stepless";

/** The change is its author's word, and not an approver's. */
export function noteChange({ view }: Scene, { author, effects, force, isExact }: Change) {
  const { facts } = world;
  if (effects.length === 0) return;
  facts.countFrom = time.elapsed;
  trustAddresses(author === OWNER ? undefined : author);
  const kindsIn = ({ file, isLookedUp }: Effect) =>
    isLookedUp && !isExact ? [] : (facts.files[file ?? -1]?.rotators.map(({ kind }) => kind) ?? []);
  const kindsAt = (name: string) => view.environments[name]?.file.rotators.map(({ kind }) => kind) ?? [];
  const arriving = effects.flatMap((each) => kindsIn(each).filter((kind) => !kindsAt(each.environment).includes(kind)));
  for (const effect of effects) {
    const had = kindsAt(effect.environment);
    if (force) waivePods();
    if (force) drop(effect.environment === "shop/base" ? KINDS : had);
    if (effect.kind === "adopt") drop(had);
    if (effect.kind === "save" || effect.kind === "delete")
      drop(had.filter((kind) => !kindsIn(effect).includes(kind) && !(canMove(kind) && arriving.includes(kind))));
  }
}

/** After an apply that was not forced and ran alone, whether or not it came to its end. */
export function checkReaders(before: View, after: View) {
  for (const [environment, { values, error }] of Object.entries(after.environments)) {
    if (!values && before.environments[environment]?.values)
      violate(
        "Works",
        "an apply that was not forced left an environment that does not open",
        `${environment}: ${error}`,
      );
  }
  for (const kind of KINDS) {
    const [was, is] = [before, after].map((view) => rotatorsIn(view).filter(({ entry }) => entry.kind === kind));
    if (was!.length !== 1 || is!.length !== 1 || !HOMES.includes(is![0]!.environment)) continue;
    const [from, to] = [was![0]!, is![0]!];
    const hasMoved = from.environment !== to.environment;
    const [current, given] = [from, to].map(({ seen, entry }) => servedBy(seen, entry).current);
    if (current === undefined || (hasMoved && !canMove(kind))) continue;
    if (given === current) {
      if (hasMoved) world.reached.add("an apply moved a rotator to another file");
    } else if (world.facts.passwords[given!]?.dropped) drop([kind]);
    else violate("Kept", "an apply that was not forced lost the live credential", `${current}: ${to.seen.error}`);
  }
}
