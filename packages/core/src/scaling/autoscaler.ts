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
 * a window of a burst, never without a whole window of data, and only to the most that half a window has needed.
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
  const needed = Math.max(steady, clamp(replicasFor(demand.burst)));
  if (panicUntil !== undefined) return { replicas: Math.max(current, needed), panicUntil };
  if (needed >= current || now - demand.since < windowMs) return { replicas: Math.max(current, steady) };

  const surplus = { since: before.surplus?.since ?? now, needed: Math.max(needed, before.surplus?.needed ?? 0) };
  return now - surplus.since >= windowMs / 2 ? { replicas: clamp(surplus.needed) } : { replicas: current, surplus };
}
