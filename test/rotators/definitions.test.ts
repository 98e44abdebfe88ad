import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { describe, expect, it } from "vitest";
import { markSecrets, secretStrings } from "../../src/contract/marked.js";
import { evaluate, parseDefinition } from "../../src/language/index.js";
import { builtinRotators } from "../../src/rotators/index.js";
import { SSL_SCHEMA, tlsOptions } from "../../src/rotators/server.js";

const manager = { username: "manager", password: "x" };
const database = { host: "db.example.com", port: 5432, database: "app", managingUser: manager };
const rotateUsers = { username1: "a", username2: "b" };

async function diagnosticsOf(kind, inputs) {
  const text = JSON.stringify({ values: { subject: { [`fn::rotate::${kind}`]: { inputs } } } });
  const { diagnostics } = await evaluate(parseDefinition("test", text), { mode: "check", rotators: builtinRotators });
  return diagnostics;
}

const faults = async (kind, inputs) => (await diagnosticsOf(kind, inputs)).map(({ summary }) => summary).join("\n");

/** Each named input, with those within lists and alternatives. */
function inputsOf(schema, prefix = ""): [string, any][] {
  if (typeof schema !== "object") return [];
  return [
    ...Object.entries(schema.properties ?? {}).flatMap(([name, member]): [string, any][] => [
      [prefix + name, member],
      ...inputsOf(member, `${prefix}${name}.`),
    ]),
    ...[schema.items, ...(schema.anyOf ?? []), ...(schema.oneOf ?? [])].flatMap((part) => inputsOf(part, prefix)),
  ];
}

const claims = async (kind, inputs) => (await builtinRotators[kind]!()).steps!(inputs)!.claims!(inputs);

describe("the built-in rotators", () => {
  it.each(Object.keys(builtinRotators))("%s has a description, and an example of itself", async (name) => {
    const { description, example } = await builtinRotators[name]!();
    expect(description).toMatch(/^[A-Z].*\.$/);
    expect(parseDefinition("example", example!).rotators.map((site) => site.rotator)).toEqual([name]);
  });

  it.each(Object.keys(builtinRotators))("%s describes each of its inputs", async (name) => {
    const inputs = inputsOf((await builtinRotators[name]!()).schemas.inputs);
    expect(inputs.map(([path]) => path)).toContain("grace");
    expect(inputs.filter(([, { description }]) => !description).map(([path]) => path)).toEqual([]);
  });

  it("load no driver or SDK to check and open", async () => {
    const script = `
      import { createRequire } from "node:module";
      const { builtinRotators } = await import("./src/rotators/index.ts");
      const loaded = () => Object.keys(createRequire(process.cwd() + "/").cache).filter((file) =>
        /node_modules.(pg|mysql2|ldapts|@redis|@aws-sdk|diceware)/.test(file)).length;
      for (const load of Object.values(builtinRotators)) {
        const rotator = await load();
        rotator.check({});
        await rotator.open({}, null, {});
      }
      const before = loaded();
      await import("mysql2/promise");
      console.log(before, loaded() > 0);`;
    const { stdout } = await promisify(execFile)(process.execPath, [
      "--import=tsx",
      "--input-type=module",
      "-e",
      script,
    ]);
    expect(stdout.replace(/[^\w ]\[\d+m/g, "").trim()).toBe("0 true");
  });

  describe.each(["postgres", "mysql"])("check %s", (kind) => {
    it("accepts ESC's inputs", async () => {
      expect(await faults(kind, { database, rotateUsers })).toBe("");
    });

    it.each([
      ["a manager that rotates itself", {}, { username2: "manager" }, "lock every later one out"],
      ["the same user twice", {}, { username2: "a" }, "must differ"],
      ["a path as the host", { host: "/var/run/db" }, {}, "pattern"],
      ["a misspelt setting", { sll: false }, {}, "sll"],
    ])("refuses %s", async (_title, databaseChange, usersChange, message) => {
      const inputs = { database: { ...database, ...databaseChange }, rotateUsers: { ...rotateUsers, ...usersChange } };
      expect(await faults(kind, inputs)).toContain(message);
    });
  });

  it("check the rest of what a schema cannot say", async () => {
    const long = { username1: `${"é".repeat(32)}a`, username2: `${"é".repeat(32)}b` };
    expect(await faults("postgres", { database, rotateUsers: long })).toContain("63 bytes");
    const nodes = [{ host: "cache", port: 6379 }];
    expect(await faults("redis", { nodes, username: "manager", managingUser: manager })).toContain("lock every later");
    expect(await faults("cloudflare", { managingToken: "x", name: "n", apiUrl: "http://example.com" })).toContain(
      "https",
    );
  });

  it.each<[string, string, object]>([
    ["postgres", "rotateUsers.username2", { database, rotateUsers: { username1: "a", username2: "a" } }],
    ["postgres", "rotateUsers.username2", { database, rotateUsers: { username1: "a", username2: "b".repeat(64) } }],
    ["mysql", "database.managingUser", { database, rotateUsers: { username1: "manager" } }],
    ["mongodb", "database.database", { database: { ...database, database: "local" }, rotateUsers }],
    ["password", "minUpper", { length: 20, upper: false, minUpper: 1 }],
    [
      "rabbitmq",
      "broker.verifyAt[1]",
      { broker: { url: "https://a", managingUser: manager, verifyAt: ["https://b", "http://c"] }, rotateUsers },
    ],
  ])("%s shows a fault at %s", async (kind, input, inputs) => {
    expect(await diagnosticsOf(kind, inputs)).toMatchObject([{ path: expect.stringContaining(`.inputs.${input}`) }]);
  });

  it("claim one account under one name, however it is spelt", async () => {
    const at = (host, name = "app") =>
      claims("postgres", { database: { host, port: 5432, database: name }, rotateUsers });
    expect(await at("DB.example.com.", "other")).toEqual([
      "postgres://db.example.com:5432/a",
      "postgres://db.example.com:5432/b",
    ]);
    expect(await at("127.0.0.1")).toEqual(await at("localhost"));
    expect(await claims("aws-iam", { userArn: "arn:aws:iam::111122223333:user/ci/Deployer" })).toEqual([
      "aws-iam://111122223333/deployer",
    ]);
  });

  it("verify TLS by default, except to loopback", async () => {
    for (const host of ["localhost", "127.0.0.1", "127.8.8.8", "::1"]) expect(await tlsOptions(host)).toBe(false);
    for (const host of ["db.example.com", "10.0.0.1", "127.0.0.1.example.com", "localhost.example.com"]) {
      expect(await tlsOptions(host)).toMatchObject({ rejectUnauthorized: true });
    }
  });
});

it("marks a client certificate's key secret", () => {
  expect(secretStrings(markSecrets({ cert: "public", key: "private" }, SSL_SCHEMA))).toEqual(["private"]);
});
