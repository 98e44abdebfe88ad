// Chromium at two servers on one PostgreSQL store: a revocation, and Back and Reload on each form that acts.
import pg from "pg";
import type { Browser, Page } from "playwright-core";
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from "vitest";
import { stringify } from "yaml";
import { reveal } from "../../src/contract/marked.js";
import { definition, Service, site } from "../rotation/service.js";
import { launchBrowser } from "../support/browser.js";
import { describeWith } from "../support/services.js";
import { startBalancer } from "./balancer.js";
import { postgresRotator, signInAt } from "./console-scene.js";
import { PASSWORD_ROTATOR, serve, type TestServer } from "./support.js";

// Each test loads dozens of pages.
vi.setConfig({ testTimeout: 600_000 });

describeWith(["chromium", "postgres"], "the console of two servers", (env) => {
  const service = new Service();
  const servers: TestServer[] = [];
  let browser: Browser;
  let url: string;
  let local: TestServer["local"];
  let posts = 0;
  let balancer: Awaited<ReturnType<typeof startBalancer>>;
  beforeAll(async () => {
    const options = { store: env.TEST_POSTGRES_URL, rotators: service.rotators };
    servers.push(await serve({}, options));
    servers.push(await serve({}, { ...options, home: servers[0].home }));
    ({ local } = servers[0]);
    // Each form goes to the server that did not get the last, and each page comes from the other one.
    balancer = await startBalancer(({ method }) => {
      if (method === "POST") posts++;
      return servers[(posts + Number(method === "POST")) % 2].url;
    });
    ({ url } = balancer);
    browser = await launchBrowser(env);
  });
  afterAll(async () => {
    await browser?.close();
    balancer?.close();
    for (const server of servers.toReversed()) await server.close();
  });

  async function tab(javaScriptEnabled = true) {
    const page: Page = await browser.newPage({ baseURL: url, javaScriptEnabled });
    onTestFinished(() => page.close());
    page.setDefaultTimeout(0);
    await signInAt(page, url, servers[0].token);
    const go = (role: "button" | "link") => (name: string | RegExp) =>
      Promise.all([page.waitForEvent("load"), page.getByRole(role, { name }).first().press("Enter")]);
    const box = (name: string | RegExp) => page.getByRole("checkbox", { name });
    return {
      page,
      press: go("button"),
      follow: go("link"),
      box,
      tick: (name) => box(name).press("Space"),
      words: () => page.innerText("main"),
    };
  }
  const revision = async (name: string) => (await local.describe(name)).revision;
  const count = async (environment: string, action: string) => (await local.audit({ environment, action })).length;

  it("revokes a leaked PostgreSQL login by keyboard, once", async () => {
    const db = await postgresRotator(env.TEST_POSTGRES_URL, "leaked");
    await local.create("leak/prod", stringify({ values: { db, stripe: { "fn::secret": "static" } } }));
    await local.rotate("leak/prod");
    const current = async () => reveal<any>((await local.open("leak/prod")).values).db.current;
    const connect = async ({ username: user, password }) => {
      const { hostname: host, port } = new URL(env.TEST_POSTGRES_URL);
      const client = new pg.Client({ host, port: Number(port), database: "postgres", user, password }).on(
        "error",
        () => {},
      );
      await client.connect();
      onTestFinished(() => client.end());
      return client;
    };
    const leaked = await current();
    const session = await connect(leaked);

    const { page, press, follow, box, tick, words } = await tab();
    await page.goto("/env/leak/prod");
    await follow(/^db$/);
    expect(await words()).toContain("leaked_a");
    await follow("It has leaked");
    await tick("End sessions");
    await press("Dry run");
    expect(await words()).toMatch(/A revocation would work.*Open sessions are closed/s);
    expect(await current()).toEqual(leaked);
    await tick("I understand");
    await press("Revoke now");
    expect(await words()).toMatch(/Every older credential has ended.*stripe.*Static secret/s);
    await expect(connect(leaked)).rejects.toMatchObject({ code: "28P01" });
    await expect(session.query("SELECT 1")).rejects.toThrow();
    const fresh = await current();
    await connect(fresh);

    await page.reload();
    for (const _ of [1, 2]) {
      await page.goBack();
      expect([await box("End sessions").isChecked(), await box("I understand").count()]).toEqual([false, 0]);
      await page.reload();
    }
    expect([await current(), await count("leak/prod", "rotate")]).toEqual([fresh, 2]);
  });

  describe.each([true, false])("with JavaScript %s", (scripts) => {
    it("Back brings no Force or Revoke with it, and Reload does not rotate", async () => {
      const name = `back/force-${scripts}`;
      await local.create(name, `values:\n${PASSWORD_ROTATOR.replace("0s", "1h")}`);
      for (const _ of [1, 2]) await local.rotate(name);
      const { page, press, box, tick, words } = await tab(scripts);
      await page.goto(`/env/${name}/rotate`);
      await tick(/^Force/);
      await press("Rotate now");
      await page.reload();
      const forced = await revision(name);
      expect([await words(), forced]).toEqual([expect.stringContaining("The rotation succeeded"), 4]);
      await page.goBack();
      await page.waitForLoadState();
      for (const each of [/^Force/, /^Revoke/])
        expect([await box(each).isChecked(), await box(each).isVisible()]).toEqual([false, true]);
      await press("Rotate now");
      expect([await words(), await revision(name)]).toEqual([expect.stringContaining("was refused"), forced]);
    });

    it("adds, pauses and removes a schedule once", async () => {
      const name = `back/schedule-${scripts}`;
      await local.create(name, `values:\n${PASSWORD_ROTATOR}`);
      const { page, press, follow, words } = await tab(scripts);
      await page.goto(`/env/${name}/schedules`);
      await page.getByRole("textbox", { name: "Interval" }).fill("7d");
      await press("Add the schedule");
      await page.reload();
      await page.goBack();
      // Whether Back brings back what was typed is up to the browser.
      await page.getByRole("textbox", { name: "Interval" }).fill("7d");
      await press("Add the schedule");
      expect(await words()).toContain("has this schedule already");
      await page.reload();
      for (const button of ["Pause", "Resume"]) {
        await press(button);
        await page.reload();
      }
      await page.goBack();
      expect(await words()).not.toContain("is paused");
      await follow("Remove…");
      await press("Remove the schedule");
      await page.reload();
      await page.goBack();
      expect(await words()).not.toContain("Remove this schedule?");
      const counts = await Promise.all(["create", "edit", "remove"].map((verb) => count(name, `schedule.${verb}`)));
      expect(counts).toEqual([1, 2, 1]);
    });
  });

  it("sends no form again for Back or Reload after a dry run, a reveal, a check, a verification or a sign-out", async () => {
    await local.create("back/rest", `values:\n  key: {fn::secret: hunter2}\n${PASSWORD_ROTATOR}`);
    const { page, press, words } = await tab();
    for (const [path, button, said] of [
      ["/env/back/rest/rotate", "Dry run", "A rotation would work"],
      ["/env/back/rest/values", "Reveal key", "hunter2"],
      ["/env/back/rest", "Check now", "Checked"],
      ["/audit", "Verify the chain", "The chain is intact"],
      ["/env/back/rest/values", "Sign out", "Sign in"],
    ]) {
      await page.goto(path);
      await press(button);
      expect(await words()).toContain(said);
      const sent = posts;
      await page.goto("/problems");
      for (const move of [() => page.goBack(), () => page.reload(), () => page.goBack()]) {
        await move();
        expect([posts, await words()], button).toEqual([sent, expect.not.stringContaining("hunter2")]);
      }
    }
    expect([await count("back/rest", "reveal"), await revision("back/rest")]).toEqual([1, 1]);
  });

  it("approves and forgets once, and Back has nothing ticked", async () => {
    await local.create("base/db", "values: {account: first}");
    const rotator = site("db", "slots", "manager: {fn::secret: root}", '"${account}"');
    await local.create("back/approve", `imports: [base/db]\n${definition(rotator)}`);
    const outsider = await servers[0].as("writer", ["base/*"]);
    await outsider.save("base/db", "values: {account: second}");
    const { page, press, box, tick, words } = await tab();
    await page.goto("/env/back/approve/approve");
    await tick("db");
    await press("Approve");
    expect(await words()).toContain("Approved db");
    await outsider.save("base/db", "values: {account: third}");
    await page.reload();
    await page.goBack();
    await page.reload();
    expect([await words(), await box("db").isChecked()]).toEqual([expect.stringContaining("service://third"), false]);
    expect((await local.status({ environment: "back/approve" })).problems).toMatchObject([{ kind: "unapproved" }]);

    await local.create("back/forget", definition(site("once", "whole")));
    await local.rotate("back/forget");
    await local.rotate("back/forget", { revoke: true });
    await page.goto("/env/back/forget/rotate");
    await page.getByRole("group", { name: "I have ended" }).getByRole("checkbox").check();
    await press("Forget them");
    await page.reload();
    await page.goBack();
    expect([await words(), await count("back/forget", "retire.by-hand")]).toEqual([
      expect.not.stringContaining("Ended by hand?"),
      1,
    ]);
  });
});
