import { hasReached, type Task } from "../model/task.ts";
import { isOnTrial } from "../model/service.ts";
import { mayBeOneShot } from "../model/spec.ts";
import { isOutdated, Pass, type ServiceInput } from "./pass.ts";
import { chooseSlots, handleFailures } from "./plan-service.ts";
import { taskToKeep } from "./replacement/replacement.ts";

/** What lies between a service's tasks and its target, if every new task works and every canary passes. */
export interface Forecast {
  slots: number;
  /** Of the tasks that run now: those that stay, and those that are stopped. */
  kept: Task[];
  stopped: Task[];
  /** Jobs of another version, which are left to run to their end. */
  finishing: Task[];
  /** How many slots get a task that does not run yet, and how many of those have one now. */
  starts: number;
  restarts: number;
  isOneShot: boolean;
  /** Set while a canary has yet to pass: its step, from 0. */
  canaryStep?: number;
}

const isRunning = (task: Task): boolean =>
  task.desired === "running" && hasReached(task, "starting") && task.state !== "removed" && !task.ending;

/** Asks the planner's own phases which slots there are and which tasks may stay, and leaves out only the waiting. */
export function forecastService(input: ServiceInput): Forecast {
  const pass = new Pass(input);
  const running = pass.tasks.filter(isRunning);
  chooseSlots(pass);
  handleFailures(pass);
  const canary = isOnTrial(pass.rollout) && !pass.target.paused ? pass.rollout.canary : undefined;
  if (canary) pass.rollout.canary = { ...canary, passed: true };

  const [kept, finishing] = [new Set<Task>(), new Set<Task>()];
  const starting = new Set<string>();
  // A schedule starts runs at its own times, and no task for a slot.
  const startsNothing = pass.sleepsStopped || pass.suspension?.kind === "stop" || pass.spec.schedule !== undefined;
  for (const [slot, { finished }] of startsNothing ? [] : pass.slots) {
    const task = taskToKeep(pass, slot);
    const stays = task !== undefined && isRunning(task) && (task.job || !finished);
    const isOldJob = stays && task.job && isOutdated(pass, task) && !pass.halted;
    if (stays) (isOldJob ? finishing : kept).add(task);
    if (!finished && (!stays || isOldJob)) starting.add(slot);
  }
  const stopped = running.filter((task) => !kept.has(task) && !finishing.has(task));
  const replaced = stopped.map(({ slot }) => slot).filter((slot) => starting.has(slot));
  const hasCompleted = [...pass.slots.values()].some(({ completed }) => completed !== undefined);
  return {
    slots: pass.slots.size,
    kept: [...kept],
    stopped,
    finishing: [...finishing],
    starts: starting.size,
    restarts: new Set(replaced).size,
    isOneShot: pass.spec.job || (mayBeOneShot(pass.spec) && hasCompleted),
    canaryStep: canary?.step,
  };
}
