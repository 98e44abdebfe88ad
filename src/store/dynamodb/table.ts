import { type AttributeValue, DynamoDB, paginateQuery, waitUntilTableExists } from "@aws-sdk/client-dynamodb";
import { mapLimited } from "../../common/concurrency.js";
import { SECOND } from "../../common/duration.js";
import { chunks } from "../../common/lists.js";
import { awsClientConfig, isAwsError } from "../../connectors/aws.js";
import { trustedHost } from "../../contract/host.js";

/** The most that BatchGetItem takes. */
const BATCH = 100;
/** Single reads under way at once. So many take one round trip too, and no right that a role may lack. */
const AT_ONCE = 16;

export type Item = Record<string, AttributeValue>;

/** The items of one partition from `from` to `to`, both included. */
export interface Slice {
  readonly partition: string;
  readonly from: string;
  readonly to: string;
  readonly reverse?: boolean;
  readonly pageSize?: number;
}

export function itemKey(partition: string, sort: string): Item {
  return { pk: { S: partition }, sk: { S: sort } };
}

/** A table with the string keys `pk` and `sk`. Every read is consistent. */
export class Table {
  readonly #client: DynamoDB;
  /** Sends each request once, for a caller that must know whether an earlier try may have arrived. */
  readonly once: DynamoDB;
  #mayBatch = true;

  constructor(
    readonly name: string,
    region: string | undefined,
  ) {
    const config = awsClientConfig({ region }, trustedHost, 10 * SECOND);
    this.#client = new DynamoDB({ ...config, maxAttempts: 5 });
    this.once = new DynamoDB({ ...config, credentials: this.#client.config.credentials, maxAttempts: 1 });
  }

  async create(): Promise<void> {
    try {
      await this.#client.createTable({
        TableName: this.name,
        BillingMode: "PAY_PER_REQUEST",
        DeletionProtectionEnabled: true,
        AttributeDefinitions: ["pk", "sk"].map((AttributeName) => ({ AttributeName, AttributeType: "S" })),
        KeySchema: [
          { AttributeName: "pk", KeyType: "HASH" },
          { AttributeName: "sk", KeyType: "RANGE" },
        ],
      });
    } catch (error) {
      if (!isAwsError(error, "ResourceInUseException")) throw error;
    }
    const waiter = { client: this.#client, minDelay: 1, maxDelay: 3, maxWaitTime: 120 };
    await waitUntilTableExists(waiter, { TableName: this.name });
  }

  async get(Key: Item): Promise<Item | undefined> {
    return (await this.#client.getItem({ TableName: this.name, Key, ConsistentRead: true })).Item;
  }

  /** Those that exist, in any order. A role without BatchGetItem reads them one by one. */
  async getMany(keys: readonly Item[]): Promise<Item[]> {
    const found = await mapLimited(chunks(keys, BATCH), 4, async (batch) => {
      const { items, rest } = await this.#getBatch(batch);
      return [...items, ...(await mapLimited(rest, AT_ONCE, (key) => this.get(key)))];
    });
    return found.flat().filter((item) => item !== undefined);
  }

  /** `rest` is what it did not read. After throttling, single reads have the SDK's back-off and a batch has none. */
  async #getBatch(Keys: Item[]): Promise<{ items: Item[]; rest: Item[] }> {
    if (Keys.length > AT_ONCE && this.#mayBatch) {
      try {
        const RequestItems = { [this.name]: { Keys, ConsistentRead: true } };
        const { Responses, UnprocessedKeys } = await this.#client.batchGetItem({ RequestItems });
        return { items: Responses?.[this.name] ?? [], rest: UnprocessedKeys?.[this.name]?.Keys ?? [] };
      } catch (error) {
        if (!isAwsError(error, "AccessDeniedException")) throw error;
        this.#mayBatch = false;
      }
    }
    return { items: [], rest: Keys };
  }

  async put(item: Item): Promise<void> {
    await this.#client.putItem({ TableName: this.name, Item: item });
  }

  async delete(Key: Item): Promise<void> {
    await this.#client.deleteItem({ TableName: this.name, Key });
  }

  async *query({ partition, from, to, reverse, pageSize }: Slice): AsyncGenerator<Item> {
    const pages = paginateQuery(
      { client: this.#client, pageSize },
      {
        TableName: this.name,
        KeyConditionExpression: "pk = :partition AND sk BETWEEN :from AND :to",
        ExpressionAttributeValues: { ":partition": { S: partition }, ":from": { S: from }, ":to": { S: to } },
        ScanIndexForward: !reverse,
        ConsistentRead: true,
      },
    );
    for await (const { Items = [] } of pages) yield* Items;
  }

  close(): void {
    this.#client.destroy();
    this.once.destroy();
  }
}

/** A key's first segment, with its slash. */
export function partitionOf(key: string): string {
  return key.slice(0, key.indexOf("/") + 1) || key;
}

export function recordKey(key: string): Item {
  return itemKey(partitionOf(key), key);
}
