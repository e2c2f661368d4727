import { isCanarySlot, isReady } from "../../model/task.ts";
import type { PassView } from "../pass.ts";

/**
 * Guarantee 4, counted afresh on every pass from the tasks alone.
 *
 * With 5 slots and parallelism 2: slot 1 is being replaced and slot 4 has crashed, so 2 slots lack a ready
 * task and no other is taken down, whatever asks for it. When slot 4 is ready again, one more may be.
 */
export class Budget {
  readonly size: number;
  /** Slots that lack a ready task. */
  #lacking = 0;
  /** Slots that are waiting out `update_config.delay`. */
  #delayed = 0;
  /** Containers beyond one per slot. */
  #extras = 0;
  /** Replacements whose containers were created ahead, while their predecessors still serve. */
  #prepared = 0;

  constructor(pass: PassView) {
    this.size = pass.config.parallelism || Infinity;
    for (const name of new Set([...pass.slots.keys(), ...pass.tasksBySlot.keys()])) {
      if (isCanarySlot(name)) continue;
      const slot = pass.slots.get(name);
      const tasks = pass.tasksIn(name);
      const running = tasks.filter((task) => pass.mayBeRunning(task));
      this.#extras += Math.max(0, running.length - 1);
      if (tasks.some(isReady) && tasks.some(({ desired }) => desired === "prepared")) this.#prepared++;

      if (tasks.some((task) => pass.isServing(task))) {
        if ((slot?.busyUntil ?? 0) > pass.now) this.#delayed++;
      } else if (!isOnLostNode(pass, name)) {
        // A global slot that is being given up counts until its task is gone.
        const isExpected = slot
          ? slot.finished?.outcome !== "completed"
          : pass.spec.mode === "global" && running.length > 0;
        if (isExpected) this.#lacking++;
      }
    }
  }

  tryPrepareAhead(): boolean {
    return this.#prepared < this.size && ++this.#prepared > 0;
  }

  /** Whether a slot's only ready task may be stopped. If so, the slot is counted as lacking one. */
  tryTakeDown(): boolean {
    return this.#lacking + this.#delayed < this.size && ++this.#lacking > 0;
  }

  /** Whether a ready task may be stopped whose slot has another. */
  mayStopSpare(): boolean {
    return this.#lacking < this.size;
  }

  tryStartExtra(): boolean {
    return this.#extras + this.#delayed < this.size && ++this.#extras > 0;
  }

  /** A replacement is no longer waiting, so another may be prepared. */
  endPreparation(): void {
    this.#prepared--;
  }
}

function isOnLostNode(pass: PassView, slot: string): boolean {
  const tasks = pass.tasksIn(slot).filter((task) => !task.abandoned);
  if (tasks.length > 0) return tasks.every((task) => pass.isOnLostNode(task));
  return pass.node(pass.pins.get(slot)?.node ?? slot)?.state === "lost";
}
