// `env rotate` with patterns: every environment that they match, and then an account of the whole.
import type { Lockkeeper } from "../api/lockkeeper.js";
import type { RotateOptions, RotationReport } from "../api/rotation.js";
import { mapLimited } from "../common/concurrency.js";
import { LockkeeperError, messageOf } from "../common/errors.js";
import { type Place, reachOf } from "../rotation/reach.js";
import { namesMatching } from "./paging.js";
import { describeDryRun, failuresOf } from "./rotation-report.js";
import { note, type ReportFlags, report } from "./terminal/output.js";
import { oneLine } from "./terminal/text.js";

const ENVIRONMENTS_AT_ONCE = 4;

export async function rotateMatching(
  client: Lockkeeper,
  patterns: readonly string[],
  options: RotateOptions,
  flags: ReportFlags & { "dry-run": boolean },
  stop: AbortSignal,
): Promise<number> {
  const names = new Set(await namesMatching(client, patterns));
  const { groups, reads, ...left } = await reachOf(client, names, options.revoke === true);
  if ((await client.whoami()).limited)
    note("A pattern covers only the environments that you may read, so it may match others that are left as they are.");
  const total = groups.flat().length;
  const runs: RotationReport[] = [];
  const failed = left.removedRotators.map(({ environment, path }) => ({
    environment,
    message:
      `the rotator at ${path} was removed, and its credentials are still valid and in the history; put it back and ` +
      `revoke, or end them at the target and run \`lockkeeper env rotate ${environment} ${path} --resolve forget\``,
  }));
  const dryRuns: Awaited<ReturnType<Lockkeeper["dryRun"]>>[] = [];
  let done = 0;
  const rotate = async (environment: string, earlier: readonly string[]): Promise<void> => {
    const before = failed.length;
    try {
      if (stop.aborted) throw new LockkeeperError("cancelled", "the command was stopped first");
      if (flags["dry-run"]) {
        const read = reads(environment);
        const after = earlier.filter((name) => read.has(name));
        dryRuns.push(await client.dryRun(environment, { ...options, ...(after.length > 0 && { after }) }));
      } else {
        const run = await client.rotate(environment, options);
        runs.push(run);
        failed.push(...failuresOf(run).map((message) => ({ environment, message })));
      }
    } catch (error) {
      // Whatever it was, the others are still rotated and accounted for.
      failed.push({ environment, message: messageOf(error) });
    }
    const isOk = !failed.slice(before).some((each) => each.environment === environment);
    note(`[${++done}/${total}] ${environment}: ${flags["dry-run"] ? "looked at" : isOk ? "done" : "failed"}`);
  };
  for (const [index, group] of groups.entries()) {
    const earlier = groups.slice(0, index).flat();
    await mapLimited(group, ENVIRONMENTS_AT_ONCE, (environment) => rotate(environment, earlier));
  }

  for (const list of [runs, dryRuns, failed]) list.sort(byEnvironment);

  const ok = failed.length === 0 && runs.every((run) => run.ok) && dryRuns.every((dryRun) => dryRun.ok);
  const placesOf = (pick: (run: RotationReport) => { path: string }[]): Place[] =>
    runs.flatMap((run) => pick(run).map(({ path }) => ({ environment: run.environment, path })));
  const rotated = placesOf((run) => run.rotators.filter(({ status }) => status === "succeeded"));
  const skipped = placesOf((run) => run.rotators.filter(({ status }) => status === "skipped"));
  const revoked = options.revoke ? placesOf((run) => run.retirements.filter(({ status }) => status === "retired")) : [];
  report(flags, { ok, rotated, revoked, skipped, failed, ...left, ...(flags["dry-run"] ? { dryRuns } : { runs }) }, [
    ...dryRuns.flatMap((each) => [
      `${each.environment}:`,
      ...describeDryRun(each).map((line) => line.replace(/^/gm, "  ")),
    ]),
    ...section(
      "Warnings",
      runs.flatMap(({ environment, rotators }) =>
        rotators.flatMap(({ path, warnings }) =>
          warnings.map((warning) => `${named({ environment, path })}: ${warning}`),
        ),
      ),
    ),
    ...section("Rotated", rotated.map(named)),
    ...section("Older credentials revoked", revoked.map(named)),
    ...section("Skipped", skipped.map(named)),
    ...section(
      "Failed",
      failed.map(({ environment, message }) => `${environment}: ${message}`),
    ),
    ...section("Not rotated: static secrets in reach, to change by hand", left.staticSecrets.map(named)),
    ...section("Not rotated: providers in reach, whose secrets are changed at their source", left.providers.map(named)),
    ...section("Not rotated: rotators in reach that the patterns leave out", left.otherRotators.map(named)),
    ...(total === 0 ? ["No environment that matches has a rotator."] : []),
  ]);
  return ok && total > 0 ? 0 : 1;
}

function byEnvironment(a: { environment: string }, b: { environment: string }): number {
  return Number(a.environment > b.environment) - Number(a.environment < b.environment);
}

function named({ environment, path, unreadImport }: Place): string {
  const unread = `${unreadImport ? "one of its imports" : "it"} cannot be read, so what it holds is not known`;
  return `${environment}: ${path ?? unread}`;
}

function section(title: string, lines: readonly string[]): string[] {
  return lines.length === 0 ? [] : [`${title} (${lines.length}):`, ...lines.map((line) => `  ${oneLine(line)}`)];
}
