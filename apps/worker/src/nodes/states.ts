import { type Node, nodeState, RefusedError } from "@baton/core";
import { claims, type LastSeen, removeNode, type Store, vips } from "@baton/store";
import type { Logger } from "pino";
import { patchNode } from "./patch.ts";

/** Sets each node's state from when it was last reached. Every worker runs this on the same stored times. */
export class NodeStates {
  readonly #store: Store;
  readonly #log: Logger;
  /** A node that was just added has not had the time to be reached. */
  #knownSince = new Map<string, number>();

  constructor(store: Store, log: Logger) {
    this.#store = store;
    this.#log = log;
  }

  async update(all: Node[], lastSeen: LastSeen, now: number): Promise<void> {
    this.#knownSince = new Map(all.map(({ id }) => [id, this.#knownSince.get(id) ?? now]));
    for (const node of all) {
      const [byWorker, byEdge] = [lastSeen.byWorker[node.id], lastSeen.byEdge[node.id]];
      const since = Math.max(lastSeen.since, byWorker === undefined ? this.#knownSince.get(node.id)! : 0);
      const state = nodeState(node.state, { byWorker, byEdge, since }, now);
      if (state !== node.state) await this.#change(node, state, now);
      if (node.removing) await this.#finishRemoval(node);
    }
  }

  async #change(node: Node, state: Node["state"], now: number): Promise<void> {
    const returnedAt = node.state === "lost" ? now : node.returnedAt;
    // A worker that was frozen must not act on the times that it read before.
    const isStillTrue = (current: Node): boolean => current.state === node.state && this.#store.now() - now < 2000;
    const changed = await patchNode(this.#store, node.id, (current) =>
      isStillTrue(current) ? { state, returnedAt } : {},
    );
    if (changed)
      this.#log[state === "ready" ? "info" : "warn"]({ node: node.name }, `The node ${node.name} is ${state}.`);
  }

  async #finishRemoval(node: Node): Promise<void> {
    const hasTasks = (await this.#store.documents.list(claims)).some((claim) => claim.nodes[node.id]);
    const hasVips = (await this.#store.documents.get(vips, node.id)) !== undefined;
    if ((hasTasks || hasVips) && node.state === "ready") return;
    await removeNode(this.#store, node.id, { force: true }).catch((error: unknown) => {
      // Another worker was first.
      if (!(error instanceof RefusedError)) throw error;
    });
  }
}
