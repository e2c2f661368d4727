import type { StackPlan } from "@baton/core";
import { EngineError } from "@baton/engine";
import { changesOf, type Transaction } from "@baton/store";
import type { NodeContext } from "../context.ts";

export function askForInventories(transaction: Transaction, { inventory }: StackPlan): void {
  if (!inventory || inventory.change.inventory) return;
  const { change, round } = inventory;
  transaction.put(changesOf(change.stack), change.id, { ...change, inventory: round });
  for (const node of round.nodes) transaction.wake({ kind: "networks", node, stack: change.stack });
}

/** Tells the undecided changes of a stack which of their networks and volumes one node has. */
export async function answerInventories({ store, engine }: NodeContext, node: string, stack: string): Promise<void> {
  for (const { id, inventory: asked } of await store.documents.list(changesOf(stack))) {
    if (!asked?.nodes.includes(node) || asked.answers[node]) continue;
    const answer = await engine.inventory(asked.query).catch((error: unknown) => {
      if (!(error instanceof EngineError && error.kind === "refused")) throw error;
    });
    await store.documents.transact(async (transaction) => {
      const change = await transaction.get(changesOf(stack), id);
      if (!change?.inventory) return;
      const { nodes, answers } = change.inventory;
      // A node whose engine refuses is not waited for.
      const update = answer
        ? { answers: { ...answers, [node]: answer } }
        : { nodes: nodes.filter((other) => other !== node) };
      transaction.put(changesOf(stack), id, { ...change, inventory: { ...change.inventory, ...update } });
      transaction.wake({ kind: "stack", stack });
    });
  }
}
