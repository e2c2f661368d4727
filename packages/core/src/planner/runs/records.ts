import { isPrivateRun, type RunRecord } from "../../model/run.ts";
import type { RunTask } from "../../model/task.ts";
import type { Pass } from "../pass.ts";

/** As many as the service keeps removed tasks, which have the logs. */
const RECORDS_KEPT = 20;
/** A job that fails every second would otherwise fill the webhook's backlog. */
const NOTICE_GAP_MS = 30_000;

export function addRecord(pass: Pass, record: RunRecord, notifies = true): void {
  const { outcome, endedAt, hasOwnCommand } = record;
  const isFailure = outcome === "failed" || outcome === "missed";
  const before = pass.runHistory ?? { last: [], counts: {} };
  // One long run can make a quick schedule skip so many times that they would push out every other record.
  const earlier = outcome === "skipped" && before.last[0]?.outcome === "skipped" ? before.last.slice(1) : before.last;
  pass.runHistory = {
    ...before,
    last: [record, ...earlier].slice(0, RECORDS_KEPT),
    ...(!hasOwnCommand && {
      counts: { ...before.counts, [outcome]: (before.counts[outcome] ?? 0) + 1 },
      ...(outcome === "succeeded" && { lastSuccessAt: endedAt }),
      ...((outcome === "succeeded" || isFailure) && { lastResult: record }),
    }),
  };
  const isRepeat = !hasOwnCommand && Math.abs(pass.now - (before.notifiedAt ?? -Infinity)) < NOTICE_GAP_MS;
  if (!isFailure || !notifies || isRepeat) return;
  pass.failedRuns.push(record);
  if (!hasOwnCommand) pass.runHistory.notifiedAt = pass.now;
}

function outcomeOf({
  ending,
  exitCode,
  signalledAt,
  stop,
  run,
}: RunTask): Pick<RunRecord, "outcome" | "message" | "hasExited"> {
  if (ending) {
    const hasExited = ending.kind === "exited";
    return { outcome: hasExited && ending.exitCode === 0 ? "succeeded" : "failed", message: ending.message, hasExited };
  }
  // It had exited before the stop reached it, as when no worker ran for longer than its timeout.
  if (exitCode !== undefined && signalledAt === undefined)
    return {
      outcome: exitCode === 0 ? "succeeded" : "failed",
      message: `exited with code ${exitCode}`,
      hasExited: true,
    };
  if (run.cancelled) return { outcome: "cancelled", message: `was cancelled: ${run.cancelled}` };
  return { outcome: "failed", message: `was stopped: ${stop!.reason}` };
}

/** Puts a run's outcome on record, once. */
export function closeRun(pass: Pass, task: RunTask): void {
  const { id, release, startedAt, ending, ranMs, exitCode, run } = task;
  if (run.isClosed) return;
  task.run = { ...run, isClosed: true };
  const { scheduledFor, token, hasOwnCommand } = run;
  const node = pass.node(task.node)?.name;
  const endedAt = ending?.at ?? task.removedAt ?? pass.now;
  const durationMs = ranMs ?? (startedAt === undefined ? undefined : Math.max(0, endedAt - startedAt));
  const facts = { id, release, node, scheduledFor, token, hasOwnCommand, startedAt, endedAt, durationMs };
  addRecord(pass, { ...outcomeOf(task), ...facts, exitCode: ending?.exitCode ?? exitCode }, !isPrivateRun(run));
}
