import { afterEach, expect, it, vi } from "vitest";
import { subcommand } from "../../src/cli/command.js";
import { root } from "../../src/cli/commands/index.js";

afterEach(() => vi.restoreAllMocks());

it.each([
  [{ status: "published", rollout: "deployment/api is restarting" }, 0, "is not rolled out yet: deployment/api"],
  [{ status: "failed", error: "denied" }, 1, "the request is applied, but"],
])("tells of a target that is not up to date after an approved request (%#)", async (outcome, exit, words) => {
  const written = [];
  for (const stream of [process.stdout, process.stderr])
    vi.spyOn(stream, "write").mockImplementation((text) => written.push(text) > 0);
  const decided = { status: "applied", notices: [], published: [{ environment: "p/a", name: "api", ...outcome }] };
  const session = { connect: async () => ({ approveRequest: async () => decided }) };
  const { action } = await subcommand(await subcommand(root, "review"), "approve");
  expect(await action({ args: ["1"], flags: {}, session })).toBe(exit);
  expect(written.join("")).toContain(words);
});
