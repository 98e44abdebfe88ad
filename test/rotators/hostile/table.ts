// Runs a rotator through hostile settings on real servers, by the real `dryRun` and `rotate`. Every row must show that
// the dry run changes nothing and gives the run's verdict, that what is served works, that a revocation is real,
// and that `status --verify` is not green before a rotation that fails.
import { expect, it, onTestFinished } from "vitest";
import type { RotateOptions } from "../../../src/api/rotation.js";
import type { Finding } from "../../../src/contract/finding.js";
import { scratch } from "../../support/scratch.js";
import type { Target } from "../targets/target.js";

export const ENVIRONMENT = "hostile/app";

export const ROTATE: RotateOptions = {};
export const REVOKE: RotateOptions = { revoke: true };
export const END_SESSIONS: RotateOptions = { revoke: true, endSessions: true };

export type Scene<T extends Target> = T & {
  keeper: Awaited<ReturnType<typeof scratch>>;
  /** The command under trial. */
  options: RotateOptions;
  /** Credentials that a revocation must end. Each one that was served is here; add any that you make by hand. */
  older: any[];
  /** What the dry run found. */
  findings: Finding[];
  /** `{current, previous}`, as `open` gives them. */
  served(): Promise<any>;
  /** Stores `inputs` as they are now. The driver calls it after `prepare`, `arrange` and `lift`. */
  save(): Promise<void>;
  /** For a row's own notes between its functions. */
  notes: any;
};

type ByCommand<Value> = Value | ((options: RotateOptions) => Value);

export interface Setting<T extends Target> {
  name: string;
  /** Each is tried on a fresh account. Default: `ROTATE` and `REVOKE`. */
  commands?: RotateOptions[];
  /** Runs before the environment is made. */
  prepare?(scene: Scene<T>): unknown;
  /** Ordinary rotations before `arrange`. Default: 2. */
  rotations?: number;
  /** Makes the setting. It may change `inputs`. */
  arrange?(scene: Scene<T>): unknown;
  /** The verdict of both the dry run and the run. */
  passes: ByCommand<boolean>;
  /** What the dry run must say, in a message or a fix. A run that fails must say it too. */
  says?: ByCommand<RegExp | undefined>;
  /** The watch does not report it: it passes with time, or only a write meets it. */
  unwatched?: true;
  /** A run that fails may have written first, as a revocation does that cannot end the sessions. */
  failsLate?: boolean;
  /** A revocation that failed late also fails the rotation after it, and that one's dry run. */
  staysUnfinished?: boolean;
  /** Undoes whatever of the setting would refuse a login, so that a refusal afterwards means an ended credential. */
  lift?(scene: Scene<T>): unknown;
  /** Further checks, at the very end. */
  after?(scene: Scene<T>): unknown;
}

/** One test for each setting and command. `newTarget` gives a fresh account. */
export function itMeetsEach<T extends Target>(newTarget: () => Promise<T>, settings: Setting<T>[]): void {
  for (const setting of settings) {
    for (const options of setting.commands ?? [ROTATE, REVOKE]) {
      const flags = Object.keys(options).join(", ") || "rotate";
      it(`${setting.name} (${flags})`, async () => trial(await sceneOf(await newTarget(), options), setting));
    }
  }
}

export async function sceneOf<T extends Target>(target: T, options = ROTATE): Promise<Scene<T>> {
  onTestFinished(() => target.close());
  const keeper = await scratch();
  const rotator = `fn::rotate::${target.kind}`;
  let saved: string | undefined;
  const scene: Scene<T> = {
    ...target,
    keeper,
    options,
    older: [],
    findings: [],
    notes: {},
    served: async () => (await keeper.values(ENVIRONMENT)).it,
    async save() {
      const inputs = JSON.stringify({ grace: "0s", timeout: "20s", ...scene.inputs }, (key, value) =>
        key === "password" || key === "key" ? { "fn::secret": value } : value,
      );
      if (saved === undefined)
        await keeper.create(ENVIRONMENT, `values:\n  it:\n    ${rotator}:\n      inputs: ${inputs}\n`);
      else if (saved !== inputs) await keeper.put(ENVIRONMENT, `values.it["${rotator}"].inputs`, inputs);
      saved = inputs;
    },
  };
  return scene;
}

async function trial<T extends Target>(scene: Scene<T>, setting: Setting<T>): Promise<void> {
  const { keeper, options } = scene;
  const chosen = (value) => (typeof value === "function" ? value(options) : value);
  await setting.prepare?.(scene);
  await scene.save();
  for (let turn = 0; turn < (setting.rotations ?? 2); turn++) {
    const report = await keeper.rotate(ENVIRONMENT);
    expect(report.ok, JSON.stringify(report)).toBe(true);
    scene.older.push((await scene.served()).current);
  }
  await setting.arrange?.(scene);
  await scene.save();

  const before = { live: await scene.live(), served: await scene.served() };
  if (options === ROTATE && before.served?.current) {
    const { problems } = await keeper.status({ verify: true });
    const said = problems.map(({ kind, message }) => `${kind}: ${message}`).join("\n");
    if (chosen(setting.passes) || setting.unwatched)
      expect(said, "status foretells a refusal").not.toMatch(/^manager: /m);
    else expect(said, "status is green before a rotation that fails").not.toBe("");
    expect(said).not.toContain(";;");
    expect(await scene.live(), "status changed the account").toEqual(before.live);
  }
  const dry = await keeper.dryRun(ENVIRONMENT, options);
  scene.findings = dry.subjects.flatMap(({ findings }) => findings);
  expect(await scene.live(), "the dry run changed the account").toEqual(before.live);
  const report = await keeper.rotate(ENVIRONMENT, options);

  const foretold = scene.findings.map(({ message, fix }) => `${message}: ${fix}`).join("\n");
  const told = [...report.rotators, ...report.retirements].map(({ message }) => message ?? "").join("\n");
  const passes = chosen(setting.passes);
  expect({ dry: dry.ok, run: report.ok }, `dry run: ${foretold}\nrun: ${told}`).toEqual({ dry: passes, run: passes });
  const says = chosen(setting.says);
  if (says) for (const text of passes ? [foretold] : [foretold, told]) expect(text).toMatch(says);
  if (!passes && !setting.failsLate) {
    expect({ live: await scene.live(), served: await scene.served() }, "a refused run had an effect").toEqual(before);
  }

  if (!passes && setting.failsLate && setting.staysUnfinished) {
    const verdicts = [(await keeper.dryRun(ENVIRONMENT)).ok, (await keeper.rotate(ENVIRONMENT)).ok];
    expect(verdicts, "the next rotation, while the revocation is unfinished").toEqual([false, false]);
  }

  await setting.lift?.(scene);
  await scene.save();
  const { current, previous } = (await scene.served()) ?? {};
  if (passes) expect(current).not.toEqual(before.served?.current);
  for (const served of [current, previous].filter(Boolean)) {
    expect(await scene.works(served), "a served credential does not work").toBe(true);
  }
  if (passes && options.revoke) {
    for (const old of scene.older) expect(await scene.works(old), "a revoked credential works").toBe(false);
  }
  await setting.after?.(scene);
}
