// The entry of the small bundle. Even a function that never runs costs time when the bytecode is read, so `run` and
// `open` have a session that reaches only what they use. The bundle holds all of that, and a call of more does not compile.
import { type LazyCommand, lazy, type OpeningCommand } from "./command.js";
import { main } from "./main.js";
import { OpeningSession } from "./session.js";

const commands: Record<string, LazyCommand<OpeningCommand>> = {
  open: lazy(() => import("./commands/open.js")),
  run: lazy(() => import("./commands/run.js")),
};

void main({ summary: "Open an environment", commands }, OpeningSession, process.argv.slice(2));
