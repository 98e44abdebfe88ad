export {
  type ArtifactsArgs,
  artifactKey,
  artifactsFields,
  checkRelease,
  type ReleaseArgs,
  releaseRule,
  versionRule,
} from "./args.js";
export type { StoredZip } from "./cache.js";
export { buildLayer } from "./layer.js";
export { type ReleasePart, SLUIS_RELEASE } from "./names.js";
export { type PackagePlan, type PackageRequest, planPackage } from "./package.js";
