import { join } from "node:path";
import { RunError } from "@pulumi/pulumi";
import { expect, it, onTestFinished } from "vitest";
import { keyPolicyDocument, parseInstallation, pinnedRelease, renderPorts } from "../../src/sluis/index.js";
import { SLUIS_RELEASE, zipName } from "../../src/sluis/release/names.js";
import { DEFAULT, folder, install } from "./audit/fixture.js";
import { startMirror } from "./operate/mirror.js";

const tooLarge = [{ Effect: "Allow" as const, Resource: "x".repeat(40_000) }];

async function installMissingZip() {
  const mirror = await startMirror();
  onTestFinished(() => mirror.stop());
  const writerPackage = `${mirror.url}/${zipName("audit-writer", SLUIS_RELEASE)}`;
  return install({ ...DEFAULT, writerPackage, writerPackageSha256: "0".repeat(64) });
}

// Pulumi prints the message of a RunError, and the stack trace of any other error.
it.each<[string, () => unknown]>([
  ["not valid YAML", () => parseInstallation("a: [")],
  ["issuer: is required", () => parseInstallation("instance: acme")],
  ["bucketName: is required", () => renderPorts({} as never)],
  ["`lockkeeper sluis pin` writes it", () => pinnedRelease(join(folder, "none"))],
  ["AWS allows 32,768", () => keyPolicyDocument("key", tooLarge)],
  ["could not download", installMissingZip],
])("shows no stack trace with: %s", async (message, run) => {
  const error: any = await Promise.resolve()
    .then(run)
    .catch((thrown) => thrown);
  expect(error.message).toContain(message);
  expect(RunError.isInstance(error)).toBe(true);
});
