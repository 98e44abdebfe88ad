import { messageOf } from "../common/errors.js";
import { mapValues } from "../common/json.js";
import { type ConnectLogin, ConnectReader, parseReference } from "../connectors/1password-connect.js";
import { readWithServiceAccount } from "../connectors/1password-sdk.js";
import { CA_CERTIFICATES, HTTP_URL } from "../connectors/http.js";
import { exactlyOneOf, inputNames, knownInputs } from "../connectors/inputs.js";
import { inputAt } from "../connectors/service-api.js";
import { type Marked, reveal, Secret } from "../contract/marked.js";
import type { PluginContext, Provider } from "../contract/plugin.js";
import { namedRequests, readNamed } from "./named.js";

interface Inputs {
  login: { serviceAccountToken: string } | { connect: ConnectLogin };
  get: Record<string, { ref: string }>;
}

export const onePasswordSecrets: Provider = {
  description: "Reads secrets from 1Password, as a service account or through a Connect server.",
  example: `values:
  secrets:
    fn::open::1password-secrets:
      login:
        serviceAccountToken:
          fn::secret: replace-me
      get:
        apiKey:
          ref: op://production/payments/credential
  environmentVariables:
    API_KEY: \${secrets.apiKey}
`,
  addressInputs: ["login"],
  schemas: {
    inputs: {
      type: "object",
      properties: {
        login: {
          type: "object",
          description: "Either serviceAccountToken or connect.",
          properties: {
            serviceAccountToken: {
              type: "string",
              minLength: 1,
              secret: true,
              description: "A service account's token. It needs the package @1password/sdk.",
            },
            connect: {
              type: "object",
              description: "A 1Password Connect server, and a token for it.",
              properties: {
                address: { ...HTTP_URL, description: "The Connect server's URL." },
                token: { type: "string", minLength: 1, secret: true, description: "An access token of that server." },
                ca: CA_CERTIFICATES,
              },
              required: ["address", "token"],
              additionalProperties: false,
            },
          },
          additionalProperties: false,
        },
        get: namedRequests(
          { ref: { type: "string", pattern: "op://.+", description: "op://VAULT/ITEM/[SECTION/]FIELD." } },
          ["ref"],
        ),
      },
      required: ["login", "get"],
      additionalProperties: false,
    },
    outputs: { type: "object", additionalProperties: { type: "string", secret: true } },
  },

  check(inputs: Marked): string[] {
    const login = inputAt(inputs, "login");
    const faults = exactlyOneOf(login, "serviceAccountToken", "connect").map((fault) => `login: ${fault}`);
    // For a service account, the SDK is the judge of references.
    if (!inputNames(login)?.includes("connect")) return faults;
    for (const [name, { ref }] of Object.entries(knownInputs<Inputs>(inputs).get ?? {})) {
      try {
        if (ref !== undefined) parseReference(ref);
      } catch (error) {
        faults.push(`get.${name}.ref: ${messageOf(error)}`);
      }
    }
    return faults;
  },

  async open(given: Marked, context: PluginContext): Promise<Marked> {
    const { login, get } = reveal<Inputs>(given);
    if ("connect" in login) {
      const reader = new ConnectReader(login.connect, context);
      return readNamed(get, async ({ ref }) => new Secret(await reader.read(ref)));
    }
    const references = [...new Set(Object.values(get).map(({ ref }) => ref))];
    const secrets = await readWithServiceAccount(login.serviceAccountToken, references, context);
    return mapValues(get, ({ ref }) => new Secret(secrets.get(ref) as string));
  },
};
