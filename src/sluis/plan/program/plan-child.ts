// The process in which a user's program runs. It takes one job from its parent and answers once.
import { createRequire } from "node:module";
import { Socket } from "node:net";
import { dirname, join, relative } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import type * as Pulumi from "@pulumi/pulumi";
import type { MockMonitor } from "@pulumi/pulumi/runtime/mocks.js";
import { isLockkeeperError, LockkeeperError, messageOf } from "../../../common/errors.js";
import { type Job, OfflineEngine, type Recording } from "./engine.js";
import { lendOwnPackages } from "./own-packages.js";
import type { Project } from "./project.js";
import { skipIdleStackCapture, skipIdleStackTraces } from "./stack-traces.js";
import { registerCompiler } from "./typescript.js";

export interface Outcome {
  /** As far as the program got. */
  recording: Recording;
  error?: string | undefined;
}

process.once("message", (job: Job) => void serve(job));
process.once("disconnect", () => process.exit(1));

async function serve(job: Job): Promise<void> {
  const engine = new OfflineEngine(job);
  let ended = false;
  let settled = false;
  const end = (error?: string): void => {
    if (ended) return;
    ended = true;
    process.channel?.ref();
    // Pulumi would report the promises that a failed program leaves behind.
    if (error !== undefined) process.removeAllListeners("exit");
    process.send?.({ recording: engine.recording, error } satisfies Outcome, () => process.exit(0));
  };
  const fail = (error: unknown): void => end(describe(error, job.project));
  process.on("uncaughtException", fail).on("unhandledRejection", fail);
  // As under the engine, a program is over when it has nothing left to wait for.
  process.channel?.unref();
  try {
    if (!job.allowNetwork) refuseConnections();
    if (lendOwnPackages(job.project))
      console.error("The project's packages are not all installed, so it got lockkeeper's own.");
    const pulumi = loadPulumi(job.project);
    skipIdleStackTraces();
    registerCompiler(job.project);
    process.on("beforeExit", () => {
      if (!settled) end("it waits for a promise that nothing will settle");
      else end(pulumi.log.hasErrors() ? "it logged an error" : undefined);
    });
    await pulumi.runtime.setMocks(engine, job.project.name, job.project.stack, true, "organization");
    engine.attach(pulumi.runtime.getMonitor() as unknown as MockMonitor);
    await pulumi.runtime.runInPulumiStack(() => run(job.project));
    settled = true;
  } catch (error) {
    fail(error);
  }
}

/** The program's own copy: mocks set on another would not reach it. */
function loadPulumi({ entry }: Project): typeof Pulumi {
  const require = createRequire(entry);
  try {
    require.resolve("@pulumi/pulumi");
  } catch {
    throw new LockkeeperError("not-found", "@pulumi/pulumi is not installed for it; run npm install in its project");
  }
  // Only the program's own lines are ever shown, and Pulumi's maps take long to read.
  process.setSourceMapsEnabled(false);
  const pulumi = require("@pulumi/pulumi");
  process.setSourceMapsEnabled(true);
  const debuggable = join(dirname(require.resolve("@pulumi/pulumi")), "runtime", "debuggable.js");
  skipIdleStackCapture(require.cache[debuggable]?.exports ?? {});
  return pulumi;
}

async function run({ entry, isModule }: Project): Promise<unknown> {
  const exported = isModule ? await import(pathToFileURL(entry).href) : createRequire(entry)(entry);
  const main = typeof exported === "function" ? exported : exported?.default;
  return typeof main === "function" ? main() : exported;
}

/** Keeps a program from reaching out by accident. It is no sandbox. */
function refuseConnections(): void {
  const connect = Socket.prototype.connect as (this: Socket, ...args: unknown[]) => Socket;
  Socket.prototype.connect = function (this: Socket, ...args: unknown[]): Socket {
    const [target] = args.flat() as [string | number | { path?: string }];
    const isPipe = typeof target === "object" ? Boolean(target.path) : Number.isNaN(Number(target));
    if (isPipe) return connect.apply(this, args);
    const refusal = new Error("the plan is offline; give --allow-network to let the program connect");
    Object.assign(this, { connecting: true });
    setImmediate(() => this.destroy(refusal));
    return this;
  };
}

/** The message, and the line of the user's own code that it came from. */
function describe(error: unknown, { root }: Project): string {
  const cause = error instanceof Error && !isLockkeeperError(error) && error.cause ? `: ${messageOf(error.cause)}` : "";
  const message = (messageOf(error) + cause).replace(
    /The Pulumi CLI does not support transforms.*/,
    "transforms run only under the engine; use transformations, or export the stack and give --state",
  );
  const frames = (error instanceof Error ? (error.stack ?? "") : "").matchAll(/^\s+at (?:.* \()?(.+?)(:\d+):\d+\)?$/gm);
  for (const [, file = "", line] of frames) {
    const path = file.startsWith("file:") ? fileURLToPath(file) : file;
    if (path.startsWith(root) && !path.includes("node_modules")) return `${relative(root, path)}${line}: ${message}`;
  }
  return message;
}
