import type { SchemaObject } from "../contract/schema.js";

export const DOPPLER_API = "https://api.doppler.com/v3";

export const DOPPLER_LOGIN: SchemaObject = {
  type: "object",
  description: "A Doppler token, such as the output of doppler-login.",
  properties: {
    accessToken: {
      type: "string",
      minLength: 1,
      secret: true,
      description: "A service token, or a token of a service account or a person.",
    },
  },
  required: ["accessToken"],
};
