// Figures for people and for Prometheus. No decision depends on them.

/** The upper ends of the coarse buckets of latency, which Prometheus gets. They are part of the stored format. */
export const latencyBoundsMs = [1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000];

/** The middle of a bucket this wide is within 7% of any time in it. */
const WIDEST_BUCKET = 1.15;
const [SHORTEST_MS, LONGEST_MS] = [0.01, 3_600_000];

/** Each coarse bucket is cut into fine ones, from which percentiles are read. Their order is part of the stored format. */
const fineBoundsMs = [SHORTEST_MS, ...latencyBoundsMs, LONGEST_MS].flatMap((upper, index, all) => {
  const ratio = upper / (all[index - 1] ?? upper);
  const parts = Math.ceil(Math.log(ratio) / Math.log(WIDEST_BUCKET)) || 1;
  return Array.from({ length: parts }, (_, part) => upper / ratio ** ((parts - part - 1) / parts));
});

/** The last bucket also takes all longer times. */
function bucketOf(waitedMs: number): number {
  let low = 0;
  for (let high = fineBoundsMs.length - 1; low < high;) {
    const middle = (low + high) >> 1;
    if (waitedMs > fineBoundsMs[middle]!) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** For each coarse bucket, its first fine bucket and the one after its last. */
const coarseSpans = [...latencyBoundsMs, LONGEST_MS].map((upper, index) => ({
  start: index === 0 ? 0 : bucketOf(latencyBoundsMs[index - 1]!) + 1,
  end: bucketOf(upper) + 1,
}));

/** The HTTP requests of one service, each counted once, when its answer begins or its client leaves. */
export interface TrafficCounts {
  /** By class, 1xx to 5xx. */
  statuses: number[];
  /** Each 5xx, and each other answer that the task broke off. */
  errors: number;
  /** By fine bucket: how many waited up to its bound, and longer than the one before. */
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
  latency: fineBoundsMs.map(() => 0),
  latencySumMs: 0,
});

/** Runs for every request, so it makes no object. */
export function countRequest(counts: TrafficCounts, status: number, waitedMs: number): void {
  counts.latency[bucketOf(waitedMs)]!++;
  counts.latencySumMs += waitedMs;
  counts.statuses[Math.max(1, Math.min(5, Math.floor(status / 100))) - 1]!++;
  if (status >= 500) counts.errors++;
}

export const requestsIn = ({ statuses }: TrafficCounts): number => statuses.reduce((sum, count) => sum + count, 0);

/** The shortest wait that at least `share` of the requests did not exceed. */
export function latencyQuantileMs(counts: TrafficCounts, share: number): number | undefined {
  // Neither the share nor a count from `withCoarseLatency` is exact in binary.
  let rank = share * requestsIn(counts) - 1e-6;
  if (rank <= 0) return undefined;
  const bucket = counts.latency.findIndex((count) => (rank -= count) <= 0);
  const upper = fineBoundsMs.at(bucket)!;
  return Math.sqrt(upper * (fineBoundsMs[bucket - 1] ?? upper));
}

const sumIn = (latency: number[], { start, end }: { start: number; end: number }): number =>
  latency.slice(start, end).reduce((sum, count) => sum + count, 0);

/** How many waited up to each of `latencyBoundsMs` and longer than the one before. The last waited longer than all. */
export const coarseLatency = (latency: number[]): number[] =>
  coarseSpans.map((span) => Math.round(sumIn(latency, span)));

/** Adds the requests that were stored only in coarse buckets, as an earlier Baton's were, evenly over each bucket's times. */
export function withCoarseLatency(fine: number[], coarse: number[]): number[] {
  const latency = [...fine];
  for (const [index, span] of coarseSpans.entries()) {
    const unplaced = (coarse[index] ?? 0) - sumIn(fine, span);
    if (unplaced <= 0) continue;
    // Nothing says how far beyond the last bound they were.
    const end = index === latencyBoundsMs.length ? span.start + 1 : span.end;
    const lowerOf = (bucket: number): number => fineBoundsMs[bucket - 1] ?? 0;
    for (let bucket = span.start; bucket < end; bucket++)
      latency[bucket]! += (unplaced * (lowerOf(bucket + 1) - lowerOf(bucket))) / (lowerOf(end) - lowerOf(span.start));
  }
  return latency;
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
