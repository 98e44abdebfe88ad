// What the audit writer's built-in framework profiles ask of an installation.
import { type Infer, list, object, oneOf, type Rule, required, textThat } from "../../validation/rules.js";

/** Weakest first. Standard adds the notary and the alarms; attested adds Object Lock. */
export const AUDIT_PRESETS = ["operational", "standard", "attested"] as const;
export type AuditPresetName = (typeof AUDIT_PRESETS)[number];

interface Framework {
  preset: AuditPresetName;
  /** Infinite where the period runs from a later event, so that no lifecycle rule can end it. */
  retentionDays: number;
  /** How outsiders' identities are kept. */
  external: "pseudonym" | "scoped" | "omit";
}

const FRAMEWORKS = {
  history: { preset: "operational", retentionDays: 365, external: "scoped" },
  security: { preset: "standard", retentionDays: 365, external: "pseudonym" },
  "billing-nl": { preset: "standard", retentionDays: 2557, external: "omit" },
  dora: { preset: "attested", retentionDays: 365, external: "pseudonym" },
  "pci-dss": { preset: "attested", retentionDays: 365, external: "pseudonym" },
  "nen-7513": { preset: "attested", retentionDays: 1826, external: "scoped" },
  "evidence-etsi": { preset: "attested", retentionDays: Number.POSITIVE_INFINITY, external: "pseudonym" },
} as const satisfies Record<string, Framework>;

export type FrameworkName = keyof typeof FRAMEWORKS;
export const FRAMEWORK_NAMES = Object.keys(FRAMEWORKS) as FrameworkName[];

/** The profiles of an audit installation that names none: sluis's catalogue writes to `security`. */
export const DEFAULT_AUDIT_PROFILES: Readonly<Record<string, readonly string[]>> = Object.freeze({
  security: Object.freeze(["history"]),
});

const profileFields = {
  frameworks: required(list(oneOf(FRAMEWORK_NAMES), { nonEmpty: true, unique: true })),
  categories: list(textThat("a category in lower case", /^[a-z][a-z0-9_-]*$/), { unique: true }),
  preset: oneOf(AUDIT_PRESETS),
};
/** One entry under `profiles` in the deployment document. */
export interface Profile extends Infer<typeof profileFields> {}

export const profileRule: Rule<Profile> = object(profileFields);

export function isStronger(preset: AuditPresetName, than: AuditPresetName): boolean {
  return AUDIT_PRESETS.indexOf(preset) > AUDIT_PRESETS.indexOf(than);
}

/** The weakest preset that all of a profile's frameworks accept. */
export function minimumPreset({ frameworks }: Profile): AuditPresetName {
  return (
    AUDIT_PRESETS.findLast((preset) => frameworks.some((name) => FRAMEWORKS[name].preset === preset)) ?? "operational"
  );
}

/** When a profile's records are deleted: the longest period wins. */
export function retentionDays({ frameworks }: Profile): number {
  return Math.max(...frameworks.map((name) => FRAMEWORKS[name].retentionDays));
}

/** Whether a profile keeps outsiders under a pseudonym. The strictest treatment wins, and that is to omit them. */
export function pseudonymises({ frameworks }: Profile): boolean {
  const treatments = frameworks.map((name) => FRAMEWORKS[name].external);
  return treatments.includes("pseudonym") && !treatments.includes("omit");
}

/** One copy cannot both name the actor, as every other framework demands, and leave the actor out. */
export function contradictsItself({ frameworks }: Profile): boolean {
  return frameworks.includes("billing-nl") && frameworks.some((name) => name !== "billing-nl");
}
