import { LockkeeperError } from "../../../common/errors.js";
import { At, type Finding, withoutStack } from "../../validation/findings.js";

/** Collects everything that is wrong with one set of arguments, to report it at once. */
export class Refusals {
  readonly findings: Finding[] = [];
  private readonly dropped = new Set<string>();

  /** `subject` is what was called, such as `Lambda "access"`. */
  constructor(readonly subject: string) {}

  /** The position of an argument, for a rule to read it at. */
  at(path: string): At {
    return new ArgumentAt(path, this);
  }

  /** Reads as `<path>: <rule>; <fix>`. Nothing is added about an argument that was itself malformed. */
  add(path: string, rule: string, fix?: string): void {
    const message = fix === undefined ? rule : `${rule}; ${fix}`;
    if (this.isMalformed(path) || this.findings.some((each) => each.path === path && each.message === message)) return;
    this.findings.push({ path, message });
  }

  addAll(findings: readonly Finding[]): void {
    for (const { path, message } of findings) this.add(path, message);
  }

  /** `add` for a value that later checks will not see, so that they do not go on to report it as missing. */
  drop(path: string, rule: string, fix?: string): undefined {
    this.add(path, rule, fix);
    return this.omit(path);
  }

  /** `drop` for a value whose fault is already reported at one of its parts. */
  omit(path: string): undefined {
    this.dropped.add(path);
    return undefined;
  }

  /** Whether the argument, or one that holds it, was dropped. */
  isMalformed(path: string): boolean {
    return (
      this.dropped.has(path) || [...path.matchAll(/[.[]/g)].some(({ index }) => this.dropped.has(path.slice(0, index)))
    );
  }

  /** Refuses `path` beside any of `others`, which maps further paths to their values. */
  exclusive(path: string, value: unknown, others: Record<string, unknown>): void {
    if (value === undefined) return;
    for (const [other, given] of Object.entries(others)) {
      if (given !== undefined) this.add(other, `cannot be set beside ${path}`, "remove one of the two");
    }
  }

  get count(): number {
    return this.findings.length;
  }

  throwIfAny(): void {
    if (this.count === 0) return;
    const head = `${this.subject} has ${this.count === 1 ? "an invalid argument" : `${this.count} invalid arguments`}:`;
    const lines = this.findings.map(({ path, message }) => `  - ${path || "arguments"}: ${message}`);
    throw withoutStack(new LockkeeperError("invalid", [head, ...lines].join("\n")));
  }
}

/** A position in a component's arguments. */
export class ArgumentAt extends At {
  override readonly inDocument: boolean = false;

  constructor(
    path: string,
    readonly refusals: Refusals,
  ) {
    super(path, refusals.findings);
  }

  /** Keys are never quoted, so that later checks can name the same place with a template. */
  override to(...steps: (string | number)[]): At {
    const tail = steps.map((step) => (typeof step === "number" ? `[${step}]` : `.${step}`)).join("");
    return this.refusals.at(this.path === "" ? tail.replace(/^\./, "") : this.path + tail);
  }

  override refuse(message: string): undefined {
    return this.refusals.drop(this.path, message);
  }

  override omit(): undefined {
    return this.refusals.omit(this.path);
  }
}
