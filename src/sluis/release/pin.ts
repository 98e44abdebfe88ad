// A project's `release` folder: pin.json says which release it deploys and has each zip's digest, and the audit
// catalogue lies beside it. pin.json is replaced last and in one step, so a pin that fails leaves the earlier one whole.
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { LockkeeperError, unreadableFile } from "../../common/errors.js";
import { decodeText } from "../../common/text.js";
import { assembleCatalogue } from "../documents/audit/catalogue.js";
import { MODULE_FUNCTIONS } from "../facts/index.js";
import { At } from "../validation/findings.js";
import { type Infer, keyedBy, object, oneOf, required, scalar, text, textThat } from "../validation/rules.js";
import type { ReleaseArgs } from "./args.js";
import { sha256Of } from "./cache.js";
import { publishedDigest, publishedDigests } from "./checksums.js";
import { download } from "./download.js";
import {
  catalogueName,
  isOlder,
  OLDEST_RELEASE,
  type ReleasePart,
  releaseFileUrl,
  releaseVersion,
  SLUIS_RELEASE,
  SLUIS_REPOSITORY,
  zipName,
} from "./names.js";
import { planPackage } from "./package.js";
import { STAND_IN_CATALOGUE, standInZip } from "./stand-in.js";
import { filesInTarball } from "./tarball.js";

export const PIN_FILE = "pin.json";
const STAND_INS = "stand-in";
const MAX_CATALOGUE_BYTES = 8 * 2 ** 20;
const PARTS: ReleasePart[] = ["issuer", ...MODULE_FUNCTIONS, "backup", "audit-writer", "audit-notary"];
/** Not every release has these, and not every installation needs them. */
const OPTIONAL: ReleasePart[] = ["cloudflare", "outline", "audit-notary"];

const pinFields = {
  version: required(textThat("a release", (version) => releaseVersion(version) === version)),
  /** The zips are in the folder, and run nothing. */
  standIn: oneOf([true]),
  /** The mirror that it came from. */
  baseUrl: text,
  /** The repository whose release workflow signed the digests; null if the signature was skipped. */
  signer: required(scalar<string | null>("a repository or null", (name) => name === null || typeof name === "string")),
  sha256: required(keyedBy(PARTS, textThat("a digest", /^[0-9a-f]{64}$/))),
};
export interface Pin extends Infer<typeof pinFields> {}

export function zipLocation(folder: string, { standIn, baseUrl, version }: Pin, part: ReleasePart): string {
  const name = zipName(part, version);
  return standIn ? join(folder, STAND_INS, name) : releaseFileUrl(baseUrl, version, name);
}

export function catalogueFolder(folder: string, { standIn, version }: Pin): string {
  return standIn ? join(folder, STAND_INS, "catalogue") : join(folder, `catalogue-${version}`);
}

export function readPin(folder: string): Pin {
  const path = join(folder, PIN_FILE);
  let bytes: Buffer;
  try {
    bytes = readFileSync(path);
  } catch (cause) {
    throw new LockkeeperError("invalid", `${unreadableFile(path, cause).message}; \`lockkeeper sluis pin\` writes it`);
  }
  const pin = parsePin(decodeText(bytes, path));
  if (pin) return pin;
  const fix = "restore it from version control, or delete it and run `lockkeeper sluis pin`";
  throw new LockkeeperError("invalid", `${path} is not as lockkeeper wrote it; ${fix}`);
}

function parsePin(json: string): Pin | undefined {
  let value: unknown;
  try {
    value = JSON.parse(json);
  } catch {
    return undefined;
  }
  const at = new At();
  const pin = object(pinFields).read(value, at);
  const isWhole = PARTS.every((part) => OPTIONAL.includes(part) || pin?.sha256?.[part]);
  return isWhole && at.findings.length === 0 ? pin : undefined;
}

export function pinStandIns(folder: string): void {
  const pin: Pin = { version: SLUIS_RELEASE, standIn: true, signer: null, sha256: {} };
  writeFiles(catalogueFolder(folder, pin), STAND_IN_CATALOGUE);
  for (const part of PARTS) {
    const zip = standInZip(part);
    writeFileSync(zipLocation(folder, pin, part), zip);
    pin.sha256[part] = sha256Of(zip);
  }
  writePin(folder, pin);
}

/**
 * Verifies a release and every file of it that a stack deploys, and pins it. What `release` leaves out is as in the
 * present pin, except that a signature is never skipped unasked. `force` allows an older release, or other digests.
 */
export async function pinRelease(
  folder: string,
  release: ReleaseArgs,
  force: boolean,
): Promise<{ pin: Pin; before: Pin | undefined }> {
  const present = existsSync(join(folder, PIN_FILE)) ? readPin(folder) : undefined;
  const before = present?.standIn ? undefined : present;
  const version = releaseVersion(release.version ?? before?.version ?? SLUIS_RELEASE) as string;
  const baseUrl = release.baseUrl ?? before?.baseUrl;
  const signerRepository = release.signerRepository ?? before?.signer ?? SLUIS_REPOSITORY;
  if (isOlder(version, OLDEST_RELEASE)) {
    const fix = `pin ${OLDEST_RELEASE} or newer`;
    throw new LockkeeperError("unsupported", `${version} is too old to load this library's documents; ${fix}`);
  }
  if (before && isOlder(version, before.version) && !force) {
    const risk = "and may not read what that has stored; give --force to go back";
    throw new LockkeeperError("invalid", `${version} is older than the pinned ${before.version}, ${risk}`);
  }

  const source = { ...release, version, baseUrl, signerRepository };
  const pin: Pin = { version, baseUrl, signer: release.unverifiedChecksums ? null : signerRepository, sha256: {} };
  for (const part of PARTS) {
    const name = zipName(part, version);
    const isAbsent = OPTIONAL.includes(part) && (await publishedDigests(name, version, source)).size === 0;
    const sha256 = isAbsent ? undefined : await publishedDigest(name, version, source);
    if (before?.version === version && before.sha256[part] !== sha256 && !force) {
      const change = isAbsent ? "has lost the digest that" : "has another digest than";
      const fix = "the release has changed since it was pinned. Find out why before you give --force";
      throw new LockkeeperError("unverified", `${name} ${change} ${PIN_FILE} holds: ${fix}`);
    }
    if (sha256 === undefined) continue;
    await planPackage({ part, sha256, release: source }).load();
    pin.sha256[part] = sha256;
  }
  writeFiles(catalogueFolder(folder, pin), await catalogueOf(version, source));
  writePin(folder, pin);
  if (present && catalogueFolder(folder, present) !== catalogueFolder(folder, pin)) {
    rmSync(present.standIn ? join(folder, STAND_INS) : catalogueFolder(folder, present), {
      recursive: true,
      force: true,
    });
  }
  return { pin, before };
}

async function catalogueOf(version: string, release: ReleaseArgs): Promise<Record<string, string>> {
  const name = catalogueName(version);
  const digest = await publishedDigest(name, version, release);
  const tarball = await download(releaseFileUrl(release.baseUrl, version, name), MAX_CATALOGUE_BYTES);
  if (sha256Of(tarball) !== digest) {
    throw new LockkeeperError("unverified", `${name} does not have the digest that checksums.txt lists for it`);
  }
  const files = Object.fromEntries(
    [...filesInTarball(tarball, name)]
      .filter(([file]) => /^\w[\w.-]*\.(yaml|json)$/.test(file))
      .map(([file, bytes]) => [file, decodeText(bytes, file)]),
  );
  try {
    assembleCatalogue(files);
  } catch (cause) {
    throw new LockkeeperError("invalid", `${name}: ${(cause as Error).message}`, { cause });
  }
  return files;
}

/** Leaves the folder with these files and no others. */
function writeFiles(folder: string, files: Readonly<Record<string, string>>): void {
  mkdirSync(folder, { recursive: true });
  for (const [name, text] of Object.entries(files)) writeWhole(join(folder, name), text);
  for (const name of readdirSync(folder))
    if (!Object.hasOwn(files, name)) rmSync(join(folder, name), { recursive: true });
}

function writePin(folder: string, pin: Pin): void {
  writeWhole(join(folder, PIN_FILE), `${JSON.stringify(pin, null, 2)}\n`);
}

function writeWhole(path: string, text: string): void {
  writeFileSync(`${path}.partial`, text);
  renameSync(`${path}.partial`, path);
}
