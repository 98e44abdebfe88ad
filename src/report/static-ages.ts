// A static secret is as old as its value: not as its ciphertext, its path or its environment.
//
// To say so tells that two values are equal, and whoever saved one of them may have been guessing at the other. So the
// age comes only from the values that it may be compared with. If any other is older, equal or not, the age is a minimum.
import { append, remembered } from "../common/lists.js";
import { earliest } from "../common/time.js";
import { matches } from "../common/wildcard.js";
import { type Caller, holdsKey } from "../environments/caller.js";
import type { SecretHistory, Version } from "../environments/secret-history.js";
import type { Interval, Stay } from "../environments/stays.js";

export interface Age {
  /** The earliest that it is known to have existed. */
  readonly from?: number;
  /** Why it may be older. */
  readonly doubt?: string;
  /** With a doubt, a time before which it was certainly not stored. */
  readonly notBefore?: number;
}

const WITHHELD = "it may be a copy of an older value; a report made on the store itself, with its key, can tell";
const LOST = "it may be a copy of an older value that the store has no record of, until it is replaced";
const EARLIER = "it may have been stored earlier";

/** A stay, with what decides whether it may be compared. */
interface Sighting {
  readonly stay: Stay;
  readonly history: SecretHistory;
  /** From when nobody could decrypt it. Infinite if a writer still can. */
  readonly goneAt: number;
  /** Whoever asks for the report can decrypt it. */
  readonly isOpenToAsker: boolean;
  /** Everyone who has written its environment could decrypt every other. */
  readonly isByInsiders: boolean;
}

/** `losses` are those that no history has. */
export function staticAges(
  histories: readonly SecretHistory[],
  losses: readonly Interval[],
  asker: Caller,
): (history: SecretHistory, version: Version) => Age {
  const sightings = sightingsOf(histories, asker);
  const byAge = [...sightings.values()].flat().sort((a, b) => a.stay.at - b.stay.at);
  const equals = byStaticDigest(histories, byAge);
  const seesAll = holdsKey(asker.author);
  const oldest = seesAll ? [] : oldestOfEachKind(byAge);
  const lost = [...losses, ...histories.flatMap(({ values }) => values.losses)].sort(([a], [b]) => a - b);

  return (history, { digest: exact = "", trimmed: digest = exact, edit }): Age => {
    const own = sightings.get(history)?.find(({ stay }) => holds(stay, digest, edit.revision));
    if (!own) return { from: edit.at, doubt: EARLIER };
    const isComparable = (other: Sighting): boolean => seesAll || mayCompare(other, own);
    const equal = equals.get(digest) ?? [];
    const { at: from, replaces = Number.NEGATIVE_INFINITY } = (
      equal.find((each) => !each.stay.plain && isComparable(each)) as Sighting
    ).stay;

    const withheld = oldest.find((each) => each.stay.at < from && !isComparable(each));
    // What was lost comes back as the first value at a path. Were its successors doubted too, no age would ever be known again.
    const loss = lost.find(([start, end]) => start < from && replaces < end);
    // The time of a plain value would tell a reader which one the secret is.
    const first = equal.find(isComparable) as Sighting;
    const wasPlain = first.stay.at < from;
    const doubt = withheld ? WITHHELD : loss ? LOST : wasPlain ? EARLIER : undefined;
    return {
      from,
      doubt,
      notBefore: earliest([withheld?.stay.at, loss?.[0], wasPlain ? byAge[0]?.stay.at : undefined]),
    };
  };
}

/** That of the oldest of several values. */
export function oldestAge(ages: readonly Age[]): Age {
  const limits = ages.map(({ from, doubt, notBefore }) => (doubt === undefined ? from : notBefore));
  return {
    from: earliest(ages.map(({ from }) => from)),
    doubt: ages.find(({ doubt }) => doubt)?.doubt,
    notBefore: limits.includes(undefined) ? undefined : earliest(limits),
  };
}

/** Whether the asker could read both, or those who saved each could read the other. It never looks at a digest. */
function mayCompare(earlier: Sighting, later: Sighting): boolean {
  if (earlier === later || (earlier.isOpenToAsker && later.isOpenToAsker)) return true;
  const isAmongPeers = earlier.history === later.history || (earlier.isByInsiders && later.isByInsiders);
  // A holder of the key can test a guess at a deleted value without a report.
  return isAmongPeers && (earlier.goneAt > later.stay.at || later.history.serverWriters === undefined);
}

/** A few of the sightings, oldest first, among which is the oldest that `mayCompare` refuses for any value. */
function oldestOfEachKind(byAge: readonly Sighting[]): Sighting[] {
  const kinds = new Map<string, Set<SecretHistory>>();
  let firstGone = Number.POSITIVE_INFINITY;
  return byAge.filter(({ history, goneAt, isOpenToAsker, isByInsiders }) => {
    // Of two environments, one is not the value's own.
    const environments = remembered(kinds, `${isOpenToAsker} ${isByInsiders}`, () => new Set());
    const isFirst = environments.size < 2 && !environments.has(history);
    if (isFirst) environments.add(history);
    const wentFirst = goneAt < firstGone;
    if (wentFirst) firstGone = goneAt;
    return isFirst || wentFirst;
  });
}

function sightingsOf(histories: readonly SecretHistory[], asker: Caller): Map<SecretHistory, Sighting[]> {
  const names = histories.flatMap(({ name, values }) => (values.stays.length > 0 ? name : []));
  const known = new Map<string, boolean>();
  const coversAll = (patterns: readonly string[]): boolean =>
    remembered(known, patterns.join(), () => names.every((name) => patterns.some((each) => matches(each, name))));
  return new Map(
    histories.map((history) => {
      const { name, deleted, serverWriters = [], values } = history;
      const [mayDecrypt, isByInsiders] = [asker.may("write", name), serverWriters.every(coversAll)];
      const sightings = values.stays.map((stay): Sighting => {
        // When it was pruned is not kept, so it counts as gone since it was replaced.
        const goneAt = (stay.isOutOfReach ? stay.left : deleted)?.at ?? Number.POSITIVE_INFINITY;
        return { stay, history, goneAt, isByInsiders, isOpenToAsker: mayDecrypt && !Number.isFinite(goneAt) };
      });
      return [history, sightings];
    }),
  );
}

/** Only for the values that were ever a static secret, which are few among all. */
function byStaticDigest(histories: readonly SecretHistory[], sightings: readonly Sighting[]): Map<string, Sighting[]> {
  const wanted = new Set<string | undefined>();
  for (const { tracks } of histories)
    for (const { rotator, versions } of tracks)
      for (const { digest, trimmed } of rotator ? [] : versions) wanted.add(trimmed ?? digest);
  const found = new Map<string, Sighting[]>();
  for (const sighting of sightings)
    for (const digest of sighting.stay.digests.split(" ")) if (wanted.has(digest)) append(found, digest, sighting);
  return found;
}

function holds({ plain, revision: first, left, digests }: Stay, digest: string, revision: number): boolean {
  return !plain && first <= revision && (!left || revision < left.revision) && digests.includes(digest);
}
