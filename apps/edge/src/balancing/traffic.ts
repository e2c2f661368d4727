import {
  type EdgeReport,
  LoadMeter,
  noTraffic,
  requestsIn,
  type ServiceRoutes,
  type Tally,
  type TrafficCounts,
} from "@baton/core/edge";
import type { Target } from "./target.ts";

const emptyTally = (): Tally => ({ requests: 0, errors: 0, waitedMs: 0 });

/** What one service's traffic tells the autoscaler, the judge of a canary and the charts. It outlives tables. */
export class Traffic {
  split: ServiceRoutes["split"];
  counts = noTraffic();
  readonly #now: () => number;
  #open = 0;
  #meter: LoadMeter | undefined;
  #tallies = { canary: emptyTally(), stable: emptyTally() };
  /** The canary's share that is due and not yet given, in percent of a request. */
  #owed = 0;

  /** `now` is the store's clock. */
  constructor(now: () => number) {
    this.#now = now;
  }

  follow({ loadWindowMs, split }: ServiceRoutes): void {
    if (loadWindowMs !== this.#meter?.windowMs) {
      this.#meter = loadWindowMs === undefined ? undefined : new LoadMeter(loadWindowMs, this.#now());
      this.#meter?.add(this.#open, this.#now());
    }
    if (split?.trial !== this.split?.trial) this.#tallies = { canary: emptyTally(), stable: emptyTally() };
    this.split = split;
  }

  /** 1 when a request, a stream or a connection begins, held or not, and -1 when it ends. */
  add(count: 1 | -1): void {
    this.#open += count;
    this.#meter?.add(count, this.#now());
  }

  isCanarysTurn(): boolean {
    this.#owed += this.split?.percent ?? 0;
    if (this.#owed < 100) return false;
    this.#owed -= 100;
    return true;
  }

  /** Nothing, unless a canary is being judged. */
  beginTry({ isCanary }: Target): Try | undefined {
    return this.split && new Try(isCanary ? this.#tallies.canary : this.#tallies.stable);
  }

  /** What was counted since the last call, if anything was. */
  takeCounts(): TrafficCounts | undefined {
    const { counts } = this;
    if (requestsIn(counts) + counts.errors === 0) return undefined;
    this.counts = noTraffic();
    return counts;
  }

  addTo(report: Required<Pick<EdgeReport, "load" | "trials">>, service: string): void {
    if (this.#meter) report.load[service] = this.#meter.read(this.#now());
    if (this.split) report.trials[service] = { trial: this.split.trial, ...structuredClone(this.#tallies) };
  }
}

/** A task that hangs gives no error but this: its clients give up. */
const HUNG_MS = 5000;

/** One try at one task, which counts once in its version's tally. */
export class Try {
  readonly #tally: Tally;
  readonly #startedAt = performance.now();
  #state: "waiting" | "answered" | "failed" = "waiting";

  constructor(tally: Tally) {
    this.#tally = tally;
  }

  answered(): void {
    if (this.#state !== "waiting") return;
    this.#state = "answered";
    this.#tally.requests++;
    this.#tally.waitedMs += performance.now() - this.#startedAt;
  }

  failed(): void {
    this.answered();
    if (this.#state !== "failed") this.#tally.errors++;
    this.#state = "failed";
  }

  abandoned(): void {
    if (this.#state === "waiting" && performance.now() - this.#startedAt >= HUNG_MS) this.failed();
  }
}
