import type { Installation } from "../../documents/index.js";
import { MODULE_FUNCTIONS, ROLES } from "../../facts/index.js";
import { tableNamesRule } from "../../policy/args.js";
import { type Infer, is } from "../args/index.js";
import { functionFields } from "../function/args.js";

const moduleFields = {
  /** Names the function, its role and its log group. @default `sluis-<instance>-<module>` */
  functionName: is.functionName,
  /** The module's zip: a path or an https URL. @default the issuer's `package` with the module's name in it */
  package: is.zipLocation,
  /** That zip's SHA-256. Required without `release.resolveChecksums`. @default none */
  packageSha256: is.sha256,
  /** Memory in MB, from 128 to 10240. @default that of `function` */
  memoryMb: functionFields.memoryMb,
  /** The time limit of an invocation, from 1 to 900. @default that of `function` */
  timeoutSeconds: functionFields.timeoutSeconds,
  /** The most environments that run at once, at least 1. @default unreserved */
  reservedConcurrency: functionFields.reservedConcurrency,
  /** The YAML text of a document of your own. It must name the same `secrets.kmsKeyId`. @default from `installation` */
  document: is.yamlText,
};
/** A module function's own settings. */
export interface ModuleArgs extends Infer<typeof moduleFields> {}

const moduleRule = is.objectOf<ModuleArgs>(moduleFields);

const transitionRoleFields = {
  /** The role that was renamed. */
  role: is.required(is.oneOf(ROLES)),
  /** Its former IAM name, with no path. */
  oldName: is.required(is.functionName),
};
/** A role's former name, which the key's and the audit queue's policies admit too while something runs under it. */
export interface TransitionRole extends Infer<typeof transitionRoleFields> {}

export const namingFields = {
  /** The functions' region. Required here or as `installation.aws.region`. @default the installation's */
  region: is.region,
  /** The account. Required here or as `installation.aws.account`. @default the installation's */
  accountId: is.accountId,
  /** Lower-case letters, digits and dashes. Parameters are under `/sluis/<instance>`. @default the installation's */
  instance: is.instance,
  /** The installation document, from which every function's documents are rendered. @default none */
  installation: is.obtained("the parsed document, as parseInstallation returns it", is.anyObject<Installation>()),
  /** Names the issuer's function, role, policy and log group. @default `sluis-<instance>-issuer` */
  functionName: is.functionName,
  /** Settings by module. Outline's function needs `controllers.outline`, and Cloudflare's a preset. @default none */
  modules: is.keyedBy(MODULE_FUNCTIONS, moduleRule),
  /** The function that `Backup` makes. @default `sluis-<instance>-backup` */
  backupFunctionName: is.functionName,
  /** The function that `Restore` makes. @default `sluis-<instance>-restore` */
  restoreFunctionName: is.functionName,
  /** A table's name by module. @default those of `state`, else `sluis-<instance>-<module>` */
  tableNames: tableNamesRule,
  /** Former role names. Remove one when nothing runs under it. @default none */
  transitionRoles: is.list(is.objectOf<TransitionRole>(transitionRoleFields)),
};
/** What the names of an installation's functions and roles depend on. */
export interface NamingArgs extends Infer<typeof namingFields> {}
