/** Estimates the time on Redis's clock, so that hosts' own clocks need not agree. It may lag by one round trip. */
export class Clock {
  #offset = Date.now() - performance.now();
  #isSet = false;

  now(): number {
    return Math.floor(performance.now() + this.#offset);
  }

  /**
   * Takes Redis's time, in whole milliseconds, from the reply to a call made at `askedAt`. The clock moves only if the
   * reply contradicts it. Otherwise a slow reply would set it back, and a grace period that began then would end early.
   */
  adjust(time: number, askedAt: number): void {
    const [least, most] = [time - performance.now(), time + 1 - askedAt];
    if (!this.#isSet || this.#offset < least || this.#offset > most) this.#offset = least;
    this.#isSet = true;
  }
}
