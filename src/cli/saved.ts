import type { Saved } from "../api/environments.js";
import type { PublishOutcome } from "../api/rotation.js";
import { printDiagnostics, type Sources } from "./terminal/diagnostics.js";
import { note, type ReportFlags, report, reportError } from "./terminal/output.js";

/** Reports a new revision and returns the exit status, which is 1 if a publish target did not get it. */
export function reportSaved(flags: ReportFlags, saved: Saved, text: string = "", sources?: Sources): number {
  printDiagnostics(saved.diagnostics, sources);
  for (const notice of saved.notices) note(notice);
  report(flags, saved, text);
  return reportPublished(saved.published, `revision ${saved.revision} is saved`);
}

/** Tells of the targets that failed or are still rolling out after what is `done`, and returns the exit status. */
export function reportPublished(published: readonly PublishOutcome[], done: string): number {
  noteRollouts(published);
  const failed = published.filter(({ status }) => status === "failed");
  for (const why of new Set(failed.map(whyUnpublished))) reportError(`${done}, but ${why}`);
  return failed.length > 0 ? 1 : 0;
}

export function noteRollouts(published: readonly PublishOutcome[]): void {
  // Each change of a folder publishes, so one target may have several outcomes.
  const newest = new Map(published.map((each) => [`${each.environment} ${each.name}`, each]));
  for (const { environment, name, rollout } of newest.values()) {
    if (rollout)
      note(
        `The target "${name}" of ${environment} is not rolled out yet: ${rollout}. Any old credential is kept until the worker sees that it is.`,
      );
  }
}

export function whyUnpublished({ environment, name, error }: PublishOutcome): string {
  if (name === "*") return `the change has not reached everything that reads ${environment}: ${error}`;
  return `the target "${name}" of ${environment} was not published: ${error}`;
}
