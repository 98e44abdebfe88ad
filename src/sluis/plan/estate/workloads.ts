// What runs under a role: functions, instances, builds and the like.
import { isPlainObject } from "../../../common/json.js";
import { roleArn } from "../../facts/index.js";
import { holdsBlank, plainText } from "../iam/blanks.js";
import { Policy } from "../iam/policy.js";
import { WORKLOADS, type WorkloadKind } from "../paths/techniques.js";
import { property, type StackResource, UNKNOWN, valueAt } from "../stack.js";
import { arnOf, type Inventory } from "./inventory.js";
import type { Caller } from "./roles.js";
import type { Unread } from "./unread.js";

export interface Workload extends Caller {
  resource: StackResource;
  roleArn: string;
  /** The service that takes the role for it. */
  service: string;
  /** The actions on it, any of which lets the caller choose what it does. */
  controls: readonly string[];
}

/** One for each role that a resource runs as. `unread` has those whose role, or own ARN, cannot be told. */
export function workloadsOf(inventory: Inventory): { workloads: Workload[]; unread: Unread[] } {
  const [workloads, unread]: [Workload[], Unread[]] = [[], []];
  for (const kind of WORKLOADS) {
    const { type, noun, service, controls, isFleet } = kind;
    for (const resource of inventory.all(type)) {
      const name = `the ${noun} ${property(resource, "name") ?? resource.name}`;
      const launched = `arn:aws:ec2:${inventory.regionOf(resource)}:${inventory.accountOf(resource)}:instance/i-of-${resource.name}`;
      const given = isFleet ? launched : arnOf(resource);
      const own = { name, type: "workload", arn: given ?? resource.urn, identity: Policy.EMPTY } as const;
      for (const roleArn of rolesOf(inventory, resource, kind)) {
        if (roleArn) workloads.push({ ...own, resource, roleArn, service, controls });
        if (!roleArn) unread.push({ resource, why: "the role that it runs as is secret, malformed or not known yet" });
        else if (controls.length > 0 && !plainText(given))
          unread.push({ resource, why: "its ARN is secret or not known yet, and so is who may take it over" });
      }
    }
  }
  return { workloads, unread };
}

/** The ARNs of the roles that it was given and that AWS last reported, with undefined for one that cannot be read. */
function rolesOf(inventory: Inventory, resource: StackResource, kind: WorkloadKind): Set<string | undefined> {
  const references = [resource.inputs, resource.outputs].flatMap((each) => valuesAt(each, kind.role));
  if (references.length === 0 && kind.needsRole) return new Set([undefined]);
  const account = inventory.accountOf(resource);
  const arnOfRole = (reference: unknown): string | undefined => {
    const role = inventory.find("iam.Role", reference, resource);
    const text = plainText(role ? arnOf(role) : reference);
    return text && (text.startsWith("arn:") ? text : roleArn(account, text));
  };
  if (!kind.role.some((key) => /^iamInstanceProfile$/i.test(key))) return new Set(references.map(arnOfRole));
  return new Set(
    references.flatMap((reference) => {
      const profile = inventory.find("iam.InstanceProfile", reference, resource);
      if (profile) return [profile.inputs, profile.outputs].flatMap((each) => valuesAt(each, ["role"])).map(arnOfRole);
      // Its role is in no stack either, as far as anyone can tell.
      const name = plainText(reference)?.split("/").at(-1);
      return [name && roleArn(account, `of-the-instance-profile-${name}`)];
    }),
  );
}

/** What is set at a path. Whatever hides the way there, as a secret or malformed JSON does, gives `UNKNOWN`. */
function valuesAt(value: unknown, [key, ...rest]: readonly string[]): unknown[] {
  if (value === undefined || value === null || value === "") return [];
  if (key === undefined) return [value];
  if (isPlainObject(value)) return valuesAt(value[key], rest);
  if (Array.isArray(value)) {
    return value.flatMap((each) => {
      if (key === "*") return valuesAt(each ?? UNKNOWN, rest);
      const name = valueAt(each, "name");
      return typeof name !== "string" || holdsBlank(name) ? [UNKNOWN] : name === key ? valuesAt(each, rest) : [];
    });
  }
  try {
    const parsed: unknown = JSON.parse(String(value));
    return typeof parsed === "object" ? valuesAt(parsed, [key, ...rest]) : [UNKNOWN];
  } catch {
    return [UNKNOWN];
  }
}
