// An old task is stopped only once its replacement has been placed (guarantee 5), and a service begins only after
// those that it waits for. So services can wait for one another although the finished release would fit.
import type { Claims } from "../../model/service.ts";
import { sumClaims } from "../../placement/claims.ts";
import { RefusedError } from "../../refusals.ts";
import { awaitedBy, type Gate } from "../order.ts";
import type { Demand, Forecast } from "./demand.ts";
import { resourcesOf, roomFor, shortageOf, type Taken } from "./room.ts";

/** A stop-first task reuses what the task that it replaces has claimed, so its own service is not counted. */
function takenFor(demand: Demand, waiting: Demand[], lasting: Claims[]): Taken {
  const claimed = waiting.flatMap((other) => (other !== demand || demand.overlaps ? (other.claimed ?? []) : []));
  return sumClaims([...lasting, ...claimed]);
}

function canPlaceOne(demand: Demand, waiting: Demand[], lasting: Claims[]): boolean {
  const resources = resourcesOf(demand);
  if (demand.tasks === 0 || demand.shrinks || resources.length === 0) return true;
  return roomFor(demand, resources, takenFor(demand, waiting, lasting)) > 0;
}

function refusalOf(demand: Demand, waiting: Demand[], lasting: Claims[]): RefusedError {
  const taken = takenFor(demand, waiting, lasting);
  const shortage = shortageOf(demand, taken, 1);
  if (!canPlaceOne(demand, [demand], lasting)) {
    return new RefusedError("no-room-to-start-first", { service: demand.name, shortage });
  }
  const takesUp = ({ claimed }: Demand): boolean =>
    resourcesOf(demand).some((resource) =>
      demand.nodes.some((node) => resource.freeOn(node, claimed?.nodes ?? {}) < resource.freeOn(node, {})),
    );
  const blockers = waiting.filter((other) => other !== demand && takesUp(other)).map(({ name }) => name);
  return new RefusedError("deadlock", { service: demand.name, shortage, others: blockers });
}

/** Simulates the rollout: each service that can place a task finishes and frees its claims. Refuses if none can. */
export function refuseDeadlocks({ demands, lasting }: Forecast, gates: Map<string, Gate[]>): void {
  const waiting = new Map(demands.map((demand) => [demand.short, demand]));
  const awaited = new Map(demands.map(({ short }) => [short, [...awaitedBy(gates, short)]]));
  const isFree = ({ short }: Demand): boolean => !awaited.get(short)!.some((other) => waiting.has(other));
  while (waiting.size > 0) {
    const all = [...waiting.values()];
    const free = all.filter(isFree);
    const moving = free.filter((demand) => canPlaceOne(demand, all, lasting));
    if (moving.length === 0) throw refusalOf(free[0]!, all, lasting);
    for (const { short } of moving) waiting.delete(short);
  }
}
