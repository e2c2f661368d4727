import type * as model from "@baton/core";
import { describeTask, hasReached, isOnHold, isRun } from "@baton/core";
import { historyOf, services, type Store, tasksOf } from "@baton/store";
import type { Run, Schedule } from "../schemas/runs.ts";
import { timeOf } from "./basics.ts";
import { nodeNamer, type NodeNamer } from "./tasks.ts";

function viewRecord(service: string, record: model.RunRecord): Run {
  const { id, outcome, message, token, release, node, durationMs, exitCode } = record;
  return {
    id,
    service,
    state: outcome,
    message,
    scheduledFor: timeOf(record.scheduledFor),
    token,
    hasOwnCommand: record.hasOwnCommand === true,
    release,
    node,
    startedAt: timeOf(record.startedAt),
    endedAt: timeOf(record.endedAt),
    durationMs: durationMs && Math.round(durationMs),
    exitCode,
  };
}

export function viewRunTask(task: model.RunTask, nameOf: NodeNamer): Run {
  const { id, service, release, run } = task;
  return {
    id,
    service,
    state: hasReached(task, "running") || task.startedAt !== undefined ? "running" : "starting",
    message: describeTask(task),
    scheduledFor: timeOf(run.scheduledFor),
    token: run.token,
    hasOwnCommand: run.hasOwnCommand === true,
    release,
    node: nameOf(task.node),
    startedAt: timeOf(task.startedAt),
  };
}

/** The newest first, beginning with those that are going. */
export async function listRuns(store: Store, name: string): Promise<Run[]> {
  // A removed task is still going until the planner has recorded its outcome, so that a run never drops off the list.
  const unrecorded = (await store.documents.list(tasksOf(name))).filter(isRun);
  const records = (await store.documents.get(services, name))?.runHistory?.last ?? [];
  const past = records.length > 0 ? await store.journals.read(historyOf(name)) : [];
  const nameOf = await nodeNamer(store);
  const going = unrecorded
    .filter(({ id, run, missing }) => !missing && !run.isClosed && !records.some((one) => one.id === id))
    .toSorted((a, b) => b.createdAt - a.createdAt);
  const logs = new Map([...unrecorded, ...past.map(({ entry }) => entry)].map(({ id, lastLogs }) => [id, lastLogs]));
  return [
    ...going.map((task) => viewRunTask(task, nameOf)),
    ...records.map((record) => ({
      ...viewRecord(name, record),
      lastLogs: record.id === undefined ? undefined : logs.get(record.id),
    })),
  ];
}

export function viewSchedule(service: model.Service, generation: string): Schedule | undefined {
  const { name, target, schedule, runHistory } = service;
  if (!target.spec.schedule) return undefined;
  const { cron, timezone } = target.spec.schedule;
  return {
    cron,
    timezone,
    nextRunAt: isOnHold(service, generation) ? undefined : timeOf(schedule?.next),
    lastRun: runHistory?.lastResult && viewRecord(name, runHistory.lastResult),
  };
}
