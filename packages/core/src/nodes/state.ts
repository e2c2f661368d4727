import type { Node } from "../model/node.ts";

const UNREACHABLE_AFTER_MS = 6000;
export const LOST_AFTER_MS = 15_000;

export interface NodeLastSeen {
  byWorker?: number;
  byEdge?: number;
  /** When Baton began to watch the node. Time before that does not count as the node being silent. */
  since: number;
}

/** A node's state improves only when it is reached, and worsens only after it was silent while being watched. */
export function nodeState(
  before: Node["state"],
  { byWorker = 0, byEdge = 0, since }: NodeLastSeen,
  now: number,
): Node["state"] {
  if (now - byWorker < UNREACHABLE_AFTER_MS) return "ready";
  if (now - Math.max(byWorker, byEdge, since) >= LOST_AFTER_MS) return "lost";
  if (before === "lost") return now - byEdge < UNREACHABLE_AFTER_MS ? "unreachable" : "lost";
  return now - since >= UNREACHABLE_AFTER_MS ? "unreachable" : before;
}
