import { Queue, Worker } from "bullmq";
import type { Redis } from "ioredis";
import type { Connection } from "./connection.ts";
import { type WorkItem, workKey, parseWorkKey, queueOf, type Wake } from "./work-item.ts";
import { keys } from "./keys.ts";

export interface Consumer {
  /** Takes no further item. Those under way are left to finish. */
  close(): Promise<void>;
}

/** BullMQ, used only to carry items to workers: timers and retries are the schedule's. */
export class Queues {
  readonly #connection: Connection;
  readonly #queues = new Map<string, Queue<{ key: string }>>();
  #redis: Redis | undefined;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** Best effort: whatever must happen also has a due time, which the sweep acts on. */
  enqueue(wakes: Wake[]): void {
    if (!this.#connection.ready) return;
    for (const { item, name = item.kind } of wakes) {
      const key = workKey(item);
      // One run per key at a time, and one more if it is woken meanwhile.
      const deduplication = { id: key, keepLastIfActive: true };
      this.#queue(queueOf(item))
        .add(name, { key }, { deduplication, removeOnComplete: true, removeOnFail: true })
        .catch(() => {});
    }
  }

  consume(queue: string, concurrency: number, handler: (item: WorkItem) => Promise<void>): Consumer {
    const run = async ({ data }: { data: { key: string } }): Promise<void> => {
      const item = parseWorkKey(data.key);
      if (item) await handler(item);
    };
    const worker = new Worker<{ key: string }>(queue, run, {
      ...this.#options(),
      concurrency,
      // A killed worker's items come back within five seconds, however often that happens.
      lockDuration: 3000,
      stalledInterval: 1000,
      maxStalledCount: 1_000_000,
      runRetryDelay: 500,
    });
    // Lost locks and outages are expected, and the version check makes them harmless.
    worker.on("error", () => {});
    return { close: () => worker.close(true) };
  }

  depth(queue: string): Promise<Record<string, number>> {
    // BullMQ's own connection would block while Redis is down.
    return this.#connection.call(async (redis) => {
      const [waiting, active] = await Promise.all(
        ["wait", "active"].map((list) => redis.llen(`${keys.queues}:${queue}:${list}`)),
      );
      return { waiting: waiting!, active: active! };
    });
  }

  async discard(queue: string): Promise<void> {
    await this.#queue(queue).obliterate({ force: true });
    await this.#queue(queue).close();
    this.#queues.delete(queue);
  }

  #queue(name: string): Queue<{ key: string }> {
    let queue = this.#queues.get(name);
    if (!queue) {
      queue = new Queue(name, { ...this.#options(), streams: { events: { maxLen: 10 } } });
      queue.on("error", () => {});
      this.#queues.set(name, queue);
    }
    return queue;
  }

  #options(): { connection: Redis; prefix: string; skipVersionCheck: boolean } {
    this.#redis ??= this.#connection.openPersistent();
    return { connection: this.#redis, prefix: keys.queues, skipVersionCheck: true };
  }
}
