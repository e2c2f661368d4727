import type { Slot } from "../model/service.ts";
import { type Ending, isReady, type Task } from "../model/task.ts";
import { hasPorts } from "../model/template.ts";
import { duration } from "../words.ts";
import { mayHaveBeenStopped } from "./adoption.ts";
import { extendedMonitorEnd, recordCrash } from "./crash-loop.ts";
import type { Pass } from "./pass.ts";
import { countFailure } from "./restart-policy.ts";

const COMPLETIONS_KEPT = 10;

/** A new deploy is a fresh try for slots that had failed or given up. */
export function forgiveAtNewRollout(pass: Pass): void {
  const { target } = pass;
  if (pass.input.service.rollout?.serial === target.serial || target.kind === "scale") return;
  for (const [name, slot] of pass.slots) {
    slot.failures = [];
    slot.attempts = undefined;
    if (slot.finished?.outcome !== "completed" || slot.finished.revision !== target.revision) slot.finished = undefined;
    if (target.skipJobs && (target.spec.job || slot.completed?.includes(target.revision))) {
      slot.finished ??= { revision: target.revision, outcome: "completed", message: "is not run again by a rollback" };
    }
    for (const task of pass.wantedIn(name)) task.notBefore = undefined;
  }
}

/** Lets go of tasks that were removed, and of those that no node can have a container for. */
export function archiveRemoved(pass: Pass): void {
  for (const task of pass.tasks) {
    const neverMade = task.state === "pending" && task.desired === "stopped";
    if (task.state !== "removed" && !neverMade && pass.node(task.node)) continue;
    pass.forget(task);
    if (!pass.node(task.node)) pass.stop(task, "its node was removed");
    if (!neverMade || task.ending)
      pass.archived.push({ ...task, state: "removed", removedAt: task.removedAt ?? pass.now });
  }
}

/** The progress deadline sees to a rollout's own tasks that never get ready. This does so for all others. */
function endingOfStuck(pass: Pass, task: Task): Ending | undefined {
  const isOnTrial = pass.rollout.state === "rolling" && !task.outlivedLoss;
  if (isOnTrial || task.job || task.state !== "running" || pass.isOnLostNode(task)) return undefined;
  const allowance = Math.max(pass.spec.progressDeadlineMs, task.startAllowanceMs ?? 0);
  const deadline = (task.startedAt ?? task.createdAt) + allowance;
  if (pass.now >= deadline)
    return { kind: "unhealthy", message: `was not ready after ${duration(allowance)}`, at: pass.now };
  pass.wakeBy(deadline);
  return undefined;
}

export function retireEnded(pass: Pass): void {
  for (const task of pass.tasks) {
    const ending = task.desired === "stopped" ? undefined : (task.ending ?? endingOfStuck(pass, task));
    if (!ending) continue;
    pass.stop(task, ending.message);
    const slot = pass.slots.get(task.slot);
    if (slot && ending.kind === "interrupted") {
      const startedAt = ending.engineRestartedAt;
      slot.interruptedAt = pass.now;
      slot.engineRestart = startedAt === undefined ? undefined : { node: task.node, startedAt };
    }
    // One that was adopted may have hung long before this rollout. Its successor is judged instead.
    const wasFoundStuck = !task.ending && pass.rollout.state === "rolling";
    if (!slot || ending.kind === "interrupted" || wasFoundStuck) continue;
    // An outdated task's slot is about to get the new version anyway.
    if (task.revision !== pass.target.revision && (!pass.halted || slot.finished)) continue;
    if (isCompletion(pass, task, ending)) {
      slot.finished = { revision: task.revision, outcome: "completed", message: "has completed" };
      slot.completed = [...new Set([...(slot.completed ?? []), task.revision])].slice(-COMPLETIONS_KEPT);
    } else if (!mayHaveBeenStopped(pass, task)) recordFailure(pass, task, slot, ending);
  }
}

/** A task that has served on a port or passed a health check is a server: its exit is no work done, whatever the code. */
function isCompletion({ spec }: Pass, task: Task, ending: Ending): boolean {
  const isServer = task.readyAt !== undefined && (hasPorts(task.template) || task.startAllowanceMs !== undefined);
  return (
    ending.kind === "exited" && ending.exitCode === 0 && (task.job || (spec.restart.condition !== "any" && !isServer))
  );
}

function recordFailure(pass: Pass, task: Task, slot: Slot, ending: Ending): void {
  if (pass.scaling?.waking) pass.scaling.wakeFailure = ending.message;
  slot.failedOn = ending.kind === "failed" ? task.node : undefined;
  const message = countFailure(pass, task, slot, ending);
  const isFinal = message !== undefined;
  if (isFinal && !pass.wantedIn(task.slot).some(isReady))
    slot.finished = { revision: task.revision, outcome: "given-up", message };
  const wasMonitored = !task.proven || extendedMonitorEnd(pass, task) !== undefined;
  const wasOnTrial = pass.target.kind === "scale" ? task.readyAt === undefined : wasMonitored;
  recordCrash(pass, task, slot);
  if (wasOnTrial && task.revision === pass.target.revision && (isFinal || !task.job)) {
    countAgainstRelease(pass, task, ending);
  }
}

function countAgainstRelease(pass: Pass, task: Task, ending: Ending): void {
  const { rollout, target } = pass;
  if (rollout.state !== "rolling") return;
  rollout.failedSlots = [...new Set([...rollout.failedSlots, task.slot])];
  const { maxFailureRatio, failureAction } = target.config;
  if (failureAction === "continue" && target.kind !== "scale") return;
  if (rollout.failedSlots.length / pass.slots.size <= maxFailureRatio) return;
  const hint =
    ending.exitCode === 0 && pass.spec.restart.condition === "any"
      ? ' (if it is meant to run once, give it restart: "no")'
      : "";
  pass.fail(`${pass.nameOf(task.slot)} ${ending.message}${hint}`);
}
