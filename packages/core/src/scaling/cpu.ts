import type { Load } from "../model/routes.ts";
import type { CpuSample } from "../model/task.ts";
import { burstWindowMs } from "./load-meter.ts";

export const cpuSampleEveryMs = (windowMs: number): number => Math.max(burstWindowMs(windowMs), windowMs / 20);

/** Adds a sample, and drops those that the window no longer needs. */
export function withCpuSample(samples: CpuSample[], sample: CpuSample, windowMs: number): CpuSample[] {
  const first = samples.findLastIndex(({ at }) => at <= sample.at - windowMs);
  return [...samples.slice(Math.max(0, first)), sample];
}

/** Cores in use by all of a service's tasks, or nothing if any of them has not been measured lately. */
export function cpuLoad(tasks: CpuSample[][], windowMs: number, now: number): Load | undefined {
  const isFresh = (samples: CpuSample[]): boolean =>
    samples.length > 1 && now - samples.at(-1)!.at < 3 * cpuSampleEveryMs(windowMs);
  if (tasks.length === 0 || !tasks.every(isFresh)) return undefined;
  const spans = tasks.map((samples) => ({ first: samples[0]!, previous: samples.at(-2)!, last: samples.at(-1)! }));
  // A young task counts for the part of the window that it has run, or its load would be counted twice.
  const longest = Math.max(...spans.map(({ first, last }) => last.at - first.at));
  return {
    mean: spans.reduce((sum, { first, last }) => sum + (last.usedMs - first.usedMs) / longest, 0),
    burst: spans.reduce(
      (sum, { previous, last }) => sum + (last.usedMs - previous.usedMs) / (last.at - previous.at),
      0,
    ),
    since: Math.min(...spans.map(({ first }) => first.at)),
  };
}
