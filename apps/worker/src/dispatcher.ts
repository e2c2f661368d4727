import { channels, type Consumer, type Job, jobKey, type Store } from "@baton/store";
import type { DueTime } from "./context.ts";
import { Loop } from "./loop.ts";
import type { Troubles } from "./troubles.ts";

const SWEEP_EVERY_MS = 1000;
/** Edges announce their reports. This is for an announcement that was missed. */
const MISSED_NEWS_MS = 4000;
const RETRY_MS = 1000;

/** Gets jobs run when they are due: by the sweep, or at once when an edge has news. */
export class Dispatcher {
  readonly #store: Store;
  readonly #troubles: Troubles;
  readonly #sweep: Loop;
  readonly #edgeNews: Loop;
  /** By job: its last run. */
  readonly #underWay = new Map<string, Promise<void>>();

  constructor(store: Store, troubles: Troubles) {
    this.#store = store;
    this.#troubles = troubles;
    const report = (error: unknown): void => troubles.report(error);
    this.#sweep = new Loop(SWEEP_EVERY_MS, () => this.#enqueueDue(), report);
    this.#edgeNews = new Loop(MISSED_NEWS_MS, () => this.#passOnEdgeNews(), report);
    store.connection.subscribe(channels.edgeReported, () => this.#edgeNews.soon());
    store.connection.onReady(() => this.#sweep.soon());
  }

  enqueue(jobs: Job[]): void {
    this.#store.queues.enqueue(jobs.map((job) => ({ job })));
  }

  consume(queue: string, concurrency: number, handler: (job: Job) => Promise<DueTime>): Consumer {
    return this.#store.queues.consume(queue, concurrency, (job) => {
      const key = jobKey(job);
      // After a freeze, BullMQ can hand a worker the job that it is still at. Two starts at once could run a task twice.
      const running: Promise<void> = Promise.resolve(this.#underWay.get(key))
        .then(() => this.#attend(job, handler))
        .finally(() => this.#underWay.get(key) === running && this.#underWay.delete(key));
      this.#underWay.set(key, running);
      return running;
    });
  }

  async stop(): Promise<void> {
    await Promise.all([this.#sweep.stop(), this.#edgeNews.stop(), ...this.#underWay.values()]);
  }

  async #attend(job: Job, handler: (job: Job) => Promise<DueTime>): Promise<void> {
    const report = (error: unknown): number => {
      this.#troubles.report(error, { job: jobKey(job) });
      return this.#store.now() + RETRY_MS;
    };
    this.#sweepAt(await this.#store.schedule.attend(job, () => handler(job).catch(report)).catch(report));
  }

  /** A held request is what wakes a sleeping service. */
  async #passOnEdgeNews(): Promise<void> {
    const [edges, awaiting] = await Promise.all([
      this.#store.presence.edges(),
      this.#store.schedule.takeAwaitingEdges(),
    ]);
    const wanted = new Set(edges.flatMap(({ held }) => Object.keys(held).filter((service) => held[service])));
    this.enqueue([...[...wanted].map((service): Job => ({ kind: "service", service })), ...awaiting]);
  }

  async #enqueueDue(): Promise<void> {
    const { due, next } = await this.#store.schedule.sweep();
    this.enqueue(due);
    this.#sweepAt(next);
  }

  #sweepAt(time: DueTime): void {
    if (time !== undefined) this.#sweep.soon(Math.max(0, time - this.#store.now()));
  }
}
