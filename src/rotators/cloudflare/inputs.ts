import { DURATION_PATTERN } from "../../common/duration.js";
import { bareHostname, HTTP_URL } from "../../connectors/http.js";
import { isLoopback } from "../../connectors/loopback.js";
import type { SchemaObject } from "../../contract/schema.js";
import { type CloudflareInputs, DEFAULT_API_URL } from "./api.js";

const ID: SchemaObject = { type: "string", pattern: "^[0-9a-f]{32}$" };

const POLICY: SchemaObject = {
  type: "object",
  properties: {
    effect: { type: "string", enum: ["allow", "deny"], description: "Whether the policy grants or withholds." },
    permission_groups: {
      type: "array",
      minItems: 1,
      description: "The permissions that the policy concerns.",
      items: {
        type: "object",
        properties: { id: { ...ID, description: "The id of a permission group." } },
        required: ["id"],
      },
    },
    resources: { type: "object", minProperties: 1, description: "The accounts, zones or buckets that it applies to." },
  },
  required: ["effect", "permission_groups", "resources"],
};

export const CLOUDFLARE_INPUTS: SchemaObject = {
  type: "object",
  properties: {
    managingToken: { type: "string", minLength: 1, secret: true, description: "A token that may write API tokens." },
    // Cloudflare allows 120 characters, and each rotation adds its mark.
    name: { type: "string", minLength: 1, maxLength: 90, description: "What the tokens are called." },
    accountId: { ...ID, description: "The account that owns the tokens. Without it, the managing token's user does." },
    policies: {
      type: "array",
      minItems: 1,
      items: POLICY,
      description: "As in Cloudflare's API. By default, the policies and condition of the current token.",
    },
    condition: { type: "object", description: "As in Cloudflare's API, such as {request_ip: {in: [...]}}." },
    expiresIn: { type: "string", pattern: DURATION_PATTERN, description: "Each token's lifetime. None by default." },
    r2: {
      description: "Also give the keys for R2's S3 API.",
      anyOf: [
        { type: "boolean" },
        {
          type: "object",
          properties: {
            jurisdiction: {
              type: "string",
              pattern: "^[a-z]+$",
              examples: ["eu", "fedramp"],
              description: "The jurisdiction of the buckets, which is part of the endpoint.",
            },
          },
          additionalProperties: false,
        },
      ],
    },
    apiUrl: { ...HTTP_URL, default: DEFAULT_API_URL, description: "Where Cloudflare's API is." },
  },
  required: ["managingToken", "name"],
  rotateOnly: ["managingToken"],
  additionalProperties: false,
};

export function cloudflareFaults({ apiUrl = DEFAULT_API_URL }: Partial<CloudflareInputs>): string[] {
  const url = URL.canParse(apiUrl) ? new URL(apiUrl) : undefined;
  if (!url || url.search || url.hash) return [`apiUrl must be an address such as ${DEFAULT_API_URL}`];
  return url.protocol === "https:" || isLoopback(bareHostname(url))
    ? []
    : ["apiUrl must use https, except to loopback"];
}
