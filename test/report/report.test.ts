import { createHash } from "node:crypto";
import { copyFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { DAY, HOUR } from "../../src/common/duration.js";
import { defineRotator } from "../../src/contract/define-rotator.js";
import { DELETED } from "../../src/environments/layout.js";
import { formatReport, REPORT_FORMATS } from "../../src/report/formats.js";
import { put, remove } from "../../src/store/records.js";
import { folder } from "../changes/support.js";
import { writer } from "../environments/audit-support.js";
import { writeKey } from "../formats/key.js";
import { slotsRotator } from "../formats/slots.js";
import { definition, Service, site } from "../rotation/service.js";
import { movableClock, scratch, scratchFolder } from "../support/scratch.js";

const secret = (value: string, path = "token") => `values:\n  ${path}: {fn::secret: ${value}}\n`;
const now = () => new Date(Date.now()).toISOString();

/** Rotators of a vendor that chooses the key. */
function vendors(key: () => string) {
  const inputs = { type: "object" as const };
  return {
    "with steps": defineRotator<any, any, null>({
      description: "A vendor.",
      inputs,
      credential: inputs,
      claims: () => ["vendor://account"],
      applyEndsPrevious: () => false,
      prepare: () => null,
      apply: () => ({ key: key() }),
      verify: () => {},
      retire: () => {},
    }),
    "without steps": {
      schemas: { inputs, state: true, outputs: true },
      open: (_inputs, state) => state ?? {},
      rotate: (_inputs, state) => ({ current: { key: key() }, previous: state?.current ?? null }),
    },
  };
}

async function estate() {
  const move = movableClock();
  const service = new Service();
  const keeper = await scratch({ rotators: service.rotators });
  const report = (options = {}) => keeper.report({ maxAge: "90d", ...options });
  const row = async (path = "token", options = {}) => {
    const rows = (await report(options)).secrets.filter((each) => each.path === path);
    expect(rows).toHaveLength(1);
    return rows[0];
  };
  const rotate = async (environment: string, options?) =>
    expect((await keeper.rotate(environment, options)).ok).toBe(true);
  return { keeper, service, report, row, rotate, days: (count: number) => move(count * DAY) };
}

describe("a static secret", () => {
  it("is as old as its value, through edits, a key rotation, a rollback and a move", async () => {
    const { keeper, row, days } = await estate();
    await keeper.create("a/b", secret("first"));
    days(50);
    await keeper.put("a/b", "values.other", "1");
    await keeper.rotateKey();
    expect(await row()).toMatchObject({ kind: "static", ageDays: 50, verdict: "met", changes: [{ action: "added" }] });
    days(50);
    await keeper.save("a/b", secret("second"));
    expect(await row()).toMatchObject({ ageDays: 0, verdict: "met", oldCredentials: "unknown" });
    expect((await row()).notes).toEqual([expect.stringContaining("reached 100 days")]);
    await keeper.rollback("a/b@1");
    expect(await row()).toMatchObject({ ageDays: 100, verdict: "exceeded" });
    await keeper.save("a/b", secret("first", "moved"));
    expect(await row("moved")).toMatchObject({ ageDays: 100, presence: "present" });
    expect(await row()).toMatchObject({ presence: "removed" });
  });

  it("keeps its age in a clone and through a rename", async () => {
    const { keeper, row, days } = await estate();
    await keeper.create("a/old", secret("first"));
    days(100);
    await keeper.rotateKey();
    await keeper.remove("a/old");
    await keeper.create("a/new", secret("first"));
    await (await scratch({ home: keeper.home, actor: "bob" })).clone("a/new", "a/copy");
    const ages = [];
    for (const name of ["old", "new", "copy"]) ages.push((await row("token", { environment: `a/${name}` })).ageDays);
    expect(ages).toEqual([100, 100, 100]);
  });

  it("is as old as what a tag or a pin still serves", async () => {
    const { keeper, row, days } = await estate();
    await keeper.create("a/b", secret("first"));
    await keeper.setVersionTag("a/b", "stable");
    days(100);
    await keeper.save("a/b", secret("second"));
    expect(await row()).toMatchObject({ ageDays: 100, verdict: "exceeded" });
    await keeper.removeVersionTag("a/b", "stable");
    expect(await row()).toMatchObject({ verdict: "met" });
    await keeper.create("a/app", "imports: [a/b@1]");
    await keeper.save("a/b", "values: {}");
    expect(await row()).toMatchObject({ presence: "present", verdict: "exceeded" });
  });

  it("is no younger for being encrypted, and is not given the time of a setting that it equals", async () => {
    const { keeper, row, days } = await estate();
    await keeper.create("a/b", "values: {token: first, pin: 1234, old: second, user: admin}");
    days(100);
    const secrets = { token: "first", pin: '"1234"', moved: "second", password: "admin" };
    const lines = Object.entries(secrets).map(([path, value]) => `  ${path}: {fn::secret: ${value}}\n`);
    await keeper.save("a/b", `values:\n  user: admin\n${lines.join("")}`);
    const ages = [];
    for (const path of Object.keys(secrets)) ages.push((await row(path)).ageDays);
    expect(ages).toEqual([100, 100, 100, null]);
  });

  it("keeps its age when someone else makes its deleted environment again", async () => {
    const { keeper, row, days } = await estate();
    await keeper.create("a/b", secret("first"));
    days(100);
    await keeper.remove("a/b");
    days(1);
    await (await scratch({ home: keeper.home, actor: "bob" })).create("a/b", secret("first"));
    expect(await row("token", { since: now() })).toMatchObject({ presence: "present", verdict: "exceeded" });
  });

  it.each([
    ["a tag was removed", (k) => k.setVersionTag("a/b@1", "v"), (k) => k.removeVersionTag("a/b", "v")],
    ["a tag moved", (k) => k.setVersionTag("a/b@1", "v"), (k) => k.setVersionTag("a/b", "v")],
    ["a pin moved", (k) => k.create("z/app", "imports: [a/b@1]"), (k) => k.save("z/app", "imports: [a/b]")],
    ["the importer was deleted", (k) => k.create("z/app", "imports: [a/b@1]"), (k) => k.remove("z/app")],
    [
      "the revision was retracted",
      (k) => k.create("z/app", "imports: [a/b@1]"),
      (k) => k.retract("a/b@1", { replacement: "2" }),
    ],
    [
      "a pin of a pin moved",
      async (k) => {
        await k.create("z/middle", "imports: [a/b@1]");
        await k.save("z/middle", "imports: [a/b]");
        await k.create("z/app", "imports: [z/middle@1]");
      },
      (k) => k.save("z/app", "imports: [z/middle]"),
    ],
  ])("is as old as what was served when the period ended, though %s since", async (_, pin, unpin) => {
    const { keeper, row, days } = await estate();
    const verdict = async (until?) => (await row("token", { environment: "a/*", until })).verdict;
    await keeper.create("a/b", secret("first"));
    days(100);
    await keeper.save("a/b", secret("second"));
    days(1);
    const before = now();
    days(1);
    await pin(keeper);
    days(1);
    const during = now();
    expect(await verdict()).toBe("exceeded");
    days(1);
    await unpin(keeper);
    expect([await verdict(before), await verdict(during), await verdict()]).toEqual(["met", "exceeded", "met"]);
  });

  it("keeps its age through a prune, which leaves a gap in the period", async () => {
    const { keeper, row, report, days } = await estate();
    await keeper.create("a/b", secret("first"));
    days(100);
    await keeper.put("a/b", "values.other", "1");
    days(10);
    await keeper.prune(now());
    days(1);
    const recent = { since: now() };
    expect(await row("token", recent)).toMatchObject({ ageDays: 111, verdict: "exceeded" });
    expect(await report(recent)).toMatchObject({ ok: false, gaps: [] });
    expect((await report()).gaps).toEqual([expect.stringContaining("pruned"), expect.stringContaining("path *")]);
    await keeper.save("a/b", secret("second"));
    expect(await report(recent)).toMatchObject({ ok: true });
  });

  it.each([1, 2, 3])("has the age that a model gives, at every past time (seed %i)", async (seed) => {
    const { keeper, row, days } = await estate();
    let state = seed;
    const pick = (count: number) => {
      state = (state * 48271) % 2147483647;
      return state % count;
    };
    const [born, values, moments] = [new Map([["v0", 0]]), ["v0"], []];
    await keeper.create("a/b", secret("v0"));
    for (let day = 1; day <= 12; day++) {
      days(1);
      const [kind, target] = [pick(3), pick(values.length)];
      const value = kind === 0 ? `v${pick(4)}` : kind === 1 ? values[target] : values.at(-1);
      const { revision } = await (kind === 1
        ? keeper.rollback(`a/b@${target + 1}`)
        : keeper.save("a/b", `${secret(value)}  day: ${day}\n`));
      values[revision - 1] = value;
      if (!born.has(value)) born.set(value, day);
      moments.push([new Date(Date.now() + HOUR).toISOString(), day - born.get(value)]);
    }
    days(1);
    for (const [until, age] of moments) expect((await row("token", { until })).ageDays).toBe(age);
  });
});

describe("a rotator", () => {
  it.each([
    ["slots", "ended", "overwritten", "signed-in"],
    ["minted", "ended", "retired", "signed-in"],
    ["whole", "unknown", undefined, "none"],
  ])("of the kind %s shows an old credential as %s only on proof", async (kind, status, proof, verification) => {
    const { keeper, row, rotate, days } = await estate();
    await keeper.create("a/b", definition(site("db", kind, kind === "whole" ? "" : "grace: 0s")));
    expect(await row("db")).toMatchObject({ verdict: "empty", empty: true });
    for (let turn = 0; turn < 3; turn++) {
      await rotate("a/b");
      days(10);
    }
    const { changes, ageDays } = await row("db");
    expect(ageDays).toBe(10);
    expect(changes.map(({ action }) => action)).toEqual(["added", "rotated", "rotated", "rotated"]);
    expect(changes.slice(1).map((each) => [each.verification, each.old?.status, each.old?.proof])).toEqual([
      [verification, undefined, undefined],
      [verification, status, proof],
      [verification, kind === "whole" ? "unknown" : "not-ended", undefined],
    ]);
  });

  it("does not call a failed ending, or a person's word, proof", async () => {
    const { keeper, service, row, rotate } = await estate();
    await keeper.create("a/b", definition(site("db", "minted")));
    await rotate("a/b");
    service.break("retire");
    await keeper.rotate("a/b", { revoke: true });
    expect(await row("db")).toMatchObject({
      oldCredentials: "not-ended",
      notes: [expect.stringContaining("due to end")],
    });
    await keeper.rotate("a/b", { resolve: "forget", paths: ["db"] });
    expect(await row("db")).toMatchObject({ oldCredentials: "attested" });
  });

  it.each(["with steps", "without steps"])("%s is no younger for giving a credential again", async (kind) => {
    const move = movableClock();
    let key = "first";
    const keeper = await scratch({ rotators: { vendor: vendors(() => key)[kind] } });
    const after = async (given) => {
      key = given;
      expect((await keeper.rotate("a/b", { force: true })).ok).toBe(true);
      move(60 * DAY);
      return (await keeper.report({ maxAge: "90d" })).secrets[0];
    };
    await keeper.create("a/b", definition(site("db", "vendor")));
    const { since } = await after("first");
    const again = await after("first");
    expect(again).toMatchObject({ since, verdict: "exceeded" });
    expect(again.notes).toContainEqual(expect.stringContaining("already had"));
    expect((await keeper.status()).rotators[0].rotatedAt).toBe(since);
    const until = now();
    for (const fresh of ["second", "third"]) expect(await after(fresh)).toMatchObject({ verdict: "met" });
    expect(await after("first")).toMatchObject({ ageDays: null, verdict: "unknown" });
    expect((await keeper.report({ until })).secrets[0].since).toBe(since);
  });

  it("is not revoked by being given again", async () => {
    let key = "leaked";
    const keeper = await scratch({ rotators: { vendor: vendors(() => key)["with steps"] } });
    await keeper.create("a/b", definition(site("db", "vendor")));
    await keeper.rotate("a/b");
    expect((await keeper.rotate("a/b", { revoke: true })).ok).toBe(false);
    key = "new";
    expect((await keeper.rotate("a/b", { revoke: true })).ok).toBe(true);
  });

  it("has an unknown age while its target refuses the credential", async () => {
    const { keeper, service, row, rotate } = await estate();
    await keeper.create("a/b", definition(site("db", "slots")));
    await rotate("a/b");
    service.keys.set("db/a", "put back from an old dump");
    await keeper.status({ verify: true });
    expect(await row("db")).toMatchObject({ ageDays: null, verdict: "unknown" });
  });

  it("claims neither a sign-in nor an end with no target", async () => {
    const { keeper, row, rotate } = await estate();
    await keeper.create("a/b", "values:\n  pw:\n    fn::rotate::password: {inputs: {grace: 0s}}\n");
    for (let turn = 0; turn < 3; turn++) await rotate("a/b");
    expect((await row("pw")).changes[2]).toMatchObject({ verification: "none", old: { status: "unknown" } });
  });

  it("has an unknown age while its credential is adopted, and lists a failure as one", async () => {
    const { keeper, service, row, rotate, days } = await estate();
    await keeper.create("a/b", definition(site("db", "minted")));
    service.keys.set("db/old", "adopted-key");
    await keeper.adopt("a/b", "db", { id: "old", key: "adopted-key" });
    days(5);
    const mend = service.break("prepare");
    await keeper.rotate("a/b");
    expect(await row("db")).toMatchObject({ ageDays: null, minimumAgeDays: 5, verdict: "unknown" });
    mend();
    await rotate("a/b", { revoke: true });
    const after = await row("db");
    expect(after).toMatchObject({ verdict: "met", oldCredentials: "ended" });
    expect(after.changes.map(({ action }) => action)).toEqual(["added", "adopted", "failed", "rotated"]);
  });

  it("is shown as it was when the period ended, and keeps its history when it moves", async () => {
    const { keeper, row, rotate, days } = await estate();
    await keeper.create("a/b", definition(site("db", "slots", "grace: 0s")));
    await keeper.createSchedule("a/b", { every: "200d" });
    await rotate("a/b");
    days(1);
    await rotate("a/b");
    days(100);
    const until = now();
    days(1);
    await rotate("a/b");
    const then = await row("db", { until });
    expect(then).toMatchObject({ ageDays: 100, verdict: "exceeded", schedules: ["every 200d"] });
    expect(then.changes.at(-1).old).toEqual({ status: "not-ended", ageDays: 1 });
    await keeper.save("a/b", definition(site("main", "slots", "grace: 0s", "db")));
    expect(await row("db", { until })).toMatchObject({ ageDays: 100, schedules: null });
    const moved = await row("main");
    expect(moved.changes.map(({ action }) => action)).toEqual(["added", "rotated", "rotated", "rotated", "moved"]);
  });

  it("keeps its age when its environment is renamed", async () => {
    const { keeper, row, rotate, days } = await estate();
    await keeper.apply(folder({ "a/old": definition(site("db", "slots")) }));
    await rotate("a/old");
    days(100);
    await keeper.apply(folder({ "a/new": definition(site("db", "slots")) }), { prune: true });
    expect(await row("db", { environment: "a/new" })).toMatchObject({ ageDays: 100, verdict: "exceeded" });
    expect((await row("db", { environment: "a/old" })).changes[1]).toMatchObject({ action: "rotated" });
  });
});

it("keeps a deleted environment apart from a new one of its name, for as long as the period has it", async () => {
  const { keeper, report, rotate, days } = await estate();
  await keeper.create("a/b", secret("first") + site("db", "slots"));
  await keeper.create("a/plain", "values: {a: 1}");
  await rotate("a/b");
  await keeper.open("a/b");
  days(100);
  for (const name of ["a/b", "a/plain"]) await keeper.remove(name);
  days(10);
  await keeper.create("a/b", secret("second"));
  const { secrets, gaps } = await report();
  expect(gaps).toEqual([]);
  expect(
    secrets.map((each) => [each.path, each.presence, each.ageDays, each.opens.length, each.oldCredentials]),
  ).toEqual([
    ["db", "deleted", 100, 1, "unknown"],
    ["token", "deleted", 100, 1, "unknown"],
    ["token", "present", 0, 0, "none"],
  ]);
  expect((await report({ since: now() })).secrets).toHaveLength(1);
});

it("counts an open only for what that revision held", async () => {
  const { keeper, row } = await estate();
  await keeper.create("a/b", secret("first"));
  await keeper.open("a/b");
  await keeper.put("a/b", "values.later", "{fn::secret: x}");
  await keeper.open("a/b@1");
  expect((await row()).opens).toMatchObject([{ actor: "ada", action: "open", count: 2 }]);
  expect((await row("later")).opens).toEqual([]);
});

it("says what a restore lost, and brings deleted environments back with the backup", async () => {
  const { keeper, days } = await estate();
  await keeper.create("a/b", secret("first"));
  await keeper.create("a/gone", secret("other"));
  await keeper.remove("a/gone");
  const [file, home] = [join(scratchFolder(), "backup.age"), scratchFolder()];
  await keeper.backup(file);
  days(3);
  copyFileSync(join(keeper.home, "key.txt"), join(home, "key.txt"));
  const restored = await scratch({ home });
  await restored.restore(file);
  expect((await restored.report()).gaps).toHaveLength(2);
  await restored.resume();
  expect(await restored.report()).toMatchObject({
    ok: false,
    gaps: [expect.stringContaining("since its backup of")],
    secrets: [{ complete: false }, { environment: "a/gone", kind: "static", complete: true }],
  });
  days(1);
  expect(await restored.report({ since: now() })).toMatchObject({ ok: true });
});

it("carries a head that can be checked, and finds nothing met once the trail is damaged", async () => {
  const { api, store, links } = await writer();
  await api.create("a/b", secret("first"));
  await api.open("a/b");
  const { trail, ok } = await api.report({ maxAge: "90d" });
  expect([ok, (await api.verifyAudit({ head: trail.head })).ok]).toEqual([true, true]);
  const { key, value } = (await links()).at(-1);
  await store.commit([put(key, JSON.parse(value.replace('"ada"', '"bob"')))]);
  const after = await api.report({ maxAge: "90d" });
  expect(after).toMatchObject({ ok: false, trail: { ok: false, head: undefined } });
  expect(after.secrets).toMatchObject([{ verdict: "unknown", complete: false, opens: [] }]);
});

it("says unknown for a deletion that left no record", async () => {
  const { api, store } = await writer();
  await api.create("a/b", secret("first"));
  await api.remove("a/b");
  await store.commit((await store.list({ prefix: DELETED })).map(({ key }) => remove(key)));
  expect(await api.report()).toMatchObject({ ok: false, secrets: [{ path: "*", presence: "deleted", ageDays: null }] });
});

it("says unknown for what format 1 did not record", async () => {
  const kept = (name: string) => join(import.meta.dirname, "../formats/format-1", name);
  const { at, slots } = JSON.parse(readFileSync(kept("expected.json"), "utf8"));
  movableClock()(at + HOUR - Date.now());
  const home = scratchFolder();
  copyFileSync(kept("store.db"), join(home, "store.db"));
  writeKey(home);
  const keeper = await scratch({ home, rotators: { slots: slotsRotator([...slots]) } });
  const { secrets, trail } = await keeper.report({ maxAge: "90d" });
  expect(trail.ok).toBe(true);
  expect(secrets.map(({ environment, kind, verdict }) => [environment, kind, verdict])).toEqual([
    ["shop/api", "rotated", "met"],
    ["shop/base", "static", "met"],
    ["shop/prod", "rotated", "met"],
  ]);
  const rotation = { action: "rotated", verification: "unknown", old: { status: "unknown" } };
  expect(secrets[2].changes).toMatchObject([{ action: "added" }, rotation, rotation]);
});

it("holds no value or digest in any format, and keeps names text", async () => {
  const { keeper, report, rotate } = await estate();
  await keeper.create("-a/b", secret("hunter2", '"=1+<b>\\e"') + site("db", "slots"));
  await rotate("-a/b");
  const values = ["hunter2", (await keeper.values("-a/b")).db.current.key];
  await (await scratch({ home: keeper.home, actor: "=cmd<i>" })).read("-a/b", { showSecrets: true });
  const made = await report();
  const [csv, json, html] = REPORT_FORMATS.map((format) => [...formatReport(made, format)].join(""));
  for (const text of [csv, json, html]) {
    for (const value of values) {
      expect(text).not.toContain(value);
      expect(text).not.toContain(createHash("sha256").update(value).digest("hex").slice(0, 8));
    }
    const unexplained = text.replaceAll(made.trail.head, "").replace(/sha256-\S+/, "");
    expect(unexplained.match(/(?=[\w+/-]*\d)[\w+/-]{20,}/g)).toBeNull();
    expect(text).not.toContain("\x1b");
  }
  expect(csv).toMatch(/^\ufeff"environment","path",/);
  expect(csv).toContain('\r\n"\'-a/b","db"');
  expect(csv).not.toMatch(/(^|,)"[=+@-]/m);
  expect(JSON.parse(json)).toEqual(made);
  expect(html).not.toMatch(/<[bi]>/);
});

it("refuses a pattern that matches nothing, and a period that ends before it begins", async () => {
  const { keeper } = await estate();
  await keeper.create("a/b", secret("first"));
  await expect(keeper.report({ environment: "typo/*" })).rejects.toMatchObject({ code: "not-found" });
  await expect(keeper.report({ since: "2020-02-01", until: "2020-01-01" })).rejects.toMatchObject({ code: "invalid" });
});
