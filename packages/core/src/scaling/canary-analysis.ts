import type { Tally } from "../model/routes.ts";
import type { Canary } from "../model/spec.ts";

/** Smaller differences in latency are noise, whatever their ratio. */
const LATENCY_FLOOR_MS = 5;

export function sumTallies(tallies: Tally[]): Tally {
  const total = (key: keyof Tally): number => tallies.reduce((sum, tally) => sum + tally[key], 0);
  return { requests: total("requests"), errors: total("errors"), waitedMs: total("waitedMs") };
}

const share = ({ requests, errors }: Tally): number => (requests > 0 ? errors / requests : 0);
const percent = (ratio: number): string => `${Math.round(ratio * 1000) / 10}%`;

export function errorRateFailure(
  { minRequests, maxErrorRatio }: Canary,
  canary: Tally,
  stable: Tally,
): string | undefined {
  if (canary.requests < minRequests || share(canary) - share(stable) <= maxErrorRatio + Number.EPSILON)
    return undefined;
  return `the canary failed ${canary.errors} of ${canary.requests} requests (${percent(share(canary))}), the old version ${percent(share(stable))}`;
}

/** For the end of a step alone: a cold start would fail a canary that was judged on its first answers. */
export function latencyFailure(
  { minRequests, maxLatencyRatio }: Canary,
  canary: Tally,
  stable: Tally,
): string | undefined {
  if (!maxLatencyRatio || Math.min(canary.requests, stable.requests) < Math.max(1, minRequests)) return undefined;
  const [own, old] = [canary.waitedMs / canary.requests, stable.waitedMs / stable.requests];
  if (own <= old * maxLatencyRatio || own - old < LATENCY_FLOOR_MS) return undefined;
  return `the canary answers in ${Math.round(own)} ms on average, the old version in ${Math.round(old)} ms`;
}
