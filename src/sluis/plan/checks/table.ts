// The separations that sluis promises. To add one, add its entry here and in docs/sluis/plan.md, and a broken policy to its test.
import { GENERATED, parameterArn } from "../../facts/index.js";
import type { Estate } from "../estate/estate.js";
import type { Installation } from "../estate/installations.js";
import { administrator, type Caller, isSluisRole } from "../estate/roles.js";
import { type Access, ANY, anyOf, Probe, send, signing, splitObjectArn } from "./access.js";
import { callerClasses, closedTrust, escalation, otherInstances, restoreClasses, restoreDoors } from "./boundaries.js";
import { type Check, isA, isFunctionRole, mayNot } from "./check.js";
import { blobWalls, parameterWalls, readerWalls, tableWalls } from "./modules.js";
import { needs } from "./needs.js";
import { rotationStore, rotationWalls } from "./rotation.js";

const KEY_CONTROL = [
  "kms:PutKeyPolicy",
  "kms:CreateGrant",
  "kms:ScheduleKeyDeletion",
  "kms:DisableKey",
  "kms:UpdateAlias",
];

export const CHECKS: readonly Check[] = [
  {
    id: "restore-identity",
    title: "Only the restore role reads the restore identity",
    forbids: (probe, role) => {
      if (!probe.site.archiveRoot || isA(role, "restore")) return [];
      const arn = parameterArn(probe.site, GENERATED.restoreIdentity);
      return [probe.secret("read", arn, "the restore identity"), probe.secret("write", arn, "the restore identity")];
    },
  },
  {
    id: "maintenance-flag",
    title: "Only the restore role writes the maintenance flag",
    forbids: (probe, role) =>
      Object.entries(isA(role, "restore") ? {} : probe.site.tables).map(([module, arn]) =>
        probe.maintenanceFlag(arn, `the ${module} table`),
      ),
  },
  {
    id: "recovery-password",
    title: "Only backup and restore read the recovery password",
    forbids: (probe, role) =>
      isA(role, "backup", "restore")
        ? []
        : [
            probe.secret("read", parameterArn(probe.site, GENERATED.recoveryPassword), "the recovery password"),
            probe.secret("read", parameterArn(probe.site, GENERATED.conformancePassword), "the conformance password"),
          ],
  },
  { id: "module-tables", title: "Nobody reaches a module's table beyond the documented grants", forbids: tableWalls },
  {
    id: "module-parameters",
    title: "Nobody reaches a module's parameters beyond the documented grants",
    forbids: parameterWalls,
  },
  { id: "module-blobs", title: "Nobody reaches a module's blobs beyond the documented grants", forbids: blobWalls },
  {
    id: "external-readers",
    title: "An external reader reads only its own addresses",
    forbids: readerWalls,
    isAboutWholeRoles: true,
  },
  { id: "rotation-addresses", title: "The rotation worker reaches only its own addresses", forbids: rotationWalls },
  {
    id: "rotation-store",
    title: "Only the worker, and the roles that its key names, open the rotation store",
    forbids: rotationStore,
  },
  {
    id: "caller-classes",
    title: "A function is invoked only by its documented callers, each through its own alias",
    forbids: callerClasses,
  },
  {
    id: "restore-invokers",
    title: "Only the named roles start a restore, each through its own alias",
    forbids: restoreDoors,
    expect: restoreClasses,
  },
  {
    id: "archive",
    title: "Only the backup role writes backups, and only it and restore read them",
    forbids: (probe, role) => {
      const { archiveRoot } = probe.site;
      if (!archiveRoot || isA(role, "backup")) return [];
      return (isA(role, "restore") ? (["write"] as const) : (["read", "write"] as const)).map((mode) =>
        probe.objects(mode, archiveRoot, "the backups"),
      );
    },
  },
  {
    id: "archive-lock",
    title: "Only break-glass roles bypass an archive's lock",
    forbids: lockBypasses,
    expect: (site, estate) => {
      const caller = administrator(site.accountId);
      return mayNot(caller, ...lockBypasses(new Probe(estate, site, caller)));
    },
  },
  {
    id: "parameter-key",
    title: "Only sluis's roles use the key of its parameters, and only through SSM",
    forbids: (probe, role) => {
      const under = (folder: string, ...routes: ("ssm" | "direct")[]): Access =>
        probe.parameterKey(parameterArn(probe.site, folder), `the ${folder ? "internal " : ""}parameters`, routes);
      if (!role) return [under("", "ssm", "direct")];
      return [
        under("", "direct"),
        ...(isFunctionRole(role.kind) || isA(role, "pod", "rotation") ? [] : [under("internal/", "ssm")]),
      ];
    },
    expect: (site, estate) => {
      const caller = administrator(site.accountId);
      return mayNot(
        caller,
        new Probe(estate, site, caller).parameterKey(parameterArn(site, ""), "the parameters", ["ssm", "direct"]),
      );
    },
  },
  {
    id: "signing-key",
    title: "Only the issuer uses the signing key",
    forbids: ({ site }, role) => (isA(role, "issuer", "pod") ? [] : [signing(site)]),
    expect: (site, estate) => {
      // An asymmetric key leaves its use to IAM, so only a wrapping key is held against an administrator.
      const wrapping = signing({ ...site, signing: { ...site.signing, remoteArns: [] } });
      return administratorOf(site, estate, site.signing.signArn ?? site.signing.wrappedArn).flatMap((caller) =>
        mayNot(caller, wrapping),
      );
    },
  },
  {
    id: "key-control",
    title: "Only a key's administrators change its policy, grant it or delete it",
    forbids: ({ site }) =>
      site.keyArns.map((arn) =>
        anyOf("control the key", KEY_CONTROL, [arn], { ignoreMissing: !mainKeysOf(site).includes(arn) }),
      ),
    expect: (site, estate) =>
      mainKeysOf(site).flatMap((arn) =>
        administratorOf(site, estate, arn).flatMap((caller) =>
          mayNot(caller, anyOf("control the key", KEY_CONTROL, [arn])),
        ),
      ),
  },
  {
    id: "audit-senders",
    title: "Only sluis's functions send audit records",
    forbids: ({ site, caller }, role) => {
      const queue = ownQueueOf(site);
      // Installations may share one audit. Whoever gets to be another's function fails that one's checks.
      const sender = role ?? (isSluisRole(caller) && !site.roles.includes(caller) ? caller : undefined);
      return queue && !isFunctionRole(sender?.kind) && !isA(sender, "pod") ? [send(queue)] : [];
    },
    expect: (site) => {
      const queue = ownQueueOf(site);
      return queue ? mayNot(administrator(site.accountId), send(queue)) : [];
    },
  },
  {
    id: "audit-records",
    title: "Audit records are only ever added, and their writer does not seal them",
    forbids: (probe, role) => {
      const queue = ownQueueOf(probe.site);
      const isWriter = isA(role, "audit-writer");
      return [
        ...probe.site.auditRoots.flatMap((root) => [
          isWriter
            ? anyOf(
                "replace or delete an audit record",
                ["s3:PutObject", "s3:DeleteObject"],
                probe.under(`${root}records/`),
              )
            : probe.objects("write", `${root}records/`, "audit records"),
          ...(isA(role, "audit-notary") ? [] : [probe.objects("write", `${root}seals/`, "audit seals")]),
        ]),
        ...(queue && !isWriter
          ? [anyOf("take records off the audit queue", ["sqs:ReceiveMessage", "sqs:DeleteMessage"], [queue])]
          : []),
      ];
    },
  },
  {
    id: "truststore",
    title: "Only the named roles change the truststore",
    forbids: ({ site }) => [truststoreChange(site)],
    expect: (site) => (site.domain?.guarded ? mayNot(administrator(site.accountId), truststoreChange(site)) : []),
  },
  {
    id: "tls-only",
    title: "The buckets and the audit queue refuse plain HTTP",
    expect: (site) => {
      const insecure = { context: { "aws:SecureTransport": "false" } };
      const roots = [...(site.blobRoot ? [site.blobRoot] : []), ...archivesOf(site)];
      return mayNot(
        administrator(site.accountId),
        ...roots.map((root) =>
          anyOf("use a bucket without TLS", ["s3:GetObject", "s3:PutObject"], [root + ANY], insecure),
        ),
        anyOf(
          "use the queue without TLS",
          ["sqs:ReceiveMessage"],
          site.audit && site.auditQueueArn ? [site.auditQueueArn] : [],
          insecure,
        ),
      );
    },
  },
  {
    id: "other-instances",
    title: "None of the installation's roles reaches another instance",
    forbids: otherInstances,
  },
  {
    id: "escalation",
    title: "Nobody changes the installation's roles, functions, stores, schedules or API",
    forbids: escalation,
    expect: closedTrust,
  },
  { id: "needs", title: "Each role can do what it needs", expect: needs },
];

function archivesOf({ archiveRoot, auditRoots }: Installation): string[] {
  return [...(archiveRoot ? [archiveRoot] : []), ...auditRoots];
}

function lockBypasses(probe: Probe): Access[] {
  return archivesOf(probe.site).flatMap((root) => [
    anyOf("delete a locked version", ["s3:BypassGovernanceRetention", "s3:DeleteObjectVersion"], probe.under(root)),
    anyOf("change the lock", ["s3:PutBucketObjectLockConfiguration"], [splitObjectArn(root)[0]]),
  ]);
}

function truststoreChange({ domain }: Installation): Access {
  const actions = ["s3:PutObject", "s3:DeleteObject", "s3:DeleteObjectVersion"];
  return anyOf("change the truststore", actions, domain?.truststoreArn ? [domain.truststoreArn] : []);
}

function ownQueueOf({ audit, auditQueueArn }: Installation): string | undefined {
  return audit && auditQueueArn;
}

/** The keys of the parameters and of signing. */
function mainKeysOf({ parameterKeyArn, signing: { signArn, wrappedArn, remoteArns } }: Installation): string[] {
  return [...new Set([parameterKeyArn, signArn, wrappedArn, ...remoteArns].flatMap((arn) => arn ?? []))];
}

/** Nobody for a key whose policy has none of sluis's statements: such a key promises nothing, and the report says so. */
function administratorOf(site: Installation, estate: Estate, keyArn: string | undefined): Caller[] {
  return keyArn && !leavesAllToIam(site, estate, keyArn) ? [administrator(site.accountId)] : [];
}

export function leavesAllToIam(site: Installation, estate: Estate, keyArn: string): boolean {
  const { rules, gaps } = estate.guards.of("", keyArn, site.accountId).policy;
  return gaps.length === 0 && !rules.some(({ sid }) => sid.startsWith("Sluis"));
}
