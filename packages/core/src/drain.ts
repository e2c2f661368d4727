import type { LiveEdge } from "./model/routes.ts";
import type { Task } from "./model/task.ts";
import { plural } from "./words.ts";

/** How long open streams may keep held requests waiting for the next task. */
export const STREAM_GRACE_MS = 2000;

export interface DrainState {
  /** Unset when every edge has confirmed and nothing is in flight. */
  waitingFor?: string;
  /** All that is left are upgrades, event streams and TCP connections. */
  streamsOnly: boolean;
  /** Whether requests wait at an edge for this task's successor. */
  isHolding: boolean;
}

/**
 * Guarantee 2: what the live edges say of a task that the table of `tableVersion` no longer has.
 * The requests in flight to the tasks of `alongside` count as its own.
 */
export function drainState(task: Task, tableVersion: number, edges: LiveEdge[], alongside: Task[] = []): DrainState {
  const tasks = [task, ...alongside];
  const isHolding = edges.some(({ held }) => tasks.some(({ service }) => (held[service] ?? 0) > 0));
  const behind = edges.find(({ applied }) => applied < tableVersion);
  if (behind) return { waitingFor: `the edge ${behind.id} has not confirmed`, streamsOnly: false, isHolding };
  const count = (kind: "total" | "streams"): number =>
    edges
      .flatMap(({ inFlight }) => tasks.map(({ id }) => inFlight[id]?.[kind] ?? 0))
      .reduce((sum, one) => sum + one, 0);
  const [total, streams] = [count("total"), count("streams")];
  if (total === 0) return { streamsOnly: false, isHolding };
  const streamsOnly = streams === total;
  return {
    waitingFor: streamsOnly ? `${plural(total, "stream")} open` : `${plural(total, "request")} in flight`,
    streamsOnly,
    isHolding,
  };
}
