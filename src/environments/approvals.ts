// A save approves the destinations that it writes itself. It does not approve what an import changed before it, and
// whoever chose an address answers for it for as long as it stays, and whenever it comes back.
import { canonicalJson } from "../common/json.js";
import { overlap } from "../credentials/life.js";
import {
  type Approval,
  type Author,
  attachedRotators,
  type RotatorRecord,
  type TargetRecord,
} from "../credentials/records.js";
import { type Definition, type Path, sourceAt } from "../language/index.js";
import { answerable, authorOf, withEditors } from "./authority.js";
import { type Destination, Destinations, isApproved, targetAddress } from "./destinations.js";
import { type FormerApproval, leaving, type Marks, onArrival } from "./former-approvals.js";
import type { SessionPorts } from "./session.js";
import type { Snapshot } from "./snapshot.js";

/** A rotator or a target as it was before the save. */
interface Former {
  readonly approval: Approval;
  readonly destination: Destination;
  readonly isSameAddress: boolean;
  readonly rewritten: boolean;
}

export interface SavedApprovals {
  readonly rotators: RotatorRecord[];
  readonly targets: TargetRecord[];
  /** Those that no entry continues, under any name. */
  readonly removedTargets: TargetRecord[];
  readonly formerApprovals: FormerApproval[];
  /** Of those that are back, and wait for a person. */
  readonly notices: string[];
}

/** The records of a new definition's rotators and targets, with their approvals. */
export async function approveSaved(
  ports: SessionPorts,
  { ledger }: Snapshot,
  [former, definition]: readonly [Definition | undefined, Definition],
  rotators: readonly RotatorRecord[],
): Promise<SavedApprovals> {
  const formerApprovals: FormerApproval[] = [];
  const notices: string[] = [];
  // With no imports, an approval holds nothing back.
  const remembers = former !== undefined && former.references.length > 0;
  const attached = remembers ? attachedRotators(ledger) : [];
  if (rotators.length + definition.publish.length + attached.length + (remembers ? ledger.targets.size : 0) === 0)
    return { rotators: [], targets: [], removedTargets: [...ledger.targets.values()], formerApprovals, notices };
  const author = await authorOf(ports);
  const now = await Destinations.ofDefinition(ports, definition);
  const earlier = former && (await Destinations.ofDefinition(ports, former));

  /** `approval`, unless the destination is new to this rotator or target and has been here before. */
  const recalled = async (
    subject: string,
    approval: Approval,
    destination: Destination,
    is: Marks,
    was: (Marks & { approval: Approval }) | undefined,
  ): Promise<Approval> => {
    const { digest } = destination;
    const isNew = !was || (approval !== was.approval && digest !== undefined && !isApproved(was.approval, digest));
    if (was && remembers && (isNew || was.source !== is.source)) formerApprovals.push(...leaving(was.approval, was));
    const result = isNew ? onArrival(ledger, approval, destination, is, was) : approval;
    if (result === approval) return approval;
    const refusal = await now.refusal(result, destination);
    if (refusal) notices.push(`the ${subject} is as it once was, and ${refusal}`);
    return { ...result, refusal };
  };

  const [marksNow, marksBefore] = [rotatorMarks(definition), rotatorMarks(former)];
  const approveRotator = async (record: RotatorRecord): Promise<RotatorRecord> => {
    const before = ledger.rotators.get(record.id);
    const destination = await now.rotator(record.path);
    const { digest } = destination;
    let approval: Approval = { author, destination: digest };
    if (before?.attached && earlier) {
      approval =
        digest === undefined || isApproved(before.approval, digest)
          ? before.approval
          : approvalAfter(author, destination, earlier, {
              approval: before.approval,
              destination: await earlier.rotator(before.path),
              isSameAddress: overlap(before.accounts, record.accounts),
              rewritten: false,
            });
    }
    const was = before?.attached ? { ...marksBefore(before), approval: before.approval } : undefined;
    approval = await recalled(`rotator ${record.path}`, approval, destination, marksNow(record), was);
    return approval === record.approval ? record : { ...record, approval };
  };

  const names = definition.publish.map(({ name }) => name);
  const [is, were] = await Promise.all([
    placesOf(ports, now, names),
    earlier ? placesOf(ports, earlier, [...ledger.targets.keys()]) : [],
  ]);
  const formerOf = paired(is, were);
  const approveTarget = async (place: Place): Promise<TargetRecord> => {
    const { name, destination } = place;
    const was = formerOf.get(place);
    const before = was && ledger.targets.get(was.name);
    let approval: Approval = { author, destination: destination.digest };
    if (was && before && earlier) {
      approval = approvalAfter(author, destination, earlier, {
        approval: before.approval,
        destination: was.destination,
        isSameAddress: was.address === undefined || isSamePlace(was, place),
        rewritten: was.source !== place.source,
      });
    }
    const until = was && before && { ...targetMarks(was), approval: before.approval };
    approval = await recalled(`target ${name}`, approval, destination, targetMarks(place), until);
    if (!before) return { name, holds: {}, approval };
    return approval === before.approval && name === before.name ? before : { ...before, name, approval };
  };
  const records = await Promise.all([Promise.all(rotators.map(approveRotator)), Promise.all(is.map(approveTarget))]);
  now.session.throwIfFailed();
  earlier?.session.throwIfFailed();

  const staying = new Set<unknown>([...rotators.map(({ id }) => id), ...formerOf.values()]);
  for (const record of attached.filter(({ id }) => !staying.has(id)))
    formerApprovals.push(...leaving(record.approval, marksBefore(record)));
  for (const place of remembers ? were.filter((each) => !staying.has(each)) : [])
    formerApprovals.push(...leaving((ledger.targets.get(place.name) as TargetRecord).approval, targetMarks(place)));
  const removedTargets = were.flatMap((each) => (staying.has(each) ? [] : (ledger.targets.get(each.name) ?? [])));
  return { rotators: records[0], targets: records[1], removedTargets, formerApprovals, notices };
}

function rotatorMarks(definition: Definition | undefined): (record: RotatorRecord) => Marks {
  const sites = new Map(definition?.rotators.map((site) => [site.path, site]));
  return ({ path, accounts }: RotatorRecord): Marks => {
    const call = sites.get(path)?.statePath.slice(0, -1);
    return { addresses: accounts, source: definition && call && textAt(definition, [...call, "inputs"]) };
  };
}

function targetMarks({ address, source }: Place): Marks {
  return { addresses: address === undefined ? [] : [address], source };
}

/** Less what a save changes by itself. */
function textAt(definition: Definition, path: Path): string | undefined {
  return sourceAt(definition, path)?.replace(/ciphertext: *\S+|\s+/g, "");
}

/** The same object if the save leaves it as it is. */
function approvalAfter(
  author: Author,
  { digest, resolved }: Destination,
  { definition }: Destinations,
  { approval, destination: was, isSameAddress, rewritten }: Former,
): Approval {
  if (digest === undefined) return approval;
  const approved = withEditors({ author, destination: digest }, isSameAddress ? answerable(approval) : []);
  if (isApproved(approval, digest)) {
    if (rewritten) return approved;
    const sources = resolved.secretsFrom.filter((name) => !was.resolved.secretsFrom.includes(name));
    return sources.length > 0 && was.resolved.ok ? withEditors(approval, [{ author, sources }]) : approval;
  }
  const wasWaiting =
    was.digest === undefined
      ? approval.refusal !== undefined
      : definition.references.length > 0 && !isApproved(approval, was.digest);
  return wasWaiting && resolved.environments.length > 0 ? approval : approved;
}

/** One entry of `publish:`. */
interface Place {
  readonly name: string;
  readonly destination: Destination;
  readonly address: string | undefined;
  readonly source: string | undefined;
}

function placesOf(ports: SessionPorts, destinations: Destinations, names: readonly string[]): Promise<Place[]> {
  return Promise.all(
    names.map(async (name) => {
      const destination = await destinations.target(name);
      const address = await targetAddress(ports, destination.resolved);
      const source = textAt(destinations.definition, ["publish", name]);
      return { name, destination, address: address && canonicalJson([destination.resolved.kind, address]), source };
    }),
  );
}

/** The place counts before the name: a renamed entry is the same target, and still holds what it held. */
function paired(entries: readonly Place[], former: readonly Place[]): Map<Place, Place> {
  const [pairs, left] = [new Map<Place, Place>(), new Map(former.map((each) => [each.name, each]))];
  const pair = (find: (entry: Place) => Place | undefined): void => {
    for (const entry of entries.filter((each) => !pairs.has(each))) {
      const found = find(entry);
      if (found && left.delete(found.name)) pairs.set(entry, found);
    }
  };
  pair((entry) => [left.get(entry.name)].find((each) => each && isSamePlace(each, entry)));
  pair((entry) => [...left.values()].find((each) => isSamePlace(each, entry)));
  pair((entry) => left.get(entry.name));
  return pairs;
}

function isSamePlace(a: Place, b: Place): boolean {
  if (a.destination.digest !== undefined && a.destination.digest === b.destination.digest) return true;
  return a.address === undefined || b.address === undefined ? a.source === b.source : a.address === b.address;
}
