// Walks reported paths from their calls alone, as someone would who has only the report, and asks the oracle at each.
import type { Finding, PathCall } from "../../../src/sluis/plan/checks/findings.js";
import type { Estate } from "../../../src/sluis/plan/estate/estate.js";
import { administrator, type Caller, isIdentity, outsider } from "../../../src/sluis/plan/estate/roles.js";
import { accountOf } from "../../../src/sluis/plan/iam/evaluate.js";
import { Policy } from "../../../src/sluis/plan/iam/policy.js";
import { refusedCalls } from "./oracle.js";

const ALL = Policy.allowing("what was added", ["*"]);

export const replayed = { paths: 0, hops: 0, calls: 0 };

/** What is wrong with a path: a call that the oracle refuses, or one by a principal to whom no earlier call led. */
export function faultsOf(estate: Estate, { role, arn, path }: Pick<Finding, "role" | "arn" | "path">): string[] {
  const known = (id: string): Caller =>
    estate.principals.find((each) => each.arn === id) ??
    (id.includes("+any+") ? administrator(accountOf(id)) : outsider(id));
  const start = estate.principals.find((each) => each.arn === arn && each.name === role) ?? known(arn);
  const held = new Map([[start.arn, start]]);
  const hold = (id: string) => held.has(id) || held.set(id, known(id));
  const change = (isTarget: (each: Caller) => unknown, after: (each: Caller) => Partial<Caller>) => {
    for (const each of [...held.values()].filter(isTarget)) {
      const changed = { ...each, ...after(each) };
      held.set(each.arn, changed);
      if (changed.identity === ALL && !changed.boundary) hold(administrator(accountOf(each.arn)).arn);
    }
  };

  /** What AWS does when it accepts the call. */
  const carryOut = ({ action, resource, context }: PathCall) => {
    const owns = (each: Caller) =>
      each.arn === resource ||
      (isIdentity(each) && [each.permissionSetArn, ...each.groupArns, ...each.managedArns].includes(resource));
    const adding = (policy: Policy) => (each: Caller) => ({ identity: Policy.join([each.identity, policy]) });
    const attached = String(context["iam:PolicyARN"]);
    if (/^iam:Create(Role|User)$/.test(action)) {
      const boundary =
        context["iam:PermissionsBoundary"] && estate.identities.managedPolicy(context["iam:PermissionsBoundary"]);
      held.set(resource, { ...outsider(resource), ...(boundary && { boundary }) });
    } else if (/^iam:Put(Role|User|Group)Policy$|PolicyVersion$|ToPermissionSet$/.test(action)) {
      change(
        (each) => isIdentity(each) && each.boundaryArn === resource,
        () => ({ boundary: undefined }),
      );
      change(owns, () => ({ identity: ALL }));
    } else if (/^iam:Attach/.test(action)) {
      change(
        owns,
        /AdministratorAccess$|\*/.test(attached)
          ? () => ({ identity: ALL })
          : adding(estate.identities.managedPolicy(attached)),
      );
    } else if (/PermissionsBoundary/.test(action)) change(owns, () => ({ boundary: undefined }));
    else if (/^iam:(Delete|Detach|RemoveUser)/.test(action)) {
      change(owns, ({ identity }) => ({
        identity: new Policy(identity.rules.filter(({ effect }) => effect === "Allow")),
      }));
    } else if (action === "iam:AddUserToGroup") {
      const group = estate.identities.all.find((each) => each.type === "group" && each.groupArns[0] === resource)!;
      change(({ type }) => type !== "role", adding(group.identity));
    } else if (/^sts:Assume|^iam:(UpdateAssumeRolePolicy|\w+(AccessKey|LoginProfile|SAMLProvider))$/.test(action)) {
      hold(resource.includes("+any+") ? administrator(accountOf(resource)).arn : resource);
    } else if (action === "sso:CreateAccountAssignment") {
      for (const each of estate.roles) if (each.permissionSetArn) hold(each.arn);
    } else for (const each of estate.workloads) if (each.arn === resource) hold(each.roleArn);
  };

  replayed.paths++;
  return path.flatMap(({ step, calls }) => {
    replayed.hops++;
    const faults = calls.flatMap(({ principal, action, resource, context, statements }) => {
      replayed.calls++;
      // A service takes a role on behalf of whoever passed it, or for a function that runs as it.
      const isService = !principal.startsWith("arn:") && action === "sts:AssumeRole";
      const caller = held.get(principal) ?? (isService ? outsider(principal) : undefined);
      if (!caller) return [`${step}: nothing has led to ${principal}`];
      if (statements.length === 0) return [`${step}: no statement is named`];
      const answer = estate.ask(caller, { action, resource, context, ignoreMissing: true });
      return refusedCalls([answer]).map((call) => `${step}: the oracle refuses ${call}`);
    });
    calls.forEach(carryOut);
    return faults;
  });
}
