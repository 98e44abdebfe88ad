import { isUtf8 } from "node:buffer";
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import { LockkeeperError } from "./errors.js";

/** The text of a file in UTF-8, or in UTF-16 with a byte order mark. `what` names the file in an error. */
export function decodeText(bytes: Uint8Array, what: string): string {
  const text = legacyHookDecode(bytes);
  // The decoder replaces what it cannot read, which would change a password without a word.
  const fault = text.search(isUtf8(bytes) ? /\0/ : /[\0\ufffd]/);
  if (fault < 0) return text;
  const line = text.slice(0, fault).split(/\r\n?|\n/).length;
  throw new LockkeeperError("invalid", `${what} is not valid UTF-8 at line ${line}; save it with the UTF-8 encoding`);
}

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** Joins them with semicolons. One that ends in SQL has its own. */
export function clauses(...parts: readonly string[]): string {
  return parts.map((part, index) => (index < parts.length - 1 ? part.replace(/;$/, "") : part)).join("; ");
}

/** With no byte order mark, and LF for every line end. YAML reads it as before. */
export function withLineFeeds(text: string): string {
  return text.replace(/^\ufeff/, "").replace(/\r\n?/g, "\n");
}
