// Where a request stands now: whether it has lapsed, and which of its approvals count.
import type { RequestInfo, RequestStatus } from "../../api/reviews.js";
import { about } from "../../common/disclosure.js";
import { formatDuration } from "../../common/duration.js";
import { LockkeeperError } from "../../common/errors.js";
import { optionalTimestamp, timestamp } from "../../common/time.js";
import type { Author } from "../../credentials/records.js";
import { authorityOf } from "../../environments/authority.js";
import { reviewRules } from "../../environments/gate.js";
import { baseOf } from "../../environments/operation.js";
import { type Requirement, shownNeeds } from "../../environments/protection.js";
import { headsOf } from "../../environments/referrers.js";
import type { Ports } from "../../environments/workspace.js";
import { scan } from "../../store/records.js";
import { baseOfRule } from "../rules.js";
import { type Approval, type Base, donePrefix, type Request } from "./records.js";

export type StandingPorts = Ports<"store" | "keyring" | "clock" | "caller">;

export interface Standing {
  readonly status: RequestStatus;
  readonly reason?: string;
  /** Less what their people may no longer write. */
  readonly approvals: readonly Approval[];
  /** The environments that it has changed already. */
  readonly done: ReadonlySet<string>;
}

export async function standingOf(ports: StandingPorts, request: Request): Promise<Standing> {
  const { closed, override, subjects, id } = request;
  const done = new Set<string>();
  if (closed) {
    const isOver = closed.as === "granted" && ports.clock.now() >= (endOf(request) as number);
    const isCurrent = closed.as === "granted" && !isOver;
    const reason = (isCurrent ? await whyUnusable(ports, request) : undefined) ?? closed.reason ?? override?.reason;
    return { status: isOver ? "expired" : closed.as, reason, approvals: request.approvals, done };
  }
  const prefix = donePrefix(id);
  for await (const { key } of scan(ports.store, { prefix, after: prefix })) done.add(key.slice(prefix.length));
  const approvals = await countedApprovals(ports, request);
  const standing = { approvals, done };
  const left = subjects.filter(([environment]) => !done.has(environment));
  if (left.length === 0) return { ...standing, status: "applied" };
  const lapse = await lapseOf(ports, request, left);
  if (lapse) return { ...standing, status: "lapsed", reason: lapse };
  const isApproved = (await unmet(ports, request, approvals)) === undefined;
  return { ...standing, status: isApproved ? "approved" : "pending", reason: override?.reason };
}

export function giversOf({ override, approvals }: Request): Author[] {
  return override ? [override.author] : approvals.map(({ person }) => person.author);
}

/** The grant itself stands, since a sign-in rule that comes back brings the access back with it. */
async function whyUnusable(ports: StandingPorts, request: Request): Promise<string | undefined> {
  const [[environment]] = request.subjects as [Base];
  for (const giver of giversOf(request))
    if (!(await authorityOf(ports, giver))(environment))
      return `it opens nothing now, because ${giver.name} has lost the right to give it`;
  return undefined;
}

export function isWaiting(status: RequestStatus): boolean {
  return status === "pending" || status === "approved";
}

export function assertWaiting({ id }: Request, { status, reason }: Pick<Standing, "status" | "reason">): void {
  if (isWaiting(status)) return;
  if (status !== "lapsed") throw new LockkeeperError("invalid", `the request ${id} is ${status} already`);
  throw new LockkeeperError("stale", `the request ${id} has lapsed, because ${reason}; it must be asked for again`);
}

export async function countedApprovals(ports: StandingPorts, request: Request): Promise<Approval[]> {
  const approvals = await Promise.all(
    request.approvals.map(async (approval): Promise<Approval> => {
      const mayWrite = await authorityOf(ports, approval.person.author, "writer");
      return { ...approval, covers: approval.covers.filter((environment) => mayWrite(environment)) };
    }),
  );
  return approvals.filter(({ covers }) => covers.length > 0);
}

async function lapseOf(ports: StandingPorts, request: Request, left: readonly Base[]): Promise<string | undefined> {
  const { kind, author, imports } = request;
  // Whoever asks to open has no right that they could lose but the token itself, which they need to open anything.
  if (kind === "open") return undefined;
  const mayMake = await authorityOf(ports, author.author, kind === "rule" ? "admin" : "writer");
  if (!left.every(([environment]) => mayMake(environment)))
    return `its author ${author.author.name} has lost the right to make it`;
  if (kind === "rule") {
    const { rules } = await reviewRules(ports);
    const isSame = left.every(
      ([subject, base]) => baseOfRule(rules.find(({ pattern }) => pattern === subject)) === base,
    );
    return isSame ? undefined : "the rule has changed since";
  }
  return (await changedBase(ports, [...left, ...imports])).reason;
}

/** Also gives the version of each head that it read. */
export async function changedBase(
  ports: Ports<"store">,
  bases: readonly Base[],
): Promise<{ reason?: string; versions: Map<string, string> }> {
  const stored = await headsOf(
    ports,
    bases.map(([environment]) => environment),
  );
  const heads = new Map(stored.map(({ data }) => [data.name, data]));
  const [changed] = bases.find(([environment, base]) => baseOf(heads.get(environment)) !== base) ?? [];
  return {
    reason: changed && `${about([changed], changed, "an environment that it reads")} has changed since`,
    versions: new Map(stored.map(({ data, version }) => [data.name, version])),
  };
}

export function givenFor({ environment }: Requirement, approvals: readonly Approval[]): number {
  return approvals.filter(({ covers }) => covers.includes(environment)).length;
}

/** The first that has neither its approvals, nor an override by someone who is still its admin. */
export async function unmet(
  ports: StandingPorts,
  { needed, override }: Pick<Request, "needed" | "override">,
  approvals: readonly Approval[],
): Promise<Requirement | undefined> {
  const isAdmin = override && (await authorityOf(ports, override.author, "admin"));
  const overridden = new Set(override?.covers.filter((environment) => isAdmin?.(environment)));
  return needed.find((each) => !overridden.has(each.environment) && givenFor(each, approvals) < each.approvals);
}

/** One for each protected environment. A request that reaches none takes one approval for each of its own. */
export function neededFor(subjects: readonly Base[], found: readonly Requirement[]): Requirement[] {
  if (found.length > 0) return [...new Map(found.map((each) => [each.environment, each])).values()];
  return subjects.map(([environment]) => ({ environment, approvals: 1, since: Number.MAX_SAFE_INTEGER }));
}

/** When the access that it granted ends. */
export function endOf({ closed, opening }: Request): number | undefined {
  return closed?.as === "granted" && opening ? closed.at + opening.duration : undefined;
}

export async function describeRequest(ports: StandingPorts, request: Request): Promise<RequestInfo> {
  const { id, version, kind, author, created, description, subjects, needed, closed, override, opening } = request;
  const { status, reason, approvals } = await standingOf(ports, request);
  const needs = needed.map((requirement) => ({
    environment: requirement.environment,
    approvals: requirement.approvals,
    given: givenFor(requirement, approvals),
  }));
  const decision = closed?.as === "rejected" || closed?.as === "ended" ? closed : (override ?? closed);
  return {
    id,
    version,
    kind: kind === "open" ? kind : "change",
    status,
    reason,
    author: author.author.name,
    created: timestamp(created),
    description,
    environments: subjects.map(([name]) => (opening?.version ? `${name}@${opening.version}` : name)),
    needs: shownNeeds(ports.caller, needs),
    approvals: approvals.map(({ person, at, comment }) => ({ by: person.author.name, at: timestamp(at), comment })),
    closed: decision && { by: decision.by, at: timestamp(decision.at), override: decision === override || undefined },
    duration: opening && formatDuration(opening.duration),
    until: optionalTimestamp(endOf(request)),
  };
}
