import { isSame, type LiveEdge } from "@baton/core";
import { channels, type Consumer, nodes, services, type Store, type WorkItem, workKey } from "@baton/store";
import type { DueTime } from "./context.ts";
import { Loop } from "./loop.ts";
import type { ErrorLog } from "./error-log.ts";

const SWEEP_EVERY_MS = 1000;
/** Edges announce their reports. This is for an announcement that was missed. */
const EDGE_POLL_MS = 4000;
const RETRY_MS = 1000;
/** A clock that goes back by less only delays the timers that long. */
const CLOCK_STEP_MS = 60_000;

/** Gets items run when they are due: by the sweep, or at once when an edge reports. */
export class Dispatcher {
  readonly #store: Store;
  readonly #errors: ErrorLog;
  readonly #sweep: Loop;
  readonly #edgeReports: Loop;
  /** By item: its last run. */
  readonly #underWay = new Map<string, Promise<void>>();

  /** By host id, as text. */
  #callPorts = new Map<string | undefined, string>();
  #sweptAt = 0;

  constructor(store: Store, errors: ErrorLog) {
    this.#store = store;
    this.#errors = errors;
    const report = (error: unknown): void => errors.report(error);
    this.#sweep = new Loop(SWEEP_EVERY_MS, () => this.#enqueueDue(), report);
    this.#edgeReports = new Loop(EDGE_POLL_MS, () => this.#onEdgeReports(), report);
    store.connection.subscribe(channels.edgeReported, () => this.#edgeReports.soon());
    store.connection.onReady(() => this.#sweep.soon());
  }

  enqueue(items: WorkItem[]): void {
    this.#store.queues.enqueue(items.map((item) => ({ item })));
  }

  consume(queue: string, concurrency: number, handler: (item: WorkItem) => Promise<DueTime>): Consumer {
    return this.#store.queues.consume(queue, concurrency, (item) => {
      const key = workKey(item);
      // After a freeze, BullMQ can hand a worker an item that it is still running. Two starts at once could run a task twice.
      const running: Promise<void> = Promise.resolve(this.#underWay.get(key))
        .then(() => this.#run(item, handler))
        .finally(() => this.#underWay.get(key) === running && this.#underWay.delete(key));
      this.#underWay.set(key, running);
      return running;
    });
  }

  async stop(): Promise<void> {
    await Promise.all([this.#sweep.stop(), this.#edgeReports.stop(), ...this.#underWay.values()]);
  }

  async #run(item: WorkItem, handler: (item: WorkItem) => Promise<DueTime>): Promise<void> {
    const report = (error: unknown): number => {
      this.#errors.report(error, { item: workKey(item) });
      return this.#store.now() + RETRY_MS;
    };
    this.#sweepAt(await this.#store.dueTimes.run(item, () => handler(item).catch(report)).catch(report));
  }

  /** A held request is what wakes a sleeping service. */
  async #onEdgeReports(): Promise<void> {
    const [edges, awaiting] = await Promise.all([
      this.#store.presence.edges(),
      this.#store.dueTimes.takeAwaitingEdges(),
    ]);
    const wanted = new Set(edges.flatMap(({ held }) => Object.keys(held).filter((service) => held[service])));
    await this.#followCallPorts(edges);
    this.enqueue([...[...wanted].map((service): WorkItem => ({ kind: "service", service })), ...awaiting]);
  }

  /** A node's rules name the ports of the edges on its host. */
  async #followCallPorts(edges: LiveEdge[]): Promise<void> {
    const before = this.#callPorts;
    const now = new Map<string | undefined, string>();
    for (const { host, callPorts } of edges.toSorted((a, b) => (a.id < b.id ? -1 : 1)))
      now.set(host, (now.get(host) ?? "") + JSON.stringify(callPorts));
    if (isSame([...before], [...now])) return;
    const moved = (await this.#store.documents.list(nodes)).filter(({ host }) => before.get(host) !== now.get(host));
    this.enqueue(moved.map(({ id }) => ({ kind: "vips", node: id })));
    this.#callPorts = now;
  }

  async #enqueueDue(): Promise<void> {
    const { due, next } = await this.#store.dueTimes.sweep();
    this.enqueue(due);
    this.#sweepAt(next);
    await this.#followClock();
  }

  /** Due times are from before the clock was set back, so a schedule would sleep until it has caught up. */
  async #followClock(): Promise<void> {
    const now = this.#store.now();
    if (now < this.#sweptAt - CLOCK_STEP_MS)
      this.enqueue((await this.#store.documents.ids(services)).map((service) => ({ kind: "service", service })));
    this.#sweptAt = now;
  }

  #sweepAt(time: DueTime): void {
    if (time !== undefined) this.#sweep.soon(Math.max(0, time - this.#store.now()));
  }
}
