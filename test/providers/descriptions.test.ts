import { expect, it } from "vitest";
import { builtinProviders } from "../../src/providers/index.js";
import { builtinTargets } from "../../src/publish/targets/index.js";

/** The inputs that the reference lists, at any depth, which have no description. */
function undescribed({ properties = {}, additionalProperties }, prefix = "") {
  const members = { ...properties, ...(typeof additionalProperties === "object" && { NAME: additionalProperties }) };
  return Object.entries(members).flatMap(([name, member]) => [
    ...(member.description?.trim() ? [] : [prefix + name]),
    ...undescribed(member, `${prefix}${name}.`),
  ]);
}

it("finds an input with no description", () => {
  const inner = { description: "Some.", additionalProperties: { type: "string" } };
  expect(undescribed({ properties: { bare: true, inner } })).toEqual(["bare", "inner.NAME"]);
});

it.each([...Object.entries(builtinProviders), ...Object.entries(builtinTargets)])(
  "%s describes every input",
  async (_, load) => expect(undescribed((await load()).schemas.inputs)).toEqual([]),
);
