import type { MarkedObject } from "../../contract/marked.js";
import { defineCommand, type Exit } from "../command.js";
import { durationOf, lifetimeOf, OPENING } from "../flags.js";
import { openEnvironment, whileUsing } from "../opened.js";
import { readArguments } from "../pulumi/arguments.js";
import { StackCopy } from "../pulumi/stack-copy.js";
import { inheritedDescriptors } from "../run/descriptors.js";
import { catchSignals, STOPPING } from "../run/signals.js";
import { Supervisor } from "../run/supervisor.js";
import { note } from "../terminal/output.js";

type Start = (words: readonly string[], values: MarkedObject) => Promise<Exit>;

export default defineCommand(
  {
    summary: "Run pulumi with an environment's pulumiConfig, variables and files",
    details: 'Put "--" before COMMAND, as in "lockkeeper pulumi shop/prod -- up". The stack\'s own config wins.',
    environment: "ENV[@VERSION]",
    args: ["COMMAND..."],
    flags: {
      interactive: {
        short: "i",
        optional: true,
        help: "Give pulumi the terminal itself, and mask nothing (default: when it will ask whether to go ahead)",
      },
      "replace-environment": { help: 'Go ahead even if the stack\'s file lists others under "environment"' },
      "stop-timeout": { value: "DURATION", help: "The wait for what a stopped pulumi leaves running (default: 10s)" },
      ...OPENING,
    },
  },
  async ({ environment, args: [words], flags, session }) => {
    const args = readArguments(words);
    // Pulumi asks nothing unless it both reads from and writes to a terminal.
    const hasTerminal = flags.interactive ?? (args.confirms && process.stdin.isTTY && process.stdout.isTTY) === true;
    const opening = { lifetime: lifetimeOf(flags), draft: flags.draft };
    const options = {
      descriptors: inheritedDescriptors(),
      label: "pulumi",
      isWatched: false,
      interruptsAlone: true,
      masks: !hasTerminal,
      reloadSignal: undefined,
      stopTimeout: durationOf("stop-timeout", flags["stop-timeout"] ?? "10s"),
    };
    const start: Start = (given, values) => {
      if (hasTerminal && !flags.interactive) note("Pulumi has the terminal, so only it masks secrets.");
      // Each word is literal: a `${path}` would put a secret in the argument list.
      return new Supervisor({ ...options, command: ["pulumi", ...given].map((word) => [word]) }, values).run();
    };

    const client = await session.connectToOpen();
    const opened = await openEnvironment(client, environment, opening);
    const copying = { environment, replacesEnvironment: flags["replace-environment"], hasTerminal };
    return whileUsing({ session, client, opened }, () =>
      args.readsConfig ? runWithCopy(new StackCopy(args, copying), opened.values, start) : start(words, opened.values),
    );
  },
);

async function runWithCopy(copy: StackCopy, values: MarkedObject, start: Start): Promise<Exit> {
  const stop = new AbortController();
  // Under nohup, a listener is there to ignore SIGHUP.
  const ending = process.listenerCount("SIGHUP") > 0 ? STOPPING : [...STOPPING, "SIGHUP"];
  const releaseSignals = catchSignals((signal) => {
    if (ending.includes(signal)) stop.abort(signal);
  });
  try {
    const prepared = await copy.prepare(values, stop.signal).catch((error: unknown) => {
      if (!stop.signal.aborted) throw error;
    });
    if (!prepared || stop.signal.aborted) return stop.signal.reason as NodeJS.Signals;
    const exit = await start(prepared.words, prepared.values);
    copy.saveNewKey();
    return exit;
  } finally {
    copy.remove();
    releaseSignals();
  }
}
