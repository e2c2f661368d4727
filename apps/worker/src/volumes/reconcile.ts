import {
  describeFailure,
  followMoves,
  isSame,
  type Pin,
  pinnedTo,
  planVolumeOperation,
  type VolumeCluster,
  type VolumeOperation,
} from "@baton/core";
import {
  endedVolumeOperation,
  eventsOf,
  filledVolumesOf,
  markMoved,
  pins,
  readVolumeCluster,
  type Store,
  type Transaction,
  volumeOperations,
  wakeEverything,
} from "@baton/store";
import type { DueTime } from "../context.ts";
import { needsCopying } from "./copy.ts";

/** The one write that moves the volumes: from here on, their slots belong to the target. */
async function moveTo(
  store: Store,
  transaction: Transaction,
  cluster: VolumeCluster,
  operation: VolumeOperation,
  moved: Pin[],
): Promise<void> {
  const { node, to, volumes } = operation;
  for (const [stack, before] of (await store.documents.listVersioned(pins)).documents) {
    const after = followMoves(before, cluster.nodes).map((pin) =>
      moved.some((one) => isSame(one, pin)) ? pinnedTo(pin, to) : pin,
    );
    // With a record of an earlier filling, the project's files could be copied over the data.
    if (transaction.replace(pins, stack, before, after))
      for (const volume of volumes) transaction.delete(filledVolumesOf(stack), `${volume} ${to}`);
  }
  await markMoved(transaction, to, volumes, null);
  await markMoved(transaction, node, volumes, { to, at: cluster.now });
  await wakeEverything(store, transaction);
}

function announce(transaction: Transaction, { now, nodes, services }: VolumeCluster, operation: VolumeOperation): void {
  const { kind, volumes, to, stacks } = operation;
  const done = {
    backup: "backed up",
    restore: "restored",
    move: `moved to ${nodes.find(({ id }) => id === to)?.name}`,
  };
  const message =
    describeFailure(operation) ?? `${volumes.join(", ")} ${volumes.length > 1 ? "were" : "was"} ${done[kind]}.`;
  // The events of a removed stack are left to expire.
  for (const stack of stacks.filter((name) => services.some((service) => service.stack === name)))
    transaction.append(eventsOf(stack), { at: now, kind: "release", message });
}

function wakeOthers(
  transaction: Transaction,
  cluster: VolumeCluster,
  before: VolumeOperation,
  after: VolumeOperation,
): void {
  const changed = isSame(before.suspended, after.suspended) ? [] : [...before.suspended, ...after.suspended];
  const stacks = cluster.services.filter(({ name }) => changed.includes(name)).map(({ stack }) => stack);
  for (const stack of new Set(stacks)) transaction.wake({ kind: "stack", stack });
  // After lost writes, a node has dropped the chore that it had.
  const known = before.generation === after.generation ? before.chores : {};
  const nodes = Object.keys(after.chores).filter((node) => after.chores[node] !== known[node]);
  if (before.phase !== after.phase && !after.attempt && needsCopying(after)) nodes.push(after.node);
  for (const node of nodes) transaction.wake({ kind: "copy", node, operation: after.id });
}

/** Runs an operation's planner and stores what it decided. */
export function reconcileVolumeOperation(store: Store, id: string): Promise<DueTime> {
  return store.documents.transact(async (transaction) => {
    const before = await transaction.get(volumeOperations, id);
    if (!before) return undefined;
    // The switch must not be stored if a service has started, or was added, since it was read.
    const maySwitch = before.copied === "whole" && (before.phase === "stopping" || before.phase === "stopped");
    const cluster = await readVolumeCluster(store, maySwitch ? transaction : store.documents);
    const { operation, movedPins, wakeAt } = planVolumeOperation(cluster, before);
    if (movedPins) await moveTo(store, transaction, cluster, operation, movedPins);
    wakeOthers(transaction, cluster, before, operation);
    if (operation.phase === "ended" && before.phase !== "ended") announce(transaction, cluster, operation);
    const isOver = operation.phase === "ended" && Object.keys(operation.chores).length === 0;
    if (isOver) transaction.putNote(endedVolumeOperation(id), operation);
    transaction.replace(volumeOperations, id, before, isOver ? undefined : operation);
    // A node's removal, or lost writes, can end a chore, and neither wakes this.
    return isOver ? undefined : (wakeAt ?? cluster.now + 5000);
  });
}
