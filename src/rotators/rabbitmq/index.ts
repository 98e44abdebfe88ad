import { LockkeeperError, messageOf } from "../../common/errors.js";
import { bareHostname, CA_CERTIFICATES, HTTP_URL } from "../../connectors/http.js";
import { isLoopback } from "../../connectors/loopback.js";
import { blocker, type Finding, warning } from "../../contract/finding.js";
import type { Rotator } from "../../contract/plugin.js";
import { signInFailureOf, TargetRefused } from "../../contract/steps.js";
import { inputsNaming, type PartialInputs, ROTATE_USERS_SCHEMA, rotatedUsers, twoUserFaults } from "../database.js";
import { refusalFor } from "../findings.js";
import { LOGIN_SCHEMA, type Login, NAME_SCHEMA } from "../login.js";
import { userClaim } from "../server.js";
import { defineTwoUserRotator, type Manager } from "../two-users.js";
import { waitUntil, whenNotBusy } from "../waiting.js";
import { Api, type RabbitInputs, type RabbitStep, urlsOf } from "./api.js";
import { RabbitSessions } from "./sessions.js";
import {
  compareUsers,
  createCommand,
  faultsOf,
  holds,
  type RabbitUser,
  readUser,
  setTags,
  writeUser,
} from "./users.js";

interface Node {
  name: string;
  running?: boolean;
  partitions?: string[];
}

const NODE_FIX = "start each node that is down, or remove it with rabbitmqctl forget_cluster_node";

export const rabbitmq: Rotator = defineTwoUserRotator<RabbitInputs, RabbitUser>({
  description: "The passwords of two RabbitMQ users, in turn.",
  example: `values:
  queue:
    fn::rotate::rabbitmq:
      inputs:
        broker:
          url: https://rabbit.example.com:15671
          vhost: shop
          managingUser:
            username: lockkeeper
            password:
              fn::secret: change-me
        rotateUsers:
          username1: app_a
          username2: app_b
  environmentVariables:
    AMQP_USERNAME: \${queue.current.username}
    AMQP_PASSWORD: \${queue.current.password}
`,
  inputs: {
    type: "object",
    properties: {
      broker: {
        type: "object",
        description: "A node of the broker, and how to sign in to it.",
        properties: {
          url: { ...HTTP_URL, description: "The management API, such as https://rabbit.example.com:15671." },
          vhost: { ...NAME_SCHEMA, default: "/", description: "A virtual host in which both users must have rights." },
          managingUser: { ...LOGIN_SCHEMA, description: "An administrator, who changes the passwords." },
          verifyAt: {
            type: "array",
            items: HTTP_URL,
            description: "The management API of further nodes, at which a password must work before it is served.",
          },
          ca: CA_CERTIFICATES,
          cert: { type: "string", description: "A client certificate, in PEM." },
          key: { type: "string", secret: true, description: "Its private key, in PEM." },
          allowHttp: { type: "boolean", default: false, description: "Send passwords unencrypted to another machine." },
        },
        required: ["url", "managingUser"],
        rotateOnly: ["managingUser"],
        additionalProperties: false,
      },
      rotateUsers: ROTATE_USERS_SCHEMA,
    },
    required: ["broker", "rotateUsers"],
    additionalProperties: false,
  },
  check: faults,
  claim,
  managerOf: ({ broker }: RabbitInputs): Login => broker.managingUser,
  connectionFix:
    "check that broker.url is the management API, that it can be reached from here, and broker.managingUser",
  removesPasswords: true,

  async signIn(step: RabbitStep, login: Login): Promise<void> {
    for (const url of urlsOf(step.inputs.broker)) await new Api(step, url, login).signIn();
  },

  async asManager<T>(step: RabbitStep, work: (manager: Manager<RabbitUser>) => Promise<T>): Promise<T> {
    const { url, vhost = "/" } = step.inputs.broker;
    const api = await asAdministrator(step, url);
    const sessions = new RabbitSessions(step, api);
    return work({
      read: readUser.bind(undefined, api),
      holds,
      write: writeUser.bind(undefined, api),
      release: ({ username, tags }: RabbitUser): string => `${setTags(username, tags)};`,
      create: createCommand,
      obstacles: obstacles.bind(undefined, step, api),
      faultsOf: faultsOf.bind(undefined, api, vhost),
      compare: compareUsers.bind(undefined, api),
      awaitReplicas: awaitNodes.bind(undefined, step, api),
      confirmEnded: awaitRefusal.bind(undefined, step),
      usage: sessions.usage.bind(sessions),
      sessions,
    });
  },
});

async function asAdministrator(step: RabbitStep, url: string): Promise<Api> {
  const { managingUser } = step.inputs.broker;
  const api = new Api(step, url, managingUser);
  const tags = await whenNotBusy(step, () => api.signIn());
  if (tags.includes("administrator")) return api;
  const fix = setTags(managingUser.username, [...tags, "administrator"]);
  throw refusalFor(blocker(`the manager "${managingUser.username}" lacks the tag administrator`, fix));
}

/** What `--force` and a revocation cannot pass either, since the new password could not be served. */
async function obstacles(step: RabbitStep, api: Api): Promise<Finding[]> {
  const { vhost = "/", verifyAt = [] } = step.inputs.broker;
  const found: Finding[] = [];
  if (!(await api.get(["vhosts", vhost], { columns: "name" }))) {
    found.push(blocker(`there is no virtual host "${vhost}"`, "correct broker.vhost"));
  }
  const nodes = await nodesOf(api);
  if (nodes.filter(isDown).length >= nodes.length / 2) {
    const flags = await api.list<{ name: string; state: string }>(["feature-flags"], { columns: "name,state" });
    if (flags.some(({ name, state }) => name === "khepri_db" && state === "enabled")) {
      found.push(blocker("no majority of the nodes is running, so the cluster takes no change to a user", NODE_FIX));
    }
  }
  const clusterOf = async (node: Api): Promise<unknown> =>
    (await node.get<{ value: string }>(["global-parameters", "internal_cluster_id"]))?.value;
  for (const [index, url] of verifyAt.entries()) {
    try {
      const node = await asAdministrator(step, url);
      if ((await clusterOf(node)) === (await clusterOf(api))) continue;
      throw new TargetRefused(`${node.origin} belongs to another cluster than ${api.origin}`);
    } catch (error) {
      found.push(blocker(messageOf(error), `correct broker.verifyAt[${index}], or start that node`));
    }
  }
  return found;
}

/** A cluster copies its users to every node that is running. Those in `verifyAt` are asked whether they have them. */
async function awaitNodes(step: RabbitStep, api: Api): Promise<Finding[]> {
  const { verifyAt = [], managingUser } = step.inputs.broker;
  const nodes = await nodesOf(api);
  const found = [
    ...nodes
      .filter(isDown)
      .map(({ name }) =>
        (step.revoke ? blocker : warning)(
          `the node ${name} is down or cut off, and keeps its old passwords until it is back`,
          NODE_FIX,
        ),
      ),
    ...nodes
      .filter(({ partitions }) => partitions?.length)
      .map(({ name }) =>
        blocker(
          `the node ${name} reports a partition, whose healing may undo a change of password`,
          "end the partition",
        ),
      ),
  ];
  const hashesAt = async (node: Api): Promise<string> =>
    (await Promise.all(rotatedUsers(step.inputs).map((name) => readUser(node, name))))
      .map((user) => user?.stamp)
      .join();
  const looks = verifyAt.map(async (url): Promise<Finding[]> => {
    const node = new Api(step, url, managingUser);
    try {
      if (await waitUntil(step, async () => (await hashesAt(node)) === (await hashesAt(api)))) return [];
      return [blocker(`${node.origin} has other passwords than ${api.origin}`, "let that node catch up")];
    } catch (error) {
      return [blocker(messageOf(error), "start that node")];
    }
  });
  return [...found, ...(await Promise.all(looks)).flat()];
}

function nodesOf(api: Api): Promise<Node[]> {
  return api.list<Node>(["nodes"], { columns: "name,running,partitions" });
}

function isDown({ running }: Node): boolean {
  return running === false;
}

/** A refusal proves nothing, but a login that works disproves: a cache or a second backend may still take it. */
async function awaitRefusal(step: RabbitStep, login: Login): Promise<void> {
  for (const url of urlsOf(step.inputs.broker)) {
    const node = new Api(step, url, login);
    const isRefused = (): Promise<boolean> =>
      node.signIn().then(
        () => false,
        (error: unknown) => {
          if (signInFailureOf(error) === "wrong-credential" || signInFailureOf(error) === "refused") return true;
          throw error;
        },
      );
    if (await waitUntil(step, isRefused)) continue;
    throw new LockkeeperError(
      "target-failed",
      `the old password of "${login.username}" is removed, and still signs in at ${node.origin}; ` +
        "wait out auth_cache.cache_ttl, or remove it from the broker's other auth_backends",
    );
  }
}

function claim({ broker }: RabbitInputs, username: string): string {
  const url = new URL(broker.url);
  const port = Number(url.port || (url.protocol === "https:" ? 443 : 80));
  const server = userClaim("rabbitmq", { host: bareHostname(url), port }, "");
  // A proxy may put several brokers below one name.
  const prefix = url.pathname
    .replace(/\/api\/?$/, "")
    .split("/")
    .filter(Boolean);
  return server + [...prefix, encodeURIComponent(username)].join("/");
}

function faults(inputs: PartialInputs<RabbitInputs>): string[] {
  const { url, verifyAt = [], allowHttp, managingUser } = inputs.broker ?? {};
  const found = twoUserFaults(inputs, managingUser?.username, "broker.managingUser");
  const manager = { input: "broker.managingUser", username: managingUser?.username };
  for (const input of inputsNaming(inputs, (name) => /:|^\.\.?$/.test(name), manager))
    found.push(
      `${input} must have no colon, and not be "." or "..": the management API cannot sign in or find such a user`,
    );
  const addresses = [["broker.url", url], ...verifyAt.map((each, index) => [`broker.verifyAt[${index}]`, each])];
  for (const [input, text] of addresses) {
    if (text === undefined) continue;
    const parsed = URL.canParse(text) ? new URL(text) : undefined;
    if (!parsed || parsed.username || parsed.password || parsed.search) {
      found.push(`${input} must be a URL with no user, password or query`);
    } else if (parsed.protocol === "http:" && !allowHttp && !isLoopback(bareHostname(parsed))) {
      found.push(
        `${input} would send passwords unencrypted; use https://, or set broker.allowHttp: true if the network is trusted`,
      );
    }
  }
  return found;
}
