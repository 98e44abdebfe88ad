// The plan as plain data. The text, the JSON and the page all show this and nothing else.
import { POLICY_LIMITS, type PolicyKind } from "../policy/document.js";
import { describe as describeStep, type PathStep } from "./checks/findings.js";
import { openDeputies } from "./checks/general.js";
import { type CheckResult, runChecks, runGeneralChecks, STATUSES, type Status } from "./checks/run.js";
import { leavesAllToIam } from "./checks/table.js";
import { type AccessChange, accessChanges } from "./compare/access.js";
import { type KeyChange, keyChanges } from "./compare/keys.js";
import { counterparts, type ResourceChange, resourceChanges } from "./compare/resources.js";
import { documentsOf, type RenderedDocument, type SecretToSeed, secretsToSeed } from "./documents.js";
import { type Entrance, entrancesOf } from "./entrances.js";
import { Estate } from "./estate/estate.js";
import type { Installation } from "./estate/installations.js";
import { documentText } from "./estate/inventory.js";
import { appointed } from "./estate/operators.js";
import { administrator, isIdentity, type RoleKind } from "./estate/roles.js";
import { NO_MATCH, withExceptions } from "./exceptions.js";
import { accountOf } from "./iam/evaluate.js";
import { idleControllers } from "./idle-controllers.js";
import { type Matrix, matrixOf } from "./matrix.js";
import { searchOf, stepsOf } from "./paths/search.js";
import type { Sources } from "./sources.js";
import { isManaged, property, type Stack, shortType, UNKNOWN } from "./stack.js";

const LIMITS: Record<PolicyKind | "user" | "group", number> = { ...POLICY_LIMITS, user: 2048, group: 5120 };

export interface ListedResource {
  type: string;
  name: string;
  /** The nearest component that it is in. */
  component: { type: string; name: string } | null;
  protected: boolean;
}

export interface PolicySize {
  /** The role, managed policy, bucket or key. */
  name: string;
  kind: keyof typeof LIMITS;
  size: number;
  limit: number;
}

export interface InstallationReport {
  instance: string;
  region: string;
  accountId: string;
  entrances: Entrance[];
  matrix: Matrix;
  documents: RenderedDocument[];
  secrets: SecretToSeed[];
  /** False when a layer could not be read, so that `documents` and `secrets` may lack some. */
  complete: boolean;
}

export interface Comparison {
  against: string;
  resources: ResourceChange[];
  keys: KeyChange[];
  access: AccessChange[];
}

/** Someone whom the estate trusts, or who is meant to become such a one. */
export interface Operator {
  name: string;
  arn: string;
  because: string;
  /** False if the stacks only name it. */
  held: boolean;
  /** How it becomes an operator. Empty for an operator itself. */
  path: PathStep[];
}

export interface PlanReport {
  ok: boolean;
  /** Why it is not. */
  problems: string[];
  /** What is worth a look, and fails a strict plan. */
  warnings: string[];
  sources: string[];
  /** The file of exceptions, if there is one. */
  exceptionsFile?: string;
  /** How many were asked about. */
  principals: number;
  operators: Operator[];
  resources: ListedResource[];
  roles: { name: string; arn: string; kind: RoleKind }[];
  policySizes: PolicySize[];
  installations: InstallationReport[];
  checks: CheckResult[];
  summary: Record<Status, number>;
  /** What the plan cannot see, and what it assumed. */
  unseen: string[];
  comparison?: Comparison;
}

const NEVER_SEEN = [
  "Service and resource control policies, session policies and VPC endpoint policies.",
  "The rights of roles and users outside these stacks, and changes made by hand since an export.",
];

/** Whatever is not shown to hold fails the plan, unless the exceptions accept it. With `strict`, so does a warning. */
export function planReport(sources: Sources, strict: boolean = false): PlanReport {
  const { operators = [], accepted = [], path: exceptionsFile } = sources.exceptions ?? {};
  const estate = new Estate(sources.stacks, operators);
  const { inventory, installations } = estate;
  const found = [...installations.flatMap((site) => runChecks(estate, site)), ...runGeneralChecks(estate)];
  const { checks, warnings: unused } = withExceptions(found, accepted);
  const idle = operators.filter(({ principal }) => appointed(principal, estate.principals).length === 0);
  const comparison = sources.against && compare(sources, sources.against, estate);
  const warnings = [
    ...idle.map(({ place }) => `${place}: ${NO_MATCH}`),
    ...unused,
    ...sources.stacks.flatMap((stack) => stack.warnings ?? []),
    ...openDeputies(estate),
    ...installations.flatMap((site) => idleControllers(inventory, site)),
    ...installations
      .flatMap((site) => documentsOf(inventory, site).unread)
      .map(
        (layer) => `The documents of ${layer} are not at hand, so what they name was not checked; plan the program.`,
      ),
    ...(comparison?.keys ?? []).map(({ use, first }) => `The key of ${use} is replaced. ${first}`),
    ...(inventory.accounts.length === 0 ? ["The stacks hold nothing of AWS's, so no access was checked."] : []),
  ];
  const count = (status: Status): number => checks.filter((check) => check.status === status).length;
  const summary = Object.fromEntries(STATUSES.map((status) => [status, count(status)])) as Record<Status, number>;
  const policySizes = sizesOf(estate);
  const problems = [
    summary.failed > 0 && "an access check failed",
    policySizes.some(({ size, limit }) => size > limit) && "a policy is over its size limit",
    comparison &&
      sources.hasProgram &&
      comparison.resources.some((each) => each.protected) &&
      "a protected resource would be deleted",
    sources.hasProgram &&
      comparison?.keys.some(({ deleted }) => deleted) &&
      "a key would be deleted while something is encrypted under it",
    summary.unknown + summary.missing > 0 && "not every check could be decided",
    strict && warnings.length > 0 && "there are warnings",
  ].flatMap((problem) => problem || []);
  return {
    ok: problems.length === 0,
    problems,
    warnings,
    sources: sources.stacks.map(({ source }) => source),
    ...(exceptionsFile && { exceptionsFile }),
    principals: estate.principals.length,
    operators: operatorsIn(estate),
    resources: inventory.resources
      .filter(isManaged)
      .map((resource) => {
        const within = inventory.ancestorsOf(resource).find(({ custom }) => !custom);
        const component = within ? { type: within.type, name: within.name } : null;
        return { type: shortType(resource.type), name: resource.name, component, protected: resource.protect };
      })
      .sort((a, b) => a.name.localeCompare(b.name) || a.type.localeCompare(b.type)),
    roles: estate.roles.map(({ name, arn, kind }) => ({ name, arn, kind })),
    policySizes,
    installations: installations.map((site) => describe(estate, site)),
    checks,
    summary,
    unseen: [...new Set([...unseenIn(estate, checks), ...NEVER_SEEN])],
    ...(comparison && { comparison }),
  };
}

function operatorsIn(estate: Estate): Operator[] {
  const { operators, principals, guards } = estate;
  return principals.flatMap((principal): Operator[] => {
    const own = {
      name: principal.name,
      arn: principal.arn,
      held: isIdentity(principal) || principal.type === "workload",
    };
    const because = operators.get(principal);
    if (because === undefined) {
      const gates = searchOf(estate)
        .reach(principal)
        .gates.filter(({ to }) => operators.has(to));
      return gates.map((gate) => ({
        ...own,
        because: `may become ${gate.to.name}`,
        path: stepsOf(gate).map(describeStep),
      }));
    }
    const anyRole = administrator(accountOf(principal.arn));
    const isOpen =
      own.held &&
      principal.type === "role" &&
      estate.attempt(anyRole, { action: "sts:AssumeRole", resource: principal.arn }).allowed !== false;
    const entered = isOpen
      ? `; its trust also admits whomever IAM allows in ${guards.of("sts:", principal.arn, "").accountId}`
      : "";
    return [{ ...own, because: because + entered, path: [] }];
  });
}

function describe(estate: Estate, site: Installation): InstallationReport {
  const { instance, region, accountId } = site;
  const { documents, unread } = documentsOf(estate.inventory, site);
  const [entrances, matrix, secrets] = [
    entrancesOf(estate, site),
    matrixOf(estate, site),
    secretsToSeed(site, documents),
  ];
  return { instance, region, accountId, entrances, matrix, documents, secrets, complete: unread.length === 0 };
}

function compare({ stacks, hasProgram }: Sources, before: Stack, after: Estate): Comparison {
  const [first, ...others] = stacks as [Stack, ...Stack[]];
  const [earlier, pairs] = [new Estate([before, ...others]), counterparts(before, first)];
  return {
    against: before.source,
    resources: resourceChanges(before, first, !hasProgram),
    keys: keyChanges(earlier, after, pairs),
    access: accessChanges(earlier, after, pairs),
  };
}

function sizesOf({ identities, inventory, guards }: Estate): PolicySize[] {
  const entry = (name: string, kind: PolicySize["kind"], documents: (string | undefined)[]): PolicySize[] => {
    const size = Buffer.byteLength(documents.join("").replace(/\s/g, ""));
    return size > 0 ? [{ name, kind, size, limit: LIMITS[kind] }] : [];
  };
  return [
    ...identities.all.flatMap(({ name, type, inlineDocuments }) => entry(name, type, inlineDocuments)),
    ...inventory
      .all("iam.Policy")
      .flatMap((each) => entry(property(each, "name") ?? each.name, "managed", [documentText(each.inputs.policy)]))
      .sort((a, b) => a.name.localeCompare(b.name)),
    ...guards.all().flatMap(({ service, label, document }) => {
      return service === "s3" || service === "kms" ? entry(label, service === "s3" ? "bucket" : "key", [document]) : [];
    }),
  ];
}

function unseenIn(estate: Estate, checks: CheckResult[]): string[] {
  const { inventory, installations } = estate;
  const missing = checks.flatMap(({ findings }) => findings.filter(({ status }) => status === "missing"));
  const unread = installations.flatMap((site) => documentsOf(inventory, site).unread);
  const pending = inventory.resources.filter(({ inputs }) => JSON.stringify(inputs).includes(UNKNOWN));
  const partial = estate.identities.all.filter(({ resource }) => !resource).map(({ name }) => name);
  const openKeys = installations.flatMap((site) =>
    [site.parameterKeyArn, site.signing.signArn].flatMap((arn) =>
      arn && leavesAllToIam(site, estate, arn) ? [arn] : [],
    ),
  );
  return [
    ...inventory.stacks.flatMap(({ assumptions }) => assumptions),
    ...missing.map(
      ({ reason, fix }) => `${reason.replace(/^./, (first) => first.toUpperCase())}${fix ? `; ${fix}` : ""}.`,
    ),
    ...openKeys.map(
      (arn) => `The policy of ${arn} has none of sluis's statements, so it is not held against administrators.`,
    ),
    ...(partial.length > 0
      ? [`Of ${partial.join(", ")}, only the policies that these stacks add were asked about.`]
      : []),
    ...(unread.length > 0
      ? [`The documents of ${unread.join(", ")} are not at hand, nor the secrets that they ask for.`]
      : []),
    ...(pending.length > 0
      ? [`Inputs of ${pending.map(({ name }) => name).join(", ")} are known only in a deployment.`]
      : []),
  ];
}
