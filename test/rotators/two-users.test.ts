// The shared steps, on a directory in memory, for each thing that a target may or may not be able to do.
import { describe, expect, it } from "vitest";
import { SignInFailed } from "../../src/contract/steps.js";
import { ROTATE_USERS_SCHEMA, twoUserFaults } from "../../src/rotators/database.js";
import { fingerprint } from "../../src/rotators/marker.js";
import { defineTwoUserRotator } from "../../src/rotators/two-users.js";
import { inspect, itKeepsTheContract, refusal, rehearse } from "./rehearse.js";

function directory({ showsHashes = true, keepsMarkers = true, ...abilities } = {}) {
  const users = Object.fromEntries(["a", "b"].map((name) => [name, { password: "", marker: { fence: 0 } }]));
  const server = { users, sessions: 0, behind: [] as any[], dropsWrites: false };
  const works = ({ username, password }) => users[username]?.password === password;
  const rotator = defineTwoUserRotator<any, any>({
    description: "Two users in memory.",
    example: "values:\n  it:\n    fn::rotate::pair:\n      inputs: { rotateUsers: { username1: a, username2: b } }\n",
    inputs: { type: "object", properties: { rotateUsers: ROTATE_USERS_SCHEMA }, required: ["rotateUsers"] },
    check: (inputs) => twoUserFaults(inputs, "manager", "manager"),
    claim: (_inputs, username) => `pair://memory/${username}`,
    managerOf: () => ({ username: "manager", password: "x" }),
    connectionFix: "none",
    ...abilities,
    async signIn(_step, login) {
      if (!works(login)) throw new SignInFailed("wrong-credential", "wrong password");
    },
    asManager: (_step, work) =>
      work({
        read: async (username) =>
          users[username] && {
            username,
            marker: keepsMarkers ? users[username].marker : undefined,
            stamp: showsHashes ? users[username].password : undefined,
          },
        holds: ({ stamp }, password) => (showsHashes ? stamp === password : undefined),
        async write({ username }, { password = users[username].password, marker }) {
          if (!server.dropsWrites) users[username] = { password: password ?? "", marker };
          return true;
        },
        release: () => "release it",
        create: () => "create it",
        faultsOf: () => [],
        compare: () => [],
        awaitReplicas: async () => server.behind,
        sessions: { count: async () => server.sessions, obstacles: async () => [], end: async () => 0 },
      }),
  });
  const live = () => Object.values(users).flatMap(({ password }) => password || []);
  return { rotator, inputs: { rotateUsers: { username1: "a", username2: "b" } }, works, live, server };
}

describe("a rotator of two users", () => {
  itKeepsTheContract(() => directory({ removesPasswords: true }), "passwords can be removed");
  itKeepsTheContract(() => directory(), "passwords are overwritten");
  itKeepsTheContract(() => directory({ showsHashes: false }), "hashes are hidden");
  itKeepsTheContract(() => directory({ showsHashes: false, keepsMarkers: false }), "nothing is shown or kept");

  it("does not take over a user that someone is signed in as, unless forced", async () => {
    const { run, server } = await rehearse(directory());
    Object.assign(server, { sessions: 2 }).users.a.password = "theirs";
    await expect(run.prepare()).rejects.toMatchObject(refusal(/"a" has 2 open sessions/));
    expect(await inspect(run, { force: true })).toEqual([]);
  });

  it("never reports a refusal once it has written", async () => {
    const { run, server } = await rehearse(directory());
    const plan = await run.prepare();
    server.behind = [{ severity: "error", message: "a replica lags", fix: "wait" }];
    await expect(run.apply(plan)).rejects.toMatchObject({ code: "target-failed" });
  });

  it("lets a replica fail a revocation without holding the user's slot", async () => {
    const { run, server } = await rehearse(directory());
    await run.rotate(2);
    const { current, previous } = run.state;
    run.state = { current };
    server.behind = [{ severity: "error", message: "a replica lags", fix: "wait" }];
    const revoke = { endSessions: false };
    await expect(run.steps.retire(run.step(), previous)).rejects.toThrow(/may still work: a replica lags/);
    await run.steps.retire(run.step({ revoke }), previous);
    await expect(run.steps.retireOthers(run.step({ revoke }))).rejects.toThrow(/a replica lags/);
  });

  it("does not believe a write that the target does not show", async () => {
    const { run, server } = await rehearse(directory());
    await run.rotate(2);
    server.dropsWrites = true;
    await expect(run.steps.retire(run.step(), run.state.previous)).rejects.toThrow(/does not show it/);
  });

  it("ends a password in a revocation although its marker says that it has ended", async () => {
    const { run, server, works } = await rehearse(directory());
    await run.rotate(2);
    run.state = { current: run.state.current };
    Object.assign(server.users.a, { password: "own" }).marker.password = `ended-${fingerprint("own")}`;
    await run.steps.retireOthers(run.step());
    expect(works({ username: "a", password: "own" })).toBe(false);
  });

  it.each([true, false])("sees an ended account get a password again (removed: %s)", async (removesPasswords) => {
    const { run, server } = await rehearse(directory({ removesPasswords }));
    await run.rotate(2);
    await run.steps.retire(run.step(), run.state.previous);
    run.state = { current: run.state.current };
    expect(await run.steps.revived(run.step())).toEqual([]);
    server.users.a.password = "again";
    expect(await run.steps.revived(run.step())).toEqual(["a"]);
  });
});
