import type { Lockkeeper } from "../api/lockkeeper.js";
import { deliverOwnNotifications } from "./notifying.js";
import type { ConnectOptions } from "./settings.js";
import { configuredAlerts } from "./store-api.js";
import { openMeantStore } from "./store-choice.js";
import { bindOpening } from "./use-cases.js";
import { closeWorkspace, openWorkspace } from "./workspace.js";

export type OpeningClient = ReturnType<typeof bindOpening> & Pick<Lockkeeper, "close">;

/** A store that exists, for `run` and `open`, which start sooner without the code that manages one. */
export async function connectToOpen(options: ConnectOptions): Promise<OpeningClient> {
  const workspace = await openWorkspace(options, () => openMeantStore(options, "use"));
  const finishNotifying = deliverOwnNotifications(workspace, configuredAlerts());
  return {
    ...bindOpening(workspace),
    close: (): Promise<void> => finishNotifying().finally(() => closeWorkspace(workspace)),
  };
}
