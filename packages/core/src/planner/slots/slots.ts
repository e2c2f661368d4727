import { isReady, type Task } from "../../model/task.ts";
import { compareRanks } from "../../placement/place.ts";
import { slotRejection } from "../replacement/filters.ts";
import { isOutdated, type Pass, type PassView } from "../pass.ts";

/** Decides which slots should have a task. Scaling down stops tasks at once: it is outside the budget. */
export function updateSlots(pass: Pass): void {
  if (pass.target.removing || pass.target.handedOver) {
    pass.slots.clear();
    const reason = pass.target.removing ? "the service was removed" : "another service takes over its data";
    for (const task of pass.tasks) pass.stop(task, reason);
    return;
  }
  if (pass.spec.mode === "global") slotPerNode(pass);
  else slotPerReplica(pass);
  for (const task of pass.tasks) if (pass.node(task.node)?.removing) pass.stop(task, "its node was removed");
}

function slotPerNode(pass: Pass): void {
  const eligible = pass.input.nodes.filter(
    (node) => !slotRejection(pass, node.id, node) && (node.state !== "lost" || pass.slots.has(node.id)),
  );
  const ids = new Set(eligible.map(({ id }) => id));
  for (const slot of pass.slots.keys()) if (!ids.has(slot)) pass.slots.delete(slot);
  for (const id of ids) if (!pass.slots.has(id)) pass.slots.set(id, { failures: [] });
  if (ids.size === 0) pass.explain({ code: "no-eligible-node" });
}

function slotPerReplica(pass: Pass): void {
  const { slots } = pass;
  const { replicas } = pass.scaling ?? pass.target;
  // Adopted tasks bring their slots with them.
  for (const slot of pass.tasksBySlot.keys()) {
    if (!slots.has(slot) && /^\d+$/.test(slot) && pass.wantedIn(slot).length > 0) slots.set(slot, { failures: [] });
  }
  while (slots.size > replicas) {
    const slot = slotToRemove(pass);
    slots.delete(slot);
    for (const task of pass.tasksIn(slot)) pass.stop(task, "scaled down");
  }
  // Slots that have data come back first.
  for (const slot of [...pass.pins.keys()].toSorted((a, b) => Number(a) - Number(b))) {
    if (slots.size < replicas && !slots.has(slot)) slots.set(slot, { failures: [] });
  }
  for (let number = 1; slots.size < replicas; number++) {
    if (!slots.has(`${number}`)) slots.set(`${number}`, { failures: [] });
  }
}

/** An unready slot goes first, then an outdated one, then one on the most crowded node, then the highest number. */
function slotToRemove(pass: PassView): string {
  const taskOf = (slot: string): Task | undefined => pass.wantedIn(slot).findLast(isReady);
  const tasksPerNode = new Map<string | undefined, number>();
  for (const slot of pass.slots.keys())
    tasksPerNode.set(taskOf(slot)?.node, (tasksPerNode.get(taskOf(slot)?.node) ?? 0) + 1);

  const rankOf = (slot: string): number[] => {
    const task = taskOf(slot);
    const isUnready = !task || !pass.isServing(task);
    // Where slots differ by their data, users expect the highest to go.
    if (isUnready || pass.pins.size > 0) return [Number(isUnready), 0, 0, Number(slot)];
    return [0, Number(isOutdated(pass, task)), tasksPerNode.get(task.node)!, Number(slot)];
  };
  const ranked = [...pass.slots.keys()].map((slot) => ({ slot, rank: rankOf(slot) }));
  return ranked.reduce((worst, next) => (compareRanks(next.rank, worst.rank) > 0 ? next : worst)).slot;
}
