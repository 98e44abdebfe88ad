// What a program leaves in a policy where it had no value, as after a look-up that has no answer offline.
import { knownText, UNKNOWN } from "../stack.js";

/** Stands for that value. It has the form of a policy variable, so it is in doubt wherever it could matter. */
export const BLANK: string = `\${a value that is not known}`;

/** What a program gets for an encrypted setting. */
export const SECRET_STAND_IN = "secret-stand-in";

const STAND_INS = RegExp(`${SECRET_STAND_IN}|${UNKNOWN}`, "g");
const TRACE = /(?<![A-Za-z0-9])undefined(?![A-Za-z0-9])|\[secret\]|\[object \w+\]|Calling \[to(String|JSON)\][\s\S]*/g;
/** Anyone, an account, someone in one, CloudFront's identities, or what is left of a deleted role or user. */
const AWS_PRINCIPAL = /^(\*|\d{12}|arn:[\w-]+:(iam|sts)::(\d{12}|cloudfront):.+|A[A-Z0-9]{15,})$/;

export function withBlanks(text: string): string {
  const marked = text.replace(STAND_INS, () => BLANK).replace(TRACE, () => BLANK);
  // What starts with a blank has no fields to compare.
  return marked.startsWith(BLANK) ? BLANK : marked;
}

/** Whether a secret, an unknown value or a trace of a missing one is anywhere in it. */
export function holdsBlank(value: unknown): boolean {
  if (typeof value === "string") return withBlanks(value).includes(BLANK);
  return typeof value === "object" && value !== null && Object.values(value).some(holdsBlank);
}

/** A text that is known in full. */
export function plainText(value: unknown): string | undefined {
  return holdsBlank(value) ? undefined : knownText(value);
}

/** What could be no ARN stands where one was meant. API Gateway alone has a short form. */
export function asResource(pattern: string): string {
  return /^(arn:|[*?]|\$\{|a[rn]*\*|execute-api:)/.test(pattern) ? pattern : BLANK;
}

/** Whether a `Principal` element fails to say whom it is for. */
export function hasBlankPrincipal(principals: Record<string, string[]>): boolean {
  const ids = Object.values(principals).flat();
  return (
    ids.length === 0 ||
    ids.some((id) => id.includes(BLANK)) ||
    (principals.AWS ?? []).some((id) => !AWS_PRINCIPAL.test(id))
  );
}
