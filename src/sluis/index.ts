// The public entry `lockkeeper/sluis`.

export type {
  AuditAlertsArgs,
  AuditArchiveArgs,
  AuditArgs,
  AuditGuardArgs,
  AuditIrsaArgs,
  AuditKeysArgs,
  AuditNotaryArgs,
  AuditObserveArgs,
  AuditPodIdentityArgs,
  AuditPreset,
  AuditSluisArgs,
  AuditStateArgs,
  AuditTelemetryArgs,
  AuditUse,
} from "./components/audit/args.js";
export type { Audit } from "./components/audit/index.js";
export * from "./components/backup/index.js";
export { type CodeSigningArgs, CodeSigningConfig } from "./components/code-signing-config.js";
export * from "./components/external-reader/index.js";
export type { FunctionArgs, FunctionCommonArgs, Tags, TelemetryArgs } from "./components/function/args.js";
export type { KubernetesIdentityArgs } from "./components/kubernetes/args.js";
export { KubernetesIdentity } from "./components/kubernetes/kubernetes-identity.js";
export type {
  AccessLogsArgs,
  ApiArgs,
  CloudflareRotationArgs,
  FrontDoor,
  KeysArgs,
  LambdaArgs,
  RecoveryArgs,
  RecurringArgs,
  ScheduleArgs,
} from "./components/lambda/args.js";
export type { WrappedSigningArgs } from "./components/lambda/deprecated/args.js";
export { Lambda } from "./components/lambda/lambda.js";
export type { LambdaOutputs } from "./components/lambda/outputs.js";
export { type PinnedZip, pinnedRelease, type ReleasePackages } from "./components/pinned-release.js";
export type { ModuleArgs, NamingArgs, TransitionRole } from "./components/roles/args.js";
export type { DeferredSenders } from "./components/roles/deferred-senders.js";
export type {
  FunctionRole,
  InstallationRoles,
  RoleMatcher,
} from "./components/roles/installation-roles.js";
export {
  checkKeyAdmin,
  type KeyPolicyOptions,
  keyControlPlaneStatements,
  keyPolicyDocument,
  keyUpkeepStatement,
  operatorAuditStatements,
  rekeyOperatorStatements,
  sluisKeyPolicyStatements,
  wrappedKeyPolicyStatements,
} from "./components/roles/key-policy.js";
export { type OptionalComponents, RoleArgs, type RoleNamingArgs } from "./components/roles/role-args.js";
export * from "./components/rotation/index.js";
export type { StateGrant, StatesArgs } from "./components/states/args.js";
export { States } from "./components/states/states.js";
export type { ExternalBlobs, ProtectedPrefix, StorageArgs, StorageGrant } from "./components/storage/args.js";
export { Storage } from "./components/storage/storage.js";
export { type AuditPresetName, DEFAULT_AUDIT_PROFILES as defaultAuditProfiles } from "./documents/audit/frameworks.js";
export {
  type Installation,
  type PortsArgs,
  parseInstallation,
  type RenderedInstallation,
  renderInstallation,
  renderPorts,
  renderPortsYaml,
  type VerifyOnlyKey,
} from "./documents/index.js";
export type { Module, ModuleFunction, RoleName } from "./facts/index.js";
export type { KeyPolicyArgs, KeyPrincipals, KeyRole, KeyRotationRole, ModuleSet, Role } from "./policy/args.js";
export { type ModuleEnv, moduleRoleStatements } from "./policy/module-role.js";
export type { Condition, Principal, Statement } from "./policy/statement.js";
export { type ArtifactsArgs, type ReleaseArgs, SLUIS_RELEASE } from "./release/index.js";
