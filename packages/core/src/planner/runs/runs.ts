// The life of a run, whatever asked for it. Neither a deploy nor a drain stops one, and none is started again.
import { isTurnNear } from "../../model/service.ts";
import { isStopped } from "../../model/suspension.ts";
import { hasReached, type RunTask, type Task } from "../../model/task.ts";
import { hasWritableData } from "../../placement/data.ts";
import { hasOutlivedLoss } from "../../recovery/marks.ts";
import { duration } from "../../words.ts";
import { abandon } from "../failures/node-loss.ts";
import { archiveIfGone } from "../failures/terminations.ts";
import { isOutdated, type Pass, type PassView } from "../pass.ts";
import { pinToData } from "../slots/pins.ts";
import { closeRun } from "./records.ts";
import { describeSuspension } from "../../reasons.ts";

/** Its command may be running, or is yet to. */
export const isGoing = ({ ending, abandoned, state }: Task): boolean => !ending && !abandoned && state !== "removed";

/** Those that are going with the service's own command. */
export const runsOfJob = (pass: PassView): RunTask[] =>
  pass.runs.filter((task) => isGoing(task) && !task.run.hasOwnCommand);

/** Also a suspension that is only being prepared keeps runs from starting, since it has to wait for each to end. */
export function suspensionOf({ input, suspension }: PassView): string | undefined {
  const cause = suspension ?? input.service.suspensions?.[0]?.cause;
  return cause && `the service is ${describeSuspension(cause)}`;
}

export function cancelRun(pass: Pass, task: RunTask, reason: string): void {
  if (task.desired === "stopped") return;
  task.run = { ...task.run, cancelled: reason };
  pass.stop(task, reason);
}

/**
 * Gives up a scheduled run's task, and makes its time due again. That is safe only before `starting` is stored, which a
 * step does before it asks Docker, and cannot do once the task is stopped.
 */
function postponeRun(pass: Pass, task: RunTask, obstacle: string): boolean {
  const { scheduledFor } = task.run;
  const mayHaveStarted = hasReached(task, "starting") || hasOutlivedLoss(task);
  if (scheduledFor === undefined || mayHaveStarted || !pass.schedule || pass.schedule.due) return false;
  pass.schedule.due = { at: scheduledFor, obstacle };
  task.run = { ...task.run, isClosed: true };
  pass.stop(task, obstacle);
  return true;
}

function causeToPostpone(pass: PassView, task: RunTask): string | undefined {
  const { ending, node, desired, run } = task;
  if (run.cancelled) return undefined;
  if (ending) return ending.kind === "interrupted" ? `it ${ending.message}` : undefined;
  if (pass.isOnLostNode(task) || !pass.node(node)) return "its node was lost";
  if (desired !== "prepared") return undefined;
  return suspensionOf(pass) ?? (isOutdated(pass, task) && !pass.halted ? "a new release had begun" : undefined);
}

function causeToCancel(pass: PassView, { run, node, desired }: RunTask): string | undefined {
  // It would otherwise start afterwards, and perhaps as an older version than the service's.
  if (desired === "prepared" && pass.suspension) return suspensionOf(pass);
  // A stop that waits for the service's dependents would cut short a run that started now.
  const mustStop = desired === "prepared" ? isStopped(pass.input.service) : pass.suspension?.kind === "stop";
  if (mustStop) return "the service was stopped";
  if (pass.target.removing) return "the service was removed";
  if (pass.target.handedOver) return "another service takes over its data";
  if (pass.node(node)?.removing) return "its node was removed";
  return run.cancelled ?? (run.client && pass.hasPassed(run.client.leaseEnd) ? "its client went away" : undefined);
}

/** An exclusive one-shot gets no turn while a service that it names has a run going, or a task on a lost node. */
const isKeptWaiting = ({ input: { service } }: PassView): boolean =>
  service.status?.exclusive === "waiting" && !isTurnNear(service);

function causeToFail(pass: PassView, task: RunTask): string | undefined {
  const { state, createdAt, startedAt, run } = task;
  const { progressDeadlineMs } = pass.spec;
  // A client would otherwise wait for as long as the node is away.
  if (pass.isOnLostNode(task) && (run.client || !hasReached(task, "starting")))
    return `${pass.node(task.node)!.name} was lost`;
  if (state === "pending" && pass.hasPassed(createdAt + progressDeadlineMs))
    return `it had no container after ${duration(progressDeadlineMs)}`;
  if (task.desired === "prepared" && isKeptWaiting(pass) && pass.hasPassed(createdAt + progressDeadlineMs))
    return `the services that it excludes could not be stopped within ${duration(progressDeadlineMs)}`;
  if (run.timeoutMs && startedAt !== undefined && pass.hasPassed(startedAt + run.timeoutMs))
    return `it reached its timeout of ${duration(run.timeoutMs)}`;
  return undefined;
}

function stopIfOver(pass: Pass, task: RunTask): void {
  const { ending } = task;
  const obstacle = causeToPostpone(pass, task);
  if (obstacle && postponeRun(pass, task, obstacle)) return;
  if (ending) return pass.stop(task, ending.message);
  const cancellation = causeToCancel(pass, task);
  const failure = causeToFail(pass, task);
  if (cancellation) cancelRun(pass, task, cancellation);
  else if (failure) pass.stop(task, failure);
}

/** It may still write to the slot's data, or its file forbids a second copy. */
export const isAwaitedOnLostNode = (pass: PassView, task: RunTask): boolean =>
  hasReached(task, "starting") && !task.ending && (pass.spec.onNodeLoss === "wait" || hasWritableData(task));

/** Stops the runs that are over, and records how they went. A run on a lost node is left to finish if it can. */
export function endRuns(pass: Pass): void {
  for (const task of pass.runs) {
    if (task.desired !== "stopped") stopIfOver(pass, task);
    const isStranded = task.desired === "stopped" && pass.isOnLostNode(task);
    if (isStranded && (!isAwaitedOnLostNode(pass, task) || task.run.hasOwnCommand)) abandon(pass, task);
    if (archiveIfGone(pass, task) || task.abandoned) closeRun(pass, task);
    else pinToData(pass, task);
    if (isStranded && task.run.client) closeRun(pass, task);
  }
}

export function startRuns(pass: Pass): void {
  for (const task of pass.runs) {
    const { client } = task.run;
    if (task.desired === "prepared" && (!client || client.isAttached)) task.desired = "running";
  }
}

/** The counterpart of `refuseSecondCopy`: no task starts beside a run of the same command on the same data. */
export function waitsForRun(pass: Pass, slot: string): boolean {
  const writer = pass.spec.sharesData ? undefined : runsOfJob(pass).find(hasWritableData);
  if (writer) pass.explain({ code: "awaiting-run", run: writer.id }, slot);
  return writer !== undefined;
}
