// A definition acts long after it was saved: it rotates and publishes with the rights of its author, as they are now.
import type { Grant, Role } from "../api/tokens.js";
import { canonicalJson, own } from "../common/json.js";
import { matches } from "../common/wildcard.js";
import type { Approval, Author, Claims, Editor, Origin } from "../credentials/records.js";
import type { Write } from "../store/port.js";
import { put, read, retryOnConflict } from "../store/records.js";
import { holdsKey, includesRole } from "./caller.js";
import type { Head } from "./head.js";
import { type StoredToken, TOKENS, tokenId } from "./token-records.js";
import type { Ports } from "./workspace.js";

const RULES_KEY = "access/rules";

/** Holds how many times a person or a workload has been revoked. */
export const revocationsKey = (name: string): string => `access/revoked/${tokenId(name)}`;

export const trustRuleName = (name: string): string => `trust:${name}`;
export const groupRuleName = (group: string): string => `group:${group}`;
/** In place of the rules of a person whose groups are not known. */
export const ANY_GROUP = "groups";

/** One entry of a server's `trust` or `oidc.roles`. */
export interface SignInRule extends Grant {
  readonly name: string;
  readonly claims: Claims;
}

/** Whether the author may open an environment now, or has the role that was asked about. */
export type Authority = (environment: string) => boolean;

/** Never more than they had when they saved. A token that merely expired keeps its authority. */
export async function authorityOf(
  { store, keyring }: Ports<"store" | "keyring">,
  author: Author,
  least: Role = "opener",
): Promise<Authority> {
  const { opens = ["*"], token, rules, key } = author;
  const openedUnder = async (origin: Origin): Promise<string[]> => {
    // Until a server has started on an upgraded store, no rule is known to have changed.
    const recorded = await recordedRules({ store });
    return recorded ? openedBy(rulesAdmitting(recorded, origin), least) : ["*"];
  };
  let allowed: readonly string[] = ["*"];
  if (token) {
    const record = (await read<StoredToken>(store, TOKENS + tokenId(token.name)))?.data;
    const issues = record ? [record, ...(record.replaced ?? [])] : [];
    const issue = issues.find(({ created }) => created === token.created);
    if (!issue) allowed = [];
    else if (issue.admitted) allowed = await openedUnder(issue.admitted);
  } else if (rules) {
    allowed = (await isRevoked({ store }, author.name, author)) ? [] : await openedUnder(author);
  } else if (key !== undefined && !(await keyring.isHeldBy(key))) allowed = [];
  return (environment: string): boolean =>
    [opens, allowed].every((patterns) => patterns.some((pattern) => matches(pattern, environment)));
}

/** Those of the server that started last. */
export async function recordedRules({ store }: Ports<"store">): Promise<SignInRule[] | undefined> {
  return (await read<SignInRule[]>(store, RULES_KEY))?.data;
}

/** Whether the name has been revoked since that sign-in. A count tells this whatever the clocks say. */
export async function isRevoked(
  { store }: Ports<"store">,
  name: string,
  { revocations = 0 }: Origin,
): Promise<boolean> {
  return revocations < ((await read<number>(store, revocationsKey(name)))?.data ?? 0);
}

/** Conditions under which no token or sign-in rule of these people has changed. Take them before asking what they may do. */
export async function rightsUnchanged({ store }: Ports<"store">, people: readonly Author[]): Promise<Write[]> {
  const sources = people.flatMap(({ token, rules }) => (token ? TOKENS + tokenId(token.name) : rules ? RULES_KEY : []));
  const keys = [...new Set(sources)];
  const entries = await store.getMany(keys);
  return keys.map((key, index) => ({ key, expect: entries[index]?.version ?? null }));
}

/** The caller, as an approval keeps them. */
export async function authorOf({ caller: { author }, keyring }: Ports<"caller" | "keyring">): Promise<Author> {
  return !holdsKey(author) || author.key ? author : { ...author, key: (await keyring.holders()).own };
}

/** For the head, when the caller puts a value in the environment. A report asks whose guess a value may be. */
export async function serverWriters(
  ports: Ports<"store" | "keyring" | "caller">,
  { serverWriters: known }: Head,
): Promise<Head["serverWriters"]> {
  const { author } = ports.caller;
  if (holdsKey(author)) return known;
  const patterns = (author.opens ?? ["*"]).filter(await authorityOf(ports, author, "writer"));
  return known?.some((each) => each.join() === patterns.join()) ? known : [...(known ?? []), patterns];
}

/** Everyone whose rights an approval rests on. */
export function answerable({ author, editors = [] }: Approval): Editor[] {
  return [{ author }, ...editors];
}

/** The approval, resting on these people too. */
export function withEditors(approval: Approval, added: readonly Editor[]): Approval {
  const editors = new Map<string, Editor>();
  for (const { author, sources } of [...(approval.editors ?? []), ...added]) {
    const key = canonicalJson(author);
    const known = editors.get(key) ?? { sources: [] };
    editors.set(key, { author, sources: sources && known.sources && [...new Set([...known.sources, ...sources])] });
  }
  editors.delete(canonicalJson(approval.author));
  const isSame = canonicalJson([...editors.values()]) === canonicalJson(approval.editors ?? []);
  return isSame ? approval : { ...approval, editors: [...editors.values()] };
}

/** The patterns of what the grants may open, with at least that role. */
export function openedBy(grants: readonly Grant[], least: Role = "opener"): string[] {
  return grants.flatMap(({ role, environments = ["*"] }) => (includesRole(role, least) ? environments : []));
}

/** Those of the rules that admitted someone, and still would. */
export function rulesAdmitting(rules: readonly SignInRule[], { rules: names = [], claims }: Origin): SignInRule[] {
  const isNamed = ({ name }: SignInRule): boolean =>
    names.includes(name) || (names.includes(ANY_GROUP) && name.startsWith(groupRuleName("")));
  return rules.filter((rule) => isNamed(rule) && (claims === undefined || meetsClaims(claims, rule.claims)));
}

export function meetsClaims(values: Claims, required: Claims): boolean {
  return Object.entries(required).every(([name, patterns]) =>
    own(values, name)?.some((value) => patterns.some((pattern) => matches(pattern, value))),
  );
}

/** Keeps a server's rules where every worker sees them. True if they differ from those that were there. */
export function recordRules(
  ports: Ports<"store" | "audit" | "caller">,
  rules: readonly SignInRule[],
): Promise<boolean> {
  const { store, audit, caller } = ports;
  return retryOnConflict(async () => {
    const before = await read<SignInRule[]>(store, RULES_KEY);
    if (before && canonicalJson(before.data) === canonicalJson(rules)) return false;
    const writes = [put(RULES_KEY, rules, before?.version ?? null)];
    const event = { actor: caller.name, action: "rules.change", details: { rules: rules.map(({ name }) => name) } };
    // A store that a server has only started on still counts as empty, for a restore.
    await (before ? audit.commit([event], writes) : store.commit(writes));
    return true;
  });
}
