// When a task must be replaced.
import type { Node } from "../../model/node.ts";
import { hasReached, type Task } from "../../model/task.ts";
import { isOlderThanData } from "../data-version.ts";
import { isOutdated, type PassView } from "../pass.ts";
import { slotRejection } from "./filters.ts";

/** A task made before its node had this address is out of reach for edges on other hosts. */
function isOutOfReach(pass: PassView, task: Task, node: Node): boolean {
  const isNeeded = task.template.routedPorts.length > 0 && pass.input.edges.some(({ host }) => host !== node.host);
  return isNeeded && node.address !== undefined && task.wiring.publishOn !== node.address;
}

/**
 * A job that has started may be half-way through a migration. Only a later version stops it, after `progress_deadline`.
 */
function isLeftToFinish(pass: PassView, task: Task): boolean {
  if (!task.job || !hasReached(task, "starting")) return false;
  if (!isOutdated(pass, task)) return true;
  return !pass.hasPassed((task.startedAt ?? task.createdAt) + pass.spec.progressDeadlineMs);
}

/** Every cause of a replacement is here, so that all of them go through the one budget. */
export function causeToReplace(pass: PassView, task: Task): string | undefined {
  const node = pass.node(task.node)!;
  if (node.state === "lost") return `${node.name} was lost`;
  if (isLeftToFinish(pass, task)) return undefined;
  if (isOutdated(pass, task) && !pass.halted) return `replaced by release ${pass.target.release}`;
  if (!hasReached(task, "starting") && isOutdated(pass, task) && isOlderThanData(pass, task))
    return "a newer version was ready on its data";
  if (task.restarting) return "restarted";
  // It has its predecessor's address, so the two cannot run together.
  if (task.inherited && task.desired === "prepared" && pass.startsFirst) return "the order is now start-first";
  if (task.vipBridges && pass.spec.endpointMode === "dnsrr" && !pass.halted) return "endpoint_mode is now dnsrr";
  const rejection = slotRejection(pass, task.slot, node);
  if (rejection) return `${node.name} ${rejection}`;
  return isOutOfReach(pass, task, node) ? `${node.name} has a new address` : undefined;
}
