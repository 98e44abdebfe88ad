// What the shared two-user code asks of a directory's manager.
import { formatDuration, SECOND } from "../../common/duration.js";
import { isLockkeeperError, LockkeeperError, messageOf } from "../../common/errors.js";
import { blocker, type Finding, warning } from "../../contract/finding.js";
import { signInFailureOf, TargetRefused } from "../../contract/steps.js";
import { nextUser, rotatedUsers } from "../database.js";
import { findingText, unequalTwins } from "../findings.js";
import { type Login, MANAGER_ROTATES_ITSELF } from "../login.js";
import { formatMarker } from "../marker.js";
import { DIGITS, draw, LOWER, shuffled, UPPER } from "../random.js";
import { addressText } from "../server.js";
import type { AccountMarker, AccountWrite, Manager } from "../two-users.js";
import { keepTrying, longestWait } from "../waiting.js";
import {
  asManager,
  bound,
  type Change,
  type Directory,
  type Entry,
  isResult,
  PASSWORD_MODIFY,
  RESULT,
} from "./connection.js";
import { isWithin, ldif, sameDn } from "./dn.js";
import { accessFix, holds, markerAttribute, OTHER_SECRETS, readUser, type User } from "./entry.js";
import { DEFAULTS, endpointsOf, type LdapInputs, type LdapStep } from "./inputs.js";
import { disabled } from "./sign-in.js";
import { firstUseFindings } from "./usage.js";

const ACTIVE_DIRECTORY = ["1.2.840.113556.1.4.800", "1.2.840.113556.1.4.1851"];
const MEMBER_ATTRIBUTES = ["member", "uniqueMember", "roleOccupant"];
/** How a server refuses a change within pwdMinAge. */
const TOO_YOUNG = /too young/i;
const REMOVE_PASSWORD: Change = ["replace", "userPassword", []];

/** Two of each kind of character, as quality checks ask. None needs escaping in a URL or a shell. */
export function ldapPassword({ passwordLength = DEFAULTS.passwordLength }: LdapInputs): string {
  const required = [LOWER, UPPER, DIGITS, "_.-"].flatMap((kind) => draw(kind, 2));
  const rest = draw(LOWER + UPPER + DIGITS, passwordLength - required.length - 1);
  return [...draw(UPPER, 1), ...shuffled([...required, ...rest])].join("");
}

export class LdapManager implements Manager<User> {
  /** Each entry as it was last read, which is what the replicas must have. */
  readonly #seen = new Map<string, User>();
  readonly holds: typeof holds = holds;

  private constructor(
    private readonly step: LdapStep,
    private readonly directory: Directory,
    private readonly root: Entry | undefined,
  ) {}

  static async open(step: LdapStep, directory: Directory): Promise<LdapManager> {
    const root = await directory.read("", ["namingContexts", "supportedExtension", "supportedCapabilities"]);
    const instead = "use the command rotator for it";
    if (root?.all("supportedCapabilities").some((oid) => ACTIVE_DIRECTORY.includes(oid))) {
      const why = "which shows no password's state, and accepts an old one for a while after it is changed";
      throw new TargetRefused(`${directory.where} is Active Directory, ${why}; ${instead}`);
    }
    const extensions = root?.all("supportedExtension") ?? [];
    if (extensions.length > 0 && !extensions.includes(PASSWORD_MODIFY))
      throw new TargetRefused(`${directory.where} lacks the Password Modify operation; ${instead}`);
    return new LdapManager(step, directory, root);
  }

  async read(username: string): Promise<User | undefined> {
    const user = await readUser(this.step, this.directory, username);
    if (user) this.#seen.set(username, user);
    return user;
  }

  /** An entry that is hidden still binds, and one that is missing has no failures to count. */
  async confirmEnded(login: Login): Promise<void> {
    if (this.#seen.has(login.username) || !(await this.#accepts(login))) return;
    throw new TargetRefused(
      `the manager may not see "${login.username}", whose old password signs in; ${this.#accessFix()}`,
    );
  }

  hasSeveral({ entry }: User): boolean {
    return entry.bytes("userPassword").length > 1;
  }

  // ── Writing ──

  /**
   * The Password Modify operation changes nothing but the password, and takes no condition. So the marker is written
   * before it, which fails if another runner has written, and again after it, to say which password the entry has.
   */
  async write(user: User, { password, marker, ends }: AccountWrite): Promise<boolean> {
    const { directory } = this;
    const { dn } = user.entry;
    await this.#refuseAlias(user);
    if (password === undefined) return this.#mark(dn, user.markers, marker);
    if (ends) {
      // No policy objects to this, and it goes in one change with the marker.
      const removed = await this.#mark(dn, user.markers, marker, [REMOVE_PASSWORD]).catch((error: unknown) =>
        isResult(error, RESULT.classViolation) ? undefined : Promise.reject(error),
      );
      if (removed !== undefined) return removed;
    }
    const text = password as string;
    const interim = { ...marker, password: undefined };
    if (!(await this.#mark(dn, user.markers, interim))) return false;
    // A policy's history or minimum age would refuse the same password again.
    const isSet = holds(user, text) === true && !this.hasSeveral(user);
    await this.step.assertHeld();
    if (!isSet) {
      await directory.setPassword(dn, text).catch(async (error: unknown): Promise<void> => {
        if (!isResult(error)) throw error;
        if (!ends && (await this.#has(user, text))) return;
        throw new TargetRefused(findingText(this.#refusal(user, error)));
      });
    }
    try {
      const needsChange = (await directory.read(dn, ["pwdReset"]))?.one("pwdReset") === "TRUE";
      const changes: Change[] = needsChange && !ends ? [["replace", "pwdReset", []]] : [];
      return await this.#mark(dn, [markerText(interim)], marker, changes);
    } catch (error) {
      if (!isLockkeeperError(error, "target-refused")) throw error;
      // Not a refusal, which would say that nothing has changed.
      const fix = accessFix(this.step, `pwdReset and ${markerAttribute(this.step)}`);
      throw new LockkeeperError("target-failed", `the password of "${dn}" is set, and then ${error.message}; ${fix}`);
    }
  }

  /** Returns false if the entry no longer has the markers `old`. */
  async #mark(dn: string, old: string[], marker: AccountMarker, more: Change[] = []): Promise<boolean> {
    try {
      await this.directory.modify(dn, [...this.#markerChanges(old, marker), ...more]);
      return true;
    } catch (error) {
      if (isResult(error, RESULT.noSuchAttribute, RESULT.valueExists)) return false;
      throw error;
    }
  }

  #markerChanges(old: string[], marker: AccountMarker): Change[] {
    const attribute = markerAttribute(this.step);
    const added: Change = ["add", attribute, [markerText(marker)]];
    return old.length > 0 ? [["delete", attribute, old], added] : [added];
  }

  /** Only the server knows every spelling of a DN. */
  async #refuseAlias({ username, entry }: User): Promise<void> {
    const { current, inputs } = this.step;
    const others = [
      { name: inputs.directory.managingUser.username, fault: `directory.managingUser ${MANAGER_ROTATES_ITSELF}` },
      ...[...rotatedUsers(inputs), ...(current ? [current.username] : [])].map((name) => ({
        name,
        fault: `"${username}" and "${name}" are one entry; write its DN as it was written before`,
      })),
    ];
    for (const { name, fault } of others.filter((other) => other.name !== username)) {
      const other = await this.directory
        .read(name, ["1.1"])
        .catch((error: unknown) => (isResult(error) ? undefined : Promise.reject(error)));
      if (other?.dn === entry.dn) throw new TargetRefused(fault);
    }
  }

  /** Whether it is the entry's only password. A bind is tried only where the hash does not tell. */
  async #has(user: User, password: string): Promise<boolean> {
    if (user.entry.bytes("userPassword").length !== 1) return false;
    return holds(user, password) ?? this.#accepts({ username: user.username, password });
  }

  #accepts(login: Login): Promise<boolean> {
    return bound(this.step, endpointsOf(this.step.inputs)[0], login, async () => true).catch((error: unknown) =>
      signInFailureOf(error) === "wrong-credential" ? false : Promise.reject(error),
    );
  }

  // ── Deciding ──

  release({ entry, markers }: User): string {
    return markers.map((value) => ldif(entry.dn, "delete", markerAttribute(this.step), value)).join("");
  }

  create(_username: string, twin: User | undefined): string {
    const like = twin ? `, with the classes and groups of "${twin.username}"` : "";
    return `add the entry${like}; if it is there, let the manager read it`;
  }

  async obstacles(users: readonly User[]): Promise<Finding[]> {
    for (const user of users) await this.#refuseAlias(user);
    // A revocation fails for them, once it has ended the password.
    const unseen = this.step.revoke || users.length < 2 ? [] : await this.leftovers(users);
    return unseen.map(({ message, fix }) => warning(message, fix));
  }

  async faultsOf(user: User, plan?: Login): Promise<Finding[]> {
    const { username, entry } = user;
    const { current, inputs } = this.step;
    const found: Finding[] = [];
    const shutOut = disabled(user);
    if (shutOut) found.push(blocker(`"${username}" ${shutOut.why}`, ldif(entry.dn, "delete", shutOut.attribute)));
    if (entry.all("userPassword").some((value) => /^\{(SASL|KERBEROS|K5KEY|UNIX|RADIUS)\}/i.test(value))) {
      const message = `"${username}" has its password checked by another system, which a rotation would cut it off from`;
      found.push(blocker(message, "rotate it in that system, or give the entry a password of its own"));
    }
    if (current && username !== nextUser(inputs, current)) return found;
    // A resumed rotation that has set its password only writes the marker.
    const isSet = plan?.username === username && (await this.#has(user, plan.password));
    const changes: Change[] = isSet ? [] : [["replace", "userPassword", [ldapPassword(inputs)]]];
    return [...found, ...this.#expiry(user), ...(await this.#rehearse(user, changes))];
  }

  passesWithTime({ message }: Finding): boolean {
    return TOO_YOUNG.test(message);
  }

  async cannotEnd(user: User): Promise<Finding[]> {
    try {
      await this.directory.rehearse(user.entry.dn, [...this.#rehearsedMarker(user), REMOVE_PASSWORD]);
      return [];
    } catch (error) {
      if (!isResult(error)) throw error;
      if (!isResult(error, RESULT.classViolation)) return [this.#refusal(user, error)];
      return this.#rehearse(user, [["replace", "userPassword", [ldapPassword(this.step.inputs)]]]);
    }
  }

  /** The server judges the rights, the schema and the password policy, and then drops the change. */
  async #rehearse(user: User, changes: Change[]): Promise<Finding[]> {
    try {
      if (await this.directory.rehearse(user.entry.dn, [...this.#rehearsedMarker(user), ...changes])) return [];
      const message = `${this.directory.where} cannot rehearse a change, so only a run shows whether it allows one`;
      return [warning(message, this.#accessFix())];
    } catch (error) {
      if (!isResult(error)) throw error;
      return [this.#refusal(user, error)];
    }
  }

  /** It depends on no value that the entry has, since another runner may be changing those. */
  #rehearsedMarker({ marker }: User): Change[] {
    return this.#markerChanges([], { fence: marker?.fence ?? 0, password: "rehearsal" });
  }

  #refusal({ username }: User, error: unknown): Finding {
    const message = `cannot change the password of "${username}": ${messageOf(error)}`;
    const exempt = "give the manager manage access to userPassword, which the policy does not bind";
    if (isResult(error, RESULT.referral) || /shadow context|operation restricted/i.test(message))
      return blocker(message, "set directory.host to the provider, which takes writes; no referral is followed");
    if (TOO_YOUNG.test(message)) return blocker(message, `wait for pwdMinAge to pass, or ${exempt}`);
    if (/old password|history/i.test(message)) return blocker(message, exempt);
    if (isResult(error, RESULT.constraintViolation) && /password/i.test(messageOf(error)))
      return blocker(message, `set a passwordLength that the policy allows, or ${exempt}`);
    if (isResult(error, RESULT.classViolation, RESULT.undefinedType, RESULT.constraintViolation)) {
      const fix = `give the entry a class that allows userPassword and ${markerAttribute(this.step)}, or set markerAttribute`;
      return blocker(message, fix);
    }
    if (isResult(error, RESULT.confidentialityRequired))
      return blocker(message, "set directory.ssl to true, or to {ca}");
    return blocker(message, this.#accessFix());
  }

  #accessFix(): string {
    return accessFix(this.step, `userPassword and ${markerAttribute(this.step)}`);
  }

  /** An entry with no password yet is judged by its twin's. */
  #expiry(user: User): Finding[] {
    const { lifetime, revoke } = this.step;
    const policy = user.entry.one("pwdPolicySubentry");
    const alike = [user, ...this.#seen.values()].filter(({ entry }) => entry.one("pwdPolicySubentry") === policy);
    const maxAge = alike.find((each) => each.maxAge)?.maxAge;
    const end = user.entry.time("pwdEndTime");
    const limit = Math.min(maxAge ?? Number.POSITIVE_INFINITY, end ? end - Date.now() : Number.POSITIVE_INFINITY);
    if (limit <= 0 || limit >= (lifetime ?? Number.POSITIVE_INFINITY)) return [];
    const needed = lifetime === undefined ? "no schedule replaces it" : `it is needed for ${formatDuration(lifetime)}`;
    const lasts = formatDuration(Math.round(limit / (60 * SECOND)) * 60 * SECOND);
    return [
      // A leak is the more urgent of the two.
      (lifetime === undefined || revoke ? warning : blocker)(
        `a password of "${user.username}" expires after ${lasts}, and ${needed}`,
        "rotate more often, or give both entries a policy with a longer pwdMaxAge, and no pwdEndTime",
      ),
    ];
  }

  async compare(user: User, twin: User): Promise<Finding[]> {
    const { entry } = user;
    const settings = ["pwdPolicySubentry", "gidNumber"].flatMap((attribute) => {
      const [own, wanted] = [entry.one(attribute), twin.entry.one(attribute)];
      // Where both have one, the user that comes next is to be like the one in use.
      const isModel = own !== undefined && user.username !== nextUser(this.step.inputs, this.step.current);
      if (wanted === undefined || isModel || sameDn(own ?? "", wanted)) return [];
      return ldif(entry.dn, "replace", attribute, wanted);
    });
    const found = unequalTwins(user.username, "settings", settings);
    try {
      const own = await this.#groupsOf(user);
      const lacking = [...(await this.#groupsOf(twin))].filter(
        ([group]) => ![...own.keys()].some((dn) => sameDn(dn, group)),
      );
      const additions = lacking.map(([group, attribute]) =>
        ldif(group, "add", attribute, attribute === "memberUid" ? (entry.one("uid") ?? "ITS-UID") : entry.dn),
      );
      return [...found, ...unequalTwins(user.username, "groups", additions)];
    } catch (error) {
      if (!isResult(error)) throw error;
      return [
        ...found,
        warning(`the users' groups are not compared: ${messageOf(error)}`, "let the manager search for groups"),
      ];
    }
  }

  /** Each group that names the user, with the attribute that does. */
  async #groupsOf({ entry }: User): Promise<Map<string, string>> {
    const groups = new Map(entry.all("memberOf").map((dn) => [dn, "member"]));
    const bases = this.root?.all("namingContexts").filter((base) => isWithin(entry.dn, base)) ?? [];
    const base = bases[0] ?? /(?<=^|,)(?:dc=[^,\\]+(?:,|$))+$/i.exec(entry.dn)?.[0] ?? "";
    const names = [
      ...MEMBER_ATTRIBUTES.map((each) => [each, entry.dn]),
      ...entry.all("uid").map((uid) => ["memberUid", uid]),
    ];
    for (const name of names as [string, string][])
      for (const { dn } of await this.directory.findAny(base, [name], ["1.1"])) groups.set(dn, name[0]);
    return groups;
  }

  inUse({ username }: User): Promise<Finding[]> {
    return firstUseFindings(this.step, this.directory, username);
  }

  // ── Copies ──

  /** By the entries' own values, since a bind that came too early would count towards a lockout. */
  async awaitReplicas(): Promise<Finding[]> {
    const { step } = this;
    const replicas = endpointsOf(step.inputs).slice(1);
    if (replicas.length === 0) return [];
    for (const username of rotatedUsers(step.inputs)) if (!this.#seen.has(username)) await this.read(username);
    const caughtUp = async (replica: Directory): Promise<void> => {
      for (const { username, stamp, entry } of this.#seen.values()) {
        const there = await readUser(step, replica, username);
        if (there?.stamp !== stamp || there.entry.one("pwdReset") !== entry.one("pwdReset"))
          throw new LockkeeperError("target-failed", `${replica.where} does not have the last change to "${username}"`);
      }
    };
    const isLagging = (error: unknown): boolean => isLockkeeperError(error, "target-failed");
    // A revocation waits more than once within one step.
    const wait = longestWait(step) / (step.revoke ? 2 : 1);
    const found = replicas.map((endpoint) =>
      asManager(step, (replica) => keepTrying(step, () => caughtUp(replica), isLagging, wait), endpoint).then(
        (): Finding[] => [],
        (error: unknown) => [
          blocker(
            `it is not known which passwords ${addressText(endpoint)} accepts: ${messageOf(error)}`,
            `mend the server or its replication, or remove ${endpoint.input}`,
          ),
        ],
      ),
    );
    return (await Promise.all(found)).flat();
  }

  async leftovers(users: readonly User[]): Promise<Finding[]> {
    const found = users.flatMap(({ username, entry }) =>
      OTHER_SECRETS.filter((attribute) => entry.bytes(attribute).length > 0).map((attribute) =>
        blocker(
          `"${username}" also has ${attribute}, which may keep an old password working`,
          ldif(entry.dn, "delete", attribute),
        ),
      ),
    );
    // The server gives one answer for an entry that is missing and one that is hidden.
    for (const name of rotatedUsers(this.step.inputs).filter((dn) => !users.some(({ username }) => username === dn)))
      found.push(
        blocker(`the manager does not see "${name}", so its password is not known`, this.create(name, users[0])),
      );
    if (this.step.inputs.directory.verifyAt !== undefined) return found;
    // A provider does not know its consumers, but keeps this for them.
    for (const base of this.root?.all("namingContexts") ?? []) {
      if (!users.some(({ entry }) => isWithin(entry.dn, base))) continue;
      if (!(await this.directory.read(base, ["contextCSN"]))?.one("contextCSN")) continue;
      const message = `${this.directory.where} is set up for replication, and a server that lags may refuse a new password and accept an ended one`;
      return [
        ...found,
        blocker(message, "list its other servers in directory.verifyAt, or write verifyAt: [] if there are none"),
      ];
    }
    return found;
  }
}

function markerText(marker: AccountMarker): string {
  return formatMarker({ ...marker, text: "" });
}
