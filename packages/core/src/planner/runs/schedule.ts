// A time gets its task in the same write that moves the schedule past it. So it gets one, whatever dies and however
// many workers there are.
import { cronTimes } from "../../cron.ts";
import { digest } from "../../digest.ts";
import { MAX_RUNS_AT_ONCE, type Schedule, type ScheduleProgress } from "../../model/run.ts";
import { isTurnNear } from "../../model/service.ts";
import { hasWritableData } from "../../placement/data.ts";
import { describeReason } from "../../reasons.ts";
import { duration } from "../../words.ts";
import { abandon } from "../failures/node-loss.ts";
import type { Pass, PassView } from "../pass.ts";
import { causeToReplace } from "../replacement/causes.ts";
import { pinToData } from "../slots/pins.ts";
import { newRun } from "./new-run.ts";
import { addRecord, closeRun } from "./records.ts";
import { cancelRun, isAwaitedOnLostNode, isGoing, runsOfJob, suspensionOf } from "./runs.ts";
import { isStopped } from "../../model/suspension.ts";
import { awaitedByRun } from "../replacement/dependencies.ts";

/** Even `catch_up: 0s` allows for a busy worker. */
const LEAST_CATCH_UP_MS = 3000;
/** And for the checks that a time needs once it has been noticed, such as whether the run before it has ended. */
const LEAST_WAIT_MS = 10_000;
/** Another service that frees room or gets ready does not wake this planner. */
const RETRY_MS = 1000;
/** After an outage, a task that has stopped may still be on record as ready for this long. */
const RESYNC_MS = 5000;
const STRETCHES_KEPT = 10;

type NextTime = (after: number) => number | undefined;

function timesLeft(schedule: Schedule, done: ScheduleProgress["done"]): NextTime {
  const cron = cronTimes(schedule);
  return function next(after): number | undefined {
    const time = cron(after);
    const stretch = done.find(([first, last]) => time !== undefined && time >= first && time <= last);
    return stretch ? next(stretch[1]) : time;
  };
}

/** Searches in halving steps, since a long outage can have passed over millions of times. */
function latestTime(next: NextTime, first: number, now: number): number {
  let latest = first;
  for (let step = now - first; step >= 1;) {
    const time = next(latest + step - 1);
    if (time !== undefined && time <= now) latest = time;
    else step = Math.floor(step / 2);
  }
  return latest;
}

/** Times count from now for a new schedule, and after lost writes, which may have held the record of a run. */
function progressOf(pass: PassView, schedule: Schedule): ScheduleProgress {
  const { now, schedule: before } = pass;
  const key = digest([schedule.cron, schedule.timezone, pass.input.generation]).slice(0, 12);
  const isSame = before?.key === key;
  if (isSame && before.plannedAt <= now) return before;
  const done = before?.done ?? [];
  return { key, done, due: isSame ? before.due : undefined, plannedAt: now, next: timesLeft(schedule, done)(now) };
}

function dropDue(pass: Pass, progress: ScheduleProgress, outcome: "skipped" | "missed", cause: string): void {
  const message = `was ${outcome}: ${cause}`;
  addRecord(pass, { outcome, message, scheduledFor: progress.due!.at, endedAt: pass.now });
  pass.announce(`a scheduled run ${message}`);
  progress.due = undefined;
}

/** Of the times that have come, only the latest is run. */
function advance(pass: Pass, schedule: Schedule, progress: ScheduleProgress, first: number): void {
  const next = timesLeft(schedule, progress.done);
  const at = latestTime(next, first, pass.now);
  if (progress.due) {
    const { obstacle, isQueued } = progress.due;
    dropDue(pass, progress, isQueued ? "skipped" : "missed", `the next came while it waited, since ${obstacle}`);
  }
  const stretch = progress.done.at(-1);
  const continues = stretch && at === first && stretch[1] < at;
  const done: ScheduleProgress["done"] = continues
    ? progress.done.with(-1, [stretch[0], at])
    : [...progress.done.slice(1 - STRETCHES_KEPT), [at, at]];
  Object.assign(progress, { due: { at }, done, next: next(pass.now), plannedAt: pass.now });
}

/** A run that catches up after a reboot would otherwise start before its database. */
function dependencyOf(pass: PassView, { plannedAt }: ScheduleProgress, at: number): string | undefined {
  const { nodes, prerequisites = [] } = pass.input;
  const since = Math.max(plannedAt, ...nodes.map(({ returnedAt = 0 }) => returnedAt));
  const awaited = awaitedByRun(pass, since);
  if (awaited.length > 0) return `it depends on ${awaited.join(", ")}, which is not up`;
  const isUnsure = prerequisites.length > 0 && since - at > LEAST_WAIT_MS && pass.now < since + RESYNC_MS;
  return isUnsure ? "what it depends on is being checked after an outage" : undefined;
}

/** Gives the due time a task or skips it, or returns what it must wait for. */
function runDue(pass: Pass, { overlap }: Schedule, progress: ScheduleProgress, at: number): string | undefined {
  const suspension = suspensionOf(pass);
  if (suspension) return suspension;
  if (pass.runs.filter(isGoing).length >= MAX_RUNS_AT_ONCE) return `${MAX_RUNS_AT_ONCE} runs are going`;
  const earlier = overlap === "allow" ? [] : runsOfJob(pass);
  const going = earlier.filter((task) => !pass.isOnLostNode(task) || isAwaitedOnLostNode(pass, task));
  // Replacing a run that waits for its services to stop would begin their drains again, and perhaps no run would start.
  const waiting =
    overlap === "replace" && isTurnNear(pass.input.service) && going.find(({ desired }) => desired === "prepared");
  if (waiting) return void dropDue(pass, progress, "skipped", `the run ${waiting.id} was about to start`);
  if (overlap === "replace") for (const task of going) cancelRun(pass, task, "the next run replaced it");
  // A run may have ended unseen while no worker was there, so only one that was seen running since makes this skip.
  const seen = overlap === "skip" && going.find(({ seenRunningAt = -Infinity }) => seenRunningAt >= at);
  if (seen) return void dropDue(pass, progress, "skipped", `the run ${seen.id} was still going`);
  if (going[0]) return `the run ${going[0].id} has not ended`;

  const writer = !pass.spec.sharesData && pass.tasks.some((task) => pass.mayBeRunning(task) && hasWritableData(task));
  if (writer) return "a task from before it had a schedule still has its data";
  const dependency = dependencyOf(pass, progress, at);
  if (dependency) return dependency;

  const id = digest([pass.input.service.name, at, pass.input.nonce]).slice(0, 12);
  const task = newRun(pass, id, { scheduledFor: at });
  if ("rejections" in task) return `it ${describeReason({ code: "no-node", ...task })}`;
  if (!task.template.scheduled) return "the release that has the schedule is paused";
  for (const lost of earlier) {
    abandon(pass, lost);
    closeRun(pass, lost);
  }
  pass.add(task);
  pinToData(pass, task);
  pass.reliesOnOthers = true;
  progress.due = undefined;
  return undefined;
}

/** A scheduled service does not run at deploy. Its slot is done once a container of it could be created. */
function finishPreparedSlots(pass: Pass): void {
  for (const [name, slot] of pass.slots) {
    const task = pass.wantedIn(name).find((one) => one.template.scheduled && !causeToReplace(pass, one));
    if (task?.state === "prepared")
      slot.finished ??= { revision: task.revision, outcome: "completed", message: "is scheduled" };
  }
}

/** How long after its time a run may start. One that replaces another also has that one's grace period. */
function allowedDelay({ spec }: PassView, { catchUpMs, overlap }: Schedule, hasWaited: boolean): number {
  if (!hasWaited) return Math.max(catchUpMs, LEAST_CATCH_UP_MS);
  return Math.max(catchUpMs, LEAST_WAIT_MS) + (overlap === "replace" ? spec.template.stopGraceMs : 0);
}

export function followSchedule(pass: Pass): void {
  finishPreparedSlots(pass);
  const { now, spec } = pass;
  const { schedule } = spec;
  if (!schedule || pass.slots.size === 0 || isStopped(pass.input.service)) return void (pass.schedule = undefined);

  const progress = (pass.schedule = progressOf(pass, schedule));
  if (progress.next !== undefined && progress.next <= now) advance(pass, schedule, progress, progress.next);
  if (progress.next !== undefined) pass.wakeBy(progress.next);
  if (!progress.due) return;

  const { at, obstacle: last = "no worker was running" } = progress.due;
  if (now - at > allowedDelay(pass, schedule, progress.due.obstacle !== undefined))
    return dropDue(
      pass,
      progress,
      "missed",
      `it was over ${duration(schedule.catchUpMs)} late (catch_up), since ${last}`,
    );
  const obstacle = runDue(pass, schedule, progress, at);
  if (obstacle === undefined) return;
  const isQueued = suspensionOf(pass) !== undefined || runsOfJob(pass).some((task) => !pass.isOnLostNode(task));
  progress.due = { at, obstacle, isQueued };
  pass.explain({ code: "run-delayed", obstacle });
  pass.wakeBy(now + RETRY_MS);
}
