import { LockkeeperError } from "../../common/errors.js";
import { canonicalJson, isPlainObject } from "../../common/json.js";
import { holdsOutputWarning } from "../facts/index.js";
import { withoutStack } from "../validation/findings.js";
import type { Statement } from "./statement.js";

/** The most that AWS accepts, white space aside. `role` covers all the inline policies of a role together. */
export const POLICY_LIMITS = { role: 10_240, managed: 6_144, bucket: 20_480, key: 32_768 } as const;
export type PolicyKind = keyof typeof POLICY_LIMITS;

const LIMIT_NAMES: Record<PolicyKind, string> = {
  role: "a role's inline policies",
  managed: "a managed policy",
  bucket: "a bucket policy",
  key: "a key policy (32 KiB)",
};

/** Compact JSON with sorted keys. */
export function policyDocument(statements: readonly Statement[], id?: string): string {
  requireResolved(statements, "statements");
  return canonicalJson({ Id: id || undefined, Statement: statements, Version: "2012-10-17" });
}

/** Why AWS would refuse the document for its size, if it would. */
export function sizeProblem(kind: PolicyKind, document: string): string | undefined {
  const size = Buffer.byteLength(document);
  const limit = POLICY_LIMITS[kind];
  if (size <= limit) return undefined;
  return `has ${size.toLocaleString("en")} characters, and AWS allows ${limit.toLocaleString("en")} in ${LIMIT_NAMES[kind]}`;
}

/** `policyDocument`, refused when it is too large. `what` names it in the error. */
export function sizedPolicyDocument(
  kind: PolicyKind,
  what: string,
  statements: readonly Statement[],
  id?: string,
): string {
  const document = policyDocument(statements, id);
  const problem = sizeProblem(kind, document);
  if (problem)
    throw withoutStack(new LockkeeperError("limit", `${what} ${problem}; use shorter names or fewer entries`));
  return document;
}

/** An unresolved Pulumi Output would turn into a warning text when it is serialised or interpolated. */
export function requireResolved(value: unknown, path: string): void {
  if (Array.isArray(value)) {
    for (const [index, item] of value.entries()) requireResolved(item, `${path}[${index}]`);
  } else if (isPlainObject(value)) {
    for (const [key, item] of Object.entries(value)) requireResolved(item, `${path}.${key}`);
  } else if (
    (typeof value === "object" && value !== null) ||
    typeof value === "function" ||
    (typeof value === "string" && holdsOutputWarning(value))
  ) {
    throw new LockkeeperError("invalid", `${path} is an unresolved Output or Promise; build the policy inside apply()`);
  }
}
