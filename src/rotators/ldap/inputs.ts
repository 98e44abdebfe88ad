import type { SchemaObject } from "../../contract/schema.js";
import type { Step } from "../../contract/steps.js";
import { inputsNaming, type PartialInputs, ROTATE_USERS_SCHEMA, SAME_USER_TWICE } from "../database.js";
import { LOGIN_SCHEMA, type Login, MANAGER_ROTATES_ITSELF } from "../login.js";
import { ADDRESS_PROPERTIES, type Address, SSL_SCHEMA, type Ssl, sslAt } from "../server.js";
import { normalDn, sameDn } from "./dn.js";

interface Server extends Address {
  ssl?: Ssl;
  tlsMode?: "ldaps" | "starttls";
}

export interface LdapInputs {
  directory: Server & { managingUser: Login; verifyAt?: Server[] };
  rotateUsers: { username1: string; username2: string };
  passwordLength?: number;
  markerAttribute?: string;
}

export type LdapStep = Step<LdapInputs, Login>;

export interface Endpoint extends Server {
  /** The input that names it, for messages. */
  input: string;
}

export const DEFAULTS = { passwordLength: 32, markerAttribute: "description" };

const SERVER_PROPERTIES: Record<keyof Server, SchemaObject> = {
  ...ADDRESS_PROPERTIES,
  ssl: SSL_SCHEMA,
  tlsMode: {
    enum: ["ldaps", "starttls"],
    description:
      "How TLS begins, where there is TLS. By default ldaps on the ports 636 and 1636, and otherwise starttls.",
  },
};

export const LDAP_INPUTS: SchemaObject = {
  type: "object",
  properties: {
    directory: {
      type: "object",
      description: "The server that takes writes, and how to sign in to it.",
      properties: {
        ...SERVER_PROPERTIES,
        managingUser: { ...LOGIN_SCHEMA, description: "The entry that changes the passwords. Its username is its DN." },
        verifyAt: {
          type: "array",
          description: "The directory's other servers, at which a password must sign in before it is served.",
          items: {
            type: "object",
            properties: SERVER_PROPERTIES,
            required: ["host", "port"],
            additionalProperties: false,
          },
        },
      },
      required: ["host", "port", "managingUser"],
      rotateOnly: ["managingUser"],
      additionalProperties: false,
    },
    rotateUsers: { ...ROTATE_USERS_SCHEMA, description: "The DNs of the two entries. They must exist." },
    passwordLength: {
      type: "integer",
      minimum: 20,
      maximum: 256,
      default: DEFAULTS.passwordLength,
      description: "How many characters each password has.",
    },
    markerAttribute: {
      type: "string",
      pattern: "^[A-Za-z][A-Za-z0-9-]*$",
      default: DEFAULTS.markerAttribute,
      description: "The attribute of each entry that gains a value with the store's id and the fence.",
    },
  },
  required: ["directory", "rotateUsers"],
  additionalProperties: false,
};

export function ldapFaults({ directory, rotateUsers, markerAttribute }: PartialInputs<LdapInputs>): string[] {
  const { username1, username2 } = rotateUsers ?? {};
  const manager = directory?.managingUser;
  const faults = inputsNaming({ rotateUsers }, (dn) => normalDn(dn) === undefined, {
    input: "directory.managingUser",
    username: manager?.username,
  }).map((input) => `${input} must be a DN, such as uid=app,ou=services,dc=example,dc=com`);
  const same = (a?: string, b?: string): boolean => a !== undefined && b !== undefined && sameDn(a, b);
  if (same(username1, username2)) faults.push(SAME_USER_TWICE);
  if (same(manager?.username, username1) || same(manager?.username, username2))
    faults.push(`directory.managingUser ${MANAGER_ROTATES_ITSELF}`);
  if (manager?.password === "")
    faults.push("directory.managingUser.password must not be empty, which LDAP takes for an anonymous bind");
  if (/password|pwd/i.test(markerAttribute ?? "")) faults.push("markerAttribute must be an attribute for plain text");
  return faults;
}

/** The first is the one that is written to. The others have its `ssl` unless they give one. */
export function endpointsOf({ directory }: LdapInputs): [Endpoint, ...Endpoint[]] {
  const { host, port, ssl, tlsMode, verifyAt = [] } = directory;
  const further = verifyAt.map((server, index) => ({
    ssl: sslAt(server.host, directory),
    ...server,
    input: `directory.verifyAt[${index}]`,
  }));
  return [{ host, port, ssl, tlsMode, input: "directory" }, ...further];
}
