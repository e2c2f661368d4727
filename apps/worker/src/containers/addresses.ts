import { isInRange, nextAddress, type Task } from "@baton/core";
import { addressCounters, claims, nodes, type Store, type Transaction } from "@baton/store";
import type { AddressRange } from "./create-networks.ts";

/** Chooses the task's address on each network, and stores how far each network's count has got. */
export async function assignAddresses(
  store: Store,
  transaction: Transaction,
  task: Task,
  ranges: AddressRange[],
): Promise<Record<string, string>> {
  const addresses: Record<string, string> = {};
  for (const { network, kind, assignable, inUse = [] } of ranges) {
    const inherited = kind === "edge" ? undefined : task.inherited?.[network.name];
    const known = network.address ?? (inherited && assignable && isInRange(inherited, assignable) && inherited);
    if (known) addresses[network.name] = known;
    if (known || !assignable) continue;
    const [counter, allClaims, allNodes] = await Promise.all([
      transaction.get(addressCounters, network.name),
      store.documents.list(claims),
      store.documents.list(nodes),
    ]);
    const pool = { range: assignable, spansNodes: kind === "overlay", inUse, counter };
    const next = nextAddress(pool, task, allClaims, allNodes);
    if (!next) continue;
    addresses[network.name] = next.address;
    transaction.put(addressCounters, network.name, next.counter);
  }
  return addresses;
}
