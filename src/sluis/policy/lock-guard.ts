// Object Lock in governance mode gives way to any role with a broad S3 grant. The guard leaves that to a few roles.

import { isPlainObject } from "../../common/json.js";
import { roleArn } from "../facts/index.js";
import { deny, forPrincipal, type Statement, sortedSet } from "./statement.js";

const LOCK_CONFIGURATION = "s3:PutBucketObjectLockConfiguration";
const GUARDED = ["s3:BypassGovernanceRetention", "s3:DeleteObjectVersion", LOCK_CONFIGURATION];

export function lockGuard(sid: string, bucketArn: string, breakglassRoleArns: readonly string[]): Statement {
  const others = { ArnNotLike: { "aws:PrincipalArn": sortedSet(breakglassRoleArns) } };
  return forPrincipal("*", deny(sid, GUARDED, [bucketArn, `${bucketArn}/*`], others));
}

/** The guarded actions that a bucket's policy, written by anyone, leaves open. */
export function unguardedActions(policy: string, bucketArn: string): string[] {
  const guards = statementsOf(policy).filter(deniesAllButNamedPrincipals);
  return GUARDED.filter((action) => {
    const resource = action === LOCK_CONFIGURATION ? bucketArn : `${bucketArn}/*`;
    return !guards.some((guard) => covers(guard.Action, action, "i") && covers(guard.Resource, resource, ""));
  });
}

function statementsOf(policy: string): Record<string, unknown>[] {
  try {
    return [JSON.parse(policy).Statement].flat().filter(isPlainObject);
  } catch {
    return [];
  }
}

function deniesAllButNamedPrincipals({ Effect, Principal, Condition }: Record<string, unknown>): boolean {
  const principals = [isPlainObject(Principal) ? Principal.AWS : Principal].flat();
  const tests = Object.entries(isPlainObject(Condition) ? Condition : {}).flatMap(([operator, keys]) =>
    Object.entries(isPlainObject(keys) ? keys : {}).map(([key, value]) => ({ test: `${operator} ${key}`, value })),
  );
  return Effect === "Deny" && principals.includes("*") && tests.every(sparesFew);
}

/** Whether a condition of a deny spares only AWS's services, or only principals that it names. */
function sparesFew({ test, value }: { test: string; value: unknown }): boolean {
  if (/^Bool aws:PrincipalIsAWSService$/i.test(test)) return /^false$/i.test(String(value));
  const patterns = [value].flat().map(String);
  const anyRole = (pattern: string): string => roleArn(/\d{12}/.exec(pattern)?.[0] ?? "0".repeat(12), "~");
  return (
    /^(Arn|String)Not(Like|Equals) aws:PrincipalArn$/i.test(test) &&
    patterns.length > 0 &&
    !patterns.some((pattern) => covers(pattern, anyRole(pattern), ""))
  );
}

function covers(patterns: unknown, name: string, flags: string): boolean {
  return [patterns].flat().some((pattern) => {
    if (typeof pattern !== "string") return false;
    const literal = pattern.replace(/[.+^${}()|[\]\\]/g, "\\$&");
    return new RegExp(`^${literal.replace(/\*+/g, ".*").replaceAll("?", "[^*]")}$`, flags).test(name);
  });
}
