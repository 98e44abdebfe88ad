import type { Uncounted } from "../common/deadline.js";
import type { JsonObject } from "../common/json.js";
import type { Finding } from "./finding.js";
import type { Plugin, PluginContext } from "./plugin.js";
import type { Schema } from "./schema.js";

export interface TargetContext extends PluginContext {
  /** What `remember` last gave for this entry, whose address may have changed since. */
  readonly remembered?: JsonObject;
  /** For a wait behind this process's other calls, which says nothing about the target. */
  readonly uncounted?: Uncounted;
}

export interface PublishContext extends TargetContext {
  /** Grows with each attempt at this address. A target that can store it refuses a write with a lower one. */
  readonly version: number;
  /** The environment's revision. */
  readonly revision: number;
  /** Throws if another runner has taken over. Call it just before a write. */
  assertHeld(): Promise<void>;
}

/** Some readers have not taken the newest value yet. */
export interface PendingRollout {
  /** What it waits for. If it is `stuck`, also what a person must do. */
  readonly message: string;
  /** Waiting will not end it. */
  readonly stuck?: boolean;
  /** How many steps remain, in any unit. It counts as making progress for as long as this keeps falling. */
  readonly left: number;
}

/** For readers that take the value once, at start. Until they have all restarted, the target holds what it had before. */
export interface RolloutSteps {
  /**
   * What decides whom it restarts, beside the address, such as each workload and each key. If one of these leaves the
   * inputs during a rollout, the old credential is kept until a person says otherwise.
   */
  readers(): string[];
  /**
   * Follows each write, and is called again until nothing is pending. It restarts each reader once for each change,
   * however often it is called, and does not wait. `remembered` comes back in the context, unless a crash loses it.
   */
  advance(context: PublishContext): Promise<{ pending?: PendingRollout; remembered?: JsonObject }>;
  /** What `advance` would find pending if the inputs were written now. Changes nothing. */
  foresee(context: TargetContext): Promise<PendingRollout | undefined>;
  /** The dry run: whether the readers could be restarted for a value that is still to come. */
  inspect(context: TargetContext): Promise<Finding[]>;
}

/** A kind of place that receives values: `publish: {NAME: {KIND: inputs}}`. Inputs arrive as plain JSON. */
export interface PublishTarget<Inputs = JsonObject> extends Plugin {
  readonly schemas: { readonly inputs: Schema };
  /** Milliseconds for which readers of this target may go on using a replaced value. It lengthens `grace`. */
  readonly minimumGrace?: number;
  /** Where these inputs write, such as `aws-ssm://eu-west-1/app/db`. Holds no secret. */
  address(inputs: Inputs): string;
  /**
   * Where one address can be several places, what tells them apart, such as the account that a login is of. It is
   * asked only when two entries have one address. Holds no secret, and changes nothing.
   */
  scope?(inputs: Inputs, context: PluginContext): string | Promise<string>;
  /** Writes the value. Safe to repeat; the runner retries. */
  publish(inputs: Inputs, context: PublishContext): Promise<void>;
  /** Reads the target back, and says whether it holds this value, another, or none. Absent if it cannot be read. */
  compare?(inputs: Inputs, context: TargetContext): Promise<"same" | "different" | "absent">;
  /** For a place that holds the right value: how else it differs from the inputs, such as "has the mode 0644". The watch then writes it again. */
  drift?(inputs: Inputs, context: TargetContext): Promise<string | undefined>;
  /** The dry run: whether a write would work. Changes nothing, and the value may be absent from `inputs`. */
  inspect?(inputs: Inputs, context: TargetContext): Promise<Finding[]>;
  /** Nothing if these inputs restart no reader. A target has this or `remember`. */
  rollout?(inputs: Inputs): RolloutSteps | undefined;
  /** What it takes to put the place back as it is, such as a file's owner. Asked after each write and each check. */
  remember?(inputs: Inputs, context: PluginContext): Promise<JsonObject>;
}
