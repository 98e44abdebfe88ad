import { mkdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { Cli } from "../support/cli.js";

describe("a change that does not reach an importer's target", () => {
  it.each([
    ["version tag shop/base@stable @2", "the tag is set"],
    ["version retract shop/base@1 --replace-with 2", "the revision is retracted"],
    ["version tag rm shop/base@stable --force", "the tag is removed"],
    ["rm shop/base --yes --force", "shop/base is removed"],
  ])("exits with 1 from env %s", async (command, done) => {
    const cli = new Cli();
    const path = join(cli.folder, "region");
    await cli.init("shop/base", "values: {region: north}");
    await cli.ok(["env", "version", "tag", "shop/base@stable"]);
    await cli.ok(["env", "set", "shop/base", "region", "south"]);
    await cli.init(
      "shop/web",
      `imports: [shop/base@stable]\npublish: {app: {file: {path: ${path}, value: "\${region}"}}}`,
    );
    expect(readFileSync(path, "utf8")).toBe("north");
    rmSync(path);
    mkdirSync(path);

    const { status, stderr } = await cli.run(["env", ...command.split(" ")]);
    expect(stderr).toContain(`${done}, but `);
    expect(stderr).toContain("shop/web");
    expect(status).toBe(1);
  });
});
