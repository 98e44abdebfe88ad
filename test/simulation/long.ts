// npm run simulate -- [--count N] [--first SEED] [--processes N] [--failures N] [--long] [--git] [--leases] [--trace]
//   [--pods] [--shape mongodb|rabbitmq|ldap|mariadb]
import { availableParallelism } from "node:os";
import { parseArgs } from "node:util";
import { type Failure, type Result, report, simulate } from "./run.js";
import type { Shape } from "./two-users.js";
import { LEASE_SITUATIONS, SITUATIONS } from "./world.js";

const { values } = parseArgs({
  options: {
    count: { type: "string", default: "100000" },
    first: { type: "string", default: "1" },
    processes: { type: "string", default: String(availableParallelism()) },
    failures: { type: "string" },
    long: { type: "boolean", default: false },
    git: { type: "boolean", default: false },
    pods: { type: "boolean", default: false },
    shape: { type: "string" },
    leases: { type: "boolean", default: false },
    trace: { type: "boolean", default: false },
  },
});

function whole(name: string): number {
  if (/^[1-9]\d{0,8}$/.test(values[name])) return Number(values[name]);
  console.error(`--${name} takes a whole number, 1 or more`);
  process.exit(2);
}

const request = {
  first: whole("first"),
  count: whole("count"),
  failures: values.failures === undefined ? undefined : whole("failures"),
  long: values.long,
  inGit: values.git,
  pods: values.pods,
  leases: values.leases,
  shape: values.shape as Shape | undefined,
  trace: values.trace,
};
const PROGRESS_EVERY = 1000;
const began = Date.now();
const brokenIn = ({ failures }: Result) => failures.reduce((sum, { seeds }) => sum + seeds.length, 0);

function onPlayed(soFar: Result, failure?: Failure) {
  if (failure?.seeds.length === 1) console.log(`${report(failure)}\n`);
  else if (failure) console.log(`Seed ${failure.seeds.at(-1)} too: ${failure.promise}: ${failure.sort}`);
  const { played } = soFar;
  if (played % PROGRESS_EVERY > 0 || played === request.count) return;
  const minutes = Math.ceil(((Date.now() - began) / played / 60_000) * (request.count - played));
  console.log(`${played} of ${request.count} played, ${brokenIn(soFar)} broke a promise, about ${minutes} min left`);
}

const result = await simulate(request, { processes: Math.min(whole("processes"), request.count), onPlayed });
const broken = brokenIn(result);
for (const situation of request.leases ? LEASE_SITUATIONS : SITUATIONS)
  console.log(`In ${result.reached[situation] ?? 0}, ${situation}`);
for (const { promise, sort, seeds } of result.failures) console.log(`${seeds.length} times ${promise}: ${sort}`);
console.log(
  `${result.played} sequences from seed ${request.first}, in ${result.seconds.toFixed(0)} s of processor time: ${broken} broke a promise`,
);
process.exitCode = broken > 0 ? 1 : 0;
