// What `postgres` adds to the inputs of the SQL rotators, and what follows from a host's name.
import type { SchemaObject } from "../../contract/schema.js";
import type { Step } from "../../contract/steps.js";
import {
  type Database,
  type DatabaseInputs,
  databaseFaults,
  databaseInputs,
  type Endpoint,
  endpointsOf,
  type FurtherAddress,
  inputsNaming,
  type PartialInputs,
  VERIFY_AT_SCHEMA,
} from "../database.js";
import { LOGIN_SCHEMA, type Login, NAME_SCHEMA } from "../login.js";
import type { Ssl } from "../server.js";

export interface PostgresDatabase extends Database {
  verifyAt?: (FurtherAddress & { loginSuffix?: string })[];
  loginSuffix?: string;
  passwordFormat?: "scram" | "plain";
  allowCleartextPassword?: boolean;
  ignoreReplicas?: string[];
  poolerAdmin?: Login;
  poolerFileIsSynced?: boolean;
}

export interface PostgresInputs extends DatabaseInputs {
  database: PostgresDatabase;
}

export type PostgresStep = Step<PostgresInputs, Login>;

export interface PostgresEndpoint extends Endpoint {
  /** What follows a role's name in its login here. */
  loginSuffix: string;
}

const MAX_NAME_BYTES = 63;

const LOGIN_SUFFIX_SCHEMA: SchemaObject = {
  type: "string",
  description: "What follows a role's name in its login at this address, such as .PROJECT at Supabase's pooler.",
};
const FURTHER_SCHEMA = VERIFY_AT_SCHEMA.items as SchemaObject;

export const INPUTS_SCHEMA: SchemaObject = databaseInputs(
  ["username1", "username2"],
  {},
  {
    verifyAt: {
      ...VERIFY_AT_SCHEMA,
      items: { ...FURTHER_SCHEMA, properties: { ...FURTHER_SCHEMA.properties, loginSuffix: LOGIN_SUFFIX_SCHEMA } },
    },
    loginSuffix: LOGIN_SUFFIX_SCHEMA,
    passwordFormat: {
      type: "string",
      enum: ["scram", "plain"],
      description: "What ALTER ROLE is given. By default a SCRAM verifier, and at Neon the password itself.",
    },
    allowCleartextPassword: {
      type: "boolean",
      default: false,
      description: "Send a password in the clear even without verified TLS.",
    },
    ignoreReplicas: {
      type: "array",
      items: NAME_SCHEMA,
      description: "The application_name of each replica that only a revocation waits for, such as a delayed one.",
    },
    poolerAdmin: { ...LOGIN_SCHEMA, description: "One of PgBouncer's admin_users, to see and end sessions there." },
    poolerFileIsSynced: {
      type: "boolean",
      default: false,
      description: "Something copies each new password to PgBouncer's auth_file within the timeout.",
    },
  },
  ["poolerAdmin"],
);

export function faults(inputs: PartialInputs<PostgresInputs>): string[] {
  const suffix = suffixOf(inputs);
  const manager = { input: "database.managingUser", username: inputs.database?.managingUser?.username };
  return [
    ...databaseFaults(inputs),
    ...inputsNaming(inputs, (name) => Buffer.byteLength(roleOf(name, suffix)) > MAX_NAME_BYTES).map(
      (input) => `${input} is longer than the ${MAX_NAME_BYTES} bytes that PostgreSQL keeps`,
    ),
    ...inputsNaming(inputs, (name) => !name.endsWith(suffix) || name === suffix, manager).map(
      (input) => `${input} is a login, so it must be ROLE${suffix}`,
    ),
  ];
}

/** The step with roles' names in place of logins. Only a connection adds its address's suffix again. */
export function byRole(step: PostgresStep): PostgresStep {
  const loginSuffix = suffixOf(step.inputs);
  if (loginSuffix === "") return step;
  const { database, rotateUsers } = step.inputs;
  const named = (login: Login | undefined): Login | undefined => login && roleLogin(step, login);
  const inputs: PostgresInputs = {
    ...step.inputs,
    database: { ...database, loginSuffix, managingUser: named(database.managingUser) as Login },
    rotateUsers: {
      username1: roleOf(rotateUsers.username1, loginSuffix),
      username2: rotateUsers.username2 && roleOf(rotateUsers.username2, loginSuffix),
    },
  };
  return { ...step, inputs, current: named(step.current), previous: named(step.previous) };
}

/** `login` with its role's name. */
export function roleLogin({ inputs }: PostgresStep, { username, password }: Login): Login {
  return { username: roleOf(username, suffixOf(inputs)), password };
}

/** The first is the one that the manager writes to. */
export function addressesOf({ inputs }: PostgresStep): [PostgresEndpoint, ...PostgresEndpoint[]] {
  const { database } = inputs;
  const [main, ...further] = endpointsOf(database);
  const loginSuffix = suffixOf(inputs);
  return [
    { ...main, loginSuffix },
    ...further.map((endpoint, index) => ({
      ...endpoint,
      loginSuffix: database.verifyAt?.[index]?.loginSuffix ?? (isSupabasePooler(endpoint) ? loginSuffix : ""),
    })),
  ];
}

export function isNeon(place: Place): boolean {
  return /\.neon\.tech\.?$/i.test(nameOf(place));
}

/** Neon's other addresses are behind a proxy too, but one that gives each client a session of its own. */
export function isNeonPooler(place: Place): boolean {
  return isNeon(place) && /^[^.]*-pooler\./i.test(nameOf(place));
}

export function sendsPlainPassword(database: PostgresDatabase): boolean {
  return (database.passwordFormat ?? (isNeon(database) ? "plain" : "scram")) === "plain";
}

interface Place {
  host?: string;
  ssl?: Ssl;
}

/** Through a tunnel, only the certificate's name says whose server it is. */
function nameOf({ host = "", ssl }: Place): string {
  return (typeof ssl === "object" && ssl?.servername) || host;
}

function isSupabasePooler(place: Place): boolean {
  return /\.pooler\.supabase\.com\.?$/i.test(nameOf(place));
}

function suffixOf({ database = {}, rotateUsers }: PartialInputs<PostgresInputs>): string {
  if (database.loginSuffix !== undefined) return database.loginSuffix;
  return (isSupabasePooler(database) && rotateUsers?.username1?.match(/\.[^.]+$/)?.[0]) || "";
}

function roleOf(login: string, suffix: string): string {
  return login.endsWith(suffix) ? login.slice(0, login.length - suffix.length) : login;
}
