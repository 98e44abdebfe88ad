import { createHash } from "node:crypto";
import { LockkeeperError } from "../../common/errors.js";
import type { Json } from "../../common/json.js";
import {
  assertHeaders,
  bareHostname,
  CA_CERTIFICATES,
  HTTP_URL,
  httpRequest,
  parseHttpUrl,
} from "../../connectors/http.js";
import { knownInputs } from "../../connectors/inputs.js";
import { isLoopback } from "../../connectors/loopback.js";
import { isWebhookSecret, sendWebhook, WEBHOOK_SECRET_RULE, type WebhookEndpoint } from "../../connectors/webhook.js";
import type { Finding } from "../../contract/finding.js";
import type { Marked } from "../../contract/marked.js";
import type { PluginContext } from "../../contract/plugin.js";
import type { PublishContext, PublishTarget } from "../../contract/publish-target.js";
import { assertText, defineTarget, exampleOf, findingsOf, untried, VALUE } from "./target.js";

interface Inputs extends WebhookEndpoint {
  value: Json;
  allowHttp?: boolean;
}

const digest = (text: string, length: number): string =>
  createHash("sha256").update(text).digest("hex").slice(0, length);

export const webhook: PublishTarget = defineTarget<Inputs>({
  description: "An HTTPS endpoint that is posted the value, signed as Standard Webhooks prescribes.",
  example: exampleOf(`
webhook:
  url: https://app.example.com/hooks/credentials
  secret:
    fn::secret: whsec_ReplaceThisWithThirtyTwoRandomBytesInBase640
  value: \${apiKey.current}
`),
  schemas: {
    inputs: {
      type: "object",
      properties: {
        url: { ...HTTP_URL, description: "Where the value is posted." },
        secret: {
          anyOf: [{ type: "string" }, { type: "array", items: { type: "string" }, minItems: 1 }],
          secret: true,
          description: "The signing secret, whsec_ and base64. Each of a list signs.",
        },
        value: { ...VALUE, description: "What to send." },
        // Any other may carry a token. A gateway routes by this one, so it is part of what is approved.
        headers: {
          type: "object",
          description: "Further headers to send.",
          properties: Object.fromEntries(
            spellingsOf("host").map((name) => [
              name,
              { type: "string", description: "The host that a gateway routes by." },
            ]),
          ),
          additionalProperties: { type: "string", secret: true, description: "The header's value." },
        },
        ca: CA_CERTIFICATES,
        allowHttp: { type: "boolean", description: "Send the value unencrypted to another machine." },
      },
      required: ["url", "secret", "value"],
      additionalProperties: false,
    },
  },
  check: (inputs: Marked): string[] => faultsOf(knownInputs<Inputs>(inputs)),

  address({ url }: Inputs): string {
    // The path of a webhook is often a secret.
    const { host, pathname, search } = parseHttpUrl(url);
    return `webhook://${host}/${digest(pathname + search, 8)}`;
  },

  // A gateway routes by this header.
  scope: ({ headers = {} }: Inputs): string =>
    Object.entries(headers).find(([name]) => name.toLowerCase() === "host")?.[1] ?? "",

  async publish(inputs: Inputs, context: PublishContext): Promise<void> {
    assertSendable(inputs);
    const { environment, path, revision, version } = context;
    const id = `msg_${digest(JSON.stringify([environment, path, revision, version]), 32)}`;
    const data = { environment, path, revision, version, value: inputs.value };
    await context.assertHeld();
    await sendWebhook(inputs, { id, type: "value.published", data }, context);
  },

  inspect: (inputs: Inputs, context: PluginContext): Promise<Finding[]> =>
    findingsOf("Check the address.", async () => {
      assertSendable(inputs);
      const { url, ca, headers } = inputs;
      assertHeaders(headers ?? {});
      // Any answer shows that the host is there and trusted. The endpoint itself might act on a request.
      const { origin } = parseHttpUrl(url);
      await httpRequest({ url: origin, method: "HEAD", ca, attempts: 1 }, context);
      const fix = "Check that the receiver has this path and signing secret, and answers 2xx.";
      return [untried(`whether the webhook at ${origin} accepts the event, only that its host answers`, fix)];
    }),
});

/** A header's name may be in any letter case, and a schema's properties match exactly. */
function spellingsOf(name: string): string[] {
  return [...name].reduce(
    (starts, letter) => starts.flatMap((start) => [start + letter, start + letter.toUpperCase()]),
    [""],
  );
}

function assertSendable(inputs: Inputs): void {
  const [fault] = faultsOf(inputs);
  if (fault) throw new LockkeeperError("invalid", fault);
  assertText(inputs.value);
}

function faultsOf({ url, secret = [], allowHttp }: Partial<Inputs>): string[] {
  const faults = [secret].flat().some((each) => each !== null && !isWebhookSecret(each)) ? [WEBHOOK_SECRET_RULE] : [];
  if (url === undefined) return faults;
  if (!URL.canParse(url)) return [...faults, "url is not a valid URL"];
  const parsed = new URL(url);
  if (parsed.protocol === "https:" || allowHttp || isLoopback(bareHostname(parsed))) return faults;
  return [...faults, "the value would cross the network unencrypted; use an https:// URL, or set allowHttp: true"];
}
