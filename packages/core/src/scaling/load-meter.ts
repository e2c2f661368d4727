import type { Load } from "../model/routes.ts";

const BUCKETS = 60;
const SHORTEST_BUCKET_MS = 250;

/** The short window in which a burst shows. */
export const burstWindowMs = (windowMs: number): number => Math.min(windowMs, 6000, Math.max(2000, windowMs / 10));

/** Averages over time how many requests one edge has open for one service. The caller passes the time in. */
export class LoadMeter {
  readonly windowMs: number;
  readonly #bucketMs: number;
  /** The running total at earlier moments, oldest first, reaching back one window. */
  readonly #marks: { at: number; busyMs: number }[];
  readonly #since: number;
  #open = 0;
  #busyMs = 0;
  #changedAt: number;

  constructor(windowMs: number, now: number) {
    this.windowMs = windowMs;
    this.#bucketMs = Math.min(1000, Math.max(SHORTEST_BUCKET_MS, windowMs / BUCKETS));
    this.#marks = [{ at: now, busyMs: 0 }];
    this.#since = now;
    this.#changedAt = now;
  }

  /** Call it with 1 when a request, stream or connection arrives, held or not, and with -1 when it ends. */
  add(count: number, now: number): void {
    this.#busyMs = this.#totalAt(now);
    this.#changedAt = Math.max(now, this.#changedAt);
    this.#open = Math.max(0, this.#open + count);
  }

  /** Call it about once a second. An idle service gives the same reading each time. */
  read(now: number): Load {
    const marks = this.#marks;
    const busyMs = this.#totalAt(now);
    while (marks.length > 1 && marks[1]!.at <= now - this.windowMs) marks.shift();
    const meanOver = (spanMs: number): number => {
      const from = marks.findLast(({ at }) => at <= now - spanMs) ?? marks[0]!;
      return now > from.at ? Math.round(((busyMs - from.busyMs) / (now - from.at)) * 100) / 100 : this.#open;
    };
    const load = { mean: meanOver(this.windowMs), burst: meanOver(burstWindowMs(this.windowMs)), since: this.#since };
    if (now - marks.at(-1)!.at >= this.#bucketMs) marks.push({ at: now, busyMs });
    return { ...load, idleSince: this.#open === 0 ? this.#changedAt : undefined };
  }

  #totalAt(now: number): number {
    return this.#busyMs + this.#open * Math.max(0, now - this.#changedAt);
  }
}

/** The load of several edges or processes together. */
export function sumLoads(loads: Load[]): Load {
  const isIdle = loads.every(({ idleSince }) => idleSince !== undefined);
  return {
    mean: loads.reduce((sum, { mean }) => sum + mean, 0),
    burst: loads.reduce((sum, { burst }) => sum + burst, 0),
    since: Math.max(...loads.map(({ since }) => since)),
    idleSince: isIdle ? Math.max(...loads.map(({ idleSince }) => idleSince!)) : undefined,
  };
}
