import { describe, expect, it, vi } from "vitest";
import { keepTrying, waitUntil } from "../../src/rotators/waiting.js";

const step = (signal = new AbortController().signal) => ({ inputs: { timeout: "1h" }, signal });
const failing = (...messages: string[]) =>
  messages.reduce((attempt, message) => attempt.mockRejectedValueOnce(new Error(message)), vi.fn());

describe("a wait within a step", () => {
  it("gives the first success", async () => {
    expect(await keepTrying(step(), failing("one", "two").mockResolvedValue("done"))).toBe("done");
  });

  it("stops at a failure that will not pass", async () => {
    const mayPass = (error) => error.message === "busy";
    await expect(keepTrying(step(), failing("busy", "denied", "never"), mayPass)).rejects.toThrow("denied");
  });

  it("gives the last answer once its time is over", async () => {
    await expect(keepTrying(step(), failing("one", "two"), undefined, 0)).rejects.toThrow("one");
    expect(await waitUntil(step(), async () => false, 0)).toBe(false);
  });

  it("ends with its step", async () => {
    const aborted = step(AbortSignal.abort());
    await expect(keepTrying(aborted, failing("one", "two"))).rejects.toThrow("one");
    await expect(waitUntil(aborted, async () => false)).rejects.toThrow(/abort/);
  });
});
