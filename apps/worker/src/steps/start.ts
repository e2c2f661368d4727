import { overlaysOf } from "@baton/store";
import { networksOf } from "../containers/networks.ts";
import type { DueTime } from "../context.ts";
import { endIfOver, progressOfRunning } from "./observe.ts";
import type { TaskRun } from "./task-run.ts";

export async function start(run: TaskRun): Promise<DueTime> {
  const failure = await run.context.starts.take(() => tryToStart(run));
  const container = await run.inspect();
  if (failure && container?.status === "created") {
    await forgetOverlays(run);
    return run.endIfRefused(failure.error, "could not start");
  }
  if (await endIfOver(run, container)) return undefined;
  if (container!.status === "created") return run.now() + 100;
  await run.record(progressOfRunning(run, container!));
  return undefined;
}

/** The intent is stored first, and only if it still stands: from then on the planner takes the container to be running. */
async function tryToStart(run: TaskRun): Promise<{ error: unknown } | void> {
  await run.record({ state: "starting" });
  return run.engine.startContainer(run.container).catch((error: unknown) => ({ error }));
}

/** The cause may be an overlay that someone has removed, so the next task asks for it anew. */
async function forgetOverlays({ store, task }: TaskRun): Promise<void> {
  await store.documents.transact((transaction) => {
    for (const { network, kind } of networksOf(task))
      if (kind === "overlay") transaction.delete(overlaysOf(task.stack), network.name);
  });
}
