// What a report needs of the audit trail, gathered in the one walk that verifies it. So nothing is taken from a record
// that does not verify, and memory grows with what is reported and not with the number of opens.
import type { SecretChange } from "../api/report.js";
import type { Json } from "../common/json.js";
import { append, remembered } from "../common/lists.js";
import type { Departure, Evidence } from "../credentials/evidence.js";
import type { AuditEvent, Link } from "../environments/audit/chains.js";
import { Losses } from "../environments/audit/losses.js";
import type { Observer } from "../environments/audit/verify.js";

const OPENS: ReadonlySet<string> = new Set(["open", "reveal", "decrypt", "open.draft"]);
const EDITS: ReadonlySet<string> = new Set(["create", "edit", "apply", "rollback", "clone"]);
const SWITCHES: ReadonlyMap<string, SecretChange["action"]> = new Map([
  ["rotate", "rotated"],
  ["adopt", "adopted"],
  ["fall-back", "fell-back"],
]);
const LINKS_BETWEEN_PROGRESS = 2000;

export interface Period {
  readonly since: number;
  /** Infinite if it lasts until now, so that a clock which was ahead hides nothing. */
  readonly until: number;
}

/** One audit record. */
export interface Act {
  readonly at: number;
  readonly actor: string;
  readonly sequence: number;
  readonly revision?: number;
  readonly request?: string;
}

/** Something that happened to a rotator. Earlier versions recorded no `evidence`, and only its path. */
export interface Happening extends Act {
  readonly action: SecretChange["action"];
  readonly evidence?: Evidence;
}

export interface Opens {
  readonly actor: string;
  readonly action: string;
  readonly through?: string;
  /** It has the secrets of each revision that is counted here. */
  readonly revision?: number;
  count: number;
  first: number;
  last: number;
}

/** The records of one environment, from its creation to its deletion. */
export class Activity {
  /** By revision. */
  readonly edits: Map<number, Act> = new Map();
  readonly opens: Map<string, Opens> = new Map();
  /** By rotator id. */
  readonly switches: Map<string, Happening[]> = new Map();
  readonly byPath: Map<string, Happening[]> = new Map();
  /** By rotator id and serial. */
  readonly departures: Map<string, Act & { how: Departure }> = new Map();
  /** The revision of each version tag when the period ended. */
  readonly tags: Map<string, number> = new Map();
  /** The revision of the newest edit so far. */
  edited: number | undefined;
  /** When something last happened that may have changed a schedule. */
  rescheduled = 0;
  firstAt = Number.POSITIVE_INFINITY;
  /** `id` is absent if an earlier version deleted it. */
  deletion?: Act & { id?: string; hadSecrets: boolean };
}

export class TrailFacts implements Observer {
  /** By name. Only the last of each may still exist. */
  readonly activities: Map<string, Activity[]> = new Map();
  /** By id. */
  readonly requests: Map<string, Pick<SecretChange, "approvedBy" | "overriddenBy">> = new Map();
  losses: Losses = new Losses();
  /** Records from before this time were pruned. */
  prunedBefore = Number.NEGATIVE_INFINITY;
  #links = 0;

  constructor(
    private readonly period: Period,
    private readonly isWanted: (environment: string) => boolean,
    private readonly progress: (links: number) => void,
  ) {}

  start(): void {
    for (const map of [this.activities, this.requests]) map.clear();
    [this.losses, this.#links] = [new Losses(), 0];
  }

  pass(link: Link): void {
    const { sequence, at: time, events } = link;
    this.losses.pass(link);
    if (this.#links++ % LINKS_BETWEEN_PROGRESS === 0) this.progress(sequence);
    const at = Date.parse(time);
    let failures: Set<string> | undefined;
    const failed = (): Set<string> => {
      failures ??= new Set(events.flatMap(failureOf));
      return failures;
    };
    for (const event of events) {
      const { actor, environment, details = {} } = event;
      const act = { at, actor, sequence, revision: numberOf(details.revision), request: textOf(details.request) };
      this.#noteForStore(event, act);
      if (environment !== undefined && this.isWanted(environment)) this.#note(event, act, environment, failed);
    }
  }

  /** Of the environment that has this name now. */
  current(name: string): Activity {
    const all = remembered(this.activities, name, (): Activity[] => []);
    if (all.at(-1)?.deletion || all.length === 0) all.push(new Activity());
    return all.at(-1) as Activity;
  }

  #noteForStore({ action, details = {} }: AuditEvent, act: Act): void {
    const { at, actor, request } = act;
    if (action === "prune" && details.through !== undefined)
      this.prunedBefore = Math.max(this.prunedBefore, Math.min(at, Date.parse(textOf(details.before) ?? "") || at));
    else if (action === "clone") {
      const [source = "", revision] = (textOf(details.from) ?? "").split("@");
      if (this.isWanted(source)) this.#countOpen(this.current(source), action, { ...act, revision: Number(revision) });
    } else if (request !== undefined) {
      if (action === "review.override") this.requests.set(request, { overriddenBy: actor });
      // An approval takes the place of an override that was not carried out.
      else if (action === "review.approve") this.requests.delete(request);
      else if (action === "review.apply")
        this.requests.set(request, { ...this.requests.get(request), approvedBy: textsOf(details.approvers) });
    }
  }

  #note({ action, details = {} }: AuditEvent, act: Act, environment: string, failed: () => Set<string>): void {
    // A refusal or a request may name an environment that does not exist.
    if (action === "refused" || action.startsWith("review.")) return;
    const activity = this.current(environment);
    activity.firstAt = Math.min(activity.firstAt, act.at);
    const happened = (paths: readonly string[], what: SecretChange["action"]): void => {
      for (const path of paths) append(activity.byPath, path, { ...act, action: what });
    };
    const switched = SWITCHES.get(action);
    for (const evidence of (details.credentials ?? []) as Evidence[]) {
      const what = evidence.rotated ? "rotated" : switched === "rotated" ? "supplied" : (switched ?? "supplied");
      if (evidence.live !== undefined) append(activity.switches, evidence.id, { ...act, action: what, evidence });
      for (const [serial, how] of evidence.gone ?? [])
        activity.departures.set(`${evidence.id} ${serial}`, { ...act, how });
    }

    if (OPENS.has(action)) this.#countOpen(activity, action, act, textOf(details.through));
    else if (EDITS.has(action)) {
      // A save that changes nothing is recorded under the number of the revision before.
      if (act.revision !== undefined && !activity.edits.has(act.revision)) activity.edits.set(act.revision, act);
      [activity.edited, activity.rescheduled] = [act.revision, act.at];
    } else if (action.startsWith("schedule.")) activity.rescheduled = act.at;
    else if (action === "version-tag" && act.at < this.period.until)
      activity.tags.set(String(details.tag), act.revision ?? 0);
    else if (action === "version-tag.remove" && act.at < this.period.until) activity.tags.delete(String(details.tag));
    else if (action === "delete")
      activity.deletion = { ...act, id: textOf(details.id), hadSecrets: details.hadSecrets !== false };
    else if (action === "rotate.fail") happened(textsOf([details.path ?? null]), "failed");
    else if (action === "approve") happened(textsOf(details.names), "approved");
    else if (switched && details.credentials === undefined) {
      const unrotated = new Set(textsOf(details.unrotated));
      const isSwitched = (path: string): boolean => !unrotated.has(path) && !failed().has(`${environment} ${path}`);
      happened(textsOf(details.paths).filter(isSwitched), switched);
    }
  }

  #countOpen({ opens, edited }: Activity, action: string, { at, actor, revision: read }: Act, through?: string): void {
    if (at < this.period.since || at >= this.period.until) return;
    const revision = read !== undefined && edited !== undefined ? Math.min(read, edited) : read;
    const key = `${revision} ${action} ${through} ${actor}`;
    const entry = remembered(opens, key, () => ({ actor, action, through, revision, count: 0, first: at, last: at }));
    entry.count++;
    [entry.first, entry.last] = [Math.min(entry.first, at), Math.max(entry.last, at)];
  }
}

function failureOf({ action, environment, details }: AuditEvent): string | [] {
  return action === "rotate.fail" || action === "rotate.abandon" ? `${environment} ${details?.path}` : [];
}

const numberOf = (value: Json | undefined): number | undefined => (typeof value === "number" ? value : undefined);
const textOf = (value: Json | undefined): string | undefined => (typeof value === "string" ? value : undefined);
const textsOf = (value: Json | undefined): string[] =>
  Array.isArray(value) ? value.filter((each) => typeof each === "string") : [];
