import { LockkeeperError } from "../../common/errors.js";
import { isPlainObject } from "../../common/json.js";
import { readJsonFile } from "./files.js";
import { withLayerFiles } from "./layers.js";
import {
  knownText,
  type Properties,
  ROOT_TYPE,
  SIGNATURE,
  type Stack,
  type StackResource,
  valueAt,
  withoutSecrets,
} from "./stack.js";

const NEWEST_VERSION = 4;
const FIX = "make it with `pulumi stack export --file FILE`";

/** Reads what `pulumi stack export` writes, or the checkpoint file of a self-managed backend. */
export function readExport(path: string): Stack {
  const json = readJsonFile(path, FIX);
  const version = valueAt(json, "version");
  const deployment = valueAt(json, "deployment") ?? valueAt(json, "checkpoint", "latest");
  const entries = valueAt(deployment, "resources") ?? [];
  if (!isPlainObject(deployment) || !Array.isArray(entries)) {
    throw new LockkeeperError("invalid", `${path} is not the export of a stack; ${FIX}`);
  }
  if (typeof version === "number" && version > NEWEST_VERSION) {
    throw new LockkeeperError("unsupported", `${path} has format ${version}; lockkeeper reads up to ${NEWEST_VERSION}`);
  }
  const resources = entries.flatMap((entry: unknown, index) => {
    if (!isPlainObject(entry) || typeof entry.urn !== "string" || typeof entry.type !== "string") {
      throw new LockkeeperError("invalid", `${path}: resources[${index}] has no urn or no type; ${FIX}`);
    }
    // A replaced resource stays in the state, under its successor's URN, until it is deleted.
    return entry.delete === true ? [] : [resourceOf(entry, entry.urn, entry.type, path)];
  });
  // A resource comes after its parent, so an export that has lost resources has orphans.
  const urns = new Set(resources.map(({ urn }) => urn));
  const orphan = resources.find(({ parent }) => parent && !urns.has(parent) && !parent.includes(`::${ROOT_TYPE}::`));
  if (orphan) {
    throw new LockkeeperError(
      "invalid",
      `${path} is incomplete: it lacks ${orphan.parent}, the parent of ${orphan.name}; ${FIX}`,
    );
  }
  const unfinished = Array.isArray(deployment.pending_operations) && deployment.pending_operations.length > 0;
  const warnings = [
    ...(unfinished ? [`${path} has operations that never finished; the account may differ from it.`] : []),
    ...entries.flatMap(({ urn, delete: isReplaced }) =>
      isReplaced === true
        ? [`${path} has a replaced ${urn} that was never deleted, and is not read; run pulumi up.`]
        : [],
    ),
  ];
  return { source: path, resources: withLayerFiles(resources), assumptions: [], warnings, standIns: {} };
}

function resourceOf(entry: Properties, urn: string, type: string, path: string): StackResource {
  const properties = (value: unknown): Properties => {
    if (value === undefined || value === null) return {};
    if (!isPlainObject(value) || SIGNATURE in value)
      throw new LockkeeperError("invalid", `${path}: the inputs or outputs of ${urn} are not a mapping; ${FIX}`);
    try {
      return withoutSecrets(value);
    } catch {
      throw new LockkeeperError("limit", `${path}: the properties of ${urn} are nested too deeply`);
    }
  };
  return {
    urn,
    type,
    name: urn.split("::").slice(3).join("::"),
    parent: knownText(entry.parent),
    custom: entry.custom === true,
    external: entry.external === true,
    id: knownText(entry.id),
    inputs: properties(entry.inputs),
    outputs: properties(entry.outputs),
    protect: entry.protect === true,
    retainOnDelete: entry.retainOnDelete === true,
    aliases: Array.isArray(entry.aliases) ? entry.aliases.flatMap((alias) => knownText(alias) ?? []) : [],
  };
}
