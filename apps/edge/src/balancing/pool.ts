import type { Target } from "./target.ts";

export interface PoolState {
  service: string;
  expected: boolean;
  holdTimeoutMs: number;
  targets: Target[];
}

/** The tasks behind one port or route. It outlives tables, so that what waits on it finds the next task. */
export class Pool {
  state: PoolState = { service: "", expected: false, holdTimeoutMs: 0, targets: [] };
  #turn = 0;

  /** The reachable target with the least in flight, in turn among equals. */
  pick(avoid?: Target): Target | undefined {
    const { targets } = this.state;
    const first = this.#turn;
    let best: Target | undefined;
    for (let step = 0; step < targets.length; step++) {
      const index = (first + step) % targets.length;
      const target = targets[index]!;
      if (target.trouble || target === avoid || (best && best.inFlight <= target.inFlight)) continue;
      best = target;
      this.#turn = index + 1;
      if (target.inFlight === 0) break;
    }
    return best ?? (avoid && !avoid.trouble && targets.includes(avoid) ? avoid : undefined);
  }

  get hasReachable(): boolean {
    return this.state.targets.some(({ trouble }) => !trouble);
  }
}
