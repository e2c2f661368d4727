import { hasReached } from "@baton/core";
import type { ContainerDetails } from "@baton/engine";
import { recordOf } from "../containers/labels.ts";
import { setNames } from "../containers/names.ts";
import type { DueTime } from "../context.ts";
import { endIfOver, progressOfRunning } from "./observe.ts";
import { probeReadiness } from "./readiness.ts";
import type { TaskRun } from "./task-run.ts";

const examined = { unexamined: undefined, missing: undefined, outlivedLoss: true };

/** Guarantee 7: brings the record of an adopted or rewound task up to what its container is doing. It restarts nothing. */
export async function examine(run: TaskRun): Promise<DueTime> {
  const container = await run.inspect();
  if (container) await recordContainer(run, container);
  const { task } = run;
  const isUnstarted = container ? container.status === "created" : task.state === "pending";
  if (task.desired === "stopped" || task.ending) {
    // What the edges had confirmed counts for nothing now, so a drain begins again.
    await run.record({ ...examined, ...(task.state === "draining" && { drain: undefined }) });
  } else if (isUnstarted) {
    // Its files may be half written, or its slot may have moved on since. A new one costs little.
    await run.end({ kind: "interrupted", message: "was found without having been started" }, examined);
  } else if (
    !(await endIfOver(run, container, { ...examined, ...(!hasReached(task, "starting") && { state: "starting" }) }))
  ) {
    // A drain that the store has forgotten may have taken a ready task's names.
    await (task.state === "ready" ? setNames(run, { named: true }) : catchUp(run, container!)).catch((error: unknown) =>
      run.endIfRefused(error, "could not be taken back into service"),
    );
    await run.record(examined);
  }
  return undefined;
}

/** The planner takes a pending task to have no container or address, and a prepared one not to run. */
async function recordContainer(run: TaskRun, { id, labels, status }: ContainerDetails): Promise<void> {
  const state = status === "created" ? "prepared" : "starting";
  if (hasReached(run.task, state)) return;
  const { addresses, anonymousVolumes, checkIntervalMs } = recordOf(labels, id)?.task ?? run.task;
  await run.record({ state, containerId: id, addresses, anonymousVolumes, checkIntervalMs });
}

async function catchUp(run: TaskRun, container: ContainerDetails): Promise<void> {
  if (container.status === "paused") await run.engine.setPaused(container.id, false);
  const state = run.task.state === "healthy" ? "healthy" : "running";
  await run.record({ ...progressOfRunning(run, container), state, desired: "running" });
  if (run.task.job || !(await probeReadiness(run, container)).passed) return;
  await setNames(run, { named: true });
  await run.record({ state: "ready", readyAt: run.now() });
}
