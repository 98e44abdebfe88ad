// Every call of every path that a plan reports as certain, for each way in, is put to the oracle.
import { afterAll, beforeAll, expect, it } from "vitest";
import { runChecks, runGeneralChecks } from "../../../src/sluis/plan/checks/run.js";
import { Estate } from "../../../src/sluis/plan/estate/estate.js";
import type { Stack } from "../../../src/sluis/plan/stack.js";
import { verdicts } from "./oracle.js";
import { faultsOf, replayed } from "./replay.js";
import { everything } from "./support.js";
import { job, replacesRestore, WAYS, withAdditions } from "./ways.js";

let sound: Stack;
beforeAll(async () => {
  sound = await everything();
});
afterAll(() => console.info({ ...replayed, questions: verdicts.size }));

function certainIn(estate: Estate) {
  const checks = [...runChecks(estate, estate.installations[0]), ...runGeneralChecks(estate)];
  return checks
    .flatMap(({ findings, exceptions }) => [...findings, ...exceptions])
    .filter(({ status }) => status === "failed");
}

it.each(Object.entries(WAYS))("agrees with the oracle on %s", (_, [additions]) => {
  const estate = new Estate([withAdditions(sound, additions)]);
  expect([...new Set(certainIn(estate).flatMap((each) => faultsOf(estate, each)))]).toEqual([]);
});

it("would notice a call that is not allowed, and a hop that is left out", () => {
  const estate = new Estate([withAdditions(sound, [job(replacesRestore)])]);
  const finding = certainIn(estate).find(({ role }) => role === "job")!;
  const without = new Estate([withAdditions(sound, [job()])]);
  expect([faultsOf(without, finding), faultsOf(estate, { ...finding, path: finding.path.slice(1) })]).toEqual([
    [expect.stringContaining("the oracle refuses job lambda:UpdateFunctionCode")],
    [expect.stringContaining("nothing has led to")],
  ]);
});
