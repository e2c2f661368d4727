import { duration, type HookProgress, isRebuiltFromLabels } from "@baton/core";
import { type ContainerDetails, EngineError } from "@baton/engine";
import { eventsOf } from "@baton/store";
import type { DueTime } from "../context.ts";
import { oneLine, readLastLogs, recordIfTerminated } from "./observe.ts";
import type { TaskRun } from "./task-run.ts";

const POLL_MS = 100;

type Stage = "postStart" | "preStop";
type Outcome = "done" | "running" | { failure: string };

const keys = { postStart: "post_start", preStop: "pre_stop" } as const;

/** Runs a task's hooks in order. Each one's id is stored before it starts, so a repeated step runs none twice. */
async function advance(run: TaskRun, stage: Stage): Promise<Outcome> {
  // Labels do not say whether a task has run its `post_start` hooks, and running them twice could do harm.
  const hooks = isRebuiltFromLabels(run.task) && stage === "postStart" ? [] : (run.task.template[stage] ?? []);
  for (;;) {
    const progress: HookProgress = run.task[stage] ?? { done: 0, since: run.now() };
    const hook = hooks[progress.done];
    if (!hook) return "done";
    const name = `${keys[stage]} hook ${progress.done + 1}`;
    try {
      const exec = progress.exec ?? (await run.engine.createHook(run.container, hook));
      if (!progress.exec) await run.record({ [stage]: { ...progress, exec } });
      const result = await run.engine.runHook(exec);
      if (!result) return "running";
      const { exitCode, output } = result;
      const end = exitCode === undefined ? "was cut short" : `exited with code ${exitCode}`;
      if (exitCode !== 0) return { failure: `its ${name} ${end}${output && `: ${oneLine(output.slice(-250))}`}` };
    } catch (error) {
      if (!(error instanceof EngineError && error.kind === "refused")) throw error;
      return { failure: `its ${name} did not start: ${error.message}` };
    }
    await run.record({ [stage]: { done: progress.done + 1, since: progress.since } });
  }
}

/** A task is not ready until its `post_start` hooks have succeeded, and one that fails ends the task. */
export async function runPostStart(run: TaskRun): Promise<{ due: DueTime } | undefined> {
  const outcome = await advance(run, "postStart");
  if (outcome === "done") return undefined;
  if (outcome === "running") return { due: run.now() + POLL_MS };
  // A container that exits takes its hook with it, and then the exit is what to report.
  if (!(await recordIfTerminated(run, await run.inspect())))
    await run.terminate(
      { kind: "unhealthy", message: `failed: ${outcome.failure}` },
      { lastLogs: await readLastLogs(run) },
    );
  return { due: undefined };
}

/** Runs after the drain and before the signal. Returns nothing once the hooks are over, have failed or are out of time. */
export async function runPreStop(run: TaskRun, container: ContainerDetails): Promise<DueTime> {
  const { template, preStop, signalledAt, stack } = run.task;
  const count = template.preStop?.length ?? 0;
  if ((preStop?.done ?? 0) >= count || signalledAt !== undefined) return undefined;
  if (container.status === "paused") await run.engine.setPaused(container.id, false);
  const outcome = await advance(run, "preStop");
  if (outcome === "done") return undefined;
  const since = run.task.preStop?.since ?? run.now();
  if (outcome === "running" && run.now() < since + template.stopGraceMs) return run.now() + POLL_MS;
  const failure =
    outcome === "running" ? `its pre_stop hooks took over ${duration(template.stopGraceMs)}` : outcome.failure;
  await run.record((transaction) => {
    transaction.append(eventsOf(stack), run.event("service", `is stopped although ${failure}`));
    return Promise.resolve({ preStop: { done: count, since } });
  });
  return undefined;
}
