// The people who run an estate: those whom sluis's own statements name, and those whom the exceptions file does.
import { PRINCIPAL } from "../../policy/key-guards.js";
import { accountNamedBy, accountOf, isUser } from "../iam/evaluate.js";
import { matchesArn, matchesWildcards } from "../iam/wildcards.js";
import type { Guards, NamedGuard } from "./guards.js";
import type { Installation } from "./installations.js";
import { administrator, type Caller, isBuiltIn, isIdentity, type Role } from "./roles.js";

/** The statements in which a stack names the people who run it. */
const KEEPERS =
  /^(SluisKey(Admin|Breakglass|ControlPlaneAdmins)|(SluisArchive)?LockBreakglassOnly|ProtectPrefix|SluisRestoreInvoke)/;

/** The wildcard for the 16 digits with which AWS ends the name of a permission set's role. */
const ANY_SSO_SUFFIX = /(?<=AWSReservedSSO_[^/]+_)\*$/;

/** Each with the reason. One that no stack holds is taken for an administrator, since it may be one. */
export function operatorsOf(
  guards: Guards,
  identities: readonly Role[],
  sites: readonly Installation[],
): Map<Caller, string> {
  const operators = new Map<Caller, string>();
  const seen = new Set<string>();
  for (const guard of guards.all().filter((each) => isOfSluis(each, sites))) {
    for (const { sid, conditions, principals } of guard.policy.rules.filter((rule) => KEEPERS.test(rule.sid))) {
      const why = `named by ${sid} in ${guard.name}`;
      const patterns = [
        ...(principals?.AWS ?? []),
        ...conditions.flatMap(({ key, values }) => (key === PRINCIPAL ? values : [])),
      ];
      for (const pattern of patterns.filter((each) => namesSomeone(each) && !seen.has(each))) {
        seen.add(pattern);
        const held = identities.filter(({ arn }) => matchesArn(pattern, arn));
        for (const role of held) if (!isBuiltIn(role) && !operators.has(role)) operators.set(role, why);
        if (held.length > 0) continue;
        const name = pattern.slice(pattern.lastIndexOf("/") + 1);
        const isClear =
          !/[*?]/.test(pattern) && ![...identities, ...operators.keys()].some((each) => each.name === name);
        const outside = administrator(accountOf(pattern), pattern);
        operators.set({ ...outside, name: isClear ? name : pattern, type: isUser(pattern) ? "user" : "role" }, why);
      }
    }
  }
  return operators;
}

/** Whether a name or an ARN, with wildcards, means this principal. An account is meant by its id too. */
export function means(pattern: string, { name, arn }: Pick<Caller, "name" | "arn">): boolean {
  const spellings = [name, arn, name.replace(/^the (account|group|function) /, "")];
  // Otherwise `AWSReservedSSO_Admin_*` would mean the permission set Admin_Interns too.
  const wanted = accountNamedBy(pattern) ?? pattern.replace(ANY_SSO_SUFFIX, "?".repeat(16));
  return spellings.some((each) => each === pattern || matchesWildcards(wanted, each));
}

/** The principals that an entry of the exceptions file makes operators: a group's members with it, and never one of sluis's roles. */
export function appointed(pattern: string, principals: readonly Caller[]): Caller[] {
  const named = principals.filter((each) => means(pattern, each) && !isBuiltIn(each) && each.type !== "public");
  const groups = named.flatMap((each) => (isIdentity(each) && each.type === "group" ? each.groupArns : []));
  const members = principals.filter((each) => isIdentity(each) && each.groupArns.some((arn) => groups.includes(arn)));
  return [...new Set([...named, ...members])];
}

/** A pattern that takes in a whole account, as the default of a rotation store's key does, trusts nobody in particular. */
function namesSomeone(pattern: string): boolean {
  return /^arn:aws:iam::\d{12}:(role|user)\//.test(pattern) && !/:(role|user)\/[*?/]*$/.test(pattern);
}

function isOfSluis({ arn, service }: NamedGuard, sites: readonly Installation[]): boolean {
  return sites.some((site) => {
    if (service === "kms") return site.keyArns.includes(arn);
    if (service === "s3") return site.bucketArns.includes(arn);
    return site.functions.restore !== undefined && arn.startsWith(`${site.functions.restore}:`);
  });
}
