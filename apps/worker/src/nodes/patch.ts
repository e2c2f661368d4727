import type { Node } from "@baton/core";
import { nodes, type Store, wakeEverything } from "@baton/store";

/** Changes a node if it still exists, and has every planner look again. Returns whether anything changed. */
export function patchNode(store: Store, id: string, changesFor: (node: Node) => Partial<Node>): Promise<boolean> {
  return store.documents.transact(async (transaction) => {
    const node = await transaction.get(nodes, id);
    if (!node || !transaction.replace(nodes, id, node, { ...node, ...changesFor(node) })) return false;
    await wakeEverything(store, transaction);
    return true;
  });
}
