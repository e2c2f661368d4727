import type { Task } from "@baton/api/client";

/** A pause this short does not split one change into two. */
const QUIET_MS = 20_000;
const SHORTEST_WINDOW_MS = 10_000;

export const phases = ["preparing", "starting", "ready", "draining", "stopping"] as const;

export interface Span {
  from: number;
  to: number;
}

export interface Lifetime extends Span {
  task: Task;
  phases: (Span & { phase: (typeof phases)[number] })[];
}

export interface Lane {
  slot: string;
  /** Tasks that overlap in time are on different rows. */
  rows: Lifetime[][];
  newest: Task;
}

/** A phase lasts until the next one that the task reached. `to` is Infinity until the task has ended. */
export function lifetimeOf(task: Task): Lifetime {
  const from = Date.parse(task.createdAt);
  const to = task.endedAt === undefined ? Infinity : Math.max(from, Date.parse(task.endedAt));
  const beginnings = [task.createdAt, task.startedAt, task.readyAt, task.drainingAt, task.signalledAt];
  const lifetime: Lifetime = { task, from, to, phases: [] };
  for (const [index, at] of beginnings.entries()) {
    const last = lifetime.phases.at(-1);
    const began = Math.max(Date.parse(at ?? ""), last?.from ?? from);
    // Skip phases that begin after the end: a crashed task is still marked as drained and signalled afterwards.
    if (Number.isNaN(began) || began > to) continue;
    if (last) last.to = began;
    lifetime.phases.push({ phase: phases[index]!, from: began, to });
  }
  return lifetime;
}

/** The times that count as a change: every phase but `ready`, a task's end, and a canary task's whole lifetime. */
const activityOf = ({ task, phases: spans, to }: Lifetime): Span[] => [
  ...spans.filter(({ phase }) => phase !== "ready" || task.slot.startsWith("canary-")),
  ...(to === Infinity ? [] : [{ from: to, to }]),
];

/** The last stretch of activity, but not from before the newest release began, with a margin on each side. */
export function latestChange(lifetimes: Lifetime[], now: number): Span {
  let change = { from: now, to: -Infinity };
  for (const { from, to } of lifetimes.flatMap(activityOf).toSorted((a, b) => a.from - b.from)) {
    change = from > change.to + QUIET_MS ? { from, to } : { from: change.from, to: Math.max(change.to, to) };
  }
  const newest = Math.max(...lifetimes.map(({ task }) => task.release));
  const released = Math.min(...lifetimes.filter(({ task }) => task.release === newest).map(({ from }) => from));
  const from = Math.min(now, Math.max(change.from, released));
  const length = Math.max(SHORTEST_WINDOW_MS, Math.min(now, change.to) - from);
  return { from: from - length * 0.08, to: from + length * 1.08 };
}

/** `lifetimes` must be sorted by slot and then by age, as the API lists tasks. */
export function lanesOf(lifetimes: Lifetime[], window: Span): Lane[] {
  const lanes = new Map<string, Lane>();
  for (const lifetime of lifetimes.filter(({ from, to }) => to > window.from && from < window.to)) {
    const { task } = lifetime;
    const lane = lanes.get(task.slot) ?? { slot: task.slot, rows: [], newest: task };
    lanes.set(task.slot, lane);
    if (task.endedAt === undefined || lane.newest.endedAt !== undefined) lane.newest = task;
    const row = lane.rows.find((others) => others.at(-1)!.to <= lifetime.from);
    if (row) row.push(lifetime);
    else lane.rows.push([lifetime]);
  }
  return [...lanes.values()];
}

const tickSeconds = [2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600];

/** At most about `most` round times within the window. */
export function ticksIn({ from, to }: Span, most: number): number[] {
  const least = (to - from) / most / 1000;
  const step = 1000 * (tickSeconds.find((seconds) => seconds >= least) ?? Math.ceil(least / 3600) * 3600);
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, index) => (first + index) * step);
}
