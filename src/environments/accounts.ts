// One rotator in a store manages an account. The record of an account names the last rotator that took it, and is
// never released: it stops counting once that rotator has no say in the account, so no crash can leave one stuck.
import { createHash } from "node:crypto";
import { about } from "../common/disclosure.js";
import { LockkeeperError } from "../common/errors.js";
import { remembered } from "../common/lists.js";
import { heldAccounts, leftBehind, notOurs, touchedAccounts, without } from "../credentials/address.js";
import { foundUnknown } from "../credentials/life.js";
import { attachedRotators, type Ledger, type RotatorRecord } from "../credentials/records.js";
import { fingerprint, liveOf, plannedOf, stateOf } from "../credentials/state.js";
import type { Write } from "../store/port.js";
import { put, read, remove } from "../store/records.js";
import { readingView } from "../store/view.js";
import type { Authority } from "./authority.js";
import { type Head, readHead } from "./head.js";
import { accountKey } from "./layout.js";
import { readSnapshot, type Snapshot } from "./snapshot.js";
import type { Ports } from "./workspace.js";

const FORMER_OWNERS_KEPT = 3;

interface Account {
  readonly environment: string;
  readonly environmentId: string;
  /** The rotator's id. */
  readonly entry: string;
  /** Who had it before, and has it again if this rotator goes without having used it. The rest is as it was taken. */
  readonly lent?: { readonly by: Account; readonly serial: number; readonly fence: number };
}

/** Whoever had an account last. Without a rotator, its environment has been deleted. */
interface FormerOwner {
  readonly environment: string;
  readonly rotator?: RotatorRecord;
}

export interface Taken {
  /** With what its accounts bring along. */
  readonly rotator: RotatorRecord;
  /** What takes the accounts, each on the condition that nobody else has meanwhile. */
  readonly writes: Write[];
  readonly notice?: string;
  /** Its credentials are those of a rotator that has left its definition. */
  readonly inherits?: boolean;
}

/** Looks accounts up for one environment. Rotators that ask together share their reads. */
export class Accounts {
  readonly #ports: Ports<"store" | "keyring" | "clock">;
  readonly #owners = new Map<string, Promise<Snapshot | undefined>>();
  readonly #local = new Map<string, RotatorRecord>();

  constructor(
    ports: Ports<"store" | "keyring" | "clock">,
    private readonly head: Head,
    private readonly ledger: Ledger,
  ) {
    this.#ports = { ...ports, store: readingView(ports.store) };
    for (const rotator of attachedRotators(ledger))
      for (const account of heldAccounts(rotator)) this.#local.set(account, rotator);
  }

  /**
   * Throws the code `claimed` if another rotator has one of its accounts. Credentials come along only from where
   * `authority` may open. `again` is for a rotator that had left the definition, and rewrites those that are its own.
   */
  async take(
    rotator: RotatorRecord,
    authority: () => Authority | Promise<Authority>,
    again: boolean = false,
  ): Promise<Taken> {
    const { name: environment, id: environmentId } = this.head;
    const names = heldAccounts(rotator);
    for (const account of names) {
      const holder = this.#local.get(account) ?? rotator;
      if (holder.id !== rotator.id) throw alreadyClaimed(account, `${holder.path} in ${environment}`);
      this.#local.set(account, rotator);
    }
    const mine: Account = { environment, environmentId, entry: rotator.id };
    const records = await Promise.all(names.map((name) => read<Account>(this.#ports.store, keyOf(name))));
    const isMine = (account: Account | undefined): boolean =>
      account?.environmentId === environmentId && account.entry === rotator.id;
    const formers = new Map<string, FormerOwner>();
    const lenders = new Map<string, Account>();
    for (const [index, name] of names.entries()) {
      const account = records[index]?.data;
      const last = account && !isMine(account) ? await this.#lastUser(account, name) : undefined;
      const former = last && !isMine(last) ? await this.#formerOwner(last, name) : undefined;
      if (!last || !former) continue;
      formers.set(name, former);
      lenders.set(name, { ...last, lent: undefined });
    }
    const taken = formers.size === 0 ? { rotator } : this.#succeed(rotator, formers, await authority(), again);
    const { serial, fence } = taken.rotator;
    // A credential of its own may be newer than the former owner's.
    const borrows = taken.inherits || !liveOf(taken.rotator);
    const writes = names.flatMap((name, index): Write | [] => {
      const [record, by] = [records[index], borrows ? lenders.get(name) : undefined];
      if (record && isMine(record.data)) return again ? put(keyOf(name), record.data, record.version) : [];
      return put(keyOf(name), { ...mine, lent: by && { by, serial, fence } }, record?.version ?? null);
    });
    return { ...taken, writes };
  }

  /** Whether one of its accounts has not been taken over by another rotator. */
  async isLastUser(rotator: RotatorRecord): Promise<boolean> {
    for (const name of heldAccounts(rotator)) {
      const account = (await read<Account>(this.#ports.store, keyOf(name)))?.data;
      const last = account && (await this.#lastUser(account, name));
      if (!last || (last.environmentId === this.head.id && last.entry === rotator.id)) return true;
    }
    return false;
  }

  /** A rotator that took an account, did nothing with it and has let go of it does not count. */
  async #lastUser(account: Account, name: string): Promise<Account> {
    if (!account.lent) return account;
    const rotator = (await this.#ledgerOf(account))?.rotators.get(account.entry);
    const hasSay = rotator && heldAccounts(rotator).includes(name) && (rotator.attached || liveOf(rotator));
    return (!hasSay && lenderOf(account, rotator)) || account;
  }

  /** Nothing if its environment has been deleted. */
  async #ledgerOf({ environment, environmentId }: Account): Promise<Ledger | undefined> {
    if (environmentId === this.head.id) return this.ledger;
    const owner = await this.#read(environment);
    return owner?.head.id === environmentId ? owner.ledger : undefined;
  }

  /** Nothing if it left no credential in the account. */
  async #formerOwner(account: Account, name: string): Promise<FormerOwner | undefined> {
    const { environment, entry } = account;
    const ledger = await this.#ledgerOf(account);
    if (!ledger) return { environment };
    const rotator = ledger.rotators.get(entry);
    if (rotator?.attached && heldAccounts(rotator).includes(name))
      throw alreadyClaimed(name, about([environment], `${rotator.path} in ${environment}`, "another environment"));
    return rotator && rotator.serial > 0 && heldAccounts(rotator).includes(name) ? { environment, rotator } : undefined;
  }

  /** Credentials, grace and age belong to the accounts. Where they cannot come along, the slots are unknown. */
  #succeed(
    rotator: RotatorRecord,
    formers: Map<string, FormerOwner>,
    mayOpen: Authority,
    isReturning: boolean,
  ): Omit<Taken, "writes"> {
    const now = this.#ports.clock.now();
    const [{ environment, rotator: former }] = [...formers.values()] as [FormerOwner];
    const fence = Math.max(rotator.fence, former?.fence ?? now);
    const print = fingerprint(stateOf(rotator));
    // What it remembers from before it left is older than what has happened to the accounts since.
    const isStale = isReturning && rotator.managed;
    const hasOwn = print !== undefined && !isStale && !former?.fingerprints.includes(print);
    const movesWhole =
      former?.kind === rotator.kind &&
      [...formers.values()].every((each) => each.rotator === former) &&
      former.credentials.every((each) => each.leftBehind || without(each.accounts, rotator.accounts).length === 0);
    const source = about([environment], environment, "another environment");

    if (former && movesWhole && !hasOwn && !plannedOf(rotator) && mayOpen(environment)) {
      const { id, path, approval, accounts, grace, retireAfter } = rotator;
      const formerly = [{ environment, id: former.id }, ...(former.formerly ?? [])].slice(0, FORMER_OWNERS_KEPT);
      const own = { id, path, approval, accounts, grace, retireAfter, formerly, fence, attached: true, managed: true };
      // What it owed when it left went along with its credentials, and may have been done since.
      const hasPassedOn = former.formerly?.some((each) => each.id === id);
      const owedRevocation = (hasPassedOn ? undefined : rotator.owedRevocation) ?? former.owedRevocation;
      const named = former.formerAccounts ?? former.accounts;
      const left = notOurs(former, without(named, accounts));
      return {
        rotator: leftBehind({ ...former, ...own, owedRevocation, formerAccounts: undefined }, left, now),
        notice: `${path}: takes over its credentials from ${source}`,
        inherits: true,
      };
    }
    if (hasOwn && !rotator.managed) return { rotator: { ...rotator, fence } };
    const base = isStale ? { ...rotator, credentials: [], otherState: undefined } : rotator;
    const predecessors = [...formers.values()].flatMap((each) => (mayOpen(each.environment) && each.rotator) || []);
    const left = [...predecessors, ...(isStale ? [rotator] : [])].flatMap(touchedAccounts);
    const unknown = foundUnknown({ ...base, fence }, [...formers.keys()], now);
    return {
      rotator: leftBehind(unknown, without(left, rotator.accounts), now),
      notice: `${rotator.path}: its accounts were last held by ${source}, and what is in them is not known here`,
    };
  }

  #read(name: string): Promise<Snapshot | undefined> {
    return remembered(this.#owners, name, () =>
      readHead(this.#ports, name).then((head) => head && readSnapshot(this.#ports, head)),
    );
  }
}

/** For an environment that is deleted: what frees the accounts in which it never had a credential, or gives them back. */
export async function unusedAccounts({ store }: Ports<"store">, { head, ledger }: Snapshot): Promise<Write[]> {
  const names = [...ledger.rotators.values()].flatMap(({ accounts, credentials }) => [
    ...accounts,
    ...credentials.flatMap((each) => each.accounts),
  ]);
  const keys = [...new Set(names)].map(keyOf);
  const entries = keys.length > 0 ? await readingView(store).getMany(keys) : [];
  return entries.flatMap((entry) => {
    const account = entry && (JSON.parse(entry.value) as Account);
    if (!entry || account?.environmentId !== head.id) return [];
    const rotator = ledger.rotators.get(account.entry);
    const lender = lenderOf(account, rotator);
    if (lender) return put(entry.key, lender, entry.version);
    return rotator?.credentials.length ? [] : remove(entry.key, entry.version);
  });
}

/** Who had the account before, if its rotator has neither gained a credential nor written to the target since. */
function lenderOf({ lent }: Account, rotator: RotatorRecord | undefined): Account | undefined {
  if (!lent || !rotator || rotator.fence !== lent.fence) return undefined;
  return rotator.credentials.every(({ serial, origin }) => serial <= lent.serial || origin === "unknown")
    ? lent.by
    : undefined;
}

export function alreadyClaimed(account: string, owner: string): LockkeeperError {
  return new LockkeeperError(
    "claimed",
    `${account} is already rotated by ${owner}, and two rotators would end each other's credentials; ` +
      "import that environment, or remove the rotator there first",
  );
}

function keyOf(account: string): string {
  return accountKey(createHash("sha256").update(account).digest("base64url"));
}
