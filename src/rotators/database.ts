import type { Schema, SchemaObject } from "../contract/schema.js";
import type { Steps } from "../contract/steps.js";
import { LOGIN_SCHEMA, type Login, MANAGER_ROTATES_ITSELF, NAME_SCHEMA } from "./login.js";
import { ADDRESS_PROPERTIES, type Address, SSL_SCHEMA, type Ssl, sslAt, userClaim } from "./server.js";

/** The `database` input of the SQL rotators. */
export interface Database extends Address {
  database: string;
  managingUser: Login;
  ssl?: Ssl;
  verifyAt?: FurtherAddress[];
}

/** A pooler or a replica that applications use. */
export interface FurtherAddress extends Address {
  database?: string;
  ssl?: Ssl;
}

/** Somewhere to sign in. */
export interface Endpoint extends Address {
  database: string;
  ssl?: Ssl;
  /** The input that names it, for messages. */
  input: string;
}

export interface TwoUserInputs {
  rotateUsers: { username1: string; username2?: string };
}

export interface DatabaseInputs extends TwoUserInputs {
  database: Database;
}

/** What `check` sees: any part may be missing. */
export type PartialInputs<Inputs> = { [Key in keyof Inputs]?: Partial<Inputs[Key]> };

export const ROTATE_USERS_SCHEMA: SchemaObject = {
  type: "object",
  description: "The users whose passwords are rotated. They must exist.",
  properties: {
    username1: { ...NAME_SCHEMA, description: "The user that gets the first password." },
    username2: { ...NAME_SCHEMA, description: "The user that takes turns with it, and has the same rights." },
  },
  required: ["username1", "username2"],
  additionalProperties: false,
};

export const SAME_USER_TWICE =
  "rotateUsers.username2 must differ from username1: one stays in use while the other is changed";

export const CHECK_CONNECTION =
  "check the address in database, that it can be reached from here, and database.managingUser";

export const VERIFY_AT_SCHEMA: SchemaObject = {
  type: "array",
  description:
    "Further addresses, such as poolers and replicas, at which a credential must sign in before it is served.",
  items: {
    type: "object",
    properties: {
      ...ADDRESS_PROPERTIES,
      database: { ...NAME_SCHEMA, description: "The database's name there, if it differs." },
      ssl: { ...SSL_SCHEMA, description: "By default as database.ssl, with this host's name." },
    },
    required: ["host", "port"],
    additionalProperties: false,
  },
};

/** ESC's function can set a password, but cannot sign in with it or say whether an old one has ended. */
const CONNECTOR_SCHEMA: SchemaObject = {
  deprecated: true,
  description:
    "lockkeeper does not call Pulumi ESC's Lambda connector, and connects to the database itself: " +
    "remove it, and run the rotation or `lockkeeper worker` inside the database's network",
};

/** `databaseProperties` are one rotator's additions to `database`, of which `rotateOnly` hold managing credentials. */
export function databaseInputs(
  requiredUsers: string[],
  userProperties: Record<string, Schema> = {},
  databaseProperties: Record<string, Schema> = {},
  rotateOnly: string[] = [],
): SchemaObject {
  return {
    type: "object",
    properties: {
      database: {
        type: "object",
        description: "The server that takes writes, and how to sign in to it.",
        properties: {
          ...ADDRESS_PROPERTIES,
          database: { ...NAME_SCHEMA, description: "The database to sign in to." },
          managingUser: { ...LOGIN_SCHEMA, description: "The user that changes the passwords." },
          ssl: SSL_SCHEMA,
          verifyAt: VERIFY_AT_SCHEMA,
          ...databaseProperties,
          connector: CONNECTOR_SCHEMA,
        },
        required: ["host", "port", "database", "managingUser"],
        rotateOnly: ["managingUser", "connector", ...rotateOnly],
        additionalProperties: false,
      },
      rotateUsers: {
        ...ROTATE_USERS_SCHEMA,
        properties: { ...ROTATE_USERS_SCHEMA.properties, ...userProperties },
        required: requiredUsers,
      },
    },
    required: ["database", "rotateUsers"],
    additionalProperties: false,
  };
}

/** Every address at which a credential must sign in. The first is the one that the manager uses. */
export function endpointsOf(main: Database): [Endpoint, ...Endpoint[]] {
  const { host, port, database, ssl, verifyAt = [] } = main;
  return [
    { host, port, database, ssl, input: "database" },
    ...verifyAt.map((further, index) => furtherEndpoint(main, further, `database.verifyAt[${index}]`)),
  ];
}

/** What `further` leaves out is as in `main`. */
export function furtherEndpoint(main: Database, further: FurtherAddress, input: string): Endpoint {
  const { host, port, database = main.database } = further;
  return { host, port, database, ssl: further.ssl ?? sslAt(host, main), input };
}

export function rotatedUsers({ rotateUsers }: PartialInputs<TwoUserInputs>): string[] {
  return [rotateUsers?.username1, rotateUsers?.username2].filter((name) => name !== undefined);
}

/** The paths of the inputs that hold a faulty user name. The manager's is looked at too, if it is given. */
export function inputsNaming(
  { rotateUsers }: PartialInputs<TwoUserInputs>,
  isFaulty: (name: string) => boolean,
  manager?: { input: string; username: string | undefined },
): string[] {
  const names = {
    "rotateUsers.username1": rotateUsers?.username1,
    "rotateUsers.username2": rotateUsers?.username2,
    ...(manager && { [`${manager.input}.username`]: manager.username }),
  };
  return Object.entries(names).flatMap(([path, name]) => (name !== undefined && isFaulty(name) ? path : []));
}

/** The user that is not current, or the only one. */
export function nextUser({ rotateUsers: { username1, username2 } }: TwoUserInputs, current?: Login): string {
  return current?.username === username1 ? (username2 ?? username1) : username1;
}

/** The steps that name accounts. */
export function databaseAccounts(
  scheme: string,
): Pick<Steps<DatabaseInputs, Login>, "claims" | "accountsOf" | "nextAccounts"> {
  const account = ({ database }: DatabaseInputs, username: string): string => userClaim(scheme, database, username);
  return {
    claims: (inputs: DatabaseInputs): string[] => rotatedUsers(inputs).map((username) => account(inputs, username)),
    accountsOf: (inputs: DatabaseInputs, { username }: Login): string[] => [account(inputs, username)],
    nextAccounts: (inputs: DatabaseInputs, current?: Login): string[] => [account(inputs, nextUser(inputs, current))],
  };
}

export function databaseFaults(inputs: PartialInputs<DatabaseInputs>): string[] {
  return twoUserFaults(inputs, inputs.database?.managingUser?.username, "database.managingUser");
}

/** `input` is where the definition names the manager. */
export function twoUserFaults(
  inputs: PartialInputs<TwoUserInputs>,
  manager: string | undefined,
  input: string,
): string[] {
  const faults: string[] = [];
  const users = rotatedUsers(inputs);
  if (users.length === 2 && users[0] === users[1]) {
    faults.push(SAME_USER_TWICE);
  }
  if (manager !== undefined && users.includes(manager)) {
    faults.push(`${input} ${MANAGER_ROTATES_ITSELF}`);
  }
  return faults;
}
