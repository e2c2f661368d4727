import type { Backend } from "./backend.ts";
import type { Traffic } from "./traffic.ts";

export interface PoolState {
  service: string;
  traffic: Traffic;
  expected: boolean;
  holdTimeoutMs: number;
  backends: Backend[];
  /** Until then, on `performance.now()`, requests are held however long every backend has refused connections. */
  startingUntil?: number;
}

/** The value of the request's canary header. */
export type CanaryPreference = "always" | "never" | undefined;

/** The backends of one port or route. It is reused across route tables, so that held requests see new backends. */
export class Pool {
  state: PoolState;
  /** Round-robin positions: one for the stable backends, one for the canary backends. */
  readonly #cursors: [number, number] = [0, 0];

  constructor(state: PoolState) {
    this.state = state;
  }

  /** `avoid` has just failed, so it is picked only if there is no other backend. */
  pick(preference?: CanaryPreference, avoid?: Backend): Backend | undefined {
    const { traffic, backends } = this.state;
    const wantsCanary = traffic.split !== undefined && (preference ? preference === "always" : traffic.isCanarysTurn());
    const mayFallBack = wantsCanary || traffic.split?.percent !== 0;
    return (
      this.#leastBusy(wantsCanary, avoid) ??
      (mayFallBack ? this.#leastBusy(!wantsCanary, avoid) : undefined) ??
      (avoid && !avoid.downReason && backends.includes(avoid) ? avoid : undefined)
    );
  }

  /** Whether a sticky client may stay with this backend. */
  allows({ downReason, isCanary }: Backend, preference: CanaryPreference): boolean {
    const { split } = this.state.traffic;
    if (downReason || !split) return !downReason;
    return preference ? isCanary === (preference === "always") : split.percent !== (isCanary ? 0 : 100);
  }

  get servesHttp(): boolean {
    return this.state.backends.some(({ detectedProtocol }) => detectedProtocol === "http");
  }

  get hasReachable(): boolean {
    return this.state.backends.some(({ downReason }) => !downReason);
  }

  /** The reachable backend with the fewest requests in flight. Ties are broken round-robin. */
  #leastBusy(isCanary: boolean, avoid: Backend | undefined): Backend | undefined {
    const { backends } = this.state;
    const side = isCanary ? 1 : 0;
    const first = this.#cursors[side];
    let best: Backend | undefined;
    for (let step = 0; step < backends.length; step++) {
      const index = (first + step) % backends.length;
      const backend = backends[index]!;
      if (backend.downReason || backend === avoid || backend.isCanary !== isCanary) continue;
      if (best && best.inFlight <= backend.inFlight) continue;
      best = backend;
      this.#cursors[side] = index + 1;
      if (backend.inFlight === 0) break;
    }
    return best;
  }
}
