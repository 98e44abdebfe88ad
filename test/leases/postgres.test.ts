import { once } from "node:events";
import { connect as connectSocket, createServer } from "node:net";
import pg from "pg";
import { expect, it, onTestFinished, vi } from "vitest";
import { HOUR, MINUTE } from "../../src/common/duration.js";
import { Resources } from "../../src/contract/resources.js";
import { postgresUser } from "../../src/rotators/postgres/leased-user.js";
import { SqliteStore } from "../../src/store/sqlite.js";
import { postgresTarget } from "../rotators/targets/postgres.js";
import { ask, serve } from "../server/support.js";
import { Cli } from "../support/cli.js";
import { contextAt } from "../support/plug-in-context.js";
import { movableClock, scratch } from "../support/scratch.js";
import { describeWith, startService } from "../support/services.js";
import { lease, refusalOf } from "./support.js";

describeWith(["postgres", "pgbouncer"], "postgres-user", (env) => {
  /** The manager has CREATEROLE and nothing else. */
  async function setUp(inputs = {}) {
    const target = await postgresTarget(env);
    onTestFinished(() => target.close());
    const { sql, manager } = target;
    const role = `${manager}'s "role"`;
    const quoted = pg.escapeIdentifier(role);
    await sql(`REVOKE pg_signal_backend FROM ${manager}; SET ROLE ${manager}; CREATE ROLE ${quoted}; RESET ROLE;
      GRANT CREATE ON SCHEMA public TO ${quoted}`);
    const { database } = target.inputs as any;
    const yaml = (more = {}, address = {}) => {
      const db = {
        "fn::open::postgres-user": { database: { ...database, ...address }, roles: [role], ...inputs, ...more },
      };
      return JSON.stringify({ values: { db, environmentVariables: { PGUSER: "${db.username}" } } }, null, 2);
    };
    const keeper = await scratch({ actor: "Ada O'Neil" });
    await keeper.create("shop/db", yaml());
    const users = async () => {
      const rows = await sql("SELECT rolname FROM pg_roles WHERE shobj_description(oid, 'pg_authid') LIKE $1", [
        `%${manager}%`,
      ]);
      return rows.map(({ rolname }) => rolname);
    };
    const exists = async ({ username }) =>
      (await sql("SELECT FROM pg_roles WHERE rolname = $1", [username])).length > 0;
    return { ...target, keeper, role, quoted, database, yaml, users, exists };
  }

  it("takes two round trips and one flush", async () => {
    const { keeper } = await setUp();
    await lease(keeper);
    // One user a minute signs in, however slow this machine is.
    const spies = [
      vi.spyOn(performance, "now").mockReturnValue(0),
      vi.spyOn(pg.Client.prototype, "query"),
      vi.spyOn(SqliteStore.prototype, "commit"),
    ];
    await lease(keeper);
    const [, queries, commits] = spies.map(({ mock }) => [...mock.calls]);
    for (const spy of spies) spy.mockRestore();
    const flushes = commits.filter(([, options]) => options?.durable !== false);
    expect([queries.length, flushes.length]).toEqual([2, 1]);
  });

  it("has a problem once its manager may sign in and not make users", async () => {
    const { keeper, sql, manager } = await setUp();
    expect((await keeper.status({ verify: true })).problems).toEqual([]);
    await sql(`ALTER ROLE ${manager} NOCREATEROLE`);
    const message = expect.stringContaining("CREATEROLE; mend that");
    expect((await keeper.status({ verify: true })).problems).toMatchObject([{ kind: "manager", message }]);
  });

  it("makes a user with the roles, and an expiry that the server enforces", async () => {
    const { keeper, connect, sql, role, works, database } = await setUp();
    const user = await lease(keeper);
    expect(user.username).toBe(`lk_ada_o_neil_${user.id}`);
    expect(await keeper.text("shop/db")).not.toContain(database.managingUser.password);
    const session = await connect(user);
    expect((await session.query("SELECT pg_has_role($1, 'USAGE') AS has", [role])).rows).toEqual([{ has: true }]);
    await expect(session.query("ALTER ROLE CURRENT_USER VALID UNTIL 'infinity'")).rejects.toThrow("permission denied");
    const validUntil = async () =>
      (
        await sql("SELECT rolvaliduntil FROM pg_roles WHERE rolname = $1", [user.username])
      )[0].rolvaliduntil.toISOString();
    expect(await validUntil()).toBe(user.expiresAt);
    const pass = movableClock();
    pass(MINUTE);
    expect((await keeper.renewLease(user.id)).expiresAt).toBe(await validUntil());
    expect((await validUntil()) > user.expiresAt).toBe(true);
    const resources = new Resources();
    const listed = await postgresUser.leases!.list({
      ...contextAt(0),
      inputs: { database },
      keep: resources.keep,
      warn() {},
    });
    await resources.close();
    expect(listed).toContainEqual({
      username: user.username,
      expiresAt: Date.parse(await validUntil()),
      note: expect.objectContaining({ id: user.id, roles: [role] }),
    });

    // No worker runs here.
    pass(-2 * HOUR);
    await keeper.put("shop/db", 'values.db["fn::open::postgres-user"].roles', "[]");
    expect(await refusalOf(keeper.open("shop/db"))).toContain("cannot sign in");
    expect(await works(user)).toBe(true);
  });

  it("ends sessions, hands over what the user owns in every database, and drops it", async () => {
    const { keeper, connect, sql, manager, role, quoted, database, exists } = await setUp();
    await sql(`CREATE DATABASE ${manager} OWNER ${quoted}`);
    const user = await lease(keeper);
    const there = new pg.Client({ ...database, database: manager, user: user.username, password: user.password });
    await there.on("error", () => {}).connect();
    await there.query(
      "CREATE TABLE kept AS SELECT 1 AS one; ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC",
    );
    const session = await connect(user);
    await session.query(`CREATE FUNCTION ${manager}() RETURNS int LANGUAGE sql AS 'SELECT 1'; CREATE TEMP TABLE t ()`);
    // It holds a lock on its own role.
    await session.query("BEGIN; ALTER ROLE CURRENT_USER PASSWORD 'mine'");

    expect(await keeper.revokeLeases({ ids: [user.id] })).toMatchObject([{ state: "ended" }]);
    expect(await exists(user)).toBe(false);
    for (const each of [session, there]) await expect(each.query("SELECT 1")).rejects.toThrow();
    expect(await sql("SELECT pg_get_userbyid(proowner) AS o FROM pg_proc WHERE proname = $1", [manager])).toEqual([
      { o: role },
    ]);
    const admin = new pg.Client(env.TEST_POSTGRES_URL!.replace(/\/\w+$/, `/${manager}`));
    await admin.connect();
    const { rows } = await admin.query("SELECT one, tableowner FROM kept, pg_tables WHERE tablename = 'kept'");
    await admin.end();
    expect(rows).toEqual([{ one: 1, tableowner: role }]);
  });

  it("hands over to the owner, or with no role to one of its own", async () => {
    const { keeper, connect, sql, manager, yaml } = await setUp();
    await sql(`SET ROLE ${manager}; CREATE ROLE ${manager}_heir; RESET ROLE`);
    for (const [inputs, heir] of [
      [{ owner: `${manager}_heir` }, `${manager}_heir`],
      [{ roles: [] }, `${manager}_leftovers`],
    ]) {
      await keeper.save("shop/db", yaml(inputs));
      const user = await lease(keeper);
      const { oid } = (await (await connect(user)).query("SELECT lo_create(0) AS oid")).rows[0];
      expect(await keeper.revokeLeases({ ids: [user.id] })).toMatchObject([{ state: "ended" }]);
      expect(
        await sql("SELECT pg_get_userbyid(lomowner) AS o FROM pg_largeobject_metadata WHERE oid = $1", [oid]),
      ).toEqual([{ o: heir }]);
    }
  });

  it("drops the rest when one user cannot be dropped, with two workers", async () => {
    const { keeper, sql, users, works, manager } = await setUp();
    const [stuck] = await Promise.all(Array.from({ length: 12 }, () => lease(keeper)));
    // Only its grantor can take this away.
    await sql(`CREATE TABLE ${manager} (); GRANT SELECT ON ${manager} TO ${stuck.username}`);
    movableClock()(HOUR);
    const other = await scratch({ home: keeper.home });
    await Promise.all([keeper.work({ once: true }), other.work({ once: true })]);
    expect([await users(), await works(stuck), await keeper.problems()]).toEqual([[stuck.username], false, ["lease"]]);
    expect((await keeper.leases())[0]!.error).toContain(
      `(privileges for table public.${manager}); the role that granted`,
    );
    await sql(`DROP TABLE ${manager}`);
    await keeper.work({ once: true });
    expect([await users(), await keeper.problems()]).toEqual([[], []]);
  });

  it("refuses a role that is missing, or that leads to the manager", async () => {
    const { keeper, sql, manager, yaml, users } = await setUp();
    expect(await refusalOf(keeper.save("shop/db", yaml({ roles: [manager] })))).toContain("must not be among roles");
    await sql(`CREATE ROLE ${manager}_above IN ROLE ${manager}`);
    for (const [role, message] of [
      ["nobody", 'there is no role "nobody"'],
      [`${manager}_above`, "could act as the manager"],
    ]) {
      await keeper.save("shop/db", yaml({ roles: [role] }));
      expect(await refusalOf(keeper.open("shop/db"))).toContain(message);
    }
    await keeper.save("shop/db", yaml({ owner: "postgres" }));
    expect(await refusalOf(keeper.open("shop/db"))).toContain('through the role "postgres"');
    expect([await users(), await keeper.leases()]).toEqual([[], []]);
  });

  it("drops a user whose database is gone, and ends the lease of one that was dropped by hand", async () => {
    const { keeper, sql, manager, yaml, exists } = await setUp();
    await sql(`CREATE DATABASE ${manager}`);
    await keeper.save("shop/db", yaml({}, { database: manager }));
    const [user, dropped] = [await lease(keeper), await lease(keeper)];
    await sql(`DROP ROLE ${dropped.username}`);
    await expect(keeper.renewLease(dropped.id)).rejects.toMatchObject({ code: "not-found" });
    await sql(`DROP DATABASE ${manager} WITH (FORCE)`);
    expect(await keeper.revokeLeases({ environment: "shop/db" })).toMatchObject([{ id: user.id, state: "ended" }]);
    expect(await exists(user)).toBe(false);
  });

  it("renews with the manager that made the user, and says what its successor needs", async () => {
    const { keeper, sql, manager, yaml, exists } = await setUp();
    const [renewed, stuck] = [await lease(keeper), await lease(keeper)];
    const managingUser = { username: `${manager}_next`, password: "the-next-password" };
    await sql(`CREATE ROLE ${managingUser.username} LOGIN CREATEROLE PASSWORD '${managingUser.password}'`);
    await keeper.save("shop/db", yaml({}, { managingUser }));
    movableClock()(MINUTE);
    await keeper.renewLease(renewed.id);
    expect(await keeper.revokeLeases({ ids: [renewed.id] })).toMatchObject([{ state: "ended" }]);
    await sql(`ALTER ROLE ${manager} NOLOGIN`);
    const fresh = await scratch({ home: keeper.home });
    const [{ error }] = await fresh.revokeLeases({ ids: [stuck.id] });
    // Before version 16, any manager may.
    if (error) await sql(/run (GRANT .* OPTION) as a superuser/.exec(error)![1]!);
    await fresh.work({ once: true });
    await sql(`ALTER ROLE ${manager} LOGIN`);
    expect(await exists(stuck)).toBe(false);
  });

  it("leaves no user when CREATE ROLE arrives after its lease was given up", async () => {
    const { keeper, yaml, database, sql, users } = await setUp();
    let deliver: (() => void) | undefined;
    const proxy = createServer((near) => {
      const far = connectSocket(database.port, database.host).on("error", () => {});
      far.pipe(near.on("error", () => {}));
      near.on("data", (data) => {
        if (!data.includes("CREATE ROLE")) return void far.write(data);
        deliver = () => far.end(data);
        near.destroy();
      });
      near.on("end", () => far.end());
    }).listen(0, "127.0.0.1");
    await once(proxy, "listening");
    onTestFinished(() => void proxy.close());
    await keeper.save("shop/db", yaml({}, { port: (proxy.address() as any).port }));
    const opening = refusalOf(keeper.open("shop/db"));
    const isWaiting = async () =>
      (await sql("SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted")).length > 0;
    await vi.waitUntil(isWaiting, { timeout: 10_000 });
    deliver!();
    expect(await opening).toContain("did not answer");
    expect([await users(), await keeper.leases()]).toEqual([[], []]);
    expect(await keeper.audit({ action: "lease.end" })).toMatchObject([{ details: { reason: "abandoned" } }]);
  });

  it("works through PgBouncer", async () => {
    const { keeper, yaml, exists } = await setUp();
    const pooler = await startService("pgbouncer", env);
    onTestFinished(() => pooler.stop());
    const url = new URL(pooler.env.TEST_PGBOUNCER_URL!);
    const poolerAdmin = { username: url.username, password: url.password };
    await keeper.save("shop/db", yaml({}, { port: Number(url.port), poolerAdmin }));
    const user = await lease(keeper);
    const session = new pg.Client({
      host: url.hostname,
      port: Number(url.port),
      database: "postgres",
      user: user.username,
      password: user.password,
    });
    await session.on("error", () => {}).connect();
    await session.query("SELECT 1");
    expect(await keeper.revokeLeases({ ids: [user.id] })).toMatchObject([{ state: "ended" }]);
    expect(await exists(user)).toBe(false);
    await expect(session.query("SELECT 1")).rejects.toThrow();
  });

  it("keeps to a server's outbound rules, and is dropped by its worker", async () => {
    const { keeper, yaml, users } = await setUp();
    const closed = await serve({ outbound: ["db.example.com"] }, { home: keeper.home });
    expect((await ask(closed.url, "GET /api/v1/values/shop/db", closed.token)).text).toContain("outbound list");
    await closed.close();
    expect(await keeper.leases()).toEqual([]);
    const server = await serve({ worker: true });
    onTestFinished(() => server.close());
    await server.admin.create("shop/db", yaml({ ttl: "3s" }));
    await lease(server.admin);
    await vi.waitUntil(async () => (await server.admin.leases()).length === 0, { timeout: 20_000 });
    expect(await users()).toEqual([]);
  });

  it("is listed and revoked by the CLI, and released when `run` ends, also by a signal", async () => {
    const { keeper, users } = await setUp();
    const cli = new Cli({ LOCKKEEPER_HOME: keeper.home });
    const running = cli.start(["run", "shop/db", "--", "sh", "-c", "echo started; exec sleep 60"]);
    await running.until("started");
    const other = await lease(keeper);
    expect(await cli.json(["lease", "ls", "shop/db", "--json"])).toMatchObject([{ holder: "ada" }, { id: other.id }]);
    expect(await cli.ok(["lease", "revoke", other.username])).toBe(`Dropped ${other.username}.\n`);
    expect(await cli.run(["open", "shop/db", "-f", "github-actions"], { env: { GITHUB_ENV: "" } })).toMatchObject({
      status: 1,
    });
    running.child.kill("SIGTERM");
    expect(await running.done).toMatchObject({ signal: "SIGTERM", stderr: "" });
    expect(await users()).toEqual([]);
  });

  it("is renewed by `run --watch`, and replaced with a restart before its maximum", async () => {
    const { keeper, users } = await setUp({ ttl: "12s", maxTtl: "13s" });
    const script = "echo $PGUSER; [ -e started ] && exit; touch started; exec sleep 60";
    const { status, stdout } = await new Cli({ LOCKKEEPER_HOME: keeper.home }).run([
      "run",
      "shop/db",
      "--watch",
      "--",
      "sh",
      "-c",
      script,
    ]);
    expect([status, new Set(stdout.match(/^lk_ada_\w+$/gm)).size, await users()]).toEqual([0, 2, []]);
    expect(await keeper.audit({ action: "lease.renew" })).not.toEqual([]);
  });
});
