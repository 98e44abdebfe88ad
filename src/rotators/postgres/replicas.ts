// Waiting until the standbys that the primary reports have what was written.

import { plural } from "../../common/text.js";
import { blocker, type Finding, warning } from "../../contract/finding.js";
import { addressText } from "../server.js";
import { waitUntil } from "../waiting.js";
import { asManager } from "./connection.js";
import { addressesOf, isNeon, type PostgresEndpoint, type PostgresStep } from "./inputs.js";
import { identifier, literal } from "./sql.js";

export interface Replica {
  name: string;
  /** Null if the manager may not see how far it is. */
  caughtUp: boolean | null;
}

interface Standby {
  /** When it started, which tells one from another. */
  started: string;
  caughtUp: boolean;
}

/** `ignoreReplicas` lets a rotation pass a replica by. An ended password works there all the same. */
function ignoredBy({ inputs, revoke }: PostgresStep): string[] {
  return revoke ? [] : (inputs.database.ignoreReplicas ?? []);
}

/** The connected standbys, less those `passedBy`, and whether each has replayed beyond `position`. */
export function replicasOf(step: PostgresStep, passedBy: string[] = [], position = "0/0"): Promise<Replica[]> {
  // Neon's own storage is listed as a replica.
  const ignored = [...passedBy, ...(isNeon(step.inputs.database) ? ["walproposer"] : [])];
  // Backups and log archivers replay nothing, and logical subscribers are not sent roles.
  return asManager<Replica>(
    step,
    `SELECT application_name AS name, replay_lsn > ${literal(position)} AS "caughtUp" FROM pg_stat_replication r
     WHERE (state IS NULL OR replay_lsn IS NOT NULL)
       AND application_name <> ALL (ARRAY[${ignored.map(literal).join(", ")}]::text[])
       AND NOT EXISTS (SELECT FROM pg_replication_slots WHERE active_pid = r.pid AND slot_type = 'logical')
     ORDER BY 1`,
  );
}

/** The standbys that answer at a further address, each once. Anyone may ask one how far it is. */
async function listedStandbys(step: PostgresStep, position = "0/0"): Promise<Replica[]> {
  const standbys = new Map<string, Replica>();
  for (const endpoint of addressesOf(step).slice(1)) {
    const standby = await standbyAt(step, endpoint, position);
    if (standby) standbys.set(standby.started, { name: addressText(endpoint), caughtUp: standby.caughtUp });
  }
  return [...standbys.values()];
}

/** Nothing if the server there is no standby, or does not tell the manager. */
export async function standbyAt(
  step: PostgresStep,
  endpoint: PostgresEndpoint,
  position = "0/0",
): Promise<Standby | undefined> {
  const [standby] = await asManager<Standby>(
    step,
    `SELECT pg_postmaster_start_time()::text AS started, pg_last_wal_replay_lsn() > ${literal(position)} AS "caughtUp"
     WHERE pg_is_in_recovery()`,
    endpoint,
  ).catch((): [] => []);
  return standby;
}

/** Waits until each standby has replayed all that is committed now. A blocker names those that have not. */
export async function awaitReplicas(step: PostgresStep, passedBy: string[] = ignoredBy(step)): Promise<Finding[]> {
  const replicas = await replicasOf(step, passedBy);
  const reported = replicas.length;
  // Otherwise, signing in with the new password shows that a listed standby has it.
  const listed = step.revoke ? await listedStandbys(step) : [];
  if (reported + listed.length === 0) return [];
  const isHidden = replicas.some(({ caughtUp }) => caughtUp === null);
  if (isHidden && listed.length < reported) {
    const message = `the manager may not see the progress of the primary's ${plural(reported, "replica")}, so none is waited for`;
    const fix = `GRANT pg_read_all_stats TO ${identifier(step.inputs.database.managingUser.username)};`;
    return [
      step.revoke ? blocker(`${message}, and an ended password may still sign in there`, fix) : warning(message, fix),
    ];
  }
  // Taking a transaction id puts a commit record after this position, so even an idle primary has one to send.
  const [{ position }] = (await asManager(
    step,
    "SELECT txid_current(), pg_current_wal_insert_lsn()::text AS position",
  )) as [{ position: string }];
  let behind: string[] = [];
  await waitUntil(step, async () => {
    // Counted from the first list, since one that drops out has not caught up. Names need not differ.
    behind = [...(isHidden ? [] : replicas), ...listed].map(({ name }) => name);
    const now = [
      ...(isHidden ? [] : await replicasOf(step, passedBy, position)),
      ...(listed.length > 0 ? await listedStandbys(step, position) : []),
    ];
    for (const { name, caughtUp } of now) {
      if (caughtUp && behind.includes(name)) behind.splice(behind.indexOf(name), 1);
    }
    return behind.length === 0;
  });
  return behind.map((name) =>
    blocker(
      `the replica "${name}" lags, so it has old passwords, which ${step.revoke ? "still sign in there" : "a failover would bring back"}`,
      step.revoke ? "let it catch up" : "let it catch up, or name it in database.ignoreReplicas",
    ),
  );
}

/** A standby that is not connected shows only by its slot, if it has one. */
export async function absentReplicas(step: PostgresStep): Promise<Finding[]> {
  const slots = await asManager<{ name: string }>(
    step,
    "SELECT slot_name AS name FROM pg_replication_slots WHERE slot_type = 'physical' AND NOT active ORDER BY 1",
  );
  return slots
    .filter(({ name }) => !ignoredBy(step).includes(name))
    .map(({ name }) =>
      (step.revoke ? blocker : warning)(
        `the replica of the slot "${name}" is not connected, and keeps its old passwords until it is`,
        `start it, ${step.revoke ? "" : "name the slot in database.ignoreReplicas, "}or if it is gone: SELECT pg_drop_replication_slot(${literal(name)});`,
      ),
    );
}
