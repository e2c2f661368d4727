import type { Node } from "../../model/node.ts";
import type { NodeClaim } from "../../model/service.ts";
import { emptyClaim, fixedHostPorts, hostPortsClash, sumClaims } from "../../placement/claims.ts";
import { describeConstraint, unmetConstraint } from "../../placement/constraints.ts";
import { RefusedError } from "../../refusals.ts";
import type { Demand, Forecast } from "./demand.ts";

export type Taken = Record<string, NodeClaim>;

/** Something that a node has a limited amount of. */
export interface Resource {
  name: string;
  /** How much one task of the service takes. */
  usedBy(demand: Demand): number;
  freeOn(node: Node, taken: Taken): number;
}

const reserved = (name: string, key: "nanoCpus" | "memoryBytes"): Resource => ({
  name,
  usedBy: ({ spec }) => spec.template.reservations[key] ?? 0,
  freeOn: ({ id, engine }, taken) => Math.max(0, engine[key] - (taken[id]?.[key] ?? 0)),
});

const hostPort = (port: string): Resource => ({
  name: `host port ${port}`,
  usedBy: ({ spec }) => Number(fixedHostPorts(spec.template).includes(port)),
  freeOn: ({ id }, taken) => Number(!(taken[id] ?? emptyClaim()).hostPorts.some((used) => hostPortsClash(port, used))),
});

const replicaLimit = (owner: Demand): Resource => ({
  name: "max_replicas_per_node",
  usedBy: (demand) => Number(demand === owner),
  freeOn: () => owner.spec.placement.maxPerNode!,
});

export const resourcesOf = (demand: Demand): Resource[] =>
  [
    ...fixedHostPorts(demand.spec.template).map(hostPort),
    reserved("reservations.cpus", "nanoCpus"),
    reserved("reservations.memory", "memoryBytes"),
    ...(demand.spec.placement.maxPerNode ? [replicaLimit(demand)] : []),
  ].filter((resource) => resource.usedBy(demand) > 0);

const sum = (amounts: number[]): number => amounts.reduce((total, amount) => total + amount, 0);

/** How many of the service's tasks fit, going by these resources alone. */
export function roomFor(demand: Demand, resources: Resource[], taken: Taken): number {
  const most = demand.spec.mode === "global" ? 1 : Infinity;
  const counts = demand.nodes.map((node) =>
    Math.min(most, ...resources.map((resource) => Math.floor(resource.freeOn(node, taken) / resource.usedBy(demand)))),
  );
  return demand.isOnOneNode ? Math.max(0, ...counts) : sum(counts);
}

/** The resources that keep the service from having this many tasks. */
export function shortageOf(demand: Demand, taken: Taken, tasks: number): string {
  const resources = resourcesOf(demand);
  const scarce = resources.filter((resource) => roomFor(demand, [resource], taken) < tasks);
  return (scarce.length > 0 ? scarce : resources).map(({ name }) => name).join(" and ");
}

function refuseIfNoNode({ name: service, spec, nodes, pinnedTo }: Demand): void {
  const constraints = spec.placement.constraints.map(describeConstraint).join(", ");
  const excluded = pinnedTo?.find((node) => unmetConstraint(node, spec.placement.constraints));
  if (excluded) throw new RefusedError("data-node-excluded", { service, node: excluded.name, constraints });
  if (nodes.length > 0) return;
  if (pinnedTo) throw new RefusedError("data-node-lacks-image", { service });
  throw new RefusedError("constraints-unmet", { service, constraints, hasLocalImage: spec.imageNodes !== undefined });
}

function refuseIfTooMany(demand: Demand, taken: Taken, pruned: string[]): void {
  const { name: service, tasks, isOnOneNode } = demand;
  const resources = resourcesOf(demand);
  const room = roomFor(demand, resources, taken);
  if (room >= tasks) return;
  const shortage = shortageOf(demand, taken, tasks);
  const isShared = roomFor(demand, resources, {}) > room;
  throw new RefusedError("no-room", {
    service,
    tasks,
    room,
    shortage,
    isOnOneNode,
    pruned: isShared ? pruned : undefined,
  });
}

/** Services that are confined to the same nodes must fit there together. */
function refuseIfNoRoomTogether(demand: Demand, demands: Demand[], taken: Taken): void {
  const nodes = new Set(demand.nodes);
  for (const resource of resourcesOf(demand)) {
    const competing = demands.filter(
      (other) => !other.runsOnce && resource.usedBy(other) > 0 && other.nodes.every((node) => nodes.has(node)),
    );
    const needed = sum(competing.map((other) => other.tasks * resource.usedBy(other)));
    if (needed <= sum(demand.nodes.map((node) => resource.freeOn(node, taken)))) continue;
    throw new RefusedError("no-room-together", {
      services: competing.map(({ name }) => name),
      shortage: resource.name,
    });
  }
}

/** Refuses a release whose tasks could not all run, even once every old task has gone. `pruned` are full names. */
export function refuseLackOfRoom({ demands, lasting }: Forecast, pruned: string[]): void {
  const taken = sumClaims(lasting);
  const wanted = demands.filter(({ tasks }) => tasks > 0);
  for (const demand of wanted) {
    refuseIfNoNode(demand);
    refuseIfTooMany(demand, taken, pruned);
  }
  for (const demand of wanted) refuseIfNoRoomTogether(demand, wanted, taken);
}
