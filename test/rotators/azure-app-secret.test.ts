// test/long/azure-app-secret.long.ts has the contract suite and the crash points.
import { describe, expect, it } from "vitest";
import { DAY } from "../../src/common/duration.js";
import { isBlocker } from "../../src/contract/finding.js";
import { CONCURRENT, failure, TENANT, THROTTLED } from "../support/azure.js";
import { issuingStore } from "../support/issuer.js";
import { movableClock } from "../support/scratch.js";
import { closedHost, inspect, refusal, rehearse } from "./rehearse.js";
import { azureTarget } from "./targets/azure-app-secret.js";

const setUp = () => rehearse(azureTarget());
const blockers = async (run, overrides?) =>
  (await inspect(run, overrides)).filter(isBlocker).map(({ message, fix }) => `${message}: ${fix}`);
const recorded = ({ keyId, secretText }) => ({ secretId: keyId, secretValue: secretText });
const revoke = { endSessions: false };

describe("the azure-app-secret rotator", () => {
  it("gives ESC's fields, and refuses a lifetime that ends before the next run unless it revokes", async () => {
    const { run, app, inputs } = await setUp();
    await run.rotate();
    const time = expect.stringMatching(/^[\d-]+T[\d:]+Z$/);
    const { current } = run.state;
    expect(current).toEqual({ ...recorded(app.passwords[0]), createdAt: time, expiresAt: time, tenantId: TENANT });
    expect(((await run.steps.expiry(run.step(), current)) - Date.now()) / DAY).toBeCloseTo(180, 1);
    inputs.lifetimeInDays = 30;
    await expect(run.prepare({ lifetime: 30 * DAY })).rejects.toMatchObject(refusal(/expires after 30d/));
    expect(await blockers(run, { lifetime: 30 * DAY, revoke })).toEqual([]);
  });

  it("removes the secret of a lost reply, even if Graph is slow to list it, and no other", async () => {
    const { run, azure, app, live } = await setUp();
    const others = ["by hand", null, "lockkeeper 00000000-000000000000"].map(
      (name) => azure.addPassword(app, name).keyId,
    );
    const plan = await run.prepare();
    azure.fail("addPassword", "lost-reply");
    await expect(run.apply(plan)).rejects.toMatchObject({ code: "unavailable" });
    expect(await live()).toHaveLength(4);
    azure.fail("list", "stale", "stale");
    const { secretId } = await run.apply(plan);
    expect(await live()).toEqual([...others, secretId]);
    expect(run.warnings).toEqual([]);
  });

  it("keeps a new secret when it cannot look for an orphan, and removes that at the next rotation", async () => {
    const { run, azure, live } = await setUp();
    const plan = await run.prepare();
    await run.apply(plan);
    azure.fail("list", "stale", failure(403, "Authorization_RequestDenied", "No"));
    await run.commit(await run.apply(plan));
    expect(run.warnings).toEqual([expect.stringContaining("the next rotation removes it")]);
    expect(await inspect(run)).toContainEqual(expect.objectContaining({ message: expect.stringContaining("neither") }));
    await run.rotate();
    expect(await live()).toEqual([run.state.previous.secretId, run.state.current.secretId]);
  });

  it("waits out concurrency errors and throttling, and is sure of no change only when Graph says no", async () => {
    const { run, azure, live } = await setUp();
    azure.fail("addPassword", CONCURRENT, THROTTLED, CONCURRENT);
    azure.fail("removePassword", CONCURRENT);
    await run.rotate(2);
    azure.fail("removePassword", CONCURRENT, THROTTLED, "lost-reply");
    await run.steps.retire(run.step(), run.state.previous);
    expect(await live()).toEqual([run.state.current.secretId]);
    azure.fail("addPassword", failure(503, "ServiceUnavailable", "Later"));
    await expect(run.rotate()).rejects.toMatchObject({ code: "unavailable" });
    azure.longestLifetime = 90 * DAY;
    await expect(run.rotate()).rejects.toMatchObject(refusal(/AppPolicy.*lower lifetimeInDays/));
  });

  it("verifies a new secret only when several sign-ins agree, and calls it wrong only once it has had time", async () => {
    const { run, azure, app } = await setUp();
    await run.rotate();
    const reason = () => run.steps.verify(run.step(), run.state.current).catch((error) => error.reason);
    azure.fail("token", undefined, undefined, "stale");
    expect(await reason()).toBe("busy");
    expect(await reason()).toBeUndefined();
    movableClock()(DAY);
    azure.fail("token", "stale");
    expect(await reason()).toBe("wrong-credential");
    azure.fail("token", THROTTLED, THROTTLED, THROTTLED, THROTTLED);
    expect(await reason()).toBe("busy");
    app.isBlocked = true;
    expect(await reason()).toBe("refused");
  });

  it("calls a secret ended only when Graph no longer lists it and it no longer signs in", async () => {
    const { run, azure, inputs, works } = await setUp();
    await run.rotate(2);
    const { previous } = run.state;
    const retire = () => run.steps.retire(run.step({ inputs: { ...inputs, timeout: "1ms" } }), previous);
    azure.fail("removePassword", "stale");
    await expect(retire()).rejects.toThrow("still lists");
    expect(await works(previous)).toBe(true);
    azure.fail("list", undefined, undefined, undefined, "stale");
    await expect(retire()).rejects.toThrow("still lists");
    azure.fail("token", undefined, "stale");
    await expect(retire()).rejects.toThrow("still signs in");
    azure.fail("removePassword", failure(404, "Request_ResourceNotFound", "No such application"));
    await expect(retire()).rejects.toThrow("HTTP 404");
    await retire();
  });

  it("asks again when a copy has not heard of the secret to remove", async () => {
    const { run, azure, works } = await setUp();
    await run.rotate(2);
    azure.fail("removePassword", "stale", "stale");
    await run.steps.retire(run.step(), run.state.previous);
    expect(await works(run.state.previous)).toBe(false);
  });

  it("removes no secret whose id a state pairs with another value", async () => {
    const { run, azure, app, live } = await setUp();
    const mixed = { secretId: azure.addPassword(app, "theirs").keyId, secretValue: "~~~not its value" };
    await expect(run.steps.retire(run.step(), mixed)).rejects.toMatchObject(refusal(/not its own/));
    await expect(run.prepare({ current: mixed })).rejects.toMatchObject(refusal(/not its own/));
    expect(await live()).toEqual([mixed.secretId]);
  });

  it("ends its own strays in a revocation, and then fails for every other secret that works, as foretold", async () => {
    const { run, azure, app, manager, live } = await setUp();
    await run.rotate();
    azure.addPassword(app, "expired", Date.now() - DAY);
    expect(await blockers(run, { revoke })).toEqual([]);
    const theirs = azure.addPassword(app, "theirs");
    const otherStores = await run.steps.apply(run.step({ store: "other" }), await run.prepare({ store: "other" }));
    app.principal!.passwordCredentials.push({ keyId: "on-the-principal" });
    const before = await live();
    await run.apply(await run.prepare({ revoke }));
    const foretold = await blockers(run, { revoke });
    const left = [`app credential delete --id ${app.appId} --key-id ${theirs.keyId}`, otherStores.secretId, "az ad sp"];
    expect(foretold).toEqual(left.map((text) => expect.stringContaining(text)));
    const error = await run.steps.retireOthers(run.step()).catch((thrown) => thrown);
    for (const text of left) expect(error.message).toContain(text);
    expect(await live()).toEqual(before);
    manager.rights = ["read-applications", "write-applications"];
    expect(await blockers(run)).toEqual([]);
    await expect(run.steps.retireOthers(run.step())).rejects.toThrow("may not read the service principal");
  });

  it("adopts a secret by its value, and never the manager's", async () => {
    const { run, azure, app, inputs } = await setUp();
    const inUse = azure.addPassword(app, "by hand");
    const adopt = (offered) => run.steps.adopt(run.step(), offered);
    expect(await adopt(inUse.secretText)).toMatchObject({ ...recorded(inUse), tenantId: TENANT });
    await expect(adopt("~~~unknown")).rejects.toThrow("is not one of");
    await expect(adopt({})).rejects.toThrow("needs a secretValue");
    azure.addPassword(app).secretText = `${inUse.secretText.slice(0, 3)}other`;
    await expect(adopt(inUse.secretText)).rejects.toThrow("give its secretId");
    expect(await adopt({ ...recorded(inUse), secretId: inUse.keyId.toUpperCase() })).toMatchObject(recorded(inUse));

    app.rights = ["read-applications", "write-applications"];
    inputs.login = { clientId: app.appId, tenantId: TENANT, clientSecret: inUse.secretText };
    const locksOut = refusal(/lock later rotations out/);
    await expect(adopt(recorded(inUse))).rejects.toMatchObject(locksOut);
    await expect(run.prepare({ current: recorded(inUse) })).rejects.toMatchObject(locksOut);
    await expect(run.steps.retire(run.step(), recorded(inUse))).rejects.toMatchObject(locksOut);
  });

  it.each<[string, (target: any) => unknown]>([
    ["may not change the secrets", ({ manager }) => manager.rights.splice(1, 1)],
    ["HTTP 403", ({ manager }) => manager.rights.splice(0)],
    ["AADSTS7000215", ({ manager }) => manager.passwords.pop()],
    ["has no service principal", ({ app }) => Object.assign(app, { principal: undefined })],
    ["is disabled", ({ app }) => Object.assign(app.principal, { accountEnabled: false })],
    ["Conditional Access", ({ app }) => Object.assign(app, { isBlocked: true })],
    ["HTTP 404", ({ inputs }) => Object.assign(inputs, { clientId: TENANT })],
    ["must be a GUID", ({ inputs }) => Object.assign(inputs, { clientId: "x')/owners" })],
  ])("refuses as its dry run does, with: %s", async (message, spoil) => {
    const target = await setUp();
    target.run.state = { current: recorded(target.azure.addPassword(target.app)) };
    spoil(target);
    expect(await blockers(target.run)).toEqual([expect.stringContaining(message)]);
    await expect(target.run.prepare()).rejects.toThrow(message);
    await expect(target.run.steps.checkAccess(target.run.step())).rejects.toThrow(message);
  });

  it("obeys the outbound rules", async () => {
    const { run } = await setUp();
    await expect(run.prepare({ host: closedHost })).rejects.toThrow("no route to login.microsoftonline.com");
  });

  it("takes over ESC's state as it is, with a manager that signs in by OIDC, and revokes", async () => {
    const keeper = await issuingStore();
    const { azure, app, manager, live } = await azureTarget(keeper.verify);
    const [previous, current] = [azure.addPassword(app, "ESC", Date.now() - DAY), azure.addPassword(app, "ESC")].map(
      recorded,
    );
    const written = ({ secretId, secretValue }) =>
      `{secretId: ${secretId}, secretValue: {fn::secret: "${secretValue}"}}`;
    const login = `{clientId: ${manager.appId}, tenantId: ${TENANT}, oidc: true}`;
    await keeper.create("logins/prod", `values: {azure: {login: {fn::open::azure-login: ${login}}}}`);
    manager.federated.push({ subject: "pulumi:environments:org:acme:env:logins/prod", audiences: ["azure:acme"] });
    await keeper.create(
      "shop/app",
      `values:
  secret:
    fn::rotate::azure-app-secret:
      inputs:
        login: \${environments.logins.prod.azure.login}
        clientId: ${app.appId}
        grace: 0s
      state:
        current: ${written(current)}
        previous: ${written(previous)}
`,
    );
    const served = async () => (await keeper.values("shop/app")).secret;
    expect(await served()).toEqual({ current, previous });
    expect((await keeper.status({ verify: true })).problems).toMatchObject([
      { kind: "unverified", message: expect.stringContaining("add tenantId") },
    ]);
    await keeper.put("shop/app", 'values.secret["fn::rotate::azure-app-secret"].inputs.tenantId', TENANT);
    expect((await keeper.status({ verify: true })).problems.map(({ message }) => message).join()).not.toContain(
      "tenant",
    );
    await keeper.put("shop/app", 'values.secret["fn::rotate::azure-app-secret"].inputs.lifetimeInDays', "7");

    expect(await keeper.dryRun("shop/app")).toMatchObject({ ok: true });
    expect(await keeper.rotate("shop/app")).toMatchObject({ ok: true });
    expect(await live()).toEqual([current.secretId, (await served()).current.secretId]);
    expect((await keeper.status({ verify: true })).problems.map(({ kind }) => kind)).not.toContain("unverified");

    expect(await keeper.rotate("shop/app", { revoke: true })).toMatchObject({ ok: true });
    expect(await live()).toEqual([(await served()).current.secretId]);
    const theirs = azure.addPassword(app, "theirs");
    expect(await keeper.dryRun("shop/app", { revoke: true })).toMatchObject({ ok: false });
    expect(await keeper.rotate("shop/app", { revoke: true })).toMatchObject({ ok: false });
    expect(await live()).toEqual([theirs.keyId, (await served()).current.secretId]);
  });
});
