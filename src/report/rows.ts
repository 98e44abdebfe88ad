// One environment's rows, from the history of its secrets and its audit records. Whatever neither shows is unknown.
import type { AgeVerdict, OldCredential, ReportedSecret, SecretChange, SecretOpens } from "../api/report.js";
import { DAY } from "../common/duration.js";
import { remembered } from "../common/lists.js";
import { optionalTimestamp, timestamp } from "../common/time.js";
import { CLOCK_TOLERANCE } from "../credentials/rewind.js";
import type { RotatorFacts, SecretHistory, Track, Version } from "../environments/secret-history.js";
import type { Pin } from "./pins.js";
import { type Age, oldestAge } from "./static-ages.js";
import type { Act, Activity, Happening, Opens, Period, TrailFacts } from "./trail.js";

const LEAST_CERTAIN_FIRST = ["not-ended", "unknown", "attested", "ended"] as const;
const NOT_MADE = "lockkeeper did not make this credential, so it may be older";
const DEAD = "its credential did not sign in at the last check, so the one in use may be another";

export interface Context extends Period {
  /** When the period ends. Unlike `until`, it is never infinite. */
  readonly end: number;
  readonly maxAge: number | undefined;
  readonly requests: TrailFacts["requests"];
  /** By the id of an environment. */
  readonly pins: ReadonlyMap<string, readonly Pin[]>;
  readonly isVerified: boolean;
  /** Whether the trail has all that happened between two times. */
  isRecorded(from: number, to: number): boolean;
  ageOf(history: SecretHistory, version: Version): Age;
  mayRead(environment: string): boolean;
}

/** What differs between a static secret and a rotator. */
interface Findings {
  /** Absent if it has no value. */
  readonly age: Age | undefined;
  readonly schedules: string[] | null;
  readonly changes: SecretChange[];
  /** Of old credentials that no change in the period speaks of. */
  readonly others: readonly OldCredential["status"][];
  readonly notes: string[];
}

interface Pinned {
  readonly version: Version;
  readonly by: string;
}

export class EnvironmentRows {
  /** The environment's deletion, if that came before the period ended. */
  readonly #deleted: SecretHistory["deleted"];
  readonly #hasGap: boolean;
  readonly #isRecorded: boolean;

  constructor(
    private readonly context: Context,
    private readonly history: SecretHistory,
    private readonly activity: Activity,
  ) {
    const { since, until } = context;
    const from = Math.max(since, history.created);
    this.#deleted = history.deleted && history.deleted.at < until ? history.deleted : undefined;
    this.#hasGap = history.gaps.some(([start, end]) => end >= from && start < until);
    this.#isRecorded = context.isRecorded(from, this.#deleted?.at ?? until);
  }

  rows(): ReportedSecret[] {
    const rows = this.history.tracks.flatMap((track) => this.#row(track) ?? []);
    // The missing revisions may have held secrets of which nothing else is left.
    return this.#hasGap ? [...rows, this.#unknownRow("*")] : rows;
  }

  /** For an environment of which only audit records are left. */
  rowsFromTrail(): ReportedSecret[] {
    return [...this.activity.byPath.keys(), "*"].map((path) => this.#unknownRow(path));
  }

  #row(track: Track): ReportedSecret | undefined {
    const { since, until, end, maxAge } = this.context;
    const versions = track.versions.filter(({ edit }) => edit.at < until);
    const held = versions.findLast(({ digest }) => digest !== undefined);
    const pinned = track.rotator ? [] : this.#pinned(versions);
    const isRemoved = held !== versions.at(-1);
    const removal = isRemoved && pinned.length === 0 ? versions.at(-1)?.edit.at : undefined;
    if (!held || (removal !== undefined && removal < Math.max(since, this.history.created))) return undefined;

    const removedAt = removal ?? this.#deleted?.at;
    const at = removedAt ?? end;
    const found = track.rotator
      ? this.#rotated(track, track.rotator, held, removedAt)
      : this.#static(versions, held, pinned);
    const changes = [...found.changes, ...(removal === undefined ? this.#deletion() : [])].sort(byTime);
    const wentInGap = removal !== undefined && versions.at(-1)?.edit.afterGap;
    const age = wentInGap
      ? { doubt: "it went with a revision that was pruned or cannot be read" }
      : this.#doubted(found.age, at);
    const days = age?.from === undefined ? undefined : daysOf(at - age.from);
    const isKnown = days !== undefined && age?.doubt === undefined;
    const longest = changes.reduce((most, { old }) => Math.max(most, old?.ageDays ?? 0), 0);
    const wasLate = maxAge !== undefined && longest > daysOf(maxAge);
    const statuses = new Set([...found.others, ...changes.flatMap(({ old }) => old?.status ?? [])]);
    const complete = this.#isRecorded && !this.#hasGap;
    // To remove a secret is not to end it.
    if (!complete || (removedAt !== undefined && found.age)) statuses.add("unknown");
    return {
      environment: this.history.name,
      path: held.path,
      kind: track.rotator ? "rotated" : "static",
      rotator: track.rotator?.kind,
      presence: removal !== undefined ? "removed" : this.#deleted ? "deleted" : "present",
      removedAt: optionalTimestamp(removedAt),
      since: isKnown ? timestamp(age?.from) : null,
      ageDays: isKnown ? days : null,
      empty: age ? undefined : true,
      minimumAgeDays: isKnown ? undefined : days,
      verdict: this.#verdict(age, at),
      schedules: found.schedules,
      oldCredentials: LEAST_CERTAIN_FIRST.find((status) => statuses.has(status)) ?? "none",
      changes,
      opens: this.#opens(({ revision }) => revision === undefined || pathAt(track, revision) !== undefined),
      complete,
      notes: [
        ...(age?.doubt === undefined ? [] : [age.doubt]),
        ...(wasLate ? [`a value that was replaced in the period had reached ${Math.floor(longest)} days`] : []),
        ...found.notes,
      ],
    };
  }

  #unknownRow(path: string): ReportedSecret {
    const happenings = (this.activity.byPath.get(path) ?? []).filter(({ at }) => this.#isInPeriod(at));
    const note = this.#hasGap
      ? "revisions of the period were pruned or cannot be read, and may have held other secrets"
      : "its deletion did not record what the environment held";
    return {
      environment: this.history.name,
      path,
      kind: path === "*" ? "unknown" : "rotated",
      presence: this.#deleted ? "deleted" : "present",
      removedAt: optionalTimestamp(this.#deleted?.at),
      since: null,
      ageDays: null,
      verdict: this.#verdict({}, 0),
      schedules: null,
      oldCredentials: "unknown",
      changes: [...happenings.map((each) => this.#happened(each)), ...this.#deletion()],
      opens: this.#opens(() => true),
      complete: false,
      notes: [note],
    };
  }

  /** The earlier values that were still served when the period ended. */
  #pinned(versions: readonly Version[]): Pinned[] {
    return (this.context.pins.get(this.history.id) ?? []).flatMap(({ revision, by }) => {
      const version = versions.findLast(({ edit }) => edit.revision <= revision);
      const isEarlier = version?.digest !== undefined && version.digest !== versions.at(-1)?.digest;
      return isEarlier ? { version, by } : [];
    });
  }

  #static(versions: readonly Version[], held: Version, pinned: readonly Pinned[]): Findings {
    const ageOf = (version: Version): Age => this.context.ageOf(this.history, version);
    const changes = this.#edits(versions, (before, at) => {
      const { from, doubt } = ageOf(before);
      // Only its issuer could say whether it still works.
      return { status: "unknown", ageDays: doubt || from === undefined ? undefined : daysOf(at - from) };
    });
    const age = oldestAge([held, ...pinned.map(({ version }) => version)].map(ageOf));
    const notes = [...new Set(pinned.map(({ by }) => `${by} still serves an earlier value`))];
    return { age, schedules: [], changes, others: [], notes };
  }

  #rotated(track: Track, rotator: RotatorFacts, held: Version, removedAt: number | undefined): Findings {
    const { activity, context } = this;
    const all = [
      ...[...new Set(track.versions.map(({ path }) => path))].flatMap((path) =>
        (activity.byPath.get(path) ?? []).filter((each) => pathWhen(track, each) === path),
      ),
      ...(activity.switches.get(rotator.id) ?? []),
    ].sort((a, b) => a.sequence - b.sequence);
    const switches = all.filter(({ action }) => action !== "failed" && action !== "approved");
    const isLatest = context.until === Number.POSITIVE_INFINITY || this.#deleted !== undefined;
    const old = rotator.credentials.filter(
      ({ phase, replacedAt = 0 }) => phase !== "live" && replacedAt < context.until,
    );
    const others = [
      ...old.map(({ origin }) => (origin === "unknown" ? "unknown" : "not-ended")),
      // One from before the period that ended only after it.
      ...switches.flatMap((each) =>
        each.at < context.since && this.#old(each, rotator)?.status === "not-ended" ? ("not-ended" as const) : [],
      ),
      ...(rotator.revived ? (["unknown"] as const) : []),
    ] as const;
    const age = this.#credentialAge(rotator, switches, isLatest, track.versions[0] as Version);
    const isScheduleKnown =
      isLatest || (activity.rescheduled < context.until && context.isRecorded(context.until, Number.POSITIVE_INFINITY));
    const formerPaths = new Set(
      track.versions.flatMap(({ path, edit }) => (path !== held.path && edit.at < context.until ? path : [])),
    );
    return {
      age,
      schedules: isScheduleKnown ? rotator.schedules.map(describeSchedule) : null,
      changes: [
        ...this.#edits(track.versions),
        ...all.filter(({ at }) => this.#isInPeriod(at)).map((each) => this.#happened(each, rotator)),
      ],
      others,
      notes: [
        formerPaths.size > 0 && `it was earlier at ${[...formerPaths].join(", ")}`,
        removedAt !== undefined && age && "removing a rotator does not end its credentials",
        switches.some(({ at, evidence }) => evidence?.repeated && this.#isInPeriod(at)) &&
          "a rotation gave a credential that it already had, which makes that no younger",
        isLatest && old.some(({ phase }) => phase === "ending") && "an old credential is due to end, and has not",
        rotator.revived && "a user whose password was removed had one again at the last check",
      ].filter((note) => typeof note === "string"),
    };
  }

  /** Of the credential that was live when the period ended. `switches` are all that the trail has. */
  #credentialAge(
    { credentials, dead }: RotatorFacts,
    switches: readonly Happening[],
    isLatest: boolean,
    first: Version,
  ): Age | undefined {
    const { until, isRecorded } = this.context;
    const last = switches.findLast(({ at }) => at < until);
    const live = credentials.find(({ phase }) => phase === "live");
    const notMade = { from: last?.action === "rotated" ? undefined : last?.at, doubt: NOT_MADE };
    if (isLatest) {
      if (live && dead) return { doubt: DEAD };
      if (live) return live.madeAt === undefined ? notMade : { from: live.madeAt };
      return credentials.length > 0
        ? { doubt: "its accounts may hold a credential that lockkeeper does not have" }
        : undefined;
    }
    const unrecorded = { doubt: "the credential that it had then is not on record" };
    if (last?.evidence) {
      if (!isRecorded(last.at, until)) return unrecorded;
      const { live: serial, madeAt } = last.evidence;
      return serial === null ? unrecorded : madeAt === undefined ? notMade : { from: madeAt };
    }
    if (!isRecorded(until, Number.POSITIVE_INFINITY)) return unrecorded;
    // With no evidence from before the end, the first switch after it says what it replaced.
    const next = switches.find(({ at }) => at >= until);
    const madeAt = next ? next.evidence?.replacedMadeAt : live?.madeAt;
    if (madeAt !== undefined && madeAt < until) return { from: madeAt };
    const hadNone = next ? next.evidence?.rotated && next.evidence.live === 1 : credentials.length === 0;
    return hadNone && !last && !first.edit.afterGap ? undefined : unrecorded;
  }

  /** The age, with what else speaks against trusting it at that time. */
  #doubted(age: Age | undefined, at: number): Age | undefined {
    if (this.history.gaps.some(([from, to]) => from <= at && at < to))
      return { doubt: "the revision that was the newest then was pruned or cannot be read" };
    if ((age?.from ?? 0) > at + CLOCK_TOLERANCE) return { doubt: "it was made at a later time, so a clock was wrong" };
    if (!this.context.isVerified)
      return {
        from: age?.from,
        doubt: age?.doubt ?? "the audit trail does not verify, so the store cannot be trusted",
      };
    return age;
  }

  #verdict(age: Age | undefined, at: number): AgeVerdict | undefined {
    const { maxAge } = this.context;
    if (maxAge === undefined) return undefined;
    if (!age) return "empty";
    if (age.from !== undefined && at - age.from > maxAge) return "exceeded";
    const earliest = age.doubt === undefined ? age.from : age.notBefore;
    return earliest !== undefined && at - earliest <= maxAge ? "met" : "unknown";
  }

  #edits(versions: readonly Version[], replaced?: (before: Version, at: number) => OldCredential): SecretChange[] {
    return versions.flatMap(({ path, digest, edit }, index): SecretChange | [] => {
      // After a gap, nothing says that this edit is the one that did it.
      if (!this.#isInPeriod(edit.at) || edit.at < this.history.created || edit.afterGap) return [];
      const before = versions[index - 1]?.digest === undefined ? undefined : versions[index - 1];
      const action = !before ? "added" : digest === undefined ? "removed" : path === before.path ? "changed" : "moved";
      const act = { at: edit.at, actor: edit.by, revision: edit.revision, ...this.activity.edits.get(edit.revision) };
      return { ...this.#change(act, action), old: before && replaced?.(before, edit.at) };
    });
  }

  #deletion(): SecretChange[] {
    const deleted = this.#deleted;
    return deleted ? [this.#change({ at: deleted.at, actor: deleted.by, ...this.activity.deletion }, "removed")] : [];
  }

  #happened(happening: Happening, rotator?: RotatorFacts): SecretChange {
    const { action, evidence } = happening;
    const change = this.#change(happening, action);
    if (action === "failed" || action === "approved") return change;
    // What a definition brings along from another environment signed in there, and perhaps not here.
    const signedIn = evidence?.signedIn && action !== "supplied";
    const verification = !evidence ? "unknown" : signedIn ? "signed-in" : "none";
    return { ...change, verification, old: this.#old(happening, rotator) };
  }

  #old({ at, evidence }: Happening, rotator: RotatorFacts | undefined): OldCredential | undefined {
    if (!evidence) return { status: "unknown" };
    const { id, replaced, replacedMadeAt } = evidence;
    if (replaced === undefined) return undefined;
    const ageDays = replacedMadeAt === undefined ? undefined : daysOf(at - replacedMadeAt);
    const gone = this.activity.departures.get(`${id} ${replaced}`);
    if (!gone) {
      const isKept = rotator?.credentials.some(({ serial, origin }) => serial === replaced && origin !== "unknown");
      return { status: isKept ? "not-ended" : "unknown", ageDays };
    }
    if (gone.at >= this.context.until) return { status: "not-ended", ageDays };
    if (gone.how === "dropped") return { status: "unknown", ageDays };
    const record = { ageDays, at: timestamp(gone.at), actor: gone.actor, sequence: gone.sequence };
    return gone.how === "by-hand" ? { status: "attested", ...record } : { status: "ended", proof: gone.how, ...record };
  }

  #change(
    { at, actor, revision, sequence, request }: Pick<Act, "at" | "actor"> & Partial<Act>,
    action: SecretChange["action"],
  ): SecretChange {
    const decided = request === undefined ? undefined : this.context.requests.get(request);
    return { at: timestamp(at), actor, action, revision, sequence, request, ...decided };
  }

  #opens(isWanted: (opens: Opens) => boolean): SecretOpens[] {
    const merged = new Map<string, SecretOpens>();
    for (const opens of this.activity.opens.values()) {
      if (!isWanted(opens)) continue;
      const { actor, action } = opens;
      const through = opens.through === undefined || this.context.mayRead(opens.through) ? opens.through : "*";
      const [first, last] = [timestamp(opens.first), timestamp(opens.last)];
      const all = remembered(merged, `${action} ${through} ${actor}`, () => ({
        actor,
        action,
        through,
        count: 0,
        first,
        last,
      }));
      all.count += opens.count;
      if (first < all.first) all.first = first;
      if (last > all.last) all.last = last;
    }
    return [...merged.values()];
  }

  #isInPeriod(at: number): boolean {
    return at >= this.context.since && at < this.context.until;
  }
}

/** Where it was in that revision, if it was there. After a gap it may have been there already. */
function pathAt({ versions }: Track, revision: number): string | undefined {
  const next = versions.findIndex(({ edit }) => edit.revision > revision);
  const [version, following] = [versions[(next < 0 ? versions.length : next) - 1], versions[next]];
  if (version?.digest !== undefined) return version.path;
  return following?.edit.afterGap ? following.path : undefined;
}

function pathWhen(track: Track, { revision, at }: Act): string | undefined {
  return pathAt(track, revision ?? track.versions.findLast(({ edit }) => edit.at <= at)?.edit.revision ?? 0);
}

function describeSchedule({ every, cron, once, timeZone, paused }: RotatorFacts["schedules"][number]): string {
  const timing = every ? `every ${every}` : cron ? `cron ${cron} ${timeZone ?? "UTC"}` : `once at ${once}`;
  return paused ? `${timing} (paused)` : timing;
}

/** To a tenth. */
function daysOf(milliseconds: number): number {
  return Math.max(0, Math.floor((10 * milliseconds) / DAY) / 10);
}

function byTime(a: SecretChange, b: SecretChange): number {
  return a.sequence && b.sequence ? a.sequence - b.sequence : Date.parse(a.at) - Date.parse(b.at);
}
