// What was done outside a folder, as two texts to compare.
import type { PreviewedChange } from "../../api/apply.js";
import { ifFound } from "../../common/errors.js";
import { digestOf } from "../../environments/applied.js";
import type { Head } from "../../environments/head.js";
import { asReadersSeeIt, readRevision } from "../../environments/revisions.js";
import { withoutStates } from "../../environments/same-file.js";
import type { Ports } from "../../environments/workspace.js";
import { describeDrift } from "../apply.js";
import type { Mismatch } from "../folder.js";

const CIPHERTEXT = /(ciphertext["']?:\s*["']?)([\w+/=]+)/g;

type OutsidePorts = Ports<"store" | "revisions" | "plugins">;

export async function outsideOf(ports: OutsidePorts, mismatch: Mismatch): Promise<PreviewedChange["outside"]> {
  const { head, drift, yaml = "" } = mismatch;
  if (drift === undefined) return undefined;
  const description = describeDrift(mismatch);
  if (!head) return { description, folder: "", store: "" };
  const newest = await storedText(ports, head, head.revision);
  const applied =
    drift === "edited" ? await ifFound(storedText(ports, head, head.applied?.edited as number)) : undefined;
  if (applied === undefined) return { description, folder: blanked(yaml), store: blanked(newest) };
  // In the store a secret keeps its ciphertext, so a mark of that shows which were set by hand.
  const marked = (text: string): string =>
    text.replace(CIPHERTEXT, (_, key: string, value: string) => `${key}[secret ${digestOf(value).slice(0, 6)}]`);
  return { description, folder: marked(applied), store: marked(newest) };
}

/** Whether the file and the store's text are the same, if their secrets are. */
export async function isSameText(ports: OutsidePorts, { head, yaml }: Mismatch): Promise<boolean> {
  return (
    head !== undefined && yaml !== undefined && blanked(yaml) === blanked(await storedText(ports, head, head.revision))
  );
}

export function hasCiphertext(text: string): boolean {
  return blanked(text) !== text;
}

async function storedText(ports: OutsidePorts, head: Head, number: number): Promise<string> {
  return withoutStates(await asReadersSeeIt(ports, head, await readRevision(ports, head, number))).text;
}

function blanked(text: string): string {
  return text.replace(CIPHERTEXT, "$1[secret]");
}
