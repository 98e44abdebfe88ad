// Answers to a program's `get...` calls, from the stacks at hand.
import type { Place } from "../../facts/index.js";
import { awsPolicy, awsPolicyArn, isAwsPolicy } from "../iam/managed-policies.js";
import { knownText, ofType, type Properties, property, type StackResource, shortType, valueAt } from "../stack.js";
import { attributesOf } from "./attributes.js";

export interface LookupScope {
  place: Place;
  /** The program's own so far, and those of the exports. */
  resources: readonly StackResource[];
  assume(text: string): void;
  standIn(arn: string, alias: string): void;
}

type Lookup = (args: Properties, scope: LookupScope) => Properties;

interface StatementArgs {
  sid?: string;
  effect?: string;
  actions?: string[];
  notActions?: string[];
  resources?: string[];
  notResources?: string[];
  principals?: { type: string; identifiers: string[] }[];
  notPrincipals?: { type: string; identifiers: string[] }[];
  conditions?: { test: string; variable: string; values: string[] }[];
}

/** `argument` is what the look-up calls the resource's `key`. */
function byName(type: string, key: string, argument: string = key): Lookup {
  return (args, { place, resources }) => {
    const name = args[argument];
    const found = ofType(resources, shortType(type)).find((each) => property(each, key) === name);
    const answer = found
      ? { ...found.outputs, id: found.id }
      : attributesOf(type, "", String(name), { ...args, [key]: name }, place);
    return { ...answer, [argument]: name };
  };
}

/** A user or a group of IAM Identity Center. One that no stack holds has what it was looked up by for its id. */
function directoryEntry(kind: "User" | "Group", nameKey: string): Lookup {
  const idKey = `${kind.toLowerCase()}Id`;
  return (args, { resources }) => {
    const name = valueAt(args, "alternateIdentifier", "uniqueAttribute", "attributeValue");
    const found = ofType(resources, `identitystore.${kind}`).find((each) => name && property(each, nameKey) === name);
    const id = args[idKey] ?? found?.outputs[idKey] ?? name;
    return { ...args, [nameKey]: name, [idKey]: id, id };
  };
}

function keyBehind(alias: string, scope: LookupScope): { arn: string; id: string } {
  const found = ofType(scope.resources, "kms.Alias").find((each) => property(each, "name") === alias);
  let arn = found && property(found, "targetKeyArn");
  if (arn === undefined) {
    arn = attributesOf("aws:kms/key:Key", "", alias, {}, scope.place).arn as string;
    scope.standIn(arn, alias);
  }
  return { arn, id: arn.slice(arn.lastIndexOf("/") + 1) };
}

const LOOKUPS: Record<string, Lookup> = {
  "index.getCallerIdentity": (_, { place: { accountId } }) => ({
    accountId,
    id: accountId,
    arn: `arn:aws:iam::${accountId}:role/deployer`,
  }),
  "index.getPartition": () => ({ id: "aws", partition: "aws", dnsSuffix: "amazonaws.com" }),
  "index.getRegion": (_, { place: { region } }) => ({ id: region, name: region, region }),
  "dynamodb.getTable": byName("aws:dynamodb/table:Table", "name"),
  "eks.getCluster": byName("aws:eks/cluster:Cluster", "name"),
  "iam.getGroup": byName("aws:iam/group:Group", "name", "groupName"),
  "iam.getOpenIdConnectProvider": (args, scope) =>
    args.arn ? args : byName("aws:iam/openIdConnectProvider:OpenIdConnectProvider", "url")(args, scope),
  "iam.getPolicy": (args, scope) => {
    const { arn, name } = args;
    const own = ofType(scope.resources, "iam.Policy").some((each) => property(each, "name") === name);
    const given = knownText(arn) ?? (own ? undefined : awsPolicyArn(String(name)));
    if (!given) return byName("aws:iam/policy:Policy", "name")(args, scope);
    return {
      arn: given,
      id: given,
      name: given.split("/").at(-1),
      policy: isAwsPolicy(given) ? awsPolicy(given) : undefined,
    };
  },
  "iam.getPolicyDocument": policyDocumentOf,
  "iam.getRole": byName("aws:iam/role:Role", "name"),
  "iam.getUser": byName("aws:iam/user:User", "name", "userName"),
  "identitystore.getGroup": directoryEntry("Group", "displayName"),
  "identitystore.getUser": directoryEntry("User", "userName"),
  "kms.getAlias": ({ name }, scope) => {
    const { arn, id } = keyBehind(String(name), scope);
    return { name, targetKeyArn: arn, targetKeyId: id };
  },
  "kms.getKey": ({ keyId }, scope) => {
    const given = String(keyId);
    if (given.startsWith("alias/")) return { keyId, ...keyBehind(given, scope) };
    const { region, accountId } = scope.place;
    return { keyId, arn: given.startsWith("arn:") ? given : `arn:aws:kms:${region}:${accountId}:key/${given}` };
  },
  "lambda.getFunction": byName("aws:lambda/function:Function", "name", "functionName"),
  "s3.getBucket": byName("aws:s3/bucket:Bucket", "bucket"),
  "s3.getBucketPolicy": ({ bucket }, { resources }) => {
    const found = ofType(resources, "s3.BucketPolicy").find((each) => property(each, "bucket") === bucket);
    if (!found) throw new Error("the plan is offline; give the stack that has the policy with --state");
    return { bucket, policy: property(found, "policy") };
  },
  "s3.getObject": ({ bucket, key }) => {
    throw new Error(`couldn't find resource s3://${bucket}/${key}: the plan is offline`);
  },
  "sns.getTopic": byName("aws:sns/topic:Topic", "name"),
  "ssm.getParameter": (args, scope) => {
    scope.assume("The program called ssm.getParameter, and got no value offline.");
    return { ...args, arn: attributesById("aws:ssm/parameter:Parameter", String(args.name), scope).arn };
  },
  "ssoadmin.getInstances": () => ({
    arns: ["arn:aws:sso:::instance/ssoins-0000000000000000"],
    identityStoreIds: ["d-0000000000"],
  }),
  "ssoadmin.getPermissionSet": (args, { resources }) => {
    const key = args.arn ? "arn" : "name";
    const found = ofType(resources, "ssoadmin.PermissionSet").find((each) => property(each, key) === args[key]);
    return { arn: `arn:aws:sso:::permissionSet/${args.name}`, ...args, ...found?.outputs };
  },
  "sqs.getQueue": byName("aws:sqs/queue:Queue", "name"),
};

export function lookUp(token: string, args: Properties, scope: LookupScope): Properties {
  const short = shortType(token);
  if (Object.hasOwn(LOOKUPS, short)) return (LOOKUPS[short] as Lookup)(args, scope);
  scope.assume(`The program called ${short}, which has no answer offline; it got an empty one.`);
  return args;
}

/** What a resource's `get` reads. */
export function attributesById(type: string, id: string, scope: LookupScope): Properties {
  const short = shortType(type);
  const found = ofType(scope.resources, short).find((each) => each.id === id);
  if (found) return found.outputs;
  if (short === "kms.Key") return lookUp("kms.getKey", { keyId: id }, scope);
  if (short === "kms.Alias") return lookUp("kms.getAlias", { name: id }, scope);
  // Most ids are a name, or an ARN or a URL that ends with one. These names have slashes of their own.
  const name = /^(ssm\.Parameter|cloudwatch\.LogGroup|ecr\.Repository)$/.test(short) ? id : id.split(/[/:]/).at(-1);
  return attributesOf(type, "", id, { name, bucket: id }, scope.place);
}

// As the provider does it: sources first, and a later statement replaces an earlier one of the same Sid.
function policyDocumentOf(args: Properties): Properties {
  const within = (documents: unknown): Properties[] =>
    ((documents ?? []) as string[]).filter(Boolean).flatMap((text) => JSON.parse(text).Statement ?? []);
  const all = [
    ...within(args.sourcePolicyDocuments),
    ...((args.statements ?? []) as StatementArgs[]).map(statementOf),
    ...within(args.overridePolicyDocuments),
  ];
  const Statement = [...new Map(all.map((each, index) => [knownText(each.Sid) ?? index, each])).values()];
  const document = { Version: args.version ?? "2012-10-17", Id: args.policyId, Statement };
  // The provider takes &{...} for a policy variable.
  const spelled = (indent?: number): string => JSON.stringify(document, null, indent).replaceAll("&{", "${");
  return { json: spelled(2), minifiedJson: spelled() };
}

function statementOf(given: StatementArgs): Properties {
  const list = (values: string[] = []): unknown => (values.length > 1 ? values : values[0]);
  const principal = (entries: StatementArgs["principals"] = []): unknown => {
    if (entries.some(({ type }) => type === "*")) return "*";
    const of = (type: string): unknown => list(entries.flatMap((each) => (each.type === type ? each.identifiers : [])));
    return entries.length > 0 ? Object.fromEntries(entries.map(({ type }) => [type, of(type)])) : undefined;
  };
  const conditions: Record<string, Record<string, string[]>> = {};
  for (const { test, variable, values } of given.conditions ?? []) {
    conditions[test] = { ...conditions[test], [variable]: [...(conditions[test]?.[variable] ?? []), ...values] };
  }
  return {
    Sid: given.sid,
    Effect: given.effect ?? "Allow",
    Action: list(given.actions),
    NotAction: list(given.notActions),
    Resource: list(given.resources),
    NotResource: list(given.notResources),
    Principal: principal(given.principals),
    NotPrincipal: principal(given.notPrincipals),
    Condition: given.conditions?.length ? conditions : undefined,
  };
}
