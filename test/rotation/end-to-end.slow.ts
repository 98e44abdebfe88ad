// The main job, through the real CLI, on a real PostgreSQL.
import { chmodSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, it, onTestFinished, vi } from "vitest";
import { postgresTarget } from "../rotators/targets/postgres.js";
import { MANAGER_PASSWORD } from "../rotators/targets/target.js";
import { Cli, cliEntry } from "../support/cli.js";
import { storedBytes } from "../support/scratch.js";
import { describeWith } from "../support/services.js";

vi.setConfig({ testTimeout: 240_000 });

describeWith(["postgres"], "rotating a PostgreSQL password with the CLI", (env) => {
  async function setUp() {
    const target = await postgresTarget(env);
    onTestFinished(() => target.close());
    const { host, port } = target.inputs.database;
    const cli = new Cli();
    await cli.init(
      "shop/db",
      `# Written for Pulumi ESC.
values:
  db:
    fn::rotate::postgres:
      inputs:
        database:
          host: ${host}   # loopback
          port: ${port}
          database: postgres
          managingUser:
            username: ${target.manager}
            password:
              fn::secret: ${JSON.stringify(MANAGER_PASSWORD)}
        rotateUsers:
          username1: ${target.users[0]}
          username2: ${target.users[1]}

  # For psql.
  environmentVariables:
    PGHOST: ${host}
    PGPORT: ${port}
    PGDATABASE: 'postgres'
`,
    );
    const open = async () => (await cli.json(["open", "shop/db"])).db;
    return { target, cli, open };
  }

  it("is not green when current is about to expire, or the manager's password is wrong", async () => {
    const { target, cli, open } = await setUp();
    await cli.ok(["env", "rotate", "shop/db"]);
    const { username } = (await open()).current;
    const kindsAfter = async (statement: string) => {
      await target.sql(statement);
      return JSON.parse((await cli.run(["status", "--verify", "--json"])).stdout).problems.map(({ kind }) => kind);
    };
    const tomorrow = new Date(Date.now() + 86_400_000).toISOString();
    expect(await kindsAfter(`ALTER ROLE ${username} VALID UNTIL '${tomorrow}'`)).toEqual(["expiring"]);
    expect(await kindsAfter(`ALTER ROLE ${username} VALID UNTIL 'infinity'`)).toEqual([]);
    expect(await kindsAfter(`ALTER ROLE ${target.manager} PASSWORD 'another'`)).toEqual(["manager"]);
  });

  it("alternates two users whose logins psql accepts, and leaves no password in the store or the log", async () => {
    const { target, cli, open } = await setUp();
    await target.sql("ALTER SYSTEM SET log_statement = 'ddl'");
    await target.sql("SELECT pg_reload_conf()");
    const stored = () => cli.ok(["env", "get", "shop/db", "--definition"]);
    const before = await stored();
    const psql = async (slot) => {
      const login = [`PGUSER=\${db.${slot}.username}`, `PGPASSWORD=\${db.${slot}.password}`];
      return (
        await cli.ok([
          "run",
          "shop/db",
          "--",
          "env",
          ...login,
          join(env.TEST_POSTGRES_BIN, "psql"),
          "-XAtwc",
          "SELECT current_user",
        ])
      ).trim();
    };

    const passwords = [MANAGER_PASSWORD];
    for (const turn of [0, 1, 2]) {
      expect(await cli.ok(["env", "rotate", "shop/db", "--force"])).toContain(
        `New revision '${turn + 2}' was created.`,
      );
      expect(await psql("current")).toBe(target.users[turn % 2]);
      if (turn > 0) expect(await psql("previous")).toBe(target.users[(turn + 1) % 2]);
      passwords.push((await open()).current.password);
      expect((await stored()).replace(/^ {6}state:\n( {8}.*\n)+/m, "")).toBe(before);
    }

    const log = readFileSync(env.TEST_POSTGRES_LOG, "utf8");
    expect(log).toContain(`ALTER ROLE "${target.users[0]}" PASSWORD`);
    for (const password of passwords) {
      expect(log).not.toContain(password);
      expect(storedBytes(cli.home)).not.toContain(Buffer.from(password).toString("latin1"));
    }
  });

  it("refuses to take over a user that is in use until it is adopted, and ends its sessions on a leak", async () => {
    const { target, cli, open } = await setUp();
    const inUse = { username: target.users[0], password: "in-use-since-2019" };
    await target.sql(`ALTER ROLE ${inUse.username} PASSWORD '${inUse.password}'`);
    const session = await target.connect(inUse);
    expect(await cli.run(["env", "rotate", "shop/db"])).toMatchObject({ status: 1 });
    expect(await target.works(inUse)).toBe(true);

    await cli.ok(["env", "adopt", "shop/db", "db"], { input: JSON.stringify(inUse) });
    await cli.ok(["env", "rotate", "shop/db"]);
    const rotated = await open();
    expect(rotated).toMatchObject({ current: { username: target.users[1] }, previous: inUse });

    await cli.ok(["env", "rotate", "shop/db", "--revoke", "--end-sessions"]);
    const revoked = await open();
    expect(await Promise.all([inUse, rotated.current, revoked.current].map(target.works))).toEqual([
      false,
      false,
      true,
    ]);
    await expect(session.query("SELECT 1")).rejects.toThrow();
  });

  it("warns of a session that a revocation leaves, and notices when it sets its password back", async () => {
    const { target, cli, open } = await setUp();
    await target.sql(`ALTER ROLE ${target.manager} SUPERUSER`);
    await cli.ok(["env", "rotate", "shop/db"]);
    const leaked = (await open()).current;
    const session = await target.connect(leaked);
    expect((await cli.run(["env", "rotate", "shop/db", "--revoke"])).stderr).toContain("1 open session");
    await cli.ok(["status", "--verify"]);

    await session.query(`ALTER ROLE ${leaked.username} PASSWORD '${leaked.password}'`);
    const { status, stdout, stderr } = await cli.run(["status", "--verify"]);
    expect([status, stdout + stderr]).toEqual([1, expect.stringContaining("has set one again")]);
    await cli.ok(["env", "rotate", "shop/db", "--revoke", "--end-sessions"]);
    await cli.ok(["status", "--verify"]);
    expect(await target.works(leaked)).toBe(false);
  });

  it("serves the other user once a role is renamed, and then revokes the renamed role's password", async () => {
    const { target, cli, open } = await setUp();
    for (const _ of [1, 2]) await cli.ok(["env", "rotate", "shop/db", "--force"]);
    const { current, previous } = await open();
    const username = `${current.username}_new`;
    await target.sql(`ALTER ROLE ${current.username} RENAME TO ${username}`);
    await cli.ok(["env", "set", "shop/db", 'db["fn::rotate::postgres"].inputs.rotateUsers.username2', username]);
    expect(await open()).toEqual({ current: previous });
    await cli.ok(["env", "rotate", "shop/db", "--revoke"]);
    const logins = [(await open()).current, previous, { ...current, username }];
    expect(await Promise.all(logins.map(target.works))).toEqual([true, false, false]);
  });

  it("loses no edit and no credential among twenty processes", async () => {
    const { target, cli, open } = await setUp();
    const commands = Array.from({ length: 20 }, (_, index) =>
      index % 2 ? ["env", "rotate", "shop/db", "--force"] : ["env", "set", "shop/db", `edits.k${index}`, String(index)],
    );
    await Promise.all(commands.map((command) => cli.ok(command)));
    expect(Object.values(await cli.json(["open", "shop/db", "edits"])).sort()).toEqual(
      commands.flatMap((_, index) => (index % 2 ? [] : index)).sort(),
    );
    const { current, previous } = await open();
    expect([await target.works(current), await target.works(previous)]).toEqual([true, true]);
    expect((await cli.json(["env", "version", "history", "shop/db", "--json"])).revisions.length).toBe(21);
    await cli.ok(["audit", "--verify"]);
  });

  it("is taken over at once after kill -9, with the journalled credential", async () => {
    const { target, cli, open } = await setUp();
    for (const _ of [1, 2]) await cli.ok(["env", "rotate", "shop/db"]);
    const before = await open();
    await target.sql(`BEGIN; ALTER ROLE ${target.users[0]} CONNECTION LIMIT 50`);
    const victim = cli.start(["env", "rotate", "shop/db", "--force"]);
    await vi.waitFor(
      async () => expect(await target.sql("SELECT FROM pg_locks WHERE NOT granted")).toHaveLength(1),
      60_000,
    );
    victim.child.kill("SIGKILL");
    await victim.done;
    await target.sql("ROLLBACK");

    expect(await open()).toEqual({ current: before.current });
    expect((await cli.run(["status"])).status).toBe(1);
    await cli.ok(["worker", "--once"]);
    const after = await open();
    expect([after.previous, await target.works(after.current), await target.works(after.previous)]).toEqual([
      before.current,
      true,
      true,
    ]);
    await cli.ok(["status", "--verify"]);
  });

  it("touches no target when the disk is full or the store is read-only", async () => {
    const { target, cli, open } = await setUp();
    for (const _ of [1, 2]) await cli.ok(["env", "rotate", "shop/db"]);
    const rotate = `${process.execPath} ${cliEntry()} env rotate shop/db --force`;

    // A limit on file size fails writes as a full disk does. Each step lets the run get a little further.
    const outcomes = new Set();
    for (let kibibytes = 8; ; kibibytes += 8) {
      const untouched = await target.live();
      const { status, stderr } = await cli.shell(
        `trap '' XFSZ; ulimit -f ${kibibytes}; LOCKKEEPER_TIMEOUT=2s ${rotate}`,
      );
      const touched = String(await target.live()) !== String(untouched);
      const { current, previous = current } = await open();
      expect([await target.works(current), await target.works(previous)]).toEqual([true, true]);
      if (status !== 0) expect(stderr).toContain("cannot use the store");
      outcomes.add(`${status} ${touched}`);
      if (status === 0 || touched) break;
    }
    expect(outcomes).toContain("1 false");
    await cli.ok(["worker", "--once"]);
    const before = [await target.live(), await open()];

    const files = [cli.home, ...readdirSync(cli.home).map((name) => join(cli.home, name))];
    const modes = files.map((file) => statSync(file).mode);
    for (const [index, file] of files.entries()) chmodSync(file, modes[index] & 0o500);
    // Root may write anywhere until it gives that right up.
    const asUser = process.getuid?.() === 0 ? "setpriv --bounding-set=-dac_override --inh-caps=-dac_override " : "";
    const refused = await cli.shell(asUser + rotate);
    for (const [index, file] of files.entries()) chmodSync(file, modes[index]);
    expect(refused).toMatchObject({ status: 1, stderr: expect.stringContaining("cannot use the store") });
    expect([await target.live(), await open()]).toEqual(before);
  });
});
