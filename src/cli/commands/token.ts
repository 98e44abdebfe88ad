import { type AffectedUse, ROLES } from "../../api/tokens.js";
import { configuredServer } from "../../client/remote/login.js";
import { isFirstUse } from "../../client/store-choice.js";
import { ifFound } from "../../common/errors.js";
import { withAccess } from "../access.js";
import { affectedLines, affectedStatus } from "../affected.js";
import { type Command, defineCommand, usageError } from "../command.js";
import { durationOf, REPORT, TIMED_REPORT } from "../flags.js";
import { note, report } from "../terminal/output.js";
import { table } from "../terminal/table.js";
import { formatTime } from "../terminal/time.js";

const create: Command = defineCommand(
  {
    summary: "Create a token for a server, and print it this once",
    details:
      "A reader sees definitions without secrets. An opener also sees values. A writer also edits, decrypts and rotates. An admin also reads the audit trail and, with no --env, manages tokens. An auditor is a reader who also reads the audit trail.",
    args: ["NAME"],
    flags: {
      role: { value: ROLES, help: "What it may do" },
      env: { value: "PATTERN", repeats: true, help: "Only in these environments, such as 'shop/*' (default: all)" },
      expires: { value: "DURATION", help: "How long it lasts (default: 90d)" },
      ...REPORT,
    },
  },
  async ({ args: [name], flags, session }) => {
    const { role, env, expires } = flags;
    const environments = env.length > 0 ? env : undefined;
    if (role === undefined) throw usageError(`give --role ${ROLES.join("|")}`);
    if (expires !== undefined) durationOf("expires", expires);
    const made = await withAccess(session, (api) => api.createToken(name, { role, environments, expires }), true);
    report(flags, made, made.token);
    note(`The token is not shown again. It expires at ${formatTime(made.expires, { utc: false })}.`);
  },
);

const ls: Command = defineCommand({ summary: "List tokens", flags: TIMED_REPORT }, async ({ flags, session }) => {
  const mayBeMissing = !configuredServer(session.options) && isFirstUse(session.options);
  const listing = withAccess(session, (api) => api.tokens());
  const tokens = mayBeMissing ? ((await ifFound(listing)) ?? []) : await listing;
  const rows = table(tokens, ["NAME", "ROLE", "ENVIRONMENTS", "EXPIRES", "CREATOR"], (token) => [
    token.name,
    token.role,
    token.environments?.join(",") ?? "*",
    Date.parse(token.expires) <= Date.now()
      ? "expired"
      : token.suspended
        ? "suspended"
        : formatTime(token.expires, flags),
    token.creator,
  ]);
  report(flags, tokens, rows);
});

const revoke: Command = defineCommand(
  {
    summary: "End a token, its console sessions, the tokens that it made and the authority of what they saved",
    args: ["NAME"],
    flags: { "keep-made": { help: "Leave the tokens that it made valid" }, ...REPORT },
  },
  async ({ args: [name], flags, session }) => {
    const { made, affected } = await withAccess(session, (api) =>
      api.revokeToken(name, { keepMade: flags["keep-made"] }),
    );
    report(flags, { name, revoked: true, made, affected }, [
      `Token ${name} revoked.`,
      ...(made.length > 0 ? [`So are the tokens that it made: ${made.join(", ")}.`] : []),
      ...affectedLines(affected),
    ]);
    return affectedStatus(affected);
  },
);

const confirm: Command = defineCommand(
  {
    summary: "After a restore, keep the tokens that it brought back",
    details: "A backup does not know which tokens were revoked after it, so status exits with 1 until this is run.",
    flags: {
      revoke: { value: "NAME", repeats: true, help: "Revoke this one first, with the tokens that it made" },
      ...REPORT,
    },
  },
  ({ flags, session }) =>
    withAccess(session, async (api) => {
      const known = new Set((await api.tokens()).map(({ name }) => name));
      // The name is not quoted, since someone may have given the token itself.
      if (!flags.revoke.every((name) => known.has(name)))
        throw usageError("--revoke must name a token; see `lockkeeper token ls`");
      const revoked: string[] = [];
      const affected: AffectedUse[] = [];
      for (const name of flags.revoke) {
        if (revoked.includes(name)) continue;
        const revocation = await api.revokeToken(name);
        revoked.push(name, ...revocation.made);
        affected.push(...revocation.affected);
      }
      const confirmed = await api.confirmTokens();
      report(flags, { confirmed, revoked, affected }, [
        ...(revoked.length > 0 ? [`Revoked: ${revoked.join(", ")}.`] : []),
        ...affectedLines(affected),
        confirmed.length > 0 ? `Confirmed: ${confirmed.join(", ")}.` : "No token waits to be confirmed.",
      ]);
      return affectedStatus(affected);
    }),
);

export default {
  summary: "Create, list and revoke a server's tokens",
  commands: { create, ls, revoke, confirm },
  aliases: { list: "ls", rm: "revoke" },
} satisfies Command;
