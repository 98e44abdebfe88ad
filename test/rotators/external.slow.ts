import { describe, expect, it } from "vitest";
import { bindStore } from "../../src/client/store-api.js";
import { closeWorkspace, openWorkspace } from "../../src/client/workspace.js";
import { isBlocker } from "../../src/contract/finding.js";
import { secretStrings } from "../../src/contract/marked.js";
import { owner } from "../../src/environments/caller.js";
import { external } from "../../src/rotators/external.js";
import { plainRotatorContract } from "../../src/testing/index.js";
import { crashPoints } from "../rotation/crash-points.js";
import { ADAPTER, ELSEWHERE, withAdapter } from "../support/adapter.js";
import { closedHost, contextAt, leaseLost } from "../support/plug-in-context.js";
import { scratch } from "../support/scratch.js";

const APP = "app/prod";
const definition = ({ place = "it", url = ADAPTER, more = "grace: 0s" } = {}) =>
  `values:\n  ${place}:\n    fn::rotate::external:\n      inputs: {url: "${url}", request: {name: a}, ${more}}\n`;

async function rotated(yaml = definition()) {
  const all = await withAdapter();
  await all.keeper.create(APP, yaml);
  expect(await all.keeper.turn(APP)).toEqual({ it: "succeeded" });
  return { ...all, live: await all.keeper.values(APP) };
}

describe("the external rotator", () => {
  it("sends the request with the last reply, and serves only the newest", async () => {
    const { keeper, adapter, live } = await rotated();
    await keeper.rotate(APP);
    expect(adapter.bodies.map((body) => JSON.parse(body))).toEqual([
      { request: { name: "a" }, state: null },
      { request: { name: "a" }, state: live.it.current },
    ]);
    expect(await keeper.values(APP)).toEqual({ it: { current: { slot: "b", key: adapter.keys.b } } });
    expect(secretStrings((await keeper.open(APP)).values)).toContain(adapter.keys.b);
    expect(await keeper.text(APP)).not.toContain(adapter.keys.b);
  });

  it("takes ESC's state, and gives any reply back as it came", async () => {
    const { keeper, adapter } = await withAdapter();
    await keeper.create(APP, `${definition()}      state: {current: {slot: a, key: old}}\n`);
    const reply = '{"a":"${b} $$","fn::toJSON":[null,1.50],"id":18446744073709551615,"z":{"fn::secret":"é"}}';
    adapter.reply = () => ({ body: reply });
    for (const _ of [1, 2]) expect(await keeper.turn(APP)).toEqual({ it: "succeeded" });
    expect(JSON.parse(adapter.bodies[0]).state).toEqual({ slot: "a", key: "old" });
    expect(adapter.bodies[1]).toBe(`{"request":{"name":"a"},"state":${reply}}`);
  });

  it("leaves a replaced credential its grace", async () => {
    const { keeper } = await rotated(definition({ more: "" }));
    expect(await keeper.turn(APP)).toEqual({ it: "succeeded" });
    expect(await keeper.turn(APP)).toEqual({ it: "refused" });
  });

  it("does not call a revocation done, since it can end nothing", async () => {
    const { keeper } = await rotated();
    expect((await keeper.dryRun(APP, { revoke: true })).ok).toBe(false);
    const { ok, rotators } = await keeper.rotate(APP, { revoke: true });
    expect([ok, JSON.stringify(rotators)]).toEqual([false, expect.stringContaining("end it at the target")]);
  });

  it("is in doubt whenever the adapter may have acted, and does not call it again", async () => {
    const { keeper, adapter, live } = await rotated(definition({ more: "grace: 0s, timeout: 2s" }));
    const statuses = [500, 502, 503, 504, 408, 303, 204].map((status) => ({ status }));
    const answers = ["drop", ...statuses, { body: "" }, { body: "null" }, { body: " ".repeat(2 ** 24 + 1) }];
    for (const answer of [...answers, new Promise(() => {})]) {
      let calls = 0;
      adapter.reply = (): any => ++calls && answer;
      expect(await keeper.turn(APP), JSON.stringify(answer).slice(0, 30)).toEqual({ it: "in-doubt" });
      await expect(keeper.open(APP)).rejects.toThrow("is in doubt");
      expect(await keeper.turn(APP)).toEqual({ it: "in-doubt" });
      await keeper.work({ once: true });
      expect(calls).toBe(1);
      await keeper.rotate(APP, { resolve: "keep" });
    }
    expect(await keeper.values(APP)).toEqual(live);
  });

  it("fails plainly when the adapter refuses, or is never reached", async () => {
    const { keeper, adapter, live } = await rotated();
    for (const status of [400, 401, 404, 429, 308]) {
      adapter.reply = ({ state }) => ({ status, body: { error: `no ${state.key}` } });
      const [{ status: outcome, message }] = (await keeper.rotate(APP)).rotators;
      expect([outcome, message]).toEqual(["failed", expect.stringContaining(`HTTP ${status}`)]);
      expect(message).not.toContain(live.it.current.key);
    }
    await keeper.save(APP, definition({ url: "https://refused-by-the-proxy.example.com" }));
    expect(await keeper.turn(APP)).toEqual({ it: "failed" });
    expect(await keeper.values(APP)).toEqual(live);
  });

  it.each([
    { status: 200, body: "{'key': 'the-only-copy'}" },
    { status: 200, body: ["the-only-copy"] },
    { status: 201, body: { key: "the-only-copy" } },
  ])("keeps a reply that it cannot use, and stops until a person has set the state: %j", async (answer) => {
    const { keeper, adapter } = await rotated();
    adapter.reply = () => answer;
    expect((await keeper.rotate(APP)).ok).toBe(false);
    await expect(keeper.open(APP)).rejects.toThrow("is held back");
    expect((await keeper.rotate(APP)).rotators[0].message).toContain("kept under state.returned");
    expect(adapter.bodies).toHaveLength(2);
    expect(await keeper.text(APP)).not.toContain("the-only-copy");
    expect((await keeper.read(APP, { showSecrets: true })).yaml).toContain("the-only-copy");

    const state = "{current: {slot: b, key: {fn::secret: the-only-copy}}}";
    await keeper.put(APP, 'values.it["fn::rotate::external"].state', state, { force: true });
    adapter.reply = adapter.rotate;
    expect(await keeper.turn(APP)).toEqual({ it: "succeeded" });
    expect(JSON.parse(adapter.bodies[2]).state).toEqual({ slot: "b", key: "the-only-copy" });
  });

  it("is foretold to stop for a kept reply", async () => {
    const { keeper, adapter } = await rotated();
    adapter.reply = () => ({ body: "not JSON" });
    await keeper.rotate(APP);
    expect((await keeper.dryRun(APP)).ok).toBe(false);
  });

  it("sends nothing from a dry run, which says so, and fails where the run would", async () => {
    const { keeper, received, lentIssuer } = await withAdapter();
    const issuer = await lentIssuer();
    await keeper.save(APP, definition());
    const { ok, subjects } = await keeper.dryRun(APP);
    expect([ok, subjects[0].findings[0].message]).toEqual([true, expect.stringContaining("was not tried")]);

    const unable = await scratch();
    await unable.create(APP, definition());
    const [blocker] = (await unable.dryRun(APP)).subjects[0].findings.filter(isBlocker);
    expect(blocker.message).toContain("issues no OIDC tokens");
    expect((await unable.rotate(APP)).rotators).toMatchObject([{ status: "failed", message: blocker.message }]);

    const context = { ...contextAt(1, { issuer, host: closedHost }), rotationId: "1" };
    const findings = await external.preflight!({ url: ADAPTER }, context);
    expect(findings.filter(isBlocker)).toMatchObject([{ message: "no adapter.example.com" }]);
    await expect(external.rotate({ url: ADAPTER }, null, context)).rejects.toMatchObject({ code: "forbidden" });
    const stalled = { ...contextAt(1, { issuer, assertHeld: leaseLost }), rotationId: "1" };
    await expect(external.rotate({ url: ADAPTER }, null, stalled)).rejects.toMatchObject({ code: "lease-lost" });
    expect(received).toEqual([]);
  });

  it("sends nothing to an address that an import has changed, until that is approved", async () => {
    const { keeper, received } = await withAdapter();
    await keeper.create("app/base", `values: {url: "${ADAPTER}"}`);
    await keeper.create(APP, `imports: [app/base]\n${definition({ url: "${url}" })}`);
    await keeper.rotate(APP);
    const workspace = await openWorkspace({ home: keeper.home });
    const caller = { ...owner("bob"), may: (_right, name) => name === "app/base" };
    await bindStore({ ...workspace, caller }, {}).save("app/base", `values: {url: "${ELSEWHERE}"}`);
    await closeWorkspace(workspace);
    expect((await keeper.dryRun(APP)).ok).toBe(false);
    expect((await keeper.rotate(APP)).rotators[0].message).toContain("lockkeeper env approve");
    expect(received).toHaveLength(1);
    await keeper.approve(APP);
    expect(await keeper.turn(APP)).toEqual({ it: "succeeded" });
    expect(received[1].headers.host).toBe("elsewhere.example.com");
  });

  it("keeps its credential when it is renamed or its adapter moves, and a clone gets none", async () => {
    const { keeper, live } = await rotated();
    await expect(keeper.save(APP, definition({ place: "renamed" }))).rejects.toMatchObject({ code: "live-state" });
    await keeper.save(APP, (await keeper.text(APP)).replace("  it:", "  renamed:"));
    await keeper.save(APP, definition({ place: "renamed", url: ELSEWHERE }));
    expect(await keeper.values(APP)).toEqual({ renamed: live.it });
    await keeper.clone(APP, "app/copy");
    expect(await keeper.values("app/copy")).toEqual({ renamed: {} });
    expect((await keeper.rotate("app/copy")).rotators[0].message).toContain("HTTP 403");
  });
});

describe("with an issuer lent to it, the external rotator", () => {
  async function target() {
    const { adapter, lentIssuer } = await withAdapter();
    const issuer = await lentIssuer();
    return {
      rotator: {
        ...external,
        rotate: (inputs, state, context) => external.rotate(inputs, state, { ...context, issuer }),
      },
      inputs: { url: ADAPTER, request: { name: "a" }, grace: "0s" },
      works: async ({ slot, key }) => key !== undefined && adapter.keys[slot] === key,
      live: async () => Object.values(adapter.keys),
    };
  }
  for (const { name, run } of plainRotatorContract<any>(target)) it(`keeps the contract: ${name}`, run);

  it("keeps the promise through crashes, lost replies, racing edits and stalls", { timeout: 120_000 }, async () => {
    const trial = await crashPoints(await target());
    expect((await trial.crashes()).join()).toMatch(/commit,after rotate,.*commit.*commit/);
    expect((await trial.lostReplies()).join()).toMatch(/commit,after rotate,.*commit.*commit/);
    expect((await trial.racingEdits(7)).length).toBeGreaterThan(2);
    for (const rotations of [1, 2, 3]) await trial.stall(rotations);
  });
});
