// Who holds a lease, and whether they still have the access that it was opened with.
import { canonicalJson } from "../../common/json.js";
import { remembered } from "../../common/lists.js";
import type { Author } from "../../credentials/records.js";
import { authorityOf, authorOf } from "../authority.js";
import type { Caller } from "../caller.js";
import type { Ports } from "../workspace.js";

export interface Holder extends Pick<Caller, "session" | "grant"> {
  readonly author: Author;
  /** It was found after a restore, so only the name is known. */
  readonly unknown?: true;
}

type HolderPorts = Ports<"store" | "keyring" | "clock">;

export async function holderOf(ports: Ports<"caller" | "keyring">): Promise<Holder> {
  const { session, grant } = ports.caller;
  // What they could open is judged by the open itself.
  return { author: { ...(await authorOf(ports)), opens: undefined }, session, grant };
}

/** The very token or session, since several jobs may sign in under one name. */
export function isHolder({ name, author, session }: Caller, holder: Holder): boolean {
  return (
    !holder.unknown &&
    holder.author.name === name &&
    holder.author.token?.created === author.token?.created &&
    holder.session?.key === session?.key
  );
}

/** A token or a session that merely expires takes no lease with it. */
export async function hasAccess(ports: HolderPorts, holder: Holder, environment: string): Promise<boolean> {
  const { author, session, grant } = holder;
  if (session && !(await ports.store.get(session.key)) && ports.clock.now() < session.expires) return false;
  if (grant && !(await ports.store.get(grant.key))) return false;
  const authorities = await Promise.all([
    authorityOf(ports, author, grant ? "reader" : "opener"),
    ...(grant?.givers ?? []).map((giver) => authorityOf(ports, giver)),
  ]);
  // A grant also covers imports that its holder may not read.
  return authorities.every((may) => may(grant?.environment ?? environment));
}

/** `hasAccess` for many leases, which asks the store once for each holder and environment. */
export function accessChecker(ports: HolderPorts): (holder: Holder, environment: string) => Promise<boolean> {
  const known = new Map<string, Promise<boolean>>();
  return (holder: Holder, environment: string): Promise<boolean> =>
    remembered(known, canonicalJson([holder, environment]), () => hasAccess(ports, holder, environment));
}
