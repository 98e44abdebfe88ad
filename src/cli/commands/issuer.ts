import { join } from "node:path";
import { type IssuerStatus, TRUSTING_SERVICES, type TrustPolicy } from "../../api/issuer.js";
import { isLockkeeperError, LockkeeperError } from "../../common/errors.js";
import { canonicalJson } from "../../common/json.js";
import { trustedHost } from "../../contract/host.js";
import { type Command, defineCommand, type FlagValues, usageError } from "../command.js";
import { REPORT, TIMED_REPORT } from "../flags.js";
import { writeWhole } from "../folder/write.js";
import { note, print, printJson, report, wantsJson, warn } from "../terminal/output.js";
import { table } from "../terminal/table.js";
import { formatTime } from "../terminal/time.js";

type Flags = FlagValues<typeof TIMED_REPORT>;

const HOST_AGAIN =
  "Unless the server itself answers at that URL, host what `lockkeeper issuer export DIR` writes, and run `lockkeeper issuer verify`.";

const show: Command = defineCommand(
  { summary: "Show the issuer's URL and keys", flags: TIMED_REPORT },
  async ({ flags, session }) => showStatus(flags, await (await session.connect()).issuer()),
);

const verify: Command = defineCommand(
  { summary: "Check that the issuer's URL serves this store's keys, and no others", flags: REPORT },
  async ({ flags, session }) => {
    const client = await session.connect();
    const [documents, { checkHosted }] = await Promise.all([
      client.issuerDocuments(),
      import("../../issuer/hosted.js"),
    ]);
    const check = await checkHosted(documents, { host: trustedHost });
    const { url, faults } = check;
    if (canonicalJson(await client.issuerDocuments()) !== canonicalJson(documents))
      throw new LockkeeperError("stale", `the issuer's URL or keys changed while this ran. ${HOST_AGAIN}`);
    const { chosen } = await client.issuer();
    if (chosen) {
      await client.recordIssuerCheck(check).catch((error: unknown) => {
        if (!isLockkeeperError(error, "forbidden")) throw error;
        note("`lockkeeper status` counts only a check by an admin or a worker.");
      });
    }
    report(
      flags,
      { url, ok: faults.length === 0, faults },
      faults.length > 0 ? faults : `${url} serves this store's keys.`,
    );
    if (faults.length === 0) return;
    const fix = chosen ? "host what `lockkeeper issuer export DIR` writes" : "check the server's `url`, and its proxy";
    throw new LockkeeperError("unverified", `relying parties do not find what they should; ${fix}`);
  },
);

const set: Command = defineCommand(
  { summary: "Issue tokens under this URL, in place of the server's own", args: ["URL"], flags: TIMED_REPORT },
  async ({ args: [url], flags, session }) => showChanged(flags, await (await session.connect()).setIssuer(url)),
);

const unset: Command = defineCommand(
  { summary: "Go back to the server's own URL", flags: TIMED_REPORT },
  async ({ flags, session }) => showStatus(flags, await (await session.connect()).setIssuer(null)),
);

const rotate: Command = defineCommand(
  {
    summary: "Sign with the next key, which relying parties already have",
    flags: {
      force: { help: "Even if they may not have it yet" },
      revoke: { help: "Replace every key at once, as after a leak", excludes: ["force"] },
      ...TIMED_REPORT,
    },
  },
  async ({ flags, session }) => {
    const { force, revoke } = flags;
    showChanged(flags, await (await session.connect()).rotateIssuer({ force, revoke }));
    if (revoke)
      note("Relying parties accept the old keys until they fetch the new ones, and sessions that they granted go on.");
  },
);

const exportDocuments: Command = defineCommand(
  { summary: "Write the discovery documents and public keys, to be hosted elsewhere", args: ["DIR"], flags: REPORT },
  async ({ args: [folder], flags, session }) => {
    const client = await session.connect();
    const documents = Object.entries(await client.issuerDocuments());
    const texts = documents.map(([path, document]) => ({
      path: join(folder, path),
      text: `${JSON.stringify(document, null, 2)}\n`,
    }));
    for (const each of texts) writeWhole(each);
    const files = texts.map(({ path }) => path);
    const { url } = await client.issuer();
    report(flags, { url, files }, files);
    note(`Serve ${folder} at ${url}, as application/json, and include its hidden .well-known folders.`);
  },
);

const trust: Command = defineCommand(
  {
    summary: "Print the trust policy that admits an environment's login, and no other",
    details: `SERVICE is ${TRUSTING_SERVICES.join(", ")}. The policy goes to stdout, and the commands that install it to stderr.`,
    args: ["SERVICE", "ENV"],
    flags: { path: { value: "PATH", help: "Which login, if there are several" }, ...REPORT },
  },
  async ({ args: [given, environment], flags, session }) => {
    const service = TRUSTING_SERVICES.find((name) => name === given.toLowerCase());
    if (!service) throw usageError(`SERVICE must be one of ${TRUSTING_SERVICES.join(", ")}`);
    const all = await (await session.connect()).trustPolicies(environment, service);
    const chosen = all.filter((each) => [undefined, each.path, placeOf(each)].includes(flags.path));
    const [only] = chosen;
    if (only && wantsJson(flags)) return printJson(chosen);
    if (!only || chosen.length > 1) {
      const places = all.flatMap((each) => (each.path === undefined ? [] : placeOf(each)));
      const fix = places.length > 0 ? `give --path one of ${places.join(", ")}` : "leave out --path";
      throw new LockkeeperError(
        "invalid",
        `${environment} has ${only ? "several" : "no such"} OIDC logins to ${service}; ${fix}`,
      );
    }
    if (only.path === undefined)
      warn(`${only.environment} has no OIDC login to ${service} yet, so this is for one without subjectAttributes`);
    for (const warning of only.warnings) warn(warning);
    print(JSON.stringify(only.policy, null, 2));
    note(
      ["Save it as trust.json, and run what you have not run before:", ...only.commands.map(shellLine)].join("\n  "),
    );
  },
);

export default {
  summary: "Manage the OIDC issuer that logins to clouds use",
  commands: { show, verify, set, unset, rotate, export: exportDocuments, trust },
} satisfies Command;

function showStatus(flags: Flags, status: IssuerStatus): void {
  const { url, keys } = status;
  const where = url
    ? `Issuer: ${url}`
    : "No tokens are issued. Give the server a `url`, or run `lockkeeper issuer set URL`.";
  const rows = table(keys, ["KEY", "ROLE", "CREATED"], ({ id, role, created }) => [
    id,
    role,
    formatTime(created, flags),
  ]);
  report(flags, status, keys.length > 0 ? [where, rows] : where);
}

function showChanged(flags: Flags, status: IssuerStatus): void {
  showStatus(flags, status);
  if (status.chosen) note(HOST_AGAIN);
}

function placeOf({ environment, path }: TrustPolicy): string {
  return `${environment}:${path}`;
}

function shellLine(words: readonly string[]): string {
  return words.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(" ");
}
