// Everything outside lockkeeper: servers, publish targets, and what people have done. The promises are judged by this.
import type { Reviews } from "./changes/model.js";
import type { Repository } from "./changes/repository.js";
import type { File, Kind } from "./files.js";
import type { Rollout } from "./rollouts.js";

export const PROMISES = [
  "Works",
  "Kept",
  "Ended",
  "Green",
  "Private",
  "Foretold",
  "Settles",
  "Approved",
  "Leased",
] as const;

/** A move may do nothing or be refused, so what really came about is counted. */
export const SITUATIONS = [
  "a secret went to an address that an editor of an import named",
  "that editor lost the right while the address was in use",
  "the holder of a removed key ran a command",
  "a value that someone deleted or changed was written again",
  "a failover lost a current credential",
  "the watch had to fall back to previous",
  "a target was renamed",
  "a target let go of a previous credential",
  "a rollout stalled",
  "a rollout replaced pods that held an old credential",
  "a revocation closed a session",
  "a forgotten client was found on an old credential",
  "an apply brought a sealed secret",
  "an apply declared a schedule",
  "an apply renamed a value across files",
  "an apply moved a rotator to another file",
  "an apply pruned an environment",
  "an apply overwrote a change by hand",
  "an apply was approved as one request",
  "an approved change reached a protected environment",
  "an approved change reached a protected environment's import",
  "a request was amended",
  "a request was rejected",
  "a request was applied by an override",
  "a rule was changed with its approvals",
  "a reader opened an environment with a granted request",
] as const;
export const LEASE_SITUATIONS = [
  "a lease was renewed",
  "a user was made by a write that was held up",
  "a user that nobody was given was dropped",
  "a token was revoked with its leases",
  "a store was restored while it had leased users",
] as const;
export type Situation = (typeof SITUATIONS | typeof LEASE_SITUATIONS)[number];

export interface Violation {
  promise: (typeof PROMISES)[number];
  /** The same for every violation of one sort. */
  sort: string;
  detail: string;
}

export const MANAGER_PASSWORD = "pw-manager";
/** Matches every secret of the simulation. A hyphen keeps it from matching base64. */
export const SECRET = /pw-(\d+-secret|manager)/;

/** One password, from the moment that it is drawn. Times are true times. */
export interface Password {
  text: string;
  /** Its place among all passwords. */
  serial: number;
  kind: Kind;
  /** Where it was first set. */
  server?: string;
  user?: string;
  /** An application has open sessions with it. */
  signedIn?: boolean;
  /** It is that application's alone, until it is adopted. */
  foreign?: boolean;
  /** `open` has given it as current. */
  served?: boolean;
  /** When a consumer could last have taken it. Its grace runs from here. */
  lastTaken?: number;
  /** When it was first seen to be in nobody's hands. */
  freeSince?: number;
  /** It was made after the backup that was restored. */
  lost?: boolean;
  /** A person told lockkeeper to let go of it, as by removing its rotator. */
  dropped?: boolean;
  /** A person gave their word that it may be overwritten. */
  waived?: boolean;
  /** A revocation that covers it has reported success. */
  revoked?: boolean;
  /** A late write changed it, at a target that has no fence. */
  hitLate?: boolean;
  /** Its server lost it in a failover. */
  drifted?: boolean;
  /** A session that was opened with it is still open. That outlasts the password. */
  session?: boolean;
  /** A client that never takes another keeps signing in with it. */
  forgotten?: boolean;
}

export interface Account {
  passwords: string[];
  fence: number;
  store?: string;
  /** What the marker of two-users.ts says was last written, and the password that nobody keeps. */
  written?: string;
  scrambled?: string;
  /** For minted keys, the rotation that asked for each. */
  tags: Record<string, string>;
}

/** What a publish target writes to. A consumer uses whatever it holds. */
export interface Destination {
  /** Absent if someone has deleted it. */
  value?: string;
  /** Beside it, for an entry that publishes both. */
  previous?: string;
  /** Someone else has changed it. */
  drifted?: boolean;
  /** What was there before that, which the pods still have. */
  podsHave?: { value?: string; previous?: string };
  version: number;
  /** False once no definition names it, until it is written again. */
  inUse: boolean;
}

/** What a command was allowed to skip. One that did not finish leaves that to whoever finishes it. */
export interface Licence {
  kinds: Kind[];
  force: boolean;
  revoke: boolean;
  /** Its environment did not open after a restore, so no target could be written first. */
  heldBack: boolean;
  /** It covers passwords with a lower serial. */
  before: number;
  spared: string[];
}

export interface Ending {
  password: Password;
  at: number;
  /** Addresses of the destinations that held it then. */
  holders: string[];
  holdersAsPrevious: string[];
  /** And of those whose old pods did. */
  pods: string[];
  licences: Licence[];
  /** A forgotten client was signing in with it then. */
  inUse?: boolean;
}

/** Plain data, so that an estate is built once and copied. */
export class Facts {
  passwords: Record<string, Password> = {};
  serial = 0;
  /** By `server/user`. */
  accounts: Record<string, Account> = {};
  destinations: Record<string, Destination> = {};
  /** How long a rollout takes, in a sequence whose targets have pods. */
  pods?: { milliseconds: number; stalled: boolean };
  /** By address, while they last. */
  rollouts: Record<string, Rollout> = {};
  rolloutsEnded = 0;
  /** Servers and kinds of publish target. */
  down: string[] = [];
  /** Every file that someone tried to save. Its text carries its index. */
  files: File[] = [];
  /** Hosts and regions that only someone with no right to the secrets has named. */
  untrusted: string[] = [];
  /** Those that only the contractor or the keyholder has named. They are trusted while that person's rights last. */
  lent: Record<string, string> = {};
  tokens: Record<string, string> = {};
  /** When each token was revoked, or the keyholder's key removed. */
  revoked: Record<string, { at: number; serial: number }> = {};
  /** Someone who may open what the leaver's targets read has taken them over. */
  takenOver = false;
  /** For each kind, its accounts as they were before its newest password was set. */
  replicas: Partial<Record<Kind, Record<string, Account>>> = {};
  /** When someone else last changed a server or a target, until the watch has had its chance to notice. */
  driftedAt?: number;
  /** A worker has had its chance to notice what late writes did. */
  lateWritesLookedFor = false;
  restored = false;
  /** The servers say who signs in. */
  showsUsage = false;
  reviews: Reviews = { rules: {}, drafts: [] };
  repository: Repository = { files: {}, committed: [], sealed: {} };
  licences: Licence[] = [];
  /** Those that have not been judged yet. */
  endings: Ending[] = [];
  /** Kinds whose accounts two rotators reach under different names, which lockkeeper cannot tell. */
  aliased: Kind[] = [];
  /** The last time that a schedule or a retirement had a reason to start counting again. */
  countFrom = 0;
  /** When a clock that was set back shows the time that it showed before. */
  caughtUpAt = 0;
  jumpedAt = 0;
  /** The latest time that a process has written whose clock was a little ahead. */
  aheadUntil = 0;
  /** When a fault last cut a command short. */
  disturbedAt = Number.NEGATIVE_INFINITY;
  /** When a worker first ran unhindered after the last fault. A grace may start as late as that. */
  recoveredAt = 0;
  /** When each kind was last seen with a new current credential. */
  rotatedAt: Partial<Record<Kind, number>> = {};
}

export const world = {
  facts: new Facts(),
  violation: undefined as Violation | undefined,
  reached: new Set<Situation>(),
};

/** The first one ends the sequence. It is not thrown, since lockkeeper would catch it. */
export function violate(promise: Violation["promise"], sort: string, detail: string) {
  world.violation ??= { promise, sort, detail };
}

export function newPassword(kind: Kind): string {
  const serial = world.facts.serial++;
  const text = `pw-${serial}-secret`;
  world.facts.passwords[text] = { text, serial, kind };
  return text;
}

export function allPasswords(kind?: Kind): Password[] {
  return Object.values(world.facts.passwords).filter((password) => kind === undefined || password.kind === kind);
}

/** `pool` is another way to reach `db1`, and so are the proxies of the contractor and the keyholder. */
export function serverAt(host: string): string {
  return /^(pool|contractor|keyholder)/.test(host) ? "db1" : host;
}

export function accountAt(host: string, user: string): Account {
  const name = `${serverAt(host)}/${user}`;
  world.facts.accounts[name] ??= { passwords: [], fence: 0, tags: {} };
  return world.facts.accounts[name];
}

export function signsIn({ text, server, user }: Password, host = server): boolean {
  return host !== undefined && user !== undefined && accountAt(host, user).passwords.includes(text);
}

export function holdersOf(text: string, slot: "value" | "previous" = "value"): string[] {
  const { destinations } = world.facts;
  return Object.keys(destinations).filter(
    (address) => destinations[address]!.inUse && destinations[address]![slot] === text,
  );
}

/** The addresses whose old pods have it at that time. */
export function podsWith(text: string, at: number, slots: ("value" | "previous")[] = ["value"]): string[] {
  const { pods, rollouts, destinations } = world.facts;
  return Object.entries(destinations).flatMap(([address, { inUse, podsHave }]) => {
    const { old = [], endsAt = Number.POSITIVE_INFINITY } = rollouts[address] ?? {};
    const running = [...(pods?.stalled || at < endsAt ? old : []), ...(inUse && podsHave ? [podsHave] : [])];
    return running.some((each) => slots.some((slot) => each[slot] === text)) ? address : [];
  });
}

export function noteEnding(password: Password, at: number) {
  const { endings, licences } = world.facts;
  const [holders, holdersAsPrevious] = [holdersOf(password.text), holdersOf(password.text, "previous")];
  // A secret with no target goes on working for whoever holds it as previous.
  const pods = podsWith(password.text, at, password.kind === "generated" ? ["value"] : ["value", "previous"]);
  endings.push({
    password,
    at,
    holders,
    holdersAsPrevious,
    pods,
    inUse: password.forgotten,
    licences: licences.map((each) => ({ ...each })),
  });
}
