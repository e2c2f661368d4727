import type { Target } from "./target.ts";
import type { Traffic } from "./traffic.ts";

export interface PoolState {
  service: string;
  traffic: Traffic;
  expected: boolean;
  holdTimeoutMs: number;
  targets: Target[];
}

/** Whether a request asks for the canary, or against it. */
export type Wish = "always" | "never" | undefined;

/** The tasks behind one port or route. It outlives tables, so that what waits on it finds the next task. */
export class Pool {
  state: PoolState;
  /** Where the next search begins, among the other targets and among the canary's. */
  readonly #turns: [number, number] = [0, 0];

  constructor(state: PoolState) {
    this.state = state;
  }

  /** `avoid` has just failed, and is taken only for want of another. */
  pick(wish?: Wish, avoid?: Target): Target | undefined {
    const { traffic, targets } = this.state;
    const wantsCanary = traffic.split !== undefined && (wish ? wish === "always" : traffic.isCanarysTurn());
    const mayCross = wantsCanary || traffic.split?.percent !== 0;
    return (
      this.#leastBusy(wantsCanary, avoid) ??
      (mayCross ? this.#leastBusy(!wantsCanary, avoid) : undefined) ??
      (avoid && !avoid.trouble && targets.includes(avoid) ? avoid : undefined)
    );
  }

  /** Whether a client that is tied to this target may stay with it. */
  allows({ trouble, isCanary }: Target, wish: Wish): boolean {
    const { split } = this.state.traffic;
    if (trouble || !split) return !trouble;
    return wish ? isCanary === (wish === "always") : split.percent !== (isCanary ? 0 : 100);
  }

  get hasReachable(): boolean {
    return this.state.targets.some(({ trouble }) => !trouble);
  }

  /** The reachable target with the least in flight, in turn among equals. */
  #leastBusy(isCanary: boolean, avoid: Target | undefined): Target | undefined {
    const { targets } = this.state;
    const side = isCanary ? 1 : 0;
    const first = this.#turns[side];
    let best: Target | undefined;
    for (let step = 0; step < targets.length; step++) {
      const index = (first + step) % targets.length;
      const target = targets[index]!;
      if (target.trouble || target === avoid || target.isCanary !== isCanary) continue;
      if (best && best.inFlight <= target.inFlight) continue;
      best = target;
      this.#turns[side] = index + 1;
      if (target.inFlight === 0) break;
    }
    return best;
  }
}
