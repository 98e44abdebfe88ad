import { DURATION_PATTERN, HOUR, MINUTE, parseDuration } from "../common/duration.js";
import type { Json, JsonObject } from "../common/json.js";
import { inputNames, knownInputs } from "../connectors/inputs.js";
import { issuerOf, SUBJECT_ATTRIBUTES, type SubjectAttribute, type TokenRequest } from "../contract/issuer.js";
import { type Marked, reveal, Secret } from "../contract/marked.js";
import type { PluginContext, Provider } from "../contract/plugin.js";
import type { Schema } from "../contract/schema.js";
import { noteStatedExpiry } from "./expiry.js";

const AUDIENCE_BYTES = 512;

interface Inputs {
  audience: string;
  duration?: string;
  identityToken?: { version: "v2" };
  audiencePrefix?: string;
  subjectAttributes?: SubjectAttribute[];
}

const TOKEN_INPUTS: Record<string, Schema> = {
  audience: { type: "string", pattern: "\\S", description: "The token's aud claim." },
  identityToken: {
    type: "object",
    description: "The format of the token's claims.",
    properties: { version: { const: "v2", description: "Must be v2." } },
    required: ["version"],
    additionalProperties: false,
  },
  duration: {
    type: "string",
    pattern: DURATION_PATTERN,
    default: "1h",
    description: "How long the token lasts, from 1m to 1h.",
  },
};

export const oidc: Provider = {
  description: "A signed OIDC token for an audience of your choice, which names this environment.",
  example: `values:
  registry:
    token:
      fn::open::oidc:
        audience: https://registry.example.com
        duration: 15m
        identityToken:
          version: v2
  environmentVariables:
    REGISTRY_TOKEN: \${registry.token}
`,
  addressInputs: [],
  shortLived: (_inputs: JsonObject, token: Json): string[] => [token as string],
  schemas: {
    inputs: {
      type: "object",
      properties: TOKEN_INPUTS,
      required: ["audience", "identityToken"],
      additionalProperties: false,
    },
    outputs: { type: "string", secret: true },
  },
  check: tokenFaults,
  async open(inputs: Marked, context: PluginContext): Promise<Marked> {
    const token = await issuerOf(context).sign(requestOf(reveal<Inputs>(inputs)));
    noteStatedExpiry(context, token);
    return new Secret(token);
  },
};

export const debugOidcClaims: Provider = {
  description: "The claims that a login's token, or one of the oidc provider, would have. It signs nothing.",
  example: `values:
  claims:
    fn::open::debug-oidc-claims:
      audiencePrefix: aws
      subjectAttributes: [currentEnvironment.name]
`,
  addressInputs: [],
  schemas: {
    inputs: {
      type: "object",
      properties: {
        audiencePrefix: { type: "string", description: "For a login's token: aws, azure or gcp, for example." },
        subjectAttributes: SUBJECT_ATTRIBUTES,
        ...TOKEN_INPUTS,
      },
      additionalProperties: false,
    },
    outputs: { type: "object", additionalProperties: { type: "string" } },
  },

  check(inputs: Marked): string[] {
    const names = inputNames(inputs);
    if (names === undefined) return [];
    const [needed, ...allowed] = names.includes("identityToken")
      ? ["audience", "identityToken", "duration"]
      : ["audiencePrefix", "subjectAttributes"];
    if (names.includes(needed as string) && names.every((name) => name === needed || allowed.includes(name)))
      return tokenFaults(inputs);
    return ["give either audiencePrefix and any subjectAttributes, or the inputs of the oidc provider"];
  },

  open: (inputs: Marked, context: PluginContext): Promise<Marked> =>
    issuerOf(context).claims(requestOf(reveal<Inputs>(inputs))),
};

function requestOf({
  identityToken,
  audience,
  duration = "1h",
  audiencePrefix,
  subjectAttributes,
}: Inputs): TokenRequest {
  if (identityToken) return { kind: "audience", audience, lifetime: parseDuration(duration, "duration") };
  return { kind: "login", audiencePrefix, subjectAttributes };
}

function tokenFaults(inputs: Marked): string[] {
  const { audience = "", duration = "1h" } = knownInputs<Inputs>(inputs);
  const lifetime = parseDuration(duration, "duration");
  return [
    ...(Buffer.byteLength(audience) > AUDIENCE_BYTES ? [`audience must be at most ${AUDIENCE_BYTES} bytes`] : []),
    ...(lifetime < MINUTE || lifetime > HOUR ? ["duration must be from 1m to 1h"] : []),
    // It is in the token, and in the audit trail.
    ...((inputs as { audience?: Marked }).audience instanceof Secret ? ["audience cannot be a secret"] : []),
  ];
}
