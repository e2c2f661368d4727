import type { Change, Node, Release, Service, ServiceRoutes, Stack, Task, VolumeOperation } from "@baton/core";
import type { DocumentWrite, World } from "../world.ts";

/** What Redis holds, read past the store's code. It shows what Baton knew and when it decided, never what is so. */
export class Records {
  readonly nodes = new Map<string, Node>();
  readonly stacks = new Map<string, Stack>();
  readonly services = new Map<string, Service>();
  readonly routes = new Map<string, ServiceRoutes>();
  readonly tasks = new Map<string, Task>();
  readonly changes = new Map<string, Change>();
  readonly volumeOperations = new Map<string, VolumeOperation>();
  /** By `STACK/NUMBER`. */
  readonly releases = new Map<string, Release>();
  readonly #world: World;
  readonly #collections: Record<string, Map<string, unknown>>;

  constructor(world: World) {
    const { nodes, stacks, services, routes, tasks, changes, releases } = this;
    this.#world = world;
    this.#collections = {
      nodes,
      stacks,
      services,
      routes,
      tasks,
      changes,
      releases,
      "volume-operations": this.volumeOperations,
    };
  }

  get generation(): string {
    return this.#world.redis.keyspace.HGET("baton:meta", "generation") || "";
  }

  nodeOf({ name }: { name: string }): Node | undefined {
    for (const node of this.nodes.values()) if (node.name === name) return node;
    return undefined;
  }

  /** Returns the kind of the document, and what it was before. */
  apply({ collection, id, text }: DocumentWrite): { kind: string; before: unknown } {
    const [kind = "", owner] = collection.split(":");
    const documents = this.#collections[kind];
    const key = kind === "releases" ? `${owner}/${id}` : id;
    const before = documents?.get(key);
    if (text === undefined) documents?.delete(key);
    else documents?.set(key, JSON.parse(text));
    return { kind, before };
  }

  reload(): void {
    for (const documents of Object.values(this.#collections)) documents.clear();
    for (const [key, hash] of this.#world.redis.keyspace.contents.values) {
      const collection = /^baton:documents:(.*)/.exec(key)?.[1];
      if (collection) for (const [id, text] of hash as Map<string, string>) this.apply({ collection, id, text });
    }
  }
}
