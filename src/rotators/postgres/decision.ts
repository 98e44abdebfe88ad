// Whether a rotation may go on. `prepare` and the dry run both ask `obstaclesTo`.
//
// An ordinary rotation decides from the one query in `readRoles`. What takes more is done only when that query gives
// a reason, and always in a dry run.

import { messageOf } from "../../common/errors.js";
import { blocker, type Finding, isBlocker } from "../../contract/finding.js";
import type { Unfinished } from "../../contract/steps.js";
import { nextUser, rotatedUsers } from "../database.js";
import { distinct, warningsIf } from "../findings.js";
import { type Login, userInUse } from "../login.js";
import { parseMarker } from "../marker.js";
import { waitUntil } from "../waiting.js";
import { accessObstacles, passwordlessAccess } from "./access.js";
import { signIn } from "./client.js";
import { newSecret, rehearseWrite, writeAdvice } from "./fenced-write.js";
import { addressesOf, type PostgresEndpoint, type PostgresStep } from "./inputs.js";
import { passwordFile } from "./pooler.js";
import { absentReplicas, awaitReplicas } from "./replicas.js";
import { expiryAhead, loginObstacles, missingRights, serverObstacles } from "./rights.js";
import { foreignRoles, type Role, type Roles, readRoles } from "./roles.js";
import { sessionObstacles, signalling } from "./sessions.js";
import { compareTwins, createTwins, mayDiffer } from "./twins.js";

/** `planned` is the login of the unfinished rotation that a dry run is asked about. */
export async function obstaclesTo(
  step: PostgresStep,
  roles: Roles,
  isDryRun = false,
  planned?: Login,
): Promise<Finding[]> {
  const { force, revoke, current } = step;
  const users = rotatedUsers(step.inputs);
  const next = nextUser(step.inputs, current);
  // A fault of the user that is being left is a reason to rotate. The very first rotation vouches for both.
  const counts = (username: string): boolean => username === next || (!current && !force && !revoke);

  const found = [...serverObstacles(step, roles), ...userInUse(next, roles.users.get(next)?.sessions ?? 0)];
  const missing = users.filter((username) => !roles.users.has(username));
  if (missing.length > 0) found.push(...warningsIf(!missing.some(counts), await createTwins(step, roles, missing)));
  const looks: (Promise<Finding[]> | Finding[])[] = [];
  for (const role of users.flatMap((username) => roles.users.get(username) ?? [])) {
    const isNext = role.name === next;
    const barred = loginObstacles(step, role);
    found.push(
      ...warningsIf(!counts(role.name) && !revoke, missingRights(step, roles, role)),
      ...warningsIf(!counts(role.name), barred),
      ...warningsIf(!isNext || force || revoke !== undefined, expiryAhead(step, roles, role)),
    );
    if (barred.length === 0 && (isDryRun || (counts(role.name) && accessIsInDoubt(step, roles, role)))) {
      looks.push(accessObstacles(step, role, isNext).then((each) => warningsIf(!counts(role.name), each)));
    }
  }
  if (missing.length === 0 && (isDryRun || mayDiffer(roles))) {
    looks.push(compareTwins(step, (username) => counts(username) && !force));
  }
  const [main, ...further] = addressesOf(step);
  for (const endpoint of [...(roles.server.pooled ? [main] : []), ...further])
    looks.push(planned ? plannedAt(step, endpoint, planned) : passwordFile(step, endpoint));
  // A revocation does not wait here: it ends the password at the primary, and then fails for the replica.
  if (roles.server.hasSenders && !roles.server.isStandby && !force && !revoke) looks.push(awaitReplicas(step));
  return distinct([...found, ...(await Promise.all(looks)).flat()]);
}

export async function inspect(step: PostgresStep, unfinished?: Unfinished<Login>): Promise<Finding[]> {
  const roles = await readRoles(step, rotatedUsers(step.inputs), true);
  const found = foreignRoles(step, roles.users.values());
  const [obstacles, leftovers] = await Promise.all([
    obstaclesTo(step, roles, true, unfinished?.plan),
    step.revoke && !roles.server.isStandby ? revocationLeftovers(step) : absentReplicas(step),
  ]);
  found.push(...obstacles);
  // `apply` is repeated, and waits for the replicas again.
  if (unfinished && !unfinished.force && !step.revoke && !roles.server.isStandby)
    found.push(...(await awaitReplicas(step)));
  if (!found.some(isBlocker)) found.push(...(await rehearsal(step)));
  found.push(...leftovers, ...(step.revoke?.endSessions ? await sessionObstacles(step) : []));
  return distinct([...found, ...(await signalling(step))]);
}

/** What would keep an ended password working. None of it is a reason not to end the password first. */
export async function revocationLeftovers(step: PostgresStep): Promise<Finding[]> {
  return distinct((await Promise.all([passwordlessAccess(step), awaitReplicas(step), absentReplicas(step)])).flat());
}

/** A password that is written already can be tried, whatever the address checks it against. */
async function plannedAt(step: PostgresStep, endpoint: PostgresEndpoint, planned: Login): Promise<Finding[]> {
  const refusalAt = (at: PostgresEndpoint): Promise<string | undefined> =>
    signIn(step, at, planned).then(() => undefined, messageOf);
  let refusal = await refusalAt(endpoint);
  if (refusal === undefined) return [];
  const found = await passwordFile(step, endpoint);
  if (found.length > 0 || (await refusalAt(addressesOf(step)[0])) !== undefined) return found;
  await waitUntil(step, async () => {
    refusal = await refusalAt(endpoint);
    return refusal === undefined;
  });
  return refusal === undefined ? [] : [blocker(refusal, `let ${endpoint.input} catch up with the primary`)];
}

/** A role that signed in at its last rotation still does, unless something has changed that this can see. */
function accessIsInDoubt(step: PostgresStep, { server }: Roles, role: Role): boolean {
  if (step.firstUse || step.revoke || step.inputs.database.verifyAt?.length || role.connectionLimit >= 0) return true;
  // A fence is no earlier than the time of its write, and pg_hba.conf changes only with a reload.
  return server.configuredAt >= parseMarker(role.comment).fence;
}

/** Meets whatever else the write would: a password policy, an event hook, a managed service's own rules. */
async function rehearsal(step: PostgresStep): Promise<Finding[]> {
  try {
    await rehearseWrite(step, nextUser(step.inputs, step.current), await newSecret(step).sent);
    return [];
  } catch (error) {
    return [blocker(messageOf(error), writeAdvice(error) ?? "see the server's log, and the manager's rights")];
  }
}
