import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { trustedHost } from "../../src/contract/host.js";
import { reveal } from "../../src/contract/marked.js";
import { command } from "../../src/rotators/command.js";
import { serverHost } from "../../src/server/host-policy.js";
import { plainRotatorContract } from "../../src/testing/index.js";
import { scratchFolder } from "../support/scratch.js";
import { ENVIRONMENT, sceneOf } from "./hostile/table.js";
import { closedHost, inspect, itKeepsTheContract, refusal, rehearse } from "./rehearse.js";
import { commandTarget } from "./targets/command.js";

describe("the command rotator", () => {
  const context = { environment: "a/b", path: "key", rotationId: "r-1", signal: new AbortController().signal };
  const rotate = async (inputs, state: any = null, host = trustedHost) =>
    reveal<any>(await command.rotate(inputs, state, { ...context, host }));
  const shell = (script) => ["sh", "-c", script];

  itKeepsTheContract(() => commandTarget());
  for (const { name, run } of plainRotatorContract(() => commandTarget({ stepped: false }))) {
    it(`contract, plain: ${name}`, run);
  }

  it("gives the program the request, the state and the rotation id, and keeps the former credential", async () => {
    expect(await rotate({ command: ["cat"], request: { x: 1 } }, { current: "two", previous: "one" })).toEqual({
      current: {
        step: "rotate",
        rotationId: "r-1",
        environment: "a/b",
        path: "key",
        request: { x: 1 },
        current: "two",
        previous: "one",
      },
      previous: "two",
    });
  });

  it("sorts a failed sign-in by exit status, obeys inspect, and does not believe a retire that ended nothing", async () => {
    const { run, inputs } = await rehearse(commandTarget());
    Object.assign(inputs, { steps: ["apply", "verify", "retire", "inspect"], timeout: "1s" });
    const reasons = { 1: undefined, 111: "refused", 112: "wrong-credential", 113: "busy", 114: "unreachable" };
    for (const [status, reason] of Object.entries(reasons)) {
      inputs.command = shell(`exit ${status}`);
      expect((await run.steps.verify(run.step(), "key").catch((error) => error)).reason).toBe(reason);
    }
    inputs.command = shell(`grep -q '"endSessions":true' && echo '[{"severity":"error","message":"no","fix":"x"}]'; :`);
    await run.prepare();
    await expect(run.prepare({ revoke: { endSessions: true } })).rejects.toMatchObject(refusal(/^no\./));
    await expect(run.steps.checkAccess(run.step({ revoke: { endSessions: true } }))).rejects.toThrow(/^no\./);
    await expect(run.steps.retire(run.step(), "key")).rejects.toThrow("still signs in");
  });

  it("runs the program in the manual", async () => {
    const server = createServer(({ headers }, response) =>
      response.end(JSON.stringify({ key: `${headers.authorization} ${headers["idempotency-key"]}` })),
    );
    onTestFinished(() => void server.close());
    await once(server.listen(0, "127.0.0.1"), "listening");
    const [, program] = readFileSync("docs/rotators.md", "utf8").match(/```js\n(#!.*?)```/s)!;
    const request = { url: `http://127.0.0.1:${(server.address() as any).port}`, adminKey: "admin" };
    expect(await rotate({ command: [process.execPath, "--input-type=module", "-e", program], request })).toEqual({
      current: { key: "Bearer admin r-1" },
    });
  });

  it("offers only the steps that its inputs list", () => {
    expect(command.steps!({ command: ["x"] })).toBeUndefined();
    const [bare, retiring] = [[], ["retire"]].map((more) => ({ command: ["x"], steps: ["apply", "verify", ...more] }));
    expect(command.steps!(bare!)).not.toHaveProperty("retire");
    expect([bare, retiring].map((inputs) => command.steps!(inputs!)!.applyEndsPrevious(inputs!))).toEqual([
      true,
      false,
    ]);
    expect(command.check!({ command: ["x"], steps: ["apply"] })).toEqual([expect.stringContaining("apply and verify")]);
  });

  it("passes the plan and the fence on, and no request to verify", async () => {
    const steps = ["prepare", "apply", "verify"];
    const inputs = { command: ["cat"], steps, request: "managing" };
    const { run } = await rehearse({ rotator: command, inputs });
    const plan = await run.prepare();
    expect(plan).toMatchObject({ step: "prepare", request: "managing", firstUse: true, force: false });
    expect(await run.steps.apply(run.step({ fence: 7 }), plan)).toMatchObject({ step: "apply", plan, fence: 7 });
    await run.steps.verify(run.step({ inputs: { ...inputs, command: shell("! grep -q request") } }), "key");
  });

  it("foretells exactly whether a program starts, and why not", async () => {
    const cwd = mkdtempSync(join(tmpdir(), "lockkeeper-command-"));
    onTestFinished(() => rmSync(cwd, { recursive: true }));
    writeFileSync(join(cwd, "runs"), "#!/bin/sh\necho 1", { mode: 0o755 });
    writeFileSync(join(cwd, "text"), "#!/bin/sh\necho 1", { mode: 0o644 });
    mkdirSync(join(cwd, "folder"));
    const outcomes = new Set();
    for (const program of ["runs", "text", "folder", "none"].flatMap((name) => [name, `./${name}`, join(cwd, name)])) {
      for (const place of [{}, { cwd }, { cwd: join(cwd, "none") }, { env: { PATH: `/none:${cwd}` } }]) {
        const inputs = { command: [program], ...place };
        const foretold = await command.preflight!(inputs, { ...context, host: trustedHost });
        const met = await rotate(inputs).then(
          () => undefined,
          ({ message }) => message,
        );
        expect(foretold[0]?.message, JSON.stringify(inputs)).toBe(met);
        outcomes.add(met?.match(/not found|not executable|does not exist/)[0]);
      }
    }
    expect(outcomes.size).toBe(4);
  });

  it("reads findings and counts of sessions", async () => {
    const inputs: any = { steps: ["apply", "verify", "inspect", "endSessions"] };
    const { run } = await rehearse({ rotator: command, inputs });
    const finding = { severity: "warning", message: "m", fix: "f" };
    inputs.command = ["echo", JSON.stringify([finding])];
    expect(await inspect(run)).toEqual([finding]);
    inputs.command = ["echo", "3"];
    expect(await run.steps.endSessions(run.step())).toBe(3);
    await expect(inspect(run)).rejects.toThrow("list of {severity, message, fix}");
  });

  it("refuses a survey that it cannot read, and tells endSessions what has ended", async () => {
    const inputs: any = { steps: ["apply", "verify", "survey", "endSessions"] };
    const { run } = await rehearse({ rotator: command, inputs });
    inputs.command = ["echo", '{"fence":7}'];
    expect(await run.steps.survey(run.step())).toEqual({ fence: 7 });
    for (const output of ["", "[]", '{"fence":"7"}', '{"hasOthers":1}', '{"others":true}']) {
      inputs.command = ["echo", output];
      await expect(run.steps.survey(run.step())).rejects.toMatchObject({ code: "command-output" });
    }
    inputs.command = shell("cat >&2; exit 1");
    const { message } = await run.steps.endSessions(run.step({ store: "s-1" }), ["hush-1"]).catch((error) => error);
    expect(message).toMatch(/"store":"s-1".*"ended":\["\[secret\]"\]/);
  });

  it("is sure that nothing changed only after status 111, or when the program never ran", async () => {
    await expect(rotate({ command: shell("echo busy >&2; exit 111") })).rejects.toMatchObject(refusal(/busy/));
    await expect(rotate({ command: ["./no-such-program"] })).rejects.toMatchObject(refusal(/not found/));
    await expect(rotate({ command: shell("exit 1") })).rejects.toMatchObject({ code: "command-failed" });
  });

  it.each(["true", "echo done", "kill -9 $$"])("is in doubt after `%s`", async (script) => {
    await expect(rotate({ command: shell(script) })).rejects.toMatchObject({ code: "in-doubt" });
  });

  it("blanks what it gave the program in an error", async () => {
    const inputs = { command: shell('cat >&2; echo "$KEY" >&2; exit 1'), request: "hush-1", env: { KEY: "hush-2" } };
    const { message } = await rotate(inputs, { current: { key: "hush-3" } }).catch((error) => error);
    expect(message).toContain('"request":"[secret]"');
    expect(message).not.toContain("hush");
  });

  it("is not said to be refused where its program may not run, or is gone", async () => {
    const scene = await sceneOf(await commandTarget());
    await scene.save();
    expect(await scene.keeper.turn(ENVIRONMENT)).toEqual({ it: "succeeded" });
    const expectUntried = async (keeper, why: string) => {
      const { problems, rotators } = await keeper.status({ verify: true });
      const message = expect.stringMatching(`^the current credential was not tried: ${why}`);
      expect(problems).toMatchObject([{ kind: "unverified", path: "it", message }]);
      expect(rotators[0].verified.current).toBeUndefined();
    };
    const policy = vi.spyOn(trustedHost, "require").mockImplementation(serverHost({}).require);
    await expectUntried(scene.keeper, "this server does not").finally(() => policy.mockRestore());
    vi.stubEnv("PATH", scratchFolder());
    onTestFinished(() => void vi.unstubAllEnvs());
    await expectUntried(scene.keeper, "cannot run");
  });

  it("needs the commands capability to rotate, and none to open", async () => {
    await expect(rotate({ command: ["true"] }, null, closedHost)).rejects.toThrow("no commands");
    const { run } = await rehearse(commandTarget());
    await expect(run.prepare({ host: closedHost })).rejects.toThrow("no commands");
    const opened = await command.open({ command: ["true"] }, { current: "k" }, { ...context, host: closedHost });
    expect(JSON.stringify(opened)).toBe('{"current":"[secret]"}');
  });
});
