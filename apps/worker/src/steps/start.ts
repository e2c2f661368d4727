import { overlaysOf } from "@baton/store";
import { networksOf } from "../containers/networks.ts";
import type { DueTime } from "../context.ts";
import { hasStray } from "../nodes/strays.ts";
import { recordIfTerminated, progressOfRunning } from "./observe.ts";
import type { TaskRun } from "./task-run.ts";

const STRAY_POLL_MS = 500;

/** Guarantee 3: `rm` does not wait for a global service's task on a lost node, so no record tells of that container. */
async function awaitsStray({ context, node, service }: TaskRun): Promise<boolean> {
  return service.target.spec.mode === "global" && node.returnedAt !== undefined && hasStray(context, service.name);
}

/** The intent is stored first: from then on the planner takes the container to be running. */
export async function start(run: TaskRun): Promise<DueTime> {
  if (run.task.state === "prepared") {
    if (await awaitsStray(run)) return run.now() + STRAY_POLL_MS;
    await run.record({ state: "starting" });
  }
  try {
    await run.engine.startContainer(run.container);
  } catch (error) {
    const container = await run.inspect();
    if (container?.status === "created") {
      await forgetOverlays(run);
      return run.failIfRefused(error, "could not start");
    }
  }
  const container = await run.inspect();
  if (await recordIfTerminated(run, container)) return undefined;
  if (container!.status === "created") return run.now() + 100;
  await run.record(progressOfRunning(run, container!));
  return undefined;
}

/** The cause may be an overlay that someone has removed, so the next task asks for it anew. */
async function forgetOverlays({ store, task }: TaskRun): Promise<void> {
  await store.documents.transact((transaction) => {
    for (const { network, kind } of networksOf(task))
      if (kind === "overlay") transaction.delete(overlaysOf(task.stack), network.name);
  });
}
