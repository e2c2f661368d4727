import { hasResumed, isPreparedOnly, needsAdoption, nextStep, type Step } from "@baton/core";
import { type WorkItem, nodes, services, tasksOf } from "@baton/store";
import type { DueTime, NodeContext } from "../context.ts";
import { adopt } from "../recovery/adopt.ts";
import { awaitHealthy } from "../steps/await-healthy.ts";
import { drain } from "../steps/drain.ts";
import { confirmPrepared, prepare } from "../steps/prepare.ts";
import { registerInLb } from "../steps/register-in-lb.ts";
import { sleep } from "../steps/sleep.ts";
import { start } from "../steps/start.ts";
import { stopAfterExit } from "../steps/stop-after-exit.ts";
import { StaleTaskError, TaskRun } from "../steps/task-run.ts";
import { watch } from "../steps/watch.ts";

type Handler = (run: TaskRun) => Promise<DueTime>;

const handlers: Record<Step, Handler> = {
  prepare,
  start,
  "await-healthy": awaitHealthy,
  "register-in-lb": registerInLb,
  watch,
  drain,
  "stop-after-exit": stopAfterExit,
  sleep,
  adopt,
};

/** Moves one task until it has to wait. Which step is due is read from the store, so a late or repeated item does no harm. */
export async function reconcileTask(context: NodeContext, item: Extract<WorkItem, { kind: "task" }>): Promise<DueTime> {
  const { store } = context;
  const [{ document: task, ...version }, service, node] = await Promise.all([
    store.documents.getVersioned(tasksOf(item.service), item.task),
    store.documents.get(services, item.service),
    store.documents.get(nodes, item.node),
  ]);
  // Guarantee 7: after the store lost writes, no step runs until the planner has resumed the service.
  if (!task || !node || !service || !hasResumed(service, store.connection.generation)) return undefined;
  const run = new TaskRun(context, node, service, task, version);
  if (isPreparedOnly(task) && !needsAdoption(task)) return runStep(run, "prepare", confirmPrepared);

  let step = nextStep(task);
  while (step) {
    // After a restart of Redis, the node must be resynced first.
    if (store.connection.epoch !== version.epoch) return store.now();
    const due = await runStep(run, step, handlers[step]);
    const next = nextStep(run.task);
    if (due !== undefined || next === step) return due;
    step = next;
  }
  return undefined;
}

async function runStep(run: TaskRun, step: Step, handler: Handler): Promise<DueTime> {
  const began = performance.now();
  let failed = false;
  try {
    return await handler(run);
  } catch (error) {
    if (error instanceof StaleTaskError) return run.now();
    failed = true;
    throw error;
  } finally {
    // The metrics know `adopt` by its earlier name.
    run.store.stepFigures.note(step === "adopt" ? "examine" : step, performance.now() - began, { failed });
  }
}
