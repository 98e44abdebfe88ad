import { connectServer, exchangeOidcToken } from "../../client/remote/client.js";
import { saveLogin, serverUrl } from "../../client/remote/login.js";
import { variable } from "../../client/settings.js";
import { LockkeeperError } from "../../common/errors.js";
import { bareHostname, httpFailure, httpRequest, parseHttpUrl } from "../../connectors/http.js";
import { isLoopback } from "../../connectors/loopback.js";
import { trustedHost } from "../../contract/host.js";
import { defineCommand, usageError } from "../command.js";
import { REPORT } from "../flags.js";
import { readText } from "../input.js";
import { report, warn } from "../terminal/output.js";
import { ask, canAsk } from "../terminal/prompt.js";

export default defineCommand(
  {
    summary: "Use a server from now on",
    details: "The token is LOCKKEEPER_TOKEN, or is asked for, or is read from stdin. It is saved in the home.",
    args: ["[URL]"],
    flags: {
      "oidc-token-file": { value: "FILE", help: "Sign in with this OIDC token, such as a pod's (- for stdin)" },
      "github-actions": { help: "Sign in with the job's OIDC token", excludes: ["oidc-token-file"] },
      audience: { value: "TEXT", needs: "github-actions", help: "The audience to ask GitHub for (default: the URL)" },
      ...REPORT,
    },
  },
  async ({ args: [given = variable("URL")], flags, session }) => {
    if (given === undefined) throw usageError("give the server's URL");
    const url = serverUrl(given);
    if (url.startsWith("http:") && !isLoopback(bareHostname(new URL(url))))
      warn("without https://, the token and every secret cross the network in the clear");

    const file = flags["oidc-token-file"];
    const oidcToken = flags["github-actions"]
      ? await githubToken(flags.audience ?? url)
      : file && (await readText(file, "the OIDC token's file"));
    const token = oidcToken === undefined ? await ownToken() : (await exchangeOidcToken(url, oidcToken)).token;
    const caller = await connectServer({ url, token }).whoami();
    saveLogin(session.options, { url, token });
    report(flags, { url, ...caller }, `Signed in to ${url} as ${caller.name}.`);

    const [otherUrl, otherToken] = [variable("URL"), variable("TOKEN")?.trim()];
    const overriding = [
      otherUrl === undefined ? variable("STORE") && "STORE" : serverUrl(otherUrl) !== url && "URL",
      otherToken !== undefined && otherToken !== token && "TOKEN",
    ];
    for (const name of overriding.filter(Boolean)) warn(`LOCKKEEPER_${name} is set, and comes before this login`);
  },
);

async function ownToken(): Promise<string> {
  const token = (variable("TOKEN") ?? (canAsk() ? await ask("Token: ", { hidden: true }) : await readText("-"))).trim();
  if (token === "") throw usageError("give the token in LOCKKEEPER_TOKEN or on stdin");
  return token;
}

async function githubToken(audience: string): Promise<string> {
  const { ACTIONS_ID_TOKEN_REQUEST_URL: address, ACTIONS_ID_TOKEN_REQUEST_TOKEN: bearer } = process.env;
  if (!address || !bearer)
    throw new LockkeeperError("invalid", "this is not a GitHub Actions job with the permission `id-token: write`");
  const url = parseHttpUrl(address);
  url.searchParams.set("audience", audience);
  const response = await httpRequest({ url, headers: { authorization: `Bearer ${bearer}` } }, { host: trustedHost });
  const token = response.json<{ value?: unknown }>()?.value;
  if (response.ok && typeof token === "string") return token;
  throw httpFailure("GitHub gave no OIDC token", response);
}
