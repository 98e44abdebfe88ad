import { describe, expect, it } from "vitest";
import { report, simulate } from "./run.js";
import { LEASE_SITUATIONS, SITUATIONS } from "./world.js";

describe("a simulated installation", { timeout: 600_000 }, () => {
  it("keeps every promise", async () => {
    const [{ played, failures, reached }, inGit] = await Promise.all([
      simulate({ first: 1, count: 200 }),
      simulate({ first: 201, count: 100, inGit: true }),
    ]);
    expect([...failures, ...inGit.failures].map(report).join("\n")).toBe("");
    expect(played).toBe(200);
    expect(SITUATIONS.filter((situation) => !reached[situation] && !inGit.reached[situation])).toEqual([]);
  });

  it.each(["mongodb", "rabbitmq", "ldap", "mariadb"] as const)(
    "keeps them with the shared steps of %s",
    async (shape) => {
      const { played, failures } = await simulate({ first: 1, count: 60, shape });
      expect(failures.map(report).join("\n")).toBe("");
      expect(played).toBeGreaterThan(20);
    },
  );

  it("keeps them with leased users", async () => {
    const { failures, reached } = await simulate({ first: 1, count: 100, leases: true });
    expect(failures.map(report).join("\n")).toBe("");
    expect(LEASE_SITUATIONS.filter((situation) => !reached[situation])).toEqual([]);
  });

  it("replays a seed the same, whatever was played before it", async () => {
    const together = await simulate({ first: 1, count: 20, digests: true });
    const apart = await simulate({ first: 11, count: 10, digests: true });
    expect(new Set(Object.values(apart.digests)).size).toBe(10);
    expect(together.digests).toMatchObject(apart.digests);
  });
});
