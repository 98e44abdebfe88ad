import { html } from "hono/html";
import type { RotatorStatus, Schedule, ScheduleSettings } from "../../../api/rotation.js";
import { LockkeeperError } from "../../../common/errors.js";
import { choice, field, hidden, reloadsAs } from "../parts/form.js";
import type { Page } from "../parts/layout.js";
import { environmentAddress } from "../parts/links.js";
import { aside, badge, type Content, empty, type Html, muted, notice, prose, section } from "../parts/markup.js";
import { unlessUnknown } from "../parts/refused.js";
import { table } from "../parts/table.js";
import { exact, nextRun, relative } from "../parts/time.js";
import type { TypedForm } from "../typed-form.js";
import { type Answer, refusal, type Visit } from "../visit.js";
import { type EnvironmentVisit, environmentFrame, inEnvironment } from "./environment.js";

const ACTIONS = ["add", "pause", "resume", "remove"];

const KINDS = [
  ["every", "At an interval"],
  ["cron", "By a cron expression"],
  ["once", "Once"],
] as const;

export const SCHEDULE_FORM: TypedForm = {
  labels: { every: "Interval", cron: "Expression", timeZone: "Time zone", once: "Time in UTC" },
  page: async (visit: Visit): Promise<Page> => schedulesPage(await inEnvironment(visit)),
  submit: async (visit: Visit): Promise<Answer> => changeSchedules(await inEnvironment(visit)),
};

export async function schedulesPage(visit: EnvironmentVisit, problem?: Content): Promise<Page> {
  const { api, user, query, environment } = visit;
  const [schedules, { rotators }] = await Promise.all([api.schedules(environment), api.status({ environment })]);
  const mayWrite = user.may("write", environment);
  const doomed = mayWrite && schedules.find(({ id, name }) => id === query.remove && name === undefined);
  const list = table("Schedules", schedules, [
    { title: "When", kind: "lead", cell: (schedule) => [timingOf(schedule), declarationOf(schedule)] },
    { title: "Credentials", cell: ({ paths }) => (paths.length > 0 ? html`<code>${paths.join(", ")}</code>` : "All") },
    {
      title: "Next run",
      cell: ({ paused, nextRun: next }) =>
        paused ? badge("warn", "Paused") : next ? nextRun(next) : muted("None left"),
    },
    { title: "Last run", cell: lastRunOf },
    mayWrite && { title: "Actions", kind: "actions", cell: actionsOn },
  ]);
  const why =
    rotators.length > 0
      ? "Credentials here rotate only when someone asks."
      : "This environment has no rotator of its own.";
  return environmentFrame(visit, "schedules", [
    problem
      ? [reloadsAs(environmentAddress(environment, "schedules")), problem]
      : outcome(
          query.done,
          schedules.find(({ id }) => id === query.id),
        ),
    doomed && removalQuestion(doomed),
    section("Schedules", schedules.length > 0 ? list : empty("Nothing is scheduled", why)),
    mayWrite && rotators.length > 0 && section("Add a schedule", newScheduleForm(visit, rotators)),
  ]);
}

async function changeSchedules(visit: EnvironmentVisit): Promise<Answer> {
  const { api, form, environment } = visit;
  const action = form.get("do") ?? "";
  let id = form.get("id") ?? "";
  try {
    if (!ACTIONS.includes(action)) throw new LockkeeperError("invalid", "the form does not say what to do");
    // Back brings the form back as it was sent, from any server.
    if (action === "add") ({ id } = await api.createSchedule(environment, settingsOf(form), { unique: true }));
    else if (action === "remove") await api.removeSchedule(environment, id);
    else await api.updateSchedule(environment, id, { paused: action === "pause" });
    return { redirect: environmentAddress(environment, "schedules", { done: action, id }) };
  } catch (error) {
    return schedulesPage(visit, refusal(visit, unlessUnknown(error, "The schedules were not changed"), error));
  }
}

/** Back and Reload come to the same address later, so it speaks only while the schedule is still as it says. */
function outcome(done: string | undefined, schedule: Schedule | undefined): Content {
  if (!schedule) return done === "remove" && notice("good", "The schedule was removed");
  if (done === "add") return notice("good", "The schedule was added");
  if (done === "pause") return schedule.paused && notice("good", "The schedule is paused");
  if (done !== "resume" || schedule.paused) return false;
  return schedule.nextRun ? notice("good", "The schedule runs again") : notice("info", "The schedule has no run left");
}

function settingsOf(form: URLSearchParams): ScheduleSettings {
  const text = (name: string): string => form.get(name)?.trim() ?? "";
  const paths = form.getAll("path");
  if (text("kind") === "cron") return { paths, cron: text("cron"), timeZone: text("timeZone") || undefined };
  // The browser's field has no zone, and no seconds.
  return text("kind") === "once" ? { paths, once: `${text("once")}:00Z` } : { paths, every: text("every") };
}

function timingOf({ cron, every, once, timeZone = "UTC" }: Schedule): Content {
  if (cron !== undefined) return html`<code>${cron}</code> ${muted(timeZone)}`;
  return once === undefined ? `Every ${every}` : html`Once, at ${exact(once)}`;
}

function declarationOf({ environment, name }: Schedule): Content {
  const definition = environmentAddress(environment, "definition");
  return (
    name !== undefined &&
    aside(html`<code>${name}</code>, changed or removed in <a href="${definition}">the definition</a>`)
  );
}

function lastRunOf({ lastRun }: Schedule): Content {
  if (!lastRun) return muted("Never");
  const { ok, at, error } = lastRun;
  return [ok ? badge("good", "Succeeded") : badge("bad", "Failed"), " ", relative(at), aside(error && prose(error))];
}

function actionsOn({ environment, id, name, paused, nextRun }: Schedule): Content {
  const removal = html`<a class="button small" href="${environmentAddress(environment, "schedules", { remove: id })}">Remove…</a>`;
  const pausing = html`<form method="post" action="${environmentAddress(environment, "schedules")}">${hidden({ id })}
      <button class="small" name="do" value="${paused ? "resume" : "pause"}">${paused ? "Resume" : "Pause"}</button></form>`;
  return [(paused || nextRun !== undefined) && pausing, name === undefined && removal];
}

function removalQuestion(schedule: Schedule): Html {
  const here = environmentAddress(schedule.environment, "schedules");
  const form = html`<form class="buttons" method="post" action="${here}">${hidden({ id: schedule.id })}
    <button class="danger" name="do" value="remove">Remove the schedule</button><a href="${here}" autofocus>Keep it</a></form>`;
  return notice("warn", "Remove this schedule?", [timingOf(schedule), form]);
}

function newScheduleForm({ environment, form }: EnvironmentVisit, rotators: readonly RotatorStatus[]): Html {
  const kind = form.get("kind") ?? "every";
  const chosen = form.getAll("path");
  const paths = rotators.map(({ path }) =>
    choice({
      type: "checkbox",
      name: "path",
      value: path,
      checked: chosen.includes(path),
      remembered: true,
      label: html`<code>${path}</code>`,
    }),
  );
  return html`<form class="card form schedule" method="post" action="${environmentAddress(environment, "schedules")}">
    <fieldset class="row"><legend>Rotate</legend>
      ${KINDS.map(([value, label]) => choice({ type: "radio", name: "kind", value, label, checked: value === kind, remembered: true }))}
    </fieldset>
    <div class="fields" data-kind="every">
      ${field({ label: "Interval", name: "every", value: form.get("every") ?? "30d", hint: "Such as 12h or 30d" })}
    </div>
    <div class="fields" data-kind="cron">
      ${field({ label: "Expression", name: "cron", value: form.get("cron"), hint: "0 3 * * 1 is Mondays at 03:00" })}
      ${field({ label: "Time zone", name: "timeZone", value: form.get("timeZone"), placeholder: "UTC", hint: "Such as Europe/Amsterdam" })}
    </div>
    <div class="fields" data-kind="once">
      ${field({ label: "Time in UTC", name: "once", value: form.get("once"), type: "datetime-local" })}
    </div>
    <fieldset class="row"><legend>Only these credentials ${aside("With none chosen it covers all, and any that are added later.")}</legend>${paths}</fieldset>
    <div class="buttons"><button class="primary" name="do" value="add">Add the schedule</button></div>
  </form>`;
}
