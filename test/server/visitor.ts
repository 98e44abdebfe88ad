import { ask, signIn, type TestServer } from "./support.js";

const ENTITIES = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&#39;": "'" };

/** What a reader sees of some markup. */
export const wordsOf = (markup: string) =>
  markup
    .replace(/<\/?(wbr|a|code|bdi|time)\b[^>]*>/g, "")
    .replace(/<[^>]*>/g, " ")
    .replace(/&[#\w]+;/g, (entity) => ENTITIES[entity] ?? entity)
    .replace(/\s+/g, " ")
    .trim();

/** Someone at the console without a browser. With a form it posts, and it follows redirects. */
export async function visitor(server: TestServer, role = "admin", environments?: string[]) {
  return visitorWith(server, await server.tokenFor(role, environments));
}

export async function visitorWith(server: TestServer, token: string) {
  const headers = { cookie: await signIn(server.url, token), origin: server.url };
  return async function visit(path: string, form?: Record<string, string>) {
    const body = form && new URLSearchParams(form).toString();
    const answer = await ask(server.url, `${form ? "POST" : "GET"} ${path}`, undefined, body, headers);
    if (answer.status === 303) return visit(answer.headers.get("location")!);
    return { ...answer, path, words: wordsOf(answer.text) };
  };
}
