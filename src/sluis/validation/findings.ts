import { isLockkeeperError, LockkeeperError } from "../../common/errors.js";

/** One refusal, read as `<path>: <message>`. */
export interface Finding {
  /** The argument or key, such as `installation.issuer.url`. */
  path: string;
  /** The rule that it breaks, and the fix. */
  message: string;
}

/** Stands for a value that is not known yet. It passes every check and agrees with every other value. */
export const UNRESOLVED = "<unresolved>";

/** A name in `passThrough`. */
export interface Passing {
  /** Keys, with `*` for any entry or item. */
  steps: readonly string[];
  /** Told of each key that it names, and of the copy that holds it if this package does not know the key. */
  found(at: At, holder: Record<string, unknown> | undefined, key: string): void;
}

function follow(passing: readonly Passing[], step: string | number): readonly Passing[] {
  if (passing.length === 0) return passing;
  return passing.flatMap(({ steps: [first, ...steps], found }) =>
    first === "*" || first === String(step) ? [{ steps, found }] : [],
  );
}

const MOST_SHOWN = 50;

/** A position in a document, and the list that collects what is wrong with the document. */
export class At {
  /** False for a position in a component's arguments. */
  readonly inDocument: boolean = true;

  constructor(
    readonly path: string = "",
    readonly findings: Finding[] = [],
    /** The rest of each `passThrough` name that leads through here. */
    readonly passing: readonly Passing[] = [],
  ) {}

  to(...steps: (string | number)[]): At {
    return new At(steps.reduce(joinPath, this.path), this.findings, steps.reduce(follow, this.passing));
  }

  /** Returns nothing, so that a rule can refuse a value and drop it in one statement. */
  refuse(message: string): undefined {
    this.findings.push({ path: this.path, message });
    return undefined;
  }

  /** Drops a value whose fault is already reported at one of its parts. */
  omit(): undefined {
    return undefined;
  }
}

export function joinPath(path: string, step: string | number): string {
  if (typeof step === "number") return `${path}[${step}]`;
  if (!/^[\w:-]+$/.test(step)) return `${path}[${quote(step)}]`;
  return path === "" ? step : `${path}.${step}`;
}

/** A name as a message shows it: on one line, and of bounded length. */
export function quote(name: string): string {
  return JSON.stringify(name.length > 200 ? `${name.slice(0, 200)}...` : name);
}

/** Throws all findings as one error. `locate` gives a finding's place in its file. */
export function throwFindings(
  subject: string,
  findings: readonly Finding[],
  locate: (path: string) => string = () => "",
): void {
  if (findings.length === 0) return;
  const lines = findings
    .slice(0, MOST_SHOWN)
    .map(({ path, message }) => `  - ${locate(path)}${path === "" ? "" : `${path}: `}${message}`);
  if (findings.length > MOST_SHOWN) lines.push(`  and ${findings.length - MOST_SHOWN} more`);
  const count = findings.length === 1 ? "a problem" : `${findings.length} problems`;
  throw withoutStack(new LockkeeperError("invalid", [`${subject} has ${count}:`, ...lines].join("\n")));
}

/** Marks an error as Pulumi marks its own `RunError`, for which it prints the message and no stack trace. */
export function withoutStack<E extends Error>(error: E): E {
  return Object.defineProperty(error, "__pulumiRunError", { value: true });
}

/** Calls `run`. An error that a user can act on is thrown without its stack. */
export function forUser<T>(run: () => T): T {
  try {
    return run();
  } catch (error) {
    return rethrow(error);
  }
}

/** Throws the error again; without its stack if it is one that a user can act on. */
export function rethrow(error: unknown): never {
  throw isLockkeeperError(error) ? withoutStack(error) : error;
}
