import type { Task } from "@baton/core";
import { EDGE_LEASE_MS } from "@baton/store";
import { TaskRun } from "./task-run.ts";

type Drain = NonNullable<Task["drain"]>;

export const noteDrain = (run: TaskRun, changes: Partial<Drain>): Promise<void> =>
  run.record({ drain: { ...run.task.drain!, ...changes } });

/** While Redis was away no edge could learn of the drain, so they get a lease period after its return. */
export async function drainDeadline({ store, task }: TaskRun): Promise<number> {
  const { drainTimeoutMs } = task.stop!;
  const deadline = task.drain!.since + drainTimeoutMs;
  if (store.now() < deadline) return deadline;
  return Math.max(deadline, (await store.presence.redisUpSince()) + Math.min(drainTimeoutMs, EDGE_LEASE_MS));
}
