import { setNames } from "../containers/names.ts";
import type { DueTime } from "../context.ts";
import { recordIfTerminated } from "./observe.ts";
import type { TaskRun } from "./task-run.ts";

/** Gives the task its service's names. Marking it ready then makes the planner put it in the edges' table. */
export async function registerInLb(run: TaskRun): Promise<DueTime> {
  try {
    await setNames(run, { named: true });
  } catch (error) {
    if (await recordIfTerminated(run, await run.inspect())) return undefined;
    return run.failIfRefused(error, "could not be given its names");
  }
  await run.record({ state: "ready", readyAt: run.now(), probe: undefined });
  return undefined;
}
