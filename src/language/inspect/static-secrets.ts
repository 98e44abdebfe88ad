import { payloadOf } from "../edit/secrets.js";
import { documentOf, sitePathOf } from "../syntax/definition.js";
import { envelopeNode } from "../syntax/expression-reader.js";
import type { Node } from "../syntax/node.js";
import { formatPath } from "../syntax/path.js";
import { literalText } from "../syntax/template.js";
import type { Definition } from "../types.js";

/** The document path of each `fn::secret` that is no part of a rotator's state, less `values.`. */
export function staticSecrets(definition: Definition): string[] {
  return staticNodes(definition).map(pathOf);
}

/** Those of them that are encrypted, each with the payload of its envelope. */
export function staticCiphertexts(definition: Definition): { path: string; payload: Uint8Array }[] {
  return staticNodes(definition).flatMap((node) => {
    const payload = payloadOf(envelopeNode(node));
    return payload ? { path: pathOf(node), payload } : [];
  });
}

/** The text of each scalar that is not encrypted and refers to nothing. */
export function plainScalars(definition: Definition): Set<string> {
  const { text, tree } = documentOf(definition);
  const found = new Set<string>();
  const visit = (node: Node): void => {
    if (node.step === "fn::secret") return;
    for (const item of node.items) visit(item);
    if (node.kind !== "scalar") return;
    const scalar = typeof node.value === "string" ? literalText(node.value) : text.slice(node.start, node.end);
    if (scalar !== undefined) found.add(scalar);
  };
  if (tree.root) visit(tree.root);
  return found;
}

function staticNodes(definition: Definition): Node[] {
  const states = new Set(definition.rotators.map(({ statePath }) => formatPath(statePath)));
  return documentOf(definition).tree.secrets.filter(
    ({ path }) => !path.some((step, index) => step === "state" && states.has(formatPath(path.slice(0, index + 1)))),
  );
}

function pathOf(argument: Node): string {
  return sitePathOf(argument.parent as Node);
}
