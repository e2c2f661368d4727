// Which tasks a stack has had, and where their logs are. A worker's archive is read only through this list, and the
// list ends with its stack, so a later stack of the same name cannot read the logs.
import { isPrivateRun, type Task } from "@baton/core";
import { historyOf } from "./collections.ts";
import type { Journal } from "./journal.ts";
import type { Collection } from "./listing.ts";
import type { Store } from "./store.ts";
import type { Transaction } from "./transaction.ts";

export type EndedTask = Pick<Task, "id" | "slot" | "node" | "startedAt" | "removedAt" | "keptLog">;
export type LoggedService = Pick<Task, "stack" | "service">;

/** The services that were pruned or removed. Those that still exist are found by their own records. */
export const loggedServices: Collection<LoggedService> = { name: "logged-services", cached: true };
const idOf = ({ stack, service }: LoggedService): string => `${stack} ${service}`;

/** The limit is about a week of a job that runs every minute. */
export const endedTasksOf = ({ stack, service }: LoggedService): Journal<EndedTask> => ({
  name: `ended-tasks:${stack}:${service}`,
  limit: 10_000,
});

/** Moves a removed task to its service's history, and notes where its log is. */
export function archiveTask(transaction: Transaction, task: Task): void {
  const { id, slot, node, startedAt, removedAt, keptLog } = task;
  transaction.append(historyOf(task.service), { ...task, template: { ...task.template, environment: {} } });
  // A private run has no log on purpose, so it leaves no gap.
  if (task.run && isPrivateRun(task.run)) return;
  if (startedAt !== undefined || keptLog)
    transaction.append(endedTasksOf(task), { id, slot, node, startedAt, removedAt, keptLog });
}

/** For a service whose record is being deleted. Its logs can still be read until its stack is removed. */
export function archiveService(transaction: Transaction, { stack, service }: LoggedService): void {
  transaction.expire(historyOf(service));
  transaction.put(loggedServices, idOf({ stack, service }), { stack, service });
}

/** For a stack that has no service left. Returns the names of those that it has had. */
export async function forgetEndedTasks(store: Store, transaction: Transaction, stack: string): Promise<string[]> {
  const own = (await store.documents.list(loggedServices)).filter((one) => one.stack === stack);
  for (const one of own) {
    transaction.delete(loggedServices, idOf(one));
    transaction.clear(endedTasksOf(one));
  }
  return own.map(({ service }) => service);
}
