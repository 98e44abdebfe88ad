import type { AuditFilter, AuditPage, AuditRecord, AuditVerdict } from "../../api/audit.js";
import { plural } from "../../common/text.js";
import { type Command, defineCommand, type FlagValues } from "../command.js";
import { countOf, PAGER, TIMED_REPORT, timeOf } from "../flags.js";
import { allPages } from "../paging.js";
import { outputStream, printJson, report } from "../terminal/output.js";
import { reportPaged } from "../terminal/pager.js";
import { table } from "../terminal/table.js";
import { formatTime } from "../terminal/time.js";

const FILTERS = {
  actor: { value: "NAME", help: "Only this actor's records" },
  action: { value: "ACTION", help: "Only this action, such as open, reveal, edit, rotate or refused" },
  address: { value: "IP", help: "Only requests from this address" },
  path: { value: "PATH", help: "Only records of this value or rotator" },
  since: { value: "TIME", help: "An RFC 3339 time, a date, or a duration such as 24h" },
  until: { value: "TIME", help: "Only records from before this time" },
  after: { value: "N", help: "Only records with a higher sequence number" },
} as const;
const EXPORT_PAGE = 2000;

const exportRecords: Command = defineCommand(
  {
    summary: "Print the audit trail as JSON lines, oldest first",
    details: "To go on from an earlier export, give its last sequence number as --after.",
    environment: "[ENV]",
    flags: FILTERS,
  },
  async ({ environment, flags, session }) => {
    let next: AuditFilter | undefined = { ...filterOf(environment, flags), limit: EXPORT_PAGE };
    const client = await session.connect();
    while (next) {
      const page: AuditPage = await client.exportAudit(next);
      for (const record of page.records) printJson(record, 0);
      // A slow reader sets the pace, and one that has gone away ends the export.
      const failure = await new Promise((resolve) => outputStream("stdout").write("", resolve));
      next = failure ? undefined : page.next;
    }
  },
);

export default defineCommand(
  {
    summary: "Show who opened, changed or rotated what, newest first",
    environment: "[ENV]",
    flags: {
      verify: { excludes: [...Object.keys(FILTERS), "before", "count"], help: "Check the whole trail" },
      head: {
        value: "HEAD",
        needs: "verify",
        help: "With --verify: a head that it printed earlier, which the trail must still hold",
      },
      ...FILTERS,
      before: { value: "N", help: "Only records with a lower sequence number" },
      count: { value: "N", help: "How many (default: 100)" },
      ...PAGER,
      ...TIMED_REPORT,
    },
    commands: { export: exportRecords },
  },
  async ({ environment, flags, session }) => {
    const { head } = flags;
    if (flags.verify) {
      const verdict = await (await session.connect()).verifyAudit(head === undefined ? undefined : { head });
      report(flags, verdict, describe(verdict, head !== undefined));
      return verdict.ok ? 0 : 1;
    }
    const filter = filterOf(environment, flags);
    const [before, count = 100] = [countOf("before", flags.before), countOf("count", flags.count)];
    const client = await session.connect();
    const records = await allPages<AuditRecord>(
      (limit, last) => client.audit({ ...filter, limit, before: last?.sequence ?? before }),
      count,
    );
    const text = table(
      records,
      ["SEQUENCE", "TIME", "ACTOR", "ADDRESS", "ACTION", "ENVIRONMENT", "DETAILS"],
      (record) => [
        String(record.sequence),
        formatTime(record.at, flags),
        record.actor,
        record.address,
        record.action,
        record.environment,
        record.details && JSON.stringify(record.details),
      ],
    );
    await reportPaged(flags, { records }, text);
    return 0;
  },
);

function filterOf(environment: string | undefined, flags: FlagValues<typeof FILTERS>): AuditFilter {
  const { actor, action, address, path, since, until, after } = flags;
  return {
    environment,
    actor,
    action,
    address,
    path,
    since: since && timeOf("since", since),
    until: until && timeOf("until", until),
    after: after === "0" ? 0 : countOf("after", after),
  };
}

function describe({ ok, records, head, prunedThrough, error }: AuditVerdict, hadHead: boolean): string[] {
  if (!ok) return [`The audit trail is broken: ${error}`];
  return [
    `The audit trail is intact: ${plural(records, "record")}.${prunedThrough ? " Older ones were pruned." : ""}`,
    ...(hadHead ? ["It holds the head that you gave."] : []),
    ...(head ? [`Head: ${head.hash}`] : []),
  ];
}
