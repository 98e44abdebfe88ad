import { append } from "../../../common/lists.js";
import { COMPONENT } from "../../facts/index.js";
import { accountOf } from "../iam/evaluate.js";
import { Policy } from "../iam/policy.js";
import { unknown } from "../iam/truth.js";
import { arnFields } from "../iam/wildcards.js";
import {
  commonest,
  knownText,
  property,
  ROOT_TYPE,
  SECRET,
  type Stack,
  type StackResource,
  shortType,
  UNKNOWN,
} from "../stack.js";

const REFERENCES = ["arn", "name", "bucket", "url", "keyId"];
const COMPONENTS = new Set<string>(Object.values(COMPONENT));
/** The components that another declares as its part. Any other nesting is the user's choice, and means nothing. */
const PART_OF = new Map<string, string>([
  [COMPONENT.audit, COMPONENT.lambda],
  [COMPONENT.reader, COMPONENT.readerRole],
]);

/** The resources of several stacks, indexed. Of two with one URN, the earlier stack's counts. */
export class Inventory {
  readonly resources: StackResource[] = [];
  readonly #byUrn = new Map<string, StackResource>();
  readonly #byType = new Map<string, StackResource[]>();
  readonly #byReference = new Map<string, StackResource[]>();
  readonly #parents = new Map<StackResource, StackResource>();
  readonly #within = new Map<StackResource, StackResource[]>();
  readonly #origin = new Map<StackResource, { accountId: string }>();

  constructor(readonly stacks: readonly Stack[]) {
    for (const { resources } of stacks) this.add(resources);
  }

  /** The resources of one stack, or those that AWS makes on their behalf. */
  add(resources: readonly StackResource[]): void {
    const origin = { accountId: commonest(resources.map((each) => accountOf(arnOf(each) ?? "") || undefined)) ?? "" };
    for (const resource of resources) {
      if (resource.external || this.#byUrn.has(resource.urn)) continue;
      const type = shortType(resource.type);
      this.resources.push(resource);
      this.#origin.set(resource, origin);
      append(this.#byType, type, resource);
      const references = new Set([resource.id, resource.urn, ...REFERENCES.map((key) => property(resource, key))]);
      for (const reference of references) if (reference) append(this.#byReference, `${type} ${reference}`, resource);
      // Parents come first in a stack, so a loop of parents cannot form.
      const parent = this.#byUrn.get(resource.parent ?? "");
      if (parent) this.#parents.set(resource, parent);
      for (const component of this.componentsOf(resource)) append(this.#within, component, resource);
      this.#byUrn.set(resource.urn, resource);
    }
  }

  /** `type` is as `shortType` gives it. With one of sluis's components, only those that belong to it. */
  all(type: string, component?: StackResource): StackResource[] {
    if (!component) return this.#byType.get(type) ?? [];
    return (this.#within.get(component) ?? []).filter((resource) => shortType(resource.type) === type);
  }

  /** The ARNs of those, where they are known. */
  arns(type: string, component?: StackResource): string[] {
    return this.all(type, component).flatMap((resource) => arnOf(resource) ?? []);
  }

  /** By ARN, id, name or URL. A name means the one in the stack of `from`, if that has one. */
  find(type: string, reference: unknown, from?: StackResource): StackResource | undefined {
    const found = this.#byReference.get(`${type} ${knownText(reference)}`) ?? [];
    return found.find((each) => from && this.#origin.get(each) === this.#origin.get(from)) ?? found[0];
  }

  /** Nearest first, without the stack itself. */
  ancestorsOf(resource: StackResource): StackResource[] {
    const ancestors: StackResource[] = [];
    for (let next = this.#parents.get(resource); next && next.type !== ROOT_TYPE; next = this.#parents.get(next)) {
      ancestors.push(next);
    }
    return ancestors;
  }

  /** The component of sluis's that it is in, and the one of which that is a part. */
  componentsOf(resource: StackResource): StackResource[] {
    const nearest = this.ancestorsOf(resource).find(({ type }) => COMPONENTS.has(type));
    if (!nearest) return [];
    const parent = this.#parents.get(nearest);
    return parent && parent.type === PART_OF.get(nearest.type) ? [nearest, parent] : [nearest];
  }

  /** The accounts in which the stacks have resources. */
  get accounts(): string[] {
    return [...new Set(this.resources.map((resource) => this.accountOf(resource)))].filter((id) => /^\d{12}$/.test(id));
  }

  /** `*` if it does not say. */
  regionOf(resource: StackResource): string {
    return property(resource, "region") ?? (arnFields(arnOf(resource) ?? "")[3] || "*");
  }

  accountOf(resource: StackResource): string {
    return accountOf(arnOf(resource) ?? "") || (this.#origin.get(resource)?.accountId ?? "");
  }
}

export function arnOf({ outputs, id }: StackResource): string | undefined {
  return knownText(outputs.arn) ?? (id?.startsWith("arn:") ? id : undefined);
}

/** A policy document as a resource holds it, whether as text or as an object. */
export function policyIn(name: string, document: unknown): Policy {
  if (document === SECRET) return new Policy([], [unknown(`${name} is marked secret, so it is not read`)]);
  const json = documentText(document);
  return json ? Policy.parse(name, json) : new Policy([], [unknown(`${name} is not known before a deployment`)]);
}

/**
 * The documents that a resource was given under a key, and that AWS last reported. They differ after a change by hand.
 * One that `isRequired` and absent came from a look-up that has no answer offline, and so is not known.
 */
export function documentsAt({ inputs, outputs }: StackResource, key: string, isRequired: boolean = false): unknown[] {
  const documents = [...new Set([inputs[key], documentText(outputs[key]) ?? outputs[key]])].filter(Boolean);
  return documents.length === 0 && isRequired ? [UNKNOWN] : documents;
}

/** The most that any of the documents allows. */
export function policyAmong(name: string, documents: readonly unknown[]): Policy {
  return Policy.widest(documents.map((document) => policyIn(name, document)));
}

export function documentText(document: unknown): string | undefined {
  return typeof document === "object" && document !== null ? JSON.stringify(document) : knownText(document);
}
