// The rows for PostgreSQL. The manager has CREATEROLE and is no superuser.
import pg from "pg";
import { expect, onTestFinished, vi } from "vitest";
import { postgresTarget } from "../targets/postgres.js";
import { eventually, hostRules, offerTls, pgBouncer, standby, tenantProxy } from "./postgres-servers.js";
import { END_SESSIONS, ENVIRONMENT, REVOKE, ROTATE, type Setting } from "./table.js";

type Row = Setting<Awaited<ReturnType<typeof postgresTarget>>>;

/** Before PostgreSQL 15 everybody may create tables, which would draw a warning in every row. */
export async function hardenedTarget(env) {
  const target = await postgresTarget(env);
  await target.sql("REVOKE CREATE ON SCHEMA public FROM PUBLIC");
  return target;
}

/** For a row that waits until its time is up. */
const SHORT = "4s";

/** After two rotations $A is next, and $B is current. $M is the manager, whose sessions start afresh. */
const run =
  (text: string) =>
  async ({ sql, users, manager }) => {
    await sql(text.replaceAll("$A", users[0]).replaceAll("$B", users[1]).replaceAll("$M", manager));
    await sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = $1", [manager]);
  };

/** Runs the SQL of one dry run, after which there must be nothing to find, and both twins must work. */
async function mend({ sql, findings, keeper, served, works }) {
  await sql(findings.map(({ fix }) => fix).join("\n"));
  await sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'lockkeeper'");
  expect((await keeper.dryRun(ENVIRONMENT)).subjects.flatMap((subject) => subject.findings)).toEqual([]);
  expect(await keeper.turn(ENVIRONMENT)).toEqual({ it: "succeeded" });
  expect(await works((await served()).current)).toBe(true);
}

const refusedBySql = (name: string, text: string, says: RegExp, more?: Partial<Row>): Row => ({
  name,
  commands: [ROTATE],
  arrange: run(text),
  passes: false,
  says,
  lift: mend,
  ...more,
});

const withRules = (...rules: string[]): Partial<Row> => ({
  async arrange({ sql, users, manager, notes }) {
    const named = rules.map((rule) => rule.replace("$A", users[0]!).replace("$B", users[1]!).replace("$M", manager));
    notes.restore = await hostRules(sql, ...named);
    await run("SELECT")({ sql, users, manager });
  },
  lift: ({ notes }) => notes.restore(),
});

const role = (name: string) => `DO $$ BEGIN CREATE ROLE ${name}; EXCEPTION WHEN duplicate_object THEN END $$`;
const isClosed = (session) => expect(session.query("SELECT 1")).rejects.toThrow();

/** Runs `text` in the database that is named after $A. */
async function inOtherDatabase({ inputs, users }, { username, password }, text: string) {
  const { host, port } = inputs.database;
  const client = new pg.Client({ host, port, database: users[0], user: username, password });
  await client.connect();
  return (await client.query(text).finally(() => client.end())).rows;
}

export const ON_ONE_SERVER: Row[] = [
  { name: "a plain primary", commands: [ROTATE, REVOKE], passes: true },
  {
    name: "the leaked role has expired",
    commands: [REVOKE],
    arrange: run("ALTER ROLE $B VALID UNTIL '2001-01-01'"),
    passes: true,
    lift: run("ALTER ROLE $B VALID UNTIL 'infinity'"),
  },
  {
    name: "the leaked role may not log in",
    commands: [REVOKE],
    arrange: run("ALTER ROLE $B NOLOGIN"),
    passes: true,
    lift: run("ALTER ROLE $B LOGIN"),
  },
  {
    name: "a host rule rejects the leaked role",
    commands: [REVOKE],
    ...withRules("host all $B all reject"),
    passes: true,
  },
  {
    name: "the leaked role is let in without a password",
    commands: [REVOKE],
    ...withRules("host all $B all trust"),
    passes: false,
    failsLate: true,
    says: /a revoked one still signs in/,
    after: async ({ older, works }) => expect(await works(older[1])).toBe(false),
  },
  {
    name: "a host rule rejects the next role",
    commands: [ROTATE],
    ...withRules("host all $A all reject"),
    passes: false,
    says: /pg_hba.conf rejects/,
  },
  {
    name: "the next role needs TLS",
    commands: [ROTATE],
    ...withRules("hostnossl all $A all reject"),
    passes: false,
    says: /set database.ssl/,
  },
  {
    name: "the manager is asked for its password in the clear",
    commands: [ROTATE],
    ...withRules("host all $M all password"),
    passes: false,
    says: /in the clear.*allowCleartextPassword/,
  },
  {
    name: "a password in the clear, by choice",
    commands: [ROTATE],
    prepare: ({ inputs }) => Object.assign(inputs.database, { allowCleartextPassword: true }),
    ...withRules("host all $M all password", "host all $A all password"),
    passes: true,
  },
  {
    name: "a password in the clear, over verified TLS",
    commands: [ROTATE],
    prepare: async ({ inputs, sql }) => Object.assign(inputs.database, { ssl: await offerTls(sql, "db.test") }),
    ...withRules("host all $M all password", "host all $A all password"),
    passes: true,
  },
  refusedBySql("the manager is read-only", "ALTER ROLE $M SET default_transaction_read_only = on", /read-only/),
  refusedBySql("the next role has no connections", "ALTER ROLE $A CONNECTION LIMIT 0", /connection limit of 0/, {
    lift: run("ALTER ROLE $A CONNECTION LIMIT -1"),
  }),
  refusedBySql(
    "the next role expires before the next run",
    `ALTER ROLE $A VALID UNTIL '${new Date(Date.now() + 86_400_000).toISOString()}'`,
    /expires at/,
    {
      prepare: async ({ keeper, save }) => {
        await save();
        await keeper.createSchedule(ENVIRONMENT, { every: "30d" });
      },
    },
  ),
  refusedBySql(
    "a migration has given the current role a table and a policy",
    "CREATE TABLE $B (id int); GRANT SELECT ON $B TO $B; CREATE POLICY own ON $B TO $B USING (true)",
    /lacks privileges/,
  ),
  {
    name: "the leaked role has a privilege that its twin lacks",
    commands: [REVOKE, { ...REVOKE, force: true }],
    arrange: run("ALTER ROLE $B CREATEDB"),
    passes: ({ force }) => force === true,
    says: ({ force }) => (force ? /lacks attributes/ : /lacks attributes.*pass --force/),
  },
  {
    name: "the twins differ in their settings",
    commands: [ROTATE],
    arrange: run(`ALTER ROLE $B SET statement_timeout = '5s'; ALTER ROLE $B CONNECTION LIMIT 9;
      ALTER ROLE $A IN DATABASE postgres SET search_path = "$user", "a"";b", public; ALTER ROLE $A SET app.tenant = 'it''s'`),
    passes: true,
    says: /differ in app.tenant, search_path, statement_timeout, CONNECTION LIMIT/,
    after: mend,
  },
  {
    name: "there is one legacy user, who owns everything",
    commands: [ROTATE],
    rotations: 0,
    async arrange(scene) {
      await run(`DROP ROLE $B; ALTER ROLE $A PASSWORD 'legacy' CREATEDB; CREATE SCHEMA $A AUTHORIZATION $A;
        CREATE TABLE $A.orders (id serial); ALTER TABLE $A.orders OWNER TO $A; ALTER ROLE $A SET work_mem = '9MB'`)(
        scene,
      );
      await scene.keeper.adopt(ENVIRONMENT, "it", { username: scene.users[0]!, password: "legacy" });
    },
    passes: false,
    says: /does not exist.*CREATE ROLE/,
    async after(scene) {
      await mend(scene);
      const { current, previous } = await scene.served();
      const [twin, legacy] = [await scene.connect(current), await scene.connect(previous)];
      await twin.query("ALTER TABLE orders ADD note text; INSERT INTO orders DEFAULT VALUES; CREATE TABLE made ()");
      await legacy.query("ALTER TABLE made ADD note text");
      expect((await twin.query("SHOW work_mem")).rows).toEqual([{ work_mem: "9MB" }]);
    },
  },
  {
    name: "there is one legacy user, whose application is in another database",
    commands: [ROTATE],
    rotations: 0,
    async arrange(scene) {
      await run("CREATE DATABASE $A OWNER $A")(scene);
      await run(`DROP ROLE $B; ALTER ROLE $A PASSWORD 'legacy'; ALTER ROLE $A SET statement_timeout = '5s';
        ALTER ROLE $A IN DATABASE $A SET work_mem = '9MB'`)(scene);
      await scene.keeper.adopt(ENVIRONMENT, "it", { username: scene.users[0]!, password: "legacy" });
    },
    passes: false,
    says: /does not exist.*CREATE ROLE/,
    async after(scene) {
      await mend(scene);
      const { current, previous } = await scene.served();
      const settings = "SELECT current_setting('statement_timeout') AS timeout, current_setting('work_mem') AS memory";
      expect(await inOtherDatabase(scene, current, settings)).toEqual([{ timeout: "5s", memory: "9MB" }]);
      await inOtherDatabase(scene, current, "CREATE TABLE made ()");
      await inOtherDatabase(scene, previous, "ALTER TABLE made ADD note text");
    },
  },
  {
    name: "a twin that acts as the legacy user in the named database alone, and has made a table in another",
    commands: [ROTATE],
    async arrange(scene) {
      await run("CREATE DATABASE $A OWNER $A")(scene);
      await run("GRANT $A TO $B; ALTER ROLE $B IN DATABASE postgres SET role = $A")(scene);
      await inOtherDatabase(scene, scene.older[1], "CREATE TABLE made ()");
    },
    passes: false,
    says: /owns objects in the database .* that its twin is denied/,
  },
  {
    name: "the current role has a temporary table in another database",
    commands: [ROTATE],
    async arrange({ inputs, older, ...scene }) {
      await run("CREATE DATABASE $A")(scene);
      const { host, port } = inputs.database;
      const { username: user, password } = older[1];
      const client = new pg.Client({ host, port, database: scene.users[0], user, password });
      await client.connect();
      onTestFinished(() => client.end());
      await client.query("CREATE TEMPORARY TABLE scratch ()");
    },
    passes: true,
  },
  ...["", "IN DATABASE postgres", "IN DATABASE template1"].map((where) =>
    refusedBySql(
      `the next role is read-only ${where || "everywhere"}`,
      `ALTER ROLE $A ${where} SET default_transaction_read_only = on`,
      /could not write as it.*RESET default_transaction_read_only/,
    ),
  ),
  {
    name: "the role that is being left is read-only",
    commands: [ROTATE],
    arrange: run("ALTER ROLE $B SET default_transaction_read_only = on"),
    passes: true,
    says: /RESET default_transaction_read_only/,
    after: mend,
  },
  {
    name: "the next role is at its limit, and stays there",
    commands: [ROTATE],
    async arrange(scene) {
      scene.inputs.timeout = SHORT;
      await run("ALTER ROLE $A CONNECTION LIMIT 1; ALTER ROLE $B CONNECTION LIMIT 1")(scene);
      await eventually(() => scene.connect(scene.older[0]));
    },
    passes: false,
    says: /too many connections/,
    lift: run("ALTER ROLE $A CONNECTION LIMIT -1; ALTER ROLE $B CONNECTION LIMIT -1"),
  },
  {
    name: "the manager has one connection, which is taken for a while",
    commands: [REVOKE],
    async arrange(scene) {
      await run("ALTER ROLE $M CONNECTION LIMIT 1")(scene);
      const session: any = await eventually(() => scene.connect(scene.inputs.database.managingUser));
      setTimeout(() => session.end(), 500);
    },
    passes: true,
  },
  {
    name: "the manager may not end the open sessions",
    commands: [END_SESSIONS],
    async arrange(scene) {
      scene.inputs.timeout = SHORT;
      await run("REVOKE pg_signal_backend FROM $M")(scene);
      await scene.connect(scene.older[1]);
    },
    passes: false,
    failsLate: true,
    says: /GRANT pg_signal_backend/,
  },
  {
    name: "a password policy, and a plain password",
    commands: [REVOKE],
    async prepare(scene) {
      Object.assign(scene.inputs.database, { passwordFormat: "plain", allowCleartextPassword: true });
      await run("ALTER ROLE $M SET session_preload_libraries = passwordcheck")(scene);
    },
    passes: true,
  },
  {
    name: "a plain password without verified TLS",
    commands: [ROTATE],
    arrange: ({ inputs }) => Object.assign(inputs.database, { passwordFormat: "plain" }),
    passes: false,
    says: /in the clear/,
  },
  {
    name: "a look-alike of Neon",
    commands: [END_SESSIONS],
    async prepare({ inputs, sql, notes }) {
      inputs.database.ssl = await offerTls(sql, "ep-test.neon.tech");
      notes.queries = vi.spyOn(pg.Client.prototype, "query");
      onTestFinished(() => notes.queries.mockRestore());
    },
    passes: true,
    after({ notes }) {
      const writes = notes.queries.mock.calls
        .map(([text]) => text)
        .filter((text) => /ALTER ROLE \S+ PASSWORD/.test(text));
      expect(writes.length).toBeGreaterThan(3);
      expect(writes.filter((text) => /PASSWORD (NULL|E'SCRAM)/.test(text))).toEqual([]);
    },
  },
  {
    name: "a look-alike of Supabase's pooler",
    commands: [END_SESSIONS],
    async prepare(scene) {
      const { database, rotateUsers } = scene.inputs;
      const direct = { host: database.host, port: database.port };
      Object.assign(database, await tenantProxy(direct, ".project"), { loginSuffix: ".project", verifyAt: [direct] });
      database.managingUser.username += ".project";
      for (const key of ["username1", "username2"]) rotateUsers[key] += ".project";
      const { works } = scene;
      scene.works = ({ username, password }) => {
        expect(username).toMatch(/\.project$/);
        return works({ username: username.replace(".project", ""), password });
      };
    },
    passes: true,
  },
  refusedBySql(
    "a look-alike of RDS that restricts passwords",
    `${role("rds_password")}; ALTER ROLE $M SET rds.restrict_password_commands = on`,
    /GRANT rds_password/,
  ),
  refusedBySql("a look-alike of RDS with an IAM user", `${role("rds_iam")}; GRANT rds_iam TO $A`, /REVOKE rds_iam/, {
    lift: undefined,
  }),
];

/** passwordcheck has had a setting since PostgreSQL 18. */
export const STRICT_POLICY: Row = {
  name: "a password policy that only the write meets",
  commands: [ROTATE],
  prepare: ({ inputs }) => Object.assign(inputs.database, { passwordFormat: "plain", allowCleartextPassword: true }),
  arrange: run(
    "ALTER ROLE $M SET session_preload_libraries = passwordcheck; ALTER ROLE $M SET passwordcheck.min_password_length = 99",
  ),
  passes: false,
  says: /password is too short/,
  unwatched: true,
};

export const behindPgBouncer = (env): Row[] => {
  const through =
    (more = (_pooler) => ({})) =>
    async ({ inputs, notes }) => {
      notes.pooler = await pgBouncer(env);
      Object.assign(inputs.database, notes.pooler.address, more(notes.pooler));
    };
  const leak = async ({ notes, older }) => {
    notes.leaked = await notes.pooler.session(older[1]);
    await notes.leaked.query("SELECT 1");
  };
  const withFile = (name: string, users: (scene) => any, lookUp = false, rotations = 2): Row => ({
    name: `auth_file with ${name}`,
    commands: [ROTATE],
    rotations,
    async arrange(scene) {
      scene.inputs.database.verifyAt = [(await pgBouncer(env, { users: await users(scene), lookUp })).address];
    },
    passes: false,
    says: /has its passwords in a file/,
  });
  const verifiers = ({ sql, users }) =>
    sql(
      "SELECT rolname AS username, rolpassword AS password FROM pg_authid WHERE rolname = ANY($1) AND rolpassword NOTNULL",
      [users],
    );
  const nextVerifier = ({ sql, users }) => verifiers({ sql, users: users.slice(0, 1) });

  return [
    {
      name: "auth_query",
      prepare: through(),
      passes: true,
      async after({ notes, older, options, served, live }) {
        expect(await live(), "PgBouncer is never left a role without a password").toHaveLength(2);
        expect(await notes.pooler.works((await served()).current)).toBe(true);
        expect([await notes.pooler.works(older[0]), await notes.pooler.works(older[1])]).toEqual([
          false,
          !options.revoke,
        ]);
      },
    },
    {
      name: "auth_query, with the admin console",
      commands: [END_SESSIONS],
      prepare: through(({ admin }) => ({ poolerAdmin: admin })),
      async arrange(scene) {
        await leak(scene);
        scene.notes.bystander = await scene.notes.pooler.session(scene.notes.pooler.admin);
      },
      passes: true,
      async after({ notes, keeper }) {
        const admin = await notes.pooler.session(notes.pooler.admin, "pgbouncer");
        const [{ version }] = (await admin.query("SHOW VERSION")).rows;
        // KILL_CLIENT came with 1.24.
        if (Number(/ 1\.(\d+)/.exec(version)![1]) >= 24) await notes.bystander.query("SELECT 1");
        else await isClosed(notes.bystander);
        expect(await keeper.turn(ENVIRONMENT)).toEqual({ it: "succeeded" });
        await isClosed(notes.leaked);
      },
    },
    {
      name: "auth_query as a further address, without the admin console",
      commands: [END_SESSIONS],
      async prepare({ inputs, notes }) {
        notes.pooler = await pgBouncer(env);
        inputs.database.verifyAt = [notes.pooler.address];
      },
      arrange: leak,
      passes: false,
      failsLate: true,
      says: /stay connected to the pooler/,
      async after({ keeper, older, notes }) {
        expect(await notes.pooler.works(older[1])).toBe(false);
        expect((await keeper.rotate(ENVIRONMENT, { resolve: "forget" })).ok).toBe(true);
        expect((await keeper.rotate(ENVIRONMENT)).ok).toBe(true);
      },
    },
    withFile("copies of the verifiers", verifiers),
    withFile("plain passwords, beside an auth_query", ({ older }) => older, true),
    withFile("a copy of the next user's verifier, beside an auth_query", nextVerifier, true),
    {
      ...withFile("the same copy, and a pooler that names its databases", nextVerifier),
      async arrange(scene) {
        const pooler = await pgBouncer(env, { users: await nextVerifier(scene) });
        await pooler.nameDatabase();
        scene.inputs.database.verifyAt = [pooler.address];
      },
    },
    {
      name: "auth_query, at a pooler that names its databases",
      commands: [ROTATE],
      async prepare(scene) {
        await through()(scene);
        await scene.notes.pooler.nameDatabase();
      },
      passes: true,
    },
    ...[false, true].map(
      (isUpdated): Row => ({
        name: `an unfinished rotation, and an auth_file that ${isUpdated ? "has" : "lacks"} its password`,
        commands: [ROTATE],
        async arrange(scene) {
          const pooler = await pgBouncer(env, { users: await verifiers(scene), lookUp: false });
          Object.assign(scene.inputs.database, { verifyAt: [pooler.address], poolerFileIsSynced: true });
          scene.inputs.timeout = SHORT;
          await scene.save();
          expect(await scene.keeper.turn(ENVIRONMENT)).toEqual({ it: "failed" });
          if (!isUpdated) return;
          await pooler.setUsers(await verifiers(scene));
          scene.inputs.database.poolerFileIsSynced = false;
        },
        passes: isUpdated,
      }),
    ),
    withFile("neither user yet", () => [], false, 0),
    {
      name: "auth_file that a job keeps up to date",
      commands: [REVOKE],
      async arrange(scene) {
        const pooler = await pgBouncer(env, { users: await verifiers(scene), lookUp: false });
        Object.assign(scene.inputs.database, { verifyAt: [pooler.address], poolerFileIsSynced: true });
        let job = Promise.resolve();
        const timer = setInterval(() => {
          job = job.then(async () => pooler.setUsers(await verifiers(scene)));
        }, 400);
        scene.notes.pooler = pooler;
        scene.notes.stop = () => {
          clearInterval(timer);
          return job;
        };
        onTestFinished(scene.notes.stop);
      },
      passes: true,
      lift: ({ notes }) => notes.stop(),
      async after({ notes, older, served }) {
        const logins = [...older, (await served()).current];
        expect(await Promise.all(logins.map(notes.pooler.works))).toEqual([false, false, true]);
      },
    },
  ];
};

export const withStandby = (env): Row[] => [
  {
    name: "the address is a standby's",
    commands: [ROTATE],
    rotations: 0,
    arrange: async (scene) => Object.assign(scene.inputs.database, (await standby(env, scene)).address),
    passes: false,
    says: /read-only standby/,
  },
  {
    name: "a listed standby that has a leaked session",
    commands: [END_SESSIONS],
    async arrange(scene) {
      const server = await standby(env, scene);
      scene.inputs.database.verifyAt = [server.address];
      Object.assign(scene.notes, { server, leaked: await server.session(scene.older[1]) });
    },
    passes: true,
    async after({ notes, older }) {
      expect(await Promise.all(older.map(notes.server.works))).toEqual([false, false]);
      await isClosed(notes.leaked);
    },
  },
  {
    name: "a standby that is neither listed nor visible",
    commands: [END_SESSIONS],
    arrange: (scene) => standby(env, scene, false),
    passes: false,
    failsLate: true,
    says: /sessions may be left on 1 replica/,
    after: ({ findings }) => expect(JSON.stringify(findings)).toContain("GRANT pg_read_all_stats"),
  },
  {
    name: "a standby whose progress the manager may not see",
    arrange: (scene) => standby(env, scene, false),
    passes: ({ revoke }) => !revoke,
    failsLate: true,
    says: /GRANT pg_read_all_stats/,
  },
  {
    name: "a listed standby whose progress the primary does not show",
    commands: [REVOKE],
    async arrange(scene) {
      scene.inputs.database.verifyAt = [(await standby(env, scene, false)).address];
    },
    passes: true,
  },
  {
    name: "a standby that is away, and has a slot",
    async arrange({ sql }) {
      await eventually(async () => expect(await sql("SELECT FROM pg_stat_replication")).toEqual([]));
      await sql("SELECT pg_create_physical_replication_slot('away', true)");
      onTestFinished(() => sql("SELECT pg_drop_replication_slot('away')"));
    },
    passes: ({ revoke }) => !revoke,
    failsLate: true,
    staysUnfinished: true,
    says: /slot "away" is not connected/,
    async after({ inputs, save, keeper }) {
      inputs.database.ignoreReplicas = ["away"];
      await save();
      expect((await keeper.rotate(ENVIRONMENT, REVOKE)).ok).toBe(false);
      await keeper.rotate(ENVIRONMENT, { resolve: "forget" });
      expect((await keeper.rotate(ENVIRONMENT)).ok).toBe(true);
    },
  },
  {
    name: "an ignored standby that lags",
    async arrange(scene) {
      Object.assign(scene.inputs, { timeout: SHORT }).database.ignoreReplicas = ["standby"];
      await (await standby(env, scene)).pause();
    },
    passes: ({ revoke }) => !revoke,
    failsLate: true,
    says: ({ revoke }) => (revoke ? /replica "standby" lags/ : undefined),
    after: async ({ older, works, options }) => expect(await works(older[1])).toBe(!options.revoke),
  },
  {
    name: "an ignored standby that keeps up",
    commands: [REVOKE, END_SESSIONS],
    async arrange(scene) {
      scene.inputs.database.ignoreReplicas = ["standby"];
      scene.notes.server = await standby(env, scene);
    },
    passes: ({ endSessions }) => !endSessions,
    failsLate: true,
    says: ({ endSessions }) => (endSessions ? /sessions may be left on 1 replica/ : undefined),
    after: async ({ older, notes }) => expect(await notes.server.works(older[1])).toBe(false),
  },
  ...[true, false].map(
    (isVisible): Row => ({
      name: `a listed standby that lags, whose progress the primary ${isVisible ? "shows" : "hides"}`,
      commands: [REVOKE],
      async arrange(scene) {
        scene.notes.server = await standby(env, scene, isVisible);
        Object.assign(scene.inputs, { timeout: SHORT }).database.verifyAt = [scene.notes.server.address];
        await scene.save();
        await scene.notes.server.pause();
      },
      passes: false,
      failsLate: true,
      says: /replica "127.0.0.1:\d+" lags/,
      async after({ notes, older, works, keeper }) {
        expect([await works(older[1]), await notes.server.works(older[1])]).toEqual([false, true]);
        await notes.server.resume();
        expect((await keeper.rotate(ENVIRONMENT, REVOKE)).ok).toBe(true);
        expect(await Promise.all(older.map(notes.server.works))).toEqual([false, false]);
      },
    }),
  ),
  {
    name: "a listed standby that is down",
    commands: [REVOKE],
    arrange({ inputs }) {
      Object.assign(inputs, { timeout: SHORT }).database.verifyAt = [{ host: "127.0.0.1", port: 9 }];
    },
    passes: false,
    failsLate: true,
    says: /127.0.0.1:9 does not answer/,
    after: async ({ older, works }) => expect(await works(older[1])).toBe(false),
  },
  {
    name: "an unfinished rotation, and a standby that lags",
    commands: [ROTATE, { force: true }],
    async arrange(scene) {
      scene.inputs.timeout = SHORT;
      const server = await standby(env, scene);
      scene.inputs.database.verifyAt = [server.address];
      await scene.save();
      await server.pause();
      expect(await scene.keeper.turn(ENVIRONMENT, { force: true })).toEqual({ it: "failed" });
      scene.inputs.database.verifyAt = undefined;
    },
    passes: ({ force }) => force === true,
  },
  {
    name: "a standby that lags while sessions are ended",
    commands: [END_SESSIONS],
    async arrange(scene) {
      scene.inputs.timeout = SHORT;
      await (await standby(env, scene)).pause();
      scene.notes.leaked = await scene.connect(scene.older[1]);
    },
    passes: false,
    failsLate: true,
    says: /replica "standby" lags.*sessions may be left on 1 replica/s,
    after: ({ notes }) => isClosed(notes.leaked),
  },
  {
    name: "a lagging standby that is then promoted",
    commands: [ROTATE],
    async arrange(scene) {
      scene.inputs.timeout = SHORT;
      scene.notes.server = await standby(env, scene);
      scene.notes.promote = await scene.notes.server.cutOff();
    },
    passes: false,
    says: /replica "standby" lags/,
    async after({ notes, served }) {
      await notes.promote();
      const { current, previous } = await served();
      expect([await notes.server.works(current), await notes.server.works(previous)]).toEqual([true, true]);
    },
  },
  {
    name: "a standby that lags during a revocation, and catches up",
    commands: [REVOKE],
    async arrange(scene) {
      scene.inputs.timeout = SHORT;
      scene.notes.server = await standby(env, scene);
      await scene.notes.server.pause();
    },
    passes: false,
    failsLate: true,
    says: /replica "standby" lags/,
    async after({ notes, older, works, keeper }) {
      expect([await works(older[1]), await notes.server.works(older[1])]).toEqual([false, true]);
      await notes.server.resume();
      expect((await keeper.rotate(ENVIRONMENT, REVOKE)).ok).toBe(true);
      expect(await Promise.all(older.map(notes.server.works))).toEqual([false, false]);
    },
  },
];
