// Which records of the trail a filter asks for, and how a store can pass over most of the others.
import type { AuditFilter, AuditRecord } from "../../api/audit.js";
import { LockkeeperError } from "../../common/errors.js";
import { isWithin } from "../../common/paths.js";
import { timeIn, timestamp } from "../../common/time.js";
import { matches, mayOverlap } from "../../common/wildcard.js";
import type { Sieve } from "../../store/port.js";
import { type Caller, MissingRight } from "../caller.js";
import { assertPattern, parseName } from "../names.js";
import type { Ports } from "../workspace.js";
import type { AuditEvent, Link } from "./chains.js";

export interface Search extends AuditFilter {
  /**
   * As a person types it. Letter case does not count, a part of an actor's name is enough, `token` finds `token.create`,
   * `shop` is a project or a name in any project, and a path also finds the records of what it lies in.
   */
  readonly forgiving?: boolean;
  /** The environment was not typed, so it is taken as it is. */
  readonly exactName?: boolean;
}

export interface Selection {
  /** The name or the pattern that is asked for. */
  readonly scope?: string;
  readonly since: number;
  /** Every link with a wanted record passes it. */
  readonly sieve: Sieve;
  /** The records of a link that match, and that the caller may read. */
  select(link: Link): AuditRecord[];
}

export function selectionOf({ caller, organization }: Ports<"caller" | "organization">, search: Search): Selection {
  const { forgiving = false } = search;
  const fold = (text: string): string => (forgiving ? text.toLowerCase() : text);
  const [actor, action, address, path] = [search.actor, search.action, search.address, search.path].map(
    (given) => given && fold(given),
  );
  const scopes = scopesOf(organization, search);
  const foldName = nameFolder(search);
  const patterns = scopes.map(foldName);
  const since = search.since === undefined ? Number.NEGATIVE_INFINITY : parseTime("since", search.since);
  const until = search.until === undefined ? Number.POSITIVE_INFINITY : parseTime("until", search.until);
  const person = `user:${actor}`.toLowerCase();

  const isActor = (name: string, wanted: string): boolean =>
    forgiving ? fold(name).includes(wanted) : name === wanted || name.toLowerCase() === person;
  const isPath = (each: unknown, wanted: string): boolean =>
    typeof each === "string" && (isWithin(fold(each), wanted) || (forgiving && isWithin(wanted, fold(each))));
  const isWanted = ({ environment, details, ...event }: AuditEvent): boolean =>
    (patterns.length === 0 ||
      (environment !== undefined && patterns.some((each) => matches(each, foldName(environment))))) &&
    (!actor || isActor(event.actor, actor)) &&
    (!action || event.action === action || (forgiving && event.action.startsWith(`${action}.`))) &&
    (!address || fold(event.address ?? "") === address) &&
    (!path || [details?.path, details?.paths].flat().some((each) => isPath(each, path))) &&
    caller.may("audit", environment);
  /** The name of an importer is only for those who may read it. */
  const visible = (event: AuditEvent): AuditEvent => {
    const through = event.details?.through;
    const isHidden = typeof through === "string" && !caller.may("read", through);
    return isHidden ? { ...event, details: { ...event.details, through: "*" } } : event;
  };
  const select = ({ sequence, at, events }: Link): AuditRecord[] => {
    const time = Date.parse(at);
    if (time < since || time >= until) return [];
    return events.filter(isWanted).map((event) => ({ sequence, at, ...visible(event) }));
  };

  const texts = [
    actor,
    address,
    scopes.length > 1 ? search.environment : scopes[0],
    path && (forgiving ? path.split(/[.[]/)[0] : path),
  ].map((text) => plainPart(text ?? ""));
  if (action && plainPart(action) === action) texts.push(`"action":"${action}`);
  // A link's own time is the first in its text.
  const field = { after: '"at":"', from: sortableTime(since), to: sortableTime(until) };
  const sieve = { texts: texts.filter(Boolean), ...((search.since ?? search.until) !== undefined && { field }) };
  return { scope: scopes[0], since, sieve, select };
}

/** A search that could find nothing whatever the trail held is refused, so that it does not pass for an empty result. */
export function requireSomeAudit({ caller, organization }: Ports<"caller" | "organization">, search: Search): void {
  const scopes = scopesOf(organization, search);
  const fold = nameFolder(search);
  const own = auditedBy(caller);
  const isCovered = (scope: string): boolean => own.some((pattern) => haveNameInCommon(fold(pattern), fold(scope)));
  if (!(scopes.length > 0 ? scopes : ["*"]).some(isCovered)) throw new MissingRight(caller.name, "audit", scopes[0]);
}

/** The patterns of the environments whose records the caller may read. */
export function auditedBy(caller: Caller): string[] {
  return caller.may("audit") ? ["*"] : [...new Set(caller.reads)].filter((pattern) => caller.may("audit", pattern));
}

export function parseTime(name: string, text: string): number {
  const time = timeIn(text);
  if (time === undefined) throw new LockkeeperError("invalid", `${name} must be a time such as 2030-01-31T12:00:00Z`);
  return time;
}

function scopesOf(organization: string, { environment, forgiving }: Search): string[] {
  if (!environment) return [];
  const isWord = forgiving && /^[\w.*-]{1,100}$/.test(environment) && environment !== "*";
  if (isWord) return [`${environment}/*`, `*/${environment}`];
  if (!environment.includes("*")) return [parseName(environment, organization).name];
  assertPattern(environment, "the environment");
  return [environment];
}

function nameFolder({ forgiving, exactName }: Search): (name: string) => string {
  return (name) => (forgiving && !exactName ? name.toLowerCase() : name);
}

function haveNameInCommon(a: string, b: string): boolean {
  if (a === "*" || b === "*") return true;
  const parts = b.split("/");
  return a.split("/").every((part, index) => mayOverlap(part, parts[index] ?? ""));
}

/** The longest run of characters that JSON writes as they are, and that a store compares in any case. */
function plainPart(text: string): string {
  return text.split(/[^\w .@:/-]/).reduce((longest, part) => (part.length > longest.length ? part : longest));
}

function sortableTime(time: number): string {
  return timestamp(Math.min(Math.max(time, 0), Date.UTC(9999, 11, 31)));
}
