// Every page of the console, found from its routes, under axe-core: on a desk in the light, and on a phone in the dark.
import axe from "axe-core";
import type { Browser } from "playwright-core";
import { expect, it, onTestFinished } from "vitest";
import { consoleRoutes } from "../../src/server/console/index.js";
import { fileTarget } from "../rotation/file-target.js";
import { definition, Service, site } from "../rotation/service.js";
import { launchBrowser } from "../support/browser.js";
import { describeWith } from "../support/services.js";
import { signInAt } from "./console-scene.js";
import { serve } from "./support.js";

const VIEWS = [
  { viewport: { width: 1100, height: 760 }, colorScheme: "light" },
  { viewport: { width: 390, height: 800 }, colorScheme: "dark" },
] as const;

/** A store with a problem, a schedule, an old credential that a target holds, and a request that waits. */
async function scene() {
  const server = await serve({ allow: ["files"] }, { rotators: new Service().rotators });
  onTestFinished(server.close);
  const { local } = server;
  const target = fileTarget();
  await local.create("shop/prod", `${definition(site("db", "twins"))}  key: {fn::secret: x}\npublish:\n${target.yaml}`);
  await local.rotate("shop/prod");
  await local.createSchedule("shop/prod", { every: "30d" });
  target.down();
  const run = await local.rotate("shop/prod", { revoke: true });
  await local.create("bank/prod", "values: {a: 1}");
  await local.setReviewRule("bank/*", 1);
  const request = await (await server.as("writer")).propose({
    method: "save",
    environment: "bank/prod",
    yaml: "values: {a: 2}",
  });
  const parameters = { project: "shop", name: "prod", id: request!.id };
  const paths = consoleRoutes({ workspace: server.workspace, config: {} } as any)
    .routes.filter(({ method, path }) => method === "GET" && !path.startsWith("/assets/"))
    .map(({ path }) => path.replace(/:(\w+)/g, (_, name) => parameters[name] ?? expect.fail(`give :${name} a value`)))
    .map((path) => (/\/(credential|leak)$/.test(path) ? `${path}?path=db` : path));
  return { server, paths: [...new Set(paths), `/env/shop/prod/leak?run=${run.id}`] };
}

describeWith(["chromium"], "every page", (env) => {
  it.each(VIEWS)(
    "has no serious fault and no advice in flags, and fits $viewport.width px",
    async (view) => {
      const { server, paths } = await scene();
      const browser: Browser = await launchBrowser(env);
      onTestFinished(() => browser.close());
      const page = await browser.newPage({ baseURL: server.url, ...view });
      page.setDefaultTimeout(0);
      await page.addInitScript(axe.source);
      const faults: string[] = [];
      let looked = 0;
      const look = async (where: string) => {
        looked++;
        const { violations }: axe.AxeResults = await page.evaluate("axe.run({ resultTypes: ['violations'] })");
        for (const { id, impact, nodes } of violations)
          if (impact === "serious" || impact === "critical") faults.push(`${where}: ${id} at ${nodes[0].html}`);
        if ((await page.evaluate<number>("document.documentElement.scrollWidth")) > view.viewport.width)
          faults.push(`${where}: too wide`);
        const [flag] = /\b(pass|add|with|or) --\w+/i.exec(await page.innerText("main")) ?? [];
        if (flag) faults.push(`${where}: says "${flag}"`);
      };
      const press = (name: string | RegExp) =>
        Promise.all([page.waitForEvent("load"), page.getByRole("button", { name }).first().press("Enter")]);

      await page.goto("/sign-in");
      await look("/sign-in");
      await signInAt(page, server.url, server.token);
      for (const path of paths) {
        // A download is no page.
        const answer = await page.request.get(path);
        if (!answer.headers()["content-type"].startsWith("text/html") || answer.headers()["content-disposition"])
          continue;
        expect(answer.status(), path).toBeLessThan(500);
        await page.goto(path);
        await look(path);
      }
      for (const [path, button] of [
        ["/env/shop/prod/leak", "Dry run"],
        ["/env/shop/prod/values", "Reveal key"],
      ]) {
        await page.goto(path);
        await press(button);
        await look(`${path}, after ${button}`);
      }
      await page.goto("/env/shop/prod/nothing");
      await look("a missing page");
      expect(faults).toEqual([]);
      expect(looked).toBeGreaterThan(25);

      // The check can fail.
      await page.evaluate("document.querySelector('main').append(document.createElement('button'))");
      await look("planted");
      expect(faults).toEqual([expect.stringContaining("button-name")]);
    },
    600_000,
  );
});
