import { defineCommand } from "../../command.js";
import { countOf, REPORT } from "../../flags.js";
import { finishingOnSignal } from "../../interruption.js";
import { rotatorPath } from "../../paths.js";
import { describeDryRun, reportRotation } from "../../rotation-report.js";
import { report } from "../../terminal/output.js";

export default defineCommand(
  {
    summary: "Rotate an environment's credentials, or those at the given paths",
    details: "ENV may be a pattern such as 'shop/*', and more patterns may then follow in place of paths.",
    environment: "ENV",
    args: ["[PATH...]"],
    flags: {
      "dry-run": { help: "Change nothing; say whether it would work and be safe" },
      force: { help: "Do not wait for grace, and overwrite a credential that lockkeeper does not know" },
      revoke: { help: "After a leak: end every older credential as soon as the new one is published" },
      "end-sessions": { needs: "revoke", help: "With --revoke: close the database sessions too" },
      resolve: {
        value: ["keep", "retry", "forget"],
        help: "Give up an unfinished rotation, run it again, or forget what you have ended by hand",
      },
      concurrency: { value: "N", help: "Rotators at work at once (default: 16)" },
      ...REPORT,
    },
  },
  async ({ environment, args: [given], flags, session }) => {
    const { force, revoke, resolve, "end-sessions": endSessions } = flags;
    const isPattern = environment.includes("*");
    const paths = given.length > 0 && !isPattern ? given.map(rotatorPath) : undefined;
    const options = {
      paths,
      force,
      revoke,
      endSessions,
      resolve,
      concurrency: countOf("concurrency", flags.concurrency),
    };
    const client = await session.connect();
    if (isPattern) {
      const { rotateMatching } = await import("../../drill.js");
      return finishingOnSignal((stop) => rotateMatching(client, [environment, ...given], options, flags, stop));
    }
    if (flags["dry-run"]) {
      const dryRun = await client.dryRun(environment, options);
      report(flags, dryRun, describeDryRun(dryRun));
      return dryRun.ok ? 0 : 1;
    }
    const run = await finishingOnSignal(() => client.rotate(environment, options));
    const isWhole = run.rotators.every(({ status }) => status === "succeeded" || status === "skipped");
    const result = run.ok ? "rotated" : isWhole ? "rotated, with work left to do" : "was rotated in part";
    return reportRotation(flags, run, `Environment '${environment}' ${result}.`);
  },
);
