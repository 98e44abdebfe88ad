import { CreateAccessKeyCommand, UpdateAccessKeyCommand } from "@aws-sdk/client-iam";
import { describe, expect } from "vitest";
import { PERMISSION_GROUPS } from "../../support/cloudflare.js";
import { describeWith } from "../../support/services.js";
import { awsIamTarget } from "../targets/aws-iam.js";
import { cloudflareTarget, policy } from "../targets/cloudflare.js";
import { END_SESSIONS, ENVIRONMENT, itMeetsEach, REVOKE, ROTATE } from "./table.js";

describeWith(["sandbox"], "aws-iam in hostile settings", (env) => {
  itMeetsEach(
    () => awsIamTarget(env),
    [
      {
        name: "someone else's key in the second slot",
        rotations: 1,
        async arrange({ iam, UserName, older }) {
          const { AccessKey: key } = await iam.send(new CreateAccessKeyCommand({ UserName }));
          older.push({ accessKeyId: key!.AccessKeyId, secretAccessKey: key!.SecretAccessKey });
        },
        passes: ({ revoke }) => revoke === true,
      },
      {
        name: "a key that is inactive for now",
        commands: [REVOKE],
        arrange: ({ iam, UserName, older }) =>
          iam.send(new UpdateAccessKeyCommand({ UserName, AccessKeyId: older[1].accessKeyId, Status: "Inactive" })),
        passes: true,
      },
      {
        name: "sessions that cannot be ended",
        commands: [END_SESSIONS],
        passes: false,
        failsLate: true,
        says: /STS has issued.*aws:TokenIssueTime/,
        async after({ older, works, keeper }) {
          expect(await Promise.all(older.map(works))).toEqual([false, false]);
          expect((await keeper.rotate(ENVIRONMENT, { resolve: "forget" })).ok).toBe(true);
          expect((await keeper.rotate(ENVIRONMENT)).ok).toBe(true);
        },
      },
      {
        name: "a login that has lost the right to delete keys",
        commands: [ROTATE],
        arrange: ({ fail }) => fail("DeleteAccessKey", "denied", "denied", "denied"),
        passes: false,
        says: /iam:DeleteAccessKey/,
      },
      {
        name: "a login that may not delete keys",
        commands: [REVOKE],
        rotations: 1,
        arrange: ({ fail }) => fail("DeleteAccessKey", "denied", "denied"),
        passes: false,
        says: /iam:DeleteAccessKey/,
      },
    ],
  );
});

describe("cloudflare in hostile settings", () => {
  itMeetsEach(
    () => cloudflareTarget({ ownedByUser: true }),
    [
      {
        name: "a token that is disabled for now",
        commands: [END_SESSIONS],
        arrange: ({ api }) => Object.assign(api.tokens.at(-1)!, { status: "disabled" }),
        passes: true,
        after: async ({ live }) => expect(await live()).toHaveLength(1),
      },
      {
        name: "a full quota",
        commands: [ROTATE],
        arrange({ api, owner }) {
          while (api.tokens.length < 50) api.add(owner, "other", [policy(PERMISSION_GROUPS.r2Write)]);
        },
        passes: false,
        says: /quota is 50/,
      },
      {
        name: "a manager that may only read tokens",
        commands: [ROTATE],
        arrange({ api }) {
          const [own] = api.tokens[0]!.policies;
          own.permission_groups = [{ ...PERMISSION_GROUPS.tokensWrite, name: "API Tokens Read" }];
        },
        passes: false,
        says: /may not write tokens/,
      },
    ],
  );
});
