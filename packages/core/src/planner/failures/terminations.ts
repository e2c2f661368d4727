import type { Slot } from "../../model/service.ts";
import { hasPassedMonitor, isReady, type Task, type Termination } from "../../model/task.ts";
import { hasPorts } from "../../model/template.ts";
import { hasOutlivedLoss } from "../../recovery/marks.ts";
import { duration } from "../../words.ts";
import { mayHaveBeenStopped } from "../../recovery/adoption.ts";
import { extendedMonitorEnd, recordCrash } from "./crash-loop.ts";
import type { Pass, PassView } from "../pass.ts";
import { countFailure } from "./restart-policy.ts";
import { countRestart, countStartedRestarts } from "./restarts.ts";

const COMPLETIONS_KEPT = 10;

/** A new deploy is a fresh try for slots that had failed or given up. */
export function resetFailures(pass: Pass): void {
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

/** Moves a task that has no container any more from the service to its history, and returns whether it did. */
export function archiveIfGone(pass: Pass, task: Task): boolean {
  const neverMade = task.state === "pending" && task.desired === "stopped";
  if (task.state !== "removed" && !neverMade && pass.node(task.node)) return false;
  pass.forget(task);
  if (!pass.node(task.node)) pass.stop(task, "its node was removed");
  if (!neverMade || task.ending)
    pass.archived.push({ ...task, state: "removed", removedAt: task.removedAt ?? pass.now });
  return true;
}

export function archiveRemoved(pass: Pass): void {
  for (const task of pass.tasks) archiveIfGone(pass, task);
}

/** Ends a task that never gets ready. During a rollout, `progress_deadline` does that instead. */
function terminationIfStuck(pass: PassView, task: Task): Termination | undefined {
  const hasDeadline = pass.rollout.state === "rolling" && !hasOutlivedLoss(task);
  if (hasDeadline || task.state !== "running" || pass.isOnLostNode(task)) return undefined;
  const allowance = Math.max(pass.spec.progressDeadlineMs, task.startAllowanceMs ?? 0);
  if (!pass.hasPassed((task.startedAt ?? task.createdAt) + allowance)) return undefined;
  return { kind: "unhealthy", message: `was not ready after ${duration(allowance)}`, at: pass.now };
}

/**
 * Ends an exclusive one-shot that outlasts `progress_deadline`, since the services that it names are down until it exits.
 * Its own rollout fails first, with the advice to raise the deadline.
 */
function terminationIfOverdue(pass: PassView, task: Task): Termination | undefined {
  const { startedAt } = task;
  const hasDeadline = pass.rollout.state === "rolling" && !pass.halted && !pass.slots.get(task.slot)?.finished;
  if (!pass.input.service.turn || hasDeadline || startedAt === undefined || pass.isOnLostNode(task)) return undefined;
  const { progressDeadlineMs } = pass.spec;
  if (!pass.hasPassed(startedAt + progressDeadlineMs)) return undefined;
  return { kind: "unhealthy", message: `was still running after ${duration(progressDeadlineMs)}`, at: pass.now };
}

/** Stops each task that has terminated, and records in its slot whether it completed or failed. */
export function stopTerminated(pass: Pass): void {
  countStartedRestarts(pass);
  for (const task of pass.tasks) {
    if (task.desired === "stopped") continue;
    const termination = task.ending ?? (task.job ? terminationIfOverdue(pass, task) : terminationIfStuck(pass, task));
    if (!termination) continue;
    pass.stop(task, termination.message);
    const slot = pass.slots.get(task.slot);
    if (!slot) continue;
    recordTermination(pass, task, slot, termination);
    countRestart(pass, task, slot, termination);
  }
}

function recordTermination(pass: Pass, task: Task, slot: Slot, termination: Termination): void {
  if (termination.kind === "interrupted") {
    const startedAt = termination.engineRestartedAt;
    slot.interruptedAt = pass.now;
    slot.engineRestart = startedAt === undefined ? undefined : { node: task.node, startedAt };
  }
  // An adopted task may have been stuck since before this rollout, so it does not count against it.
  const wasFoundStuck = !task.ending && pass.rollout.state === "rolling";
  if (termination.kind === "interrupted" || wasFoundStuck) return;
  // An outdated task's slot is about to get the new version anyway.
  if (task.revision !== pass.target.revision && (!pass.halted || slot.finished)) return;
  if (isCompletion(pass, task, termination)) {
    slot.finished = { revision: task.revision, outcome: "completed", message: "has completed" };
    slot.completed = [...new Set([...(slot.completed ?? []), task.revision])].slice(-COMPLETIONS_KEPT);
  } else if (!mayHaveBeenStopped(pass, task)) recordFailure(pass, task, slot, termination);
}

/** A task that served a port or passed a health check is a server, so even its exit with 0 is no completion. */
function isCompletion({ spec }: PassView, task: Task, termination: Termination): boolean {
  const isServer = task.readyAt !== undefined && (hasPorts(task.template) || task.startAllowanceMs !== undefined);
  return (
    termination.kind === "exited" &&
    termination.exitCode === 0 &&
    (task.job || (spec.restart.condition !== "any" && !isServer))
  );
}

function recordFailure(pass: Pass, task: Task, slot: Slot, termination: Termination): void {
  if (pass.scaling?.waking) pass.scaling.wakeFailure = termination.message;
  slot.failedOn = termination.kind === "failed" ? task.node : undefined;
  const message = countFailure(pass, task, slot, termination);
  const isFinal = message !== undefined;
  if (isFinal && !pass.wantedIn(task.slot).some(isReady))
    slot.finished = { revision: task.revision, outcome: "given-up", message };
  const wasMonitored = !hasPassedMonitor(task) || extendedMonitorEnd(pass, task) !== undefined;
  const counts = pass.target.kind === "scale" ? task.readyAt === undefined : wasMonitored;
  recordCrash(pass, task, slot, termination);
  if (counts && task.revision === pass.target.revision && (isFinal || !task.job)) {
    countAgainstRelease(pass, task, termination);
  }
}

function countAgainstRelease(pass: Pass, task: Task, termination: Termination): void {
  const { rollout, target } = pass;
  if (rollout.state !== "rolling") return;
  rollout.failedSlots = [...new Set([...rollout.failedSlots, task.slot])];
  const { maxFailureRatio, failureAction } = target.config;
  if (failureAction === "continue" && target.kind !== "scale") return;
  if (rollout.failedSlots.length / pass.slots.size <= maxFailureRatio) return;
  const hint =
    termination.exitCode === 0 && pass.spec.restart.condition === "any"
      ? ' (if it is meant to run once, give it restart: "no")'
      : "";
  pass.fail(`${pass.nameOf(task.slot)} ${termination.message}${hint}`);
}
