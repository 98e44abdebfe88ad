import { messageOf } from "../../../common/errors.js";
import { isPlainObject, mapValues } from "../../../common/json.js";
import {
  contradictsItself,
  DEFAULT_AUDIT_PROFILES,
  type FrameworkName,
  isStronger,
  minimumPreset,
  type Profile,
} from "../../documents/audit/frameworks.js";
import { type ProfileDocument, profileDocumentRule } from "../../documents/audit/layer.js";
import { parseYamlDocument } from "../../documents/index.js";
import { is, type Refusals } from "../args/index.js";
import type { AuditArgs } from "./args.js";

/** The profiles that `profiles` or `deploymentYaml` give, or the default. Those that are refused are left out. */
export function planProfiles(audit: AuditArgs, refusals: Refusals): ProfileDocument {
  refusals.exclusive("audit.profiles", audit.profiles, { "audit.deploymentYaml": audit.deploymentYaml });
  const path = audit.deploymentYaml === undefined ? "audit.profiles" : "audit.deploymentYaml.profiles";
  const before = refusals.count;
  const document =
    audit.deploymentYaml === undefined ? fromShortForm(audit) : readDocument(audit.deploymentYaml, refusals);
  // An entry that was refused earlier has been dropped.
  const hasRefusedEntry = audit.profiles !== undefined && before > 0;
  const entries = Object.entries(document?.profiles ?? {});
  if (entries.length === 0 && refusals.count === before && !hasRefusedEntry) {
    refusals.add(path, "names no profile", "give at least security, which sluis writes to");
  }
  const sound = entries.filter(([name, profile]) => isSound(`${path}.${name}`, name, profile, refusals));
  return { ...document, profiles: Object.fromEntries(sound) };
}

function fromShortForm({ profiles }: AuditArgs): ProfileDocument {
  const lists = profiles ?? DEFAULT_AUDIT_PROFILES;
  return { profiles: mapValues(lists, (frameworks) => ({ frameworks: [...frameworks] as FrameworkName[] })) };
}

function readDocument(text: string, refusals: Refusals): ProfileDocument | undefined {
  const path = "audit.deploymentYaml";
  let parsed: unknown;
  try {
    parsed = parseYamlDocument(text, "the deployment document");
  } catch (error) {
    return refusals.drop(path, messageOf(error));
  }
  if (!isPlainObject(parsed)) return refusals.drop(path, "must be a YAML document with profiles, not a file's name");
  const { presets, ...own } = parsed;
  if (presets !== undefined) refusals.add(`${path}.presets`, "cannot be set here", "name the stores in audit.presets");
  return is.readValue(profileDocumentRule, own, refusals.at(path));
}

function isSound(path: string, name: string, profile: Profile, refusals: Refusals): boolean {
  if (profile.frameworks === undefined) return false;
  const before = refusals.count;
  if (!/^[A-Za-z0-9][\w.-]*$/.test(name)) {
    refusals.add(path, "names a folder of the archive", "use letters, digits, dots, dashes and underscores");
  }
  if (contradictsItself(profile)) {
    refusals.add(path, "billing-nl forbids the actor, whom the others require", "give it a profile of its own");
  }
  const minimum = minimumPreset(profile);
  if (profile.preset && isStronger(minimum, profile.preset)) {
    refusals.add(`${path}.preset`, `is weaker than its frameworks allow`, `make it ${minimum}, or leave it out`);
  }
  return refusals.count === before;
}
