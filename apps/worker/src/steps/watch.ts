import { cpuSampleEveryMs, hasPassedMonitor, isSame, plural, withCpuSample } from "@baton/core";
import type { ContainerDetails } from "@baton/engine";
import { attachedOf } from "../containers/endpoints.ts";
import type { DueTime } from "../context.ts";
import { recordIfTerminated, hasOutputShown, OUTPUT_POLL_MS, recordOutput, readLastLogs } from "./observe.ts";
import { type OngoingCheck, ongoingCheck } from "./readiness.ts";
import type { TaskRun } from "./task-run.ts";

/** Checks a ready task. After `monitor` most need no timer, since Docker's events wake this step. */
export async function watch(run: TaskRun): Promise<DueTime> {
  const lookedAt = run.now();
  const wasFrozen = run.task.frozen;
  const container = await unpauseAndInspect(run);
  if ((await recordIfTerminated(run, container)) || !container) return undefined;
  await recordOutput(run);
  if (!isSame(run.task.attached, attachedOf(container))) await run.record({ attached: attachedOf(container) });
  const check = ongoingCheck(run, container);
  // Skip the probe right after a wake, so that it does not delay the held request.
  const isHealthy = !check || (!wasFrozen && (await keepProbing(run, check)));
  const wasMonitored = hasPassedMonitor(run.task);
  const { ending, readyAt = 0, monitorMs } = run.task;
  if (ending) return undefined;

  // Guarantee 9: the task passes `monitor` only if it is seen to be healthy after the period has ended.
  const monitorEnd = readyAt + monitorMs;
  if (!wasMonitored && isHealthy && lookedAt >= monitorEnd) await run.record({ proven: true });
  const times = [
    check && run.now() + check.everyMs,
    hasOutputShown(run) ? run.now() + OUTPUT_POLL_MS : undefined,
    lookedAt < monitorEnd && !wasMonitored ? monitorEnd : undefined,
    await sampleCpu(run),
  ].filter((time) => time !== undefined);
  return times.length > 0 ? Math.min(...times) : undefined;
}

async function unpauseAndInspect(run: TaskRun): Promise<ContainerDetails | undefined> {
  if (run.task.frozen) {
    await run.engine.setPaused(run.container, false);
    await run.record({ frozen: undefined, cpu: undefined });
  }
  const container = await run.inspect();
  if (container?.status !== "paused" || !run.task.template.pausable) return container;
  // A delayed worker has paused it after the wake. The empty write checks that the task should still be awake.
  await run.record({});
  await run.engine.setPaused(run.container, false);
  return run.inspect();
}

async function keepProbing(run: TaskRun, check: OngoingCheck): Promise<boolean> {
  const { probe } = run.task;
  const { passed, output } = await check.probe();
  const failed = { failures: (probe?.failures ?? 0) + 1, output };
  if (passed) {
    if (probe) await run.record({ probe: undefined });
  } else if (failed.failures < check.retries) await run.record({ probe: failed });
  else {
    const message = `failed its check ${plural(failed.failures, "time")}: ${output}`;
    await run.terminate({ kind: "unhealthy", message }, { probe: failed, lastLogs: await readLastLogs(run) });
  }
  return passed;
}

async function sampleCpu(run: TaskRun): Promise<DueTime> {
  const { autoscale } = run.service.target.spec;
  if (!autoscale?.cpu) return undefined;
  const everyMs = cpuSampleEveryMs(autoscale.windowMs);
  const samples = run.task.cpu ?? [];
  const due = (samples.at(-1)?.at ?? 0) + everyMs;
  if (run.now() < due) return due;
  const usedMs = await run.engine.cpuTimeMs(run.container);
  if (usedMs !== undefined)
    await run.record({ cpu: withCpuSample(samples, { at: run.now(), usedMs }, autoscale.windowMs) });
  return run.now() + everyMs;
}
