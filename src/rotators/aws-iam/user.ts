import type * as Sdk from "@aws-sdk/client-iam";
import { HOUR, MINUTE } from "../../common/duration.js";
import { type AwsLogin, awsClientConfig, isAwsError, withAwsClient } from "../../connectors/aws.js";
import { type Step, TargetRefused, type Usage } from "../../contract/steps.js";
import { lastUse } from "../usage.js";

export interface IamInputs {
  login?: AwsLogin;
  userArn: string;
  region?: string;
}

export interface AccessKey {
  accessKeyId: string;
  secretAccessKey: string;
  createdAt?: string;
}

export type IamStep = Step<IamInputs, AccessKey>;

export interface ListedKey {
  id: string;
  createdAt: number;
}

/** AWS gives no figure for a key's last use. This is the one that it gives for its reports of last access. */
const ASSUMED_LAG: number = 4 * HOUR;
/** IAM records only the first use of a key in such a span. */
const RECORDING_SPAN: number = 15 * MINUTE;
/** Well formed, and no key's. */
const NO_KEY = "AKIALOCKKEEPERDRYRUN";

export const DEFAULT_REGION = "us-east-1";
export const USER_ARN: RegExp = /^arn:aws[a-z-]*:iam::(\d{12}):user\/(?:[!-~]*\/)?([\w+=,.@-]{1,64})$/;

/** The account and the name. IAM ignores a name's case, and a user keeps its identity when its path changes. */
export function userIdentity(arn: string | undefined): string {
  const [, account, name] = USER_ARN.exec(arn ?? "") ?? [];
  return `${account}/${name?.toLowerCase()}`;
}

export async function withUser<T>(step: IamStep, work: (user: IamUser) => Promise<T>): Promise<T> {
  const sdk = await import("@aws-sdk/client-iam");
  const { login, userArn, region = DEFAULT_REGION } = step.inputs;
  return withAwsClient(`IAM user ${userArn}`, sdk.IAMClient, { login, region }, step.host, async (client) => {
    const name = userArn.slice(userArn.lastIndexOf("/") + 1);
    const { User } = await client.send(new sdk.GetUserCommand({ UserName: name }), { abortSignal: step.signal });
    // The API takes a bare name, which would just as well find a namesake in the login's own account.
    if (userIdentity(User?.Arn) !== userIdentity(userArn)) {
      throw new TargetRefused(`login finds ${User?.Arn}, not ${userArn}; give a login to that account`);
    }
    return work(new IamUser(step, sdk, client, name, User?.Tags ?? []));
  });
}

/** The calls that concern one user's keys. */
export class IamUser {
  private readonly options: { abortSignal: AbortSignal };

  constructor(
    private readonly step: IamStep,
    private readonly sdk: typeof Sdk,
    private readonly client: Sdk.IAMClient,
    readonly name: string,
    private readonly tags: Sdk.Tag[],
  ) {
    this.options = { abortSignal: step.signal };
  }

  /** As it was when the user was read. */
  tag(key: string): string | undefined {
    return this.tags.find(({ Key }) => Key === key)?.Value;
  }

  /** The key that signs these calls, whether from `login` or from the machine. */
  async managerKeyId(): Promise<string> {
    return (await this.client.config.credentials()).accessKeyId;
  }

  async setTag(Key: string, Value: string): Promise<void> {
    await this.client.send(new this.sdk.TagUserCommand({ UserName: this.name, Tags: [{ Key, Value }] }), this.options);
  }

  async keys(): Promise<ListedKey[]> {
    const keys: ListedKey[] = [];
    const pages = this.sdk.paginateListAccessKeys({ client: this.client }, { UserName: this.name }, this.options);
    for await (const { AccessKeyMetadata = [] } of pages) {
      keys.push(
        ...AccessKeyMetadata.map((key) => ({ id: String(key.AccessKeyId), createdAt: Number(key.CreateDate) })),
      );
    }
    return keys;
  }

  /** False also when the login may not ask. */
  async wasUsed(AccessKeyId: string): Promise<boolean> {
    try {
      const reply = await this.client.send(new this.sdk.GetAccessKeyLastUsedCommand({ AccessKeyId }), this.options);
      return reply.AccessKeyLastUsed?.LastUsedDate !== undefined;
    } catch (error) {
      if (isAwsError(error, "AccessDenied", "NoSuchEntityException")) return false;
      throw error;
    }
  }

  /** When the key was last used, and on what. IAM keeps no address. */
  async usage(AccessKeyId: string): Promise<Usage> {
    const command = new this.sdk.GetAccessKeyLastUsedCommand({ AccessKeyId });
    let date: string | undefined;
    command.middlewareStack.add(
      (next) => async (request) => {
        const result = await next(request);
        date = (result.response as { headers?: Record<string, string> }).headers?.date;
        return result;
      },
      { step: "build" },
    );
    try {
      const { LastUsedDate, ServiceName, Region } =
        (await this.client.send(command, this.options)).AccessKeyLastUsed ?? {};
      const via = [ServiceName, Region].filter((name) => name && name !== "N/A").join(" in ");
      const uses = lastUse(LastUsedDate?.getTime(), date, { via });
      return {
        uses,
        delay: ASSUMED_LAG + RECORDING_SPAN,
        cannotTell: "IAM may not show a use of the last 4 hours yet",
      };
    } catch (error) {
      if (isAwsError(error, "NoSuchEntityException")) return { uses: [] };
      if (!isAwsError(error, "AccessDenied")) throw error;
      return { uses: [], cannotTell: "login may not ask for a key's last use; allow it iam:GetAccessKeyLastUsed" };
    }
  }

  /** The ARN of the user that has the key, active or not. Nothing if none has, or the login may not ask. */
  async ownerOf(AccessKeyId: string): Promise<string | undefined> {
    try {
      const reply = await this.client.send(new this.sdk.GetAccessKeyLastUsedCommand({ AccessKeyId }), this.options);
      return reply.UserName && this.step.inputs.userArn.replace(/:user\/.*/, `:user/${reply.UserName}`);
    } catch (error) {
      if (isAwsError(error, "AccessDenied", "NoSuchEntityException")) return undefined;
      throw error;
    }
  }

  /** Asks to delete a key that does not exist: IAM checks the right before it looks for the key. */
  async mayDeleteKeys(): Promise<boolean> {
    try {
      const command = new this.sdk.DeleteAccessKeyCommand({ UserName: this.name, AccessKeyId: NO_KEY });
      await this.client.send(command, this.options);
    } catch (error) {
      if (isAwsError(error, "AccessDenied")) return false;
      if (!isAwsError(error, "NoSuchEntityException")) throw error;
    }
    return true;
  }

  async createKey(): Promise<AccessKey> {
    const { login, region = DEFAULT_REGION } = this.step.inputs;
    // The SDK would repeat a request whose reply was lost, and so make a key that nobody has.
    const once = new this.sdk.IAMClient({ ...awsClientConfig({ login, region }, this.step.host), maxAttempts: 1 });
    try {
      const { AccessKey: key } = await once.send(
        new this.sdk.CreateAccessKeyCommand({ UserName: this.name }),
        this.options,
      );
      return {
        accessKeyId: String(key?.AccessKeyId),
        secretAccessKey: String(key?.SecretAccessKey),
        createdAt: (key?.CreateDate ?? new Date()).toISOString(),
      };
    } finally {
      once.destroy();
    }
  }

  async deleteKey(AccessKeyId: string): Promise<void> {
    await this.step.assertHeld();
    try {
      await this.client.send(new this.sdk.DeleteAccessKeyCommand({ UserName: this.name, AccessKeyId }), this.options);
    } catch (error) {
      if (!isAwsError(error, "NoSuchEntityException")) throw error;
    }
  }
}
