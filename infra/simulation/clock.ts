/** The virtual clock's zero, in milliseconds since 1970. */
export const ORIGIN = 1_800_000_000_000;

export class Timer {
  readonly at: number;
  readonly order: number;
  action: (() => void) | undefined;

  constructor(at: number, order: number, action: () => void) {
    this.at = at;
    this.order = order;
    this.action = action;
  }

  cancel(): void {
    this.action = undefined;
  }
}

const isBefore = (a: Timer, b: Timer): boolean => a.at < b.at || (a.at === b.at && a.order < b.order);

/** Virtual time: it jumps from one timer to the next, and each timer is one step of a history. */
export class Clock {
  now = 0;
  steps = 0;
  readonly #heap: Timer[] = [];
  #made = 0;

  after(ms: number, action: () => void): Timer {
    const timer = new Timer(this.now + Math.max(0, ms), this.#made++, action);
    const heap = this.#heap;
    let i = heap.length;
    for (; i > 0 && isBefore(timer, heap[(i - 1) >> 1]!); i = (i - 1) >> 1) heap[i] = heap[(i - 1) >> 1]!;
    heap[i] = timer;
    return timer;
  }

  /** Takes steps for `ms`, or until `isDone`. Every promise that one step settles is followed up before the next. */
  run(ms: number, isDone: () => boolean = () => false): Promise<void> {
    const end = this.now + ms;
    return new Promise((resolve, reject) => {
      const settled = Promise.resolve();
      // Node runs a tick that a microtask asks for only when no microtask is left.
      const onceQuiet = (): void => process.nextTick(step);
      const step = (): void => {
        try {
          if (isDone() || !this.#step(end)) return resolve();
          void settled.then(onceQuiet);
        } catch (error) {
          reject(error as Error);
        }
      };
      void settled.then(onceQuiet);
    });
  }

  #step(end: number): boolean {
    while (this.#heap.length > 0 && this.#heap[0]!.at <= end) {
      const { at, action } = this.#take();
      if (!action) continue;
      this.now = at;
      this.steps++;
      action();
      return true;
    }
    this.now = end;
    return false;
  }

  #take(): Timer {
    const heap = this.#heap;
    const first = heap[0]!;
    const last = heap.pop()!;
    if (last === first) return first;
    let i = 0;
    for (let child = 1; child < heap.length; i = child, child = 2 * i + 1) {
      if (child + 1 < heap.length && isBefore(heap[child + 1]!, heap[child]!)) child++;
      if (!isBefore(heap[child]!, last)) break;
      heap[i] = heap[child]!;
    }
    heap[i] = last;
    return first;
  }
}
