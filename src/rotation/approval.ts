// A person's word for what waits for one, and what happens when an author's rights are taken away.

import type { ApprovalReport, Approved, ApproveOptions } from "../api/rotation.js";
import type { AffectedUse } from "../api/tokens.js";
import { about } from "../common/disclosure.js";
import { LockkeeperError } from "../common/errors.js";
import { canonicalJson } from "../common/json.js";
import { didYouMean } from "../common/nearest.js";
import { scrub, secretStrings } from "../contract/marked.js";
import { hasUnknown, unknownAccepted } from "../credentials/life.js";
import {
  type Approval,
  type Author,
  attachedRotators,
  type RotatorRecord,
  type TargetRecord,
} from "../credentials/records.js";
import { unfollowedDismissed } from "../credentials/rollouts.js";
import { answerable, authorOf } from "../environments/authority.js";
import { allHeads } from "../environments/catalog.js";
import { type Change, servingChanged, snapshotOf, updateEnvironment } from "../environments/commit.js";
import { type Destination, Destinations, isEntitled, targetAddress } from "../environments/destinations.js";
import { type FormerApproval, leaving } from "../environments/former-approvals.js";
import { headOf } from "../environments/head.js";
import { unlessDeleted } from "../environments/importers.js";
import { endLeasesWithoutAccess } from "../environments/leases/end.js";
import { authorRefusal } from "../environments/leases/sites.js";
import { assertNotPaused } from "../environments/pause.js";
import { addressOf } from "../environments/resolved-rotator.js";
import { readRevision } from "../environments/revisions.js";
import { authorOpens } from "../environments/session.js";
import { readSnapshot, type Snapshot } from "../environments/snapshot.js";
import { reviewWebhooks } from "../notifications/health.js";
import { propagateEdit, reviewAndRecord } from "../publish/propagate.js";
import type { RunPorts } from "./run.js";

export async function approve(
  ports: RunPorts,
  environment: string,
  { names = [], dryRun, shown }: ApproveOptions = {},
): Promise<ApprovalReport> {
  const { name } = (await headOf(ports, environment, "write")).data;
  await assertNotPaused(ports);
  let approved: Approved[] = [];
  await updateEnvironment(ports, name, async (snapshot) => {
    const result = await approvalOf(ports, snapshot, names);
    approved = result.approved;
    const unseen = shown && approved.find(({ digest }) => !shown.includes(digest));
    if (unseen) {
      throw new LockkeeperError(
        "stale",
        `the ${unseen.kind} ${unseen.name}, or an import, has changed since it was shown, or was not shown; look at it again`,
      );
    }
    return dryRun || approved.length === 0 ? undefined : result.change;
  });
  return { environment: name, approved, published: dryRun ? [] : await propagateEdit(ports, name) };
}

async function approvalOf(
  ports: RunPorts,
  snapshot: Snapshot,
  names: readonly string[],
): Promise<{ approved: Approved[]; change: Change }> {
  const { caller, clock } = ports;
  const { head, ledger } = snapshot;
  const all = [
    ...attachedRotators(ledger).map(({ path }) => path),
    ...ledger.targets.keys(),
    ...(head.leases?.paths ?? []),
  ];
  for (const wanted of names) {
    if (!all.includes(wanted))
      throw new LockkeeperError(
        "not-found",
        `${head.name} has no rotator or target ${wanted}${didYouMean(wanted, all)}`,
      );
  }
  const isWanted = (name: string): boolean => names.length === 0 || names.includes(name);
  const destinations = await Destinations.ofDefinition(ports, (await readRevision(ports, head)).definition);
  const approved: Approved[] = [];
  const formerApprovals: FormerApproval[] = [];
  const author = await authorOf(ports);
  const keys = await ports.keyring.keys();

  /** Of the very evaluation that gives the approval, so that nothing can change in between. */
  const digestOf = (name: string, { digest, resolved }: Destination, overwrites: boolean): string => {
    const imports = resolved.environments.map((other) => destinations.session.versions.get(other));
    return keys.mac("shown", JSON.stringify([head.id, head.edited, name, digest, imports, overwrites])).slice(0, 22);
  };

  /** The new approval, if the present one does not let it send, or someone takes it over by name. */
  const renewed = async (name: string, approval: Approval, destination: Destination): Promise<Approval | undefined> => {
    const isBound = [...destinations.session.versions.keys()].some((other) => !authorOpens(head, other));
    const refusal = await destinations.refusal(approval, destination);
    const takesOver =
      names.length > 0 &&
      destination.digest !== undefined &&
      canonicalJson(answerable(approval)) !== canonicalJson([{ author }]);
    if (!isBound && !refusal && !takesOver) return undefined;
    const entitled =
      isEntitled(caller, head.name, destination) &&
      (!isBound || [...destinations.session.versions.keys()].every((other) => caller.may("open", other)));
    if (entitled && approval.destination !== destination.digest) formerApprovals.push(...leaving(approval));
    if (entitled) return { author, destination: destination.digest ?? approval.destination };
    if (!isBound && !refusal) return undefined;
    throw new LockkeeperError(
      "forbidden",
      `${caller.name} may not open all that ${name} reads, and so cannot approve it`,
    );
  };

  const rotators: RotatorRecord[] = [];
  for (const before of attachedRotators(ledger).filter(({ path }) => isWanted(path))) {
    const { plugin, ...destination } = await destinations.rotator(before.path);
    const overwrites = hasUnknown(before) && !before.heldBack;
    const digest = digestOf(before.path, destination, overwrites);
    const note = (message: string): void => void approved.push({ kind: "rotator", name: before.path, message, digest });
    const approval = await renewed(before.path, before.approval, destination);
    let record = approval ? { ...before, approval } : before;
    if (approval) {
      const { known, inputs } = await destinations.publicInputs(before.path);
      const accounts = plugin && known ? addressOf(plugin, inputs).accounts : [];
      note(
        `its managing credential goes to ${scrub(accounts.join(" and "), secretStrings(inputs)) || "where its inputs now say"}${withInputs(destination)}`,
      );
    }
    if (overwrites) {
      record = unknownAccepted(record);
      note("a credential in its accounts that this store does not have may be overwritten");
    }
    if (record.clockWasAhead) {
      record = { ...record, clockWasAhead: undefined };
      note("its age stays unknown until it is rotated");
    }
    if (record !== before) rotators.push(record);
  }

  const targets: TargetRecord[] = [];
  for (const before of [...ledger.targets.values()].filter(({ name }) => isWanted(name))) {
    const destination = await destinations.target(before.name);
    const approval = await renewed(before.name, before.approval, destination);
    const isChanged = before.finding?.changed === true;
    const isUnfollowed = before.rollout?.unfollowed !== undefined;
    if (!approval && !before.unknown && !isChanged && !isUnfollowed) continue;
    targets.push({
      ...unfollowedDismissed(before, clock.now()),
      approval: approval ?? before.approval,
      unknown: undefined,
      ...(isChanged && { digest: undefined }),
    });
    const address = await targetAddress(ports, destination.resolved);
    const unsaid = "where its inputs now say";
    const place = address ? about(destination.resolved.environments, address, unsaid) : unsaid;
    const over = before.unknown || isChanged ? ", over whatever that holds" : "";
    const readers = isUnfollowed ? ", and old credentials may end under the readers that it no longer names" : "";
    approved.push({
      kind: "target",
      name: before.name,
      message: `its value goes to ${place}${over}${readers}${approval ? withInputs(destination) : ""}`,
      digest: digestOf(before.name, destination, over !== "" || isUnfollowed),
    });
  }

  // The calls that lease users share one author, so they are approved together.
  const leasePaths = head.leases?.paths.some(isWanted) ? head.leases.paths : [];
  const sites = await Promise.all(leasePaths.map((path) => destinations.lease(path)));
  const refusals = await Promise.all(sites.map((site) => authorRefusal(ports, head, site)));
  const isStopped =
    refusals.some(Boolean) || sites.some(({ environments }) => environments.some((other) => !authorOpens(head, other)));
  for (const [index, resolved] of isStopped ? sites.entries() : []) {
    const [name, destination] = [leasePaths[index] as string, { resolved, digest: undefined }];
    if (!isEntitled(caller, head.name, destination))
      throw new LockkeeperError(
        "forbidden",
        `${caller.name} may not open all that ${name} reads, and so cannot approve it`,
      );
    const message = `its manager goes to where its inputs now say${withInputs(destination)}`;
    approved.push({ kind: "lease", name, message, digest: digestOf(name, destination, false) });
  }
  destinations.session.throwIfFailed();

  const now = clock.now();
  const widens = [...destinations.session.versions.keys()].some((other) => !authorOpens(head, other));
  const opensAll = [...destinations.session.versions.keys()].every((other) => caller.may("open", other));
  const change: Change = {
    rotators,
    targets,
    formerApprovals,
    // What waited for this goes on at once.
    schedules: [...ledger.schedules.values()].flatMap((each) =>
      each.owed ? { ...each, owed: { ...each.owed, retryAt: now } } : [],
    ),
    head: {
      ...servingChanged(head, now),
      ...(widens && opensAll && { authorOpens: caller.author.opens }),
      ...(isStopped && { leases: { paths: leasePaths, author } }),
    },
    events: [
      {
        actor: caller.name,
        action: "approve",
        environment: head.name,
        details: { names: approved.map(({ name }) => name) },
      },
    ],
  };
  return { approved, change };
}

/** An address does not show all that is approved, such as TLS settings. */
function withInputs({ resolved }: Destination): string {
  return `, with the inputs ${JSON.stringify(resolved.inputs)}`;
}

/** Checks what these authors, or all, have saved against their rights now, and updates `status`. Whoever has lost their access loses their leases. */
export async function reviewAuthority(ports: RunPorts, authorNames?: readonly string[]): Promise<AffectedUse[]> {
  const isOne = ({ name, token, rules, key }: Author): boolean =>
    authorNames ? authorNames.includes(token?.name ?? name) : (token ?? rules ?? key) !== undefined;
  const isTheirs = ({ approval }: RotatorRecord | TargetRecord): boolean =>
    answerable(approval).some(({ author }) => isOne(author));
  const uses = await endLeasesWithoutAccess(ports, authorNames);
  for await (const stored of allHeads(ports)) {
    const { name: environment, publishes, references, segments, leases } = stored.data;
    uses.push(...(await reviewWebhooks(ports, stored.data)));
    if (leases && references.length > 0 && isOne(leases.author)) {
      await reviewAndRecord(ports, environment).catch(unlessDeleted);
      const destinations = await Destinations.of(ports, await readSnapshot(ports, stored));
      for (const name of leases.paths)
        if (await authorRefusal(ports, stored.data, await destinations.lease(name)))
          uses.push({ environment, kind: "provider", name, stopped: true });
    }
    if (!publishes && (references.length === 0 || segments.length === 0)) continue;
    const before = await readSnapshot(ports, stored).catch(unlessDeleted);
    if (!before || ![...attachedRotators(before.ledger), ...before.ledger.targets.values()].some(isTheirs)) continue;
    await reviewAndRecord(ports, environment).catch(unlessDeleted);
    const { ledger } = (await snapshotOf(ports, environment).catch(unlessDeleted)) ?? before;
    for (const { path, approval } of attachedRotators(ledger).filter(isTheirs))
      if (approval.refusal) uses.push({ environment, kind: "rotator", name: path, stopped: true });
    for (const target of [...ledger.targets.values()].filter(isTheirs)) {
      const stopped = target.approval.refusal !== undefined;
      if (stopped || authorNames) uses.push({ environment, kind: "target", name: target.name, stopped });
    }
  }
  return uses;
}
