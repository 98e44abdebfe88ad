import { earliest } from "../../common/time.js";
import { defineRotator, type RotatorDefinition } from "../../contract/define-rotator.js";
import type { Rotator } from "../../contract/plugin.js";
import { rotatedUsers } from "../database.js";
import type { Login } from "../login.js";
import { userClaim } from "../server.js";
import { defineTwoUserRotator, type Manager } from "../two-users.js";
import { asManager } from "./connection.js";
import { normalDn, sameDn } from "./dn.js";
import { readUser, type User } from "./entry.js";
import { LDAP_INPUTS, type LdapInputs, type LdapStep, ldapFaults } from "./inputs.js";
import { LdapManager, ldapPassword } from "./manager.js";
import { signIn } from "./sign-in.js";
import { usage } from "./usage.js";

const spelledAsGiven: Rotator = defineTwoUserRotator<LdapInputs, User>({
  description: "The passwords of two service accounts in an LDAP directory, in turn.",
  example: `values:
  bind:
    fn::rotate::ldap:
      inputs:
        directory:
          host: ldap.example.com
          port: 636
          managingUser:
            username: uid=lockkeeper,ou=services,dc=example,dc=com
            password:
              fn::secret: change-me
        rotateUsers:
          username1: uid=app-a,ou=services,dc=example,dc=com
          username2: uid=app-b,ou=services,dc=example,dc=com
  environmentVariables:
    LDAP_BIND_DN: \${bind.current.username}
    LDAP_BIND_PASSWORD: \${bind.current.password}
`,
  inputs: LDAP_INPUTS,
  check: ldapFaults,
  claim: ({ directory }: LdapInputs, dn: string): string => userClaim("ldap", directory, normalDn(dn) ?? dn),
  managerOf: ({ directory }: LdapInputs): Login => directory.managingUser,
  connectionFix: "check the address in directory, that it can be reached from here, and directory.managingUser",
  newPassword: ldapPassword,
  signIn,
  asManager: <T>(step: LdapStep, work: (manager: Manager<User>) => Promise<T>): Promise<T> =>
    asManager(step, async (directory) => work(await LdapManager.open(step, directory))),
  steps: {
    expiry: (step: LdapStep, { username }: Login): Promise<number | undefined> =>
      asManager(step, async (directory) => {
        const user = await readUser(step, directory, username);
        return earliest([user?.expiresAt, user?.entry.time("pwdEndTime")]);
      }),
    usage,
    verifyCountsAsUse: true,
    lastingSessions:
      "a connection that has bound keeps its rights, and LDAP has no way to close another's; " +
      "restart the directory's servers, or cut the connections at a firewall",
  },
});

type Definition = RotatorDefinition<LdapInputs, Login, Login>;

/** These are given the inputs. Every other function of a definition is given a step, and perhaps a login. */
const OF_INPUTS = ["check", "claims", "accountsOf", "nextAccounts", "applyEndsPrevious"];

/**
 * The shared code tells users apart by their text. So a login on record is given the inputs' spelling of its DN, or an
 * edit from `cn=app` to `CN=App` would make the entry in use look like the idle one.
 */
function respelling(definition: Definition): Definition {
  const spell = <T>(inputs: LdapInputs, login: T): T => {
    const { username, plan } = (login ?? {}) as Partial<Login> & { plan?: Login };
    if (plan) return { ...login, plan: spell(inputs, plan) };
    const names = [
      ...rotatedUsers(inputs),
      ...(inputs.directory.managingUser ? [inputs.directory.managingUser.username] : []),
    ];
    const name = typeof username === "string" && names.find((each) => sameDn(each, username));
    return name ? { ...login, username: name } : login;
  };
  const steps = Object.entries(definition)
    .filter(([name, member]) => typeof member === "function" && !OF_INPUTS.includes(name))
    .map(([name, run]) => [
      name,
      (step: LdapStep, ...rest: unknown[]): unknown => {
        const { inputs, current, previous } = step;
        const respelt = { ...step, current: spell(inputs, current), previous: spell(inputs, previous) };
        return run(respelt, ...rest.map((each) => spell(inputs, each)));
      },
    ]);
  return {
    ...definition,
    ...Object.fromEntries(steps),
    nextAccounts: (inputs: LdapInputs, current?: Login) => definition.nextAccounts?.(inputs, spell(inputs, current)),
  };
}

export const ldap: Rotator = defineRotator(respelling(spelledAsGiven.steps?.({}) as unknown as Definition));
