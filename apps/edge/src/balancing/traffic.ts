import {
  callsKey,
  type EdgeReport,
  LoadMeter,
  noTraffic,
  requestsIn,
  type ServiceRoutes,
  type Tally,
  type TrafficCounts,
} from "@baton/core/edge";
import type { Backend } from "./backend.ts";

const emptyTally = (): Tally => ({ requests: 0, errors: 0, waitedMs: 0 });
const isEmpty = (counts: TrafficCounts): boolean => requestsIn(counts) + counts.errors === 0;

/** One service's statistics for autoscaling, canary analysis and the charts. It is reused across route tables. */
export class Traffic {
  split: ServiceRoutes["split"];
  counts = noTraffic();
  /** The part of `counts` that are calls from other containers. */
  callCounts = noTraffic();
  readonly #now: () => number;
  #open = 0;
  #meter: LoadMeter | undefined;
  #tallies = { canary: emptyTally(), stable: emptyTally() };
  /** Each request adds the canary's percentage. At 100 the canary gets a request, which spreads its share evenly. */
  #canaryCredit = 0;

  /** `now` is the store's clock. */
  constructor(now: () => number) {
    this.#now = now;
  }

  configure({ loadWindowMs, split }: ServiceRoutes): void {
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
    this.#canaryCredit += this.split?.percent ?? 0;
    if (this.#canaryCredit < 100) return false;
    this.#canaryCredit -= 100;
    return true;
  }

  /** Returns undefined unless the service has a canary. */
  beginAttempt({ isCanary }: Backend): Attempt | undefined {
    return this.split && new Attempt(isCanary ? this.#tallies.canary : this.#tallies.stable);
  }

  /** Moves what was counted since the last call, if anything was, into `taken`. */
  moveCounts(taken: Map<string, TrafficCounts>, service: string): void {
    if (isEmpty(this.counts)) return;
    taken.set(service, this.counts);
    this.counts = noTraffic();
    if (isEmpty(this.callCounts)) return;
    taken.set(callsKey(service), this.callCounts);
    this.callCounts = noTraffic();
  }

  addTo(report: Required<Pick<EdgeReport, "load" | "trials">>, service: string): void {
    if (this.#meter) report.load[service] = this.#meter.read(this.#now());
    if (this.split) report.trials[service] = { trial: this.split.trial, ...structuredClone(this.#tallies) };
  }
}

/** A hung task produces no error, so a client that gives up after this long counts as a failure. */
const HUNG_MS = 5000;

/** One attempt to send a request to one task. It counts once, for the canary or for the stable version. */
export class Attempt {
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
