// Containers that have Baton's labels, and no task in the store.
import { containerName, isSame, type Task } from "@baton/core";
import type { ContainerDetails, ContainerSummary } from "@baton/engine";
import { nodes, tasksOf, wakeEverything } from "@baton/store";
import { type ContainerRecord, recordOf, TASK_LABEL } from "../containers/labels.ts";
import type { NodeContext } from "../context.ts";

export type Unrecorded = ContainerRecord & { container: ContainerDetails };

/** Guarantee 8: `docker commit` copies labels into an image, so a container is Baton's only if its name matches too. */
export async function readUnrecorded({ engine }: NodeContext, containers: ContainerSummary[]): Promise<Unrecorded[]> {
  const found: Unrecorded[] = [];
  for (const { id, labels } of containers) {
    const record = recordOf(labels, id);
    const container = record && (await engine.inspectContainer(containerName(record.task)));
    if (record && container?.id === id) found.push({ ...record, container });
  }
  return found;
}

/** The addresses of containers whose records were lost or are in doubt, so that no new task is given one of them. */
export function addressesFound(containers: ContainerSummary[], tasks: Task[], orphans: Task[]): string[] | undefined {
  const doubtful = tasks.filter(({ addresses, unexamined }) => !addresses || unexamined);
  const ids = new Set([...doubtful, ...orphans].map(({ id }) => id));
  const addresses = containers
    .filter(({ labels }) => ids.has(labels[TASK_LABEL]!))
    .flatMap(({ id, labels }) => Object.values(recordOf(labels, id)?.task.addresses ?? {}));
  return addresses.length > 0 ? addresses.toSorted() : undefined;
}

export async function noteOrphans(
  { store, engine }: NodeContext,
  nodeId: string,
  found: Task[],
  foundAddresses: string[] | undefined,
): Promise<void> {
  const { generation } = store.connection;
  await store.documents.transact(async (transaction) => {
    const node = await transaction.get(nodes, nodeId);
    if (!node || store.connection.generation !== generation) return;
    if (node.surveyed === generation && isSame([node.orphans, node.foundAddresses], [found, foundAddresses])) return;
    const adopted = await Promise.all(found.map(({ service, id }) => transaction.get(tasksOf(service), id)));
    const orphans = found.filter((_, i) => !adopted[i]);
    // A worker that froze before the store lost writes may still hold a copier that no record tells of.
    if (node.surveyed !== generation) await engine.fenceVolumes();
    // The store may have lost a move. No task is placed on the node before its own marks are read.
    const marks = node.surveyed === generation ? (node.movedVolumes ?? {}) : await engine.listMovedVolumes();
    const movedVolumes = Object.keys(marks).length > 0 ? marks : undefined;
    transaction.put(nodes, nodeId, { ...node, movedVolumes, surveyed: generation, orphans, foundAddresses });
    await wakeEverything(store, transaction);
  });
}
