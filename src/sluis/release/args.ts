import { bucketName } from "../validation/aws.js";
import { At, type Finding } from "../validation/findings.js";
import {
  anyText,
  flag,
  type Infer,
  object,
  type Retyped,
  type Rule,
  refine,
  required,
  textThat,
} from "../validation/rules.js";
import { urlProblem } from "./download.js";
import { releaseVersion, SLUIS_RELEASE } from "./names.js";

export const versionRule: Rule<string> = refine(textThat(`a release such as ${SLUIS_RELEASE}`), (version) =>
  releaseVersion(version)
    ? undefined
    : `must be a tagged release such as ${SLUIS_RELEASE}, not (devel) or a pseudo-version`,
);

const releaseFields = {
  /**
   * The release to deploy when no `package` is given.
   * @default the one in the package's name, else `SLUIS_RELEASE`
   */
  version: versionRule,
  /**
   * A mirror that serves a release's files below `<baseUrl>/v<version>/`.
   * @default sluis's releases on GitHub
   */
  baseUrl: refine(
    textThat("an https URL"),
    (url) => urlProblem(url) ?? (/[?#]/.test(url) ? "may have no query or fragment" : undefined),
  ),
  /**
   * Reads each digest that is not pinned from the release's `checksums.txt`, once its Sigstore signature is verified.
   * @default false; true for a zip that is not named in `package`
   */
  resolveChecksums: flag,
  /**
   * The GitHub repository whose release workflow must have signed `checksums.txt`.
   * @default "truvity/sluis"
   */
  signerRepository: textThat("a GitHub repository as owner/name", /^[\w.-]+\/[\w.-]+$/),
  /**
   * The text of Sigstore's `trusted_root.json`. Take it from a source that you trust, never from the mirror.
   * @default the public root, fetched through TUF
   */
  trustedRootJson: textThat(
    "the text of Sigstore's trusted_root.json, not its path",
    (text) => parseTrustedRoot(text) !== undefined,
  ),
  /**
   * Reads `checksums.txt` without its signature. A digest then shows only that the download matches its own page.
   * @default false
   */
  unverifiedChecksums: flag,
};
/** Where a release comes from, and how its digests are learnt. */
export interface ReleaseArgs extends Infer<typeof releaseFields> {}

export const releaseRule: Rule<ReleaseArgs> = object(releaseFields, {
  also: (given, at) => {
    for (const name of given.unverifiedChecksums === true ? ["signerRepository", "trustedRootJson"] : []) {
      if (given[name]) at.to(name).refuse("has no use with unverifiedChecksums; remove one of the two");
    }
  },
});

export const artifactsFields = {
  /** The bucket's name. It must be versioned and in the functions' region. */
  bucket: required(bucketName),
  /**
   * Keys are `<prefix><version>/<sha256>-<file name>`.
   * @default "sluis/"
   */
  prefix: refine(anyText, (prefix) =>
    /^\/|\/\/|\.\./.test(prefix) ? "may not start with /, or hold // or ..; write it as in sluis/" : undefined,
  ),
};
/** A bucket through which zips reach Lambda. */
export interface ArtifactsArgs<Bucket = string> extends Retyped<Infer<typeof artifactsFields>, "bucket", Bucket> {}

/** What is wrong with a `release` that no component reads, such as one from the command line. */
export function checkRelease(release: ReleaseArgs): Finding[] {
  const at = new At("release");
  releaseRule.read(release, at);
  return at.findings;
}

export function parseTrustedRoot(text: string): object | undefined {
  try {
    const root = JSON.parse(text.replace(/^\ufeff/, "")) as { certificateAuthorities?: unknown };
    return Array.isArray(root.certificateAuthorities) ? root : undefined;
  } catch {
    return undefined;
  }
}

export function artifactKey(prefix: string | undefined, version: string, sha256: string, fileName: string): string {
  const folder = (prefix || "sluis").replace(/\/?$/, "/");
  return `${folder}${version}/${sha256}-${fileName}`;
}
