import { setTimeout as sleep } from "node:timers/promises";
import type { ContainerDetails } from "@baton/engine";
import type { DueTime, ProbeResult } from "../context.ts";
import { declaredCheck, recordIfTerminated, OUTPUT_POLL_MS, recordOutput, readLastLogs } from "./observe.ts";
import { runPostStart } from "./hooks.ts";
import { isTooEarlyForCheck, probeReadiness } from "./readiness.ts";
import { registerInLb } from "./register-in-lb.ts";
import type { TaskRun } from "./task-run.ts";

const QUICKEST_PROBE_MS = 100;
const SLOWEST_PROBE_MS = 1000;
/** Probes normally fail at first, so a failure is stored only after this long. */
const REPORT_AFTER_MS = 1500;
/** A task is probed in a tight loop for this long after its start. An app that needs longer gains little from that. */
const YOUNG_MS = 3000;
const FAST_PROBING_PER_RUN_MS = 1000;
const FAST_PROBE_MS = 40;
const FAST_PROBE_IN_WAKE_MS = 5;

const isYoung = (run: TaskRun): boolean => run.now() - (run.task.startedAt ?? 0) < YOUNG_MS;

/** Returns nothing if its time ran out, and the step should run again at once. */
async function probeFast(run: TaskRun, container: ContainerDetails): Promise<ProbeResult | undefined> {
  // Requests are held during a wake, so then every probe is worth its cost.
  const isWaking = run.service.scaling?.waking;
  for (const end = run.now() + FAST_PROBING_PER_RUN_MS; run.now() < end;) {
    const began = run.now();
    if (!isYoung(run) || !(await isTooEarlyForCheck(run, container))) {
      const result = await probeReadiness(run, container);
      if (result.passed || !isWaking || !isYoung(run)) return result;
    }
    // Wait as long as the probe took, so that probing leaves the starting app half of the CPU.
    await sleep(
      Math.max(isWaking ? FAST_PROBE_IN_WAKE_MS : FAST_PROBE_MS, Math.min(run.now() - began, QUICKEST_PROBE_MS)),
    );
  }
  return undefined;
}

/** A failed probe of Baton's own never fails a task: only the declared start period, interval and retries do. */
export async function awaitHealthy(run: TaskRun): Promise<DueTime> {
  const lookedAt = run.now();
  const container = await run.inspect();
  if ((await recordIfTerminated(run, container)) || !container) return undefined;
  await recordOutput(run);
  const hooks = await runPostStart(run);
  if (hooks) return hooks.due;
  // A scheduled time is skipped only for a run that was seen to be running after it had come.
  const dueAt = run.task.run && run.service.schedule?.due?.at;
  if (dueAt && lookedAt >= dueAt && (run.task.seenRunningAt ?? 0) < dueAt)
    await run.record({ seenRunningAt: lookedAt });
  if (run.task.job) return run.now() + OUTPUT_POLL_MS;

  const result = await probeFast(run, container);
  if (!result) return run.now();
  const { passed, output } = result;
  if (passed) {
    // With no DNS names to add, the task goes straight to `ready`.
    if (!run.task.wiring.movesNames) return registerInLb(run);
    await run.record({ state: "healthy" });
    return undefined;
  }
  const { startedAt = 0, probe, template } = run.task;
  const age = run.now() - startedAt;
  const check = template.pausable && !template.ready ? declaredCheck(run.task, container) : undefined;
  // The engine does not check a pausable task, so this is when it would have given up.
  if (check && age > check.startPeriodMs + check.retries * check.intervalMs) {
    await run.terminate(
      { kind: "unhealthy", message: `failed its health check: ${output}` },
      { lastLogs: await readLastLogs(run) },
    );
    return undefined;
  }
  if (age > REPORT_AFTER_MS && probe?.output !== output) await run.record({ probe: { failures: 0, output } });
  const backOff = Math.min(SLOWEST_PROBE_MS, Math.max(QUICKEST_PROBE_MS, age / 6));
  return run.now() + (template.healthcheck?.startIntervalMs || backOff);
}
