// Evidence of use on real servers, with real clients. A rotation is expected to be refused only while a session is open.
import { GetCallerIdentityCommand, STSClient } from "@aws-sdk/client-sts";
import { createConnection } from "mysql2/promise";
import type pg from "pg";
import { describe, expect, it, onTestFinished } from "vitest";
import { HOUR, MINUTE } from "../../src/common/duration.js";
import { command } from "../../src/rotators/command.js";
import { movableClock } from "../support/scratch.js";
import { describeWith } from "../support/services.js";
import { eventually, holdsScheduleBack, keepVisiting, scene, session, setUp } from "./forgotten-client.js";
import { rehearse } from "./rehearse.js";
import { awsIamTarget } from "./targets/aws-iam.js";
import { cloudflareTarget } from "./targets/cloudflare.js";
import { mysqlTarget } from "./targets/mysql.js";
import { redisTarget } from "./targets/redis.js";

describeWith(["postgres"], "a former PostgreSQL user", (env) => {
  it.each(["directly", "through PgBouncer"] as const)(
    "holds a scheduled rotation back and is named, and the worker goes ahead once it stops: %s",
    (way) => holdsScheduleBack(env, way),
  );

  it("is found although each of its sessions lasts a moment, and not for a session from before the switch", async () => {
    const { target, direct } = await setUp(env);
    let early: pg.Client;
    const { old, look } = await scene(target, {
      before: async (login) => (early = await session(direct, login, "early")),
    });
    onTestFinished(() => early.end());
    await early!.query("SELECT 1");
    expect(await look()).toEqual({ askedAt: expect.any(String), inUse: false, clients: [] });
    keepVisiting(async () => (await session(direct, old, "cron")).end());
    await eventually(async () =>
      expect((await look()).clients).toEqual([{ address: "127.0.0.1", application: "cron" }]),
    );
  });
});

describeWith(["mysql"], "a former MySQL user", (env) => {
  const connect = ({ inputs: { database } }, { username, password }) =>
    createConnection({
      ...{ host: database.host, port: database.port, user: username, password, allowPublicKeyRetrieval: true },
      connectAttributes: { program_name: "billing" },
    });

  it("is counted between two looks, unlike lockkeeper's own sign-ins, a wrong password and an older session", async () => {
    const target = await mysqlTarget(env);
    await target.sql("GRANT SELECT ON performance_schema.* TO ?", [target.manager]);
    const { keeper, old, rotate, look } = await scene(target, { before: target.connect });
    await look();
    await keeper.dryRun("p/db");
    expect(await target.works({ ...old, password: "wrong" })).toBe(false);
    expect(await look()).toEqual({ askedAt: expect.any(String), inUse: false, clients: [] });
    await (await connect(target, old)).end();
    expect(await look()).toMatchObject({ inUse: true, clients: [{ address: expect.stringMatching(/localhost|127/) }] });
    const late = await connect(target, old);
    expect(await rotate()).toMatchObject({ status: "refused", message: expect.stringContaining('"billing" at ') });
    await late.end();
    await eventually(async () => expect((await rotate()).status).toBe("succeeded"));
  });

  it("says what the manager lacks, and that one user's two passwords cannot be told apart", async () => {
    const target = await mysqlTarget(env);
    const { look, rotate } = await scene(target);
    await target.sql("REVOKE PROCESS ON *.* FROM ?", [target.manager]);
    expect((await look()).cannotTell).toMatch(/GRANT PROCESS .*GRANT SELECT ON performance_schema/);
    expect((await rotate()).status).toBe("succeeded");
    const { run } = await rehearse(mysqlTarget(env, { userCount: 1 }));
    await run.rotate(2);
    expect((await run.steps.usage(run.step(), run.state.previous, { listen: 0 })).cannotTell).toContain("username2");
  });
});

describeWith(["mariadb"], "a former MariaDB user", (env) => {
  it("holds the rotation back with a session that began after the first look, and not with an older one", async () => {
    const target = await mysqlTarget(env);
    const { old, rotate, look } = await scene(target, { before: target.connect });
    expect(await look()).toMatchObject({
      inUse: false,
      cannotTell: expect.stringMatching(/between two looks.*performance_schema = ON/),
    });
    await target.connect(old);
    expect(await rotate()).toMatchObject({ status: "refused", message: expect.stringContaining("a client at ") });
  });
});

for (const server of ["mysql", "mariadb"] as const) {
  describeWith([server], `the accounts of ${server}, with no worker`, (env) => {
    it("show a session that began between the switch and the first look, and not a busy one from before", async () => {
      const target = await mysqlTarget(env);
      let early: any;
      const { keeper, old, rotate } = await scene(target, {
        before: async (login) => (early = await target.connect(login)),
      });
      const late = await target.connect(old);
      keepVisiting(() => early.query("SELECT 1"));
      const stop = keepVisiting(() => late.query("SELECT 1"));
      await eventually(async () => expect((await keeper.dryRun("p/db")).ok).toBe(false));
      await stop();
      await late.end();
      await eventually(async () => expect((await rotate()).status).toBe("succeeded"));
    });

    it("are revoked after the current one was dropped", async () => {
      const target = await mysqlTarget(env);
      const { keeper, old } = await scene(target);
      await target.sql("DROP USER ?", [(await keeper.values("p/db")).db.current.username]);
      const options = { revoke: true, endSessions: true };
      expect([(await keeper.dryRun("p/db", options)).ok, (await keeper.rotate("p/db", options)).ok]).toEqual([
        true,
        true,
      ]);
      expect([await target.works(old), await target.works((await keeper.values("p/db")).db.current)]).toEqual([
        false,
        true,
      ]);
    });

    it("are a problem once the manager may not change them", async () => {
      const target = await mysqlTarget(env);
      const { keeper } = await scene(target);
      await target.sql("REVOKE CREATE USER ON *.* FROM ?", [target.manager]);
      expect((await keeper.status({ verify: true })).problems).toMatchObject([
        { kind: "manager", message: expect.stringContaining("GRANT CREATE USER") },
      ]);
    });
  });
}

describeWith(["valkey"], "Redis", (env) => {
  it("cannot tell one user's passwords apart, and shows the clients of a user that has left the inputs", async () => {
    const { run, connect, everywhere, username } = await rehearse(redisTarget(env));
    await run.rotate(2);
    const ask = (login) => run.steps.usage(run.step(), login, { listen: 0 });
    expect((await ask(run.state.previous)).cannotTell).toContain("which of a user's passwords");
    const former = { username: `${username}_former`, password: "former" };
    await everywhere("ACL", "SETUSER", former.username, "on", ">former", "+@connection");
    expect(await ask(former)).toEqual({ uses: [] });
    await (await connect(former)).sendCommand(["CLIENT", "SETNAME", "billing"]);
    expect((await ask(former)).uses).toMatchObject([{ address: "127.0.0.1", application: "billing", open: true }]);
  });
});

describeWith(["sandbox"], "an old IAM key", (env) => {
  it("holds the rotation back from its last use, which is never a check of ours", async () => {
    const target = await awsIamTarget(env);
    const { old, rotate, look } = await scene(target);
    await look();
    expect(await look()).toMatchObject({ inUse: false, cannotTell: expect.stringContaining("4 hours") });
    const sts = new STSClient({ region: "us-east-1", credentials: { ...old } });
    onTestFinished(() => sts.destroy());
    await eventually(async () => {
      await sts.send(new GetCallerIdentityCommand());
      expect((await look()).inUse).toBe(true);
    });
    expect(await rotate()).toMatchObject({
      status: "refused",
      message: expect.stringContaining("hold ends 4h15m after"),
    });
  });
});

describe("an old Cloudflare token", () => {
  it("is judged by Cloudflare's clock, however wrong ours is", async () => {
    const real = Date.now;
    movableClock()(-5 * HOUR);
    const target = await cloudflareTarget();
    const { old, look } = await scene(target);
    const token: any = target.api.tokens.find(({ id }) => id === old.id);
    token.last_used_on = new Date(real() - 10 * MINUTE).toISOString();
    expect(await look()).toMatchObject({ inUse: false, cannotTell: expect.stringContaining("a recent use") });
    await eventually(async () => {
      token.last_used_on = new Date(real()).toISOString();
      expect((await look()).inUse).toBe(true);
    });
  });
});

describe("a program's usage step", () => {
  it("is given the credential and the mark, and must print an answer of the right shape", async () => {
    const ask = async (script) => {
      const inputs = { command: ["sh", "-c", script], steps: ["apply", "verify", "usage"] };
      const { run } = await rehearse({ rotator: command, inputs });
      return run.steps.usage(run.step(), "old", { mark: 7, listen: 0 });
    };
    expect(await ask(`echo "{\\"uses\\": [{\\"age\\": 5}], \\"mark\\": $(cat)}"`)).toMatchObject({
      uses: [{ age: 5 }],
      mark: { step: "usage", credential: "old", mark: 7, listen: 0 },
    });
    for (const output of ["{}", "[]", '{"uses": [{"age": "5"}]}', '{"uses": [], "users": []}'])
      await expect(ask(`echo '${output}'`)).rejects.toMatchObject({ code: "command-output" });
  });
});
