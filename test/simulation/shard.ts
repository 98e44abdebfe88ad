// The program that run.ts compiles. It plays a range of seeds in a process of its own, since it replaces the globals.

import { createHash } from "node:crypto";
import { loadAge } from "../../src/keyring/wrapper.js";
import { leaseMoves } from "./leases/moves.js";
import { playLeases } from "./leases/sequence.js";
import { playOnMariadb } from "./mariadb.js";
import { describe } from "./moves.js";
import { hasPods } from "./rollouts.js";
import { rotators } from "./rotators.js";
import type { Played, Request } from "./run.js";
import { play, sequenceOf, shrink } from "./sequence.js";
import { replaceGlobals, time } from "./time.js";
import { twoUsers } from "./two-users.js";
import { violate, world } from "./world.js";

const {
  first,
  count,
  long,
  inGit,
  pods,
  leases,
  shape,
  only,
  failures: wanted,
  trace,
  digests,
}: Request = JSON.parse(process.argv[2]!);
if (shape === "mariadb") playOnMariadb();
else if (shape) rotators.pair = twoUsers(shape);
replaceGlobals();
// Loading it draws random bytes, which the first sequence would otherwise lack.
await loadAge();
// Errors are routine here, and collecting their stacks is a large part of the work.
if (!trace) Error.stackTraceLimit = 0;
process.on("unhandledRejection", (error: any) =>
  violate("Settles", "a process died of an unhandled rejection", String(error?.stack ?? error)),
);

const shaped = shape === "mariadb" ? ["pair", "dual"] : ["pair"];
const sorts = new Set<string>();
for (let seed = first; seed < first + count && sorts.size < (wanted ?? Number.POSITIVE_INFINITY); seed++) {
  if (inGit && !sequenceOf(seed).plan.inGit) continue;
  if (shape && !sequenceOf(seed).plan.rotators.some(({ kind }) => shaped.includes(kind))) continue;
  if (pods && !hasPods(seed)) continue;
  const played = await playSeed(seed);
  const { user, system } = process.cpuUsage();
  console.log(JSON.stringify({ ...played, seconds: (user + system) / 1e6 } satisfies Played));
}

async function playSeed(seed: number): Promise<Omit<Played, "seconds">> {
  const { estate, moves, replay } = leases ? ofLeases(seed) : ofRotations(seed);
  const violation = await replay(moves);
  const played = { seed, digest: digests ? digestOfRun() : undefined, reached: [...world.reached] };
  if (!violation || (only && violation.promise !== only)) return played;
  const sort = `${violation.promise}: ${violation.sort}`;
  if (sorts.has(sort)) return { ...played, violation };
  sorts.add(sort);
  const short = await shrink(moves, violation, replay);
  const lines: string[] = [];
  if (trace) await replay(short.moves, (line) => lines.push(line));
  const shrunk = { long, leases, shape, estate, moves: short.moves.map(describe), trace: lines };
  return { ...played, violation: short.violation, shrunk };
}

function ofRotations(seed: number) {
  const { plan, moves } = sequenceOf(seed, long);
  return { estate: plan.name, moves: moves as any[], replay: (moves, log?) => play({ plan, moves }, log) };
}

function ofLeases(seed: number) {
  return { estate: "leases", moves: leaseMoves(seed, long) as any[], replay: playLeases };
}

/** Differs if a sequence drew another number of random bytes, took another time, or left another world. */
function digestOfRun() {
  const end = [time.bytes.next(), time.chance.next(), time.elapsed, world.facts];
  return createHash("sha256").update(JSON.stringify(end)).digest("base64url");
}
