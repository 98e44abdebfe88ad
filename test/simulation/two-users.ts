// `pair` once more, as the real code of src/rotators/two-users.ts on a server that cannot refuse a late write.
import { defineRotator } from "../../src/contract/define-rotator.js";
import type { Rotator } from "../../src/contract/plugin.js";
import { defineTwoUserRotator } from "../../src/rotators/two-users.js";
import { ldapManager } from "./ldap.js";
import { asManager, endSessions, rotators, setPasswords, shared } from "./rotators.js";
import { accountAt, MANAGER_PASSWORD, newPassword, world } from "./world.js";

/** MongoDB's users always have a password, so one is ended by another that nobody keeps. RabbitMQ's can have none. */
export type Shape = "mongodb" | "rabbitmq" | "ldap" | "mariadb";

const manager = (step, removesPasswords: boolean) => {
  const { inputs } = step;
  const isInUse = ({ username }) =>
    accountAt(inputs.host, username).passwords.some((text) => world.facts.passwords[text]!.signedIn);
  return {
    read: (username: string) =>
      asManager(inputs, "read", () => {
        const { passwords, fence, store, written, scrambled } = accountAt(inputs.host, username);
        const none = removesPasswords ? "" : `nobody's ${scrambled}`;
        return { username, marker: { fence, store, password: written }, stamp: passwords.join() || none };
      }),
    holds: ({ stamp }, password: string) => stamp === password,
    write: ({ username }, { password, marker }) =>
      asManager(inputs, "write", () => {
        const account = accountAt(inputs.host, username);
        const isScrambled = marker.password === "ended";
        if (password !== undefined) setPasswords(inputs.host, username, password && !isScrambled ? [password] : []);
        if (isScrambled) account.scrambled = password;
        Object.assign(account, { fence: marker.fence, store: marker.store, written: marker.password });
        return true;
      }),
    release: () => "release it",
    create: () => "create it",
    faultsOf: () => [],
    compare: () => [],
    sessions: {
      count: (users) => asManager(inputs, "read", () => users.filter(isInUse).length),
      obstacles: async () => [],
      end: (users) => endSessions(step, users),
    },
  };
};

export function twoUsers(shape: Shape): Rotator {
  const { verify, ...definition } = shared("pair");
  const removesPasswords = shape === "rabbitmq";
  const real: any = defineTwoUserRotator<any, any>({
    ...definition,
    example: "",
    check: () => [],
    claim: ({ host }, username) => `pair://${host}/${username}`,
    managerOf: () => ({ username: "manager", password: MANAGER_PASSWORD }),
    connectionFix: "mend the server",
    removesPasswords,
    newPassword: () => newPassword("pair"),
    signIn: verify,
    asManager: async (step, work) => {
      const plain = manager(step, removesPasswords);
      return work(shape === "ldap" ? await ldapManager(step, plain.sessions) : plain);
    },
  }).steps?.({});
  // The simulated definitions list their `users`.
  const named = (inputs) => ({
    ...inputs,
    rotateUsers: { username1: inputs.users?.[0], username2: inputs.users?.[1] },
  });
  const own = defineRotator<any, any>({ ...definition, ...withInputs(real, named) });
  // Who signs in is told as for the other shapes.
  const { pair } = rotators;
  return { ...own, steps: (given) => ({ ...own.steps!(given)!, usage: pair.steps!(given)!.usage }) };
}

/** The functions among `steps`, for inputs that `named` turns into theirs. */
export function withInputs(steps: object, named: (inputs: any) => object): any {
  const renamed = (first) => ("signal" in first ? { ...first, inputs: named(first.inputs) } : named(first));
  const functions = Object.entries(steps).filter(([, step]) => typeof step === "function");
  return Object.fromEntries(functions.map(([name, step]) => [name, (first, ...rest) => step(renamed(first), ...rest)]));
}
