import { LockkeeperError, messageOf } from "../../../common/errors.js";
import { Secret } from "../../../contract/marked.js";
import { draftFromYaml } from "../../../language/edit/draft.js";
import { bytesToString, type Path, type Replacement } from "../../../language/index.js";
import { defineCommand, usageError } from "../../command.js";
import { SAVING } from "../../flags.js";
import { readBytes, readText, warnOfStrayBytes } from "../../input.js";
import { documentPath, pathOf, ROOT } from "../../paths.js";
import { requestChange } from "../../requests.js";
import { reportSaved } from "../../saved.js";
import { holdsCredential, looksLikeSecret } from "../../secrecy.js";
import { warn } from "../../terminal/output.js";
import { ask, canAsk } from "../../terminal/prompt.js";

type Marks = Record<"secret" | "plaintext" | "string", boolean>;

export default defineCommand(
  {
    summary: "Set a value",
    details: "VALUE is YAML, unless --string or --secret is given. With --secret and no VALUE, it is asked for.",
    environment: "ENV",
    args: ["PATH", "[VALUE]"],
    flags: {
      secret: { excludes: ["plaintext"], help: "Encrypt the value, exactly as it is given" },
      plaintext: { help: "Save it unencrypted, even if it looks like a secret" },
      string: { help: "Take the value as text, exactly as it is given" },
      file: { short: "f", value: "FILE", help: "Read the value from a file; - is stdin" },
      ...ROOT,
      ...SAVING,
    },
  },
  async ({ environment, args: [pathText, given], flags, session }) => {
    const path = documentPath(pathOf(pathText), flags.root);
    const value = replacementOf(path, await textOf(path, given, flags), flags);
    const client = await session.connect();
    const [changes, options] = [[{ path, value }], { force: flags.force }];
    if (flags.draft !== undefined)
      return requestChange(client, flags, { method: "set", environment, changes, options });
    return reportSaved(flags, await client.set(environment, changes, options));
  },
);

async function textOf(
  path: Path,
  given: string | undefined,
  { file, secret, string }: Marks & { file?: string },
): Promise<string> {
  if (given !== undefined && file !== undefined) throw usageError("give VALUE or --file, not both");
  if (given !== undefined) return given;
  if (file === undefined) {
    if (!secret || !canAsk()) throw usageError("VALUE is missing; give it, or --file");
    const typed = await ask("Value: ", { hidden: true });
    // The prompt shows nothing, so a paste that failed looks like one that worked.
    if (typed === "") throw new LockkeeperError("invalid", 'nothing was typed; for an empty value, give "" as VALUE');
    return typed;
  }
  const what = "the value's file";
  const isExact = secret || string;
  const text = isExact ? bytesToString(await readBytes(file, what)) : await readText(file, what);
  // As a rule, the command that was to write it has failed.
  if (text === "") throw new LockkeeperError("invalid", `${what} is empty; for an empty value, give "" as VALUE`);
  if (!isExact || path[1] === "files") return text;
  warnOfStrayBytes(text, secret);
  return text;
}

function replacementOf(path: Path, text: string, { secret, plaintext, string }: Marks): Replacement {
  if (secret) return { data: new Secret(text) };
  const isCollection = !string && /^\s*([[{]|- |[\w:-]+:\s)/.test(text);
  const isMarked = !string && text.includes("fn::secret");
  if (
    !plaintext &&
    !isMarked &&
    (holdsCredential(text) || (!isCollection && looksLikeSecret(String(path.at(-1)), text)))
  ) {
    throw new LockkeeperError("invalid", "the value looks like a secret; add --secret, or --plaintext if it is none");
  }
  if (string || text.trim() === "") return { data: text };
  const line = text.trim().includes("\n") ? "" : text.trim();
  if (line.startsWith("#")) throw new LockkeeperError("invalid", "YAML reads the value as a comment; add --string");
  if (/^[^"']* #/.test(line)) warn('YAML reads what follows " #" as a comment; --string would keep it');
  try {
    const draft = draftFromYaml(text, undefined);
    if (line === "" && typeof draft === "string" && !/^\s*["'|>]/.test(text)) {
      warn("YAML joins the lines of the value; --string would keep them");
    }
  } catch (error) {
    throw new LockkeeperError("invalid", `${messageOf(error)}; add --string if it is text`);
  }
  return { yaml: text };
}
