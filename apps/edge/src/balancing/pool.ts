import type { Target } from "./target.ts";
import type { Traffic } from "./traffic.ts";

export interface PoolState {
  service: string;
  traffic: Traffic;
  expected: boolean;
  holdTimeoutMs: number;
  targets: Target[];
}

/** The value of the request's canary header. */
export type CanaryPreference = "always" | "never" | undefined;

/** The targets of one port or route. It is reused across route tables, so that held requests see new targets. */
export class Pool {
  state: PoolState;
  /** Round-robin positions: one for the stable targets, one for the canary targets. */
  readonly #cursors: [number, number] = [0, 0];

  constructor(state: PoolState) {
    this.state = state;
  }

  /** `avoid` has just failed, so it is picked only if there is no other target. */
  pick(preference?: CanaryPreference, avoid?: Target): Target | undefined {
    const { traffic, targets } = this.state;
    const wantsCanary = traffic.split !== undefined && (preference ? preference === "always" : traffic.isCanarysTurn());
    const mayFallBack = wantsCanary || traffic.split?.percent !== 0;
    return (
      this.#leastBusy(wantsCanary, avoid) ??
      (mayFallBack ? this.#leastBusy(!wantsCanary, avoid) : undefined) ??
      (avoid && !avoid.downReason && targets.includes(avoid) ? avoid : undefined)
    );
  }

  /** Whether a sticky client may stay with this target. */
  allows({ downReason, isCanary }: Target, preference: CanaryPreference): boolean {
    const { split } = this.state.traffic;
    if (downReason || !split) return !downReason;
    return preference ? isCanary === (preference === "always") : split.percent !== (isCanary ? 0 : 100);
  }

  get servesHttp(): boolean {
    return this.state.targets.some(({ detectedProtocol }) => detectedProtocol === "http");
  }

  get hasReachable(): boolean {
    return this.state.targets.some(({ downReason }) => !downReason);
  }

  /** The reachable target with the fewest requests in flight. Ties are broken round-robin. */
  #leastBusy(isCanary: boolean, avoid: Target | undefined): Target | undefined {
    const { targets } = this.state;
    const side = isCanary ? 1 : 0;
    const first = this.#cursors[side];
    let best: Target | undefined;
    for (let step = 0; step < targets.length; step++) {
      const index = (first + step) % targets.length;
      const target = targets[index]!;
      if (target.downReason || target === avoid || target.isCanary !== isCanary) continue;
      if (best && best.inFlight <= target.inFlight) continue;
      best = target;
      this.#cursors[side] = index + 1;
      if (target.inFlight === 0) break;
    }
    return best;
  }
}
