// Runs before each test file.
import { vi } from "vitest";
import { skipIdleStackTraces } from "../../src/sluis/plan/program/stack-traces.js";

// Vitest asks for 100 frames, which Pulumi would collect for each of its promises.
Error.stackTraceLimit = 12;
skipIdleStackTraces();

// Vitest waits one second for a condition, which a busy machine can miss, and has no setting for these two.
for (const name of ["waitFor", "waitUntil"] as const) {
  const wait: any = vi[name];
  vi[name] = (check, options = {}) =>
    wait(check, typeof options === "number" ? options : { timeout: 30_000, ...options });
}
