// No copy of a static value passes for new, and no report tells whether a guess at one was right.
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { bindUseCases } from "../../src/client/use-cases.js";
import { closeWorkspace, openWorkspace } from "../../src/client/workspace.js";
import { DAY } from "../../src/common/duration.js";
import { reveal } from "../../src/contract/marked.js";
import { DELETED } from "../../src/environments/layout.js";
import { TOKENS, tokenId } from "../../src/environments/token-records.js";
import { encodeSealed, seal } from "../../src/keyring/sealing.js";
import { encodeEnvelope, parsePath } from "../../src/language/index.js";
import { Principal } from "../../src/server/access/grants.js";
import { bindTokens } from "../../src/server/access/tokens.js";
import { read, remove } from "../../src/store/records.js";
import { folder } from "../changes/support.js";
import { Random } from "../simulation/random.js";
import { movableClock, scratch, scratchFolder } from "../support/scratch.js";

const now = () => new Date(Date.now()).toISOString();
const text = (secrets: Record<string, string>, more = "") =>
  `values:\n${Object.entries(secrets)
    .map(([path, value]) => `  ${path}: {fn::secret: ${value}}\n`)
    .join("")}${more}`;

async function estate() {
  const move = movableClock();
  const home = scratchFolder();
  await scratch({ home });
  const workspace = await openWorkspace({ home, actor: "ada" });
  onTestFinished(() => closeWorkspace(workspace));
  /** The use cases as a server gives them to a token. */
  const as = async (name: string, role, environments?: string[]) => {
    await bindTokens(workspace).createToken(name, { role, environments });
    const { created } = (await read<any>(workspace.store, TOKENS + tokenId(name))).data;
    const caller = new Principal(name, name, [{ role, environments }], Infinity, { token: { name, created } });
    return bindUseCases({ ...workspace, caller });
  };
  return { home, store: workspace.store, ada: bindUseCases(workspace), as, days: (count) => move(count * DAY) };
}

/** All that the report says of the ages of an environment's present secrets, by path. */
async function ages(asker, environment: string, maxAge = "90d") {
  const { secrets } = await asker.report({ environment, maxAge });
  return Object.fromEntries(
    secrets
      .filter(({ presence, kind }) => presence === "present" && kind === "static")
      .map(({ path, since, ageDays, minimumAgeDays, verdict, notes }) => [
        path,
        { since, ageDays, minimumAgeDays, verdict, notes },
      ]),
  );
}

describe("a guess", () => {
  const withoutSecret = "values: {}";
  it.each([
    ["was deleted with its name", undefined, (ada) => ada.remove("e/app")],
    ["was pruned", undefined, (ada) => ada.save("e/app", withoutSecret).then(() => ada.prune(now()))],
    [
      "was retracted",
      undefined,
      (ada) => ada.save("e/app", withoutSecret).then(() => ada.retract("e/app@1", { replacement: "2" })),
    ],
    ["is in another project", ["x/*"], () => {}],
  ])("at a value that %s reads as a wrong one does", async (_, scope, hide) => {
    const { ada, as, days } = await estate();
    const [eve, auditor] = [await as("eve", "admin", scope), await as("aud", "auditor")];
    await ada.create("e/app", text({ token: "hunter2", wrong: "unguessed" }));
    days(100);
    await hide(ada);
    days(1);
    const name = scope ? "x/app" : "e/app";
    await eve.create(name).catch(({ code }) => expect(code).toBe("exists"));
    await eve.save(name, text({ token: "hunter2", wrong: "hunter3" }));
    // Nor does it help to have a holder of the key copy the guesses.
    await ada.clone(name, "x/copy");
    for (const asker of [eve, auditor])
      for (const environment of [name, "x/copy"]) {
        const { token, wrong } = await ages(asker, environment);
        expect(token).toEqual(wrong);
        expect(token).toMatchObject({ ageDays: null, verdict: "unknown" });
      }
    expect(await ages(ada, name)).toMatchObject({ token: { verdict: "exceeded" }, wrong: { verdict: "met" } });
  });

  it("that was saved before the secret reads as a wrong one does", async () => {
    const { ada, as, days } = await estate();
    await (await as("eve", "writer", ["x/*"])).create("x/app", text({ guess: "hunter2" }));
    days(100);
    await ada.create("e/app", text({ guessed: "hunter2", other: "hunter3" }));
    const { guessed, other } = await ages(await as("aud", "auditor"), "e/app");
    expect(guessed).toEqual(other);
  });
});

it("gives an auditor exact ages while every writer may read every secret, and a bound after that", async () => {
  const { as, days } = await estate();
  const [ci, auditor] = [await as("ci", "writer", ["shop/*"]), await as("aud", "auditor")];
  await ci.create("shop/old", text({ token: "first" }));
  days(100);
  await ci.create("shop/new", text({ copied: "first", fresh: "second" }));
  expect(await ages(auditor, "shop/new")).toMatchObject({ copied: { ageDays: 100 }, fresh: { ageDays: 0 } });
  await ci.remove("shop/old");
  days(1);
  await ci.create("shop/later", text({ fresh: "third" }));
  expect(await ages(auditor, "shop/new")).toMatchObject({ copied: { ageDays: 101 }, fresh: { ageDays: 1 } });
  expect(await ages(auditor, "shop/later")).toMatchObject({ fresh: { ageDays: null, verdict: "unknown" } });
  expect(await ages(auditor, "shop/later", "102d")).toMatchObject({ fresh: { ageDays: null, verdict: "met" } });
});

it("dates a copy of a rotator's credential, in a long definition too, from its rotation", async () => {
  const { ada, days } = await estate();
  const rotator = `values:\n  pw:\n    fn::rotate::password: {inputs: {grace: 0s, special: false}}\n# ${"x".repeat(9000)}\n`;
  await ada.create("a/db", rotator);
  const passwords = [];
  for (let turn = 0; turn < 3; turn++) {
    await ada.rotate("a/db");
    passwords.push((reveal((await ada.open("a/db")).values) as any).pw.current);
    days(50);
  }
  const [first, , third] = passwords.map((each) => JSON.stringify(each));
  await ada.create("a/app", text({ first, third }));
  expect(await ages(ada, "a/app")).toMatchObject({ first: { ageDays: 150 }, third: { ageDays: 50 } });
});

it("does not take for new what another environment has as plain text, however that is spelled", async () => {
  const { ada, days } = await estate();
  await ada.create("a/old", "values: {token: pa$$word}");
  days(100);
  await ada.create("a/new", text({ copied: '"pa$word"', fresh: "other" }));
  expect(await ages(ada, "a/new")).toMatchObject({ copied: { verdict: "unknown" }, fresh: { verdict: "met" } });
});

it("does not take a value for new because it gained or lost white space around it", async () => {
  const { ada, days } = await estate();
  await ada.create("a/gone", text({ bare: "one", padded: '"two\\r\\n"' }, "  plain: |\n    three\n"));
  await ada.remove("a/gone");
  await ada.create("a/b", text({ own: '"four\\n"' }));
  days(100);
  await ada.save("a/b", text({ own: "four", piped: '" one\\n"', cut: "two", plain: "three", fresh: '"o ne\\n"' }));
  expect(await ages(ada, "a/b")).toMatchObject({
    own: { ageDays: 100 },
    piped: { ageDays: 100 },
    cut: { ageDays: 100 },
    plain: { verdict: "unknown" },
    fresh: { ageDays: 0 },
  });
  // It is an edit all the same, and the auditor sees who made it.
  const own = (await ada.report({ environment: "a/b" })).secrets.find(({ path }) => path === "own");
  expect(own.changes.map(({ action }) => action)).toEqual(["added", "changed"]);
});

it("has no gap in a period that begins after the time of a prune", async () => {
  const { ada, days } = await estate();
  await ada.create("a/b", text({ token: "first" }));
  await ada.save("a/b", text({ token: "second" }));
  days(10);
  const before = now();
  days(1);
  const since = now();
  days(10);
  await ada.save("a/b", text({ token: "third" }));
  expect(await ada.prune(before)).toMatchObject({ revisions: 1 });
  expect(await ada.report({ since, maxAge: "90d" })).toMatchObject({
    ok: true,
    secrets: [{ complete: true, changes: [{ action: "changed", old: { ageDays: 21 } }] }],
  });
});

describe("a value that the store has lost", () => {
  it("to a restore is not new when it comes back, also after a prune, and what was pruned before is kept", async () => {
    const { ada, home, days } = await estate();
    await ada.create("a/b", text({ token: "pruned" }));
    days(1);
    await ada.save("a/b", text({ token: "kept" }));
    await ada.prune(now());
    const [file, other] = [join(scratchFolder(), "backup.age"), scratchFolder()];
    await (await scratch({ home })).backup(file);
    await ada.save("a/b", text({ token: "lost" }));
    days(100);
    copyFileSync(join(home, "key.txt"), join(other, "key.txt"));
    const restored = await scratch({ home: other });
    await restored.restore(file);
    await restored.resume();
    await restored.save("a/b", text({ token: "lost", old: "pruned" }));
    for (let prunes = 0; prunes < 3; prunes++) {
      days(1);
      expect(await ages(restored, "a/b")).toMatchObject({
        token: { ageDays: null, verdict: "unknown" },
        old: { ageDays: 102 + prunes },
      });
      await restored.prune(now());
    }
    await restored.save("a/b", text({ token: "new" }));
    expect(await ages(restored, "a/b")).toMatchObject({ token: { ageDays: 0, verdict: "met" } });
  });

  it.each([DELETED, "revision/"])("with the records under %s is not new in a copy", async (prefix) => {
    const { ada, store, days } = await estate();
    await ada.create("a/old", text({ token: "first" }));
    if (prefix === DELETED) await ada.remove("a/old");
    await store.commit((await store.list({ prefix })).map(({ key }) => remove(key)));
    days(100);
    await ada.create("a/new", text({ token: "first" }));
    expect(await ages(ada, "a/new")).toMatchObject({ token: { ageDays: null, verdict: "unknown" } });
  });
});

const SEEDS = Array.from({ length: Number(process.env.SEEDS ?? 6) }, (_, index) => index + 1);

it.each(SEEDS)("agrees with the day on which each value was first stored (seed %i)", async (seed) => {
  const { ada, as, days } = await estate();
  const random = new Random(seed);
  const [root, eve] = [await as("root", "admin"), await as("eve", "admin", ["e/*"])];
  const askers = [ada, root, eve, await as("aud", "auditor")];
  // With fewer kinds of writer, more may be compared.
  const writers = [ada, root, eve].slice(0, 1 + (seed % 3));
  const names = ["a/one", "a/two", "e/one", "e/two"];
  const born = new Map<string, number>();
  const existing = async () => (await ada.list()).map(({ project, name }) => `${project}/${name}`);
  const valuesOf = async (reference: string) => reveal((await ada.open(reference)).values) as Record<string, string>;

  for (let day = 0; day < 24; day++) {
    const there = await existing();
    const name = random.pick(names);
    const writer = random.pick(writers.filter((each) => each !== eve || name.startsWith("e/")));
    const value = () =>
      born.size > 0 && random.chance(0.6) ? random.pick([...born.keys()]) : `v${day}_${random.below(9)}`;
    const yaml = () =>
      text({ [random.pick(["p", "q"])]: value(), r: value() }, random.chance(0.2) ? `  plain: ${value()}\n` : "");
    const earlier = async () => random.pick((await ada.history(name)).filter(({ retracted }) => !retracted)).number;
    const source = there.length > 0 && random.pick(there);
    const moves = there.includes(name)
      ? [
          () => writer.save(name, yaml()),
          () => writer.set(name, [{ path: parsePath("values.r"), value: { yaml: `{fn::secret: ${value()}}` } }]),
          async () => {
            const sealed = await seal(await ada.publicKey(), name, Buffer.from(value()));
            const file = text({ p: `{ciphertext: ${encodeEnvelope(encodeSealed(sealed))}}` });
            await writer.apply(folder({ [name]: file }), { overwrite: [name] });
          },
          async () => writer.rollback(`${name}@${await earlier()}`),
          async () => {
            const [number, newest] = [await earlier(), (await ada.read(name)).revision];
            if (number < newest) await writer.retract(`${name}@${number}`, { replacement: String(newest) });
          },
          () => writer.remove(name),
          () => ada.prune(new Date(Date.now() - random.below(3) * DAY).toISOString()),
        ]
      : [
          () => writer.create(name, yaml()),
          () => source && ada.clone(source, name, { preserveHistory: random.chance(0.5) }),
          async () => {
            if (!source) return;
            const { yaml } = await ada.read(source, { showSecrets: true });
            await ada.remove(source);
            await writer.create(name, yaml);
          },
        ];
    await random.pick(moves)();
    const held = new Map<string, Record<string, string>>();
    for (const each of await existing()) held.set(each, await valuesOf(each));
    for (const values of held.values())
      for (const each of Object.values(values)) if (!born.has(each)) born.set(each, day);
    days(1);
    if (day % 4 < 3) continue;

    const limit = 1 + random.below(day);
    for (const asker of askers) {
      const { secrets } = await asker.report({ maxAge: `${24 * limit + 12}h` });
      const rows = secrets.filter(({ presence, kind }) => presence === "present" && kind === "static");
      const paths = [...held].flatMap(([each, values]) =>
        asker === eve && !each.startsWith("e/") ? [] : Object.keys(values).filter((path) => path !== "plain"),
      );
      expect(rows).toHaveLength(paths.length);
      for (const row of rows) {
        const truth = day + 1 - born.get(held.get(row.environment)[row.path]);
        const context = `day ${day}, ${truth} days old: ${JSON.stringify(row)}`;
        if (row.ageDays !== null) expect(row.ageDays, context).toBe(truth);
        else expect(row.minimumAgeDays, context).toBeLessThanOrEqual(truth);
        expect([truth > limit ? "exceeded" : "met", "unknown"], context).toContain(row.verdict);
        if (asker === ada && row.ageDays === null)
          expect(row.notes, context).toContain("it may have been stored earlier");
      }
    }
  }

  // Each guesses at every value that they cannot read, and once wrongly.
  const readable = new Map([root, eve].map((each) => [each, new Set<string>()]));
  for (const name of await existing())
    for (const { number } of await ada.history(name))
      for (const value of Object.values(await valuesOf(`${name}@${number}`)))
        for (const each of name.startsWith("e/") ? [root, eve] : [root]) readable.get(each).add(value);
  const guesser = random.pick([root, eve]);
  const guesses = [...born.keys(), "wrong"].filter((value) => !readable.get(guesser).has(value));
  const name = random.pick(["e/one", "e/two"]);
  const yaml = text(Object.fromEntries(guesses.map((value) => [value, value])));
  await ((await existing()).includes(name) ? guesser.save(name, yaml) : guesser.create(name, yaml));
  for (const asker of [guesser, askers[3]]) {
    const seen = await ages(asker, name, `${1 + random.below(24)}d`);
    for (const guess of guesses) expect(seen[guess], guess).toEqual(seen.wrong);
  }
});
