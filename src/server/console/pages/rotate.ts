import { html } from "hono/html";
import type { DryRun, Problem, RotateOptions, RotatorStatus, Status } from "../../../api/rotation.js";
import { LockkeeperError } from "../../../common/errors.js";
import { requireRight } from "../../../environments/caller.js";
import { hasLeftover } from "../health.js";
import { advice } from "../parts/advice.js";
import { choice, hidden, reloadsAs } from "../parts/form.js";
import type { Page } from "../parts/layout.js";
import { environmentAddress } from "../parts/links.js";
import {
  aside,
  badge,
  type Content,
  capitalised,
  empty,
  type Html,
  muted,
  notice,
  prose,
  section,
} from "../parts/markup.js";
import { unlessUnknown } from "../parts/refused.js";
import { relative } from "../parts/time.js";
import { type Answer, refusal } from "../visit.js";
import { type EnvironmentVisit, environmentFrame } from "./environment.js";

const FLAGS = [
  ["force", "Force", "Do not wait for the grace, and rotate a user that has open sessions."],
  ["revoke", "Revoke", "After a leak: end every older credential as soon as the new one is published."],
  ["endSessions", "End sessions", "With Revoke: close the database sessions too."],
] as const;

const LONGEST_SEARCH = 4000;

const RESOLUTIONS = [
  [undefined, "Finish it", "Go on where it stopped, unless it is in doubt."],
  ["keep", "Keep the current credential", "Give the rotation up."],
  ["retry", "Run it again", "For one in doubt, once you have looked at the target."],
] as const;

/** The rotations under way, so that a form that is sent twice at once is answered with the same run. */
const underWay = new Map<string, Promise<string>>();

/** Asks for confirmation. */
export function rotatePage(visit: EnvironmentVisit): Promise<Page> {
  return confirmation(visit, { paths: visit.c.req.queries("path") });
}

export async function submitRotation(visit: EnvironmentVisit): Promise<Answer> {
  const { api, form, environment } = visit;
  const forgets = form.get("do") === "forget";
  const acts = forgets || form.get("do") === "rotate";
  const options: RotateOptions = {
    paths: form.getAll("path"),
    ...Object.fromEntries(FLAGS.map(([name]) => [name, form.has(name)])),
    resolve: forgets ? "forget" : RESOLUTIONS.find(([value]) => value === form.get("resolve"))?.[0],
  };
  let result: Content;
  try {
    // To the use case, no path means every one.
    if (options.paths?.length === 0) throw new LockkeeperError("invalid", "Choose at least one credential.");
    if (acts)
      return { redirect: environmentAddress(environment, "rotations", { run: await rotateOnce(visit, options) }) };
    result = dryRunReport(await api.dryRun(environment, options));
  } catch (error) {
    const title = forgets ? "Nothing was forgotten" : `The ${acts ? "rotation" : "dry run"} did not go ahead`;
    result = refusal(visit, acts ? unlessUnknown(error, title) : title, error);
  }
  return confirmation(visit, forgets ? { paths: options.paths } : options, result);
}

/** A second rotation would end the credential that applications still hold, so a confirmation counts only once. */
export function rotateOnce(visit: EnvironmentVisit, options: RotateOptions): Promise<string> {
  const { api, user, form, environment } = visit;
  const key = JSON.stringify([user.id, environment, form.toString()]);
  const ifRevision = Number(form.get("revision"));
  const rotate = async (): Promise<string> => (await api.rotate(environment, { ...options, ifRevision })).id;
  const run = underWay.get(key) ?? rotate().finally(() => underWay.delete(key));
  underWay.set(key, run);
  return run;
}

async function confirmation(visit: EnvironmentVisit, options: RotateOptions, result?: Content): Promise<Page> {
  const { api, user, environment, info } = visit;
  requireRight(user, "write", environment);
  const status = await api.status({ environment });
  const { rotators } = status;
  if (rotators.length === 0)
    return environmentFrame(
      visit,
      "rotations",
      empty("Nothing rotates here", "This environment has no rotator of its own."),
    );
  const paused = pauseNotice(status);
  if (paused) return environmentFrame(visit, "rotations", paused);
  const form = html`<form class="card form" method="post" action="${environmentAddress(environment, "rotate")}">
    ${hidden({ revision: info.revision })}
    <fieldset><legend>Credentials</legend>${rotators.map((rotator) => credentialChoice(rotator, options))}</fieldset>
    ${rotators.some(({ pending }) => pending.some((work) => work.includes("rotation"))) && resolutions(options)}
    <fieldset class="emergency"><legend>Emergency options</legend>
      ${FLAGS.map(([name, label, hint]) => choice({ type: "checkbox", name, label, hint, checked: options[name] === true }))}
    </fieldset>
    <div class="buttons">
      <button name="do" value="dry-run">Dry run</button>
      <button class="primary" name="do" value="rotate">Rotate now</button>
      <a href="${environmentAddress(environment)}">Cancel</a>
    </div>
  </form>`;
  const effect = "A new credential becomes current, the current one becomes the previous, and the one before it ends.";
  return environmentFrame(visit, "rotations", [
    result && [reloadsAs(withPaths(environmentAddress(environment, "rotate"), options.paths)), result],
    section([`Rotate in ${environment}?`, aside(effect)], form),
    forgetting(visit, status),
  ]);
}

/** In the place of a form that rotates, which a restored store would refuse. */
export function pauseNotice({ problems }: Status): Html | undefined {
  const pause = problems.find(({ kind }) => kind === "paused");
  return pause && notice("warn", "Nothing can be rotated now", prose(capitalised(pause.message)));
}

/** For what lockkeeper could not end. Nothing is ticked, because a tick is a person's word that it has ended. */
function forgetting({ environment, info }: EnvironmentVisit, { rotators, problems }: Status): Content {
  const pathsWith = (wanted: Problem["kind"]): Set<string | undefined> =>
    new Set(problems.filter(({ kind }) => kind === wanted).map(({ path }) => path));
  const [unretired, unknown] = [pathsWith("unretired"), pathsWith("unknown")];
  const owed = new Set(rotators.filter(({ owesRevocation }) => owesRevocation).map(({ path }) => path));
  const choices = rotators
    // What is unknown may be in use, and waits for approval instead.
    .filter(({ path }) => !unknown.has(path))
    .filter((rotator) => unretired.has(rotator.path) || owed.has(rotator.path) || hasLeftover(rotator))
    .map(({ path }) =>
      choice({ type: "checkbox", name: "path", value: path, checked: false, label: html`<code>${path}</code>` }),
    );
  const effect = "lockkeeper stops trying to end them, and does not check that you have. No new credential is made.";
  const form = html`<form class="card form" method="post" action="${environmentAddress(environment, "rotate")}">
    ${hidden({ revision: info.revision })}
    <fieldset><legend>I have ended the old credentials and sessions of</legend>${choices}</fieldset>
    ${owed.size > 0 && choice({ type: "checkbox", name: "force", checked: false, label: "Force", hint: "Also call off a revocation that has not replaced the credential yet." })}
    <div class="buttons"><button name="do" value="forget">Forget them</button></div>
  </form>`;
  return choices.length > 0 && section(["Ended by hand?", aside(effect)], form);
}

export function credentialChoice(
  { path, rotator, rotatedAt, hasCurrent }: RotatorStatus,
  { paths }: RotateOptions,
): Html {
  const age = rotatedAt ? html`rotated ${relative(rotatedAt)}` : hasCurrent ? "age unknown" : "never rotated";
  const checked = paths?.includes(path) ?? true;
  return choice({
    type: "checkbox",
    name: "path",
    value: path,
    checked,
    remembered: true,
    label: html`<code>${path}</code>`,
    hint: [rotator, " · ", age],
  });
}

/** The address of a page with these credentials chosen. Too many for an address are left to be chosen again. */
export function withPaths(page: string, paths: readonly string[] = []): string {
  const search = new URLSearchParams(paths.map((path): [string, string] => ["path", path])).toString();
  return `${page}?${search.length > 0 && search.length < LONGEST_SEARCH ? search : "path="}`;
}

function resolutions({ resolve }: RotateOptions): Html {
  return html`<fieldset><legend>An unfinished rotation</legend>
    ${RESOLUTIONS.map(([value, label, hint]) => choice({ type: "radio", name: "resolve", value: value ?? "", label, hint, checked: value === resolve }))}
  </fieldset>`;
}

export function dryRunReport({ ok, subjects }: DryRun, what: string = "rotation"): Content {
  const parts = subjects.map(({ kind, name, type, findings, notes = [] }) => {
    const list = findings.map(
      ({
        severity,
        message,
        fix,
      }) => html`<p>${badge(severity === "error" ? "bad" : "warn", capitalised(severity))} ${prose(message)}</p>
        <p class="fix"><b>Fix</b> <code>${advice(fix)}</code></p>`,
    );
    return html`<div class="part"><h3><code>${name}</code> ${muted(`${type} ${kind}`)}
      ${findings.length === 0 && badge("good", "Ready")}</h3>${list}
      ${notes.map((note) => html`<p class="muted">${prose(capitalised(note))}</p>`)}</div>`;
  });
  const verdict = ok ? `A ${what} would work` : `A ${what} would fail or be unsafe`;
  return [
    notice(ok ? "good" : "bad", verdict, "This was a dry run. Nothing was changed."),
    html`<div class="card">${parts}</div>`,
  ];
}
