// Setting one secret. No other is decrypted for the page.
import { html } from "hono/html";
import { isLockkeeperError, LockkeeperError } from "../../../common/errors.js";
import { isWithin } from "../../../common/paths.js";
import { Secret } from "../../../contract/marked.js";
import { requireRight } from "../../../environments/caller.js";
import {
  type Definition,
  formatPath,
  type Path,
  parseDefinition,
  parsePath,
  setAt,
  sourceAt,
  staticSecrets,
} from "../../../language/index.js";
import type { Page } from "../parts/layout.js";
import { aside, type Content, count, notice } from "../parts/markup.js";
import { positive, type Visit } from "../visit.js";
import { type ChangeForm, changePage, isFinal, isForced, type Outcome, reviewOrMake, textArea } from "./change.js";
import { type EnvironmentVisit, inEnvironment } from "./environment.js";

const MOST_SUGGESTIONS = 1000;

export const SECRET_FORM: ChangeForm = {
  title: (environment: string): string => `Set a secret in ${environment}`,
  fields: (form: URLSearchParams): Content => fields(form, []),
  scripts: ["forms"],
};

export async function secretPage(visit: EnvironmentVisit): Promise<Page> {
  requireRight(visit.user, "write", visit.environment);
  const paths = staticSecrets(await definitionOf(visit)).slice(0, MOST_SUGGESTIONS);
  const kind = { ...SECRET_FORM, fields: (form: URLSearchParams): Content => fields(form, paths) };
  return changePage(visit.c, kind, new URLSearchParams({ path: visit.query.path ?? "" }));
}

export async function submitSecret(given: Visit): Promise<Outcome> {
  const visit = await inEnvironment(given);
  const { form, environment, info } = visit;
  const definition = await definitionOf(visit);
  const [path, text] = [documentPath(form.get("path") ?? "", definition), typedValue(form)];
  assertSettable(definition, path);
  if (text === "") throw new LockkeeperError("invalid", "Give the secret's value.");
  const attempt = (ifRevision: number): Promise<Outcome> => {
    form.set("revision", String(ifRevision));
    const [changes, options] = [[{ path, value: { data: new Secret(text) } }], { ifRevision, force: isForced(form) }];
    const typed = [formatPath(path), text, info.created];
    return reviewOrMake(visit, { method: "set", environment, changes, options }, typed, spaceWarning(text));
  };
  try {
    return await attempt(isFinal(form) ? (positive(form.get("revision") ?? "") ?? 0) : info.revision);
  } catch (error) {
    if (!isLockkeeperError(error, "stale")) throw error;
    // On another revision it is not the edit that was reviewed, so this only shows it again.
    visit.c.status(409);
    return attempt((await visit.api.describe(environment)).revision);
  }
}

async function definitionOf({ api, environment }: EnvironmentVisit): Promise<Definition> {
  return parseDefinition(environment, (await api.read(environment)).yaml);
}

/** It lies under `values`, unless it names an input of a publish target. */
function documentPath(text: string, definition: Definition): Path {
  let path: Path = [];
  try {
    path = parsePath(text.trim());
  } catch {
    // The parser's message would quote the text, which may be the secret in the wrong field.
  }
  if (path.length === 0)
    throw new LockkeeperError("invalid", 'Give a path such as db.password or hosts[0]["api key"].');
  const isOfTarget =
    path[0] === "publish" && path.length > 2 && definition.publish.some(({ name }) => name === path[1]);
  return isOfTarget && sourceAt(definition, ["values", ...path]) === undefined ? path : ["values", ...path];
}

/** The language's own refusal speaks of the document's keys, and not of what to do instead. */
function assertSettable(definition: Definition, path: Path): void {
  // A secret at a rotator's own path, or above it, would take the rotator's place.
  const overlaps = (other: Path): boolean => other.slice(0, path.length).every((step, at) => step === path[at]);
  const site = definition.rotators.find(({ documentPath }) => overlaps(documentPath));
  if (site && !String(path[site.documentPath.length]).startsWith("fn::rotate")) {
    const inputs = staticSecrets(definition).filter((each) => isWithin(each, site.path));
    throw new LockkeeperError(
      "invalid",
      `${site.path} is rotated, so its credential is not set by hand. ` +
        `For a new one, use \`lockkeeper env rotate ${definition.name} ${site.path}\`. ` +
        "To hand over one that is in use, run `lockkeeper env adopt`." +
        (inputs.length > 0 ? ` A secret among its inputs can be set here, at ${inputs.join(" or ")}.` : ""),
    );
  }
  try {
    setAt(definition, path, { data: null });
  } catch (error) {
    if (!isLockkeeperError(error, "invalid")) throw error;
    const cause = error.message
      .replace(/^cannot set .*?: (values\.)?/, "")
      .replace(/, which can have no other key$/, "");
    throw new LockkeeperError(
      "invalid",
      `No secret can go at that path, since ${cause}. Give another, or edit the definition.`,
    );
  }
}

/** Only its line ends are changed, which a browser sends as CRLF whatever they were. */
function typedValue(form: URLSearchParams): string {
  return (form.get("value") ?? "").replaceAll("\r\n", "\n");
}

/** Copying often takes one along, and a masked field hides it. */
function spaceWarning(text: string): Content {
  const detail = `It is stored as it is, all ${count([...text].length, "character")}. Remove that if it is no part of the secret.`;
  return text !== text.trim() && notice("warn", "The value begins or ends with a space or a line break", detail);
}

function fields(form: URLSearchParams, paths: readonly string[]): Content {
  return html`<label class="field"><span>Path</span>
      <input name="path" value="${form.get("path")}" list="secrets" required autocapitalize="off" spellcheck="false">
      ${aside("Such as db.password. It may be a new one.")}</label>
    <datalist id="secrets">${paths.map((path) => html`<option value="${path}"></option>`)}</datalist>
    <div class="field"><label for="value">Value</label>
      ${textArea(html`id="value" name="value" class="secret" rows="3" required`, typedValue(form))}
      <label class="choice"><input type="checkbox" id="unmask"><span>Show what I type</span></label></div>`;
}
