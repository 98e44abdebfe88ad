import type { Lockkeeper, LockkeeperStore } from "../api/lockkeeper.js";
import type { OpeningClient } from "../client/opening.js";
import { configuredServer } from "../client/remote/login.js";
import { type ConnectOptions, homeOf, variable } from "../client/settings.js";
import { ifFound, LockkeeperError } from "../common/errors.js";
import type { Plugins } from "../environments/workspace.js";
import { warn } from "./terminal/output.js";
import { showProgress } from "./terminal/progress.js";

interface Connecting extends ConnectOptions {
  /** The command may be the first on a new store. Otherwise the store must exist. */
  readonly creates?: boolean;
}

/** What `run` and `open` can reach. Nothing is loaded or opened until they ask, and all is closed when they end. */
export class OpeningSession {
  readonly options: ConnectOptions;
  readonly #opened: OpeningClient[] = [];

  constructor(plugins: string[]) {
    this.options = {
      ...(plugins.length > 0 && { plugins }),
      askPassphrase: async (isNew: boolean): Promise<string | undefined> =>
        (await import("./terminal/prompt.js")).askPassphrase(isNew),
      progress: showProgress,
    };
  }

  /** The configured server or store, with only what opening takes. */
  async connectToOpen(overrides: ConnectOptions = {}): Promise<OpeningClient> {
    const options = { ...this.options, ...overrides };
    return this.keep(
      (await connectServer(options)) ?? (await (await import("../client/opening.js")).connectToOpen(options)),
    );
  }

  async close(): Promise<void> {
    await Promise.all(this.#opened.splice(0).map((client) => client.close()));
  }

  protected keep<Client extends OpeningClient>(client: Client): Client {
    this.#opened.push(client);
    return client;
  }
}

/** What every other command can reach. */
export class Session extends OpeningSession {
  /** The configured server or store. */
  async connect({ creates = false, ...overrides }: Connecting = {}): Promise<Lockkeeper> {
    const options = { ...this.options, ...overrides };
    const server = await connectServer(options);
    return server ? this.keep(server) : this.#connectLocal(options, creates);
  }

  /** The store itself, for what a server does not offer. */
  async connectStore({ creates = false, ...overrides }: Connecting = {}): Promise<LockkeeperStore> {
    const options = { ...this.options, ...overrides };
    const server = variable("STORE") === undefined ? configuredServer(options)?.url : undefined;
    if (server === undefined) return this.#connectLocal(options, creates);
    const store = await ifFound(this.#connectLocal(options, false));
    // On the server's own machine this is its store. An empty one is a left-over.
    if (!store || (await store.list({ limit: 1 })).length === 0) {
      const fix = "run it where the server runs, or name the store in LOCKKEEPER_STORE";
      const message = `this command works on a store itself, not through the server ${server}; ${fix}`;
      throw new LockkeeperError("unsupported", message);
    }
    warn(`this works on the store in ${homeOf(options)}, and not through the server ${server}`);
    return store;
  }

  /** The plug-ins alone, with no store. */
  async plugins(): Promise<Plugins> {
    return (await import("../client/plugins.js")).loadPlugins(this.options);
  }

  async #connectLocal(options: ConnectOptions, creates: boolean): Promise<LockkeeperStore> {
    const { connectLocal } = await import("../client/local.js");
    return this.keep(await connectLocal(creates ? options : { ...options, create: false }, warn));
  }
}

/** Nothing if no server is configured. */
async function connectServer(options: ConnectOptions): Promise<Lockkeeper | undefined> {
  const server = configuredServer(options);
  return server && (await import("../client/remote/client.js")).connectServer(server, options.signal);
}
