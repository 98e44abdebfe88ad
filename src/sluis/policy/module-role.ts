import { LockkeeperError } from "../../common/errors.js";
import {
  ALIAS,
  AREAS,
  aliasArn,
  blobFolder,
  CONTROLLERS,
  type Controller,
  MODULE_FUNCTIONS,
  MODULES,
  type Module,
  moduleFolders,
  parameterArn,
  SIGN_IN_FOLDER,
  type Site,
} from "../facts/index.js";
import * as actions from "./actions.js";
import type { ModuleSet, Role } from "./args.js";
import { requireResolved } from "./document.js";
import { denyMaintenance, denyPasswords, keyViaSsm, tableKey, webIdentity } from "./grants.js";
import { allow, type Statement, sidPart, sortedSet } from "./statement.js";

/** The resolved ARNs that roles are written from. A statement whose resource is absent is left out. */
export interface ModuleEnv {
  /** The installation's region. */
  region: string;
  /** The installation's account id. */
  account: string;
  /** The installation's name. */
  modules: ModuleSet;
  /** The blob bucket. @default none, as with external blobs */
  bucketArn?: string;
  /** The key prefix of the blobs in that bucket. @default none */
  blobPrefix?: string;
  /** The table of every module that the role reaches. */
  tableArns: Partial<Record<Module, string>>;
  /** The tables' customer-managed key. @default none */
  tableKeyArn?: string;
  /** The key of the SecureString parameters. @default none */
  parameterKeyArn?: string;
  /** The audit queue. @default none */
  queueArn?: string;
  /** Log groups by role name. @default none */
  logGroupArns?: Partial<Record<string, string>>;
  /** Unqualified function ARNs by role name. @default none */
  functionArns?: Partial<Record<string, string>>;
  /** The addresses of the Cloudflare minters, which backup and restore read. @default none */
  minterRefs?: string[];
  /** The audience for which a controller mints its token to the console. @default any */
  webIdentityAudience?: string;
  /** Audiences for which every role mints a token, for the telemetry layer. @default none */
  telemetryAudiences?: string[];
}

/** What a role holds of modules that it does not host. */
interface Reach {
  statements: Statement[];
  tables?: Module[];
  key?: { actions: readonly string[]; parameterArns: string[] };
}

export function siteOf(env: ModuleEnv): Site {
  return { region: env.region, accountId: env.account, instance: env.modules.instance };
}

/** One function's policy: its own modules in full, and the few things of others that its role is meant to reach. */
export function moduleRoleStatements(env: ModuleEnv, role: Role): Statement[] {
  if (!role.name || role.hosts.length === 0 || !role.hosts.every((module) => MODULES.includes(module))) {
    throw new LockkeeperError("invalid", `a role needs a name, and hosts from among ${MODULES.join(", ")}`);
  }
  requireResolved(env, "env");
  const hosts = sortedSet(role.hosts);
  const logGroupArn = env.logGroupArns?.[role.name];
  const { statements, tables = [], key } = reachOf(env, role);
  return [
    ...(logGroupArn ? [allow("SluisLogs", actions.LOG_WRITE, `${logGroupArn}:*`)] : []),
    ...(env.queueArn ? [allow("SluisAuditIngest", actions.QUEUE_SEND, env.queueArn)] : []),
    ...hosts.flatMap((module) => ownParameters(env, module)),
    ...keyViaSsm("SluisParameterKey", actions.KEY_USE, env.parameterKeyArn, parametersOf(env, hosts)),
    ...hosts.flatMap((module) => [
      allow(`SluisTable${sidPart(module)}`, actions.TABLE_WRITE, tableOf(env, module)),
      ...blobs(env, `Sluis${sidPart(module)}`, actions.OBJECT_WRITE, module),
    ]),
    ...statements,
    ...(hosts.includes("oidc") ? denyPasswords(siteOf(env)) : []),
    ...tokens(env, role),
    ...(role.name === "restore" ? [] : denyMaintenance([...hosts, ...tables].map((module) => tableOf(env, module)))),
    ...(key ? keyViaSsm("SluisParameterKeyCross", key.actions, env.parameterKeyArn, key.parameterArns) : []),
    ...tableKey(env.tableKeyArn),
  ];
}

function reachOf(env: ModuleEnv, role: Role): Reach {
  switch (role.name) {
    case "issuer":
      return issuerReach(env);
    case "google": {
      const parameterArns = [parameterArn(siteOf(env), `${SIGN_IN_FOLDER}/*`)];
      return {
        statements: [allow("SluisSignInClient", actions.PARAMETER_READ, parameterArns)],
        key: { actions: actions.KEY_DECRYPT, parameterArns },
      };
    }
    case "github":
    case "slack":
      return {
        statements: aliasArns(env, [role.name], ALIAS.console).map((arn) =>
          allow("SluisInvokeOwnController", actions.INVOKE, arn),
        ),
      };
    case "backup":
    case "restore":
      return wholeEstate(env, role);
    default:
      return { statements: [] };
  }
}

// The issuer reads the directory's snapshots in place, and asks the other functions for everything else.
function issuerReach(env: ModuleEnv): Reach {
  const calls = {
    SluisCrossInvokeIssuer: aliasArns(env, ["cloudflare", "github", "google"], ALIAS.issuer),
    SluisCrossInvokeConsole: aliasArns(env, ["backup", ...MODULE_FUNCTIONS], ALIAS.console),
  };
  return {
    statements: [
      allow("SluisCrossGoogleTable", actions.TABLE_LOOK_UP, tableOf(env, "google")),
      ...Object.entries(calls).flatMap(([sid, arns]) => (arns.length > 0 ? [allow(sid, actions.INVOKE, arns)] : [])),
      ...blobs(env, "SluisCrossGoogle", actions.OBJECT_READ, "google"),
    ],
    tables: ["google"],
  };
}

// Backup reads every other module, and restore writes them.
function wholeEstate(env: ModuleEnv, role: Role): Reach {
  const site = siteOf(env);
  const writes = role.name === "restore";
  const others = sortedSet(MODULES.filter((module) => !role.hosts.includes(module)));
  const tableArns = others.map((module) => tableOf(env, module));
  const parameterArns = parametersOf(env, others);
  const minters = sortedSet(env.minterRefs ?? []).map((address) => parameterArn(site, address));
  const areas = AREAS.map((area) => parameterArn(site, `${area}/*`));
  return {
    statements: [
      ...(minters.length > 0 ? [allow("SluisCrossCloudflareMinter", actions.PARAMETER_READ, minters)] : []),
      allow("SluisCrossTable", writes ? actions.TABLE_WRITE : actions.TABLE_READ, tableArns),
      allow("SluisCrossParameters", writes ? actions.PARAMETER_WRITE : actions.PARAMETER_READ, parameterArns),
      ...blobs(env, "SluisCross", writes ? actions.OBJECT_WRITE : actions.OBJECT_READ, others),
      ...(writes ? [] : [allow("SluisCrossParametersList", actions.PARAMETER_LIST, areas)]),
    ],
    tables: others,
    key: { actions: writes ? sortedSet(actions.KEY_USE) : actions.KEY_DECRYPT, parameterArns },
  };
}

function ownParameters(env: ModuleEnv, module: Module): Statement[] {
  const folders = moduleFolders(module).map((folder) => parameterArn(siteOf(env), folder));
  return [
    allow(`SluisParameters${sidPart(module)}`, actions.PARAMETER_WRITE, parametersOf(env, [module])),
    allow(`SluisParametersList${sidPart(module)}`, actions.PARAMETER_LIST, folders),
  ];
}

function blobs(env: ModuleEnv, sid: string, objectActions: readonly string[], of: Module | Module[]): Statement[] {
  if (!env.bucketArn) return [];
  const keys = [of].flat().map((module) => `${blobFolder(module, env.blobPrefix)}*`);
  const objects = keys.map((key) => `${env.bucketArn}/${key}`);
  return [
    allow(`${sid}Blobs`, objectActions, Array.isArray(of) ? objects : (objects[0] as string)),
    allow(`${sid}BlobList`, "s3:ListBucket", env.bucketArn, { StringLike: { "s3:prefix": keys } }),
  ];
}

function tokens({ webIdentityAudience, telemetryAudiences = [] }: ModuleEnv, role: Role): Statement[] {
  if (CONTROLLERS.includes(role.name as Controller)) {
    return [webIdentity(webIdentityAudience ? [webIdentityAudience, ...telemetryAudiences] : [])];
  }
  return telemetryAudiences.length > 0 ? [webIdentity(telemetryAudiences)] : [];
}

function parametersOf(env: ModuleEnv, modules: Module[]): string[] {
  return modules.flatMap(moduleFolders).map((folder) => parameterArn(siteOf(env), `${folder}/*`));
}

function aliasArns(env: ModuleEnv, roles: string[], alias: string): string[] {
  const functions = roles.flatMap((role) => env.functionArns?.[role] ?? []);
  return sortedSet(functions.map((arn) => aliasArn(arn, alias)));
}

function tableOf(env: ModuleEnv, module: Module): string {
  const arn = env.tableArns[module];
  if (!arn) throw new LockkeeperError("invalid", `tableArns.${module} is missing, and the role reaches that table`);
  return arn;
}
