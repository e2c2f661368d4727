// Counts restarts, for users to see. No decision depends on them.
import { isSame } from "../../digest.ts";
import type { Slot } from "../../model/service.ts";
import type { Restarts, Task, Termination } from "../../model/task.ts";
import type { Pass, PassView } from "../pass.ts";

/** Counts a termination, if the slot's next task will be of the same version. */
export function countRestart(pass: PassView, task: Task, slot: Slot, termination: Termination): void {
  const { revision, startedAt, restarts } = task;
  if (slot.finished) slot.restarts = undefined;
  else if (startedAt !== undefined && (revision === pass.target.revision || pass.halted)) {
    const count = (restarts?.count ?? 0) + 1;
    slot.restarts = { revision, count, lastAt: termination.at, lastCause: termination.message };
    slot.awaitsRestart = true;
  }
}

/** A restart joins the total only once its container has started, since a rollback may come first. */
export function countStartedRestarts(pass: Pass): void {
  for (const [name, slot] of pass.slots) {
    const isRestart = ({ restarts, startedAt }: Task): boolean =>
      startedAt !== undefined && restarts !== undefined && isSame(restarts, slot.restarts);
    if (!slot.awaitsRestart || !pass.tasksIn(name).some(isRestart)) continue;
    slot.awaitsRestart = undefined;
    pass.restartsTotal = (pass.restartsTotal ?? 0) + 1;
  }
}

/** The restarts for a slot's next task. Another version counts from 0. */
export function carryRestarts(slot: Slot, revision: string): Restarts | undefined {
  if (slot.restarts?.revision !== revision) slot.restarts = undefined;
  return slot.restarts;
}

/** Leaves out a restart whose container has not started yet. */
export function sumRestarts(pass: PassView): Restarts | undefined {
  const all = [...pass.slots].flatMap(([name, slot]): Restarts | [] => {
    // A task and its prepared replacement have the same count.
    const restarts = pass.wantedIn(name).find((task) => task.restarts)?.restarts;
    if (!restarts) return [];
    const count = restarts.count - Number(slot.awaitsRestart === true && isSame(restarts, slot.restarts));
    return count > 0 ? { ...restarts, count } : [];
  });
  if (all.length === 0) return undefined;
  const { lastAt, lastCause } = all.reduce((last, next) => (next.lastAt > last.lastAt ? next : last));
  return { count: all.reduce((sum, { count }) => sum + count, 0), lastAt, lastCause };
}
