import type { Release } from "../../model/stack.ts";
import { gatesOf } from "../order.ts";
import type { StackPass } from "../stack-pass.ts";
import { refuseTakenAddresses } from "./addresses.ts";
import { refuseDeadlocks } from "./deadlocks.ts";
import { forecastOf } from "./demand.ts";
import { refuseLackOfRoom } from "./room.ts";

/** Refuses a release that could only wait for its progress deadline. Its `depends_on` must have no circle. */
export function refuseInfeasible(pass: StackPass, release: Release): void {
  // After lost writes the store may not know all nodes, and the deploy that adopts the containers must get through.
  if (pass.isOnHold || pass.orphans.length > 0 || pass.input.nodes.length === 0) return;
  const forecast = forecastOf(pass, release);
  const gates = gatesOf(pass, release);
  refuseLackOfRoom(
    forecast,
    release.prune.map((short) => pass.fullName(short)),
  );
  refuseDeadlocks(forecast, gates);
  refuseTakenAddresses(pass, release, gates);
}
