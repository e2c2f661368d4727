import type { Limits } from "../limits.ts";
import type { Pool, CanaryPreference } from "./pool.ts";
import type { Backend } from "./backend.ts";

export type Refusal = "no-task" | "unreachable" | "held-too-long" | "too-many-held";

export interface Holdable {
  readonly pool: Pool;
  readonly preference?: CanaryPreference;
  /** For a call between services: the service that makes it. */
  readonly caller?: string | undefined;
  onBackend(backend: Backend): void;
  onRefused(refusal: Refusal): void;
}

interface Hold {
  service: string;
  since: number;
  refusedSince?: number;
}

/** Holds requests and connections until their service has a task, and releases them in order of arrival. */
export class HoldQueue {
  readonly #holds = new Map<Holdable, Hold>();
  readonly #counts = new Map<string, number>();
  readonly #limits: Limits;
  readonly #onChange: () => void;

  /** `onChange` is called when a service's number of held requests leaves or reaches zero. */
  constructor(limits: Limits, onChange: () => void) {
    this.#limits = limits;
    this.#onChange = onChange;
  }

  /** `since` is when it was first held, on `performance.now()`. */
  hold(request: Holdable, since: number): void {
    const hold = { service: request.pool.state.service, since };
    const count = this.#counts.get(hold.service) ?? 0;
    const refusal = count >= this.#limits.heldPerService ? "too-many-held" : this.#refusalFor(request.pool, hold);
    if (refusal) return request.onRefused(refusal);
    this.#holds.set(request, hold);
    this.#counts.set(hold.service, count + 1);
    if (count === 0) this.#onChange();
  }

  remove(request: Holdable): void {
    const hold = this.#holds.get(request);
    if (!hold) return;
    this.#holds.delete(request);
    const count = (this.#counts.get(hold.service) ?? 1) - 1;
    if (count > 0) return void this.#counts.set(hold.service, count);
    this.#counts.delete(hold.service);
    this.#onChange();
  }

  /** Sends the calls that these services have made to a pool to a backend that is not in it. */
  release(pool: Pool, backend: Backend, callers: string[]): void {
    for (const request of Array.from(this.#holds.keys())) {
      if (request.pool !== pool || !callers.includes(request.caller ?? "")) continue;
      this.remove(request);
      request.onBackend(backend);
    }
  }

  counts(): Record<string, number> {
    return Object.fromEntries(this.#counts);
  }

  tick(): void {
    if (this.#holds.size === 0) return;
    // Iterate over a copy, since a released request may be held again at once.
    for (const [request, hold] of Array.from(this.#holds)) {
      if (!this.#holds.has(request)) continue;
      const outcome = request.pool.pick(request.preference) ?? this.#refusalFor(request.pool, hold);
      if (!outcome) continue;
      this.remove(request);
      if (typeof outcome === "string") request.onRefused(outcome);
      else request.onBackend(outcome);
    }
  }

  #refusalFor(
    { state: { backends, expected, holdTimeoutMs, startingUntil = 0 } }: Pool,
    hold: Hold,
  ): Refusal | undefined {
    const now = performance.now();
    if (backends.length === 0 && !expected) return "no-task";
    if (now - hold.since >= holdTimeoutMs) return backends.length === 0 ? "held-too-long" : "unreachable";
    const allRefuse = backends.length > 0 && backends.every(({ downReason }) => downReason === "refusing");
    hold.refusedSince = allRefuse ? (hold.refusedSince ?? now) : undefined;
    return now >= startingUntil && now - (hold.refusedSince ?? now) >= this.#limits.refusedMs
      ? "unreachable"
      : undefined;
  }
}
