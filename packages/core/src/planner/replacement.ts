import { isCanarySlot, isReady, type Task, taskStates } from "../model/task.ts";
import { hasWritableData, writesData } from "../placement/data.ts";
import { Budget } from "./budget.ts";
import { awaitsHandover } from "./data-version.ts";
import { waitsForDependencies } from "./dependencies.ts";
import { causeToReplace, isOutdated, misfit } from "./eligibility.ts";
import type { Listeners } from "./listeners.ts";
import { addTask } from "./new-task.ts";
import { abandon, waitsForLostNode } from "./node-loss.ts";
import type { Pass } from "./pass.ts";

/** One slot's tasks that nobody has asked to stop. */
interface Lineup {
  slot: string;
  /** The one that should stay. */
  keeper?: Task;
  /** The one that goes once it has a replacement. */
  old?: Task;
}

const furthestFirst = (a: Task, b: Task): number => taskStates.indexOf(b.state) - taskStates.indexOf(a.state);

/** Gives every slot a fitting task. This is the only code that takes a ready task down to replace it. */
export function fillAndReplace(pass: Pass, listeners: Listeners): void {
  const open = [...pass.slots].flatMap(([slot, { finished }]) => {
    const wait = waitsForLostNode(pass, slot);
    if (wait) pass.explain(slot, wait);
    if (finished) discardUnstarted(pass, slot);
    return wait || finished ? [] : slot;
  });
  const lineups = open.map((slot) => lineUp(pass, slot));
  // Slots with nothing to lose come first, so that the budget sees what they have become.
  for (const lineup of lineups) if (!hasReadyOld(pass, lineup)) fillAtOnce(pass, lineup);

  const budget = new Budget(pass);
  vacateUnwanted(pass, budget);
  for (const lineup of lineups) stopSurplus(pass, lineup, budget);
  for (const lineup of lineups) if (hasReadyOld(pass, lineup)) replaceReady(pass, lineup, budget, listeners);
  for (const lineup of lineups) startWhenClear(pass, lineup, budget);
  for (const lineup of lineups) {
    if (hasReadyOld(pass, lineup) && !lineup.keeper && budget.prepareAhead()) prepareAhead(pass, lineup, budget);
  }
}

const hasReadyOld = (pass: Pass, { old }: Lineup): boolean =>
  old !== undefined && isReady(old) && !pass.isOnLostNode(old);

function discardUnstarted(pass: Pass, slot: string): void {
  for (const task of pass.wantedIn(slot))
    if (!task.job || task.state === "pending" || task.state === "prepared") pass.stop(task, "not needed");
}

function lineUp(pass: Pass, slot: string): Lineup {
  const wanted = pass.wantedIn(slot).toSorted(furthestFirst);
  const keeper = wanted.find((task) => !causeToReplace(pass, task));
  const others = wanted.filter((task) => task !== keeper);
  const old = others.find((task) => pass.isServing(task)) ?? others[0];
  for (const task of others) {
    if (task !== old && (!isReady(task) || pass.isOnLostNode(task))) dismiss(pass, task);
  }
  return { slot, keeper, old };
}

function dismiss(pass: Pass, task: Task): void {
  if (pass.isOnLostNode(task)) abandon(pass, task);
  else pass.stop(task, causeToReplace(pass, task) ?? "its slot has another task");
}

/** An unready task may be replaced at once. It is still better than none, so it stays until another has a node. */
function fillAtOnce(pass: Pass, lineup: Lineup): void {
  lineup.keeper ??= addTask(pass, lineup.slot);
  if (lineup.old && (lineup.keeper || lineup.old.desired === "prepared")) dismiss(pass, lineup.old);
}

/** A third ready task in a slot is left from deploys that overtook one another. */
function stopSurplus(pass: Pass, { slot, keeper, old }: Lineup, budget: Budget): void {
  for (const task of pass.wantedIn(slot)) if (task !== keeper && task !== old && budget.handOver()) dismiss(pass, task);
}

/** A global task whose node no longer fits has no replacement, but it leaves within the budget all the same. */
function vacateUnwanted(pass: Pass, budget: Budget): void {
  for (const task of pass.tasks) {
    if (pass.slots.has(task.slot) || isCanarySlot(task.slot) || task.desired === "stopped") continue;
    const node = pass.node(task.node)!;
    if (!isReady(task) || budget.takeDown())
      pass.stop(task, `${node.name} ${misfit(pass, task.slot, node) ?? "is not its node"}`);
    else pass.explain(task.slot, "waits for its turn to stop");
  }
}

function prepareAhead(pass: Pass, lineup: Lineup, budget: Budget): void {
  lineup.keeper = addTask(pass, lineup.slot);
  if (!lineup.keeper) budget.turnTaken();
}

function replaceReady(pass: Pass, { slot, keeper, old }: Lineup, budget: Budget, listeners: Listeners): void {
  if (!keeper || !old || pass.node(keeper.node)?.state !== "ready") return;
  const handsOver = pass.isServing(keeper);
  if (!handsOver && !isPreparedToTakeOver(pass, keeper)) return;
  const hindrance = reasonToKeep(pass, old, listeners);
  if (hindrance) return pass.explain(slot, hindrance);
  if (handsOver ? !budget.handOver() : !budget.takeDown()) return;
  dismiss(pass, old);
  pass.slots.get(slot)!.replacing = true;
  if (!handsOver) budget.turnTaken();
}

/** Guarantee 5: the image is on the node and the container exists before the ready task is touched. */
const isPreparedToTakeOver = (pass: Pass, keeper: Task): boolean =>
  !pass.startsFirst && keeper.state === "prepared" && keeper.desired === "prepared";

function reasonToKeep(pass: Pass, old: Task, listeners: Listeners): string | undefined {
  const node = pass.node(old.node)!;
  if (node.state !== "ready") return `waits for ${node.name}, which is ${node.state}`;
  if (!isOutdated(pass, old)) return undefined;
  if (listeners.state === "opening" || listeners.state === "failed") return "keeps its task until the ports are open";
  return isLastOfUnprovenChange(pass, old) ? "keeps the last old task until a new one has passed monitor" : undefined;
}

/** `monitor` holds back no slot, so without this a version that crashes after seconds could replace them all. */
function isLastOfUnprovenChange(pass: Pass, old: Task): boolean {
  const { parallelism } = pass.config;
  if (parallelism === 0 || pass.slots.size <= parallelism) return false;
  const serving = pass.tasks.filter((task) => task !== old && pass.isServing(task));
  const hasCompleted = [...pass.slots.values()].some(({ finished }) => finished?.outcome === "completed");
  const onTrial = pass.tasks.some(
    (task) => task.slot !== old.slot && task.desired !== "stopped" && !pass.isOnLostNode(task),
  );
  return onTrial && !hasCompleted && !serving.some((task) => isOutdated(pass, task) || task.proven);
}

/** Guarantee 3: under stop-first, a task starts only when its slot's other containers have been removed. */
function startWhenClear(pass: Pass, lineup: Lineup, budget: Budget): void {
  const { slot, keeper } = lineup;
  if (keeper?.desired !== "prepared" || pass.sleepsStopped || awaitsHandover(pass, slot)) return;
  if (waitsForDependencies(pass, slot)) return;
  const isClear = !pass.tasksIn(slot).some((task) => task !== keeper && pass.mayBeRunning(task));
  if (isClear) keeper.desired = "running";
  else if (pass.startsFirst && keeper.state === "prepared" && budget.startExtra()) {
    keeper.desired = "running";
    if (hasReadyOld(pass, lineup)) budget.turnTaken();
    if (hasWritableData(keeper) && !writesData(keeper.template)) {
      pass.announce(
        `is start-first and its image declares a volume, so two tasks use the data of ${pass.nameOf(slot)} at once`,
      );
    }
  }
}

/** `delay` follows each slot: it runs from when the new task is ready and the old one is gone. */
export function restAfterReplacement(pass: Pass): void {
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
