import { checkDeployment, type Deployment, type DeploymentInput, renderDeployment } from "../../documents/index.js";
import { defaultFunctionName, MODULE_FUNCTIONS, ROLES, type RoleName, type Site } from "../../facts/index.js";
import { is, type Refusals } from "../args/index.js";
import type { NamingArgs, TransitionRole } from "./args.js";

/** What the arguments and the installation together say of an installation's functions. */
export interface Estate extends Site {
  /** Of every function, existing or not. A role has its function's name. */
  names: Record<RoleName, string>;
  /** The functions that the stack makes. */
  created: RoleName[];
  transitions: TransitionRole[];
  conformance: boolean;
  blobCredentialsRef?: string;
}

/** Each part from the arguments, else from the installation. Undefined, with a refusal, when one is missing. */
export function resolveSite(args: NamingArgs, refusals: Refusals): Site | undefined {
  const { installation } = args;
  const parts = [
    ["instance", is.instance, "instance", installation?.instance],
    ["region", is.region, "aws.region", installation?.aws?.region],
    ["accountId", is.accountId, "aws.account", installation?.aws?.account],
  ] as const;
  const [instance, region, accountId] = parts.map(([name, rule, key, written]) => {
    if (args[name] !== undefined || refusals.isMalformed(name)) return args[name];
    if (refusals.isMalformed("installation")) return refusals.omit(name);
    if (written !== undefined)
      return is.readValue(rule, written, refusals.at(`installation.${key}`)) as string | undefined;
    return refusals.drop(
      name,
      "is required",
      installation ? `set it here or as installation.${key}` : `set it to ${rule.expects}`,
    );
  });
  return instance && region && accountId ? { instance, region, accountId } : undefined;
}

/** The documents, or undefined with their refusals. */
export function resolveDeployment(input: DeploymentInput, refusals: Refusals): Deployment | undefined {
  const findings = checkDeployment(input);
  refusals.addAll(findings);
  return findings.length === 0 ? renderDeployment(input) : undefined;
}

/** The arguments that the documents take as they are. */
export function namingInput(args: NamingArgs): DeploymentInput {
  const { installation, instance, region, accountId, functionName, backupFunctionName, modules, tableNames } = args;
  return { installation, instance, region, accountId, functionName, backupFunctionName, modules, tableNames };
}

/** Without a `deployment`, every module function counts as made. */
export function resolveEstate(
  args: NamingArgs,
  site: Site,
  deployment: Deployment | undefined,
  refusals: Refusals,
): Estate {
  const given: Partial<Record<RoleName, string>> = {
    ...Object.fromEntries(MODULE_FUNCTIONS.map((module) => [module, args.modules?.[module]?.functionName])),
    ...deployment?.moduleFunctionNames,
    issuer: deployment?.issuer.functionName ?? args.functionName,
    backup: deployment?.backupFunctionName ?? args.backupFunctionName,
    restore: args.restoreFunctionName,
  };
  const names = Object.fromEntries(
    ROLES.map((role) => [role, given[role] ?? defaultFunctionName(site.instance, role)]),
  ) as Estate["names"];
  for (const role of ROLES) {
    const first = ROLES.find((other) => names[other] === names[role]) as RoleName;
    // The documents' own check covers every name but restore's.
    if (first === role || (role !== "restore" && args.installation)) continue;
    const [chosen, other] = names[role] === defaultFunctionName(site.instance, role) ? [first, role] : [role, first];
    refusals.add(nameArgument(chosen), `is also the name of the ${other} function`, "give each a name of its own");
  }
  const transitions = args.transitionRoles ?? [];
  checkTransitions(transitions, names, refusals);
  const modules = MODULE_FUNCTIONS.filter((module) => deployment === undefined || deployment.modules[module]);
  return {
    ...site,
    names,
    created: ["issuer", ...modules],
    transitions,
    conformance: deployment?.conformance ?? false,
  };
}

function nameArgument(role: RoleName): string {
  if (role === "issuer") return "functionName";
  return role === "backup" || role === "restore" ? `${role}FunctionName` : `modules.${role}.functionName`;
}

// A name that stood for two roles would give one of them the other's grants in the key's policy.
function checkTransitions(transitions: TransitionRole[], names: Estate["names"], refusals: Refusals): void {
  const seen = new Set<string>();
  for (const [index, { oldName }] of transitions.entries()) {
    if (oldName === undefined) continue;
    const path = `transitionRoles[${index}].oldName`;
    const holder = ROLES.find((role) => names[role] === oldName);
    if (holder) refusals.add(path, `is the present name of the ${holder} role`, "give a name that is no longer in use");
    if (seen.has(oldName)) refusals.add(path, `repeats "${oldName}"`, "list it once");
    seen.add(oldName);
  }
}
