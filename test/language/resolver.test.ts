import { describe, expect, it, vi } from "vitest";
import { reveal, UNKNOWN } from "../../src/contract/marked.js";
import { createResolver } from "../../src/language/index.js";
import { lines, loaderOf, messages, parse, rot128, rotators, run, sealed, summaries } from "./support.js";

async function resolverOf(text, { files = {}, ...options }: any = {}) {
  const seen = { opened: [] as unknown[], decrypted: 0 };
  const open = (inputs) => {
    seen.opened.push(inputs);
    return { name: inputs };
  };
  const resolver = createResolver(await sealed(parse(text)), {
    mode: "open",
    rotators,
    providers: { p: () => ({ schemas: { inputs: true, outputs: true }, open }) },
    load: loaderOf(files),
    decrypt(payload) {
      seen.decrypted++;
      return rot128(payload);
    },
    ...options,
  });
  return { resolver, seen };
}

const files = {
  base: "values: {shared: {used: {fn::open::p: used}, idle: {fn::open::p: idle}}, broken: '${nowhere}'}",
  "team/admin": `values:
  root: {fn::rotate::echo: {inputs: {next: {fn::open::p: managing}}, state: {current: admin}}}
  other: {fn::open::p: other}`,
};
const text = `imports: [base]
values:
  shared: {own: 1}
  admin: \${environments.team.admin.root.current}
  db-user:
    fn::rotate::echo:
      inputs: {next: "\${admin}", host: "\${shared.used.name}"}
      state: {current: {fn::secret: old}}
  faulty: {fn::rotate: {rotator: echo, inputs: {next: x, host: "\${broken}"}}}
publish:
  app: {file: {path: /run/db, value: "\${db-user.current}"}}
`;

it("lists rotators, publish entries and references from syntax alone", () => {
  const definition = parse(text.replace("[base]", "[base@stable, base@stable]"));
  expect(definition.rotators).toMatchObject([
    {
      path: '["db-user"]',
      statePath: ["values", "db-user", "fn::rotate::echo", "state"],
      rotator: "echo",
      hasState: true,
    },
    { path: "faulty", documentPath: ["values", "faulty"], rotator: "echo", hasState: false },
  ]);
  expect(definition.publish).toEqual([{ name: "app", kind: "file" }]);
  expect(definition.references).toEqual([
    { name: "base", version: "stable", kind: "import" },
    { name: "team/admin", kind: "inline" },
  ]);
});

describe("a site", () => {
  it("opens only what its inputs read, and names the rotators among them", async () => {
    const load = vi.fn(loaderOf(files));
    const { resolver, seen } = await resolverOf(text, { load });
    const without = await resolver.site("db-user", { rotateOnly: false });
    expect(without).toMatchObject({ inputs: { next: UNKNOWN, host: "used" }, ok: true, known: true, reads: [] });
    expect([reveal(without.state), load.mock.calls]).toEqual([{ current: "old" }, [["base"]]]);
    const reads = [{ environment: "team/admin", path: "root" }];
    for (const _ of ["first", "remembered"]) {
      expect(await resolver.site("db-user", { rotateOnly: true })).toMatchObject({ inputs: { next: "admin" }, reads });
    }
    expect(seen).toEqual({ opened: ["used"], decrypted: 1 });
  });

  it("has the faults of what it reads and no others", async () => {
    const { resolver } = await resolverOf(text, { files });
    const [good, bad] = await Promise.all(
      ["db-user", "faulty"].map((path) => resolver.site(path, { rotateOnly: true })),
    );
    expect([good!.ok, bad!.ok, bad!.known, bad!.state]).toEqual([true, false, false, null]);
    expect(summaries(bad!)).toEqual(['unknown property "nowhere"']);
    expect((await (await resolverOf(text)).resolver.site("db-user", { rotateOnly: false })).diagnostics[0]?.code).toBe(
      "not-found",
    );
    await expect(resolver.site("faulti", { rotateOnly: true })).rejects.toThrow(
      'env has no rotator at faulti; did you mean "faulty"?',
    );
  });

  it("resolves in check mode with outputs unknown", async () => {
    const { resolver, seen } = await resolverOf(text, { files, mode: "check", showSecrets: true });
    const site = await resolver.site("db-user", { rotateOnly: true });
    expect(site).toMatchObject({
      inputs: { next: UNKNOWN, host: UNKNOWN },
      ok: true,
      known: false,
      reads: [{ path: "root" }],
    });
    expect([reveal(site.state), seen.opened]).toEqual([{ current: "old" }, []]);
  });

  it("knows a rotator that it reads through a merge, though another site read it first", async () => {
    const layered = { base: "values: {db: {fn::rotate::store: {inputs: {}, state: {password: p}}}}" };
    const call = '{fn::rotate::echo: {inputs: {next: "${db.password}"}}}';
    const { resolver } = await resolverOf(`imports: [base]\nvalues: {db: {host: h}, a: ${call}, b: ${call}}`, {
      files: layered,
    });
    for (const path of ["a", "b"]) {
      expect((await resolver.site(path, { rotateOnly: true })).reads).toEqual([{ environment: "base", path: "db" }]);
    }
  });

  it("costs one decryption among a thousand", async () => {
    const many = lines(1000, (i) => `  k${i}: {fn::rotate::store: {inputs: {}, state: {s: {fn::secret: s${i}}}}}`);
    const { resolver, seen } = await resolverOf(`values:\n${many}`);
    expect([reveal((await resolver.site("k500", { rotateOnly: true })).state), seen.decrypted]).toEqual([
      { s: "s500" },
      1,
    ]);
  });
});

describe("publish", () => {
  const target = {
    schemas: { inputs: { type: "object", required: ["path", "value"] } },
    check: ({ path }) => (path.startsWith("/") ? [] : ["path must be absolute"]),
  };
  const publishTargets = { file: () => target as any };

  it("resolves an entry against the root's values", async () => {
    const entry = await (await resolverOf(text, { files, publishTargets })).resolver.publishEntry("app");
    expect(entry).toMatchObject({
      name: "app",
      kind: "file",
      ok: true,
      reads: [{ environment: "env", path: '["db-user"]' }],
    });
    expect(reveal(entry.inputs)).toEqual({ path: "/run/db", value: "old" });
  });

  it("is checked, but neither opened nor inherited", async () => {
    const faulty = `values: {a: 1}
publish:
  one: {file: {path: /x}}
  two: {file: {path: x, value: "\${b}"}}
  three: {pigeon: {}}`;
    expect(messages(await run(faulty, { mode: "check", publishTargets }))).toEqual([
      "env:3:15: missing required properties: value",
      "env:4:22: path must be absolute",
      'env:4:32: unknown property "b"',
      'env:5:19: unknown publish target "pigeon"',
    ]);
    expect(messages(await run(faulty, { publishTargets }))).toEqual([]);
    expect(messages(await run("imports: [faulty]", { mode: "check", publishTargets, files: { faulty } }))).toEqual([]);
  });

  it.each([
    ["[]", "publish must be an object"],
    ["{a: {x: 1, y: 2}}", "a publish entry must be an object with one key"],
    ["{a: {x: {fn::rotate::store: {inputs: {}}}}}", "fn::rotate is not allowed under publish"],
  ])("may not be %s", (section, message) => {
    expect(summaries(parse(`publish: ${section}`))).toEqual([expect.stringContaining(message)]);
  });
});
