import type { DueTime } from "../context.ts";
import { endIfOver, hasOutputShown, OUTPUT_POLL_MS, passOnOutput, readLastLogs } from "./observe.ts";
import { probePort } from "./readiness.ts";
import type { TaskRun } from "./task-run.ts";

const PROBE_EVERY_MS = 2000;
const FAILURES_ALLOWED = 3;

/** Looks after a ready task. Without `x-baton.ready` it needs no timer once proven: the node's watcher wakes it. */
export async function watch(run: TaskRun): Promise<DueTime> {
  const lookedAt = run.now();
  if (await endIfOver(run, await run.inspect())) return undefined;
  await passOnOutput(run);
  const isWell = await keepProbing(run);
  const { ending, proven, readyAt = 0, monitorMs, template } = run.task;
  if (ending) return undefined;

  // Guarantee 9: the period passing proves nothing. The task has to be seen well after it.
  const monitorEnd = readyAt + monitorMs;
  if (!proven && isWell && lookedAt >= monitorEnd) await run.record({ proven: true });
  const times = [
    ...(template.ready ? [run.now() + PROBE_EVERY_MS] : []),
    ...(hasOutputShown(run) ? [run.now() + OUTPUT_POLL_MS] : []),
    ...(lookedAt < monitorEnd && !proven ? [monitorEnd] : []),
  ];
  return times.length > 0 ? Math.min(...times) : undefined;
}

async function keepProbing(run: TaskRun): Promise<boolean> {
  const { template, probe } = run.task;
  if (!template.ready) return true;
  const { passed, output } = await probePort(run, template.ready.port, template.ready.http);
  const failed = { failures: (probe?.failures ?? 0) + 1, output };
  if (passed) {
    if (probe) await run.record({ probe: undefined });
  } else if (failed.failures < FAILURES_ALLOWED) await run.record({ probe: failed });
  else {
    const message = `failed its readiness check ${FAILURES_ALLOWED} times: ${output}`;
    await run.end({ kind: "unhealthy", message }, { probe: failed, lastLogs: await readLastLogs(run) });
  }
  return passed;
}
