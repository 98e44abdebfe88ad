// The dry run's look at the publish targets that a rotation would reach, its importers' included.
import type { DryRun } from "../api/rotation.js";
import { mapLimited } from "../common/concurrency.js";
import { messageOf } from "../common/errors.js";
import { blocker, type Finding, isBlocker, warning } from "../contract/finding.js";
import { scrub } from "../contract/marked.js";
import type { PendingRollout } from "../contract/publish-target.js";
import { idsOf, reads } from "../credentials/holding.js";
import { attachedRotators, type Rollout, type RotatorRecord } from "../credentials/records.js";
import { ROLLOUT_NOT_BEGUN, rolloutAfter } from "../credentials/rollouts.js";
import type { Caller } from "../environments/caller.js";
import { siteKey } from "../environments/session.js";
import type { Snapshot } from "../environments/snapshot.js";
import { callTarget, type Delivery, evaluateDeliveries } from "../publish/delivery.js";
import { importersOfCredentials, type PlacedTarget } from "../publish/propagate.js";
import { decide, needsRollout } from "../publish/publisher.js";
import { ROTATORS_AT_ONCE } from "./resolve.js";
import type { RunPorts } from "./run.js";
import { snapshotsOf } from "./status.js";

export interface InspectedTarget extends PlacedTarget {
  readonly kind: string;
  readonly findings: Finding[];
  /** It cannot be brought up to date before the rotation, whether or not the run would try. */
  readonly stuck: boolean;
  /** What its readers would still wait for once it is up to date. */
  readonly rollout?: Rollout;
}

/** The environment's own targets, and those of its importers that read or hold one of its credentials. */
export async function inspectTargets(
  ports: RunPorts,
  own: Snapshot,
  rotating: readonly RotatorRecord[],
  force: boolean,
): Promise<InspectedTarget[]> {
  const importers = (await importersOfCredentials(ports, own)).filter(({ data }) => data.publishes);
  const rotators = attachedRotators(own.ledger);
  const [ids, rotatingIds] = [new Set(rotators.flatMap(idsOf)), new Set(rotating.flatMap(idsOf))];
  const rotatingSites = new Set(rotating.map(({ path }) => siteKey({ environment: own.head.name, path })));
  const overwriting = force ? rotatingIds : new Set<string>();
  const publishes = rotating.length > 0 || own.head.publish !== undefined;

  const inspect = async (environment: string, delivery: Delivery): Promise<InspectedTarget[]> => {
    const { record: target, kind, gives, awaits } = delivery;
    const isOwn = environment === own.head.name;
    // A rotator that has no credential yet, or whose credential is held back, gets one that this target can be given.
    const released = awaits.length > 0 && awaits.every((site) => rotatingSites.has(site));
    const given = Object.keys(gives);
    const related = released || given.some((id) => ids.has(id)) || rotators.some((each) => reads(target, each));
    if (!isOwn && !related) return [];

    const ready = released ? { ...delivery, error: undefined, gives: rotatingGives(rotating) } : delivery;
    const changes = released || given.some((id) => rotatingIds.has(id));
    const decision = await decide(ports, environment, ready, overwriting);
    const { status, error } = decision;
    const found =
      status === "failed"
        ? [blocker(error as string, "see `lockkeeper status`, and mend or remove the target")]
        : await findingsOf(ports, environment, delivery);
    const isTried = (publishes || (isOwn && target.task !== undefined)) && (changes || /published|failed/.test(status));
    const isWritable = !found.some(isBlocker);
    const all = isWritable ? [...found, ...(await findingsOf(ports, environment, delivery, "rollout"))] : found;
    const isBehind = isWritable && !released && needsRollout(decision);
    const reported = isBehind ? await foreseenRollout(ports, environment, delivery) : undefined;
    const rollout = delivery.error ? undefined : rolloutAfter(target, delivery, { reported }, ports.clock.now());
    const findings =
      isTried || (isBehind && (publishes || isOwn)) ? all : all.map(({ message, fix }) => warning(message, fix));
    // Force writes over what a restore left unknown only after the rotation.
    const isUnknown =
      target.unknown === true && (await decide(ports, environment, delivery, new Set())).status === "failed";
    return [{ environment, target, kind, findings, stuck: isUnknown || !isWritable, rollout }];
  };

  const inspected: InspectedTarget[] = [];
  for (const snapshot of [own, ...(await snapshotsOf(ports, importers))]) {
    const { deliveries } = await evaluateDeliveries(ports, snapshot, "resume");
    const results = await mapLimited(deliveries, ROTATORS_AT_ONCE, (each) => inspect(snapshot.head.name, each));
    inspected.push(...results.flat());
  }
  return inspected;
}

/** What its rollout would wait for, if it were written now. */
export function foreseenRollout(
  ports: RunPorts,
  environment: string,
  delivery: Delivery,
): Promise<PendingRollout | undefined> {
  return callTarget(ports, environment, delivery, "inspecting", (target, context) =>
    target.rollout?.(delivery.inputs)?.foresee(context),
  ).catch((failure: unknown) => ({ ...ROLLOUT_NOT_BEGUN, message: messageOf(failure), stuck: true }));
}

/**
 * The run first publishes what is behind, so only a target that cannot be written, or whose readers have yet to restart,
 * goes on holding an old credential.
 */
export function afterPublishing({ environment, target, stuck, rollout }: InspectedTarget): PlacedTarget {
  if (stuck) return { environment, target };
  const holds = Object.fromEntries(Object.keys(target.holds ?? {}).map((id) => [id, []]));
  return { environment, target: { ...target, holds, holdsPrevious: undefined, rollout } };
}

/** Of importers that the caller may not read, they learn only of a failure. */
export function targetSubjects(caller: Caller, own: string, targets: readonly InspectedTarget[]): DryRun["subjects"] {
  const isShown = ({ environment }: InspectedTarget): boolean => environment === own || caller.may("read", environment);
  const subjects = targets.filter(isShown).map(({ environment, target, kind, findings }) => ({
    kind: "target" as const,
    name: environment === own ? target.name : `${target.name} in ${environment}`,
    type: kind,
    findings,
  }));
  if (!targets.some((each) => !isShown(each) && each.findings.some(isBlocker))) return subjects;
  const findings = [blocker("it cannot be written", "ask an admin to run `lockkeeper status`")];
  return [...subjects, { kind: "target", name: "one of an importer that you may not read", type: "unknown", findings }];
}

function rotatingGives(rotating: readonly RotatorRecord[]): Delivery["gives"] {
  return Object.fromEntries(rotating.map(({ id }) => [id, []]));
}

export async function findingsOf(
  ports: RunPorts,
  environment: string,
  delivery: Delivery,
  of: "write" | "rollout" = "write",
): Promise<Finding[]> {
  const { inputs, secrets } = delivery;
  try {
    const found = await callTarget(
      ports,
      environment,
      delivery,
      "inspecting",
      (target, context) =>
        (of === "write" ? target?.inspect?.(inputs, context) : target?.rollout?.(inputs)?.inspect(context)) ?? [],
    );
    return found.map(({ severity, message, fix }) => ({
      severity,
      message: scrub(message, secrets),
      fix: scrub(fix, secrets),
    }));
  } catch (failure) {
    return [blocker(messageOf(failure), "check the target's address and login")];
  }
}
