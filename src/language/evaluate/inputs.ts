import { scrub, secretStrings } from "../../contract/marked.js";
import type { Plugin, Rotator } from "../../contract/plugin.js";
import type { PublishTarget } from "../../contract/publish-target.js";
import type { Schema } from "../../contract/schema.js";
import { Secrecy, toMarkedBy } from "../schema/secrecy.js";
import { validate } from "../schema/validate.js";
import type { Publication } from "../syntax/definition.js";
import type { Expr, RotateExpr } from "../syntax/expressions.js";
import type { Fault } from "../syntax/faults.js";
import { Value } from "../values/value.js";
import { assemble } from "./compute.js";
import { describeFailure } from "./plugins.js";
import type { Run } from "./run.js";
import type { Scope } from "./scope.js";

// These run within a computation. They report what is wrong, and give `undefined` when not ready.

export interface RotatorCall {
  readonly rotator: Rotator | null;
  readonly inputs: Value;
  readonly state: Value;
  /** The rotator exists and nothing that is known is wrong. */
  readonly isValid: boolean;
}

/** Whether `inputs` pass the plug-in's schema and then its `check`. */
export function checkInputs(run: Run, plugin: Plugin & { schemas: { inputs: Schema } }, inputs: Value): boolean {
  run.budget.spend(inputs.size);
  const faults = validate(inputs, plugin.schemas.inputs, { onDeprecated: (warning) => run.scheduler.report(warning) });
  return reportAll(run, faults.length > 0 || inputs.isUnknown ? faults : askPlugin(plugin, inputs));
}

function askPlugin(plugin: Plugin & { schemas: { inputs: Schema } }, inputs: Value): Fault[] {
  if (!plugin.check) return [];
  const marked = toMarkedBy(plugin.schemas.inputs, inputs);
  try {
    return plugin.check(marked).map((message) => ({
      node: inputNamedBy(message, inputs).origin,
      summary: scrub(message, secretStrings(marked)),
    }));
  } catch (error) {
    return [{ node: inputs.origin, ...describeFailure(error, marked) }];
  }
}

/** The input whose path begins the message, such as `broker.verifyAt[1]`, as far as that path exists. */
function inputNamedBy(message: string, inputs: Value): Value {
  const steps = /^\w+(\.\w+|\[\d+\])*/.exec(message)?.[0].match(/\w+/g) ?? [];
  let found = inputs;
  for (const step of steps) {
    const member = found.isSecret ? undefined : found.member(Array.isArray(found.data) ? Number(step) : step);
    if (!member) break;
    found = member;
  }
  return found;
}

export function stateFaults({ schemas }: Rotator, state: Value): Fault[] {
  if (state.data === null) {
    return schemas.stateRequired ? [{ node: state.origin, summary: "missing rotator state ('state')" }] : [];
  }
  const $defs = typeof schemas.state === "object" ? schemas.state.$defs : undefined;
  const schema: Schema = schemas.stateRequired ? schemas.state : { $defs, oneOf: [schemas.state, { type: "null" }] };
  return validate(state, schema, { nullMeansAbsent: true });
}

export function prepareRotator(scope: Scope, expr: RotateExpr, withRotateOnly: boolean): RotatorCall | undefined {
  const { run } = scope;
  const rotator = run.plugins.need("rotator", expr.plugin, expr.node);
  if (rotator === undefined) return undefined;
  let inputs: Value | undefined;
  if (withRotateOnly) inputs = scope.evaluate(expr.inputs);
  // Without the rotator's schema there is no telling which inputs a reader may not see.
  else if (!rotator) inputs = Value.unknown(expr.inputs.node);
  else inputs = withoutRotateOnly(scope, expr.inputs, Secrecy.of(rotator.schemas.inputs));
  const state = expr.state ? scope.evaluate(expr.state) : Value.scalar(null, expr.node);
  if (!inputs || !state) return undefined;
  if (!rotator) return { rotator, inputs, state, isValid: false };
  run.budget.spend(state.size);
  const hasValidInputs = checkInputs(run, rotator, inputs);
  return { rotator, inputs, state, isValid: reportAll(run, stateFaults(rotator, state)) && hasValidInputs };
}

export function withoutRotateOnly(scope: Scope, expr: Expr, secrecy: Secrecy): Value | undefined {
  if (secrecy.isRotateOnly) return Value.skipped(expr.node);
  if ((expr.kind !== "object" && expr.kind !== "list") || secrecy.isFree) return scope.evaluate(expr);
  return assemble(expr, (member, step) => withoutRotateOnly(scope, member, secrecy.at(step)));
}

/** `null` also when the run was given no targets. */
export function targetOf({ options, plugins }: Run, { kind, inputs }: Publication): PublishTarget | null | undefined {
  return options.publishTargets ? plugins.need("publish target", kind, inputs.node) : null;
}

export function preparePublication(scope: Scope, publication: Publication): Value | undefined {
  const { run } = scope;
  const target = targetOf(run, publication);
  const inputs = scope.evaluate(publication.inputs);
  if (target === undefined || !inputs) return undefined;
  if (target) checkInputs(run, target, inputs);
  return inputs;
}

function reportAll(run: Run, faults: readonly Fault[]): boolean {
  for (const fault of faults) run.scheduler.report(fault);
  return faults.length === 0;
}
