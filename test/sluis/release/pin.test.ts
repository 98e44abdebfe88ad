import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { SLUIS_RELEASE, zipName } from "../../../src/sluis/release/names.js";
import { PIN_FILE, pinRelease, pinStandIns, readPin } from "../../../src/sluis/release/pin.js";
import { startMirror } from "../operate/mirror.js";
import { scratch } from "./scratch.js";

it("refuses a pinned release that has lost an optional zip, unless it is forced", async () => {
  const { folder } = scratch();
  const mirror = await startMirror();
  onTestFinished(() => mirror.stop());
  const pin = (force: boolean) => pinRelease(folder, { baseUrl: mirror.url, unverifiedChecksums: true }, force);
  await mirror.publish(SLUIS_RELEASE);
  await pin(false);
  await mirror.publish(SLUIS_RELEASE, { [zipName("outline", SLUIS_RELEASE)]: undefined });
  await expect(pin(false)).rejects.toThrow("has changed since it was pinned");
  expect(readPin(folder).sha256).toHaveProperty("outline");
  await pin(true);
  expect(readPin(folder).sha256).not.toHaveProperty("outline");
});

it.each([
  { version: "latest" },
  { signer: undefined },
  { standIn: "no" },
  { sha256: {} },
  { sha256: { issuer: "ab" } },
])("refuses a pin with %j", (change) => {
  const { folder } = scratch();
  pinStandIns(folder);
  const path = join(folder, PIN_FILE);
  writeFileSync(path, JSON.stringify({ ...JSON.parse(readFileSync(path, "utf8")), ...change }));
  expect(() => readPin(folder)).toThrow("is not as lockkeeper wrote it");
});
