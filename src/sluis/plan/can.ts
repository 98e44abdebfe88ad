import { LockkeeperError } from "../../common/errors.js";
import { didYouMean } from "../../common/nearest.js";
import { AREAS, parameterArn, ssmArn } from "../facts/index.js";
import { ACTIONS, allOf, throughSsm } from "./checks/access.js";
import { findingOf, type PathStep } from "./checks/findings.js";
import { Inquiry } from "./checks/inquiry.js";
import { nearest } from "./checks/offenders.js";
import type { Call, Estate } from "./estate/estate.js";
import { type Explanation, explain } from "./estate/explain.js";
import type { Installation } from "./estate/installations.js";
import { arnOf } from "./estate/inventory.js";
import { means } from "./estate/operators.js";
import { administrator, type Caller, elsewhere, isIdentity, type Role } from "./estate/roles.js";
import { accountNamedBy } from "./iam/evaluate.js";
import { arnFields } from "./iam/wildcards.js";
import { searchOf } from "./paths/search.js";
import { isManaged, property } from "./stack.js";

export interface Question extends Call {
  /** A principal's name or ARN, an account's id, `anyone`, or what a role is to sluis, such as `issuer`. */
  role: string;
}

export interface CanAnswer extends Explanation {
  role: string;
  action: string;
  resource: string;
  /** Condition keys that a policy asks about and that the request was taken to lack. */
  absentKeys: string[];
  /** When it may not by itself, but can get there all the same: how. */
  path?: PathStep[];
  /** For a parameter that the role may fetch or put: whether it may use the key for it. */
  key?: Explanation & { action: string };
}

export function can(estate: Estate, { role, action, resource: given, context }: Question): CanAnswer {
  const caller = findRole(estate, role);
  const sites = estate.installations;
  const home = sites.find(({ roles }) => roles.includes(caller as Role)) ?? (sites.length === 1 ? sites[0] : undefined);
  const resource = findResource(estate, home, action, given);
  const answer = estate.ask(caller, { action, resource, context });
  const owner = sites.find((site) => resource.startsWith(parameterArn(site, "")));
  const reads = ACTIONS.parameter.read.some((each) => each.toLowerCase() === action.toLowerCase());
  const use = reads ? "kms:Decrypt" : /^ssm:PutParameter$/i.test(action) && "kms:Encrypt";
  const [keyCall] = answer.allowed === true && owner && use ? throughSsm(owner, use, resource) : [];
  const inquiry = new Inquiry(estate, () => [allOf(`call ${action}`, { action, resource, context })]);
  const [holding, route] = (answer.allowed !== true && nearest(inquiry, searchOf(estate).reach(caller).all)) || [];
  const around = holding && route && (route.step ?? holding.rewrites) && findingOf(caller, holding, route);
  return {
    role: caller.arn,
    action,
    resource,
    ...explain(caller, answer),
    absentKeys: answer.absentKeys,
    ...(around && around.status === "failed" && { path: around.path }),
    ...(keyCall && { key: { action: keyCall.action, ...explain(caller, estate.ask(caller, keyCall)) } }),
  };
}

function findRole({ identities: { all: roles }, principals, operators }: Estate, wanted: string): Caller {
  // An operator that no stack holds is only taken for an administrator, which is no answer to one question.
  const isAssumed = (each: Caller): boolean => operators.has(each) && !isIdentity(each) && !each.isGuest;
  const exactly = principals.filter(({ name, arn }) => wanted === name || wanted === arn);
  const named = exactly.length > 0 ? exactly : principals.filter((each) => !/[*?]/.test(wanted) && means(wanted, each));
  const found = (
    named.length > 0 ? named : roles.filter(({ kind, resource }) => wanted === kind || wanted === resource?.name)
  ).map((each) =>
    isAssumed(each) || (each.isGuest && each.arn.match(/:(role|user)\//) && each.name === each.arn)
      ? elsewhere(each.arn)
      : each,
  );
  if (found.length > 1)
    throw ambiguous(
      wanted,
      found.map(({ arn }) => arn),
    );
  if (found[0]) return found[0];
  if (/^arn:aws:iam::\d{12}:(role|user)\//.test(wanted)) return elsewhere(wanted);
  const account = accountNamedBy(wanted);
  if (account) return { ...administrator(account), name: `the account ${account}`, isGuest: true };
  const hint =
    didYouMean(
      wanted,
      roles.flatMap(({ name, kind }) => [name, kind]),
    ) || "; give the name or ARN of a role, a user or a group";
  throw new LockkeeperError("not-found", `the stacks have no role "${wanted}"${hint}`);
}

function findResource({ inventory }: Estate, site: Installation | undefined, action: string, wanted: string): string {
  if (wanted === "*" || (wanted.startsWith("arn:") && arnFields(wanted).length === 6)) return wanted;
  if (wanted.startsWith("s3://")) return wanted.replace("s3://", "arn:aws:s3:::");
  const service = action.slice(0, action.indexOf(":")).toLowerCase();
  if (site && service === "ssm" && wanted.startsWith("/")) return ssmArn(site, wanted);
  if (site && service === "ssm" && AREAS.some((area) => wanted.startsWith(`${area}/`)))
    return parameterArn(site, wanted);

  // What follows a bucket's or a function's name is a key or an alias.
  const [, name = wanted, rest = ""] =
    (service === "kms" || service === "logs" ? null : /^([^/:]+)([/:].*)$/s.exec(wanted)) ?? [];
  const candidates = inventory.resources.filter(isManaged).flatMap((resource) => {
    const arn = property(resource, "targetKeyArn") ?? arnOf(resource) ?? "";
    const names = [resource.name, property(resource, "name"), property(resource, "bucket")].flatMap(
      (each) => each ?? [],
    );
    return arnFields(arn)[2] === (service === "sts" ? "iam" : service) ? [{ arn, names }] : [];
  });
  const found = [...new Set(candidates.filter(({ names }) => names.includes(name)).map(({ arn }) => arn))];
  if (found.length > 1) throw ambiguous(name, found);
  if (found[0]) return found[0] + rest;
  const hint =
    didYouMean(
      name,
      candidates.flatMap(({ names }) => names),
    ) || "; give its ARN";
  throw new LockkeeperError("not-found", `the stacks have no ${service} resource "${name}"${hint}`);
}

function ambiguous(name: string, arns: string[]): LockkeeperError {
  return new LockkeeperError("invalid", `"${name}" could be ${arns.join(" or ")}; give the ARN`);
}
