// An installation's rendered documents, and the secrets that they expect an operator to write.

import { isPlainObject } from "../../common/json.js";
import { append } from "../../common/lists.js";
import { parseYamlDocument } from "../documents/yaml-reader.js";
import {
  addressKind,
  clientSecretAddress,
  LAYER_FILE,
  parameterName,
  signInAddress,
  workspaceKeyAddress,
} from "../facts/index.js";
import { granted, type Installation } from "./estate/installations.js";
import type { Inventory } from "./estate/inventory.js";
import { layerFiles } from "./layers.js";
import { knownText, listed, property, valueAt } from "./stack.js";

export interface RenderedDocument {
  layer: string;
  path: string;
  text: string;
}

export interface SecretToSeed {
  parameter: string;
  /** Such as `bytes` or `s3-credentials/v1`. */
  format: string;
  /** The layers whose documents ask for it, or the roles. */
  neededBy: string[];
}

/** `unread` names the layers whose content the stacks do not hold. */
export function documentsOf(
  inventory: Inventory,
  site: Installation,
): { documents: RenderedDocument[]; unread: string[] } {
  const layers = site.components
    .flatMap((component) => inventory.all("lambda.LayerVersion", component))
    .map((layer) => ({
      layer: property(layer, "layerName") ?? layer.name,
      files: Object.entries(layerFiles(layer)).sort(),
    }))
    .sort((a, b) => (a.layer < b.layer ? -1 : 1));
  return {
    documents: layers.flatMap(({ layer, files }) => files.map(([path, text]) => ({ layer, path, text }))),
    unread: layers.flatMap(({ layer, files }) => (files.length === 0 ? [layer] : [])),
  };
}

export function secretsToSeed(site: Installation, documents: readonly RenderedDocument[]): SecretToSeed[] {
  const needs = new Map<string, string[]>();
  const issuers = new Set<string>();
  const parsed = documents.map((document) => ({ ...document, value: dataOf(document.text) }));
  for (const { layer, path, value } of parsed) {
    if (path === LAYER_FILE.service && valueAt(value, "signingKey")) issuers.add(layer);
  }
  for (const { layer, path, value } of parsed) {
    // Every controller carries the policy, but only the issuer authenticates clients.
    const clients = path === LAYER_FILE.policy && issuers.has(layer) ? clientSecrets(value) : [];
    for (const address of [...(path === LAYER_FILE.service ? serviceSecrets(value) : []), ...clients]) {
      if (addressKind(address)?.owner === "operator") append(needs, parameterName(site.instance, address), layer);
    }
  }
  // Audit keeps the credentials of a store at an endpoint under a root of its own.
  for (const role of site.roles.filter(({ kind }) => kind.startsWith("audit-"))) {
    for (const arn of granted([role])) {
      const name = /:parameter(\/(?!sluis\/)[^*]+)$/.exec(arn)?.[1];
      if (name) append(needs, name, role.name);
    }
  }
  const root = parameterName(site.instance, "");
  return [...needs].sort().map(([parameter, neededBy]) => ({
    parameter,
    format: (parameter.startsWith(root) && addressKind(parameter.slice(root.length))?.format) || "audit's credentials",
    neededBy: [...new Set(neededBy)],
  }));
}

/** The data of a YAML or JSON text. Nothing if there is no text, or it is malformed. */
export function dataOf(text: string | undefined): unknown {
  try {
    return text && parseYamlDocument(text, "");
  } catch {
    return undefined;
  }
}

function serviceSecrets(document: unknown): string[] {
  const client = valueAt(document, "oauthClient") ?? valueAt(document, "google", "oauthClient");
  const provider = knownText(valueAt(client, "provider"));
  const workspaces = listed(valueAt(document, "google", "workspaces")).map((each) => knownText(valueAt(each, "id")));
  return [
    provider && signInAddress(provider, "client-secret"),
    provider && !valueAt(client, "id") ? signInAddress(provider, "client-id") : undefined,
    knownText(valueAt(document, "ports", "blob", "s3", "credentialsRef")),
    ...workspaces.map((id) => id && workspaceKeyAddress(id)),
    ...entriesOf(valueAt(document, "cloudflare", "accounts")).map(([, account]) =>
      knownText(valueAt(account, "minter")),
    ),
  ].flatMap((address) => address || []);
}

function clientSecrets(policy: unknown): string[] {
  return entriesOf(valueAt(policy, "clients"))
    .filter(([, client]) => valueAt(client, "kind") === "confidential" && knownText(valueAt(client, "secret")))
    .map(([id]) => clientSecretAddress(id));
}

function entriesOf(value: unknown): [string, unknown][] {
  return isPlainObject(value) ? Object.entries(value) : [];
}
