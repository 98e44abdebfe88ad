import { checkArgs, type Infer, is } from "../args/index.js";
import type { LambdaArgs } from "../lambda/args.js";
import { checkDistinctTables } from "../states/args.js";
import { externalBlobsRule } from "../storage/args.js";
import { type NamingArgs, namingFields } from "./args.js";
import { type Estate, namingInput, resolveDeployment, resolveEstate, resolveSite } from "./estate.js";
import { InstallationRoles } from "./installation-roles.js";

const optionalFields = {
  /** The stack makes `Backup`. @default false */
  backup: is.flag,
  /** The stack makes `Restore`. @default false */
  restore: is.flag,
};
/** Which of the optional components the stack makes. Their roles are listed either way. */
export interface OptionalComponents extends Infer<typeof optionalFields> {}

const roleNamingFields = {
  /** As `StorageArgs.blobs`, so that the key admits the readers of its credentials. @default a bucket */
  blobs: externalBlobsRule,
};
export interface RoleNamingArgs extends Infer<typeof roleNamingFields>, NamingArgs, OptionalComponents {}

const rule = is.objectOf<RoleNamingArgs>({ ...namingFields, ...optionalFields, ...roleNamingFields });

/**
 * An installation's roles before its stack exists, for the policies of the shared key and of an audit queue. It needs
 * no storage, tables or zips. Without `installation`, every module function counts as made.
 */
export class RoleArgs extends InstallationRoles {
  constructor(args: RoleNamingArgs) {
    super(estateOf(args));
  }

  /** The roles of the `Lambda` that these arguments would make. */
  static of(args: Partial<LambdaArgs>, components: OptionalComponents = {}): RoleArgs {
    const naming = Object.keys(namingFields).map((key) => [key, args[key as keyof NamingArgs]]);
    return new RoleArgs({ ...Object.fromEntries(naming), blobs: args.storage?.external, ...components });
  }
}

/** The estate with the optional components counted as made. */
export function withComponents(estate: Estate, components: OptionalComponents): Estate {
  const made = checkArgs("roleArgs", components, is.objectOf<OptionalComponents>(optionalFields));
  return { ...estate, created: [...estate.created, ...(["backup", "restore"] as const).filter((role) => made[role])] };
}

function estateOf(given: RoleNamingArgs): Estate {
  let estate: Estate | undefined;
  const { blobs, backup, restore } = checkArgs("RoleArgs", given, rule, (args, refusals) => {
    const site = resolveSite(args, refusals);
    checkDistinctTables(refusals, "tableNames", site?.instance, args.tableNames);
    const deployment = args.installation && resolveDeployment({ ...namingInput(args), allowEndpoints: true }, refusals);
    estate = site && resolveEstate(args, site, deployment, refusals);
  });
  return withComponents({ ...(estate as Estate), blobCredentialsRef: blobs?.credentialsRef }, { backup, restore });
}
