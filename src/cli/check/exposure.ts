// Finds managing credentials that are not kept from those who only open an environment.
import { isPlainObject, own } from "../../common/json.js";
import { type Marked, Secret, UNKNOWN } from "../../contract/marked.js";
import type { Registry, Rotator } from "../../contract/plugin.js";
import type { Schema } from "../../contract/schema.js";
import { fullName } from "../../environments/full-name.js";
import {
  type Definition,
  type Diagnostic,
  type Evaluation,
  formatPath,
  type Path,
  type WireExpr,
} from "../../language/index.js";
import { alternatives, memberSchema } from "../../language/schema/navigate.js";

const REMEDY = "write it in place, or as ${environments.PROJECT.NAME.PATH} of an environment that is not imported";

interface Search {
  readonly definition: Definition;
  readonly evaluation: Evaluation;
  readonly root: Schema;
  warn(expr: WireExpr, message: string): void;
}

export async function exposedManagers(
  definition: Definition,
  evaluation: Evaluation,
  rotators: Registry<Rotator>,
): Promise<Diagnostic[]> {
  const warnings: Diagnostic[] = [];
  const exprs = definition.rotators.length > 0 ? evaluation.toWire().exprs : {};
  for (const { rotator, path, documentPath, statePath } of definition.rotators) {
    const load = own(rotators, rotator);
    const inputs = [...statePath.slice(1, -1), "inputs"].reduce(memberOf, { object: exprs } as WireExpr | undefined);
    if (!load || !inputs) continue;
    const root = (await load()).schemas.inputs;
    const warn = ({ range }: WireExpr, message: string): void => {
      const summary = `whoever opens this environment can read the managing credential of ${path}: ${message}; ${REMEDY}`;
      warnings.push({ severity: "warning", summary, range, path: formatPath(documentPath) });
    };
    visit({ definition, evaluation, root, warn }, inputs, [root], false);
  }
  return warnings;
}

function memberOf(expr: WireExpr | undefined, step: string | number): WireExpr | undefined {
  if (expr?.builtin) return expr.builtin.arg;
  return typeof step === "number" ? expr?.list?.[step] : expr?.object?.[step];
}

function visit(search: Search, expr: WireExpr, schemas: readonly Schema[], isManaging: boolean): void {
  const { root, warn } = search;
  const applicable = alternatives(schemas, root);
  const members = expr.list ? [...expr.list.entries()] : expr.object && Object.entries(expr.object);
  if (members) {
    for (const [step, member] of members) {
      const inner = applicable.map((schema) => memberSchema(schema, step));
      visit(
        search,
        member,
        inner,
        isManaging || applicable.some(({ rotateOnly }) => rotateOnly?.includes(String(step))),
      );
    }
  } else if (!isManaging) {
    if (mentions(applicable, "rotateOnly")) warn(expr, "it is part of this larger expression, which opening evaluates");
  } else {
    const exposed = referencesIn(expr).find(
      (path) =>
        isOpened(search.definition, path) &&
        (mentions(applicable, "secret") || mayHoldSecret(search.evaluation.get(path))),
    );
    if (exposed) warn(expr, `it comes from \${${formatPath(exposed)}}`);
  }
}

function referencesIn({ symbol, interpolate = [], list = [], object = {}, builtin }: WireExpr): Path[] {
  const accesses = [symbol, ...interpolate.map(({ value }) => value)].filter((access) => access !== undefined);
  return [
    ...accesses.map((access) => access.map(({ key, index }) => key ?? (index as number))),
    ...[...list, ...Object.values(object), ...(builtin ? [builtin.arg] : [])].flatMap(referencesIn),
  ];
}

/** Whether opening evaluates what this reference reads. */
function isOpened({ references }: Definition, [first, project, name]: Path): boolean {
  if (first !== "environments") return first !== "context";
  return references.some((other) => other.kind === "import" && fullName(other.name) === `${project}/${name}`);
}

function mentions(schema: unknown, keyword: "secret" | "rotateOnly"): boolean {
  if (typeof schema !== "object" || schema === null) return false;
  const value = (schema as Record<string, unknown>)[keyword];
  return value === true || Array.isArray(value) || Object.values(schema).some((part) => mentions(part, keyword));
}

function mayHoldSecret(value: Marked | undefined): boolean {
  if (value === undefined || value === UNKNOWN || value instanceof Secret) return true;
  return (
    (Array.isArray(value) || isPlainObject(value)) && Object.values(value).some((part) => mayHoldSecret(part as Marked))
  );
}
