// Figures for people and for Prometheus. No decision depends on them.

/** The upper ends of the latency histogram's buckets. They are part of the stored format. */
export const latencyBoundsMs = [1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000];

/** The HTTP requests of one service, each counted once, when its answer begins or its client leaves. */
export interface TrafficCounts {
  /** By class, 1xx to 5xx. */
  statuses: number[];
  /** Each 5xx, and each other answer that the task broke off. */
  errors: number;
  /** How many waited up to each of `latencyBoundsMs` and longer than the one before. The last waited longer than all. */
  latency: number[];
  latencySumMs: number;
}

/** A service's counts from the moment `at` until they next changed. */
export interface ReplicaCount {
  at: number;
  ready: number;
  wanted: number;
}

export const noTraffic = (): TrafficCounts => ({
  statuses: [0, 0, 0, 0, 0],
  errors: 0,
  latency: [...latencyBoundsMs.map(() => 0), 0],
  latencySumMs: 0,
});

/** Runs for every request, so it makes no object. */
export function countRequest(counts: TrafficCounts, status: number, waitedMs: number): void {
  let bucket = 0;
  while (bucket < latencyBoundsMs.length && waitedMs > latencyBoundsMs[bucket]!) bucket++;
  counts.latency[bucket]!++;
  counts.latencySumMs += waitedMs;
  counts.statuses[Math.max(1, Math.min(5, Math.floor(status / 100))) - 1]!++;
  if (status >= 500) counts.errors++;
}

export const requestsIn = ({ statuses }: TrafficCounts): number => statuses.reduce((sum, count) => sum + count, 0);

/** The wait that `share` of the requests stayed under, taking those in a bucket to be evenly spread. */
export function latencyQuantileMs(counts: TrafficCounts, share: number): number | undefined {
  let rank = share * requestsIn(counts);
  if (rank === 0) return undefined;
  for (const [bucket, upper] of latencyBoundsMs.entries()) {
    const count = counts.latency[bucket]!;
    const lower = latencyBoundsMs[bucket - 1] ?? 0;
    if (rank <= count) return lower + ((upper - lower) * rank) / count;
    rank -= count;
  }
  return latencyBoundsMs.at(-1);
}

/** Names the counts of the calls from one service to another. No service has a `>` in its name. */
export const linkKey = (caller: string, callee: string): string => `${caller}>${callee}`;

/** Names the part of a service's own counts that are calls, whoever made them. The rest came from outside. */
export const callsKey = (callee: string): string => linkKey("", callee);

export interface ServicePair {
  caller: string;
  callee: string;
}

/** The inverse of `linkKey`. Nothing, for any other key. */
export function pairOf(key: string): ServicePair | undefined {
  const [caller, callee] = key.split(">");
  return caller && callee ? { caller, callee } : undefined;
}
