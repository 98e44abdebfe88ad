// What one edit, or one change request, would mean. Nothing is written, and no provider or target is called.
import type { ApplyPreview, PreviewedChange } from "../../api/apply.js";
import type { ProposedChange } from "../../api/reviews.js";
import { isLockkeeperError } from "../../common/errors.js";
import { createEnvironment, saveDefinition, setValues } from "../../environments/edit.js";
import type { Gate } from "../../environments/gate.js";
import type { Operation } from "../../environments/operation.js";
import { type Requirement, shownNeeds } from "../../environments/protection.js";
import type { SaveResult } from "../../environments/save.js";
import { Session, type SessionPorts } from "../../environments/session.js";
import { Stage } from "../../environments/stage.js";
import type { Workspace } from "../../environments/workspace.js";
import { type Diagnostic, evaluate, parseDefinition } from "../../language/index.js";
import { type Step, stepsOf } from "../dependencies.js";
import { readDetails } from "../requests/records.js";
import { differencesOf } from "./differences.js";
import { compareAll, notCompared } from "./preview.js";
import { withoutSignInClaims, withoutSignIns } from "./verdict.js";

export type Edit = Extract<ProposedChange, { method: "create" | "save" | "set" }>;

export type Reach = Pick<ApplyPreview, "changes" | "notTried">;

export interface EditPreview extends Reach, Pick<ApplyPreview, "needs" | "notices" | "diagnostics"> {
  /** The texts as they are stored, with every secret encrypted. */
  readonly before: string;
  readonly after: string;
  /** The folder that the environment was last applied from. */
  readonly folder?: string;
}

/** The faults that a save would find without any secret. An import that the caller may not read is one of them. */
export async function checkDraft(ports: SessionPorts, name: string, yaml: string): Promise<readonly Diagnostic[]> {
  const [session, definition] = [new Session(ports, "check"), parseDefinition(name, yaml)];
  const { diagnostics } = await evaluate(definition, { ...session.options({ definition }), isDraft: true });
  try {
    session.throwIfFailed();
  } catch (error) {
    if (!isLockkeeperError(error, "forbidden")) throw error;
  }
  return diagnostics;
}

/** Makes the edit on a stage, and so throws as the edit would. Nothing if it would make no revision. */
export async function previewEdit(ports: Workspace, edit: Edit): Promise<EditPreview | undefined> {
  const notTried: string[] = [];
  const admitted: [Operation?, (readonly Requirement[])?] = [];
  const gate: Gate = async (_ports, ...given) => {
    Object.assign(admitted, given);
    return [];
  };
  const { result } = await make({ ...new Stage(withoutSignIns(ports, notTried)).ports, gate }, edit);
  const [operation, needed = []] = admitted;
  if (!operation) return undefined;

  const { ordered } = await stepsOf(ports, [operation]);
  const { head, before, after } = ordered[0] as Step;
  const reach = await reachOf(ports, ordered);
  const needs = needed.map(({ environment, approvals }) => ({ environment, approvals }));
  return {
    before: before?.text ?? "",
    after: after?.text ?? "",
    folder: head?.applied?.folder,
    changes: reach.changes,
    notTried: [...notTried, ...reach.notTried],
    needs: shownNeeds(ports.caller, needs),
    notices: withoutSignInClaims(result.notices),
    diagnostics: result.diagnostics,
  };
}

/** For any reader of the request. Nothing unless all that it does is to save and delete definitions. */
export async function reachOfRequest(ports: Workspace, id: string): Promise<Reach | undefined> {
  const operations = (await readDetails(ports, id))[1].map(({ operation }) => operation);
  if (operations.length === 0 || operations.some(({ kind }) => kind !== "save" && kind !== "delete")) return undefined;
  return reachOf(ports, (await stepsOf(ports, operations)).ordered);
}

function make(ports: Workspace, edit: Edit): Promise<SaveResult> {
  if (edit.method === "create") return createEnvironment(ports, edit.environment, edit.yaml);
  if (edit.method === "save") return saveDefinition(ports, edit.environment, edit.yaml, edit.options);
  return setValues(ports, edit.environment, edit.changes, edit.options);
}

async function reachOf(ports: Workspace, steps: readonly Step[]): Promise<Reach> {
  const actions = new Map<string, PreviewedChange["action"]>(
    steps.map(({ operation, head, after }) => [operation.environment, after ? (head ? "update" : "create") : "delete"]),
  );
  const all = (await compareAll(ports, steps)).flat();
  const changes = all.flatMap(({ environment, sides }): PreviewedChange | [] =>
    sides ? { environment, action: actions.get(environment) ?? "import", ...differencesOf(...sides) } : [],
  );
  return { changes, notTried: notCompared(all) };
}
