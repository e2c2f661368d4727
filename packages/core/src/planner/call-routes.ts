// Guarantee 10: the part of a service's routes that is for calls from other services.
import { callNetworksOf } from "../calls/networks.ts";
import type { CallBackend, CallNetwork, CallRoutes } from "../model/calls.ts";
import type { ServiceRoutes } from "../model/routes.ts";
import { shortNameOf, type Task } from "../model/task.ts";
import type { PassView } from "./pass.ts";

const addressesOf = (task: Task): Record<string, string> => task.attached ?? task.addresses ?? {};

/** The VIP stays while any task depends on it for its names, even if the new target has no VIP. */
export function callRoutesOf(
  pass: PassView,
  routed: Task[],
  isCanary: (task: Task) => boolean,
): CallRoutes | undefined {
  const { target, spec, input } = pass;
  const templates = [
    ...(target.hasVip && !target.removing ? [spec.template] : []),
    ...pass.tasks.flatMap(({ vipBridges, template }) => (vipBridges ? template : [])),
  ];
  const own = [shortNameOf({ ...input.service, service: input.service.name }), input.service.name];
  const networks = new Map<string, CallNetwork>();
  for (const network of [...new Set(templates)].flatMap((template) => callNetworksOf(template, own))) {
    // Another service may be taking over its names, while its last calls still need the address.
    const names = target.removing || target.handedOver ? [] : network.names;
    if (!networks.has(network.bridge.name)) networks.set(network.bridge.name, { ...network, names });
  }
  if (networks.size === 0) return undefined;

  const backendOf = (task: Task): CallBackend => ({
    task: task.id,
    node: task.node,
    host: pass.node(task.node)?.host,
    addresses: addressesOf(task),
    canary: isCanary(task) || undefined,
  });
  const blocked = pass.tasks
    .filter(({ state, drain }) => state === "draining" && drain?.unblock)
    .toSorted((a, b) => b.drain!.unblock!.at - a.drain!.unblock!.at)[0];
  return {
    networks: [...networks.values()],
    backends: routed.map(backendOf),
    unblock: blocked && { ...blocked.drain!.unblock!, backend: backendOf(blocked) },
  };
}

/** By host id, the addresses of all its tasks, from which an edge tells who is calling. */
export function sourcesOf(pass: PassView): ServiceRoutes["sources"] {
  if (!pass.target.hasPeers) return undefined;
  const sources: Record<string, string[]> = {};
  for (const task of pass.tasksAndRuns) {
    const host = pass.node(task.node)?.host;
    if (host !== undefined) (sources[host] ??= []).push(...Object.values(addressesOf(task)));
  }
  return sources;
}
