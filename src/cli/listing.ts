import { isDeepStrictEqual } from "node:util";
import { LockkeeperError } from "../common/errors.js";
import type { Plugin, Registry } from "../contract/plugin.js";
import type { Schema, SchemaObject } from "../contract/schema.js";
import type { Plugins } from "../environments/workspace.js";
import type { PluginKind } from "../language/index.js";
import { type Command, defineCommand } from "./command.js";
import { REPORT } from "./flags.js";
import { report } from "./terminal/output.js";
import { table } from "./terminal/table.js";

export type Listed = Plugin & { readonly schemas: { readonly inputs: Schema } };

/** The command that lists one kind of plug-in, or shows one with its inputs. */
export function listingOf(kind: PluginKind, registryOf: (plugins: Plugins) => Registry<Listed>): Command {
  return defineCommand(
    { summary: `List the ${kind}s with an example each, or show one's inputs`, args: ["[NAME]"], flags: REPORT },
    async ({ args: [only], flags, session }) => {
      const plugins = await session.plugins();
      const entries = Object.entries(registryOf(plugins)).filter(([name]) => name === (only ?? name));
      if (only !== undefined && entries.length === 0) {
        throw new LockkeeperError("not-found", plugins.describeMissing(kind, only) ?? `there is no such ${kind}`);
      }
      const listed = await Promise.all(
        entries
          .sort(([a], [b]) => (a < b ? -1 : 1))
          .map(async ([name, load]) => {
            const { description = "", example = "", schemas } = await load();
            return { name, description, example, schemas };
          }),
      );
      const blocks = listed.flatMap(({ name, description, example, schemas }) => [
        `${name}: ${description}`,
        only === undefined ? "" : table(inputRows(schemas.inputs, "", kind), ["INPUT", "TYPE", "NOTES"], (row) => row),
        example.trimEnd().replace(/^(?=.)/gm, "    "),
      ]);
      report(flags, only === undefined ? listed : listed[0], blocks.filter(Boolean).join("\n\n"));
    },
  );
}

/** The name, type and notes of each input, nested ones included. */
export function inputRows(schema: Schema, prefix: string, kind: string): string[][] {
  if (typeof schema === "boolean") return [];
  const { properties = {}, required = [], rotateOnly = [], additionalProperties } = schema;
  const members = { ...properties, ...(typeof additionalProperties === "object" && { NAME: additionalProperties }) };
  // A schema lists each spelling of a name whose letter case does not matter, as a header's does not.
  const distinct = Object.entries(members).filter(
    ([name, member]) => name === name.toLowerCase() || !isDeepStrictEqual(member, properties[name.toLowerCase()]),
  );
  return distinct.flatMap(([name, member]) => {
    const {
      description,
      default: preset,
      secret,
      minimum,
      maximum,
    } = typeof member === "object" ? member : ({} as SchemaObject);
    const notes = [
      required.includes(name) && "Required.",
      secret && "Secret.",
      rotateOnly.includes(name) && (kind === "provider" ? "Kept from openers." : "Read only to rotate."),
      description,
      minimum !== undefined && maximum !== undefined && `From ${minimum} to ${maximum}.`,
      preset !== undefined && `Default: ${JSON.stringify(preset)}.`,
    ];
    const row = [prefix + name, [...new Set(typesOf(member))].join("|"), notes.filter(Boolean).join(" ")];
    return [row, ...inputRows(member, `${prefix}${name}.`, kind)];
  });
}

/** The values that it admits if it lists them, and otherwise its types. */
function typesOf(schema: Schema): string[] {
  if (typeof schema === "boolean") return [];
  const { type, const: only, enum: choices = only === undefined ? undefined : [only], anyOf, oneOf } = schema;
  return choices?.map(String) ?? (type ? [type] : (anyOf ?? oneOf ?? []).flatMap(typesOf));
}
