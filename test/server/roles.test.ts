// Every route, as every role, as an admin of other environments, and as nobody.
import { once } from "node:events";
import { createServer } from "node:http";
import { afterAll, beforeAll, expect, it } from "vitest";
import { ROLES } from "../../src/api/tokens.js";
import { connectServer } from "../../src/client/remote/client.js";
import { createApp } from "../../src/server/app.js";
import { ASSETS } from "../../src/server/console/assets/index.js";
import { VALUES_PATH } from "../../src/server/routes/values.js";
import { ask, PASSWORD_ROTATOR, serve, signIn, type TestServer } from "./support.js";

const SECRET = "the-marker";
const YAML = `values:\n  s: {fn::secret: ${SECRET}}\n${PASSWORD_ROTATOR}`;

/** The least role that passes. With `+`, so does that role in other environments, since the route names none. */
type Least = "nobody" | `${(typeof ROLES)[number]}${"" | "+"}`;
/** In a body or a path, ENV is an environment made for the row. A status is given where it is not a success. */
type Row = [request: string, least: Least, body?: unknown, status?: number];

const receiver = createServer((_, response) => response.end()).listen(0, "127.0.0.1");
await once(receiver, "listening");
afterAll(() => void receiver.close());
const WEBHOOK_URL = `http://127.0.0.1:${(receiver.address() as any).port}/${SECRET}`;

const environment = "default/ENV";
const methods: [string, Least, object?, number?][] = [
  ["whoami", "reader+"],
  ["list", "reader+"],
  ["publicKey", "reader+"],
  ["issuer", "reader+"],
  ["issuerDocuments", "reader+"],
  ["trustPolicies", "reader", { environment, service: "aws" }],
  ["setIssuer", "admin", { url: null }],
  ["recordIssuerCheck", "admin", { check: { url: "", keys: [], faults: [] } }, 409],
  ["rotateIssuer", "admin", { options: { force: true } }],
  ["exportDefinition", "reader", { environment }],
  ["status", "reader+"],
  ["overview", "reader+"],
  ...["describe", "read", "history", "versionTags", "referrers", "rotations", "schedules"].map(
    (name): [string, Least, object] => [name, "reader", { environment }],
  ),
  ["check", "reader", { source: environment }],
  ["explain", "reader", { environment, path: ["s"] }],
  ["changedSince", "reader", { stamps: { [environment]: "x" } }],
  ["open", "opener", { source: environment }],
  ["open", "opener", { source: `${environment}@1` }],
  ["open", "opener", { source: { yaml: `imports: [${environment}]` } }],
  ["check", "opener", { source: environment, options: { showSecrets: true } }],
  ["explain", "opener", { environment, path: ["s"], options: { showSecrets: true } }],
  ["read", "writer", { environment, options: { showSecrets: true } }],
  ["status", "writer", { options: { environment, verify: true } }],
  ["create", "writer", { environment: `${environment}-new` }],
  ["clone", "writer", { source: environment, destination: `${environment}-copy` }],
  ["save", "writer", { environment, yaml: YAML }],
  ["set", "writer", { environment, changes: [{ path: ["values", "a"], value: { data: 1 } }] }],
  ["unset", "writer", { environment, path: ["values", "s"] }],
  ["remove", "writer", { environment }],
  ["rollback", "writer", { environment: `${environment}@1` }],
  ["retract", "writer", { environment: `${environment}@1`, options: { replacement: "2" } }],
  ["setVersionTag", "writer", { environment, tag: "new" }],
  ["removeVersionTag", "writer", { environment, tag: "t" }],
  ["setTags", "writer", { environment, tags: { a: "b" } }],
  ["configure", "writer", { environment, settings: { deletionProtected: true } }],
  ["rotate", "writer", { environment }],
  ["dryRun", "writer", { environment }],
  ["approve", "writer", { environment }],
  ["adopt", "writer", { environment, path: "pw", credential: "mine" }],
  ["createSchedule", "writer", { environment, settings: { every: "1d" } }],
  ["updateSchedule", "writer", { environment, id: "ID", settings: { paused: true } }],
  ["removeSchedule", "writer", { environment, id: "ID" }],
  ["webhooks", "admin", { environment }],
  ["createWebhook", "admin", { environment, settings: { url: WEBHOOK_URL, active: false } }],
  ["updateWebhook", "admin", { environment, name: "h", settings: { displayName: "new" } }],
  ...["removeWebhook", "pingWebhook", "webhookDeliveries"].map((name): [string, Least, object] => [
    name,
    "admin",
    { environment, name: "h" },
  ]),
  ["apply", "writer", { folder: { name: "ENV", files: [{ environment: `${environment}-new`, yaml: "values: {}" }] } }],
  ["previewApply", "reader", { folder: { name: "ENV", files: [{ environment, yaml: "values: {}" }] } }],
  ["reviewRules", "reader+"],
  ["setReviewRule", "admin", { pattern: `${environment}-new`, approvals: 1 }],
  ["propose", "writer", { change: { method: "save", environment, yaml: `${YAML}# proposed\n` } }],
  ["requestToOpen", "reader", { environment }],
  ["requests", "reader+"],
  ["audit", "auditor+"],
  ["audit", "auditor", { filter: { environment } }],
  ["exportAudit", "auditor"],
  ["exportAudit", "auditor", { filter: { environment } }],
  ["verifyAudit", "auditor"],
  ["report", "auditor", { options: { environment } }],
  ["sessions", "auditor"],
  ["endSessions", "admin", { which: { name: "unknown" } }, 404],
  ["revokePerson", "admin", { name: "unknown" }, 404],
  ["prune", "admin", { before: "2000-01-01" }],
  ["leases", "reader+"],
  ["renewLease", "reader+", { id: "000000000000" }, 404],
  ["revokeLeases", "reader+", { which: { ids: ["000000000000"] } }, 404],
  ["revokeLeases", "writer", { which: { environment } }, 404],
  ["resume", "admin"],
  ["tokens", "admin"],
  ["createToken", "admin", { name: "ENV", settings: { role: "reader" } }],
  ["revokeToken", "admin", { name: "unknown" }, 404],
  ["confirmTokens", "admin", {}],
];

// A request that someone may not read does not exist for them.
const ofRequest: Row[] = [
  ["POST /api/v1/request", "reader", { id: "REQUEST" }],
  ["POST /api/v1/open", "writer", { source: environment, options: { draft: "REQUEST" } }],
  ["POST /api/v1/approveRequest", "writer", { id: "REQUEST" }],
  ["POST /api/v1/approveRequest", "admin", { id: "REQUEST", options: { override: "an outage" } }],
  ["POST /api/v1/rejectRequest", "writer", { id: "REQUEST" }],
];

const ofEnvironment: Row[] = [
  ...[
    "",
    "/versions",
    "/versions/:version",
    "/versions/tags",
    "/versions/tags/:tag",
    "/tags",
    "/tags/:tag",
    "/settings",
    "/referrers",
    "/schedules",
    "/schedules/:id",
    "/schedules/:id/history",
  ].map((path): Row => [`GET ${path}`, "reader"]),
  ["POST /open", "opener"],
  ["POST /versions/:version/open", "opener"],
  ["GET /open/:id", "reader+", undefined, 404],
  ["GET /decrypt", "writer"],
  ["GET /versions/:version/decrypt", "writer"],
  ["POST ", "writer", undefined, 409],
  ["PATCH ", "writer", YAML],
  ["DELETE ", "writer"],
  ["POST /clone", "writer", { name: "ENV-copy" }],
  ["PATCH /settings", "writer", { deletionProtected: true }],
  ["POST /versions/:version/retract", "writer", { replacement: 2 }],
  ["POST /versions/tags", "writer", { name: "new" }],
  ["POST /versions/tags/:tag", "writer", { revision: 1 }, 409],
  ["PATCH /versions/tags/:tag", "writer", { revision: 1 }],
  ["DELETE /versions/tags/:tag", "writer"],
  ["POST /tags", "writer", { name: "new", value: "v" }],
  ["PATCH /tags/:tag", "writer", { newTag: { value: "w" } }],
  ["DELETE /tags/:tag", "writer"],
  ["POST /rotate", "writer", { Paths: null }],
  ["POST /schedules", "writer", { scheduleCron: "0 3 * * *" }],
  ["PATCH /schedules/:id", "writer", { scheduleCron: "0 4 * * *" }],
  ["DELETE /schedules/:id", "writer"],
  ...[
    "GET /hooks",
    "GET /hooks/:hook",
    "DELETE /hooks/:hook",
    "POST /hooks/:hook/ping",
    "GET /hooks/:hook/deliveries",
  ].map((request): Row => [request, "admin"]),
  ["POST /hooks", "admin", { payloadUrl: WEBHOOK_URL, active: false }],
  ["PATCH /hooks/:hook", "admin", { displayName: "new" }],
];
const ofDraft: Row[] = [
  ["POST /drafts", "writer", `${YAML}# drafted\n`],
  ["GET /drafts/:request", "reader"],
  ["PATCH /drafts/:request", "writer", `${YAML}# amended\n`],
  ["POST /drafts/:request/open", "writer"],
  ["POST /open/request", "reader", { grantExpirationSeconds: 60 }],
];
const anonymous: Row[] = [
  ["POST /yaml/check", "reader", `imports: [${environment}]`],
  ["POST /yaml/open", "opener", `imports: [${environment}]`],
  ["GET /yaml/open/:id", "reader+", undefined, 404],
];
const under = (base: string, rows: Row[]) =>
  rows.map(([request, ...rest]): Row => [request.replace(" ", ` ${base}`), ...rest]);

const ROWS: Row[] = [
  ...methods.map(([name, ...rest]): Row => [`POST /api/v1/${name}`, ...rest]),
  ...ofRequest,
  ["GET /api/v1/values/:project/:name", "opener"],
  ...["user", "user/organizations/default", "esc/environments", "preview/environments", "esc/environments/:org"].map(
    (path): Row => [`GET /api/${path}`, "reader+"],
  ),
  ["POST /api/esc/environments/:org", "writer", { name: "ENV-new" }],
  ["POST /api/change-requests/:org/:request/submit", "writer", {}],
  ...under("/api/esc/environments/:org/:project/:name", ofDraft),
  ...under("/api/esc/environments/:org", anonymous),
  ...under("/api/preview/environments/:org", anonymous),
  ...under("/api/esc/environments/:org/:project/:name", ofEnvironment),
  ...under("/api/preview/environments/:org/:name", ofEnvironment),
  ...under("/api/preview/environments/:org/:project/:name", ofEnvironment),
  ...["/oidc", "/oidc/v2"].flatMap((issuer) =>
    ["openid-configuration", "jwks"].map((name): Row => [`GET ${issuer}/.well-known/${name}`, "nobody"]),
  ),
  ["GET /metrics", "reader"],
  ...["/healthz", "/readyz", "/openapi.json"].map((path): Row => [`GET ${path}`, "nobody"]),
  ["POST /auth/sign-out", "nobody"],
  // These answer to what they are given, and a token in a header is none of it.
  ["POST /auth/exchange", "nobody", { token: "wrong" }, 401],
  ["POST /api/oauth/token", "nobody", { grant_type: "wrong" }, 400],
  ["GET /auth/oidc", "nobody", undefined, 303],
  ["GET /auth/oidc/callback", "nobody", undefined, 303],
];

const PAGE = "/env/:project/:name";
/** The console, asked with a session's cookie. A body is a form. */
const PAGES: Row[] = [
  ...ASSETS.map(({ path }): Row => [`GET ${path}`, "nobody"]),
  ["GET /", "reader+"],
  ["GET /problems", "reader+"],
  ["GET /environments", "reader+"],
  ["GET /audit", "auditor+"],
  ["POST /audit", "auditor"],
  ["GET /audit/export", "auditor+"],
  ["GET /report", "auditor+"],
  ["GET /report/file", "auditor+"],
  ...["", "/definition", "/values", "/revisions", "/diff", "/rotations", "/schedules"].map(
    (tab): Row => [`GET ${PAGE}${tab}`, "reader"],
  ),
  [`POST ${PAGE}/values`, "opener", `path=${Buffer.from("s").toString("base64url")}`],
  [`GET ${PAGE}/rotate`, "writer"],
  [`POST ${PAGE}/rotate`, "writer", "do=dry-run&path=pw"],
  [`POST ${PAGE}/rotate`, "writer", "do=rotate&path=pw&revision=2", 303],
  [`GET ${PAGE}/approve`, "writer"],
  [`POST ${PAGE}/approve`, "writer", "name=pw", 409],
  [`POST ${PAGE}/schedules`, "writer", "do=add&every=2d", 303],
  [`POST ${PAGE}`, "writer", "", 303],
  [`GET ${PAGE}/credential`, "reader", undefined, 303],
  [`GET ${PAGE}/leak`, "writer"],
  [`POST ${PAGE}/leak`, "writer", "do=dry-run&path=pw"],
  [`GET ${PAGE}/audit`, "auditor"],
  ["GET /assets/scripts/:file", "nobody", undefined, 404],
  ["POST /check", "reader+", "yaml=imports: [default/ENV]"],
  ["GET /environments/new", "writer+"],
  ["POST /environments/new", "writer", "do=review&name=default/ENV-new"],
  [`GET ${PAGE}/edit`, "writer"],
  [`POST ${PAGE}/edit`, "writer", "do=review&yaml=", 409],
  [`GET ${PAGE}/secret`, "writer"],
  [`POST ${PAGE}/secret`, "writer", "do=review&path=s&value=other"],
  ["GET /requests", "reader+"],
  ["GET /requests/:id", "reader+", undefined, 404],
  ["POST /requests/:id", "reader+", "do=reject", 404],
  ["GET /open-request", "reader+"],
  ["POST /open-request", "reader", "environment=default/ENV&duration=1h", 303],
  ["GET /leases", "reader+"],
  ["POST /leases", "reader+", "do=revoke&id=none", 404],
  ["GET /tokens", "admin"],
  ["POST /tokens", "admin", "do=confirm", 303],
  ["GET /sessions", "auditor"],
  ["POST /sessions", "admin", "do=end&id=none", 404],
];
/** These carry someone's text, which a redirect to the sign-in would lose. */
const WITH_TEXT = /^POST .*\/(check|new|edit|secret|schedules|open-request)$/;
/** These make and end sessions, which tokens.test.ts tries. */
const DOORS = ["GET /sign-in", "POST /sign-in", "POST /sign-out"];

let server: TestServer;
const tokens: Record<string, string | undefined> = {
  nobody: undefined,
  forged: `lkt_${"0".repeat(24)}_${"A".repeat(43)}`,
};
beforeAll(async () => {
  server = await serve();
  // Those who may change nothing come first, while there is still something to change.
  for (const role of new Set(["auditor", ...ROLES])) tokens[role] = await server.tokenFor(role);
  tokens.outsider = await server.tokenFor("admin", ["other/*"]);
});
afterAll(() => server.close());

let count = 0;
async function newEnvironment() {
  const name = `e${++count}`;
  await server.local.create(name, YAML);
  await server.local.save(name, `${YAML}# edited\n`);
  await server.local.setVersionTag(name, "t");
  await server.local.setTags(name, { t: "v" });
  return { name, id: (await server.local.createSchedule(name, { every: "1d" })).id };
}

const HOLDERS = {
  reader: ["reader", "opener", "writer", "admin", "auditor"],
  opener: ["opener", "writer", "admin"],
  writer: ["writer", "admin"],
  admin: ["admin"],
  auditor: ["auditor", "admin"],
};

function passes(who: string, least: Least): boolean {
  if (least === "nobody") return true;
  return who === "outsider" ? least.endsWith("+") : HOLDERS[least.replace("+", "")].includes(who);
}

it("has a row for every route", () => {
  const services: any = { config: {}, workspace: {} };
  const routes = [...createApp(services).routes.map(({ method, path }) => `${method} ${path}`), `GET ${VALUES_PATH}`];
  expect(new Set(routes)).toEqual(new Set([...[...ROWS, ...PAGES].map(([request]) => request), ...DOORS]));
});

it.each(ROWS)("%s takes %s", async (request, least, body, status) => {
  let made = await newEnvironment();
  if (/hook/i.test(request))
    await server.local.createWebhook(made.name, { name: "h", url: WEBHOOK_URL, active: false });
  const isOfRequest = /REQUEST|:request/.test(JSON.stringify([request, body]));
  // Only its author may amend or submit a request, and the URL of a draft is refused before the draft is looked for.
  const [isOwn, isHidden] = [
    /^PATCH.*:request|submit$/.test(request),
    isOfRequest && !request.endsWith("/drafts/:request"),
  ];
  for (const [who, token] of Object.entries(tokens)) {
    const change = { method: "save", environment: made.name, yaml: `${YAML}# for ${who}\n` } as const;
    const author = isOwn && passes(who, least) ? connectServer({ url: server.url, token: token! }) : server.local;
    const asked = isOfRequest ? await author.propose(change) : undefined;
    const fill = (text) =>
      text.replace("REQUEST", asked?.id).replaceAll("ENV", made.name).replace('"ID"', `"${made.id}"`);
    const parts = { org: "local", project: "default", version: "1", tag: "t", hook: "h", request: asked?.id, ...made };
    const path = request.replace(/:(\w+)/g, (_, part) => parts[part]);
    const sent = body === undefined ? undefined : fill(typeof body === "string" ? body : JSON.stringify(body));
    const answer = await ask(server.url, path, token, sent);

    const allowed = passes(who, least);
    const refusal = who === "nobody" || who === "forged" ? 401 : isHidden && who === "outsider" ? 404 : 403;
    if (asked) await server.local.rejectRequest(asked.id).catch(() => {});
    expect(answer.status === 204 ? 200 : answer.status, `${who}: ${answer.text}`).toBe(
      allowed ? (status ?? 200) : refusal,
    );
    if (!allowed || ["reader", "auditor", "outsider"].includes(who)) expect(answer.text).not.toContain(SECRET);
    if (who === "outsider" && allowed) expect(answer.text).not.toMatch(/"(name|environment)":"(default\/)?e\d/);
    if (allowed && who === "writer" && least === "writer") made = await newEnvironment();
  }
});

it.each(PAGES)("the console's %s takes %s", async (request, least, form, status = 200) => {
  for (const [who, token] of Object.entries(tokens)) {
    const { name } = await newEnvironment();
    const isStranger = who === "nobody" || who === "forged";
    const cookie = isStranger ? `lockkeeper-session=${token ?? ""}` : await signIn(server.url, token!);
    const path = request.replace(":project/:name", `default/${name}`);
    const sent = (form as string | undefined)?.replace("ENV", name);
    const answer = await ask(server.url, path, undefined, sent, { cookie, origin: server.url });

    const allowed = passes(who, least);
    const sentToSignIn = answer.headers.get("location")?.startsWith("/sign-in") ?? false;
    expect([answer.status, sentToSignIn], who).toEqual(
      allowed ? [status, false] : !isStranger ? [403, false] : WITH_TEXT.test(request) ? [401, false] : [303, true],
    );
    expect(answer.text.includes(SECRET), who).toBe(allowed && least === "opener");
    if (who === "outsider" && allowed) expect(answer.text).not.toMatch(/\/env\/default\//);
  }
});
