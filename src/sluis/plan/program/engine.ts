// Stands in for Pulumi's engine and providers, and records what a program registers.
import type { MockMonitor } from "@pulumi/pulumi/runtime/mocks.js";
import { mapValues } from "../../../common/json.js";
import type { Place } from "../../facts/index.js";
import {
  knownText,
  localUrn,
  type Properties,
  ROOT_TYPE,
  SECRET,
  SECRET_SIGNATURE,
  SIGNATURE,
  type Stack,
  type StackResource,
  valueAt,
  withoutSecrets,
} from "../stack.js";
import { attributesOf } from "./attributes.js";
import { attributesById, type LookupScope, lookUp } from "./lookups.js";
import type { Project } from "./project.js";

export interface Job {
  project: Project;
  place: Place;
  /** Other stacks, for stack references and look-ups. */
  others: Stack[];
  /** The resources of the deployment that the program would update. They keep what AWS made up for them. */
  deployed: StackResource[];
  allowNetwork: boolean;
}

export type Recording = Omit<Stack, "source">;

// The parts of Pulumi's protocol messages that are read here.
interface Request {
  getType(): string;
  getName(): string;
  getParent(): string;
  getProvider(): string;
  getAdditionalsecretoutputsList(): string[];
}
interface ReadRequest extends Request {
  getId(): string;
  getProperties(): { toJavaScript(): Properties };
}
interface RegisterRequest extends Request {
  getCustom(): boolean;
  getRemote(): boolean;
  getProtect(): boolean;
  getRetainondelete(): boolean;
  getObject(): { toJavaScript(): Properties };
  getAliasesList(): { toObject(): { urn: string; spec?: AliasSpec } }[];
}
interface OutputsRequest {
  getUrn(): string;
  getOutputs(): { toJavaScript(): Properties } | undefined;
}
interface AliasSpec {
  name: string;
  type: string;
  parenturn: string;
  noparent: boolean;
}
type Done = (error: unknown, response?: unknown) => void;

/** The inputs that, when they change, make a new resource with new attributes. */
const IDENTITY = ["name", "bucket", "path", "region", "layerName", "functionName", "targetKeyId"];

export class OfflineEngine {
  readonly recording: Recording = { resources: [], assumptions: [], standIns: {} };
  readonly #job: Job;
  readonly #byUrn = new Map<string, StackResource>();
  readonly #deployed: Map<string, StackResource>;
  #answer: { id: string | undefined; state: Properties } = { id: undefined, state: {} };

  constructor(job: Job) {
    this.#job = job;
    this.#deployed = new Map(job.deployed.map((resource) => [localUrn(resource.urn), resource]));
  }

  /** Pulumi's mocks see neither a resource's parent nor its options, so each request is read before they get it. */
  attach(monitor: MockMonitor): void {
    const [register, read] = [monitor.registerResource.bind(monitor), monitor.readResource.bind(monitor)];
    const finish = monitor.registerResourceOutputs.bind(monitor);
    const recorded =
      <R>(record: (request: R) => void, next: (request: R, done: Done) => unknown) =>
      (request: R, done: Done): unknown => {
        try {
          record(request);
        } catch (error) {
          return done(error);
        }
        return next(request, done);
      };
    Object.assign(monitor, {
      newUrn: (parent: string, type: string, name: string): string => this.#urn(parent, type, name),
      registerResource: recorded((request: RegisterRequest) => this.#register(request), register),
      readResource: recorded((request: ReadRequest) => this.#read(request), read),
      registerResourceOutputs: recorded((request: OutputsRequest) => this.#finish(request), finish),
    });
  }

  /** The mock monitor asks in the same turn in which it is given the request. */
  newResource({ inputs }: { inputs: Properties }): { id: string | undefined; state: Properties } {
    return { id: this.#answer.id, state: { ...inputs, ...this.#answer.state } };
  }

  call({ token, inputs, provider }: { token: string; inputs: Properties; provider?: string }): Properties {
    if (token === "command:local:run") this.#noteCommand(inputs);
    try {
      return lookUp(token, inputs, this.#scopeOf(provider ?? "", inputs));
    } catch (error) {
      // Pulumi takes it for a gRPC error, and gives the program its `details` alone.
      throw Object.assign(error as Error, { details: (error as Error).message });
    }
  }

  /** It runs at each update as a `Command` would, and leaves no trace in an export. */
  #noteCommand({ command: create, interpreter, environment }: Properties): void {
    const [type, name] = ["command:local:Command", "command.local.run"];
    const urn = this.#urn("", type, `${name}-${this.recording.resources.length}`);
    const inputs = withoutSecrets({ create, interpreter, environment });
    const flags = { custom: false, external: false, protect: false, retainOnDelete: false, aliases: [] };
    this.recording.resources.push({ urn, type, name, inputs, outputs: {}, ...flags });
  }

  #scopeOf(provider: string, inputs: Properties): LookupScope {
    return {
      place: this.#placeOf(provider, inputs),
      resources: [...this.recording.resources, ...this.#job.others.flatMap(({ resources }) => resources)],
      assume: (text) => this.#assume(text),
      standIn: (arn, alias) => Object.assign(this.recording.standIns, { [arn]: alias }),
    };
  }

  #register(request: RegisterRequest): void {
    const resource = this.#add(request, request.getObject().toJavaScript(), {
      custom: request.getCustom(),
      ...(request.getRemote() && { opaque: true }),
      protect: request.getProtect(),
      retainOnDelete: request.getRetainondelete(),
      aliases: this.#aliasesOf(request),
    });
    if (request.getRemote())
      this.#assume(`${resource.name} (${resource.type}) needs a plug-in; its parts are left out.`);
    this.#respond(request, resource, resource.custom ? this.#attributes(request, resource, resource.inputs) : {});
  }

  #read(request: ReadRequest): void {
    const resource = this.#add(request, request.getProperties().toJavaScript(), { external: true });
    const id = request.getId();
    const state =
      resource.type === "pulumi:pulumi:StackReference"
        ? this.#outputsOf(id)
        : attributesById(resource.type, id, this.#scopeOf(request.getProvider(), resource.inputs));
    this.#respond(request, resource, { ...state, ...(id.startsWith("arn:") && { arn: id }), id });
  }

  #finish(request: OutputsRequest): void {
    const component = this.#byUrn.get(request.getUrn());
    if (component) component.outputs = withoutSecrets(request.getOutputs()?.toJavaScript() ?? {});
  }

  #add(request: Request, inputs: Properties, options: Partial<StackResource>): StackResource {
    const [type, name, parent] = [request.getType(), request.getName(), request.getParent()];
    const urn = this.#urn(parent, type, name);
    if (this.#byUrn.has(urn)) throw new Error(`it is declared twice, as ${urn}; give one of them another name`);
    const resource: StackResource = {
      ...{ urn, type, name, parent: parent || undefined, inputs: withoutSecrets(inputs), outputs: {} },
      ...{ custom: true, external: false, protect: false, retainOnDelete: false, aliases: [], ...options },
    };
    this.#byUrn.set(urn, resource);
    this.recording.resources.push(resource);
    return resource;
  }

  #respond(request: Request, resource: StackResource, { id, ...attributes }: Properties): void {
    const secrets = request.getAdditionalsecretoutputsList();
    const state = mapValues(attributes, (value, key) => (secrets.includes(key) ? secret(value) : value));
    Object.assign(resource, { id: knownText(id), outputs: withoutSecrets(state) });
    // What was given as a secret goes back as it came.
    const added = Object.entries(state).filter(([key]) => resource.inputs[key] !== SECRET);
    this.#answer = { id: resource.id, state: Object.fromEntries(added) };
  }

  #attributes(request: Request, resource: StackResource, inputs: Properties): Properties {
    const { type, name, urn, aliases } = resource;
    const made = attributesOf(type, name, urn, inputs, this.#placeOf(request.getProvider(), inputs));
    const before = [urn, ...aliases].map((each) => this.#deployed.get(localUrn(each))).find(Boolean);
    if (!before || IDENTITY.some((key) => before.inputs[key] !== inputs[key])) return made;
    return mapValues(made, (value, key) => knownText(key === "id" ? before.id : before.outputs[key]) ?? value);
  }

  #outputsOf(reference: string): Properties {
    const parts = reference.split("/");
    const [stack, project] = [parts.at(-1), parts.length === 3 ? parts[1] : this.#job.project.name];
    const root = this.#job.others
      .flatMap(({ resources }) => resources)
      .find(({ type, urn }) => type === ROOT_TYPE && urn.startsWith(`urn:pulumi:${stack}::${project}::`));
    if (!root) throw new Error(`export the stack ${reference} and give it with --state`);
    const secretOutputNames = Object.keys(root.outputs).filter((key) =>
      JSON.stringify(root.outputs[key]).includes(SECRET),
    );
    for (const key of secretOutputNames) this.#assume(`The output ${key} of ${reference} is secret, and was not read.`);
    return { outputs: root.outputs, secretOutputNames };
  }

  #placeOf(providerReference: string, inputs: Properties): Place {
    const provider = this.#byUrn.get(providerReference.replace(/::[^:]*$/, ""))?.inputs ?? {};
    const account = /\b\d{12}\b/.exec(JSON.stringify([provider.allowedAccountIds, provider.assumeRoles]))?.[0];
    return {
      region: knownText(inputs.region) ?? knownText(provider.region) ?? this.#job.place.region,
      accountId: account ?? this.#job.place.accountId,
    };
  }

  #urn(parent: string, type: string, name: string): string {
    const ancestors = parent.split("::")[2] ?? ROOT_TYPE;
    const { stack, name: project } = this.#job.project;
    return `urn:pulumi:${stack}::${project}::${ancestors === ROOT_TYPE ? "" : `${ancestors}$`}${type}::${name}`;
  }

  /** Its own aliases, and those that it inherits from a parent that had another name or type. */
  #aliasesOf(request: RegisterRequest): string[] {
    const [type, name, parentUrn] = [request.getType(), request.getName(), request.getParent()];
    const own = request.getAliasesList().map((alias) => {
      const { urn, spec } = alias.toObject();
      if (!spec) return urn;
      return this.#urn(spec.noparent ? "" : spec.parenturn || parentUrn, spec.type || type, spec.name || name);
    });
    const parent = this.#byUrn.get(parentUrn);
    if (!parent) return own;
    const inherited = parent.aliases.map((former) => {
      const prefix = former.split("::").slice(3).join("::");
      return this.#urn(former, type, name.startsWith(parent.name) ? prefix + name.slice(parent.name.length) : name);
    });
    return [...own, ...inherited];
  }

  #assume(text: string): void {
    if (!this.recording.assumptions.includes(text)) this.recording.assumptions.push(text);
  }
}

function secret(value: unknown): unknown {
  return valueAt(value, SIGNATURE) ? value : { [SIGNATURE]: SECRET_SIGNATURE, value };
}
