import type { ServiceRoutes, Tally } from "../../model/routes.ts";
import type { CanaryProgress } from "../../model/service.ts";
import type { Canary } from "../../model/spec.ts";
import { canarySlot, isCanarySlot, isReady, type Task } from "../../model/task.ts";
import { errorRateFailure, latencyFailure, sumTallies } from "../../scaling/canary-analysis.ts";
import { mayHaveBeenStopped } from "../../recovery/adoption.ts";
import { causeToReplace } from "./causes.ts";
import { addTask } from "./new-task.ts";
import { isOutdated, type Pass, type PassView } from "../pass.ts";

const JUDGE_EVERY_MS = 500;

const canaryTasks = (pass: PassView): Task[] =>
  pass.tasks.filter(({ slot, desired }) => isCanarySlot(slot) && desired !== "stopped");

/**
 * A canary begins only if an old version serves, to be compared with. A new deploy of the same revision continues it.
 */
export function beginCanary(pass: Pass): void {
  const { rollout, target, spec } = pass;
  const earlier = pass.input.service.rollout;
  if (earlier?.serial === target.serial || !spec.canary || target.kind !== "update" || target.removing) return;
  if (target.replicas === 0 && !spec.autoscale) return;
  if (earlier?.state === "rolling" && earlier.canary?.revision === target.revision) {
    rollout.canary = { ...earlier.canary, step: Math.min(earlier.canary.step, spec.canary.steps.length - 1) };
  } else if (
    pass.tasks.some((task) => isOutdated(pass, task) && isReady(task) && !task.asleep && !isCanarySlot(task.slot))
  ) {
    rollout.canary = { revision: target.revision, step: 0, percent: 0 };
  }
}

/** A canary task is not restarted: if it terminates, the release fails. */
export function failIfCanaryTerminated(pass: Pass): void {
  for (const task of canaryTasks(pass)) {
    if (task.ending && task.ending.kind !== "interrupted" && !isOutdated(pass, task) && !mayHaveBeenStopped(pass, task))
      pass.fail(`the canary ${task.ending.message}`);
  }
}

export function advanceCanary(pass: Pass): void {
  const { rollout, spec, target } = pass;
  if (rollout.canary && spec.canary && rollout.state === "rolling" && !target.paused && !rollout.canary.passed) {
    rollout.canary = evaluateStep(pass, spec.canary, rollout.canary);
  }
  keepCanaryTasks(pass, canaryCount(pass));
}

/** Enough for their share of the traffic. After the last step they stay until every slot has the new version. */
function canaryCount(pass: PassView): number {
  const { rollout, spec, target, slots } = pass;
  if (!rollout.canary || !spec.canary || rollout.state !== "rolling" || target.paused || slots.size === 0) return 0;
  const isUpToDate = (slot: string): boolean =>
    pass.tasksIn(slot).some((task) => pass.isServing(task) && !isOutdated(pass, task));
  if (rollout.canary.passed) return [...slots.keys()].every(isUpToDate) ? 0 : Infinity;
  return Math.max(1, Math.ceil((slots.size * spec.canary.steps[rollout.canary.step]!.percent) / 100));
}

function keepCanaryTasks(pass: Pass, count: number): void {
  const wanted = new Set(Array.from({ length: count === Infinity ? 0 : count }, (_, i) => canarySlot(i + 1)));
  for (const task of canaryTasks(pass)) {
    const isNeeded = !isOutdated(pass, task) && (count === Infinity || wanted.has(task.slot));
    const whyNotNeeded = pass.slots.size === 0 ? "scaled down" : "the canary is over";
    const cause = isNeeded ? causeToReplace(pass, task) : whyNotNeeded;
    if (cause) pass.stop(task, cause);
  }
  for (const slot of wanted) {
    const task = pass.wantedIn(slot)[0] ?? addTask(pass, slot);
    if (task) task.desired = "running";
  }
}

const trialOf = ({ revision, step, since }: CanaryProgress): string => `${revision}.${step}.${since}`;

function talliesOf(
  { input: { edges, service } }: PassView,
  progress: CanaryProgress,
): { canary: Tally; stable: Tally } {
  const reports = edges
    .flatMap(({ trials }) => trials?.[service.name] ?? [])
    .filter(({ trial }) => trial === trialOf(progress));
  return {
    canary: sumTallies(reports.map(({ canary }) => canary)),
    stable: sumTallies(reports.map(({ stable }) => stable)),
  };
}

const hasReadySlot = (pass: PassView): boolean =>
  [...pass.slots.keys()].some((slot) => pass.tasksIn(slot).some(isReady));

/** After a scale from 0, a canary that is ready first would get all the traffic. */
const isOldVersionStarting = (pass: PassView): boolean =>
  !hasReadySlot(pass) && [...pass.slots.values()].every(({ failures }) => failures.length === 0);

function evaluateStep(pass: Pass, settings: Canary, progress: CanaryProgress): CanaryProgress {
  const { now, target } = pass;
  const { percent, manual } = settings.steps[progress.step]!;
  const name = `canary step ${progress.step + 1} of ${settings.steps.length} (${percent}%)`;
  const promotedThrough = target.promotedThrough ?? -1;
  if (promotedThrough >= settings.steps.length) return passed(pass, progress);
  if (pass.slots.size === 0) {
    pass.explain({ code: "canary-at-zero", step: name, service: pass.input.service.name });
    return { ...progress, percent: 0, since: undefined };
  }
  pass.wakeBy(now + JUDGE_EVERY_MS);

  const tallies = talliesOf(pass, progress);
  // At 100% the old version gets no requests, so its figures from the step before are used.
  const stable =
    tallies.stable.requests >= settings.minRequests
      ? tallies.stable
      : sumTallies([tallies.stable, ...(progress.baseline ? [progress.baseline] : [])]);
  if (progress.since === undefined) {
    const serving = canaryTasks(pass).filter((task) => pass.isServing(task) && !isOutdated(pass, task));
    if (serving.length < canaryCount(pass) || isOldVersionStarting(pass)) return progress;
    pass.announce(`begins ${name}`);
    return { ...progress, percent, since: now };
  }

  const isPromoted = promotedThrough >= progress.step;
  const isOver = now >= progress.since + settings.intervalMs;
  const verdict =
    errorRateFailure(settings, tallies.canary, stable) ??
    (isOver ? latencyFailure(settings, tallies.canary, stable) : undefined);
  if (verdict && !isPromoted) {
    pass.fail(verdict);
    return progress;
  }
  if (isPromoted || (isOver && !manual && tallies.canary.requests >= settings.minRequests)) {
    if (progress.step + 1 === settings.steps.length) return passed(pass, progress);
    pass.wakeBy(now);
    return { ...progress, step: progress.step + 1, since: undefined, baseline: stable };
  }
  if (progress.percent > 0 && progress.percent < 100 && !hasReadySlot(pass)) pass.explain({ code: "canary-alone" });
  const about = { step: name, service: pass.input.service.name };
  if (manual) pass.explain({ code: "canary-awaiting-promote", ...about });
  else if (isOver) pass.explain({ code: "canary-awaiting-requests", ...about, requests: settings.minRequests });
  else pass.explain({ code: "canary-watched", step: name, intervalMs: settings.intervalMs });
  return progress;
}

function passed(pass: Pass, progress: CanaryProgress): CanaryProgress {
  pass.announce("has passed its canary, and is rolled out");
  return { ...progress, passed: true };
}

/** How edges share traffic between the versions. Traffic that has all moved, as in blue-green, does not move back. */
export function splitOf({ rollout, spec, target }: PassView): ServiceRoutes["split"] {
  const { canary } = rollout;
  if (!canary || !spec.canary || rollout.state !== "rolling" || target.paused) return undefined;
  if (canary.passed && canary.percent < 100) return undefined;
  return { trial: trialOf(canary), percent: canary.percent, header: spec.canary.header };
}
