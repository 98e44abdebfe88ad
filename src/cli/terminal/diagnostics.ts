import type { DefinitionError } from "../../api/definition-error.js";
import { SHOWN } from "../../api/definition-error.js";
import type { Lockkeeper } from "../../api/lockkeeper.js";
import { isLockkeeperError } from "../../common/errors.js";
import { fullName } from "../../environments/full-name.js";
import {
  codeFrame,
  type Definition,
  type Diagnostic,
  formatDiagnostic,
  parseDefinition,
} from "../../language/index.js";
import { note, write } from "./output.js";
import { oneLine, paint } from "./text.js";

/** The definition that diagnostics of this environment point into, if it is at hand. */
export type Sources = (environment: string) => Definition | undefined;

const sourcesOfError = new WeakMap<object, Sources>();

/** Prints faults, errors first, each with a code frame where its source is known. */
export function printDiagnostics(diagnostics: readonly Diagnostic[], sources?: Sources): void {
  const sorted = diagnostics.toSorted((a, b) => Number(a.severity !== "error") - Number(b.severity !== "error"));
  for (const diagnostic of sorted.slice(0, SHOWN)) {
    const { severity, range } = diagnostic;
    const colour = severity === "error" ? "red" : "yellow";
    write(`${paint("stderr", colour, oneLine(formatDiagnostic(diagnostic)))}\n`, "stderr");
    const definition = range && sources?.(range.environment);
    const frame = definition && codeFrame(definition, range).trimEnd();
    if (frame) note(`${frame}\n`);
  }
  if (sorted.length > SHOWN) note(`and ${sorted.length - SHOWN} more`);
}

/** Prints a `DefinitionError`. */
export function reportFailure(error: Error): void {
  printDiagnostics((error as DefinitionError).diagnostics, sourcesOfError.get(error));
}

/** Awaits `work`. If it fails on faults in a definition, they will be shown in frames from `find`'s sources. */
export async function withFrames<T>(work: Promise<T>, find: () => Sources | Promise<Sources>): Promise<T> {
  try {
    return await work;
  } catch (error) {
    if (isLockkeeperError(error, "definition")) sourcesOfError.set(error, await find());
    throw error;
  }
}

/** `text` as the source of the environment that `reference` names. */
export function sourceOf(reference: string, text: string): Sources {
  let definition: Definition | undefined;
  return (environment) => {
    if (fullName(environment) !== fullName(reference)) return undefined;
    definition ??= parseDefinition(environment, text);
    return definition;
  };
}

/** The stored text of an environment. Frames are a courtesy, so a failure to read it is none. */
export function storedSource(client: Pick<Lockkeeper, "read">, reference: string): Promise<Sources> {
  return client.read(reference).then(
    ({ environment, yaml }) => sourceOf(environment, yaml),
    (): Sources => () => undefined,
  );
}
