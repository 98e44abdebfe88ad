// Resources as the offline engine would record them, for adding to a stack.
import { attributesOf } from "../../../src/sluis/plan/program/attributes.js";
import type { Stack, StackResource } from "../../../src/sluis/plan/stack.js";

export const [HOME, AWAY] = ["111122223333", "444455556666"];
export const iam = (rest: string, account = HOME) => `arn:aws:iam::${account}:${rest}`;
export const arn = (service: string, rest: string) => `arn:aws:${service}:eu-central-1:${HOME}:${rest}`;
export const managed = (name: string) => `arn:aws:iam::aws:policy/${name}`;

export const documentOf = (...Statement: object[]) => JSON.stringify({ Version: "2012-10-17", Statement });
export const allow = (Action: string | string[], Resource: string | string[], Condition?: object) => ({
  Effect: "Allow",
  Action,
  Resource,
  ...(Condition && { Condition }),
});
export const trusting = (Principal: unknown, Condition?: object, Action = "sts:AssumeRole") => ({
  Effect: "Allow",
  Principal,
  Action,
  ...(Condition && { Condition }),
});

/** `short` is such as `iam.Role`. */
export function resource(short: string, name: string, inputs: Record<string, unknown>, reported = {}): StackResource {
  const [module, kind] = short.split(".");
  const type = `aws:${module}/${kind[0].toLowerCase()}${kind.slice(1)}:${kind}`;
  const urn = `urn:pulumi:dev::project::${type}::${name}`;
  const { id, ...outputs } = attributesOf(type, name, urn, inputs, { region: "eu-central-1", accountId: HOME });
  const flags = { custom: true, external: false, protect: false, retainOnDelete: false, aliases: [] };
  return { urn, type, name, id: String(id), inputs, outputs: { ...outputs, ...reported }, ...flags };
}

export function role(name: string, statements: object[] = [], trust?: object, rest = {}): StackResource {
  return resource("iam.Role", name, {
    name,
    assumeRolePolicy: documentOf(trust ?? trusting({ Service: "ec2.amazonaws.com" })),
    inlinePolicies: statements.length > 0 ? [{ name: "own", policy: documentOf(...statements) }] : [],
    ...rest,
  });
}

export const administratorRole = (name: string, trust?: object) =>
  role(name, [], trust, { managedPolicyArns: [managed("AdministratorAccess")] });

export const user = (name: string, statements: object[] = [], rest = {}) => [
  resource("iam.User", name, { name, ...rest }),
  ...(statements.length > 0
    ? [resource("iam.UserPolicy", name, { user: name, policy: documentOf(...statements) })]
    : []),
];

export const group = (name: string, ...statements: object[]) => [
  resource("iam.Group", name, { name }),
  resource("iam.GroupPolicy", name, { group: name, policy: documentOf(...statements) }),
];

export const permissionSet = (name: string) =>
  resource("ssoadmin.PermissionSet", name, { name, instanceArn: "arn:aws:sso:::instance/ssoins-1" });

export const partOf = (set: StackResource, type: string, inputs: object, name = type) =>
  resource(`ssoadmin.${type}`, `${set.name}-${name}`, { permissionSetArn: set.outputs.arn, ...inputs });

export const assignment = (set: StackResource, principalId: string, targetId = HOME) =>
  partOf(set, "AccountAssignment", { principalId, principalType: "GROUP", targetId }, principalId);

export function stackOf(...resources: (StackResource | StackResource[])[]): Stack {
  return { source: "stack.json", resources: resources.flat(), assumptions: [], standIns: {} };
}
