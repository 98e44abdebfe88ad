import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from "vitest";
import { DAY } from "../../src/common/duration.js";
import { ldif, normalDn } from "../../src/rotators/ldap/dn.js";
import { ldap } from "../../src/rotators/ldap/index.js";
import { scratchFolder } from "../support/scratch.js";
import { describeWith, startService } from "../support/services.js";
import { eventually, scene as withFormerUser } from "./forgotten-client.js";
import { END_SESSIONS, ENVIRONMENT, itMeetsEach, REVOKE, ROTATE, type Setting, sceneOf } from "./hostile/table.js";
import { closedHost, inspect, itKeepsTheContract, refusal, rehearse } from "./rehearse.js";
import { ADMIN, addressOf, BASE, FIRST_PASSWORD, ldapTarget } from "./targets/ldap.js";

vi.setConfig({ testTimeout: 120_000 });

const FRONTEND = "olcDatabase={-1}frontend,cn=config";

/** Runs LDIF through OpenLDAP's own client. */
function ldapmodify(env, input: string) {
  const bin = env.TEST_LDAP_BIN;
  execFileSync(join(bin, "ldapmodify"), ["-x", "-H", env.TEST_LDAP_URL, "-D", ADMIN, "-w", env.TEST_LDAP_PASSWORD], {
    input,
    env: { LD_LIBRARY_PATH: join(bin, "../libraries") },
  });
}
const thenRotates = async ({ env, findings, keeper, options }) => {
  for (const { fix, severity } of findings) if (severity === "error") ldapmodify(env, fix);
  expect(await keeper.rotate(ENVIRONMENT, options)).toMatchObject({ ok: true });
};
const hashWith = async ({ change }, scheme) => {
  await change(FRONTEND, "replace", "olcPasswordHash", scheme);
  return () => change(FRONTEND, "replace", "olcPasswordHash", "{SSHA}");
};
const noFailedBinds = async ({ users, valuesOf }) => {
  for (const user of users) expect(await valuesOf(user, "pwdFailureTime")).toEqual([]);
};
const LOCKOUT = { pwdLockout: "TRUE", pwdMaxFailure: "3" };

const SETTINGS: Setting<any>[] = [
  {
    name: "a plain server",
    passes: true,
    async after({ served, valuesOf }) {
      const { username } = (await served()).current;
      expect(await valuesOf(username, "userPassword")).toEqual([expect.stringMatching(/^\{SSHA\}/)]);
      expect(await valuesOf(username, "description")).toEqual([
        "The shop",
        expect.stringContaining("lockkeeper fence"),
      ]);
    },
  },
  { name: "open connections", commands: [END_SESSIONS], passes: false, failsLate: true, says: /keeps its rights/ },
  {
    name: "a policy of lockout, history and quality",
    prepare: ({ policy }) => policy({ ...LOCKOUT, pwdInHistory: "9", pwdCheckQuality: "2", pwdMinLength: "30" }),
    passes: true,
    lift: noFailedBinds,
  },
  {
    name: "a minimum length",
    commands: [ROTATE],
    arrange: ({ policy }) => policy({ pwdCheckQuality: "2", pwdMinLength: "40" }),
    passes: false,
    says: /quality.*passwordLength/s,
    lift: ({ inputs }) => Object.assign(inputs, { passwordLength: 40 }),
    after: async ({ keeper }) => expect(await keeper.rotate(ENVIRONMENT)).toMatchObject({ ok: true }),
  },
  {
    name: "a minimum age",
    commands: [ROTATE],
    prepare: ({ policy }) => policy({ pwdMinAge: "86400" }),
    passes: false,
    says: /too young.*pwdMinAge/s,
    unwatched: true,
  },
  {
    name: "a minimum age that the leaked password has not reached",
    commands: [REVOKE],
    rotations: 1,
    prepare: ({ policy }) => policy({ pwdMinAge: "86400" }),
    passes: true,
  },
  {
    name: "a policy that wants the old password",
    commands: [ROTATE],
    arrange: ({ policy }) => policy({ pwdSafeModify: "TRUE" }),
    passes: false,
    says: /manage access/,
  },
  {
    name: "a policy of must-change and minimum age, and a manager that is exempt",
    async prepare({ policy, allow }) {
      await policy({ pwdMustChange: "TRUE", pwdMinAge: "86400", pwdSafeModify: "TRUE" });
      await allow("userPassword,pwdReset", "manage");
    },
    passes: true,
  },
  {
    name: "a leaked entry that has been locked",
    arrange: ({ change, users }) => change(users[1], "replace", "pwdAccountLockedTime", "000001010000Z"),
    commands: [REVOKE],
    passes: true,
    says: /is locked/,
  },
  {
    name: "a next entry that has been locked on purpose",
    commands: [ROTATE],
    arrange: ({ change, users }) => change(users[0], "replace", "pwdAccountLockedTime", "000001010000Z"),
    passes: false,
    says: /is locked/,
    after: thenRotates,
  },
  {
    name: "a next entry that its old client has locked out",
    commands: [ROTATE],
    async arrange({ policy, works, users, older }) {
      await policy(LOCKOUT);
      for (let turn = 0; turn < 3; turn++) await works({ username: users[0], password: "stale" });
      expect(await works(older[0])).toBe(false);
    },
    passes: true,
  },
  {
    name: "a password that another system checks",
    commands: [ROTATE],
    rotations: 0,
    arrange: ({ change, users }) => change(users[0], "replace", "userPassword", "{SASL}app@EXAMPLE.COM"),
    passes: false,
    says: /checked by another system/,
  },
  {
    name: "twins in different groups",
    commands: [ROTATE],
    async arrange({ admin, unit, users }) {
      await admin.add(`cn=sälj\\, norr,${unit}`, { objectClass: "groupOfNames", member: users[1] });
      await admin.add(`cn=unique,${unit}`, { objectClass: "groupOfUniqueNames", uniqueMember: users[1] });
      await admin.add(`cn=posix,${unit}`, { objectClass: "posixGroup", gidNumber: "7", memberUid: "app-b" });
    },
    passes: false,
    says: /lacks groups.*add: member\n.*add: uniqueMember.*memberUid: app-a/s,
    async after(scene) {
      await thenRotates(scene);
      await scene.admin.del(`cn=posix,${scene.unit}`);
    },
  },
  {
    name: "a missing twin",
    commands: [ROTATE],
    rotations: 0,
    arrange: ({ admin, users }) => admin.del(users[1]),
    passes: false,
    says: /does not exist/,
  },
  {
    name: "a leaked entry that is hidden from the manager",
    commands: [REVOKE],
    arrange: ({ allow, users }) => allow("entry", "none", `dn.exact="${users[1]}"`),
    passes: false,
    failsLate: true,
    says: /(does|may) not see/,
  },
  ...[
    ["userPassword", "read", /insufficient access.*write access to userPassword/s],
    ["userPassword", "=wx", /may not read the userPassword/],
    ["description", "read", /write access to userPassword and description/],
  ].map(([attribute, level, says]: any) => ({
    name: `a manager with ${level} access to ${attribute}`,
    commands: [ROTATE],
    arrange: ({ allow }) => allow(attribute, level),
    passes: false,
    says,
  })),
  {
    name: "a marker attribute that the entry may not have",
    commands: [ROTATE],
    arrange: ({ inputs, allow }) => allow(Object.assign(inputs, { markerAttribute: "host" }).markerAttribute, "write"),
    passes: false,
    says: /set markerAttribute/,
  },
  {
    name: "a wrong password for the manager",
    commands: [ROTATE],
    arrange: ({ inputs }) => Object.assign(inputs.directory.managingUser, { password: "wrong" }),
    passes: false,
    says: /cannot sign in .*uid=manager.*invalid credentials/,
  },
  {
    name: "DNs that are spelt anew",
    arrange({ inputs, users }) {
      // Swapped too, so that by its text the entry in use would be the next.
      inputs.rotateUsers = {
        username1: users[1].toUpperCase().replaceAll(",", " , "),
        username2: users[0].replace("uid=app-", "userid=app\\2d"),
      };
    },
    passes: true,
    after: async ({ older, works, options }) => expect(await works(older[1])).toBe(!options.revoke),
  },
];

describe("a DN", () => {
  const value = fc
    .string({ unit: fc.constantFrom(...'aZé ,+\\=#<;"7'), minLength: 1 })
    .filter((text) => text.trim() !== "");
  const bySign = (text) => text.replace(/[,+\\"<;#]/g, "\\$&");
  const byHex = (text) => Buffer.from(text).toString("hex").replace(/../g, "\\$&");

  it("has one normal form for its spellings, and another for each other entry", () => {
    const property = fc.property(value, value, (a, b) => {
      const normal = normalDn(`cn=${bySign(a)}+uid=${bySign(b)},dc=x`)!;
      expect(normalDn(`UID = ${byHex(b)} + commonName=${byHex(a.toUpperCase())}, DC=X`)).toBe(normal);
      expect(normalDn(normal)).toBe(normal);
      expect(normalDn(`cn=${bySign(`${a}+uid=${b}`)},dc=x`)).not.toBe(normal);
    });
    fc.assert(property, { seed: 1 });
  });

  it.each(["", "app", "EXTERNAL", "cn=a,", "cn=", "cn= ", "cn=a\\", "cn=a,,dc=x", "=a", "app@example.com"])(
    "is not %j",
    (text) => {
      expect(normalDn(text)).toBeUndefined();
    },
  );

  it("stays text in LDIF", () => {
    expect(ldif("cn=a\nchangetype: delete", "add", "member", " b").trim().split("\n")).toHaveLength(4);
  });

  it.each([
    [{ username1: "app" }, {}, "username1 must be a DN"],
    [{ username2: "CN=A, DC=X" }, {}, "must differ"],
    [{}, { username: "cn=B,dc=x" }, "lock every later one out"],
    [{}, { password: "" }, "anonymous bind"],
  ])("is checked in a definition: %j %j", (users, manager, fault) => {
    const managingUser = { username: "cn=m,dc=x", password: "x", ...manager };
    const rotateUsers = { username1: "cn=a,dc=x", username2: "cn=b,dc=x", ...users };
    expect(ldap.check!({ directory: { managingUser }, rotateUsers })).toEqual([expect.stringContaining(fault)]);
  });
});

describeWith(["ldap"], "ldap", (env) => {
  const newTarget = async (options?, at = env) => ({ ...(await ldapTarget(at, options)), env: at });
  const failure = (run, login, overrides?) => run.steps.verify(run.step(overrides), login).catch((error) => error);
  const at = (inputs, directory) => ({ inputs: { ...inputs, directory: { ...inputs.directory, ...directory } } });
  async function otherServer(settings: string) {
    const server = await startService("ldap", { LDAP_SETTINGS: settings });
    onTestFinished(server.stop);
    return server.env;
  }

  itKeepsTheContract(() => ldapTarget(env));
  describe("with a hash that it cannot read, and entries that must have a password", () => {
    let restore;
    beforeAll(async () => {
      const target = await ldapTarget(env);
      const undo = await hashWith(target, "{CRYPT}");
      restore = () => undo().then(target.close);
    });
    afterAll(() => restore?.());
    itKeepsTheContract(() => ldapTarget(env, { simple: true, names: ["å\\, (a*)", "b\\+c"] }));

    it("resumes a rotation that has set its password, under a minimum age", async () => {
      const { run, policy, works } = await rehearse(ldapTarget(env));
      await policy({ pwdMinAge: "86400", pwdInHistory: "3" });
      const plan = await run.prepare();
      await run.apply(plan);
      expect(await run.steps.inspect(run.step({ force: true }), { plan, force: false })).toEqual([]);
      expect(await works(await run.apply(plan))).toBe(true);
    });

    itMeetsEach(
      () => newTarget({ simple: true }),
      [
        {
          name: "a minimum age that keeps the leaked password from being overwritten",
          commands: [REVOKE],
          rotations: 1,
          prepare: ({ policy }) => policy({ pwdMinAge: "86400" }),
          passes: false,
          failsLate: true,
          says: /too young/,
        },
      ],
    );
  });
  itMeetsEach(newTarget, SETTINGS);

  it("refuses a first rotation of an entry that has a client, and adopts its password", async () => {
    const scene = await sceneOf(await ldapTarget(env));
    const { keeper, users, works } = scene;
    const login = { username: users[0]!, password: FIRST_PASSWORD };
    const refused = async () => (await keeper.rotate(ENVIRONMENT)).rotators[0]!.message;
    await scene.save();
    const client = await scene.connect(login);
    expect(await refused()).toContain("1 open connection");
    await client.unbind();
    await vi.waitFor(async () => expect(await refused()).toContain("has signed in within 31 days"));
    await expect(keeper.adopt(ENVIRONMENT, "it", { ...login, password: "" })).rejects.toThrow();
    await keeper.adopt(ENVIRONMENT, "it", { ...login, username: login.username.toUpperCase() });
    expect(await keeper.rotate(ENVIRONMENT)).toMatchObject({ ok: true });
    expect([(await scene.served()).previous, await works(login)]).toEqual([login, true]);
    expect(await keeper.rotate(ENVIRONMENT, REVOKE)).toMatchObject({ ok: true });
    expect(await works(login)).toBe(false);
  });

  it("rotates entries that have never bound under the rootdn, which has no entry to show that binds are recorded", async () => {
    const { run, inputs } = await rehearse(ldapTarget(env));
    inputs.directory.managingUser = { username: ADMIN, password: env.TEST_LDAP_PASSWORD };
    await run.rotate(2);
    expect((await run.steps.usage(run.step(), run.state.previous, { listen: 0 })).cannotTell).toBeUndefined();
  });

  it("has a problem once the former entry is gone, although the watch no longer binds as it", async () => {
    const { keeper, old } = await withFormerUser(await ldapTarget(env));
    ldapmodify(env, `dn: ${old.username}\nchangetype: delete\n`);
    expect((await keeper.status({ verify: true })).problems).toMatchObject([
      { kind: "manager", message: expect.stringContaining("does not exist") },
    ]);
  });

  it("says so where the times of binds are hidden, unless the entry has no password", async () => {
    const { run, allow, change, users } = await rehearse(ldapTarget(env));
    await allow("pwdLastSuccess", "none");
    await expect(run.prepare()).rejects.toMatchObject(refusal(/cannot see whether .* is in use.*lastbind/));
    for (const user of users) await change(user, "replace", "userPassword");
    await run.rotate(2);
    expect((await run.steps.usage(run.step(), run.state.previous, { listen: 0 })).cannotTell).toContain("lastbind");
  });

  it("names the address of a client that stays bound as the former user", async () => {
    const { run, connect } = await rehearse(ldapTarget(env));
    await run.rotate(2);
    await connect(run.state.previous);
    const { uses, cannotTell } = await run.steps.usage(run.step(), run.state.previous, { listen: 0 });
    expect(uses).toContainEqual({ open: true, address: "127.0.0.1", age: expect.any(Number) });
    expect(cannotTell).toBeUndefined();
  });

  it("holds a rotation back for a client that binds for a moment, and not for the watch", async () => {
    const target = await ldapTarget(env);
    const { keeper, old, look, rotate } = await withFormerUser(target);
    await look();
    await keeper.dryRun("p/db");
    expect(await look()).toEqual({ askedAt: expect.any(String), inUse: false, clients: [] });
    await eventually(async () => {
      await target.works(old);
      expect(await look()).toMatchObject({ inUse: true });
    });
    // The server rounds its times down to whole seconds.
    await sleep(1000);
    const client = await target.connect(old);
    expect(await rotate()).toMatchObject({ status: "refused", message: expect.stringContaining("at 127.0.0.1") });
    await client.unbind();
    await eventually(async () => expect((await rotate()).status).toBe("succeeded"));
  });

  it("refuses an older fence and another store, until the LDIF in the refusal is run", async () => {
    const { run } = await rehearse(ldapTarget(env));
    await run.rotate(2);
    const plan = await run.prepare();
    await expect(run.steps.apply(run.step({ fence: 1 }), plan)).rejects.toMatchObject(refusal(/later rotation/));
    ldapmodify(env, (await inspect(run, { store: "another" }))[0].fix);
    expect(await inspect(run, { store: "another" })).toEqual([]);
  });

  it("does not take another name of an attribute for another entry", async () => {
    const { run, admin, unit, inputs } = await rehearse(ldapTarget(env));
    await admin.add(`sn=a,${unit}`, { objectClass: "person", cn: "a" });
    const rotateUsers = { username1: `sn=a,${unit}`, username2: `surname=a,${unit}` };
    await expect(run.prepare({ inputs: { ...inputs, rotateUsers } })).rejects.toMatchObject(refusal(/are one entry/));
  });

  it("sees an ended password come back", async () => {
    const { run, change } = await rehearse(ldapTarget(env));
    await run.rotate(2);
    const { current, previous } = run.state;
    await run.steps.retire(run.step(), previous);
    run.state = { current };
    expect(await run.steps.revived(run.step())).toEqual([]);
    await change(previous.username, "replace", "userPassword", previous.password);
    expect(await run.steps.revived(run.step())).toEqual([previous.username]);
  });

  it("locks nobody out by polling, and sorts the failures of a bind", async () => {
    const { run, policy, valuesOf, change, inputs } = await rehearse(ldapTarget(env));
    await policy(LOCKOUT);
    await run.rotate();
    const { current } = run.state;
    const step = run.step({ inputs: { ...inputs, timeout: "1h" } });
    for (let turn = 0; turn < 9; turn++)
      await expect(run.steps.verify(step, { ...current, password: "no" })).rejects.toMatchObject({
        reason: "wrong-credential",
      });
    expect(await valuesOf(current.username, "pwdFailureTime")).toHaveLength(1);
    expect(await failure(run, { ...current, password: "" })).toMatchObject({ reason: "wrong-credential" });
    await change(current.username, "replace", "pwdReset", "TRUE");
    await change(`cn=policy,${current.username.replace(/^.*?,/, "")}`, "replace", "pwdMustChange", "TRUE");
    expect(await failure(run, current)).toMatchObject({
      reason: "refused",
      message: expect.stringContaining("must be changed"),
    });
    await change(current.username, "replace", "pwdAccountLockedTime", "000001010000Z");
    expect(await failure(run, current)).toMatchObject({
      reason: "refused",
      message: expect.stringContaining("is locked"),
    });
  });

  it("tells when a password expires, refuses one that would too soon, and does not count a grace login", async () => {
    const { run, policy, change, unit } = await rehearse(ldapTarget(env));
    await policy({ pwdMaxAge: String(9 * 86400), pwdGraceAuthNLimit: "1000" });
    await run.rotate();
    const { current } = run.state;
    expect(Math.round(((await run.steps.expiry(run.step(), current)) - Date.now()) / DAY)).toBe(9);
    await expect(run.prepare({ lifetime: 10 * DAY })).rejects.toMatchObject(refusal(/expires after 9d/));
    await run.prepare({ lifetime: 8 * DAY });
    await change(`cn=policy,${unit}`, "replace", "pwdMaxAge", "1");
    await vi.waitFor(async () => expect((await failure(run, current))?.message).toContain("grace logins"), {
      interval: 300,
    });
  });

  it("verifies the server's certificate and name, with ldaps and with StartTLS", async () => {
    const { run, inputs } = await rehearse(ldapTarget(env));
    const ca = readFileSync(env.TEST_LDAP_CA, "utf8");
    for (const way of [{ ...addressOf(env.TEST_LDAP_TLS_URL), tlsMode: "ldaps" }, {}]) {
      const step = (ssl) => at(inputs, { ...way, ssl });
      const login = await run.steps.apply(run.step(step({ ca })), await run.prepare({ ...step({ ca }), force: true }));
      expect(await failure(run, login, step({ ca }))).toBeUndefined();
      expect(await failure(run, login, step(true))).toMatchObject({
        reason: "refused",
        message: expect.stringContaining("ssl.ca"),
      });
      expect((await failure(run, login, step({ ca, servername: "other.test" }))).message).toContain("ssl.servername");
    }
    const login = inputs.directory.managingUser;
    const ldaps = addressOf(env.TEST_LDAP_TLS_URL);
    for (const wrong of [{ tlsMode: "ldaps", ssl: { ca } }, { ...ldaps, ssl: { ca } }, ldaps])
      expect((await failure(run, login, at(inputs, wrong))).message).toContain("tlsMode");
  });

  it("asks the host's policy, connects through its lookup, and sends nothing in the clear to another machine", async () => {
    const { run, inputs } = await rehearse(ldapTarget(env));
    const login = inputs.directory.managingUser;
    expect((await failure(run, login, { host: closedHost })).message).toContain("no route to 127.0.0.1");
    // It turns StartTLS down, in answer to the driver's first message.
    let heard = "";
    const server = createServer((socket) =>
      socket
        .on("error", () => {})
        .on("data", (data) => {
          if (!heard) socket.write(Buffer.from("300c02010278070a010204000400", "hex"));
          heard += data;
        }),
    ).listen(0, "127.0.0.1");
    onTestFinished(() => void server.close());
    await vi.waitFor(() => expect(server.listening).toBe(true));
    const lookup = (_name, { all }, done) =>
      all ? done(null, [{ address: "127.0.0.1", family: 4 }]) : done(null, "127.0.0.1", 4);
    const host = { require() {}, async reach() {}, lookup };
    const error = await failure(run, login, {
      ...at(inputs, { host: "ldap.test", port: (server.address() as any).port }),
      host,
    });
    expect(error).toMatchObject({ reason: "refused", message: expect.stringContaining("enable StartTLS") });
    expect([heard.includes("1.3.6.1.4.1.1466.20037"), heard.includes("uid=manager")]).toEqual([true, false]);
  });

  it("ends every value of userPassword, on a server with no password policy", async () => {
    const { run, admin, change, users, works } = await rehearse(ldapTarget(await otherServer("")));
    await admin.del("olcOverlay={0}ppolicy,olcDatabase={1}mdb,cn=config");
    const byHand = users.map((username) => ({ username, password: "by hand" }));
    await change(users[0], "add", "userPassword", "by hand");
    await run.rotate(2);
    expect(await works(byHand[0])).toBe(false);
    for (const user of users) await change(user, "add", "userPassword", "by hand");
    await run.steps.retireOthers(run.step());
    for (const login of byHand) expect(await works(login), login.username).toBe(false);
    expect([await works(run.state.current), await works(run.state.previous)]).toEqual([true, true]);
  });

  it("keeps what it serves while the server is down", async () => {
    const server = await startService("ldap");
    onTestFinished(server.stop);
    const scene = await sceneOf(await ldapTarget(server.env));
    await scene.save();
    await scene.keeper.rotate(ENVIRONMENT);
    const before = await scene.served();
    await server.stop();
    expect((await scene.keeper.dryRun(ENVIRONMENT)).ok).toBe(false);
    expect((await scene.keeper.rotate(ENVIRONMENT)).rotators[0]!.message).toMatch(/directory at 127.*ECONNREFUSED/);
    expect(await scene.served()).toEqual(before);
  });

  it("refuses a directory that says it is Active Directory", async () => {
    const file = join(scratchFolder(), "root.ldif");
    writeFileSync(file, "dn:\nsupportedCapabilities: 1.2.840.113556.1.4.800\n");
    const type = "( 1.2.840.113556.1.4.999999 NAME 'supportedCapabilities' SYNTAX 1.3.6.1.4.1.1466.115.121.1.38 )";
    const { run } = await rehearse(ldapTarget(await otherServer(`attributetype ${type}\nrootDSE ${file}`)));
    await expect(run.prepare()).rejects.toMatchObject(refusal(/Active Directory.*command rotator/));
  });

  it("fails a revocation while the entry keeps another hash of its password", async () => {
    const type = "( 1.3.6.1.4.1.7165.2.1.25 NAME 'sambaNTPassword' SYNTAX 1.3.6.1.4.1.1466.115.121.1.26 )";
    const server = await otherServer(`attributetype ${type}`);
    const { run, change, users } = await rehearse(ldapTarget(server));
    await change(users[0], "add", "objectClass", "extensibleObject");
    await change(users[0], "add", "sambaNTPassword", "0".repeat(32));
    await run.rotate(2);
    await expect(run.steps.retireOthers(run.step({ previous: undefined }))).rejects.toMatchObject(
      refusal(/sambaNTPassword/),
    );
  });

  describe("with a consumer", () => {
    let provider;
    beforeAll(async () => {
      provider = await startService("ldap", { LDAP_SETTINGS: "overlay syncprov" });
    });
    afterAll(() => provider?.stop());

    async function replicated() {
      const { TEST_LDAP_URL: url, TEST_LDAP_PASSWORD: password } = provider.env;
      const target = await newTarget({}, provider.env);
      const consumer = await otherServer(
        [
          `syncrepl rid=1 provider=${url} type=refreshAndPersist retry="1 +" searchbase=${BASE}`,
          `  bindmethod=simple binddn=${ADMIN} credentials=${password}`,
          `updateref ${url}`,
        ].join("\n"),
      );
      await vi.waitFor(async () =>
        expect(await target.works(target.inputs.directory.managingUser, consumer.TEST_LDAP_URL)).toBe(true),
      );
      const configure = (input) =>
        ldapmodify(consumer, `dn: olcDatabase={1}mdb,cn=config\nchangetype: modify\n${input}\n`);
      configure(`add: olcAccess\nolcAccess: {0}to attrs=userPassword by dn.exact="${target.manager}" read by * break`);
      return { ...target, consumer, configure };
    }
    const listed = ({ inputs, consumer }) =>
      Object.assign(Object.assign(inputs, { timeout: "5m" }).directory, {
        verifyAt: [addressOf(consumer.TEST_LDAP_URL)],
      });

    itMeetsEach(replicated, [
      {
        name: "that is listed",
        prepare: (scene) => scene.policy(LOCKOUT).then(() => listed(scene)),
        passes: true,
        async lift({ works, served, older, consumer, options }) {
          expect(await works((await served()).current, consumer.TEST_LDAP_URL)).toBe(true);
          expect(await works(older[1], consumer.TEST_LDAP_URL)).toBe(!options.revoke);
        },
      },
      { name: "that is not listed", passes: ({ revoke }) => !revoke, failsLate: true, says: /set up for replication/ },
      {
        name: "as the server to write to",
        commands: [ROTATE],
        rotations: 0,
        arrange: ({ inputs, consumer }) => Object.assign(inputs.directory, addressOf(consumer.TEST_LDAP_URL)),
        passes: false,
        says: /refers to another server.*no referral is followed/s,
      },
    ] as Setting<any>[]);

    it("that has stopped following serves no new password, and fails a revocation that has ended the old one", async () => {
      const target = await replicated();
      listed(target);
      await target.policy(LOCKOUT);
      const { run, inputs, works, consumer, configure } = await rehearse(target);
      await run.rotate(2);
      configure("delete: olcUpdateRef\n-\ndelete: olcSyncrepl");
      const hasty = { inputs: { ...inputs, timeout: "0s" } };
      const plan = await run.prepare();
      await expect(run.steps.apply(run.step(hasty), plan)).rejects.toMatchObject({ code: "target-failed" });
      const revoking = { ...hasty, revoke: { endSessions: false } };
      const { current: leaked, previous } = run.state;
      await run.steps.apply(run.step(revoking), plan);
      for (let turn = 0; turn < 4; turn++) await run.steps.verify(run.step(revoking), plan);
      run.state = { current: plan };
      await run.steps.retire(run.step(revoking), leaked);
      await expect(run.steps.retireOthers(run.step(revoking))).rejects.toThrow(new URL(consumer.TEST_LDAP_URL).port);
      expect([await works(leaked), await works(previous, consumer.TEST_LDAP_URL)]).toEqual([false, true]);
    });
  });
});
