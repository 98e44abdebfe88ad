import { isLockkeeperError, LockkeeperError } from "../../common/errors.js";
import { isPlainObject, type JsonObject, mapValues } from "../../common/json.js";
import { parseHttpUrl } from "../../connectors/http.js";
import { inputNames, knownInputs } from "../../connectors/inputs.js";
import { inlineServer, KUBECONFIG_INPUTS, type KubeconfigLogin, readKubeconfig } from "../../connectors/kubeconfig.js";
import {
  callKubernetes,
  type KubernetesLogin,
  kubernetesFailure,
  podLogin,
  SERVER_INPUTS,
} from "../../connectors/kubernetes.js";
import type { Finding } from "../../contract/finding.js";
import { type Marked, type MarkedObject, Secret } from "../../contract/marked.js";
import type { PluginContext } from "../../contract/plugin.js";
import type { PublishContext, PublishTarget, RolloutSteps } from "../../contract/publish-target.js";
import { type Changes, followRollout, inspectRollout, type Readers, workloadName } from "./kubernetes-rollout.js";
import {
  bytesOf,
  type Comparison,
  compareAndSwap,
  compareKeys,
  DATA,
  defineTarget,
  exampleOf,
  findingsOf,
  holdsAll,
  storedVersion,
  superseded,
  untried,
} from "./target.js";

interface Inputs {
  login?: Partial<KubernetesLogin> & KubeconfigLogin;
  namespace: string;
  name: string;
  type?: string;
  data?: JsonObject;
  restart?: "auto" | string[];
}

interface Stored {
  metadata: { uid: string; resourceVersion: string; annotations?: Record<string, string> };
  type?: string;
  immutable?: boolean;
  data?: Record<string, string>;
}

const MARKER = "lockkeeper/version";
/** In JSON, the version at which each key last changed. */
const CHANGED = "lockkeeper/changed";
const LOGINS = ["server", "kubeconfig", "kubeconfigFile"];
const DNS_LABEL = "[a-z0-9]([a-z0-9-]*[a-z0-9])?";

export const kubernetesSecret: PublishTarget = defineTarget<Inputs>({
  description: "Keys of a Kubernetes Secret, and a restart of the workloads that read them.",
  example: exampleOf(`
kubernetes-secret:
  namespace: app
  name: api
  data:
    API_KEY: \${apiKey.current}
`),
  schemas: {
    inputs: {
      type: "object",
      properties: {
        login: {
          type: "object",
          description:
            "The API server with a token or a client certificate, or a kubeconfig. By default, the pod's own service account.",
          properties: { ...SERVER_INPUTS, ...KUBECONFIG_INPUTS },
          dependentRequired: { token: ["server"], ca: ["server"], cert: ["key", "server"], key: ["cert"] },
          additionalProperties: false,
        },
        namespace: { type: "string", pattern: `^${DNS_LABEL}$`, maxLength: 63, description: "The Secret's namespace." },
        name: {
          type: "string",
          pattern: `^${DNS_LABEL}(\\.${DNS_LABEL})*$`,
          maxLength: 253,
          description: "The Secret's name. It is created if it does not exist.",
        },
        type: { type: "string", minLength: 1, default: "Opaque", description: "The type of a new Secret." },
        data: DATA,
        restart: {
          description:
            "Whom to restart and wait for: auto for whatever uses the Secret, or a list such as [deployment/api].",
          anyOf: [{ const: "auto" }, { type: "array", items: { type: "string" }, minItems: 1 }],
        },
      },
      required: ["namespace", "name", "data"],
      additionalProperties: false,
    },
  },

  check(inputs: Marked): string[] {
    const { data = {}, restart } = knownInputs<Inputs>(inputs);
    const keys = Object.keys(data).filter((key) => !/^(?!\.$|\.\.)[\w.-]{1,253}$/.test(key));
    const workloads = Array.isArray(restart)
      ? restart.filter((each) => typeof each === "string" && !workloadName(each))
      : [];
    return [
      ...keys.map((key) => `${JSON.stringify(key)} cannot be a key of a Secret: use letters, digits, "-", "_" and "."`),
      ...workloads.map(
        (each) => `cannot restart ${JSON.stringify(each)}: write deployment/NAME, statefulset/NAME or daemonset/NAME`,
      ),
      ...loginFaults(inputs),
    ];
  },

  address({ login, namespace, name }: Inputs): string {
    const server = login && (login.server ?? inlineServer(login));
    return `kubernetes-secret://${server ? clusterOf(server) : login ? "kubeconfig" : "in-cluster"}/${namespace}/${name}`;
  },

  scope: async ({ login }: Inputs, context: PluginContext): Promise<string> =>
    login?.kubeconfigFile === undefined ? "" : clusterOf((await readKubeconfig(login, context)).server),

  async publish(inputs: Inputs, context: PublishContext): Promise<void> {
    const login = await loginOf(inputs, context);
    const data = encodedData(inputs);
    await compareAndSwap(nameOf(inputs), context.signal, async () => {
      const stored = await read(login, inputs, context);
      const equal = holdsAll(stored?.data ?? {}, data);
      const version = storedVersion(stored?.metadata.annotations?.[MARKER]);
      if (equal && version >= context.version) return true;
      if (version > context.version) throw superseded(nameOf(inputs), `its annotation ${MARKER}`);
      if (!equal) refuseImmutable(stored, inputs);
      await context.assertHeld();
      // With equal data only the annotation moves, which still makes a stalled runner's write fail.
      const changed = withChanges(stored, differing(stored, inputs), context.version);
      const annotations = { [MARKER]: String(context.version), ...(!equal && changed) };
      return write(login, inputs, stored, { data: equal ? {} : data, annotations }, context);
    });
  },

  async compare(inputs: Inputs, context: PluginContext): Promise<Comparison> {
    const stored = await read(await loginOf(inputs, context), inputs, context);
    return compareKeys(stored?.data ?? {}, encodedData(inputs));
  },

  inspect(inputs: Inputs, context: PluginContext): Promise<Finding[]> {
    const rights = `Use a valid login, with a Role in ${inputs.namespace} that may get, create and patch secrets.`;
    return findingsOf(rights, async () => {
      const login = await loginOf(inputs, context);
      try {
        await rehearse(login, inputs, context);
        return [];
      } catch (error) {
        if ((inputs.type ?? "Opaque") === "Opaque" || !isLockkeeperError(error, "service-refused")) throw error;
        // Other types demand keys, whose values a dry run does not have before the first rotation.
        await rehearse(login, { ...inputs, type: "Opaque" }, context);
        const what = `a Secret of the type ${inputs.type} with the values still to come; with those known, ${error.message}`;
        return [untried(what, "Check that data has every key that the type demands.")];
      }
    });
  },

  rollout: (inputs: Inputs): RolloutSteps | undefined => inputs.restart && rolloutSteps(inputs, inputs.restart),
});

function rolloutSteps(inputs: Inputs, wanted: NonNullable<Inputs["restart"]>): RolloutSteps {
  const { login, namespace, name: secret, data = {} } = inputs;
  const restart = (): Readers["restart"] =>
    wanted === "auto" ? wanted : wanted.map((each) => workloadName(each) as string);
  const readersOf = async (context: PluginContext): Promise<Readers> => ({
    login: await loginOf(inputs, context),
    namespace,
    secret,
    restart: restart(),
  });
  return {
    readers: (): string[] => [
      // The address of a kubeconfig file does not say which cluster it is.
      `cluster ${login?.kubeconfigFile === undefined ? "" : [login.kubeconfigFile, login.context]}`,
      ...Object.keys(data).map((key) => `key ${key}`),
      ...[restart()].flat(),
    ],
    async advance(context: PublishContext): ReturnType<RolloutSteps["advance"]> {
      const readers = await readersOf(context);
      return followRollout(readers, await recordedChanges(readers.login, inputs, context), context, context);
    },
    async foresee(context: PluginContext): ReturnType<RolloutSteps["foresee"]> {
      const readers = await readersOf(context);
      const stored = await read(readers.login, inputs, context);
      // Above every version that a workload can carry, as that of the next write would be.
      const next = withChanges(
        stored,
        [...differing(stored, inputs), ...unversioned(stored, inputs)],
        Number.MAX_SAFE_INTEGER,
      );
      return (await followRollout(readers, changesOf(stored?.metadata.uid ?? "", next, inputs), context)).pending;
    },
    inspect: (context: PluginContext): Promise<Finding[]> =>
      findingsOf(
        `Give the login a Role in ${namespace} that may list pods, and get and patch the workloads.`,
        async () => inspectRollout(await readersOf(context), Object.keys(data), context),
      ),
  };
}

function loginFaults(inputs: Marked): string[] {
  const whole = inputs instanceof Secret ? inputs.value : inputs;
  const names = isPlainObject(whole) ? inputNames((whole as MarkedObject).login ?? null) : undefined;
  if (!names) return [];
  if (LOGINS.filter((each) => names.includes(each)).length !== 1)
    return ["give login exactly one of server, kubeconfig and kubeconfigFile"];
  return names.includes("server") && names.includes("context")
    ? ["login.context goes with a kubeconfig, and not with server"]
    : [];
}

async function loginOf({ login }: Inputs, context: PluginContext): Promise<KubernetesLogin> {
  if (!login) return podLogin(context.host);
  const { server } = login;
  return server === undefined ? (await readKubeconfig(login, context)).login(context) : { ...login, server };
}

function clusterOf(server: string): string {
  const { host, pathname } = parseHttpUrl(server);
  return host + pathname.replace(/\/+$/, "");
}

function differing(stored: Stored | undefined, inputs: Inputs): string[] {
  const data = Object.entries(encodedData(inputs));
  return data.filter(([key, value]) => !holdsAll(stored?.data ?? {}, { [key]: value })).map(([key]) => key);
}

function unversioned(stored: Stored | undefined, { data = {} }: Inputs): string[] {
  const versions = versionsIn(stored?.metadata.annotations);
  return Object.keys(data).filter((key) => !versions.has(key));
}

/** An annotation that someone has mangled says nothing. */
function versionsIn(annotations: Record<string, string> | undefined): Map<string, number> {
  try {
    const entries = Object.entries<number>(JSON.parse(annotations?.[CHANGED] ?? "{}"));
    return new Map(entries.filter(([, version]) => Number.isSafeInteger(version) && version > 0));
  } catch {
    return new Map();
  }
}

/** The annotation once these keys have changed, at a version above every earlier change. */
function withChanges(stored: Stored | undefined, keys: readonly string[], atLeast: number): Record<string, string> {
  const versions = versionsIn(stored?.metadata.annotations);
  const version = Math.max(atLeast, Math.max(0, ...versions.values()) + 1);
  for (const key of keys) versions.set(key, version);
  return { [CHANGED]: JSON.stringify(Object.fromEntries(versions)) };
}

function changesOf(uid: string, annotations: Record<string, string> | undefined, { data = {} }: Inputs): Changes {
  const all = versionsIn(annotations);
  const versions = new Map([...all].filter(([key]) => Object.hasOwn(data, key)));
  return { uid, versions, newest: Math.max(0, ...all.values()) };
}

/** A key of which it is not known when it changed counts as changed now. */
async function recordedChanges(login: KubernetesLogin, inputs: Inputs, context: PublishContext): Promise<Changes> {
  let changes: Changes | undefined;
  await compareAndSwap(nameOf(inputs), context.signal, async () => {
    const stored = await read(login, inputs, context);
    if (!stored || differing(stored, inputs).length > 0)
      throw new LockkeeperError("conflict", `someone has changed ${nameOf(inputs)} since it was written`);
    const keys = unversioned(stored, inputs);
    const annotations = withChanges(stored, keys, context.version);
    changes = changesOf(stored.metadata.uid, annotations, inputs);
    if (keys.length === 0) return true;
    await context.assertHeld();
    return write(login, inputs, stored, { data: {}, annotations }, context);
  });
  return changes as Changes;
}

const nameOf = ({ namespace, name }: Inputs): string => `the Secret ${namespace}/${name}`;
const secretsOf = ({ namespace }: Inputs): string => `/api/v1/namespaces/${namespace}/secrets`;

function encodedData({ data = {} }: Inputs): Record<string, string> {
  return mapValues(data, (value) => bytesOf(value).toString("base64"));
}

/** The write itself, with the values known so far. The API server runs it through admission and stores nothing. */
function rehearse(login: KubernetesLogin, inputs: Inputs, context: PluginContext): Promise<void> {
  return compareAndSwap(nameOf(inputs), context.signal, async () => {
    const stored = await read(login, inputs, context);
    refuseImmutable(stored, inputs);
    const annotations = { [MARKER]: stored?.metadata.annotations?.[MARKER] ?? "0" };
    return write(login, inputs, stored, { data: encodedData(inputs), annotations, dryRun: true }, context);
  });
}

async function read(login: KubernetesLogin, inputs: Inputs, context: PluginContext): Promise<Stored | undefined> {
  const response = await callKubernetes(login, { path: `${secretsOf(inputs)}/${inputs.name}` }, context);
  if (response.status === 404) return undefined;
  const stored = response.json<Stored | null>();
  if (response.ok && stored?.metadata?.resourceVersion) {
    // Go writes an empty byte string as null.
    return { ...stored, data: mapValues(stored.data ?? {}, (value) => value ?? "") };
  }
  throw kubernetesFailure(`cannot read ${nameOf(inputs)}`, response);
}

/** False if the Secret is no longer as `stored` says. */
async function write(
  login: KubernetesLogin,
  inputs: Inputs,
  stored: Stored | undefined,
  { data, annotations, dryRun }: { data: JsonObject; annotations: JsonObject; dryRun?: boolean },
  context: PluginContext,
): Promise<boolean> {
  const { name, type = "Opaque" } = inputs;
  const request = stored
    ? {
        method: "PATCH" as const,
        path: `${secretsOf(inputs)}/${name}`,
        body: { metadata: { resourceVersion: stored.metadata.resourceVersion, annotations }, data },
      }
    : {
        method: "POST" as const,
        path: secretsOf(inputs),
        body: { apiVersion: "v1", kind: "Secret", metadata: { name, annotations }, type, data },
      };
  const response = await callKubernetes(login, { ...request, dryRun }, context);
  if (response.status === 409 || (stored && response.status === 404)) return false;
  if (response.ok) return true;
  // An admission webhook may quote the object that it refused.
  const encoded = Object.values({ ...stored?.data, ...data }).map(String);
  const secrets = encoded.flatMap((text) => [text, Buffer.from(text, "base64").toString()]);
  throw kubernetesFailure(`cannot write ${nameOf(inputs)}`, response, secrets);
}

function refuseImmutable(stored: Stored | undefined, inputs: Inputs): void {
  if (!stored?.immutable) return;
  throw new LockkeeperError(
    "service-refused",
    `${nameOf(inputs)} is immutable; create it again without immutable: true`,
  );
}
