import { isCanarySlot, isReady } from "../model/task.ts";
import type { Pass } from "./pass.ts";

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
  /** Slots that wait out `delay`. */
  #resting = 0;
  /** Containers beyond one per slot. */
  #extras = 0;
  /** Replacements that are made ready while their predecessors still serve. */
  #waiting = 0;

  constructor(pass: Pass) {
    this.size = pass.config.parallelism || Infinity;
    for (const name of new Set([...pass.slots.keys(), ...pass.tasksBySlot.keys()])) {
      if (isCanarySlot(name)) continue;
      const slot = pass.slots.get(name);
      const tasks = pass.tasksIn(name);
      const running = tasks.filter((task) => pass.mayBeRunning(task));
      this.#extras += Math.max(0, running.length - 1);
      if (tasks.some(isReady) && tasks.some(({ desired }) => desired === "prepared")) this.#waiting++;

      if (tasks.some((task) => pass.isServing(task))) {
        if ((slot?.busyUntil ?? 0) > pass.now) this.#resting++;
      } else if (!isOnLostNode(pass, name)) {
        // A global slot that is being given up counts until its task is gone.
        const isExpected = slot
          ? slot.finished?.outcome !== "completed"
          : pass.spec.mode === "global" && running.length > 0;
        if (isExpected) this.#lacking++;
      }
    }
  }

  prepareAhead(): boolean {
    return this.#waiting < this.size && ++this.#waiting > 0;
  }

  /** For a ready task whose slot has no other. */
  takeDown(): boolean {
    return this.#lacking + this.#resting < this.size && ++this.#lacking > 0;
  }

  /** For a ready task whose slot has another. */
  handOver(): boolean {
    return this.#lacking < this.size;
  }

  startExtra(): boolean {
    return this.#extras + this.#resting < this.size && ++this.#extras > 0;
  }

  /** A waiting replacement has been given its turn, so the next can be prepared. */
  turnTaken(): void {
    this.#waiting--;
  }
}

function isOnLostNode(pass: Pass, slot: string): boolean {
  const tasks = pass.tasksIn(slot).filter((task) => !task.abandoned);
  if (tasks.length > 0) return tasks.every((task) => pass.isOnLostNode(task));
  return pass.node(pass.pins.get(slot)?.node ?? slot)?.state === "lost";
}
