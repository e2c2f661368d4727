import type { LiveEdge, Task } from "@baton/core";
import { Redis } from "ioredis";
import { atEnd, type History } from "../bed/index.ts";

/** Times two hand-overs within start-first updates, from the edge's reports and the engine's events. */
export class Delays {
  /** From a probe's passing to the edge's saying that it routes by a table with that task. */
  readonly routed: number[] = [];
  /** From the edge's saying that nothing is in flight to the engine's sending the signal. */
  readonly signalled: number[] = [];
  readonly #redis: Redis;
  readonly #reports: (LiveEdge & { at: number })[] = [];

  constructor(socket: string) {
    this.#redis = new Redis({ path: socket });
    const listener = this.#redis.duplicate();
    void listener.subscribe("baton:edge-reported");
    listener.on("message", (_channel: string, edge: string) => void this.#note(edge, Date.now()));
    atEnd(() => [this.#redis, listener].map((redis) => redis.disconnect()));
  }

  async collect(service: string, history: History): Promise<void> {
    const parse = (text: string): Task => JSON.parse(text) as Task;
    const fresh = (await this.#redis.hvals(`baton:documents:tasks:${service}`)).map(parse);
    const entries = await this.#redis.xrange(`baton:journal:history:${service}`, "-", "+");
    const old = entries.map(([, [, text]]) => parse(text!)).toSorted((a, b) => a.stop!.at - b.stop!.at);
    for (const task of old) {
      const confirmed = this.#reports.filter(({ applied }) => applied >= task.drain!.tableVersion);
      const { signalledAt } = history.created(service).find(({ id }) => task.containerId!.startsWith(id))!;
      this.signalled.push(signalledAt! - confirmed.find(({ inFlight }) => !inFlight[task.id])!.at);
      // One write routes a new task and takes out the old one, but the last old one may be held back for `monitor`.
      if (task !== old.at(-1))
        this.routed.push(confirmed[0]!.at - fresh.find(({ slot }) => slot === task.slot)!.readyAt!);
    }
  }

  async #note(edge: string, at: number): Promise<void> {
    const text = await this.#redis.hget("baton:edge-reports", edge).catch(() => null);
    if (text) this.#reports.push({ ...(JSON.parse(text) as LiveEdge), at });
  }
}
