// From when to when an environment held each value, whatever its path and its ciphertext. A static secret's age is
// worked out from these. They name a value by a keyed digest, so they can outlast the revisions that held it.
import { remembered } from "../common/lists.js";

export type Interval = readonly [from: number, to: number];

/** Values that came with one revision, and were in every revision until they left together. */
export interface Stay {
  /** With spaces between them, which takes far less memory than a list. */
  readonly digests: string;
  /** They were not encrypted. */
  readonly plain?: true;
  readonly revision: number;
  /** When they came. For a secret that was plain text until then, when that came. */
  readonly at: number;
  /** When the secret came whose path they took. */
  readonly replaces?: number;
  /** The first revision without them. */
  readonly left?: { readonly revision: number; readonly at: number };
  /** Every revision that held them is pruned or retracted, so not even a writer can read them. */
  readonly isOutOfReach?: true;
}

/** What the revisions up to `through` held. */
export interface StayLog {
  readonly through: number;
  readonly stays: readonly Stay[];
  /** The times for which revisions were missing, so that their values are on no record. */
  readonly losses: readonly Interval[];
}

/** The digests of one revision's values. */
export interface Holdings {
  /** Each with that of the secret that was at its path before. */
  readonly secrets: ReadonlyMap<string, string | undefined>;
  readonly plain: ReadonlySet<string>;
}

type Arrival = Pick<Stay, "revision" | "at" | "replaces">;

/** Takes an environment's revisions in order, and goes on from the log that a prune has left. */
export class StayRecorder {
  readonly #secrets = new Map<string, Arrival>();
  readonly #plain = new Map<string, Arrival>();
  readonly #ended: Stay[] = [];
  readonly #losses: Interval[];
  #through: number;

  constructor({ through, stays, losses }: StayLog = { through: 0, stays: [], losses: [] }) {
    [this.#through, this.#losses] = [through, [...losses]];
    for (const stay of stays) {
      const { digests, plain, left, revision, at, replaces } = stay;
      if (left) this.#ended.push(stay);
      else
        for (const digest of digests.split(" "))
          (plain ? this.#plain : this.#secrets).set(digest, { revision, at, replaces });
    }
  }

  get through(): number {
    return this.#through;
  }

  pass(revision: number, at: number, { secrets, plain }: Holdings): void {
    this.#through = revision;
    for (const [digest, former] of secrets) {
      if (this.#secrets.has(digest)) continue;
      // To encrypt a value makes it no younger.
      const encrypted = plain.has(digest) ? undefined : this.#plain.get(digest);
      const replaces = encrypted || former === undefined ? undefined : this.#secrets.get(former)?.at;
      this.#secrets.set(digest, { revision, at: encrypted?.at ?? at, replaces });
    }
    for (const digest of plain) remembered(this.#plain, digest, () => ({ revision, at }));
    const left = { revision, at };
    for (const stay of grouped(takeAbsent(this.#secrets, secrets), { left })) this.#ended.push(stay);
    for (const stay of grouped(takeAbsent(this.#plain, plain), { left, plain: true })) this.#ended.push(stay);
  }

  lose(span: Interval): void {
    this.#losses.push(span);
  }

  /** `readable` has the numbers of the revisions that a writer can still decrypt, in order. */
  log(readable: readonly number[]): StayLog {
    const all = [...this.#ended, ...grouped(this.#secrets, {}), ...grouped(this.#plain, { plain: true })];
    let next = 0;
    const stays = all
      .sort((a, b) => a.revision - b.revision)
      .map((stay): Stay => {
        while ((readable[next] ?? stay.revision) < stay.revision) next++;
        const isOutOfReach = stay.left && (readable[next] ?? stay.left.revision) >= stay.left.revision;
        return isOutOfReach ? { ...stay, isOutOfReach } : stay;
      });
    return { through: this.#through, stays, losses: this.#losses };
  }
}

function takeAbsent(held: Map<string, Arrival>, present: { has(digest: string): boolean }): [string, Arrival][] {
  const absent = [...held].filter(([digest]) => !present.has(digest));
  for (const [digest] of absent) held.delete(digest);
  return absent;
}

function grouped(arrivals: Iterable<readonly [string, Arrival]>, shared: Pick<Stay, "left" | "plain">): Stay[] {
  const groups = new Map<string, { arrival: Arrival; digests: string[] }>();
  for (const [digest, arrival] of arrivals) {
    const key = `${arrival.revision} ${arrival.at} ${arrival.replaces}`;
    remembered(groups, key, () => ({ arrival, digests: [] })).digests.push(digest);
  }
  return [...groups.values()].map(({ arrival, digests }) => ({ ...arrival, ...shared, digests: digests.join(" ") }));
}
