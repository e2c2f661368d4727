import { latencyQuantileMs, noTraffic, requestsIn, type TrafficCounts } from "@baton/core";
import { replicaCountsOf, type Store, TRAFFIC_STEP_MS } from "@baton/store";
import type { Traffic } from "../schemas/insights.ts";
import { timeOf } from "./basics.ts";

const MAX_STEPS = 180;
/** The edges add a step just after it has ended. */
const SETTLING_MS = 1000;

export const sumOf = (all: TrafficCounts[]): TrafficCounts =>
  all.reduce(
    (sum, counts) => ({
      statuses: sum.statuses.map((count, index) => count + counts.statuses[index]!),
      errors: sum.errors + counts.errors,
      latency: sum.latency.map((count, index) => count + counts.latency[index]!),
      latencySumMs: sum.latencySumMs + counts.latencySumMs,
    }),
    noTraffic(),
  );

export function figuresOf(counts: TrafficCounts): Traffic["total"] {
  const requests = requestsIn(counts);
  const [informational = 0, ok = 0, redirected = 0, refused = 0, failed = 0] = counts.statuses;
  const quantile = (share: number): number => Number(latencyQuantileMs(counts, share)!.toPrecision(3));
  return {
    requests,
    statuses: { "1xx": informational, "2xx": ok, "3xx": redirected, "4xx": refused, "5xx": failed },
    errors: counts.errors,
    latencyMs: requests > 0 ? { p50: quantile(0.5), p95: quantile(0.95), p99: quantile(0.99) } : undefined,
  };
}

/** The end of the last step that the edges have added. */
export const lastStepEnd = (now: number, stepMs: number): number => Math.floor((now - SETTLING_MS) / stepMs) * stepMs;

export async function viewTraffic(store: Store, service: string, minutes: number): Promise<Traffic> {
  const [now, spanMs] = [store.now(), minutes * 60_000];
  const stepMs = Math.ceil(spanMs / TRAFFIC_STEP_MS / MAX_STEPS) * TRAFFIC_STEP_MS;
  const count = Math.floor(spanMs / stepMs);
  const to = lastStepEnd(now, stepMs);
  const from = to - count * stepMs;
  const [series, journal] = await Promise.all([
    store.traffic.series(service, from, to),
    store.journals.read(replicaCountsOf(service)),
  ]);
  const parts = Array.from({ length: count }, (): TrafficCounts[] => []);
  for (const [at, counts] of series) parts[Math.floor((at - from) / stepMs)]!.push(counts);
  const changes = journal.map(({ entry }) => entry);
  const inForce = changes.findLastIndex(({ at }) => at <= from);
  return {
    service,
    now: timeOf(now),
    stepSeconds: stepMs / 1000,
    steps: parts.map((all, index) => ({ at: timeOf(from + index * stepMs), ...figuresOf(sumOf(all)) })),
    total: figuresOf(sumOf([...series.values()])),
    replicas: changes.slice(Math.max(0, inForce)).map((change) => ({ ...change, at: timeOf(change.at) })),
  };
}
