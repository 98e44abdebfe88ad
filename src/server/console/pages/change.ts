// What the forms that change a definition share. Each is sent twice: to be reviewed, and then to be saved or to become
// a request. Whatever happens, the answer is the same form with the same text, until the change is made.
import { createHash } from "node:crypto";
import { html } from "hono/html";
import { DefinitionError } from "../../../api/definition-error.js";
import type { Saved } from "../../../api/environments.js";
import { type Edit, type EditPreview, previewEdit } from "../../../changes/preview/edit.js";
import type { ServerApi } from "../../../client/remote/methods.js";
import { visibleError, visibleTo } from "../../../client/visibility.js";
import type { ErrorCode } from "../../../common/error-codes.js";
import { isLockkeeperError } from "../../../common/errors.js";
import { type Diagnostic, formatDiagnostic, LIMITS } from "../../../language/index.js";
import type { RequestContext, Services } from "../../context.js";
import { BodyTooLarge } from "../../failures.js";
import { signedIn } from "../../identify.js";
import { type ScriptName, scriptPaths } from "../assets/page-scripts.js";
import { wholeDiff } from "../parts/diff.js";
import { field, hidden } from "../parts/form.js";
import type { Page } from "../parts/layout.js";
import { environmentAddress } from "../parts/links.js";
import { aside, type Content, count, type Html, notice, section } from "../parts/markup.js";
import { reachSection } from "../parts/reach.js";
import { changeReceipt, remarkList, withReceipt } from "../parts/receipt.js";
import { inPageWords, isRefusal, refused, signedOut } from "../parts/refused.js";
import { PAGE_SIZE } from "../parts/table.js";
import { type Answer, type Handler, LARGEST_FORM, publicRoute, readForm, type Visit, visitOf } from "../visit.js";

/** A form spells a byte with up to three characters, and a line break with six. */
export const LARGEST_EDIT: number = 4 * LIMITS.definitionBytes;
const FORCEABLE: readonly ErrorCode[] = ["live-state", "unfinished", "breaks-importer"];

export interface ChangeForm {
  /** Of the environment that the address names, if it names one. */
  title(environment: string): string;
  /** It needs no store, so it can be shown when all else fails. */
  fields(form: URLSearchParams, environment: string): Content;
  readonly scripts: readonly ScriptName[];
}

export async function changePage(
  c: RequestContext,
  { title, fields, scripts }: ChangeForm,
  form: URLSearchParams,
  outcome?: Content,
): Promise<Page> {
  const { project, name } = c.req.param();
  const environment = name === undefined ? "" : `${project}/${name}`;
  const back = environment ? environmentAddress(environment, "definition") : "/environments";
  // The text was made from this revision, of the environment that was created then.
  const base = hidden({ revision: form.get("revision") ?? undefined, created: form.get("created") ?? undefined });
  // It is kept while no review shows its field. Where one does, that field comes first, and is the one that is read.
  const note = hidden({ description: form.get("description") || undefined });
  return {
    title: title(environment),
    under: "/environments",
    scripts: await scriptPaths(...scripts),
    body: html`<header class="heading"><h1>${title(environment)}</h1></header>
      <form method="post" action="${c.req.path}" autocomplete="off" data-in-place>
        <div class="card form editing">${fields(form, environment)}
          <div class="buttons"><button name="do" value="review">Review the change</button><a href="${back}">Cancel</a></div>
        </div>
        <div id="outcome" class="stack" tabindex="-1" ${Boolean(outcome) && "autofocus"}>${base}${outcome}${note}</div>
      </form>`,
  };
}

/** For the POST of such a form. `answer` gives a redirect, or what to show under the form, which it may amend. */
export function changeRoute(services: Services, kind: ChangeForm, answer: (visit: Visit) => Promise<Outcome>): Handler {
  return publicRoute(services, async (c): Promise<Answer> => {
    let form: URLSearchParams | undefined;
    let outcome: Outcome;
    try {
      const user = await signedIn(c, services);
      form = await readForm(c, user ? LARGEST_EDIT : LARGEST_FORM);
      outcome = user ? await answer(visitOf(c, services, user, form)) : { shown: signedOut(c, "review it again") };
    } catch (error) {
      if (error instanceof BodyTooLarge) throw error;
      form ??= await readForm(c, LARGEST_FORM);
      const isUnknown = isFinal(form) && !isRefusal(error);
      const title = isUnknown ? "It is not known whether this was saved; review it again" : "Nothing was saved";
      outcome = { shown: [refused({ c, services }, title, error), offerOfForce(error, form)] };
    }
    return "redirect" in outcome ? outcome : changePage(c, kind, form, outcome.shown);
  });
}

export type Outcome = { readonly redirect: string } | { readonly shown: Content };

/** Whether this was sent to be saved or asked for, and not to be reviewed. */
export function isFinal(form: URLSearchParams): boolean {
  return form.get("do") === "save" || form.get("do") === "ask";
}

export function isForced(form: URLSearchParams): boolean {
  return form.get("do") === "force" || (isFinal(form) && form.has("force"));
}

/** `typed` is all that the edit was made from. Only the very edit that was reviewed is made. */
export async function reviewOrMake(
  visit: Visit,
  edit: Edit,
  typed: readonly string[],
  note?: Content,
): Promise<Outcome> {
  const { c, services, user, form } = visit;
  const { environment } = edit;
  const options = edit.method === "create" ? {} : edit.options;
  const digest = createHash("sha256")
    .update(JSON.stringify([environment, options, typed]))
    .digest("base64url");
  c.env.attempt = { action: edit.method === "create" ? "create" : "edit", environments: [environment] };
  let remark: Content;
  try {
    if (isFinal(form) && form.get("shown") === digest) {
      const made = await (form.get("do") === "ask" ? ask(visit, edit) : save(visit, edit));
      if (made) return made;
    } else if (isFinal(form))
      remark = notice(
        "warn",
        "Nothing was saved yet",
        "The change or the environment is not as you reviewed it. Look at it again.",
      );
  } catch (error) {
    if (error instanceof DefinitionError) return faulty(c, error.diagnostics, environment);
    if (!isLockkeeperError(error, "needs-approval")) throw error;
    remark = refused(visit, "Nothing was saved", error);
  }
  try {
    const preview = visibleTo(user, await previewEdit({ ...services.workspace, caller: user }, edit));
    if (!preview) return { shown: notice("info", "There is nothing to save", "The environment has this already.") };
    return { shown: html`<div class="stack" data-review>${remark}${note}${review(preview, form, digest)}</div>` };
  } catch (error) {
    if (error instanceof DefinitionError) return faulty(c, visibleTo(user, error.diagnostics), environment);
    throw visibleError(user, error);
  }
}

async function save(visit: Visit, edit: Edit): Promise<Outcome> {
  const { environment, revision, diagnostics, notices, published } = await make(visit.api, edit);
  const receipt = changeReceipt(`Saved as revision ${revision}`, published, [
    ...notices,
    ...diagnostics.map(formatDiagnostic),
  ]);
  return withReceipt(visit, environmentAddress(environment, "definition"), receipt);
}

function make(api: ServerApi, edit: Edit): Promise<Saved> {
  if (edit.method === "create") return api.create(edit.environment, edit.yaml);
  if (edit.method === "save") return api.save(edit.environment, edit.yaml, edit.options);
  return api.set(edit.environment, edit.changes, edit.options);
}

async function ask(visit: Visit, edit: Edit): Promise<Outcome | undefined> {
  const request = await visit.api.propose(edit, { description: visit.form.get("description")?.trim() || undefined });
  const receipt = { tone: "good", title: "You have asked for this change" } as const;
  return request && withReceipt(visit, `/requests/${request.id}`, receipt);
}

function review(preview: EditPreview, form: URLSearchParams, shown: string): Content {
  const { before, after, needs, notices, diagnostics, folder } = preview;
  const force = isForced(form);
  const remarks = [...notices, ...diagnostics.map(formatDiagnostic)].map((remark) => inPageWords(remark));
  if (folder !== undefined)
    remarks.push(
      `This environment is applied from ${folder}. Make the same change there, or its next apply is refused.`,
    );
  const approvals = needs.map(
    ({ environment, approvals }) =>
      `${count(approvals, "approval")} for ${environment === "*" ? "an environment that you may not read" : environment}`,
  );
  const asking = html`<button class="${needs.length > 0 && "primary"}" name="do" value="ask">Ask for approval</button>`;
  const saving = html`<button class="${force ? "danger" : "primary"}" name="do" value="save">${force ? "Save with force" : "Save"}</button>`;
  return [
    force && forcedNotice(),
    remarks.length > 0 && notice("warn", "Before you go on", remarkList(remarks)),
    section(
      ["The change", aside("As it will be stored, with its secrets encrypted.")],
      wholeDiff("The change", before, after),
    ),
    reachSection(preview),
    html`<div class="card form">${hidden({ shown, force: force ? "on" : undefined })}
      ${needs.length > 0 && html`<p><b>This change needs approval.</b> It takes ${approvals.join(", and ")}.</p>`}
      ${field({ label: "Note for the reviewers", name: "description", value: form.get("description"), hint: needs.length === 0 && "Only if you ask for approval, which this change does not need." })}
      <div class="buttons">${needs.length === 0 && saving}${asking}
        ${!force && notices.some((each) => each.includes("--force")) && forceButton()}</div></div>`,
  ];
}

function faulty(c: RequestContext, diagnostics: readonly Diagnostic[], environment: string): Outcome {
  const errors = diagnostics.filter(({ severity }) => severity === "error");
  const lines = errors.slice(0, PAGE_SIZE).map((fault) => {
    const { range, summary } = fault;
    return inPageWords(
      range?.environment === environment ? `Line ${range.begin.line}: ${summary}` : formatDiagnostic(fault),
    );
  });
  c.status(400);
  const title = `Nothing was saved, because of ${count(errors.length, "error")}`;
  return { shown: html`<div data-review>${notice("bad", title, remarkList(lines))}</div>` };
}

function offerOfForce(error: unknown, form: URLSearchParams): Content {
  const helps = isLockkeeperError(error) && FORCEABLE.includes(error.code) && error.message.includes("--force");
  return helps && !isForced(form) && html`<div class="buttons" data-review>${forceButton()}</div>`;
}

/** A button and no box, so that no browser can bring it back ticked. */
function forceButton(): Html {
  return html`<button class="danger" name="do" value="force">Review it with force</button>`;
}

export function forcedNotice(): Html {
  const effect = "It goes ahead even if that loses a credential, drops unfinished work or breaks an importer.";
  return notice("bad", "This is forced", effect);
}

/** The parser drops a line break that follows the tag, so one is given to it. */
export function textArea(attributes: Html, text: string): Html {
  return html`<textarea ${attributes} autocomplete="off" autocapitalize="off" spellcheck="false">\n${text}</textarea>`;
}
