export const TICK_MS = 250;

export interface Timed {
  tick(): void;
}

/**
 * One timer for every deadline, since a timer for each request would cost more than its parsing.
 * `now` counts ticks, so a pause of this process is never taken for a peer's silence.
 */
export class Clock {
  now = 0;
  readonly #watched = new Set<Timed>();
  readonly #timer = setInterval(() => this.#tick(), TICK_MS).unref();

  watch(timed: Timed): void {
    this.#watched.add(timed);
  }

  forget(timed: Timed): void {
    this.#watched.delete(timed);
  }

  stop(): void {
    clearInterval(this.#timer);
  }

  #tick(): void {
    this.now += TICK_MS;
    for (const timed of this.#watched) timed.tick();
  }
}
