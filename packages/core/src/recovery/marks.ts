// Guarantee 7: what Baton does when Redis is emptied, or goes back to an earlier state.
//
// 1. The store notices the loss and begins a new generation (packages/store/src/script.ts).
// 2. Stacks and services of an older generation are on hold: nothing of theirs is started or removed.
// 3. Each node is resynced: its containers are listed, and those that have no task become the node's orphans.
// 4. A deploy, or a restore that matches what runs, moves a service to the new generation.
// 5. Its planner adopts the orphans and has each task compared with its container. Then the service has resumed.
//
// Other code asks about all this through the functions below. The linter keeps the fields themselves to recovery/.
import type { Node } from "../model/node.ts";
import type { Service } from "../model/service.ts";
import type { Task } from "../model/task.ts";

export const isOnHold = (record: { generation: string }, generation: string): boolean =>
  record.generation !== generation;

export const isResynced = (node: Node, generation: string): boolean => node.surveyed === generation;

/** Whether the worker may run steps for its tasks. */
export const hasResumed = (service: Service, generation: string): boolean => service.resumedIn === generation;

/** Its planner has not yet written routes in this generation, so edges still use those that they kept. */
export const isAdopting = (service: Service): boolean => service.status?.adopting === true;

export const needsAdoption = (task: Task): boolean => task.unexamined === true;

export const hasOutlivedLoss = (task: Task): boolean => task.outlivedLoss === true;

/** Labels hold no environment, so no new task can be made from the template of such a task. */
export const isRebuiltFromLabels = (task: Task): boolean => task.adopted === true;
