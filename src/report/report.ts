// The report for an audit:
//   1. Verify the whole trail, and gather from it what happened to the wanted environments.
//   2. Work out the history of every environment's secrets, since a value may have come from one that is not wanted.
//   3. Make the rows, and say what the store cannot tell about the period.
import { setImmediate as nextTurn } from "node:timers/promises";
import type { ReportedSecret, ReportOptions, SecretsReport } from "../api/report.js";
import { mapLimited } from "../common/concurrency.js";
import { DAY, parseDuration } from "../common/duration.js";
import { LockkeeperError } from "../common/errors.js";
import { chunks } from "../common/lists.js";
import { plural } from "../common/text.js";
import { timestamp } from "../common/time.js";
import { matches } from "../common/wildcard.js";
import { auditedBy, parseTime } from "../environments/audit/selection.js";
import { walkTrail } from "../environments/audit/verify.js";
import { requireRight } from "../environments/caller.js";
import type { Head } from "../environments/head.js";
import { HEADS } from "../environments/layout.js";
import { assertPattern, parseName } from "../environments/names.js";
import { isPaused } from "../environments/pause.js";
import {
  deletedHistories,
  type HistoryPorts,
  type SecretHistory,
  secretHistory,
  unlessUnreadable,
  unreadableHistory,
} from "../environments/secret-history.js";
import { readSnapshot } from "../environments/snapshot.js";
import type { Interval } from "../environments/stays.js";
import type { Ports } from "../environments/workspace.js";
import { parseEntry } from "../store/records.js";
import { readingView } from "../store/view.js";
import { pinsOf } from "./pins.js";
import { type Context, EnvironmentRows } from "./rows.js";
import { staticAges } from "./static-ages.js";
import { Activity, type Period, TrailFacts } from "./trail.js";

const DEFAULT_PERIOD: number = 365 * DAY;
const ENVIRONMENTS_IN_A_PAGE = 256;
const ENVIRONMENTS_AT_ONCE = 32;

type ReportPorts = HistoryPorts & Ports<"caller" | "clock" | "organization" | "progress" | "signal">;

/** An environment that existed in the period. `isLost` if only audit records are left of it. */
interface Subject {
  readonly history: SecretHistory;
  readonly activity: Activity;
  readonly isLost?: true;
}

export async function secretsReport(ports: ReportPorts, options: ReportOptions = {}): Promise<SecretsReport> {
  const { caller, clock } = ports;
  const patterns = patternsOf(ports, options.environment);
  const period = periodOf(options, clock.now());
  const maxAge = options.maxAge === undefined ? undefined : parseDuration(options.maxAge, "the maximum age");
  const isWanted = (name: string): boolean => patterns.some((each) => matches(each, name)) && caller.may("audit", name);

  const started = clock.now();
  const facts = new TrailFacts(period, isWanted, (sequence) => {
    ports.signal?.throwIfAborted();
    ports.progress?.(`verifying the audit trail: record ${sequence}`);
  });
  const verdict = await walkTrail(ports, facts);
  const { heads, histories } = await readEnvironments(ports);
  const wanted = histories.filter(({ name }) => isWanted(name));
  const known = subjectsOf(wanted, facts, started);
  if (options.environment && known.length === 0 && verdict.ok)
    throw new LockkeeperError("not-found", `no environment on record matches ${patterns.join()}`);
  const subjects = known.filter(
    ({ history }) => history.created < period.until && (history.deleted?.at ?? period.since) >= period.since,
  );

  const tags = new Map(subjects.map(({ history, activity }) => [history.id, activity.tags]));
  const now = clock.now();
  const context: Context = {
    ...period,
    end: Math.min(period.until, now),
    maxAge,
    requests: facts.requests,
    pins: await pinsOf(ports, { heads, histories, tags }, period.until),
    isVerified: verdict.ok,
    isRecorded: (from, to) =>
      verdict.ok &&
      from >= facts.prunedBefore &&
      !facts.losses.restores.some(([start, end]) => end >= from && start < to),
    ageOf: staticAges(histories, lossesOf(facts, histories), caller),
    mayRead: (name) => caller.may("read", name),
  };
  const secrets = await rowsOf(ports, context, subjects);
  const gaps = [
    ...(verdict.ok ? [] : [`The audit trail does not verify: ${verdict.error}.`]),
    ...gapsOf(period, facts, secrets),
    ...((await isPaused(ports))
      ? ["The store was restored and is not resumed, so its credentials are unchecked."]
      : []),
  ];
  const count = (wanted: ReportedSecret["verdict"]): number => secrets.filter((each) => each.verdict === wanted).length;
  return {
    organization: ports.organization,
    generatedAt: timestamp(now),
    generatedBy: caller.name,
    environments: patterns,
    since: timestamp(period.since),
    until: timestamp(context.end),
    maxAge: options.maxAge,
    ok: gaps.length + count("exceeded") + count("unknown") === 0,
    trail: { ok: verdict.ok, head: verdict.head?.hash, sequence: verdict.head?.sequence, error: verdict.error },
    gaps,
    totals: {
      environments: subjects.length,
      secrets: secrets.length,
      unknownAge: secrets.filter(({ ageDays, empty }) => ageDays === null && !empty).length,
      ...(maxAge !== undefined && {
        met: count("met"),
        exceeded: count("exceeded"),
        unknown: count("unknown"),
        empty: count("empty"),
      }),
    },
    secrets,
  };
}

/** A report that silently lacked some of what was asked for would pass for the whole, so it is refused. */
function patternsOf({ caller, organization }: ReportPorts, given: string | undefined): string[] {
  if (!given) {
    const own = auditedBy(caller);
    if (own.length === 0) requireRight(caller, "audit");
    return own;
  }
  if (given.includes("*")) assertPattern(given, "the environment");
  const pattern = given.includes("*") ? given : parseName(given, organization).name;
  requireRight(caller, "audit", pattern);
  return [pattern];
}

function periodOf(options: ReportOptions, now: number): Period {
  const end = Math.min(options.until === undefined ? now : parseTime("until", options.until), now);
  const since = options.since === undefined ? end - DEFAULT_PERIOD : parseTime("since", options.since);
  if (since > end) throw new LockkeeperError("invalid", "the period must begin before it ends, and not in the future");
  return { since, until: end < now ? end : Number.POSITIVE_INFINITY };
}

async function readEnvironments(ports: ReportPorts): Promise<{ heads: Head[]; histories: SecretHistory[] }> {
  const heads: Head[] = [];
  const histories = new Map<string, SecretHistory>();
  for (let after: string | undefined; ; ) {
    ports.signal?.throwIfAborted();
    ports.progress?.(`reading environments: ${histories.size}`);
    const page = await ports.store.list({ prefix: HEADS, after, limit: ENVIRONMENTS_IN_A_PAGE });
    if (page.length === 0) break;
    const view = { ...ports, store: readingView(ports.store) };
    await mapLimited(page.map(parseEntry<Head>), ENVIRONMENTS_AT_ONCE, async (stored) => {
      heads.push(stored.data);
      const snapshot = await readSnapshot(view, stored).catch(unlessUnreadable);
      histories.set(stored.data.id, snapshot ? await secretHistory(view, snapshot) : unreadableHistory(stored.data));
    });
    after = page.at(-1)?.key;
  }
  // Last, for those that were deleted while they were being read.
  for await (const history of deletedHistories(ports)) histories.set(history.id, history);
  return { heads, histories: [...histories.values()] };
}

/** Pairs each environment with its own records, and not those of another that had its name. */
function subjectsOf(histories: readonly SecretHistory[], facts: TrailFacts, started: number): Subject[] {
  const deleted = new Map<string, { name: string; activity: Activity }>();
  for (const [name, activities] of facts.activities)
    for (const activity of activities) {
      const { deletion } = activity;
      if (deletion) deleted.set(deletion.id ?? `${deletion.sequence} ${name}`, { name, activity });
    }
  const kept = histories.map((history): Subject => {
    const own = deleted.get(history.id)?.activity;
    deleted.delete(history.id);
    const wasThere = (history.deleted?.at ?? started) >= started;
    return { history, activity: own ?? (wasThere ? facts.current(history.name) : new Activity()) };
  });
  const others = [...deleted].map(([id, { name, activity }]): Subject => {
    const { at, actor: by, hadSecrets } = activity.deletion as NonNullable<Activity["deletion"]>;
    const created = activity.edits.has(1) ? activity.firstAt : 0;
    const history = { ...unreadableHistory({ id, name, created }), deleted: { at, by }, gaps: [] };
    return { history, activity, ...(hadSecrets && { isLost: true }) };
  });
  return [...kept, ...others];
}

/** The times in which values were stored that no history has. */
function lossesOf({ losses }: TrailFacts, histories: readonly SecretHistory[]): Interval[] {
  const ids = new Set(histories.map(({ id }) => id));
  return [...losses.spans, ...[...losses.deletions].flatMap(([id, life]) => (ids.has(id) ? [] : [life]))];
}

async function rowsOf(ports: ReportPorts, context: Context, subjects: readonly Subject[]): Promise<ReportedSecret[]> {
  const all: ReportedSecret[] = [];
  for (const part of chunks(subjects, ENVIRONMENTS_IN_A_PAGE)) {
    ports.progress?.(`listing secrets: ${all.length}`);
    // A server has other requests to answer.
    await nextTurn();
    for (const { history, activity, isLost } of part) {
      const rows = new EnvironmentRows(context, history, activity);
      for (const row of isLost ? rows.rowsFromTrail() : rows.rows()) all.push(row);
    }
  }
  const compare = (a: string, b: string): number => (a < b ? -1 : Number(a > b));
  return all.sort(
    (a, b) =>
      compare(a.environment, b.environment) ||
      compare(a.path, b.path) ||
      compare(a.removedAt ?? "~", b.removedAt ?? "~"),
  );
}

function gapsOf({ since, until }: Period, facts: TrailFacts, secrets: readonly ReportedSecret[]): string[] {
  const lost = new Set(secrets.flatMap(({ kind, environment }) => (kind === "unknown" ? environment : [])));
  return [
    since < facts.prunedBefore && `Audit records from before ${timestamp(facts.prunedBefore)} were pruned.`,
    ...facts.losses.restores.map(
      ([from, to]) =>
        to >= since &&
        from < until &&
        `The store was restored at ${timestamp(to)}, and has no record of what happened since its backup${from ? ` of ${timestamp(from)}` : ""}.`,
    ),
    lost.size > 0 &&
      `Not all secrets of ${plural(lost.size, "environment")} are on record. Their rows have the path *.`,
  ].filter((gap) => typeof gap === "string");
}
