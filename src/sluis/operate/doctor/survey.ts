// One visit to the account. It starts from a copy of the exported resources, and makes them say what AWS says.
import { mapLimited } from "../../../common/concurrency.js";
import { awsFailure } from "../../../connectors/aws.js";
import type { Place } from "../../facts/index.js";
import type { Estate } from "../../plan/estate/estate.js";
import { arnOf } from "../../plan/estate/inventory.js";
import { isManaged, type Properties, property, type Stack, type StackResource, shortType } from "../../plan/stack.js";
import type { Account } from "../account.js";
import { installationsIn } from "../deployed.js";

export interface Finding {
  /** `unknown` is what could not be read or judged, and needs a person as much as what failed. A `note` does not. */
  status: "failed" | "unknown" | "note";
  message: string;
}

/** Lambda's control plane takes 15 calls a second. */
const AT_ONCE = 6;

export class Survey {
  readonly place: Place;
  /** How the account differs from the export, and what of it could not be read. */
  readonly drift: Finding[] = [];
  /** Each of the export's resources that has changed, or with nothing that has gone. */
  readonly #changed = new Map<StackResource, StackResource | undefined>();
  readonly #added: StackResource[] = [];

  constructor(
    readonly account: Account,
    /** As it was exported. */
    readonly estate: Estate,
  ) {
    [this.place] = installationsIn(estate);
  }

  /** Without the roles that stand for permission sets, which no stack manages. */
  all(...types: string[]): StackResource[] {
    return types.flatMap((type) => this.estate.inventory.all(type)).filter(isManaged);
  }

  regionOf(resource: StackResource): string {
    return property(resource, "region") ?? (arnOf(resource)?.split(":")[3] || this.place.region);
  }

  /** Examines each. One that cannot be read becomes a finding, and stops no other. */
  async each(
    resources: readonly StackResource[],
    examine: (resource: StackResource) => Promise<void>,
    findings: Finding[] = this.drift,
  ): Promise<void> {
    await mapLimited(resources, AT_ONCE, (resource) =>
      attempt(findings, labelOf(resource), async () => {
        const owner = this.estate.inventory.accountOf(resource) || this.place.accountId;
        // Its name could be that of something else in this account.
        if (owner !== this.place.accountId) throw new Error(`it is in the account ${owner}`);
        await examine(resource);
      }),
    );
  }

  differs(resource: StackResource, how: string): void {
    this.drift.push({ status: "failed", message: `${labelOf(resource)} ${how}` });
  }

  gone(resource: StackResource): void {
    this.differs(resource, "does not exist");
    this.remove(resource);
  }

  update(resource: StackResource, properties: Properties): void {
    if (this.#changed.has(resource) && !this.#changed.get(resource)) return;
    const { inputs, outputs } = this.#changed.get(resource) ?? resource;
    const now = { inputs: { ...inputs, ...properties }, outputs: { ...outputs, ...properties } };
    this.#changed.set(resource, { ...resource, ...now });
  }

  remove(resource: StackResource): void {
    this.#changed.set(resource, undefined);
  }

  /** Something that the account has and the export has not. */
  add(type: string, name: string, properties: Properties): void {
    this.#added.push(unmanaged(type, name, properties));
  }

  /** What an export would hold if everything that was found had been deployed with it. */
  stacks(): Stack[] {
    const now = (resource: StackResource): StackResource[] =>
      this.#changed.has(resource) ? [this.#changed.get(resource) ?? []].flat() : [resource];
    const added = this.#added.toSorted((a, b) => a.urn.localeCompare(b.urn));
    return this.estate.inventory.stacks.map((stack, index) => ({
      ...stack,
      resources: [...stack.resources.flatMap(now), ...(index === 0 ? added : [])],
    }));
  }
}

const UNMANAGED = "urn:pulumi:live::account::";

/** `type` is as `shortType` gives it. */
export function unmanaged(type: string, name: string, properties: Properties): StackResource {
  const token = type.replace(/^(\w+)\.(\w+)$/, "aws:$1/live:$2");
  const flags = { custom: true, external: false, protect: false, retainOnDelete: false, aliases: [] };
  const urn = `${UNMANAGED}${token}::${properties.arn ?? name}`;
  return { urn, type: token, name, id: name, inputs: properties, outputs: properties, ...flags };
}

export function isUnmanaged({ urn }: StackResource): boolean {
  return urn.startsWith(UNMANAGED);
}

export function labelOf(resource: StackResource): string {
  const type = shortType(resource.type);
  const name = type === "lambda.Alias" ? undefined : (property(resource, "name") ?? property(resource, "bucket"));
  return `${type} ${name ?? resource.name}`;
}

/** Whether the work was done. If not, a finding says why. */
export async function attempt(findings: Finding[], what: string, work: () => Promise<void>): Promise<boolean> {
  try {
    await work();
    return true;
  } catch (error) {
    findings.push({ status: "unknown", message: awsFailure(`cannot read ${what}`, error).message });
    return false;
  }
}
