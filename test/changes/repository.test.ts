// The life of the example repository: its workflow's own commands, a real server on PostgreSQL, and an application that
// reads and signs in throughout.
import { execFileSync } from "node:child_process";
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it, onTestFinished, vi } from "vitest";
import { parse } from "yaml";
import { postgresTarget } from "../rotators/targets/postgres.js";
import { MANAGER_PASSWORD, uniqueName } from "../rotators/targets/target.js";
import { ask, serveWithCli } from "../server/support.js";
import { Cli } from "../support/cli.js";
import { describeWith } from "../support/services.js";

vi.setConfig({ testTimeout: 240_000 });

const WORKFLOW = "examples/repository/.github/workflows/lockkeeper.yml";
const steps = parse(readFileSync(WORKFLOW, "utf8")).jobs.environments.steps;
const script = (name: string) => steps.find((step) => step.name?.startsWith(name)).run;

describeWith(["actionlint"], "the example's workflow", (env) => {
  it("is accepted by actionlint", () => {
    expect(execFileSync(join(env.TEST_ACTIONLINT_BIN, "actionlint"), [WORKFLOW], { encoding: "utf8" })).toBe("");
  });
});

describeWith(["postgres"], "a repository", (env) => {
  it("lives through merges, rotations, a rename, a change by hand and a revert, and its application never fails", async () => {
    const target = await postgresTarget(env);
    onTestFinished(() => target.close());
    const database = uniqueName("store");
    await target.sql(`CREATE DATABASE ${database}`);
    const operator = new Cli({
      LOCKKEEPER_STORE: Object.assign(new URL(env.TEST_POSTGRES_URL), { pathname: database }).href,
    });
    const tokens: Record<string, string> = {};
    for (const [name, role] of Object.entries({ ada: "admin", pr: "reader", main: "writer", app: "opener" }))
      tokens[name] = (await operator.ok(["token", "create", name, "--role", role])).trim();
    const { url } = await serveWithCli(operator);

    const team = new Cli();
    cpSync("examples/repository", join(team.folder, "repo"), { recursive: true });
    const run = (who: string | undefined, commands: string) =>
      team.shell(`set -e; cd repo; ${commands}`, {
        env: {
          ...(who && { LOCKKEEPER_URL: url, LOCKKEEPER_TOKEN: tokens[who] }),
          GITHUB_STEP_SUMMARY: "../summary.md",
        },
      });
    const ok = async (who: string | undefined, commands: string) => {
      const { status, stdout, stderr } = await run(who, commands);
      expect(status, stdout + stderr).toBe(0);
      return stdout;
    };
    const commit = "git add -A; git -c user.name=t -c user.email=t@example.com commit -qm change";
    const pullRequest = async (edit: string) => {
      await ok(undefined, `${edit}; ${commit}; ${script("Check")}`);
      return ok("pr", `rm -f ../summary.md; ${script("Show")}; cat ../summary.md`);
    };
    const merge = () => ok("main", script("Apply"));

    team.write("manager", MANAGER_PASSWORD);
    await ok(
      "ada",
      `lockkeeper env init ops/postgres; lockkeeper env set ops/postgres username ${target.manager}
      lockkeeper env set ops/postgres password --secret -f ../manager; lockkeeper key public > lockkeeper.pub`,
    );
    const { host, port } = target.inputs.database;
    const first = await pullRequest(`git init -q; git remote add origin git@example.com:team/environments.git
      sed -i 's/localhost/${host}/; s/5432/${port}/; s/app_a\\b/${target.users[0]}/; s/app_b\\b/${target.users[1]}/' environments/*/*.yaml`);
    expect(first).toMatch(
      new RegExp(`3 to create.*New addresses.*${target.users[0]}.*schedule monthly: every 30d`, "s"),
    );
    expect(await merge()).toContain("3 environments changed");
    await ok("ada", "lockkeeper env rotate shop/db");

    const app = { reads: 0, failures: [] as string[], values: {} as any, stopped: false };
    const reading = (async () => {
      for (; !app.stopped; await sleep(20)) {
        const { status, json, text } = await ask(url, "GET /api/v1/values/shop/prod", tokens.app);
        const { PGUSER: username, PGPASSWORD: password, PGHOST } = json.environmentVariables ?? {};
        if (status !== 200 || PGHOST !== host || !(await target.works({ username, password }))) app.failures.push(text);
        Object.assign(app, { reads: app.reads + 1, values: json });
      }
    })();
    onTestFinished(async () => {
      app.stopped = true;
      await reading;
    });
    const sees = (values: object) => vi.waitFor(() => expect(app.values).toMatchObject(values), 20_000);

    await ok("ada", "lockkeeper env rotate shop/db");
    await sees({ db: { current: { username: target.users[1] } } });
    const { db } = app.values;
    expect(await merge()).toContain("0 environments changed, 3 unchanged");

    const sealed = await pullRequest(
      `echo "    API_KEY: $(printf %s the-marker | lockkeeper env seal shop/prod)" >> environments/shop/prod.yaml`,
    );
    expect([sealed.includes("+ environmentVariables.API_KEY: [secret]"), sealed.includes("the-marker")]).toEqual([
      true,
      false,
    ]);
    await merge();
    await sees({ environmentVariables: { API_KEY: "the-marker" } });

    // The key, the rotator and the rotator's file all get new names.
    await pullRequest(`sed -i 's/^  server:/  primary:/; s/{server\\./{primary./; s/^  db:/  login:/; s/{db\\./{login./; s,shop/db,shop/login,' environments/*/*.yaml
      git mv environments/shop/db.yaml environments/shop/login.yaml`);
    expect(await merge()).toMatch(/Created shop\/login.*Deleted shop\/db/s);
    await sees({ primary: { host }, login: db });

    await ok("ada", "lockkeeper env set shop/prod environmentVariables.HOTFIX on");
    const refused = await run("main", script("Apply"));
    expect([refused.status, refused.stderr]).toEqual([1, expect.stringContaining("shop/prod was edited by hand")]);
    await ok(
      "ada",
      `lockkeeper env export environments shop/prod --force; ${commit}; lockkeeper review rule set '*/prod'`,
    );
    expect(await merge()).toContain("0 environments changed");
    await sees({ environmentVariables: { HOTFIX: "on", API_KEY: "the-marker" } });

    expect(await pullRequest("git revert --no-commit HEAD HEAD~1")).toContain("shop/prod takes 1");
    const [, id] = /created: (\w+)/.exec(await merge())!;
    await ok("ada", "lockkeeper env rotate shop/login --force");
    await ok("ada", `lockkeeper review approve ${id}`);
    await sees({ server: { host }, db: { current: { username: target.users[0] }, previous: db.current } });
    expect(app.values.environmentVariables).not.toHaveProperty("HOTFIX");

    expect(await merge()).toContain("0 environments changed, 3 unchanged");
    expect(JSON.parse(await ok("ada", "lockkeeper env schedule list shop/db --json")).schedules).toHaveLength(1);
    await ok("ada", "lockkeeper status --verify");
    expect([app.failures, app.reads > 20]).toEqual([[], true]);
  });
});
