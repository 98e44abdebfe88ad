import { isUtf8 } from "node:buffer";
import { LockkeeperError } from "../common/errors.js";
import { callGoogle, GOOGLE_LOGIN, type GoogleLogin } from "../connectors/google.js";
import { type Marked, reveal, Secret } from "../contract/marked.js";
import type { PluginContext, Provider } from "../contract/plugin.js";
import type { Schema } from "../contract/schema.js";
import { namedRequests, readNamed } from "./named.js";

interface Access {
  name: string;
  version?: number | string;
}

interface Inputs {
  login: GoogleLogin;
  access: Record<string, Access>;
}

interface Answer {
  /** The checksum is an int64, and so a string. */
  payload: { data?: string; dataCrc32c?: string };
}

const NUMBER_OR_STRING: Schema[] = [{ type: "number" }, { type: "string" }];
/** The location becomes one label of the host's name, and no part can be `..`. */
const VERSION_NAME: RegExp =
  /^projects\/[a-z\d][a-z\d.:-]*(?:\/locations\/([a-z][a-z\d-]*))?\/secrets\/[\w-]+\/versions\/[\w-]+$/;

export const gcpSecrets: Provider = {
  description: "Reads secrets from Google Cloud's Secret Manager.",
  example: `values:
  gcp:
    login:
      fn::open::gcp-login:
        project: 123456789012
        oidc:
          workloadPoolId: lockkeeper
          providerId: lockkeeper
          serviceAccount: deploy@shop-prod.iam.gserviceaccount.com
    secrets:
      fn::open::gcp-secrets:
        login: \${gcp.login}
        access:
          apiKey:
            name: api-key
  environmentVariables:
    API_KEY: \${gcp.secrets.apiKey}
`,
  // It calls only Google.
  addressInputs: [],
  schemas: {
    inputs: {
      type: "object",
      properties: {
        login: {
          type: "object",
          description: "What gcp-login gives.",
          properties: {
            ...GOOGLE_LOGIN.properties,
            project: { anyOf: NUMBER_OR_STRING, description: "The project of a secret that is named by its ID alone." },
          },
          required: ["project", "accessToken"],
        },
        access: namedRequests(
          {
            name: { type: "string", description: "The secret's ID in the login's project, or its resource name." },
            version: { anyOf: NUMBER_OR_STRING, default: "latest", description: "A number or an alias." },
          },
          ["name"],
        ),
      },
      required: ["login", "access"],
      additionalProperties: false,
    },
    outputs: { type: "object", additionalProperties: { type: "string", secret: true } },
  },

  open(given: Marked, context: PluginContext): Promise<Marked> {
    const { login, access } = reveal<Inputs>(given);
    return readNamed(access, async (request) => new Secret(await read(login, request, context)));
  },
};

async function read({ project, accessToken }: GoogleLogin, access: Access, context: PluginContext): Promise<string> {
  const name = versionName(project, access);
  const what = `cannot read ${name}`;
  const [isValid, location = "global"] = VERSION_NAME.exec(name) ?? [];
  if (!isValid) {
    const forms = "an ID, projects/PROJECT/secrets/ID or projects/PROJECT/locations/LOCATION/secrets/ID";
    throw new LockkeeperError("invalid", `${what}: name must be ${forms}, with at most one version`);
  }
  // The global endpoint does not serve regional secrets.
  const host = location === "global" ? "secretmanager.googleapis.com" : `secretmanager.${location}.rep.googleapis.com`;
  const request = {
    url: `https://${host}/v1/${name.replace("/locations/global/", "/")}:access`,
    accessToken,
    fixes: {
      400: "if the version is disabled or destroyed, name another: latest is the newest, whatever its state",
      403: "the login needs roles/secretmanager.secretAccessor on that secret",
    },
  };
  const { payload } = await callGoogle<Answer>(what, request, context);
  if (!payload) throw new LockkeeperError("unavailable", `${what}: the answer holds no payload`);
  const bytes = Buffer.from(payload.data ?? "", "base64");
  if (payload.dataCrc32c !== undefined && Number(payload.dataCrc32c) !== crc32c(bytes)) {
    throw new LockkeeperError("unavailable", `${what}: the payload does not match its checksum; try again`);
  }
  // Decoding would replace the bytes that are not text.
  return bytes.toString(isUtf8(bytes) ? "utf8" : "base64");
}

function versionName(project: GoogleLogin["project"], { name, version }: Access): string {
  const secret = name.startsWith("projects/") ? name : `projects/${project}/secrets/${name}`;
  if (version === undefined && /\/secrets\/[^/]+\/versions\//.test(secret)) return secret;
  // Versions count from 1.
  return `${secret}/versions/${version || "latest"}`;
}

/** Castagnoli's polynomial, which zlib lacks. A payload is 64 KiB at most, so it needs no table. */
function crc32c(bytes: Uint8Array): number {
  let crc = ~0;
  for (const byte of bytes) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0x82f63b78 : 0);
  }
  return ~crc >>> 0;
}
