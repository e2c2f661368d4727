const FAILURES_ALLOWED = 20;
const WINDOW_MS = 60_000;
const ADDRESSES_KEPT = 10_000;

/** Counts wrong tokens by address, within this process. */
export class FailedLogins {
  /** The oldest window first. */
  readonly #windows = new Map<string, { count: number; endsAt: number }>();
  readonly #now: () => number;

  constructor(now: () => number = () => performance.now()) {
    this.#now = now;
  }

  secondsBlocked(address: string): number {
    const window = this.#windows.get(address);
    if (!window || window.count < FAILURES_ALLOWED) return 0;
    return Math.max(0, Math.ceil((window.endsAt - this.#now()) / 1000));
  }

  /** Returns whether this failure blocks the address. */
  add(address: string): boolean {
    const now = this.#now();
    for (const [oldest, { endsAt }] of this.#windows) {
      if (endsAt > now && this.#windows.size <= ADDRESSES_KEPT) break;
      this.#windows.delete(oldest);
    }
    const window = this.#windows.get(address) ?? { count: 0, endsAt: now + WINDOW_MS };
    this.#windows.set(address, window);
    return ++window.count === FAILURES_ALLOWED;
  }
}
