import { DOPPLER_API, DOPPLER_LOGIN } from "../connectors/doppler.js";
import { readService, trustFixes } from "../connectors/service-api.js";
import { issuerOf, SUBJECT_ATTRIBUTES, type SubjectAttribute } from "../contract/issuer.js";
import { type Marked, reveal, Secret } from "../contract/marked.js";
import type { PluginContext, Provider } from "../contract/plugin.js";
import { timeOf } from "./expiry.js";
import { shortLived } from "./short-lived.js";

interface Inputs {
  oidc: { identityId: string; subjectAttributes?: SubjectAttribute[] };
}

export const dopplerLogin: Provider = {
  description: "A short-lived Doppler token, by OIDC.",
  example: `values:
  doppler:
    login:
      fn::open::doppler-login:
        oidc:
          identityId: 3f2b8c1e-5d4a-4e6f-9a7b-0c1d2e3f4a5b
  environmentVariables:
    DOPPLER_TOKEN: \${doppler.login.accessToken}
`,
  // It calls only Doppler.
  addressInputs: [],
  shortLived: shortLived(["accessToken"]),
  schemas: {
    inputs: {
      type: "object",
      properties: {
        oidc: {
          type: "object",
          description: "An identity of a service account that trusts lockkeeper's OIDC issuer.",
          properties: {
            identityId: {
              type: "string",
              pattern: "^[\\da-fA-F]{8}(-[\\da-fA-F]{4}){3}-[\\da-fA-F]{12}$",
              description: "The identity's ID, a UUID.",
            },
            subjectAttributes: SUBJECT_ATTRIBUTES,
          },
          required: ["identityId"],
          additionalProperties: false,
        },
      },
      required: ["oidc"],
      additionalProperties: false,
    },
    outputs: DOPPLER_LOGIN,
  },

  async open(given: Marked, context: PluginContext): Promise<Marked> {
    const { identityId, subjectAttributes } = reveal<Inputs>(given).oidc;
    const issuer = issuerOf(context);
    const wanted = { kind: "login", audiencePrefix: "doppler", subjectAttributes } as const;
    const jwt = await issuer.sign(wanted);
    const request = {
      what: `cannot sign in to Doppler as the identity ${identityId}`,
      method: "POST",
      url: `${DOPPLER_API}/auth/oidc`,
      json: { identity: identityId, token: jwt },
      secrets: [jwt],
      fixes: trustFixes(await issuer.claims(wanted)),
    };
    const { token, expires_at } = await readService<{ token: string; expires_at?: string }>(
      request,
      (body) => body.token,
      context,
    );
    context.expires?.({ texts: [token], at: timeOf(expires_at) });
    return { accessToken: new Secret(token) };
  },
};
