import { mapLimited } from "../common/concurrency.js";
import type { Marked, MarkedObject } from "../contract/marked.js";
import type { Schema, SchemaObject } from "../contract/schema.js";

/** The schema of `{NAME: request}`, in which most providers are told what to read. */
export function namedRequests(properties: Record<string, Schema>, required: string[]): SchemaObject {
  return {
    type: "object",
    description: "What to read, each under the name it gets in the outputs.",
    additionalProperties: {
      type: "object",
      description: "One thing to read.",
      properties,
      required,
      additionalProperties: false,
    },
  };
}

/** `{NAME: request}` to `{NAME: result}`, a few at a time so that a long list is not throttled. */
export async function readNamed<Request>(
  requests: Record<string, Request>,
  read: (request: Request) => Promise<Marked>,
): Promise<MarkedObject> {
  const entries = Object.entries(requests);
  return Object.fromEntries(await mapLimited(entries, 4, async ([name, request]) => [name, await read(request)]));
}
