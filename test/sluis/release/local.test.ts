import { randomBytes } from "node:crypto";
import { readFileSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { unzipSync } from "fflate";
import { describe, expect, it, vi } from "vitest";
import {
  artifactKey,
  artifactsFields,
  buildLayer,
  checkRelease,
  type PackageRequest,
  planPackage,
} from "../../../src/sluis/release/index.js";
import { At } from "../../../src/sluis/validation/findings.js";
import { lines } from "../documents/example.js";
import { executable, sha256, standInZip, writeRelease, zipOf } from "../release-zips.js";
import { scratch } from "./scratch.js";

const NAME = "sluis-issuer_1.79.0_linux_arm64.zip";

function planOf(bytes: Buffer, request: Partial<PackageRequest> = {}, name = NAME) {
  const path = join(scratch().folder, name);
  writeFileSync(path, bytes);
  return { path, ...planPackage({ part: "issuer", package: path, sha256: sha256(bytes), ...request }) };
}

describe("a local zip", () => {
  const zip = standInZip("issuer");

  it("is deployed from a private copy that does not follow the original", async () => {
    const plan = planOf(zip, { sha256: sha256(zip).toUpperCase() });
    writeFileSync(plan.path, "replaced after the check");
    const stored = await plan.load();
    expect(plan).toMatchObject({ findings: [], version: "1.79.0", fileName: NAME });
    expect(readFileSync(stored.path)).toEqual(zip);
    expect(statSync(stored.path).mode & 0o777).toBe(0o600);
    expect(Buffer.from(stored.sha256Base64, "base64").toString("hex")).toBe(sha256(zip));
  });

  it("is refused when it was tampered with, and cannot be loaded", async () => {
    const tampered = zipOf({ bootstrap: "something else" });
    const plan = planOf(tampered, { sha256: sha256(zip) });
    expect(lines(plan.findings)).toEqual([
      expect.stringContaining(`has the SHA-256 digest ${sha256(tampered)}, not the expected ${sha256(zip)}`),
    ]);
    await expect(plan.load()).rejects.toThrow("not the expected");
  });

  it.each([
    [Buffer.from("<html>Not Found</html>"), "issuer", "is not a zip"],
    [zipOf({ "bin/bootstrap": "x" }), "issuer", "has no bootstrap at its root"],
    [zipOf({ bootstrap: "" }), "issuer", "has no bootstrap at its root"],
    [zipOf({ bootstrap: "x", "../x": "x" }), "issuer", `holds "../x", which is outside`],
    [zipOf({ bootstrap: "x", "/x": "x" }), "issuer", `holds "/x", which is outside`],
    [zipOf({ bootstrap: "x", "a\\b": "x" }), "issuer", "which is outside"],
    [zipOf({ bootstrap: executable("sluis-issuer", "1.79.0", 62) }), "issuer", "not an arm64 Linux executable"],
    [zipOf({ bootstrap: "#!/bin/sh" }), "audit-writer", "not an arm64 Linux executable"],
    [standInZip("audit-notary"), "audit-writer", "holds the command audit-notary-lambda, not audit-writer-lambda"],
  ] as const)("is refused for its contents (%#)", (bytes, part, message) => {
    expect(lines(planOf(bytes, { part }).findings)).toEqual([expect.stringContaining(message)]);
  });

  it("is refused, without being unpacked, when it claims more than Lambda takes", () => {
    const bomb = zipOf({ bootstrap: randomBytes(300_000) });
    bomb.writeUInt32LE(251 * 2 ** 20, bomb.lastIndexOf("PK\x01\x02") + 24);
    expect(lines(planOf(bomb).findings)).toEqual([expect.stringContaining("unpacks to more than Lambda's 250 MiB")]);
  });

  it.each([
    [{ sha256: undefined }, NAME, `packageSha256: is required; pin the digest of ${NAME}`],
    [{}, "sluis.zip", "package: the name sluis.zip does not say which release it is; set packageVersion"],
    [{ version: "1.80.0" }, NAME, "packageVersion: differs from the release in"],
    [{ release: { version: "1.80.0" } }, NAME, "release.version: differs from the release in"],
    [{}, "sluis-issuer_1.9.99_linux_arm64.zip", "package: is release 1.9.99, too old"],
    [{}, "sluis-issuer_1.77.0_linux_arm64.zip", "use 1.77.1 or newer"],
    [{ package: `missing/${NAME}` }, NAME, "there is no such file"],
    [
      { package: `http://example.test/${NAME}` },
      NAME,
      "package: must be a path, an https URL, or an http URL on loopback",
    ],
    [{ package: `https://me:pw@example.test/${NAME}` }, NAME, "package: may not hold a user or password"],
  ])("is refused with %j", (request, name, message) => {
    expect(lines(planOf(zip, request, name).findings)).toEqual([expect.stringContaining(message)]);
  });

  it("takes its release from packageVersion when its name does not say", () => {
    expect(planOf(zip, { version: "v2.0.0-rc.1" }, "sluis.zip")).toMatchObject({ findings: [], version: "2.0.0-rc.1" });
  });

  it("is refused past 100 MiB", () => {
    const { path } = planOf(zip);
    truncateSync(path, 100 * 2 ** 20 + 1);
    expect(planPackage({ part: "issuer", package: path, sha256: sha256(zip) }).findings[0]?.message).toMatch("100 MiB");
  });

  it("of a module is found beside the issuer's, and needs its own digest", async () => {
    const { zips } = writeRelease(join(scratch().folder, "sluis-issuer_downloads"));
    const slack = { part: "slack", argument: "modules.slack.package", besideIssuer: zips.issuer.package } as const;
    const stored = await planPackage({ ...slack, sha256: zips.slack.packageSha256 }).load();
    expect(readFileSync(stored.path)).toEqual(standInZip("slack"));
    expect(lines(planPackage(slack).findings)).toEqual([
      expect.stringMatching(/^modules.slack.packageSha256: is required/),
    ]);
    expect(lines(planPackage({ ...slack, besideIssuer: "sluis.zip", sha256: sha256("") }).findings)).toEqual([
      expect.stringMatching(/^modules.slack.package: is required, since the issuer's zip is not named/),
    ]);
  });
});

describe("a layer", () => {
  const files = { "sluis/sluis.yaml": "a: é\n", "sluis/verify-keys/0.pem": Buffer.from("key") };

  it("has the same bytes on any day, in any zone and for any order of files", () => {
    scratch();
    const digests = ["Pacific/Kiritimati", "America/Adak", "UTC"].map((zone, index) => {
      vi.stubEnv("TZ", zone);
      vi.setSystemTime(Date.UTC(2030 + index, 6));
      const ordered = index === 1 ? Object.fromEntries(Object.entries(files).reverse()) : files;
      return [new Date().getTimezoneOffset(), buildLayer(ordered).sha256];
    });
    vi.useRealTimers();
    expect(new Set(digests.map(([offset]) => offset)).size).toBe(3);
    expect(new Set(digests.map(([, digest]) => digest)).size).toBe(1);
  });

  it("holds the files, readable by the function's user", () => {
    scratch();
    const bytes = readFileSync(buildLayer(files).path);
    expect(Buffer.from(unzipSync(bytes)["sluis/sluis.yaml"]).toString()).toBe("a: é\n");
    expect(bytes.readUInt16LE(bytes.indexOf("PK\x01\x02") + 40)).toBe(0o100644);
  });

  it("replaces a damaged copy in the cache, and does without a cache that cannot be written", () => {
    const { folder, cache } = scratch();
    const { path, sha256: digest } = buildLayer(files);
    expect(dirname(path)).toBe(cache);
    writeFileSync(path, "damaged");
    expect(sha256(readFileSync(buildLayer(files).path))).toBe(digest);
    vi.stubEnv("XDG_CACHE_HOME", path);
    vi.stubEnv("TMPDIR", folder);
    expect(sha256(readFileSync(buildLayer(files).path))).toBe(digest);
  });
});

describe("release and artifacts", () => {
  it.each([
    [{ version: "(devel)" }, "release.version: must be a tagged release"],
    [{ version: "v1.79.1-0.20261020101010-abcdef123456" }, "not (devel) or a pseudo-version"],
    [{ baseUrl: "http://mirror.test" }, "release.baseUrl: must be an https URL"],
    [{ baseUrl: "https://mirror.test?a" }, "release.baseUrl: may have no query"],
    [{ signerRepository: "sluis" }, "release.signerRepository: must be a GitHub repository"],
    [{ trustedRootJson: "./trusted_root.json" }, "must be the text of Sigstore's trusted_root.json, not its path"],
    [{ signerRepository: "a/b", unverifiedChecksums: true }, "has no use with unverifiedChecksums"],
  ])("refuses %j", (release, message) => {
    expect(lines(checkRelease(release))).toEqual([expect.stringContaining(message)]);
  });

  it("builds keys from the prefix, the version and the digest", () => {
    expect(artifactKey(undefined, "1.79.0", "ab", "f.zip")).toBe("sluis/1.79.0/ab-f.zip");
    expect(artifactKey("a/b", "1.79.0", "ab", "f.zip")).toBe("a/b/1.79.0/ab-f.zip");
    const accepted = ["a/", "/a", "a//b", "a/../b"].filter((prefix) => artifactsFields.prefix.read(prefix, new At()));
    expect(accepted).toEqual(["a/"]);
  });
});
