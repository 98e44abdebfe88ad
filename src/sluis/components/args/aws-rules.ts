import type * as pulumi from "@pulumi/pulumi";
import { parseDuration } from "../../../common/duration.js";
import * as plain from "../../validation/aws.js";
import { anyText, integer, list, oneOf, type Rule, record, refine, textThat } from "../../validation/rules.js";
import { orOutput } from "./argument-rules.js";

// The rules for AWS's names in a component's arguments. Those that are commonly another resource's output accept an Output.

export {
  accountId,
  bucketName,
  folderPrefix,
  functionName,
  instance,
  region,
  STAND_IN_PLACE,
  seededAddress,
  tableName,
} from "../../validation/aws.js";

export const lockMode: Rule<"GOVERNANCE" | "COMPLIANCE"> = oneOf(["GOVERNANCE", "COMPLIANCE"]);
/** S3 locks an object for at most 100 years. */
export const lockDays: Rule<number> = integer(1, 36_500);
export const memoryMb: Rule<number> = integer(128, 10_240);
export const zipLocation: Rule<string> = textThat("a path or an https URL");
export const yamlText: Rule<string> = textThat("the text of a YAML document");
export const clusterName: Rule<pulumi.Input<string>> = orOutput(textThat("the name of an EKS cluster"));
export const namespace: Rule<string> = textThat(
  "a Kubernetes namespace, with no wildcard",
  /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/,
);
export const serviceAccount: Rule<string> = textThat(
  "a ServiceAccount's name, with no wildcard",
  /^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$/,
);
export const sha256: Rule<string> = textThat("a SHA-256 digest: 64 hex digits", /^[0-9a-fA-F]{64}$/);

/** AWS tags by name. */
export type Tags = pulumi.Input<Record<string, pulumi.Input<string>>>;

export const tags: Rule<Tags> = orOutput(record(orOutput(anyText)));

export const duration: Rule<string> = textThat("a duration such as 15m or 720h", (value) => {
  try {
    return parseDuration(value, "it") > 0;
  } catch {
    return false;
  }
});

export const keyAlias: Rule<string> = textThat(
  "the alias of a customer key, alias/<name>: not an ARN, a key id or alias/aws/...",
  /^alias\/(?!aws\/)[\w/-]{1,250}$/,
);

export const httpsEndpoint: Rule<string> = textThat(
  "an https URL with no user, query or fragment",
  (value) => /^https:\/\/[^\s/@?#]+(\/[^\s?#]*)?$/.test(value) && URL.canParse(value),
  "https://example.com",
);

export const scheduleExpression: Rule<string> = textThat("a schedule: rate(...) or cron(...)", /^(rate|cron)\(.+\)$/);

export const alarmActionArns: Rule<pulumi.Input<string>[]> = refine(
  list(orOutput(textThat("an ARN", /^arn:\S+$/))),
  (arns) => (arns.length > 5 ? "has more than the five actions that CloudWatch allows; notify one topic" : undefined),
);

/** The periods that CloudWatch Logs offers; 0 keeps logs for ever. */
export const logRetentionDays: Rule<number> = oneOf([
  0, 1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653,
]);

/** The ARN of one resource of a service, or an Output of it. */
export function arnOf(...kind: Parameters<typeof plain.arnOf>): Rule<pulumi.Input<string>> {
  return orOutput(plain.arnOf(...kind));
}

export const keyArn: Rule<pulumi.Input<string>> = orOutput(plain.keyArn);
export const roleArn: Rule<pulumi.Input<string>> = orOutput(plain.roleArn);
export const rolePattern: Rule<pulumi.Input<string>> = orOutput(plain.rolePattern);
/** For a condition on `aws:PrincipalArn`, where `*` and `?` match. */
export const principalPattern: Rule<pulumi.Input<string>> = orOutput(
  textThat(
    "the ARN of an IAM role or user",
    /^arn:aws:iam::\d{12}:(root|(role|user)\/\S+)$/,
    `arn:aws:iam::${plain.STAND_IN_PLACE.accountId}:role/name`,
  ),
);
export const principalArn: Rule<pulumi.Input<string>> = arnOf(
  "an IAM role or user",
  "iam",
  "(role|user)/",
  "role/name",
);
export const trustedArn: Rule<pulumi.Input<string>> = arnOf(
  "an IAM role, user or account",
  "iam",
  "(?=role/|user/|root$)",
  "role/name",
);
export const clusterArn: Rule<pulumi.Input<string>> = arnOf("an EKS cluster", "eks", "cluster/", "cluster/name");
export const policyArn: Rule<pulumi.Input<string>> = arnOf("an IAM policy", "iam", "policy/", "policy/name");
export const queueArn: Rule<pulumi.Input<string>> = orOutput(plain.queueArn);
export const tableArn: Rule<pulumi.Input<string>> = arnOf("a DynamoDB table", "dynamodb", "table/", "table/name");
export const bucketArn: Rule<pulumi.Input<string>> = orOutput(plain.bucketArn);
export const layerArn: Rule<pulumi.Input<string>> = arnOf("a Lambda layer version", "lambda", "layer:", "layer:name:1");
export const certificateArn: Rule<pulumi.Input<string>> = arnOf(
  "an ACM certificate",
  "acm",
  "certificate/",
  "certificate/id",
);
export const codeSigningConfigArn: Rule<pulumi.Input<string>> = arnOf(
  "a code signing configuration",
  "lambda",
  "code-signing-config:",
  "code-signing-config:id",
);
