import type { Pin } from "../../model/service.ts";
import { dataSlotOf, hasReached, isCanarySlot, type Task } from "../../model/task.ts";
import { anonymousVolumePrefix, isHostFacility, localData } from "../../placement/data.ts";
import type { Pass, PassView } from "../pass.ts";

/**
 * The slot's pin, while the slot still mounts that data. An anonymous volume always counts: the image may declare it.
 */
export function pinOf(pass: PassView, slot: string): Pin | undefined {
  const pin = pass.pins.get(slot);
  if (!pin || !pass.node(pin.node)) return undefined;
  const mounted = localData(pass.spec.template, pin.service, slot);
  const prefix = anonymousVolumePrefix(pin.service, slot);
  return pin.data.some((data) => mounted.includes(data) || data.startsWith(prefix)) ? pin : undefined;
}

/** Guarantee 8: a slot is tied to its node from the moment that a task with local data is placed there. */
export function pinToData(pass: Pass, task: Task): void {
  const { service, node } = task;
  const slot = dataSlotOf(task);
  const data = [...localData(task.template, service, slot), ...(task.anonymousVolumes ?? [])];
  // `node rm --force` releases a node's pins.
  const isReleased = task.abandoned || !pass.node(node) || pass.node(node)!.removing;
  const canMove = pass.spec.mode === "replicated" && !isCanarySlot(slot);
  if (data.length === 0 || isReleased || !canMove) return;
  const before = pass.pins.get(slot);
  if (before && before.node !== node && (pinOf(pass, slot) || task.desired === "stopped")) return;
  const kept = before?.node === node ? before : undefined;
  const tentative = (kept ? kept.tentative : true) && !hasReached(task, "starting");
  pass.pins.set(slot, {
    service,
    slot,
    node,
    data: [...new Set([...(kept?.data ?? []), ...data])],
    ...(tentative && { tentative }),
  });
}

export function refreshPins(pass: Pass): void {
  // Drop the pins for sockets, which an earlier Baton treated as data.
  for (const [slot, pin] of pass.pins) {
    const data = pin.data.filter((source) => !isHostFacility(source));
    if (data.length === 0) pass.pins.delete(slot);
    else if (data.length < pin.data.length) pass.pins.set(slot, { ...pin, data });
  }
  // Started tasks go first. After lost writes, one that never started may be what a move left on its source.
  const tasks = pass.tasks.filter((task) => task.state !== "removed" || task.startedAt !== undefined);
  for (const isStarted of [true, false])
    for (const task of tasks) if (hasReached(task, "starting") === isStarted) pinToData(pass, task);
}

export function dropUnusedPins(pass: Pass): void {
  for (const [slot, pin] of pass.pins) {
    const isUsed = pass.tasksIn(slot).some((task) => task.node === pin.node && !task.abandoned);
    if (pin.tentative && !isUsed) pass.pins.delete(slot);
  }
}
