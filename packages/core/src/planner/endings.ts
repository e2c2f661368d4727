import type { Slot } from "../model/service.ts";
import { type Ending, isReady, type Task } from "../model/task.ts";
import { duration, plural } from "../words.ts";
import type { Pass } from "./pass.ts";

const MAX_BACK_OFF_MS = 60_000;
/** Failures longer ago than this no longer lengthen the back-off. */
const BACK_OFF_MEMORY_MS = 600_000;
const FAILURES_KEPT = 10;
/** Lets a rollback arrive, or edges refuse what they hold for a failed wake, before the next try. */
const HEAD_START_MS = 1000;

/** A new deploy is a fresh try for slots that had failed or given up. */
export function forgiveAtNewRollout(pass: Pass): void {
  const { target } = pass;
  if (pass.input.service.rollout?.serial === target.serial || target.kind === "scale") return;
  for (const [name, slot] of pass.slots) {
    slot.failures = [];
    if (slot.finished?.outcome !== "completed" || slot.finished.revision !== target.revision) slot.finished = undefined;
    if (target.skipJobs && (target.spec.job || slot.oneShot)) {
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

/** When a slot's next task may begin: at once after one failure, then after 1 s, 2 s, 4 s and so on. */
export function restartTime(pass: Pass, slot: Slot): number | undefined {
  const last = slot.failures.at(-1);
  if (last === undefined) return undefined;
  const recent = slot.failures.filter((at) => last - at < BACK_OFF_MEMORY_MS).length;
  const backOff = recent < 2 ? 0 : Math.min(MAX_BACK_OFF_MS, 1000 * 2 ** (recent - 2));
  const time =
    last +
    Math.max(
      pass.spec.restart.delayMs ?? backOff,
      pass.rollout.state === "failed" || pass.scaling?.wakeFailure ? HEAD_START_MS : 0,
    );
  return time > pass.now ? time : undefined;
}

/** During a rollout the progress deadline sees to a task that never gets ready. This does so at other times. */
function endingOfStuck(pass: Pass, task: Task): Ending | undefined {
  if (pass.rollout.state === "rolling" || task.job || task.state !== "running" || pass.isOnLostNode(task))
    return undefined;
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
    if (!slot || ending.kind === "interrupted") continue;
    // An outdated task's slot is about to get the new version anyway.
    if (task.revision !== pass.target.revision && (!pass.halted || slot.finished)) continue;
    if (isCompletion(pass, task, ending)) {
      slot.finished = { revision: task.revision, outcome: "completed", message: "has completed" };
      slot.oneShot = true;
    } else recordFailure(pass, task, slot, ending);
  }
}

const isCompletion = ({ spec }: Pass, task: Task, ending: Ending): boolean =>
  ending.kind === "exited" && ending.exitCode === 0 && (task.job || spec.restart.condition !== "any");

function recordFailure(pass: Pass, task: Task, slot: Slot, ending: Ending): void {
  const { condition, maxAttempts = 0, windowMs } = pass.spec.restart;
  slot.failures = [...slot.failures, pass.now].slice(-Math.max(FAILURES_KEPT, maxAttempts + 1));
  if (pass.scaling?.waking) pass.scaling.wakeFailure = ending.message;
  slot.failedOn = ending.kind === "failed" ? task.node : undefined;

  const restarts = slot.failures.filter((at) => !windowMs || pass.now - at <= windowMs).length - 1;
  // A job may have done half its work, so it is repeated only where the file says how often.
  const isFinal = condition === "none" || (maxAttempts > 0 ? restarts >= maxAttempts : task.job);
  if (isFinal && !pass.wantedIn(task.slot).some(isReady)) {
    const why = condition !== "none" && maxAttempts > 0 ? ` after ${plural(restarts, "restart")}` : "";
    slot.finished = {
      revision: task.revision,
      outcome: "given-up",
      message: `${ending.message}, and is not restarted${why}`,
    };
  }
  const wasOnTrial = pass.target.kind === "scale" ? task.readyAt === undefined : !task.proven;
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
  const hint = ending.exitCode === 0 ? ' (if it is meant to run once, give it restart: "no")' : "";
  pass.fail(`${pass.nameOf(task.slot)} ${ending.message}${hint}`);
}
