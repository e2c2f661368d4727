import { isFilled, isOnTrial, isTurnNear, type ServiceStatus, type Slot } from "../../model/service.ts";
import { hasPassedMonitor, hasReached, type Task } from "../../model/task.ts";
import { duration } from "../../words.ts";
import { extendedMonitorEnd } from "../failures/crash-loop.ts";
import { sumRestarts } from "../failures/restarts.ts";
import { specRejection } from "../replacement/filters.ts";
import type { Listeners } from "../listeners.ts";
import { isOutdated, type Pass, type PassView } from "../pass.ts";
import { canaryShare } from "../routing.ts";
import { explainTasks, isRunningJob, reasonsOf } from "./explain.ts";
import { outdatedVersions } from "./versions.ts";

/** Added to a deadline for the time that Docker itself needs to stop or start a container. */
const SLACK_MS = 5000;

/** How far a slot has come toward the target, in order. */
const stages = { empty: 0, prepared: 1, started: 2, ready: 3, monitored: 4 } as const;

interface SlotProgress {
  name: string;
  slot: Slot;
  stage: number;
}

function stageOfTask(pass: PassView, task: Task): number {
  if (isOutdated(pass, task) || specRejection(pass, pass.node(task.node)!) || pass.isOnLostNode(task))
    return stages.empty;
  if (pass.isServing(task))
    return hasPassedMonitor(task) && !extendedMonitorEnd(pass, task) ? stages.monitored : stages.ready;
  if (hasReached(task, "running")) return stages.started;
  return hasReached(task, "prepared") ? stages.prepared : stages.empty;
}

/** A global service's slot on a lost node is left out, since no task can be started or checked there. */
function progressOfSlots(pass: PassView): SlotProgress[] {
  return [...pass.slots].flatMap(([name, slot]) => {
    if (pass.node(name)?.state === "lost" && pass.input.nodes.some(({ state }) => state !== "lost")) return [];
    if (pass.sleepsStopped && pass.scaling?.proven === pass.target.revision)
      return { name, slot, stage: stages.monitored };
    const completed = slot.finished?.outcome === "completed" && slot.finished.revision === pass.target.revision;
    const stage = completed
      ? stages.monitored
      : Math.max(0, ...pass.wantedIn(name).map((task) => stageOfTask(pass, task)));
    return { name, slot, stage };
  });
}

/** Tasks that have yet to go before the service is as its target says. */
function leftovers(pass: PassView): Task[] {
  return pass.tasks.filter((task) => {
    if (pass.isOnLostNode(task) && (task.abandoned || pass.spec.mode === "global")) return false;
    if (task.desired === "stopped" || !pass.slots.has(task.slot)) return true;
    const isLeftToFinish = pass.slots.get(task.slot)!.finished !== undefined;
    return (
      !isLeftToFinish && !pass.target.paused && stageOfTask(pass, task) === stages.empty && task.state !== "pending"
    );
  });
}

/** The deadline never cuts short what the file itself allows a stop, a first start or a monitor period. */
function deadlineOf(pass: PassView): number {
  const stepBegan = pass.rollout.canary?.since;
  const stepEnd = stepBegan === undefined || pass.rollout.canary?.passed ? 0 : stepBegan + pass.spec.canary!.intervalMs;
  const plain = Math.max(pass.rollout.progress.at, stepEnd) + pass.spec.progressDeadlineMs;
  const allowances = pass.tasks.map((task) => {
    // Otherwise a task that restarts in a loop would extend the deadline for ever.
    if (task.createdAt > plain) return 0;
    if (pass.rollout.failedSlots.includes(task.slot) && !isOutdated(pass, task)) return 0;
    if (task.stop) {
      // An outage can make a drain or a signal much later than the stop that asked for it.
      const drainEnd = (task.drain?.since ?? task.stop.at) + task.stop.drainTimeoutMs;
      const hooksEnd = task.preStop ? task.preStop.since + task.template.stopGraceMs : 0;
      return Math.max(drainEnd, hooksEnd, task.signalledAt ?? 0) + task.template.stopGraceMs + SLACK_MS;
    }
    if (task.readyAt !== undefined) {
      const monitorEnd = hasPassedMonitor(task) ? extendedMonitorEnd(pass, task) : task.readyAt + task.monitorMs;
      return monitorEnd === undefined ? 0 : monitorEnd + SLACK_MS;
    }
    return task.startAllowanceMs ? task.startedAt! + task.startAllowanceMs + SLACK_MS : 0;
  });
  const delayEnds = [...pass.slots.values()].map(({ busyUntil }) => (busyUntil ? busyUntil + SLACK_MS : 0));
  return Math.max(plain, ...allowances, ...delayEnds);
}

function failIfStalled(pass: Pass, slots: SlotProgress[], left: Task[]): void {
  const { rollout, now } = pass;
  const givenUp = slots.find(({ slot }) => slot.finished?.outcome === "given-up");
  if (givenUp) return pass.fail(`${pass.nameOf(givenUp.name)} ${givenUp.slot.finished!.message}`);

  const mark = slots.reduce((sum, { stage }) => sum + stage, 0) - left.filter((task) => isOutdated(pass, task)).length;
  const { status } = pass.input.service;
  const before = pass.input.service.rollout?.canary;
  const isNextStep = before?.step !== rollout.canary?.step || before?.passed !== rollout.canary?.passed;
  const isOtherGoal = status?.serial !== rollout.serial || status.wanted !== slots.length || isNextStep;
  const wasAtRest = pass.target.paused && status !== undefined && isFilled(status);
  // A finished stop counts as progress, since it may have used up the deadline. A new task's failure does not.
  const hasStopped = pass.archived.some((task) => !task.run && (!task.ending || task.createdAt < rollout.startedAt));
  const isAboutToRun = status?.exclusive === "waiting" && isTurnNear(pass.input.service);
  if (mark > rollout.progress.mark || isAboutToRun || isOtherGoal || wasAtRest || hasStopped)
    rollout.progress = { mark, at: now };
  const deadline = deadlineOf(pass);
  if (now < deadline) return pass.wakeBy(deadline);
  const job = pass.tasks.find((task) => isRunningJob(task) && !isOutdated(pass, task) && !pass.isOnLostNode(task));
  if (job) {
    return pass.fail(
      `${pass.nameOf(job.slot)} is still running after ${duration(now - job.startedAt!)}. If the job needs that long, raise x-baton.progress_deadline, now ${duration(pass.spec.progressDeadlineMs)}`,
    );
  }
  pass.fail(
    `no progress for ${duration(now - rollout.progress.at)}: ${reasonsOf(pass).reasons[0] ?? "it is still waiting"}`,
  );
}

/** Guarantee 9: a rollout is complete when every slot has passed `monitor`, nothing old is left and its ports are open. */
export function evaluateRollout(pass: Pass, listeners: Listeners): ServiceStatus {
  const { rollout, target } = pass;
  const slots = progressOfSlots(pass);
  const left = leftovers(pass);
  const count = (stage: number): number => slots.filter((slot) => slot.stage >= stage).length;
  const ready = slots.filter(({ name }) => pass.tasksIn(name).some((task) => pass.isServing(task))).length;
  // A rollback marks a job's slot as completed so that it is not run again, also while the newer job still runs there.
  const completed = slots.filter(
    ({ name, slot }) => slot.finished?.outcome === "completed" && !pass.tasksIn(name).some(isRunningJob),
  ).length;
  const isAtRest = target.paused && isFilled({ wanted: slots.length, ready, completed });
  const isScale = target.kind === "scale";
  // A task in a restart loop is ready now and then, so after a failure it must pass `monitor` to count.
  const isSteady = slots.every(
    ({ slot, stage }) => stage >= (slot.failures.length > 0 ? stages.monitored : stages.ready),
  );
  const settled = isSteady && left.length === 0 && (isScale || listeners.state === "open");

  explainTasks(pass);
  if (rollout.state === "rolling") {
    const isScaled = isScale && (settled || isAtRest);
    // A service that is scaled to 0 has nothing left to replace, but its canary has not passed.
    const isUntried = slots.length === 0 && isOnTrial(rollout);
    if (isScaled || (settled && count(stages.monitored) === slots.length && !isUntried)) rollout.state = "complete";
    else if (!isAtRest && !pass.suspension) {
      if (count(stages.ready) === slots.length && left.length === 0 && !isUntried) pass.explain({ code: "monitoring" });
      failIfStalled(pass, slots, left);
    }
  }
  if (pass.scaling && rollout.state === "complete" && !target.paused) pass.scaling.proven = target.revision;
  const job = rollout.state === "rolling" && !target.paused ? undefined : pass.tasks.find(isRunningJob);
  return {
    serial: target.serial,
    wanted: slots.length,
    ready,
    completed,
    started: count(stages.started),
    upToDate: count(stages.ready),
    settled,
    asleep: pass.scaling?.asleep,
    outdated: outdatedVersions(pass),
    restarts: sumRestarts(pass),
    canaryPercent: canaryShare(pass),
    unfinishedJob: job && { release: job.release, startedAt: job.startedAt! },
    ...reasonsOf(pass),
  };
}
