import { hasReached, type Task } from "@baton/core";
import type { ContainerDetails } from "@baton/engine";
import type { DueTime, NodeContext } from "../context.ts";
import { runPreStop } from "./hooks.ts";
import { clip, isRunning, readLastLogs } from "./observe.ts";
import type { TaskRun } from "./task-run.ts";

/** The engine's event normally says that it has exited. This is for an event that was missed. */
const EXIT_POLL_MS = 1000;

export const stopAfterExit = async (run: TaskRun): Promise<DueTime> => stopContainer(run, await run.inspect());

/** Guarantee 3: the task counts as removed only once its container is seen to have exited, and is gone. */
export async function stopContainer(run: TaskRun, container: ContainerDetails | undefined): Promise<DueTime> {
  if (container && isRunning(container)) return signal(run, container);

  if (container?.status === "exited") {
    const state = hasReached(run.task, "starting") ? "stopping" : run.task.state;
    const { keptLog: saved, lastLines } = await run.context.keepLog(run.task, container);
    const lastLogs = lastLines?.map((line) => clip(line)) ?? (await readLastLogs(run));
    await run.record((_transaction, before) =>
      // A worker that comes second may find the container gone, and must not undo what the first one saved.
      Promise.resolve({
        state,
        exitCode: container.exitCode,
        lastLogs: lastLogs.length > 0 ? lastLogs : (before.lastLogs ?? []),
        keptLog: saved.kind === "saved" ? saved : (before.keptLog ?? saved),
      }),
    );
  }
  if (!container && run.task.startedAt !== undefined && !run.task.keptLog) {
    const lost = { kind: "failed", problem: "something else removed its container" } as const;
    await run.record((_transaction, { keptLog = lost }) => Promise.resolve({ keptLog }));
  }
  // The removal fails if a delayed `start` of another worker has just run the container.
  if (!(await run.engine.removeContainer(run.container))) return run.now();
  await run.record({ state: "removed", removedAt: run.now() });
  return undefined;
}

/** The signal is repeated only if a worker died before it could record having sent it. */
async function signal(run: TaskRun, container: ContainerDetails): Promise<DueTime> {
  if (run.task.state !== "stopping") await run.record({ state: "stopping" });
  const hooksDue = await runPreStop(run, container);
  if (hooksDue !== undefined) return hooksDue;
  const signalledAt = await escalateStop(run.context, container, run.task, run.task.signalledAt);
  if (signalledAt !== run.task.signalledAt) await run.record({ signalledAt });
  const deadline = signalledAt + run.task.template.stopGraceMs;
  return Math.min(deadline > run.now() ? deadline : Infinity, run.now() + EXIT_POLL_MS);
}

/** Sends the stop signal if `signalledAt` is unset, and SIGKILL once the grace period is over. Returns that time. */
export async function escalateStop(
  { engine, store }: NodeContext,
  container: ContainerDetails,
  { template }: Task,
  signalledAt: number | undefined,
): Promise<number> {
  if (signalledAt === undefined) await engine.signalContainer(container.id, container.stopSignal);
  const since = signalledAt ?? store.now();
  if (store.now() >= since + template.stopGraceMs) await engine.signalContainer(container.id, "SIGKILL");
  return since;
}
