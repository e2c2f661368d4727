import type { Release } from "../../model/stack.ts";
import { gatesOf } from "../order.ts";
import type { StackPass } from "../stack-pass.ts";
import { refuseTakenAddresses } from "./addresses.ts";
import { refuseDeadlocks } from "./deadlocks.ts";
import { forecastOf } from "./demand.ts";
import { refuseLackOfRoom } from "./room.ts";

/** Refuses a release that could never be placed and would only time out. Its `depends_on` must have no cycle. */
export function refuseInfeasible(pass: StackPass, release: Release): void {
  // After lost writes the store may not know all nodes, and the deploy that adopts the containers must get through.
  if (pass.isOnHold || pass.orphans.length > 0 || pass.input.nodes.length === 0) return;
  const forecast = forecastOf(pass, release);
  const gates = gatesOf(pass, release);
  const pruned = release.prune.map((short) => pass.fullName(short));
  refuseLackOfRoom(forecast, pruned);
  refuseDeadlocks(forecast, gates);
  refuseTakenAddresses(pass, release, gates);
}
