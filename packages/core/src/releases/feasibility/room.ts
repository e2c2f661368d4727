import type { Node } from "../../model/node.ts";
import type { NodeClaim } from "../../model/service.ts";
import { RefusedError } from "../../model/stack.ts";
import { emptyClaim, fixedHostPorts, hostPortsClash, sumClaims } from "../../placement/claims.ts";
import { describeConstraint, unmetConstraint } from "../../placement/constraints.ts";
import { plural } from "../../words.ts";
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
  freeOn: ({ id }, taken) => Number(!(taken[id] ?? emptyClaim()).hostPorts.some((held) => hostPortsClash(port, held))),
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

function refuseIfNoNode({ name, spec, nodes, pinnedTo }: Demand): void {
  const { constraints } = spec.placement;
  const described = constraints.map(describeConstraint).join(", ");
  const home = pinnedTo?.find((node) => unmetConstraint(node, constraints));
  if (home) {
    throw new RefusedError(
      "conflict",
      `${name} has its data on ${home.name}, which does not meet its constraints (${described}). Change them, or that node's labels.`,
    );
  }
  if (nodes.length > 0) return;
  const among = spec.imageNodes ? " that has its image" : "";
  const cause = pinnedTo
    ? `The node with the data of ${name} lacks its image`
    : `No node${among} meets the constraints of ${name} (${described})`;
  throw new RefusedError("conflict", `${cause}. See: baton node ls`);
}

function refuseIfTooMany(demand: Demand, taken: Taken, leaving: string): void {
  const { name, tasks, isOnOneNode } = demand;
  const resources = resourcesOf(demand);
  const room = roomFor(demand, resources, taken);
  if (room >= tasks) return;
  const where = isOnOneNode ? "its bridge network keeps it on one node, which has" : "its nodes have";
  const byOthers = roomFor(demand, resources, {}) > room ? ` Other services take up the rest.${leaving}` : "";
  throw new RefusedError(
    "conflict",
    `${name} needs ${plural(tasks, "task")}, but ${where} room for ${room}, because of ${shortageOf(demand, taken, tasks)}.${byOthers} Ask for less, or add a node.`,
  );
}

/** Services that are confined to the same nodes must fit there together. */
function refuseIfCrowded(demand: Demand, demands: Demand[], taken: Taken): void {
  const nodes = new Set(demand.nodes);
  for (const resource of resourcesOf(demand)) {
    const rivals = demands.filter(
      (other) => !other.runsOnce && resource.usedBy(other) > 0 && other.nodes.every((node) => nodes.has(node)),
    );
    const needed = sum(rivals.map((rival) => rival.tasks * resource.usedBy(rival)));
    if (needed <= sum(demand.nodes.map((node) => resource.freeOn(node, taken)))) continue;
    throw new RefusedError(
      "conflict",
      `${rivals.map(({ name }) => name).join(", ")} do not fit on their nodes together, because of ${resource.name}. Ask for less, or add a node.`,
    );
  }
}

/** Refuses a release whose tasks could not all run, even once every old task has gone. `pruned` are full names. */
export function refuseLackOfRoom({ demands, lasting }: Forecast, pruned: string[]): void {
  const taken = sumClaims(lasting);
  const leaving =
    pruned.length > 0 ? ` ${pruned.join(", ")} would be pruned only after success: scale to 0 first.` : "";
  const wanted = demands.filter(({ tasks }) => tasks > 0);
  for (const demand of wanted) {
    refuseIfNoNode(demand);
    refuseIfTooMany(demand, taken, leaving);
  }
  for (const demand of wanted) refuseIfCrowded(demand, wanted, taken);
}
