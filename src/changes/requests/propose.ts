// A proposal runs the use case that would make the change, on a stage that is then dropped. So it is checked in the same
// way, and what reaches the gate is the exact operation to approve.
import type { ProposedChange, ProposeOptions, RequestInfo } from "../../api/reviews.js";
import { LockkeeperError } from "../../common/errors.js";
import { appliedText } from "../../environments/applied.js";
import type { Caller, Right } from "../../environments/caller.js";
import { cloneEnvironment } from "../../environments/clone.js";
import { snapshotOf } from "../../environments/commit.js";
import { createEnvironment, rollBack, saveDefinition, setValues, unsetValue } from "../../environments/edit.js";
import { admit, type Gate } from "../../environments/gate.js";
import { headOf } from "../../environments/head.js";
import { baseOf, type Operation } from "../../environments/operation.js";
import type { Requirement } from "../../environments/protection.js";
import { headsOf } from "../../environments/referrers.js";
import { removeHead } from "../../environments/remove.js";
import { asReadersSeeIt, readRevision } from "../../environments/revisions.js";
import { Stage } from "../../environments/stage.js";
import { removeVersionTag, retract, setVersionTag } from "../../environments/versions.js";
import type { Workspace } from "../../environments/workspace.js";
import { assertAdoptable } from "../../rotation/adopt.js";
import { selectRotators } from "../../rotation/select.js";
import { retryOnConflict, type Stored } from "../../store/records.js";
import { planApply } from "../apply.js";
import { type Step, stepsOf } from "../dependencies.js";
import { perform } from "../perform.js";
import { setReviewRule } from "../rules.js";
import { fileRequest } from "./file.js";
import { type Base, findRequest, type Request, readBody } from "./records.js";
import { neededFor, standingOf } from "./standing.js";
import { closeSuperseded } from "./superseded.js";

interface Tried {
  readonly operations: readonly Operation[];
  readonly needed: readonly Requirement[];
}

export async function propose(
  ports: Workspace,
  change: ProposedChange,
  options?: ProposeOptions,
): Promise<RequestInfo | undefined> {
  const request = await fileChange(ports, change, options);
  if (change.method === "apply") await closeSuperseded(ports, change.folder.name, { id: request?.id });
  return request;
}

function fileChange(
  ports: Workspace,
  change: ProposedChange,
  { description, amend, ifVersion }: ProposeOptions = {},
): Promise<RequestInfo | undefined> {
  return retryOnConflict(async () => {
    const amended = amend === undefined ? undefined : await amendable(ports, amend);
    const rights = new Set<string>();
    const trying = { ...ports, caller: noting(ports.caller, rights) };
    const isAddition = amended && (change.method === "set" || change.method === "unset");
    const { operations, needed } = await (isAddition
      ? tryOnTop(trying, change, amended.data)
      : tryChange(trying, change));
    if (operations.length === 0) {
      if (!amended) return undefined;
      throw new LockkeeperError(
        "invalid",
        "the request would then change nothing; withdraw it with `lockkeeper review reject`",
      );
    }

    const { ordered, imports } = await stepsOf(ports, operations);
    const heads = new Map((await headsOf(ports, imports)).map(({ data }) => [data.name, data]));
    const subjects = ordered.map(({ operation }): Base => [operation.environment, operation.base]);
    if (amended && ifVersion !== undefined) assertAsRead(amended.data, ifVersion, subjects);
    const asked = {
      kind: change.method === "setReviewRule" ? ("rule" as const) : ("change" as const),
      description,
      subjects,
      imports: imports.toSorted().map((name): Base => [name, baseOf(heads.get(name))]),
      rights: [...rights].sort(),
      needed: neededFor(subjects, needed),
    };
    const body = await Promise.all(
      ordered.map(async (step) => ({ operation: step.operation, before: await textBefore(ports, step) })),
    );
    return fileRequest(ports, asked, body, amended);
  });
}

async function tryChange(ports: Workspace, change: ProposedChange): Promise<Tried> {
  if (change.method === "apply") {
    const { changing } = await planApply(ports, change.folder, change.options ?? {});
    return { operations: [...changing.keys()], needed: [...changing.values()].flat() };
  }
  let tried: Tried = { operations: [], needed: [] };
  const gate: Gate = async (_ports, operation, needed) => {
    tried = { operations: [operation], needed };
    return [];
  };
  await call({ ...new Stage(ports).ports, gate }, change);
  return tried;
}

/** Sets or removes a value in the text that the request already has. */
async function tryOnTop(
  ports: Workspace,
  change: ProposedChange & { environment: string },
  request: Request,
): Promise<Tried> {
  const [{ operation: earlier } = { operation: undefined }, ...more] = await readBody(ports, request.id);
  const { ports: staged } = new Stage({ ...ports, gate: async () => [] });
  const refusal = new LockkeeperError(
    "invalid",
    "that request is not an edit of this environment alone; make a new one",
  );
  if (earlier?.kind !== "save" || earlier.folder !== undefined || more.length > 0) throw refusal;
  await perform(staged, earlier, {});
  if ((await headOf(staged, change.environment, "write")).data.name !== earlier.environment) throw refusal;
  const {
    operations: [later = earlier],
    needed,
  } = await tryChange(staged, change);
  if (later.kind !== "save") throw refusal;
  const restated = [...(earlier.restated ?? []), ...(later === earlier ? [] : (later.restated ?? []))];
  const cause = earlier.base === null ? "create" : "edit";
  const whole = {
    ...later,
    base: earlier.base,
    cause,
    details: undefined,
    restated,
    force: earlier.force || later.force,
  };
  return { operations: [whole], needed: later === earlier ? request.needed : needed };
}

async function call(ports: Workspace, change: Exclude<ProposedChange, { method: "apply" }>): Promise<unknown> {
  switch (change.method) {
    case "create":
      return createEnvironment(ports, change.environment, change.yaml);
    case "save":
      return saveDefinition(ports, change.environment, change.yaml, change.options);
    case "set":
      return setValues(ports, change.environment, change.changes, change.options);
    case "unset":
      return unsetValue(ports, change.environment, change.path, change.options);
    case "rollback":
      return rollBack(ports, change.environment, change.options);
    case "clone":
      // A server's schema has the method's own options, and an approval could not cover what they copy.
      if (Object.values((change as { options?: object }).options ?? {}).some(Boolean))
        throw new LockkeeperError("invalid", "a request cannot copy an environment's history or tags");
      return cloneEnvironment(ports, change.source, change.destination);
    case "remove":
      return removeHead(ports, change.environment, { force: change.options?.force });
    case "retract":
      return retract(ports, change.environment, change.options);
    case "setVersionTag":
      return setVersionTag(ports, change.environment, change.tag, change.options);
    case "removeVersionTag":
      return removeVersionTag(ports, change.environment, change.tag, change.options);
    case "setReviewRule":
      return setReviewRule(ports, change.pattern, change.approvals);
    case "adopt": {
      // Adopting takes the lock and signs in, so the credential is tried only when it is approved.
      const { path, credential, options } = change;
      const snapshot = await snapshotOf(ports, (await headOf(ports, change.environment, "write")).data.name);
      for (const rotator of selectRotators(snapshot, [path])) assertAdoptable(snapshot, rotator, options?.force);
      const { head } = snapshot;
      return admit(ports, {
        kind: "adopt",
        environment: head.name,
        base: baseOf(head),
        path,
        credential,
        force: options?.force,
      });
    }
  }
}

async function amendable(ports: Workspace, id: string): Promise<Stored<Request>> {
  const stored = await findRequest(ports, id);
  const { author, closed, kind } = stored.data;
  // Otherwise an approver could write the text that they approve.
  if (author.author.name !== ports.caller.name)
    throw new LockkeeperError("forbidden", `only ${author.author.name} may amend that request; make a new one`);
  if (closed || kind === "open" || (await standingOf(ports, stored.data)).done.size > 0)
    throw new LockkeeperError("invalid", "that request can no longer be amended; make a new one");
  return stored;
}

/** A text that started from the request's would otherwise undo what has been amended or saved since. */
function assertAsRead({ id, version, subjects: before }: Request, read: number, subjects: readonly Base[]): void {
  if (version !== read) throw new LockkeeperError("stale", `the request ${id} was amended meanwhile; read it again`);
  const bases = new Map(before);
  const [changed] = subjects.find(([name, base]) => bases.has(name) && bases.get(name) !== base) ?? [];
  if (changed)
    throw new LockkeeperError("stale", `${changed} has changed since the request ${id} was made; make a new one`);
}

/** The caller, noting each right beyond opening that they were found to have. */
function noting(caller: Caller, rights: Set<string>): Caller {
  const may = (right: Right, environment?: string): boolean => {
    const allowed = caller.may(right, environment);
    if (allowed && (right === "write" || right === "admin")) rights.add(`${right} ${environment ?? "*"}`);
    return allowed;
  };
  return { name: caller.name, author: caller.author, reads: caller.reads, may };
}

/** As any reader may see it. A file is compared with the last file, since both have sealed values and no state. */
async function textBefore(ports: Workspace, { operation, head }: Step): Promise<string | undefined> {
  if (!head || (operation.kind !== "save" && operation.kind !== "delete")) return undefined;
  if (operation.folder !== undefined && head.applied?.edited === head.edited) return appliedText(ports, head);
  return (await asReadersSeeIt(ports, head, await readRevision(ports, head))).text;
}
