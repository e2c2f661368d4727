import { hasReached, isPrivateRun, type Task } from "@baton/core";
import { type EndedTask, endedTasksOf, loggedServices, type Store } from "@baton/store";
import { storedServices } from "../views/service.ts";
import { isChosen, nodeNamer, tasksOfStack } from "../views/tasks.ts";

/** What is needed of a task to read its log. Only the last few removed tasks of a service have all of it. */
export type LoggedTask = EndedTask & Pick<Task, "service" | "state" | "containerId" | "lastLogs" | "ending">;

export interface LogScope {
  stack: string;
  service?: string;
  /** A slot or a task's id. */
  task?: string;
}

export interface ServiceTasks {
  service: string;
  tasks: LoggedTask[];
  /** Set if tasks that ended before this time have been forgotten. */
  forgottenBefore?: number;
}

function hasLog(task: Task): boolean {
  if (task.run && isPrivateRun(task.run)) return false;
  if (task.lastLogs !== undefined) return true;
  return task.state === "removed"
    ? task.startedAt !== undefined
    : task.containerId !== undefined && hasReached(task, "running");
}

/** The tasks in scope, pruned services' included. It may leave out those that ended before `endedAfter`. */
export async function listLoggedTasks(store: Store, scope: LogScope, endedAfter = 0): Promise<ServiceTasks[]> {
  const { stack } = scope;
  const [nameOf, present, past] = await Promise.all([
    nodeNamer(store),
    storedServices(store, stack),
    store.documents.list(loggedServices),
  ]);
  const all = [...present.map(({ name }) => name), ...past.flatMap((one) => (one.stack === stack ? one.service : []))];
  const listOne = async (service: string): Promise<ServiceTasks> => {
    const recent = (await tasksOfStack(store, stack, service, true)).filter(hasLog);
    const journal = endedTasksOf({ stack, service });
    const ended = (await store.journals.read(journal, `${Math.max(0, Math.floor(endedAfter))}`)).map(
      ({ entry }): LoggedTask => ({ ...entry, service, state: "removed" }),
    );
    const tasks = [...new Map([...ended, ...recent].map((task) => [task.id, task])).values()];
    return {
      service,
      tasks: tasks.filter((task) => isChosen(task, scope.task, nameOf)),
      forgottenBefore: ended.length >= journal.limit ? ended[0]!.removedAt : undefined,
    };
  };
  return Promise.all([...new Set(scope.service === undefined ? all : [scope.service])].map(listOne));
}
