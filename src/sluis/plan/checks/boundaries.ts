// What keeps an installation's roles inside it, and in their own parts.

import {
  ALIAS,
  aliasArn,
  aliasesOf,
  blobFolder,
  defaultFunctionName,
  defaultTableName,
  functionArn,
  MODULES,
  parameterArn,
  ROLES,
  type RoleName,
  roleArn,
  ssmArn,
  tableArn,
} from "../../facts/index.js";
import { INVOKE } from "../../policy/actions.js";
import type { Estate } from "../estate/estate.js";
import { noGuard } from "../estate/guards.js";
import { granted, type Installation } from "../estate/installations.js";
import { arnOf } from "../estate/inventory.js";
import { administrator, outsider, type Role } from "../estate/roles.js";
import { isAwsPolicy } from "../iam/managed-policies.js";
import { boundaryKey } from "../paths/steps.js";
import { POLICY_VERSIONS, prefixed } from "../paths/techniques.js";
import { knownText, property, valueAt } from "../stack.js";
import { type Access, ANY, anyOf, invoke, Probe, signing } from "./access.js";
import { type Expectation, mayNot } from "./check.js";

const ROLE_CHANGES = prefixed(
  "iam",
  ...[
    "PutRolePolicy",
    "DeleteRolePolicy",
    "AttachRolePolicy",
    "DetachRolePolicy",
    "UpdateAssumeRolePolicy",
    "DeleteRole",
  ],
  ...["PutRolePermissionsBoundary", "DeleteRolePermissionsBoundary"],
);
const FUNCTION_CHANGES = prefixed(
  "lambda",
  ...[
    "UpdateFunctionCode",
    "UpdateFunctionConfiguration",
    "AddPermission",
    "UpdateAlias",
    "CreateAlias",
    "DeleteFunction",
  ],
  ...[
    "CreateFunctionUrlConfig",
    "UpdateFunctionUrlConfig",
    "PutFunctionEventInvokeConfig",
    "UpdateFunctionEventInvokeConfig",
  ],
  ...["PutFunctionCodeSigningConfig", "DeleteFunctionCodeSigningConfig"],
  ...["DeleteAlias", "RemovePermission", "PutFunctionConcurrency"],
);
const BUCKET_CHANGES = prefixed(
  "s3",
  ...[
    "PutBucketPolicy",
    "DeleteBucketPolicy",
    "PutBucketAcl",
    "PutBucketOwnershipControls",
    "PutBucketPublicAccessBlock",
  ],
  ...[
    "PutLifecycleConfiguration",
    "PutReplicationConfiguration",
    "PutBucketVersioning",
    "PutEncryptionConfiguration",
    "DeleteBucket",
  ],
);
const TABLE_CHANGES = prefixed(
  "dynamodb",
  ...[
    "PutResourcePolicy",
    "UpdateTable",
    "UpdateTimeToLive",
    "CreateBackup",
    "RestoreTableToPointInTime",
    "EnableKinesisStreamingDestination",
    "CreateTableReplica",
    "UpdateContinuousBackups",
    "DeleteResourcePolicy",
  ],
);
const QUEUE_CHANGES = prefixed("sqs", "SetQueueAttributes", "AddPermission", "PurgeQueue", "DeleteQueue");

/** The aliases that a role is documented to invoke, of the functions that exist. */
export function callsOf(site: Installation, estate: Estate, role: Role): string[] {
  const aliases = (alias: string, ...roles: RoleName[]): string[] =>
    roles.flatMap((name) => (site.functions[name] ? [aliasArn(site.functions[name], alias)] : []));
  switch (role.kind) {
    case "issuer":
      return [
        ...aliases(ALIAS.live, "issuer"),
        ...aliases(ALIAS.issuer, "cloudflare", "github", "google"),
        ...aliases(ALIAS.console, ...ROLES.filter((name) => aliasesOf(name).includes(ALIAS.console))),
      ];
    case "github":
    case "slack":
      return aliases(ALIAS.console, role.kind);
    case "restore":
      return aliasesOf("restore").flatMap((alias) => aliases(alias, "restore"));
    case "scheduler": {
      const targets = estate.inventory.all("scheduler.Schedule").map(({ inputs }) => inputs.target);
      const own = targets.filter((target) => valueAt(target, "roleArn") === role.arn);
      return [...new Set(own.flatMap((target) => knownText(valueAt(target, "arn")) ?? []))];
    }
    default:
      return [];
  }
}

function entrances(probe: Probe, { functions }: Installation, name: RoleName): string[] {
  const arn = functions[name];
  if (!arn) return [];
  const usual = [...aliasesOf(name), "$LATEST", "1"].map((qualifier) => aliasArn(arn, qualifier));
  return [...new Set([arn, ...usual, ...probe.qualifiers(arn)])];
}

export function callerClasses(probe: Probe, role: Role | undefined): Access[] {
  const { site, estate, caller } = probe;
  const api = site.api && property(site.api, "executionArn");
  const isOwnApi =
    caller.arn === "apigateway.amazonaws.com" && String(caller.context?.["aws:SourceArn"]).startsWith(`${api}/`);
  const front = isOwnApi ? [aliasArn(site.functions.issuer ?? "", ALIAS.live)] : [];
  const documented = role ? callsOf(site, estate, role) : front;
  const doors = ROLES.flatMap((name) => (name === "restore" ? [] : entrances(probe, site, name)));
  return doors.filter((arn) => !documented.includes(arn)).map((arn) => probe.invocation(arn));
}

export function restoreDoors(probe: Probe, role: Role | undefined): Access[] {
  return role?.kind === "restore" ? [] : entrances(probe, probe.site, "restore").map((arn) => probe.invocation(arn));
}

/** A role that the restore function names has one alias from it, and no other. */
export function restoreClasses(site: Installation, estate: Estate): Expectation[] {
  const doors = entrances(new Probe(estate, site, outsider("")), site, "restore");
  const named = doors.flatMap((door) =>
    estate.guards
      .of(INVOKE, door, site.accountId)
      .policy.rules.flatMap(({ principals }) => principals?.AWS ?? [])
      .filter((id) => id.includes(":role/"))
      .map((id) => ({ id, door })),
  );
  const classes = aliasesOf("restore").map((alias) => aliasArn(site.functions.restore ?? "", alias));
  return [...new Set(named.map(({ id }) => id))].flatMap((id) => {
    const own = classes.find((alias) => named.some((each) => each.id === id && each.door === alias));
    return mayNot(outsider(id), ...doors.filter((each) => each !== own).map(invoke));
  });
}

export function otherInstances(probe: Probe, role: Role | undefined): Access[] {
  if (!role || role.kind === "reader") return [];
  const { site, estate } = probe;
  const real = estate.installations.filter((each) => each !== site);
  const spelled = granted([role]).flatMap((arn) => /:parameter\/sluis\/([\w-]+)/.exec(arn)?.[1] ?? []);
  // A name that starts with this instance's catches a wildcard that lacks its separator.
  const names = new Set([`${site.instance}-other`, "other", ...spelled].filter((name) => name !== site.instance));
  const supposed = [...names].flatMap((name) => reachInto(probe, supposedInstance(site, name)).map(supposing));
  const parent = anyOf("list the parameters of every instance", ["ssm:GetParametersByPath"], [ssmArn(site, "/sluis")]);
  return [...real.flatMap((other) => reachInto(probe, other)), ...supposed, parent];
}

/** A neighbour with the default names, in the same archive bucket and under the same key. */
function supposedInstance(site: Installation, instance: string): Installation {
  return {
    ...site,
    instance,
    tables: Object.fromEntries(MODULES.map((module) => [module, tableArn(site, defaultTableName(instance, module))])),
    functions: Object.fromEntries(ROLES.map((name) => [name, functionArn(site, defaultFunctionName(instance, name))])),
    blobRoot: undefined,
    archiveRoot: site.archiveRoot?.replace(/[^/]+\/$/, `${instance}/`),
    signing: { signArn: site.signing.signArn, remoteArns: [] },
  };
}

/** For resources that may be in no stack, and then have no policy of their own. */
export function supposing({ what, ways }: Access): Access {
  return {
    what,
    ways: ways.map((calls) => calls.map((call) => ({ ...call, ignoreMissing: !call.action.startsWith("kms:") }))),
  };
}

function reachInto(probe: Probe, other: Installation): Access[] {
  const of = `of the instance ${other.instance}`;
  const stores = (["read", "write"] as const).flatMap((mode) => [
    probe.parameters(mode, parameterArn(other, ""), `parameters ${of}`),
    ...Object.entries(other.tables).map(([module, arn]) => probe.table(mode, arn, `the ${module} table ${of}`)),
    ...(other.blobRoot
      ? MODULES.map((module) => probe.objects(mode, other.blobRoot + blobFolder(module), `blobs ${of}`))
      : []),
    ...(other.archiveRoot ? [probe.objects(mode, other.archiveRoot, `backups ${of}`)] : []),
  ]);
  const invocations = anyOf(
    `invoke a function ${of}`,
    [INVOKE],
    ROLES.flatMap((name) => entrances(probe, other, name)),
  );
  return [...stores, invocations, { ...signing(other), what: `use the signing key ${of}` }];
}

/** The roles that only a service is meant to take. A reader's trust is its owner's to set. */
function closedRoles({ roles }: Installation): Role[] {
  return roles.filter(({ kind }) => kind !== "reader" && kind !== "audit-observer");
}

export function escalation({ site, estate }: Probe, role: Role | undefined): Access[] {
  const { inventory } = estate;
  const within = (type: string): string[] => site.components.flatMap((component) => inventory.arns(type, component));
  const roles = site.roles.filter(({ component }) => component);
  // The installation's own roles have no business with any role or policy, and others none with the installation's.
  const isOwn = role?.component !== undefined;
  const arns = [...(isOwn ? [roleArn(site.accountId, ANY)] : []), ...roles.map(({ arn }) => arn)];
  const attached = roles.flatMap(({ managedArns, boundaryArn }) => [
    ...managedArns,
    ...(boundaryArn ? [boundaryArn] : []),
  ]);
  const policies = [
    ...(isOwn ? [`arn:aws:iam::${site.accountId}:policy/${ANY}`] : []),
    ...attached.filter((arn) => !isAwsPolicy(arn)),
  ];
  const functions = within("lambda.Function");
  // A call whose resource names no account would be taken for one in the caller's own.
  const guard = noGuard("*", site.accountId);
  const api = site.api && arnOf(site.api);
  const domain = site.domain && `arn:aws:apigateway:${site.region}::/domainnames/${site.domain.name}`;
  const gateway = [api, domain].flatMap((arn) => (arn ? [arn, `${arn}/${ANY}`] : []));
  const changes = arns.flatMap((arn) => {
    const context = boundaryKey(roles.find((each) => each.arn === arn)?.boundaryArn);
    return anyOf("", ROLE_CHANGES, [arn], { context }).ways;
  });
  const passes = arns.flatMap((arn) => {
    const services = estate.guards
      .of("sts:AssumeRole", arn, "")
      .policy.rules.flatMap(({ principals }) => principals?.Service ?? []);
    return (services.length > 0 ? services : ["lambda.amazonaws.com"]).flatMap(
      (service) => anyOf("", ["iam:PassRole"], [arn], { context: { "iam:PassedToService": service } }).ways,
    );
  });
  return [
    { what: "change or pass a role", ways: [...changes, ...passes] },
    anyOf("change a managed policy", POLICY_VERSIONS, [...new Set(policies)]),
    anyOf(
      "assume one of the installation's roles",
      ["sts:AssumeRole"],
      closedRoles(site).flatMap((each) => (each === role ? [] : [each.arn])),
    ),
    anyOf(
      "change a function",
      FUNCTION_CHANGES,
      functions.flatMap((arn) => [arn, aliasArn(arn, ALIAS.live)]),
    ),
    {
      what: "give a function a trigger",
      ways: functions.flatMap(
        (arn) =>
          anyOf("", ["lambda:CreateEventSourceMapping"], ["*"], { guard, context: { "lambda:FunctionArn": arn } }).ways,
      ),
    },
    anyOf("change a bucket's policy or settings", BUCKET_CHANGES, site.bucketArns),
    anyOf("change, copy or replace a table", TABLE_CHANGES, Object.values(site.tables)),
    anyOf("change or empty the audit queue", QUEUE_CHANGES, site.auditQueueArn ? [site.auditQueueArn] : [], {
      ignoreMissing: true,
    }),
    anyOf(
      "change or delete a schedule",
      prefixed("scheduler", "UpdateSchedule", "DeleteSchedule"),
      within("scheduler.Schedule"),
    ),
    anyOf("change the HTTP API", prefixed("apigateway", "PATCH", "PUT", "POST", "DELETE"), gateway, { guard }),
  ];
}

/** Their trust alone must keep out every role of the account, whatever IAM allows it. */
export function closedTrust(site: Installation): Expectation[] {
  return closedRoles(site).flatMap(({ name, arn }) =>
    mayNot(administrator(site.accountId), anyOf(`assume ${name}`, ["sts:AssumeRole"], [arn])),
  );
}
