import {
  AREAS,
  defaultRotationName,
  GENERATED,
  type Module,
  moduleFolders,
  parameterArn,
  roleArn,
  SIGN_IN_FOLDER,
  type Site,
  viaService,
} from "../facts/index.js";
import { KEY_DECRYPT, KEY_USE, KEY_USE_AND_DESCRIBE } from "./actions.js";
import type { KeyPolicyArgs, KeyRole, KeyRotationRole } from "./args.js";
import { PARAMETER_CONTEXT, passwordArns } from "./grants.js";
import { controlPlane, delegate, denyAnyone, nothingElse, PRINCIPAL, purposeGuards } from "./key-guards.js";
import { inContext, SIGN } from "./signing.js";
import { type Condition, oneOrMany, type Statement, sidPart, sortedSet } from "./statement.js";

const READ = ["kms:Decrypt", "kms:DescribeKey"];
const EVERYTHING = AREAS.map((area) => `${area}/*`);

/** Sluis's part of the policy of the key behind `keys.sign` and `keys.secrets`. */
export function sharedKeyStatements(args: KeyPolicyArgs): Statement[] {
  const site = { region: args.region, accountId: args.account, instance: args.modules.instance };
  const roles = args.roles.toSorted((a, b) => (a.role.name < b.role.name ? -1 : 1));
  const signers = sortedSet(roles.filter(({ role }) => role.hosts.includes("oidc")).flatMap(arnsOf));
  const backups = sortedSet(roles.filter(({ role }) => role.name === "backup").flatMap(arnsOf));
  return [
    ...roles.flatMap((role) => roleGrants(site, role)),
    ...outsiderGrants(site, args, backups.length > 0),
    ...(args.rotation ? [rotationGrant(site, args.rotation)] : []),
    ...closed(site, "SluisKeyDenyRestoreIdentity", backups, [parameterArn(site, GENERATED.restoreIdentity)]),
    ...closed(site, "SluisKeyDenyPasswords", signers, passwordArns(site)),
    ...controlPlane(site.accountId, [...(args.keyAdmins ?? []), ...(args.breakglass ?? [])]),
    ...(signers.length > 0 ? signing(site, signers, args.denyOtherActions) : []),
  ];
}

function arnsOf({ arn, alsoArns = [] }: KeyRole): string[] {
  return sortedSet([arn, ...alsoArns]);
}

function roleGrants(site: Site, keyRole: KeyRole): Statement[] {
  const { role, readModules = [], minterRefs = [], blobCredentialsRef } = keyRole;
  const only = (name: string, addresses: string[]): string[] => (role.name === name ? addresses : []);
  const grants: [kind: string, actions: readonly string[], addresses: string[]][] = [
    ["Role", KEY_USE_AND_DESCRIBE, addressesOf(role.hosts)],
    ["ReadModule", READ, addressesOf(readModules)],
    ["SignInClient", READ, only("google", [`${SIGN_IN_FOLDER}/*`])],
    ["ReadAll", READ, only("backup", EVERYTHING)],
    ["WriteAll", KEY_USE_AND_DESCRIBE, only("restore", EVERYTHING)],
    ["Minter", READ, role.hosts.includes("cloudflare") ? [] : sortedSet(minterRefs)],
  ];
  if (blobCredentialsRef && !grants.some(([, , patterns]) => covers(patterns, blobCredentialsRef))) {
    grants.push(["BlobCredentials", READ, [blobCredentialsRef]]);
  }
  const who = { ArnEquals: { [PRINCIPAL]: oneOrMany(arnsOf(keyRole)) } };
  return grants
    .filter(([, , addresses]) => addresses.length > 0)
    .map(([kind, actions, addresses]) => viaSsm(site, `SluisKey${kind}${sidPart(role.name)}`, actions, who, addresses));
}

function outsiderGrants(site: Site, args: KeyPolicyArgs, withBackup: boolean): Statement[] {
  // The provider reads a parameter back after it creates it, and at every refresh.
  const written = [
    GENERATED.stateSecret,
    GENERATED.recoveryPassword,
    GENERATED.recoveryVerifier,
    ...(args.conformance ? [GENERATED.conformancePassword, GENERATED.conformanceVerifier] : []),
    ...(withBackup ? [GENERATED.restoreIdentity] : []),
  ];
  const to = (operator: string, arns: string[] = [], ...[sid, actions, addresses]: Grant): Statement[] =>
    arns.length > 0 ? [viaSsm(site, sid, actions, { [operator]: { [PRINCIPAL]: sortedSet(arns) } }, addresses)] : [];
  return [
    ...to("ArnEquals", args.externalReaders, "SluisKeyExternalReaders", KEY_DECRYPT, ["external/*"]),
    ...to("ArnLike", args.admins, "SluisKeyAdminSeeds", ["kms:Encrypt", "kms:GenerateDataKey", "kms:DescribeKey"]),
    ...to("ArnLike", args.admins, "SluisKeyAdminReads", KEY_DECRYPT, written),
    ...to("ArnLike", args.breakglass, "SluisKeyBreakglass", KEY_USE_AND_DESCRIBE),
  ];
}

type Grant = [sid: string, actions: readonly string[], addresses?: string[]];

function rotationGrant(site: Site, { addresses, functionName }: KeyRotationRole): Statement {
  const who = {
    ArnEquals: { [PRINCIPAL]: roleArn(site.accountId, functionName ?? defaultRotationName(site.instance)) },
  };
  return viaSsm(site, "SluisKeyRotation", KEY_USE, who, sortedSet(addresses));
}

function signing(site: Site, signers: string[], denyOtherActions?: boolean): Statement[] {
  const condition = { ArnEquals: { [PRINCIPAL]: signers }, ...inContext(SIGN, site.instance) };
  return [
    delegate(site.accountId, "SluisKeySign", SIGN.actions, condition),
    // Only direct calls: the same role also uses the key through SSM.
    ...purposeGuards(
      ["SluisKeySignContextReserved", "SluisKeySignDirectPurposeOnly", "SluisKeySignDirectContextKeysOnly"],
      SIGN,
      signers,
      { Null: { "kms:ViaService": "true" } },
    ),
    ...(denyOtherActions ? [nothingElse("SluisKeyRolesNothingElse", KEY_USE_AND_DESCRIBE, signers)] : []),
  ];
}

/** Without `addresses`, for any parameter. */
function viaSsm(site: Site, sid: string, actions: readonly string[], who: Condition, addresses?: string[]): Statement {
  return delegate(site.accountId, sid, actions, {
    ...who,
    StringEquals: { "kms:ViaService": viaService("ssm", site.region) },
    ...(addresses && { StringLike: { [PARAMETER_CONTEXT]: addresses.map((each) => parameterArn(site, each)) } }),
  });
}

function closed(site: Site, sid: string, roleArns: string[], parameterArns: string[]): Statement[] {
  if (roleArns.length === 0) return [];
  const context = { "kms:ViaService": viaService("ssm", site.region), [PARAMETER_CONTEXT]: oneOrMany(parameterArns) };
  return [denyAnyone(sid, KEY_DECRYPT, { ArnEquals: { [PRINCIPAL]: [...roleArns] }, StringEquals: context })];
}

function addressesOf(modules: Module[]): string[] {
  return sortedSet(modules).flatMap((module) => moduleFolders(module).map((folder) => `${folder}/*`));
}

function covers(patterns: string[], address: string): boolean {
  return patterns.some((each) => (each.endsWith("*") ? address.startsWith(each.slice(0, -1)) : address === each));
}
