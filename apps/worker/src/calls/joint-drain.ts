// Services that are suspended together may call each other while they drain. None gets a new task meanwhile, so a call
// that is held would keep its request waiting until the drain timed out. Their tasks therefore stay until the requests
// of all of them have ended, and unblock.ts lets the calls among them through.
import { activeCauses, isSame, type Task } from "@baton/core";
import { routes, services, tasksOf } from "@baton/store";
import type { TaskRun } from "../steps/task-run.ts";

export interface JointDrain {
  /** The other services' tasks that may have requests in flight. */
  tasks: Task[];
  /** The first version of the route table that has none of them. Infinite while there is none. */
  tableVersion: number;
}

export async function jointDrainOf({ store: { documents }, service, task }: TaskRun): Promise<JointDrain> {
  const joint: JointDrain = { tasks: [], tableVersion: 0 };
  const causes = activeCauses(service).filter(({ kind }) => kind !== "stop");
  if (causes.length === 0 || task.ending) return joint;
  for (const other of await documents.list(services)) {
    const isAlongside = activeCauses(other).some((cause) => causes.some((own) => isSame(own, cause)));
    if (other.name === service.name || other.stack !== service.stack || !isAlongside) continue;
    const serving = (await documents.list(tasksOf(other.name))).filter(
      ({ state, abandoned }) => (state === "ready" || state === "draining") && !abandoned,
    );
    if (serving.length === 0) continue;
    const isRouted = serving.some(({ desired }) => desired === "running");
    const version = isRouted ? Infinity : (await documents.getVersioned(routes, other.name)).version;
    joint.tasks.push(...serving);
    joint.tableVersion = Math.max(joint.tableVersion, version);
  }
  return joint;
}
