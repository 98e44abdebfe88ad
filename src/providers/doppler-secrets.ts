import { LockkeeperError } from "../common/errors.js";
import { isPlainObject, mapValues, own } from "../common/json.js";
import { DOPPLER_API, DOPPLER_LOGIN } from "../connectors/doppler.js";
import { readService, urlBelow } from "../connectors/service-api.js";
import { type Marked, reveal, Secret } from "../contract/marked.js";
import type { PluginContext, Provider } from "../contract/plugin.js";
import { namedRequests } from "./named.js";

interface Inputs {
  login: { accessToken: string };
  project: string;
  config: string;
  get: Record<string, { name: string }>;
}

/** `computed` is the value with its references to other secrets filled in. */
type Listing = { secrets: Record<string, { computed?: string | null; computedVisibility?: string | null }> };

/** Servers refuse a request line of some 8 KiB. */
const LONGEST_FILTER = 4000;

export const dopplerSecrets: Provider = {
  description: "Reads secrets from a Doppler config.",
  example: `values:
  secrets:
    fn::open::doppler-secrets:
      login:
        accessToken:
          fn::secret: replace-me
      project: shop
      config: prd
      get:
        apiKey:
          name: API_KEY
  environmentVariables:
    API_KEY: \${secrets.apiKey}
`,
  // It calls only Doppler.
  addressInputs: [],
  schemas: {
    inputs: {
      type: "object",
      properties: {
        login: DOPPLER_LOGIN,
        project: { type: "string", minLength: 1, description: "The project's name." },
        config: { type: "string", minLength: 1, description: "The config's name, such as prd." },
        get: namedRequests({ name: { type: "string", minLength: 1, description: "The secret's name." } }, ["name"]),
      },
      required: ["login", "project", "config", "get"],
      additionalProperties: false,
    },
    outputs: { type: "object", additionalProperties: { type: "string", secret: true } },
  },

  async open(given: Marked, context: PluginContext): Promise<Marked> {
    const { login, project, config, get } = reveal<Inputs>(given);
    const names = [...new Set(Object.values(get).map(({ name }) => name))].join(",");
    if (names === "") return {};
    // One request gives values of one moment, and counts once against Doppler's limit.
    const query = { project, config, ...(names.length <= LONGEST_FILTER && { secrets: names }) };
    const what = `cannot read ${project}/${config} in Doppler`;
    const request = {
      what,
      url: urlBelow(DOPPLER_API, ["configs", "config", "secrets"], query),
      token: login.accessToken,
    };
    const { secrets } = await readService<Listing>(request, (body) => isPlainObject(body.secrets), context);
    return mapValues(get, ({ name }) => {
      const { computed, computedVisibility } = own(secrets, name) ?? {};
      if (typeof computed === "string") return new Secret(computed);
      if (computedVisibility !== "restricted")
        throw new LockkeeperError("not-found", `${what}: it has no secret ${name}`);
      const fix = "sign in as a service account, or with a service token";
      throw new LockkeeperError("service-denied", `${what}: ${name} is restricted; ${fix}`);
    });
  },
};
