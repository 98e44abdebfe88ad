import { describe, expect, it } from "vitest";
import { codeFrame, formatJson, providerCalls, staticSecrets } from "../../src/language/index.js";
import { parse, redactText, run } from "./support.js";

const at = (environment, line, column) => ({ environment, begin: { line, column } });

describe("explain", () => {
  const files = {
    base: `values:
  host: old.test
  address: \${host}:443
  url: https://\${address}
  replaced: \${host}
  port: 1
  same: \${port}`,
  };
  const text = "imports: [base]\nvalues:\n  host: new.test\n  replaced: x\n  port: 1\n  own: ${host}";

  it("shows what a value overrode, and what kept the old one", async () => {
    const evaluation = await run(text, { files });
    expect(evaluation.explain("host")).toMatchObject({
      value: "new.test",
      range: at("env", 3, 9),
      overrides: [{ value: "old.test", path: "values.host", range: at("base", 2, 9) }],
      ineffectiveOverrides: [{ unaffected: "address" }, { unaffected: "url" }],
    });
    expect(evaluation.explain("url")).toMatchObject({
      value: "https://old.test:443",
      reads: [{ reference: "address", range: at("base", 3, 12) }],
      ineffectiveOverrides: [
        { overridden: "host", overriddenAt: at("env", 3, 9), unaffected: "url", readAt: at("base", 3, 12) },
      ],
    });
  });

  it("finds nothing wrong where an override changes nothing or is seen", async () => {
    const evaluation = await run(text, { files });
    for (const path of ["same", "own", "replaced"]) expect(evaluation.explain(path)?.ineffectiveOverrides).toEqual([]);
    expect(evaluation.explain("absent")).toBeUndefined();
  });
});

describe("the wire form", () => {
  const files = { base: "values: {é: {fn::secret: lower}}" };
  const text = `imports: [base]
values:
  é: null
  list: [1.0e9, "a\${é}"]
  key: {fn::secret: hunter2}
  open: {fn::open: {provider: test, inputs: "\${list[0]}"}}`;

  it("has values with their traces, and expressions", async () => {
    const wire = JSON.parse(formatJson((await run(text, { files, mode: "check" })).toWire()));
    const def = { environment: "env", begin: { line: 3, column: 6, byte: 30 }, end: { line: 3, column: 10, byte: 34 } };
    expect(wire).toMatchObject({
      properties: {
        é: { value: null, trace: { def, base: { value: "lower", secret: true, trace: { def: at("base", 1, 13) } } } },
        list: { value: [{ value: 1e9 }, { value: "a" }] },
        key: { value: "hunter2", secret: true },
        open: { value: null, unknown: true },
      },
      exprs: {
        list: { list: [{ literal: 1e9 }, { interpolate: [{ text: "a" }, { value: [{ key: "é", value: def }] }] }] },
        open: {
          builtin: {
            name: "fn::open",
            arg: { object: { provider: { literal: "test" }, inputs: { symbol: [{ key: "list" }, { index: 0 }] } } },
          },
        },
      },
      schema: { type: "object", required: ["key", "list", "open", "é"] },
      executionContext: { properties: { rootEnvironment: { value: { name: { value: "env" } } } } },
    });
  });
});

describe("a code frame", () => {
  const frame = async (text) => {
    const definition = parse(text);
    return codeFrame(definition, (await run(definition)).diagnostics[0]!.range!).split("\n");
  };

  it("marks the fault by display width, with secrets blanked", async () => {
    expect(await frame("values:\r\n  a: {fn::secret: hunter2}\r\n  世界: x${a.b}\r\n")).toEqual([
      "1 | values:",
      "2 |   a: {fn::secret: [secret]}",
      "3 |   世界: x${a.b}",
      "  |             ^^",
    ]);
  });

  it("shows only keys when the text does not parse", async () => {
    expect(await frame("values:\n  a:\n    fn::secret: hunter: 2\n  b: 1\n")).toEqual([
      "1 | values:",
      "2 |   a:",
      "3 |     fn::secret: [secret]",
      "  |                 ^^^^^^^^",
      "4 |   b: [secret]",
    ]);
  });

  it("cuts long lines and drops control characters", async () => {
    const [line = ""] = await frame(`values: {a: ${"x".repeat(5000)}, b: "\${c}"} # \x1b[2J`);
    expect(line).toMatch(/^1 \| \.\.\.x{90,100}, b: "\$\{c\}"\} # \ufffd\[2J$/);
  });

  it.each([
    "fn::secrte: hunter2",
    "fn:secret: hunter2",
    "{fn::secret:hunter2, a: 1}",
    "fn::secret:hunter2",
    "{fn::secret: x,hunter2}",
    "fn::secret: !hunter2",
    "fn::secret: !a!hunter2!",
    "fn::secret: *hunter2",
  ])("does not show %s", (slip) => {
    const definition = parse(`values:\n  a:\n    ${slip}\n`);
    expect(redactText(definition) + JSON.stringify(definition.diagnostics)).not.toContain("hunter2");
  });
});

it.each(["values", "Values"])("gives the same paths for secrets and providers under `%s`", (section) => {
  const calls = "b: {fn::open::x: {in: {fn::open::y: {}}}}, a: {fn::open::x: {}}";
  const definition = parse(`${section}: {s: {fn::secret: x}, ${calls}}`);
  expect(staticSecrets(definition)).toEqual(["s"]);
  expect(providerCalls(definition)).toEqual(["b", 'b["fn::open::x"].in', "a"]);
});
