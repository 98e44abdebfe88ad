// The wait for readers to restart, across edits and faults. A real API server meets it in kubernetes/rollout.slow.ts.
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { HOUR, MINUTE } from "../../src/common/duration.js";
import { blocker } from "../../src/contract/finding.js";
import { NOT_COUNTED, rolloutAfter } from "../../src/credentials/rollouts.js";
import { builtinTargets } from "../../src/publish/targets/index.js";
import { definition, Service, site } from "../rotation/service.js";
import { movableClock, scratch } from "../support/scratch.js";

const NOW = "${db.current.key}";
const BOTH = `${NOW} \${db.previous.key}`;

const app = (inputs = {}, name = "app") =>
  `imports: [p/db, p/base]\npublish:\n  ${name}: {webhook: ${JSON.stringify({ place: "${place}", value: NOW, restart: ["api"], ...inputs })}}\n`;

/** A rotator that has rotated twice, and pods that read its key at start. No rollout ends until `restart` is called. */
async function scene(first = app(), timing = "grace: 0s", kind = "twins") {
  const [service, later] = [new Service(), movableClock()];
  const cluster = {
    places: {} as Record<string, string>,
    pods: "",
    isDown: false,
    isLoginDown: false,
    refusesRestart: false,
    onWrite: async () => {},
  };
  const pendingFor = ({ place, value }) =>
    place === "db" && cluster.pods !== value ? { message: "old pods run", left: 1 } : undefined;
  const pods = {
    schemas: { inputs: true },
    address: ({ place }) => `pods://${place}`,
    inspect: async () => (cluster.isDown ? [blocker("it is down", "wait")] : []),
    async publish({ place, value }) {
      if (cluster.isDown) throw new Error("it is down");
      await cluster.onWrite();
      cluster.places[place] = value;
      cluster.pods ||= value;
    },
    rollout: (inputs) =>
      inputs.restart && {
        readers: () => inputs.restart,
        advance: async () =>
          cluster.refusesRestart ? Promise.reject(new Error("no")) : { pending: pendingFor(inputs) },
        foresee: async () => pendingFor(inputs),
        inspect: async () => [],
      },
  };
  const login = {
    schemas: { inputs: true, outputs: true },
    open: async () => (cluster.isLoginDown ? Promise.reject(new Error("no login")) : "token"),
  };
  const replaced = vi.spyOn(builtinTargets, "webhook").mockResolvedValue(pods as any);
  onTestFinished(() => replaced.mockRestore());
  const keeper = await scratch({ rotators: service.rotators, providers: { login } as any });
  await keeper.create("p/base", "values: {place: db}\n");
  await keeper.create("p/db", definition(site("db", kind, timing)));
  for (const _ of [1, 2]) await keeper.rotate("p/db");
  await keeper.create("p/app", first);
  const work = async () => {
    for (const _ of [1, 2]) await keeper.work({ once: true });
  };
  return {
    keeper,
    cluster,
    later,
    work,
    podsWork: () => cluster.pods.split(" ").every((key) => [...service.keys.values()].includes(key)),
    restart() {
      cluster.pods = cluster.places.db!;
      return work();
    },
    /** What the dry run says, and then the run. */
    verdicts: async (options?) => [
      (await keeper.dryRun("p/db", options)).ok,
      (await keeper.rotate("p/db", options)).ok,
    ],
  };
}

describe("an entry that stops naming its readers during a rollout", () => {
  const EDITS = [
    ["loses restart", "p/app", app({ restart: undefined })],
    ["loses a workload", "p/app", app({ restart: ["other"] })],
    ["gets another place", "p/app", app({ place: "next" })],
    ["gets another place through an import", "p/base", "values: {place: next}\n"],
  ];

  it.each(EDITS)("keeps their credential until a person approves, when it %s", async (_title, environment, yaml) => {
    const { keeper, verdicts, podsWork, work, later, cluster } = await scene();
    await keeper.rotate("p/db");
    const named = expect.stringContaining("`lockkeeper env approve p/app app`");
    expect((await keeper.save(environment, yaml)).published).toMatchObject([{ rollout: named }]);
    expect((await keeper.status()).problems).toContainEqual(expect.objectContaining({ message: named }));
    later(HOUR);
    await work();
    expect([await verdicts(), podsWork()]).toEqual([[false, false], true]);

    cluster.pods = cluster.places.db!;
    expect((await keeper.approve("p/app")).approved).toMatchObject([{ kind: "target", name: "app" }]);
    await work();
    expect([await keeper.problems(), await verdicts()]).toEqual([[], [true, true]]);
  });

  it("follows them again when the edit is undone", async () => {
    const { keeper, verdicts, restart } = await scene();
    await keeper.rotate("p/db");
    await keeper.save("p/app", app({ place: "next" }));
    await keeper.save("p/app", app());
    expect(await verdicts()).toEqual([false, false]);
    await restart();
    expect([await keeper.problems(), await verdicts()]).toEqual([[], [true, true]]);
  });

  it("is not let off by naming each of its readers in turn", async () => {
    const { keeper, restart } = await scene(app({ restart: ["api", "jobs"] }));
    await keeper.rotate("p/db");
    for (const name of ["api", "jobs"]) await keeper.save("p/app", app({ restart: [name] }));
    await restart();
    expect(await keeper.problems()).toContain("unpublished");
  });

  it("keeps it too if the write that was to begin the rollout had failed", async () => {
    const { keeper, cluster, verdicts, podsWork } = await scene();
    cluster.isDown = true;
    await keeper.rotate("p/db");
    cluster.isDown = false;
    await keeper.save("p/app", app({ restart: undefined }));
    expect([await verdicts(), podsWork()]).toEqual([[false, false], true]);
  });

  it.each(EDITS)("needs nobody once they have restarted, when it %s", async (_title, environment, yaml) => {
    const { keeper, restart } = await scene();
    await keeper.rotate("p/db");
    await restart();
    await keeper.save(environment, yaml);
    expect(await keeper.problems()).toEqual([]);
  });

  it("is not one that is renamed and gains a workload", async () => {
    const { keeper, restart } = await scene();
    await keeper.rotate("p/db");
    await keeper.save("p/app", app({ restart: ["api", "other"] }, "renamed"));
    await restart();
    expect(await keeper.problems()).toEqual([]);
  });

  it.each(["isDown", "isLoginDown"])("is not removed while it lacks the new credential (%s)", async (fault) => {
    const { keeper, cluster } = await scene(app({ login: { "fn::open::login": {} } }));
    cluster[fault] = true;
    await keeper.rotate("p/db");
    await expect(keeper.save("p/app", "values: {}\n")).rejects.toMatchObject({ code: "unfinished" });
  });

  it("keeps it too if it has only just gained restart, and that write is not confirmed", async () => {
    const { keeper, cluster, verdicts } = await scene(app({ restart: undefined }));
    cluster.isDown = true;
    await keeper.rotate("p/db");
    await keeper.save("p/app", app());
    await expect(keeper.remove("p/app")).rejects.toMatchObject({ code: "unfinished" });
    cluster.isDown = false;
    await keeper.save("p/app", app({ place: "next" }));
    expect(await verdicts()).toEqual([false, false]);
  });

  it("is removed, or its environment deleted, only by force", async () => {
    const { keeper, restart } = await scene();
    await keeper.rotate("p/db");
    for (const removal of [() => keeper.save("p/app", "values: {}\n"), () => keeper.remove("p/app")])
      await expect(removal()).rejects.toMatchObject({ code: "unfinished" });
    expect((await keeper.save("p/app", "values: {}\n", { force: true })).notices).toEqual([
      expect.stringContaining("no longer waited for"),
    ]);
    await keeper.save("p/app", app());
    await restart();
    await keeper.remove("p/app");
  });
});

describe("an entry that has moved during a rollout", () => {
  async function moved(fault?) {
    const made = await scene(app(), "grace: 0s, retireAfter: 1h");
    await made.keeper.rotate("p/db");
    if (fault) made.cluster[fault] = true;
    await made.keeper.create("p/next", app({ login: { "fn::open::login": {} } }));
    await made.keeper.remove("p/app", { force: true });
    return made;
  }

  it.each([undefined, "isDown", "isLoginDown"])("is removed only by force (fault: %s)", async (fault) => {
    const { keeper, cluster, restart } = await moved(fault);
    for (const removal of [() => keeper.save("p/next", "values: {}\n"), () => keeper.remove("p/next")])
      await expect(removal()).rejects.toMatchObject({ code: "unfinished" });
    if (fault) cluster[fault] = false;
    await keeper.work({ once: true });
    await restart();
    await keeper.remove("p/next");
  });

  it.each([{ restart: undefined }, { restart: ["other"] }, { place: "next" }])(
    "keeps the old credential after the edit %o, until a person approves",
    async (edit) => {
      const { keeper, cluster, later, work, podsWork, verdicts } = await moved();
      await keeper.save("p/next", app(edit));
      later(2 * HOUR);
      await work();
      expect([await verdicts(), podsWork()]).toEqual([[false, false], true]);
      expect(await keeper.problems()).toContain("unpublished");

      cluster.pods = cluster.places.db!;
      await keeper.approve("p/next");
      await work();
      expect([await keeper.problems(), await verdicts()]).toEqual([[], [true, true]]);
    },
  );
});

it("lets a new entry be corrected or removed while its rotator has only ever had one credential", async () => {
  const { keeper } = await scene();
  await keeper.remove("p/app");
  await keeper.create("p/new", "values: {key: {fn::rotate::password: {inputs: {}}}}\n");
  await keeper.rotate("p/new");
  const entry = (name) => app({ value: "${key.current}", restart: [name] }).replace("p/db", "p/new");
  await keeper.create("p/next", entry("typo"));
  expect((await keeper.save("p/next", entry("api"))).published).toMatchObject([{ rollout: "old pods run" }]);
  await keeper.remove("p/next");
});

it.each(["isDown", "isLoginDown"])(
  "a moved entry keeps what its pods had while it cannot write (%s)",
  async (fault) => {
    const { keeper, cluster, verdicts, podsWork, restart } = await scene();
    await keeper.rotate("p/db");
    cluster[fault] = true;
    await keeper.create("p/next", app({ login: { "fn::open::login": {} } }));
    await keeper.remove("p/app", { force: true });
    await keeper.work({ once: true });
    expect([await verdicts(), podsWork()]).toEqual([[false, false], true]);
    cluster[fault] = false;
    await restart();
    expect([await keeper.problems(), await verdicts()]).toEqual([[], [true, true]]);
  },
);

it("shows a past run as failed for as long as its restart is refused", async () => {
  const { keeper, cluster, work } = await scene();
  cluster.refusesRestart = true;
  const { id } = await keeper.rotate("p/db");
  const isOk = async () => (await keeper.rotations("p/db")).find((run) => run.id === id)!.ok;
  await work();
  expect(await isOk()).toBe(false);
  cluster.refusesRestart = false;
  await work();
  expect(await isOk()).toBe(true);
});

describe("pods that read previous", () => {
  it("stop a rotation until they have restarted, as its dry run says", async () => {
    const { keeper, verdicts, podsWork, cluster } = await scene(app({ value: BOTH }));
    expect([await verdicts(), await verdicts(), podsWork(), await keeper.problems()]).toEqual([
      [false, false],
      [false, false],
      true,
      [],
    ]);
    cluster.pods = cluster.places.db!;
    expect([await verdicts(), podsWork()]).toEqual([[true, true], true]);
  });

  it.each([{ force: true }, { revoke: true }])("stop no rotation with %j when it is due to retire", async (options) => {
    const { verdicts, later } = await scene(app({ value: BOTH }), "grace: 0s, retireAfter: 1h");
    later(2 * HOUR);
    expect(await verdicts(options)).toEqual([true, true]);
  });

  it("keep it when an edit comes between the rotation and its look at the holders", async () => {
    const { keeper, cluster, podsWork } = await scene(app({ value: BOTH }), "grace: 0s", "minted");
    let edit: Promise<unknown> | undefined;
    cluster.onWrite = async () => {
      edit ??= keeper.put("p/db", "values.note", "edited");
      await vi.waitUntil(async () => (await keeper.text("p/db")).includes("edited"), { timeout: 10 * MINUTE });
    };
    await keeper.rotate("p/db");
    await edit;
    expect(podsWork()).toBe(true);
  });

  it("keep it after an adoption has taken it out of the state", async () => {
    const { keeper, verdicts, podsWork, restart } = await scene(app({ value: BOTH }));
    await keeper.adopt("p/db", "db", (await keeper.values("p/db")).db.current, { force: true });
    expect([await verdicts(), podsWork()]).toEqual([[false, false], true]);
    await restart();
    expect([await verdicts(), podsWork()]).toEqual([[true, true], true]);
  });
});

it.each([
  ["a crash", undefined, MINUTE],
  ["a restart whose answer was lost", { left: NOT_COUNTED, stuck: true }, 2 * MINUTE],
  ["a restart that is not known to have begun", { left: NOT_COUNTED }, 2 * MINUTE],
  ["a higher count", { left: 3, stuck: true }, HOUR],
])("dates a rollout's progress when a count follows %s", (_title, before, progressAt) => {
  const rollout = before && { message: "", progressAt: 2 * MINUTE, ...before };
  const target: any = { holds: {}, task: { at: MINUTE }, rollout };
  const reported = { message: "", left: 2 };
  expect(rolloutAfter(target, { environment: "p/app", gives: {} }, { reported }, HOUR)).toMatchObject({ progressAt });
});
