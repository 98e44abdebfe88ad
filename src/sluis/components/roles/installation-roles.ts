import { hostedModule, ROLES, type RoleName, roleArn } from "../../facts/index.js";
import type { KeyRole } from "../../policy/args.js";
import { type Statement, sortedSet } from "../../policy/statement.js";
import { DeferredSenders } from "./deferred-senders.js";
import type { Estate } from "./estate.js";
import { estateKeyStatements, type KeyPolicyOptions } from "./key-policy.js";

/** A matcher of an installation's `access.groups` that admits one IAM role. */
export interface RoleMatcher {
  aws: { account: string; role: string; path: string };
}

/** One function's role. */
export interface FunctionRole {
  /** Which of the eight it is. */
  role: RoleName;
  /** The IAM role's name, which is also the function's. */
  name: string;
  arn: string;
  /** The ARNs of its former names. */
  also: string[];
  /** Whether the stack makes it. */
  created: boolean;
  /** Whether it reads the records of modules that it does not host, for the console. */
  viewer: boolean;
  matcher(): RoleMatcher;
}

/** The roles of one installation, derived from names alone. */
export class InstallationRoles {
  readonly #estate: Estate;

  constructor(estate: Estate) {
    this.#estate = estate;
  }

  /** All eight roles, whether or not the stack makes them. */
  functionRoles(): FunctionRole[] {
    const { accountId, names, created } = this.#estate;
    return ROLES.map((role) => ({
      role,
      name: names[role],
      arn: roleArn(accountId, names[role]),
      also: this.formerNames(role).map((name) => roleArn(accountId, name)),
      created: created.includes(role),
      viewer: role === "issuer",
      matcher: () => this.matcherOf(names[role]),
    }));
  }

  /** The sorted ARNs of every role, former names included. Some may not exist. */
  senders(): string[] {
    return arnsOf(this.functionRoles());
  }

  /** Those of `senders()` that a queue's policy may name as principals, because they exist or the stack makes them. */
  createdSenders(): string[] {
    return arnsOf(this.functionRoles().filter(({ created }) => created));
  }

  /** `createdSenders()` as Outputs that wait for the roles. */
  deferredSenders(): DeferredSenders {
    return new DeferredSenders(this.functionRoles());
  }

  /** The roles as `sluisKeyPolicyStatements` takes them. */
  roles(): KeyRole[] {
    const { blobCredentialsRef } = this.#estate;
    return this.functionRoles().map(({ role, arn, also }) => ({
      role: { name: role, hosts: [hostedModule(role)] },
      arn,
      alsoArns: also,
      ...(blobCredentialsRef && { blobCredentialsRef }),
    }));
  }

  /** The sorted ARNs of the roles that read modules' records without hosting them. */
  viewerRoles(): string[] {
    return arnsOf(this.functionRoles().filter(({ viewer }) => viewer));
  }

  /** The matchers of `viewerRoles()`, for the group that may read the console. */
  viewerMatchers(): RoleMatcher[] {
    const viewers = this.functionRoles().filter(({ viewer }) => viewer);
    return viewers.flatMap(({ role, name }) => [name, ...this.formerNames(role)]).map((name) => this.matcherOf(name));
  }

  /** Sluis's part of the shared key's policy. Pass it to `keyPolicyDocument` with your own statements. */
  keyPolicyStatements(options: KeyPolicyOptions): Statement[] {
    return estateKeyStatements(this.#estate, this.roles(), options);
  }

  private formerNames(role: RoleName): string[] {
    return sortedSet(this.#estate.transitions.filter((each) => each.role === role).map(({ oldName }) => oldName));
  }

  private matcherOf(name: string): RoleMatcher {
    return { aws: { account: this.#estate.accountId, role: name, path: "/" } };
  }
}

function arnsOf(roles: FunctionRole[]): string[] {
  return sortedSet(roles.flatMap(({ arn, also }) => [arn, ...also]));
}
