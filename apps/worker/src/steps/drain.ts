import { drainState, type DrainState, hasOutlivedLoss, isAdopting, type LiveEdge, STREAM_GRACE_MS } from "@baton/core";
import { EDGE_LEASE_MS, taskItem } from "@baton/store";
import { jointDrainOf } from "../calls/joint-drain.ts";
import { nextUnblock, tableToConfirm } from "../calls/unblock.ts";
import type { DueTime } from "../context.ts";
import { awaitDirectCallers } from "./direct-callers.ts";
import { drainDeadline, noteDrain } from "./drain-record.ts";
import { stopContainer } from "./stop-after-exit.ts";
import type { TaskRun } from "./task-run.ts";

/** An edge that has died sends no report, so its lease is looked at on a timer. */
const RECHECK_MS = 1000;

/** Guarantee 2. The planner took the task out of the table in the write that asked for this stop. */
export async function drain(run: TaskRun): Promise<DueTime> {
  // After lost writes, edges keep their own routes for a service until its planner has gone on.
  if (isAdopting(run.service)) return run.now() + RECHECK_MS;
  if (!run.task.drain) {
    const tableVersion = await run.store.presence.tableVersion();
    await run.record({ state: "draining", drain: { since: run.now(), tableVersion } });
  }
  const edgeWait = await awaitEdges(run);
  // Removing its names disconnects the task for a moment, so that waits until it has no request in flight.
  const nameWait = edgeWait === undefined || run.task.ending ? await awaitDirectCallers(run) : undefined;
  const waits = [edgeWait, nameWait].filter((time) => time !== undefined);
  if (waits.length > 0) return Math.min(...waits);
  // Its replacement may be waiting, so the engine is asked while the decision to signal is stored.
  const [container] = await Promise.all([run.inspect(), run.record({ state: "stopping" })]);
  return stopContainer(run, container);
}

async function awaitEdges(run: TaskRun): Promise<DueTime> {
  const { store, task } = run;
  if (task.template.routedPorts.length === 0 && !task.vipBridges && !run.service.target.hasVip) return undefined;
  const drain = task.drain!;
  const joint = await jointDrainOf(run);
  const tableVersion = Math.max((await tableToConfirm(run)) ?? Infinity, joint.tableVersion);
  let edges: LiveEdge[] = [];
  const look = async (): Promise<DrainState> =>
    drainState(task, tableVersion, (edges = await store.presence.edges()), joint.tasks);
  let state = await look();
  // Most are done at the first look, and asking to be woken would cost them another work item.
  if (state.waitingFor) state = await store.dueTimes.awaitEdges(taskItem(task)).then(look);
  const { waitingFor, streamsOnly, isHolding } = state;
  if (!waitingFor) return awaitForgottenEdges(run);

  const now = run.now();
  const streamsOnlySince = streamsOnly ? (drain.streamsOnlySince ?? now) : undefined;
  const streamsEnd = isHolding && streamsOnlySince !== undefined ? streamsOnlySince + STREAM_GRACE_MS : Infinity;
  const deadline = Math.min(streamsEnd, await drainDeadline(run));
  if (now >= deadline) return awaitForgottenEdges(run);
  // Most drains end within a moment, and then the counts are not worth a write each.
  const isNews = waitingFor !== drain.waitingFor && now - drain.since >= RECHECK_MS;
  if (isNews || streamsOnlySince !== drain.streamsOnlySince) await noteDrain(run, { waitingFor, streamsOnlySince });
  const unblock = isHolding && !streamsOnly ? nextUnblock(run, edges, joint.tasks) : undefined;
  if (unblock && unblock.at <= now) await noteDrain(run, { unblock: { ...unblock, at: now } });
  return Math.min(deadline, now + RECHECK_MS, unblock && unblock.at > now ? unblock.at : Infinity);
}

/** Leases are lost with the rest of the store, so every edge gets a lease period in which to take a new one. */
async function awaitForgottenEdges(run: TaskRun): Promise<DueTime> {
  if (!hasOutlivedLoss(run.task)) return undefined;
  const end = Math.min((await run.store.presence.redisUpSince()) + EDGE_LEASE_MS, await drainDeadline(run));
  return end > run.now() ? end : undefined;
}
