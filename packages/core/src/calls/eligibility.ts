// Which services get a VIP, and on which nodes.
import type { Node } from "../model/node.ts";
import type { ServiceRoutes } from "../model/routes.ts";
import type { Claims, Service } from "../model/service.ts";
import { ServiceSpec } from "../model/spec.ts";
import { Template } from "../model/template.ts";
import { writesData } from "../placement/data.ts";
import { callNetworksOf } from "./networks.ts";

/** A job takes no calls. A database with one task is faster called directly, and keeps its address anyway. */
export function mayHaveVip({ template, job, mode, autoscale, endpointMode }: ServiceSpec, replicas: number): boolean {
  const isSingleWriter = mode === "replicated" && !autoscale && replicas <= 1 && writesData(template);
  const hasFixedAddress = template.networks.some(({ address }) => address);
  const hasNetwork = template.networks.some(({ driver }) => !driver);
  return hasNetwork && !job && !isSingleWriter && !hasFixedAddress && endpointMode !== "dnsrr";
}

/** Why a node cannot pass calls through its edge. */
export function vipObstacle({ host, engine, vipProblem }: Node): string | undefined {
  if (host === undefined) return "Baton does not run on that host";
  return engine.routableContainers ? vipProblem : "its Docker is rootless or in a virtual machine";
}

const spansNodes = ({ networking }: Template): boolean => networking === "overlay" || networking === "both";

/**
 * On bridges each node decides for itself. On an overlay a name means the same on every node, so all must be able.
 * A service keeps its VIP when a remote node is added, since callers have resolved it: that node's kernel serves it.
 */
export function getsVip(spec: ServiceSpec, replicas: number, nodes: Node[], hadVip: boolean): boolean {
  if (!mayHaveVip(spec, replicas)) return false;
  if (!spansNodes(spec.template)) return hadVip || nodes.some((node) => !vipObstacle(node));
  return nodes.every((node) => (hadVip ? !node.vipProblem : !vipObstacle(node)));
}

/** The services that need VIPs on a node: those that a task there can call. `served` have them there already. */
export function servicesCalledFrom(
  node: Node,
  { routes, claims, services }: { routes: ServiceRoutes[]; claims: Claims[]; services: Service[] },
  served: string[],
): ServiceRoutes[] {
  const placed = new Set(claims.flatMap(({ service, nodes }) => (Object.keys(nodes).length > 0 ? service : [])));
  const here = new Set(claims.flatMap(({ service, nodes }) => (nodes[node.id] ? service : [])));
  const local = services.filter(({ name }) => here.has(name));
  const stacks = new Set(local.map(({ stack }) => stack));
  const bridges = new Set(
    local.flatMap(({ target }) => callNetworksOf(target.spec.template, []).map(({ bridge }) => bridge.name)),
  );
  return routes.filter(({ service, stack, calls }) => {
    if (!calls || !(stacks.has(stack) || calls.networks.some(({ bridge }) => bridges.has(bridge.name)))) return false;
    if (calls.networks.some(({ overlay }) => overlay))
      return node.overlay === true && (served.includes(service) || !node.vipProblem);
    return (served.includes(service) || !vipObstacle(node)) && (here.has(service) || !placed.has(service));
  });
}
