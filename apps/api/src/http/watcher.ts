import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { channels, type Store } from "@baton/store";
import type { Context } from "hono";

/** Announcements are not replayed after an outage, and a worker's death makes none. */
const LOOK_ANYWAY_MS = 250;
/** A rollout commits hundreds of times a second, and one look can cover many of them. */
const LEAST_GAP_MS = 20;

/** Holds requests until the state in Redis is what they wait for. */
export class Watcher {
  readonly #sleepers = new Set<() => void>();
  #announcements = 0;
  #closed = false;

  constructor(store: Store) {
    store.connection.subscribe(channels.committed, () => this.#wakeAll());
  }

  /** Reads until `isDone`, or until the time is up or the client has left, and returns the last reading. */
  async until<Value>(
    context: Context,
    seconds: number,
    read: () => Promise<Value>,
    isDone: (value: Value) => boolean,
  ): Promise<Value> {
    const deadline = performance.now() + seconds * 1000;
    for (;;) {
      const announcements = this.#announcements;
      const began = performance.now();
      const value = await read();
      const left = deadline - performance.now();
      if (isDone(value) || left <= 0 || this.#closed || context.req.raw.signal.aborted) return value;
      // A large stack or a busy machine makes a look slow, and the rollout needs that time more.
      const gap = Math.max(LEAST_GAP_MS, 2 * (performance.now() - began));
      await Promise.all([
        sleep(Math.min(gap, LOOK_ANYWAY_MS)),
        announcements === this.#announcements ? this.#nap(Math.min(left, LOOK_ANYWAY_MS)) : undefined,
      ]);
    }
  }

  /** Waits for an answer other than the one that the client has (`If-None-Match`), and sets its `ETag`. */
  async fresh<Value>(
    context: Context,
    seconds: number,
    read: () => Promise<Value>,
    essence: (value: Value) => unknown = (value) => value,
  ): Promise<Value> {
    // A proxy that compresses answers marks their tags as weak.
    const known = context.req.header("if-none-match")?.replace(/^W\//, "");
    const tagged = async (): Promise<{ value: Value; tag: string }> => {
      const value = await read();
      const digest = createHash("sha256").update(JSON.stringify(essence(value)));
      return { value, tag: `"${digest.digest("hex").slice(0, 24)}"` };
    };
    const { value, tag } = await this.until(context, seconds, tagged, (reading) => reading.tag !== known);
    context.header("etag", tag);
    return value;
  }

  /** For what is read again and again: it goes to Redis only after a write, or once the reading is `maxAgeMs` old. */
  remember<Value>(maxAgeMs: number, read: () => Promise<Value>): () => Promise<Value> {
    let last: { announcements: number; at: number; value: Value } | undefined;
    return async () => {
      const now = { announcements: this.#announcements, at: performance.now() };
      if (last?.announcements !== now.announcements || now.at - last.at > maxAgeMs)
        last = { ...now, value: await read() };
      return last.value;
    };
  }

  /** Lets every held request answer with what it has. */
  close(): void {
    this.#closed = true;
    this.#wakeAll();
  }

  #wakeAll(): void {
    this.#announcements++;
    for (const wake of this.#sleepers) wake();
  }

  #nap(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const wake = (): void => {
        clearTimeout(timer);
        this.#sleepers.delete(wake);
        resolve();
      };
      const timer = setTimeout(wake, ms);
      this.#sleepers.add(wake);
    });
  }
}
