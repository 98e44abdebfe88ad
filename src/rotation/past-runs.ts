import type { PublishOutcome, RetirementOutcome, RotationReport } from "../api/rotation.js";
import { LockkeeperError } from "../common/errors.js";
import { attachedRotators } from "../credentials/records.js";
import { snapshotOf } from "../environments/commit.js";
import { headOf } from "../environments/head.js";
import { unlessDeleted } from "../environments/importers.js";
import { ownedPrefix, runKey } from "../environments/layout.js";
import type { Snapshot } from "../environments/snapshot.js";
import type { Ports } from "../environments/workspace.js";
import { parseEntry, scan } from "../store/records.js";
import { isOk } from "./run.js";

export async function pastRuns(
  ports: Ports<"store" | "keyring" | "caller" | "organization">,
  environment: string,
  { schedule, before, limit = 20 }: { schedule?: string; before?: string; limit?: number } = {},
): Promise<RotationReport[]> {
  const { id } = (await headOf(ports, environment, "read")).data;
  if (before !== undefined && !/^[\da-f-]{1,40}$/.test(before))
    throw new LockkeeperError("invalid", "before must be the id of a run");
  const snapshots = new Map<string, Promise<Snapshot | undefined>>();
  const newest = (name: string): Promise<Snapshot | undefined> => {
    if (!snapshots.has(name)) snapshots.set(name, snapshotOf(ports, name).catch(unlessDeleted));
    return snapshots.get(name) as Promise<Snapshot | undefined>;
  };
  const reports: RotationReport[] = [];
  const range = { prefix: ownedPrefix("run", id), before: before && runKey(id, before), reverse: true };
  for await (const entry of scan(ports.store, range, 20)) {
    if (reports.length >= limit) break;
    const { data } = parseEntry<RotationReport>(entry);
    if (schedule === undefined || data.schedules?.includes(schedule))
      reports.push(data.ok ? data : await completed(data, newest));
  }
  return reports;
}

/** With the publishing and retiring that it left, and that has been done since. */
async function completed(
  report: RotationReport,
  newest: (name: string) => Promise<Snapshot | undefined>,
): Promise<RotationReport> {
  const isLater = (time: number | undefined): boolean => time !== undefined && time >= Date.parse(report.finished);
  const publication = async (outcome: PublishOutcome): Promise<PublishOutcome> => {
    const snapshot = outcome.status === "failed" ? await newest(outcome.environment) : undefined;
    const { publishedAt, task } = snapshot?.ledger.targets.get(outcome.name) ?? {};
    // A target can have the value, and go on failing to restart its readers.
    const isDone =
      outcome.name === "*" ? snapshot && !snapshot.head.publish : isLater(publishedAt) && !task?.retry?.error;
    return isDone ? { ...outcome, status: "published", error: undefined } : outcome;
  };
  const own = await newest(report.environment);
  const retirement = (outcome: RetirementOutcome): RetirementOutcome => {
    const rotator = own && attachedRotators(own.ledger).find(({ path }) => path === outcome.path);
    return outcome.status === "pending" && isLater(rotator?.retiredAt)
      ? { path: outcome.path, status: "retired" }
      : outcome;
  };
  const parts = {
    rotators: report.rotators,
    published: await Promise.all(report.published.map(publication)),
    retirements: report.retirements.map(retirement),
  };
  return { ...report, ...parts, ok: isOk(parts) };
}
