import { describe, expect, it, onTestFinished, vi } from "vitest";
import { exchangeOidcToken } from "../../src/client/remote/client.js";
import { DAY } from "../../src/common/duration.js";
import { ANY_GROUP, authorityOf } from "../../src/environments/authority.js";
import { Authenticator } from "../../src/server/access/authenticator.js";
import { FailureLimit } from "../../src/server/access/failure-limit.js";
import { Principal } from "../../src/server/access/grants.js";
import { signInRules } from "../../src/server/access/rules.js";
import { bindTokens } from "../../src/server/access/tokens.js";
import { parseConfig } from "../../src/server/config.js";
import { newKey, workspaceOf } from "../keyring/support.js";
import { Cli } from "../support/cli.js";
import { movableClock, scratch, scratchFolder } from "../support/scratch.js";
import { CLIENT, standInIssuer } from "./issuer.js";
import { ask, serve, signIn } from "./support.js";

const authorOf = async (workspace, text, config = {}) =>
  (await new Authenticator(workspace, new FailureLimit(1), () => {}, signInRules(config)).authenticate(text, ""))
    .principal.author;
const opened = async (workspace, author) => ["shop/a", "shop/b", "ops/a"].filter(await authorityOf(workspace, author));
const SHOP = ["shop/a", "shop/b"];

async function started(config = {}, home = scratchFolder()) {
  const server = await serve(config, { home });
  onTestFinished(server.close);
  return server;
}

it("does not trust what it read of a token before that was revoked", async () => {
  const { workspace, token } = await started();
  vi.spyOn(performance, "now").mockReturnValue(1);
  onTestFinished(() => void vi.restoreAllMocks());
  const authenticator = new Authenticator(workspace, new FailureLimit(9), () => {});
  const underWay = authenticator.authenticate(token, "");
  authenticator.clearCache();
  await bindTokens(workspace).revokeToken((await underWay).principal.name);
  await expect(authenticator.authenticate(token, "")).rejects.toMatchObject({ code: "unauthenticated" });
});

describe("an author's authority", () => {
  const writer = { role: "writer" as const, environments: ["shop/*"], expires: "1d" };

  it("costs no read for a holder of the store", async () => {
    expect(await opened({ store: undefined }, { name: "ada" })).toHaveLength(3);
  });

  it("ends with their token, also through a console session, and does not come back with its name", async () => {
    const { url, workspace, admin } = await started();
    const { token } = await admin.createToken("leaver", writer);
    const authors = [
      await authorOf(workspace, token),
      await authorOf(workspace, (await signIn(url, token)).split("=")[1]),
    ];
    expect([authors[1], await opened(workspace, authors[0])]).toEqual([authors[0], SHOP]);
    await admin.revokeToken("leaver");
    await admin.createToken("leaver", writer);
    expect(await opened(workspace, authors[0])).toEqual([]);
  });

  it("tells a token from its namesake of the same millisecond", async () => {
    const real = await workspaceOf({ home: scratchFolder() });
    const workspace = { ...real, clock: { ...real.clock, now: () => 1000 } };
    const tokens = bindTokens(workspace);
    const author = await authorOf(workspace, (await tokens.createToken("a", writer)).token);
    await tokens.revokeToken("a");
    await tokens.createToken("a", writer);
    expect(await opened(workspace, author)).toEqual([]);
  });

  it.each([false, true])("outlives expiry and a backup until a revocation (renewed: %s)", async (renewed) => {
    const advance = movableClock();
    const keeper = await scratch();
    const workspace = await workspaceOf({ home: keeper.home });
    const tokens = bindTokens(workspace);
    const author = await authorOf(workspace, (await tokens.createToken("ci", writer)).token);
    for (const _ of [1, 2]) {
      advance(2 * DAY);
      if (renewed) await tokens.createToken("ci", writer);
    }
    await keeper.backup(`${keeper.home}/backup.age`);
    const copy = { home: scratchFolder(), key: `age:${keeper.home}/key.txt` };
    await (await scratch(copy)).restore(`${keeper.home}/backup.age`);
    expect([await opened(workspace, author), await opened(await workspaceOf(copy), author)]).toEqual([SHOP, SHOP]);
    await tokens.revokeToken("ci");
    expect(await opened(workspace, author)).toEqual([]);
  });

  it("ends with the key that made their token, though another has renewed it", async () => {
    const advance = movableClock();
    const [keeper, { key, recipient }] = [await scratch(), await newKey()];
    await keeper.addKey(key);
    const [stayer, leaver] = [await workspaceOf({ home: keeper.home }), await workspaceOf({ home: keeper.home, key })];
    const issue = async (by, name) => authorOf(stayer, (await bindTokens(by).createToken(name, writer)).token);
    const authors = [await issue(leaver, "a"), await issue(leaver, "b")];
    advance(2 * DAY);
    authors.push(await issue(stayer, "b"));
    await keeper.removeKey(recipient);
    expect(await Promise.all(authors.map((author) => opened(stayer, author)))).toEqual([[], [], SHOP]);
  });

  it("follows the rule of a workload, as its session does", async () => {
    const issuer = await standInIssuer();
    const claims = { sub: ["repo:a", "repo:b"] };
    const rule = { name: "ci", issuer: issuer.url, audience: "lk", claims, role: "writer", environments: ["shop/*"] };
    const { url, home, workspace } = await started({ trust: [rule] });
    const { token } = await exchangeOidcToken(url, await issuer.sign({ aud: "lk", sub: "repo:a" }));
    const author = await authorOf(workspace, token, { trust: [rule] });
    for (const [change, opens, status] of [
      [{ environments: ["shop/a"] }, ["shop/a"], 401],
      [{ environments: undefined }, SHOP, 200],
      [{ role: "reader" }, [], 401],
      [{ claims: { sub: "repo:b" } }, [], 401],
      [{ claims: { sub: "repo:*" } }, SHOP, 200],
      [{ claims: { ...claims, ref: "main" } }, [], 401],
      [{ issuer: "https://another.invalid" }, [], 401],
      [{ name: "another" }, [], 401],
    ] as const) {
      const next = await started({ trust: [{ ...rule, ...change }] }, home);
      const found = [await opened(workspace, author), (await ask(next.url, "GET /api/user", token)).status];
      expect(found, JSON.stringify(change)).toEqual([opens, status]);
    }
  });

  it("follows the roles of a person's groups", async () => {
    const issuer = await standInIssuer();
    const configOf = (...roles) => ({ oidc: { issuer: issuer.url, ...CLIENT, roles } });
    const [platform, others] = ["platform", "others"].map((group) => ({ group, role: "admin" }));
    const { url, home, workspace } = await started(configOf(platform));
    const begun = await ask(url, "GET /auth/oidc");
    const back = (await fetch(begun.headers.get("location")!, { redirect: "manual" })).headers.get("location")!;
    const cookie = begun.headers.get("set-cookie")!.split(";")[0];
    const { headers } = await ask(url, `GET ${back.slice(url.length)}`, undefined, undefined, { cookie });
    const author = await authorOf(workspace, /lks_[\w-]+/.exec(headers.get("set-cookie")!)![0], configOf(platform));
    const migrated = { name: "user:ada", opens: ["shop/*"], rules: [ANY_GROUP] };
    for (const [config, opens] of [
      [configOf({ ...platform, environments: ["ops/*"] }), [["ops/a"], []]],
      [configOf(others), [[], SHOP]],
      [{}, [[], []]],
    ]) {
      await started(config, home);
      expect([await opened(workspace, author), await opened(workspace, migrated)]).toEqual(opens);
    }
  });
});

describe("an empty list of environments", () => {
  it("is refused for a token and in the settings, and grants nothing if it gets through", async () => {
    const { admin, workspace } = await started();
    const grant = { role: "admin" as const, environments: [] };
    for (const api of [admin, bindTokens(workspace)])
      await expect(api.createToken("none", grant)).rejects.toThrow("empty list");
    const issuer = "https://issuer.invalid";
    for (const config of [
      { oidc: { issuer, clientId: "a", roles: [{ group: "a", ...grant }] } },
      { trust: [{ name: "a", issuer, audience: "a", claims: { sub: "a" }, ...grant }] },
    ])
      expect(() => parseConfig(config, "settings")).toThrow("environments");
    const principal = new Principal("", "none", [grant], 0);
    expect([principal.may("read"), principal.may("read", "shop/a"), principal.maySomewhere("read")]).not.toContain(
      true,
    );
    expect(await opened(workspace, principal.author)).toEqual([]);
  });

  it("is not what an empty --env means", async () => {
    const cli = new Cli();
    for (const env of [["--env", ""], ["--env="]])
      expect((await cli.run(["token", "create", "a", "--role", "opener", ...env])).status).not.toBe(0);
    expect((await cli.run(["token", "ls", "--json"])).stdout.trim()).toBe("[]");
  });
});
