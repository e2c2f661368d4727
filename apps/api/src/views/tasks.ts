import type * as model from "@baton/core";
import { containerName, describeTask, isReady, RUN_SLOT } from "@baton/core";
import { historyOf, nodes, type Store, tasksOf } from "@baton/store";
import type { Service, Task } from "../schemas/resources.ts";
import { naturally, timeOf } from "./basics.ts";

/** Gives a node's name for its id. Any other text, such as a slot's number, stays as it is. */
export type NodeNamer = (id: string) => string;

export async function nodeNamer(store: Store): Promise<NodeNamer> {
  const { documents } = await store.documents.listVersioned(nodes);
  return (id) => documents.get(id)?.name ?? id;
}

function hasFailed({ ending, job }: model.Task): boolean {
  return ending !== undefined && !(job && ending.kind === "exited" && ending.exitCode === 0);
}

/** A service whose record is gone is known by its names alone. */
type Owner = Pick<Service, "name" | "stack"> & Partial<Service>;

function messageOf(task: model.Task, { reasonDetails = [] }: Owner, isStale: boolean): string {
  const phrase = describeTask(task);
  if (isStale) return `unknown, last seen ${phrase}`;
  const hasReason = (code: string): boolean => reasonDetails.some((one) => one.code === code && one.task === task.id);
  if (hasReason("crash-loop")) return `${isReady(task) ? "up" : phrase}, in a crash loop`;
  return isReady(task) && hasReason("recovering") ? "up, recovering from a crash" : phrase;
}

function viewTask(task: model.Task, owner: Owner, nameOf: NodeNamer, isWatched: boolean): Task {
  const isStale = !isWatched && task.state !== "removed" && !task.ending && !task.abandoned;
  return {
    id: task.id,
    name: containerName(task),
    stack: task.stack,
    service: task.service,
    slot: nameOf(task.slot),
    node: nameOf(task.node),
    release: task.release,
    image: task.template.image,
    state: task.state,
    desired: task.desired,
    message: messageOf(task, owner, isStale),
    stale: isStale || undefined,
    // A restart counts once its container has started.
    restarts: task.restarts ? task.restarts.count - Number(task.startedAt === undefined) : 0,
    failed: hasFailed(task),
    ending: task.ending?.kind,
    containerId: task.containerId,
    exitCode: task.ending?.exitCode ?? task.exitCode,
    probeOutput: task.probe?.output || undefined,
    lastLogs: task.lastLogs,
    createdAt: timeOf(task.createdAt),
    startedAt: timeOf(task.startedAt),
    readyAt: timeOf(task.readyAt),
    drainingAt: timeOf(task.drain?.since),
    signalledAt: timeOf(task.signalledAt),
    endedAt: timeOf(task.ending?.at ?? task.removedAt),
  };
}

/** `choice` is a slot as users see it, a task's id, or the two as in a container's name. */
export const isChosen = (
  { slot, id }: Pick<model.Task, "slot" | "id">,
  choice: string | undefined,
  nameOf: NodeNamer,
): boolean => choice === undefined || [nameOf(slot), id, `${nameOf(slot)}.${id}`, `${slot}.${id}`].includes(choice);

export async function storedTasks(store: Store, service: string, history: boolean): Promise<model.Task[]> {
  // Read live tasks before the history, so that a task which moves to the history meanwhile is not missed.
  const current = (await store.documents.list(tasksOf(service))).map((task): model.Task =>
    task.missing ? { ...task, state: "removed" } : task,
  );
  if (!history) return current.filter(({ state }) => state !== "removed");
  const past = (await store.journals.read(historyOf(service))).map(({ entry }) => entry);
  return [...new Map([...current, ...past].map((task) => [task.id, task])).values()];
}

/** Two stacks can give a service the same full name, one after the other, and then share its history. */
export const tasksOfStack = async (
  store: Store,
  stack: string,
  service: string,
  history: boolean,
): Promise<model.Task[]> => (await storedTasks(store, service, history)).filter((task) => task.stack === stack);

/** By service, then slot, then age. With `history`, the last removed tasks too. */
export async function listTasks(store: Store, services: Owner[], { history = false } = {}): Promise<Task[]> {
  const nameOf = await nodeNamer(store);
  const { documents } = await store.documents.listVersioned(nodes);
  const { workersSilentSince } = await store.presence.census();
  const isWatched = ({ node }: model.Task, { state }: Owner): boolean =>
    workersSilentSince === undefined && state !== "on-hold" && documents.get(node)?.state === "ready";
  const lists = await Promise.all(services.map(({ stack, name }) => tasksOfStack(store, stack, name, history)));
  return services.flatMap((owner, i) =>
    lists[i]!.map((task) => viewTask(task, owner, nameOf, isWatched(task, owner))).toSorted(
      (a, b) => naturally(a.slot, b.slot) || naturally(a.createdAt, b.createdAt),
    ),
  );
}

/** The task that best shows what is wrong: the last that failed, else one whose probe is failing. Runs have their own list. */
export function taskToLookAt(tasks: Task[]): Task | undefined {
  const newestFirst = tasks
    .filter(({ slot }) => slot !== RUN_SLOT)
    .toSorted((a, b) => naturally(b.endedAt ?? b.createdAt, a.endedAt ?? a.createdAt));
  return (
    // Logs are read when the container is removed.
    newestFirst.find(({ failed, state }) => failed && state === "removed") ??
    newestFirst.find(({ failed }) => failed) ??
    newestFirst.find(({ probeOutput, readyAt }) => probeOutput !== undefined && readyAt === undefined)
  );
}
