import { isLockkeeperError, LockkeeperError } from "../common/errors.js";
import { plural } from "../common/text.js";
import { blocker, type Finding } from "../contract/finding.js";
import type { SchemaObject } from "../contract/schema.js";
import { SignInFailed, type SignInFailure, TargetRefused } from "../contract/steps.js";

export interface Login {
  username: string;
  password: string;
}

export const ADOPT_OR_FORCE = "record the password in use with `lockkeeper env adopt`, or pass --force to end it";

export const MANAGER_ROTATES_ITSELF =
  "is also rotated here, so one rotation would lock every later one out; give the manager a user of its own";

export const NAME_SCHEMA: SchemaObject = { type: "string", pattern: "^[^\\x00-\\x1f]+$" };

export const LOGIN_SCHEMA: SchemaObject = {
  type: "object",
  properties: {
    username: { ...NAME_SCHEMA, description: "The name to sign in with." },
    password: { type: "string", secret: true, description: "Its password." },
  },
  required: ["username", "password"],
};

export function sameLogin(a: Login, b: Login | undefined): boolean {
  return a.username === b?.username && a.password === b.password;
}

/** Refuses a journalled login whose user has become current since, with another password, as `adopt` can make it. */
export function refuseOverwritingCurrent(next: Login, current: Login | undefined): void {
  if (next.username !== current?.username || next.password === current.password) return;
  throw new TargetRefused(`"${next.username}" has become the current user since this rotation began`);
}

/** A login that was once rotated here may have become the manager's. */
export function refuseEndingManager(login: Login, manager: Login): void {
  if (!sameLogin(login, manager)) return;
  throw new TargetRefused(`the old password of "${login.username}" is now the manager's; give the manager another`);
}

/** Whose sessions a revocation closes: the rotated users and those of the `ended` logins, and never the manager. */
export function sessionUsers(rotated: string[], ended: readonly Login[], manager: Login): string[] {
  const users = new Set([...rotated, ...ended.map(({ username }) => username)]);
  return [...users].filter((username) => username !== manager.username);
}

/** The login that a user hands over, if it is one of `usernames`. With one user, the name may be left out. */
export function adoptLogin(offered: Partial<Login> | null, usernames: string[]): Login {
  const { username = usernames.length === 1 ? usernames[0] : undefined, password } = offered ?? {};
  if (typeof username !== "string" || typeof password !== "string" || password === "") {
    throw new LockkeeperError("invalid", "the credential to adopt needs a username and a password");
  }
  if (!usernames.includes(username)) {
    throw new TargetRefused(`"${username}" is not rotated here; adopt the login of "${usernames.join('" or "')}"`);
  }
  return { username, password };
}

/** Stops a rotation from ending a password that was never ours while something is signed in with it. */
export function userInUse(username: string, sessions: number): Finding[] {
  if (sessions === 0) return [];
  return [
    blocker(
      `"${username}" has ${plural(sessions, "open session")}, and this rotation would end a ` +
        "password that lockkeeper does not know",
      ADOPT_OR_FORCE,
    ),
  ];
}

/** Sorts what a web service's connector threw at a sign-in. Its other errors, such as the host policy's, pass through. */
export function serviceSignInFailure(error: unknown, says: { wrong: RegExp; busy: RegExp }): unknown {
  if (!isLockkeeperError(error)) return error;
  const failed = (reason: SignInFailure): SignInFailed => new SignInFailed(reason, error.message);
  if (["unavailable", "unreachable", "timeout"].includes(error.code)) {
    return failed(says.busy.test(error.message) ? "busy" : "unreachable");
  }
  if (!["service-denied", "service-refused", "not-found"].includes(error.code)) return error;
  return failed(says.wrong.test(error.message) ? "wrong-credential" : "refused");
}
