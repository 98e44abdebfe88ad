import { constants } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { SECOND } from "../../common/duration.js";
import { messageOf } from "../../common/errors.js";
import { defineOpeningCommand, usageError } from "../command.js";
import { durationOf, lifetimeOf, OPENING } from "../flags.js";
import { openEnvironment, whileUsing } from "../opened.js";
import { inheritedDescriptors } from "../run/descriptors.js";
import { parseCommand } from "../run/launch.js";
import { Supervisor } from "../run/supervisor.js";
import { warn } from "../terminal/output.js";

export default defineOpeningCommand(
  {
    summary: "Run a program with an environment's variables and files",
    details: 'Put "--" before COMMAND. ${path} in its words is replaced by that value, and $$ by $.',
    environment: "ENV[@VERSION]",
    args: ["COMMAND..."],
    flags: {
      interactive: { short: "i", help: "Give the program the terminal itself, and mask nothing" },
      watch: { excludes: ["draft"], help: "Restart the program when a rotation or an edit changes what it was given" },
      signal: {
        value: "NAME",
        needs: "watch",
        help: "With --watch: rewrite the files and send this signal, in place of a restart",
      },
      interval: { value: "DURATION", needs: "watch", help: "With --watch: how often to look (default: 2s)" },
      "stop-timeout": {
        value: "DURATION",
        help: "The wait before SIGKILL in a restart, and for what a stopped program leaves (default: 10s)",
      },
      ...OPENING,
    },
  },
  async ({ environment, args: [words], flags, session }) => {
    const interval = durationOf("interval", flags.interval ?? "2s");
    if (interval === 0) throw usageError("--interval must be more than 0");
    const opening = { lifetime: lifetimeOf(flags), draft: flags.draft };
    const options = {
      descriptors: inheritedDescriptors(),
      label: words[0] as string,
      command: parseCommand(words),
      isWatched: flags.watch,
      masks: !flags.interactive,
      reloadSignal: flags.signal === undefined ? undefined : signalOf(flags.signal),
      stopTimeout: durationOf("stop-timeout", flags["stop-timeout"] ?? "10s"),
    };

    // Progress would be drawn over the program's output.
    const client = await session.connectToOpen(flags.watch ? { progress: undefined } : {});
    const opened = await openEnvironment(client, environment, opening);
    if (!flags.watch)
      return whileUsing({ session, client, opened }, () => new Supervisor(options, opened.values).run());

    const [{ poll }, { HeldLeases }] = await Promise.all([
      import("../../client/poll.js"),
      import("../../client/held-leases.js"),
    ]);
    const leases = new HeldLeases(client, { onError: (error) => warn(messageOf(error)) });
    leases.hold(opened.leases);
    const stop = new AbortController();
    let polling: Promise<void> | undefined;
    try {
      const supervisor = new Supervisor({ ...options, onStart: () => leases.pin() }, opened.values);
      const reload = async (): Promise<typeof opened> => {
        const reopened = await client.open(environment, { ...opening, ...leases.reuse });
        try {
          supervisor.update(reopened.values);
        } catch (error) {
          leases.discard(reopened.leases);
          throw error;
        }
        leases.hold(reopened.leases);
        return reopened;
      };
      const onError = (error: unknown): void =>
        warn(`the program keeps its values, since new ones cannot be had: ${messageOf(error)}`);
      polling = poll(opened, { client, leases, interval, stop: stop.signal, reload, onError });
      return await supervisor.run();
    } finally {
      stop.abort();
      // An open that is under way may bring another user. One that hangs must not keep the command.
      if (opened.leases) await Promise.race([polling, sleep(2 * SECOND, undefined, { ref: false })]);
      await leases.release();
    }
  },
);

function signalOf(text: string): NodeJS.Signals {
  const name = `SIG${text.toUpperCase().replace(/^SIG/, "")}`;
  if (!Object.hasOwn(constants.signals, name)) throw usageError("--signal must name a signal, such as HUP or USR2");
  return name as NodeJS.Signals;
}
