import type { Role } from "../api/tokens.js";
import { LockkeeperError } from "../common/errors.js";
import type { Author } from "../credentials/records.js";

/**
 * `read` sees definitions without secrets; `open` sees values; `write` edits, rotates and decrypts definitions; `audit`
 * reads the trail.
 */
export type Right = "read" | "open" | "write" | "audit" | "admin";

const RIGHTS: Readonly<Record<Role, readonly Right[]>> = {
  reader: ["read"],
  opener: ["read", "open"],
  writer: ["read", "open", "write"],
  admin: ["read", "open", "write", "audit", "admin"],
  auditor: ["read", "audit"],
};

export function confers(role: Role, right: Right): boolean {
  return RIGHTS[role].includes(right);
}

/** Whether `role` has every right of `other`. */
export function includesRole(role: Role, other: Role): boolean {
  return RIGHTS[other].every((right) => confers(role, right));
}

export class MissingRight extends LockkeeperError {
  constructor(
    name: string,
    right: Right,
    readonly environment: string | undefined,
  ) {
    const action = right === "admin" ? "administer" : right;
    super("forbidden", `${name} may not ${action} ${environment ?? "the whole store"}`);
  }
}

/** Who is asking. The use cases check every environment that they touch against this. */
export interface Caller {
  /** As the audit trail names them. */
  readonly name: string;
  /** What is kept of them with a definition that they save. */
  readonly author: Author;
  /** Patterns that cover all that they may read, which only narrow a search. Absent if it may be anything. */
  readonly reads?: readonly string[];
  /** The record of the session that they use, if it is one. */
  readonly session?: { readonly key: string; readonly expires: number };
  /** The granted request under which they open `environment`, and those who granted it. The record at `key` goes if it is ended early. */
  readonly grant?: {
    readonly key: string;
    readonly environment: string;
    readonly until: number;
    readonly givers: readonly Author[];
  };
  /** Without an environment, the question is about the whole store. */
  may(right: Right, environment?: string): boolean;
}

/** Someone who holds the store and its key, and so cannot be refused anything. */
export function owner(name: string): Caller {
  return { name, author: { name }, may: (): boolean => true };
}

/** Whether they use the store directly, and not through a server. */
export function holdsKey({ token, rules }: Author): boolean {
  return token === undefined && rules === undefined;
}

export function requireRight(caller: Caller, right: Right, environment?: string): void {
  if (!caller.may(right, environment)) throw new MissingRight(caller.name, right, environment);
}
