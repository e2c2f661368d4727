import {
  CLIENT_LEASE_MS,
  followMoves,
  isOldCopy,
  isSame,
  isUnderWay,
  markOf,
  type Node,
  pinnedVolumes,
  RefusedError,
  usersOf,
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

/** Whether a move to or from this node has marked the volume since then. */
const hasMovedSince = (all: Node[], node: string, volume: string, since: number): boolean =>
  all.some((one) => {
    const mark = markOf(one, volume);
    return mark !== undefined && mark.at > since && (one.id === node || mark.to === node);
  });

/** A move writes over its target, so it must not go by what was true when it was planned. */
async function refuseOutdatedMove(
  transaction: Transaction,
  move: VolumeOperation,
  others: VolumeOperation[],
): Promise<void> {
  const { volume: name, volumes, node, to, createdAt } = move;
  const [all, pinLists] = await Promise.all([transaction.list(nodes), transaction.list(pins)]);
  const target = all.find(({ id }) => id === to);
  const pinned = followMoves(pinLists.flat(), all).flatMap((pin) =>
    pin.node === target?.id ? pinnedVolumes(pin, target) : [],
  );
  const hasChanged = (volume: string): boolean =>
    pinned.includes(volume) ||
    [node, to].some((id) => hasMovedSince(all, id, volume, createdAt)) ||
    others.some((other) => other.kind === "move" && other.chores[to] && other.volumes.includes(volume));
  if (volumes.some(hasChanged))
    throw new RefusedError("volume-not-possible", { kind: "move", name, cause: "it has changed meanwhile. Try again" });
}

export function submitVolumeOperation(store: Store, operation: VolumeOperation): Promise<void> {
  const { id, kind, node, to, volumes, createdAt } = operation;
  return store.documents.transact(async (transaction) => {
    const others = await transaction.list(volumeOperations);
    if (others.some((other) => other.id === id)) return;
    for (const other of others.filter(isUnderWay)) {
      const name = other.volumes.find((volume) => volumes.includes(volume));
      const meets = [other.node, other.to].some((one) => one === node || one === to);
      if (name && meets) throw new RefusedError("volume-busy", { name, kind: other.kind });
    }
    if (kind === "move") {
      await refuseOutdatedMove(transaction, operation, others);
      // No task may be placed on the unfinished copy.
      await markMoved(transaction, to, volumes, { to: node, at: createdAt });
    }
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

/**
 * Once a volume is gone from a node, it pins nothing there and is no old copy. `node` is as it was read at `at`, before the
 * removal. Nothing is forgotten if a move or a service has taken up the name since.
 */
export function forgetVolume(store: Store, node: Node, volume: string, at: number): Promise<void> {
  return store.documents.transact(async (transaction) => {
    const [lists, cluster] = await Promise.all([
      store.documents.listVersioned(pins),
      readVolumeCluster(store, transaction),
    ]);
    const allNodes = cluster.nodes;
    const current = allNodes.find(({ id }) => id === node.id);
    if (!current || !isSame(markOf(current, volume), markOf(node, volume))) return;
    if (hasMovedSince(allNodes, node.id, volume, at)) return;
    if (!isOldCopy(allNodes, volume, current) && usersOf(cluster, volume, current).length > 0) return;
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
