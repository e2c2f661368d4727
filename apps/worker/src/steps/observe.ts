import { hasPassedMonitor, LAST_LOG_LINES, mayBeOneShot, type Task, type Termination } from "@baton/core";
import type { ContainerDetails } from "@baton/engine";
import { eventsOf } from "@baton/store";
import { attachedOf, endpointsOf } from "../containers/endpoints.ts";
import type { TaskRun } from "./task-run.ts";

export const OUTPUT_POLL_MS = 500;
const OUTPUT_LINES_PER_POLL = 1000;
const LINE_LENGTH = 1000;

export const clip = (text: string, length: number = LINE_LENGTH): string =>
  text.length > length ? `${text.slice(0, length)}…` : text;

/** A probe's output as part of a one-line message. */
export const oneLine = (text: string): string => clip(text.trim().replace(/\s+/g, " "), 300);

export const isRunning = (container: ContainerDetails | undefined): boolean =>
  container?.status === "running" || container?.status === "paused";

const DEFAULT_CHECK_INTERVAL_MS = 30_000;

/** The health check as the file and the image declare it. A pausable container was given an interval that never ends. */
export function declaredCheck(
  { template, checkIntervalMs }: Task,
  { healthcheck }: ContainerDetails,
): ContainerDetails["healthcheck"] {
  return healthcheck && template.pausable
    ? { ...healthcheck, intervalMs: checkIntervalMs ?? DEFAULT_CHECK_INTERVAL_MS }
    : healthcheck;
}

export function progressOfRunning(run: TaskRun, container: ContainerDetails): Partial<Task> {
  const check = run.task.template.ready ? undefined : declaredCheck(run.task, container);
  return {
    state: "running",
    containerId: container.id,
    startedAt: run.task.startedAt ?? run.now(),
    engineStartedAt: container.startedAt,
    endpoints: endpointsOf(run.task, run.node, container),
    attached: attachedOf(container),
    startAllowanceMs: check && check.startPeriodMs + (check.retries + 1) * (check.intervalMs + check.timeoutMs),
  };
}

async function terminationOf(
  { engine, task }: TaskRun,
  container: ContainerDetails | undefined,
): Promise<Omit<Termination, "at"> | undefined> {
  if (!container) return { kind: "interrupted", message: "lost its container, which something else removed" };
  const { status, health, healthOutput, exitCode, outOfMemory, startedAt = 0 } = container;
  // Something restarted it: it has passed no check since, and its published ports are new. A job is left to finish.
  if (status !== "exited" && !task.job && startedAt !== (task.engineStartedAt ?? startedAt))
    return { kind: "interrupted", message: "was restarted by something else" };
  // The engine's verdict on a container that has been paused means nothing.
  if (task.template.pausable && status !== "exited") return undefined;
  if (status === "paused") return { kind: "unhealthy", message: "was paused by something else" };
  if (status === "running" && health === "unhealthy" && !task.template.ready) {
    return {
      kind: "unhealthy",
      message: `failed its health check${healthOutput?.trim() ? `: ${oneLine(healthOutput)}` : ""}`,
    };
  }
  if (status !== "exited") return undefined;
  const engineRestartedAt = await engine.startedAt();
  if (engineRestartedAt > startedAt)
    return { kind: "interrupted", message: "was stopped by a restart of Docker", exitCode, engineRestartedAt };
  return {
    kind: "exited",
    message: outOfMemory ? `ran out of memory (exit code ${exitCode})` : `exited with code ${exitCode}`,
    exitCode,
  };
}

/** Records the task's termination if its container is gone, has exited or has failed its check. */
export async function recordIfTerminated(
  run: TaskRun,
  container: ContainerDetails | undefined,
  progress: Partial<Task> = {},
): Promise<boolean> {
  const ending = await terminationOf(run, container);
  if (!ending) return false;
  if (container) await recordOutput(run);
  const seen = container && { startedAt: run.task.startedAt ?? run.now(), lastLogs: await readLastLogs(run) };
  const { startedAt, finishedAt } = container ?? {};
  const ranMs = run.task.run && startedAt && finishedAt ? Math.max(0, finishedAt - startedAt) : undefined;
  await run.terminate(ending, { ...progress, ...seen, ranMs, exitCode: ending.exitCode });
  return true;
}

export async function readLastLogs(run: TaskRun): Promise<string[]> {
  return (await run.engine.readLogs(run.container, { tail: LAST_LOG_LINES })).lines.map((line) => clip(line));
}

/** `deploy` prints the output of a job, and of what may be one until it has passed `monitor`. */
export function hasOutputShown({ task, service }: TaskRun): boolean {
  if (task.run) return false;
  return task.job || (mayBeOneShot(service.target.spec) && !hasPassedMonitor(task));
}

export async function recordOutput(run: TaskRun): Promise<void> {
  if (!hasOutputShown(run)) return;
  const { outputCursor } = run.task;
  const { lines, cursor } = await run.engine.readLogs(run.container, {
    tail: OUTPUT_LINES_PER_POLL,
    cursor: outputCursor,
  });
  if (lines.length === 0) return;
  await run.record((transaction, task) => {
    if (task.outputCursor !== outputCursor) return Promise.resolve({});
    for (const line of lines) transaction.append(eventsOf(task.stack), run.event("output", clip(line)));
    return Promise.resolve({ outputCursor: cursor });
  });
}
