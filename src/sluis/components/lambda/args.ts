import type * as pulumi from "@pulumi/pulumi";
import { verifyOnlyRule } from "../../documents/index.js";
import { type Infer, is, type Rule } from "../args/index.js";
import { auditRule } from "../audit/args.js";
import { type FunctionArgs, type FunctionCommonArgs, functionCommonFields, functionFields } from "../function/args.js";
import { type NamingArgs, namingFields } from "../roles/args.js";
import { stateGrantRule } from "../states/args.js";
import { storageGrantRule } from "../storage/args.js";
import {
  type DeprecatedApiArgs,
  type DeprecatedLambdaArgs,
  deprecatedApiFields,
  deprecatedFields,
  REMOVED,
} from "./deprecated/args.js";

const targets = is.list(is.textThat("1 to 40 letters, digits and - _ . :", /^[\w.:-]{1,40}$/), { unique: true });

const recurringFields = {
  /** An EventBridge Scheduler expression. @default "rate(15 minutes)" */
  rate: is.scheduleExpression,
  /** Leaves the schedule out. @default false */
  disabled: is.flag,
  /** Declares the schedule as disabled, and keeps its grant. Not beside `disabled`. @default false */
  paused: is.flag,
};
export interface RecurringArgs extends Infer<typeof recurringFields> {}

const keysFields = {
  /** `alias/<name>` of the key that wraps the token-signing keys. */
  sign: is.required(is.orOutput(is.keyAlias)),
  /** `alias/<name>` of the key of the SecureString parameters. @default `parameterKeyArn` is used */
  secrets: is.orOutput(is.keyAlias),
  /** Keeps the grant that opens ring entries wrapped under the purpose `sluis-signing`. @default true */
  legacySigningContext: is.flag,
};
/** Aliases of symmetric keys whose policies admit the functions' roles. One key may serve as both. */
export interface KeysArgs extends Infer<typeof keysFields> {}

const recoveryFields = {
  /** Whether the recovery password signs in. The password is kept either way. @default true */
  enabled: is.flag,
};
export interface RecoveryArgs extends Infer<typeof recoveryFields> {}

const apiFields = {
  /** Keeps the execute-api endpoint, which asks for no client certificate. For acceptance tests. @default false */
  keepDefaultEndpoint: is.flag,
};
export interface ApiArgs extends Infer<typeof apiFields>, DeprecatedApiArgs {}

const accessLogsFields = {
  /** Days for which they are kept; 0 keeps them for ever. @default 7 */
  retentionDays: is.logRetentionDays,
};
export interface AccessLogsArgs extends Infer<typeof accessLogsFields> {}

const scheduleFields = {
  /** GitHub organisations, or `github:links`. @default none */
  githubOrgs: targets,
  /** The keys of Slack workspaces in the installation. @default none */
  slackWorkspaces: targets,
  /** The keys of Outline workspaces. Needs the Outline function. @default none */
  outlineWorkspaces: targets,
  /** An EventBridge Scheduler expression for GitHub and Slack. @default "rate(5 minutes)" */
  rate: is.textThat("a schedule: rate(...), cron(...) or at(...)", /^(rate|cron|at)\(.+\)$/),
  /** The expression for Outline. @default "rate(2 minutes)" */
  outlineRate: is.scheduleExpression,
  /** Declares the schedules as disabled, and keeps their grants. @default false */
  paused: is.flag,
};
/** One schedule for each target. A target is at most 40 letters, digits and `-_.:`. */
export interface ScheduleArgs extends Infer<typeof scheduleFields> {}

const cloudflareRotationFields = {
  ...recurringFields,
  /** The tick in whole minutes, in place of `rate`. @default "15m" */
  interval: is.duration,
};
/** Every stored preset must have `rotation + tick + 5m < lifetime`. */
export interface CloudflareRotationArgs extends Infer<typeof cloudflareRotationFields> {}

const lambdaFields = {
  /** `storage.grant()`. */
  storage: is.required(storageGrantRule),
  /** `states.grant()`, with the table of every module that a function hosts. */
  state: is.required(stateGrantRule),
  /** Keys of yours, by alias. Required without the deprecated key arguments. @default none */
  keys: is.objectOf<KeysArgs>(keysFields),
  /** The key of the SecureString parameters. Required without `keys.secrets`, and refused beside it. @default none */
  parameterKeyArn: is.keyArn,
  /** Where audit records go. @default an installation of audit beside the functions */
  audit: auditRule,
  /** Public keys of an earlier signer, whose tokens stay valid for a while. @default none */
  verifyOnly: is.list(verifyOnlyRule),
  /** The recovery sign-in. @default enabled */
  recovery: is.objectOf<RecoveryArgs>(recoveryFields),
  // The scheduler's role is `<prefix>-scheduler`, and a role's name has at most 64 characters.
  /** Starts the names of the API, the issuer's layer, the schedules and their role. Unique in an account. @default "sluis" */
  functionNamePrefix: is.textThat("1 to 54 letters, digits, dashes and underscores", /^[\w-]{1,54}$/),
  /** The issuer's size, which is also the modules' default. @default 512 MB, 300 s, unreserved */
  function: is.objectOf<FunctionArgs>(functionFields),
  /** The HTTP API in front of the issuer. @default reachable only through a custom domain */
  api: is.objectOf<ApiArgs>({ ...apiFields, ...deprecatedApiFields }),
  /** Logs each request's time, id, method, path, status and latency, and never its query or caller. @default off */
  accessLogs: is.objectOf<AccessLogsArgs>(accessLogsFields),
  /** The controllers' ticks. @default none */
  schedule: is.objectOf<ScheduleArgs>(scheduleFields),
  /** Refreshes the directory's snapshots. @default every 15 minutes */
  directoryRefresh: is.objectOf<RecurringArgs>(recurringFields),
  /** Settles the clients' generated secrets. @default every 15 minutes */
  issuerClients: is.objectOf<RecurringArgs>(recurringFields),
  /** Rotates Cloudflare credentials and deletes expired tokens, if there is a preset. @default every 15 minutes */
  cloudflareRotation: is.objectOf<CloudflareRotationArgs>(cloudflareRotationFields),
  /** Has each function check its declared secrets after a change, and fails the update if one is missing. @default true */
  check: is.flag,
  /** How long after a function's change its check runs, so that IAM has caught up. At most 120. @default 10 */
  checkDelaySeconds: is.integer(0, 120),
  /** The audience of the roles' web identity tokens. @default the console's; any with the deprecated `config` */
  webIdentityAudience: is.text,
  /** Lets the documents name service endpoints, as tests against an emulator need. @default false */
  allowEndpoints: is.flag,
};
export interface LambdaArgs extends Infer<typeof lambdaFields>, NamingArgs, FunctionCommonArgs, DeprecatedLambdaArgs {}

/** Each argument by itself. `planLambda` holds them to each other. */
export const lambdaRule: Rule<LambdaArgs> = is.objectOf<LambdaArgs>(
  { ...namingFields, ...functionCommonFields, ...lambdaFields, ...deprecatedFields },
  { removed: REMOVED },
);

const frontDoorFields = {
  /** The name of the `Lambda` component. */
  name: is.text,
  /** Its HTTP API. */
  apiId: is.required(is.asOutput(is.text)),
  /** That API's stage. */
  stageName: is.required(is.asOutput(is.text)),
  /** The component, under which a deprecated `api.domainName` made its resources. */
  component: is.anyObject<pulumi.Resource>(),
};
/** What a custom domain is mapped to: the result of `Lambda.frontDoor()`. */
export interface FrontDoor extends Required<Infer<typeof frontDoorFields>> {}

export const frontDoorRule: Rule<FrontDoor> = is.obtained(
  "the result of lambda.frontDoor()",
  is.objectOf<FrontDoor>(frontDoorFields),
);
