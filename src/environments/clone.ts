import type { CloneOptions, VersionTag } from "../api/environments.js";
import { isLockkeeperError, LockkeeperError } from "../common/errors.js";
import type { DataKeys } from "../keyring/data-keys.js";
import {
  applyStates,
  type Definition,
  parseDefinition,
  reencryptSecrets,
  removeAt,
  sourceAt,
} from "../language/index.js";
import { commitInParts, parseEntry, put, readAll, retryOnConflict, scan } from "../store/records.js";
import { unusedName } from "./edit.js";
import { findHead, type Head } from "./head.js";
import { historyKey, ownedPrefix, tagKey } from "./layout.js";
import { parseReference } from "./names.js";
import { referencesOf, referrerWrites } from "./referrers.js";
import { removeRemains } from "./remove.js";
import { cipherOf, type HistoryRecord, readRevision, revisionWrites, servedRevision } from "./revisions.js";
import { type SavePorts, type SaveResult, saveRevision, unsaved } from "./save.js";
import type { Ports } from "./workspace.js";

export async function cloneEnvironment(
  ports: SavePorts,
  from: string,
  to: string,
  options: CloneOptions = {},
): Promise<SaveResult> {
  if (options.preserveRevisionTags && !options.preserveHistory) {
    throw new LockkeeperError("invalid", "revision tags can be preserved only together with the history");
  }
  const reference = parseReference(from, ports.organization);
  // The copy can be decrypted by whoever may write it, so the original must be theirs to decrypt.
  const { data: source } = await findHead(ports, reference, "write");
  const number = await servedRevision(ports, source, reference.version);
  const original = (await readRevision(ports, source, number)).definition;

  return retryOnConflict(async () => {
    const keys = await ports.keyring.newestKeys();
    const copy = unsaved(await unusedName(ports, to), ports.clock.now(), {
      revision: options.preserveHistory ? number - 1 : 0,
      tags: options.preserveEnvironmentTags ? source.tags : {},
      serverWriters: source.serverWriters,
      unsealedUntil: source.unsealedUntil,
    });
    const { head } = copy;
    // Until its head is written nothing leads to these records, so the copy appears whole or not at all.
    if (options.preserveHistory) await copyHistory(ports, keys, source, head);
    if (options.preserveRevisionTags) await copyTags(ports, source, head, number);
    const draft = (): Definition => copyOf(original, keys, head.name);
    const saved = await saveRevision(ports, copy, {
      cause: "clone",
      details: { from: `${source.name}@${number}` },
      draft,
    }).catch(async (error: unknown): Promise<never> => {
      // No prune or deletion would ever find the copied history. After an outage, the head may have been written.
      if (isLockkeeperError(error) && error.code !== "unavailable") await removeRemains(ports, head);
      throw error;
    });
    const dropped = original.publish.length > 0 || original.rotators.some(({ hasState }) => hasState);
    if (dropped) saved.result.notices.unshift("the copy has no rotator state and no publish targets");
    if (sourceAt(original, ["schedules"]) !== undefined) saved.result.notices.push("the copy has no schedules");
    return saved;
  });
}

function copyOf(original: Definition, keys: DataKeys, name: string): Definition {
  const stateless = original.rotators
    .filter(({ hasState }) => hasState)
    .map(({ path }) => ({ site: path, state: undefined }));
  const bare = removeAt(removeAt(applyStates(original, stateless), ["publish"]), ["schedules"]);
  return parseDefinition(
    name,
    reencryptSecrets(bare, cipherOf(keys, original.name).decrypt, cipherOf(keys, name).encrypt).text,
  );
}

async function copyHistory(ports: SavePorts, keys: DataKeys, source: Head, copy: Head): Promise<void> {
  const range = { prefix: ownedPrefix("history", source.id), before: historyKey(source.id, copy.revision + 1) };
  let references: Head["references"] = [];
  for await (const entry of scan(ports.store, range)) {
    const { data } = parseEntry<HistoryRecord>(entry);
    const { number } = data;
    const definition = copyOf((await readRevision(ports, source, number)).definition, keys, copy.name);
    const [revision] = revisionWrites(
      ports,
      copy.id,
      { number, definition, bindings: [], keyGeneration: keys.generation },
      data.cause,
    );
    const retracted = data.retracted && {
      ...data.retracted,
      replacement: Math.min(data.retracted.replacement, copy.revision + 1),
    };
    // Whoever pins this revision reads what it imports.
    await commitInParts(ports.store, referrerWrites(copy.name, references, referencesOf(ports, definition)));
    references = referencesOf(ports, definition);
    await ports.store.commit([revision, put(historyKey(copy.id, number), { ...data, retracted })], {
      durable: false,
    });
  }
}

async function copyTags({ store }: Ports<"store">, source: Head, copy: Head, newest: number): Promise<void> {
  const tags = await readAll<VersionTag>(store, { prefix: ownedPrefix("tag", source.id) });
  const kept = tags.filter(({ data }) => data.revision <= newest);
  await commitInParts(
    store,
    kept.map(({ data }) => put(tagKey(copy.id, data.name), data)),
  );
}
