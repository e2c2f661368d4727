import {
  drainState,
  type DrainState,
  hasOutlivedLoss,
  isAdopting,
  isOnHold,
  type LiveEdge,
  servicesCalledFrom,
  type ServiceVips,
  STREAM_GRACE_MS,
  type Task,
} from "@baton/core";
import { EngineError } from "@baton/engine";
import { claims, EDGE_LEASE_MS, nodes, routes, services, taskItem, vips } from "@baton/store";
import { servedIn } from "../calls/record.ts";
import { nextUnblock, tableToConfirm } from "../calls/unblock.ts";
import { setNames } from "../containers/names.ts";
import type { DueTime } from "../context.ts";
import { isRunning } from "./observe.ts";
import { stopContainer } from "./stop-after-exit.ts";
import type { TaskRun } from "./task-run.ts";

/** An edge that has died sends no report, so its lease is looked at on a timer. */
const RECHECK_MS = 1000;
const RULES_POLL_MS = 50;
/** Nothing shows when a name has left every resolver, or when the last caller who got it has connected. */
const NAME_LINGER_MS = 250;
/** TCP repeats a lost first packet after this long, and later by as much again as it has already waited. */
const FIRST_RETRANSMIT_MS = 1000;

type Drain = NonNullable<Task["drain"]>;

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

const note = (run: TaskRun, changes: Partial<Drain>): Promise<void> =>
  run.record({ drain: { ...run.task.drain!, ...changes } });

/** Waits for the callers that no edge sees: those that resolve the task's own address, or that a kernel sends to it. */
async function awaitDirectCallers(run: TaskRun): Promise<DueTime> {
  const { wiring, ending, template, vipBridges = [] } = run.task;
  const { hasPeers, hasDirectCallers } = run.service.target;
  const mayBeCalled = wiring.movesNames || hasPeers || (await hasNewPeer(run));
  if (!mayBeCalled || (ending && !isRunning(await run.inspect()))) return undefined;
  if (run.task.drain!.callersDoneAt === undefined) {
    const rules = await rulesOfService(run);
    const isInRules = rules.some(({ tasks }) => tasks.includes(run.task.id)) || (await mayHaveForgottenRules(run));
    if (isInRules && run.now() < (await timeoutOf(run))) return run.now() + RULES_POLL_MS;
    const hasNames = wiring.movesNames && (vipBridges.length < template.networks.length || hasDirectCallers);
    if (!hasNames && rules.every(({ edgePorts }) => edgePorts.length > 0)) return undefined;
    const begunAt = run.now();
    // A refusal must not keep the task alive: its names go with its exit anyway.
    if (hasNames)
      await setNames(run, { named: false }).catch((error: unknown) => {
        if (!(error instanceof EngineError && error.kind === "refused")) throw error;
      });
    // A caller that dialled while it was disconnected will retry, so wait for that, unless no other task is ready.
    const retriesMs = run.service.status?.ready ? FIRST_RETRANSMIT_MS + Math.min(run.now() - begunAt, 2000) : 0;
    await note(run, { callersDoneAt: run.now() + retriesMs + NAME_LINGER_MS });
  }
  const end = run.task.drain!.callersDoneAt!;
  return end > run.now() ? end : undefined;
}

/** A release that adds a caller may start it before this service gets the target that says so. */
async function hasNewPeer({ store, task }: TaskRun): Promise<boolean> {
  if (!task.vipBridges) return false;
  const own = new Set(task.template.networks.map(({ name }) => name));
  return (await store.documents.list(services)).some(
    ({ name, target }) =>
      name !== task.service && target.spec.template.networks.some((network) => own.has(network.name)),
  );
}

/** On the nodes that answer. No worker can change the others'. */
async function rulesOfService({ store: { documents, connection }, task }: TaskRun): Promise<ServiceVips[]> {
  const [all, allNodes] = await Promise.all([documents.list(vips), documents.list(nodes)]);
  return all
    .filter(
      (one) =>
        !isOnHold(one, connection.generation) && allNodes.some(({ id, state }) => id === one.node && state === "ready"),
    )
    .flatMap((one) => one.services[task.service] ?? []);
}

/** After lost writes a node still has its rules, and the store learns of them only from that node's next sync. */
async function mayHaveForgottenRules({ store: { documents, connection }, task }: TaskRun): Promise<boolean> {
  if (!hasOutlivedLoss(task)) return false;
  const [all, allNodes, table, allClaims, allServices] = await Promise.all([
    documents.list(vips),
    documents.list(nodes),
    documents.list(routes),
    documents.list(claims),
    documents.list(services),
  ]);
  const state = {
    routes: table.filter(({ service }) => service === task.service),
    claims: allClaims,
    services: allServices,
  };
  return allNodes.some((node) => {
    const served = servedIn(
      all.find((one) => one.node === node.id),
      connection.generation,
    );
    return (
      node.state === "ready" &&
      !node.vipProblem &&
      !served[task.service] &&
      servicesCalledFrom(node, state, []).length > 0
    );
  });
}

async function awaitEdges(run: TaskRun): Promise<DueTime> {
  const { store, task } = run;
  if (task.template.routedPorts.length === 0 && !task.vipBridges && !run.service.target.hasVip) return undefined;
  const drain = task.drain!;
  const tableVersion = (await tableToConfirm(run)) ?? Infinity;
  let edges: LiveEdge[] = [];
  const look = async (): Promise<DrainState> => drainState(task, tableVersion, (edges = await store.presence.edges()));
  let state = await look();
  // Most are done at the first look, and asking to be woken would cost them another work item.
  if (state.waitingFor) state = await store.schedule.awaitEdges(taskItem(task)).then(look);
  const { waitingFor, streamsOnly, isHolding } = state;
  if (!waitingFor) return awaitForgottenEdges(run);

  const now = run.now();
  const streamsOnlySince = streamsOnly ? (drain.streamsOnlySince ?? now) : undefined;
  const streamsEnd = isHolding && streamsOnlySince !== undefined ? streamsOnlySince + STREAM_GRACE_MS : Infinity;
  const deadline = Math.min(streamsEnd, await timeoutOf(run));
  if (now >= deadline) return awaitForgottenEdges(run);
  // Most drains end within a moment, and then the counts are not worth a write each.
  const isNews = waitingFor !== drain.waitingFor && now - drain.since >= RECHECK_MS;
  if (isNews || streamsOnlySince !== drain.streamsOnlySince) await note(run, { waitingFor, streamsOnlySince });
  const unblock = isHolding && !streamsOnly ? nextUnblock(run, edges) : undefined;
  if (unblock && unblock.at <= now) await note(run, { unblock: { ...unblock, at: now } });
  return Math.min(deadline, now + RECHECK_MS, unblock && unblock.at > now ? unblock.at : Infinity);
}

/** Leases are lost with the rest of the store, so every edge gets a lease period in which to take a new one. */
async function awaitForgottenEdges(run: TaskRun): Promise<DueTime> {
  if (!hasOutlivedLoss(run.task)) return undefined;
  const end = Math.min((await run.store.presence.redisUpSince()) + EDGE_LEASE_MS, await timeoutOf(run));
  return end > run.now() ? end : undefined;
}

/** While Redis was away no edge could learn of the drain, so they get a lease period after its return. */
async function timeoutOf({ store, task }: TaskRun): Promise<number> {
  const { drainTimeoutMs } = task.stop!;
  const deadline = task.drain!.since + drainTimeoutMs;
  if (store.now() < deadline) return deadline;
  return Math.max(deadline, (await store.presence.redisUpSince()) + Math.min(drainTimeoutMs, EDGE_LEASE_MS));
}
