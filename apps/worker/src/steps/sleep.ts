import { drainState, isAdopting } from "@baton/core";
import { taskItem } from "@baton/store";
import type { DueTime } from "../context.ts";
import { recordIfTerminated } from "./observe.ts";
import type { TaskRun } from "./task-run.ts";

const RECHECK_MS = 1000;

/** Pauses a task once no edge routes to it. There is no timeout: a request makes the planner wake the task. */
export async function sleep(run: TaskRun): Promise<DueTime> {
  const { store, task } = run;
  // As for a drain: the edges may still be routing by a table that the store has lost.
  if (isAdopting(run.service)) return run.now() + RECHECK_MS;
  const container = await run.inspect();
  if ((await recordIfTerminated(run, container)) || container?.status === "paused") return undefined;

  await store.dueTimes.awaitEdges(taskItem(task));
  const tableVersion = await store.presence.tableVersion();
  if (drainState(task, tableVersion, await store.presence.edges()).waitingFor) return run.now() + RECHECK_MS;
  await run.record({ frozen: true });
  await run.engine.setPaused(run.container, true);
  return undefined;
}
