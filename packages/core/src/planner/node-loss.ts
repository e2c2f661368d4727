import { hasReached, type Task } from "../model/task.ts";
import { localData } from "../placement/data.ts";
import type { Pass } from "./pass.ts";
import { pinOf } from "./pins.ts";

/** When a network heals, nodes answer one by one. The first back must not take over from the rest. */
const RETURN_SETTLE_MS = 5000;

export function abandon(pass: Pass, task: Task): void {
  pass.stop(task, `${pass.node(task.node)!.name} was lost`);
  task.abandoned = true;
}

const forbidsSecondCopy = (pass: Pass, slot: string): boolean =>
  pass.spec.onNodeLoss === "wait" || pinOf(pass, slot) !== undefined;

/** Gives up the tasks on lost nodes that no slot is counting on. */
export function abandonUnneeded(pass: Pass): void {
  for (const task of pass.tasks) {
    if (task.abandoned || !pass.isOnLostNode(task)) continue;
    const isUnneeded = task.desired === "stopped" || !pass.slots.has(task.slot);
    const mayGo = pass.spec.mode === "global" || !forbidsSecondCopy(pass, task.slot);
    if (!hasReached(task, "starting") || (isUnneeded && mayGo)) abandon(pass, task);
  }
}

/** After lost writes, only a node's containers show which slots have their data or their one copy there. */
function waitsForUnlistedNode(pass: Pass, slot: string): string | undefined {
  const { spec, input } = pass;
  if (spec.mode === "global" || pass.tasksIn(slot).length > 0 || pinOf(pass, slot)) return undefined;
  const hasData = localData(spec.template, input.service.name, slot).length > 0;
  if (!hasData && spec.onNodeLoss !== "wait") return undefined;
  const node = input.nodes.find(({ surveyed }) => surveyed !== input.generation);
  if (!node) return undefined;
  const wait = `waits for ${node.name} to list its containers, since it may ${hasData ? "have its data" : "still run it"}`;
  return node.state === "lost" ? `${wait}. To give it up: baton node rm --force ${node.name}` : wait;
}

/** Guarantee 3's one exception does not apply to this slot, which therefore stands still. Says why, if so. */
export function waitsForLostNode(pass: Pass, slot: string): string | undefined {
  const stranded = pass.tasksIn(slot).find((task) => !task.abandoned && pass.isOnLostNode(task));
  const node = pass.node(pass.spec.mode === "global" ? slot : (stranded?.node ?? ""));
  if (node?.state !== "lost") return waitsForUnlistedNode(pass, slot);
  if (pass.spec.mode === "global") return "waits for that node, which is lost";
  if (forbidsSecondCopy(pass, slot)) {
    const cause = pinOf(pass, slot) ? "has its data" : "may still run it (on_node_loss: wait)";
    return `waits for ${node.name}, which is lost and ${cause}. To give it up: baton node rm --force ${node.name}`;
  }
  const settled = Math.max(...pass.input.nodes.map(({ returnedAt = 0 }) => returnedAt + RETURN_SETTLE_MS));
  if (settled <= pass.now) return undefined;
  pass.wakeBy(settled);
  return `waits a moment for ${node.name}, since other nodes have just come back`;
}
