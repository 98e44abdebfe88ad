import type { EnvironmentInfo } from "../api/environments.js";
import type { Lockkeeper } from "../api/lockkeeper.js";
import { LockkeeperError } from "../common/errors.js";
import { matches } from "../common/wildcard.js";
import { fullName } from "../environments/full-name.js";
import { usageError } from "./command.js";

const PAGE = 500;

/** Reads page after page, each from the last item so far, until one is empty or there are `count` items. */
export async function allPages<Item>(
  page: (limit: number, last: Item | undefined) => Promise<Item[]>,
  count: number = Number.POSITIVE_INFINITY,
): Promise<Item[]> {
  const items: Item[] = [];
  while (items.length < count) {
    const next = await page(Math.min(PAGE, count - items.length), items.at(-1));
    if (next.length === 0) break;
    for (const item of next) items.push(item);
  }
  return items;
}

export function allEnvironments(client: Lockkeeper, project?: string): Promise<EnvironmentInfo[]> {
  return allPages<EnvironmentInfo>((limit, last) =>
    client.list({ project, limit, after: last && `${last.project}/${last.name}` }),
  );
}

/** Each as `project/name`. */
export async function allNames(client: Lockkeeper): Promise<string[]> {
  return (await allEnvironments(client)).map(({ project, name }) => `${project}/${name}`);
}

/** Throws if one of the patterns matches nothing, so that a mistyped one cannot pass for one with nothing to do. */
export async function namesMatching(client: Lockkeeper, patterns: readonly string[]): Promise<string[]> {
  if (patterns.some((pattern) => pattern.includes("@")))
    throw usageError("a pattern stands for the newest revisions; leave out @VERSION");
  const names = await allNames(client);
  const full = patterns.map((pattern) => (pattern === "*" ? pattern : fullName(pattern)));
  const unmatched = full.find((pattern) => !names.some((name) => matches(pattern, name)));
  if (unmatched !== undefined)
    throw new LockkeeperError("not-found", `no environment that you may read matches ${unmatched}`);
  return names.filter((name) => full.some((pattern) => matches(pattern, name)));
}
