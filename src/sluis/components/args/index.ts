import * as general from "../../validation/rules.js";
import * as argument from "./argument-rules.js";
import * as aws from "./aws-rules.js";

export { forUser, rethrow, withoutStack } from "../../validation/findings.js";
export type { Infer, Retyped, Rule } from "../../validation/rules.js";
export { checkArgs } from "./check.js";
export { warnDeprecated } from "./deprecation.js";
export { draft, expecting, isPending, known, type Resolved, replacePending, whenResolved } from "./pending.js";
export { checkPolicySize } from "./policy-size.js";
export { Refusals } from "./refusals.js";

/** Every rule, as in `is.required(is.list(is.roleArn))`. */
export const is: typeof general & typeof argument & typeof aws = { ...general, ...argument, ...aws };
