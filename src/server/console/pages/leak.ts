// The leak drill: a dry run of a revocation, its confirmation, and then what is left to do.

import { html } from "hono/html";
import type { RotateOptions, RotationReport } from "../../../api/rotation.js";
import { mapLimited } from "../../../common/concurrency.js";
import { LockkeeperError } from "../../../common/errors.js";
import { requireRight } from "../../../environments/caller.js";
import { fullName } from "../../../environments/full-name.js";
import { type Place, reachOf } from "../../../rotation/reach.js";
import type { Whereabouts } from "../../../rotation/whereabouts.js";
import { choice, hidden, reloadsAs } from "../parts/form.js";
import type { Page } from "../parts/layout.js";
import { environmentAddress, environmentLink } from "../parts/links.js";
import { aside, type Content, empty, type Html, muted, notice, section } from "../parts/markup.js";
import { problemList } from "../parts/problems.js";
import { unlessUnknown } from "../parts/refused.js";
import { paged, table } from "../parts/table.js";
import { runTimeline } from "../parts/timeline.js";
import { type Answer, refusal } from "../visit.js";
import { holderList, limitedView, whereaboutsOf } from "./credential.js";
import { type EnvironmentVisit, environmentFrame } from "./environment.js";
import { credentialChoice, dryRunReport, pauseNotice, rotateOnce, withPaths } from "./rotate.js";

const RUNS_READ = 100;

export async function leakPage(visit: EnvironmentVisit): Promise<Page> {
  const { c, user, query, environment } = visit;
  requireRight(user, "write", environment);
  return query.run === undefined ? start(visit, { paths: c.req.queries("path") }) : result(visit, query.run);
}

export async function submitLeak(visit: EnvironmentVisit): Promise<Answer> {
  const { api, user, form, environment } = visit;
  requireRight(user, "write", environment);
  const paths = form.getAll("path");
  const options = { paths, revoke: true, endSessions: form.has("endSessions"), force: form.has("force") };
  const acts = form.get("do") === "revoke";
  const back = reloadsAs(withPaths(environmentAddress(environment, "leak"), paths));
  try {
    // To the use case, no path means every one.
    if (paths.length === 0) throw new LockkeeperError("invalid", "Choose at least one credential.");
    if (!acts)
      return await confirmation(visit, options, [
        back,
        dryRunReport(await api.dryRun(environment, options), "revocation"),
      ]);
    if (!form.has("understood")) throw new LockkeeperError("invalid", "The confirmation was not ticked.");
    return { redirect: environmentAddress(environment, "leak", { run: await rotateOnce(visit, options) }) };
  } catch (error) {
    const title = acts ? unlessUnknown(error, "The revocation did not go ahead") : "The dry run did not go ahead";
    return start(visit, options, [back, refusal(visit, title, error)]);
  }
}

async function start(visit: EnvironmentVisit, options: RotateOptions, problem?: Content): Promise<Page> {
  const { api, environment } = visit;
  const status = await api.status({ environment });
  const { rotators } = status;
  const flag = (name: "endSessions" | "force", label: string, hint: string): Html =>
    choice({ type: "checkbox", name, label, hint, checked: options[name] === true });
  const form = html`<form class="card form" method="post" action="${environmentAddress(environment, "leak")}">
    <fieldset><legend>What has leaked</legend>${rotators.map((rotator) => credentialChoice(rotator, options))}</fieldset>
    <fieldset class="emergency"><legend>Also</legend>
      ${flag("endSessions", "End sessions", "Close the database sessions too. Otherwise one that is open keeps its access.")}
      ${flag("force", "Force", "End a credential even if a publish target still holds it, or lockkeeper does not know it.")}
    </fieldset>
    <div class="buttons"><button class="primary" name="do" value="dry-run">Dry run</button><a href="${environmentAddress(environment)}">Cancel</a></div>
  </form>`;
  const effect =
    "A revocation makes a new credential, and ends every older one with no grace. It begins with a dry run.";
  return environmentFrame(visit, "rotations", [
    problem,
    section(
      ["After a leak", aside(effect)],
      rotators.length > 0 ? (pauseNotice(status) ?? form) : empty("Nothing rotates here"),
    ),
    await inReach(visit, options.paths ?? rotators.map(({ path }) => path)),
  ]);
}

/** It confirms exactly what was tried, and says so in words, since those options are hidden fields here. */
async function confirmation(visit: EnvironmentVisit, options: RotateOptions, report: Content): Promise<Page> {
  const { environment, info } = visit;
  const { paths = [], endSessions, force } = options;
  const here = environmentAddress(environment, "leak");
  const form = html`<form class="card form" method="post" action="${here}">
    ${hidden({ revision: info.revision, endSessions: endSessions ? "on" : undefined, force: force ? "on" : undefined })}
    ${paths.map((path) => hidden({ path }))}
    <ul class="effects">
      <li><code>${paths.join(", ")}</code> gets a new credential, which is published.</li>
      <li>Every older credential ends at once${force ? html`, <b>even one that a publish target still holds</b>` : ", unless a publish target still holds it"}.</li>
      <li>${endSessions ? html`<b>Open sessions are closed.</b>` : "Open sessions stay open, and keep their access."}</li>
    </ul>
    ${choice({ type: "checkbox", name: "understood", checked: false, required: true, label: "I understand that an application fails until it has read the new credential" })}
    <div class="buttons"><button class="danger" name="do" value="revoke">Revoke now</button><a href="${withPaths(here, paths)}">Change the options</a></div>
  </form>`;
  return environmentFrame(visit, "rotations", [report, section(`Revoke in ${environment}?`, form)]);
}

/** What is left is read anew at each visit, so the page can be watched until nothing is. */
async function result(visit: EnvironmentVisit, id: string): Promise<Page> {
  const { api, user, environment } = visit;
  const [runs, status] = await Promise.all([
    api.rotations(environment, { limit: RUNS_READ }),
    api.status({ environment }),
  ]);
  const run = runs.find((each) => each.id === id);
  if (!run) throw new LockkeeperError("not-found", `that run is not among the last ${RUNS_READ} of ${environment}`);
  const paths = run.rotators.map(({ path }) => path);
  const present = paths.filter((path) => status.rotators.some((each) => each.path === path));
  const left = (await mapLimited(present, 4, (path) => whereaboutsOf(visit, path))).map((found) =>
    olderThan(found, run),
  );
  const targets = run.published.map(({ name }) => name);
  const problems = status.problems.filter(
    (each) =>
      each.environment === environment && (each.path === undefined || [...paths, ...targets].includes(each.path)),
  );
  const isClear =
    present.length === paths.length &&
    left.every(({ generations }) => generations.length === 0) &&
    !problems.some(({ kind }) => kind === "unretired") &&
    !status.rotators.some(({ path, owesRevocation }) => owesRevocation && paths.includes(path));
  const remains = [problems.length > 0 && problemList(problems, user), ...left.map(holderList)].filter(Boolean);
  return environmentFrame(visit, "rotations", [
    verdictOn(run, isClear),
    runTimeline(run, { open: true }),
    remains.length > 0 && section(["What is left", limitedView(visit)], remains),
    await inReach(visit, paths),
  ]);
}

/** With only the credentials that the run was to end. */
function olderThan(found: Whereabouts, { started, finished }: RotationReport): Whereabouts {
  const generations = found.generations.filter(({ phase, madeAt = 0, replacedAt = 0 }) =>
    phase === "live" || phase === "planned"
      ? false
      : madeAt < Date.parse(started) || replacedAt <= Date.parse(finished),
  );
  return { ...found, generations };
}

function verdictOn({ rotators, retirements }: RotationReport, isClear: boolean): Html {
  const kept = rotators.filter(({ status }) => status !== "succeeded").map(({ path }) => path);
  if (kept.length > 0)
    return notice(
      "bad",
      "This run did not replace the leaked credential",
      html`See below why, for <code>${kept.join(", ")}</code>.`,
    );
  const isRetired = ({ path }: { path: string }): boolean =>
    retirements.some((each) => each.path === path && each.status === "retired");
  const sessions = retirements.some(({ sessionsEnded }) => sessionsEnded !== undefined)
    ? "The run below shows the sessions that were closed."
    : "No session was closed, so one that was open may keep its access.";
  return isClear && rotators.length > 0 && rotators.every(isRetired)
    ? notice("good", "Every older credential has ended", sessions)
    : notice(
        "bad",
        "The revocation is not complete",
        "There is a new credential, but an old one or its sessions may still work.",
      );
}

/** Whoever could open the environment saw these too. */
async function inReach(
  { api, user, query, environment }: EnvironmentVisit,
  revoked: readonly string[],
): Promise<Content> {
  const [reach, { rotators }] = await Promise.all([
    reachOf(api, new Set([environment]), true),
    api.status({ environment }),
  ]);
  const others = rotators.filter(({ path }) => !revoked.includes(path));
  const as = (kind: string, step: (place: Place) => Content) => (place: Place) => ({
    ...place,
    kind,
    step: step(place),
  });
  const drill = ({ environment: reference, path }: Place): Content =>
    user.may("write", fullName(reference))
      ? html`<a href="${environmentAddress(fullName(reference), "leak", { path })}">Revoke it too</a>`
      : "Ask a writer to revoke it";
  const all = [
    ...reach.staticSecrets.filter(({ path }) => path !== undefined).map(as("Static secret", () => "Change it by hand")),
    ...reach.providers.map(as("Provider", () => "Change its secrets at their source")),
    ...reach.removedRotators.map(as("Removed rotator", () => "Put it back and revoke it, or end it at the target")),
    ...[...others, ...reach.otherRotators].map(as("Rotator", drill)),
  ];
  const unread = reach.staticSecrets.some(({ path }) => path === undefined);
  const { rows, pager } = paged(all, { path: environmentAddress(environment, "leak"), query });
  const list = table("Also in reach", rows, [
    { title: "Secret", kind: "lead", cell: ({ path }) => html`<code>${path}</code>` },
    {
      title: "Environment",
      cell: ({ environment: reference }) => [
        environmentLink(fullName(reference)),
        muted(reference.replace(/^[^@]*/, "")),
      ],
    },
    { title: "Kind", cell: ({ kind }) => kind },
    { title: "What to do", cell: ({ step }) => step },
  ]);
  return section(
    [
      "Also in reach",
      aside(
        "The other secrets that this environment holds or can read. They may have leaked too, and stay as they are.",
      ),
    ],
    [
      unread && notice("warn", "An import cannot be read", "What it holds is not known. Ask someone who may read it."),
      all.length > 0 ? [list, pager] : !unread && empty("No other secret is in reach"),
    ],
  );
}
