// A service that keeps crashing is ready now and then. It would read as healthy in between, and if it outlives
// `monitor` it would pass every time that the same file is deployed again.
import type { CrashLoop, Service, Slot } from "../../model/service.ts";
import type { Task, Termination } from "../../model/task.ts";
import type { Reason } from "../../reasons.ts";
import type { Pass, PassView } from "../pass.ts";

/** A task that was ready for longer than this did not crash in a loop. */
const LONGEST_LOOP_MS = 60_000;
const MARGIN_MS = 1000;
/** One crash is taken for the possible start of a loop only if it came this soon, so a healed service is in doubt briefly. */
const EARLY_CRASH_MS = 15_000;
const OUTLIVE_BY_MS = 5000;

const isLoop = (loop: CrashLoop | undefined, revision: string): boolean =>
  loop?.revision === revision && loop.crashes >= 2;

const recoveryTime = ({ readyAt = Infinity }: Task, { uptimeMs }: CrashLoop): number =>
  readyAt + 2 * uptimeMs + MARGIN_MS;

export const isCrashLooping = ({ slots, target }: Service): boolean =>
  Object.values(slots).some(({ crashLoop }) => isLoop(crashLoop, target.revision));

/** A job has its own retries, and a task that could not be created or started did not crash. */
export function recordCrash(pass: Pass, task: Task, slot: Slot, { kind, message }: Termination): void {
  if (task.job || kind === "failed") return;
  const { readyAt = pass.now, revision } = task;
  const before = slot.crashLoop?.revision === revision ? slot.crashLoop : { crashes: 0, uptimeMs: 0 };
  const uptimeMs = Math.max(pass.now - readyAt, before.uptimeMs);
  const loop = { revision, crashes: before.crashes + 1, uptimeMs, cause: message };
  slot.crashLoop = uptimeMs <= LONGEST_LOOP_MS ? loop : undefined;
}

/**
 * A loop is over once a task has been ready for twice as long as any that crashed. Its last crash still counts until
 * the task has been ready for `LONGEST_LOOP_MS`, so that a loop with uneven uptimes is found too.
 */
export function clearEndedCrashLoops(pass: Pass): void {
  for (const [name, slot] of pass.slots) {
    const loop = slot.crashLoop;
    if (!loop) continue;
    // No task of a sleeping or stopped service runs for long enough to show that the loop is over.
    const isIdle = pass.suspension?.kind === "stop" || (pass.scaling?.asleep && !pass.scaling.wakeFailure);
    if (isIdle) slot.crashLoop = undefined;
    const task = slot.crashLoop && pass.tasksIn(name).find((one) => pass.isServing(one));
    if (!task) continue;
    const recoveredAt = recoveryTime(task, loop);
    if (pass.now < recoveredAt) pass.wakeBy(recoveredAt);
    else if (task.revision !== loop.revision || pass.now > task.readyAt! + LONGEST_LOOP_MS) slot.crashLoop = undefined;
    else slot.crashLoop = { ...loop, crashes: 1 };
  }
}

/** Whether the task has replaced one that crashed early, and has yet to outlive it. */
function isRecovering(pass: PassView, task: Task, loop: CrashLoop): boolean {
  if (loop.revision !== task.revision || loop.uptimeMs > EARLY_CRASH_MS || !task.restarts || !pass.isServing(task))
    return false;
  return !pass.hasPassed(Math.min(recoveryTime(task, loop), task.readyAt! + loop.uptimeMs + OUTLIVE_BY_MS));
}

export const crashReasons = (pass: PassView): Reason[] =>
  [...pass.slots].flatMap(([name, { crashLoop, finished }]): Reason[] => {
    if (finished || !crashLoop) return [];
    const [task] = pass.wantedIn(name);
    const { cause, uptimeMs } = crashLoop;
    const about = { cause, subject: pass.nameOf(name), task: task?.id };
    if (isLoop(crashLoop, (task ?? pass.target).revision)) return [{ code: "crash-loop", ...about }];
    return task && isRecovering(pass, task, crashLoop) ? [{ code: "recovering", uptimeMs, ...about }] : [];
  });

/** In a release that repeats the one before, a looping slot's task is monitored until the loop is over. */
export function extendedMonitorEnd({ target, slots }: PassView, task: Task): number | undefined {
  const loop = slots.get(task.slot)?.crashLoop;
  const applies = target.repeated && target.kind === "update" && task.readyAt !== undefined;
  return applies && loop && isLoop(loop, task.revision) ? recoveryTime(task, loop) : undefined;
}
