import { INFISICAL_LOGIN, INFISICAL_SITE, infisicalUrl } from "../connectors/infisical.js";
import { exactlyOneOf } from "../connectors/inputs.js";
import { readService, type ServiceRequest, trustFixes } from "../connectors/service-api.js";
import { issuerOf, SUBJECT_ATTRIBUTES, type SubjectAttribute } from "../contract/issuer.js";
import { type Marked, reveal, Secret } from "../contract/marked.js";
import type { PluginContext, Provider } from "../contract/plugin.js";
import { inSeconds } from "./expiry.js";
import { shortLived } from "./short-lived.js";

type Oidc = { identityId: string; subjectAttributes?: SubjectAttribute[] };
type Client = { clientId: string; clientSecret: string };

interface Inputs {
  siteUrl?: string;
  oidc?: Oidc;
  static?: Client;
}

export const infisicalLogin: Provider = {
  description: "A token of an Infisical machine identity, by OIDC or Universal Auth.",
  example: `values:
  infisical:
    login:
      fn::open::infisical-login:
        oidc:
          identityId: 3f2b8c1e-5d4a-4e6f-9a7b-0c1d2e3f4a5b
  environmentVariables:
    INFISICAL_TOKEN: \${infisical.login.accessToken}
`,
  addressInputs: ["siteUrl"],
  sendsToken: "oidc",
  shortLived: shortLived(["accessToken"]),
  schemas: {
    inputs: {
      type: "object",
      properties: {
        siteUrl: INFISICAL_SITE,
        oidc: {
          type: "object",
          description: "A machine identity whose OIDC Auth trusts lockkeeper's issuer.",
          properties: {
            identityId: { type: "string", minLength: 1, description: "The identity's ID." },
            subjectAttributes: SUBJECT_ATTRIBUTES,
          },
          required: ["identityId"],
          additionalProperties: false,
        },
        static: {
          type: "object",
          description: "A client of Universal Auth.",
          properties: {
            clientId: { type: "string", minLength: 1, description: "The client's ID, which is not the identity's." },
            clientSecret: { type: "string", minLength: 1, secret: true, description: "One of the client's secrets." },
          },
          required: ["clientId", "clientSecret"],
          additionalProperties: false,
        },
      },
      additionalProperties: false,
    },
    outputs: INFISICAL_LOGIN,
  },

  check: (inputs: Marked): string[] => exactlyOneOf(inputs, "oidc", "static"),

  async open(given: Marked, context: PluginContext): Promise<Marked> {
    const { siteUrl, oidc, static: client } = reveal<Inputs>(given);
    const request = oidc ? await byOidc(siteUrl, oidc, context) : byClient(siteUrl, client as Client);
    const { accessToken, expiresIn } = await readService<{ accessToken: string; expiresIn?: number }>(
      { ...request, method: "POST" },
      (body) => body.accessToken,
      context,
    );
    context.expires?.({ texts: [accessToken], at: inSeconds(expiresIn) });
    return { ...(siteUrl && { siteUrl }), accessToken: new Secret(accessToken) };
  },
};

async function byOidc(
  siteUrl: string | undefined,
  { identityId, subjectAttributes }: Oidc,
  context: PluginContext,
): Promise<ServiceRequest> {
  const url = infisicalUrl(siteUrl, ["v1", "auth", "oidc-auth", "login"]);
  const issuer = issuerOf(context);
  const wanted = { kind: "login", audiencePrefix: "infisical", subjectAttributes } as const;
  const jwt = await issuer.sign(wanted);
  return {
    what: `cannot sign in to Infisical as the identity ${identityId}`,
    url,
    json: { identityId, jwt },
    secrets: [jwt],
    fixes: trustFixes(await issuer.claims(wanted)),
  };
}

function byClient(siteUrl: string | undefined, { clientId, clientSecret }: Client): ServiceRequest {
  return {
    what: "cannot sign in to Infisical with Universal Auth",
    url: infisicalUrl(siteUrl, ["v1", "auth", "universal-auth", "login"]),
    json: { clientId, clientSecret: clientSecret.trim() },
    secrets: [clientSecret.trim()],
    fixes: { 401: "check static.clientId, static.clientSecret and siteUrl" },
  };
}
