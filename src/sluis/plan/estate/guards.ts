// The policies that resources carry themselves: of keys, buckets, queues, tables and the like, and roles' trust.
import { append, remembered } from "../../../common/lists.js";
import { accountRootArn, bucketArn, parseQueueUrl, queueArn } from "../../facts/index.js";
import { holdsBlank, plainText } from "../iam/blanks.js";
import { accountNamedBy, accountOf, type Guard } from "../iam/evaluate.js";
import { Policy } from "../iam/policy.js";
import { arnFields } from "../iam/wildcards.js";
import { type StackResource, shortType, valueAt } from "../stack.js";
import { impliedGrants } from "./implied-grants.js";
import { arnOf, documentsAt, documentText, type Inventory, policyAmong, policyIn } from "./inventory.js";
import type { Unread } from "./unread.js";

export interface NamedGuard extends Guard {
  /** The resource that carries it. */
  arn: string;
  /** Such as "the policy of the bucket acme". */
  name: string;
  /** Such as "acme". */
  label: string;
  /** Such as "bucket". */
  noun: string;
  service: string;
  document?: string | undefined;
}

/** For each service: what carries a policy, and the resource type and input that set it apart from its carrier. */
const CARRIERS: Record<string, { noun: string; type: string; setter?: [type: string, reference: string] }> = {
  s3: { noun: "bucket", type: "s3.Bucket", setter: ["s3.BucketPolicy", "bucket"] },
  kms: { noun: "key", type: "kms.Key", setter: ["kms.KeyPolicy", "keyId"] },
  sqs: { noun: "queue", type: "sqs.Queue", setter: ["sqs.QueuePolicy", "queueUrl"] },
  sns: { noun: "topic", type: "sns.Topic", setter: ["sns.TopicPolicy", "arn"] },
  dynamodb: { noun: "table", type: "dynamodb.Table", setter: ["dynamodb.ResourcePolicy", "resourceArn"] },
  secretsmanager: {
    noun: "secret",
    type: "secretsmanager.Secret",
    setter: ["secretsmanager.SecretPolicy", "secretArn"],
  },
  ecr: { noun: "repository", type: "ecr.Repository", setter: ["ecr.RepositoryPolicy", "repository"] },
  iam: { noun: "role", type: "iam.Role" },
  lambda: { noun: "function", type: "lambda.Function" },
};
const CARRIER_TYPES = new Set(
  Object.values(CARRIERS).flatMap(({ type, setter = [] }) => [type, ...setter.slice(0, 1)]),
);

/** Where resources of other types keep a policy. Those of the types below only limit, or are not IAM's. */
const POLICY_KEYS = ["policy", "policyDocument", "accessPolicy", "accessPolicies", "resourcePolicy"];
const GRANTS_NOTHING =
  /^(iam\.|ec2\.VpcEndpoint|transfer\.|(organizations\.Policy|eks\.PodIdentityAssociation|ecr\.LifecyclePolicy)$)/;

/** Services whose resources have no policy that bears on a caller in their own account. */
const WITHOUT_POLICIES = ["ssm", "logs", "ec2", "cloudwatch", "scheduler", "sts", "xray", "iam", "apigateway", "sso"];

export class Guards {
  /** The policies of which it cannot be told what carries them. */
  readonly unread: Unread[] = [];
  readonly #byArn = new Map<string, NamedGuard>();
  readonly #aliases: Map<string, string>;
  readonly #all: NamedGuard[];
  readonly #qualified: string[];
  /** By the principals and the accounts that their Allow statements name. */
  readonly #byPrincipal = new Map<string, NamedGuard[]>();
  readonly #offers = [new Map<string, Set<NamedGuard>>(), new Map<string, Set<NamedGuard>>()];
  readonly #found = new Map<string, Map<string, NamedGuard>>();

  constructor(private readonly inventory: Inventory) {
    this.#aliases = new Map(inventory.stacks.flatMap(({ standIns }) => Object.entries(standIns)));
    for (const service of Object.keys(CARRIERS)) this.#addCarriers(service);
    this.#addOthers();
    this.#addImplied();
    this.#all = [...this.#byArn.keys()].sort().map((arn) => this.#byArn.get(arn) as NamedGuard);
    this.#qualified = this.#all.flatMap(({ arn, service }) =>
      service === "lambda" && arn.split(":").length > 7 ? [arn] : [],
    );
    for (const guard of this.#all) for (const id of namedIn(guard.policy)) append(this.#byPrincipal, id, guard);
  }

  /** Those that are in the stacks. */
  all(): NamedGuard[] {
    return this.#all;
  }

  /** The aliases and versions of a function that have a policy. */
  qualifiersOf(functionArn: string): string[] {
    return this.#qualified.filter((arn) => arn.startsWith(`${functionArn}:`));
  }

  /** Those that may let a principal in without a word from its own policies. With `asGuest`, those too that name its account. */
  offering(arn: string, asGuest: boolean = false): ReadonlySet<NamedGuard> {
    return remembered(this.#offers[Number(asGuest)] as Map<string, Set<NamedGuard>>, arn, () => {
      const ids = [
        "*",
        arn,
        ...(arn.startsWith("arn:") ? [sessionsOf(arn)] : []),
        ...(asGuest ? [accountOf(arn)] : []),
      ];
      return new Set(ids.flatMap((id) => this.#byPrincipal.get(id) ?? []));
    });
  }

  /** The guard of a call. Where no stack has its carrier, the policy is missing. */
  of(action: string, resource: string, callerAccountId: string): NamedGuard {
    const ofAccount = remembered(
      this.#found,
      /^sts:/i.test(action) ? `sts ${callerAccountId}` : callerAccountId,
      () => new Map(),
    );
    return remembered(ofAccount, resource, () => this.#find(action, resource, callerAccountId));
  }

  #find(action: string, resource: string, callerAccountId: string): NamedGuard {
    const service = arnFields(resource)[2] ?? "";
    const arn = carrierOf(service, resource);
    const assumes = service === "iam" && /^sts:/i.test(action);
    const found = service === "iam" && !assumes ? undefined : this.#byArn.get(arn);
    if (found) return found;
    const none = noGuard(arn, callerAccountId);
    if (resource === "*" || (WITHOUT_POLICIES.includes(service) && !assumes)) return none;
    // Each version and alias of a function has a policy of its own.
    if (service === "lambda" && this.#byArn.has(arn.split(":", 7).join(":"))) return none;
    const alias = this.#aliases.get(arn);
    const name = `the ${assumes ? "trust " : ""}policy of ${alias ? `the key behind ${alias}` : arn}`;
    const policy = Object.hasOwn(CARRIERS, service)
      ? Policy.missing(`${name} is in none of the stacks`)
      : Policy.unavailable(`${name} is of a kind that is not read`);
    return { ...none, name, policy, mustAllow: service === "kms" || assumes };
  }

  #add(
    arn: string,
    service: string,
    noun: string,
    label: string,
    from: StackResource,
    documents: unknown[],
  ): NamedGuard {
    const name = `the ${service === "iam" ? "trust " : ""}policy of the ${noun} ${label}`;
    const accountId = accountOf(arn) || this.inventory.accountOf(from);
    const unset = service === "kms" ? defaultKeyPolicy(name, accountId) : Policy.EMPTY;
    const policy = documents.length > 0 ? policyAmong(name, documents) : unset;
    const mustAllow = service === "kms" || service === "iam";
    const guard = {
      arn,
      name,
      label,
      noun,
      service,
      policy,
      accountId,
      mustAllow,
      document: documentText(documents[0]),
    };
    this.#byArn.set(arn, guard);
    return guard;
  }

  #addCarriers(service: string): void {
    const {
      noun,
      type,
      setter: [setterType = "", referenceKey = ""] = [],
    } = CARRIERS[service] as (typeof CARRIERS)[string];
    const setters = new Map<StackResource | string, StackResource[]>();
    for (const from of this.inventory.all(setterType)) {
      const reference = plainText(from.inputs[referenceKey]) ?? "";
      const owner = this.inventory.find(type, reference, from);
      if (!reference) this.unread.push({ resource: from, why: `its ${noun} is secret or not known yet` });
      append(setters, owner ?? arnFromReference(service, reference) ?? this.#standIn(service, from), from);
    }
    const key = service === "iam" ? "assumeRolePolicy" : "policy";
    for (const owner of new Set([...this.inventory.all(type), ...setters.keys()])) {
      const set = setters.get(owner) ?? [];
      const isHeld = typeof owner !== "string";
      const arn = isHeld ? (arnOf(owner) ?? this.#standIn(service, owner)) : owner;
      // Of several that set one policy, the last to be deployed wins. Their carrier's outputs lag behind them.
      const own = !isHeld
        ? []
        : set.length > 0
          ? [owner.inputs[key]].filter(Boolean)
          : documentsAt(owner, key, service === "iam");
      const label = service === "kms" && isHeld ? owner.name : (arn.split(/[:/]/).at(-1) as string);
      const documents = [...set.flatMap((from) => documentsAt(from, key, true)), ...own];
      if (isHeld && documents.length > 0 && !plainText(arnOf(owner)))
        this.unread.push({
          resource: owner,
          why: "its ARN is secret or not known yet, and so is what its policy is about",
        });
      this.#add(arn, service, noun, label, isHeld ? owner : (set[0] as StackResource), documents);
    }
  }

  #addOthers(): void {
    for (const from of this.inventory.resources) {
      const type = shortType(from.type);
      if (!from.type.startsWith("aws:") || CARRIER_TYPES.has(type) || GRANTS_NOTHING.test(type)) continue;
      const { details } = from.inputs;
      const nested = type === "s3control.MultiRegionAccessPointPolicy" ? [valueAt(details, "policy") ?? details] : [];
      const documents = [...POLICY_KEYS.flatMap((key) => documentsAt(from, key)), ...nested].filter(mayNamePrincipals);
      const service = type.split(".")[0] as string;
      if (documents.length > 0) this.#add(this.#standIn(service, from), service, type, from.name, from, documents);
    }
  }

  #addImplied(): void {
    for (const { from, arn, noun, statements } of impliedGrants(this.inventory)) {
      const service = arnFields(arn)[2] ?? "";
      const label = service === "lambda" ? arn.split(":").slice(6).join(":") : (arn.split(/[:/]/).at(-1) as string);
      let guard = this.#byArn.get(arn);
      if (!guard) {
        const { policy } = this.#find("", arn, "");
        guard = this.#add(arn, service, noun, label, from, []);
        guard.policy = new Policy([], noun === "key" || noun === "bucket" ? policy.gaps : []);
      }
      const name = service === "lambda" ? guard.name : `${shortType(from.type)} ${from.name}`;
      guard.policy = Policy.join([guard.policy, policyIn(name, statements && { Statement: statements })]);
    }
  }

  /** For a carrier whose ARN is not known, so that its policy is still asked whom it admits. */
  #standIn(service: string, from: StackResource): string {
    return `arn:aws:${service}:${this.inventory.regionOf(from)}:${this.inventory.accountOf(from)}:${from.name}`;
  }
}

export function noGuard(arn: string, callerAccountId: string): NamedGuard {
  const [service = "", accountId] = [arnFields(arn)[2], accountOf(arn) || callerAccountId];
  return { arn, name: "", label: "", noun: "", service, policy: Policy.EMPTY, accountId, mustAllow: false };
}

/** Other things than IAM's documents go by the name of a policy, such as a choice of ciphers. */
function mayNamePrincipals(document: unknown): boolean {
  const text = documentText(document);
  if (text === undefined || /"(Not)?Principal"/.test(text)) return true;
  try {
    return typeof JSON.parse(text) !== "object";
  } catch {
    return holdsBlank(text) || text.trimStart().startsWith("{");
  }
}

/** What cannot be judged counts as naming anyone. */
function namedIn({ rules, gaps }: Policy): Set<string> {
  const ids = rules.flatMap(({ effect, principalIds, principalDoubt }) => {
    if (effect === "Deny") return [];
    return principalDoubt ? ["*", ...principalIds] : principalIds;
  });
  const plain = ids.map(
    (id) => accountNamedBy(id) ?? id.replace(/^arn:[\w-]+:sts::(\d+):assumed-role(\/[^/]+).*/, "$1$2"),
  );
  return new Set(gaps.some(({ kind }) => kind === "unknown") ? ["*", ...plain] : plain);
}

function sessionsOf(arn: string): string {
  return `${accountOf(arn)}/${arn.split("/").at(-1)}`;
}

function carrierOf(service: string, resource: string): string {
  if (service === "s3") return resource.split("/", 1).join("/");
  return service === "dynamodb" ? resource.split("/", 2).join("/") : resource;
}

function arnFromReference(service: string, reference: string): string | undefined {
  if (reference.startsWith("arn:")) return reference;
  if (service === "s3") return reference ? bucketArn(reference) : undefined;
  const queue = parseQueueUrl(reference);
  return queue && queueArn(queue, queue.name);
}

function defaultKeyPolicy(name: string, accountId: string): Policy {
  const statement = { Effect: "Allow", Principal: { AWS: accountRootArn(accountId) }, Action: "kms:*", Resource: "*" };
  return policyIn(`${name} (AWS's default)`, { Statement: statement });
}
