import { containerName, drainState, hasReached, isSame, isStandingBy, type Node, type Task } from "@baton/core";
import type { ContainerDetails, ContainerSummary } from "@baton/engine";
import { claims, type Job, nodes, services, taskJob, tasksOf, wakeEverything } from "@baton/store";
import { removeLateNetworks } from "../containers/addresses.ts";
import { endpointsOf } from "../containers/endpoints.ts";
import { type ContainerRecord, recordOf, SERVICE_LABEL, TASK_LABEL } from "../containers/labels.ts";
import type { NodeContext } from "../context.ts";
import { correctHeldService } from "./on-hold.ts";

type Unrecorded = ContainerRecord & { container: ContainerDetails };

export interface Findings {
  /** Tasks whose containers are not as the store has them. */
  suspects: Job[];
  /** Containers whose tasks this store once had, and has given up. */
  strays: Unrecorded[];
}

function looksWrong(task: Task, node: Node, container: ContainerSummary | undefined): boolean {
  if (isStandingBy(task)) return !container;
  if (!hasReached(task, "running") || hasReached(task, "removed") || task.ending) return false;
  if (container?.status !== (task.asleep ? "paused" : "running")) return true;
  // It was restarted while no worker listened.
  if (!isSame(task.endpoints, endpointsOf(task, node, container))) return true;
  return container.health === "unhealthy" && !task.template.pausable && !task.template.ready;
}

/**
 * Compares a node's containers with the store, since events can be missed. A container with no task is a stray if
 * the store knows the position in its labels. If not, the store has lost writes or is another one: the container is
 * then an orphan, which is noted for adoption and left running.
 */
export async function survey(context: NodeContext, node: Node): Promise<Findings> {
  const { store, engine } = context;
  // In this order: a task is stored before its container is made, so one that is missing afterwards is really gone.
  const containers = await engine.listContainers(TASK_LABEL);
  const expected = (await store.documents.list(claims))
    .filter((claim) => claim.nodes[node.id])
    .map(({ service }) => service);
  const names = new Set([...expected, ...containers.map(({ labels }) => labels[SERVICE_LABEL] ?? "")]);
  const tasks = (await Promise.all([...names].map((name) => store.documents.list(tasksOf(name))))).flat();

  const byId = new Map(containers.map((container) => [container.id, container]));
  const local = tasks.filter((task) => task.node === node.id);
  const suspects = local.filter((task) => looksWrong(task, node, byId.get(task.containerId ?? "")));
  const taskIds = new Set(tasks.map(({ id }) => id));
  const unrecorded = await readUnrecorded(
    context,
    containers.filter(({ labels }) => !taskIds.has(labels[TASK_LABEL]!)),
  );
  const known = unrecorded.length > 0 ? await store.connection.witness(unrecorded.map(({ position }) => position)) : [];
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
  const doubtful = [...suspects, ...lost, ...node.orphans, ...local.filter(({ state }) => state !== "ready")];
  for (const name of new Set(doubtful.map(({ service }) => service))) {
    const own = [...local, ...lost].filter(({ service }) => service === name);
    await correctHeldService(context, node, name, { tasks: own, containers });
  }

  const strays: Unrecorded[] = [];
  for (const found of unrecorded.filter((_, i) => known[i])) {
    const service = await store.documents.get(services, found.task.service);
    if (!service || service.generation === store.connection.generation) strays.push(found);
  }
  return { suspects: suspects.map(taskJob), strays };
}

/** Guarantee 8: labels pass to images made with `docker commit`, so only the name shows that Baton made a container. */
async function readUnrecorded({ engine }: NodeContext, containers: ContainerSummary[]): Promise<Unrecorded[]> {
  const found: Unrecorded[] = [];
  for (const { id, labels } of containers) {
    const record = recordOf(labels, id);
    const container = record && (await engine.inspectContainer(containerName(record.task)));
    if (record && container?.id === id) found.push({ ...record, container });
  }
  return found;
}

/** Claims show these only once their service has resumed, and the count that handed them out was lost. */
function addressesFound(containers: ContainerSummary[], tasks: Task[], orphans: Task[]): string[] | undefined {
  const doubtful = tasks.filter(({ addresses, unexamined }) => !addresses || unexamined);
  const ids = new Set([...doubtful, ...orphans].map(({ id }) => id));
  const addresses = containers
    .filter(({ labels }) => ids.has(labels[TASK_LABEL]!))
    .flatMap(({ id, labels }) => Object.values(recordOf(labels, id)?.task.addresses ?? {}));
  return addresses.length > 0 ? addresses.toSorted() : undefined;
}

async function noteOrphans(
  { store }: NodeContext,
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
    transaction.put(nodes, nodeId, { ...node, surveyed: generation, orphans, foundAddresses });
    await wakeEverything(store, transaction);
  });
}

/** A stray's labels do not have its service's `drain_timeout`. */
const STRAY_DRAIN_MS = 30_000;

/** Stops strays as any task is stopped. They have left the table, but an edge may lag, or keep a connection to one. */
export class StrayRemover {
  readonly #context: NodeContext;
  /** By container. */
  #progress = new Map<string, { foundAt: number; tableVersion: number; signalledAt?: number }>();

  constructor(context: NodeContext) {
    this.#context = context;
  }

  async remove(strays: Unrecorded[]): Promise<void> {
    const { store } = this.#context;
    const found = { foundAt: store.now(), tableVersion: strays.length > 0 ? await store.presence.tableVersion() : 0 };
    this.#progress = new Map(strays.map(({ container: { id } }) => [id, this.#progress.get(id) ?? { ...found }]));
    for (const stray of strays) await this.#advance(stray);
  }

  async #advance({ container, task }: Unrecorded): Promise<void> {
    const { engine, store } = this.#context;
    const progress = this.#progress.get(container.id)!;
    if (await engine.removeContainer(container.id)) return removeLateNetworks(this.#context, task.stack);
    if (progress.signalledAt === undefined) {
      const { waitingFor } = drainState(task, progress.tableVersion, await store.presence.edges());
      if (waitingFor && store.now() < progress.foundAt + STRAY_DRAIN_MS) return;
      await engine.signalContainer(container.id, container.stopSignal);
      progress.signalledAt = store.now();
    } else if (store.now() >= progress.signalledAt + task.template.stopGraceMs) {
      await engine.signalContainer(container.id, "SIGKILL");
    }
  }
}
