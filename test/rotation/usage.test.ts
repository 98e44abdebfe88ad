// Evidence of use, against a target in memory whose answers and clock the test steers.
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { describeDryRun } from "../../src/cli/rotation-report.js";
import { DAY, HOUR, MINUTE, SECOND } from "../../src/common/duration.js";
import { SignInFailed } from "../../src/contract/steps.js";
import { withAnswer } from "../../src/credentials/usage.js";
import { Random } from "../simulation/random.js";
import { movableClock, scratch, scratchFolder } from "../support/scratch.js";
import { definition, Service, site } from "./service.js";

/** `p/db` has been rotated twice. `signIn` is a client's, with the credential that was replaced. */
async function scene(kind = "twins", inputs = "grace: 10m", extra = {}) {
  const advance = movableClock();
  const service = new Service();
  const target = { log: [] as any[], asked: [] as any[], answer: {} as any, failure: undefined as Error | undefined };
  const plain = service.rotators[kind]!;
  const usage = (_step, credential, query) => {
    target.asked.push(query);
    if (target.failure) throw target.failure;
    const theirs = target.log.filter(({ key }) => key === credential.key);
    return { uses: theirs.map(({ at, key, ...use }) => ({ ...use, age: Date.now() - at })), ...target.answer };
  };
  const rotator = { ...plain, steps: (given) => ({ ...plain.steps!(given)!, usage, ...extra }) };
  const keeper = await scratch({ rotators: { [kind]: rotator } });
  await keeper.create("p/db", definition(site("db", kind, inputs, "main")));
  for (let turn = 0; turn < 2; turn++) expect(await keeper.rotate("p/db")).toMatchObject({ ok: true });
  const old = (await keeper.values("p/db")).db.previous;
  const signIn = (more = {}) => {
    const use = { key: old.key, at: Date.now(), address: "10.0.0.7", application: "billing", ...more };
    target.log.push(use);
    return use as any;
  };
  const rotate = async (options?) => (await keeper.rotate("p/db", options)).rotators[0]!;
  const work = (options = {}) => keeper.work({ once: true, ...options });
  const restored = async () => {
    const file = join(scratchFolder(), "backup.age");
    await keeper.backup(file);
    const copy = await scratch({ key: `age:${keeper.home}/key.txt`, rotators: { [kind]: rotator } });
    await copy.restore(file);
    await copy.resume();
    return copy;
  };
  const oldWorks = () => service.works("main", old);
  return { advance, service, target, keeper, signIn, rotate, work, restored, oldWorks };
}

describe("a client that signs in after the grace", () => {
  it("holds the rotation back, is named by the run, the dry run and status, and lets go once it is quiet", async () => {
    const { advance, keeper, signIn, rotate, oldWorks } = await scene();
    advance(11 * MINUTE);
    signIn();
    const named = expect.stringContaining('"billing" at 10.0.0.7');
    expect(await keeper.dryRun("p/db")).toMatchObject({ ok: false, subjects: [{ findings: [{ message: named }] }] });
    expect(await keeper.problems()).toEqual([]);
    expect(await rotate()).toMatchObject({ status: "refused", message: named, retryAt: expect.any(String) });
    expect(await keeper.status()).toMatchObject({
      problems: [{ kind: "in-use", path: "db", message: named }],
      rotators: [{ usage: { inUse: true, clients: [{ address: "10.0.0.7", application: "billing" }] } }],
    });
    advance(5 * MINUTE);
    expect([(await rotate()).status, oldWorks()]).toEqual(["refused", true]);
    advance(6 * MINUTE);
    expect((await keeper.dryRun("p/db")).ok).toBe(true);
    expect(await rotate()).toMatchObject({ status: "succeeded", warnings: [] });
    expect([oldWorks(), await keeper.problems()]).toEqual([false, []]);
  });

  it("holds it for as long as that session is open, unlike a session from within the grace", async () => {
    const { advance, signIn, rotate } = await scene();
    advance(9 * MINUTE);
    signIn({ open: true, application: "early" });
    advance(2 * MINUTE);
    const late = signIn({ open: true });
    advance(3 * DAY);
    const { status, message } = await rotate();
    expect([status, message]).toEqual(["refused", expect.not.stringContaining("early")]);
    late.open = false;
    advance(11 * MINUTE);
    expect((await rotate()).status).toBe("succeeded");
  });

  it.each([{ force: true }, { revoke: true }])("is cut off by %o, which says so and asks nothing", async (flags) => {
    const { advance, keeper, target, signIn, rotate, oldWorks } = await scene();
    advance(11 * MINUTE);
    signIn({ open: true });
    const warning = { severity: "warning", message: expect.stringContaining("billing") };
    expect(await keeper.dryRun("p/db", flags)).toMatchObject({ ok: true, subjects: [{ findings: [warning] }] });
    await rotate();
    target.failure = new Error("no answer");
    expect(await rotate(flags)).toMatchObject({ status: "succeeded", warnings: [warning.message] });
    expect([oldWorks(), await keeper.problems()]).toEqual([false, []]);
  });

  it.each(["twins", "minted"])("keeps retireAfter from ending it, until the worker sees it stop (%s)", async (kind) => {
    const { advance, keeper, signIn, work, oldWorks } = await scene(kind, "grace: 10m, retireAfter: 1h");
    advance(2 * HOUR);
    const session = signIn({ open: true });
    for (let turn = 0; turn < 3; turn++, advance(HOUR)) {
      expect(await work({ watchInterval: "off" })).toMatchObject({ failures: 0 });
      expect([oldWorks(), await keeper.problems()]).toEqual([true, ["in-use"]]);
      expect((await keeper.values("p/db")).db.previous).toBeDefined();
    }
    session.open = false;
    await work({ watchInterval: "off" });
    expect([oldWorks(), await keeper.problems()]).toEqual([false, []]);
  });

  it("keeps one that has left the state while its target gave no answer, and yields to --force", async () => {
    const { advance, keeper, target, signIn, rotate, work, oldWorks } = await scene("twins", "retireAfter: 1h");
    advance(2 * HOUR);
    signIn({ open: true });
    target.failure = new Error("no answer");
    await work();
    expect([oldWorks(), await keeper.problems()]).toEqual([true, ["unretired"]]);
    target.failure = undefined;
    await work();
    expect([oldWorks(), await keeper.problems()]).toEqual([true, ["in-use"]]);
    expect((await rotate()).message).toContain("billing");
    expect((await keeper.dryRun("p/db")).ok).toBe(false);
    expect((await keeper.dryRun("p/db", { force: true })).ok).toBe(true);
    expect([(await rotate({ force: true })).status, oldWorks()]).toEqual(["succeeded", false]);
  });

  it("puts a scheduled run off, tells of the client, and the worker then makes that run by itself", async () => {
    const { advance, keeper, signIn, work, oldWorks } = await scene();
    await keeper.createSchedule("p/db", { every: "30d" });
    advance(30 * DAY + MINUTE);
    const alerts = new Set();
    const onEvent = (event) => event.type === "problem" && alerts.add(event.problem.kind);
    for (let turn = 0; turn < 2; turn++, advance(6 * MINUTE)) {
      signIn();
      expect(await work({ onEvent })).toMatchObject({ runs: 1, failures: 0 });
    }
    expect([oldWorks(), [...alerts]]).toEqual([true, ["in-use"]]);
    advance(5 * MINUTE);
    await work();
    expect([oldWorks(), await keeper.problems()]).toEqual([false, []]);
  });

  it("cannot put anything but one short line of text into a message", async () => {
    const { advance, keeper, signIn, rotate } = await scene();
    advance(11 * MINUTE);
    const { key } = (await keeper.values("p/db")).db.current;
    signIn({ application: `\u001b[2Ja\r\nb\u202e\ufdd0x\ufdd1y\ufdd1z\ufdd2" \`rm\` ${key} ${"w".repeat(9999)}` });
    const { message } = await rotate();
    expect(message).toMatch(/by "\[2Ja b xyz' 'rm' \[secret\] w{50,100}" at 10\.0\.0\.7 /);
  });

  it("counts for nothing once the grace is made long enough to cover it", async () => {
    const { advance, keeper, signIn, rotate } = await scene();
    advance(11 * MINUTE);
    signIn();
    await rotate();
    await keeper.save("p/db", definition(site("db", "twins", "grace: 12m", "main")));
    advance(2 * MINUTE);
    expect([await keeper.problems(), (await rotate()).status]).toEqual([[], "succeeded"]);
  });
});

describe("a grace that starts again", () => {
  const verdicts = async (keeper) => [(await keeper.dryRun("p/db")).ok, (await keeper.rotate("p/db")).ok];

  it.each([
    ["10m", true],
    ["10m", false],
    ["0s", true],
  ])("after a restore forgets no open session (grace %s, seen before the backup: %s)", async (grace, isSeen) => {
    const { advance, keeper, signIn, restored, oldWorks } = await scene("twins", `grace: ${grace}`);
    signIn({ open: true, application: "early", at: Date.now() - MINUTE });
    advance(11 * MINUTE);
    const late = signIn({ open: true });
    if (isSeen) await keeper.rotate("p/db");
    advance(HOUR);
    const copy = await restored();
    expect((await copy.status()).rotators[0]!.usage?.inUse).not.toBe(false);
    if (isSeen) expect((await copy.resume()).problems).toMatchObject([{ kind: "in-use" }]);
    if (grace !== "0s") advance(11 * MINUTE);
    expect([await verdicts(copy), await copy.problems(), oldWorks()]).toEqual([[false, false], ["in-use"], true]);
    late.open = false;
    advance(11 * MINUTE);
    expect(await verdicts(copy)).toEqual([true, true]);
  });

  it("after a restore waits a periodic client's pause anew", async () => {
    const { advance, signIn, work, restored } = await scene();
    for (const _ of [1, 2]) {
      advance(5 * HOUR);
      await work();
      advance(MINUTE);
      signIn();
      await work({ watchInterval: "1s" });
    }
    const copy = await restored();
    advance(9 * HOUR);
    expect([await verdicts(copy), await copy.problems()]).toEqual([[false, false], ["in-use"]]);
    advance(3 * HOUR);
    expect(await verdicts(copy)).toEqual([true, true]);
  });

  it("after a restore does not take a closed sign-in, such as its own, for a client", async () => {
    const { advance, signIn, restored } = await scene();
    advance(HOUR);
    signIn();
    const copy = await restored();
    advance(11 * MINUTE);
    expect(await verdicts(copy)).toEqual([true, true]);
  });

  it("after the clock is put back forgets no open session", async () => {
    const { advance, keeper, signIn, work } = await scene();
    advance(11 * MINUTE);
    const late = signIn({ open: true });
    await keeper.rotate("p/db");
    advance(-DAY);
    late.at -= DAY;
    await work();
    advance(11 * MINUTE);
    expect([await verdicts(keeper), await keeper.problems()]).toEqual([
      [false, false],
      expect.arrayContaining(["in-use"]),
    ]);
  });
});

describe("the watch", () => {
  it("remembers a client that the rotation's own look misses, and learns how long it stays away", async () => {
    const { advance, keeper, target, signIn, rotate, work } = await scene();
    const glimpse = async () => {
      signIn();
      await work();
      target.log.length = 0;
    };
    advance(HOUR);
    await glimpse();
    expect([await keeper.problems(), (await rotate()).status]).toEqual([["in-use"], "refused"]);
    advance(HOUR);
    await work();
    expect(await keeper.problems()).toEqual([]);
    advance(HOUR);
    await glimpse();
    advance(90 * MINUTE);
    expect((await rotate()).status).toBe("refused");
    advance(HOUR);
    expect((await rotate()).status).toBe("succeeded");
  });

  it("follows a client that a command has found, long before its next check was due", async () => {
    const { advance, keeper, signIn, rotate, work } = await scene();
    advance(11 * MINUTE);
    await work();
    signIn();
    expect((await rotate()).status).toBe("refused");
    advance(11 * MINUTE);
    await work();
    expect(await keeper.problems()).toEqual([]);
  });

  it("first looks when the grace runs out, and hands each mark to the next look", async () => {
    const { advance, target, work } = await scene();
    target.answer = { mark: { count: 4 } };
    await work();
    expect(target.asked).toEqual([]);
    advance(11 * MINUTE);
    await work();
    advance(HOUR);
    await work();
    expect(target.asked.map(({ mark }) => mark)).toEqual([undefined, { count: 4 }]);
  });

  it("keeps what it found while the target does not answer, and sends a wrong manager once", async () => {
    const { advance, keeper, target, signIn, rotate, work } = await scene();
    advance(11 * MINUTE);
    signIn();
    await work();
    target.failure = new SignInFailed("wrong-credential", "the manager was refused");
    advance(DAY);
    await work();
    advance(10 * MINUTE);
    await work();
    expect(target.asked).toHaveLength(2);
    const [{ usage }] = (await keeper.status()).rotators as any;
    expect(usage).toMatchObject({ inUse: true, cannotTell: expect.stringContaining("the manager was refused") });
    expect([(await keeper.dryRun("p/db")).ok, (await rotate()).status]).toEqual([false, "failed"]);
  });

  it("does not sign in with an old credential where that would pass for a client", async () => {
    const { advance, keeper } = await scene("twins", "grace: 10m", { verifyCountsAsUse: true });
    const verified = async () => (await keeper.status({ verify: true })).rotators[0]!.verified;
    expect(await verified()).toEqual({ current: true, previous: true });
    advance(9 * MINUTE);
    expect(await verified()).toEqual({ current: true });
  });
});

describe("a target that cannot tell", () => {
  it.each([
    ["lacks a right", {}, "GRANT IT"],
    ["has no such step", { usage: undefined }, "keeps no record"],
  ])("says so in status and the dry run, and holds nothing back, if it %s", async (_, extra, reason) => {
    const { advance, keeper, target, rotate } = await scene("twins", "grace: 10m", extra);
    target.answer = { cannotTell: "GRANT IT" };
    advance(11 * MINUTE);
    const dryRun = await keeper.dryRun("p/db");
    expect([dryRun.ok, describeDryRun(dryRun)[1]]).toEqual([true, expect.stringMatching(`not known: .*${reason}`)]);
    expect(await keeper.status({ verify: true })).toMatchObject({
      problems: [],
      rotators: [{ usage: { inUse: false, cannotTell: expect.stringContaining(reason) } }],
    });
    expect((await rotate()).status).toBe("succeeded");
  });

  it("ends no hold by ceasing to show a session, but does by a gap that it always had", async () => {
    const { advance, keeper, target, signIn, rotate, oldWorks } = await scene();
    advance(11 * MINUTE);
    signIn({ open: true });
    target.answer = { cannotTell: "no address; a replica is not listed" };
    await rotate();
    target.answer = { uses: [], cannotTell: "grant it PROCESS; a replica is not listed" };
    for (const _ of [1, 2]) {
      advance(HOUR);
      expect((await keeper.dryRun("p/db")).ok).toBe(false);
      expect([(await rotate()).status, oldWorks()]).toEqual(["refused", true]);
    }
    expect((await keeper.status()).problems).toMatchObject([
      { kind: "in-use", message: expect.stringMatching(/billing.*last seen.*grant it PROCESS/) },
    ]);
    target.answer = { uses: [], cannotTell: "a replica is not listed" };
    expect((await rotate()).status).toBe("succeeded");
  });

  it("is waited for as long as it may be late, once it has reported a use", async () => {
    const { advance, target, signIn, rotate } = await scene();
    target.answer = { delay: 4 * HOUR };
    advance(11 * MINUTE);
    signIn();
    advance(4 * HOUR);
    expect((await rotate()).status).toBe("refused");
    advance(11 * MINUTE);
    expect((await rotate()).status).toBe("succeeded");
  });
});

describe("with a grace of zero", () => {
  it("a pool's session that was being opened at the switch holds nothing back", async () => {
    const { keeper, signIn, rotate } = await scene("twins", "grace: 0s");
    const [{ rotatedAt }] = (await keeper.status()).rotators as any;
    signIn({ open: true, at: Date.parse(rotatedAt) + 100 });
    expect((await rotate()).status).toBe("succeeded");
  });

  it("a run waits the moment that it takes to see that a client has stopped", async () => {
    const { advance, signIn, rotate } = await scene("twins", "grace: 0s");
    advance(MINUTE);
    signIn({ at: Date.now() - 2 * SECOND });
    expect((await rotate()).status).toBe("succeeded");
  });
});

it("is in use after any look that sees a late sign-in, and free after any history once all is quiet", () => {
  const random = new Random(14);
  for (let history = 0; history < 300; history++) {
    const look = { at: 0, from: 0, lateFrom: SECOND, grace: random.pick([0, MINUTE, DAY]) };
    const delay = random.pick([0, 4 * HOUR]);
    let usage: any;
    for (let turn = 0; turn < 12; turn++) {
      look.at += random.pick([2 * SECOND, MINUTE, HOUR, DAY, 40 * DAY]);
      const uses = random.pick([
        [],
        [{ age: 0 }],
        [{ age: look.at - 1500, open: true }],
        [{ age: look.at, open: true }],
      ]);
      usage = withAnswer(usage, { uses, delay }, look);
      if (uses.some(({ age }) => age < look.at)) expect(usage.inUse.askAt).toBeGreaterThan(look.at);
    }
    expect(withAnswer(usage, { uses: [], delay }, { ...look, at: look.at + 51 * HOUR + delay }).inUse).toBeUndefined();
  }
});
