import type { SchemaObject } from "../contract/schema.js";
import { HTTP_URL, parseHttpUrl } from "./http.js";
import { urlBelow } from "./service-api.js";

/** What `infisical-login` returns. */
export interface InfisicalLogin {
  siteUrl?: string;
  accessToken: string;
}

const US_CLOUD = "https://app.infisical.com";

export const INFISICAL_SITE: SchemaObject = {
  ...HTTP_URL,
  default: US_CLOUD,
  description: "The server, such as https://eu.infisical.com.",
};

export const INFISICAL_LOGIN: SchemaObject = {
  type: "object",
  description: "An Infisical server and a machine identity's token, such as the output of infisical-login.",
  properties: {
    siteUrl: INFISICAL_SITE,
    accessToken: { type: "string", minLength: 1, secret: true, description: "A machine identity's access token." },
  },
  required: ["accessToken"],
};

/** The address of `path` below `/api`, with which some of Infisical's own tools want the site to end. */
export function infisicalUrl(siteUrl: string | undefined, path: string[], query?: Record<string, string>): URL {
  const site = parseHttpUrl(siteUrl ?? US_CLOUD);
  site.pathname = site.pathname.replace(/\/api\/*$/, "");
  return urlBelow(site, ["api", ...path], query);
}
