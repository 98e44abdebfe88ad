import { createPublicKey } from "node:crypto";
import { mkdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { beforeEach, describe, expect, it, vi } from "vitest";
import { isBlocker } from "../../src/contract/finding.js";
import { secretStrings } from "../../src/contract/marked.js";
import { accountFaults } from "../../src/rotators/snowflake-user/api.js";
import { snowflakeUser } from "../../src/rotators/snowflake-user/index.js";
import { newPrivateKey } from "../../src/rotators/snowflake-user/keys.js";
import { quoted, storedName } from "../../src/rotators/snowflake-user/user.js";
import { crashPoints } from "../rotation/crash-points.js";
import { scratch } from "../support/scratch.js";
import { ACCOUNT, fingerprint, HOST, SnowflakeStandIn } from "../support/snowflake.js";
import { vendors } from "../support/vendors.js";
import { closedHost, itKeepsTheContract, refusal, rehearse } from "./rehearse.js";

// RSA keys are slow to make and to parse, so each test is dealt the same ones.
const deck = vi.hoisted(() => ({ keys: [] as Promise<string>[], dealt: 0 }));
vi.mock("../../src/rotators/snowflake-user/keys.js", async (original) => {
  const keys: any = await original();
  const [parsed, prints] = [{}, {}];
  return {
    ...keys,
    newPrivateKey: () => (deck.keys[deck.dealt++] ??= keys.newPrivateKey()),
    parsePrivateKey: (pem) => (parsed[pem] ??= keys.parsePrivateKey(pem)),
    fingerprintOf: (holder) => (prints[holder?.privateKey] ??= keys.fingerprintOf(holder)),
  };
});
beforeEach(() => {
  deck.dealt = 0;
});

const APP = "app/prod";

async function snowflakeTarget(more = {}) {
  const api = new SnowflakeStandIn();
  const privateKey = await newPrivateKey();
  api.add("KEEPER", { roles: ["ROTATOR"], slots: { RSA_PUBLIC_KEY: createPublicKey(privateKey) } });
  const user = api.add("LOADER", { owner: "ROTATOR" });
  const { received } = await vendors({ [HOST]: api.answer });
  return {
    api,
    user,
    received,
    rotator: snowflakeUser,
    inputs: { login: { account: ACCOUNT, user: "keeper", privateKey }, targetUser: "loader", ...more },
    works: async (credential) => api.holds(user, credential.privateKey),
    live: async () => api.keysOf(user).map(fingerprint),
  };
}

async function inStore(more = {}) {
  const target = await snowflakeTarget({ grace: "0s", ...more });
  const keeper = await scratch();
  const yaml = (changes = {}, state?) =>
    `values:\n  it:\n    fn::rotate::snowflake-user:\n      inputs: ${JSON.stringify({ ...target.inputs, ...changes })}\n` +
    (state ? `      state: ${JSON.stringify(state)}\n` : "");
  await keeper.create(APP, yaml());
  /** Rotates, having checked that the dry run foretells the verdict. */
  async function rotate(options?) {
    const { ok } = await keeper.dryRun(APP, options);
    const report = await keeper.rotate(APP, options);
    expect(report.ok, JSON.stringify(report)).toBe(ok);
    return report.rotators[0];
  }
  async function stranger(slot, user = target.user) {
    const privateKey = await newPrivateKey();
    user.slots[slot] = createPublicKey(privateKey);
    return { privateKey };
  }
  return { ...target, keeper, yaml, rotate, stranger, open: async () => (await keeper.values(APP)).it };
}

describe("snowflake-user", () => {
  itKeepsTheContract(() => snowflakeTarget({ account: ACCOUNT }));

  it("keeps the current key working after every statement, in ESC's outputs", async () => {
    const { api, user, keeper, rotate, open } = await inStore();
    await rotate();
    for (const _ of [1, 2, 3]) {
      const before = await open();
      const held: boolean[] = [];
      api.afterEach = () => held.push(api.holds(user, before.privateKey));
      expect(await rotate()).toMatchObject({ status: "succeeded" });
      expect(new Set(held)).toEqual(new Set([true]));
      expect((await open()).previous).toEqual(before.current);
    }
    const { current, previous, ...outputs } = await open();
    expect(outputs).toEqual({
      account: ACCOUNT,
      user: "loader",
      privateKey: current.privateKey,
      rotatedAt: current.createdAt,
    });
    const secrets = new Set(secretStrings((await keeper.open(APP)).values));
    expect(secrets).toEqual(new Set([current.privateKey, previous.privateKey]));
  });

  it.each([{}, { account: ACCOUNT }])("takes ESC's state as it is, and its key as its own: %j", async (more) => {
    const { keeper, yaml, rotate, open, stranger, works } = await inStore(more);
    const [{ privateKey }, older] = [await stranger("RSA_PUBLIC_KEY"), await stranger("RSA_PUBLIC_KEY_2")];
    const createdAt = "2025-01-01T12:00:00Z";
    const fromEsc = yaml({}, { account: ACCOUNT, privateKey: { "fn::secret": privateKey }, createdAt });
    await keeper.save(APP, fromEsc);
    expect(await keeper.text(APP)).not.toContain("current");
    expect(await open()).toMatchObject({ account: ACCOUNT, user: "loader", privateKey, rotatedAt: createdAt });

    expect((await rotate()).message).toMatch(/RSA_PUBLIC_KEY_2 of LOADER holds a key that .*--force/);
    expect(await works(older)).toBe(true);
    await rotate({ force: true });
    const after = await open();
    expect(after.previous.privateKey).toBe(privateKey);
    expect([await works(after), await works({ privateKey }), await works(older)]).toEqual([true, true, false]);

    await keeper.save(APP, fromEsc);
    expect(await open()).toEqual(after);
    expect(await rotate()).toMatchObject({ status: "succeeded" });
    expect(await works({ privateKey })).toBe(false);
  });

  it("does not end ESC's key while a publish target holds it through ESC's outputs", async () => {
    const { keeper, yaml, stranger, works } = await inStore();
    const { privateKey } = await stranger("RSA_PUBLIC_KEY");
    const path = join(keeper.home, "key.pem");
    const state = { account: ACCOUNT, privateKey, createdAt: "2025-01-01T12:00:00Z" };
    await keeper.save(APP, `${yaml({}, state)}publish: {app: {file: {path: ${path}, value: "\${it.privateKey}"}}}\n`);
    expect(readFileSync(path, "utf8")).toBe(privateKey);
    expect(await keeper.text(APP)).not.toContain("PRIVATE KEY");
    rmSync(path);
    mkdirSync(path);
    expect([await keeper.turn(APP), await keeper.turn(APP)]).toEqual([{ it: "succeeded" }, { it: "refused" }]);
    expect(await works({ privateKey })).toBe(true);
  });

  it("warns of a stranger's key, stops before it, and can adopt it", async () => {
    const { keeper, rotate, open, stranger, works } = await inStore();
    const theirs = await stranger("RSA_PUBLIC_KEY_2");
    expect((await rotate()).warnings.join()).toContain("will stop the rotation after this one");
    expect(await rotate()).toMatchObject({ status: "failed" });
    const adopt = (key) => keeper.adopt(APP, "it", key, { force: true });
    await expect(adopt({ privateKey: "junk" })).rejects.toThrow("unencrypted RSA key");
    await expect(adopt({ privateKey: await newPrivateKey() })).rejects.toThrow("is in neither");
    await adopt(theirs);
    expect(await open()).toMatchObject({ ...theirs, user: "loader" });
    await rotate({ force: true });
    expect(await works(theirs)).toBe(true);
  });

  it("does not overwrite a key that appears after its plan", async () => {
    const { run, user } = await rehearse(snowflakeTarget());
    await run.rotate();
    const plan = await run.prepare();
    user.slots.RSA_PUBLIC_KEY_2 = createPublicKey(await newPrivateKey());
    await expect(run.apply(plan)).rejects.toMatchObject(refusal(/did not make or adopt/));
    await expect(run.steps.repair(run.step({ previous: plan }))).rejects.toMatchObject(refusal(/does not know/));
  });

  it("sets its key again if someone has removed it since", async () => {
    const { run, user, works } = await rehearse(snowflakeTarget());
    const plan = await run.prepare();
    await run.apply(plan);
    user.slots = {};
    expect(await works(await run.apply(plan))).toBe(true);
  });

  it("revokes every other key pair, and believes only the fingerprints", async () => {
    const { api, user, rotate, open, stranger, live } = await inStore();
    await rotate();
    await stranger("RSA_PUBLIC_KEY_2");
    user.named.set('back"door', createPublicKey(await newPrivateKey()));
    expect((await rotate({ revoke: true })).warnings.join()).toContain("no password or programmatic access token");
    expect(await live()).toEqual([fingerprint(createPublicKey((await open()).privateKey))]);

    api.knowsNamedKeys = false;
    expect(await rotate({ revoke: true })).toMatchObject({ status: "succeeded" });
    expect(await live()).toHaveLength(1);
  });

  it("does not call a key ended that Snowflake still shows", async () => {
    const { run, api, inputs } = await rehearse(snowflakeTarget());
    await run.rotate(2);
    const done = { body: { resultSetMetaData: { rowType: [] }, data: [] } };
    api.intercept = (sql, answer) => (sql.includes(" UNSET ") ? done : answer());
    const step = run.step({ inputs: { ...inputs, timeout: "1ms" } });
    await expect(run.steps.retire(step, run.state.previous)).rejects.toThrow("after it was unset");
  });

  it("is refused, in the dry run too, for a missing, disabled or managing user, or a wrong login", async () => {
    const { api, user, inputs, keeper, yaml, rotate } = await inStore();
    api.users.get("KEEPER")!.owner = "ROTATOR";
    user.disabled = true;
    const login = (changes) => ({ login: { ...inputs.login, ...changes } });
    for (const [changes, said] of [
      [{}, "LOADER is disabled"],
      [{ targetUser: "nobody" }, "does not exist or not authorized"],
      [{ targetUser: "KEEPER" }, "lock later ones out"],
      [login({ privateKey: await newPrivateKey() }), "JWT token is invalid"],
      [login({ privateKey: "junk" }), "unencrypted RSA key"],
      [login({ role: "SYSADMIN" }), "is not granted"],
      [login({ privateKey: undefined, token: "hush-hush" }), "Invalid OAuth access token. [secret]"],
    ] as const) {
      await keeper.save(APP, yaml(changes));
      expect((await rotate()).message).toContain(said);
    }
    expect(api.statements.join()).not.toContain("ALTER");
  });

  it("has a problem once a stranger's key is in the slot that the next rotation needs", async () => {
    const { stranger, keeper, rotate } = await inStore();
    await rotate();
    expect((await keeper.status({ verify: true })).problems).toEqual([]);
    await stranger("RSA_PUBLIC_KEY_2");
    const message = expect.stringContaining("holds a key that lockkeeper did not make");
    expect((await keeper.status({ verify: true })).problems).toMatchObject([{ kind: "manager", message }]);
  });

  it("says that it could not try the right to write, and changes nothing without it", async () => {
    const { user, keeper, rotate, open } = await inStore();
    for (const _ of [1, 2]) await rotate();
    const before = await open();
    Object.assign(user, { owner: "ADMIN", monitor: "ROTATOR" });
    expect((await keeper.dryRun(APP)).subjects[0].findings[0].message).toContain("cannot be tried");
    expect((await keeper.rotate(APP)).rotators[0].message).toContain("Insufficient privileges");
    expect([await open(), (await keeper.status()).rotators[0].pending]).toEqual([before, []]);
  });

  it("waits for statements that run on, and repeats throttled and lost ones without running them twice", async () => {
    const { api, keeper, open, works } = await inStore();
    api.pending = 2;
    expect(await keeper.turn(APP)).toEqual({ it: "succeeded" });
    api.pending = 0;
    const faults = [() => ({ status: 429, headers: { "retry-after": "0" } }), (run) => run() && "drop"];
    api.intercept = (sql, run) => ((sql.startsWith("ALTER") && faults.shift()) || run)(run);
    expect(await keeper.turn(APP)).toEqual({ it: "succeeded" });
    expect([faults.length, api.statements.filter((sql) => sql.startsWith("ALTER")).length]).toEqual([0, 2]);
    expect(await works(await open())).toBe(true);
  });

  it("does not take an answer that it cannot read for empty slots", async () => {
    const { api, run } = await rehearse(snowflakeTarget());
    for (const body of ["<html>", { resultSetMetaData: { rowType: [{ name: "property" }] }, data: [["LOGIN_NAME"]] }]) {
      api.intercept = () => ({ body });
      await expect(run.prepare()).rejects.toThrow("cannot describe the Snowflake user LOADER");
    }
  });

  it("says why a key does not sign in, and obeys the outbound rules", async () => {
    const { api, user, run, received } = await rehearse(snowflakeTarget());
    await run.rotate();
    const verify = (more?) => run.steps.verify(run.step(more), run.state.current);
    const { length } = received;
    await expect(verify({ host: closedHost })).rejects.toThrow(`no route to ${HOST}`);
    expect((await run.steps.inspect(run.step({ host: closedHost }))).some(isBlocker)).toBe(true);
    expect(received).toHaveLength(length);
    api.intercept = () => ({ status: 429, headers: { "retry-after": "60" } });
    await expect(verify()).rejects.toMatchObject({ reason: "busy" });
    user.slots = {};
    await expect(verify()).rejects.toMatchObject({ reason: "wrong-credential" });
  });

  it.each([{}, { account: ACCOUNT }])("ends the keys of a user that it has left: %j", async (more) => {
    const { api, user, keeper, yaml, rotate, open, live } = await inStore(more);
    for (const _ of [1, 2]) await rotate();
    const name = 'ada"; DROP USER "LOADER';
    const next = api.add(name, { owner: "ROTATOR", loginName: "ADA@EXAMPLE.COM" });
    await keeper.save(APP, yaml({ targetUser: name }));
    expect(await open()).toMatchObject({ user: "loader" });
    await rotate();
    expect(await open()).toMatchObject({ user: name, current: { loginName: "ADA@EXAMPLE.COM" } });
    expect([api.holds(user, (await open()).previous.privateKey), (await live()).length]).toEqual([true, 1]);
    await rotate();
    expect([await live(), api.keysOf(next).length]).toEqual([[], 2]);
  });

  it("does not forget a previous key that it cannot end, unless forced", async () => {
    const { api, user, keeper, yaml, rotate } = await inStore();
    for (const _ of [1, 2]) await rotate();
    api.add("OTHER", { owner: "ROTATOR" });
    user.owner = "ADMIN";
    await keeper.save(APP, yaml({ targetUser: "OTHER" }));
    expect((await rotate()).message).toContain("the previous key cannot be ended from here");
    expect((await rotate({ force: true })).warnings.join()).toContain("may still sign in");
  });

  it("lets only one rotator take a user, when it is told the account", async () => {
    const { keeper, yaml, rotate } = await inStore({ account: ACCOUNT });
    await rotate();
    await keeper.create("app/second", yaml({ targetUser: '"LOADER"', account: "ACME_ANALYTICS" }));
    expect((await keeper.rotate("app/second")).rotators[0].message).toContain("is already rotated by");
  });

  it("refuses inputs that cannot work, and a state that it would ignore", async () => {
    const { keeper, inputs, yaml } = await inStore();
    for (const [text, said] of [
      [yaml({ login: { ...inputs.login, account: "example.com/" } }), "must be an account identifier"],
      [yaml({ login: { ...inputs.login, token: "a" } }), "not both"],
      [yaml({ account: "acme-other" }), "the same identifier"],
      [yaml({}, { privateKey: "a" }), "missing required"],
    ])
      await expect(keeper.save(APP, text)).rejects.toThrow(said);
  });

  it("takes no account that names another host, and no user name that leaves its quotes", () => {
    const text = fc.string({ unit: fc.constantFrom(...'aZ0_-./\\@:#?%" \n;'), minLength: 1, maxLength: 6 });
    const holds = (given: string) => {
      const host = `${given}.snowflakecomputing.com`;
      if (accountFaults("", given).length === 0) expect(new URL(`https://${host}`).host).toBe(host.toLowerCase());
      expect(quoted(storedName(given))).toMatch(/^"([^"]|"")+"$/);
      expect(storedName(quoted(given))).toBe(given);
    };
    fc.assert(fc.property(text, holds), { seed: 13, numRuns: 1000 });
    for (const account of ["xy12345.us-east-2.aws", "Acme-data_lake.privatelink"])
      expect(accountFaults("", account)).toEqual([]);
  });
});

describe("snowflake-user keeps the promise", { timeout: 120_000 }, () => {
  it("through a crash after every effect", async () => {
    const trial = await crashPoints(await snowflakeTarget());
    expect((await trial.crashes()).join()).toMatch(/commit,after apply,.*commit.*commit/);
  });

  it("through every lost reply", async () => {
    const trial = await crashPoints(await snowflakeTarget());
    expect((await trial.lostReplies()).join()).toMatch(/commit,after apply,.*commit.*commit/);
  });

  it("through racing edits", async () => {
    const trial = await crashPoints(await snowflakeTarget({ account: ACCOUNT }));
    expect((await trial.racingEdits(7)).length).toBeGreaterThan(2);
  });

  it("through stalled holders, whether or not Snowflake remembers their request", async () => {
    const target = await snowflakeTarget();
    const trial = await crashPoints(target);
    await trial.stall(3, true);
    target.api.remembersRequests = false;
    for (const rotations of [1, 3]) await trial.stall(rotations);
  });
});
