// What a resync records of services on hold, whose planner and steps stand still. It touches no container.
import {
  containerName,
  hasReached,
  needsProvisionalRoutes,
  type Node,
  provisionalRoutes,
  backendsOf,
  type Task,
} from "@baton/core";
import type { ContainerSummary } from "@baton/engine";
import { routes, services, tasksOf } from "@baton/store";
import { endpointsOf } from "../containers/endpoints.ts";
import { TASK_LABEL } from "../containers/labels.ts";
import type { NodeContext } from "../context.ts";
import { probeReadiness } from "../steps/readiness.ts";

/** Guarantee 1 holds here too. Returns the task with its endpoints, if it passes its readiness check. */
async function ifReady(context: NodeContext, node: Node, found: Task): Promise<Task[]> {
  const { engine } = context;
  const container = await engine.inspectContainer(containerName(found));
  if (container?.status !== "running") return [];
  const task = { ...found, endpoints: endpointsOf(found, node, container) };
  const { passed } = await probeReadiness({ context, engine, node, task, container: container.id }, container);
  return passed ? [task] : [];
}

/** If the service is on hold or was lost whole, routes it to what runs. `tasks` are this node's, orphans included. */
export async function routeOnHoldService(
  context: NodeContext,
  node: Node,
  name: string,
  { tasks, containers }: { tasks: Task[]; containers: ContainerSummary[] },
): Promise<void> {
  const { documents, connection } = context.store;
  const isCurrent = (record?: { generation: string }): boolean => record?.generation === connection.generation;
  const [service, table] = await Promise.all([documents.get(services, name), documents.get(routes, name)]);
  if (isCurrent(service)) return;

  // A container made with `docker commit` has the same labels as its original, so one task may be listed twice.
  const tasksIn = (list: ContainerSummary[]): Set<string> => new Set(list.map(({ labels }) => labels[TASK_LABEL]!));
  const present = tasksIn(containers);
  const running = tasksIn(containers.filter(({ status }) => status === "running"));
  const routed = new Set(backendsOf(table).map(({ task }) => task));
  const needsRoutes = needsProvisionalRoutes(table, { node, running });
  const candidates = tasks.filter(
    ({ id, desired, ending, asleep, template }) =>
      running.has(id) &&
      !routed.has(id) &&
      desired !== "stopped" &&
      !ending &&
      !asleep &&
      template.routedPorts.length > 0,
  );
  // One that cannot be probed now is tried again by the next resync.
  const probes = (needsRoutes ? candidates : []).map((task) => ifReady(context, node, task).catch(() => []));
  const ready = (await Promise.all(probes)).flat();
  const missing = tasks.filter((task) => hasReached(task, "starting") && !task.missing && !present.has(task.id));

  await documents.transact(async (transaction) => {
    const [latest, stored] = await Promise.all([transaction.get(services, name), transaction.get(routes, name)]);
    if (isCurrent(latest) || isCurrent(stored)) return;
    transaction.replace(routes, name, stored, provisionalRoutes(stored, { node, running, ready }));
    for (const { id } of missing) {
      const task = await transaction.get(tasksOf(name), id);
      if (task) transaction.put(tasksOf(name), id, { ...task, missing: true });
    }
  });
}
