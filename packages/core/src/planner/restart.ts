// `baton restart` and `baton start` within one service. A restart marks the tasks, and `fillAndReplace` replaces them
// within the budget. The target does not change, so a rollout under way goes on.
import { hasPassedMonitor, hasReached, isCanarySlot } from "../model/task.ts";
import { duration } from "../words.ts";
import type { Pass, PassView } from "./pass.ts";
import { reasonsOf } from "./status/explain.ts";

/** Also gives slots that had failed or given up a fresh try. */
export function beginRestart(pass: Pass): void {
  const { restart } = pass;
  if (restart?.state !== "due") return;
  Object.assign(restart, { state: "rolling", progressAt: pass.now });
  if (pass.spec.job) return;
  for (const [name, slot] of pass.slots) {
    Object.assign(slot, { failures: [], attempts: undefined, crashLoop: undefined });
    if (slot.finished?.outcome === "given-up") slot.finished = undefined;
    for (const task of pass.wantedIn(name)) {
      task.notBefore = undefined;
      if (restart.kind === "restart" && task.desired === "running" && !task.job) task.restarting = true;
    }
  }
  // A task that is on its way out for another cause has to be gone too.
  for (const task of restart.kind === "restart" ? pass.tasks : [])
    if (task.desired === "stopped" && hasReached(task, "starting") && !pass.isOnLostNode(task)) task.restarting = true;
}

function isDone(pass: PassView, slot: string): boolean {
  if (pass.spec.job || pass.slots.get(slot)!.finished || pass.sleepsStopped) return true;
  // A global service can start no task on a lost node.
  if (pass.node(slot)?.state === "lost") return true;
  return pass.tasksIn(slot).some((task) => pass.isServing(task) && hasPassedMonitor(task));
}

function failureOf(pass: PassView): string | undefined {
  const failed = [...pass.tasks, ...pass.archived].find(
    (task) =>
      task.ending &&
      task.ending.kind !== "interrupted" &&
      !task.restarting &&
      !task.job &&
      !hasPassedMonitor(task) &&
      !isCanarySlot(task.slot) &&
      pass.slots.get(task.slot)?.failures.length,
  );
  return failed && `${pass.nameOf(failed.slot)} ${failed.ending!.message}`;
}

/** `progress_deadline`, beyond what the file allows one slot's replacement. */
function patienceOf({ spec, config, tasks }: PassView): number {
  const startMs = Math.max(0, ...tasks.map(({ startAllowanceMs = 0 }) => startAllowanceMs));
  const stopMs = spec.drainTimeoutMs + spec.template.stopGraceMs;
  return Math.max(spec.progressDeadlineMs, startMs) + stopMs + config.delayMs + config.monitorMs;
}

/** A restart is complete when no marked task is left, and every slot's task has passed `monitor`. */
export function evaluateRestart(pass: Pass): void {
  const { restart, now } = pass;
  if (restart?.state === "rolling") {
    const wasSuspended = pass.suspension ?? [...pass.slots.values()].some(({ resumedAt }) => resumedAt === now);
    if (wasSuspended || pass.archived.some((task) => task.restarting)) restart.progressAt = now;
    const deadline = restart.progressAt! + patienceOf(pass);
    const stall = (): string =>
      `no progress for ${duration(now - restart.progressAt!)}: ${reasonsOf(pass).reasons[0] ?? "it is still waiting"}`;
    const failure = failureOf(pass) ?? (now >= deadline ? stall() : undefined);
    const isOldLeft = pass.tasks.some((task) => task.restarting && !task.abandoned);
    if (failure) Object.assign(restart, { state: "failed", failure });
    else if (!isOldLeft && [...pass.slots.keys()].every((slot) => isDone(pass, slot))) restart.state = "complete";
    else if (!pass.suspension) pass.wakeBy(deadline);
  }
  if (restart?.state !== "failed") return;
  // The tasks that a failed restart has not reached are left as they are.
  for (const task of pass.tasks.filter(({ restarting }) => restarting)) {
    task.restarting = undefined;
    pass.wakeBy(now);
  }
}
