import { setTimeout as sleep } from "node:timers/promises";
import type { ContainerDetails } from "@baton/engine";
import type { DueTime, ProbeResult } from "../context.ts";
import { declaredCheck, endIfOver, OUTPUT_POLL_MS, passOnOutput, readLastLogs } from "./observe.ts";
import { probeReadiness } from "./readiness.ts";
import { registerInLb } from "./register-in-lb.ts";
import type { TaskRun } from "./task-run.ts";

const QUICKEST_PROBE_MS = 100;
const SLOWEST_PROBE_MS = 1000;
/** A failing probe is the normal thing at first, and not worth a write. */
const REPORT_AFTER_MS = 1500;
/** Requests are held during a wake, so there one job probes many times. An app that takes seconds gains nothing by it. */
const EAGER = { everyMs: 5, perJobMs: 300, untilAgeMs: 3000 };

const isEager = (run: TaskRun): boolean =>
  run.service.scaling?.waking === true && run.now() - (run.task.startedAt ?? 0) < EAGER.untilAgeMs;

async function probeEagerly(run: TaskRun, container: ContainerDetails): Promise<ProbeResult> {
  const end = run.now() + EAGER.perJobMs;
  for (;;) {
    const began = run.now();
    const result = await probeReadiness(run, container);
    if (result.passed || !isEager(run) || run.now() >= end) return result;
    // A costly probe, such as a command, leaves the app as much time as it took.
    await sleep(Math.max(EAGER.everyMs, Math.min(run.now() - began, QUICKEST_PROBE_MS)));
  }
}

/** A failed probe of Baton's own never fails a task: only the declared start period, interval and retries do. */
export async function awaitHealthy(run: TaskRun): Promise<DueTime> {
  const container = await run.inspect();
  if ((await endIfOver(run, container)) || !container) return undefined;
  await passOnOutput(run);
  if (run.task.job) return run.now() + OUTPUT_POLL_MS;

  const { passed, output } = await probeEagerly(run, container);
  if (passed) {
    // With no names to give, registering is one write, and not worth a job of its own.
    if (!run.task.wiring.movesNames) return registerInLb(run);
    await run.record({ state: "healthy" });
    return undefined;
  }
  const { startedAt = 0, probe, template } = run.task;
  const age = run.now() - startedAt;
  const check = template.pausable && !template.ready ? declaredCheck(run.task, container) : undefined;
  // The engine does not check a pausable task, so this is when it would have given up.
  if (check && age > check.startPeriodMs + check.retries * check.intervalMs) {
    await run.end(
      { kind: "unhealthy", message: `failed its health check: ${output}` },
      { lastLogs: await readLastLogs(run) },
    );
    return undefined;
  }
  if (age > REPORT_AFTER_MS && probe?.output !== output) await run.record({ probe: { failures: 0, output } });
  if (isEager(run)) return run.now();
  const backOff = Math.min(SLOWEST_PROBE_MS, Math.max(QUICKEST_PROBE_MS, age / 6));
  return run.now() + (template.healthcheck?.startIntervalMs || backOff);
}
