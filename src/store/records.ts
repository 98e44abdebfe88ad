import { setTimeout as sleep } from "node:timers/promises";
import { isLockkeeperError } from "../common/errors.js";
import { chunks } from "../common/lists.js";
import { type Entry, MAX_WRITES, type Range, type Store, type Write } from "./port.js";

const PAGE = 200;
const CONFLICT_ATTEMPTS = 200;

/** A JSON record with the version that it was read at. */
export interface Stored<T> {
  readonly key: string;
  readonly version: string;
  readonly data: T;
}

export function parseEntry<T>({ key, version, value }: Entry): Stored<T> {
  return { key, version, data: JSON.parse(value) as T };
}

export async function read<T>(store: Store, key: string): Promise<Stored<T> | undefined> {
  const entry = await store.get(key);
  return entry && parseEntry<T>(entry);
}

export async function readAll<T>(store: Store, range: Range): Promise<Stored<T>[]> {
  return (await store.list(range)).map(parseEntry<T>);
}

/** Walks a range a page at a time, so that memory does not grow with it. */
export async function* scan(store: Store, range: Omit<Range, "limit">, page: number = PAGE): AsyncGenerator<Entry> {
  for (let rest = range; ; ) {
    const entries = await store.list({ ...rest, limit: page });
    yield* entries;
    const last = entries[page - 1];
    if (!last) return;
    rest = range.reverse ? { ...rest, before: last.key } : { ...rest, after: last.key };
  }
}

export function put(key: string, data: unknown, expect?: string | null): Write {
  return { key, value: JSON.stringify(data), expect };
}

export function remove(key: string, expect?: string): Write {
  return { key, value: null, expect };
}

/** For writes that need not happen together. */
export async function commitInParts(store: Store, writes: readonly Write[]): Promise<void> {
  for (const part of chunks(writes, MAX_WRITES)) await store.commit(part);
}

export async function removeAll(store: Store, prefix: string): Promise<void> {
  for (;;) {
    const entries = await store.list({ prefix, limit: MAX_WRITES });
    if (entries.length === 0) return;
    await store.commit(entries.map(({ key }) => remove(key)));
  }
}

/** Runs a read-then-commit again for as long as another writer gets in between. */
export async function retryOnConflict<T>(attempt: () => Promise<T>, attempts: number = CONFLICT_ATTEMPTS): Promise<T> {
  for (let tried = 1; ; tried++) {
    try {
      return await attempt();
    } catch (error) {
      if (!isLockkeeperError(error, "conflict") || tried >= attempts) throw error;
      await sleep(Math.random() * Math.min(2 ** tried, 200));
    }
  }
}

/** A number as a key segment that sorts as the number does. */
export function sortable(number: number): string {
  return String(number).padStart(15, "0");
}
