import { randomBytes } from "node:crypto";
import type { Saved, SaveOptions } from "../api/environments.js";
import { LockkeeperError } from "../common/errors.js";
import { canonicalJson, type Json } from "../common/json.js";
import { commitInParts } from "../store/records.js";
import { appliedChange } from "./applied.js";
import { authorOf, serverWriters } from "./authority.js";
import { type Change, type CommitPorts, commit, servingChanged, transactionOf } from "./commit.js";
import { admit } from "./gate.js";
import type { Head } from "./head.js";
import { checkImporters, type ImporterCheck } from "./importers.js";
import { referrersPrefix } from "./layout.js";
import { baseOf, type Operation } from "./operation.js";
import { precompute } from "./precomputed.js";
import { editorsOpen, formerAddresses } from "./provider-addresses.js";
import { hasReferrers, referencesOf, referrerWrites } from "./referrers.js";
import type { ReviewPorts } from "./review.js";
import { type DraftRequest, revise } from "./revise.js";
import { type Binding, readRevision } from "./revisions.js";
import { EMPTY_LEDGER, type Snapshot } from "./snapshot.js";
import type { Ports } from "./workspace.js";

/** So many accounts are taken in the save's own transaction, and more before it. */
const ACCOUNTS_IN_TRANSACTION = 40;

export type SavePorts = ReviewPorts & CommitPorts & Ports<"gate">;

export interface SaveRequest extends Pick<SaveOptions, "ifRevision">, DraftRequest {
  /** For the history and the audit trail. */
  readonly cause: string;
  readonly details?: Record<string, Json>;
  /** The file that it comes from. */
  readonly file?: { readonly folder: string; readonly text: string };
  /** It is committed with other changes, and whoever does that judges the harm to importers. */
  readonly isPart?: boolean;
}

/** A change that is committed, and still to be published. */
export interface Changed<Result> {
  readonly environment: string;
  readonly result: Result;
  readonly unaffected?: ImporterCheck["unaffected"];
}

export type SaveResult = Changed<Omit<Saved, "published">>;

/** An environment before its first revision. */
export function unsaved(name: string, now: number, fields: Partial<Head> = {}): Snapshot {
  const head: Head = {
    id: randomBytes(10).toString("hex"),
    name,
    created: now,
    modified: now,
    written: now,
    revision: 0,
    edited: 0,
    changes: 0,
    references: [],
    publishes: false,
    tags: {},
    deletionProtected: false,
    segments: [],
    places: {},
    fence: 0,
    ...fields,
  };
  return { head, version: null, ledger: EMPTY_LEDGER, patches: [] };
}

/**
 * The one way that an edit becomes a revision: revised, admitted by the gate, tried on its importers, and committed.
 * Throws the code `conflict` if the environment has changed since `before` was read.
 */
export async function saveRevision(ports: SavePorts, before: Snapshot, request: SaveRequest): Promise<SaveResult> {
  const { head } = before;
  const { ifRevision, cause, file, force = false } = request;
  if (ifRevision !== undefined && (ifRevision < head.edited || ifRevision > head.revision)) {
    throw new LockkeeperError(
      "stale",
      `${head.name} was changed by someone else after revision ${ifRevision}; start again from revision ${head.revision}`,
    );
  }
  const newest = before.version === null ? undefined : await readRevision(ports, head);
  const former = newest?.definition;
  const revised = await revise(ports, before, former, request);
  const { definition, bindings, keyGeneration, records, accountWrites, restated, diagnostics } = revised;
  const authorOpens = ports.caller.author.opens;
  const paths = revised.evaluation.leasePaths;
  const leases = paths.length > 0 ? { paths, author: await authorOf(ports) } : undefined;
  const saved = (revision: number, more: readonly string[] = []): SaveResult["result"] => ({
    environment: head.name,
    revision,
    diagnostics,
    notices: [...revised.notices, ...more],
  });

  const idsOf = (all: readonly Binding[]): string => all.map(({ id }) => id).join();
  const isSame = newest !== undefined && definition.text === former?.text && idsOf(bindings) === idsOf(newest.bindings);
  if (
    isSame &&
    !file &&
    records.rotators.length +
      records.targets.length +
      records.schedules.length +
      (records.removed.schedules?.length ?? 0) ===
      0 &&
    canonicalJson(authorOpens) === canonicalJson(head.authorOpens)
  )
    return { environment: head.name, result: saved(head.revision) };

  const number = isSame ? head.revision : head.revision + 1;
  const revision = { number, definition, bindings, keyGeneration };
  const values = isSame ? undefined : await precompute(ports, head, revision, revised.evaluation);
  const references = referencesOf(ports, definition);
  // Nothing reads it and it reads nothing, so evaluating it here has shown all there is to show.
  const standsAlone =
    references.length + bindings.length + definition.publish.length === 0 && !(await hasReferrers(ports, head.name));
  const accountsFit = accountWrites.length <= ACCOUNTS_IN_TRANSACTION;
  const source = file && appliedChange(head, file, isSame ? head.edited : number);
  const operation: Operation = {
    kind: "save",
    environment: head.name,
    base: baseOf(head),
    text: definition.text,
    cause,
    details: request.details,
    bindings,
    restated,
    force,
  };
  const admitted = isSame ? [] : await admit(ports, operation);
  const change: Change = {
    ...records,
    head: {
      ...servingChanged(head, ports.clock.now()),
      ...(standsAlone && { publish: undefined, broken: undefined }),
      ...(values && { precomputed: values.precomputed, edited: number }),
      unsealedUntil: head.unsealedUntil && Math.min(head.unsealedUntil, number - 1),
      ...(source && { applied: source.applied }),
      authorOpens,
      leases,
      managerFindings: leases && head.managerFindings,
      editorsOpen: editorsOpen(head, ports.caller),
      serverWriters: await serverWriters(ports, head),
      formerAddresses: formerAddresses(head, await revised.droppedAddresses()),
      references,
      publishes: definition.publish.length > 0,
    },
    revision: isSame ? undefined : { revision, cause },
    writes: [
      ...admitted,
      ...(source?.writes ?? []),
      ...(values?.writes ?? []),
      ...(accountsFit ? accountWrites : []),
      ...(standsAlone ? [{ key: referrersPrefix(head.name), expect: null }] : []),
    ],
    events: [
      {
        actor: ports.caller.name,
        action: cause,
        environment: head.name,
        details: { revision: number, ...request.details },
      },
    ],
  };
  const transaction = await transactionOf(ports, before, change);
  const importers =
    standsAlone || isSame
      ? undefined
      : await checkImporters(ports, head.name, transaction.writes, request.isPart ? "later" : force);
  // Neither counts until the head is written, so they need not share its transaction.
  await commitInParts(ports.store, [
    ...referrerWrites(head.name, head.references, references),
    ...(accountsFit ? [] : accountWrites),
  ]);
  await commit(ports, { ...transaction, writes: [...transaction.writes, ...(importers?.writes ?? [])] });
  return { environment: head.name, result: saved(number, importers?.notices), unaffected: importers?.unaffected };
}
