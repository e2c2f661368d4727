import type { Limits } from "../limits.ts";
import type { Pool, Wish } from "./pool.ts";
import type { Target } from "./target.ts";

export type Refusal = "no-task" | "unreachable" | "held-too-long" | "too-many-held";

export interface Waiter {
  readonly pool: Pool;
  readonly wish?: Wish;
  onTarget(target: Target): void;
  onRefused(refusal: Refusal): void;
}

interface Wait {
  service: string;
  since: number;
  refusedSince?: number;
}

/** Requests and connections that are held until their service has a task, first come first served. */
export class WaitingRoom {
  readonly #waits = new Map<Waiter, Wait>();
  readonly #counts = new Map<string, number>();
  readonly #limits: Limits;
  readonly #onChange: () => void;

  /** `onChange` is called when a service begins or ceases to have something held. */
  constructor(limits: Limits, onChange: () => void) {
    this.#limits = limits;
    this.#onChange = onChange;
  }

  /** `since` is when it was first held, on `performance.now()`. */
  hold(waiter: Waiter, since: number): void {
    const wait = { service: waiter.pool.state.service, since };
    const count = this.#counts.get(wait.service) ?? 0;
    const refusal = count >= this.#limits.heldPerService ? "too-many-held" : this.#judge(waiter.pool, wait);
    if (refusal) return waiter.onRefused(refusal);
    this.#waits.set(waiter, wait);
    this.#counts.set(wait.service, count + 1);
    if (count === 0) this.#onChange();
  }

  leave(waiter: Waiter): void {
    const wait = this.#waits.get(waiter);
    if (!wait) return;
    this.#waits.delete(waiter);
    const count = (this.#counts.get(wait.service) ?? 1) - 1;
    if (count > 0) return void this.#counts.set(wait.service, count);
    this.#counts.delete(wait.service);
    this.#onChange();
  }

  counts(): Record<string, number> {
    return Object.fromEntries(this.#counts);
  }

  tick(): void {
    if (this.#waits.size === 0) return;
    // A copy, since a waiter that is let go may be held again.
    for (const [waiter, wait] of Array.from(this.#waits)) {
      if (!this.#waits.has(waiter)) continue;
      const outcome = waiter.pool.pick(waiter.wish) ?? this.#judge(waiter.pool, wait);
      if (!outcome) continue;
      this.leave(waiter);
      if (typeof outcome === "string") waiter.onRefused(outcome);
      else waiter.onTarget(outcome);
    }
  }

  #judge({ state: { targets, expected, holdTimeoutMs } }: Pool, wait: Wait): Refusal | undefined {
    const now = performance.now();
    if (targets.length === 0 && !expected) return "no-task";
    if (now - wait.since >= holdTimeoutMs) return targets.length === 0 ? "held-too-long" : "unreachable";
    const allRefuse = targets.length > 0 && targets.every(({ trouble }) => trouble === "refusing");
    wait.refusedSince = allRefuse ? (wait.refusedSince ?? now) : undefined;
    return now - (wait.refusedSince ?? now) >= this.#limits.refusedMs ? "unreachable" : undefined;
  }
}
