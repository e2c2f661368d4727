import { randomUUID } from "node:crypto";
import { readFileSync, rmSync } from "node:fs";
import { mkdir, rename, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { ClusterNetwork, Node, Position } from "@baton/core";
import { cluster, nodes, stacks, type Store } from "@baton/store";

const FORMAT = 1;
/** The position moves with every write, and one that is a little old still shows most rewinds. */
const SAVE_POSITION_EVERY_MS = 10_000;

interface Contents {
  format: number;
  generation: string;
  position?: Position;
  nodes: Node[];
  network?: ClusterNetwork;
}

function read(path: string): Contents | undefined {
  try {
    const contents = JSON.parse(readFileSync(path, "utf8")) as Contents;
    return contents.format === FORMAT ? contents : undefined;
  } catch {
    return undefined;
  }
}

/**
 * `cluster.json` in the data folder: the store's last position, and its nodes. Without the nodes, a deploy to an
 * emptied store could not find the containers that it should adopt.
 */
export class ClusterFile {
  readonly #store: Store;
  readonly #folder: string;
  readonly #path: string;
  #contents: Contents | undefined;
  #saved = { cluster: "", sequence: -1, at: -Infinity };

  constructor(store: Store, dataDir: string) {
    this.#store = store;
    this.#folder = dataDir;
    this.#path = join(dataDir, "cluster.json");
    this.#contents = read(this.#path);
    store.connection.seen ??= this.#contents?.position;
  }

  /** Puts back the nodes that the store has lost, unless it has been in use since. */
  async restoreNodes(): Promise<void> {
    const store = this.#store;
    const contents = this.#contents;
    if (!contents || contents.generation === store.connection.generation) return;
    await store.documents.transact(async (transaction) => {
      const present = await transaction.list(nodes);
      if ((await store.documents.list(stacks)).some(({ generation }) => generation === store.connection.generation))
        return;
      for (const node of contents.nodes) {
        if (!present.some(({ id, name }) => id === node.id || name === node.name))
          transaction.put(nodes, node.id, node);
      }
      if (contents.network && !(await transaction.get(cluster, "network")))
        transaction.put(cluster, "network", contents.network);
    });
  }

  async keep(generation: string, all: Node[], network: ClusterNetwork | undefined): Promise<void> {
    const position = this.#store.connection.seen;
    const kept = all.map((node) => ({ ...node, orphans: [], surveyed: undefined }));
    this.#contents = { format: FORMAT, generation, position, nodes: kept, network };
    const saved = {
      cluster: JSON.stringify([generation, kept, network]),
      sequence: position?.sequence ?? 0,
      at: performance.now(),
    };
    const isPositionDue =
      saved.sequence !== this.#saved.sequence && saved.at - this.#saved.at >= SAVE_POSITION_EVERY_MS;
    if (saved.cluster === this.#saved.cluster && !isPositionDue) return;
    const draft = `${this.#path}.${randomUUID()}`;
    await mkdir(this.#folder, { recursive: true, mode: 0o700 });
    try {
      await writeFile(draft, JSON.stringify(this.#contents), { mode: 0o600, flush: true });
    } catch (error) {
      // A full disk leaves an empty file at each try.
      rmSync(draft, { force: true });
      throw error;
    }
    await rename(draft, this.#path);
    this.#saved = saved;
  }
}
