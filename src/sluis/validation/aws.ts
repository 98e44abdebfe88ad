// Rules for plain values that name things in AWS. The components' own forms of them also accept an Output.
import {
  FUNCTION_NAME_PATTERN,
  INSTANCE_PATTERN,
  isSeeded,
  type Place,
  RESERVED_INSTANCES,
  SEEDED_PATTERNS,
} from "../facts/index.js";
import { type Rule, refine, textThat } from "./rules.js";

const ACCOUNT = "111122223333";
const REGION = "us-east-1";
const SSO_PATH = "aws-reserved/sso.amazonaws.com/";

/** The place of a stand-in ARN. No region has a shorter name, so a draft never overstates a policy's size. */
export const STAND_IN_PLACE: Place = { region: REGION, accountId: ACCOUNT };

export const region: Rule<string> = textThat("an AWS region such as eu-central-1", /^[a-z][a-z0-9-]*\d$/, REGION);
export const accountId: Rule<string> = textThat("an AWS account id: a string of 12 digits", /^\d{12}$/, ACCOUNT);

export const instance: Rule<string> = refine(
  textThat("at most 32 lower-case letters, digits and dashes, with no dash first or last", INSTANCE_PATTERN),
  (name) =>
    RESERVED_INSTANCES.includes(name) ? `may not be ${RESERVED_INSTANCES.join(", ")}; choose another name` : undefined,
);

export const functionName: Rule<string> = textThat(
  "1 to 64 letters, digits, dashes and underscores",
  FUNCTION_NAME_PATTERN,
);
export const tableName: Rule<string> = textThat(
  "3 to 255 letters, digits, dots, dashes and underscores",
  /^[\w.-]{3,255}$/,
);
export const bucketName: Rule<string> = textThat(
  "a bucket name: 3 to 63 lower-case letters, digits, dots and dashes",
  /^(?!.*\.\.)[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$/,
  "bucket",
);
export const folderPrefix: Rule<string> = textThat(
  "a prefix that ends with / and does not start with one, with no wildcard",
  /^[^/*?$][^*?$]*\/$/,
);

export const seededAddress: Rule<string> = textThat(
  `an address that an operator seeds, with no wildcard: ${SEEDED_PATTERNS.join(", ")}`,
  isSeeded,
);

/** One resource of a service, with no wildcard. `resource` is a pattern for the start of the ARN's last part. */
export function arnOf(what: string, service: string, resource: string, example: string): Rule<string> {
  const pattern = new RegExp(`^arn:aws:${service}:[a-z0-9-]*:(\\d{12}|aws)?:${resource}[^*?\\s]+$`);
  const place = { s3: ":", iam: `:${ACCOUNT}` }[service] ?? `${REGION}:${ACCOUNT}`;
  return textThat(`the ARN of ${what}, with no wildcard`, pattern, `arn:aws:${service}:${place}:${example}`);
}

export const keyArn: Rule<string> = arnOf("a KMS key (not of an alias)", "kms", "key/", `key/${"0".repeat(36)}`);
export const roleArn: Rule<string> = arnOf("an IAM role", "iam", "role/", "role/name");
export const queueArn: Rule<string> = arnOf("an SQS queue", "sqs", "", "queue");
export const bucketArn: Rule<string> = arnOf("an S3 bucket", "s3", "", "bucket");

/** Why an ARN cannot name a key administrator or a break-glass role, if it cannot. */
function rolePatternProblem(arn: string): string | undefined {
  const [, path = "", name] = /^arn:aws:iam::\d{12}:role\/(\S*\/)?([^/\s]+)$/.exec(arn) ?? [];
  if (name === undefined) return "must be the ARN of an IAM role; an account root, a user or a session will not do";
  if (arn.includes("?")) return "may not hold a ?; spell the role's name out";
  if (path.includes("*") && path !== `${SSO_PATH}*/`) {
    return `may have a * in its path only as ${SSO_PATH}*/; spell the path out`;
  }
  if (name.includes("*") && name.replaceAll("*", "").length < 4) {
    return "matches too many roles; give at least 4 characters of the name, with a * only for the hash of an SSO role";
  }
  return undefined;
}

/** A role's ARN in which the hash of an SSO role's name may be `*`. */
export const rolePattern: Rule<string> = refine(
  textThat("the ARN of an IAM role", undefined, `arn:aws:iam::${ACCOUNT}:role/name`),
  rolePatternProblem,
);
