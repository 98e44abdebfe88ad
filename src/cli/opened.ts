import type { Evaluated, OpenOptions } from "../api/environments.js";
import type { OpeningClient } from "../client/opening.js";
import { messageOf } from "../common/errors.js";
import type { OpeningSession } from "./session.js";
import { printDiagnostics, storedSource, withFrames } from "./terminal/diagnostics.js";
import { warn } from "./terminal/output.js";

/** Runs a program that uses `opened`, renews its leases meanwhile and releases them after. With none, it closes `session` first. */
export async function whileUsing<T>(
  { session, client, opened }: { session: OpeningSession; client: OpeningClient; opened: Evaluated },
  run: () => Promise<T>,
): Promise<T> {
  if (!opened.leases) {
    await session.close();
    return run();
  }
  const { HeldLeases } = await import("../client/held-leases.js");
  const leases = new HeldLeases(client, {
    onError: (error) => warn(messageOf(error)),
    onRunningOut: ({ username, expiresAt }) =>
      warn(
        `the user ${username} has been revoked, or cannot be kept beyond ${expiresAt}; \`run --watch\` would get a new one`,
      ),
  });
  leases.hold(opened.leases);
  try {
    return await run();
  } finally {
    await leases.release();
  }
}

/** Opens an environment and prints its warnings. */
export async function openEnvironment(
  client: OpeningClient,
  environment: string,
  options: OpenOptions,
): Promise<Evaluated> {
  const opening = client.open(environment, options);
  // A draft's faults are not at the lines of the stored text.
  const opened = await (options.draft === undefined
    ? withFrames(opening, () => storedSource(client, environment))
    : opening);
  printDiagnostics(opened.diagnostics);
  return opened;
}
