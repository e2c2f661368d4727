// What the API writes of runs. It only asks: the service's planner starts and stops them.
import { isRun, planRun, RefusedError, type Run, type RunRequest, type RunTask, type Task } from "@baton/core";
import { claims, nodes, pins, services, tasksOf } from "./collections.ts";
import type { Store } from "./store.ts";
import { taskItem } from "./work-item.ts";

/** `authorize` may refuse the task before it is stored. */
export function requestRun(
  store: Store,
  name: string,
  request: RunRequest,
  authorize: (task: Task) => Promise<void> | void = () => {},
): Promise<RunTask> {
  const { documents } = store;
  return documents.transact(async (transaction) => {
    const [service, tasks, allNodes, allClaims, allPins] = await Promise.all([
      transaction.get(services, name),
      documents.list(tasksOf(name)),
      documents.list(nodes),
      documents.list(claims),
      documents.list(pins),
    ]);
    if (!service) throw new RefusedError("cannot-run", { service: name, obstacle: "its first release has not begun" });
    // A commit whose reply was lost is tried again.
    const known = tasks.filter(isRun).find(({ id }) => id === request.id);
    if (known) return known;
    const others = allClaims.filter((claim) => claim.service !== name);
    const cluster = { nodes: allNodes, claims: others, pins: allPins.flat(), edges: [] };
    const { generation } = store.connection;
    const task = planRun({ now: store.now(), generation, nonce: request.id, service, tasks, ...cluster }, request);
    await authorize(task);
    transaction.put(tasksOf(name), task.id, task);
    // This makes a pass that has not seen the task, or a second request, start over.
    transaction.put(services, name, service);
    transaction.wake({ kind: "service", service: name });
    transaction.wake(taskItem(task), "prepare");
    return task;
  });
}

/** Changes what is asked of a run. Returns its task, unless that is gone. */
export function amendRun(
  store: Store,
  { service, id }: Pick<Task, "service" | "id">,
  change: (run: Run) => Partial<Run>,
): Promise<RunTask | undefined> {
  return store.documents.transact(async (transaction) => {
    const task = await transaction.get(tasksOf(service), id);
    if (!task || !isRun(task)) return undefined;
    const after = { ...task, run: { ...task.run, ...change(task.run) } };
    if (transaction.replace(tasksOf(service), id, task, after)) transaction.wake({ kind: "service", service });
    return after;
  });
}
