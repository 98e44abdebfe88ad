// On Lambda nothing ticks by itself. A controller that the documents switch on runs only when a schedule invokes it.
import { isPlainObject } from "../../common/json.js";
import { type Controller, LAYER_FILE } from "../facts/index.js";
import { dataOf, documentsOf } from "./documents.js";
import type { Installation } from "./estate/installations.js";
import type { Inventory } from "./estate/inventory.js";
import { listed, valueAt } from "./stack.js";

/** The key of the policy that switches a target on, and the argument of `Lambda` that schedules it. */
const TARGETS: Record<Controller, [key: string, argument: string]> = {
  github: ["enabledOrgs", "githubOrgs"],
  slack: ["enabledWorkspaces", "slackWorkspaces"],
  outline: ["enabledWorkspaces", "outlineWorkspaces"],
};

/** A warning for each. */
export function idleControllers(inventory: Inventory, site: Installation): string[] {
  const { documents } = documentsOf(inventory, site);
  const values = (path: string): unknown[] =>
    documents.flatMap((each) => (each.path === path ? [dataOf(each.text)] : []));
  const idle = (
    module: Controller | "cloudflare",
    what: string,
    fix: string,
    runs: (event: unknown) => boolean,
  ): string[] => {
    const schedules = inventory.all("scheduler.Schedule").filter(({ inputs }) => {
      const invokes = `${valueAt(inputs, "target", "arn")}:`.startsWith(`${site.functions[module]}:`);
      return invokes && runs(dataOf(String(valueAt(inputs, "target", "input"))));
    });
    if (schedules.some(({ inputs }) => inputs.state !== "DISABLED")) return [];
    const why = schedules.length > 0 ? "its schedule is paused" : `no schedule runs it; ${fix}`;
    return [`In ${site.instance}, ${what} is switched on, but ${why}.`];
  };

  const [policy] = values(LAYER_FILE.policy);
  const controllers = (Object.keys(TARGETS) as Controller[]).flatMap((module) => {
    const [key, argument] = TARGETS[module];
    return listed(valueAt(policy, "controllers", module, key)).flatMap((target) => {
      // GitHub ignores the case of a login.
      const runs = (event: unknown): boolean =>
        String(valueAt(event, "target")).toLowerCase() === String(target).toLowerCase();
      return idle(module, `the ${module} controller for ${target}`, `add it to schedule.${argument}`, runs);
    });
  });
  const stored = values(LAYER_FILE.service).flatMap((document) => {
    const presets = valueAt(document, "cloudflare", "presets");
    return Object.entries(isPlainObject(presets) ? presets : {}).flatMap(([name, preset]) =>
      valueAt(preset, "store") === "none" ? [] : [name],
    );
  });
  const rotation = `the rotation of the Cloudflare preset ${stored.join(", ")}`;
  return [
    ...controllers,
    ...(stored.length > 0 ? idle("cloudflare", rotation, "remove cloudflareRotation.disabled", () => true) : []),
  ];
}
