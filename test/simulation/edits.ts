// The moves that change definitions, and what each means for the promises.
import { changed, type File, HOMES, inputsOf, KINDS, type Kind, render } from "./files.js";
import type { Command } from "./installation.js";
import type { Move } from "./moves.js";
import { rotatorsIn, servedBy, targetsOf } from "./observe.js";
import { waivePods } from "./rollouts.js";
import type { Scene } from "./scene.js";
import { time } from "./time.js";
import { noteNamed, trustAddresses } from "./trust.js";
import { allPasswords, signsIn, violate, world } from "./world.js";

type Of<Name> = Move & { do: Name };
/** An edit that is `unrelated` gives no word for an address that someone else named. */
type Saving = Partial<Move> & { force?: boolean; unrelated?: boolean };

export function drop(kinds: readonly Kind[]) {
  for (const password of allPasswords()) if (kinds.includes(password.kind)) password.dropped = true;
}

/** Does `note` before a command and after each move that it spans, since it may take effect at any point between. */
export function throughout<T>(scene: Scene, note: () => void, command: Command<T>): Command<T> {
  note();
  scene.spanning.add(note);
  return {
    ...command,
    ended(outcome) {
      scene.spanning.delete(note);
      note();
      command.ended?.(outcome);
    },
  };
}

/** Runs any change to a definition. */
function change(scene: Scene, move: Saving, environment: string, command: Command) {
  const { facts } = world;
  const kindsAt = () => scene.view.environments[environment]?.file.rotators.map(({ kind }) => kind) ?? [];
  const before = kindsAt();
  const overlaps = scene.installation.running.size > 0;
  let notes = 0;
  const note = () => {
    facts.countFrom = time.elapsed;
    // A file that others change meanwhile may put back any address.
    if (!move.unrelated || notes++ > 1 || overlaps) trustAddresses(move.who);
    if (move.who === undefined && environment === "ext/hook") facts.takenOver = true;
    if (move.force) waivePods();
    if (move.force) drop(environment === "shop/base" ? KINDS : before);
    scene.afterwards.push(() => drop(before.filter((kind) => !kindsAt().includes(kind))));
  };
  return scene.command(move, throughout(scene, note, command));
}

export function save(scene: Scene, move: Saving, file: File) {
  const { environment } = file;
  const yaml = render(file, world.facts.files.push(file) - 1);
  const exists = environment in scene.view.environments;
  return change(scene, move, environment, {
    run: (keeper) =>
      exists ? keeper.save(environment, yaml, { force: move.force }) : keeper.create(environment, yaml),
  });
}

/** As `env set` does, leaving the state where it is. */
function setInputs(scene: Scene, move: Saving, file: File) {
  const changes = [
    { path: ["values", "file"], value: { yaml: String(world.facts.files.push(file) - 1) } },
    ...file.rotators.map((entry) => ({
      path: ["values", entry.name, `fn::rotate::${entry.kind}`, "inputs"],
      value: { yaml: inputsOf(entry) },
    })),
  ];
  return change(scene, move, file.environment, {
    run: (keeper) =>
      keeper.set(file.environment, changes, {
        ifRevision: scene.view.environments[file.environment]?.revision,
        force: move.force,
      }),
  });
}

/** An edit of a target that the estate does not have goes to another. */
function aimed({ view }: Scene, move: Of<"edit">): Of<"edit"> {
  if (move.environment || !("name" in move)) return move;
  const targets = Object.entries(view.environments).flatMap(([environment, seen]) =>
    targetsOf(environment, seen).map(({ name }) => ({ environment, name })),
  );
  return { ...move, ...(targets.find(({ name }) => name === move.name) ?? targets[0]) };
}

export async function edit(scene: Scene, drawn: Of<"edit">) {
  const move = aimed(scene, drawn);
  const environment = move.environment ?? scene.homeOf("kind" in move ? move.kind : undefined);
  const seen = scene.view.environments[environment];
  const file = changed(scene.fileOf(environment), move);
  if ("to" in move) noteNamed(move.who, move.to);
  const unrelated =
    seen?.file.environment === environment && /nothing|rename|retireAfter|value|no target/.test(move.change);
  const saving = { ...move, unrelated };
  const inPlace =
    move.inPlace && seen?.file.environment === environment && /host|user|manager|retireAfter/.test(move.change);
  const outcome = await (inPlace ? setInputs(scene, saving, file) : save(scene, saving, file));
  if (
    move.change === "rename target" &&
    outcome.state === "returned" &&
    file.targets.some(({ name, key = name }) => key !== name)
  )
    world.reached.add("a target was renamed");

  const keepsRotators = /nothing|rename$|host|user|manager|retireAfter/.test(move.change);
  if (!keepsRotators || move.force || outcome.disturbed || outcome.state !== "returned" || !seen?.values) return;
  scene.afterwards.push(() => {
    for (const now of rotatorsIn(scene.view).filter((each) => each.environment === environment)) {
      const { current } = servedBy(seen, seen.file.rotators.find(({ kind }) => kind === now.entry.kind)!);
      const given = servedBy(now.seen, now.entry).current;
      const before = world.facts.passwords[current!];
      // One that its server has lost is no longer served once its user leaves the inputs.
      if (before && (before.drifted || before.hitLate) && !signsIn(before)) continue;
      // Back at an address that a forced save left, it serves the credential that it had there.
      if (given !== current && world.facts.passwords[given!]?.dropped) drop([now.entry.kind]);
      else if (given !== current)
        violate("Kept", "a save that was not forced lost the live credential", `${current}: ${now.seen.error}`);
    }
  });
}

export async function moveRotator(scene: Scene, move: Of<"move">) {
  const from = scene.fileOf(scene.homeOf(move.kind));
  const to = scene.fileOf(HOMES.find((home) => home !== from.environment)!);
  const entry = from.rotators.find(({ kind }) => kind === move.kind);
  if (!entry) return;
  const without = (file: File) => changed(file, { change: "remove", kind: move.kind });
  const files = [without(from), { ...to, rotators: [...without(to).rotators, entry] }];
  for (const file of move.addFirst ? files.reverse() : files) {
    await save(scene, move, file);
    await scene.check();
  }
}

export function useVersion(scene: Scene, move: Of<"rollback" | "save old text" | "retract" | "tag" | "untag">) {
  const { environment, force } = move;
  const version = `${environment}@${Math.max(1, (scene.view.environments[environment]?.revision ?? 1) - move.back)}`;
  const commands = {
    rollback: (keeper) => keeper.rollback(version, { force }),
    // Forcing it would order lockkeeper to serve the old state.
    "save old text": async (keeper) => keeper.save(environment, (await keeper.read(version)).yaml),
    retract: (keeper) => keeper.retract(version, { force }),
    tag: (keeper) => keeper.setVersionTag(version, "stable", { force }),
    untag: (keeper) => keeper.removeVersionTag(environment, "stable", { force }),
  };
  return change(scene, move, environment, { run: commands[move.do] });
}

export function remove(scene: Scene, move: Of<"delete">) {
  const { environment, force } = move;
  return change(scene, move, environment, { run: (keeper) => keeper.remove(environment, { force }) });
}

export function clone(scene: Scene, move: Move) {
  return change(scene, move, "shop/next", { run: (keeper) => keeper.clone("shop/db", "shop/next") });
}
