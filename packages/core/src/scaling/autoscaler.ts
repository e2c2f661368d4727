import type { Load } from "../model/routes.ts";
import type { ReplicaDecision } from "../model/service.ts";
import type { Autoscale } from "../model/spec.ts";

/** A burst is a short-window load this many times what the present replicas are meant to carry. */
const BURST_FACTOR = 1.5;
/** Sums of rounded means must not add a replica by a hair. */
const TOLERANCE = 0.01;

/** A load in replicas: 2.5 is what two and a half replicas are meant to carry. */
export type Demand = Pick<Load, "mean" | "burst" | "since">;

const replicasFor = (demand: number): number => Math.ceil(demand - TOLERANCE);

/**
 * How many replicas a service should have while it is awake. It grows at once and shrinks with care: never within
 * a window of a burst, never without a whole window of data, and only to what the window's busiest moment needed.
 */
export function autoscale(
  { min, max, windowMs }: Autoscale,
  before: ReplicaDecision,
  demand: Demand | undefined,
  now: number,
): ReplicaDecision {
  const clamp = (count: number): number => Math.min(max, Math.max(1, min, count));
  const current = clamp(before.replicas);
  if (!demand) return { replicas: current, panicUntil: before.panicUntil };

  const isBurst = demand.burst >= current * BURST_FACTOR;
  const lastPanic = (before.panicUntil ?? 0) > now ? before.panicUntil : undefined;
  const panicUntil = isBurst ? now + windowMs : lastPanic;
  const steady = clamp(replicasFor(demand.mean));
  const peak = clamp(replicasFor(demand.burst));
  const grown = Math.max(current, steady, panicUntil === undefined ? 0 : peak);
  if (peak >= current || grown > current) return { replicas: grown, panicUntil };

  const surplus = { since: before.surplus?.since ?? now, needed: Math.max(peak, before.surplus?.needed ?? 0) };
  const mayShrink = panicUntil === undefined && now - Math.max(surplus.since, demand.since) >= windowMs;
  return mayShrink ? { replicas: clamp(Math.max(steady, surplus.needed)) } : { replicas: current, panicUntil, surplus };
}
