// Compiles the simulation with the core, and plays seeds in child processes.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { build, type Plugin } from "esbuild";
import type { Shape } from "./two-users.js";
import type { Situation, Violation } from "./world.js";

/** Real time for one seed, shrinking included. */
const STUCK_AFTER = 180_000;

export interface Request {
  first: number;
  count: number;
  /** Play only the seeds whose estate is kept in Git. */
  inGit?: boolean;
  /** Play only the seeds that have pods. */
  pods?: boolean;
  /** Play the lease sequence of each seed, in place of its other one. */
  leases?: boolean;
  /** Play only the seeds that have two users, with the shared code of the rotators of this shape. */
  shape?: Shape;
  /** Make every sequence a long one, and not one in fifty. */
  long?: boolean;
  /** A process stops at this many sorts of violation. Default: it plays to the end. */
  failures?: number;
  /** Pass over violations of the other promises. */
  only?: Violation["promise"];
  /** Record what each command of a shrunk sequence answered. */
  trace?: boolean;
  /** Record a digest of how each sequence went. */
  digests?: boolean;
}

interface Shrunk {
  long?: boolean;
  leases?: boolean;
  shape?: Shape;
  estate: string;
  moves: string[];
  trace: string[];
}

/** What a process prints for each seed. */
export interface Played {
  seed: number;
  /** Its processor time so far. */
  seconds: number;
  digest?: string;
  reached: Situation[];
  violation?: Violation;
  /** For its first violation of each sort. */
  shrunk?: Shrunk;
}

export interface Failure extends Violation, Shrunk {
  /** The first is the one that was shrunk. */
  seeds: number[];
}

export interface Result {
  played: number;
  /** Of processor time. */
  seconds: number;
  failures: Failure[];
  /** How many sequences reached each. */
  reached: Partial<Record<Situation, number>>;
  /** By seed. */
  digests: Record<number, string>;
}

/** A change to one file of src/, made only in the compiled copy. */
export interface Sabotage {
  file: string;
  replace: string | RegExp;
  with: string;
}

interface Options {
  processes?: number;
  sabotage?: Sabotage[];
  /** Called after each sequence, with the failure that it has just joined, if any. */
  onPlayed?(soFar: Result, failure?: Failure): void;
}

export async function simulate(request: Request, options: Options = {}): Promise<Result> {
  const { processes = 1, sabotage = [], onPlayed } = options;
  const folder = mkdtempSync(join(tmpdir(), "lockkeeper-simulation-"));
  const result: Result = { played: 0, seconds: 0, failures: [], reached: {}, digests: {} };
  try {
    const program = await compile(folder, sabotage);
    const share = Math.ceil(request.count / processes);
    const shards = Array.from({ length: processes }, async (_, index) => {
      const first = request.first + index * share;
      const count = Math.min(share, request.count - index * share);
      let seconds = 0;
      for await (const played of playInProcess(program, folder, { ...request, first, count })) {
        result.seconds += played.seconds - seconds;
        seconds = played.seconds;
        const failure = add(result, played);
        onPlayed?.(result, failure);
      }
    });
    for (const shard of shards) shard.catch((error) => console.error(error.message));
    // One process that dies does not take the others' program away.
    await Promise.allSettled(shards);
    await Promise.all(shards);
    return result;
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

async function* playInProcess(program: string, folder: string, request: Request): AsyncGenerator<Played> {
  const flags = ["--max-semi-space-size=64", "--single-threaded-gc"];
  const child = spawn(process.execPath, [...flags, program, JSON.stringify(request)], {
    // No setting of the user's may reach it.
    env: { TMPDIR: folder },
    stdio: ["ignore", "pipe", "inherit"],
  });
  const closed = once(child, "close");
  // A loop that never waits is out of the virtual clock's reach.
  const watchdog = setTimeout(() => child.kill("SIGKILL"), STUCK_AFTER);
  let next = request.first;
  for await (const line of createInterface(child.stdout)) {
    watchdog.refresh();
    const played: Played = JSON.parse(line);
    next = played.seed + 1;
    yield played;
  }
  const [code, signal] = await closed;
  clearTimeout(watchdog);
  if (code === 0) return;
  const how = child.killed ? "was stuck" : `ended with ${signal ?? `exit code ${code}`}`;
  throw new Error(`the process that played seed ${next} ${how}`);
}

function add(result: Result, { seed, digest, reached, violation, shrunk }: Played): Failure | undefined {
  result.played++;
  for (const situation of reached) result.reached[situation] = (result.reached[situation] ?? 0) + 1;
  if (digest) result.digests[seed] = digest;
  if (!violation) return undefined;
  let failure = result.failures.find(({ promise, sort }) => promise === violation.promise && sort === violation.sort);
  if (!failure) {
    failure = { ...violation, ...shrunk!, seeds: [] };
    result.failures.push(failure);
  }
  failure.seeds.push(seed);
  return failure;
}

export function report({ promise, sort, detail, seeds, long, leases, shape, estate, moves, trace }: Failure): string {
  return [
    `${promise}: ${sort}`,
    `  ${detail}`,
    `  Seed ${seeds[0]}${seeds.length > 1 ? ` and ${seeds.length - 1} more` : ""}, on the estate "${estate}", shrinks to:`,
    ...(trace.length > 0 ? trace : moves.map((move) => `    ${move}`)),
    `  Replay it with: npm run simulate -- --first ${seeds[0]} --count 1 --trace${long ? " --long" : ""}${leases ? " --leases" : ""}${shape ? ` --shape ${shape}` : ""}`,
  ].join("\n");
}

export async function compile(folder: string, sabotage: Sabotage[]): Promise<string> {
  const outfile = join(folder, "shard.mjs");
  const unused = new Set(sabotage);
  const plugin: Plugin = {
    name: "simulation",
    setup({ onResolve, onLoad }) {
      onResolve({ filter: /^mysql2($|\/)/ }, () => ({ path: join(import.meta.dirname, "mariadb-server.ts") }));
      // With no driver in it, the program can reach nothing.
      onResolve({ filter: /^(@aws-sdk\/|@redis\/|(pg|ldapts|libsql)($|\/))/ }, ({ path }) => ({
        path,
        namespace: "driver",
      }));
      onLoad({ filter: /./, namespace: "driver" }, () => ({ contents: "module.exports = {}" }));
      onLoad({ filter: /\.ts$/ }, ({ path }) => {
        let contents = readFileSync(path, "utf8");
        for (const each of sabotage.filter(({ file }) => path.endsWith(join("src", file)))) {
          const changed = contents.replace(each.replace, each.with);
          if (changed !== contents) unused.delete(each);
          contents = changed;
        }
        return { contents, loader: "ts" };
      });
    },
  };
  await build({
    entryPoints: [join(import.meta.dirname, "shard.ts")],
    outfile,
    bundle: true,
    platform: "node",
    format: "esm",
    target: "node20",
    logLevel: "error",
    banner: {
      js: 'import { createRequire as requireFrom } from "node:module"; const require = requireFrom(import.meta.url);',
    },
    plugins: [plugin],
  });
  for (const { file, replace } of unused) throw new Error(`src/${file} no longer holds ${replace}`);
  return outfile;
}
