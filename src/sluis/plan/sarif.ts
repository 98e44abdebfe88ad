// The report as SARIF 2.1.0, which code scanning shows beside the source.
import { createHash } from "node:crypto";
import { basename } from "node:path";
import { remembered } from "../../common/lists.js";
import type { CheckResult, Exception, Finding } from "./checks/findings.js";
import { EXCEPTIONS_FILE } from "./exceptions.js";
import type { PlanReport } from "./report.js";
import { byOffender, number, pathLines } from "./wording.js";

/** A file that was read, with its path as the repository has it. */
export interface SourceFile {
  uri: string;
  text: string;
}

const OTHER_RULES = [
  ["policy-size", "No policy is over its size limit", "Shorten the policy, or move statements to another."],
  ["protected-resource", "No protected resource would be deleted", "Keep its name, or give it an alias."],
  ["deleted-key", "No key is deleted while something is encrypted under it", "Keep the old key until that has moved."],
  ["warning", "Neither the program nor the plan warns of anything", "A warning fails the plan only with --strict."],
] as const;

const ACCESS_HELP = `Narrow one of the statements on the path, or give what could not be read. To accept the finding, add it to ${EXCEPTIONS_FILE} with its reason.`;

/** `files` are searched for a finding's principal, since a stack does not say where a resource was declared. */
export function planSarif(report: PlanReport, files: readonly SourceFile[], time: string): object {
  // Code scanning shows no result that lacks a location, as one from a pipe would.
  const searched =
    files.length > 0 ? files : [{ uri: encodeURIComponent(basename(report.sources[0] ?? "")), text: "" }];
  const locations = new Map<string, object>();
  const locationOf = (names: string[]): object =>
    remembered(locations, names.join("\n"), () => locate(searched, names));
  const occurrences = new Map<string, number>();
  const result = (ruleId: string, level: string, text: string, identity: string[], names: string[]): object => {
    const hash = createHash("sha256")
      .update(JSON.stringify([ruleId, identity]))
      .digest("hex")
      .slice(0, 16);
    occurrences.set(hash, (occurrences.get(hash) ?? 0) + 1);
    return {
      ruleId,
      level,
      message: messageOf(text),
      locations: [locationOf(names)],
      // GitHub reads no other key. Left to hash the line, it would take all the findings on one line for the same.
      partialFingerprints: { primaryLocationLineHash: `${hash}:${occurrences.get(hash)}` },
    };
  };
  const ofFinding = ({ id, instance }: CheckResult, finding: Finding | Exception): object => {
    const { status, message, role, arn, action, resource, path, statements } = finding;
    const text = [status === "failed" ? message : `Cannot tell ${message}`, ...pathLines(finding)].join("\n");
    const name = role.replace(/^the \w+ /, "");
    // A program spells a name without the suffix that Pulumi gives it.
    const names = [name, name.replace(/-[0-9a-f]{7}$/, ""), ...statements.map(({ sid }) => sid)];
    const steps = path.map(({ step }) => ({ location: { ...locationOf(names), message: messageOf(step) } }));
    // GitHub ignores suppressions, so an accepted finding must not be an error.
    const because = "because" in finding ? finding.because : undefined;
    return {
      ...result(id, because ? "note" : "error", text, [instance, role, arn, action, resource], names),
      ...(steps.length > 1 && { codeFlows: [{ threadFlows: [{ locations: steps }] }] }),
      ...(because && { suppressions: [{ kind: "external", status: "accepted", justification: because }] }),
    };
  };

  const rules = new Map<string, object>([
    ...report.checks.map(({ id, title }) => [id, ruleOf(id, title, ACCESS_HELP)] as const),
    ...OTHER_RULES.map(([id, title, help]) => [id, ruleOf(id, title, help)] as const),
  ]);
  const { resources = [], keys = [] } = report.comparison ?? {};
  const fails = (problem: string): boolean => report.problems.some((each) => each.includes(problem));
  const results = [
    ...report.checks.flatMap((check) =>
      [check.findings, check.exceptions.filter(({ basis }) => basis === "accepted")]
        .flatMap((findings) => byOffender<Finding>(findings))
        // Doubts of one cause are one group, and each whom they are about has a line of its own.
        .flatMap(([, group]) => [...new Map(group.toReversed().map((each) => [each.arn, each])).values()].toReversed())
        .map((finding) => ofFinding(check, finding)),
    ),
    ...report.policySizes
      .filter(({ size, limit }) => size > limit)
      .map(({ name, kind, size, limit }) => {
        const text = `The ${kind} policy of ${name} has ${number(size)} characters of ${number(limit)}`;
        return result("policy-size", "error", text, [kind, name], [name]);
      }),
    ...resources
      .filter((each) => each.protected && fails("a protected resource"))
      .map(({ name }) =>
        result("protected-resource", "error", `${name} is protected, and would be deleted`, [name], [name]),
      ),
    ...keys
      .filter(({ deleted }) => deleted && fails("a key would be deleted"))
      .map(({ use, first }) =>
        result("deleted-key", "error", `The key of ${use} would be deleted. ${first}`, [use], []),
      ),
    ...report.warnings.map((text) => result("warning", fails("warnings") ? "error" : "warning", text, [text], [])),
  ];
  return logOf({ executionSuccessful: true, endTimeUtc: time }, [...rules.values()], results);
}

/** What stands in the file while a plan runs, and after one that did not finish. No results is not the same as none found. */
export function unfinishedSarif(reason: string, time: string): object {
  const toolExecutionNotifications = [{ level: "error", message: messageOf(reason) }];
  return logOf({ executionSuccessful: false, endTimeUtc: time, toolExecutionNotifications }, []);
}

/** Brackets would be read as a link, and braces as a place holder. */
function messageOf(text: string): object {
  return { text: text.replace(/[[\]]/g, "\\$&").replace(/[{}]/g, "$&$&") };
}

function ruleOf(id: string, title: string, help: string): object {
  return {
    id,
    shortDescription: { text: title },
    fullDescription: { text: `The plan checks that this holds: ${title}.` },
    help: { text: help },
    properties: { tags: ["security"] },
  };
}

function logOf(invocation: object, rules: object[], results?: object[]): object {
  return {
    $schema: "https://json.schemastore.org/sarif-2.1.0.json",
    version: "2.1.0",
    runs: [{ tool: { driver: { name: "lockkeeper", rules } }, invocations: [invocation], results }],
  };
}

function locate(files: readonly SourceFile[], names: readonly string[]): object {
  const at = ({ uri, text }: SourceFile, offset: number, length: number): object => {
    const lines = text.slice(0, offset).split("\n");
    const [line, column] = [lines.length, (lines.at(-1) as string).length + 1];
    const region = { startLine: line, startColumn: column, endLine: line, endColumn: column + length };
    return { physicalLocation: { artifactLocation: { uri }, region } };
  };
  for (const name of names) {
    for (const file of files) {
      const offset = ['"', "'", "`"].map((quote) => file.text.indexOf(quote + name + quote)).find((each) => each >= 0);
      if (offset !== undefined) return at(file, offset + 1, name.length);
    }
  }
  return at(files[0] as SourceFile, 0, 1);
}
