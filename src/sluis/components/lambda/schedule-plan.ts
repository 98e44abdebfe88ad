import { MINUTE, parseDuration } from "../../../common/duration.js";
import { canonicalJson } from "../../../common/json.js";
import type { Controller, ModuleFunction, RoleName } from "../../facts/index.js";
import type { Refusals } from "../args/index.js";
import { everyMinutes } from "../schedule.js";
import type { LambdaArgs, RecurringArgs } from "./args.js";

export interface SchedulePlan {
  /** Follows the component's name in the logical name, and the prefix in the schedule's. */
  suffix: string;
  /** The argument that asked for it. */
  path: string;
  description: string;
  target: "issuer" | ModuleFunction;
  expression: string;
  event: string;
  paused: boolean;
}

const EVERY_QUARTER_HOUR = "rate(15 minutes)";
const TARGET_LISTS = { github: "githubOrgs", slack: "slackWorkspaces", outline: "outlineWorkspaces" } as const;

/** The expression of the Cloudflare rotation; and its interval, as a duration, where the expression has one. */
export function planCloudflareRotation(
  { cloudflareRotation: { interval, rate, disabled } = {} }: Partial<LambdaArgs>,
  refusals: Refusals,
): { expression: string; tick?: string } {
  refusals.exclusive("cloudflareRotation.interval", interval, { "cloudflareRotation.rate": rate });
  let expression = rate ?? EVERY_QUARTER_HOUR;
  if (interval !== undefined) {
    const minutes = parseDuration(interval, "interval") / MINUTE;
    if (Number.isInteger(minutes)) expression = everyMinutes(minutes);
    else refusals.add("cloudflareRotation.interval", "must be a whole number of minutes", "use one such as 15m");
  }
  const [, amount, unit] = /^rate\(\s*(\d+)\s+(minute|hour|day)s?\s*\)$/.exec(expression) ?? [];
  if (disabled || amount === undefined) return { expression };
  return { expression, tick: unit === "minute" ? `${amount}m` : `${Number(amount) * (unit === "day" ? 24 : 1)}h` };
}

/** `created` is the functions that exist; `rotation` is the expression, when there is a preset to rotate. */
export function planSchedules(
  args: Partial<LambdaArgs>,
  prefix: string,
  created: readonly RoleName[],
  rotation: string | undefined,
  refusals: Refusals,
): SchedulePlan[] {
  const recurring = (path: keyof LambdaArgs, plan: Omit<SchedulePlan, "path" | "paused">): SchedulePlan[] => {
    const { disabled, paused = false, rate = plan.expression } = (args[path] ?? {}) as RecurringArgs;
    if (disabled && paused) {
      refusals.add(`${path}.paused`, "cannot be set beside disabled, which leaves the schedule out", "remove one");
    }
    return disabled ? [] : [{ ...plan, path, paused, expression: rate }];
  };
  const cloudflare = recurring("cloudflareRotation", {
    suffix: "cloudflare-rotation",
    description: "Rotates the Cloudflare credentials that are due, and deletes expired tokens.",
    target: "cloudflare",
    expression: rotation ?? EVERY_QUARTER_HOUR,
    event: canonicalJson({ kind: "cloudflare" }),
  });
  const plans = [
    ...ticks(args, "github"),
    ...ticks(args, "slack"),
    ...recurring("directoryRefresh", {
      suffix: "directory-refresh",
      description: "Takes new snapshots of the directory.",
      target: "google",
      expression: EVERY_QUARTER_HOUR,
      event: canonicalJson({ kind: "refresh" }),
    }),
    ...(rotation === undefined ? [] : cloudflare),
    ...recurring("issuerClients", {
      suffix: "issuer-clients",
      description: "Generates and retires the secrets of clients.",
      target: "issuer",
      expression: EVERY_QUARTER_HOUR,
      event: canonicalJson({ kind: "clients" }),
    }),
    ...ticks(args, "outline"),
  ];
  if (!created.includes("outline") && plans.some(({ target }) => target === "outline")) {
    const fix = "set controllers.outline in the installation, or remove them";
    refusals.add("schedule.outlineWorkspaces", "need the Outline function", fix);
  }
  checkNames(plans, prefix, refusals);
  return plans;
}

function ticks({ schedule = {} }: Partial<LambdaArgs>, controller: Controller): SchedulePlan[] {
  const { rate = "rate(5 minutes)", outlineRate = "rate(2 minutes)", paused = false } = schedule;
  return [...new Set(schedule[TARGET_LISTS[controller]])].map((target, index) => ({
    suffix: `${controller}-${target.replaceAll(":", "-")}`,
    path: `schedule.${TARGET_LISTS[controller]}[${index}]`,
    description: `Runs a pass of the ${controller} controller over ${target}.`,
    target: controller,
    expression: controller === "outline" ? outlineRate : rate,
    event: canonicalJson({ kind: "tick", controller, target }),
    paused,
  }));
}

function checkNames(plans: SchedulePlan[], prefix: string, refusals: Refusals): void {
  const owners = new Map<string, string>();
  for (const { suffix, path } of plans) {
    const name = `${prefix}-${suffix}`;
    if (name.length > 64) {
      refusals.add(path, `makes the schedule name ${name}, over 64 characters`, "shorten functionNamePrefix");
    }
    const owner = owners.get(name);
    if (owner) refusals.add(path, `makes the same schedule name as ${owner}, since : becomes -`, "remove one");
    owners.set(name, path);
  }
}
