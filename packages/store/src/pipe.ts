/** How many messages may be unread at the other end. */
const WINDOW = 16;
const PING_EVERY_MS = 2000;
const SILENCE_MS = 15_000;

/** A stream through Redis broke, or its other end failed. `message` is one line for a user. */
export class RelayError extends Error {}

/** Every frame says how many messages were sent and read, so the next frame reveals a lost one. */
export interface Frame {
  sent: number;
  read: number;
  data?: unknown;
  end?: { error?: string };
}

/** One end of a two-way stream over a transport that keeps order, but may lose frames and has no flow control. */
export class Pipe<Out, In> implements AsyncIterable<In> {
  readonly #transmit: (frame: Frame) => void;
  readonly #ended = new AbortController();
  readonly #ping: NodeJS.Timeout;
  readonly #inbox: In[] = [];
  readonly #waiting: (() => void)[] = [];
  readonly #counts = { sent: 0, readByPeer: 0, received: 0, read: 0 };
  #receivedAt = performance.now();
  #error: string | undefined;

  constructor(transmit: (frame: Frame) => void) {
    this.#transmit = transmit;
    this.#ping = setInterval(() => {
      if (performance.now() - this.#receivedAt > SILENCE_MS) this.close("the worker went silent");
      else this.#emit({});
    }, PING_EVERY_MS).unref();
  }

  /** Aborts when either end closes. */
  get signal(): AbortSignal {
    return this.#ended.signal;
  }

  /** Waits while the other end is behind. What is sent after the end is dropped. */
  async send(data: Out): Promise<void> {
    const counts = this.#counts;
    while (counts.sent - counts.readByPeer >= WINDOW && !this.signal.aborted) await this.#nextChange();
    if (this.signal.aborted) return;
    counts.sent++;
    this.#emit({ data });
  }

  close(error?: string): void {
    if (this.signal.aborted) return;
    this.#emit({ end: { error } });
    this.#finish(error);
  }

  receive({ sent, read, data, end }: Frame): void {
    this.#receivedAt = performance.now();
    if (data !== undefined) this.#counts.received++;
    if (sent !== this.#counts.received) return this.close("the connection to Redis broke");
    if (data !== undefined) this.#inbox.push(data as In);
    this.#counts.readByPeer = read;
    if (end) this.#finish(end.error);
    this.#wake();
  }

  /** Yields all that came before the end, and then throws if that was a failure. */
  async *[Symbol.asyncIterator](): AsyncGenerator<In> {
    for (;;) {
      if (this.#inbox.length > 0) {
        if (++this.#counts.read % (WINDOW / 2) === 0 && !this.signal.aborted) this.#emit({});
        yield this.#inbox.shift()!;
      } else if (this.#error !== undefined) throw new RelayError(this.#error);
      else if (this.signal.aborted) return;
      else await this.#nextChange();
    }
  }

  #emit(content: Pick<Frame, "data" | "end">): void {
    this.#transmit({ sent: this.#counts.sent, read: this.#counts.read, ...content });
  }

  #finish(error: string | undefined): void {
    this.#error = error;
    clearInterval(this.#ping);
    this.#ended.abort();
    this.#wake();
  }

  #nextChange(): Promise<void> {
    return new Promise((resolve) => this.#waiting.push(resolve));
  }

  #wake(): void {
    for (const resolve of this.#waiting.splice(0)) resolve();
  }
}
