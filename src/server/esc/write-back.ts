// Some of ESC's clients, such as External Secrets' PushSecret, change one value by opening the environment and saving
// all that they got. That would store every secret as plain text, and they show no warning.
import { isLockkeeperError, LockkeeperError } from "../../common/errors.js";
import { isPlainObject } from "../../common/json.js";
import type { Marked } from "../../contract/marked.js";
import { formatPath, hasErrors, type Path } from "../../language/index.js";
import { isWithheld, membersOf } from "../members.js";
import type { Call } from "./operation.js";

/**
 * Refuses a definition that has no imports, as opened values have none, and has a plain value where the environment has
 * a secret or the result of a provider or rotator. It compares places and not values, so it decrypts and calls nothing.
 */
export async function refuseWriteBack({ c, api, caller, environment, body: yaml }: Call<string>): Promise<void> {
  // Whoever cannot check it cannot have opened it, and the save has its own word for them.
  const before = await api.check(environment).catch((error: unknown): undefined => {
    if (!isLockkeeperError(error, "forbidden")) throw error;
  });
  if (!before || !caller.may("write", before.environment) || hasErrors(before.diagnostics)) return;
  if (!withholds(before.values)) return;
  const after = await api.check({ yaml, name: before.environment });
  if (hasErrors(after.diagnostics) || Object.keys(after.stamps).length > 0) return;
  const path = exposedPath(before.values, after.values, []);
  if (!path) return;
  c.env.attempt = { action: "edit", environments: [before.environment] };
  throw new LockkeeperError(
    "protected",
    `this would store ${formatPath(path)} as plain text in place of a secret, a provider or a rotator, as saving opened values back does; ` +
      "edit the definition instead, or remove that value in a save of its own first",
  );
}

function withholds(value: Marked): boolean {
  return isWithheld(value) || membersOf(value).some(([, member]) => withholds(member));
}

function exposedPath(before: Marked | undefined, after: Marked, path: Path): Path | undefined {
  if (before === undefined || after === null || isWithheld(after)) return undefined;
  if (!Array.isArray(after) && !isPlainObject(after)) return isWithheld(before) ? path : undefined;
  const former = new Map(membersOf(before));
  for (const [step, member] of membersOf(after)) {
    const found = exposedPath(isWithheld(before) ? before : former.get(step), member, [...path, step]);
    if (found) return found;
  }
  return undefined;
}
