import { isCanarySlot, type Task } from "../../model/task.ts";
import type { Pass, PassView } from "../pass.ts";

/** A node's id may happen to be all digits, but it is longer than any slot's number. */
const isNumbered = (slot: string): boolean => /^\d{1,6}$/.test(slot);

/**
 * After a change between replicated and global mode, moves each task to a slot of the new kind. It is outdated there,
 * so it is replaced by the same rules and within the same budget as in any update.
 */
export function moveTasksToNewMode(pass: Pass): void {
  const isGlobal = pass.spec.mode === "global";
  const isOfOldMode = (slot: string): boolean => !isCanarySlot(slot) && isNumbered(slot) === isGlobal;
  const oldSlots = [...pass.tasksBySlot].filter(([slot]) => isOfOldMode(slot));
  for (const slot of pass.slots.keys()) if (isOfOldMode(slot)) pass.slots.delete(slot);
  if (isGlobal) {
    for (const task of oldSlots.flatMap(([, tasks]) => tasks)) move(pass, task, task.node);
    return;
  }
  // A rollback finds tasks that were never replaced. They return to their own slots, and are current again.
  for (const task of oldSlots.flatMap(([, tasks]) => tasks))
    if (task.createdInSlot) move(pass, task, task.createdInSlot);
  for (const [node, tasks] of oldSlots) {
    const slot = tasks.find((task) => task.slot !== node)?.slot ?? freeNumber(pass, node);
    for (const task of pass.tasksIn(node)) move(pass, task, slot);
  }
}

function move(pass: Pass, task: Task, slot: string): void {
  const createdInSlot = task.createdInSlot ?? task.slot;
  pass.forget(task);
  pass.add(Object.assign(task, { slot, createdInSlot: createdInSlot === slot ? undefined : createdInSlot }));
}

/** Guarantee 8: a slot that once had its data on this node is preferred, and one with data elsewhere is left alone. */
function freeNumber(pass: PassView, node: string): string {
  const isEmpty = (slot: string): boolean => pass.tasksIn(slot).length === 0;
  const pinned = [...pass.pins.values()].find((pin) => pin.node === node && isEmpty(pin.slot));
  if (pinned) return pinned.slot;
  let number = 1;
  while (!isEmpty(`${number}`) || pass.pins.has(`${number}`)) number++;
  return `${number}`;
}
