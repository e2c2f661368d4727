/** The time on Redis's clock, so that hosts need not agree on theirs. It errs on the early side, by the quickest answer. */
export class Clock {
  #offset = Date.now() - performance.now();
  #isSet = false;

  now(): number {
    return Math.floor(performance.now() + this.#offset);
  }

  /**
   * Takes the whole milliseconds from an answer to a call made at `askedAt`. One that was read late must not set the
   * clock back: a grace period stamped with that time would end early.
   */
  hear(time: number, askedAt: number): void {
    const [least, most] = [time - performance.now(), time + 1 - askedAt];
    if (!this.#isSet || this.#offset < least || this.#offset > most) this.#offset = least;
    this.#isSet = true;
  }
}
