// The file in which a team accepts what a check finds, each entry with its reason.
import { LockkeeperError } from "../../common/errors.js";
import { isPlainObject } from "../../common/json.js";
import { didYouMean } from "../../common/nearest.js";
import { readYaml } from "../documents/yaml-reader.js";
import { type CheckResult, type Exception, type Finding, remainderOf, resultOf } from "./checks/findings.js";
import { GENERAL_CHECKS } from "./checks/general.js";
import { CHECKS } from "./checks/table.js";
import { means } from "./estate/operators.js";
import { readTextFile } from "./files.js";
import { matchesWildcards } from "./iam/wildcards.js";
import { knownText, listed } from "./stack.js";

export const EXCEPTIONS_FILE = "plan-exceptions.yaml";
export const NO_MATCH = "this entry no longer matches anything; remove it.";
const ALL_READ = "all-read";

interface Entry {
  /** The file and the line. */
  place: string;
  reason: string;
}

export interface Appointment extends Entry {
  principal: string;
}

export interface Acceptance extends Entry {
  status: Finding["status"];
  /** Empty for any. */
  checks: string[];
  principal?: string | undefined;
  resource?: string | undefined;
}

export interface Exceptions {
  path: string;
  operators: Appointment[];
  accepted: Acceptance[];
}

const RESULTS = new Map<unknown, Finding["status"]>([
  ["failed", "failed"],
  ["cannot tell", "unknown"],
  ["no policy", "missing"],
]);
const KEYS = { operators: ["principal", "reason"], exceptions: ["check", "principal", "resource", "result", "reason"] };

export function readExceptions(path: string): Exceptions {
  const text = readTextFile(path);
  if (text.split(/\r?\n/).every((line) => /^\s*(#|---\s*$|$)/.test(line))) return { path, operators: [], accepted: [] };
  const { value, lineOf } = readYaml(text, path);
  const refuse = (at: string, message: string): never => {
    throw new LockkeeperError("invalid", `${path}:${lineOf(at)}: ${message}`);
  };
  const mapping = (given: unknown, at: string, keys: string[]): Record<string, unknown> => {
    if (!isPlainObject(given)) return refuse(at, `${at || "the file"} must be a mapping with ${keys.join(", ")}`);
    const stray = Object.keys(given).find((key) => !keys.includes(key));
    if (stray === undefined) return given;
    return refuse(
      at ? `${at}.${stray}` : stray,
      `unknown key "${stray}"${didYouMean(stray, keys) || `; use ${keys.join(", ")}`}`,
    );
  };
  const top = mapping(value, "", Object.keys(KEYS));
  const entries = (
    list: keyof typeof KEYS,
  ): [Record<string, unknown>, Entry & { principal?: string | undefined }, string][] => {
    if (!Array.isArray(top[list] ?? [])) refuse(list, `${list} must be a list`);
    return listed(top[list]).map((each, index) => {
      const at = `${list}[${index}]`;
      const given = mapping(each, at, KEYS[list]);
      const reason =
        knownText(typeof given.reason === "string" && given.reason.trim()) ?? refuse(at, "say why in reason");
      // YAML reads an account's id as a number, and drops its leading zeros.
      const principal =
        typeof given.principal === "number" ? String(given.principal).padStart(12, "0") : given.principal;
      if (principal !== undefined && (typeof principal !== "string" || meansEveryone(principal))) {
        refuse(`${at}.principal`, "principal must be one name or ARN, and cannot be everyone");
      }
      return [
        given,
        { place: `${path}:${lineOf(`${at}.${Object.keys(given)[0]}`)}`, reason, principal: knownText(principal) },
        at,
      ];
    });
  };

  const ids = [...GENERAL_CHECKS, ...CHECKS].map(({ id }) => id);
  const operators = entries("operators").map(([, entry, at]) => ({
    ...entry,
    principal: entry.principal ?? refuse(at, "name the operator in principal"),
  }));
  const accepted = entries("exceptions").map(([given, entry, at]): Acceptance => {
    const status =
      RESULTS.get(String(given.result ?? "failed").toLowerCase()) ??
      refuse(`${at}.result`, `result must be ${[...RESULTS.keys()].join(", ")}`);
    const checks = listed(given.check).map(String);
    const stray = checks.find((id) => !ids.includes(id));
    if (stray !== undefined)
      refuse(
        `${at}.check`,
        `there is no check "${stray}"${didYouMean(stray, ids) || `; use one of ${ids.join(", ")}`}`,
      );
    const resource =
      given.resource === undefined
        ? undefined
        : (knownText(given.resource) ?? refuse(`${at}.resource`, "resource must be an ARN"));
    if (status === "failed" && (checks.length === 0 || !entry.principal))
      refuse(at, "to accept a failure, name its check and its principal");
    if (!entry.principal && !resource?.replace(/[*?]/g, "")) refuse(at, "name a principal or a resource");
    return { ...entry, status, checks, resource };
  });
  return { path, operators, accepted };
}

/** Whether it takes in every name, or every role or user of some account. */
function meansEveryone(pattern: string): boolean {
  const account = /\d{12}/.exec(pattern)?.[0] ?? "000000000000";
  const anyone = ["role", "user"].map((type) => `arn:aws:iam::${account}:${type}/+any+`);
  return /^(arn:.*:(role|user)\/|arn:.*:)?[*?]*$/.test(pattern) || anyone.some((arn) => matchesWildcards(pattern, arn));
}

/** The checks with the accepted findings moved to their exceptions, and a warning for each entry that accepted none. */
export function withExceptions(
  checks: readonly CheckResult[],
  accepted: readonly Acceptance[],
): { checks: CheckResult[]; warnings: string[] } {
  const unused = new Set(accepted);
  const usable = accepted.filter((entry) => namesakesOf(entry, checks).length < 2);
  const judged = checks.map((check) => {
    const [findings, exceptions]: [Finding[], Exception[]] = [[], [...check.exceptions]];
    for (const first of check.findings) {
      const covered: string[] = [];
      const isCovered = (arn: string): boolean => covered.some((pattern) => matchesWildcards(pattern, arn));
      for (let finding: Finding | undefined = first; finding; finding = remainderOf(first, isCovered)) {
        const shown = finding;
        const entries = usable.filter((entry) => accepts(entry, check.id, shown));
        if (!entries[0]) {
          findings.push(finding);
          break;
        }
        for (const entry of entries) unused.delete(entry);
        exceptions.push({ ...finding, basis: "accepted", because: entries[0].reason });
        covered.push(...entries.map(({ resource = "*" }) => resource));
        if (covered.includes("*")) break;
      }
    }
    return resultOf(check.id, check.instance, check.title, { questions: check.questions, findings, exceptions });
  });
  return { checks: judged, warnings: [...unused].map((entry) => `${entry.place}: ${whyUnused(entry, judged)}`) };
}

/** The URNs of the unread resources that an entry names. Pulumi lets resources of different types have one name. */
function namesakesOf(entry: Acceptance, checks: readonly CheckResult[]): string[] {
  if (entry.resource !== undefined) return [];
  const { findings = [] } = checks.find(({ id }) => id === ALL_READ) ?? {};
  return findings.flatMap((each) => (each.role === entry.principal && accepts(entry, ALL_READ, each) ? each.arn : []));
}

function whyUnused(entry: Acceptance, checks: readonly CheckResult[]): string {
  const urns = namesakesOf(entry, checks);
  if (urns.length > 1) return `several resources have this name; write one of these as principal: ${urns.join(", ")}`;
  const [result] =
    [...RESULTS].find(([, status]) =>
      checks.some(({ id, findings }) => findings.some((each) => accepts({ ...entry, status }, id, each))),
    ) ?? [];
  return result
    ? `this entry accepts nothing, since what it names has another result; to accept that, write "result: ${result}".`
    : NO_MATCH;
}

/** A failure by way of another principal stands for all that lies there, so one resource does not cover it. */
function accepts({ status, checks, principal, resource }: Acceptance, id: string, finding: Finding): boolean {
  return (
    status === finding.status &&
    (checks.length === 0 || checks.includes(id)) &&
    (principal === undefined || means(principal, { name: finding.role, arn: finding.arn })) &&
    (resource === undefined ||
      (matchesWildcards(resource, finding.resource) && (status !== "failed" || finding.path.length <= 1)))
  );
}
