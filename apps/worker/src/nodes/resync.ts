import { hasReached, isOnHold, isPreparedOnly, isReady, isSame, type Node, type Task } from "@baton/core";
import type { ContainerSummary } from "@baton/engine";
import { claims, services, taskItem, tasksOf, type WorkItem } from "@baton/store";
import { attachedOf, endpointsOf } from "../containers/endpoints.ts";
import { SERVICE_LABEL, TASK_LABEL } from "../containers/labels.ts";
import type { NodeContext } from "../context.ts";
import { routeOnHoldService } from "../recovery/on-hold.ts";
import { addressesFound, noteOrphans, readUnrecorded, type Unrecorded } from "../recovery/orphans.ts";

export interface ResyncResult {
  /** Tasks whose containers are not as the store has them. */
  mismatched: WorkItem[];
  /** Containers of tasks that this store has removed from its records. */
  strays: Unrecorded[];
}

function differsFromContainer(task: Task, node: Node, container: ContainerSummary | undefined): boolean {
  if (isPreparedOnly(task)) return !container;
  if (!hasReached(task, "running") || hasReached(task, "removed") || task.ending) return false;
  if (container?.status !== (task.asleep ? "paused" : "running")) return true;
  if (isReady(task) && !task.asleep && !isSame(task.attached, attachedOf(container))) return true;
  // It was restarted while no worker listened.
  if (!isSame(task.endpoints, endpointsOf(task, node, container))) return true;
  return container.health === "unhealthy" && !task.template.pausable && !task.template.ready;
}

/**
 * Compares a node's containers with the store, since events can be missed. A container with no task is a stray if
 * the store knows the position in its labels. If not, the store has lost writes or is another one: the container is
 * then an orphan, which is noted for adoption and left running.
 */
export async function resync(context: NodeContext, node: Node): Promise<ResyncResult> {
  const { store, engine } = context;
  // List containers first. A task is stored before its container is made, so one that is then missing is really gone.
  const containers = await engine.listContainers(TASK_LABEL);
  const expected = (await store.documents.list(claims))
    .filter((claim) => claim.nodes[node.id])
    .map(({ service }) => service);
  const names = new Set([...expected, ...containers.map(({ labels }) => labels[SERVICE_LABEL] ?? "")]);
  const tasks = (await Promise.all([...names].map((name) => store.documents.list(tasksOf(name))))).flat();

  const byId = new Map(containers.map((container) => [container.id, container]));
  const local = tasks.filter((task) => task.node === node.id);
  const mismatched = local.filter((task) => differsFromContainer(task, node, byId.get(task.containerId ?? "")));
  const taskIds = new Set(tasks.map(({ id }) => id));
  const unrecorded = await readUnrecorded(
    context,
    containers.filter(({ labels }) => !taskIds.has(labels[TASK_LABEL]!)),
  );
  const known =
    unrecorded.length > 0 ? await store.connection.checkPositions(unrecorded.map(({ position }) => position)) : [];
  const orphans = unrecorded.filter((_, i) => !known[i]).map(({ task }) => ({ ...task, node: node.id }));
  await noteOrphans(
    context,
    node.id,
    orphans.toSorted((a, b) => a.createdAt - b.createdAt),
    addressesFound(containers, tasks, orphans),
  );

  // Another store's containers may be another Baton's, whose ports this one must not open.
  const lost = orphans.filter(({ id }) =>
    unrecorded.some(({ task, position }) => task.id === id && position.store === store.connection.seen?.store),
  );
  const doubtful = [...mismatched, ...lost, ...node.orphans, ...local.filter(({ state }) => state !== "ready")];
  for (const name of new Set(doubtful.map(({ service }) => service))) {
    const own = [...local, ...lost].filter(({ service }) => service === name);
    await routeOnHoldService(context, node, name, { tasks: own, containers });
  }

  const strays: Unrecorded[] = [];
  for (const found of unrecorded.filter((_, i) => known[i])) {
    const service = await store.documents.get(services, found.task.service);
    if (!service || !isOnHold(service, store.connection.generation)) strays.push(found);
  }
  return { mismatched: mismatched.map(taskItem), strays };
}
