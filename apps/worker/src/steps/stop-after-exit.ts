import { hasReached } from "@baton/core";
import type { ContainerDetails } from "@baton/engine";
import type { DueTime } from "../context.ts";
import { isRunning, readLastLogs } from "./observe.ts";
import type { TaskRun } from "./task-run.ts";

/** The engine's event normally says that it has exited. This is for an event that was missed. */
const EXIT_POLL_MS = 1000;

export const stopAfterExit = async (run: TaskRun): Promise<DueTime> => stopContainer(run, await run.inspect());

/** Guarantee 3: the task counts as removed only once its container is seen to have exited, and is gone. */
export async function stopContainer(run: TaskRun, container: ContainerDetails | undefined): Promise<DueTime> {
  if (container && isRunning(container)) return signal(run, container);

  if (container?.status === "exited") {
    const state = hasReached(run.task, "starting") ? "stopping" : run.task.state;
    await run.record({ state, exitCode: container.exitCode, lastLogs: await readLastLogs(run) });
  }
  // A worker that was frozen in `start` may have got in first.
  if (!(await run.engine.removeContainer(run.container))) return run.now();
  await run.record({ state: "removed", removedAt: run.now() });
  return undefined;
}

/** One signal, repeated only if a worker died before it could note having sent it. Then SIGKILL at the deadline. */
async function signal(run: TaskRun, container: ContainerDetails): Promise<DueTime> {
  if (run.task.signalledAt === undefined) {
    if (run.task.state !== "stopping") await run.record({ state: "stopping" });
    await run.engine.signalContainer(container.id, container.stopSignal);
    await run.record({ signalledAt: run.now() });
  }
  const deadline = run.task.signalledAt! + run.task.template.stopGraceMs;
  if (run.now() < deadline) return Math.min(deadline, run.now() + EXIT_POLL_MS);
  await run.engine.signalContainer(container.id, "SIGKILL");
  return run.now() + EXIT_POLL_MS;
}
