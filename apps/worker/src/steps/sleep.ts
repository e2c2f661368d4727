import { drainState } from "@baton/core";
import { taskJob } from "@baton/store";
import type { DueTime } from "../context.ts";
import { endIfOver } from "./observe.ts";
import type { TaskRun } from "./task-run.ts";

const RECHECK_MS = 1000;

/** Pauses a task once no edge routes to it. There is no timeout: a request in flight makes the planner call it off. */
export async function sleep(run: TaskRun): Promise<DueTime> {
  const { store, task } = run;
  // As for a drain: the edges may still be routing by a table that the store has lost.
  if (run.service.status?.adopting) return run.now() + RECHECK_MS;
  const container = await run.inspect();
  if ((await endIfOver(run, container)) || container?.status === "paused") return undefined;

  await store.schedule.awaitEdges(taskJob(task));
  const tableVersion = await store.presence.tableVersion();
  if (drainState(task, tableVersion, await store.presence.edges()).waitingFor) return run.now() + RECHECK_MS;
  await run.record({ frozen: true });
  await run.engine.setPaused(run.container, true);
  return undefined;
}
