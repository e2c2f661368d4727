import type { OverlayOrder } from "@baton/core";
import { EngineError } from "@baton/engine";
import { nodes, overlaysOf, routes, stacks, vips, type WorkItem } from "@baton/store";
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
    await context.vips.reconcile({ thorough: true });
    if (await hasGatewaysElsewhere(context, node, stack)) return context.store.now() + 100;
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

/** An overlay cannot be removed while another node's gateway is on it. Those go with the stack's last VIP there. */
async function hasGatewaysElsewhere(
  { store: { documents } }: NodeContext,
  own: string,
  stack: string,
): Promise<boolean> {
  const [all, allNodes, table] = await Promise.all([
    documents.list(vips),
    documents.list(nodes),
    documents.list(routes),
  ]);
  const isLeftOver = (service: string): boolean =>
    service.startsWith(`${stack}_`) && !table.some((entry) => entry.service === service);
  return all.some(
    ({ node, services }) =>
      node !== own &&
      allNodes.some(({ id, overlay, state }) => id === node && overlay && state === "ready") &&
      Object.keys(services).some(isLeftOver),
  );
}
