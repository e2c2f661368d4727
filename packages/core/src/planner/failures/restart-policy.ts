import type { Slot } from "../../model/service.ts";
import { hasPassedMonitor, type Task, type Termination } from "../../model/task.ts";
import { plural } from "../../words.ts";
import type { Pass, PassView } from "../pass.ts";

const MAX_BACK_OFF_MS = 60_000;
/** Failures longer ago than this no longer lengthen the back-off. */
const BACK_OFF_MEMORY_MS = 600_000;
const FAILURES_KEPT = 10;
/** A short wait before the next try, so that a rollback can begin, or edges can refuse the held requests. */
const MIN_DELAY_MS = 1000;
/** After a reboot all tasks start together, so for this long one may fail because another is not up yet. */
const RECOVERY_MS = 120_000;

/** When a slot's next task may begin: at once after one failure, then after 1 s, 2 s, 4 s and so on. */
export function restartTime(pass: PassView, slot: Slot): number | undefined {
  const last = slot.failures.at(-1);
  if (last === undefined) return undefined;
  const recent = slot.failures.filter((at) => last - at < BACK_OFF_MEMORY_MS).length;
  const backOff = recent < 2 ? 0 : Math.min(MAX_BACK_OFF_MS, 1000 * 2 ** (recent - 2));
  const minDelay = pass.rollout.state === "failed" || pass.scaling?.wakeFailure ? MIN_DELAY_MS : 0;
  const time = last + Math.max(pass.spec.restart.delayMs ?? backOff, minDelay);
  return time > pass.now ? time : undefined;
}

/** After a rollout, a failure that a node or a registry caused does not use up `max_attempts`. */
function isExcused(pass: PassView, task: Task, slot: Slot, termination: Termination): boolean {
  const isRecovering = !hasPassedMonitor(task) && pass.now < (slot.interruptedAt ?? -Infinity) + RECOVERY_MS;
  return pass.rollout.state === "complete" && !task.job && (termination.kind === "failed" || isRecovering);
}

/** Counts a failure. Returns why the slot gets no further task, if that is what the restart policy says. */
export function countFailure(pass: Pass, task: Task, slot: Slot, termination: Termination): string | undefined {
  const { condition, maxAttempts = 0, windowMs } = pass.spec.restart;
  slot.failures = [...slot.failures, pass.now].slice(-FAILURES_KEPT);
  if (isExcused(pass, task, slot, termination)) return undefined;

  const verdict = `${termination.message}, and is not restarted`;
  if (condition === "none" || (condition === "on-failure" && termination.exitCode === 0)) return verdict;
  // A job may have done half its work, so it is repeated only where the file says how often.
  if (maxAttempts === 0) return task.job ? verdict : undefined;
  const restarts = (slot.attempts ?? []).filter((at) => !windowMs || pass.now - at <= windowMs);
  if (restarts.length >= maxAttempts) return `${verdict} after ${plural(restarts.length, "restart")}`;
  slot.attempts = [...restarts, pass.now];
  return undefined;
}
