import { splitVersion } from "../../../language/index.js";
import { checkedValue, definitionText } from "../../checked.js";
import { defineCommand } from "../../command.js";
import { SHOW_SECRETS } from "../../flags.js";
import { unifiedDiff } from "../../formats/diff.js";
import { formatSections, paintDiff } from "../../formats/markdown.js";
import { assertTakesPath, FORMATS } from "../../formats/render.js";
import { pathOf } from "../../paths.js";
import { write } from "../../terminal/output.js";

export default defineCommand(
  {
    summary: "Show what differs between two versions or two environments",
    details: "OTHER is an environment, or @VERSION of the same one. The default is @latest.",
    environment: "ENV[@VERSION]",
    args: ["[OTHER]"],
    flags: {
      format: { short: "f", value: FORMATS, help: "Compare only the values, in this format" },
      path: { value: "PATH", help: "Compare only this part" },
      ...SHOW_SECRETS,
    },
  },
  async ({ environment, args: [other = "@latest"], flags, session }) => {
    const view = { path: pathOf(flags.path), showSecrets: flags["show-secrets"] };
    assertTakesPath(flags.format, view.path);
    const client = await session.connect();
    const sideOf = async (
      reference: string,
    ): Promise<Record<"name" | "value" | "definition", string> & { ok: boolean }> => {
      const { evaluated, value, ok } = await checkedValue(client, reference, flags.format, view);
      const name = `${splitVersion(evaluated.environment).name}@${splitVersion(reference).version ?? "latest"}`;
      return { name, value, ok, definition: flags.format ? "" : await definitionText(client, reference, view) };
    };
    const second = other.startsWith("@") ? splitVersion(environment).name + other : other;
    const [before, after] = [await sideOf(environment), await sideOf(second)];
    const diffOf = (part: "value" | "definition"): string =>
      unifiedDiff({ name: before.name, text: before[part] }, { name: after.name, text: after[part] });
    write(
      flags.format
        ? paintDiff(diffOf("value"))
        : formatSections([
            { title: "Value", language: "diff", text: diffOf("value") },
            { title: "Definition", language: "diff", text: diffOf("definition") },
          ]),
    );
    return before.ok && after.ok ? 0 : 1;
  },
);
