// Shows that the simulation can fail: lockkeeper is compiled without one guard at a time.
import { describe, expect, it } from "vitest";
import { report, type Sabotage, simulate } from "./run.js";
import type { Violation } from "./world.js";

/** `first` only saves time: it is the lowest seed that shows the loss, and the search goes on from there. */
const GUARDS: { promise: Violation["promise"]; first: number; guard: string; sabotage: Sabotage }[] = [
  {
    promise: "Works",
    first: 412,
    guard: "holding back the credentials of a restored store",
    sabotage: { file: "credentials/serving.ts", replace: "place.paused &&", with: "false &&" },
  },
  {
    promise: "Kept",
    first: 22,
    guard: "asking who holds a credential before it ends",
    sabotage: {
      file: "credentials/holding.ts",
      replace: /(export function mayHold\([^\n]*\{\n)/,
      with: "$1return false;",
    },
  },
  {
    promise: "Ended",
    first: 1073,
    guard: "ending what a revocation finds in the accounts",
    sabotage: { file: "rotation/retire.ts", replace: "steps.retireOthers?.(step)", with: "undefined" },
  },
  {
    promise: "Green",
    first: 8,
    guard: "listing an environment that does not open",
    sabotage: { file: "credentials/problems.ts", replace: "if (broken)", with: "if (false)" },
  },
  {
    promise: "Private",
    first: 18,
    guard: "approval of an address that an import changed",
    sabotage: {
      file: "environments/destinations.ts",
      replace: /(export function isApproved\([^\n]*\{\n)/,
      with: "$1return true;",
    },
  },
  {
    promise: "Foretold",
    first: 23,
    guard: "the dry run's look at what would refuse a rotation",
    sabotage: { file: "rotation/dry-run.ts", replace: "obstacleOf(rotator, options, now)", with: "undefined" },
  },
  {
    promise: "Settles",
    first: 55,
    guard: "taking over the lock of a process that died",
    sabotage: {
      file: "rotation/worker.ts",
      replace: "if (lock) return !isAlive(lock, now);",
      with: "if (lock) return false;",
    },
  },
  {
    promise: "Kept",
    first: 4,
    guard: "writing a target that holds previous before that is overwritten",
    sabotage: { file: "rotation/waves.ts", replace: "await release(run, batch, holders, options);", with: "" },
  },
  {
    promise: "Kept",
    first: 10,
    guard: "asking who still signs in with a credential",
    sabotage: { file: "credentials/life.ts", replace: "return usage?.inUse &&", with: "return false &&" },
  },
  {
    promise: "Kept",
    first: 4,
    guard: "waiting for a rollout",
    sabotage: {
      file: "publish/propagate.ts",
      replace: "mayHold(each.target.rollout, rotator, credential)",
      with: "false",
    },
  },
  {
    promise: "Kept",
    first: 4,
    guard: "restarting the readers of previous before that is overwritten",
    sabotage: { file: "rotation/previous.ts", replace: "if (!rollout) return false;", with: "return false;" },
  },
  {
    promise: "Ended",
    first: 21,
    guard: "closing sessions",
    sabotage: { file: "rotation/retire.ts", replace: "steps.endSessions?.(", with: "(() => 0)(" },
  },
  {
    promise: "Green",
    first: 78,
    guard: "reading a target back",
    sabotage: { file: "rotation/check.ts", replace: "target?.compare?.(inputs, context)", with: '"same"' },
  },
  {
    promise: "Private",
    first: 105,
    guard: "the rights of whoever edited an address",
    sabotage: { file: "environments/authority.ts", replace: "[{ author }, ...editors]", with: "[{ author }]" },
  },
  {
    promise: "Approved",
    first: 47,
    guard: "the gate",
    sabotage: { file: "environments/gate.ts", replace: "if (!first) return [];", with: "return [];" },
  },
  {
    promise: "Approved",
    first: 29,
    guard: "the protection of imports",
    sabotage: { file: "environments/protection.ts", replace: "if (candidates.length === 0)", with: "if (true)" },
  },
  {
    promise: "Approved",
    first: 87,
    guard: "the refusal of an author's own approval",
    sabotage: {
      file: "changes/requests/decide.ts",
      replace: "if (request.author.author.name === caller.name)",
      with: "if (false)",
    },
  },
  {
    promise: "Leased",
    first: 1,
    guard: "the last look at a lease before its user is made",
    sabotage: { file: "environments/leases/issue.ts", replace: "?.version !== version)", with: " && false)" },
  },
  {
    promise: "Leased",
    first: 79,
    guard: "waiting for the lock of a user that may be on its way",
    sabotage: { file: "environments/leases/records.ts", replace: "unconfirmed: planned", with: "unconfirmed: false" },
  },
  {
    promise: "Leased",
    first: 55,
    guard: "recording a renewal",
    sabotage: {
      file: "environments/leases/manage.ts",
      replace: "(ports, stored, after)",
      with: "(ports, stored, before)",
    },
  },
];

describe("a simulated installation that lacks a guard", { timeout: 600_000 }, () => {
  it.each(GUARDS)("breaks $promise without $guard, and shrinks the sequence", async ({ promise, first, sabotage }) => {
    const request = { first, count: 1500, only: promise, failures: 1, leases: promise === "Leased" };
    const { failures } = await simulate(request, { sabotage: [sabotage] });
    expect(failures).toMatchObject([{ promise }]);
    expect(failures[0]!.moves.length).toBeLessThan(6);
    expect(report(failures[0]!)).toContain(`--first ${failures[0]!.seeds[0]} `);
  });

  it("breaks Ended if the shared steps leave the other user's password", async () => {
    const sabotage = [
      { file: "rotators/two-users.ts", replace: /\? "end" : "keep"|\? "keep" : "end"/g, with: '? "keep" : "keep"' },
    ];
    const { failures } = await simulate(
      { first: 1, count: 500, shape: "mongodb", only: "Ended", failures: 1 },
      { sabotage },
    );
    expect(failures).toMatchObject([{ promise: "Ended" }]);
  });

  it("breaks Kept if a lone user on MariaDB does not keep its current password", async () => {
    const sabotage = [{ file: "rotators/mysql/mariadb/passwords.ts", replace: /, \.\.\.kept\]/, with: "]" }];
    const { failures } = await simulate(
      { first: 1, count: 500, shape: "mariadb", only: "Kept", failures: 1 },
      { sabotage },
    );
    expect(failures).toMatchObject([{ promise: "Kept" }]);
  });
});
