import { join } from "node:path";
import * as pulumi from "@pulumi/pulumi";
import { MODULE_FUNCTIONS, type ModuleFunction } from "../facts/index.js";
import { type ReleasePart, SLUIS_RELEASE } from "../release/index.js";
import { catalogueFolder, PIN_FILE, readPin, zipLocation } from "../release/pin.js";
import { standInRefusal } from "../release/stand-in.js";
import { forUser, withoutStack } from "./args/index.js";

/** A zip and its digest, as a component takes them. */
export interface PinnedZip {
  /** Its URL, or a stand-in's path. */
  package: string;
  /** Its SHA-256 digest. */
  packageSha256: string;
}

/** The arguments that make each component deploy the pinned release. Spread them into its own. */
export interface ReleasePackages {
  /** The release. */
  version: string;
  /** For `Lambda`. */
  lambda: PinnedZip & { modules: Partial<Record<ModuleFunction, PinnedZip>> };
  /** For `Backup` and `Restore`. */
  backup: PinnedZip;
  /** For the `audit` of `Lambda`. A release other than `SLUIS_RELEASE` has `guards.allowVersionSkew`. */
  audit: {
    writerPackage: string;
    writerPackageSha256: string;
    catalogueDir: string;
    guards?: { allowVersionSkew: boolean };
  };
  /** For `audit.notary`, if the release has a notary. */
  notary: PinnedZip | undefined;
}

/**
 * Reads the release that `lockkeeper sluis pin` has pinned in a folder. With the stand-ins of `lockkeeper sluis init`
 * it throws under the Pulumi engine, so call it before any resource is declared.
 */
export function pinnedRelease(folder: string = "release"): ReleasePackages {
  const pin = forUser(() => readPin(folder));
  if (pin.standIn && !isRehearsal()) throw withoutStack(standInRefusal(`the release of ${join(folder, PIN_FILE)}`));
  const zip = (part: ReleasePart): PinnedZip => ({
    package: zipLocation(folder, pin, part),
    packageSha256: pin.sha256[part] as string,
  });
  const modules = MODULE_FUNCTIONS.filter((module) => pin.sha256[module]).map((module) => [module, zip(module)]);
  const writer = zip("audit-writer");
  return {
    version: pin.version,
    lambda: { ...zip("issuer"), modules: Object.fromEntries(modules) },
    backup: zip("backup"),
    audit: {
      writerPackage: writer.package,
      writerPackageSha256: writer.packageSha256,
      catalogueDir: catalogueFolder(folder, pin),
      ...(pin.version !== SLUIS_RELEASE && { guards: { allowVersionSkew: true } }),
    },
    notary: pin.sha256["audit-notary"] ? zip("audit-notary") : undefined,
  };
}

/** Whether resources go to Pulumi's mocks, as in `lockkeeper plan`. No setting or variable can stand for that. */
export function isRehearsal(): boolean {
  return "mocks" in (pulumi.runtime.getMonitor() ?? {});
}
