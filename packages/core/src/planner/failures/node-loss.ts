import { hasReached, type Task } from "../../model/task.ts";
import { localData } from "../../placement/data.ts";
import type { Reason } from "../../reasons.ts";
import { isResynced } from "../../recovery/marks.ts";
import type { Pass, PassView } from "../pass.ts";
import { pinOf } from "../slots/pins.ts";

/** When a network heals, nodes answer one by one. Waiting keeps the first from being given the others' tasks. */
const RETURN_SETTLE_MS = 5000;

export function abandon(pass: Pass, task: Task): void {
  pass.stop(task, `${pass.node(task.node)!.name} was lost`);
  task.abandoned = true;
}

const forbidsSecondCopy = (pass: PassView, slot: string): boolean =>
  pass.spec.onNodeLoss === "wait" || pass.input.service.turn !== undefined || pinOf(pass, slot) !== undefined;

/** Stops waiting for tasks on lost nodes that never started, or that no slot needs any more. */
export function abandonUnneeded(pass: Pass): void {
  for (const task of pass.tasks) {
    if (task.abandoned || !pass.isOnLostNode(task)) continue;
    const isUnneeded = task.desired === "stopped" || !pass.slots.has(task.slot);
    const mayGo = pass.spec.mode === "global" || !forbidsSecondCopy(pass, task.slot);
    if (!hasReached(task, "starting") || (isUnneeded && mayGo)) abandon(pass, task);
  }
}

/** After lost writes, a node that is not yet resynced may have this slot's data or be running its task. */
function waitsForUnlistedNode(pass: PassView, slot: string): Reason | undefined {
  const { spec, input } = pass;
  if (spec.mode === "global" || pass.tasksIn(slot).length > 0 || pinOf(pass, slot)) return undefined;
  const hasData = localData(spec.template, input.service.name, slot).length > 0;
  if (!hasData && spec.onNodeLoss !== "wait") return undefined;
  const node = input.nodes.find((one) => !isResynced(one, input.generation));
  return node && { code: "node-unlisted", node: node.name, hasData, isLost: node.state === "lost" };
}

/** Guarantee 3 lets a task on a lost node be replaced without seeing it exit. Returns why this slot must wait. */
export function waitsForLostNode(pass: PassView, slot: string): Reason | undefined {
  const stranded = pass.tasksIn(slot).find((task) => !task.abandoned && pass.isOnLostNode(task));
  const node = pass.node(pass.spec.mode === "global" ? slot : (stranded?.node ?? ""));
  if (node?.state !== "lost") return waitsForUnlistedNode(pass, slot);
  if (pass.spec.mode === "global") return { code: "node-lost" };
  if (forbidsSecondCopy(pass, slot))
    return { code: "stranded-on-node", node: node.name, hasData: pinOf(pass, slot) !== undefined };
  const settled = Math.max(...pass.input.nodes.map(({ returnedAt = 0 }) => returnedAt + RETURN_SETTLE_MS));
  if (settled <= pass.now) return undefined;
  pass.wakeBy(settled);
  return { code: "nodes-returning", node: node.name };
}
