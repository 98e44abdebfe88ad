import { RESTORE_MARGIN_SECONDS } from "./args.js";

export type { ArchiveGrant } from "../../policy/args.js";
export type {
  ArchiveArgs,
  ArchiveBucketArgs,
  BackupArgs,
  BackupCommonArgs,
  BackupFunctionArgs,
  BackupRetentionArgs,
  BackupScheduleArgs,
  RestoreArgs,
  RestoreInvokers,
  RestoreVerifyArgs,
} from "./args.js";
export { Backup } from "./backup.js";
export * from "./helpers.js";
export { Restore } from "./restore.js";

/** The time that a restore keeps back, to pause and continue itself. Its time limit is at least twice this. */
export const restoreMargin: string = `${RESTORE_MARGIN_SECONDS}s`;
