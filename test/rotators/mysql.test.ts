import { readFileSync } from "node:fs";
import { expect, it, onTestFinished, vi } from "vitest";
import { describeWith } from "../support/services.js";
import { closedHost, inspect, itKeepsTheContract, refusal, rehearse } from "./rehearse.js";
import { FIRST_PASSWORD, mysqlTarget } from "./targets/mysql.js";
import { mysqlProxy } from "./targets/mysql-proxy.js";
import { certificate } from "./tls.js";

describeWith(["mysql"], "the mysql rotator", (env) => {
  const setUp = (options?) => rehearse(mysqlTarget(env, options));
  const adopt = async (run, password = FIRST_PASSWORD) => {
    run.state = { current: await run.steps.adopt(run.step(), { password }) };
  };
  const mend = async ({ run, sql }) => {
    for (const { fix } of await inspect(run)) for (const statement of fix.split("\n")) await sql(statement);
    expect(await inspect(run)).toEqual([]);
  };

  itKeepsTheContract(() => mysqlTarget(env), "two users");
  itKeepsTheContract(() => mysqlTarget(env, { userCount: 1 }), "one user");

  it("alternates two users of any name, with no password in the general log", async () => {
    const { run, sql, users, works } = await setUp({ prefix: "É'`\\ ?%" });
    await sql("SET GLOBAL general_log = 1");
    await run.rotate(3);
    await sql("SET GLOBAL log_raw = 1");
    const raw = await run.prepare().catch((error) => error);
    await sql("SET GLOBAL general_log = 0, GLOBAL log_raw = 0");
    expect(raw).toMatchObject(refusal(/general log/));
    const logins = [run.state.current, run.state.previous];
    expect(logins.map(({ username }) => username)).toEqual(users);
    const log = readFileSync(env.TEST_MYSQL_LOG!, "utf8");
    expect(log).toContain("IDENTIFIED BY <secret>");
    for (const { password } of logins) expect(log).not.toContain(password);
    expect(await works({ username: users[0], password: FIRST_PASSWORD })).toBe(false);
    expect(await inspect(run)).toEqual([]);
  });

  it.each(["primary", "secondary"])("keeps one user name, and an adopted %s password", async (slot) => {
    const { run, sql, users, works } = await setUp({ userCount: 1 });
    await sql("ALTER USER ? IDENTIFIED BY 'Other-password-2' RETAIN CURRENT PASSWORD", users);
    const [kept, ended] =
      slot === "primary" ? ["Other-password-2", FIRST_PASSWORD] : [FIRST_PASSWORD, "Other-password-2"];
    await adopt(run, kept);
    const plan = await run.prepare();
    await run.apply(plan);
    await run.commit(await run.apply(plan));
    expect(run.state).toMatchObject({
      current: { username: users[0] },
      previous: { username: users[0], password: kept },
    });
    expect([await works(run.state.current), await works(run.state.previous)]).toEqual([true, true]);
    expect(await works({ username: users[0], password: ended })).toBe(false);
  });

  it("does not revive a current password that somebody has reset", async () => {
    const { run, sql, users, works } = await setUp({ userCount: 1 });
    await adopt(run);
    await sql("ALTER USER ? IDENTIFIED BY 'Reset-after-a-leak-3'", users);
    await run.rotate();
    expect([await works(run.state.current), await works(run.state.previous)]).toEqual([true, false]);
  });

  it("works under a password history, and refuses when it cannot tell two adopted passwords apart", async () => {
    const { run, sql, users, works } = await setUp({ userCount: 1 });
    await sql("ALTER USER ? IDENTIFIED BY 'Second-password-2' RETAIN CURRENT PASSWORD PASSWORD HISTORY 9", users);
    await adopt(run, "Second-password-2");
    await expect(run.rotate()).rejects.toMatchObject(refusal(/cannot tell which/));
    await sql("ALTER USER ? DISCARD OLD PASSWORD", users);
    const plan = await run.prepare();
    await run.apply(plan);
    await run.apply(plan);
    await run.steps.abandon(run.step(), plan);
    await run.rotate();
    expect([await works(plan), await works(run.state.previous)]).toEqual([false, true]);
  });

  it("makes passwords that validate_password accepts", async () => {
    const { run, sql, works } = await setUp();
    await sql("INSTALL COMPONENT 'file://component_validate_password'");
    onTestFinished(() => sql("UNINSTALL COMPONENT 'file://component_validate_password'"));
    await run.rotate(2);
    await run.steps.retire(run.step(), run.state.previous);
    expect([await works(run.state.current), await works(run.state.previous)]).toEqual([true, false]);
  });

  it.each([1, 2])(
    "fences off a stalled runner with %i user(s), and keeps the account's attributes",
    async (userCount) => {
      const { run, sql, users, live } = await setUp({ userCount });
      await sql("ALTER USER ? COMMENT 'ours'", [users[0]]);
      await run.rotate(2);
      const plan = await run.prepare();
      const stalled = run.step();
      await run.commit(await run.apply(plan));
      await run.rotate(2);
      const before = await live();
      const fenced = refusal(/later rotation has already written/);
      await expect(run.steps.apply(stalled, plan)).rejects.toMatchObject(fenced);
      await expect(run.steps.abandon(stalled, plan)).rejects.toMatchObject(fenced);
      await expect(run.steps.retire(stalled, stalled.previous)).rejects.toMatchObject(fenced);
      expect(await live()).toEqual(before);
      const comment = "SELECT ATTRIBUTE->>'$.comment' AS text FROM information_schema.USER_ATTRIBUTES WHERE USER = ?";
      expect(await sql(comment, [users[0]])).toEqual([{ text: "ours" }]);
    },
  );

  it("gives the SQL that releases the accounts of another store", async () => {
    const { run, sql } = await setUp();
    await run.rotate(2);
    await expect(run.prepare({ store: "other", force: true })).rejects.toMatchObject(
      refusal(/another lockkeeper store/),
    );
    const [{ fix }] = await inspect(run, { store: "other" });
    for (const statement of fix.split(/(?<=;) /)) await sql(statement);
    expect(await run.steps.survey(run.step({ store: "other" }))).toEqual({ fence: 0 });
  });

  it.each([1, 2])("ends passwords that were set by hand in a revocation, with %i user(s)", async (userCount) => {
    const { run, sql, users, works } = await setUp({ userCount });
    await run.rotate();
    await sql("ALTER USER ? IDENTIFIED BY 'By-hand-4' RETAIN CURRENT PASSWORD", [users[0]]);
    await run.steps.retireOthers(run.step());
    for (const username of users) {
      for (const password of [FIRST_PASSWORD, "By-hand-4"]) expect(await works({ username, password })).toBe(false);
    }
    expect(await works(run.state.current)).toBe(true);
  });

  it("revokes under a password history", async () => {
    const { run, sql, users, works } = await setUp({ userCount: 1 });
    await sql("ALTER USER ? PASSWORD HISTORY 9", users);
    await run.rotate(2);
    await run.steps.retireOthers(run.step({ previous: undefined }));
    expect([await works(run.state.current), await works(run.state.previous)]).toEqual([true, false]);
  });

  it("retires an adopted password whose login is refused for now", async () => {
    const { run, sql, users, works } = await setUp();
    run.state = { current: { username: users[0], password: FIRST_PASSWORD } };
    await run.rotate();
    await sql("ALTER USER ? REQUIRE X509", [users[0]]);
    await run.steps.retire(run.step(), run.state.previous);
    await sql("ALTER USER ? REQUIRE NONE", [users[0]]);
    expect(await works(run.state.previous)).toBe(false);
  });

  it("ends the passwords, one by one, and the sessions of a user that is no longer rotated", async () => {
    const { run, inputs, users, connect, works } = await setUp();
    inputs.rotateUsers = { username1: users[0] };
    await run.rotate(2);
    const { current: newer, previous: older } = run.state;
    const session = await connect(older);
    inputs.rotateUsers = { username1: users[1] };
    await run.rotate();
    inputs.rotateUsers.host = "10.%";
    await run.steps.retire(run.step(), older);
    expect([await works(older), await works(newer)]).toEqual([false, true]);
    await run.steps.retire(run.step(), newer);
    expect(await works(newer)).toBe(false);
    await run.steps.endSessions(run.step(), [older]);
    await expect(session.query("SELECT 1")).rejects.toThrow();
  });

  it("keeps current when several attempts at one rotation race", async () => {
    const { run, works } = await setUp({ userCount: 1 });
    await run.rotate();
    const plan = await run.prepare();
    await Promise.allSettled(Array.from({ length: 4 }, () => run.steps.apply(run.step(), plan)));
    expect([await works(run.state.current), await works(plan)]).toEqual([true, true]);
  });

  it("refuses to take over a user that is in use, or that might be", async () => {
    const { run, sql, inputs, users, manager, connect } = await setUp();
    await connect({ username: users[0], password: FIRST_PASSWORD });
    await expect(run.prepare()).rejects.toMatchObject(refusal(/1 open session.*lockkeeper env adopt/));
    const fromAnotherServer = { username: users[0], password: "Elsewhere-1" };
    const moved = { inputs: { ...inputs, rotateUsers: { username1: users[0] } }, current: fromAnotherServer };
    await expect(run.prepare(moved)).rejects.toMatchObject(refusal(/1 open session/));
    await sql("REVOKE PROCESS ON *.* FROM ?", [manager]);
    await expect(run.prepare()).rejects.toMatchObject(refusal(/cannot see whether.*GRANT PROCESS/));
    expect(await run.prepare({ force: true })).toMatchObject({ username: users[0] });
  });

  it("ends the sessions of the rotated users", async () => {
    const { run, connect } = await setUp();
    await run.rotate(2);
    const session = await connect(run.state.previous);
    expect(await run.steps.endSessions(run.step())).toBeGreaterThanOrEqual(1);
    await expect(session.query("SELECT 1")).rejects.toThrow();
  });

  it("finds missing rights, a locked account and unequal twins, with the SQL that mends them", async () => {
    const { run, sql, users, manager } = await setUp();
    const [a, b] = users;
    await run.rotate(2);
    await sql(`REVOKE CREATE USER, CONNECTION_ADMIN ON *.* FROM ${manager}`);
    await expect(run.prepare()).rejects.toMatchObject(refusal(/lacks CREATE USER/));
    await mend({ run, sql });
    await sql(`CREATE TABLE test.${a} (x int, y int)`);
    await sql(`CREATE ROLE ${a}_r`);
    for (const change of [
      `GRANT INSERT, UPDATE (x, y) ON test.${a} TO ${a}`,
      `GRANT DELETE ON test.* TO ${b}`,
      `GRANT ${a}_r TO ${a}`,
      `SET DEFAULT ROLE ${a}_r TO ${a}`,
      `ALTER USER ${b} ACCOUNT LOCK`,
    ]) {
      await sql(change);
    }
    expect((await inspect(run)).map(({ message }) => message.replace(/ that.*/, ""))).toEqual([
      `'${b}'@'%' is locked`,
      `"${a}" lacks privileges`,
      `"${b}" lacks privileges`,
    ]);
    await mend({ run, sql });
  });

  it("counts the rights that the manager has through a role", async () => {
    const { run, sql, manager } = await setUp();
    await sql(`CREATE ROLE ${manager}_r`);
    await sql(`GRANT CREATE USER, PROCESS ON *.* TO ${manager}_r`);
    await sql(`REVOKE CREATE USER, PROCESS ON *.* FROM ${manager}`);
    await sql(`REVOKE SELECT ON mysql.* FROM ${manager}`);
    await sql(`GRANT ${manager}_r TO ${manager}`);
    await sql(`SET DEFAULT ROLE ALL TO ${manager}`);
    await run.rotate();
    expect(await inspect(run)).toMatchObject([
      { severity: "warning", fix: expect.stringContaining("SELECT ON mysql.*") },
    ]);
  });

  it("finds the account's host part", async () => {
    const { run, sql, users, inputs } = await setUp({ userCount: 1 });
    await sql("RENAME USER ? TO ?@'127.0.0.1'", [users[0], users[0]]);
    await run.rotate();
    await sql("CREATE USER ?@'10.%'", users);
    expect(await inspect(run)).toMatchObject([
      { severity: "warning", message: expect.stringContaining("'10.%' is not rotated") },
    ]);
    inputs.rotateUsers.host = "%";
    await expect(run.prepare()).rejects.toMatchObject(refusal(/does not exist/));
    inputs.rotateUsers.host = "127.0.0.1";
    await run.rotate();
  });

  it("refuses a password that would expire while it is needed, except after a leak", async () => {
    const { run, sql, users } = await setUp({ userCount: 1 });
    await sql("ALTER USER ? PASSWORD EXPIRE INTERVAL 7 DAY", users);
    const lifetime = 30 * 86_400_000;
    await expect(run.prepare({ lifetime })).rejects.toMatchObject(refusal(/expires after 7d/));
    expect(await inspect(run, { lifetime })).toMatchObject([{ severity: "error" }]);
    expect(await inspect(run, { lifetime, revoke: { endSessions: false } })).toMatchObject([{ severity: "warning" }]);
    expect(await inspect(run, { lifetime: lifetime / 10 })).toEqual([]);
  });

  it("tells when a password expires", async () => {
    const { run, sql, users } = await setUp({ userCount: 1 });
    await adopt(run);
    const expiry = () => run.steps.expiry(run.step(), run.state.current);
    expect(await expiry()).toBeUndefined();
    await sql("ALTER USER ? PASSWORD EXPIRE INTERVAL 7 DAY", users);
    expect(((await expiry()) - Date.now()) / 86_400_000).toBeCloseTo(7, 1);
  });

  it("says why a login fails", async () => {
    const { run, sql, users, inputs, connect } = await setUp({ userCount: 1 });
    await adopt(run);
    const { current } = run.state;
    const reason = (login, overrides?) => run.steps.verify(run.step(overrides), login).catch((error) => error.reason);
    const session = await connect(current);
    expect(await reason({ ...current, password: "wrong" })).toBe("wrong-credential");
    expect(await reason(current, { inputs: { ...inputs, database: { ...inputs.database, port: 9 } } })).toBe(
      "unreachable",
    );
    await sql("ALTER USER ? PASSWORD EXPIRE", users);
    expect(await reason(current)).toBe("refused");
    session.destroy();
    await sql("ALTER USER ? IDENTIFIED BY ? WITH MAX_USER_CONNECTIONS 1", [users[0], current.password]);
    await connect(current);
    expect(await reason(current)).toBe("busy");
  });

  it("does not take an account's rule for a wrong password", async () => {
    const { run, sql, users, inputs } = await setUp({ userCount: 1 });
    await run.rotate();
    const { current } = run.state;
    const asWatch = { inputs: { ...inputs, database: { ...inputs.database, managingUser: undefined } } };
    const failure = (login, overrides?) => run.steps.verify(run.step(overrides), login).catch((error) => error);
    const refused = (pattern) => ({ reason: "refused", message: expect.stringMatching(pattern) });
    await sql("ALTER USER ? REQUIRE X509", users);
    expect(await failure(current, asWatch)).toMatchObject(refused(/password is right.*REQUIRE/));
    expect(await failure({ ...current, password: "wrong" }, asWatch)).toMatchObject({ reason: "wrong-credential" });
    await sql("FLUSH PRIVILEGES");
    expect(await failure(current)).toMatchObject(refused(/requires TLS/));
    await sql("ALTER USER ? REQUIRE NONE", users);
    await sql("RENAME USER ? TO ?@'10.0.0.0/8'", [users[0], users[0]]);
    expect(await failure(current)).toMatchObject(refused(/admits this machine/));
  });

  it("keeps an adopted password through a retirement, while a host rule refuses it here", async () => {
    const { run, sql, users, works } = await setUp({ userCount: 1 });
    await adopt(run);
    await sql("RENAME USER ? TO ?@'10.0.0.0/8'", [users[0], users[0]]);
    await run.steps.retire(run.step(), { username: users[0], password: "older" });
    await sql("RENAME USER ?@'10.0.0.0/8' TO ?", [users[0], users[0]]);
    expect(await works(run.state.current)).toBe(true);
  });

  it("keeps current through a revocation, in an account that has left rotateUsers.host", async () => {
    const { run, inputs, works } = await setUp({ userCount: 1 });
    await run.rotate();
    inputs.rotateUsers.host = "10.%";
    await run.steps.retireOthers(run.step());
    expect(await works(run.state.current)).toBe(true);
  });

  it("sends a password in the clear only over verified TLS", async () => {
    const { run, inputs } = await setUp();
    const { ca, key } = certificate("IP:127.0.0.1");
    const login = { username: "app", password: "in-the-clear" };
    const attempt = async (ssl) => {
      const tls = ssl ? { cert: ca, key } : undefined;
      const { address, received } = await mysqlProxy(inputs.database, { verdict: () => "ask-in-clear", tls });
      const step = run.step({ inputs: { ...inputs, database: { ...inputs.database, ...address, ssl } } });
      const error = await run.steps.verify(step, login).catch((error) => error);
      return { error, wasSent: Buffer.concat(received).includes(login.password) };
    };
    const withheld = { error: refusal(/in the clear.*database.ssl/), wasSent: false };
    expect(await attempt(false)).toMatchObject(withheld);
    expect(await attempt({ rejectUnauthorized: false })).toMatchObject(withheld);
    expect(await attempt({ ca })).toEqual({ error: undefined, wasSent: true });
  });

  it("asks the host policy, and verifies the server's certificate and name", async () => {
    const { run, sql, inputs } = await setUp();
    await expect(run.prepare({ host: closedHost })).rejects.toThrow("no route to 127.0.0.1");
    const prepareWith = (ssl) => run.prepare({ inputs: { ...inputs, database: { ...inputs.database, ssl } } });
    const serve = async (names) => {
      const { certFile, keyFile, ca } = certificate(names);
      await sql("SET GLOBAL ssl_cert = ?, GLOBAL ssl_key = ?, GLOBAL ssl_ca = ?", [certFile, keyFile, certFile]);
      await sql("ALTER INSTANCE RELOAD TLS");
      return ca;
    };
    await expect(prepareWith(true)).rejects.toMatchObject(refusal(/self-signed.*database.ssl.ca/));
    await prepareWith({ rejectUnauthorized: false });
    const ca = await serve("DNS:db.test,DNS:localhost");
    await expect(prepareWith({ ca })).rejects.toMatchObject(refusal(/altnames.*database.ssl.servername/));
    await prepareWith({ ca, servername: "db.test" });
    inputs.database.ssl = { ca: await serve("IP:127.0.0.1") };
    await run.rotate();
    const [{ file }] = await sql("SELECT @@ssl_cert AS file");
    vi.stubEnv("LOCKKEEPER_CA_FILE", file);
    onTestFinished(() => void vi.unstubAllEnvs());
    await prepareWith(true);
  });
});
