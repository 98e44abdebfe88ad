// Which protected environments an operation can change. That takes in their imports, and all their revisions, since a
// reader may pin any of them.
import { chunks } from "../common/lists.js";
import { matches } from "../common/wildcard.js";
import { parseEntry, scan } from "../store/records.js";
import { readingView } from "../store/view.js";
import type { Caller } from "./caller.js";
import { type Head, readHead, readHeads } from "./head.js";
import { type Import, ImportGraph } from "./import-graph.js";
import { ownedPrefix } from "./layout.js";
import type { Operation } from "./operation.js";
import { readersOf } from "./referrers.js";
import type { HistoryRecord } from "./revisions.js";
import { readSnapshot } from "./snapshot.js";
import type { Ports } from "./workspace.js";

const AT_ONCE = 250;

export type ProtectionPorts = Ports<"store" | "keyring" | "revisions" | "organization">;

export interface Rule {
  readonly pattern: string;
  readonly approvals: number;
  /** When the pattern first had a rule. */
  readonly since: number;
}

export interface Requirement extends Omit<Rule, "pattern"> {
  /** The protected one, whose writers approve. For a rule, its pattern. */
  readonly environment: string;
  /** An old revision of it, if the newest is not affected. */
  readonly revision?: number;
}

export function requirementOf(rules: readonly Rule[], environment: string): Requirement | undefined {
  const matching = rules.filter(({ pattern }) => matches(pattern, environment));
  if (matching.length === 0) return undefined;
  const approvals = Math.max(...matching.map((rule) => rule.approvals));
  return { environment, approvals, since: Math.min(...matching.map((rule) => rule.since)) };
}

/** For the caller. Those that they may not read are all `*`, and not even their number shows. */
export function shownNeeds<Need extends { environment: string }>(caller: Caller, needs: readonly Need[]): Need[] {
  const shown = needs.map((need) => (caller.may("read", need.environment) ? need : { ...need, environment: "*" }));
  return [...new Map(shown.map((need) => [JSON.stringify(need), need])).values()];
}

export async function requirementsOf(
  given: ProtectionPorts,
  rules: readonly Rule[],
  operation: Operation,
): Promise<Requirement[]> {
  const { environment } = operation;
  if (operation.kind === "rule")
    return rules.flatMap(({ pattern, ...rule }) => (pattern === environment ? { environment, ...rule } : []));
  if (rules.length === 0) return [];
  const needed = [requirementOf(rules, environment) ?? []].flat();
  const ports = { ...given, store: readingView(given.store) };
  const candidates = (await readersOf(ports, [environment])).filter((name) => requirementOf(rules, name));
  if (candidates.length === 0) return needed;

  const [graph, affects] = [new ImportGraph(ports), await affectedImports(ports, operation)];
  const reached = async (head: Head): Promise<Requirement[]> => {
    for await (const number of servedTexts(ports, head)) {
      if (!(await graph.importsOf({ name: head.name, version: String(number) })).some(affects)) continue;
      const requirement = requirementOf(rules, head.name) as Requirement;
      return [number === head.revision ? requirement : { ...requirement, revision: number }];
    }
    return [];
  };
  for (const part of chunks(candidates, AT_ONCE)) {
    const heads = await readHeads(ports, part);
    needed.push(...(await Promise.all(heads.map(({ data }) => reached(data)))).flat());
  }
  return needed;
}

/** An import that pins a version is out of an edit's reach, unless it is lent the live credentials. */
async function affectedImports(ports: ProtectionPorts, operation: Operation): Promise<(each: Import) => boolean> {
  let affects = (_version: string | undefined): boolean => true;
  if (operation.kind === "tag") affects = (version) => version === operation.tag;
  if (operation.kind === "retract") affects = (version) => version !== undefined;
  if (operation.kind === "save") {
    const stored = await readHead(ports, operation.environment);
    const snapshot = stored && (await readSnapshot(ports, stored));
    const pinsHold = snapshot !== undefined && snapshot.ledger.rotators.size === 0;
    // A pin of a revision that is still to come is filled by an edit.
    affects = (version) => !pinsHold || version === undefined || Number(version) > snapshot.head.revision;
  }
  return ({ name, version }) => name === operation.environment && affects(version === "latest" ? undefined : version);
}

/** Newest first, one number for each text that a reader can ask for. Rotations in a row share a text. */
async function* servedTexts(ports: ProtectionPorts, head: Head): AsyncGenerator<number> {
  yield head.revision;
  let isSeen = true;
  for await (const entry of scan(ports.store, { prefix: ownedPrefix("history", head.id), reverse: true })) {
    const { number, cause, retracted } = parseEntry<HistoryRecord>(entry).data;
    if (!isSeen && !retracted) {
      isSeen = true;
      yield number;
    }
    if (cause !== "rotate") isSeen = false;
  }
}
