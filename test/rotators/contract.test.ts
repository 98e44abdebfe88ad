import { randomUUID } from "node:crypto";
import { describe, expect, it } from "vitest";
import { defineRotator } from "../../src/contract/define-rotator.js";
import { Secret } from "../../src/contract/marked.js";
import { TargetRefused } from "../../src/contract/steps.js";
import { providerContract, rotatorContract } from "../../src/testing/index.js";

/** Why each check failed. */
async function breaches(checks) {
  const found: string[] = [];
  for (const { run } of checks) await run().catch((error) => found.push(error.message));
  return found;
}

/** A service that invents its keys, and a sound rotator for it in which `damage` replaces some parts. */
function keyService(damage: any = () => ({})) {
  const keys = new Map<string, { key: string; label: string }>();
  const works = ({ id, key }) => keys.get(id)?.key === key;
  const mint = (label) => {
    const [id, key] = [randomUUID(), randomUUID()];
    keys.set(id, { key, label });
    return { id, key };
  };
  const remove = (label) => {
    for (const [id, entry] of keys) if (entry.label === label) keys.delete(id);
  };
  const others = ({ current, previous }) => [...keys.keys()].filter((id) => id !== current?.id && id !== previous?.id);
  const sound: any = {
    description: "Keys.",
    inputs: { type: "object", properties: { admin: { type: "string" } }, rotateOnly: ["admin"] },
    credential: { type: "object", properties: { id: { type: "string" }, key: { type: "string", secret: true } } },
    applyEndsPrevious: () => false,
    prepare: () => randomUUID(),
    async apply(step, label) {
      await step.assertHeld();
      remove(label);
      return mint(label);
    },
    verify(_step, credential) {
      if (!works(credential)) throw new Error("wrong key");
    },
    async retire(step, { id }) {
      await step.assertHeld();
      if (id !== step.current?.id) keys.delete(id);
    },
    survey: (step) => ({ hasOthers: others(step).length > 0 }),
    async retireOthers(step) {
      await step.assertHeld();
      for (const id of others(step)) keys.delete(id);
    },
    async abandon(step, label) {
      await step.assertHeld();
      remove(label);
    },
  };
  const rotator = defineRotator({ ...sound, ...damage({ keys, mint, remove, sound }) });
  return { rotator, inputs: { admin: "admin" }, works, live: () => [...keys.keys()] };
}

describe("the rotator contract", () => {
  it("passes a sound rotator", async () => {
    expect(await breaches(rotatorContract(() => keyService()))).toEqual([]);
  });

  const secretId = { type: "object", properties: { id: { secret: true } } };
  it.each<[string, any]>([
    ["the inputs break the schema", () => ({ inputs: { type: "object", required: ["other"] } })],
    ["the state's fields break the schema", () => ({ credential: { type: "string", secret: true } })],
    ["the example has faults", () => ({ example: "values:\n  k:\n    fn::rotate::keys:\n      inputs: {admin: 1}\n" })],
    ["check throws when a part", () => ({ check: ({ admin }) => (admin.length > 0 ? [] : ["empty"]) })],
    ["nothing in the state is marked secret", () => ({ credential: { type: "object" } })],
    ["prepare changed the credentials", ({ mint }) => ({ prepare: () => mint("early").id })],
    ["inspect ended the current", ({ keys }) => ({ inspect: () => keys.clear() ?? [] })],
    ["claims depend on a rotateOnly", () => ({ claims: ({ admin }) => [`${admin}`] })],
    ["verify fails without the rotateOnly", () => ({ verify: (step) => void step.inputs.admin.length })],
    ["verify accepts an ended credential", () => ({ verify: () => {} })],
    ["apply ended the current", ({ keys, mint }) => ({ apply: (_step, label) => keys.clear() ?? mint(label) })],
    [
      "applyEndsPrevious denies it",
      ({ keys, sound }) => ({ apply: (step, label) => [keys.delete(step.previous?.id), sound.apply(step, label)][1] }),
    ],
    ["older than previous still works", () => ({ applyEndsPrevious: () => true })],
    ["a repeated apply left an orphan", ({ mint }) => ({ apply: (_step, label) => mint(label) })],
    ["a retired credential still works", () => ({ retire: () => {} })],
    ["retire, given current, ended the current", ({ keys }) => ({ retire: (_step, { id }) => void keys.delete(id) })],
    [
      "retire fails for a credential that is already gone",
      ({ keys, sound }) => ({ retire: (step, key) => (keys.has(key.id) ? sound.retire(step, key) : Promise.reject()) }),
    ],
    ["an abandoned credential still works", () => ({ abandon: () => {} })],
    [
      "a stale apply ended the current",
      ({ mint, remove }) => ({ apply: (_step, label) => remove(label) ?? mint(label) }),
    ],
    ["accountsOf names no account, or one that is not", () => ({ claims: () => ["a"], accountsOf: () => ["b"] })],
    ["other accounts than nextAccounts", () => ({ claims: () => ["a", "b"], nextAccounts: () => ["b"] })],
    ["survey misses a credential", () => ({ survey: () => ({ hasOthers: false }) })],
    ["survey takes current or previous", () => ({ survey: () => ({ hasOthers: true }) })],
    ["survey misses the fence", () => ({ survey: () => ({ fence: 0 }) })],
    ["checkAccess changed the credentials", ({ mint }) => ({ checkAccess: () => void mint("trial") })],
    ["checkAccess refuses a target that rotates", () => ({ checkAccess: () => Promise.reject(new Error("no")) })],
    ["survives retireOthers", () => ({ retireOthers: () => {} })],
    [
      "retireOthers ended the previous",
      ({ sound }) => ({ retireOthers: (step) => sound.retireOthers({ ...step, previous: undefined }) }),
    ],
    [
      "a stale retireOthers ended",
      ({ sound }) => ({ retireOthers: (step) => sound.retireOthers({ ...step, assertHeld: () => {} }) }),
    ],
    [
      "another store's apply changed",
      () => ({ survey: ({ store }) => (store === "another-store" ? Promise.reject(new TargetRefused("no")) : {}) }),
    ],
    ["repair ended the previous", ({ keys }) => ({ repair: (step) => void keys.delete(step.previous.id) })],
  ])("fails with: %s", async (breach, damage) => {
    expect(await breaches(rotatorContract(() => keyService(damage)))).toContainEqual(expect.stringContaining(breach));
  });

  it("fails a rotator that marks the wrong part secret", async () => {
    const setUp = () => {
      const issued = new Set<string>();
      const target = keyService(({ sound }) => ({
        credential: secretId,
        apply: (step, label) => sound.apply(step, label).then((made) => issued.add(made.key) && made),
      }));
      return { ...target, works: ({ key }) => issued.has(key) };
    };
    expect(await breaches(rotatorContract(setUp))).toContainEqual(expect.stringContaining("enough to sign in"));
  });
});

describe("the provider contract", () => {
  const schemas: any = { inputs: { type: "object" }, outputs: { type: "object", required: ["token"] } };
  const judge = (open) =>
    breaches(providerContract(() => ({ provider: { schemas, open }, inputs: {}, secrets: ['to"ken'] })));

  it("passes a sound provider", async () => {
    expect(await judge(() => ({ token: new Secret('to"ken') }))).toEqual([]);
  });

  it("fails one that shows a secret or breaks its schema", async () => {
    expect(await judge(() => ({ token: new Secret('to"ken'), url: 'https://to"ken@host' }))).toEqual([
      "secrets[0] is not marked secret",
    ]);
    expect(await judge(() => ({}))).toEqual([
      expect.stringContaining("break the schema"),
      "the outputs lack secrets[0]",
    ]);
  });
});
