import { LockkeeperError } from "../common/errors.js";
import { hasEndings } from "../credentials/life.js";
import { attachedRotators } from "../credentials/records.js";
import { protectsReaders, rolloutUnfinished } from "../credentials/rollouts.js";
import { plannedOf } from "../credentials/state.js";
import { commitInParts, remove, removeAll, retryOnConflict } from "../store/records.js";
import { unusedAccounts } from "./accounts.js";
import { leavingFolder } from "./applied.js";
import { unfinishedWork } from "./bind-rotators.js";
import { servingChanged, updateEnvironment } from "./commit.js";
import { admit } from "./gate.js";
import { headOf } from "./head.js";
import { checkImporters, unlessDeleted } from "./importers.js";
import { indexWrites } from "./indexes.js";
import { headKey, ownedPrefixes } from "./layout.js";
import { keepManagers } from "./leases/end.js";
import { baseOf } from "./operation.js";
import { importersOf, readersUnchanged } from "./referrers.js";
import type { SavePorts } from "./save.js";
import { deletionRecord } from "./secret-history.js";
import { readSnapshot } from "./snapshot.js";

/** So many conditions on its readers share the transaction of a deletion. */
const READER_CONDITIONS = 31;

/** An environment whose head is gone. */
export interface Removed {
  readonly id: string;
  /** The importers that are still to be checked. */
  readonly affected: readonly string[];
}

/** Returns the importers that it affects, which are still to be checked. */
export async function removeEnvironment(
  ports: SavePorts,
  environment: string,
  { force }: { force?: boolean } = {},
): Promise<readonly string[]> {
  await keepManagers(ports, environment);
  const removed = await removeHead(ports, environment, { force });
  await removeRemains(ports, removed);
  return removed.affected;
}

/** With `folder`, that folder prunes it. For `isPart`, see `SaveRequest`. */
export function removeHead(
  ports: SavePorts,
  environment: string,
  { force, folder, isPart }: { force?: boolean; folder?: string; isPart?: boolean },
): Promise<Removed> {
  return retryOnConflict(async () => {
    const snapshot = await readSnapshot(ports, await headOf(ports, environment, "write"));
    const { name, deletionProtected, places } = snapshot.head;
    if (deletionProtected) {
      throw new LockkeeperError(
        "protected",
        `${name} is protected from deletion; run \`lockkeeper env settings set ${name} deletion-protected false\` first`,
      );
    }
    if (snapshot.head.webhooks && !ports.caller.may("admin", name))
      throw new LockkeeperError("forbidden", `${name} has webhooks, so only an admin may delete it`);
    const busy = attachedRotators(snapshot.ledger).find((rotator) => plannedOf(rotator) || hasEndings(rotator));
    if (busy && !force) throw unfinishedWork(name, busy, "deleted");
    const awaited = [...snapshot.ledger.targets.values()].find(protectsReaders);
    if (awaited && !force) throw rolloutUnfinished(awaited, `${name} cannot be deleted`);
    const writes = [
      remove(headKey(name), snapshot.version as string),
      ...indexWrites(name, places, {}),
      ...(folder === undefined ? [] : [leavingFolder(folder, name)]),
      ...(await admit(ports, { kind: "delete", environment: name, base: baseOf(snapshot.head), force })),
    ];
    // Nothing looks for importers after the commit, so one that arrives meanwhile must send it through here again.
    const conditions = await readersUnchanged(ports, name);
    const { unaffected, writes: checked } = await checkImporters(ports, name, writes, isPart ? "later" : force);
    // It will have no head to hold the task of checking its importers, so they get theirs first.
    const affected = (await importersOf(ports, [name])).flatMap(({ data }) =>
      unaffected.has(data.name) ? [] : data.name,
    );
    for (const importer of affected) {
      await updateEnvironment(ports, importer, ({ head }) => ({ head: servingChanged(head, ports.clock.now()) })).catch(
        unlessDeleted,
      );
    }
    const rewritten = new Set(affected.map(headKey));
    const unchanged = conditions.filter(({ key }) => !rewritten.has(key)).slice(0, READER_CONDITIONS);
    const { writes: history, hadSecrets } = await deletionRecord(ports, snapshot);
    const details = { id: snapshot.head.id, hadSecrets };
    await commitInParts(ports.store, await unusedAccounts(ports, snapshot));
    await ports.audit.commit(
      [{ actor: ports.caller.name, action: "delete", environment: name, details }],
      [...writes, ...history, ...checked, ...unchanged],
    );
    return { id: snapshot.head.id, affected };
  });
}

export async function removeRemains({ store }: Pick<SavePorts, "store">, { id }: Pick<Removed, "id">): Promise<void> {
  for (const prefix of ownedPrefixes(id)) await removeAll(store, prefix);
}
