import {
  CLIENT_LEASE_MS,
  followMoves,
  isUnderWay,
  type Node,
  pinnedVolumes,
  RefusedError,
  type VolumeCluster,
  type VolumeOperation,
  volumeName,
  withMarks,
} from "@baton/core";
import { claims, nodes, pins, services } from "./collections.ts";
import type { Note } from "./journal.ts";
import type { Collection } from "./listing.ts";
import { wakeEverything } from "./nodes.ts";
import type { Store } from "./store.ts";
import type { Transaction } from "./transaction.ts";

/** By id: those under way, and those that a node still has a chore for. */
export const volumeOperations: Collection<VolumeOperation> = { name: "volume-operations", cached: true };

export const endedVolumeOperation = (id: string): Note<VolumeOperation> => ({
  name: `volume-operation:${id}`,
  lifeMs: 24 * 3_600_000,
});

/** Through a transaction, the commit depends on all of it. */
export async function readVolumeCluster(
  store: Store,
  reader: Pick<Transaction, "list"> = store.documents,
): Promise<VolumeCluster> {
  const [allNodes, allServices, allClaims, pinLists] = await Promise.all([
    reader.list(nodes),
    reader.list(services),
    store.documents.list(claims),
    reader.list(pins),
  ]);
  return {
    now: store.now(),
    generation: store.connection.generation,
    nodes: allNodes,
    services: allServices,
    claims: allClaims,
    pins: followMoves(pinLists.flat(), allNodes),
  };
}

export async function readVolumeOperation(store: Store, id: string): Promise<VolumeOperation | undefined> {
  return (await store.documents.get(volumeOperations, id)) ?? store.journals.readNote(endedVolumeOperation(id));
}

export async function markMoved(
  transaction: Transaction,
  id: string,
  ...marks: [string[], Parameters<typeof withMarks>[2]]
): Promise<void> {
  const node = await transaction.get(nodes, id);
  if (node) transaction.replace(nodes, id, node, withMarks(node, ...marks));
}

export function submitVolumeOperation(store: Store, operation: VolumeOperation): Promise<void> {
  const { id, kind, node, to, volumes, createdAt } = operation;
  return store.documents.transact(async (transaction) => {
    for (const other of (await transaction.list(volumeOperations)).filter(isUnderWay)) {
      if (other.id === id) return;
      const name = other.volumes.find((volume) => volumes.includes(volume));
      const meets = [other.node, other.to].some((one) => one === node || one === to);
      if (name && meets) throw new RefusedError("volume-busy", { name, kind: other.kind });
    }
    // No task may be placed on the unfinished copy.
    if (kind === "move") await markMoved(transaction, to, volumes, { to: node, at: createdAt });
    transaction.put(volumeOperations, id, operation);
    transaction.wake({ kind: "volume", operation: id });
    if (operation.chores[to]) transaction.wake({ kind: "copy", node: to, operation: id });
  });
}

/** Stores what `change` returns, if anything, and wakes the planner. Returns the operation only if it stored something. */
export function updateVolumeOperation(
  store: Store,
  id: string,
  change: (
    operation: VolumeOperation,
    transaction: Transaction,
  ) => Promise<Partial<VolumeOperation> | false> | Partial<VolumeOperation> | false,
): Promise<VolumeOperation | undefined> {
  return store.documents.transact(async (transaction) => {
    const before = await transaction.get(volumeOperations, id);
    const changes = before && (await change(before, transaction));
    if (!changes) return undefined;
    const after = { ...before, ...changes };
    transaction.put(volumeOperations, id, after);
    transaction.wake({ kind: "volume", operation: id });
    return after;
  });
}

export const renewVolumeClient = (store: Store, id: string): Promise<unknown> =>
  updateVolumeOperation(
    store,
    id,
    ({ clientUntil }) => clientUntil !== undefined && { clientUntil: store.now() + CLIENT_LEASE_MS },
  );

/** Once a volume is gone from a node, it pins nothing there and is no old copy. */
export function forgetVolume(store: Store, node: Node, volume: string): Promise<void> {
  return store.documents.transact(async (transaction) => {
    const [lists, allNodes] = await Promise.all([store.documents.listVersioned(pins), store.documents.list(nodes)]);
    transaction.dependOn(pins, lists);
    for (const [stack, before] of lists.documents) {
      const after = followMoves(before, allNodes).flatMap((pin) => {
        if (pin.node !== node.id || !pinnedVolumes(pin, node).includes(volume)) return pin;
        const data = pin.data.filter((source) => volumeName(source, pin, node) !== volume);
        return data.length > 0 ? { ...pin, data } : [];
      });
      transaction.replace(pins, stack, before, after.length > 0 ? after : undefined);
    }
    await markMoved(transaction, node.id, [volume], null);
    await wakeEverything(store, transaction);
  });
}
