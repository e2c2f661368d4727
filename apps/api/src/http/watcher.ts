import { createHash } from "node:crypto";
import { EventEmitter, once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { channels, type Store } from "@baton/store";
import type { Context } from "hono";

/** Redis announces each commit, but not during an outage, nor a worker's death. So the state is also polled. */
const POLL_MS = 250;
/** A rollout commits hundreds of times a second, and one read can cover many of them. */
const LEAST_GAP_MS = 20;

/** Long polling: keeps a request open until the state in Redis is what it waits for. */
export class Watcher {
  readonly #events = new EventEmitter().setMaxListeners(0);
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
      // Pause for twice as long as the read took, so that polling leaves most of the CPU to the rollout.
      const gap = Math.max(LEAST_GAP_MS, 2 * (performance.now() - began));
      await Promise.all([
        sleep(Math.min(gap, POLL_MS)),
        announcements === this.#announcements ? this.#nextAnnouncement(Math.min(left, POLL_MS)) : undefined,
      ]);
    }
  }

  /** Waits for an answer other than the one that the client has (`If-None-Match`), and sets its `ETag`. */
  async whenChanged<Value>(
    context: Context,
    seconds: number,
    read: () => Promise<Value>,
    partOf: (value: Value) => unknown = (value) => value,
  ): Promise<Value> {
    // A proxy that compresses answers marks their tags as weak.
    const known = context.req.header("if-none-match")?.replace(/^W\//, "");
    const tagged = async (): Promise<{ value: Value; tag: string }> => {
      const value = await read();
      const digest = createHash("sha256").update(JSON.stringify(partOf(value)));
      return { value, tag: `"${digest.digest("hex").slice(0, 24)}"` };
    };
    const { value, tag } = await this.until(context, seconds, tagged, (reading) => reading.tag !== known);
    context.header("etag", tag);
    return value;
  }

  /** Wraps `read` so that it goes to Redis only after a commit, or once its last result is `maxAgeMs` old. */
  cached<Value>(maxAgeMs: number, read: () => Promise<Value>): () => Promise<Value> {
    let last: { announcements: number; at: number; value: Value } | undefined;
    return async () => {
      const now = { announcements: this.#announcements, at: performance.now() };
      if (last?.announcements !== now.announcements || now.at - last.at > maxAgeMs)
        last = { ...now, value: await read() };
      return last.value;
    };
  }

  /** Makes every waiting request answer now. */
  close(): void {
    this.#closed = true;
    this.#wakeAll();
  }

  #wakeAll(): void {
    this.#announcements++;
    this.#events.emit("wake");
  }

  async #nextAnnouncement(timeoutMs: number): Promise<void> {
    await once(this.#events, "wake", { signal: AbortSignal.timeout(Math.ceil(timeoutMs)) }).catch(() => {});
  }
}
