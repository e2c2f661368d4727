import { callNetworksOf, isOnHold, vipBridgeName } from "@baton/core";
import { type Attachment, EngineError } from "@baton/engine";
import { nodes, routes } from "@baton/store";
import { TaskRun } from "../steps/task-run.ts";

/** An edge that has not opened a service's port by then is not waited for. */
const EDGE_TIMEOUT_MS = 5000;

/** How a new task's container is set up for calls. */
export interface CallSetup {
  /** The bridges on which a VIP has its service's names. */
  vipBridges?: string[];
  /** The bridges that it joins beside its overlays, to reach other services' VIPs. */
  attachments: Attachment[];
}

/**
 * Makes sure that every service which the task can call has its VIP, since a client may resolve a name only once.
 * Returns nothing while the node's edge has yet to take those calls: a connection made before then would bypass it.
 */
export async function prepareCalls({ context, store, task, node, service }: TaskRun): Promise<CallSetup | undefined> {
  const networks = callNetworksOf(task.template, []);
  if (networks.length === 0) return { attachments: [] };
  const served = await context.vips.reconcile();
  const bridges = networks.map(({ bridge }) => bridge.name);
  const callees = (await store.documents.list(routes)).filter(
    (entry) =>
      !isOnHold(entry, store.connection.generation) &&
      entry.calls?.networks.some(({ bridge }) => bridges.includes(bridge.name)),
  );

  // On an overlay a task cannot fall back to its own names, since the other tasks of that service have none.
  const unserved = callees.find(
    ({ service: name, calls }) =>
      calls!.networks.some(({ overlay }) => overlay) && (served[name]?.problem || !served[name]),
  );
  const problem =
    unserved && (served[unserved.service]?.problem ?? (await store.documents.get(nodes, node.id))?.vipProblem);
  if (problem) throw new EngineError("refused", `${unserved.service} can have no address there: ${problem}`);

  const bypassed = callees.some(({ service: name }) => served[name]?.edgePorts.length === 0);
  if (bypassed && store.now() < task.createdAt + EDGE_TIMEOUT_MS) {
    if ((await store.presence.edges()).some(({ host, callPorts }) => host === node.host && callPorts)) return undefined;
  }
  // A standby that only pulls its image must not put the present VIP on the networks of the next version.
  const takesCalls = service.target.hasVip && !task.run && task.standby?.reusable !== false;
  const own = takesCalls ? bridges.filter((name) => served[task.service]?.addresses[name]) : [];
  const added = networks.filter(
    ({ bridge, overlay }) =>
      overlay &&
      bridge.name === vipBridgeName(overlay) &&
      Object.values(served).some(({ addresses }) => addresses[bridge.name]),
  );
  return {
    vipBridges: own.length > 0 ? own : undefined,
    attachments: added.map(({ bridge }) => ({ network: bridge.name, aliases: [] })),
  };
}
