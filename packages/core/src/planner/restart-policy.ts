import type { Slot } from "../model/service.ts";
import type { Ending, Task } from "../model/task.ts";
import { plural } from "../words.ts";
import type { Pass } from "./pass.ts";

const MAX_BACK_OFF_MS = 60_000;
/** Failures longer ago than this no longer lengthen the back-off. */
const BACK_OFF_MEMORY_MS = 600_000;
const FAILURES_KEPT = 10;
/** Lets a rollback arrive, or edges refuse what they hold for a failed wake, before the next try. */
const HEAD_START_MS = 1000;
/** After a reboot all tasks start together, so for this long one may fail for want of another. */
const RECOVERY_MS = 120_000;

/** When a slot's next task may begin: at once after one failure, then after 1 s, 2 s, 4 s and so on. */
export function restartTime(pass: Pass, slot: Slot): number | undefined {
  const last = slot.failures.at(-1);
  if (last === undefined) return undefined;
  const recent = slot.failures.filter((at) => last - at < BACK_OFF_MEMORY_MS).length;
  const backOff = recent < 2 ? 0 : Math.min(MAX_BACK_OFF_MS, 1000 * 2 ** (recent - 2));
  const headStart = pass.rollout.state === "failed" || pass.scaling?.wakeFailure ? HEAD_START_MS : 0;
  const time = last + Math.max(pass.spec.restart.delayMs ?? backOff, headStart);
  return time > pass.now ? time : undefined;
}

/** Once a version has rolled out, a node's or a registry's trouble is no failure of the app. */
function isExcused(pass: Pass, task: Task, slot: Slot, ending: Ending): boolean {
  const isRecovering = !task.proven && pass.now < (slot.interruptedAt ?? -Infinity) + RECOVERY_MS;
  return pass.rollout.state === "complete" && !task.job && (ending.kind === "failed" || isRecovering);
}

/** Counts a failure. Returns why the slot gets no further task, if that is what the restart policy says. */
export function countFailure(pass: Pass, task: Task, slot: Slot, ending: Ending): string | undefined {
  const { condition, maxAttempts = 0, windowMs } = pass.spec.restart;
  slot.failures = [...slot.failures, pass.now].slice(-FAILURES_KEPT);
  if (isExcused(pass, task, slot, ending)) return undefined;

  const verdict = `${ending.message}, and is not restarted`;
  if (condition === "none" || (condition === "on-failure" && ending.exitCode === 0)) return verdict;
  // A job may have done half its work, so it is repeated only where the file says how often.
  if (maxAttempts === 0) return task.job ? verdict : undefined;
  const restarts = (slot.attempts ?? []).filter((at) => !windowMs || pass.now - at <= windowMs);
  if (restarts.length >= maxAttempts) return `${verdict} after ${plural(restarts.length, "restart")}`;
  slot.attempts = [...restarts, pass.now];
  return undefined;
}
