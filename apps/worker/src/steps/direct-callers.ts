// The part of a drain that no edge can report on.
import { hasOutlivedLoss, isOnHold, servicesCalledFrom, type ServiceVips } from "@baton/core";
import { EngineError } from "@baton/engine";
import { claims, nodes, routes, services, vips } from "@baton/store";
import { servedIn } from "../calls/record.ts";
import { setNames } from "../containers/names.ts";
import type { DueTime } from "../context.ts";
import { drainDeadline, noteDrain } from "./drain-record.ts";
import { isRunning } from "./observe.ts";
import { TaskRun } from "./task-run.ts";

const RULES_POLL_MS = 50;
/** Nothing shows when a name has left every resolver, or when the last caller who got it has connected. */
const NAME_LINGER_MS = 250;
/** TCP repeats a lost first packet after this long, and later by as much again as it has already waited. */
const FIRST_RETRANSMIT_MS = 1000;

/** Waits for the callers that no edge sees: those that resolve the task's own address, or that a kernel sends to it. */
export async function awaitDirectCallers(run: TaskRun): Promise<DueTime> {
  const { wiring, ending, template, vipBridges = [] } = run.task;
  const { hasPeers, hasDirectCallers } = run.service.target;
  const mayBeCalled = wiring.movesNames || hasPeers || (await hasNewPeer(run));
  if (!mayBeCalled || (ending && !isRunning(await run.inspect()))) return undefined;
  if (run.task.drain!.callersDoneAt === undefined) {
    const rules = await rulesOfService(run);
    const isInRules = rules.some(({ tasks }) => tasks.includes(run.task.id)) || (await mayHaveForgottenRules(run));
    if (isInRules && run.now() < (await drainDeadline(run))) return run.now() + RULES_POLL_MS;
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
    await noteDrain(run, { callersDoneAt: run.now() + retriesMs + NAME_LINGER_MS });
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
