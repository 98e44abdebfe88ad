import { issuerOf } from "../contract/issuer.js";
import { type Marked, reveal, Secret } from "../contract/marked.js";
import type { PluginContext, Provider } from "../contract/plugin.js";
import { noteStatedExpiry } from "./expiry.js";
import { shortLived } from "./short-lived.js";

interface Inputs {
  oidc: { account: string; user: string; role?: string };
}

export const snowflakeLogin: Provider = {
  description: "A token that signs in to Snowflake through an External OAuth integration.",
  example: `values:
  snowflake:
    fn::open::snowflake-login:
      oidc:
        account: acme-analytics
        user: REPORTS
        role: REPORTER
  environmentVariables:
    SNOWFLAKE_ACCOUNT: \${snowflake.account}
    SNOWFLAKE_USER: \${snowflake.user}
    SNOWFLAKE_AUTHENTICATOR: oauth
    SNOWFLAKE_TOKEN: \${snowflake.token}
`,
  // It calls nothing: Snowflake takes the issuer's token as it is.
  addressInputs: [],
  shortLived: shortLived(["token"]),
  schemas: {
    inputs: {
      type: "object",
      properties: {
        oidc: {
          type: "object",
          description: "Whom the token signs in as.",
          properties: {
            account: { type: "string", minLength: 1, description: "The account identifier." },
            user: { type: "string", minLength: 1, description: "The user's login name." },
            role: { type: "string", description: "The session's role. By default, any role of the user." },
          },
          required: ["account", "user"],
          additionalProperties: false,
        },
      },
      required: ["oidc"],
      additionalProperties: false,
    },
    outputs: {
      type: "object",
      properties: { account: { type: "string" }, user: { type: "string" }, token: { type: "string", secret: true } },
      required: ["account", "user", "token"],
    },
  },

  async open(given: Marked, context: PluginContext): Promise<Marked> {
    const { account, user, role } = reveal<Inputs>(given).oidc;
    // Snowflake refuses a token that has no scope.
    const vendorClaims = { snowflake_user: user, scp: [role ? `session:role:${role}` : "session:role-any"] };
    const request = { kind: "login", audiencePrefix: "snowflake", vendorClaims } as const;
    const token = await issuerOf(context).sign(request);
    noteStatedExpiry(context, token);
    return { account, user, token: new Secret(token) };
  },
};
