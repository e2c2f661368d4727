import type { NodeSummary } from "../model/node.ts";
import type { NodeClaim } from "../model/service.ts";
import type { Placement } from "../model/spec.ts";
import type { Template } from "../model/template.ts";
import { plural } from "../words.ts";
import { addClaim, emptyClaim, fixedHostPorts, hostPortsClash } from "./claims.ts";
import { attributeOf } from "./constraints.ts";

export interface PlacementRequest<Node extends NodeSummary> {
  template: Template;
  placement: Placement;
  nodes: Node[];
  /** Why a node is rejected, whatever room it has. */
  filter(node: Node): string | undefined;
  /** What the service's other slots take up, by node. */
  own: Record<string, NodeClaim>;
  /** Set to even the nodes out: these tasks count in place of `own`, and a node with fewer others beats `prefer`. */
  spreadBy?: Record<string, NodeClaim>;
  /** What everything else takes up. */
  others: Record<string, NodeClaim>;
  /** Chosen whenever it can take the task. */
  stay?: string;
  /** Chosen among equals. */
  prefer?: string;
  /** Chosen last. */
  avoid?: string;
}

export type Placed<Node> = { node: Node } | { rejections: string[] };

const mebibytes = (bytes: number): string => `${Math.round(Math.max(0, bytes) / 2 ** 20)} MiB`;
const cpus = (nanoCpus: number): string => `${Math.round(Math.max(0, nanoCpus) / 1e7) / 100}`;

function roomRejection<Node extends NodeSummary>(request: PlacementRequest<Node>, node: Node): string | undefined {
  const { template, placement } = request;
  const own = request.own[node.id] ?? emptyClaim();
  if (placement.maxPerNode && own.tasks >= placement.maxPerNode) {
    return `already has ${plural(own.tasks, "replica")} (max_replicas_per_node)`;
  }
  const taken = emptyClaim();
  for (const claim of [own, request.others[node.id] ?? emptyClaim()]) addClaim(taken, claim);
  const port = fixedHostPorts(template).find((wanted) => taken.hostPorts.some((used) => hostPortsClash(wanted, used)));
  if (port) return `has a task on host port ${port}`;

  const { nanoCpus = 0, memoryBytes = 0 } = template.reservations;
  const freeCpus = node.engine.nanoCpus - taken.nanoCpus;
  const freeMemory = node.engine.memoryBytes - taken.memoryBytes;
  if (nanoCpus > 0 && nanoCpus > freeCpus) return `has ${cpus(freeCpus)} CPUs unreserved, not ${cpus(nanoCpus)}`;
  if (memoryBytes > 0 && memoryBytes > freeMemory) {
    return `has ${mebibytes(freeMemory)} of memory unreserved, not ${mebibytes(memoryBytes)}`;
  }
  return undefined;
}

/** Lower is better, the first number deciding. Each `spread` level counts within the level before it. */
function rankOf<Node extends NodeSummary>(request: PlacementRequest<Node>, node: Node): number[] {
  const counted = request.spreadBy ?? request.own;
  const tasksOn = (nodes: Node[]): number => nodes.reduce((sum, { id }) => sum + (counted[id]?.tasks ?? 0), 0);
  let alike = request.nodes;
  const spread = request.placement.spread.map((attribute) => {
    alike = alike.filter((other) => attributeOf(other, attribute) === attributeOf(node, attribute));
    return tasksOn(alike);
  });
  const [isMove, load] = [Number(node.id !== request.prefer), request.others[node.id]?.tasks ?? 0];
  return [
    Number(node.id === request.avoid),
    Number(node.id !== request.stay),
    ...spread,
    tasksOn([node]),
    ...(request.spreadBy ? [load, isMove] : [isMove, load]),
  ];
}

export function compareRanks(a: number[], b: number[]): number {
  const first = a.findIndex((value, i) => value !== b[i]);
  return first < 0 ? 0 : a[first]! - b[first]!;
}

/** Picks the node for one task, or says for each node why not. */
export function place<Node extends NodeSummary>(request: PlacementRequest<Node>): Placed<Node> {
  const rejections: string[] = [];
  let best: { node: Node; rank: number[] } | undefined;
  for (const node of request.nodes.toSorted((a, b) => (a.name < b.name ? -1 : 1))) {
    const rejection = request.filter(node) ?? roomRejection(request, node);
    if (rejection) {
      rejections.push(`${node.name} ${rejection}`);
      continue;
    }
    const rank = rankOf(request, node);
    if (!best || compareRanks(rank, best.rank) < 0) best = { node, rank };
  }
  return best ? { node: best.node } : { rejections };
}
