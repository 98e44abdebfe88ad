// Approving and rejecting. An approval is committed by itself, and the last one then applies the request.
import type { ApproveRequestOptions, Decided, RequestInfo } from "../../api/reviews.js";
import { about } from "../../common/disclosure.js";
import { LockkeeperError } from "../../common/errors.js";
import { reviewRules } from "../../environments/gate.js";
import { type Requirement, requirementOf, requirementsOf } from "../../environments/protection.js";
import type { Workspace } from "../../environments/workspace.js";
import { retryOnConflict, type Stored } from "../../store/records.js";
import { assertNote } from "./file.js";
import { merge } from "./merge.js";
import { assertMayGive, grant } from "./opening.js";
import { isWorkload, personOf, whySame } from "./people.js";
import { type Approval, commitRequest, donePrefix, findRequest, type Request, readBody } from "./records.js";
import { assertWaiting, describeRequest, neededFor, type Standing, standingOf, unmet } from "./standing.js";

export async function approveRequest(
  ports: Workspace,
  id: string,
  options: ApproveRequestOptions = {},
): Promise<Decided> {
  const { comment, override } = options;
  assertNote(comment ?? override, "that text");
  if (override?.trim() === "") throw new LockkeeperError("invalid", "an override needs its reason");
  const stored = await retryOnConflict(async () => {
    const before = await findRequest(ports, id);
    const standing = await standingOf(ports, before.data);
    assertCurrent(before.data, standing, options.version);
    const request = { ...before.data, needed: await neededNow(ports, before.data, standing) };
    const isComplete = standing.status === "approved" && !(await unmet(ports, request, standing.approvals));
    // Its approvals are there already, so anyone who has a part in it may try again.
    if (isComplete && override === undefined) return mayDecide(ports, request) ? before : refuse(ports, request);
    if (override !== undefined) return recordOverride(ports, { ...before, data: request }, override);
    const approval = await approvalOf(ports, request, standing, comment);
    const others = standing.approvals.filter(({ person }) => person.author.name !== ports.caller.name);
    // An override that is not enough any more must not stand in for these people.
    const approved = { ...request, override: undefined, approvals: [...others, approval] };
    return commitRequest(ports, [approved, before.version], ["review.approve", { comment, version: request.version }]);
  });

  const { status } = await standingOf(ports, stored.data);
  if (status !== "approved") return { ...(await describeRequest(ports, stored.data)), notices: [], published: [] };
  const { request, ...outcome } = await (stored.data.kind === "open" ? grant(ports, stored) : merge(ports, stored));
  return { ...(await describeRequest(ports, request)), ...outcome };
}

export function rejectRequest(
  ports: Workspace,
  id: string,
  { reason }: { reason?: string } = {},
): Promise<RequestInfo> {
  assertNote(reason, "the reason");
  return retryOnConflict(async () => {
    const { data: request, version } = await findRequest(ports, id);
    const progress = await ports.store.get(donePrefix(request.id));
    const { status, done } = await standingOf(ports, request);
    if (status !== "granted" && (request.closed || status === "applied")) throw isOver(request, status);
    if (!mayDecide(ports, request)) refuse(ports, request);
    const part = done.size > 0 ? `${done.size} of its ${request.subjects.length} changes had been made` : undefined;
    const why = [reason ?? [], part ?? []].flat().join("; ") || undefined;
    const as = status === "granted" ? "ended" : "rejected";
    const rejected: Request = { ...request, closed: { as, by: ports.caller.name, at: ports.clock.now(), reason: why } };
    const unchanged = { key: donePrefix(request.id), expect: progress?.version ?? null };
    await commitRequest(ports, [rejected, version], ["review.reject", { reason: why }], [unchanged]);
    return describeRequest(ports, rejected);
  });
}

function assertCurrent(request: Request, standing: Standing, version: number = 1): void {
  const { id } = request;
  assertWaiting(request, standing);
  if (version === request.version) return;
  throw new LockkeeperError(
    "stale",
    `the request ${id} was amended; read it with \`lockkeeper review show ${id}\`, and approve it with --version ${request.version}`,
  );
}

/** Rules and imports may have changed since it was made. */
async function neededNow(ports: Workspace, request: Request, { done }: Standing): Promise<Requirement[]> {
  const { rules } = await reviewRules(ports);
  const left = request.subjects.filter(([environment]) => !done.has(environment));
  const found = request.kind === "open" ? left.flatMap(([environment]) => requirementOf(rules, environment) ?? []) : [];
  for (const { operation } of await readBody(ports, request.id))
    if (!done.has(operation.environment)) found.push(...(await requirementsOf(ports, rules, operation)));
  return neededFor(left, found);
}

async function approvalOf(
  ports: Workspace,
  request: Request,
  standing: Standing,
  comment: string | undefined,
): Promise<Approval> {
  const { caller, clock } = ports;
  const covers = request.needed.flatMap(({ environment }) => (caller.may("write", environment) ? environment : []));
  if (covers.length === 0) refuse(ports, request);
  await assertMayGive(ports, request);
  const person = await personOf(ports);
  if (isWorkload(person)) throw new LockkeeperError("forbidden", "a workload cannot approve a request; a person must");
  const since = Math.min(...request.needed.map((each) => each.since));
  if (request.author.author.name === caller.name)
    throw new LockkeeperError("forbidden", "nobody may approve their own request; ask another writer");
  for (const other of [request.author, ...standing.approvals.map((approval) => approval.person)]) {
    const reason = other.author.name === caller.name ? undefined : whySame(person, other, since);
    if (reason === undefined) continue;
    throw new LockkeeperError(
      "forbidden",
      `${caller.name} and ${other.author.name} count as one person, since ${reason}; ` +
        "ask another writer, or use a token that was made on the store itself",
    );
  }
  return { person, at: clock.now(), comment, covers };
}

/** Before anything changes, so that no crash can hide it. */
async function recordOverride(
  ports: Workspace,
  { data: request, version }: Stored<Request>,
  reason: string,
): Promise<Stored<Request>> {
  const { caller, clock } = ports;
  const closed = request.needed.find(({ environment }) => !caller.may("admin", environment))?.environment;
  if (closed !== undefined) {
    const name = about([closed], closed, "each protected environment that it reaches");
    throw new LockkeeperError("forbidden", `an override takes an admin of ${name}`);
  }
  await assertMayGive(ports, request);
  const person = await personOf(ports);
  if (isWorkload(person)) throw new LockkeeperError("forbidden", "a workload cannot override a request; a person must");
  const covers = request.needed.map(({ environment }) => environment);
  const override = { by: caller.name, at: clock.now(), reason, author: person.author, covers };
  return commitRequest(ports, [{ ...request, override }, version], ["review.override", { reason }]);
}

function mayDecide({ caller }: Workspace, { author, needed }: Request): boolean {
  return author.author.name === caller.name || needed.some(({ environment }) => caller.may("write", environment));
}

function refuse({ caller }: Workspace, { needed }: Request): never {
  const { environment } = needed[0] as Requirement;
  const name = about([environment], environment, "the protected environment");
  throw new LockkeeperError("forbidden", `${caller.name} may not decide this request; that takes a writer of ${name}`);
}

function isOver({ id }: Request, status: Standing["status"]): LockkeeperError {
  return new LockkeeperError("invalid", `the request ${id} is ${status} already`);
}
