import { readFileSync, writeFileSync } from "node:fs";
import { runInNewContext } from "node:vm";
import { Double, Long } from "mongodb";
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { describeWith, startService } from "../support/services.js";
import * as forgottenClient from "./forgotten-client.js";
import { END_SESSIONS, ENVIRONMENT, itMeetsEach, REVOKE, ROTATE, sceneOf } from "./hostile/table.js";
import { closedHost, inspect, itKeepsTheContract, refusal, rehearse } from "./rehearse.js";
import { addressOf, mongodbTarget, startReplicaSet } from "./targets/mongodb.js";
import { certificate } from "./tls.js";

const read = (client, database) => client.db(database).collection("orders").findOne();

/** Runs the fixes of the dry run's errors, as mongosh would. */
async function applyFixes({ findings, command }) {
  const commands: any[] = [];
  const getSiblingDB = (db) => ({
    grantRolesToUser: (name, roles) => commands.push([{ grantRolesToUser: name, roles }, db]),
    updateUser: (name, change) => commands.push([{ updateUser: name, ...change }, db]),
    createUser: ({ user, ...rest }) => commands.push([{ createUser: user, ...rest }, db]),
    createRole: ({ role, ...rest }) => commands.push([{ createRole: role, ...rest }, db]),
  });
  for (const { severity, fix } of findings)
    if (severity === "error") runInNewContext(fix, { db: { getSiblingDB }, require: () => crypto });
  for (const [body, db] of commands) await command(JSON.parse(JSON.stringify(body)), db);
}

async function isMendedByItsFix(scene) {
  await applyFixes(scene);
  expect(await scene.keeper.rotate(ENVIRONMENT, scene.options)).toMatchObject({ ok: true });
}

const revokeFromManager = ({ command, manager }, role) => command({ revokeRolesFromUser: manager, roles: [role] });

describeWith(["mongodb"], "mongodb", (env) => {
  itKeepsTheContract(() => mongodbTarget(env));

  itMeetsEach(
    () => mongodbTarget(env),
    [
      {
        name: "the next user lacks a role of its twin",
        commands: [ROTATE],
        arrange: ({ onUsers, users }) => onUsers({ grantRolesToUser: users[1], roles: ["dbAdmin"] }),
        passes: false,
        says: /lacks privileges that its twin has/,
        after: isMendedByItsFix,
      },
      {
        name: "the twins have equal privileges through different roles",
        commands: [ROTATE],
        arrange: ({ onUsers, users }) => onUsers({ grantRolesToUser: users[1], roles: ["read"] }),
        passes: true,
      },
      {
        name: "a user is missing",
        commands: [ROTATE],
        rotations: 0,
        arrange: ({ onUsers, users }) => onUsers({ dropUser: users[1] }),
        passes: false,
        says: /does not exist/,
        after: isMendedByItsFix,
      },
      {
        name: "the twins are in different databases",
        commands: [ROTATE],
        async arrange({ command, onUsers, users, manager }) {
          await command({ grantRolesToUser: manager, roles: ["userAdminAnyDatabase"] });
          await onUsers({ dropUser: users[1] });
          await command({ createUser: users[1], pwd: "unused", roles: [] });
        },
        rotations: 0,
        passes: false,
        says: /defined in different databases/,
      },
      {
        name: "the manager may view the users and not change them",
        async arrange(scene) {
          const privileges = [{ resource: { db: scene.source, collection: "" }, actions: ["viewUser"] }];
          await scene.command({ grantPrivilegesToRole: scene.manager, privileges });
          await revokeFromManager(scene, { role: "userAdmin", db: scene.source });
        },
        passes: false,
        says: /lacks changePassword and changeCustomData/,
        after: isMendedByItsFix,
      },
      {
        name: "the manager may not view the users",
        commands: [REVOKE],
        arrange: (scene) => revokeFromManager(scene, { role: "userAdmin", db: scene.source }),
        passes: false,
        says: /whose users the manager may not view/,
      },
      {
        name: "the manager's password is wrong",
        commands: [ROTATE],
        arrange: ({ command, manager }) => command({ updateUser: manager, pwd: "another" }),
        passes: false,
        says: /cannot sign in to 127.0.0.1:\d+ as "manager.*the name or the password is wrong/,
      },
      {
        name: "a further address is down",
        arrange: ({ inputs }) => Object.assign(inputs.database, { verifyAt: [{ host: "127.0.0.1", port: 9 }] }),
        passes: false,
        says: /127.0.0.1:9 .*ECONNREFUSED/,
      },
      {
        name: "the next user is restricted to other clients",
        commands: [ROTATE],
        rotations: 1,
        arrange: ({ onUsers, users }) =>
          onUsers({ updateUser: users[1], authenticationRestrictions: [{ clientSource: ["10.0.0.0/8"] }] }),
        passes: false,
        says: /do not admit 127.0.0.1/,
      },
      {
        name: "both users are restricted to this machine",
        commands: [ROTATE],
        async prepare({ onUsers, users }) {
          for (const user of users)
            await onUsers({ updateUser: user, authenticationRestrictions: [{ clientSource: ["::1", "127.0.0.0/8"] }] });
        },
        passes: true,
      },
      {
        name: "someone is signed in as a user that was never rotated",
        commands: [ROTATE],
        rotations: 1,
        async arrange({ onUsers, users, connect }) {
          await onUsers({ updateUser: users[1], pwd: "theirs" });
          await connect({ username: users[1], password: "theirs" });
        },
        passes: false,
        says: /has 1 open session/,
      },
      {
        name: "the manager cannot see whether a new user is in use",
        commands: [ROTATE],
        rotations: 0,
        arrange: (scene) => revokeFromManager(scene, "clusterMonitor"),
        passes: false,
        says: /cannot see whether .* is in use.*clusterMonitor/,
      },
      {
        name: "a password was set by hand",
        commands: [REVOKE],
        async arrange({ onUsers, users, older }) {
          await onUsers({ updateUser: users[0], pwd: "by-hand" });
          older.push({ username: users[0], password: "by-hand" });
        },
        passes: true,
      },
      {
        name: "the manager may not end sessions",
        commands: [END_SESSIONS],
        arrange: (scene) => revokeFromManager(scene, scene.manager),
        passes: false,
        failsLate: true,
        says: /may not end sessions, since it lacks update, killop, killAnySession/,
        async after(scene) {
          for (const old of scene.older) expect(await scene.works(old)).toBe(false);
          await isMendedByItsFix(scene);
        },
      },
    ],
  );

  it.each([false, true])("signs every old session out, and no new one (users in admin: %s)", async (inAdmin) => {
    const scene = await sceneOf(await mongodbTarget(env, { inAdmin, prefix: `a "b'.$é` }));
    await scene.save();
    const old: any[] = [];
    for (const _ of [1, 2]) {
      expect(await scene.keeper.rotate(ENVIRONMENT)).toMatchObject({ ok: true });
      old.push(await scene.connect((await scene.served()).current));
    }
    await old[1].db(scene.database).collection("orders").insertOne({});
    const orders = old[1].db(scene.database).collection("orders");
    const running = orders.findOne({ $where: "sleep(600000) || true" }).catch((error) => error);
    const isRunning = () => scene.command({ currentOp: 1, ns: `${scene.database}.orders` });
    await expect.poll(async () => (await isRunning()).inprog.length).toBe(1);

    expect(await scene.keeper.rotate(ENVIRONMENT, END_SESSIONS)).toMatchObject({ ok: true });
    expect(await running).toBeInstanceOf(Error);
    for (const client of old) await expect(read(client, scene.database)).rejects.toThrow(/requires authentication/);
    await read(await scene.connect((await scene.served()).current), scene.database);
  });

  it("counts a session that was signed out before the new password was served", async () => {
    const { run, connect, database } = await rehearse(mongodbTarget(env));
    await run.rotate(2);
    const client = await connect(run.state.previous);
    const step = () => run.step({ revoke: { endSessions: true } });
    const next = await run.steps.apply(step(), await run.steps.prepare(step()));
    await expect(read(client, database)).rejects.toThrow(/requires authentication/);
    expect(await run.steps.endSessions({ ...step(), current: next, previous: undefined }, [])).toBe(1);
  });

  it("refuses users in admin that a rotator with another database has, and follows an edit of the database", async () => {
    const scene = await sceneOf(await mongodbTarget(env, { inAdmin: true }));
    const { keeper, inputs } = scene;
    await scene.save();
    await keeper.rotate(ENVIRONMENT);
    const other = { ...inputs, database: { ...inputs.database, database: "other" } };
    await keeper.create("p/other", JSON.stringify({ values: { db: { "fn::rotate::mongodb": { inputs: other } } } }));
    expect((await keeper.dryRun("p/other", { force: true })).subjects[0]!.findings).toMatchObject([
      {
        message: expect.stringContaining(`whose database is "${scene.database}"`),
        fix: expect.stringContaining("updateUser"),
      },
    ]);
    expect(await keeper.rotate("p/other", { force: true })).toMatchObject({ ok: false });
    expect(await scene.works((await scene.served()).current)).toBe(true);
    inputs.database.database = "renamed";
    await scene.save();
    for (const _ of [1, 2]) expect(await keeper.rotate(ENVIRONMENT, { force: true })).toMatchObject({ ok: true });
  });

  it("keeps to the users in admin whose password was adopted, although the database has their namesakes", async () => {
    const scene = await sceneOf(await mongodbTarget(env, { inAdmin: true }));
    const { keeper, command, users, database } = scene;
    const login = { username: users[0], password: "adopted-password" };
    await command({ updateUser: users[0], pwd: login.password });
    await command({ grantRolesToUser: scene.manager, roles: ["userAdminAnyDatabase"] });
    for (const user of users) await command({ createUser: user, pwd: "namesake", roles: [] }, database);
    await scene.save();
    await keeper.adopt(ENVIRONMENT, "it", login);
    expect(await keeper.rotate(ENVIRONMENT, REVOKE)).toMatchObject({ ok: true });
    expect([await scene.works(login), await scene.works((await scene.served()).current)]).toEqual([false, true]);
    for (const username of users) await scene.connect({ username, password: "namesake" }, { authSource: database });
  });

  it("has a problem once the manager may look at the users and not change them", async () => {
    const { keeper, save, command, manager, database } = await sceneOf(await mongodbTarget(env));
    await save();
    await keeper.rotate(ENVIRONMENT);
    const privileges = [{ resource: { db: database, collection: "" }, actions: ["viewUser"] }];
    await command({ grantPrivilegesToRole: manager, privileges });
    await command({ revokeRolesFromUser: manager, roles: [{ role: "userAdmin", db: database }] });
    expect((await keeper.status({ verify: true })).problems).toMatchObject([
      { kind: "manager", message: expect.stringContaining("lacks changePassword") },
    ]);
  });

  it("does not sign out an application that takes the new password before the sessions are ended", async () => {
    const { run, connect, database } = await rehearse(mongodbTarget(env));
    await run.rotate(2);
    const step = () => run.step({ revoke: { endSessions: true } });
    const current = await run.steps.apply(step(), await run.prepare());
    run.state = { current };
    const application = await connect(current);
    await run.steps.endSessions(step(), []);
    await expect(read(application, database)).resolves.toBeNull();
  });

  it("keeps a user's mechanisms and its own data, and leaves no password in the log", async () => {
    const { run, onUsers, users, info, command, source } = await rehearse(mongodbTarget(env));
    const customData = { team: "shop", quota: Long.fromString("9007199254740993"), share: new Double(1) };
    for (const user of users) await onUsers({ updateUser: user, mechanisms: ["SCRAM-SHA-256"], customData });
    await run.rotate(2);
    expect(await info(users[0])).toMatchObject({ mechanisms: ["SCRAM-SHA-256"], customData: { team: "shop" } });
    const filter = {
      _id: `${source}.${users[0]}`,
      "customData.quota": customData.quota,
      "customData.share": { $type: "double" },
    };
    expect(await command({ count: "system.users", query: filter })).toMatchObject({ n: 1 });
    expect(readFileSync(env.TEST_MONGODB_LOG, "utf8")).not.toContain(run.state.current.password);
  });

  it.each(["plain", "pässwörd\u00a0Ⅳ"])("ends the adopted password %s by its hash", async (password) => {
    const { run, onUsers, users, works } = await rehearse(mongodbTarget(env));
    const adopted = { username: users[0], password };
    await onUsers({ updateUser: users[0], pwd: password });
    run.state = { current: adopted };
    await run.rotate();
    // A refused login would now say nothing.
    await onUsers({ updateUser: users[0], authenticationRestrictions: [{ clientSource: ["10.0.0.1"] }] });
    await run.steps.retire(run.step(), adopted);
    await onUsers({ updateUser: users[0], authenticationRestrictions: [] });
    expect(await works(adopted)).toBe(false);

    run.state = { current: run.state.current };
    expect(await run.steps.revived(run.step())).toEqual([]);
    await onUsers({ updateUser: users[0], pwd: "again" });
    expect(await run.steps.revived(run.step())).toEqual([users[0]]);
  });

  it("frees a user for another store by the command in the refusal", async () => {
    const target = await rehearse(mongodbTarget(env));
    await target.run.rotate(2);
    const findings = await inspect(target.run, { store: "other" });
    expect(findings).toMatchObject([{ message: expect.stringMatching(/another lockkeeper store manages/) }]);
    await applyFixes({ ...target, findings });
    expect(await inspect(target.run, { store: "other" })).toEqual([]);
  });

  it("names the clients of the former user, those that have left too", async () => {
    const { run, connect } = await rehearse(mongodbTarget(env));
    await run.rotate(2);
    await connect(run.state.previous, { appName: "billing" });
    await (await connect(run.state.previous, { appName: "cron" })).close();
    await connect(run.state.current, { appName: "shop" });
    const uses = async () => (await run.steps.usage(run.step(), run.state.previous, { listen: 0 })).uses;
    await expect.poll(uses).toEqual([
      { address: "127.0.0.1", application: "billing", open: true, age: expect.any(Number) },
      { address: "127.0.0.1", application: "cron", open: false, age: expect.any(Number) },
    ]);
  });

  it("is held back by a forgotten client, and goes ahead once that has left", async () => {
    const target = await mongodbTarget(env);
    const { old, rotate } = await forgottenClient.scene(target);
    const client = await target.connect(old, { appName: "billing" });
    expect(await rotate()).toMatchObject({
      status: "refused",
      message: expect.stringContaining('"billing" at 127.0.0.1'),
    });
    expect(await target.works(old)).toBe(true);
    await client.close();
    await forgottenClient.eventually(async () => expect((await rotate()).status).toBe("succeeded"));
  });

  it("without the log, names only a client that came after the first look", async () => {
    const target = await rehearse(mongodbTarget(env));
    const { run, connect, command, manager } = target;
    await run.rotate(2);
    await revokeFromManager(target, "clusterMonitor");
    const ask = (mark?) => run.steps.usage(run.step(), run.state.previous, { mark, listen: 0 });
    expect(await ask()).toMatchObject({ uses: [], cannotTell: expect.stringMatching(/may not list sessions/) });
    await command({
      grantPrivilegesToRole: manager,
      privileges: [{ resource: { cluster: true }, actions: ["inprog"] }],
    });
    await connect(run.state.previous, { appName: "early" });
    const { uses, mark } = await ask();
    await connect(run.state.previous, { appName: "late" });
    expect([uses, (await ask(mark)).uses]).toEqual([[], [{ address: "127.0.0.1", application: "late", open: true }]]);
  });

  it("says why a sign-in failed, and obeys the outbound rules", async () => {
    const { run, inputs } = await rehearse(mongodbTarget(env));
    await run.rotate();
    const verify = (database, login = run.state.current, more = {}) =>
      run.steps.verify(
        run.step({ inputs: { ...inputs, database: { ...inputs.database, ...database } }, ...more }),
        login,
      );
    await expect(verify({}, { ...run.state.current, password: "no" })).rejects.toMatchObject({
      reason: "wrong-credential",
    });
    await expect(verify({ port: 9 })).rejects.toMatchObject({ reason: "unreachable" });
    await expect(verify({ ssl: true })).rejects.toThrow(/TLS.*database.ssl/);
    await expect(verify({}, undefined, { host: closedHost })).rejects.toThrow("no route to 127.0.0.1");
    const lookup = (_name, _options, callback) => callback(new Error("that address is forbidden"));
    const host = { ...closedHost, reach: async () => {}, lookup };
    await expect(verify({ host: "localhost" }, undefined, { host })).rejects.toThrow("that address is forbidden");
  });

  it("verifies the server's certificate and its name", async () => {
    const { certFile, ca, key } = certificate("DNS:db.test");
    writeFileSync(`${certFile}.both`, ca + key);
    const server = await startService("mongodb", {
      MONGODB_FLAGS: `--tlsMode preferTLS --tlsCertificateKeyFile ${certFile}.both --tlsCAFile ${certFile} --tlsAllowConnectionsWithoutCertificates`,
    });
    onTestFinished(server.stop);
    const { run, inputs } = await rehearse(mongodbTarget(server.env));
    inputs.database.ssl = true;
    await expect(run.prepare()).rejects.toMatchObject(refusal(/set database.ssl.ca/));
    inputs.database.ssl = { ca };
    await expect(run.prepare()).rejects.toMatchObject(refusal(/set database.ssl.servername/));
    inputs.database.ssl = { ca, servername: "db.test" };
    await run.rotate();
  });

  describe("on a replica set", () => {
    let set: Awaited<ReturnType<typeof startReplicaSet>>;
    beforeAll(async () => {
      set = await startReplicaSet([{ priority: 0 }]);
    });
    afterAll(() => set?.stop());

    it("follows a secondary to the primary, and ends a password and its sessions on both", async () => {
      const scene = await sceneOf(await mongodbTarget(set.env));
      const secondary = addressOf(set.urls[1]);
      scene.inputs = { ...scene.inputs, database: { ...scene.inputs.database, ...secondary } };
      await scene.save();
      expect(await scene.keeper.rotate(ENVIRONMENT)).toMatchObject({ ok: true });
      const { current: leaked } = await scene.served();
      const thief = await scene.connect(leaked, secondary);
      await read(thief, scene.database);

      expect(await scene.keeper.dryRun(ENVIRONMENT, END_SESSIONS)).toMatchObject({ ok: true });
      expect(await scene.keeper.rotate(ENVIRONMENT, END_SESSIONS)).toMatchObject({ ok: true });
      const { current } = await scene.served();
      for (const { port } of set.urls.map(addressOf))
        expect([await scene.worksAt(port, leaked), await scene.worksAt(port, current)]).toEqual([false, true]);
      await expect(read(thief, scene.database)).rejects.toThrow(/requires authentication/);
    });

    it("sees a stranger's session on a member that the definition does not name", async () => {
      const { run, users, onUsers, connect } = await rehearse(mongodbTarget(set.env));
      await onUsers({ updateUser: users[0], pwd: "theirs", writeConcern: { w: 2 } });
      await connect({ username: users[0], password: "theirs" }, addressOf(set.urls[1]));
      await expect(run.prepare()).rejects.toMatchObject(refusal(/has 1 open session/));
    });

    it("refuses a further address of another deployment", async () => {
      const { run, inputs } = await rehearse(mongodbTarget(set.env));
      const other = await rehearse(mongodbTarget(env));
      const { username, password } = inputs.database.managingUser;
      await other.command({ createUser: username, pwd: password, roles: [] });
      inputs.database.verifyAt = [addressOf(env.TEST_MONGODB_URL)];
      await expect(run.prepare()).rejects.toMatchObject(refusal(/belongs to another deployment/));
    });

    itMeetsEach(
      () => mongodbTarget(set.env),
      [
        {
          name: "the manager may not see the members",
          arrange: (scene) => revokeFromManager(scene, "clusterMonitor"),
          passes: ({ revoke }) => !revoke,
          failsLate: true,
          staysUnfinished: true,
          says: /may not see how far the members/,
        },
      ],
    );
  });
});
