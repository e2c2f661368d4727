import type { OverlayOrder } from "@baton/core";
import { EngineError } from "@baton/engine";
import { type WorkItem, overlaysOf, stacks } from "@baton/store";
import { ensureNetwork } from "../containers/create-networks.ts";
import type { DueTime, NodeContext } from "../context.ts";
import { answerInventories } from "./inventory.ts";

/**
 * Does what a stack asks of one node's networks: reports those that exist, removes those of a removed stack, and
 * makes the overlays that other nodes have asked it for.
 */
export async function reconcileNetworks(
  context: NodeContext,
  { node, stack }: Extract<WorkItem, { kind: "networks" }>,
): Promise<DueTime> {
  const { documents } = context.store;
  await answerInventories(context, node, stack);
  if ((await documents.get(stacks, stack))?.clearing?.includes(node)) {
    await context.images.guard().catch(refusalOf);
    await context.engine.removeNetworks(stack).catch(refusalOf);
    await documents.transact(async (transaction) => {
      const current = await transaction.get(stacks, stack);
      if (!current?.clearing) return;
      transaction.put(stacks, stack, { ...current, clearing: current.clearing.filter((other) => other !== node) });
      transaction.wake({ kind: "stack", stack });
    });
    return undefined;
  }

  for (const { network, made, problem } of await documents.list(overlaysOf(stack))) {
    if (made || problem) continue;
    const answer: Omit<OverlayOrder, "network"> = await ensureNetwork(context, stack, {
      network,
      kind: "overlay",
    }).then(
      ({ assignable }) => ({ made: { assignable } }),
      (error: unknown) => ({ problem: refusalOf(error) }),
    );
    await documents.transact(async (transaction) => {
      if (await transaction.get(overlaysOf(stack), network.name))
        transaction.put(overlaysOf(stack), network.name, { network, ...answer });
    });
  }
  return undefined;
}

function refusalOf(error: unknown): string {
  if (error instanceof EngineError && error.kind === "refused") return error.message;
  throw error;
}
