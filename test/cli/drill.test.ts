import { readFileSync } from "node:fs";
import { expect, it, vi } from "vitest";
import { rotateMatching } from "../../src/cli/drill.js";
import { connectStore } from "../../src/client/local.js";
import { Cli } from "../support/cli.js";

const KEY = "  key: {fn::rotate::password: {inputs: {}}}\n";

async function estate() {
  const cli = new Cli();
  await cli.init(
    "common/base",
    "values:\n  token: {fn::secret: static}\n  salt: {fn::rotate::password: {inputs: {}}}\n",
  );
  await cli.init("shop/web", `imports: [common/base]\nvalues:\n${KEY}`);
  await cli.init("shop/api", `values:\n${KEY}`);
  await cli.init("blog/web", `values:\n${KEY}`);
  return cli;
}

it("rotates what a pattern matches, and names what is in reach and was not rotated", async () => {
  const cli = await estate();
  const { status, stdout, stderr } = await cli.run(["env", "rotate", "shop/*"]);
  expect([status, stderr]).toEqual([0, expect.stringContaining("[2/2]")]);
  expect(stdout.split("\n")).toEqual([
    "Rotated (2):",
    "  shop/api: key",
    "  shop/web: key",
    "Not rotated: static secrets in reach, to change by hand (1):",
    "  common/base: token",
    "Not rotated: rotators in reach that the patterns leave out (1):",
    "  common/base: salt",
    "",
  ]);
  expect((await cli.json(["open", "blog/web"])).key).toEqual({});
});

it("goes on past a failure and exits 1, and takes a mistyped pattern for an error before it rotates anything", async () => {
  const cli = await estate();
  const mistyped = await cli.run(["env", "rotate", "shop/*", "blgo/*"]);
  expect([mistyped.status, mistyped.stderr]).toEqual([1, expect.stringContaining("blgo/*")]);
  expect((await cli.json(["open", "shop/api"])).key).toEqual({});

  // Its grace now refuses a third rotation.
  for (const _ of [1, 2]) await cli.ok(["env", "rotate", "shop/api"]);
  const { status, stdout } = await cli.run(["env", "rotate", "shop/*", "--json"]);
  expect([status, JSON.parse(stdout)]).toMatchObject([
    1,
    { ok: false, rotated: [{ environment: "shop/web" }], failed: [{ environment: "shop/api" }] },
  ]);
});

it("accounts for every environment when one fails in a way that nobody foresaw", async () => {
  const store = await connectStore({ home: new Cli().home });
  for (const name of ["shop/api", "shop/web"]) await store.create(name, `values:\n${KEY}`);
  const rotate = (name, options) =>
    name === "shop/api" ? Promise.reject(new TypeError("odd")) : store.rotate(name, options);
  const [stdout, stderr] = [process.stdout, process.stderr].map((stream) =>
    vi.spyOn(stream, "write").mockReturnValue(true),
  );
  try {
    const drill = (...patterns) =>
      rotateMatching({ ...store, rotate }, patterns, {}, { json: true }, new AbortController().signal);
    await expect(drill("shop/*", "shop/web@1")).rejects.toThrow("leave out @VERSION");
    expect(await drill("shop/*")).toBe(1);
    expect(JSON.parse(stdout.mock.lastCall[0])).toMatchObject({
      rotated: [{ environment: "shop/web" }],
      failed: [{ environment: "shop/api", message: "odd" }],
    });
  } finally {
    for (const spy of [stdout, stderr]) spy.mockRestore();
    await store.close();
  }
});

it("overwrites a file that someone changed only when a person approves", async () => {
  const cli = new Cli();
  const path = cli.write("key", "");
  await cli.init("shop/web", `values:\n${KEY}publish:\n  app:\n    file: {path: ${path}, value: "\${key.current}"}\n`);
  await cli.ok(["env", "rotate", "shop/web"]);
  cli.write("key", "by hand");
  await cli.run(["worker", "--once"]);
  expect((await cli.run(["status"])).status).toBe(1);

  expect(await cli.ok(["env", "approve", "shop/web", "--dry-run"])).toContain("app");
  expect(readFileSync(path, "utf8")).toBe("by hand");
  await cli.ok(["env", "approve", "shop/web"]);
  expect(readFileSync(path, "utf8")).toBe((await cli.json(["open", "shop/web"])).key.current);
  await cli.ok(["status"]);
});

it("fails after a leak for a removed rotator, and lists providers and the secrets of tagged revisions", async () => {
  const cli = new Cli();
  const provider = "  vault: {fn::open::command: {command: [echo, '1']}}\n";
  await cli.init("shop/web", `values:\n${KEY}${KEY.replace("key", "gone")}${provider}  old: {fn::secret: static}\n`);
  await cli.ok(["env", "rotate", "shop/web"]);
  await cli.ok(["env", "version", "tag", "shop/web@prod"]);
  for (const path of ["old", "gone"]) await cli.ok(["env", "rm", "shop/web", path]);

  expect((await cli.run(["env", "rotate", "shop/*", "--revoke", "--dry-run"])).status).toBe(1);
  const { status, stdout } = await cli.run(["env", "rotate", "shop/*", "--revoke", "--json"]);
  expect([status, JSON.parse(stdout)]).toMatchObject([
    1,
    {
      revoked: [{ path: "key" }],
      failed: [{ message: expect.stringContaining("env rotate shop/web gone --resolve forget") }],
      staticSecrets: [{ environment: "shop/web@prod", path: "old" }],
      providers: [{ environment: "shop/web", path: "vault" }, { environment: "shop/web@prod" }],
    },
  ]);
  await cli.ok(["env", "rotate", "shop/web", "gone", "--resolve", "forget"]);
  await cli.ok(["env", "rotate", "shop/*", "--revoke"]);
});
