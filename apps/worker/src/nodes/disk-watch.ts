import { judgeDisk } from "@baton/core";
import type { EngineTools } from "@baton/engine";
import { disks, nodes, type Store } from "@baton/store";
import { queueNotice } from "../reconcilers/webhook.ts";

export const DISK_EVERY_MS = 60_000;
/** Another host's disk is measured less often, since that takes a container. */
const CONTAINER_EVERY_MS = 5 * 60_000;

/** Measures one node's disk, and has the webhook told when it gets low or has recovered. */
export class DiskWatch {
  readonly #store: Store;
  readonly #engine: EngineTools;
  readonly #nodeId: string;
  readonly #notifies: boolean;
  #containerAt = performance.now();
  #underWay: Promise<void> | undefined;

  constructor(store: Store, engine: EngineTools, nodeId: string, { notifies }: { notifies: boolean }) {
    this.#store = store;
    this.#engine = engine;
    this.#nodeId = nodeId;
    this.#notifies = notifies;
  }

  measureIfDue(): Promise<void> {
    return performance.now() - this.#containerAt >= CONTAINER_EVERY_MS ? this.measure() : this.#record(false);
  }

  measure(): Promise<void> {
    this.#containerAt = performance.now();
    return (this.#underWay ??= this.#record(true).finally(() => (this.#underWay = undefined)));
  }

  /** The last reading is compared in the transaction, so that several workers send one notice between them. */
  async #record(mayRunContainer: boolean): Promise<void> {
    const at = this.#store.now();
    const space = await this.#engine.measureDisk({ mayRunContainer });
    if (!space) return;
    await this.#store.documents.transact(async (transaction) => {
      const [node, last] = await Promise.all([
        transaction.get(nodes, this.#nodeId),
        transaction.get(disks, this.#nodeId),
      ]);
      // A slow measure must not undo a later one.
      if (!node || (last && last.at > at && last.at <= this.#store.now())) return;
      const { reading, notice } = judgeDisk(node.name, space, last, at);
      transaction.put(disks, node.id, reading);
      if (notice && this.#notifies) queueNotice(transaction, notice);
    });
  }
}
