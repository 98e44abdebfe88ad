import { LockkeeperError } from "../common/errors.js";
import { AZURE_LOGIN, type AzureLogin, azureAccessToken, callAzure } from "../connectors/azure.js";
import { type Marked, reveal, Secret } from "../contract/marked.js";
import type { PluginContext, Provider } from "../contract/plugin.js";
import { namedRequests, readNamed } from "./named.js";

interface Get {
  name: string;
  version?: string;
}

interface Inputs {
  login: AzureLogin;
  vault: string;
  get: Record<string, Get>;
}

/** The name becomes one label of the host that gets a token for every vault of the tenant. */
const VAULT: RegExp = /^[a-z\d][a-z\d-]{1,22}[a-z\d]$/i;
const VAULT_URL: RegExp = /^https:\/\/(.*)\.vault\.azure\.net\/?$/i;

export const azureSecrets: Provider = {
  description: "Reads secrets from Azure Key Vault.",
  example: `values:
  azure:
    login:
      fn::open::azure-login:
        clientId: 11111111-1111-1111-1111-111111111111
        tenantId: 22222222-2222-2222-2222-222222222222
        oidc: true
    secrets:
      fn::open::azure-secrets:
        login: \${azure.login}
        vault: shop-prod
        get:
          apiKey:
            name: api-key
  environmentVariables:
    API_KEY: \${azure.secrets.apiKey}
`,
  // It calls only Azure.
  addressInputs: [],
  schemas: {
    inputs: {
      type: "object",
      properties: {
        login: { ...AZURE_LOGIN, description: "What azure-login gives." },
        vault: { type: "string", description: "The vault's name." },
        get: namedRequests(
          {
            name: { type: "string", description: "The secret's name." },
            version: { type: "string", description: "The version's ID. By default, the newest." },
          },
          ["name"],
        ),
      },
      required: ["login", "vault", "get"],
      additionalProperties: false,
    },
    outputs: { type: "object", additionalProperties: { type: "string", secret: true } },
  },

  async open(given: Marked, context: PluginContext): Promise<Marked> {
    const { login, vault: nameOrUrl, get } = reveal<Inputs>(given);
    const vault = nameOrUrl.replace(VAULT_URL, "$1");
    if (!VAULT.test(vault)) {
      const forms = "a name of 3 to 24 letters, digits and hyphens, or https://NAME.vault.azure.net";
      throw new LockkeeperError("invalid", `vault must be ${forms}`);
    }
    for (const [key, request] of Object.entries(get)) assertRequest(key, request);
    const accessToken = await azureAccessToken(login, "https://vault.azure.net", context);
    return readNamed(get, async ({ name, version = "" }) => {
      const what = `cannot read the secret ${name} in the vault ${vault}`;
      const url = `https://${vault}.vault.azure.net/secrets/${name}/${version}?api-version=7.4`;
      const { value } = await callAzure<{ value: string }>(what, { url, accessToken, tryLater: [429] }, context);
      if (typeof value !== "string") throw new LockkeeperError("unavailable", `${what}: the answer holds no value`);
      return new Secret(value);
    });
  },
};

function assertRequest(key: string, { name, version }: Get): void {
  if (!/^[a-z\d-]{1,127}$/i.test(name)) {
    throw new LockkeeperError("invalid", `get.${key}.name must be 1 to 127 letters, digits and hyphens`);
  }
  if (version && !/^[a-f\d]{32}$/i.test(version)) {
    throw new LockkeeperError(
      "invalid",
      `get.${key}.version must be 32 hexadecimal digits; leave it out for the newest`,
    );
  }
}
