// What each role must be able to do for sluis to run.
import {
  ALIAS,
  aliasArn,
  blobFolder,
  bucketArn,
  CONTROLLERS,
  defaultTableName,
  GENERATED,
  hostedModule,
  LAYER_FILE,
  logGroupArn,
  MAINTENANCE_KEY,
  type Module,
  moduleFolders,
  parameterArn,
  type RoleName,
  signInAddress,
  tableArn,
  viaService,
} from "../../facts/index.js";
import { INVOKE, LOG_WRITE, OBJECT_READ, OBJECT_WRITE, TABLE_LOOK_UP, TABLE_WRITE } from "../../policy/actions.js";
import { dataOf } from "../documents.js";
import type { Call, Estate } from "../estate/estate.js";
import { granted, type Installation } from "../estate/installations.js";
import { EVERYTHING, outsider, type Role, type RoleKind } from "../estate/roles.js";
import { valuesFor } from "../iam/policy.js";
import { arnFields } from "../iam/wildcards.js";
import { layerFiles } from "../layers.js";
import { knownText, listed, property, valueAt } from "../stack.js";
import {
  type Access,
  ANY,
  allOf,
  each,
  invoke,
  LEADING_KEYS,
  LISTING,
  type Mode,
  parameter,
  send,
  signingCalls,
  splitObjectArn,
} from "./access.js";
import { callsOf, supposing } from "./boundaries.js";
import { type Expectation, isFunctionRole, may } from "./check.js";
import { modulesOpenTo, readerAddresses } from "./modules.js";
import { rotationNeeds } from "./rotation.js";

const AUDIENCE = "sts:IdentityTokenAudience";

type Needs = (site: Installation, role: Role, estate: Estate) => Access[];

/** What a kind of role needs beyond its modules' stores and the functions that it calls. */
const NEEDS: Partial<Record<RoleKind, Needs>> = {
  issuer: (site) => [
    parameter(site, "read", parameterArn(site, GENERATED.stateSecret)),
    parameter(site, "read", parameterArn(site, GENERATED.recoveryVerifier)),
    // Without any statement that signs, the key is not known, and the question is asked of any.
    allOf(
      "sign tokens",
      ...(signingCalls(site).length > 0 ? signingCalls(site) : [{ action: "kms:Sign", resource: ANY }]),
    ),
  ],
  google: (site) => [parameter(site, "read", parameterArn(site, signInAddress("google", "client-secret")))],
  backup: (site) => [
    ...archive(site, "write"),
    allOf("list the modules' parameters", { action: LISTING, resource: parameterArn(site, "internal/oidc") }),
  ],
  restore: (site) => [
    ...archive(site, "read"),
    parameter(site, "read", parameterArn(site, GENERATED.restoreIdentity)),
    ...Object.entries(site.tables).map(([module, resource]) =>
      allOf(
        `set the maintenance flag of the ${module} table`,
        ...flag(["dynamodb:PutItem", "dynamodb:DeleteItem"], resource),
      ),
    ),
  ],
  pod: (site, role) => [
    ...(site.blobRoot ? [objects(site.blobRoot, "write", "the blobs")] : []),
    ...Object.entries(site.tables).flatMap(([module, arn]) =>
      module === "backup" || module === "cloudflare"
        ? []
        : [allOf(`use the ${module} table`, ...items(TABLE_WRITE, arn))],
    ),
    ...(granted([role], "SluisPrivateParameters").length > 0
      ? [parameter(site, "write", parameterArn(site, `internal/oidc/${ANY}`))]
      : []),
  ],
  rotation: rotationNeeds,
  reader: (site, role) => readerAddresses(site, role).map((arn) => parameter(site, "read", arn)),
  "audit-writer": (site) => [
    ...site.auditRoots.map((root) =>
      allOf("create audit records", {
        action: "s3:PutObject",
        resource: `${root}records/${ANY}`,
        context: { "s3:if-none-match": "*" },
      }),
    ),
    ...(site.auditQueueArn
      ? [allOf("empty the audit queue", ...each(["sqs:ReceiveMessage", "sqs:DeleteMessage"], site.auditQueueArn))]
      : []),
  ],
  "audit-notary": (site) =>
    site.auditRoots.map((root) =>
      allOf(
        "seal audit records",
        ...each(OBJECT_READ, `${root}records/${ANY}`),
        ...each(["s3:PutObject"], `${root}seals/${ANY}`),
      ),
    ),
  "audit-observer": (site) => site.auditRoots.map((root) => objects(`${root}records/`, "read", "audit records")),
};

export function needs(site: Installation, estate: Estate): Expectation[] {
  return [
    ...site.roles.flatMap((role) =>
      may(
        role,
        ...(isFunctionRole(role.kind) ? functionNeeds(site, role, role.kind, estate) : []),
        ...(NEEDS[role.kind]?.(site, role, estate) ?? []),
        ...callsOf(site, estate, role).map(invoke),
      ),
    ),
    ...site.roles.flatMap(withinBoundary),
    ...frontDoor(site),
  ];
}

function functionNeeds(site: Installation, role: Role, kind: RoleName, estate: Estate): Access[] {
  const own = hostedModule(kind);
  const archives = kind === "backup" || kind === "restore";
  const stream = `${logGroupArn(site, site.functions[kind]?.split(":")[6] ?? role.name)}:log-stream:${ANY}`;
  // Backup and restore send only when they are given the queue, and Cloudflare mints its own credentials of a preset.
  const audits = !archives || granted([role], "SluisAuditIngest").length > 0;
  const mints = kind === "cloudflare" && site.blobCredentialsArn?.includes("/external/");
  const stores = (["read", "write"] as const).flatMap((mode) => [
    ...modulesOpenTo(kind, "table", mode).flatMap((module) => table(site, estate, module, mode, module === own)),
    ...modulesOpenTo(kind, "parameters", mode).flatMap((module) =>
      moduleFolders(module).map((folder) => parameter(site, mode, parameterArn(site, `${folder}/${ANY}`))),
    ),
    ...(site.blobRoot
      ? modulesOpenTo(kind, "blobs", mode).map((module) =>
          objects(site.blobRoot + blobFolder(module), mode, `the ${module} blobs`),
        )
      : []),
  ]);
  return [
    allOf("write its logs", ...each(LOG_WRITE, stream)),
    ...stores,
    ...namedInDocument(site, kind, estate),
    ...(CONTROLLERS.some((each) => each === kind) ? [allOf("get its token for the console", tokenCall(role))] : []),
    allOf(
      "list its parameters",
      ...moduleFolders(own).map((folder) => ({ action: LISTING, resource: parameterArn(site, folder) })),
    ),
    ...(site.auditQueueArn && audits ? [send(site.auditQueueArn)] : []),
    ...(site.blobCredentialsArn && !mints ? [parameter(site, "read", site.blobCredentialsArn)] : []),
  ];
}

function tokenCall({ identity }: Role): Call {
  const action = "sts:GetWebIdentityToken";
  const audiences = identity.rulesFor(action).flatMap((rule) => valuesFor(rule, AUDIENCE));
  return { action, resource: ANY, context: { [AUDIENCE]: audiences[0] ?? ANY } };
}

/** The stores that a function's own document sends it to, which need not be those that its role was granted. */
function namedInDocument(site: Installation, kind: RoleName, { inventory }: Estate): Access[] {
  const layers = listed(inventory.find("lambda.Function", site.functions[kind])?.inputs.layers);
  const text = layers
    .flatMap((arn) => inventory.find("lambda.LayerVersion", arn) ?? [])
    .map((layer) => layerFiles(layer)[LAYER_FILE.service])
    .find(Boolean);
  const document = dataOf(text);
  const own = hostedModule(kind);
  const blobs = valueAt(document, "ports", "blob", "s3") ?? valueAt(document, "adapters", "blobs", "settings");
  const [bucket, prefix] = ["bucket", "prefix"].map((key) => knownText(valueAt(blobs, key)));
  const root =
    bucket && !valueAt(blobs, "endpoint")
      ? `${bucketArn(bucket)}/${prefix?.replace(/\/?$/, "/") ?? ""}`
      : site.blobRoot;
  const name = knownText(valueAt(document, "ports", "dynamodb", "tables", own));
  const arn = name && tableArn(site, name);
  const accesses = [
    root &&
      root !== site.blobRoot &&
      objects(root + blobFolder(own), "write", `its blobs in ${bucket}, which its document names`),
    arn &&
      arn !== site.tables[own] &&
      allOf(`write the table ${name}, which its document names`, ...items(TABLE_WRITE, arn)),
  ];
  return accesses.flatMap((access) => (access ? [supposing(access)] : []));
}

/** A boundary must leave a role all that the library gives it. */
function withinBoundary(role: Role): Expectation[] {
  if (!role.boundary || !role.component) return [];
  const given = role.identity.rules.filter(
    ({ effect, sid }) => effect === "Allow" && (/^(Sluis|Lockkeeper)/.test(sid) || role.kind.startsWith("audit-")),
  );
  const accesses = given.map((rule) => {
    const tests = rule.conditions.filter(({ key }) => key !== "kms:EncryptionContextKeys");
    const region = arnFields(rule.resources?.[0] ?? "")[3] ?? ANY;
    const context = Object.fromEntries(
      tests.flatMap(({ key }) =>
        valuesFor(rule, key)
          .slice(0, 1)
          .map((value) => [key, key === "kms:ViaService" ? value.replace("*", region) : value]),
      ),
    );
    const calls = (rule.resources ?? []).flatMap((resource) =>
      each(listed(rule.source.Action).map(String), resource, context),
    );
    return allOf(`do what its statement ${rule.sid} is for`, ...calls.map((call) => ({ ...call, ignoreGuard: true })));
  });
  return may({ ...role, identity: EVERYTHING }, ...accesses);
}

function frontDoor({ api, functions }: Installation): Expectation[] {
  const source = api && property(api, "executionArn");
  if (!source || !functions.issuer) return [];
  const call = {
    action: INVOKE,
    resource: aliasArn(functions.issuer, ALIAS.live),
    context: { "aws:SourceArn": `${source}/$default/$default` },
  };
  return may(outsider("apigateway.amazonaws.com", "the HTTP API"), allOf("invoke the issuer", call));
}

function table(site: Installation, estate: Estate, module: Module, mode: Mode, isOwn: boolean): Access[] {
  // A role's own table is missing from the list only when the statement that names it is.
  const arn = site.tables[module] ?? (isOwn ? tableArn(site, defaultTableName(site.instance, module)) : undefined);
  if (!arn) return [];
  const key = knownText(
    valueAt(estate.inventory.find("dynamodb.Table", arn)?.inputs, "serverSideEncryption", "kmsKeyArn"),
  );
  return [
    allOf(
      `${mode} the ${module} table`,
      ...(mode === "write"
        ? items(TABLE_WRITE, arn)
        : [...items(TABLE_LOOK_UP, arn), ...flag(["dynamodb:GetItem"], arn)]),
      ...(key ? each(["kms:Decrypt"], key, { "kms:ViaService": viaService("dynamodb", site.region) }) : []),
    ),
  ];
}

function objects(folder: string, mode: Mode, name: string): Access {
  const [bucket, prefix] = splitObjectArn(folder);
  const listing = each(["s3:ListBucket"], bucket, { "s3:prefix": prefix });
  return allOf(`${mode} ${name}`, ...each(mode === "read" ? OBJECT_READ : OBJECT_WRITE, folder + ANY), ...listing);
}

function archive({ archiveRoot }: Installation, mode: Mode): Access[] {
  return [
    archiveRoot ? objects(archiveRoot, mode, "the backups") : allOf(`${mode} an archive`, ...each(OBJECT_READ, ANY)),
  ];
}

function items(actions: readonly string[], arn: string): Call[] {
  return each(actions, arn, { [LEADING_KEYS]: ANY });
}

function flag(actions: readonly string[], arn: string): Call[] {
  return each(actions, arn, { [LEADING_KEYS]: MAINTENANCE_KEY });
}
