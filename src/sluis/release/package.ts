import { readFileSync, statSync } from "node:fs";
import { isLockkeeperError, LockkeeperError, messageOf } from "../../common/errors.js";
import type { Finding } from "../documents/index.js";
import type { ReleaseArgs } from "./args.js";
import { readCached, type StoredZip, sha256Of, storeZip } from "./cache.js";
import { publishedDigest } from "./checksums.js";
import { contentsProblem } from "./contents.js";
import { download, shown, urlProblem } from "./download.js";
import {
  commandOf,
  isOlder,
  OLDEST_RELEASE,
  type ReleasePart,
  releaseFileUrl,
  releaseVersion,
  SLUIS_RELEASE,
  versionInName,
  zipName,
} from "./names.js";
import { isStandIn, standInRefusal } from "./stand-in.js";

const MAX_BYTES = 100 * 2 ** 20;
const DEFAULT_RELEASE: ReleaseArgs = {};

export interface PackageRequest {
  part: ReleasePart;
  /** A path or an https URL. Without it: the zip beside `besideIssuer`, else the release's own. */
  package?: string | undefined;
  sha256?: string | undefined;
  version?: string | undefined;
  release?: ReleaseArgs | undefined;
  /** For a module: the issuer's `package`. */
  besideIssuer?: string | undefined;
  /** The argument's path in findings, default `package`; `Sha256` is appended for the digest. */
  argument?: string;
  /** Nothing will be deployed, so a stand-in will do. */
  isRehearsal?: boolean;
}

export interface PackagePlan {
  /** Every refusal that needs no network; a local zip with a pinned digest has been verified whole. */
  findings: Finding[];
  version: string;
  fileName: string;
  /** Downloads and verifies what is left, once. It rejects when there are findings. */
  load(): Promise<StoredZip>;
}

interface Source {
  part: ReleasePart;
  location: string;
  fileName: string;
  version: string;
  isRehearsal: boolean | undefined;
}

type Refuse = (path: string, message: string) => undefined;

export function planPackage(request: PackageRequest): PackagePlan {
  const { argument = "package", release = DEFAULT_RELEASE } = request;
  const findings: Finding[] = [];
  const refuse: Refuse = (path, message) => void findings.push({ path, message });
  const source = locate(request, argument, refuse);
  const pinned = pinnedDigest(request, source, `${argument}Sha256`, refuse);
  let stored: Promise<StoredZip> | undefined;
  try {
    const bytes = source && !isUrl(source.location) ? readLocal(source.location) : undefined;
    if (source && bytes && pinned) stored = Promise.resolve(accept(source, bytes, pinned));
  } catch (error) {
    if (!isLockkeeperError(error)) throw error;
    refuse(argument, error.message);
  }
  return {
    findings,
    version: source?.version ?? "",
    fileName: source?.fileName ?? "",
    async load(): Promise<StoredZip> {
      if (!source || findings.length > 0) {
        throw new LockkeeperError("invalid", findings.map(({ path, message }) => `${path}: ${message}`).join("\n"));
      }
      stored ??= obtain(source, pinned, release);
      return stored;
    },
  };
}

function isUrl(location: string): boolean {
  return location.includes("://");
}

function locate(request: PackageRequest, argument: string, refuse: Refuse): Source | undefined {
  const { part, besideIssuer, release } = request;
  const own = argument === "package";
  const stated = releaseVersion(request.version ?? release?.version ?? "");

  let location = request.package || undefined;
  if (location === undefined && besideIssuer) {
    const name = /(?<=^|[/\\])sluis-issuer(?=_[^/\\]*$)/;
    if (!name.test(besideIssuer)) {
      return refuse(
        argument,
        "is required, since the issuer's zip is not named sluis-issuer_<version>_linux_arm64.zip",
      );
    }
    location = besideIssuer.replace(name, commandOf(part));
  }
  const problem = location !== undefined && isUrl(location) ? urlProblem(location) : undefined;
  if (problem) return refuse(argument, problem.replace("must be", "must be a path,"));
  location ??= releaseFileUrl(release?.baseUrl, stated ?? SLUIS_RELEASE, zipName(part, stated ?? SLUIS_RELEASE));

  const fileName = shown(location).replace(/.*[/\\]/s, "");
  const version = versionInName(fileName) ?? stated;
  if (version === undefined) {
    const fix = own ? "set packageVersion" : `name it ${zipName(part, "<version>")}`;
    return refuse(argument, `the name ${fileName} does not say which release it is; ${fix}`);
  }
  if (own && stated !== undefined && stated !== version) {
    refuse(
      request.version === undefined ? "release.version" : "packageVersion",
      `differs from the release in ${fileName}; leave it out`,
    );
  }
  if (isOlder(version, OLDEST_RELEASE)) {
    refuse(argument, `is release ${version}, too old to load this library's documents; use ${OLDEST_RELEASE} or newer`);
  }
  return { part, location, fileName, version, isRehearsal: request.isRehearsal };
}

function pinnedDigest(
  request: PackageRequest,
  source: Source | undefined,
  path: string,
  refuse: Refuse,
): string | undefined {
  const { sha256, release, besideIssuer } = request;
  if (sha256) return sha256.toLowerCase();
  if (release?.resolveChecksums ?? !(request.package || besideIssuer)) return undefined;
  const zip = source?.fileName ?? "the zip";
  return refuse(
    path,
    `is required; pin the digest of ${zip} from the release's checksums.txt, or set release.resolveChecksums`,
  );
}

function readLocal(path: string): Buffer {
  let problem: string;
  try {
    const stats = statSync(path);
    if (stats.isFile() && stats.size <= MAX_BYTES) return readFileSync(path);
    problem = stats.isFile() ? "it is larger than 100 MiB" : "it is not a file";
  } catch (error) {
    const missing = (error as NodeJS.ErrnoException).code === "ENOENT";
    problem = missing ? "there is no such file; a relative path starts at the program's folder" : messageOf(error);
  }
  throw new LockkeeperError("invalid", `cannot read ${path}: ${problem}`);
}

async function obtain(source: Source, pinned: string | undefined, release: ReleaseArgs): Promise<StoredZip> {
  const { location, fileName, version } = source;
  const digest = pinned ?? (await publishedDigest(fileName, version, release));
  const bytes = isUrl(location) ? (readCached(digest) ?? (await download(location, MAX_BYTES))) : readLocal(location);
  return accept(source, bytes, digest);
}

/** Nothing looks inside a zip, and nothing is cached, before its digest is right. */
function accept({ part, location, isRehearsal }: Source, bytes: Buffer, digest: string): StoredZip {
  const actual = sha256Of(bytes);
  if (actual !== digest) {
    const message = `${shown(location)} has the SHA-256 digest ${actual}, not the expected ${digest}`;
    throw new LockkeeperError("unverified", `${message}; it is another file, or it was changed`);
  }
  const problem = contentsProblem(bytes, part);
  if (problem) throw new LockkeeperError("invalid", `${shown(location)} ${problem}`);
  if (!isRehearsal && isStandIn(bytes)) throw standInRefusal(shown(location));
  return storeZip(bytes, digest);
}
