import type { ApplyOptions, ApplyPreview, Folder, PreviewedChange } from "../../api/apply.js";
import { describeErrors } from "../../api/definition-error.js";
import { isLockkeeperError, LockkeeperError } from "../../common/errors.js";
import { chunks } from "../../common/lists.js";
import { plural } from "../../common/text.js";
import { appliedText, digestOf } from "../../environments/applied.js";
import { reviewRules, unapproved } from "../../environments/gate.js";
import { IMPORTERS_AT_ONCE, newErrors, viewing } from "../../environments/importers.js";
import { requirementsOf, shownNeeds } from "../../environments/protection.js";
import { importersOf } from "../../environments/referrers.js";
import type { Workspace } from "../../environments/workspace.js";
import { type Definition, type Diagnostic, hasErrors, parseDefinition } from "../../language/index.js";
import { faultsOf, operationsOf } from "../apply.js";
import { type Step, stepsOf } from "../dependencies.js";
import { compareFolder, type Mismatch } from "../folder.js";
import { differencesOf } from "./differences.js";
import { isSameText, outsideOf } from "./outside.js";
import { type Definitions, NO_SIDE, type Side, sideOf } from "./side.js";
import { readersVerdict, refusalOf, rehearsedVerdict, type Verdict } from "./verdict.js";

/** An environment on both sides of the apply. Without `sides`, it reads one that the caller may not. */
export interface Compared {
  readonly environment: string;
  readonly sides?: readonly [before: Side, after: Side];
}

export async function previewApply(
  ports: Workspace,
  folder: Folder,
  { draft, ...options }: ApplyOptions & { draft?: boolean } = {},
): Promise<ApplyPreview> {
  const { changed, orphans } = await compareFolder(ports, folder, options);
  const mismatches = [...changed, ...(options.prune ? orphans : [])];
  const steps = await stepsOf(ports, operationsOf(folder, mismatches, options.force));
  const report = (rest: Partial<ApplyPreview>): ApplyPreview => {
    const { refusals = [], diagnostics = [], changes = [] } = rest;
    const saved = changes.filter(({ action }) => action === "create" || action === "update");
    return {
      refusals,
      diagnostics,
      changes,
      needs: [],
      notices: [],
      notTried: [],
      unchanged: folder.files.length - saved.length,
      ...rest,
      ok: refusals.length === 0 && !hasErrors(diagnostics),
      orphans: options.prune ? [] : orphans.map(({ environment }) => environment),
    };
  };
  // A plaintext secret must not be evaluated into the report.
  const faults = await faultsOf(ports, folder, steps);
  if (hasErrors(faults)) return report({ diagnostics: faults, unchanged: folder.files.length - changed.length });

  const same = new Set<string>();
  for (const mismatch of changed) if (await isUnchanged(ports, mismatch)) same.add(mismatch.environment);
  const mayWrite = mismatches.every(({ environment }) => ports.caller.may("write", environment));
  const rehearsed = mayWrite ? await rehearsedVerdict(ports, folder, options) : undefined;
  const changing = steps.ordered.filter(
    ({ operation: { environment } }) => rehearsed?.changing?.has(environment) ?? !same.has(environment),
  );
  const [own, importers] = await compareAll(ports, changing);
  const verdict =
    rehearsed ??
    withSides(await readersVerdict(ports, mismatches, same, steps, options.force), own, importers, options.force);

  const names = new Set(own.map(({ environment }) => environment));
  const byName = new Map(
    mismatches.flatMap((each) => (names.has(each.environment) ? [[each.environment, each] as const] : [])),
  );
  const changes: PreviewedChange[] = [];
  for (const { environment, sides } of [...own, ...importers.filter((each) => each.sides)]) {
    const mismatch = byName.get(environment);
    const outside = mismatch && (await outsideOf(ports, mismatch));
    changes.push({
      environment,
      action: actionOf(mismatch),
      ...differencesOf(...(sides ?? [NO_SIDE, NO_SIDE])),
      outside,
    });
  }
  const { needs, refusals } = await approvalsOf(ports, changing, draft);
  return report({
    changes,
    needs,
    refusals: [...verdict.refusals, ...refusals],
    diagnostics: verdict.diagnostics,
    notices: verdict.notices,
    notTried: [...verdict.notTried, ...notCompared([...own, ...importers])],
  });
}

export function notCompared(all: readonly Compared[]): string[] {
  const unread = all.filter(({ sides }) => !sides).length;
  return unread > 0 ? [`the values of ${plural(unread, "environment")} that you may not read in full`] : [];
}

async function isUnchanged(ports: Workspace, mismatch: Mismatch): Promise<boolean> {
  const { head, yaml, drift } = mismatch;
  return drift === undefined ? head?.applied?.digest === digestOf(yaml ?? "") : isSameText(ports, mismatch);
}

/** Those that change, and those that read them. */
export async function compareAll(given: Workspace, steps: readonly Step[]): Promise<[Compared[], Compared[]]> {
  const ports = viewing(given);
  const after: Definitions = new Map(steps.map((step) => [step.operation.environment, step.after]));
  const before = new Map<string, Definition | undefined>();
  for (const { operation, head } of steps) {
    const { environment } = operation;
    const isFile = "folder" in operation && operation.folder !== undefined;
    // The last file has the same sealed values as this one, where they have not changed.
    const text = isFile && head && head.applied?.edited === head.edited ? await appliedText(ports, head) : undefined;
    if (!head || text !== undefined) before.set(environment, head && parseDefinition(environment, text ?? ""));
  }
  const compare = async (environment: string): Promise<Compared> => {
    try {
      const isDraft = after.has(environment);
      return {
        environment,
        sides: [await sideOf(ports, before, environment, false), await sideOf(ports, after, environment, isDraft)],
      };
    } catch (error) {
      if (isLockkeeperError(error, "forbidden")) return { environment };
      throw error;
    }
  };
  const all = async (names: readonly string[]): Promise<Compared[]> => {
    const compared: Compared[] = [];
    for (const part of chunks(names, IMPORTERS_AT_ONCE)) compared.push(...(await Promise.all(part.map(compare))));
    return compared;
  };
  const names = [...after.keys()];
  const others = (names.length > 0 ? await importersOf(ports, names) : []).map(({ data }) => data.name);
  const importers = await all(others.filter((name) => !after.has(name)).sort());
  return [await all(names), importers.filter(({ sides }) => !sides || sides[1].reads.size > 0)];
}

/** Adds what evaluating without the secrets has shown. */
function withSides(
  verdict: Pick<Verdict, "refusals" | "notTried">,
  own: readonly Compared[],
  importers: readonly Compared[],
  force: boolean | undefined,
): Verdict {
  const errorsOf = ({ diagnostics }: Side): { errors: Diagnostic[] } => ({
    errors: diagnostics.filter(({ severity }) => severity === "error"),
  });
  const broken = importers.flatMap(({ environment, sides }) => {
    const errors = sides ? newErrors(errorsOf(sides[0]), errorsOf(sides[1])) : [];
    return errors.length > 0 ? { environment, errors } : [];
  });
  const names = new Set(own.map(({ environment }) => environment));
  // An importer repeats the faults of what it imports.
  const diagnostics = own.flatMap(({ environment, sides }) =>
    (sides?.[1].diagnostics ?? []).filter(
      ({ range }) => range?.environment === environment || !names.has(range?.environment ?? ""),
    ),
  );
  const refusals = broken.map(({ environment, errors }) =>
    refusalOf(
      new LockkeeperError(
        "breaks-importer",
        `this would break ${environment}; change it first, or pass --force\n${describeErrors(errors.slice(0, 3))}`,
      ),
    ),
  );
  return {
    diagnostics,
    notTried: verdict.notTried,
    refusals: [...verdict.refusals, ...(force || hasErrors(diagnostics) ? [] : refusals)],
    notices: force ? broken.map(({ environment }) => `this breaks ${environment}`) : [],
  };
}

async function approvalsOf(
  ports: Workspace,
  steps: readonly Step[],
  draft: boolean | undefined,
): Promise<Pick<ApplyPreview, "needs" | "refusals">> {
  const { rules } = await reviewRules(ports);
  const needs: ApplyPreview["needs"] = [];
  const refusals: ApplyPreview["refusals"] = [];
  for (const { operation } of steps) {
    const found = await requirementsOf(ports, rules, operation);
    for (const { environment, approvals } of found) needs.push({ environment, approvals });
    if (!draft && refusals.length === 0)
      await unapproved(ports, operation, found).catch((error) => refusals.push(refusalOf(error)));
  }
  return { needs: shownNeeds(ports.caller, needs), refusals };
}

function actionOf(mismatch: Mismatch | undefined): PreviewedChange["action"] {
  if (!mismatch) return "import";
  if (mismatch.yaml === undefined) return "delete";
  return mismatch.head ? "update" : "create";
}
