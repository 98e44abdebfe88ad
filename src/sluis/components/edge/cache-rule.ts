import { HOUR, parseDuration, SECOND } from "../../../common/duration.js";
import { isDomainName } from "../../facts/index.js";
import { checkArgs, type Infer, is, type Rule } from "../args/index.js";

/** A rule for a zone's `http_request_cache_settings` ruleset. */
export interface CacheRule {
  /** One line that says what it is for. */
  description: string;
  /** The filter, in Cloudflare's rules language. */
  expression: string;
  /** The `default` of its `edge_ttl`, whose mode is `override_origin`. */
  edgeTtlSeconds: number;
  /** The host that `expression` matches. */
  host: string;
  /** The paths that `expression` matches, sorted. */
  paths: string[];
}

const PUBLIC_PATHS = ["/keys", "/.well-known/openid-configuration", "/.well-known/oauth-authorization-server"];

// These admit only characters that need no escaping in the expression's strings.
export const hostRule: Rule<string> = is.textThat("a domain name such as id.example.com", (host) =>
  isDomainName(host.toLowerCase()),
);

export const cacheFields = {
  /**
   * How long a copy is kept: whole seconds from `1s` to `1h`. A removed key stays served for this long.
   * @default "5m"
   */
  ttl: is.refine(is.duration, (text) => {
    const ttl = parseDuration(text, "ttl");
    return ttl <= HOUR && ttl % SECOND === 0
      ? undefined
      : "must be whole seconds from 1s to 1h, since a removed key stays served for as long";
  }),
  /**
   * The exact paths. None may answer differently for different callers.
   * @default `/keys` and the two `/.well-known` metadata documents
   */
  paths: is.list(is.textThat("a path that starts with / and has only letters, digits and . _ ~ / -", /^\/[\w.~/-]*$/), {
    nonEmpty: true,
    unique: true,
  }),
};
/** What Cloudflare caches, and for how long. */
export interface PublicCacheSettings extends Infer<typeof cacheFields> {}

/** The rule that caches a host's public documents, for a zone that another program manages. It needs no engine. */
export function publicCacheRule(host: string, settings: PublicCacheSettings = {}): CacheRule {
  // The whole `publicCache` argument of an `Edge` will do as well.
  const rule = is.object({ host: is.required(hostRule), ...cacheFields, createCacheRule: is.callback() });
  const { ttl = "5m", paths: given = PUBLIC_PATHS } = checkArgs("publicCacheRule", { ...settings, host }, rule);
  const paths = given.toSorted();
  const conditions = [
    `http.host eq "${host.toLowerCase()}"`,
    'http.request.method in {"GET" "HEAD"}',
    `http.request.uri.path in {${paths.map((path) => `"${path}"`).join(" ")}}`,
    // sluis echoes a caller's Origin and Cloudflare ignores Vary, so one site would get another's CORS answer.
    'not any(lower(http.request.headers.names[*])[*] eq "origin")',
  ];
  return {
    description: `Cache the public documents of ${host} for ${ttl}`,
    expression: `(${conditions.join(" and ")})`,
    edgeTtlSeconds: parseDuration(ttl, "ttl") / SECOND,
    host: host.toLowerCase(),
    paths,
  };
}
