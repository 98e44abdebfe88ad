// Everything here is pure and takes plain values. A component calls `check...` in its constructor, with UNRESOLVED in
// place of each Output, and `render...` inside `apply` once the real values are known.

export type { ModuleFunction } from "../facts/index.js";
export { type Finding, UNRESOLVED } from "../validation/findings.js";
export { declaredDigest } from "./deployment/declared.js";
export { checkDeployment, renderDeployment } from "./deployment/index.js";
export type { Deployment, DeploymentInput, FunctionDocuments, VerifyOnlyKey } from "./deployment/types.js";
export { verifyOnlyRule } from "./deployment/types.js";
export { goDuration } from "./durations.js";
export { checkInstallation, parseInstallation, type RenderedInstallation, renderInstallation } from "./installation.js";
export { type BackupDocumentInput, DEFAULT_MAX_AGE, renderBackupFiles } from "./render/backup.js";
export { type ExternalBlobsInput, type PortsArgs, renderPorts, renderPortsYaml } from "./render/ports.js";
export { ageKeypair, encodeSecret, isAgeRecipient, passwordKeeper, readablePassword, srpVerifier } from "./secrets.js";
export type * from "./shapes/index.js";
export { DOCUMENT_VERSION } from "./versions.js";
export { parseYamlDocument } from "./yaml-reader.js";
export { toYaml } from "./yaml-writer.js";
