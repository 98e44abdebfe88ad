import * as pulumi from "@pulumi/pulumi";
import { known } from "../args/index.js";
import { warnOfDeprecated } from "./deprecated/args.js";
import type { LambdaPlan } from "./plan.js";

/** What is accepted, since a stack may rely on it, but is likely to hurt. */
export function warnAbout(lambda: pulumi.Resource, { args, estate, deployment }: LambdaPlan): void {
  warnOfDeprecated(lambda, args);
  const warn = (message: string): void => void pulumi.log.warn(message, lambda);
  if (args.functionNamePrefix === undefined) {
    warn(
      'functionNamePrefix defaults to "sluis", so a second installation in this account would clash on the scheduler\'s ' +
        `role and the schedules. Set it to "sluis-${estate.instance}" in a new stack, or to "sluis" to keep these names.`,
    );
  }
  if (deployment.isTickUnknown && !args.cloudflareRotation?.disabled) {
    warn(
      "cloudflareRotation.rate is not an interval, so nothing has checked that a stored preset is replaced before it " +
        "expires. Set installation.cloudflare.tick to the longest time between two runs.",
    );
  }
  const { installation, storage } = args;
  if (installation === undefined || storage.external || installation.adapters?.blobs) return;
  const [granted, named] = [known(storage.bucketName), installation.aws?.bucket];
  if (named === undefined) {
    warn("installation.aws.bucket is not set, so the documents name no blob store. Set it to the storage's bucket.");
  } else if (granted !== undefined && granted !== named) {
    warn(`installation.aws.bucket is ${named}, but the roles may use only ${granted}. Make the two the same.`);
  }
}
