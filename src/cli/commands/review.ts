import type { RequestDetails, RequestInfo } from "../../api/reviews.js";
import { plural } from "../../common/text.js";
import { matches } from "../../common/wildcard.js";
import { type Command, defineCommand } from "../command.js";
import { COUNT, countOf, DRAFTING, REPORT, TIMED_REPORT } from "../flags.js";
import { unifiedDiff } from "../formats/diff.js";
import { paintDiff } from "../formats/markdown.js";
import { allNames, allPages } from "../paging.js";
import { requestChange, waitingFor } from "../requests.js";
import { reportPublished } from "../saved.js";
import { note, report, wantsJson, warn, write } from "../terminal/output.js";
import { table } from "../terminal/table.js";
import { oneLine } from "../terminal/text.js";
import { formatTime } from "../terminal/time.js";

const ls: Command = defineCommand(
  {
    summary: "List the requests that wait, newest first",
    environment: "[ENV]",
    flags: {
      all: { short: "a", help: "Also those that were applied, granted or rejected" },
      ...COUNT,
      ...TIMED_REPORT,
    },
  },
  async ({ environment, flags, session }) => {
    const client = await session.connect();
    const requests = await allPages<RequestInfo>(
      (limit, last) => client.requests({ environment, all: flags.all, limit, before: last?.id }),
      countOf("count", flags.count),
    );
    const rows = table(
      requests,
      ["ID", "KIND", "STATUS", "ENVIRONMENTS", "AUTHOR", "CREATED", "DESCRIPTION"],
      (each) => [
        each.id,
        each.kind,
        each.status,
        each.environments.length > 3 ? plural(each.environments.length, "environment") : each.environments.join(","),
        each.author,
        formatTime(each.created, flags),
        each.description?.slice(0, 60),
      ],
    );
    report(flags, requests, rows);
  },
);

const show: Command = defineCommand(
  { summary: "Show a request, with what it would change", args: ["ID"], flags: TIMED_REPORT },
  async ({ args: [id], flags, session }) => {
    const request = await (await session.connect()).request(id);
    report(flags, request, heading(request, flags).map(oneLine));
    if (wantsJson(flags)) return;
    for (const { environment, summary, force, before = "", after = "" } of request.changes) {
      const diff = unifiedDiff({ name: environment, text: before }, { name: environment, text: after });
      const forced = force ? ", with --force: it may lose a credential or break an importer" : "";
      write(`\n${oneLine(summary + forced)}\n${paintDiff(diff)}`);
    }
  },
);

const approve: Command = defineCommand(
  {
    summary: "Approve a request; the last approval applies it",
    args: ["ID"],
    flags: {
      version: { value: "N", help: "The version that you read, if the request was amended" },
      comment: { short: "m", value: "TEXT", excludes: ["override"], help: "Kept with the approval" },
      override: { value: "REASON", help: "As an admin, apply it without its approvals. That is recorded and alerted" },
      ...TIMED_REPORT,
    },
  },
  async ({ args: [id], flags, session }) => {
    const { comment, override } = flags;
    const options = { version: countOf("version", flags.version), comment, override };
    const decided = await (await session.connect()).approveRequest(id, options);
    for (const notice of decided.notices) note(notice);
    const { status, until, author, environments } = decided;
    let text = `Approved. The request is ${status}${status === "pending" ? `, and waits for ${waitingFor(decided)}` : ""}.`;
    if (until) text = `Approved. ${author} may open ${environments.join()} until ${formatTime(until, flags)}.`;
    report(flags, decided, text);
    const exit = reportPublished(decided.published, "the request is applied");
    return status === "lapsed" || status === "rejected" ? 1 : exit;
  },
);

const reject: Command = defineCommand(
  {
    summary: "Reject or withdraw a request, or end the access that it granted",
    args: ["ID"],
    flags: { reason: { short: "m", value: "TEXT", help: "Kept with the request" }, ...REPORT },
  },
  async ({ args: [id], flags, session }) => {
    const request = await (await session.connect()).rejectRequest(id, { reason: flags.reason });
    report(flags, request, `The request ${request.id} is ${request.status}.`);
  },
);

const rules: Command = defineCommand({ summary: "List the rules", flags: REPORT }, async ({ flags, session }) => {
  const all = await (await session.connect()).reviewRules();
  report(
    flags,
    all,
    table(all, ["PATTERN", "APPROVALS"], ({ pattern, approvals }) => [pattern, String(approvals)]),
  );
});

const setRule: Command = defineCommand(
  {
    summary: "Require approvals for every change of these environments, such as 'shop/prod' or '*/prod'",
    args: ["PATTERN"],
    flags: {
      approvals: { value: "N", help: "How many people other than the author (default: 1)" },
      ...DRAFTING,
      ...REPORT,
    },
  },
  async ({ args: [pattern], flags, session }) => {
    const approvals = countOf("approvals", flags.approvals) ?? 1;
    const client = await session.connect();
    if (flags.draft !== undefined) return requestChange(client, flags, { method: "setReviewRule", pattern, approvals });
    await client.setReviewRule(pattern, approvals);
    report(flags, { pattern, approvals }, `A change of ${pattern} takes ${plural(approvals, "approval")}.`);
    if (!(await allNames(client)).some((name) => matches(pattern, name)))
      warn(`no environment matches ${pattern} yet; names are told apart by letter case`);
    return 0;
  },
);

const removeRule: Command = defineCommand(
  { summary: "Remove a rule, which takes its own approvals", args: ["PATTERN"], flags: { ...DRAFTING, ...REPORT } },
  async ({ args: [pattern], flags, session }) => {
    const client = await session.connect();
    if (flags.draft !== undefined)
      return requestChange(client, flags, { method: "setReviewRule", pattern, approvals: 0 });
    await client.setReviewRule(pattern, 0);
    return 0;
  },
);

export default {
  summary: "Approve changes of protected environments, and requests to open",
  commands: {
    ls,
    show,
    approve,
    reject,
    rule: {
      summary: "Say which environments are protected",
      commands: { ls: rules, set: setRule, rm: removeRule },
      aliases: { list: "ls", remove: "rm" },
    },
  },
  aliases: { list: "ls" },
} satisfies Command;

function heading(request: RequestDetails, zone: { utc: boolean }): string[] {
  const { id, version, kind, status, reason, author, created, description, approvals, closed, duration, until } =
    request;
  const isOpen = status === "pending" || status === "approved";
  const lines = [
    `${kind === "open" ? "Open" : "Change"} request ${id}${version > 1 ? `, version ${version}` : ""}`,
    `Status:   ${status}${status === "pending" ? `, waiting for ${waitingFor(request)}` : ""}${reason ? ` (${reason})` : ""}`,
    `Author:   ${author}, ${formatTime(created, zone)}`,
    description && `Why:      ${description}`,
    duration &&
      `Opens:    ${request.environments.join()} ${until ? `until ${formatTime(until, zone)}` : `for ${duration}`}`,
    ...approvals.map(
      ({ by, at, comment }) => `Approved: ${by}, ${formatTime(at, zone)}${comment ? `: ${comment}` : ""}`,
    ),
    closed && `${closed.override ? "Override:" : "Closed:  "} ${closed.by}, ${formatTime(closed.at, zone)}`,
    isOpen && `To approve: lockkeeper review approve ${id}${version > 1 ? ` --version ${version}` : ""}`,
  ];
  return lines.filter((line) => typeof line === "string");
}
