import { hasReached } from "@baton/core";
import type { ContainerDetails } from "@baton/engine";
import { recordOf } from "../containers/labels.ts";
import { setNames } from "../containers/names.ts";
import type { DueTime } from "../context.ts";
import { recordIfTerminated, progressOfRunning } from "../steps/observe.ts";
import { probeReadiness } from "../steps/readiness.ts";
import type { TaskRun } from "../steps/task-run.ts";

const adoptionDone = { unexamined: undefined, missing: undefined, outlivedLoss: true };

/**
 * Guarantee 7: updates a task's record from its container, after Redis has lost writes. It restarts nothing, and is the
 * only step that changes `desired`: a container that already runs is wanted running.
 */
export async function adopt(run: TaskRun): Promise<DueTime> {
  const container = await run.inspect();
  if (container) await recordContainer(run, container);
  const { task } = run;
  const isUnstarted = container ? container.status === "created" : task.state === "pending";
  if (task.desired === "stopped" || task.ending) {
    // What the edges had confirmed counts for nothing now, so a drain begins again.
    await run.record({ ...adoptionDone, ...(task.state === "draining" && { drain: undefined }) });
  } else if (isUnstarted) {
    // Its files may be half written, or its slot may have moved on since. A new one costs little.
    await run.terminate({ kind: "interrupted", message: "was found without having been started" }, adoptionDone);
  } else if (
    !(await recordIfTerminated(run, container, {
      ...adoptionDone,
      ...(!hasReached(task, "starting") && { state: "starting" }),
    }))
  ) {
    // A drain whose record was lost may have removed a ready task's DNS names.
    await (task.state === "ready" ? setNames(run, { named: true }) : catchUp(run, container!)).catch((error: unknown) =>
      run.failIfRefused(error, "could not be taken back into service"),
    );
    await run.record(adoptionDone);
  }
  return undefined;
}

/** The planner assumes that a pending task has no container and that a prepared one does not run, so correct both. */
async function recordContainer(run: TaskRun, { id, labels, status }: ContainerDetails): Promise<void> {
  const state = status === "created" ? "prepared" : "starting";
  if (hasReached(run.task, state)) return;
  const { addresses, anonymousVolumes, checkIntervalMs, vipBridges } = recordOf(labels, id)?.task ?? run.task;
  await run.record({ state, containerId: id, addresses, anonymousVolumes, checkIntervalMs, vipBridges });
}

async function catchUp(run: TaskRun, container: ContainerDetails): Promise<void> {
  if (container.status === "paused") await run.engine.setPaused(container.id, false);
  const state = run.task.state === "healthy" ? "healthy" : "running";
  await run.record({ ...progressOfRunning(run, container), state, desired: "running" });
  if (run.task.job || !(await probeReadiness(run, container)).passed) return;
  await setNames(run, { named: true });
  await run.record({ state: "ready", readyAt: run.now() });
}
