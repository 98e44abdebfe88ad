// The resources that can give rights and are not read. Each fails the plan, unless it is shown to give none.
import { isPlainObject } from "../../../common/json.js";
import { COMPONENT } from "../../facts/index.js";
import { dataOf } from "../documents.js";
import { holdsBlank, plainText } from "../iam/blanks.js";
import {
  listed,
  type Properties,
  property,
  SECRET,
  type StackResource,
  shortType,
  UNKNOWN,
  valueAt,
} from "../stack.js";
import { arnOf, type Inventory } from "./inventory.js";

export interface Unread {
  resource: StackResource;
  why: string;
}

/** `isHarmless` may show, from a resource's inputs, that it gives no right. */
const UNREAD: [type: RegExp, why: string, isHarmless?: (inputs: Properties, type: string) => boolean][] = [
  [
    /^aws-native:/,
    "resources of its provider are not read",
    (inputs, type) => isHarmlessResource(type.replace(/^aws-native:(\w+):/, "AWS::$1::"), inputs),
  ],
  [
    /^cloudformation\.Stack(Set)?$/,
    "what it makes through CloudFormation is not read",
    ({ templateBody }) => isHarmlessTemplate(plainText(templateBody)),
  ],
  [
    /^cloudcontrol\.Resource$/,
    "what it makes through Cloud Control is not read",
    ({ typeName, desiredState }) => isHarmlessResource(typeName, dataOf(plainText(desiredState))),
  ],
  [
    /^(cloudformation\.Stack\w*Instances?|serverlessrepository\.CloudFormationStack|servicecatalog\.ProvisionedProduct|cfg\.\w*ConformancePack)$/,
    "what it makes through CloudFormation is not read",
  ],
  [/^awscc:/, "resources of its provider are not read"],
  [/^command:(local|remote):Command$/, "what its commands do is not read", isHarmlessCommand],
  [/^pulumi-\w+:dynamic[:/]/, "what a dynamic provider does is not read"],
  [/^terraform[\w-]*:(?!state:)|:tf:aws_/, "what it makes through Terraform is not read"],
  [
    /^kubernetes:[\w.]*(services\.k8s\.aws|aws\.(m\.)?(upbound|crossplane)\.io)\//,
    "what a controller in the cluster makes in AWS is not read",
  ],
  [
    /^(organizations\.(Account|DelegatedAdministrator)|controltower\.(Baseline|LandingZone))$/,
    "the rights that it gives in the organisation's accounts are not read",
  ],
  [/^vault:aws\/secretBackend\w*Role:/, "who gets AWS credentials from Vault, and with which rights, is not read"],
  [/^s3control\.AccessGrant$/, "S3 Access Grants are not read"],
  [/^lakeformation\.(Permissions|DataLakeSettings)$/, "what Lake Formation grants is not read"],
  [/^(ram\.PrincipalAssociation|redshift\.DataShareAuthorization)$/, "what a share gives is not read"],
];

/** CloudFormation's types that have no policy and run as no role, save through `GRANTING_PROPERTY`. */
const HARMLESS_TYPE = RegExp(
  `^AWS::(${[
    "(CloudWatch|Route53|CertificateManager|WAFv2|ElasticLoadBalancingV2)::\\w+",
    "EC2::(VPC|Subnet\\w*|Route|RouteTable|SecurityGroup\\w*|\\w*Gateway|VPCGatewayAttachment|NetworkAcl\\w*|EIP)",
    "Logs::(LogGroup|LogStream|MetricFilter|QueryDefinition)",
    "S3::Bucket|SQS::Queue|SNS::Topic|DynamoDB::Table|ECR::Repository|ECS::Cluster|SSM::Parameter",
  ].join("|")})$`,
  "i",
);
const GRANTING_PROPERTY = /"(ResourcePolicy\w*|RepositoryPolicyText|AccessControl|StreamSpecification|Role(Arn)?)":/i;

/** Programs that start no other and reach no network, and calls of the AWS CLI that only read or empty a cache. */
const HARMLESS_PROGRAM =
  /^((echo|printf|true|false|exit|sleep|date|pwd|cd|ls|cat|touch|mkdir|rm|head|tail|wc|tr|cut|grep|jq|base64|sha256sum|openssl +rand|git +rev-parse)|aws +[\w-]+ +((describe|list)-[\w-]+|wait|get-caller-identity|create-invalidation))( |$)/;

/** The types that checks find by their ARNs, wherever they are, and those that they find so in sluis's components. */
const IDENTITY = /^iam\.(Role|User|Group)$/;
const OF_SLUIS = /^(s3\.Bucket|dynamodb\.Table|kms\.Key|sqs\.Queue|apigatewayv2\.Api|scheduler\.Schedule)$/;

/** The properties from which the checks learn an installation's parts, and the stores that its functions use. */
const SLUIS_PROPERTIES: Record<string, (resource: StackResource) => unknown> = {
  [COMPONENT.rotation]: ({ outputs }) => outputs.instance,
  "lambda.Function": ({ inputs }) => inputs.layers,
  "lambda.LayerVersion": ({ inputs }) => [SECRET, UNKNOWN].find((each) => JSON.stringify([inputs.code]).includes(each)),
  "apigatewayv2.ApiMapping": ({ inputs }) => [inputs.apiId, inputs.domainName],
  "apigatewayv2.DomainName": ({ inputs: { domainName, mutualTlsAuthentication: tls } }) => [
    domainName,
    isPlainObject(tls) ? tls.truststoreUri : tls,
  ],
};

const COPIES_TABLE = {
  target: "dynamodb.Table",
  why: "who reads what it copies from one of sluis's tables is not read",
};

/** What starts one of sluis's functions, or copies one of its tables, with no policy that says so. */
const TAPS = new Map([
  [
    "lambda.EventSourceMapping",
    {
      key: "functionName",
      target: "lambda.Function",
      why: "who starts one of sluis's functions through it is not read",
    },
  ],
  ["dynamodb.KinesisStreamingDestination", { key: "tableName", ...COPIES_TABLE }],
  ["dynamodb.TableExport", { key: "tableArn", ...COPIES_TABLE }],
]);

export function unreadIn(inventory: Inventory): Unread[] {
  return inventory.resources.flatMap((resource) => {
    const why = whyUnread(inventory, resource);
    return why ? [{ resource, why }] : [];
  });
}

function whyUnread(inventory: Inventory, resource: StackResource): string | undefined {
  const type = shortType(resource.type);
  if (resource.opaque) return "the parts of a component from a plug-in are known only in an export";
  const isOfSluis = type === COMPONENT.rotation || inventory.componentsOf(resource).length > 0;
  if (IDENTITY.test(type) || (isOfSluis && OF_SLUIS.test(type))) {
    const arn = plainText(arnOf(resource));
    if (!arn) return "its ARN is secret or not known yet, and so is which policies are about it";
    if (!arn.startsWith("arn:aws:")) return "only the partition aws is read";
  }
  if (isOfSluis && holdsBlank(SLUIS_PROPERTIES[type]?.(resource)))
    return "what the checks need of it is secret or not known yet";
  const tap = TAPS.get(type);
  if (tap && !isOfSluis && mayBeOfSluis(inventory, tap.target, resource.inputs[tap.key])) return tap.why;
  const [, why, isHarmless] = UNREAD.find(([pattern]) => pattern.test(type)) ?? [];
  return isHarmless && statesOf(resource).every((each) => isHarmless(each, type)) ? undefined : why;
}

/** As it was declared, and as AWS last reported it. A command's outputs only repeat its inputs, with more of them secret. */
function statesOf({ type, inputs, outputs }: StackResource): Properties[] {
  if (type.startsWith("command:")) return [inputs];
  return [inputs, { ...inputs, ...Object.fromEntries(Object.entries(outputs).filter(([, value]) => value)) }];
}

/** `reference` is a name or an ARN, and for a function may end in an alias. */
function mayBeOfSluis(inventory: Inventory, type: string, reference: unknown): boolean {
  const name = plainText(reference)?.replace(/^(?:.*:(?:function:|table\/))?([^:]*).*$/, "$1");
  return inventory
    .all(type)
    .some((each) => inventory.componentsOf(each).length > 0 && (!name || name === property(each, "name")));
}

function isHarmlessResource(type: unknown, properties: unknown): boolean {
  return (
    HARMLESS_TYPE.test(String(type)) && isPlainObject(properties) && !GRANTING_PROPERTY.test(JSON.stringify(properties))
  );
}

/** A transform may turn a template into any other, and a dynamic reference may copy a secret into a resource. */
function isHarmlessTemplate(text: string | undefined): boolean {
  // Without its short forms, such as `!Ref`, a template is plain YAML.
  const resources = valueAt(dataOf(text?.replace(/(?<=[\s[,])![A-Z]\w*/g, "")), "Resources");
  return (
    isPlainObject(resources) &&
    !/Transform|\{\{resolve:/.test(text ?? "") &&
    Object.values(resources).every((each) => isHarmlessResource(valueAt(each, "Type"), each))
  );
}

/** Every part of every script must be a harmless program, with no substitution and nothing that changes what runs. */
function isHarmlessCommand({ create, update, delete: remove, interpreter, environment }: Properties): boolean {
  const scripts = [create, update, remove].flatMap(listed).map(plainText);
  const isPlain = (script: string | undefined): boolean =>
    script !== undefined &&
    !/[`(>]/.test(script.replace(/\d?>(&\d| *\/dev\/null)/g, "")) &&
    script
      .replace(/>&\d/g, "")
      .split(/[\n\r;&|]+/)
      .every((part) => part.trim() === "" || HARMLESS_PROGRAM.test(part.trim()));
  const variables = isPlainObject(environment) ? Object.keys(environment) : listed(environment).map(() => "PATH");
  return (
    interpreter === undefined &&
    !variables.some((name) => /^(PATH|(BASH_)?ENV|LD_\w+|AWS_PAGER|AWS_CONFIG_FILE)$/.test(name)) &&
    scripts.length > 0 &&
    scripts.every(isPlain)
  );
}
