import { hasPassedMonitor, isCanarySlot, isReady, type Task, taskStates } from "../../model/task.ts";
import { hasWritableData, writesData } from "../../placement/data.ts";
import type { Reason } from "../../reasons.ts";
import { Budget } from "./budget.ts";
import { waitsForFormerWriter } from "../data-version.ts";
import { causeToReplace } from "./causes.ts";
import { waitsForDependencies } from "./dependencies.ts";
import { slotRejection } from "./filters.ts";
import type { Listeners } from "../listeners.ts";
import { addTask } from "./new-task.ts";
import { abandon, waitsForLostNode } from "../failures/node-loss.ts";
import { isOutdated, type Pass, type PassView } from "../pass.ts";
import { waitsForRun } from "../runs/runs.ts";

/** The tasks of one slot that have not been told to stop. */
interface SlotTasks {
  slot: string;
  /** The one that the slot should end up with. */
  next?: Task;
  /** The one that goes once it has a replacement. */
  old?: Task;
}

const furthestFirst = (a: Task, b: Task): number => taskStates.indexOf(b.state) - taskStates.indexOf(a.state);

/** Gives every slot an up-to-date task. This is the only code that takes a ready task down to replace it. */
export function fillAndReplace(pass: Pass, listeners: Listeners): void {
  const open = [...pass.slots].flatMap(([slot, { finished }]) => {
    const wait = waitsForLostNode(pass, slot);
    if (wait) pass.explain(wait, slot);
    if (finished) discardUnstarted(pass, slot);
    return wait || finished ? [] : slot;
  });
  const slots = open.map((slot) => sortTasks(pass, slot));
  // Slots with no ready task are filled first, since the budget counts the result.
  for (const tasks of slots) if (!hasReadyOld(pass, tasks)) fillAtOnce(pass, tasks);

  const budget = new Budget(pass);
  stopOnRejectedNodes(pass, budget);
  for (const tasks of slots) stopSurplus(pass, tasks, budget);
  for (const tasks of slots) if (hasReadyOld(pass, tasks)) replaceReady(pass, tasks, budget, listeners);
  for (const tasks of slots) startWhenClear(pass, tasks, budget);
  for (const tasks of slots) {
    if (hasReadyOld(pass, tasks) && !tasks.next && budget.tryPrepareAhead()) prepareAhead(pass, tasks, budget);
  }
}

const hasReadyOld = (pass: PassView, { old }: SlotTasks): boolean =>
  old !== undefined && isReady(old) && !pass.isOnLostNode(old);

function discardUnstarted(pass: Pass, slot: string): void {
  for (const task of pass.wantedIn(slot))
    if (!task.job || task.state === "pending" || task.state === "prepared") pass.stop(task, "not needed");
}

/** The task that the slot should end up with, if it has that already. */
export const taskToKeep = (pass: PassView, slot: string): Task | undefined =>
  pass
    .wantedIn(slot)
    .toSorted(furthestFirst)
    .find((task) => !causeToReplace(pass, task));

function sortTasks(pass: Pass, slot: string): SlotTasks {
  const wanted = pass.wantedIn(slot).toSorted(furthestFirst);
  const next = taskToKeep(pass, slot);
  const others = wanted.filter((task) => task !== next);
  const old = others.find((task) => pass.isServing(task)) ?? others[0];
  for (const task of others) {
    if (task !== old && (!isReady(task) || pass.isOnLostNode(task))) stopOrAbandon(pass, task);
  }
  return { slot, next, old };
}

function stopOrAbandon(pass: Pass, task: Task): void {
  if (pass.isOnLostNode(task)) abandon(pass, task);
  else pass.stop(task, causeToReplace(pass, task) ?? "its slot has another task");
}

/** An unready task may be replaced at once, outside the budget. It keeps running until its replacement has a node. */
function fillAtOnce(pass: Pass, tasks: SlotTasks): void {
  tasks.next ??= addTask(pass, tasks.slot);
  if (tasks.old && (tasks.next || tasks.old.desired === "prepared")) stopOrAbandon(pass, tasks.old);
}

/** Deploys in quick succession can leave a third ready task in a slot. */
function stopSurplus(pass: Pass, { slot, next, old }: SlotTasks, budget: Budget): void {
  for (const task of pass.wantedIn(slot))
    if (task !== next && task !== old && budget.mayStopSpare()) stopOrAbandon(pass, task);
}

/** A global task on a rejected node gets no replacement, but is still stopped within the budget. */
function stopOnRejectedNodes(pass: Pass, budget: Budget): void {
  for (const task of pass.tasks) {
    if (pass.slots.has(task.slot) || isCanarySlot(task.slot) || task.desired === "stopped") continue;
    const node = pass.node(task.node)!;
    if (!isReady(task) || budget.tryTakeDown())
      pass.stop(task, `${node.name} ${slotRejection(pass, task.slot, node) ?? "is not its node"}`);
    else pass.explain({ code: "awaiting-budget" }, task.slot);
  }
}

function prepareAhead(pass: Pass, tasks: SlotTasks, budget: Budget): void {
  tasks.next = addTask(pass, tasks.slot);
  if (!tasks.next) budget.endPreparation();
}

function replaceReady(pass: Pass, { slot, next, old }: SlotTasks, budget: Budget, listeners: Listeners): void {
  if (!next || !old || pass.node(next.node)?.state !== "ready") return;
  const isNextReady = pass.isServing(next);
  if (!isNextReady && !isPreparedToTakeOver(pass, next)) return;
  const reason = reasonToKeep(pass, old, listeners);
  if (reason) return pass.explain(reason, slot);
  if (isNextReady ? !budget.mayStopSpare() : !budget.tryTakeDown()) return;
  stopOrAbandon(pass, old);
  pass.slots.get(slot)!.replacing = true;
  if (!isNextReady) budget.endPreparation();
}

/** Guarantee 5: the image is on the node and the container exists before the ready task is touched. */
const isPreparedToTakeOver = (pass: PassView, next: Task): boolean =>
  !pass.startsFirst && next.state === "prepared" && next.desired === "prepared";

function reasonToKeep(pass: PassView, old: Task, listeners: Listeners): Reason | undefined {
  const node = pass.node(old.node)!;
  if (node.state !== "ready") return { code: "awaiting-node", node: node.name, state: node.state };
  if (!isOutdated(pass, old)) return undefined;
  if (listeners.state === "opening" || listeners.state === "failed") return { code: "awaiting-ports" };
  return isLastBeforeMonitor(pass, old) ? { code: "keeping-last-old-task" } : undefined;
}

/**
 * A rollout does not wait for `monitor` between slots, so a version that crashes after a few seconds could replace
 * every task. The last old task therefore stays until a new one has passed.
 */
function isLastBeforeMonitor(pass: PassView, old: Task): boolean {
  const { parallelism } = pass.config;
  if (parallelism === 0 || pass.slots.size <= parallelism) return false;
  const serving = pass.tasks.filter((task) => task !== old && pass.isServing(task));
  const hasCompleted = [...pass.slots.values()].some(({ finished }) => finished?.outcome === "completed");
  const hasOthers = pass.tasks.some(
    (task) => task.slot !== old.slot && task.desired !== "stopped" && !pass.isOnLostNode(task),
  );
  return hasOthers && !hasCompleted && !serving.some((task) => isOutdated(pass, task) || hasPassedMonitor(task));
}

/** Guarantee 3: under stop-first, a task starts only when its slot's other containers have been removed. */
function startWhenClear(pass: Pass, tasks: SlotTasks, budget: Budget): void {
  const { slot, next } = tasks;
  if (next?.desired !== "prepared" || pass.sleepsStopped || waitsForFormerWriter(pass, slot)) return;
  if (next.template.scheduled || waitsForDependencies(pass, slot) || waitsForRun(pass, slot)) return;
  const isClear = !pass.tasksIn(slot).some((task) => task !== next && pass.mayBeRunning(task));
  if (isClear) next.desired = "running";
  else if (pass.startsFirst && next.state === "prepared" && budget.tryStartExtra()) {
    next.desired = "running";
    if (hasReadyOld(pass, tasks)) budget.endPreparation();
    if (hasWritableData(next) && !writesData(next.template)) {
      pass.announce(
        `is start-first and its image declares a volume, so two tasks use the data of ${pass.nameOf(slot)} at once`,
      );
    }
  }
}

/** `delay` follows each slot: it runs from when the new task is ready and the old one is gone. */
export function applyUpdateDelay(pass: Pass): void {
  for (const [name, slot] of pass.slots) {
    const tasks = pass.tasksIn(name).filter((task) => pass.mayBeRunning(task));
    if (slot.replacing && tasks.length === 1 && isReady(tasks[0]!)) {
      slot.replacing = undefined;
      slot.busyUntil = pass.now + pass.config.delayMs;
    }
    if (slot.busyUntil !== undefined && slot.busyUntil > pass.now) pass.wakeBy(slot.busyUntil);
    else slot.busyUntil = undefined;
  }
}
