// What the public statement builders take: plain values, with the rules that their types follow from.
import { addressKind, isReference, MODULES, type Module } from "../facts/index.js";
import * as aws from "../validation/aws.js";
import {
  anyText,
  flag,
  type Infer,
  keyedBy,
  list,
  objectOf,
  oneOf,
  orEmpty,
  type Rule,
  required,
  textThat,
} from "../validation/rules.js";

const modules = list(oneOf(MODULES));

export const tableNamesRule: Rule<Partial<Record<Module, string>>> = keyedBy(MODULES, aws.tableName);

const moduleSetFields = {
  /** The installation's name. */
  instance: required(aws.instance),
  /** A table's name by module. @default `sluis-<instance>-<module>` */
  tables: tableNamesRule,
};
/** Names an installation's tables. */
export interface ModuleSet extends Infer<typeof moduleSetFields> {}

export const moduleSetRule: Rule<ModuleSet> = objectOf<ModuleSet>(moduleSetFields);

const roleFields = {
  /** `issuer`, `backup`, `restore` or a module function. The name decides what it may reach of other modules. */
  name: required(aws.functionName),
  /** The modules whose table, parameters and blobs it owns. */
  hosts: required(modules),
};
/** A function's role and the modules that it runs. */
export interface Role extends Infer<typeof roleFields> {}

const keyRoleFields = {
  /** Its name and the modules that it hosts. */
  role: required(objectOf<Role>(roleFields)),
  /** Its ARN. The role need not exist yet. */
  arn: required(aws.roleArn),
  /** The ARNs of its former names, which are admitted alike. @default none */
  alsoArns: list(aws.roleArn),
  /** Modules whose parameters it decrypts without hosting them. @default none */
  readModules: modules,
  /** Addresses of Cloudflare minters that it decrypts without hosting that module. @default none */
  minterRefs: list(
    textThat("internal/cloudflare/<account>/minter", (ref) => addressKind(ref)?.format === "cloudflare-minter/v1"),
  ),
  /** The address of the external blobs' credentials, if it reads them. @default none */
  blobCredentialsRef: textThat(
    "an address, <internal or external>/<module>/<name>",
    (ref) => isReference(ref, "internal") || isReference(ref, "external"),
  ),
};
/** A function's role as the shared key's policy names it. */
export interface KeyRole extends Infer<typeof keyRoleFields> {}

const keyRotationRoleFields = {
  /** The same addresses as in its `sluis` argument. */
  addresses: required(list(aws.seededAddress, { nonEmpty: true })),
  /** Its `functionName`, which is also its role's name. @default `sluis-<instance>-rotation` */
  functionName: aws.functionName,
};
/** The worker of a `Rotation`, as the shared key's policy names it. */
export interface KeyRotationRole extends Infer<typeof keyRotationRoleFields> {}

export const keyPrincipalsFields = {
  /** Roles that decrypt everything under `external/`. @default none */
  externalReaders: list(aws.roleArn),
  /** Operators' roles: they seed parameters and read those that the stack writes. Include the deployer. @default none */
  admins: list(aws.rolePattern),
  /** Roles that use the key for any parameter, and hold its control plane. @default none */
  breakglass: list(aws.rolePattern),
  /** Roles that hold the key's policy, grants, aliases and deletion. Include the deployer. @default none */
  keyAdmins: list(aws.rolePattern),
  /** Lets the role of a `Rotation` read and write its addresses. The role need not exist yet. @default none */
  rotation: objectOf<KeyRotationRole>(keyRotationRoleFields),
  /** Denies the issuer every other action on the key. @default false */
  denyOtherActions: flag,
  /** Adds nothing. @deprecated Backups are encrypted with age. @default false */
  backupArchive: flag,
  /** Adds nothing. @deprecated Backups are encrypted with age. @default false */
  restoreArchive: flag,
};
/** The people and outside roles of a key's policy. One of `keyAdmins` and `breakglass` is required. */
export interface KeyPrincipals extends Infer<typeof keyPrincipalsFields> {}

const keyPolicyFields = {
  /** The installation's region. */
  region: required(aws.region),
  /** The installation's account id. */
  account: required(aws.accountId),
  /** The installation's name. */
  modules: required(moduleSetRule),
  /** The functions' roles, as `RoleArgs.roles()` gives them. */
  roles: required(list(objectOf<KeyRole>(keyRoleFields), { nonEmpty: true })),
  /** Lets `admins` read the conformance account's password and verifier. @default false */
  conformance: flag,
};
export interface KeyPolicyArgs extends Infer<typeof keyPolicyFields>, KeyPrincipals {}

export const keyPolicyRule: Rule<KeyPolicyArgs> = objectOf<KeyPolicyArgs>({
  ...keyPolicyFields,
  ...keyPrincipalsFields,
});

const archiveGrantFields = {
  /** The archive bucket, which may be in another account. */
  bucketArn: required(aws.bucketArn),
  /** The installation's name: its backups are under `<prefix>backup/<instance>/`. */
  instance: required(aws.instance),
  /** Ends with a slash and does not start with one. @default none */
  prefix: orEmpty(aws.folderPrefix),
  /** Adds the actions on versions. A bucket with Object Lock is versioned. @default false */
  versioned: flag,
  /** The key of the bucket's objects. @default none */
  sseKeyArn: aws.keyArn,
  /** Adds nothing. @deprecated Backups are encrypted with age. @default none */
  keyArn: anyText,
};
/** Where an installation's backups are. */
export interface ArchiveGrant extends Infer<typeof archiveGrantFields> {}

export const archiveGrantRule: Rule<ArchiveGrant> = objectOf<ArchiveGrant>(archiveGrantFields);
