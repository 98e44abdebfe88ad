// What AWS would answer when a resource is made. An attribute that is not given here stays unknown, as in a preview.

import { createHash } from "node:crypto";
import { defined, isPlainObject } from "../../../common/json.js";
import { bucketArn, functionArn, type Place, queueArn, queueUrl, regionalArn, ssmArn } from "../../facts/index.js";
import { SECRET_STAND_IN } from "../iam/blanks.js";
import { knownText, type Properties, SECRET, shortType, UNKNOWN } from "../stack.js";

interface Made {
  /** The physical name: the input, or one made up as Pulumi would. */
  name: string;
  inputs: Properties;
  place: Place;
  /** 64 hexadecimal digits that are the same in every run. */
  hex: string;
  arn(service: string, resource: string): string;
}

function iam(kind: string): (made: Made) => Properties {
  return ({ name, inputs, place }) => ({
    arn: `arn:aws:iam::${place.accountId}:${kind}${knownText(inputs.path) ?? "/"}${name}`,
  });
}

function named(service: string, prefix: string): (made: Made) => Properties {
  return ({ name, arn }) => ({ arn: arn(service, prefix + name) });
}

function uuid(hex: string): string {
  return hex.replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, "$1-$2-$3-$4-$5");
}

function filler({ inputs, hex }: Made, lengthKey: string = "length"): Buffer {
  return Buffer.alloc(Number(inputs[lengthKey]) || 0, hex, "hex");
}

function letters(made: Made): Properties {
  return { result: filler(made).toString("hex").slice(0, Number(made.inputs.length)) };
}

const ATTRIBUTES: Record<string, (made: Made) => Properties> = {
  "acm.Certificate": ({ arn, hex, inputs: { domainName } }) => ({
    arn: arn("acm", `certificate/${uuid(hex)}`),
    domainValidationOptions: [
      {
        domainName,
        resourceRecordName: `_${hex.slice(0, 32)}.${domainName}.`,
        resourceRecordType: "CNAME",
        resourceRecordValue: `_${hex.slice(32)}.acm-validations.aws.`,
      },
    ],
  }),
  "apigateway.RestApi": ({ arn, hex, place: { region } }) => {
    const id = hex.slice(0, 10);
    return { id, arn: `arn:aws:apigateway:${region}::/restapis/${id}`, executionArn: arn("execute-api", id) };
  },
  "apigatewayv2.Api": ({ arn, hex, place: { region } }) => {
    const id = hex.slice(0, 10);
    return {
      id,
      arn: `arn:aws:apigateway:${region}::/apis/${id}`,
      executionArn: arn("execute-api", id),
      apiEndpoint: `https://${id}.execute-api.${region}.amazonaws.com`,
    };
  },
  "apigatewayv2.DomainName": ({ inputs: { domainName, domainNameConfiguration: given }, hex, place }) => ({
    id: domainName,
    domainNameConfiguration: {
      ...(isPlainObject(given) && given),
      targetDomainName: `d-${hex.slice(0, 10)}.execute-api.${place.region}.amazonaws.com`,
      hostedZoneId: `Z${hex.slice(0, 13).toUpperCase()}`,
    },
  }),
  "cloudfront.OriginAccessIdentity": ({ hex }) => {
    const id = `E${hex.slice(0, 13).toUpperCase()}`;
    return {
      id,
      iamArn: `arn:aws:iam::cloudfront:user/CloudFront Origin Access Identity ${id}`,
      cloudfrontAccessIdentityPath: `origin-access-identity/cloudfront/${id}`,
    };
  },
  "cloudwatch.EventRule": named("events", "rule/"),
  "cloudwatch.LogGroup": named("logs", "log-group:"),
  "cloudwatch.MetricAlarm": named("cloudwatch", "alarm:"),
  "cloudformation.Stack": ({ name, arn, hex }) => ({ id: arn("cloudformation", `stack/${name}/${uuid(hex)}`) }),
  "cloudwatch.EventBus": named("events", "event-bus/"),
  "dynamodb.Table": ({ name, arn }) => ({
    arn: arn("dynamodb", `table/${name}`),
    streamArn: arn("dynamodb", `table/${name}/stream/2000-01-01T00:00:00.000`),
  }),
  "ec2.Instance": ({ arn, hex }) => ({
    id: `i-${hex.slice(0, 17)}`,
    arn: arn("ec2", `instance/i-${hex.slice(0, 17)}`),
  }),
  "batch.JobDefinition": ({ name, arn }) => ({ arn: arn("batch", `job-definition/${name}:1`) }),
  "elasticbeanstalk.Environment": ({ name, arn, inputs }) => ({
    arn: arn("elasticbeanstalk", `environment/${inputs.application}/${name}`),
  }),
  "amplify.App": ({ arn, hex }) => ({ id: `d${hex.slice(0, 13)}`, arn: arn("amplify", `apps/d${hex.slice(0, 13)}`) }),
  "glue.DevEndpoint": named("glue", "devEndpoint/"),
  "sfn.StateMachine": named("states", "stateMachine:"),
  "eks.Cluster": named("eks", "cluster/"),
  "iam.Policy": (made) => ({ ...iam("policy")(made), id: iam("policy")(made).arn }),
  "iam.Group": iam("group"),
  "iam.InstanceProfile": iam("instance-profile"),
  "iam.OpenIdConnectProvider": ({ inputs, place }) => {
    const arn = `arn:aws:iam::${place.accountId}:oidc-provider/${String(inputs.url).replace("https://", "")}`;
    return { arn, id: arn };
  },
  "iam.SamlProvider": iam("saml-provider"),
  "iam.Role": iam("role"),
  "iam.User": iam("user"),
  "identitystore.Group": ({ hex }) => ({ groupId: uuid(hex) }),
  "identitystore.User": ({ hex }) => ({ userId: uuid(hex) }),
  "kms.Alias": ({ name, arn, inputs }) => {
    const key = knownText(inputs.targetKeyId);
    return { arn: arn("kms", name), targetKeyArn: key && (key.startsWith("arn:") ? key : arn("kms", `key/${key}`)) };
  },
  "kms.Key": ({ arn, hex }) => ({ id: uuid(hex), keyId: uuid(hex), arn: arn("kms", `key/${uuid(hex)}`) }),
  "lambda.Alias": ({ name, inputs, place }) => {
    const owner = knownText(inputs.functionName);
    return { arn: owner && `${owner.startsWith("arn:") ? owner : functionArn(place, owner)}:${name}` };
  },
  "lambda.CodeSigningConfig": ({ arn, hex }) => ({ arn: arn("lambda", `code-signing-config:csc-${hex.slice(0, 17)}`) }),
  "lambda.Function": ({ name, place }) => {
    const arn = functionArn(place, name);
    const invokeArn = `arn:aws:apigateway:${place.region}:lambda:path/2015-03-31/functions/${arn}/invocations`;
    return { arn, invokeArn, qualifiedArn: `${arn}:1`, version: "1", lastModified: "2000-01-01T00:00:00.000+0000" };
  },
  "lambda.LayerVersion": ({ arn, inputs }) => {
    const layerArn = arn("lambda", `layer:${inputs.layerName}`);
    return { layerArn, arn: `${layerArn}:1`, version: "1" };
  },
  "rds.Cluster": (made) => ({
    ...named("rds", "cluster:")(made),
    clusterResourceId: `cluster-${made.hex.slice(0, 26)}`,
  }),
  "rds.Instance": (made) => ({ ...named("rds", "db:")(made), resourceId: `db-${made.hex.slice(0, 26)}` }),
  "s3.Bucket": ({ name }) => ({ bucket: name, arn: bucketArn(name) }),
  "s3.BucketObjectv2": ({ hex }) => ({ versionId: hex.slice(0, 32) }),
  "scheduler.Schedule": ({ name, arn, inputs }) => ({
    arn: arn("scheduler", `schedule/${knownText(inputs.groupName) ?? "default"}/${name}`),
  }),
  "secretsmanager.Secret": ({ name, arn, hex }) => ({
    arn: arn("secretsmanager", `secret:${name}-${hex.slice(0, 6)}`),
  }),
  "sns.Topic": named("sns", ""),
  "sqs.Queue": ({ name, place }) => ({
    id: queueUrl(place, name),
    url: queueUrl(place, name),
    arn: queueArn(place, name),
  }),
  "ssoadmin.PermissionSet": ({ hex, inputs }) => ({
    arn: `arn:aws:sso:::permissionSet/${String(inputs.instanceArn).split("/").at(-1)}/ps-${hex.slice(0, 16)}`,
  }),
  "ssm.Parameter": ({ name, place }) => ({ arn: ssmArn(place, name.replace(/^\/?/, "/")), version: 1 }),
  "random:index/randomBytes:RandomBytes": (made) => ({
    base64: filler(made).toString("base64"),
    hex: filler(made).toString("hex"),
  }),
  "random:index/randomId:RandomId": (made) => ({
    hex: (knownText(made.inputs.prefix) ?? "") + filler(made, "byteLength").toString("hex"),
  }),
  "random:index/randomPassword:RandomPassword": letters,
  "random:index/randomString:RandomString": letters,
  "random:index/randomUuid:RandomUuid": ({ hex }) => ({ result: uuid(hex) }),
};

/** Their resources are told apart by their ARNs, so only those that really have one get one. */
const SPELLED_OUT = ["apigatewayv2", "dynamodb", "iam", "kms", "lambda", "s3", "sqs", "ssm"];

/** The outputs that are not inputs, with `id`. `seed` tells resources apart. */
export function attributesOf(
  type: string,
  logicalName: string,
  seed: string,
  inputs: Properties,
  place: Place,
): Properties {
  const short = shortType(type);
  const hex = createHash("sha256").update(seed).digest("hex");
  const [nameKey, prefixKey] = short === "s3.Bucket" ? ["bucket", "bucketPrefix"] : ["name", "namePrefix"];
  const naming = [inputs[nameKey], inputs[prefixKey], short.startsWith("iam.") && inputs.path];
  if (naming.includes(UNKNOWN)) return {};
  // A made-up name in the place of a secret one would pass for the real one in every ARN.
  const prefix = naming.includes(SECRET) ? `${SECRET_STAND_IN}-` : (knownText(inputs[prefixKey]) ?? `${logicalName}-`);
  const name = (!naming.includes(SECRET) && knownText(inputs[nameKey])) || prefix + hex.slice(0, 7);
  const arn = (service: string, resource: string): string => regionalArn(service, place, resource);
  const own = Object.hasOwn(ATTRIBUTES, short) ? ATTRIBUTES[short]?.({ name, inputs, place, hex, arn }) : undefined;
  // Any other resource gets an ARN of the usual shape, so that a policy which names it can be read.
  const [, service = "", kind = ""] = (type.startsWith("aws:") && /^(\w+)\.(\w+)$/.exec(short)) || [];
  const path = `${kind.replace(/\B([A-Z])/g, "-$1").toLowerCase()}/${name}`;
  const usual = service && !own && !SPELLED_OUT.includes(service) && { arn: arn(service, path) };
  const all = { id: name, ...usual, ...(type.startsWith("aws:") && { [nameKey]: name, region: place.region }), ...own };
  return defined(all);
}
