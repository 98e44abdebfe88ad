import { ifFound } from "../common/errors.js";
import { remembered } from "../common/lists.js";
import { type Head, readHead } from "./head.js";
import { referencesOf } from "./referrers.js";
import { readRevision, servedRevision } from "./revisions.js";
import type { Ports } from "./workspace.js";

/** An environment as another names it. */
export type Import = Head["references"][number];

/** Follows imports and references through the revisions that they pin. Each is read once. */
export class ImportGraph {
  readonly #direct = new Map<string, Promise<readonly Import[]>>();

  constructor(
    private readonly ports: Ports<"store" | "revisions" | "organization">,
    /** An import that is not followed further. */
    private readonly isLeaf: (each: Import) => boolean = (): boolean => false,
  ) {}

  /** At any depth. */
  async importsOf(root: Import): Promise<Import[]> {
    return this.closureOf(await this.#directImports(root));
  }

  /** These, and all that they import. Some may not exist. */
  async closureOf(imports: readonly Import[]): Promise<Import[]> {
    const reached = new Map<string, Import>();
    for (let level = imports; level.length > 0; ) {
      const fresh = level.map(unpinned).filter((each) => !reached.has(keyOf(each)) && reached.set(keyOf(each), each));
      level = (await Promise.all(fresh.map((each) => (this.isLeaf(each) ? [] : this.#directImports(each))))).flat();
    }
    return [...reached.values()];
  }

  #directImports(environment: Import): Promise<readonly Import[]> {
    return remembered(this.#direct, keyOf(environment), () => this.#read(environment));
  }

  async #read({ name, version }: Import): Promise<readonly Import[]> {
    const { ports } = this;
    const head = (await readHead(ports, name))?.data;
    const number = head && (await ifFound(servedRevision(ports, head, version)));
    if (!head || number === undefined) return [];
    if (number >= head.edited) return head.references;
    const revision = await ifFound(readRevision(ports, head, number));
    return revision ? referencesOf(ports, revision.definition) : [];
  }
}

function keyOf({ name, version = "" }: Import): string {
  return `${name}@${version}`;
}

function unpinned({ name, version }: Import): Import {
  return { name, version: version === "latest" ? undefined : version };
}
