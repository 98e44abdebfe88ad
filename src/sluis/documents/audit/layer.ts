// The files in the configuration layers of the audit writer and the notary.

import { mounted } from "../../facts/index.js";
import { flag, type Infer, object, oneOf, type Rule, record, required } from "../../validation/rules.js";
import { toYaml } from "../yaml-writer.js";
import { type AuditPresetName, profileRule } from "./frameworks.js";

const GROUP = "audit.truvity.github.io";
const DEPLOYMENT_FILE = "audit/deployment.yaml";
const CATALOGUES_FOLDER = "audit/catalogues";

export const AUDIT_CONFIG_FILE = "audit/audit.yaml";
const DEPLOYMENT_VERSION = `${GROUP}/audit-deployment/v2`;
/** Where the writer keeps the secrets behind pseudonyms, below the state root. */
export const PSEUDONYM_FOLDER = "internal/pseudonym";

const profileDocumentFields = {
  apiVersion: oneOf([DEPLOYMENT_VERSION]),
  external_identifiers_are_opaque: flag,
  profiles: required(record(required(profileRule))),
};
/** The part of the deployment document that its author writes. */
export interface ProfileDocument extends Infer<typeof profileDocumentFields> {}

export const profileDocumentRule: Rule<ProfileDocument> = object(profileDocumentFields);

/** Where a preset's records go. `Text` is a string, or what will become one. */
export interface Store<Text = string> {
  preset: AuditPresetName;
  bucket: Text;
  /** Empty, or with a slash last. */
  prefix: string;
  region?: string;
  keyAlias?: Text;
  endpoint?: Text;
  pathStyle?: boolean;
  /** At an endpoint, one of these two: an address below the state root, or one below sluis's root. */
  credentialsAddress?: string;
  credentialsRef?: string;
}

/** What both functions are told. */
export interface AuditSettings<Text = string> {
  stateRoot: string;
  sluisRoot: string;
  keys: { instance: string; archive?: Text; seal?: Text; pseudonym?: Text; conceal?: Text };
}

export function renderAuditDeployment(document: ProfileDocument, stores: Store[]): string {
  const presets = stores.map((store) => [
    store.preset,
    {
      bucket: store.bucket,
      prefix: store.prefix || undefined,
      region: store.region,
      endpoint: store.endpoint,
      path_style: store.pathStyle || undefined,
      credentials: store.credentialsAddress,
      credentials_ref: store.credentialsRef,
      key_alias: store.keyAlias,
    },
  ]);
  return toYaml({ ...document, apiVersion: DEPLOYMENT_VERSION, presets: Object.fromEntries(presets) });
}

/** `catalogue` holds files by their path below the catalogues' folder. */
export function writerFiles(
  settings: AuditSettings,
  stores: Store<unknown>[],
  writer: { deployment: string; dedupeTable: string; catalogue: Record<string, string> },
): Record<string, string> {
  const { instance, pseudonym, conceal } = settings.keys;
  const state = { root: settings.stateRoot, address: PSEUDONYM_FOLDER };
  const config = {
    apiVersion: `${GROUP}/audit-writer-lambda/v2`,
    ...commonConfig(settings, stores),
    catalogues: mounted(CATALOGUES_FOLDER),
    dedupe: { dynamodb: { table: writer.dedupeTable } },
    require: "archived",
    keys: pseudonym === undefined ? undefined : { adapter: "kms", instance, pseudonym, conceal, state },
  };
  const catalogue = Object.entries(writer.catalogue).map(([path, text]) => [`${CATALOGUES_FOLDER}/${path}`, text]);
  return {
    [AUDIT_CONFIG_FILE]: toYaml(config),
    [DEPLOYMENT_FILE]: writer.deployment,
    ...Object.fromEntries(catalogue),
  };
}

export function notaryFiles(
  settings: AuditSettings,
  stores: Store<unknown>[],
  notary: { deployment: string; settle: string; profiles?: string[] },
): Record<string, string> {
  const config = {
    apiVersion: `${GROUP}/audit-notary/v2`,
    ...commonConfig(settings, stores),
    keys: { adapter: "kms", instance: settings.keys.instance, seal: settings.keys.seal },
    settle: notary.settle,
    profiles: notary.profiles?.length ? notary.profiles.toSorted() : undefined,
  };
  return { [AUDIT_CONFIG_FILE]: toYaml(config), [DEPLOYMENT_FILE]: notary.deployment };
}

function commonConfig(settings: AuditSettings, stores: Store<unknown>[]): object {
  const archive = {
    kmsKey: settings.keys.archive,
    stateRoot: stores.some((store) => store.endpoint !== undefined) ? settings.stateRoot : undefined,
    sluisRoot: stores.some((store) => store.credentialsRef !== undefined) ? settings.sluisRoot : undefined,
  };
  const isEmpty = Object.values(archive).every((value) => value === undefined);
  return { deployment: mounted(DEPLOYMENT_FILE), archive: isEmpty ? undefined : archive };
}
