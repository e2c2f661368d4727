// A version that keeps crashing just after `monitor` would pass every time that the same file is deployed again.
import type { CrashLoop, Service, Slot } from "../../model/service.ts";
import { hasPassedMonitor, type Task } from "../../model/task.ts";
import type { Pass, PassView } from "../pass.ts";

/** A task that was ready for longer than this did not crash in a loop. */
const LONGEST_LOOP_MS = 60_000;
const MARGIN_MS = 1000;

const isLoop = (loop: CrashLoop | undefined, revision: string): loop is CrashLoop =>
  loop?.revision === revision && loop.crashes >= 2;

const recoveryTime = ({ readyAt = Infinity }: Task, { uptimeMs }: CrashLoop): number =>
  readyAt + 2 * uptimeMs + MARGIN_MS;

export const isCrashLooping = ({ slots, target }: Service): boolean =>
  Object.values(slots).some(({ crashLoop }) => isLoop(crashLoop, target.revision));

export function recordCrash(pass: Pass, task: Task, slot: Slot): void {
  const { readyAt, revision } = task;
  if (!hasPassedMonitor(task) || readyAt === undefined) return;
  const uptimeMs = pass.now - readyAt;
  const crashes = slot.crashLoop?.revision === revision ? slot.crashLoop.crashes + 1 : 1;
  slot.crashLoop = uptimeMs <= LONGEST_LOOP_MS ? { revision, crashes, uptimeMs } : undefined;
}

/** A loop is over once a task has been ready for twice as long as the last one was. */
export function clearEndedCrashLoops(pass: Pass): void {
  for (const [name, slot] of pass.slots) {
    const task = slot.crashLoop && pass.tasksIn(name).find((one) => pass.isServing(one));
    if (!task) continue;
    const recoveredAt = recoveryTime(task, slot.crashLoop!);
    if (pass.now >= recoveredAt) slot.crashLoop = undefined;
    else pass.wakeBy(recoveredAt);
  }
}

/** In a release that repeats the one before, a looping slot's task is monitored until the loop is over. */
export function extendedMonitorEnd({ target, slots }: PassView, task: Task): number | undefined {
  const loop = slots.get(task.slot)?.crashLoop;
  const applies = target.repeated && target.kind === "update" && task.readyAt !== undefined;
  return applies && isLoop(loop, task.revision) ? recoveryTime(task, loop) : undefined;
}
