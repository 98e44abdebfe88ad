import { createPrivateKey } from "node:crypto";
import { SECOND } from "../common/duration.js";
import { ifFound, LockkeeperError } from "../common/errors.js";
import { readService, SERVER_NAME, type ServiceRequest, serverUrl, urlBelow } from "../connectors/service-api.js";
import { type Marked, reveal, Secret } from "../contract/marked.js";
import type { PluginContext, Provider } from "../contract/plugin.js";
import { timeOf } from "./expiry.js";
import { shortLived } from "./short-lived.js";

interface Inputs {
  appId: number;
  privateKey: string;
  owner: string;
  repositories?: string[];
  permissions?: Record<string, string>;
  ghe?: { host: string };
}

type Installation = { id: number; app_slug: string };
type Token = { token: string; expires_at: string };

const HEADERS = { accept: "application/vnd.github+json", "x-github-api-version": "2022-11-28" };

export const ghLogin: Provider = {
  description: "A GitHub token for one hour, from an installation of a GitHub App.",
  example: `values:
  github:
    fn::open::gh-login:
      appId: 123456
      privateKey:
        fn::secret: replace-me
      owner: acme
      repositories: [shop]
      permissions:
        contents: read
  environmentVariables:
    GH_TOKEN: \${github.accessToken}
`,
  addressInputs: ["ghe"],
  shortLived: shortLived(["accessToken", "expiry"]),
  schemas: {
    inputs: {
      type: "object",
      properties: {
        appId: { type: "number", description: "The App ID, from the app's settings." },
        privateKey: { type: "string", minLength: 1, secret: true, description: "The app's key, in PEM." },
        owner: { type: "string", minLength: 1, description: "The organization or user that installed the app." },
        repositories: {
          type: "array",
          items: { type: "string" },
          maxItems: 500,
          description: "Names without the owner. By default, all that the installation has.",
        },
        permissions: {
          type: "object",
          additionalProperties: { type: "string", description: "The level of access: read, write or admin." },
          description: "Such as `contents: read`. By default, all that the installation has.",
        },
        ghe: {
          type: "object",
          description: "GitHub Enterprise Server, or a subdomain of ghe.com.",
          properties: {
            host: { type: "string", pattern: SERVER_NAME, description: "Its host name, such as github.example.com." },
          },
          required: ["host"],
          additionalProperties: false,
        },
      },
      required: ["appId", "privateKey", "owner"],
      additionalProperties: false,
    },
    outputs: {
      type: "object",
      properties: {
        appId: { type: "number" },
        appSlug: { type: "string" },
        installationId: { type: "number" },
        accessToken: { type: "string", secret: true },
        expiry: { type: "string" },
        type: { type: "string", enum: ["installation"] },
      },
      required: ["appId", "appSlug", "installationId", "accessToken", "expiry", "type"],
    },
  },

  async open(given: Marked, context: PluginContext): Promise<Marked> {
    const { appId, privateKey, owner, repositories, permissions, ghe } = reveal<Inputs>(given);
    const token = await appToken(appId, privateKey);
    const request = (...path: (string | number)[]): ServiceRequest => ({
      what: `cannot sign in to GitHub as the app ${appId} in ${owner}`,
      url: urlBelow(apiOf(ghe?.host), path),
      token,
      headers: HEADERS,
      fixes: { 401: "check that privateKey is a key of that app, and this machine's clock" },
    });
    const find = (kind: string): Promise<Installation | undefined> =>
      ifFound(readService<Installation>(request(kind, owner, "installation"), (it) => it.id && it.app_slug, context));
    const installation = (await find("orgs")) ?? (await find("users"));
    if (!installation) {
      const message = `the GitHub App ${appId} is not installed in ${owner}; check appId and owner, or install it`;
      throw new LockkeeperError("not-found", message);
    }
    const { id: installationId, app_slug: appSlug } = installation;
    const creation = request("app", "installations", installationId, "access_tokens");
    const { token: accessToken, expires_at: expiry } = await readService<Token>(
      { ...creation, method: "POST", json: { repositories, permissions } },
      (it) => it.token && it.expires_at,
      context,
    );
    context.expires?.({ texts: [accessToken], at: timeOf(expiry) });
    return { appId, appSlug, installationId, accessToken: new Secret(accessToken), expiry, type: "installation" };
  },
};

function apiOf(host: string = "github.com"): string {
  const { hostname, origin } = serverUrl(host);
  const isHosted = /^(api\.)?(github\.com|[^.]+\.ghe\.com)$/.test(hostname);
  return isHosted ? `https://api.${hostname.replace(/^api\./, "")}` : `${origin}/api/v3`;
}

/** GitHub refuses a token from the future, or one that lasts over ten minutes, so both ends allow for a wrong clock. */
async function appToken(appId: number, pem: string): Promise<string> {
  const { SignJWT } = await import("jose");
  const now = Math.floor(Date.now() / SECOND);
  const claims = { iss: String(appId), iat: now - 60, exp: now + 5 * 60 };
  try {
    // A key that passed through a variable often has \n for its line breaks.
    const key = createPrivateKey(pem.replaceAll("\\n", "\n"));
    return await new SignJWT(claims).setProtectedHeader({ alg: "RS256", typ: "JWT" }).sign(key);
  } catch {
    throw new LockkeeperError("invalid", "privateKey is not an RSA key in PEM; give the whole file from GitHub");
  }
}
