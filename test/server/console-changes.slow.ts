// Editing, reviewing and revoking in a real browser, on two servers that share a PostgreSQL store. A balancer gives each
// request to the next of them, so no page can lean on the memory of one.
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Browser, BrowserContextOptions, Page } from "playwright-core";
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from "vitest";
import { connectServer } from "../../src/client/remote/client.js";
import { reveal } from "../../src/contract/marked.js";
import { markRestoredTokens, unconfirmedTokens } from "../../src/environments/restored-tokens.js";
import { startSession } from "../../src/server/access/sessions.js";
import { leasing, memoryDatabase } from "../leases/support.js";
import { goBack, launchBrowser } from "../support/browser.js";
import { describeWith } from "../support/services.js";
import { startBalancer } from "./balancer.js";
import { ask, PASSWORD_ROTATOR, serve, type TestServer } from "./support.js";

const AXE = readFileSync(createRequire(import.meta.url).resolve("axe-core/axe.min.js"), "utf8");
const MARKUP = `</textarea><img id=injected src=x onerror=alert(1)>`;
const TYPED = "typed-secret-4711";
const MODES = [
  ["with", true],
  ["without", false],
] as const;

// Each test loads dozens of pages.
vi.setConfig({ testTimeout: 600_000 });

describeWith(["chromium", "postgres"], "changes in the console", (env) => {
  const database = memoryDatabase();
  const home = mkdtempSync(join(tmpdir(), "lockkeeper-console-"));
  const addresses: string[] = [];
  let [providerCalls, turn, people, isDown] = [0, 0, 0, false];
  let browser: Browser;
  let servers: TestServer[] = [];
  let store: TestServer["local"];
  let url: string;
  let balancer: Awaited<ReturnType<typeof startBalancer>>;

  beforeAll(async () => {
    const counted = { schemas: { inputs: {}, outputs: {} }, open: () => ({ calls: ++providerCalls }) };
    const options = { home, store: env.TEST_POSTGRES_URL, providers: { ...database.options.providers, counted } };
    servers = [await serve({}, options)];
    servers.push(await serve({}, options));
    store = servers[0].local;
    await store.setReviewRule("guarded/*", 1);
    balancer = await startBalancer((incoming) => {
      addresses.push(incoming.url!);
      return isDown ? undefined : servers[turn++ % 2].url;
    });
    ({ url } = balancer);
    browser = await launchBrowser(env);
  });
  afterAll(async () => {
    await browser?.close();
    balancer?.close();
    await Promise.all(servers.map((server) => server.close()));
    rmSync(home, { recursive: true, force: true });
  });

  /** Someone new, signed in. Their test fails on a script error, a refusal by the policy, or a secret that got out. */
  async function person(role: string, options: BrowserContextOptions = {}, environments?: string[]) {
    const name = `${role}-${++people}`;
    const token = await servers[0].tokenFor(role, environments, name);
    const context = await browser.newContext({ baseURL: url, ...options });
    context.setDefaultTimeout(180_000);
    const signIn = () =>
      context.request.post("/sign-in", { form: { token }, headers: { origin: url }, maxRedirects: 0 });
    await signIn();
    const page = await context.newPage();
    const [surprises, dialogs]: string[][] = [[], []];
    page.on(
      "dialog",
      (dialog) => (dialog.type() === "beforeunload" ? dialogs : surprises).push(dialog.type()) && dialog.dismiss(),
    );
    page.on("pageerror", (error) => surprises.push(error.message));
    page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && surprises.push(message.text()));
    page.on("response", (response) => {
      const isKept = !response.url().includes("/assets/") && response.headers()["cache-control"] !== "no-store";
      if (isKept && response.status() !== 502) surprises.push(`${response.url()} may be cached`);
    });
    onTestFinished(async () => {
      await context.close();
      expect(surprises).toEqual([]);
      expect(JSON.stringify([addresses, servers.map(({ logged }) => logged)])).not.toContain(TYPED);
    });
    return Object.assign(page, { name, token, signIn, dialogs, hasScript: options.javaScriptEnabled !== false });
  }
  type Person = Awaited<ReturnType<typeof person>>;

  const loading = (page: Page, action: Promise<unknown>) => Promise.all([page.waitForEvent("load"), action]);
  const follow = (page: Page, name: string) => loading(page, page.getByRole("link", { name, exact: true }).click());
  /** Waits for the whole answer: a new page with its scripts, or a new outcome of a form that is sent in place. */
  async function press(page: Page & { hasScript?: boolean }, name: string) {
    const button = page.getByRole("button", { name, exact: true });
    if ((await page.locator("textarea").count()) === 0 || !page.hasScript) return loading(page, button.click());
    await button.click();
    await page.locator("[aria-busy=true]").waitFor({ state: "detached" });
    await page.waitForLoadState();
  }
  const shows = (page: Page, text: string | RegExp) => page.getByText(text).filter({ visible: true }).first().waitFor();
  const text = (page: Page) => page.locator("textarea").inputValue();
  const values = async (environment: string) => reveal((await store.open(environment)).values) as any;
  const revision = async (environment: string) => (await store.describe(environment)).revision;
  const trail = async ({ name }: { name: string }) => (await store.audit({ actor: name })).map(({ action }) => action);
  async function write(page: Person, edit: (text: string) => string) {
    if (!page.hasScript) return page.locator("textarea").fill(edit(await text(page)));
    await page.locator(".cm-content").focus();
    await page.keyboard.press("Control+A");
    await page.keyboard.insertText(edit(await text(page)));
  }
  async function reviewAnd(page: Person, button: string) {
    await press(page, "Review the change");
    await press(page, button);
  }
  /** Reloads the answer to a form, and then the two pages before it, sending again whatever the browser offers to. */
  async function reloadAndGoBack(page: Page & { name: string }) {
    const before = await trail(page);
    await page.reload();
    for (let steps = 0; steps < 2 && page.url() !== "about:blank"; steps++) {
      await goBack(page);
      await page.reload();
    }
    expect(await trail(page)).toEqual(before);
  }

  describe.each(MODES)("%s script", (mode, javaScriptEnabled) => {
    const options = { javaScriptEnabled };

    it("makes an environment, and shows an edit's reach before it saves", async () => {
      const [base, app] = [`${mode}/base`, `${mode}/app`];
      const page = await person("writer", options);
      await page.goto("/environments");
      await follow(page, "New environment");
      await page.getByLabel("Name").fill(base);
      await write(page, () => "values:\n  host: ${nowhere}\n");
      await press(page, "Review the change");
      await shows(page, /Line 2: .*nowhere/);
      await write(page, () => `\n# ${MARKUP}\nvalues:\n  host: one\n  key:\n    fn::secret: ${TYPED}\n`);
      await reviewAnd(page, "Save");
      await shows(page, "Saved as revision 1");
      expect((await store.read(base)).yaml).toMatch(/^\n# <\/textarea>[^\r]*ciphertext/);
      await reloadAndGoBack(page);

      await store.create(app, `imports: [${base}]\nvalues: {url: "https://\${host}"}`);
      await page.goto(`/env/${base}/definition`);
      await follow(page, "Edit");
      await write(page, (yaml) => yaml.replace("host: one", "host: two"));
      await press(page, "Review the change");
      await shows(page, "What it reaches");
      expect(await page.locator(".reach .part", { hasText: app }).innerText()).toContain(
        'url "https://one" becomes "https://two"',
      );
      expect([await revision(base), await page.locator("#injected").count()]).toEqual([1, 0]);
      expect(await page.content()).not.toContain(TYPED);
      await press(page, "Save");
      await shows(page, "Saved as revision 2");
      await reloadAndGoBack(page);
      expect(await values(app)).toEqual({ host: "two", key: TYPED, url: "https://two" });
    });

    it("loses nobody's text to a conflict, an ended session or a refusal", async () => {
      const name = `${mode}/shared`;
      const start = "values:\n  a: 1\n  b: 1\n  c: 1\n  d: 1\n  e: 1\n";
      await store.create(name, start);
      const page = await person("writer", options);
      await page.goto(`/env/${name}/edit`);
      await write(page, (yaml) => yaml.replace("a: 1", "a: mine").replace("c: 1", "c: mine"));
      await press(page, "Review the change");
      await shows(page, "What it reaches");
      await store.save(name, start.replace("c: 1", "c: theirs").replace("e: 1", "e: theirs"));
      await press(page, "Save");
      await shows(page, "operator changed this while you were editing");
      expect(await text(page)).toMatch(/a: mine.*<<<.*c: mine.*===.*c: theirs.*>>>.*e: theirs/s);
      await press(page, "Review the change");
      await shows(page, "Line 4 still marks a conflict");
      const checked =
        page.hasScript && page.waitForResponse((answer) => /c%3A\+both/.test(answer.request().postData() ?? ""));
      await write(page, (yaml) => yaml.replace(/<<<.*meanwhile\n/s, "  c: both\n").replace("  d: 1\n", ""));
      const [mended] = await Promise.all([text(page), checked]);

      await servers[0].admin.endSessions({ name: page.name });
      const cookie = (await page.context().cookies()).map(({ name, value }) => `${name}=${value}`)[0];
      await expect
        .poll(async () => (await ask(servers[1].url, "GET /", undefined, undefined, { cookie })).status)
        .toBe(303);
      await press(page, "Review the change");
      await shows(page, "You are signed out");
      expect(await text(page)).toBe(mended);
      await page.signIn();

      await store.create(`${mode}/reader`, `imports: [${name}]\nvalues: {x: "\${d}"}`);
      await press(page, "Review the change");
      await shows(page, `this would break ${mode}/reader`);
      expect([await text(page), await page.locator("#outcome").innerText()]).toEqual([
        mended,
        expect.not.stringContaining("--"),
      ]);
      await press(page, "Review it with force");
      await press(page, "Save with force");
      await shows(page, "Saved as revision 3");
      expect(await values(name)).toEqual({ a: "mine", b: 1, c: "both", e: "theirs" });
    });

    it("sets one secret, and decrypts no other", async () => {
      const name = `${mode}/secrets`;
      await store.create(name, "values: {kept: {fn::secret: the-other-one}, db: {password: {fn::secret: old}}}");
      const page = await person("writer", options);
      await page.goto(`/env/${name}/definition`);
      await follow(page, "Set a secret");
      const secret = `${TYPED} \${x} é\nsecond line\n`;
      await page.getByLabel("Path").fill("db.password");
      await page.getByLabel("Value").fill(secret);
      await press(page, "Review the change");
      await shows(page, "ends with a space or a line break");
      expect(await page.locator("#outcome").innerHTML()).not.toMatch(/the-other-one|typed-secret/);
      await store.set(name, [{ path: ["values", "added"], value: { data: 1 } }]);
      await press(page, "Save");
      await shows(page, "is not as you reviewed it");
      await press(page, "Save");
      await shows(page, "Saved as revision 3");
      await reloadAndGoBack(page);
      expect((await store.audit({ environment: name })).map(({ action }) => action)).toEqual([
        "edit",
        "edit",
        "create",
      ]);
      expect(await values(name)).toEqual({ kept: "the-other-one", db: { password: secret }, added: 1 });
    });

    it("shows a new token once, makes no second, and revokes it", async () => {
      const name = `ci-${mode}`;
      const page = await person("admin", options);
      await page.goto("/tokens");
      await page.getByLabel("Name").fill(name);
      await page.getByLabel("Role").selectOption("opener");
      await page.getByLabel("Environments").fill("shop/*, */staging");
      await press(page, "Make the token");
      const token = await page.locator(".token").innerText();
      expect(await servers[1].admin.tokens()).toContainEqual(
        expect.objectContaining({ name, role: "opener", environments: ["shop/*", "*/staging"] }),
      );
      const status = async () => (await ask(url, "GET /api/user", token)).status;
      expect(await status()).toBe(200);

      const other = Object.assign(await page.context().newPage(), { name: page.name });
      await other.goto("/tokens");
      await follow(other, `Revoke ${name}`);
      await press(other, "Revoke the token");
      await shows(other, `The token ${name} is revoked`);
      await expect.poll(async () => [await status(), await status()]).toEqual([401, 401]);
      await page.reload();
      expect(await page.content()).not.toContain(token);
      await reloadAndGoBack(page);
      await reloadAndGoBack(other);
      expect((await servers[0].admin.tokens()).map((each) => each.name)).not.toContain(name);
    });
  });

  it("checks as you type, by keyboard, with no provider and no record", async () => {
    await store.create("closed/base", "values: {a: 1}");
    await store.create("typing/prod", "values:\n  p:\n    fn::open::counted: {}\n  é😀: 1\n");
    const page = await person("writer", {}, ["typing/*"]);
    const before = await trail(page);
    await page.goto("/env/typing/prod/edit");
    await shows(page, "No faults found");
    const isInEditor = async () => (await page.locator(".cm-content:focus").count()) === 1;
    for (let presses = 0; presses < 20 && !(await isInEditor()); presses++) await page.keyboard.press("Tab");
    await page.keyboard.press("Control+End");
    await page.keyboard.type("  b: ${missing}");
    await expect
      .poll(() => page.locator("#faults li").allInnerTexts())
      .toEqual([expect.stringMatching(/"missing".*Line 5/s)]);
    expect((await page.locator(".cm-lintRange-error").allInnerTexts()).join("")).toMatch(/^(\$\{)?missing\}?$/);
    await page.keyboard.insertText("\nimports: [closed/base]");
    await shows(page, /may not read closed\/base/);
    await page.keyboard.press("Tab");
    expect(await isInEditor()).toBe(false);
    expect([providerCalls, await trail(page)]).toEqual([0, before]);

    const typed = await text(page);
    isDown = true;
    await press(page, "Review the change");
    await shows(page, "Your text is still here").finally(() => {
      isDown = false;
    });
    await page.evaluate("setTimeout(() => location.reload())");
    await expect.poll(() => page.dialogs).toEqual(["beforeunload"]);
    expect(await text(page)).toBe(typed);
  });

  it("takes a rotation for no conflict, and line ends for no change", async () => {
    await store.create("turn/prod", `values:\n  a: 1\n${PASSWORD_ROTATOR}`.replaceAll("\n", "\r\n"));
    await store.rotate("turn/prod");
    const page = await person("writer");
    await page.goto("/env/turn/prod/edit");
    await press(page, "Review the change");
    await shows(page, "There is nothing to save");
    await write(page, (yaml) => yaml.replace("a: 1", "a: 2"));
    await press(page, "Review the change");
    await shows(page, "What it reaches");
    expect(await page.locator(".whole ins code").allInnerTexts()).toEqual(["  a: 2"]);
    for (const _ of [1, 2]) await store.rotate("turn/prod");
    const { pw } = await values("turn/prod");
    await press(page, "Save");
    await shows(page, "Saved as revision 5");
    expect(await values("turn/prod")).toEqual({ a: 2, pw });
  });

  it("has a second person approve exactly what they were shown", async () => {
    const [ada, bob] = [await person("writer"), await person("writer", { javaScriptEnabled: false })];
    await ada.goto("/environments/new");
    await ada.getByLabel("Name").fill("guarded/prod");
    await write(ada, () => `values:\n  long: ${"x".repeat(2500)}-the-tail\n  key: {fn::secret: ${TYPED}}\n`);
    await press(ada, "Review the change");
    await ada.getByLabel("Note for the reviewers").fill(MARKUP);
    expect(await ada.getByRole("button", { name: "Save" }).count()).toBe(0);
    await press(ada, "Ask for approval");
    await shows(ada, "You have asked for this change");
    expect(await ada.getByRole("button").allInnerTexts()).toEqual(["Sign out", "Withdraw"]);
    await reloadAndGoBack(ada);

    await bob.goto("/requests");
    await follow(bob, "Change guarded/prod");
    await shows(bob, "-the-tail");
    expect(await bob.content()).not.toMatch(/typed-secret|<img id=injected/);
    const [{ id }] = await store.requests({ environment: "guarded/prod" });
    const changes = [{ path: ["values", "slipped"], value: { data: "in" } }];
    await connectServer({ url, token: ada.token }).propose(
      { method: "set", environment: "guarded/prod", changes },
      { amend: id },
    );
    await bob.getByLabel("Comment").fill("Looks right");
    await press(bob, "Approve");
    await shows(bob, "was amended; read it again below");
    await shows(bob, "slipped");
    expect(await store.request(id)).toMatchObject({ status: "pending", approvals: [] });
    await press(bob, "Approve");
    await shows(bob, "The change is applied");
    await reloadAndGoBack(bob);
    expect(await store.request(id)).toMatchObject({ approvals: [{ by: bob.name, comment: "Looks right" }] });
    expect(await values("guarded/prod")).toMatchObject({ key: TYPED, slipped: "in" });
  });

  it("rejects one request and overrides another", async () => {
    const [rejected, urgent] = [
      await store.propose({ method: "create", environment: "guarded/no" }),
      await store.propose({ method: "create", environment: "guarded/now" }),
    ];
    const page = await person("admin");
    await page.goto(`/requests/${rejected!.id}`);
    await page.getByLabel("Comment").fill("Not today");
    await page.keyboard.press("Enter");
    await press(page, "Reject");
    await shows(page, "The request is closed");
    await reloadAndGoBack(page);
    expect(await store.request(rejected!.id)).toMatchObject({ status: "rejected", reason: "Not today", approvals: [] });

    await page.goto(`/requests/${urgent!.id}`);
    await page.getByText("In an emergency").click();
    await page.getByLabel("Reason for the override").fill("The site is down");
    await press(page, "Go ahead without its approvals");
    await shows(page, "The change is applied");
    await reloadAndGoBack(page);
    expect(await store.request(urgent!.id)).toMatchObject({ reason: "The site is down", closed: { override: true } });
  });

  it("withdraws one request, and applies another again once the importer that it broke is gone", async () => {
    await store.create("again/prod", "values: {a: 1}");
    const [ada, bob] = [await person("writer"), await person("writer")];
    const propose = async (yaml: string) =>
      (await connectServer({ url, token: ada.token }).propose({ method: "save", environment: "again/prod", yaml }))!.id;
    const [withdrawn, held, lapsed] = [
      await propose("values: {a: 2}"),
      await propose("values: {b: 1}"),
      await propose("values: {a: 3}"),
    ];
    await ada.goto(`/requests/${withdrawn}`);
    await press(ada, "Withdraw");
    await shows(ada, "Withdrawn");
    await reloadAndGoBack(ada);
    expect(await store.request(withdrawn)).toMatchObject({ status: "rejected", closed: { by: ada.name } });

    await store.create("again/reader", "imports: [again/prod]\nvalues: {x: '${a}'}");
    await bob.goto(`/requests/${held}`);
    await press(bob, "Approve");
    await shows(bob, "this would break again/reader; change it first, or ask for it again with");
    await bob.goto(`/requests/${held}`);
    await shows(bob, "could not be applied");
    await store.remove("again/reader");
    await press(bob, "Apply it again");
    await shows(bob, "The change is applied");
    await reloadAndGoBack(bob);
    expect([await values("again/prod"), await revision("again/prod")]).toEqual([{ b: 1 }, 2]);
    await ada.goto(`/requests/${lapsed}`);
    await shows(ada, /Because again\/prod has changed since/);
  });

  it("ends all of someone's sessions, and not one that they start afterwards", async () => {
    const [page, other] = [await person("admin"), await person("reader")];
    const sessions = () => servers[1].admin.sessions({ name: other.name });
    await other.context().clearCookies();
    await other.signIn();
    await page.goto(`/sessions?end=${(await sessions())[0].id}`);
    await shows(page, "Their token goes on working, with its leased users");
    await press(page, "End all their sessions");
    await shows(page, `Ended 2 sessions of ${other.name}`);
    expect(await sessions()).toEqual([]);
    await other.signIn();
    await reloadAndGoBack(page);
    expect(await sessions()).toHaveLength(1);
  });

  it("grants a request to open, and ends it", async () => {
    await store.create("asked/prod", "values: {key: {fn::secret: shown-on-request}}");
    const [reader, writer] = [await person("reader"), await person("writer")];
    const opens = () =>
      connectServer({ url, token: reader.token })
        .open("asked/prod")
        .then(
          () => true,
          () => false,
        );
    await reader.goto("/requests?environment=asked/prod");
    await follow(reader, "Ask to open…");
    await press(reader, "Ask for access");
    await shows(reader, "You have asked for this access");
    await reloadAndGoBack(reader);
    expect(await opens()).toBe(false);
    await writer.goto("/env/asked/prod");
    await follow(writer, `${reader.name} asks to open it`);
    await press(writer, "Approve");
    await shows(writer, "The access is granted");
    expect(await opens()).toBe(true);
    await press(writer, "End the access");
    await shows(writer, "The access has ended");
    await reloadAndGoBack(writer);
    expect(await opens()).toBe(false);
  });

  it("revokes leases, says when one is left, and ends a session", async () => {
    await store.create("leased/db", leasing());
    for (const _ of [1, 2, 3, 4]) await store.open("leased/db");
    const [first, second, third] = database.users.keys();
    const [page, other] = [await person("admin"), await person("reader")];
    await page.goto("/leases");
    await follow(page, `Revoke ${first}`);
    await press(page, "Revoke the lease");
    await shows(page, `${first} was dropped`);
    await reloadAndGoBack(page);
    expect([database.users.size, database.users.has(first)]).toEqual([3, false]);

    database.isDown = true;
    await page.goto("/leases");
    await follow(page, `Revoke ${second}`);
    await press(page, "Revoke the lease");
    await shows(page, "1 leased user could not be dropped");
    await follow(page, `Revoke ${second}`);
    await press(page, "Forget it");
    await shows(page, `${second} is forgotten; drop it yourself`);
    database.isDown = false;
    await follow(page, `Revoke ${third}`);
    await press(page, "Revoke all of its environment");
    await shows(page, "Revoked 2 leases");
    await reloadAndGoBack(page);
    expect([...database.users.keys()]).toEqual([second]);

    await page.goto(`/sessions?q=${other.name}`);
    await follow(page, `End the session of ${other.name}`);
    await press(page, "End the session");
    await shows(page, `Ended 1 session of ${other.name}`);
    const receipt = page.url();
    await reloadAndGoBack(page);
    expect(await servers[1].admin.sessions({ name: other.name })).toEqual([]);

    const stranger = await person("admin");
    for (const address of [receipt, "/sessions?receipt=not-one"]) {
      expect((await stranger.goto(address))!.status()).toBe(200);
      expect(await stranger.locator(".notice").count()).toBe(0);
    }
  });

  it("revokes a person, and confirms the tokens of a restore", async () => {
    const { workspace, admin } = servers[0];
    const terms = {
      name: "user:ada@example.com",
      grants: [{ role: "reader" as const }],
      expires: Date.now() + 3_600_000,
    };
    await startSession(workspace, terms, { with: "oidc" }, "127.0.0.1");
    const page = await person("admin");
    await page.goto("/sessions");
    await page.getByLabel("Person").fill("ada@example.com");
    await press(page, "Revoke…");
    await press(page, "Revoke the person");
    await shows(page, "Revoked user:ada@example.com, who had 1 session");
    await reloadAndGoBack(page);
    expect(await admin.sessions({ name: terms.name })).toEqual([]);

    await workspace.store.commit([(await markRestoredTokens(workspace.store)).write]);
    await page.goto("/tokens");
    await press(page, "Confirm the rest");
    await shows(page, /Confirmed \d+ tokens/);
    await reloadAndGoBack(page);
    expect(await unconfirmedTokens(workspace.store)).toEqual([]);
  });

  it.each([
    ["light", 1200],
    ["dark", 390],
  ] as const)("fits and passes axe in the %s at %i px", async (colorScheme, width) => {
    const name = `${colorScheme}/prod`;
    const yaml = `# The shop's database\nvalues:\n  host: db.example.com\n  apiKey:\n    fn::secret: k\n${PASSWORD_ROTATOR}`;
    await store.create(name, yaml);
    await store.create(`${colorScheme}/app`, `imports: [${name}]\nvalues: {url: "postgres://\${host}/shop"}`);
    await store.create(`${colorScheme}/db`, leasing());
    const [lease] = (await store.open(`${colorScheme}/db`)).leases!;
    const change = { method: "save", environment: name, yaml: yaml.replace("db.", "replica.") } as const;
    const { id } = (await store.propose(change, { description: "Move to the new cluster" }))!;
    const page = await person("admin", { colorScheme, viewport: { width, height: 844 } });
    const look = async (label: string) => {
      if (process.env.SCREENSHOTS)
        await page.screenshot({
          path: join(process.env.SCREENSHOTS, `${label}-${colorScheme}.png`),
          fullPage: true,
          caret: "initial",
        });
      const { violations }: any = await page.evaluate(
        `${AXE}; axe.run({ preload: false, resultTypes: ["violations"] })`,
      );
      const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
      expect
        .soft(
          serious.map(({ id, nodes }) => `${id} ${nodes[0].html}`),
          label,
        )
        .toEqual([]);
      expect.soft(await page.evaluate("document.documentElement.scrollWidth"), label).toBeLessThanOrEqual(width);
    };
    const pages = {
      inbox: "/requests?all=1",
      request: `/requests/${id}`,
      open: "/open-request",
      leases: `/leases?revoke=${lease.id}`,
      sessions: `/sessions?q=${page.name}&person=ada@example.com`,
      secret: `/env/${name}/secret`,
      new: "/environments/new",
      tokens: `/tokens?q=admin&revoke=${page.name}`,
    };
    for (const [label, path] of Object.entries(pages)) {
      expect((await page.goto(path))!.status(), label).toBe(200);
      await look(label);
    }
    await page.getByLabel("Name").fill(`shown-${colorScheme}`);
    await press(page, "Make the token");
    await shows(page, "It is not shown again");
    await look("token");

    await page.goto(`/env/${name}/edit`);
    await write(page, (text) => `${text}  port: \${nowhere}\n`);
    await shows(page, "1 fault found");
    await look("faults");
    await write(page, (text) => text.replace("${nowhere}", "5432").replace("db.", "other."));
    await shows(page, "No faults found");
    await press(page, "Review the change");
    await shows(page, "What it reaches");
    await look("review");
    await press(page, "Save");
    await shows(page, "Saved as revision 2");
    await look("saved");
  });
});
