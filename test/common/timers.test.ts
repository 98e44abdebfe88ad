import { setTimeout as sleep } from "node:timers/promises";
import { expect, it, vi } from "vitest";
import { poll } from "../../src/client/poll.js";
import { withDeadline } from "../../src/common/deadline.js";
import { DAY } from "../../src/common/duration.js";

// A timer that overflows is set to 1 ms, and so fires before the longer one that each test waits for.

it("gives work its time under a deadline of a month", async () => {
  expect(await withDeadline("it", 30 * DAY, () => sleep(20, "done"))).toBe("done");
});

it("does not poll without a pause when the interval is a month", async () => {
  const [changedSince, stop] = [vi.fn(async () => false), new AbortController()];
  const options = {
    client: { changedSince },
    interval: 30 * DAY,
    stop: stop.signal,
    reload: vi.fn(),
    onError: vi.fn(),
  };
  const polling = poll({ stamps: {} }, options);
  await sleep(20);
  stop.abort();
  await polling;
  expect(changedSince).not.toHaveBeenCalled();
});
