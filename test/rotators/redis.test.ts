import { createHash } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect as connectSocket, createServer } from "node:net";
import { join } from "node:path";
import { afterAll, beforeAll, expect, it, onTestFinished, vi } from "vitest";
import { describeWith, startService } from "../support/services.js";
import { closedHost, inspect, itKeepsTheContract, refusal, rehearse } from "./rehearse.js";
import { redisTarget } from "./targets/redis.js";
import { freePort, redisServer } from "./targets/redis-server.js";
import { certificate } from "./tls.js";

const sha256 = (text) => createHash("sha256").update(text).digest("hex");

describeWith(["valkey"], "the redis rotator", (env) => {
  let second;
  beforeAll(async () => {
    second = await startService("valkey");
  });
  afterAll(() => second?.stop());
  const setUp = () => rehearse(redisTarget(env, second.env));

  const ownServer = (options?) => redisServer(join(env.TEST_VALKEY_BIN!, "valkey-server"), options);

  itKeepsTheContract(() => redisTarget(env, second.env));

  it("keeps one user name, and saves both passwords to the ACL file of every node", async () => {
    const { run, everywhere, username, live } = await setUp();
    await run.rotate(3);
    const logins = [run.state.current, run.state.previous];
    expect(logins.map((login) => login.username)).toEqual([username, username]);
    const hashes = logins.map(({ password }) => sha256(password)).sort();
    expect((await live()).sort()).toEqual(hashes);
    for (const [, file] of await everywhere("CONFIG", "GET", "aclfile")) {
      const line = readFileSync(file, "utf8").match(`user ${username} .*`)![0];
      expect(line.match(/(?<=#)\w+/g)!.sort()).toEqual(hashes);
    }
  });

  it("falls back on the configuration file, so that the password survives a restart", async () => {
    const server = await ownServer();
    const { run, works } = await rehearse(redisTarget(server));
    await run.rotate(2);
    await server.restart();
    expect([await works(run.state.current), await works(run.state.previous)]).toEqual([true, true]);
  });

  it("says when a node cannot persist", async () => {
    const server = await ownServer({ configFile: false });
    const { run, inputs } = await rehearse(redisTarget(env, server));
    await expect(run.prepare()).rejects.toMatchObject(refusal(new RegExp(`:${server.port} cannot save its users`)));
    await expect(run.steps.checkAccess(run.step())).rejects.toThrow("neither an ACL file nor a configuration file");
    inputs.requirePersistence = false;
    await run.rotate();
    expect(run.warnings.at(-1)).toContain(`:${server.port} will forget the change`);
  });

  it("fails, and the dry run says why, when the manager may not save", async () => {
    const { run, admins, manager } = await setUp();
    await admins[1]!.sendCommand(["ACL", "SETUSER", manager, "-acl|save"]);
    expect(await inspect(run)).toMatchObject([{ severity: "error", message: expect.stringContaining("acl|save") }]);
    await expect(run.rotate()).rejects.toMatchObject(refusal(/cannot save/));
  });

  it("shows the watch a lost right to write or to save, and saves nothing for it", async () => {
    const server = await ownServer();
    const { run, everywhere, manager } = await rehearse(redisTarget(server));
    await run.rotate();
    await everywhere("CONFIG", "RESETSTAT");
    await run.steps.checkAccess(run.step());
    expect(String(await everywhere("INFO", "commandstats"))).not.toMatch(/acl\|save|config\|rewrite/);
    for (const right of ["acl|setuser", "acl|save", "config|rewrite"]) {
      await everywhere("ACL", "SETUSER", manager, `-${right}`);
      await expect(run.steps.checkAccess(run.step())).rejects.toThrow(right);
      await everywhere("ACL", "SETUSER", manager, `+${right}`);
    }
  });

  it("refuses to leave out a replica or its primary", async () => {
    const primary = await ownServer();
    const replica = await ownServer({ args: ["--replicaof", "127.0.0.1", `${primary.port}`, "--masterauth", "admin"] });
    const { run, inputs, everywhere, works } = await rehearse(redisTarget(primary, replica));
    await vi.waitFor(async () => expect((await everywhere("INFO"))[0]).toContain("connected_slaves:1"), 20_000);
    const [first, last] = inputs.nodes;
    for (const nodes of [[first], [last], [first, first]]) {
      await expect(run.prepare({ inputs: { ...inputs, nodes } })).rejects.toMatchObject(refusal(/2 nodes.*lists 1/));
    }
    await run.prepare({ inputs: { ...inputs, nodes: [first], allowUnlistedNodes: true } });
    await run.rotate();
    expect(await works(run.state.current)).toBe(true);
  });

  it("refuses to leave out a node of a cluster", async () => {
    const member = async () => {
      const bus = `${await freePort()}`;
      return { bus, ...(await ownServer({ args: ["--cluster-enabled", "yes", "--cluster-port", bus] })) };
    };
    const [one, two] = [await member(), await member()];
    const { run, inputs, admins } = await rehearse(redisTarget(one, two));
    await admins[0]!.sendCommand(["CLUSTER", "MEET", "127.0.0.1", `${two.port}`, two.bus]);
    const nodes = inputs.nodes.slice(0, 1);
    await expect(run.prepare({ inputs: { ...inputs, nodes } })).rejects.toMatchObject(refusal(/2 nodes.*lists 1/));
  });

  it("changes no node while one is down", async () => {
    const server = await ownServer();
    const { run, admins, username } = await rehearse(redisTarget(env, server));
    const plan = await run.prepare();
    await server.stop();
    await expect(run.apply(plan)).rejects.toMatchObject(refusal(/ECONNREFUSED/));
    expect(await admins[0]!.sendCommand(["ACL", "GETUSER", username])).not.toContainEqual([sha256(plan.password)]);
  });

  it("verifies on every node, and repairs one that has lost the passwords", async () => {
    const { run, admins, username, works } = await setUp();
    await run.rotate(2);
    await admins[1]!.sendCommand(["ACL", "SETUSER", username, "resetpass"]);
    await expect(run.steps.verify(run.step(), run.state.current)).rejects.toThrow("WRONGPASS");
    await run.steps.repair(run.step());
    expect([await works(run.state.current), await works(run.state.previous)]).toEqual([true, true]);
  });

  it("refuses a user that is in use; forced, it replaces the password, and abandon puts that back", async () => {
    const { run, everywhere, username, connect, works } = await setUp();
    const inUse = { username, password: "in-use" };
    await everywhere("ACL", "SETUSER", username, ">in-use");
    await connect(inUse);
    await expect(run.prepare()).rejects.toMatchObject(refusal(/1 open session.*lockkeeper env adopt/));
    const plan = await run.prepare({ force: true });
    await run.apply(plan);
    expect(await works(inUse)).toBe(false);
    await run.steps.abandon(run.step(), plan);
    expect([await works(inUse), await works(plan)]).toEqual([true, false]);
    run.state = { current: await run.steps.adopt(run.step(), { password: "in-use" }) };
    await run.apply(plan);
    expect(await works(inUse)).toBe(true);
  });

  it("guards and takes over a renamed user, and ends the login and sessions of the former one", async () => {
    const { run, everywhere, inputs, username, connect, works } = await setUp();
    await run.rotate();
    const old = run.state.current;
    const session = await connect(old);
    const inUse = { username: `${username}2`, password: "in-use" };
    await everywhere("ACL", "SETUSER", inUse.username, "on", ">in-use");
    await connect(inUse);
    inputs.username = inUse.username;
    await expect(run.prepare({ firstUse: true })).rejects.toMatchObject(refusal(/1 open session/));
    await run.commit(await run.apply(await run.prepare({ firstUse: true, force: true })));
    expect([await works(inUse), await works(old)]).toEqual([false, true]);
    await run.steps.retire(run.step(), old);
    await run.steps.endSessions(run.step(), [old, { username: "deleted", password: "x" }, inputs.managingUser]);
    expect(await works(old)).toBe(false);
    await vi.waitFor(() => expect(session.isReady).toBe(false));
  });

  it("ends a password that only one node has in a revocation, and refuses a user that needs none", async () => {
    const { run, admins, username, live } = await setUp();
    await run.rotate();
    await admins[1]!.sendCommand(["ACL", "SETUSER", username, ">stray"]);
    expect(await run.steps.survey(run.step())).toEqual({ hasOthers: true });
    await run.steps.retireOthers(run.step());
    expect(await live()).toEqual([sha256(run.state.current.password)]);
    await admins[1]!.sendCommand(["ACL", "SETUSER", username, "nopass"]);
    await expect(run.steps.retireOthers(run.step())).rejects.toMatchObject(refusal(/any password/));
  });

  it("does not let a write that was delayed in the network bring an ended password back", async () => {
    const { run, inputs, works } = await rehearse(redisTarget(env));
    const [{ host, port }] = inputs.nodes;
    let deliver;
    const proxy = createServer((client) => {
      const server = connectSocket(port, host).on("error", () => {});
      const done = new Promise((resolve) => server.on("close", resolve));
      server.on("data", (data) => client.destroyed || client.write(data));
      client.on("error", () => {});
      client.on("data", (data) => {
        if (!data.includes("SETUSER")) return server.write(data);
        deliver = () => server.end(data) && done;
        client.destroy();
      });
    });
    onTestFinished(() => void proxy.close());
    await once(proxy.listen(0, host), "listening");
    const plan = await run.prepare();
    const delayed = { ...inputs, nodes: [{ host, port: (proxy.address() as any).port }] };
    await expect(run.steps.apply(run.step({ inputs: delayed }), plan)).rejects.toMatchObject({ code: "target-failed" });
    await run.commit(await run.apply(plan));
    await run.rotate(2);
    await deliver();
    expect([await works(plan), run.warnings]).toEqual([false, []]);
  });

  it("rotates with a warning when the manager may not list connections", async () => {
    const { run, everywhere, manager } = await setUp();
    await run.rotate();
    await everywhere("ACL", "SETUSER", manager, "-client|list");
    await run.rotate();
    expect(run.warnings[0]).toContain("a delayed write could bring back");
  });

  it("says why a login fails", async () => {
    const server = await ownServer();
    const { run, everywhere } = await rehearse(redisTarget(server));
    await run.rotate();
    const reason = (login = run.state.current) => run.steps.verify(run.step(), login).catch((error) => error.reason);
    expect(await reason({ ...run.state.current, password: "wrong" })).toBe("wrong-credential");
    await everywhere("CONFIG", "SET", "maxclients", "1");
    expect(await reason()).toBe("busy");
    await server.stop();
    expect(await reason()).toBe("unreachable");
  });

  it("keeps the user's own password when the first one of its own cannot be saved", async () => {
    const server = await ownServer();
    const { run, everywhere, username, works } = await rehearse(redisTarget(server));
    await everywhere("ACL", "SETUSER", username, ">in-use");
    const plan = await run.prepare();
    server.loseConfigFile();
    await expect(run.apply(plan)).rejects.toThrow("will forget");
    expect(await works({ username, password: "in-use" })).toBe(true);
  });

  it("ends the user's sessions", async () => {
    const { run, connect, inputs } = await setUp();
    await run.rotate();
    const sessions = await Promise.all(inputs.nodes.map((node) => connect(run.state.current, node)));
    expect(await run.steps.endSessions(run.step())).toBeGreaterThanOrEqual(2);
    await vi.waitFor(() => expect(sessions.map((session) => session.isReady)).toEqual([false, false]));
  });

  it.each([
    [["SETUSER", "off"], "error", /switched off/],
    [["SETUSER", "nopass"], "error", /needs no password/],
    [["DELUSER"], "error", /does not exist/],
    [["SETUSER", ">stray"], "warning", /1 more password/],
    [["SETUSER", "+get"], "warning", /differ between the nodes/],
  ])("reports %j on one node", async ([command, ...rules], severity, message) => {
    const { run, admins, username } = await setUp();
    await run.rotate();
    await admins[1]!.sendCommand(["ACL", command!, username, ...rules]);
    expect(await inspect(run)).toMatchObject([{ severity, message: expect.stringMatching(message) }]);
  });

  it("asks the host policy, verifies the server's certificate and presents its own", async () => {
    const { certFile, keyFile, ca, key } = certificate("IP:127.0.0.1");
    const port = await freePort();
    const args = ["--tls-port", `${port}`, "--tls-cert-file", certFile, "--tls-key-file", keyFile];
    const { run, inputs } = await rehearse(
      redisTarget(await ownServer({ args: [...args, "--tls-ca-cert-file", certFile] })),
    );
    await expect(run.prepare({ host: closedHost })).rejects.toThrow("no route to 127.0.0.1");
    Object.assign(inputs, { nodes: [{ host: "127.0.0.1", port }], ssl: true });
    await expect(run.prepare()).rejects.toMatchObject(refusal(/self-signed.*ssl.ca/));
    inputs.ssl = { ca };
    await expect(run.prepare()).rejects.toMatchObject(refusal(/cannot sign in/));
    inputs.ssl = { ca, cert: ca, key };
    await run.rotate();
  });
});
