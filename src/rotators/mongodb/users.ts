// Reading, judging and writing a user.

import { createHash, createHmac, pbkdf2 } from "node:crypto";
import { BlockList, isIPv6 } from "node:net";
import { promisify } from "node:util";
import type { Document } from "mongodb";
import { canonicalJson } from "../../common/json.js";
import { blocker, type Finding, warning } from "../../contract/finding.js";
import { refusalFor, unequalTwins } from "../findings.js";
import { hostOf } from "../server.js";
import { type Account, type AccountWrite, isMarkedEnded } from "../two-users.js";
import { isUnauthorized } from "./connection.js";
import type { Deployment } from "./deployment.js";
import { allows, type Privilege, shell } from "./privileges.js";

interface Role {
  role: string;
  db: string;
}

type Restriction = { clientSource?: string[]; serverAddress?: string[] };

/** What `usersInfo` gives. */
interface UserInfo {
  db: string;
  roles: Role[];
  mechanisms: string[];
  credentials: Record<string, { iterationCount: number; salt: string; storedKey: string } | undefined>;
  customData?: Document;
  inheritedPrivileges: Privilege[];
  authenticationRestrictions?: Restriction[];
  /** Those of each role. */
  inheritedAuthenticationRestrictions?: Restriction[][];
}

export interface MongoUser extends Account, UserInfo {}

const MECHANISMS = ["SCRAM-SHA-1", "SCRAM-SHA-256"];

/**
 * The user of that name in the definition's database or in `admin`. If both have one: ours, or else the one beside the
 * user that is served, or else the database's.
 */
export async function readUser(deployment: Deployment, username: string): Promise<MongoUser | undefined> {
  const { found, hidden } = await usersNamed(deployment, username);
  const marked = found.find(({ customData }) => customData?.lockkeeper);
  if (marked) return marked;
  const home = found.length + hidden.length > 1 ? await servedDatabase(deployment) : undefined;
  const unseen = hidden.find((db) => db === home) ?? hidden[0];
  const user = found.find(({ db }) => db === home) ?? found[0];
  if (unseen === undefined || (user && (home ? user.db === home : unseen === "admin"))) return user;
  const message = `"${username}" is in "${unseen}", whose users the manager may not view`;
  throw refusalFor(blocker(message, deployment.grant("userAdmin", unseen)));
}

/** The database in which the credentials that are served sign in. An adopted one has left no marker. */
async function servedDatabase(deployment: Deployment): Promise<string | undefined> {
  const { current, previous } = deployment.step;
  for (const { username, password } of [current, previous].filter((login) => login !== undefined)) {
    for (const user of (await usersNamed(deployment, username)).found) if (await holds(user, password)) return user.db;
  }
  return undefined;
}

/** `hidden` are the databases that have such a user, and do not show it. */
async function usersNamed(deployment: Deployment, username: string): Promise<{ found: MongoUser[]; hidden: string[] }> {
  const found: MongoUser[] = [];
  const hidden: string[] = [];
  for (const db of new Set([deployment.step.inputs.database.database, "admin"])) {
    const shown = { showCredentials: true, showPrivileges: true, showAuthenticationRestrictions: true };
    try {
      // Values keep their BSON types, since customData is written back.
      const exact = { promoteValues: false, bsonRegExp: true };
      const command = { usersInfo: { user: username, db }, ...shown };
      const { users } = await deployment.primary.run<{ users: UserInfo[] }>(db, command, exact);
      found.push(...users.map((info) => userOf(username, info)));
    } catch (error) {
      if (!isUnauthorized(error)) throw error;
      // Anyone may ask how a user signs in, and the answer is left out for one that does not exist.
      const { saslSupportedMechs } = await deployment.primary.run("admin", {
        hello: 1,
        saslSupportedMechs: `${db}.${username}`,
      });
      if (saslSupportedMechs) hidden.push(db);
    }
  }
  return { found, hidden };
}

/**
 * A user in `admin` is reached by a definition with any `database`, so its claim does not show that two rotators have
 * the same one. The marker names the database of the last writer, and the passwords show whether that was this rotator.
 */
export async function takenByOthers(deployment: Deployment, users: readonly MongoUser[]): Promise<Finding[]> {
  const { database } = deployment.step.inputs.database;
  const writerOf = ({ customData }: MongoUser): unknown => customData?.lockkeeper?.database ?? database;
  const taken = users.filter((user) => writerOf(user) !== database);
  const { current, previous } = deployment.step;
  for (const login of [current, previous]) {
    const user = taken.find(({ username }) => username === login?.username);
    if (login && user && (await holds(user, login.password))) return [];
  }
  // A user whose password has ended is served by nobody.
  return taken
    .filter((user) => !isMarkedEnded(user))
    .map((user) =>
      blocker(
        `"${user.username}" in "admin" is managed by a rotator whose database is "${writerOf(user)}", which would go on ` +
          "serving a password that this one has ended. Import that rotator's environment, or remove it there first",
        releaseCommand(user),
      ),
    );
}

function userOf(username: string, info: UserInfo): MongoUser {
  const { store, password, fence } = info.customData?.lockkeeper ?? {};
  const text = (value: unknown): string | undefined => (typeof value === "string" ? value : undefined);
  return {
    ...info,
    username,
    marker: { store: text(store), password: text(password), fence: Number(fence) || 0 },
    stamp: MECHANISMS.map((name) => info.credentials[name]?.storedKey).join(),
  };
}

/** Derives SCRAM's stored key, as RFC 5802 does. */
export async function holds({ username, credentials }: MongoUser, password: string): Promise<boolean | undefined> {
  // SCRAM-SHA-256 takes a password through SASLprep, which leaves only printable ASCII as it is.
  const modern = /^[ -~]*$/.test(password) ? credentials["SCRAM-SHA-256"] : undefined;
  const stored = modern ?? credentials["SCRAM-SHA-1"];
  if (!stored) return undefined;
  const [hash, length] = modern ? ["sha256", 32] : ["sha1", 20];
  const secret = modern ? password : createHash("md5").update(`${username}:mongo:${password}`).digest("hex");
  const salt = Buffer.from(stored.salt, "base64");
  const salted = await promisify(pbkdf2)(secret, salt, Number(stored.iterationCount), length, hash);
  const clientKey = createHmac(hash, salted).update("Client Key").digest();
  return createHash(hash).update(clientKey).digest("base64") === stored.storedKey;
}

export async function writeUser(
  deployment: Deployment,
  user: MongoUser,
  { password, marker }: AccountWrite,
): Promise<boolean> {
  const database = user.db === "admin" ? deployment.step.inputs.database.database : undefined;
  const lockkeeper = Object.fromEntries(
    Object.entries({ ...marker, database }).filter(([, value]) => value !== undefined),
  );
  await deployment.write(user.db, {
    updateUser: user.username,
    // Unless told, the server gives a new password every mechanism that it offers.
    ...(password && { pwd: password, ...mechanismsOf(user) }),
    customData: { ...user.customData, lockkeeper },
  });
  return true;
}

function mechanismsOf({ mechanisms }: MongoUser): { mechanisms?: string[] } {
  return mechanisms.length < MECHANISMS.length ? { mechanisms } : {};
}

export function releaseCommand({ db, username, customData }: MongoUser): string {
  const { lockkeeper: _marker, ...rest } = customData ?? {};
  return shell(db, "updateUser", username, { customData: rest });
}

export function createCommand(database: string, username: string, twin: MongoUser | undefined): string {
  const authenticationRestrictions = twin?.authenticationRestrictions ?? [];
  const user = {
    user: username,
    roles: twin?.roles ?? [{ role: "readWrite", db: database }],
    ...(twin && mechanismsOf(twin)),
    ...(authenticationRestrictions.length > 0 && { authenticationRestrictions }),
  };
  // A user cannot be without a password, and nobody needs to know this one.
  return shell(twin?.db ?? database, "createUser", user).replace(/\}\);$/, ',"pwd":require("crypto").randomUUID()});');
}

export function lacks(deployment: Deployment, { db }: MongoUser): Finding[] {
  const lacking = ["changePassword", "changeCustomData"].filter(
    (action) => !deployment.may(action, { db, collection: "" }),
  );
  if (lacking.length === 0) return [];
  const message = `the manager lacks ${lacking.join(" and ")} on the database "${db}"`;
  return [blocker(message, deployment.grant("userAdmin", db))];
}

export async function faultsOf(deployment: Deployment, user: MongoUser): Promise<Finding[]> {
  const { username } = user;
  const found: Finding[] = [];
  const lists = restrictionsOf(user);
  if (lists.length === 0) return found;
  for (const server of deployment.named) {
    const { you } = await server.run<{ you: string }>("admin", { whatsmyuri: 1 });
    const from = hostOf(you);
    const admitting = lists.map((list) =>
      list.filter(({ clientSource }) => !clientSource || isAmong(from, clientSource)),
    );
    if (admitting.some((list) => list.length === 0)) {
      const message = `the authenticationRestrictions of "${username}" do not admit ${from}, from where lockkeeper must try a new password`;
      found.push(blocker(message, `add ${from} to their clientSource`));
    } else if (admitting.some((list) => list.every(({ serverAddress }) => serverAddress))) {
      const message = `whether ${server.address} is a serverAddress that "${username}" may use shows only at a sign-in`;
      found.push(warning(message, "compare it with the user's authenticationRestrictions"));
    }
  }
  return found;
}

export function compareUsers(user: MongoUser, twin: MongoUser): Finding[] {
  const { db, username } = user;
  if (db !== twin.db) {
    const homes = [user, twin].map((each) => `"${each.username}" in "${each.db}"`).toSorted();
    const message = `the users are defined in different databases, ${homes.join(" and ")}, and an application has one authSource`;
    return [blocker(message, "create both in the same database")];
  }
  const hasAll = twin.inheritedPrivileges.every(({ resource, actions }) =>
    actions.every((action) => allows(user.inheritedPrivileges, resource, action)),
  );
  const roles = twin.roles.filter((role) => !user.roles.some((own) => own.role === role.role && own.db === role.db));
  const isNarrower = restrictionsOf(user).some(
    (list) => !restrictionsOf(twin).some((other) => canonicalJson(other) === canonicalJson(list)),
  );
  const update = (change: Document): string[] => [shell(db, "updateUser", username, change)];
  return [
    ...unequalTwins(username, "privileges", hasAll ? [] : [shell(db, "grantRolesToUser", username, roles)]),
    ...unequalTwins(
      username,
      "access under authenticationRestrictions",
      isNarrower ? update({ authenticationRestrictions: twin.authenticationRestrictions ?? [] }) : [],
    ),
    ...unequalTwins(
      username,
      "a SCRAM mechanism",
      twin.mechanisms.every((name) => user.mechanisms.includes(name))
        ? []
        : [
            `give both users the same mechanisms, as with ${shell(db, "updateUser", twin.username, { mechanisms: user.mechanisms })}`,
          ],
    ),
  ];
}

/** A client must meet one restriction of every list. */
function restrictionsOf(user: MongoUser): Restriction[][] {
  const lists = [user.authenticationRestrictions ?? [], ...(user.inheritedAuthenticationRestrictions ?? [])];
  return lists.filter((list) => list.length > 0);
}

function isAmong(address: string, ranges: readonly string[]): boolean {
  const familyOf = (ip: string): "ipv4" | "ipv6" => (isIPv6(ip) ? "ipv6" : "ipv4");
  const list = new BlockList();
  for (const [network = "", prefix] of ranges.map((range) => range.split("/"))) {
    if (prefix === undefined) list.addAddress(network, familyOf(network));
    else list.addSubnet(network, Number(prefix), familyOf(network));
  }
  return list.check(address, familyOf(address));
}
