import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, it } from "vitest";
import { bindArguments, locate, readWords } from "../../src/cli/arguments.js";
import { root } from "../../src/cli/commands/index.js";
import { Cli, cliEntry } from "../support/cli.js";

async function read(line) {
  const { command, names, words } = await locate(root, line.split(" "));
  const sorted = readWords(command, words);
  return { names, flags: sorted.flags, ...bindArguments(command, sorted) };
}

describe("arguments", () => {
  it.each([
    ["env --env a get p", { names: ["env", "get"], environment: "a", args: ["p"] }],
    ["--plugin x env ls --plugin=y", { flags: { plugin: ["x", "y"] } }],
    ["open -fjson a@1", { environment: "a@1", flags: { format: "json" } }],
    ["env set a k -1.5 --secret=false", { args: ["k", "-1.5"], flags: { secret: false } }],
    ["env set a k --secret -- --value", { args: ["k", "--value"], flags: { secret: true } }],
    ["env init a -f -", { flags: { file: "-" } }],
    [
      "run -il 1h a -- ls -l --help",
      { args: [["ls", "-l", "--help"]], flags: { interactive: true, lifetime: "1h", help: false } },
    ],
    ["env version tag a@stable @2", { names: ["env", "version", "tag"], environment: "a@stable", args: ["@2"] }],
    ["env tag a ls x", { names: ["env", "tag"], args: ["ls", "x"] }],
  ])("reads %s", async (line, expected) => expect(await read(line)).toMatchObject(expected));

  it.each([
    ["env get", "ENV is missing"],
    ["env set a", "PATH is missing"],
    ["env set a k marker marker", "too many arguments"],
    ["env set a k -marker", "unknown flag"],
    ["env set a k --marker=marker", "unknown flag"],
    ["env set a k v --secrte", 'did you mean "--secret"?'],
    ["env set a k --secret=marker", "--secret takes no value"],
    ["env set a k v --secret --plaintext", "cannot be used together"],
    ["env set a k v --description marker", "--description needs --draft"],
    ["apply . --description marker", "--description needs --draft"],
    ["env rotate a --end-sessions --revoke=false", "--end-sessions needs --revoke"],
    ["audit --head marker", "--head needs --verify"],
    ["run a --signal HUP -- true", "--signal needs --watch"],
    ["env set a@1 k v", "takes no @version"],
    ["env adopt a db marker", "too many arguments"],
    ["env version rollback a", "name a version"],
    ["open a -f marker", "must be one of json"],
    ["open a -f", "needs a value"],
    ["open a --constructor", "unknown flag --constructor"],
    ["env ls --password=marker", "unknown flag --password"],
  ])("refuses %s", async (line, message) => {
    const error = await read(line).catch((thrown) => thrown);
    expect(error).toMatchObject({ code: "usage", message: expect.stringContaining(message) });
    expect(error.message).not.toContain("marker");
  });
});

describe("the program", () => {
  const cli = new Cli();

  it("prints help and its version, exits with 2 on wrong usage, and makes no store for any of it", async () => {
    expect(await cli.ok([])).toMatch(/^Usage: lockkeeper COMMAND.*\n {2}run +Run a program/s);
    expect(await cli.ok(["help", "env", "rotate"])).toContain("--resolve keep|retry");
    expect(await cli.ok(["--version"])).toMatch(/^\d+\.\d+\.\d+/);
    expect(await cli.run(["env", "rotat"])).toMatchObject({
      status: 2,
      stdout: "",
      stderr: expect.stringContaining('"rotate"?'),
    });
    expect(await cli.ok(["completion", "words", "--", "open", ""])).toBe("");
    expect(existsSync(cli.home)).toBe(false);
  });

  it("is quiet when its reader goes away, and fails when its output cannot be written", async () => {
    await cli.init("big", `values: {a: ${"x".repeat(300_000)}}`);
    expect(await cli.shell("set -o pipefail; lockkeeper open big | head -c 1")).toMatchObject({
      status: 0,
      stdout: "{",
      stderr: "",
    });
    expect(await cli.shell("lockkeeper open big 1</dev/null")).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/^error: .*\n$/),
    });
  });

  it("does not leave the store's log to grow from one process to the next", async () => {
    await cli.ok(["env", "clone", "big", "bigger"]);
    expect(statSync(join(cli.home, "store.db-wal"), { throwIfNoEntry: false })?.size ?? 0).toBeLessThan(300_000);
  });

  it("loads no package but SQLite's binary to run a program, and caches code that holds no secret", async () => {
    await cli.init("small", "values: {environmentVariables: {S: {fn::secret: zq7marker}}}");
    const spy = cli.write("spy.cjs", 'process.on("exit", () => console.log(Object.keys(require.cache).join("\\n")));');
    const loaded = await cli.ok(["run", "small", "--", "true"], { env: { NODE_OPTIONS: `--require ${spy}` } });
    expect([...new Set(loaded.match(/(?<=node_modules\/)[^/]+(?!.*node_modules)/g))].sort()).toEqual(["@libsql"]);
    const cache = join(dirname(cliEntry()), "cache");
    const name = readdirSync(cache).find((file) => file.endsWith("-run"));
    expect(readFileSync(join(cache, name), "latin1")).not.toMatch(/zq7marker|hunter2|AGE-SECRET-KEY-1/);
  });

  it("has all that `run` and `open` can call in their own bundle, and not the code of a dry run", () => {
    const [all, opening] = ["all.js", "opening.js"].map((name) =>
      readFileSync(join(dirname(cliEntry()), name), "latin1"),
    );
    const beside = [...opening.matchAll(/(?:importModule|require)\("(\.[^"]*)"/g)].map(([, path]) => path);
    expect(beside.filter((path) => !existsSync(join(dirname(cliEntry()), path)))).toEqual([]);
    expect([all, opening].map((code) => code.includes("rotate other users here"))).toEqual([true, false]);
  });

  it("keeps a secret when nothing is typed at the prompt for a new one", async () => {
    const asked = cli.terminal("lockkeeper env set small environmentVariables.S --secret");
    await asked.until("Value: ");
    asked.child.stdin.write("\r");
    expect(await asked.done).toMatchObject({ status: 1, stdout: expect.stringContaining("nothing was typed") });
    expect(await cli.json(["open", "small", "environmentVariables.S"])).toBe("zq7marker");
  });

  it("uses colour and progress on a terminal only, and no colour under NO_COLOR", async () => {
    await cli.init("keys", "values: {k: {fn::rotate::password: {inputs: {grace: 0s}}}}");
    const script = "lockkeeper env rotate keys; lockkeeper open none";
    const piped = await cli.shell(script);
    expect(piped.stdout + piped.stderr).not.toContain("\x1b");
    expect((await cli.terminal("lockkeeper open none").done).stdout).toContain("\x1b[31m");
    const { stdout } = await cli.terminal(script, { env: { NO_COLOR: "1" } }).done;
    expect([stdout.includes("\r\x1b[K"), stdout.includes("\x1b[31m")]).toEqual([true, false]);
  });

  it("completes commands, flags, formats and environments in bash", async () => {
    const { stdout } = await cli.shell(`eval "$(lockkeeper completion bash)"
      try() { COMP_WORDS=(lockkeeper "$@"); COMP_CWORD=$#; _lockkeeper; echo "\${COMPREPLY[*]}"; }
      try env rota; try env rotate x --re; try open -f d; try run default/k`);
    expect(stdout).toBe("rotate rotations\n--revoke --resolve\ndetailed dotenv dotenv-js\ndefault/keys\n");
  });
});
