// These take the place of the globals of the same names.
import type { Timer } from "../clock.ts";
import { currentProcess } from "../process.ts";

class Timeout {
  readonly #owner = currentProcess();
  #timer: Timer | undefined;

  constructor(code: () => void, ms: number, repeats: boolean) {
    const fire = (): void => {
      // It may have been cleared while its process was frozen.
      if (!this.#timer) return;
      if (repeats) this.#timer = this.#owner.after(ms, fire);
      code();
    };
    this.#timer = this.#owner.after(Math.max(1, ms), fire);
  }

  clear(): void {
    this.#timer?.cancel();
    this.#timer = undefined;
  }

  unref(): this {
    return this;
  }
}

export const setTimeout = (code: () => void, ms = 0): Timeout => new Timeout(code, ms, false);
export const setInterval = (code: () => void, ms: number): Timeout => new Timeout(code, ms, true);
export const clearTimeout = (timeout: Timeout | undefined): void => timeout?.clear();
export const clearInterval = clearTimeout;

export const performance = { now: (): number => currentProcess().world.clock.now - currentProcess().startedAt };

/** Hosts' own clocks are far off. */
const dateNow = (): number => currentProcess().world.clock.now;
const mathRandom = (): number => currentProcess().world.random.fraction();

export { dateNow as "Date.now", mathRandom as "Math.random" };
