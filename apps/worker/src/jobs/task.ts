import { isStandingBy, nextStep, type Step } from "@baton/core";
import { type Job, nodes, services, tasksOf } from "@baton/store";
import type { DueTime, NodeContext } from "../context.ts";
import { awaitHealthy } from "../steps/await-healthy.ts";
import { drain } from "../steps/drain.ts";
import { examine } from "../steps/examine.ts";
import { prepare } from "../steps/prepare.ts";
import { registerInLb } from "../steps/register-in-lb.ts";
import { sleep } from "../steps/sleep.ts";
import { start } from "../steps/start.ts";
import { stopAfterExit } from "../steps/stop-after-exit.ts";
import { OvertakenError, TaskRun } from "../steps/task-run.ts";
import { watch } from "../steps/watch.ts";

const handlers: Record<Step, (run: TaskRun) => Promise<DueTime>> = {
  prepare,
  start,
  "await-healthy": awaitHealthy,
  "register-in-lb": registerInLb,
  watch,
  drain,
  "stop-after-exit": stopAfterExit,
  sleep,
  examine,
};

/** Moves one task by one step. Which step is read from the store, so a late or repeated job does no harm. */
export async function attendTask(context: NodeContext, job: Extract<Job, { kind: "task" }>): Promise<DueTime> {
  const { store } = context;
  const [task, service, node] = await Promise.all([
    store.documents.get(tasksOf(job.service), job.task),
    store.documents.get(services, job.service),
    store.documents.get(nodes, job.node),
  ]);
  // Guarantee 7: after the store lost writes, no step runs until the planner has resumed the service.
  if (!task || !node || service?.resumedIn !== store.connection.generation) return undefined;
  const step = nextStep(task) ?? (isStandingBy(task) ? "prepare" : undefined);
  if (!step) return undefined;
  const began = performance.now();
  let failed = false;
  try {
    return await handlers[step](new TaskRun(context, node, service, task));
  } catch (error) {
    if (error instanceof OvertakenError) return store.now();
    failed = true;
    throw error;
  } finally {
    store.stepFigures.note(step, performance.now() - began, { failed });
  }
}
