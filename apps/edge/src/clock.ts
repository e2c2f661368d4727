export const TICK_MS = 250;

export interface Tickable {
  tick(): void;
}

/**
 * One timer drives all timeouts, since a timer per request would cost more than parsing the request.
 * `now` advances only on ticks, so a pause of this process is not mistaken for a peer's timeout.
 */
export class Clock {
  now = 0;
  readonly #watched = new Set<Tickable>();
  readonly #timer = setInterval(() => this.#tick(), TICK_MS).unref();

  watch(tickable: Tickable): void {
    this.#watched.add(tickable);
  }

  forget(tickable: Tickable): void {
    this.#watched.delete(tickable);
  }

  stop(): void {
    clearInterval(this.#timer);
  }

  #tick(): void {
    this.now += TICK_MS;
    for (const tickable of this.#watched) tickable.tick();
  }
}
