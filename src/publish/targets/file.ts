import { createHash, randomUUID } from "node:crypto";
import { constants, type Stats } from "node:fs";
import { access, chmod, lstat, mkdir, open, readdir, readFile, realpath, rename, rm, stat } from "node:fs/promises";
import { basename, dirname, isAbsolute, join } from "node:path";
import { pathToFileURL } from "node:url";
import { isLockkeeperError, LockkeeperError, messageOf } from "../../common/errors.js";
import type { Json } from "../../common/json.js";
import { knownInputs } from "../../connectors/inputs.js";
import { type Finding, warning } from "../../contract/finding.js";
import type { Marked } from "../../contract/marked.js";
import type { PluginContext } from "../../contract/plugin.js";
import type { PublishContext, PublishTarget, TargetContext } from "../../contract/publish-target.js";
import type { SchemaObject } from "../../contract/schema.js";
import {
  type Access,
  type AccessInputs,
  accessDrift,
  accessFound,
  accessOf,
  type FoundAccess,
  folderMode,
  giveAccess,
  hasAccess,
} from "./file-access.js";
import { lockingMark } from "./file-attributes.js";
import { bytesOf, type Comparison, defineTarget, exampleOf, findingsOf, VALUE } from "./target.js";

interface Inputs extends AccessInputs {
  path: string;
  value: Json;
}

const NAME_OR_ID = {
  anyOf: [
    { type: "string", pattern: "^\\w[\\w .@$-]*$" },
    { type: "integer", minimum: 0, maximum: 2 ** 32 - 2 },
  ],
} satisfies SchemaObject;

export const file: PublishTarget = defineTarget<Inputs>({
  description: "A file on the machine that rotates, replaced atomically. It keeps its owner, group and mode.",
  example: exampleOf(`
file:
  path: /etc/app/api-key
  value: \${apiKey.current}
`),
  schemas: {
    inputs: {
      type: "object",
      properties: {
        path: { type: "string", minLength: 1, description: "An absolute path." },
        value: VALUE,
        owner: { ...NAME_OR_ID, description: "A user's name or number. By default the file keeps its owner." },
        group: { ...NAME_OR_ID, description: "A group's name or number. By default the file keeps its group." },
        mode: {
          anyOf: [{ type: "string" }, { type: "number" }],
          description: 'In quotes, such as "0640". By default the file keeps its mode, and a new one has 0600.',
        },
      },
      required: ["path", "value"],
      additionalProperties: false,
    },
  },

  check: (inputs: Marked): string[] => faultsOf(knownInputs<Inputs>(inputs)),
  address: ({ path }: Inputs): string => pathToFileURL(path).href,

  async publish(inputs: Inputs, context: PublishContext): Promise<void> {
    context.host.require("files");
    await explained("write", inputs.path, () => replace(inputs, context));
  },

  async compare({ path, value }: Inputs, { host }: PluginContext): Promise<Comparison> {
    host.require("files");
    return explained("read", path, async (): Promise<Comparison> => {
      const stats = await unlessMissing(stat(path));
      if (stats === undefined) return "absent";
      if (!stats.isFile()) throw new LockkeeperError("service-refused", `${path} is not a regular file`);
      const content = bytesOf(value);
      return stats.size === content.length && content.equals(await readFile(path)) ? "same" : "different";
    });
  },

  drift: (inputs: Inputs): Promise<string | undefined> =>
    explained("read", inputs.path, async () => accessDrift(inputs, await stat(inputs.path))),

  inspect: (inputs: Inputs, context: TargetContext): Promise<Finding[]> =>
    findingsOf(`Let this user write in ${dirname(inputs.path)}, and give files that owner and group.`, () => {
      context.host.require("files");
      return explained("write", inputs.path, () => inspect(inputs, context));
    }),

  remember: ({ path }: Inputs): Promise<FoundAccess> =>
    explained("read", path, async () => accessFound(path, await stat(path))),
});

function faultsOf({ path, mode }: Partial<Inputs>): string[] {
  return [
    path !== undefined &&
      (!isAbsolute(path) || path.endsWith("/")) &&
      "path must be the absolute path of a file, since a worker may run in any folder",
    // Unquoted, 0640 and 640 and 416 would be told apart by the YAML version. Reading back takes the owner's r.
    mode !== undefined &&
      !(typeof mode === "string" && /^0?[4-7][0-7]{2}$/.test(mode)) &&
      'mode must be octal digits in quotes, such as "0640", and let the owner read',
  ].filter((fault) => typeof fault === "string");
}

/** Where to write and for whom. Follows symbolic links, so that the link stays and what it points to is replaced. */
async function locate(
  inputs: Inputs,
  { remembered }: TargetContext,
): Promise<{ path: string; stats?: Stats; wanted: Access }> {
  const [fault] = faultsOf(inputs);
  if (fault) throw new LockkeeperError("invalid", fault);
  const { path } = inputs;
  if ((await unlessMissing(lstat(path))) === undefined) {
    const former = remembered?.path === path ? (remembered as FoundAccess) : undefined;
    return { path, wanted: await accessOf(inputs, former, false) };
  }
  const stats = await unlessMissing(stat(path));
  if (stats?.isFile())
    return { path: await realpath(path), stats, wanted: await accessOf(inputs, await accessFound(path, stats), true) };
  throw new LockkeeperError("service-refused", `${path} is ${stats ? "not a regular file" : "a link to nothing"}`);
}

async function replace(inputs: Inputs, context: PublishContext): Promise<void> {
  const { path, wanted } = await locate(inputs, context);
  const content = bytesOf(inputs.value);
  const folder = dirname(path);
  const made = await makeFolders(folder, folderMode(wanted));
  // Removing an earlier attempt's draft makes its rename fail, should that runner only be stalled.
  const prefix = draftPrefix(path);
  for (const name of await readdir(folder)) {
    const earlier = name.startsWith(prefix) && Number.parseInt(name.slice(prefix.length), 10) < context.version;
    if (earlier) await rm(join(folder, name), { force: true });
  }
  if (!(await holds(path, content, wanted))) {
    const draft = join(folder, `${prefix}${context.version}-${randomUUID()}`);
    try {
      await writeDraft(draft, content, wanted, path);
      await context.assertHeld();
      await rename(draft, path);
    } finally {
      await rm(draft, { force: true });
    }
  }
  // Also for an equal file, which an attempt that crashed may have renamed and not synced.
  for (const each of [folder, ...made.map(dirname)]) await syncFolder(each);
}

/** Returns those that were missing. Only they get the mode, wherever a `..` in the path leads. */
async function makeFolders(folder: string, mode: number): Promise<string[]> {
  if (await unlessMissing(stat(folder))) return [];
  const above = await makeFolders(dirname(folder), mode);
  if ((await mkdir(folder, { recursive: true, mode: 0o700 })) === undefined) return above;
  await chmod(folder, mode);
  return [folder, ...above];
}

function draftPrefix(path: string): string {
  return `.lockkeeper-${createHash("sha256").update(basename(path)).digest("hex").slice(0, 16)}-`;
}

async function holds(path: string, content: Buffer, wanted: Access): Promise<boolean> {
  const stats = await unlessMissing(stat(path));
  return stats?.size === content.length && hasAccess(stats, wanted) && content.equals(await readFile(path));
}

async function writeDraft(draft: string, content: Buffer, wanted: Access, path: string): Promise<void> {
  const handle = await open(draft, "wx", 0o600);
  try {
    await giveAccess(handle, wanted, path);
    await handle.writeFile(content);
    await handle.sync();
  } finally {
    await handle.close();
  }
}

async function syncFolder(folder: string): Promise<void> {
  if (process.platform === "win32") return;
  const handle = await open(folder, "r");
  await handle.sync().finally(() => handle.close());
}

/** Does all but the rename, with a draft of zeros. */
async function inspect(inputs: Inputs, context: TargetContext): Promise<Finding[]> {
  const { path, stats, wanted } = await locate(inputs, context);
  let folder = dirname(path);
  while ((await unlessMissing(stat(folder))) === undefined) folder = dirname(folder);
  // Before the draft, which could not be removed from such a folder.
  const mark = await lockingMark(folder);
  if (mark) throw new LockkeeperError("service-refused", `${path} cannot be replaced: ${folder} is marked ${mark}`);
  await access(folder, constants.R_OK | constants.W_OK | constants.X_OK);
  const draft = join(folder, `${draftPrefix(path)}0-${randomUUID()}`);
  try {
    await writeDraft(draft, Buffer.alloc(bytesOf(inputs.value ?? " ").length), wanted, path);
  } finally {
    await rm(draft, { force: true });
  }
  if (stats) await assertReplaceable(path, stats);
  if (inputs.mode !== undefined || (wanted.mode & 0o004) === 0) return [];
  return [warning(`every user may read ${path}, and it keeps that mode`, 'Give mode: "0600", or "0640" and a group.')];
}

/** What stops a rename over a file in a folder that may be written. */
async function assertReplaceable(path: string, { uid }: Stats): Promise<void> {
  const refuse = (reason: string): never => {
    throw new LockkeeperError("service-refused", `${path} cannot be replaced: ${reason}`);
  };
  const mounts = await readFile("/proc/self/mountinfo", "utf8").catch(() => "");
  const listed = path.replace(/[ \t\n\\]/g, (character) => `\\${character.charCodeAt(0).toString(8).padStart(3, "0")}`);
  if (mounts.split("\n").some((line) => line.split(" ")[4] === listed))
    refuse("it is a mount; mount its folder instead");
  const folder = await stat(dirname(path));
  const sticky = (folder.mode & 0o1000) !== 0;
  if (sticky && ![0, uid, folder.uid].includes(process.geteuid?.() ?? 0))
    refuse("it is another user's, in a sticky folder");
  const mark = await lockingMark(path);
  if (mark) refuse(`it is marked ${mark}`);
  // For a machine with no lsattr.
  await access(path, constants.W_OK).catch(({ code }: NodeJS.ErrnoException) => {
    if (code === "EPERM") refuse("it is marked immutable");
  });
}

async function unlessMissing(stats: Promise<Stats>): Promise<Stats | undefined> {
  try {
    return await stats;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
    throw error;
  }
}

async function explained<T>(verb: "read" | "write", path: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (cause) {
    const { code, syscall } = cause as NodeJS.ErrnoException;
    if (isLockkeeperError(cause) || syscall === undefined) throw cause;
    if (code === "ENOENT" && syscall === "rename") {
      throw new LockkeeperError("superseded", `a newer value is being written to ${path}`);
    }
    const denied = code === "EACCES" || code === "EPERM";
    throw new LockkeeperError(
      denied ? "service-denied" : "service-refused",
      `cannot ${verb} ${path}: ${messageOf(cause)}`,
      { cause },
    );
  }
}
