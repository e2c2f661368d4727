// A draining task may be answering a request that waits for a call back to its own service. That call is held, since
// the edge reaches no ready task, so the drain would wait for itself. The edges are then told to let such calls through.
import { type LiveEdge, servicesDownstream, type Task, type Unblock } from "@baton/core";
import { routes } from "@baton/store";
import { TaskRun } from "../steps/task-run.ts";

const FIRST_UNBLOCK_MS = 500;

/** Each round lets only the calls held at that moment through. The rounds thin out, so that the drain can end. */
export function nextUnblock({ task }: TaskRun, edges: LiveEdge[], alongside: Task[]): Unblock | undefined {
  const { since, unblock } = task.drain!;
  const others = [...new Set(alongside.map(({ service }) => service))];
  const downstream = [task.service, ...others].flatMap((service) => servicesDownstream(service, edges));
  const callers = [...new Set([...downstream, ...others])];
  if (!callers.includes(task.service)) return undefined;
  return { at: unblock ? since + 2 * (unblock.at - since) : since + FIRST_UNBLOCK_MS, callers };
}

/** The table that edges must confirm: after a round, one that has it. Nothing, while the planner has yet to write it. */
export async function tableToConfirm({ store, task }: TaskRun): Promise<number | undefined> {
  const { tableVersion, unblock } = task.drain!;
  if (!unblock) return tableVersion;
  const { document, version } = await store.documents.getVersioned(routes, task.service);
  return document?.calls && (document.calls.unblock?.at ?? 0) < unblock.at
    ? undefined
    : Math.max(version, tableVersion);
}
