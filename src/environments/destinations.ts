// Where a rotator sends its managing credential, and a target its value, is part of its inputs. Those can change with
// no edit of the environment, so a keyed digest of them is approved, and compared before anything is sent.
import { about } from "../common/disclosure.js";
import { canonicalJson, own } from "../common/json.js";
import { remembered } from "../common/lists.js";
import { TIMING_INPUTS } from "../contract/define-rotator.js";
import { reveal, scrub, secretStrings } from "../contract/marked.js";
import type { Rotator } from "../contract/plugin.js";
import type { Approval } from "../credentials/records.js";
import {
  createResolver,
  type Definition,
  type Resolved,
  type ResolvedLease,
  type ResolvedPublishEntry,
  type ResolvedSite,
  type Resolver,
} from "../language/index.js";
import { type Authority, answerable, authorityOf } from "./authority.js";
import type { Caller } from "./caller.js";
import { cipherOf, readRevision } from "./revisions.js";
import { Session, type SessionPorts } from "./session.js";
import type { Snapshot } from "./snapshot.js";

export const PAYLOAD: readonly string[] = ["value", "data"];
/** `${context}` gives the caller's name, which must not make a destination differ from one caller to the next. */
const ANYONE = "lockkeeper";

export interface Destination<Inputs extends Resolved = Resolved> {
  /** Evaluated with no provider or rotator called. */
  readonly resolved: Inputs;
  /** Absent if it sends nothing anywhere, or does not evaluate. */
  readonly digest: string | undefined;
}

/** The destinations of one definition. Evaluating them sends nothing. */
export class Destinations {
  readonly #authorities = new Map<string, Promise<Authority>>();

  private constructor(
    private readonly ports: SessionPorts,
    readonly session: Session,
    readonly definition: Definition,
    private readonly resolver: Resolver,
  ) {}

  /** Of the newest revision, as far as its author could open. */
  static async of(ports: SessionPorts, snapshot: Snapshot): Promise<Destinations> {
    const session = Session.ofStore(ports, "reveal", ANYONE);
    const { definition } = await readRevision(ports, snapshot.head);
    return new Destinations(ports, session, definition, await session.resolver(snapshot));
  }

  static async ofDefinition(ports: SessionPorts, definition: Definition): Promise<Destinations> {
    const session = Session.ofStore(ports, "reveal", ANYONE);
    const { decrypt } = cipherOf(await ports.keyring.keys(), definition.name);
    return new Destinations(
      ports,
      session,
      definition,
      createResolver(definition, session.options({ definition, decrypt })),
    );
  }

  async rotator(path: string): Promise<Destination<ResolvedSite> & { plugin: Rotator | undefined }> {
    const resolved = await this.resolver.site(path, { rotateOnly: true });
    const plugin = await own(this.ports.plugins.rotators, resolved.site.rotator)?.();
    const sends = resolved.ok && !(resolved.known && plugin?.steps?.(resolved.inputs)?.hasTarget === false);
    const digest = sends ? await this.#digest({ site: path }, Object.keys(TIMING_INPUTS)) : undefined;
    return { resolved, plugin, digest };
  }

  /** As `open` has them: without the managing credential. */
  publicInputs(path: string): Promise<ResolvedSite> {
    return this.resolver.site(path, { rotateOnly: false });
  }

  lease(path: string): Promise<ResolvedLease> {
    return this.resolver.lease(path);
  }

  async target(name: string): Promise<Destination<ResolvedPublishEntry>> {
    const resolved = await this.resolver.publishEntry(name);
    return { resolved, digest: resolved.ok ? await this.#digest({ publish: name }, PAYLOAD) : undefined };
  }

  /** Why nothing may be sent there, as the rest of a sentence about the rotator or target. */
  async refusal(approval: Approval, destination: Destination): Promise<string | undefined> {
    const { resolved, digest } = destination;
    if (digest === undefined || this.definition.references.length === 0) return undefined;
    const fix = `someone who may open all that it reads must look at it and run \`lockkeeper env approve ${this.definition.name}\``;
    if (!isApproved(approval, digest))
      return `has an address or other inputs that changed through an import, and sends nothing; ${fix}`;
    if (resolved.secretsFrom.length === 0) return undefined;
    for (const { author, sources } of answerable(approval)) {
      const mayOpen = await remembered(this.#authorities, canonicalJson(author), () => authorityOf(this.ports, author));
      const closed = resolved.secretsFrom.filter((name) => (sources?.includes(name) ?? true) && !mayOpen(name));
      if (closed.length === 0) continue;
      const source = about(closed, closed.join(" and "), "another environment");
      const who = `its ${author === approval.author ? "author" : "editor"} ${author.name}`;
      return `has stopped: it reads secrets of ${source}, which ${who} may not open; remove it, or ${fix}`;
    }
    return undefined;
  }

  async #digest(subject: Parameters<Resolver["destination"]>[0], except: readonly string[]): Promise<string> {
    const destination = canonicalJson(await this.resolver.destination(subject, except));
    return (await this.ports.keyring.keys()).mac("destination", destination).slice(0, 22);
  }
}

/** For a person to look at. Nothing if its inputs do not say, as when a provider has yet to give them. */
export async function targetAddress(
  { plugins }: Pick<SessionPorts, "plugins">,
  { kind, inputs }: ResolvedPublishEntry,
): Promise<string | undefined> {
  const target = await own(plugins.publishTargets, kind)?.();
  try {
    return target && scrub(target.address(reveal(inputs)), secretStrings(inputs));
  } catch {
    return undefined;
  }
}

export function isApproved({ destination, next }: Approval, digest: string): boolean {
  return destination === undefined || destination === digest || next === digest;
}

/** Whether the caller could have saved this themselves. */
export function isEntitled(caller: Caller, environment: string, { resolved }: Destination): boolean {
  return caller.may("write", environment) && resolved.environments.every((name) => caller.may("open", name));
}
