import { execFileSync, spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { afterEach, beforeEach, describe, expect, it } from "vitest";
import { HOUR } from "../../../src/common/duration.js";
import { file } from "../../../src/publish/targets/file.js";
import { closedHost, contextAt, leaseLost, stallingAt } from "../../support/plug-in-context.js";
import { movableClock, scratch } from "../../support/scratch.js";

describe("the file target", () => {
  let folder: string;
  let path: string;
  beforeEach(() => {
    folder = fs.mkdtempSync(join(tmpdir(), "lockkeeper-file-"));
    path = join(folder, "key");
  });
  afterEach(() => fs.rmSync(folder, { recursive: true }));
  const contents = () => fs.readdirSync(folder).map((name) => [name, fs.readFileSync(join(folder, name), "utf8")]);

  it("makes private folders and a private file with the exact bytes", async () => {
    const deep = join(folder, "a/b", "k".repeat(255));
    await file.publish({ path: deep, value: "é\r\n\udcff" }, contextAt());
    expect(fs.readFileSync(deep, "hex")).toBe("c3a90d0aff");
    expect([join(folder, "a"), deep].map((each) => fs.statSync(each).mode & 0o777)).toEqual([0o700, 0o600]);
  });

  it("changes the mode of no folder that was there, though the path leads back to it", async () => {
    fs.chmodSync(folder, 0o755);
    await file.publish({ path: `${folder}/a/../b/key`, value: "x" }, contextAt());
    expect([folder, join(folder, "b")].map((each) => fs.statSync(each).mode & 0o777)).toEqual([0o755, 0o700]);
  });

  it("compares the content alone, and creates nothing", async () => {
    const compare = (value, context = contextAt()) => file.compare!({ path, value }, context);
    expect([await compare("one"), contents()]).toEqual(["absent", []]);
    fs.writeFileSync(path, "one", { mode: 0o644 });
    expect([await compare("one"), await compare("two"), await compare("")]).toEqual(["same", "different", "different"]);
    await expect(compare("one", contextAt(1, { host: closedHost }))).rejects.toThrow();
    await expect(file.compare!({ path: folder, value: "x" }, contextAt())).rejects.toThrow("not a regular file");
  });

  it("leaves an equal file alone unless its mode is to change", async () => {
    await file.publish({ path, value: { b: 1, a: 2 } }, contextAt(1));
    const { ino } = fs.statSync(path);
    await file.publish({ path, value: { a: 2, b: 1 } }, contextAt(2));
    expect(fs.statSync(path).ino).toBe(ino);
    fs.chmodSync(path, 0o644);
    expect(await file.inspect!({ path }, contextAt())).toMatchObject([{ severity: "warning" }]);
    await file.publish({ path, value: { a: 2, b: 1 }, mode: "600" }, contextAt(3));
    expect(fs.statSync(path).mode & 0o777).toBe(0o600);
  });

  const root = process.getuid!() === 0;
  const accessOf = (each = path) => {
    const { uid, gid, mode } = fs.statSync(each);
    return [uid, gid, mode & 0o7777];
  };
  async function asUser(id, work, mode = 0o777) {
    fs.chmodSync(folder, mode);
    process.seteuid!(id);
    try {
      return await work();
    } finally {
      process.seteuid!(0);
    }
  }

  it("keeps the owner, group and mode", async () => {
    fs.writeFileSync(path, "old");
    if (root) fs.chownSync(path, 0, 65534);
    fs.chmodSync(path, 0o640);
    const before = accessOf();
    expect(await file.inspect!({ path }, contextAt())).toEqual([]);
    await file.publish({ path, value: "new" }, contextAt());
    expect([accessOf(), contents()]).toEqual([before, [["key", "new"]]]);
  });

  it.runIf(root)("gives the owner, group and mode, with a way through new folders", async () => {
    const deep = join(folder, "a/b/key");
    await file.publish({ path: deep, value: "x", owner: 1234, group: "root", mode: "0440" }, contextAt(1));
    expect([accessOf(deep), accessOf(join(folder, "a"))[2]]).toEqual([[1234, 0, 0o440], 0o711]);
    await file.publish({ path: deep, value: "x", owner: "root", group: "4321" }, contextAt(2));
    expect(accessOf(deep)).toEqual([0, 4321, 0o440]);
  });

  it.each([
    [{ group: "no-such-group" }, "no group no-such-group"],
    [{ owner: "no-such-user" }, "no user no-such-user"],
    [{ mode: 640 }, "in quotes"],
    [{ mode: "4755" }, "in quotes"],
    [{ mode: "0200" }, "let the owner read"],
  ])("refuses %j in the dry run as in the run", async (more, message) => {
    const inputs = { path, value: "x", ...more };
    await expect(file.publish(inputs, contextAt())).rejects.toThrow(message);
    expect(await file.inspect!(inputs, contextAt())).toMatchObject([
      { severity: "error", message: expect.stringContaining(message) },
    ]);
    expect(contents()).toEqual([]);
  });

  it.runIf(root)("refuses to drop a group that this user may not give", async () => {
    fs.writeFileSync(path, "old", { mode: 0o640 });
    fs.chownSync(path, 1234, 4321);
    await asUser(1234, async () => {
      await expect(file.publish({ path, value: "new" }, contextAt())).rejects.toThrow("the group 4321");
      expect(await file.inspect!({ path }, contextAt())).toMatchObject([{ severity: "error" }]);
    });
    expect(contents()).toEqual([["key", "old"]]);
  });

  /** Root in a container may lack the right to mount or to mark a file. */
  const tries = (...command) => spawnSync(command[0], command.slice(1)).status === 0;
  async function expectForetoldRefusal(reason) {
    const inputs = { path, value: "new" };
    expect(await file.inspect!(inputs, contextAt())).toMatchObject([
      { severity: "error", message: expect.stringContaining(reason) },
    ]);
    expect(contents()).toEqual([[basename(path), "old"]]);
    await expect(file.publish(inputs, contextAt())).rejects.toThrow(`cannot write ${path}`);
    expect(fs.readFileSync(path, "utf8")).toBe("old");
  }

  it.for(["key", "a key\\"])("foretells that the mounted file %j cannot be replaced", async (name, { skip }) => {
    path = join(folder, name);
    fs.writeFileSync(path, "old");
    skip(!tries("mount", "--bind", path, path), "this user may not mount");
    await expectForetoldRefusal("it is a mount").finally(() => execFileSync("umount", [path]));
  });

  it.for([
    ["file", "i", "immutable"],
    ["file", "a", "append-only"],
    ["folder", "i", "immutable"],
    ["folder", "a", "append-only"],
  ])("foretells the refusal of a %s with chattr +%s", async ([what, flag, mark], { skip }) => {
    fs.writeFileSync(path, "old");
    const marked = what === "file" ? path : folder;
    skip(!tries("chattr", `+${flag}`, marked), "this user may not mark a file");
    await expectForetoldRefusal(`is marked ${mark}`).finally(() => execFileSync("chattr", [`-${flag}`, marked]));
  });

  it.runIf(root)("foretells whose file can be replaced in a sticky folder", async () => {
    fs.writeFileSync(path, "old");
    fs.chmodSync(path, 0o666);
    const inputs = { path, value: "new", owner: 1234, mode: "0600" };
    const verdicts = (id) =>
      asUser(
        id,
        async () => [
          (await file.inspect!(inputs, contextAt())).map(({ message }) => message).join(),
          await file.publish(inputs, contextAt()).catch(({ code }) => code),
        ],
        0o1777,
      );
    expect(await verdicts(1234)).toEqual([expect.stringContaining("in a sticky folder"), "service-denied"]);
    expect(contents()).toEqual([["key", "old"]]);
    fs.chownSync(path, 1234, 0);
    expect(await verdicts(1234)).toEqual(["", undefined]);
    expect(contents()).toEqual([["key", "new"]]);
  });

  /** Lets user 1234 read and the group do nothing, in the kernel's form, since setfacl is seldom installed. */
  const ACL = "02000000 01000600ffffffff 02000400d2040000 04000000ffffffff 10000400ffffffff 20000000ffffffff";
  const setAcl = (each, kind) =>
    tries(
      "python3",
      "-c",
      `import os, sys; os.setxattr(sys.argv[1], "system.posix_acl_${kind}", bytes.fromhex("${ACL}"))`,
      each,
    );
  const readers = () =>
    [
      { uid: 1234, gid: 1234 },
      { uid: 4321, gid: 0 },
    ].map((user) => spawnSync("cat", [path], user).stdout.toString());

  it("keeps an ACL, and does not give its rights to the group once it is lost", async ({ skip }) => {
    fs.chmodSync(folder, 0o755);
    fs.writeFileSync(path, "old");
    skip(!root || !setAcl(path, "access"), "this user cannot try an ACL");
    const inputs = { path, value: "new" };
    expect(await file.inspect!(inputs, contextAt())).toEqual([]);
    await file.publish(inputs, contextAt());
    expect(readers()).toEqual(["new", ""]);

    const later = contextAt(2, { remembered: await file.remember!(inputs, contextAt()) });
    fs.rmSync(path);
    expect(await file.inspect!(inputs, later)).toMatchObject([{ severity: "error" }]);
    await expect(file.publish(inputs, later)).rejects.toThrow("its ACL with it");
    expect(contents()).toEqual([]);
    setAcl(folder, "default");
    await file.publish(inputs, later);
    expect(readers()).toEqual(["new", ""]);
  });

  it("is put back by the worker with the access that it last had, and a new path starts private", async () => {
    const [advance, keeper] = [movableClock(), await scratch()];
    const definition = (at) => `values: {a: 1}\npublish: {it: {file: {path: ${at}, value: x}}}`;
    const watch = () => {
      advance(2 * HOUR);
      return keeper.work({ once: true });
    };
    fs.writeFileSync(path, "old");
    fs.chmodSync(path, 0o640);
    if (root) fs.chownSync(path, 1234, 4321);
    await keeper.create("p/app", definition(path));
    for (const mode of [undefined, 0o440]) {
      if (mode) {
        fs.chmodSync(path, mode);
        await watch();
      }
      const before = accessOf();
      fs.rmSync(path);
      await watch();
      expect([accessOf(), contents()]).toEqual([before, [["key", "x"]]]);
    }
    await keeper.save("p/app", definition(`${path}-2`));
    expect(accessOf(`${path}-2`)).toEqual([process.getuid!(), process.getgid!(), 0o600]);
  });

  it("replaces what a link points to, and keeps its owner", async () => {
    fs.writeFileSync(join(folder, "real"), "old");
    if (process.getuid!() === 0) fs.chownSync(join(folder, "real"), 1234, 1234);
    fs.symlinkSync("real", path);
    const { uid } = fs.statSync(path);
    await file.publish({ path, value: "new" }, contextAt());
    expect([fs.readlinkSync(path), fs.readFileSync(path, "utf8"), fs.statSync(path).uid]).toEqual(["real", "new", uid]);
  });

  it.each(["newer", "first"])("does not let a stalled runner replace %j, published meanwhile", async (value) => {
    await file.publish({ path, value: "first" }, contextAt(1));
    const stalled = stallingAt(2, () => file.publish({ path, value }, contextAt(3)));
    await expect(file.publish({ path, value: "older" }, stalled)).rejects.toMatchObject({ code: "superseded" });
    expect(contents()).toEqual([["key", value]]);
  });

  it("leaves nothing behind without the lock or the capability, or after a dry run", async () => {
    await expect(file.publish({ path, value: "x" }, contextAt(1, { assertHeld: leaseLost }))).rejects.toThrow(
      "took over",
    );
    await expect(file.publish({ path, value: "x" }, contextAt(1, { host: closedHost }))).rejects.toThrow("no files");
    expect(await file.inspect!({ path: join(path, "a/b") }, contextAt())).toEqual([]);
    expect(contents()).toEqual([]);
  });

  it("refuses what is not a file", async () => {
    fs.symlinkSync("nothing", path);
    await expect(file.publish({ path, value: "x" }, contextAt())).rejects.toThrow("a link to nothing");
    expect(await file.compare!({ path, value: "x" }, contextAt())).toBe("absent");
    expect(await file.inspect!({ path: folder }, contextAt())).toMatchObject([
      { severity: "error", message: `${folder} is not a regular file` },
    ]);
    expect(file.check!({ path: "relative" })).toEqual([expect.stringContaining("absolute")]);
  });
});
