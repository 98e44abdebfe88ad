import { DURATION_PATTERN, parseDuration, SECOND } from "../common/duration.js";
import { LockkeeperError } from "../common/errors.js";
import { exactlyOneOf, knownInputs } from "../connectors/inputs.js";
import { asParent, callVault, VAULT_LOGIN, VAULT_SERVER, type VaultLogin } from "../connectors/vault.js";
import { issuerOf, SUBJECT_ATTRIBUTES, type SubjectAttribute } from "../contract/issuer.js";
import { type Marked, reveal, Secret, scrub } from "../contract/marked.js";
import type { PluginContext, Provider } from "../contract/plugin.js";
import { inSeconds } from "./expiry.js";
import { shortLived } from "./short-lived.js";

type Server = Omit<VaultLogin, "token">;

interface Jwt {
  role: string;
  mount?: string;
  subjectAttributes?: SubjectAttribute[];
}

interface Parent {
  token: string;
  displayName?: string;
  maxTtl?: string;
  metadata?: Record<string, string>;
  policies?: string[];
}

type Inputs = Server & { jwt?: Jwt; token?: Parent };
type Answer = { auth: { client_token?: string; lease_duration?: number } | null };

const lifetimeOf = (maxTtl: string = "2h"): number => Math.ceil(parseDuration(maxTtl, "token.maxTtl") / SECOND);

export const vaultLogin: Provider = {
  description: "A short-lived Vault token, by the JWT method or as a child of another.",
  example: `values:
  vault:
    login:
      fn::open::vault-login:
        address: https://vault.example.com:8200
        jwt:
          role: deploy
  environmentVariables:
    VAULT_ADDR: \${vault.login.address}
    VAULT_TOKEN: \${vault.login.token}
`,
  addressInputs: Object.keys(VAULT_SERVER),
  sendsToken: "jwt",
  shortLived: shortLived(["token"], "jwt"),
  schemas: {
    inputs: {
      type: "object",
      properties: {
        ...VAULT_SERVER,
        token: {
          type: "object",
          description: "Make a child of a token that you have, in place of jwt.",
          properties: {
            token: { type: "string", minLength: 1, secret: true, description: "The parent token." },
            displayName: { type: "string", default: "pulumi", description: "The child's name in Vault's audit log." },
            maxTtl: {
              type: "string",
              pattern: DURATION_PATTERN,
              default: "2h",
              description: "The longest that the child lives, renewals included.",
            },
            metadata: {
              type: "object",
              description: "Metadata of the child, which Vault's audit log shows.",
              additionalProperties: { type: "string", description: "The entry's value." },
            },
            policies: {
              type: "array",
              items: { type: "string" },
              description: "The child's policies. By default, the parent's.",
            },
          },
          required: ["token"],
          additionalProperties: false,
        },
        jwt: {
          type: "object",
          description: "A role of Vault's JWT method that trusts lockkeeper's OIDC issuer.",
          properties: {
            role: { type: "string", minLength: 1, description: "The role's name." },
            mount: {
              type: "string",
              minLength: 1,
              default: "jwt",
              description: "Where the method is mounted, below auth/.",
            },
            subjectAttributes: SUBJECT_ATTRIBUTES,
          },
          required: ["role"],
          additionalProperties: false,
        },
      },
      required: ["address"],
      additionalProperties: false,
    },
    outputs: VAULT_LOGIN,
  },

  check(inputs: Marked): string[] {
    // Vault reads zero as no limit.
    const isEndless = lifetimeOf(knownInputs<Inputs>(inputs).token?.maxTtl) === 0;
    return [...exactlyOneOf(inputs, "jwt", "token"), ...(isEndless ? ["token.maxTtl must be more than zero"] : [])];
  },

  async open(given: Marked, context: PluginContext): Promise<Marked> {
    const { jwt, token: parent, ...server } = reveal<Inputs>(given);
    const token = await (jwt ? signIn(server, jwt, context) : childOf(server, parent as Parent, context));
    return { ...server, token: new Secret(token) };
  },
};

async function signIn(
  server: Server,
  { role, mount = "jwt", subjectAttributes }: Jwt,
  context: PluginContext,
): Promise<string> {
  // ESC's audience for Vault has no prefix.
  const jwt = await issuerOf(context).sign({ kind: "login", subjectAttributes });
  const request = { method: "POST", path: `auth/${mount}/login`, body: { role, jwt } } as const;
  const reply = await callVault<Answer>({ ...server, token: "" }, request, context);
  const token = reply.body.auth?.client_token;
  if (reply.ok && token) {
    const at = inSeconds(reply.body.auth?.lease_duration);
    if (at !== undefined) context.expires?.({ texts: [token], at });
    return token;
  }
  const { code, message } = reply.failure(`cannot sign in to Vault as the role ${role}`);
  const fix = `; compare the role with \`lockkeeper issuer trust vault ${context.environment}\`, and run \`lockkeeper issuer verify\``;
  throw new LockkeeperError(code, scrub(message, [jwt]) + (code === "unavailable" ? "" : fix));
}

async function childOf(server: Server, parent: Parent, context: PluginContext): Promise<string> {
  const body = {
    display_name: parent.displayName ?? "pulumi",
    explicit_max_ttl: `${lifetimeOf(parent.maxTtl)}s`,
    meta: parent.metadata,
    policies: parent.policies,
  };
  const request = { method: "POST", path: "auth/token/create", body } as const;
  const reply = await callVault<Answer>({ ...server, token: parent.token }, request, context);
  const token = reply.body.auth?.client_token;
  if (!reply.ok || !token) throw reply.failure("cannot create a child token in Vault");
  const at = inSeconds(reply.body.auth?.lease_duration) ?? inSeconds(lifetimeOf(parent.maxTtl));
  context.expires?.({ texts: [token], at, parent: asParent({ ...server, token: parent.token }, context) });
  return token;
}
