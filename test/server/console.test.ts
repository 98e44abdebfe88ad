// The console in a real browser.
import type { Browser, BrowserContextOptions, Page } from "playwright-core";
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
import { reveal } from "../../src/contract/marked.js";
import { definition, Service, site } from "../rotation/service.js";
import { launchBrowser } from "../support/browser.js";
import { loopbackServer } from "../support/loopback.js";
import { describeWith } from "../support/services.js";
import { CLIENT, standInIssuer } from "./issuer.js";
import { PASSWORD_ROTATOR, serve, type TestServer } from "./support.js";

const MARKUP = `<img id=injected src=x onerror=alert(1)>"'</code></textarea><script>alert(2)</script>`;
const PAGES = [
  "",
  "/definition",
  "/values",
  "/revisions",
  "/diff",
  "/rotations",
  "/rotate",
  "/approve",
  "/schedules",
  "/audit",
];

describeWith(["chromium"], "the console", (env) => {
  let browser: Browser;
  let server: TestServer;
  beforeAll(async () => {
    [browser, server] = await Promise.all([launchBrowser(env), serve()]);
  });
  afterAll(() => Promise.all([browser?.close(), server?.close()]));

  /** A tab whose test fails on any dialog, script error, refusal by the policy or request to another host. */
  async function newTab(options: BrowserContextOptions = {}): Promise<Page> {
    const context = await browser.newContext({ baseURL: server.url, ...options });
    const page = await context.newPage();
    const surprises: string[] = [];
    page.on("dialog", (dialog) => surprises.push(`dialog ${dialog.message()}`) && dialog.dismiss());
    page.on("pageerror", (error) => surprises.push(error.message));
    page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && surprises.push(message.text()));
    page.on(
      "request",
      (request) => /^http:\/\/(127\.0\.0\.1|localhost):/.test(request.url()) || surprises.push(request.url()),
    );
    onTestFinished(async () => {
      await context.close();
      expect(surprises).toEqual([]);
    });
    return page;
  }
  const press = (page: Page, name: string) => page.getByRole("button", { name, exact: true }).click();
  const heading = (page: Page) => page.getByRole("heading", { level: 1 }).innerText();
  const shows = (page: Page, text: string | RegExp) => page.getByText(text).first().waitFor();
  const password = async (environment: string) => (reveal((await server.local.open(environment)).values) as any).pw;
  async function signedIn(options?: BrowserContextOptions): Promise<Page> {
    const page = await newTab(options);
    await page.goto("/sign-in");
    await page.getByLabel("Token").fill(server.token);
    await press(page, "Sign in with the token");
    await page.waitForURL("/");
    return page;
  }

  it("signs in, finds a stale credential, rotates it and shows the diff", async () => {
    await server.local.create("shop/prod", `values:\n${PASSWORD_ROTATOR}`);
    const page = await newTab();
    await page.goto("/");
    await page.getByLabel("Token").fill("wrong");
    await press(page, "Sign in with the token");
    await shows(page, "You were not signed in");
    await page.getByLabel("Token").fill(server.token);
    await press(page, "Sign in with the token");
    await shows(page, "1 credential is stale");

    await page.getByRole("link", { name: /^Rotate/ }).click();
    await press(page, "Dry run");
    await shows(page, "A rotation would work");
    expect((await server.local.describe("shop/prod")).revision).toBe(1);
    await press(page, "Rotate now");
    await shows(page, "The rotation succeeded");
    expect(await page.locator(".steps b").allInnerTexts()).toEqual(expect.arrayContaining(["prepare", "commit"]));

    await page.getByRole("link", { name: "Changes in revision 2" }).click();
    await shows(page, "From revision 1 to 2");
    expect((await page.locator("ins").allInnerTexts()).join()).toMatch(/state:.*current:.*ciphertext/s);
    expect(await page.content()).not.toContain((await password("shop/prod")).current);

    await page.getByRole("link", { name: "Overview" }).click();
    await shows(page, "Nothing is failing or stale");
    await press(page, "Sign out");
    await page.goto("/env/shop/prod");
    expect(await heading(page)).toBe("Sign in");
  });

  it("reveals a secret on request, on the record, and not again at a reload", async () => {
    await server.local.create("shop/values", "values: {key: {fn::secret: hunter2}, plain: visible}");
    const opens = () => server.local.audit({ environment: "shop/values", action: "reveal" });
    const page = await signedIn();
    await page.goto("/env/shop/values/values");
    await shows(page, "visible");
    expect([(await page.content()).includes("hunter2"), await opens()]).toEqual([false, []]);
    await press(page, "Reveal key");
    await shows(page, "hunter2");
    await page.waitForLoadState();
    await page.reload();
    expect(await page.content()).not.toContain("hunter2");
    expect(await opens()).toMatchObject([{ actor: expect.stringMatching(/^admin-/), details: { path: "key" } }]);
  });

  it("keeps markup as text on every page, and fits each on a phone", async () => {
    const values = { [MARKUP]: { "fn::rotate::password": { inputs: {} } }, plain: MARKUP, s: { "fn::secret": MARKUP } };
    await server.local.create("shop/markup", JSON.stringify({ values }, null, 2));
    await server.local.setTags("shop/markup", { owner: MARKUP });
    await server.local.rotate("shop/markup");
    await server.local.createSchedule("shop/markup", { every: "1d" });
    const page = await signedIn({ viewport: { width: 360, height: 740 }, colorScheme: "dark" });
    const search = `?q=${encodeURIComponent("<img id=injected src=x")}`;
    for (const path of [
      "/",
      `/${search}`,
      "/environments",
      "/problems",
      "/audit",
      ...PAGES.map((tab) => `/env/shop/markup${tab}`),
    ]) {
      expect((await page.goto(path))!.status(), path).toBe(200);
      expect(await page.locator("#injected, body script").count(), path).toBe(0);
      expect(await page.evaluate("document.documentElement.scrollWidth"), path).toBeLessThanOrEqual(360);
      if (!/(approve|audit|problems|revisions)$/.test(path))
        expect(await page.textContent("main"), path).toContain("<img id=injected");
    }
    await page.goto("/env/shop/markup/values");
    await press(page, "Reveal s");
    expect(await page.locator(".revealed").innerText()).toBe(MARKUP);
  });

  it("is worked by keyboard alone, without JavaScript", async () => {
    await server.local.create("shop/keys", `values:\n${PASSWORD_ROTATOR}`);
    const page = await newTab({ javaScriptEnabled: false });
    const tabTo = async (name: string) => {
      const target = page.getByRole("button", { name, exact: true });
      await target.waitFor();
      for (let presses = 0; presses < 40 && (await target.and(page.locator(":focus")).count()) === 0; presses++)
        await page.keyboard.press("Tab");
      await page.keyboard.press("Enter");
    };
    await page.goto("/env/shop/keys/schedules");
    await page.locator("input:focus").waitFor();
    await page.keyboard.type(`${server.token}\n`);
    await tabTo("Add the schedule");
    await shows(page, "The schedule was added");
    await tabTo("Pause");
    await shows(page, "The schedule is paused");
    expect(await server.local.schedules("shop/keys")).toMatchObject([{ every: "30d", paused: true }]);
  });

  it("shows a writer what waits for approval, and approves only what was shown", async () => {
    const service = new Service();
    const own = await serve({}, { rotators: service.rotators });
    onTestFinished(own.close);
    await own.local.create("base/db", "values: {account: first}");
    const rotator = site("db", "slots", "manager: {fn::secret: root}", '"${account}"');
    await own.local.create("shop/prod", `imports: [base/db]\n${definition(rotator)}`);
    const outsider = await own.as("writer", ["base/*"]);
    await outsider.save("base/db", "values: {account: second}");
    const waiting = async () => (await own.local.status()).problems.map(({ kind }) => kind);

    const page = await newTab({ baseURL: own.url, viewport: { width: 360, height: 740 } });
    await page.goto("/");
    await page.getByLabel("Token").fill(own.token);
    await press(page, "Sign in with the token");
    await page.getByRole("link", { name: "Review…" }).click();
    await shows(page, "service://second");
    expect(await page.evaluate("document.documentElement.scrollWidth")).toBeLessThanOrEqual(360);
    await press(page, "Approve");
    await shows(page, "Choose what to approve");

    // The second edit leaves the words on the page as they are.
    for (const values of ["{account: third}", "{account: third, more: 1}"]) {
      await outsider.save("base/db", `values: ${values}`);
      await page.getByRole("checkbox").check();
      await Promise.all([page.waitForEvent("load"), press(page, "Approve")]);
      await shows(page, "has changed since it was shown");
      expect(await waiting()).toEqual(["unapproved"]);
    }
    await shows(page, "service://third");
    await page.getByRole("checkbox").check();
    await press(page, "Approve");
    await shows(page, "Approved db");
    expect(await waiting()).toEqual([]);
  });

  it("refuses a form that another site sends, even from the same host", async () => {
    await server.local.create("shop/forged", `values:\n${PASSWORD_ROTATOR}`);
    const fields = Object.entries({ do: "rotate", path: "pw", revision: 1 });
    const inputs = fields.map(([name, value]) => `<input name=${name} value=${value}>`).join("");
    const form = `<form method=post action=${server.url}/env/shop/forged/rotate>${inputs}<button>Win</button></form>`;
    const other = await loopbackServer(() => ({ headers: { "content-type": "text/html" }, body: form }));
    const page = await signedIn();
    await page.goto(other.url);
    await press(page, "Win");
    await shows(page, "did not come from this server's own pages");
    expect((await server.local.describe("shop/forged")).revision).toBe(1);
  });

  it("signs a person in through their provider, and offers only what their role allows", async () => {
    const issuer = await standInIssuer();
    issuer.person = { email: MARKUP, groups: ["staff"] };
    const roles = [{ group: "staff", role: "reader" as const }];
    const own = await serve({ oidc: { issuer: issuer.url, ...CLIENT, roles } });
    onTestFinished(own.close);
    await own.local.create("shop/prod", `values:\n${PASSWORD_ROTATOR}`);
    const page = await newTab({ baseURL: own.url });
    await page.goto("/env/shop/prod/values");
    await page.getByRole("link", { name: "Sign in with your identity provider" }).click();
    await page.waitForURL("/env/shop/prod/values");
    expect(await page.locator(".account bdi").innerText()).toBe(`user:${MARKUP}`);
    expect(await page.getByRole("button", { name: /^Reveal/ }).count()).toBe(0);
    expect(await page.getByRole("link", { name: "Audit" }).count()).toBe(0);
  });
});
