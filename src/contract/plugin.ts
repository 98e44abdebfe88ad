import type { Json, JsonObject } from "../common/json.js";
import type { Expiring } from "./expiry.js";
import type { Finding } from "./finding.js";
import type { HostPolicy } from "./host.js";
import type { TokenIssuer } from "./issuer.js";
import type { Leases } from "./leases.js";
import type { Marked } from "./marked.js";
import type { Schema } from "./schema.js";
import type { Steps } from "./steps.js";

export interface PluginContext {
  /** The environment whose definition holds the call, as `project/name`. */
  readonly environment: string;
  /** The call's document path, less `values.`. */
  readonly path: string;
  /** Aborts when the call has run out of time. */
  readonly signal: AbortSignal;
  readonly host: HostPolicy;
  /** Absent where the definition is not a saved one. `issuerOf` throws then. */
  readonly issuer?: TokenIssuer;
  /** A provider tells here of each credential that it gives and that expires, so that it is replaced in time. */
  readonly expires?: (credential: Expiring) => void;
}

export interface Plugin {
  /** One line for listings. */
  readonly description?: string;
  /** A whole definition that uses the plug-in. */
  readonly example?: string;
  /**
   * Faults in the inputs that a schema cannot express, as messages. It runs in every mode, after the schema, and does
   * no I/O. Any part of `inputs` may be unknown. A message that begins with an input's path is shown at that input.
   */
  check?(inputs: Marked): string[];
}

/** What `fn::open` calls. */
export interface Provider extends Plugin {
  readonly schemas: { readonly inputs: Schema; readonly outputs: Schema };
  /** The top-level inputs that decide where its secret inputs are sent. By default all do. */
  readonly addressInputs?: readonly string[];
  /** It sends an OIDC token there too: always, or when the input of this name is given. */
  readonly sendsToken?: true | string;
  /**
   * The texts of an output that are new at each call, and expire soon after. They cannot be published, and a target that
   * signs in with them is not written again because of them.
   */
  shortLived?(inputs: JsonObject, output: Json): readonly (string | undefined)[];
  /** Set if each open gets a user of its own. The store then runs these steps in place of `open`. */
  readonly leases?: Leases;
  /** Called with valid, known inputs. Marks its own secrets. May be repeated. */
  open(inputs: Marked, context: PluginContext): Marked | Promise<Marked>;
}

export interface RotateContext extends PluginContext {
  /** The same for every attempt at one rotation, so a target can use it as an idempotency key. */
  readonly rotationId: string;
}

/** What `fn::rotate` calls. `defineRotator` builds one that survives a crash. */
export interface Rotator extends Plugin {
  readonly schemas: {
    readonly inputs: Schema;
    readonly state: Schema;
    readonly outputs: Schema;
    /** Refuse a definition that gives no `state`. Otherwise an absent state is `null`. */
    readonly stateRequired?: boolean;
  };
  /** The outputs for `state`. Never writes to the target; rotateOnly inputs are unknown. */
  open(inputs: Marked, state: Marked, context: PluginContext): Marked | Promise<Marked>;
  /** Changes the credential and returns the next state. If it is interrupted, the rotation is in doubt. */
  rotate(inputs: Marked, state: Marked, context: RotateContext): Marked | Promise<Marked>;
  /** The same work in resumable steps. The runner uses them in place of `rotate` when this returns any. */
  steps?(inputs: Marked): Steps | undefined;
  /** The characters beside letters and digits that a generated secret may hold, for the warning about URLs. */
  alphabet?(inputs: Marked): string;
  /** For the dry run, with or without steps: what on this machine would stop a rotation. Reaches no target. */
  preflight?(inputs: Marked, context: PluginContext, state?: Marked): Finding[] | Promise<Finding[]>;
}

/** Plug-ins by name. Each is loaded on first use, so that no command pays for a driver it does not need. */
export type Registry<T> = Readonly<Record<string, () => T | Promise<T>>>;
