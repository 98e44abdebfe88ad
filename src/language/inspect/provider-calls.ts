import { documentOf, sitePathOf } from "../syntax/definition.js";
import type { Definition } from "../types.js";

/** The path of each `fn::open`, in the order of the text. */
export function providerCalls(definition: Definition): string[] {
  const nodes = documentOf(definition).calls.flatMap(({ kind, node }) => (kind === "open" ? node : []));
  return nodes.sort((a, b) => a.start - b.start).map(sitePathOf);
}
