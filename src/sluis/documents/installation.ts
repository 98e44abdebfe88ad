import { At, type Finding, forUser, throwFindings } from "../validation/findings.js";
import { passThroughOf } from "./pass-through.js";
import { policyDocument } from "./render/policy.js";
import { serviceDocument } from "./render/service.js";
import { checkAudiences } from "./rules/audiences.js";
import { checkBindings } from "./rules/bindings.js";
import { checkGroups } from "./rules/groups.js";
import { checkIntegrations } from "./rules/integrations.js";
import { checkService } from "./rules/service.js";
import type { Installation, ValidInstallation } from "./shapes/installation.js";
import { installationShape } from "./shapes/installation.js";
import { readYaml } from "./yaml-reader.js";
import { toOrderedYaml, toYaml } from "./yaml-writer.js";

const NEWER_KEY = "; or, if sluis has gained it, name it in passThrough";

/** The two documents of an installation, as YAML. */
export interface RenderedInstallation {
  /** The service document, `sluis/v3`. */
  service: string;
  /** The policy document, `policy/v2`. */
  policy: string;
}

/** Everything that is wrong with an installation. How its parts relate is checked once each has the right form. */
export function checkInstallation(installation: unknown): Finding[] {
  const at = new At();
  readInstallation(installation, at);
  return at.findings;
}

/**
 * Reads an installation from YAML or JSON, as text or as a file's bytes. It throws one error that gives every
 * problem with its line, naming the file as `fileName`.
 */
export function parseInstallation(source: string | Uint8Array, fileName: string = "installation.yaml"): Installation {
  const { value, lineOf } = forUser(() => readYaml(source, fileName));
  throwFindings(fileName, checkInstallation(value), (path) => `${fileName}:${lineOf(path)}: `);
  return value as Installation;
}

/** Validates an installation and renders its service and policy documents. Equal input gives equal bytes. */
export function renderInstallation(installation: Installation): RenderedInstallation {
  const at = new At();
  const valid = readInstallation(installation, at) as ValidInstallation;
  throwFindings("the installation", at.findings);
  return { service: toYaml(serviceDocument(valid)), policy: toOrderedYaml(policyDocument(valid)) };
}

/** A normalised copy, or nothing when its form is wrong. */
export function readInstallation(value: unknown, at: At): ValidInstallation | undefined {
  const before = at.findings.length;
  const passThrough = passThroughOf(value, at);
  const installation = installationShape.read(value, passThrough.at);
  for (const finding of at.findings.slice(before)) {
    if (finding.message.startsWith("is not a key here; use")) finding.message += NEWER_KEY;
  }
  if (installation === undefined || at.findings.length > before) return undefined;
  passThrough.check(installation);
  const { access = {}, lifetimes } = installation;
  checkService(installation, at);
  const held = checkGroups(access, at.to("access"));
  checkAudiences(access, held, lifetimes?.absolute ?? "24h", at.to("access"));
  checkBindings(access, at.to("access"));
  checkIntegrations(installation, at);
  return installation;
}
