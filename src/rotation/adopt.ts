import type { RotationReport } from "../api/rotation.js";
import { LockkeeperError } from "../common/errors.js";
import type { Json } from "../common/json.js";
import { adopted, hasUnknown, servesNothing } from "../credentials/life.js";
import type { RotatorRecord } from "../credentials/records.js";
import { liveOf, plannedOf } from "../credentials/state.js";
import { unfinishedWork } from "../environments/bind-rotators.js";
import type { Change } from "../environments/commit.js";
import { Destinations } from "../environments/destinations.js";
import { admit } from "../environments/gate.js";
import { type Head, headOf } from "../environments/head.js";
import { commandWait } from "../environments/lock.js";
import { baseOf, repointed } from "../environments/operation.js";
import { assertNotPaused } from "../environments/pause.js";
import type { ResolvedRotator } from "../environments/resolved-rotator.js";
import type { Snapshot } from "../environments/snapshot.js";
import type { Ports } from "../environments/workspace.js";
import type { Write } from "../store/port.js";
import { claimAccounts } from "./claims.js";
import type { Resolution } from "./resolve.js";
import { CHANGED_MEANWHILE, ifUnchanged, type Run, type RunPorts } from "./run.js";
import { runTasks, withRun } from "./runner.js";
import { selectRotators } from "./select.js";

export async function adopt(
  ports: RunPorts & Ports<"gate">,
  environment: string,
  path: string,
  offered: Json,
  { force }: { force?: boolean } = {},
): Promise<RotationReport> {
  const { data: found } = await headOf(ports, environment, "write");
  const { name } = found;
  await assertNotPaused(ports);
  const admitted = (head: Head): Promise<Write[]> =>
    admit(ports, { kind: "adopt", environment: name, base: baseOf(head), path, credential: offered, force });
  // Also before anything is sent to the target.
  await admitted(found);
  return withRun(ports, name, commandWait(ports), async (run) => {
    const resolutions = await run.resolve(selectRotators(run.lock.snapshot, [path]));
    const [{ stored, rotator, error }] = resolutions as [Resolution];
    if (!rotator) throw new LockkeeperError("definition", error);
    assertAdoptable(run.lock.snapshot, stored, force);
    const credential = await verified(rotator, offered);
    const { obstacles, claimed } = await claimAccounts(run, resolutions);
    for (const { message } of obstacles.values()) throw new LockkeeperError("claimed", message);

    // The person answers for the accounts as they are now, so the next rotation must not take a fence there for a stranger's.
    const survey = await rotator.call("survey", (step) => rotator.steps?.survey?.(step)).catch(() => undefined);
    const record = { ...rotator.record, fence: Math.max(rotator.record.fence, survey?.fence ?? 0) };
    const next = adopted(record, rotator.encode(credential), rotator.address.accountsOf(credential), run.now);
    await run.lock.update(async (snapshot) => {
      const change = await run.changeOf(
        snapshot,
        "adopt",
        new Map([[stored.id, ifUnchanged(claimed.get(stored.id) ?? stored, next)]]),
        {},
      );
      if (!change) throw new LockkeeperError("stale", CHANGED_MEANWHILE);
      await assertOpens(run, change, stored.path);
      const writes = [...(change.writes ?? []), ...(await admitted(snapshot.head))];
      return { ...change, head: { ...change.head, ...repointed(snapshot.head) }, writes };
    });
    const outcome = { path: stored.path, rotator: stored.kind, warnings: [...rotator.warnings], steps: rotator.log };
    run.outcomes.set(stored.id, { ...outcome, status: "succeeded" });
    return runTasks(run);
  });
}

export function assertAdoptable({ head, ledger }: Snapshot, stored: RotatorRecord, force: boolean | undefined): void {
  // After a restore the journal is as old as the rest, and the credential in use is the way out.
  const isBehind =
    servesNothing(stored) || hasUnknown(stored) || [...ledger.targets.values()].some(({ unknown }) => unknown);
  if (plannedOf(stored) && !hasUnknown(stored)) throw unfinishedWork(head.name, stored, "given a credential");
  if (liveOf(stored) && !isBehind && !force) {
    throw new LockkeeperError(
      "live-state",
      `${stored.path} already has a credential; pass --force to forget it and the previous one, which stay valid`,
    );
  }
}

async function verified(rotator: ResolvedRotator, offered: Json): Promise<Json> {
  const { steps, record } = rotator;
  if (!steps) {
    throw new LockkeeperError(
      "invalid",
      `${record.path} has no steps, so a credential cannot be verified; write it under the rotator's state`,
    );
  }
  rotator.conceal(offered);
  try {
    const credential = steps.adopt
      ? await rotator.call("adopt", (step) => steps.adopt?.(step, offered) as Json | Promise<Json>)
      : offered;
    rotator.conceal(credential);
    await rotator.run("verify", (step) => steps.verify(step, credential));
    return credential;
  } catch (error) {
    throw new LockkeeperError("unverified", `the credential was not adopted: ${rotator.describe(error)}`);
  }
}

/** A rotator with no target verifies anything, so the shape of the credential is checked as a state's is. */
async function assertOpens({ ports }: Run, { revision }: Change, path: string): Promise<void> {
  const destinations = revision && (await Destinations.ofDefinition(ports, revision.revision.definition));
  const { ok = true, diagnostics = [] } = (await destinations?.publicInputs(path)) ?? {};
  if (!ok)
    throw new LockkeeperError(
      "invalid",
      `that is not a credential of ${path}: ${diagnostics.map(({ summary }) => summary).join("; ")}`,
    );
}
