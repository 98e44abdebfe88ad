import { expect, it, onTestFinished } from "vitest";
import { HOUR, MINUTE } from "../../src/common/duration.js";
import { mysqlUser } from "../../src/rotators/mysql/leased-user.js";
import { mysqlTarget } from "../rotators/targets/mysql.js";
import { contextAt } from "../support/plug-in-context.js";
import { movableClock, scratch } from "../support/scratch.js";
import { describeWith } from "../support/services.js";
import { lease, refusalOf } from "./support.js";

describeWith(["mysql"], "mysql-user", (env) => {
  async function setUp() {
    const target = await mysqlTarget(env);
    onTestFinished(() => target.close());
    const { sql, manager } = target;
    const role = `${manager}'r`;
    await sql("CREATE ROLE ?", [role]);
    await sql("GRANT ALL ON test.* TO ?", [role]);
    await sql("GRANT ? TO ? WITH ADMIN OPTION", [role, manager]);
    const inputs = { database: (target.inputs as any).database, roles: [role] };
    const yaml = (more = {}) =>
      JSON.stringify({ values: { db: { "fn::open::mysql-user": { ...inputs, ...more } } } }, null, 2);
    const keeper = await scratch({ actor: "someone.with.a.long.name@example.com" });
    await keeper.create("shop/db", yaml());
    const exists = async ({ username }) =>
      (await sql("SELECT 1 FROM mysql.user WHERE User = ?", [username])).length > 0;
    return { ...target, keeper, role, yaml, inputs, exists };
  }

  it("makes a user with its roles active, renews it, and at its expiry ends its sessions and drops it", async () => {
    const { keeper, connect, exists, inputs, manager } = await setUp();
    const user = await lease(keeper);
    expect(user.username).toBe(`lk_someone_with_a_l_${user.id}`);
    const session = await connect(user);
    await session.query(`CREATE TABLE ${manager} (one int)`);
    const pass = movableClock();
    pass(30 * MINUTE);
    const { expiresAt } = await keeper.renewLease(user.id);
    expect(await mysqlUser.leases!.list({ ...contextAt(0), inputs } as any)).toMatchObject([
      { username: user.username, expiresAt: Date.parse(expiresAt), note: { id: user.id } },
    ]);
    pass(HOUR - MINUTE);
    await keeper.work({ once: true });
    await session.query("SELECT 1");
    pass(MINUTE);
    expect(await keeper.work({ once: true })).toMatchObject({ failures: 0 });
    await expect(session.query("SELECT 1")).rejects.toThrow();
    expect([await exists(user), await keeper.problems()]).toEqual([false, []]);
  });

  it.each(["CREATE USER", "CONNECTION_ADMIN"])("has a problem once its manager has lost %s", async (right) => {
    const { keeper, sql, manager } = await setUp();
    expect((await keeper.status({ verify: true })).problems).toEqual([]);
    await sql(`REVOKE ${right} ON *.* FROM ?`, [manager]);
    const message = expect.stringContaining(right);
    expect((await keeper.status({ verify: true })).problems).toMatchObject([{ kind: "manager", message }]);
  });

  it("ends the lease of a user that was dropped by hand", async () => {
    const { keeper, sql } = await setUp();
    const { id, username } = await lease(keeper);
    await sql("DROP USER ?", [username]);
    await expect(keeper.renewLease(id)).rejects.toMatchObject({ code: "not-found" });
    expect(await keeper.leases()).toEqual([]);
  });

  it("hands what the user defined to its role, once the manager may", async () => {
    const { keeper, connect, sql, exists, works, manager: name, role, users } = await setUp();
    await sql("SET GLOBAL log_bin_trust_function_creators = 1");
    const user = await lease(keeper);
    const session = await connect(user);
    for (const statement of [
      `CREATE TABLE ${name} (one int)`,
      `CREATE VIEW ${name}_v AS SELECT one FROM ${name}`,
      `CREATE EVENT ${name}_e ON SCHEDULE EVERY 1 YEAR DISABLE COMMENT 'it''s' DO SELECT 1`,
      `CREATE TRIGGER ${name}_t BEFORE INSERT ON ${name} FOR EACH ROW SET NEW.one = NEW.one + 1`,
      "SET sql_mode = 'ANSI_QUOTES'",
      `CREATE PROCEDURE ${name}_p() BEGIN INSERT INTO "${name}" VALUES (1); END`,
    ])
      await session.query(statement);
    await sql(`GRANT EXECUTE ON PROCEDURE test.${name}_p TO ?`, [users[0]]);

    expect(await keeper.revokeLeases({ ids: [user.id] })).toMatchObject([
      { state: "ending", error: expect.stringContaining("definer") },
    ]);
    await expect(works(user)).rejects.toThrow("locked");
    await sql("GRANT SELECT ON test.* TO ?", [name]);
    expect((await keeper.revokeLeases({ ids: [user.id] }))[0]!.error).toContain("run GRANT ALL ON `test`.*");
    await sql("GRANT ALL ON test.* TO ? WITH GRANT OPTION", [name]);
    const isRecent = (await sql("SHOW PRIVILEGES")).some(({ Privilege }) => Privilege === "SET_ANY_DEFINER");
    await sql(`GRANT ${isRecent ? "SET_ANY_DEFINER" : "SET_USER_ID"}, SHOW_ROUTINE ON *.* TO ?`, [name]);
    expect(await keeper.revokeLeases({ ids: [user.id] })).toEqual([expect.objectContaining({ state: "ended" })]);
    expect(await exists(user)).toBe(false);
    for (const kind of ["VIEWS", "EVENTS", "TRIGGERS", "ROUTINES"])
      expect(await sql(`SELECT 1 FROM information_schema.${kind} WHERE DEFINER = ?`, [`${role}@%`]), kind).toHaveLength(
        1,
      );
    await sql(`CALL ${name}_p()`);
    expect(await sql(`SELECT one FROM ${name}_v`)).toEqual([{ one: 2 }]);
    expect(await sql("SELECT User FROM mysql.procs_priv WHERE Routine_name = ?", [`${name}_p`])).toContainEqual({
      User: users[0],
    });
  });

  it("makes no user with a role that it may not grant, or whose sessions it could not end", async () => {
    const { keeper, sql, manager, yaml, users } = await setUp();
    const count = async () => (await sql("SELECT 1 FROM mysql.user WHERE User LIKE 'lk\\_%'")).length;
    const before = await count();
    for (const role of ["nobody", users[0]]) {
      await keeper.save("shop/db", yaml({ roles: [role] }));
      expect(await refusalOf(keeper.open("shop/db"))).toContain("refused");
    }
    await keeper.save("shop/db", yaml({ roles: [] }));
    expect(await keeper.revokeLeases({ ids: [(await lease(keeper)).id] })).toMatchObject([{ state: "ended" }]);
    await sql("REVOKE CONNECTION_ADMIN ON *.* FROM ?", [manager]);
    expect(await refusalOf(keeper.open("shop/db"))).toContain("GRANT PROCESS, CONNECTION_ADMIN");
    expect([await count(), await keeper.leases()]).toEqual([before, []]);
  });
});
