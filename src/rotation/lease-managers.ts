// The watch over the managers of leased users. It signs in with each, and makes no user.
import { createHash } from "node:crypto";
import { isLockkeeperError, messageOf } from "../common/errors.js";
import { canonicalJson } from "../common/json.js";
import { leaseProperties } from "../contract/leases.js";
import { signInFailureOf } from "../contract/steps.js";
import { isDead, type ManagerFinding } from "../credentials/problems.js";
import { headKey } from "../environments/layout.js";
import { callTarget, type LeasePorts, resolveSite, type Site } from "../environments/leases/sites.js";
import { isPaused } from "../environments/pause.js";
import type { Snapshot } from "../environments/snapshot.js";
import type { ManagerChecks } from "./outlook.js";

/** Nothing if none fails. */
export async function checkLeaseManagers(
  ports: LeasePorts,
  { head, version }: Snapshot,
  managers: ManagerChecks,
): Promise<readonly ManagerFinding[] | undefined> {
  if (!head.leases) return undefined;
  if (await isPaused(ports)) return head.managerFindings;
  const { name: environment } = head;
  const stored = { key: headKey(environment), version: version as string, data: head };
  const findings: ManagerFinding[] = [];
  for (const path of head.leases.paths) {
    const site = resolveSite(ports, stored, path);
    // What keeps the manager from being read is then a problem of its own.
    if (head.broken && !(await site.catch(() => undefined))) continue;
    try {
      const { access } = await site;
      await managers.sparingly(managerKey(await site), ports.clock.now(), () =>
        callTarget(ports, { environment, path, access }, async (leases, step) => {
          await leases.list(step);
          await leases.checkAccess?.(step);
        }),
      );
    } catch (error) {
      const dead = isLockkeeperError(error, "target-refused") && isDead(signInFailureOf(error));
      findings.push({ path, dead, message: messageOf(error) });
    }
  }
  return findings.length > 0 ? findings : undefined;
}

/** The same for calls that differ only in their terms. */
function managerKey({ access: { provider, inputs } }: Site): string {
  const terms = leaseProperties({});
  const rest = Object.fromEntries(Object.entries(inputs).filter(([name]) => !Object.hasOwn(terms, name)));
  return createHash("sha256")
    .update(canonicalJson([provider, rest]))
    .digest("hex");
}
