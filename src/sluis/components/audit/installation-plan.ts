import type * as pulumi from "@pulumi/pulumi";
import type { Catalogue } from "../../documents/audit/catalogue.js";
import { pseudonymises } from "../../documents/audit/frameworks.js";
import type { AuditSettings, ProfileDocument } from "../../documents/audit/layer.js";
import { parameterRoot } from "../../facts/index.js";
import { type PackagePlan, planPackage, SLUIS_RELEASE } from "../../release/index.js";
import type { Refusals } from "../args/index.js";
import { isRehearsal } from "../pinned-release.js";
import { type ArchivePlan, planArchive } from "./archive-plan.js";
import type { AuditArgs } from "./args.js";
import { readCatalogue } from "./catalogue-folder.js";
import type { AuditHost } from "./host.js";
import { planProfiles } from "./profiles.js";
import { planStores, type StorePlan } from "./stores.js";

/** Everything that is decided about an installation before any of it is declared. */
export interface InstallationPlan {
  name: string;
  args: AuditArgs;
  host: AuditHost;
  settings: AuditSettings<pulumi.Input<string>>;
  document: ProfileDocument;
  stores: StorePlan[];
  archive: ArchivePlan;
  catalogue: Catalogue;
  hasAlarms: boolean;
  writerPackage: PackagePlan;
  /** Absent when there is no notary. */
  notaryPackage?: PackagePlan | undefined;
}

/** The result is whole only if nothing was refused. */
export function planInstallation(args: AuditArgs, name: string, host: AuditHost, refusals: Refusals): InstallationPlan {
  const document = planProfiles(args, refusals);
  const stores = planStores(args, name, document.profiles, host, refusals);
  const hasAlarms = stores.some((store) => store.preset !== "operational");
  const hasNotary = hasAlarms && !args.notary?.disabled;
  if (stores.length > 0) {
    checkNotaryAndAlerts(args, document, hasAlarms, refusals);
    checkKeys(args, document, stores, hasNotary, refusals);
  }
  checkObserve(args, refusals);
  if (args.sluis && stores.length > 0 && !stores.some((store) => store.credentialsRef)) {
    refusals.add("audit.sluis", "is for a preset with a credentialsRef", "remove it");
  }

  const planZip = (
    part: "audit-writer" | "audit-notary",
    argument: string,
    zip?: string,
    sha256?: string,
  ): PackagePlan => {
    const plan = planPackage({
      part,
      argument,
      package: zip,
      sha256,
      release: host.release,
      isRehearsal: isRehearsal(),
    });
    if (refusals.isMalformed(argument) || refusals.isMalformed(`${argument}Sha256`)) return plan;
    refusals.addAll(plan.findings);
    if (plan.findings.length === 0 && plan.version !== SLUIS_RELEASE && !args.guards?.allowVersionSkew) {
      const rule = `is of release ${plan.version}, and this library writes the configuration of ${SLUIS_RELEASE}`;
      refusals.add(argument, rule, "use that release's zip, or set audit.guards.allowVersionSkew");
    }
    return plan;
  };
  const { notary } = args;
  return {
    name,
    args,
    host,
    settings: {
      stateRoot: args.state?.root ?? `/audit/${name}`,
      sluisRoot: args.sluis?.root ?? parameterRoot(host.instance),
      keys: { instance: name, ...args.keys },
    },
    document,
    stores,
    archive: planArchive(args, stores, refusals),
    catalogue: readCatalogue(args.catalogueDir, refusals) as Catalogue,
    hasAlarms,
    writerPackage: planZip("audit-writer", "audit.writerPackage", args.writerPackage, args.writerPackageSha256),
    notaryPackage: hasNotary
      ? planZip("audit-notary", "audit.notary.package", notary?.package, notary?.packageSha256)
      : undefined,
  };
}

function checkNotaryAndAlerts(
  args: AuditArgs,
  document: ProfileDocument,
  hasAlarms: boolean,
  refusals: Refusals,
): void {
  const { disabled, ...notary } = args.notary ?? {};
  if (!hasAlarms) {
    for (const [field, given] of Object.entries({ notary, alerts: args.alerts ?? {} })) {
      if (Object.keys(given).length === 0) continue;
      const fix = "configure audit.presets.standard, or remove it";
      refusals.add(`audit.${field}`, "is not part of the operational preset", fix);
    }
  } else if (disabled) {
    for (const field of Object.keys(notary)) {
      refusals.add(`audit.notary.${field}`, "has no effect on a notary that is disabled", "remove one of the two");
    }
  }
  const profiles = Object.keys(document.profiles);
  for (const name of notary.profiles?.filter((each) => !profiles.includes(each)) ?? []) {
    refusals.add("audit.notary.profiles", `names ${name}, which is no profile`, `use ${profiles.join(", ")}`);
  }
}

function checkKeys(
  { keys = {} }: AuditArgs,
  document: ProfileDocument,
  stores: StorePlan[],
  hasNotary: boolean,
  refusals: Refusals,
): void {
  if (hasNotary && !keys.seal) {
    refusals.add("audit.keys.seal", "is required with the notary", "name a P-384 signing key by its alias");
  }
  if (!hasNotary && keys.seal) refusals.add("audit.keys.seal", "is for the notary, and there is none", "remove it");
  if (keys.conceal && !keys.pseudonym) {
    refusals.add("audit.keys.pseudonym", "is required with keys.conceal", "name its key, or remove keys.conceal");
  }
  const needsPseudonyms =
    stores.some((store) => store.preset === "attested") ||
    (!document.external_identifiers_are_opaque && Object.values(document.profiles).some(pseudonymises));
  if (keys.pseudonym && !needsPseudonyms) {
    refusals.add("audit.keys.pseudonym", "is for the attested preset or a profile that keeps pseudonyms", "remove it");
  }
}

function checkObserve({ observe }: AuditArgs, refusals: Refusals): void {
  if (!observe) return;
  const ways = ["trustedPrincipalArn", "irsa", "podIdentity"] as const;
  if (!ways.some((way) => observe[way] || refusals.isMalformed(`audit.observe.${way}`))) {
    refusals.add("audit.observe", "trusts nobody", `set one of ${ways.join(", ")}`);
  }
  refusals.exclusive("audit.observe.irsa", observe.irsa, { "audit.observe.podIdentity": observe.podIdentity });
  if (observe.externalId && !observe.trustedPrincipalArn) {
    refusals.add("audit.observe.trustedPrincipalArn", "is required with externalId", "set it, or remove externalId");
  }
}
